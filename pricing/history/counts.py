"""A billing history as counts: where customers stood on each period's first day, and where they went next."""

import datetime as dt
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np


class Cells(NamedTuple):
    """Everyone who has subscribed so far, grouped by where they stand on a day. Each field has a row for each cell."""

    period: np.ndarray  # index into `History.dates`
    arm: np.ndarray  # of a price test; 0 is outside any
    plan: np.ndarray  # the one that they are on, or left
    age: np.ndarray  # 1, 2, ... periods subscribed in a row (on this plan, if its term is longer); -1, -2, ... away
    is_opening: np.ndarray  # subscribed since the file's first day, so the true tenure may be longer
    bill: np.ndarray  # what they pay a bill, if that has been a list price of the plan; else NaN, as for those away
    bill_before: np.ndarray  # the same a period earlier; NaN unless they were then on this plan
    households: np.ndarray
    revenue: np.ndarray  # the sum of their bills, each spread over its term
    to: np.ndarray  # [cells, plans + 1] households on each plan a period later, then those away; zeros if unknown

    def where(self, chosen: np.ndarray) -> "Cells":
        return Cells(*(column[chosen] for column in self))


@dataclass(frozen=True)
class History:
    period: Literal["week", "month", "quarter", "year"]
    dates: list[dt.date]  # each period's first day, up to `as_of`
    as_of: dt.date
    currency: str | None
    plans: list[str]
    terms: np.ndarray  # [plans] periods that a bill covers
    arms: list[str]  # the first is "", for those outside any price test
    list_prices: np.ndarray  # [periods, arms, plans] asked of newcomers during each period; NaN while not on sale
    has_list_price: np.ndarray  # [plans] false where customers' prices are their own; `list_prices` is then their mean
    prices_today: np.ndarray  # [plans] in force at `as_of`
    cells: Cells  # on each of `dates`; `to` is unknown on the last
    joins: np.ndarray  # [periods - 1, arms, plans] first-time subscribers, counted on the next period's first day
    today: Cells  # at `as_of`, with tenure counted in bills so far; `period` is the last
    first_complete: int = 0  # before this period the file lacks those who left, so it shows no rates
    notes: list[str] = field(default_factory=list)
    last_changed: dict[str, dt.date] = field(default_factory=dict)  # of the plans whose list price has changed

    def until(self, period: int) -> "History":
        """What was known on a period's first day."""
        cells = self.cells.where(self.cells.period <= period)
        cells = cells._replace(to=np.where((cells.period == period)[:, None], 0, cells.to))
        prices = self.list_prices[: period + 1]
        return replace(
            self,
            dates=self.dates[: period + 1],
            as_of=self.dates[period],
            list_prices=prices,
            prices_today=np.where(np.isnan(prices[-1, 0]), self.prices_today, prices[-1, 0]),
            cells=cells,
            joins=self.joins[:period],
            last_changed={plan: day for plan, day in self.last_changed.items() if day <= self.dates[period]},
            today=cells.where(cells.period == period),
        )

    def subscribers(self) -> np.ndarray:
        """[periods, plans]."""
        on, counts = self.cells.where(self.cells.age > 0), np.zeros((len(self.dates), len(self.plans)))
        np.add.at(counts, (on.period, on.plan), on.households)
        return counts
