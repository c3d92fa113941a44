"""The kinds of number that a config holds, each with its range and its remedy."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import Field, PlainValidator, WithJsonSchema

NUMBER_SCHEMA = {"title": "number", "anyOf": [{"type": "number"}, {"type": "string", "pattern": r"^-?[0-9._]+ ?%?$"}]}
MAX_PERIODS = 2400


def parse_number(value: Any) -> float:
    """A finite number, which may be written as a percentage."""
    text = str(value).strip()
    try:
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError("should be a finite number in digits, with a point for decimals and no unit")
    return number


@dataclass(frozen=True)
class Range:
    wanted: str
    low: float
    high: float
    is_share: bool = False

    def __call__(self, value: Any) -> float:
        number = parse_number(value)
        if self.low <= number <= self.high:
            return number
        if self.is_share and abs(number) > 1 and self.low <= number / 100 <= self.high:
            raise ValueError(f"should be {self.wanted}; for {number:g}% write {number / 100:g}")
        raise ValueError(f"should be {self.wanted}")


CHANCE = Range("a share from 0 to 1", 0, 1, is_share=True)
COUNT = Range("a count from 0 to 1e12", 0, 1e12)
MONEY = Range("an amount of at most 1e12", -1e12, 1e12)
PRICE = Range("a price above zero, and at most 1e12", 1e-9, 1e12)
RESPONSE = Range("between -1000 and 1000", -1000, 1000)
FACTOR = Range("a multiplier above 0, and at most 100", 1e-9, 100)
YEARLY = Range("a yearly share from -0.5 to 1", -0.5, 1, is_share=True)
INCREASE = Range("a share from 0 to 3", 0, 3, is_share=True)

_IN_SCHEMA = WithJsonSchema(NUMBER_SCHEMA)
Share = Annotated[float, PlainValidator(CHANCE), _IN_SCHEMA]
Price = Annotated[float, PlainValidator(PRICE), _IN_SCHEMA]
Factor = Annotated[float, PlainValidator(FACTOR), _IN_SCHEMA]
Yearly = Annotated[float, PlainValidator(YEARLY), _IN_SCHEMA]
Increase = Annotated[float, PlainValidator(INCREASE), _IN_SCHEMA]
Periods = Annotated[int, Field(ge=0, le=MAX_PERIODS)]
SomePeriods = Annotated[int, Field(ge=1, le=MAX_PERIODS)]
