"""How the future is discounted. The two ways to say it have different keys, so neither can pass for the other."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from pydantic import PlainValidator

from pricing.errors import Fault
from pricing.inputs.estimates import ESTIMATE_SCHEMA, Value, parse_estimate
from pricing.inputs.numbers import Range
from pricing.inputs.schema import NULLS, Section, mapping_at

MAX_DISCOUNT = 0.999999
_FACTOR = Range(
    "a factor per period above 0 and below 1, such as 0.99; at 1 every value is infinite. "
    "For a yearly interest rate use discount_rate_per_year",
    1e-6,
    MAX_DISCOUNT,
)
_RATE = Range("a yearly rate from 0.0001 to 1", 1e-4, 1, is_share=True)


class Discounting(Section):
    discount: Annotated[Value, PlainValidator(partial(parse_estimate, _FACTOR)), ESTIMATE_SCHEMA] = None
    """What money next period is worth now, such as 0.99."""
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


def cross_check(data: Any) -> Iterator[Fault]:
    given = [key for key in Discounting.model_fields if mapping_at(data).get(key) not in NULLS]
    if not given and any(mapping_at(data).get(section, "null") != "null" for section in ("optimize", "ltv")):
        yield Fault(
            ("discount",), "is missing; add `discount_rate_per_year: 0.1`, or a factor per period as `discount`"
        )
    elif len(given) > 1:
        yield Fault((given[1],), "is given as well as `discount`; keep one")
