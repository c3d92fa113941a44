"""How a config names a billing history, and settles what the file leaves open."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from pricing.history.intervals import days_in
from pricing.inputs.numbers import Price
from pricing.market.setting import Currency, Date, PriceName
from pricing.tables.config import Reading, TableInput

Period = Literal["week", "month", "quarter", "year"]


def _interval(written: str) -> str:
    if days_in(written) is None:
        raise ValueError("should be a billing interval, such as month, year or 6 months")
    return written


class HistoryConfig(Reading):
    subscriptions: TableInput | None = None
    """The billing history: stretches of service, an event log, or an export from Stripe, Recurly or RevenueCat."""
    invoices: TableInput | None = None
    """Stripe's invoices, which hold the prices paid. With Stripe's `subscriptions` as well, they get their plans."""
    plans: TableInput | None = None
    """A table with each plan's id and price, and perhaps its name and interval, where the history has only ids."""
    columns: dict[str, str] = Field(default_factory=dict)
    """Your headers for any of customer, plan, start, end, price, quantity, currency, interval, paid, status,
    trial_end and arm, such as {customer: Account}. Usual headers need no entry."""
    as_of: Date | None = None
    """The last day that the file covers. Default: the last day on which a row starts."""
    period: Period = "month"
    """The length of one period. Weeks start on Monday."""
    currency: Currency | None = None
    """The currency of the prices. Of a file with several, only this one's rows are used."""
    grace_days: int = Field(0, ge=0, le=366)
    """A gap in a customer's service of up to this many days is bridged."""
    cancel_at_period_end: bool = False
    """The file's end dates are when customers asked to cancel, and service ran on until their next bill was due."""
    group_plans: dict[PriceName, list[str]] = Field(default_factory=dict)
    """Plans to count as one, by name or pattern, such as {basic: [starter, basic_*]}."""
    intervals: dict[str, Annotated[str, AfterValidator(_interval)]] = Field(default_factory=dict)
    """How often plans are billed, by name or pattern, such as {pro: year}. Default: as the file or the plan's name
    says, or else once a period."""
    list_prices: dict[str, dict[Date, Price]] = Field(default_factory=dict)
    """A plan's list price from each date on, such as {basic: {2023-01: 9.99, 2024-07-15: 11.99}}. Default: found
    from what newcomers paid."""
    complete_from: Date | None = None
    """The date from which the file holds everyone who left. Rates are measured from then. Default: detected."""
