"""What both forms of model say about time and money, and how dates and amounts are written."""

import datetime as dt
from calendar import monthrange
from typing import Annotated, Any, Literal

from babel.numbers import format_currency, get_currency_precision, is_currency
from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema

from pricing.inputs.schema import Section

PERIODS_A_YEAR = {"week": 52, "month": 12, "quarter": 4, "year": 1}


def parse_date(written: Any) -> dt.date:
    text = str(written)
    try:
        date = dt.date.fromisoformat(f"{text}-01" if len(text) == len("2027-03") else text)
    except ValueError:
        raise ValueError("should be a date written as 2027-03 or 2027-03-01") from None
    if not 1900 <= date.year <= 2500:
        raise ValueError("should be a date between the years 1900 and 2500")
    return date


def date_label(date: dt.date, period: str) -> str:
    """A period's first day as people write it: by its month, unless periods are weeks."""
    return date.isoformat()[: None if period == "week" else 7]


def _currency(code: str) -> str:
    if not is_currency(code.upper()):
        raise ValueError("should be an ISO 4217 currency code, such as USD or EUR")
    return code.upper()


def _price_name(name: str) -> str:
    if name == "period" or not name.strip() or not name.isprintable():
        raise ValueError(f"{name!r} is no name for a price; rename it")
    return name


Date = Annotated[dt.date, PlainValidator(parse_date), WithJsonSchema({"title": "date", "type": "string"})]
Currency = Annotated[str, AfterValidator(_currency)]
PriceName = Annotated[str, AfterValidator(_price_name)]


class Setting(Section):
    period: Literal["week", "month", "quarter", "year"] = "month"
    """The length of one period. Rates and costs are per period."""
    start: Date | None = None
    """The date of period 0, such as 2027-03."""
    currency: Currency | None = None
    """An ISO 4217 code, such as USD."""
    notice: int = Field(0, ge=0, le=60)
    """Periods between announcing a price and charging it. People react from the announcement."""
    last_changed: dict[str, Date] = Field(default_factory=dict)
    """When each price last changed, as `fit` finds it. The rule `min_gap` counts from then."""
    draws: str | None = None
    """A file of joint draws of the model's numbers, as `fit` writes it, relative to the model."""

    @property
    def periods_a_year(self) -> int:
        return PERIODS_A_YEAR[self.period]

    @property
    def decimals(self) -> int:
        return get_currency_precision(self.currency) if self.currency else 2

    @property
    def symbol(self) -> str:
        return self.price(0).rstrip("0.")

    def yearly_rate(self, discount: float) -> float:
        """The interest rate that a discount per period comes to."""
        return discount**-self.periods_a_year - 1

    def periods_in(self, months: int) -> int:
        return round(months * self.periods_a_year / 12)

    def date(self, period: int) -> dt.date | None:
        """The first day of a period. A start late in the month moves to the last day of shorter ones."""
        if self.start is None:
            return None
        if self.period == "week":
            return self.start + dt.timedelta(weeks=int(period))
        year, month = divmod(self.start.month - 1 + int(period) * 12 // self.periods_a_year, 12)
        year, month = self.start.year + year, month + 1
        return dt.date(year, month, min(self.start.day, monthrange(year, month)[1]))

    def period_of(self, date: dt.date) -> int:
        """The period that holds a date."""
        if self.start is None:
            raise ValueError("a date needs `start` in the model; add it, or give a period number")
        if self.period == "week":
            return (date - self.start).days // 7
        months = (date.year - self.start.year) * 12 + date.month - self.start.month
        return months * self.periods_a_year // 12

    def label(self, period: int) -> str:
        """A period's date as people write it, or nothing where the model has no start."""
        date = self.date(period)
        return "" if date is None else date_label(date, self.period)

    def when(self, period: int) -> str:
        return f"{self.label(period)} (period {period})" if self.start else f"period {period}"

    def price(self, amount: float) -> str:
        return format_currency(amount, self.currency, locale="en_US") if self.currency else f"{amount:,.2f}"

    def money(self, amount: float, signed: bool = False) -> str:
        """A sum to about four figures, such as $17.42M."""
        amount = round(amount, self.decimals)
        sign = "-" if amount < 0 else "+" if signed and amount > 0 else ""
        for size, suffix in ((1e9, "B"), (1e6, "M"), (1e4, "K")):
            if abs(amount) >= size:
                scaled = abs(amount) / (1e3 if suffix == "K" else size)
                return f"{sign}{self.symbol}{scaled:,.{1 if scaled >= 100 else 2}f}{suffix}"
        return sign + self.price(abs(amount))
