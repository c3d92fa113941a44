import re
from collections.abc import Iterable
from datetime import date
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from pricing.inputs.numbers import Share
from pricing.inputs.schema import Section
from pricing.tables.config import Reading, TableInput
from pricing.tables.fields import loosely

Band = Literal["low", "moderate", "high", "lost"]
BANDS: tuple[Band, ...] = ("low", "moderate", "high", "lost")
Meaning = Literal["unpaid", "paid", "cancelled"]
UNPAID, PAID, CANCELLED = range(3)  # An order only ever moves along these.
NO_CURRENCY = "BLANK"  # the key in `exchange_rates` for orders that name none
Days = Annotated[int, Field(ge=1, le=3650)]

_STATUSES: dict[Meaning, str] = {
    "paid": "paid partiallypaid partiallyrefunded partialrefund authorized authorised captured settled succeeded "
    "success successful complete completed fulfilled unfulfilled partiallyfulfilled processing processed shipped "
    "partiallyshipped dispatched sent intransit delivered approved accepted confirmed invoiced closed done ok",
    "unpaid": "unpaid notpaid pending pendingpayment paymentpending awaitingpayment onhold failed paymentfailed "
    "declined rejected expired abandoned draft created checkoutdraft incomplete overdue pastdue uncollectible "
    "unavailable",
    "cancelled": "cancelled canceled cancel void voided refunded fullyrefunded refund returned return reversed "
    "chargeback chargedback fraud deleted",
}
_MEANINGS = {word: meaning for meaning, words in _STATUSES.items() for word in words.split()}
# Ids and addresses that shops write where they do not know the customer.
GUEST = re.compile(
    r"^((guest|gast|anon|anonym|anonymous|unknown|unregistered|undefined|walk[ _-]?in|cash|no[ _-]?(id|customer)"
    r"|none|null|n/?a|nobody|deleted|redacted)([ _-]?(customer|user|checkout|sale))?|-1(\.0+)?|[-?.]+"
    r"|(guest|anonymous|unknown|none|walk[_-]?in|no[._-]?(e?mail|reply))@.*)$",
    re.IGNORECASE,
)


def customer_key(written: str) -> str:
    """An e-mail address is one customer in any letter case."""
    return written.strip().lower() if "@" in written else written.strip()


def _matches(text: str, patterns: list[str]) -> bool:
    """In any letter case, with `*` the only wildcard."""
    return any(fnmatchcase(text.casefold(), p.casefold().replace("[", "[[]").replace("?", "[?]")) for p in patterns)


class Definition(Section):
    """Who counts as a repeat customer."""

    orders: int = Field(2, ge=2, le=100)
    """At least this many orders..."""
    months: int = Field(2, ge=1, le=120)
    """...in the last this many months..."""
    fluctuation: float = Field(20, gt=0, allow_inf_nan=False)
    """...with a standard deviation of the days per unit below this."""


class Bands(Section):
    """Bands of `lapse`, the chance of no order in two of the customer's own usual gaps."""

    moderate: Share = 0.4
    """Starts above this."""
    high: Share = 0.7
    """Starts above this."""
    lost: Share = 0.95
    """Starts above this."""

    @model_validator(mode="after")
    def _rise(self) -> "Bands":
        if not self.moderate < self.high < self.lost < 1:
            raise ValueError("should rise from `moderate` to `high` to `lost`, and stay below 1")
        return self


class Contact(Section):
    bands: list[Band] = Field(default_factory=lambda: list(BANDS[1:3]))
    """Customers in these bands are listed to be won back."""
    within_days: Days = 7
    """Customers in the low band are listed if their reminder falls within this many days."""


class CampaignTest(Section):
    baseline: Share | None = Field(None, gt=0, lt=1)
    """The share who order with no campaign. Default: that of your repeat customers, within their typical gap."""
    lift: Share = Field(0.15, ge=0.001)
    """The least change worth finding, as a share of the baseline."""
    significance: Share = Field(0.05, gt=0, le=0.5)
    """The chance of a false alarm, two-sided."""
    power: Share = Field(0.8, ge=0.5, lt=1)
    """The chance of finding such a change."""


def _usual_definitions() -> list[Definition]:
    return [Definition(orders=n, months=m, fluctuation=f) for n, m in ((2, 2), (3, 2), (3, 3)) for f in (15, 20)]


