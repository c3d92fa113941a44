"""How the future is discounted. The two ways to say it have different keys, so neither can pass for the other."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

from pydantic import PlainValidator

from pricing.errors import Fault
from pricing.inputs.estimates import ESTIMATE_SCHEMA, Value, parse_estimate
from pricing.inputs.numbers import Range
from pricing.inputs.schema import NULLS, Section, has_section, mapping_at

MAX_DISCOUNT = 0.999999
_FACTOR = Range(
    "a factor per period above 0 and below 1, such as 0.99. For a yearly interest rate use discount_rate_per_year",
    1e-6,
    1,
)
_RATE = Range("a yearly rate from 0 to 1", 0, 1, is_share=True)
_FOR_EVER = {
    "discount": (_FACTOR, replace(_FACTOR, high=MAX_DISCOUNT), "below 1, such as 0.99"),
    "discount_rate_per_year": (_RATE, replace(_RATE, low=1e-4), "at least 0.0001"),
}


class Discounting(Section):
    discount: Annotated[Value, PlainValidator(partial(parse_estimate, _FACTOR)), ESTIMATE_SCHEMA] = None
    """What money next period is worth now, such as 0.99. It may be 1 only with `ltv.horizon`."""
    discount_rate_per_year: Annotated[Value, PlainValidator(partial(parse_estimate, _RATE)), ESTIMATE_SCHEMA] = None
    """Or the yearly interest rate, such as 0.1."""

    def factor(self, periods_a_year: int) -> Value:
        """Zero where neither is given, as in a run that values nothing."""
        if (rate := self.discount_rate_per_year) is not None:
            return (1 + rate) ** (-1 / periods_a_year)
        return 0.0 if self.discount is None else self.discount + 0.0

    def discounting(self) -> "Discounting":
        given = self.model_fields_set & Discounting.model_fields.keys()
        return Discounting.model_construct(**{key: getattr(self, key) for key in given})

    def warnings(self) -> Iterator[Fault]:
        if self.discount is not None and self.discount < 0.5:
            yield Fault(("discount",), "all but ignores the future; for an interest rate use discount_rate_per_year")
        if self.discount_rate_per_year is not None and self.discount_rate_per_year > 0.5:
            yield Fault(("discount_rate_per_year",), "is a very high interest rate; for a factor use discount")


def _has_horizon(data: Any) -> bool:
    """Whether a config, as written, values only a finite stretch of time."""
    return mapping_at(data, "ltv").get("horizon") not in NULLS and not has_section(data, "optimize")


def _undiscounted(key: str, written: Any) -> Iterator[Fault]:
    allowed, for_ever, wanted = _FOR_EVER[key]
    with suppress(ValueError):  # the schema reports it
        parse_estimate(allowed, written)
        try:
            parse_estimate(for_ever, written)
        except ValueError:
            reason = "undiscounted values are infinite, unless `ltv` has a `horizon` and there is no `optimize`"
            yield Fault((key,), f"should be {wanted}; {reason}")


def cross_check(data: Any) -> Iterator[Fault]:
    given = [key for key in Discounting.model_fields if mapping_at(data).get(key) not in NULLS]
    if not given and any(has_section(data, section) for section in ("optimize", "ltv")):
        yield Fault(
            ("discount",), "is missing; add `discount_rate_per_year: 0.1`, or a factor per period as `discount`"
        )
    elif len(given) > 1:
        yield Fault((given[1],), "is given as well as `discount`; keep one")
    elif given and not _has_horizon(data):
        yield from _undiscounted(given[0], data[given[0]])
