"""The user's own schedules, from a config or a file."""

import datetime as dt
import json
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pricing.errors import MAX_FAULTS_SHOWN, Fault, InputError, Location, unknown
from pricing.inputs.days import date_of
from pricing.inputs.document import Document
from pricing.inputs.numbers import MAX_PERIODS, PRICE
from pricing.inputs.schema import validate
from pricing.inputs.text import read_text
from pricing.market.model import Market
from pricing.market.schedule import Schedule
from pricing.market.setting import parse_date
from pricing.studies.compare.config import ScheduleSpec
from pricing.tables.config import Reading, Saved, TableSource
from pricing.tables.fields import Field, columns_named

DATE, REPEAT = "start_date", "repeat_from"


def read_schedule(market: Market, spec: ScheduleSpec, folder: Path, at: Location) -> Schedule:
    """As charged."""
    if spec.file is None:
        prices, repeat_from = _from_changes(market, spec.changes or {}, (*at, "changes")), None
    else:
        prices, repeat_from = _from_file(
            market, folder / spec.file, Reading(**spec.model_dump(include=set(Saved.model_fields), exclude_none=True))
        )
    repeat_from = next(row for row in (spec.repeat_from, repeat_from, len(prices) - 1) if row is not None)
    if not 0 <= repeat_from < len(prices):
        raise InputError([Fault((*at, REPEAT), f"is past the schedule's last period, {len(prices) - 1}; lower it")])
    schedule = Schedule(prices, repeat_from)
    try:
        market.announced(schedule)
    except InputError as error:
        raise InputError([Fault(at, str(error))]) from None
    return schedule


def schedule_from_python(market: Market, given: Any, repeat_from: int | None) -> Schedule:
    """From a path, or from columns by name."""
    written: dict[str, Any] = {REPEAT: repeat_from}
    if isinstance(given, str | os.PathLike):
        written["file"] = os.fspath(given)
    else:
        columns = {name: list(column) for name, column in given.items()}
        prices = {name: column for name, column in columns.items() if name not in ("period", DATE, REPEAT)}
        if len({len(column) for column in columns.values()}) != 1:
            raise InputError("a schedule needs at least one column of prices, and all of one length")
        periods = columns.get("period") or range(len(next(iter(columns.values()))))
        if "period" not in columns and DATE in columns and market.model.start:
            periods = _dates_given(market, columns[DATE])
        written["changes"] = {t: {name: x[i] for name, x in prices.items()} for i, t in enumerate(periods)}
        written[REPEAT] = columns.get(REPEAT, [None])[0] if repeat_from is None else repeat_from
    spec, faults = validate(ScheduleSpec, Document.load(written, "schedule").data)
    if spec is None:
        raise InputError(faults)
    return read_schedule(market, spec, Path(), ())


def _dates_given(market: Market, cells: list[Any]) -> list[str]:
    """A column of dates from Python, read as a file's would be."""
    import pandas as pd

    from pricing.tables.reader import Reader

    days = [str(cell.date() if isinstance(cell, dt.datetime) else cell) for cell in cells]  # on their own clock
    rows = Reader().read(TableSource(frame=pd.DataFrame({DATE: days})), {DATE: _dates_of_periods(market, False)})
    return [str(date_of(row[DATE])) for row in rows.records()]


def _is_period_number(written: str) -> bool:
    """A spreadsheet may show it with decimals. One of five digits is a spreadsheet's number for a day."""
    return bool(re.fullmatch(r"-?\d{1,4}([.,]0+)?", written))


def _period(market: Market, written: str) -> int:
    if _is_period_number(written):
        period = int(re.split("[.,]", written)[0])
    else:
        try:
            date = parse_date(written.removesuffix(" 00:00:00"))
        except ValueError:
            raise ValueError("should be a period number from 0, or a date written as 2027-03") from None
        period = market.model.period_of(date)
    if not 0 <= period < MAX_PERIODS:
        raise ValueError(f"is period {period}; a schedule runs from period 0 for at most {MAX_PERIODS} periods")
    return period


def _from_changes(market: Market, changes: dict[str, dict[str, float]], at: Location) -> np.ndarray:
    faults, by_period = [], {}
    for when, prices in changes.items():
        faults += [Fault((*at, when, n), unknown("price", n, market.prices)) for n in prices if n not in market.prices]
        try:
            if (period := _period(market, when)) in by_period:
                raise ValueError(f"is period {period} again; merge the two")
            by_period[period] = prices
        except ValueError as error:
            faults.append(Fault((*at, when), str(error)))
    if faults:
        raise InputError(faults)
    rows = np.tile(market.today, (max(by_period, default=0) + 1, 1))
    for period in sorted(by_period):
        for name, price in by_period[period].items():
            rows[period:, market.prices.index(name)] = price
    return rows


class _Written(NamedTuple):
    """A file's rows by their numbers. Each has its period as text, under `dating`, and every price."""

    rows: dict[int, dict[str, Any]]
    dating: str
    where: Callable[[int], str]


