"""A cohort retention table as a history."""

import datetime as dt
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pricing.errors import Fault, InputError
from pricing.estimation.config import FitConfig
from pricing.history.counts import Cells, History
from pricing.inputs.days import EPOCH, date_of
from pricing.inputs.labels import respelt
from pricing.inputs.numbers import MAX_PERIODS
from pricing.market.setting import PERIODS_A_YEAR, Setting
from pricing.tables.config import TableSource
from pricing.tables.dates import are_periods
from pricing.tables.fields import Field, columns_named, loosely
from pricing.tables.reader import Reader, Rows

AT = ("fit", "cohorts")
_AGE = Field("number", ("period", "tenure", *(f"{unit}{s}" for unit in PERIODS_A_YEAR for s in ("", "s"))))
_STARTED = {
    "cohort": Field(
        "date",
        ("cohort_month", "cohort_date", "signup_month", "start", "start_date", "date", "month"),
        expected=are_periods,
    ),
    "plan": Field("text", required=False),
    "size": Field(
        "number", ("cohort_size", "new_subscribers", "new_customers", "customers"), required=False, whole=True
    ),
}
_REMAINING = Field("number", ("subscribers", "active", "retained", "retention", "survivors"), blank=True, whole=True)
_COUNT = Field("number", blank=True, whole=True)
_AGE_HEADER = re.compile(r"([mwqy]|month|week|quarter|year|period)?\+?(\d+)")
_UNITS = {name: unit for unit in PERIODS_A_YEAR for name in (unit, unit[0], f"{unit}s")}
_SUMS, _MEANS = ("total", "grandtotal"), ("average", "overall")
Series = dict[tuple[str, int], dict[float, tuple[float, int]]]  # by plan and first day, then age: a value and its row


class Cohort(NamedTuple):
    plan: str
    start: dt.date
    remaining: np.ndarray  # at ages 0, 1, ...


class _Table(NamedTuple):
    """A retention table of any form, as it was written."""

    series: Series
    sizes: dict[tuple[str, int], float]  # of the cohorts that state one
    unit: str | None  # of the ages, where the headers name it
    rows: Rows

    def has_fractions_of_people(self) -> bool:
        """Only shares have fractions, and they start at 1 or 100. A start of 1,000 or more has no point to misread."""
        counts = list(self.sizes.values())
        for points in self.series.values():
            if 0 in points and points[0][0] not in (1, 100) and points[0][0] < 1000:
                counts += [count for count, _ in points.values()]
        return any(count % 1 for count in counts)


def read_cohorts(config: FitConfig, source: TableSource, folder: Path) -> tuple[History, bool]:
    """The history, and whether its cohorts have dates."""
    table = _read(config, source, folder)
    if config.decimal_mark is None and table.has_fractions_of_people():
        # Then 1.200 is 1200, unless some other cell has a point that can only be decimal.
        with suppress(InputError):
            table = _read(config.model_copy(update={"decimal_mark": ","}), source, folder)
    if not any(count for known in table.series.values() for count, _ in known.values()):
        raise InputError([Fault(AT, "has no counts; give a column of survivors for each plan, or one for each age")])
    counts = _counts(table.series, table.sizes, config.cohort_size, table.rows)
    cohorts = [Cohort(plan, date_of(day), x) for (plan, day), x in counts.items() if x.any()]
    starts = sorted({day for _, day in table.series})
    return _history(cohorts, _period(table.unit, starts, config), config), len(starts) > 1


def _read(config: FitConfig, source: TableSource, folder: Path) -> _Table:
    reader, mapped = Reader(config, folder), config.columns
    header = reader.headers(source, [*mapped.values(), "age", *_AGE.names, "cohort", *_STARTED["cohort"].names], AT)
    ages = {name: found for name in header if (found := _AGE_HEADER.fullmatch(loosely(name)))}
    is_wide = len(ages) > 2
    is_long = "cohort" in mapped or any(loosely(name).startswith(("cohort", "signupmonth")) for name in header)
    if is_wide:
        fields = _STARTED | dict.fromkeys(ages, _COUNT)
    elif is_long:
        fields = _STARTED | {"age": _AGE, "remaining": _REMAINING}
    else:
        taken = {i for name in ("age", *_AGE.names, mapped.get("age", "age")) for i in columns_named(name, header)}
        plans = _without_remarks(reader, source, header, [name for i, name in enumerate(header) if i not in taken])
        fields = {"age": _AGE} | dict.fromkeys(plans, _COUNT)
    rows = reader.read(source, fields, mapped, at=AT)

    series: Series = {}
    sizes, given = {}, rows.by_row()
    if not (is_wide or is_long):
        parts = [name for name in plans if loosely(name) not in _SUMS + _MEANS]
        plans = [name for name in plans if not _sums_up(name, parts, list(given.values()))]
    named = respelt(cells["plan"] or "subscription" for cells in given.values()) if is_wide or is_long else []
    for i, (row, cells) in enumerate(given.items()):
        if named:
            key = (named[i], cells["cohort"])
            if cells["size"] is not None:
                sizes[key] = cells["size"]
            points = (
                [(key, int(age[2]), cells[n]) for n, age in ages.items()]
                if is_wide
                else [(key, cells["age"], cells["remaining"])]
            )
        else:
            points = [((plan, 0), cells["age"], cells[plan]) for plan in plans]
        for key, age, count in points:
            known = series.setdefault(key, {})
            if count is not None and known.setdefault(age, (count, row)) != (count, row):
                raise InputError(
                    [Fault((), f"gives age {age:g} of a cohort a second time; remove one", rows.where(row))]
                )
    unit = next(iter(ages.values()))[1] if is_wide else loosely(rows.headers["age"])
    return _Table(series, sizes, _UNITS.get(unit), rows)


