"""The rules as arrays: which schedules obey them, and a first one that does.

Periods here count from the first in which notice allows a change, as in `Market.announced`.
"""

import datetime as dt
import math
from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

import numpy as np

from pricing.errors import Fault, InfeasibleError, InputError
from pricing.market import response
from pricing.market.model import Market
from pricing.market.rules_config import PriceRange, RulesConfig
from pricing.market.schedule import Schedule, differs, rows_at

SLACK = 5e-10  # limits are inclusive; this absorbs rounding and stays within the promised 1e-9
LADDER_STEP = 0.01
LONG_AGO = 1_000_000
FLOORS = ("min_subscribers", "min_revenue")
FLOOR_YEARS = 3


class Rung(NamedTuple):
    """`above` costs at least `ratio` times `below`, and at least `step` more."""

    below: int
    above: int
    ratio: float
    step: float

    def least_above(self, below: np.ndarray) -> np.ndarray:
        return np.maximum(below * self.ratio, below + self.step)

    def most_below(self, above: np.ndarray) -> np.ndarray:
        return np.minimum(above / self.ratio, above - self.step)


def exceeds(value: np.ndarray, limit: np.ndarray) -> np.ndarray:
    return value > limit + SLACK + 1e-15 * value


class Rules:
    def __init__(
        self, market: Market, ranges: Mapping[str, PriceRange], config: RulesConfig, previous: np.ndarray | None = None
    ) -> None:
        self.market, self.ranges, self.config = market, ranges, config
        self.previous = market.today if previous is None else previous
        notice = market.model.notice
        if faults := list(self._faults()):
            raise InputError(faults)

        self.menus: list[np.ndarray | None] = []
        self.lower, self.upper = self.previous.copy(), self.previous.copy()
        for k, name in enumerate(market.prices):
            given = ranges.get(name, PriceRange.model_construct(choices=[self.previous[k]]))
            self.menus.append(np.array(given.menu) if given.choices else None)
            self.lower[k], self.upper[k] = (given.menu[0], given.menu[-1]) if given.choices else (given.min, given.max)
        self.movable: list[int] = np.flatnonzero(self.upper > self.lower).tolist()
        self.continuous = [k for k in self.movable if self.menus[k] is None]

        self.most_up = math.inf if config.max_increase is None else 1 + config.max_increase
        self.most_down = 0.0 if config.max_decrease is None else 1 - config.max_decrease
        self.gap = max(config.min_gap or 1, 1)
        self.since = np.full(len(market.prices), LONG_AGO)
        self.last_changed = {**market.last_changed, **(config.last_changed or {})} if self.gap > 1 else {}
        for name, when in self.last_changed.items():
            self.since[market.prices.index(name)] = notice + self._periods_ago(when)
        self.max_changes = LONG_AGO if config.max_changes is None else config.max_changes
        ends = [] if config.plan_periods is None else [config.plan_periods]
        ends += [] if config.change_periods is None else [max(config.change_periods, default=0) + 1]
        self.plan = max(min(ends) - notice, 1) if ends else None
        self.ladder = self._rungs()

        chain, z = market.chain(), market.features(market.today)
        today = market.households @ np.c_[chain.subscriber, response.recurring_revenue(chain, z)]
        floors = [getattr(config, rule) for rule in FLOORS]
        self.floors = np.array(
            [f.amount * (x if f.of_today else 1) if f else 0 for f, x in zip(floors, today, strict=True)]
        )

    def _periods_ago(self, when: int | dt.date) -> int:
        """Whole periods only, so that the gap is kept in calendar time too."""
        if isinstance(when, int):
            return when
        model = self.market.model
        most = 1 - model.period_of(when)
        return next(periods for periods in range(most, most - 4, -1) if (model.date(-periods) or when) >= when)

    def _faults(self) -> Iterator[Fault]:
        model, at = self.market.model, ("optimize", "rules")
        if self.config.change_months and model.start is None:
            yield Fault((*at, "change_months"), "needs the calendar; add `start` to the model, such as 2027-03")
        for name, when in (self.config.last_changed or {}).items():
            try:
                if self._periods_ago(when) < 0 or when == model.start:
                    raise ValueError(f"is not before period 0 ({model.label(0)}); give an earlier date")
            except ValueError as error:
                yield Fault((*at, "last_changed", name), str(error))
        for name, given in self.ranges.items():
            if name in self.market.graph.locked_at and not given.choices:
                message = "subscribers who keep their price for ever need a menu; give `choices` for this price"
                yield Fault(("optimize", "prices", name), message)

    def _rungs(self) -> list[Rung]:
        """From the bottom up. An offer never costs more than its list price."""
        column, ratio = self.market.prices.index, 1 + (self.config.ladder_gap or 0)
        rungs = {Rung(column(offer), column(full), 1.0, 0.0) for offer, full in self.market.graph.offers}
        for ladder in self.config.ladder or ():
            columns = list(map(column, ladder))
            rungs |= {Rung(columns[i], columns[i + 1], ratio, LADDER_STEP) for i in range(len(ladder) - 1)}
        below = {rung.above: [r.below for r in sorted(rungs) if r.above == rung.above] for rung in sorted(rungs)}
        try:
            order = list(TopologicalSorter(below).static_order())
        except CycleError:
            message = "puts a price above itself; name each price once, in rising order"
            raise InputError([Fault(("optimize", "rules", "ladder"), message)]) from None
        return sorted(rungs, key=lambda rung: (order.index(rung.above), rung))

    def changed(self, config: RulesConfig) -> "Rules":
        return Rules(self.market, self.ranges, config, self.previous)

    def floor_periods(self, horizon: int) -> int:
        if not self.floors.any():
            return 0
        model = self.market.model
        return self.config.floor_periods or horizon + model.notice + FLOOR_YEARS * model.periods_a_year

    @property
    def links_periods(self) -> bool:
        """Whether what is allowed in one period depends on another, or on the time of year."""
        return bool(set(self.config.liftable()) - {"ladder", "ladder_gap", "plan_periods"})

    def closed(self, periods: int) -> dict[str, np.ndarray]:
        """For each rule on dates, the periods in which it allows no change."""
        config, model = self.config, self.market.model
        charged = np.arange(periods) + model.notice
        closed = {"plan_periods": charged >= (config.plan_periods or LONG_AGO)}
        if config.change_periods is not None:
            closed["change_periods"] = ~np.isin(charged, config.change_periods)
        if config.change_months:
            months = [date.month for period in charged.tolist() if (date := model.date(period))]
            closed["change_months"] = ~np.isin(months, config.change_months)
        return closed

    def open(self, periods: int) -> np.ndarray:
        return ~np.any(list(self.closed(periods).values()), axis=0)

    def snap(self, k: int, prices: np.ndarray, side: int = 0) -> np.ndarray:
        """The nearest allowed prices; with `side` +1 or -1, the nearest above or below, where there is one."""
        menu = self.menus[k]
        if menu is None:
            return np.clip(prices, self.lower[k], self.upper[k])
        if side > 0:
            return menu[np.searchsorted(menu, prices - SLACK).clip(max=len(menu) - 1)]
        if side < 0:
            return menu[(np.searchsorted(menu, prices + SLACK) - 1).clip(min=0)]
        return menu[np.searchsorted((menu[1:] + menu[:-1]) / 2, prices)]

    def level_breaks(self, prices: np.ndarray) -> dict[str, np.ndarray]:
        """For prices [..., price]: where they are outside their ranges, or out of order."""
        outside = [np.abs(self.snap(k, prices[..., k]) - prices[..., k]) > SLACK for k in range(len(self.menus))]
        disorder = [exceeds(r.least_above(prices[..., r.below]), prices[..., r.above]) for r in self.ladder]
        return {"prices": np.any(outside, axis=0), "ladder": np.any([outside[0] & False, *disorder], axis=0)}

    def allows_levels(self, prices: np.ndarray) -> np.ndarray:
        return ~np.any(list(self.level_breaks(prices).values()), axis=0)

    def breaks(self, prices: np.ndarray, repeat_from: int) -> dict[str, np.ndarray]:
        """For schedules [schedule, period, price]: which of them break each rule, floors aside."""
        length, year = prices.shape[1], self.market.model.periods_a_year
        cycle = length - repeat_from
        periods = length if cycle == 1 else length + (year if self.config.change_months else 1) * cycle + 1
        path = prices[:, rows_at(np.arange(periods), length, repeat_from)]
        before = np.concatenate([np.broadcast_to(self.previous, path[:, :1].shape), path[:, :-1]], axis=1)
        changed = differs(path, before)
        endless = changed[:, length:].any(axis=(1, 2))
        found: dict[str, Any] = {rule: broken.any(axis=1) for rule, broken in self.level_breaks(prices).items()}
        found["max_increase"] = exceeds(path, before * self.most_up).any(axis=(1, 2))
        found["max_decrease"] = exceeds(before * self.most_down, path).any(axis=(1, 2))
        if self.gap > 1:
            now = np.arange(periods)[:, None]
            latest = np.maximum.accumulate(np.where(changed, now, -self.since), axis=1)
            last = np.concatenate([np.broadcast_to(-self.since, latest[:, :1].shape), latest[:, :-1]], axis=1)
            found["min_gap"] = (changed & (now - last < self.gap)).any(axis=(1, 2))
        if self.config.max_changes is not None:
            found["max_changes"] = endless | (changed.sum(axis=1) > self.max_changes).any(axis=1)
        for rule, closed in self.closed(periods).items():
            ends = rule != "change_months" and getattr(self.config, rule) is not None
            found[rule] = (changed & closed[:, None]).any(axis=(1, 2)) | (endless & ends)
        return found

    def allows(self, prices: np.ndarray, repeat_from: int) -> np.ndarray:
        return ~np.any(list(self.breaks(prices, repeat_from).values()), axis=0)

    def obeyed_by(self, schedule: Schedule) -> bool:
        return bool(self.allows(schedule.prices[None], schedule.repeat_from)[0])

    def nearest_allowed(self, wanted: np.ndarray, before: np.ndarray, may_change: np.ndarray) -> np.ndarray | None:
        """Prices near `wanted` that may follow `before`, or None if there are none."""
        low = np.where(may_change, np.maximum(before * self.most_down, self.lower), before)
        high = np.where(may_change, np.minimum(before * self.most_up, self.upper), before)
        for rung in reversed(self.ladder):
            high[rung.below] = min(high[rung.below], rung.most_below(self.snap(rung.above, high[rung.above], -1)))
        chosen = np.clip(wanted, low, high)
        above_others = dict.fromkeys(rung.above for rung in self.ladder)
        for k in [*(k for k in range(len(low)) if k not in above_others), *above_others]:
            low[k] = max([low[k], *(r.least_above(chosen[r.below]) for r in self.ladder if r.above == k)])
            least, most = self.snap(k, low[k], 1), self.snap(k, high[k], -1)
            if exceeds(low[k], least) or exceeds(most, high[k]) or exceeds(least, most):
                return None
            chosen[k] = np.clip(self.snap(k, wanted[k]), min(least, most), most)
        return chosen

    def follow(self, wanted: np.ndarray) -> np.ndarray | None:
        """Rows [period, price] that stay near `wanted` and obey the rules, floors aside."""
        rows, before, is_open = [], self.previous, self.open(len(wanted))
        since, changes = self.since.copy(), np.zeros(len(before), int)
        for period, target in enumerate(wanted):
            may_change = is_open[period] & (since >= self.gap) & (changes < self.max_changes)
            if period == 0 or (may_change & differs(target, before)).any():
                chosen = self.nearest_allowed(target, before, may_change)
                if chosen is None:
                    return None
                changed = differs(chosen, before)
                before, since = np.where(changed, chosen, before), np.where(changed, 0, since)
                changes += changed
            rows.append(before)
            since = since + 1
        return np.array(rows)

    def first_prices(self) -> np.ndarray:
        """Allowed prices nearest to today's. Holding them obeys every rule but the floors."""
        if (rows := self.follow(self.previous[None])) is not None:
            return rows[0]
        raise InfeasibleError([Fault(("optimize", "rules"), self._conflict())])

    def _conflict(self) -> str:
        names, start = self.market.prices, self.previous[None]
        relax = [r for r in self.config.liftable() if self.changed(self.config.without(r)).follow(start) is not None]
        for name in self.ranges:
            wide = {**self.ranges, name: PriceRange(min=1e-9, max=1e12)}
            if (
                name not in self.market.graph.locked_at
                and Rules(self.market, wide, self.config, self.previous).follow(start) is not None
            ):
                relax.append(f"prices.{name}")
        outside = [
            f"{n} ({p:g})"
            for k, (n, p) in enumerate(zip(names, self.previous, strict=True))
            if differs(self.snap(k, p), p)
        ]
        cause = (
            f"today's {', '.join(outside)} is outside its range or menu" if outside else "the ladder is out of reach"
        )
        remedy = (
            f"relax {' or '.join(relax)}"
            if relax
            else f"relax several of {', '.join(['prices', *self.config.liftable()])}"
        )
        return f"cannot all be met in the first period: {cause}, and no allowed change mends it; {remedy}"
