"""What a config may say about the prices allowed and the rules on changing them."""

import calendar
import datetime as dt
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema, model_validator

from pricing.errors import Fault, Location, unknown
from pricing.inputs.numbers import COUNT, NUMBER_SCHEMA, PRICE, Increase, Periods, Price, Share, SomePeriods
from pricing.inputs.schema import Section, list_at, mapping_at
from pricing.market.setting import parse_date

MAX_CHOICES = 10_000
_MONTHS = {name.lower(): month for month in range(1, 13) for name in (calendar.month_name[month], str(month))}
_MONTHS |= {name[:3]: month for name, month in _MONTHS.items()}


def _generate_menu(written: Any) -> Any:
    if not isinstance(written, dict):
        return written
    if set(written) - {"step"} != {"from", "to"}:
        raise ValueError("should be a list of prices, or {from: 9.99, to: 24.99, step: 1}")
    first, last, step = (Decimal(repr(PRICE(written.get(key, 1)))) for key in ("from", "to", "step"))
    if not 0 <= (last - first) / step < MAX_CHOICES:
        raise ValueError(f"should run upwards from `from` to `to`, in at most {MAX_CHOICES:,} steps")
    return [str(first + step * count) for count in range(int((last - first) / step) + 1)]


class _MenuSpec(Section):
    first: Price = Field(alias="from")
    """The lowest price."""
    to: Price
    """No price is higher."""
    step: Price = 1
    """Between one price and the next."""


Menu = Annotated[list[Price], BeforeValidator(_generate_menu, json_schema_input_type=list[Price] | _MenuSpec)]


class PriceRange(Section):
    min: Price | None = None
    """The lowest price allowed."""
    max: Price | None = None
    """The highest; needed unless there are `choices`."""
    choices: Menu | None = Field(None, min_length=1, max_length=MAX_CHOICES)
    """A list, or {from: 9.99, to: 24.99, step: 1}."""

    @model_validator(mode="after")
    def _is_bounded(self) -> "PriceRange":
        if self.choices is not None:
            if not self.menu:
                raise ValueError("has no choice between its min and max; widen them")
        elif self.max is None:
            raise ValueError(
                "has no upper bound; give `max` or `choices`. People pay before they can leave, "
                "so without a cap the best price is infinite"
            )
        elif self.min is None:
            raise ValueError("has no lower bound; give `min` (today's price, to rule out cuts below it)")
        elif self.min > self.max:
            raise ValueError(f"has min {self.min:g} above max {self.max:g}; swap them")
        return self

    @property
    def menu(self) -> list[float]:
        return sorted({c for c in self.choices or () if (self.min or c) <= c <= (self.max or c)})


class Floor(NamedTuple):
    amount: float
    of_today: bool


def _floor(written: Any) -> Floor:
    amount, of_today = COUNT(written), str(written).strip().endswith("%")
    if not of_today and 0 < amount < 1:
        raise ValueError(f"is read as an amount; for a share of today's, write {amount:.0%}")
    return Floor(amount, of_today)


def _last_changed(written: Any) -> int | dt.date:
    if not str(written).isdecimal():
        return parse_date(written)
    if not 1 <= int(written) <= 1000:
        raise ValueError("should be a date such as 2026-10, or from 1 to 1000 periods before period 0")
    return int(written)


def _month(written: Any) -> int:
    if (name := str(written).lower().lstrip("0")) not in _MONTHS:
        raise ValueError("should be a month's name, or its number from 1 to 12")
    return _MONTHS[name]


def _ladders(written: Any) -> Any:
    return [written] if isinstance(written, list) and not any(isinstance(x, list) for x in written) else written


_WHOLE_OR_TEXT = WithJsonSchema({"type": ["integer", "string"]})
Ladders = Annotated[list[list[str]], BeforeValidator(_ladders, json_schema_input_type=list[str] | list[list[str]])]
FloorSpec = Annotated[Floor, PlainValidator(_floor), WithJsonSchema(NUMBER_SCHEMA)]
LastChanged = Annotated[int | dt.date, PlainValidator(_last_changed), _WHOLE_OR_TEXT]
Month = Annotated[int, PlainValidator(_month), _WHOLE_OR_TEXT]


class RulesConfig(Section):
    max_increase: Increase | None = None
    """Per change, as a share of the price before it."""
    max_decrease: Share | None = None
    """Likewise; 0 rules out cuts."""
    min_gap: Periods | None = None
    """Two changes of one price are at least this many periods apart."""
    last_changed: dict[str, LastChanged] | None = None
    """For `min_gap`: when each price last changed, as a date or as periods before period 0.
    Default: as the model has it, which a fitted one does."""
    max_changes: Periods | None = None
    """The most times that each price may change."""
    plan_periods: SomePeriods | None = None
    """Changes happen before this period; the last prices then hold."""
    change_periods: list[Periods] | None = None
    """The only periods in which prices may change."""
    change_months: list[Month] | None = Field(None, min_length=1)
    """The only calendar months in which they may."""
    ladder: Ladders | None = None
    """Prices in rising order, each at least 0.01 above the one before; or a list of such lists."""
    ladder_gap: Increase | None = None
    """Each step of the ladder is at least this share of the price below it."""
    min_subscribers: FloorSpec | None = None
    """A count, or a percentage of today's such as 95%."""
    min_revenue: FloorSpec | None = None
    """Recurring revenue per period: an amount, or a percentage of today's."""
    floor_periods: SomePeriods | None = None
    """Floors hold from period 0 for this long. Default: the plan and three more years."""

    def liftable(self) -> list[str]:
        """The rules in force."""
        return [rule for rule, value in self if value is not None and rule != "floor_periods"]

    def without(self, rule: str) -> "RulesConfig":
        dependent = {"ladder": ["ladder_gap"], "min_gap": ["last_changed"]}.get(rule, [])
        return self.model_copy(update=dict.fromkeys([rule, *dependent]))


def cross_check(data: Any, prices: list[str], at: Location) -> Iterator[Fault]:
    """Faults in the `prices` and `rules` of a section as written, given the model's price names."""
    rules, ladder = mapping_at(data, "rules"), list_at(data, "rules", "ladder")
    named: list[tuple[Location, Any]] = [(("prices", name), name) for name in mapping_at(data, "prices")]
    named += [(("rules", "last_changed", name), name) for name in mapping_at(rules, "last_changed")]
    for index, entry in enumerate(ladder):
        here = ("rules", "ladder", index)
        named += [((*here, i), name) for i, name in enumerate(entry)] if isinstance(entry, list) else [(here, entry)]
    for key, name in named:
        if prices and isinstance(name, str) and name not in prices:
            yield Fault((*at, *key), unknown("price", name, prices))
    for rule, needed in (("ladder_gap", "ladder"), ("last_changed", "min_gap")):
        if rule in rules and needed not in rules:
            yield Fault((*at, "rules", rule), f"does nothing without `{needed}`; add that, or remove this")