class ChurnConfig(Reading):
    orders: TableInput | None = None
    """The order export: a file, a pattern or a list of them."""
    columns: dict[str, str] = Field(default_factory=dict)
    """Your header for each field, such as {customer: CustomerID}; `none` ignores a column that would be guessed."""
    as_of: date | None = None
    """Orders after the end of this day are not used. Default: the day of the last order."""
    horizon_days: Days | None = None
    """`risk` is the chance of no order in this many days. Default: two of the shop's reorder cycles."""
    statuses: dict[str, Meaning] = Field(default_factory=dict)
    """What your own status words mean, such as {storniert: cancelled}."""
    consent_columns: dict[str, Literal["opt_in", "opt_out", "ignore"]] = Field(default_factory=dict)
    """Where a header leaves it in doubt: whether a yes in that column gives consent, refuses it, or does neither."""
    consent_words: dict[str, bool] = Field(default_factory=dict)
    """Whether your own words give consent, such as {angemeldet: yes, abgemeldet: no}."""
    guests: list[str] | None = None
    """Ids that stand for many people, such as [0, WALK-IN]. Default: those that look it. [] takes every id as given."""
    exchange_rates: dict[str, Annotated[float, Field(gt=0, allow_inf_nan=False)]] = Field(default_factory=dict)
    """For orders in several currencies, what one unit of each is worth in your own, such as {EUR: 1, USD: 0.92}."""
    identical_lines: Literal["once", "each"] | None = None
    """How to count identical lines that stand together in an order. Default: `each` where they look like scans."""
    leave_out: dict[Literal["product", "source", "payment"], list[str]] = Field(default_factory=dict)
    """Rows that are no purchases, such as {product: [POSTAGE], source: [pos]}. `*` stands for any text."""
    categories: dict[str, list[str]] = Field(default_factory=dict)
    """Products that stand in for each other, such as {nappies: ["Nappies size *"]}."""
    product_separator: str | None = Field(None, min_length=1)
    """Where one cell lists an order's products, what stands between them."""
    pairs: Literal["all", "repeated", "none"] | None = None
    """Which customer-product pairs are scored. Default: all, or those bought twice if all would be over a million."""
    repeat: Definition = Field(default_factory=Definition)
    definitions: list[Definition] = Field(default_factory=_usual_definitions, max_length=50)
    """Other definitions of a repeat customer, to compare with `repeat`."""
    bands: Bands = Field(default_factory=Bands)
    remind_days_before: int = Field(3, ge=0, le=365)
    """How long before an order is due its reminder goes out."""
    contact: Contact = Field(default_factory=Contact)
    backtests: int = Field(3, ge=0, le=24)
    """How many past cut-offs to test at. 0 also skips the day-by-day test and the comparison of definitions."""
    fixed_delay_days: Days | None = None
    """The delay of the reminder that ours is tested against. Default: the shop's median gap between orders."""
    campaign_test: CampaignTest = Field(default_factory=CampaignTest)

    @field_validator("statuses", "consent_words")
    @classmethod
    def _folded(cls, meanings: dict[str, Any]) -> dict[str, Any]:
        return {loosely(word): meaning for word, meaning in meanings.items()}

    @field_validator("exchange_rates")
    @classmethod
    def _in_capitals(cls, rates: dict[str, float]) -> dict[str, float]:
        return {code.upper(): rate for code, rate in rates.items()}

    def category(self, product: str) -> str:
        """The first that it belongs to, or else the product itself."""
        return next(
            (name for name, members in self.categories.items() if product and _matches(product, members)), product
        )

    def lacking_rates(self, currencies: Iterable[str]) -> list[str]:
        """Those of one account's currencies that need a rate before its amounts can be added."""
        distinct = set(currencies)
        return sorted(distinct - self.exchange_rates.keys()) if self.exchange_rates or len(distinct) > 1 else []

    def leaves_out(self, column: str, text: str) -> bool:
        return any(name == column and _matches(text, patterns) for name, patterns in self.leave_out.items())

    def meaning(self, status: str | None) -> Meaning | None:
        """Of an order's status, or None for a word that is not known. An order without one is paid."""
        word = loosely(status or "paid")
        return self.statuses.get(word) or _MEANINGS.get(word.removeprefix("wc"))
