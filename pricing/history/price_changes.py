"""Each plan's list price by day, from what newcomers paid.

A false change would pass for evidence of how people respond to price. So the path is the one that explains the rows
most cheaply, where a row under the list price is a likely coupon, one over it is unlikely, and each change has a
cost that grows with the share of rows that are off the list.
"""

from typing import NamedTuple

import narwhals as nw
import numpy as np
from narwhals import col

from pricing.history.calendar import Calendar
from pricing.history.stays import KEEPS_PLAN, Frame
from pricing.tables.frames import Columns, fetch, take
from pricing.tables.reader import Reader

UNDER, OVER = 1.0, 4.0  # what a row off the list costs; a multiple, likely several seats, counts as under
CHANGE, CHANGE_BY_NOISE = 2.5, 40.0
COMMON = 0.1  # the share of a plan's sales from which a price counts as on sale
ENOUGH_NEWCOMERS = 5


class Path(NamedTuple):
    """Each price holds from its day until the next."""

    days: np.ndarray
    prices: np.ndarray

    def by_period(self, calendar: Calendar) -> np.ndarray:
        """The mean over each period's days on sale; NaN before any."""
        days = np.arange(calendar.firsts[0], calendar.as_of + 1)
        days = days[days >= self.days[0]]
        period, prices = calendar.holding(days), self.on(days)
        counts = np.bincount(period, minlength=calendar.today)
        return (np.bincount(period, prices, calendar.today) / np.where(counts, counts, np.nan)).round(6)

    def on(self, days: np.ndarray | int) -> np.ndarray:
        return self.prices[np.maximum(np.searchsorted(self.days, days, "right") - 1, 0)]


