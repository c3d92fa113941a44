"""A billing history once it has been read."""

from dataclasses import dataclass
from typing import NamedTuple

import narwhals as nw
import numpy as np
from narwhals import col

from pricing.history.cells import bills_so_far
from pricing.history.counts import History
from pricing.history.stays import Frame
from pricing.market.setting import date_label
from pricing.results import Table
from pricing.tables.frames import Tally, fetch
from pricing.tables.reader import Reader


class Stays(NamedTuple):
    """Stretches of periods' first days on which a customer was on one plan at one price, by customer and time."""

    customer: np.ndarray  # index into `Customers.ids`
    arm: np.ndarray
    plan: np.ndarray
    first: np.ndarray  # period
    end: np.ndarray  # the period after the last; len(dates) if it was running on the last period's first day
    age: np.ndarray  # in the first period, as in `Cells`
    is_opening: np.ndarray
    bill: np.ndarray  # what they paid a bill, on the list or not


class Customers(NamedTuple):
    """Everyone counted in `History.today`, in the order of their ids, and where each stands at `as_of`."""

    ids: np.ndarray
    arm: np.ndarray
    plan: np.ndarray  # the one that they are on, or left
    age: np.ndarray  # bills so far; negative while away
    bill: np.ndarray  # what they pay a bill; NaN while away
    stays: Stays


@dataclass(frozen=True)
class Billing:
    history: History
    rows: Tally
    layout: str
    _stays: Frame
    _reader: Reader  # which holds the stays

    def table(self) -> Table:
        """history.csv. Everyone in its first row counts as having joined."""
        history, cells = self.history, self.history.cells
        is_on, periods = cells.age > 0, len(history.dates)
        subscribers = history.subscribers().sum(axis=1)
        counts = {
            "subscribers": subscribers,
            "joined": np.append(subscribers[0], history.joins.sum(axis=(1, 2))),
            "rejoined": np.bincount(cells.period + 1, cells.to[:, :-1].sum(axis=1) * ~is_on, periods)[:periods],
            "left": np.bincount(cells.period + 1, cells.to[:, -1] * is_on, periods)[:periods],
        }
        columns = {
            "period": [date_label(date, history.period) for date in history.dates],
            **{name: count.astype(int).tolist() for name, count in counts.items()},
            "revenue": np.bincount(cells.period, cells.revenue, periods).round(4).tolist(),
        }
        return Table(list(columns), [list(row) for row in zip(*columns.values(), strict=True)])

    def customers(self) -> Customers:
        """Unlike the counts, these are as large as the file."""
        today = len(self.history.dates)
        is_last = col("next_first").is_null()
        stays = self._stays.with_columns(bills=bills_so_far(today), id=nw.when(is_last).then("customer"))
        names = ("id", "arm", "plan", "first", "stop", "origin", "price", "bills")
        found = fetch(stays.sort("customer", "first").select(*names))
        arm, plan, first, stop, origin, bills = (found[n].astype(np.int32) for n in names if n not in ("id", "price"))
        last = found["id"].astype(bool)
        columns = (np.cumsum(last) - last, arm, plan, first, np.minimum(stop, today), first - origin // 4 + 1)
        seen = Stays(*(column[first < today] for column in (*columns, origin % 4 >= 2, found["price"])))
        is_on = stop > today
        age, bill = np.where(is_on, bills, -bills), np.where(is_on, found["price"], np.nan)
        return Customers(found["id"][last], arm[last], plan[last], age[last], bill[last], seen)
