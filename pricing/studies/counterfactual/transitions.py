"""A history as a chain with a state for every plan and age, and the rates that its earlier periods show.

Unlike a fitted model it keeps every tenure apart, so a cohort can be followed exactly, and it needs no price responses.
"""

from typing import NamedTuple

import numpy as np

from pricing.chain.contrast import ACQUISITION, PART_OF, Routes
from pricing.chain.moves import RATES, Flow
from pricing.history.counts import History
from pricing.market.setting import PERIODS_A_YEAR
from pricing.studies.forecast.series import Series

BANDS = np.array([2, 3, 4, 5, 6, 7, 9, 11, 12, 13, 14, 17, 21, 25, 31, 37, 49, 73, 105, 157])  # the ages that start one
OPENING, WITHIN_TERM = len(BANDS) + 1, len(BANDS) + 2
HALF_LIFE = 0.75  # years, of a period's say in how rates differ by plan and age
BEFORE_A_CHANGE = 0.25  # likewise, for each change of list prices since
ROUNDS = 12
RECENT = 3  # periods that show how bills go
STEP = 0.01  # the least change in a mean bill that counts
SETTLED_EVENTS = 10  # what a rate gains in certainty from the ages next to it


class Learnt(NamedTuple):
    series: Series  # each kind of rate in each period, against `rates`
    rates: np.ndarray  # [keys]
    events: np.ndarray  # [keys] on which each rests