def found_paths(stays: Frame, calendar: Calendar, reader: Reader) -> dict[tuple[int, int], Path | None]:
    """By plan and arm; None where customers' prices are their own."""
    sales = stays.filter(col("asked") > 0, ~(KEEPS_PLAN & (col("was_asked") == col("asked")).fill_null(False)))
    sales = sales.with_columns(
        was=nw.when(KEEPS_PLAN).then("was_asked"),
        tenure=nw.when(KEEPS_PLAN).then(col("first") - col("origin") // 4),
        is_new=~KEEPS_PLAN & (col("stamp") % 4 < 2),
    )
    alike = sales.group_by("plan", "arm", "start", "first", "asked", "was", "tenure", "is_new")
    sales, rows = reader.keep(alike.agg(rows=nw.len())), col("rows").sum().cast(nw.Int64)
    by_period = sales.group_by("plan", "arm", "first", "asked").agg(rows)
    common = by_period.filter(col("rows") >= COMMON * col("rows").sum().over("plan", "arm", "first"))
    known = [-1.0, *fetch(common.select("asked").unique())["asked"].tolist()]
    price, was = (nw.when(col(name).is_in(known)).then(name).otherwise(0.0) for name in ("asked", "was"))
    sales = sales.with_columns(price=price, was=was)
    votes = fetch(sales.group_by("plan", "arm", "start", "price", "is_new").agg(rows))
    steps = fetch(sales.filter(col("was") > 0).group_by("plan", "was", "price", "tenure").agg(rows))
    paths = {}
    for plan in np.unique(votes["plan"]).tolist():
        own = take(votes, votes["plan"] == plan)
        own = take(own, ~np.isin(own["price"], _offers(own, take(steps, steps["plan"] == plan))))
        for arm in np.unique(own["arm"]).tolist():
            paths[plan, arm] = _path(_telling(take(own, own["arm"] == arm), calendar), calendar)
    return paths


def _offers(votes: Columns, steps: Columns) -> list[float]:
    """Prices that subscribers leave at a set tenure, for a higher one that was in use while they were on sale."""
    offers = []
    for price in np.unique(steps["was"]):
        leaving, sold = take(steps, steps["was"] == price), take(votes, votes["price"] == price)
        up = take(leaving, leaving["price"] > price)
        by_tenure = np.bincount(up["tenure"], up["rows"], 1)
        # An offer follows the list price, so people are moved to it while it lasts, but never later.
        moved_to = steps["rows"] @ ((steps["price"] == price) & (steps["tenure"] >= by_tenure.argmax()))
        if not len(up["rows"]) or moved_to > 0.1 * sold["rows"].sum():
            continue
        is_timed = by_tenure.max() >= max(3, 0.7 * leaving["rows"].sum())
        full_since = votes["start"][np.isin(votes["price"], up["price"])].min()
        if is_timed and sold["rows"][sold["start"] >= full_since].sum() >= 0.2 * sold["rows"].sum():
            offers.append(price)
    return offers


def _telling(votes: Columns, calendar: Calendar) -> Columns:
    """Newcomers' rows; and those of subscribers moved to a price, unless newcomers of that time paid another."""
    period, is_new = calendar.holding(votes["start"]), votes["is_new"]
    sale = period + 1j * votes["price"]
    last_newcomer = np.full(calendar.today, -np.inf)
    np.maximum.at(last_newcomer, period[is_new], votes["start"][is_new])
    agrees = np.isin(sale, sale[is_new]) & (np.bincount(period, votes["rows"] * is_new)[period] < ENOUGH_NEWCOMERS)
    return take(votes, is_new | agrees | (votes["start"] > last_newcomer[period]))


def _path(votes: Columns, calendar: Calendar) -> Path | None:
    days, day = np.unique(votes["start"], return_inverse=True)
    prices = np.union1d(votes["price"], [0.0])
    if len(prices) == 1:
        return None
    counts = np.zeros((len(days), len(prices)))
    np.add.at(counts, (day, np.searchsorted(prices, votes["price"])), votes["rows"])
    sales, totals, prices = counts[:, 1:], counts.sum(axis=1), prices[1:]
    ratio = prices[:, None] / prices
    is_multiple = np.abs(ratio - ratio.round()) < 1e-9
    costs = sales @ np.select([ratio == 1, (ratio < 1) | is_multiple], [0.0, UNDER], OVER)
    fits, noise = sales @ is_multiple, 0.0
    for _ in range(3):
        choice = _without_campaigns(_cheapest(costs, CHANGE + CHANGE_BY_NOISE * noise), sales, totals)
        if not (noise := 1 - fits[np.arange(len(days)), choice].sum() / totals.sum()):
            break
    begins, shares = _spans(choice, sales, totals)
    old, new, before = choice[begins[:-1]], choice[begins[1:]], np.arange(len(begins) - 1)
    # Where the old price goes on selling, and the new one was there before or stays rare, only their mix has changed.
    old_stays, new_share = shares[before + 1, old] > shares[before, old] / 3, shares[before + 1, new]
    if noise > 0.5 or (old_stays & ((shares[before, new] > new_share / 3) | (new_share < 0.5))).any():
        return None
    # A change dates from its period's first day, unless the old price was still sold in that period.
    since = calendar.firsts[calendar.holding(days[begins])]
    since[1:] = np.where(days[begins[1:] - 1] >= since[1:], days[begins[1:]], since[1:])
    return Path(since, prices[choice[begins]])


def _spans(choice: np.ndarray, sales: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each run of one choice begins, and each price's share of its sales."""
    begins = np.flatnonzero(np.diff(choice, prepend=-1))
    return begins, np.add.reduceat(sales, begins) / np.add.reduceat(totals, begins)[:, None]


def _without_campaigns(choice: np.ndarray, sales: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """A low price is a campaign if the higher one before or after it stays on sale meanwhile."""
    begins, shares = _spans(choice, sales, totals)
    chosen = lifted = choice[begins]
    sides = np.append(chosen[0], chosen[:-1]), np.append(chosen[1:], chosen[-1])
    enough = np.where(sides[0] == sides[1], COMMON / 5, COMMON)  # a dip is the likelier to be one
    for beside in sides:
        lifted = np.where(shares[np.arange(len(chosen)), beside] >= enough, np.maximum(lifted, beside), lifted)
    return np.repeat(lifted, np.diff(begins, append=len(choice)))


def _cheapest(costs: np.ndarray, change: float) -> np.ndarray:
    """The Viterbi path through `costs` [days, prices]."""
    totals, running = np.empty_like(costs), np.zeros(costs.shape[1])
    for day, cost in enumerate(costs):
        totals[day] = running = np.minimum(running, running.min() + change) + cost
    best, least = totals.argmin(axis=1), totals.min(axis=1)
    choice = best.copy()
    for day in range(len(costs) - 2, -1, -1):
        if totals[day, choice[day + 1]] <= least[day] + change:
            choice[day] = choice[day + 1]
    return choice
