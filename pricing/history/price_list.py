"""The prices of every plan and arm over time: as the user states them, as the rows show them, or the mean paid."""

import datetime as dt

import numpy as np
from narwhals import col

from pricing.errors import Fault, InputError, unknown
from pricing.history.calendar import Calendar
from pricing.history.catalogue import Catalogue
from pricing.history.config import HistoryConfig
from pricing.history.counts import Cells
from pricing.history.price_changes import Path, found_paths
from pricing.history.stays import Frame
from pricing.inputs.days import date_of, day_of
from pricing.tables.fields import listed
from pricing.tables.reader import Reader

NO_CHANGE = np.iinfo(np.int32).min


class PriceList:
    def __init__(
        self,
        stays: Frame,
        calendar: Calendar,
        catalogue: Catalogue,
        config: HistoryConfig,
        has_history: bool,
        reader: Reader,
    ) -> None:
        self.calendar, self.catalogue, plans = calendar, catalogue, catalogue.plans
        if strange := [name for name in config.list_prices if name not in plans]:
            raise InputError(Fault(("fit", "list_prices", name), unknown("plan", name, plans)) for name in strange)
        # Where rows hold only their latest price, those that ended long ago tell nothing of today's.
        found = found_paths(stays if has_history else stays.filter(col("stop") > calendar.today), calendar, reader)
        if not has_history:
            found = {key: path and Path(path.days[:1], path.prices[-1:]) for key, path in found.items()}
        stated = {plans.index(name): sorted(prices.items()) for name, prices in config.list_prices.items() if prices}
        for plan, changes in stated.items():
            days = np.array([day_of(date) for date, _ in changes])
            found[plan, 0] = Path(days, np.array([price for _, price in changes]))
        own = {plan for (plan, _), path in found.items() if path is None} - stated.keys()
        self.paths = {(plan, arm): path for (plan, arm), path in found.items() if path and plan not in own}
        self.has_list_price = np.isin(np.arange(len(plans)), [plan for plan, _ in self.paths])

    def listed(self) -> list[np.ndarray]:
        """Each plan's list prices, ever."""
        return [
            np.concatenate([[], *(path.prices for (of, _), path in self.paths.items() if of == plan)])
            for plan in range(len(self.catalogue.plans))
        ]

    def by_period(self, cells: Cells, today: Cells) -> tuple[np.ndarray, np.ndarray]:
        """[periods, arms, plans], and today's [plans]."""
        arms, terms = self.catalogue.arms, self.catalogue.terms
        sums = np.zeros((2, self.calendar.today + 1, len(arms), len(terms)))
        for some in (cells, today._replace(period=today.period + 1)):
            on = some.where(some.age > 0)
            for total, amounts in zip(sums, (on.revenue * terms[on.plan], on.households), strict=True):
                np.add.at(total, (on.period, on.arm, on.plan), amounts)
        paid, households = sums
        prices = _carried((paid / np.where(households, households, np.nan)).round(4))
        has_begun = ~np.isnan(prices)
        prices[:, :, self.has_list_price] = np.nan
        for (plan, arm), path in self.paths.items():
            series = np.append(path.by_period(self.calendar), path.on(self.calendar.as_of))
            # Those seen on a period's first day joined in the one before.
            is_sold = np.append(has_begun[1:, arm, plan], True)
            prices[:, arm, plan] = np.where(np.isnan(series) & is_sold, path.prices[0], series)
        # Where everyone is in a price test, the usual price is the control's, or else the largest arm's.
        for arm in sorted(range(len(arms)), key=lambda a: (arms[a].lower() != "control", -households[:, a].sum())):
            prices[:, 0] = np.where(np.isnan(prices[:, 0]), prices[:, arm], prices[:, 0])
        # A plan may have had nobody on it at any point.
        return prices[:-1], np.where(np.isnan(prices[-1, 0]), self.catalogue.top_prices, prices[-1, 0])

    def last_changes(self, prices_today: np.ndarray) -> dict[str, dt.date]:
        """The day on which each plan came to today's list price, where it has had another."""
        days: dict[int, int] = {}
        # The price outside any test goes last, so that it has the last word.
        for (plan, _), path in sorted(self.paths.items(), reverse=True):
            if np.isclose(path.on(self.calendar.as_of), prices_today[plan]):
                changes = path.days[1:][np.diff(path.prices) != 0]
                days[plan] = changes[changes <= self.calendar.as_of].max(initial=NO_CHANGE)
        return {self.catalogue.plans[plan]: date_of(day) for plan, day in sorted(days.items()) if day != NO_CHANGE}

    def notes(self) -> list[str]:
        own = listed([plan for plan, has in zip(self.catalogue.plans, self.has_list_price, strict=True) if not has])
        note = (
            f"Customers pay prices of their own for {own}, so the mean paid stands for the price, and its changes "
            "show no response to price. If there is a list price, state it in `list_prices`."
        )
        return [note] if own else []


def _carried(values: np.ndarray) -> np.ndarray:
    """Each NaN replaced by the last number before it along the first axis."""
    last = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(len(values))[:, None, None]))
    return np.take_along_axis(values, last, axis=0)