class Transitions:
    """State 0 has never subscribed; then come each plan's subscribers by age, and each plan's lapsed by time away.

    A move leads to each plan, and the last one away.
    """

    def __init__(self, history: History, market_size: float) -> None:
        self.history, self.year, cells = history, PERIODS_A_YEAR[history.period], history.cells
        plans, oldest, periods = len(history.plans), int(np.abs(cells.age).max()), len(history.dates)

        def state(plan: np.ndarray, age: np.ndarray) -> np.ndarray:
            return np.where(age == 0, 0, ((age < 0) * plans + plan) * oldest + np.minimum(np.abs(age), oldest))

        self.plan = np.r_[0, np.tile(np.repeat(np.arange(plans), oldest), 2)]
        self.age = np.r_[0, np.outer(np.repeat([1, -1], plans), np.arange(1, oldest + 1)).ravel()]
        self.pays = pays = self.age > 0
        to, stay = np.arange(plans + 1)[:, None], np.where(pays, self.plan, plans)
        carries_on = pays & ((to == self.plan) | (np.append(history.terms, 1)[to] == 1))
        away = state(self.plan, np.where(pays, -1, self.age - (self.age < 0)))
        dest = np.where(to < plans, state(to, np.where(carries_on, self.age + 1, 1)), away)
        kinds = [to == stay, to == plans, pays, self.age < 0]
        self.flow = np.select(kinds, [Flow.STAYED, Flow.LEFT, Flow.SWITCHED, Flow.REJOINED], Flow.JOINED)
        part = np.array([PART_OF.get(flow, ACQUISITION) for flow in Flow])[self.flow]
        self.routes = Routes(dest, part, np.broadcast_to(dest[stay, np.arange(len(stay))], dest.shape))

        self.households, self.revenue = np.zeros((2, periods, len(self.age)))
        made, at = np.zeros((periods, len(self.age), plans + 1)), (cells.period, state(cells.plan, cells.age))
        for total, column in ((self.households, cells.households), (self.revenue, cells.revenue), (made, cells.to)):
            np.add.at(total, at, column)
        self.households[:, 0] = market_size - self.households.sum(axis=1)
        made[:-1, 0, :plans] = history.joins.sum(axis=1)
        self.is_move = self.flow != Flow.STAYED
        self.made = made.transpose(0, 2, 1) * self.is_move  # [periods, moves, states]
        self.has_opening = bool(cells.is_opening.any())

        # Where the file shows nobody taking a plan, it was not on sale.
        self.on_sale = np.column_stack([~np.isnan(history.list_prices).all(axis=1), np.ones(periods, bool)])
        self.on_sale |= self.made.any(axis=2)
        asked = np.log(history.list_prices[:, 0, history.has_list_price])
        self.price_steps = np.nan_to_num(np.diff(asked, axis=0, prepend=asked[:1]))  # [periods, plans with a list]

    def keys(self, period: int) -> np.ndarray:
        """[moves, states]: moves with one key share a rate. Keys of one move from one plan run along its ages."""
        plans, term = len(self.history.plans), np.where(self.pays, self.history.terms[self.plan], 1)
        band = np.searchsorted(BANDS, np.abs(self.age) // term, side="right")
        band = np.where(self.has_opening & (self.age > period), OPENING, band)  # of unknown tenure
        band = np.where(self.age % term > 0, WITHIN_TERM, band)
        source = np.where(self.age == 0, 2 * plans, self.plan + plans * (self.age < 0))
        return (np.arange(plans + 1)[:, None] * (2 * plans + 1) + source) * (WITHIN_TERM + 1) + band

    def learn(self, first: int, origin: int) -> Learnt:
        """From the moves of periods `first` to `origin - 1`, as a rate for each key times a factor for each period."""
        plans = len(self.history.plans)
        size = (plans + 1) * (2 * plans + 1) * (WITHIN_TERM + 1)
        seen, exposed, kind = np.zeros((origin, size)), np.zeros((origin, size)), np.full(size, Flow.STAYED)
        for t in range(first, origin):
            keys = self.keys(t).ravel()
            seen[t] = np.bincount(keys, self.made[t].ravel(), size)
            exposed[t] = np.bincount(keys, np.outer(self.on_sale[t], self.households[t]).ravel(), size)
            kind[keys] = self.flow.ravel()
        # Those there from the start may all have been new, so their first periods say little about their later ones.
        for counts in (seen, exposed):
            counts[: min(origin // 2, self.year), OPENING :: WITHIN_TERM + 1] = 0
        changes = np.cumsum(self.price_steps[:origin].any(axis=1))
        say = 0.5 ** (np.arange(origin)[::-1] / max(HALF_LIFE * self.year, 2))
        say *= BEFORE_A_CHANGE ** (changes[-1] - changes)
        of_kind, events, factors = np.eye(len(Flow))[kind], say @ seen, np.ones((origin, len(Flow)))
        for _ in range(ROUNDS):
            rates = _along_ages(events, say @ (exposed * factors[:, kind]))
            factors = (seen @ of_kind + 0.5) / ((exposed * rates) @ of_kind + 0.5)
        series = Series.of((seen @ of_kind)[:, :RATES], ((exposed * rates) @ of_kind)[:, :RATES])
        return Learnt(series, rates, SETTLED_EVENTS + events**2 / np.maximum(say**2 @ seen, 1e-300))

    def bills(self, origin: int, periods: int) -> np.ndarray:
        """[periods + 1, states]: mean bills from `origin` on, had list prices stayed.

        Each cohort keeps its own, except where bills have lately stepped at some age, as when an offer ends or an
        earlier rise reaches a renewal. There it takes the bill of the last cohort to pass.
        """
        plans = len(self.history.plans)
        since = np.flatnonzero(self.price_steps[: origin + 1].any(axis=1)).max(initial=0)
        n, paid = (x[:, self.pays].reshape(len(x), plans, -1) for x in (self.households, self.revenue))
        mean = _mean(paid, n)
        recent = mean[origin - RECENT : origin + 1]
        ratios = np.nan_to_num(recent[1:, :, 1:] / recent[:-1, :, :-1], nan=1)
        is_step = (ratios > 1 + STEP).all(axis=0) | (ratios < 1 - STEP).all(axis=0)
        usual = _mean(*(x[origin].sum(axis=1, keepdims=True) for x in (paid, n)))
        newcomers = _mean(*(x[max(origin - RECENT, since) : origin + 1, :, :1].sum(axis=0) for x in (paid, n)))

        found, bills = np.zeros((periods + 1, len(self.age))), mean[origin]
        for t in range(periods + 1):
            # A plan that came later has no earlier price, so none of its revenue counts as a change of price.
            otherwise = np.where(np.isnan(usual), np.nan_to_num(mean[origin + t]), usual)
            found[t, self.pays] = np.where(np.isnan(bills), otherwise, bills).ravel()
            bills = np.hstack([newcomers, np.where(is_step, mean[origin, :, 1:], bills[:, :-1])])
        return found

    def bill_drift(self, origin: int, periods: int, draws: int, generator: np.random.Generator) -> np.ndarray:
        """[periods + 1, draws + 1] multipliers on `bills`, by how far out it has lately been one period ahead.

        They are all 1 where everyone pays a list price. Elsewhere seats, coupons and the like move the mean bill.
        """
        errors = [
            np.log(self.revenue[t + 1].sum() / expected)
            for t in range(max(origin - max(self.year, 24), RECENT), origin)
            if not self.price_steps[t : t + 2].any() and self.revenue[t + 1].any()
            if (expected := self.bills(t, 1)[1] @ self.households[t + 1]) > 0
        ] or [0.0]
        drift = np.median(errors)
        spread = 1.48 * np.median(np.abs(errors - drift))  # a standard deviation that ignores one-off changes
        doubt = spread / np.sqrt(len(errors))
        steps = generator.normal(generator.normal(0, doubt, draws), spread, (periods, draws))
        steps = np.pad(steps, ((0, 0), (0, 1))) + drift**3 / (drift**2 + doubt**2 + 1e-300)  # shrunk by its doubt
        return np.exp(np.cumsum(np.pad(steps, ((1, 0), (0, 0))), axis=0))


def _mean(paid: np.ndarray, households: np.ndarray) -> np.ndarray:
    return paid / np.where(paid > 0, households, np.nan)


def _along_ages(events: np.ndarray, exposure: np.ndarray) -> np.ndarray:
    """Rates by key. One that rests on few events leans on the rate of the ages just before it."""
    events, exposure = (x.reshape(-1, WITHIN_TERM + 1).T for x in (events, exposure))
    due = slice(WITHIN_TERM)
    rates, before = [], events[due].sum(axis=0) / np.maximum(exposure[due].sum(axis=0), 1e-300)
    for hits, trials in zip(events[due], exposure[due], strict=True):
        rates.append(before := before * (hits + 1) / (before * trials + 1))
    return np.column_stack([*rates, events[-1] / np.maximum(exposure[-1], 1e-300)]).ravel()