def _without_remarks(reader: Reader, source: TableSource, header: list[str], names: list[str]) -> list[str]:
    """The columns among `names` in which some cell begins like a number."""
    texts = dict.fromkeys(filter(None, header), Field("text", required=False))
    rows = reader.read(source, texts, at=AT).by_row().values()
    return [name for name in names if name and any(re.match(r"\W*\d", cells[name] or "") for cells in rows)]


def _sums_up(name: str, others: list[str], rows: list[dict[str, Any]]) -> bool:
    """Whether a column is the others' total or average by its values too, since a plan may be called Total."""
    if loosely(name) not in _SUMS + _MEANS or not others:
        return False
    known = np.array([[cells[n] for n in (name, *others)] for cells in rows], float)
    known = known[~np.isnan(known).any(axis=1)]
    own, parts = known[:, 0], known[:, 1:]
    is_sum = np.allclose(own, parts.sum(axis=1), rtol=0.01)
    is_between = ((parts.min(axis=1) <= own) & (own <= parts.max(axis=1))).all()
    may_be_mean = loosely(name) in _MEANS or own.max(initial=0) <= 100  # a total of shares is their mean
    return bool(is_sum or (is_between and may_be_mean))


def _period(unit: str | None, starts: list[int], config: FitConfig) -> str:
    """What an age counts, by the headers or else the config."""
    if "period" in config.model_fields_set:
        if unit not in (None, config.period):
            raise InputError([Fault(("fit", "period"), f"the cohort table counts in {unit}s; remove this")])
    elif not unit and len(starts) > 1 and not 28 <= (gap := np.diff(starts).min()) <= 31:
        raise InputError([Fault(AT, f"has cohorts {gap} days apart, and ages with no unit; set `period`")])
    return unit or config.period


def _counts(
    series: Series, sizes: dict[tuple[str, int], float], usual_size: int, rows: Rows
) -> dict[tuple[str, int], np.ndarray]:
    first_age = int(min(age for points in series.values() for age in points) > 0)
    for points in series.values():
        for expected, (age, (count, row)) in enumerate(sorted(points.items()), first_age):
            if age != expected or count < 0 or age > MAX_PERIODS:
                remedy = f"give a count of zero or more for each age in turn, from {first_age}"
                raise InputError([Fault((), f"has {count:g} at age {age:g}; {remedy}", rows.where(row))])
    found = {key: np.array([points[age][0] for age in sorted(points)], float) for key, points in series.items()}
    firsts = {key: x[0] for key, x in found.items() if x[:1].any()}
    if all(first == sizes.get(key) for key, first in firsts.items()):
        return found
    whole = _whole(np.concatenate([*found.values()]), {*firsts.values()}, max(sizes.values(), default=0), first_age)
    if first_age and {*firsts.values()} != {whole}:  # it starts after the first renewal
        for key, x in found.items():
            # A plan's empty column is no cohort; the newest row is one, with no renewal yet.
            if (full := whole or sizes.get(key)) and (len(x) or key[1]):
                found[key] = np.array([full, *x])
    return {key: x * (sizes.get(key, usual_size) / whole if whole else 1) for key, x in found.items()}


def _whole(values: np.ndarray, firsts: set[float], largest_size: float, first_age: int) -> float | None:
    """1 or 100 for shares, and None for counts. One answer for the table, as a cohort may happen to be of 100."""
    if firsts in ({1}, {100}):
        return max(firsts)
    if values.max() <= 1:
        return 1
    if values.max() > 100:
        return None
    if (values % 1).any() or (first_age and not largest_size):
        return 100
    if largest_size > 100:
        raise InputError([Fault(AT, "could hold counts or percentages; write % after each, or give age 0 in full")])
    return None


def _history(cohorts: list[Cohort], period: Any, config: FitConfig) -> History:
    calendar = Setting(period=period, start=min(cohort.start for cohort in cohorts))
    plans = list(dict.fromkeys(cohort.plan for cohort in cohorts))
    starts = [calendar.period_of(cohort.start) for cohort in cohorts]
    # A pivot table fills the periods still to come with zeros, so dated cohorts end with the last count of anyone.
    lengths = [len(np.trim_zeros(x.remaining, "b") if any(starts) else x.remaining) for x in cohorts]
    periods = max(start + length for start, length in zip(starts, lengths, strict=True))
    if periods > MAX_PERIODS:
        raise InputError([Fault(AT, f"spans more than the limit of {MAX_PERIODS:,} {period}s; check its dates")])
    joins, parts, notes = np.zeros((periods, 1, len(plans))), [], []
    for start, (name, _, remaining) in zip(starts, cohorts, strict=True):
        plan, kept = plans.index(name), np.minimum.accumulate(remaining[: periods - start])
        if (kept < remaining[: len(kept)]).any():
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
