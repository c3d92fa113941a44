"""Outside causes, such as a content launch, for each period of a history and those after it."""

from pathlib import Path

import numpy as np

from pricing.errors import Fault, InputError, Location
from pricing.history.counts import History
from pricing.inputs.days import date_of
from pricing.market.setting import Setting
from pricing.studies.forecast.config import RatesConfig
from pricing.studies.forecast.series import FEWEST_PERIODS
from pricing.tables.dates import are_periods
from pricing.tables.fields import Field, loosely

DATE = Field("date", ("month", "week", "quarter", "period", "day", "start_date"), expected=are_periods)
USUAL_EFFECT = 0.3  # on a log rate, of one standard deviation


def calendar_of(history: History) -> Setting:
    """Periods and money as the history has them; period 0 is its first."""
    return Setting(period=history.period, start=history.dates[0], currency=history.currency)


class Covariates:
    """Several rows in one period are averaged. Periods before the table's first are left out of the learning."""

    def __init__(self, config: RatesConfig, history: History, periods: int, folder: Path, at: Location) -> None:
        """`periods` counts from the history's first."""
        self.at, self.calendar = (*at, "covariates"), calendar_of(history)
        self.fewest = FEWEST_PERIODS[config.method]
        self.names, self.values, self.first = list[str](), np.zeros((periods, 0)), 0
        if config.covariates is None:
            return
        from pricing.tables.reader import Reader

        reader = Reader(config, folder)
        header = reader.headers(config.covariates, ("date", *DATE.names), self.at)
        self.names = [name for name in header if name and loosely(name) not in map(loosely, ("date", *DATE.names))]
        if not self.names:
            raise InputError([Fault(self.at, "has only dates; add a column of numbers for each outside cause")])
        columns = {f"cause {i + 1}": name for i, name in enumerate(self.names)}
        fields = {"date": DATE} | dict.fromkeys(columns, Field("number"))
        sums, counts = np.zeros((periods, len(columns))), np.zeros(periods)
        for row in reader.read(config.covariates, fields, columns, at=self.at).records():
            if 0 <= (period := self.calendar.period_of(date_of(row["date"]))) < periods:
                sums[period] += [row[name] for name in columns]
                counts[period] += 1
        self.first, self.values = int((counts > 0).argmax()), sums / np.maximum(counts, 1)[:, None]
        if len(missing := self.first + np.flatnonzero(counts[self.first :] == 0)):
            lacking, last = self.calendar.label(missing[0]), self.calendar.label(periods - 1)
            message = f"has no row for {lacking}; give one for every period up to {last}, or lower `periods`"
            raise InputError([Fault(self.at, message)])

    def first_period(self, first: int, past: int) -> int:
        """The first to learn from, of a history whose periods `first` to `past - 1` could be used."""
        if self.first > max(first, past - self.fewest):
            start = self.calendar.label(max(first, past - self.fewest))
            raise InputError([Fault(self.at, f"starts too late to learn from; give rows from {start} or earlier")])
        return max(first, self.first)

    def unlearnt(self, past: int) -> list[str]:
        """The causes that do not vary in the first `past` periods."""
        return [n for n, x in zip(self.names, self.values[self.first : past].T, strict=True) if len(set(x)) < 2]

    def scaled(self, past: int, periods: int) -> np.ndarray:
        """[past + periods, causes], by how they varied in the first `past` periods."""
        if names := self.unlearnt(past):
            before = f"does not vary before {self.calendar.label(past)}, so its effect cannot be learnt"
            raise InputError(Fault(self.at, f"'{name}' {before}; add earlier periods, or remove it") for name in names)
        known = self.values[self.first : past]
        return USUAL_EFFECT * (self.values[: past + periods] - known.mean(axis=0)) / known.std(axis=0)
