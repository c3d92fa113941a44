"""Prices over time: some rows, then a cycle that repeats for ever."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pricing.market.response import SAME_PRICE, Array


class Change(NamedTuple):
    period: int
    price: int  # its column
    before: float
    after: float


def rows_at(periods: np.ndarray, length: int, repeat_from: int) -> np.ndarray:
    """The row that each period uses, of `length` rows that go on from `repeat_from`."""
    return np.where(periods < length, periods, repeat_from + (periods - repeat_from) % (length - repeat_from))


def differs(prices: Array, others: Array) -> Array:
    return abs(prices - others) > SAME_PRICE


@dataclass(frozen=True, eq=False)
class Schedule:
    """`prices[period, price]`. After the last row it goes on from row `repeat_from`."""

    prices: np.ndarray
    repeat_from: int

    @classmethod
    def held(cls, prices: np.ndarray) -> "Schedule":
        """A schedule whose last prices hold."""
        rows = np.atleast_2d(np.asarray(prices, float))
        return cls(rows, len(rows) - 1)

    def __len__(self) -> int:
        return len(self.prices)

    @property
    def cycle(self) -> int:
        return len(self) - self.repeat_from

    def first(self, periods: int) -> np.ndarray:
        return self.prices[rows_at(np.arange(periods), len(self), self.repeat_from)]

    def after(self, periods: int) -> "Schedule":
        """What is left once some periods have passed."""
        repeat_from = max(self.repeat_from - periods, 0)
        return Schedule(self.first(periods + repeat_from + self.cycle)[periods:], repeat_from)

    def delayed(self, periods: int, today: np.ndarray) -> "Schedule":
        return Schedule(np.vstack([np.tile(today, (periods, 1)), self.prices]), self.repeat_from + periods)

    def shortest(self) -> "Schedule":
        """The same prices for ever, in the fewest rows."""
        tail, start = self.prices[self.repeat_from :], self.repeat_from
        cycle = next(n for n in range(1, self.cycle + 1) if np.array_equal(tail, np.roll(tail, n, axis=0)))
        while start > 0 and np.array_equal(self.prices[start - 1], self.prices[start - 1 + cycle]):
            start -= 1
        return Schedule(self.prices[: start + cycle], start)

    def opening(self, today: np.ndarray) -> "Schedule | None":
        """Its earliest changes alone, and then held."""
        changes = self.changes(today)
        return Schedule.held(self.first(changes[0].period + 1)) if changes else None

    def changes(self, today: np.ndarray) -> list[Change]:
        """Every change, up to and including the step back to `repeat_from`."""
        path = np.vstack([today, self.first(len(self) + 1)])
        found = np.argwhere(differs(path[1:], path[:-1]))
        return [Change(int(t), int(k), float(path[t, k]), float(path[t + 1, k])) for t, k in found]
