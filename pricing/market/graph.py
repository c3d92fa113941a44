"""A model as states and moves: what both written forms expand to, and what the arrays are built from."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from pricing.errors import Location
from pricing.inputs.estimates import Value


class Tap(NamedTuple):
    """The lowest that a price was, from `first` to `last` periods ago. A number in place of a name is fixed.

    Time here is that of announcement: with a notice of two periods, today's bill is a tap at lag 2.
    """

    price: str | float
    first: int = 0
    last: int = 0
    cap: float = 0.0  # if given, a fixed price that it never exceeds

    def earlier(self, periods: int) -> "Tap":
        if not isinstance(self.price, str):
            return self
        return self._replace(first=self.first + periods, last=self.last + periods)


class Kind(IntEnum):
    LEVEL = 0  # tap / base - 1, in real terms
    RISE = 1  # max(tap / base - 1, 0)
    DIFFERS = 2  # 1 where tap and base differ, else 0
    LOST_DISCOUNT = 3  # max(1 - base / tap, 0): like a rise when small, but bounded when a deep offer ends


class Signal(NamedTuple):
    """Something about prices that moves respond to."""

    kind: Kind
    tap: Tap
    base: Tap


# A move's elasticities and shocks. A name stands for one of the graph's seasons.
Slopes = dict[Signal | str, Value]


def level(tap: Tap, today: float) -> Signal:
    return Signal(Kind.LEVEL, tap, Tap(float(today)))


def rise(tap: Tap) -> Signal:
    return Signal(Kind.RISE, tap, tap.earlier(1))


class Move(NamedTuple):
    to: str
    rate: Value
    slopes: Slopes


@dataclass
class State:
    name: str
    at: Location  # where the model describes it, for messages
    remainder: dict[str, Signal | None]  # destinations; of several, each is open unless its signal differs
    moves: list[Move] = field(default_factory=list)
    households: Value = 0.0
    bill: Tap | None = None  # a state with a bill holds subscribers
    term: int = 1  # periods that one bill covers
    is_billed: bool = True  # false between the bills of a longer term
    share_paid: float = 1.0  # of the bill, after discounts
    cost: Value = 0.0
    fee: Value = 0.0
    plan: str = ""
    segment: str = ""
    is_in_market: bool = True  # false of the households that a growing market has yet to reach

    @property
    def staying(self) -> Value:
        return 1.0 - sum(move.rate for move in self.moves)


@dataclass
class Graph:
    prices: dict[str, float]
    states: list[State]
    terms: dict[str, int] = field(default_factory=dict)  # of prices that are not billed every period
    offers: list[tuple[str, str]] = field(default_factory=list)  # each offer, with its list price
    seasons: dict[str, np.ndarray] = field(default_factory=dict)  # log multipliers for a year, from period 0
    locked_at: dict[str, list[float]] = field(default_factory=dict)  # where subscribers keep their price
    seen: dict[str, tuple[float, float]] = field(default_factory=dict)  # the range in which responses were measured
    rates_at: dict[str, float] = field(default_factory=dict)  # prices, not today's, at which rates are stated
    unknown: dict[str, list[Location]] = field(default_factory=dict)  # responses to each price that nobody has given
    assumptions: list[str] = field(default_factory=list)
