"""A cohort retention table as a history."""

import datetime as dt
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pricing.errors import Fault, InputError
from pricing.estimation.config import FitConfig
from pricing.history.counts import Cells, History
from pricing.inputs.numbers import MAX_PERIODS
from pricing.market.setting import PERIODS_A_YEAR, Setting
from pricing.tables.config import TableSource
from pricing.tables.fields import Field, columns_named, loosely
from pricing.tables.reader import Reader, Rows

AT = ("fit", "cohorts")
EPOCH = dt.date(1970, 1, 1)
_AGE = Field("number", ("period", "tenure", *(f"{unit}{s}" for unit in PERIODS_A_YEAR for s in ("", "s"))))
_STARTED = {
    "cohort": Field("date", ("cohort_month", "cohort_date", "signup_month", "start", "start_date", "date", "month")),
    "plan": Field("text", required=False),
    "size": Field("number", ("cohort_size", "new_subscribers", "new_customers", "customers"), required=False),
}
_REMAINING = Field("number", ("subscribers", "active", "retained", "retention", "survivors"), blank=True)
_AGE_HEADER = re.compile(r"(?:[mwqy]|month|week|quarter|year|period)?\+?(\d+)")


class Cohort(NamedTuple):
    plan: str
    start: dt.date
    remaining: np.ndarray  # at ages 0, 1, ...


def read_cohorts(config: FitConfig, source: TableSource, folder: Path) -> tuple[History, bool]:
    """The history, and whether its cohorts have dates."""
    reader = Reader(config, folder)
    header = reader.headers(source, ["age", *_AGE.names, "cohort", *_STARTED["cohort"].names], AT)
    ages = {name: int(found[1]) for name in header if (found := _AGE_HEADER.fullmatch(loosely(name)))}
    is_wide, is_long = len(ages) > 2, any(loosely(name).startswith("cohort") for name in header)
    if is_wide:
        fields = _STARTED | {name: Field("number", blank=True) for name in ages}
    elif is_long:
        fields = _STARTED | {"age": _AGE, "remaining": _REMAINING}
    else:
        taken = {
            *(i for name in ("age", *_AGE.names, config.columns.get("age", "age")) for i in columns_named(name, header))
        }
        plans = [name for i, name in enumerate(header) if name and i not in taken]
        fields = {"age": _AGE} | {name: Field("number", blank=True) for name in plans}
    rows = reader.read(source, fields, config.columns, at=AT)

    series: dict[tuple[str, int], dict[float, tuple[float, int]]] = {}
    sizes = {}
    for row, cells in rows.by_row().items():
        if is_wide or is_long:
            sizes[key := (cells["plan"] or "subscription", cells["cohort"])] = cells["size"]
            points = (
                [(key, age, cells[n]) for n, age in ages.items()]
                if is_wide
                else [(key, cells["age"], cells["remaining"])]
            )
        else:
            points = [((plan, 0), cells["age"], cells[plan]) for plan in plans]
        for key, age, count in points:
            if count is not None and series.setdefault(key, {}).setdefault(age, (count, row)) != (count, row):
                raise InputError(
                    [Fault((), f"gives age {age:g} of a cohort a second time; remove one", rows.where(row))]
                )
    if not series:
        raise InputError([Fault(AT, "has no counts; give a column of survivors for each plan, or one for each age")])
    unit = loosely(rows.headers.get("age", "")).removesuffix("s")
    period: Any = unit if unit in PERIODS_A_YEAR and "period" not in config.model_fields_set else config.period
    cohorts = [
        Cohort(plan, EPOCH + dt.timedelta(day), _counts(points, sizes.get((plan, day)), config.cohort_size, rows))
        for (plan, day), points in series.items()
    ]
    return _history(cohorts, period, config), len({cohort.start for cohort in cohorts}) > 1


def _counts(points: dict[float, tuple[float, int]], size: float | None, usual_size: int, rows: Rows) -> np.ndarray:
    ages = sorted(points)
    found = np.array([points[age][0] for age in ages], float)
    for age, before, count in zip(ages, [min(ages[0], 1) - 1, *ages], found, strict=False):
        if age != before + 1 or count < 0 or age > MAX_PERIODS:
            message = f"has {count:g} at age {age:g}; give a count of zero or more for each age in turn, from 0 or 1"
            raise InputError([Fault((), message, rows.where(points[age][1]))])
    if ages[0] == 1 and found[0] not in (1, 100, size):  # it starts after the first renewal
        whole = 1 if found[0] < 1 else 100 if size is None or (found % 1).any() else size
        if found[0] < whole:
            found = np.array([whole, *found])
    is_shares = found[0] in (1, 100) and found[0] != size and (size or found[0] == 100 or (found % 1).any())
    return found * ((size or usual_size) / found[0] if is_shares else 1)


def _history(cohorts: list[Cohort], period: Any, config: FitConfig) -> History:
    calendar = Setting(period=period, start=min(cohort.start for cohort in cohorts))
    plans = list(dict.fromkeys(cohort.plan for cohort in cohorts))
    starts = [calendar.period_of(cohort.start) for cohort in cohorts]
    periods = max(start + len(cohort.remaining) for start, cohort in zip(starts, cohorts, strict=True))
    if periods > MAX_PERIODS:
        raise InputError([Fault(AT, f"spans more than the limit of {MAX_PERIODS:,} {period}s; check its dates")])
    joins, parts, notes = np.zeros((periods, 1, len(plans))), [], []
    for start, (name, _, remaining) in zip(starts, cohorts, strict=True):
        plan, kept = plans.index(name), np.minimum.accumulate(remaining)
        if (kept < remaining).any():
            notes = [
                "Some cohorts grow again. Those who came back cannot be told from those who stayed, and are left out."
            ]
        joins[start, 0, plan] += kept[0]
        age = np.arange(periods - start)
        on, to = kept[np.minimum(age, len(kept) - 1)], np.zeros((len(age), len(plans) + 1))
        to[: len(kept) - 1, plan], to[: len(kept) - 1, -1] = kept[1:], -np.diff(kept)
        for ages, households, going in ((age + 1, on, to), (age * 0 - 1, kept[0] - on, 0 * to)):
            unpriced = np.full(len(age), np.nan)
            parts.append(
                Cells(
                    start + age, 0 * age, 0 * age + plan, ages, age < 0, unpriced, unpriced, households, 0 * on, going
                )
            )
    cells = Cells(*map(np.concatenate, zip(*parts, strict=True)))
    cells = cells.where(cells.households > 0)
    dates = [calendar.date(index) or EPOCH for index in range(periods)]
    ones = np.ones(len(plans))
    return History(
        period=period,
        dates=dates,
        as_of=dates[-1],
        currency=None,
        plans=plans,
        terms=ones.astype(int),
        arms=[""],
        list_prices=np.ones(joins.shape),
        has_list_price=ones < 0,
        prices_today=ones,
        cells=cells,
        joins=joins[1:],
        today=cells.where(cells.period == periods - 1),
        notes=notes,
    )
