"""What schedules do to subscribers and money over time, beside holding prices."""

from collections.abc import Callable, Mapping
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np

from pricing.market.model import Market
from pricing.market.schedule import Schedule
from pricing.market.setting import Setting
from pricing.results import Table
from pricing.studies.compare.config import HOLD

if TYPE_CHECKING:
    from pricing.studies.context import Context

YEARS_SHOWN = 5
PAYBACK_YEARS = 30
CHANGE_COLUMNS = ["period", "date", "notice_date", "price", "before", "after", "change"]


class Outlook:
    """Each measure is [period, policy]. Money is real or nominal as the model says."""

    def __init__(self, context: "Context", policies: Mapping[str, Schedule]) -> None:
        named = {HOLD: context.hold, **policies}
        self.context, self.model, self.names = context, context.market.model, list(named)
        schedules, periods = list(named.values()), np.arange(PAYBACK_YEARS * self.model.periods_a_year)
        totals = context.covering(schedules).evaluator.totals_of(schedules, len(periods))
        index = context.market.reporting_index(periods)[:, None]
        self.subscribers = totals.subscribers[:, 0]
        self.mrr = totals.recurring_revenue[:, 0] * index * self.model.periods_a_year / 12
        self.revenue, self.margin = totals.revenue[:, 0] * index, totals.margin[:, 0] * index
        self.gain_so_far = np.cumsum((self.margin - self.margin[:, :1]) * context.discount ** periods[:, None], axis=0)
        plan = (context.rules.plan or 0) + self.model.notice + self.model.periods_a_year
        self.shown = min(max(YEARS_SHOWN * self.model.periods_a_year, plan), len(periods))

    def at(self, name: str, months: int) -> dict[str, float]:
        cell = self.model.periods_in(months), self.names.index(name)
        return {measure: float(getattr(self, measure)[cell]) for measure in ("revenue", "margin", "subscribers")}

    def payback(self, name: str, gain: float) -> int | None:
        """The period from which a policy stays ahead of holding prices, in discounted margin so far."""
        so_far = self.gain_so_far[:, self.names.index(name)]
        noise = 1e-9 * np.abs(self.margin).max()
        if gain <= noise or so_far[-1] <= noise:
            return None
        return int(np.flatnonzero(np.r_[True, so_far <= noise])[-1])

    def _row(self, name: str, periods: list[int]) -> dict[str, float]:
        """Levels are those of the last period; flows are summed."""
        column, last = self.names.index(name), periods[-1]
        flows = {flow: getattr(self, flow)[periods, column].sum() for flow in ("revenue", "margin")}
        return {"subscribers": self.subscribers[last, column], "mrr": self.mrr[last, column], **flows}

    def by_period(self) -> Table:
        return Table.of(
            [
                {"policy": name, "period": t, "date": self.model.label(t), **self._row(name, [t])}
                for name in self.names
                for t in range(self.shown)
            ]
        )

    def _month(self, period: int) -> str:
        date = self.model.date(period)
        return f"{date:%Y-%m}" if date else f"month {period * 12 // self.model.periods_a_year + 1}"

    def _quarter(self, period: int) -> str:
        """A fiscal year is named for the calendar year in which it ends."""
        first, date = self.context.fiscal_year_starts, self.model.date(period)
        if date is None:
            year, month = divmod(period * 12 // self.model.periods_a_year, 12)
            return f"year {year + 1} Q{month // 3 + 1}"
        return f"FY{date.year + (1 < first <= date.month)} Q{(date.month - first) % 12 // 3 + 1}"

    def _grouped(self, key: str, label: Callable[[int], str]) -> Table:
        spans = [(name, list(periods)) for name, periods in groupby(range(self.shown), label)]
        return Table.of(
            [
                {"policy": name, key: span, "periods": len(periods), **self._row(name, periods)}
                for name in self.names
                for span, periods in spans
            ]
        )

    def by_month(self) -> Table:
        return self._grouped("month", self._month)

    def by_quarter(self) -> Table:
        return self._grouped("quarter", self._quarter)


def schedule_table(market: Market, charged: Schedule) -> Table:
    return Table(["period", *market.prices], [[t, *row] for t, row in enumerate(charged.prices.tolist())])


def changes_table(market: Market, charged: Schedule) -> Table:
    model = market.model
    rows = [
        [t, model.date(t), model.date(t - model.notice), market.prices[k], before, after, after / before - 1]
        for t, k, before, after in charged.changes(market.today)
    ]
    return Table(CHANGE_COLUMNS, rows)


def changes_in_words(model: Setting, changes: list[dict[str, Any]], dated: bool = False) -> Table:
    """From records of `changes_table`."""
    rows = [
        ({"when": model.when(c["period"])} if dated else {})
        | {"price": c["price"], "from": model.price(c["before"]), "to": model.price(c["after"])}
        | {"change": f"{c['change']:+.1%}"}
        for c in changes
    ]
    return Table.of(rows)


def first_move(market: Market, charged: Schedule) -> str:
    """The earliest changes in a few words."""
    changes, model = charged.changes(market.today), market.model
    if not changes:
        return "no change"
    first = [f"{market.prices[c.price]} to {model.price(c.after)}" for c in changes if c.period == changes[0].period]
    return f"{', '.join(first)} in {model.when(changes[0].period)}"