def _exported(market: Market, path: Path) -> _Written:
    try:
        written = json.loads(read_text(path))
        rows = [
            {"period": str(row["period"]), REPEAT: str(written[REPEAT])}
            | {name: float(row["prices"][name]) for name in market.prices}
            for row in [written["rows"][0], *written["rows"][1:]]
        ]
    except (ValueError, LookupError, TypeError):
        raise InputError(f"{path}: is not a schedule of {', '.join(market.prices)} as `export` writes it") from None
    return _Written(dict(enumerate(rows)), "period", lambda row: f"{path}, row {row + 1}")


def _table(market: Market, path: Path, settings: Reading) -> _Written:
    from pricing.tables.reader import Reader

    reader, source = Reader(settings), TableSource.of(path)
    datings = [name for name in ("period", DATE, "date", "month") if name not in market.prices]
    header = reader.headers(source, ["period", *market.prices])
    dating = next((name for name in datings if columns_named(name, header)), "period")
    fields = {dating: Field("text"), REPEAT: Field("text", required=False)}
    for name, today in zip(market.prices, market.today, strict=True):
        fields[name] = Field("number", expected=partial(_are_near, today))
    rows = reader.read(source, fields)
    if rows.count > MAX_PERIODS:
        raise InputError(f"{path}: has more than the limit of {MAX_PERIODS:,} rows")
    by_row = rows.by_row()
    if market.model.start and not any(_is_period_number(cells[dating]) for cells in by_row.values()):
        rows = reader.read(source, fields | {dating: _dates_of_periods(market)})
        by_row = {row: cells | {dating: str(date_of(cells[dating]))} for row, cells in rows.by_row().items()}
    return _Written(by_row, dating, rows.where)


def _are_near(today: float, prices: Sequence[float]) -> bool:
    """Within a factor of four. The two readings of 1,250 are a thousand times apart."""
    return all(today / 4 <= price <= today * 4 for price in prices)


def _dates_of_periods(market: Market, starts_at_once: bool = True) -> Field:
    """A schedule has at most one row a period, and a file's starts in period 0. That tells 3/1/2027 from 1/3/2027."""

    def are_in_turn(days: Sequence[float]) -> bool:
        periods = [market.model.period_of(date_of(int(day))) for day in days]
        return (periods[0] == 0 if starts_at_once else periods[0] >= 0) and len(set(periods)) == len(periods)

    return Field("date", expected=are_in_turn)


def _from_file(market: Market, path: Path, settings: Reading) -> tuple[np.ndarray, int | None]:
    written = _exported(market, path) if path.suffix.lower() == ".json" else _table(market, path, settings)
    faults: list[tuple[int, Fault]] = []

    def checked(row: int, name: str, read: Callable[[Any], Any]) -> Any:
        try:
            return read(written.rows[row][name])
        except ValueError as error:
            faults.append((row, Fault((name,), str(error), value=str(written.rows[row][name]).removesuffix(".0"))))
            return None

    by_period: dict[int, tuple[int, list[float]]] = {}
    for row in written.rows:
        period = checked(row, written.dating, partial(_period, market))
        prices = [checked(row, name, PRICE) for name in market.prices]
        if period in by_period:
            faults.append((row, Fault((), f"period {period} is given twice; remove one row")))
        elif period is not None:
            by_period[period] = row, prices
    periods = sorted(by_period)
    for before, period in pairwise([-1, *periods]):
        if period > before + 1 and len(by_period) == len(written.rows):
            message = f"period {before + 1} is missing before period {period}; give a row for every period from 0"
            faults.append((by_period[period][0], Fault((), message)))
    stating = [row for row, cells in written.rows.items() if cells[REPEAT] and REPEAT not in market.prices]
    repeat_from = checked(stating[0], REPEAT, partial(_period, market)) if stating else _run_repeat(path, len(periods))
    if faults:
        raise InputError(replace(fault, source=written.where(row)) for row, fault in faults[:MAX_FAULTS_SHOWN])
    return np.array([by_period[period][1] for period in periods]), repeat_from


class Cycle(NamedTuple):
    """How a run's schedule.csv goes on after its last row, as the summary beside it says."""

    summary: Path
    rows: int
    repeat_from: int


def cycle_beside(path: Path) -> Cycle | None:
    """None for any other file, and for a schedule whose last prices hold."""
    if path.stem != "schedule":
        return None
    with suppress(OSError, ValueError, LookupError, TypeError):
        summary = path.with_name("summary.json")
        run = json.loads(summary.read_bytes())["optimize"]
        if run[REPEAT] < run["rows"] - 1:
            return Cycle(summary, run["rows"], int(run[REPEAT]))
    return None


def _run_repeat(path: Path, rows: int) -> int | None:
    cycle = cycle_beside(path)
    return cycle.repeat_from if cycle and cycle.rows == rows else None
