"""The user's own schedules, from a config or a file."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from pricing.errors import Fault, InputError, Location, unknown
from pricing.inputs.document import Document
from pricing.inputs.numbers import MAX_PERIODS, PRICE
from pricing.inputs.schema import validate
from pricing.inputs.tables import Row, TextTable, decimal_mark, parse_amount, read_table
from pricing.inputs.text import read_text
from pricing.market.model import Market
from pricing.market.schedule import Schedule
from pricing.market.setting import parse_date
from pricing.studies.compare.config import ScheduleSpec

DATE, REPEAT = "start_date", "repeat_from"


def read_schedule(market: Market, spec: ScheduleSpec, folder: Path, at: Location) -> Schedule:
    """As charged."""
    if spec.file is None:
        prices, repeat_from = _from_changes(market, spec.changes or {}, (*at, "changes")), None
    else:
        prices, repeat_from = _from_file(market, folder / spec.file)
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
        written["changes"] = {t: {name: x[i] for name, x in prices.items()} for i, t in enumerate(periods)}
        written[REPEAT] = columns.get(REPEAT, [None])[0] if repeat_from is None else repeat_from
    spec, faults = validate(ScheduleSpec, Document.load(written, "schedule").data)
    if spec is None:
        raise InputError(faults)
    return read_schedule(market, spec, Path(), ())


def _period(market: Market, written: str) -> int:
    whole = written.removesuffix(".0")
    if whole.isdecimal():
        period = int(whole)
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


def _json_table(path: Path) -> TextTable:
    try:
        written = json.loads(read_text(path))
        names = list(written["rows"][0]["prices"])
        rows = [[row["period"], written[REPEAT], *(row["prices"].get(n, "") for n in names)] for row in written["rows"]]
    except (ValueError, LookupError, TypeError, AttributeError):
        raise InputError(f"{path}: is not a schedule as `export` writes it") from None
    cells = [Row(index + 1, list(map(str, row))) for index, row in enumerate(rows)]
    return TextTable(Row(1, ["period", REPEAT, *names]), cells, points_are_decimal=True)


def _from_file(market: Market, path: Path) -> tuple[np.ndarray, int | None]:
    table = _json_table(path) if path.suffix.lower() == ".json" else read_table(path, ["period", *market.prices])
    dating = next((name for name in ("period", DATE, "date", "month") if table.columns_named(name)), "period")
    columns = {name: table.columns_named(name) for name in (dating, *market.prices)}
    if faults := list(_header_faults(table, columns, path)):
        raise InputError(faults)

    decimal = decimal_mark(
        (row.cells[columns[n][0]] for row in table.rows for n in market.prices), table.points_are_decimal
    )
    rows: dict[int, tuple[int, list[float]]] = {}
    for line, cells in table.rows:
        numbers = []
        for name, (column,) in columns.items():
            try:
                cell = cells[column]
                numbers.append(_period(market, cell) if name == dating else PRICE(parse_amount(cell, decimal)))
            except ValueError as error:
                faults.append(Fault((name,), str(error), f"{path}:{line}", cell or None))
                numbers.append(-1)
        if any(cells[len(table.header.cells) :]):
            faults.append(Fault((), "has more cells than the header; quote any decimal commas", f"{path}:{line}"))
        if numbers[0] in rows:
            faults.append(Fault((), f"period {numbers[0]} is given twice; remove one row", f"{path}:{line}"))
        elif numbers[0] >= 0:
            rows[int(numbers[0])] = line, numbers[1:]
    periods = sorted(rows)
    for before, period in zip([-1, *periods], periods, strict=False):
        if period > before + 1 and len(rows) == len(table.rows):
            message = f"period {before + 1} is missing before period {period}; give a row for every period from 0"
            faults.append(Fault((), message, f"{path}:{rows[period][0]}"))
    if faults:
        raise InputError(faults)
    return np.array([rows[period][1] for period in periods]), _repeat_from(market, table, path)


def _header_faults(table: TextTable, columns: dict[str, list[int]], path: Path) -> Iterator[Fault]:
    source = f"{path}:{table.header.line}"
    for name, found in columns.items():
        if not found:
            yield Fault(
                (), f"has no column '{name}', only {', '.join(filter(None, table.header.cells))}; add it", source
            )
        elif len(found) > 1:
            yield Fault((), f"has the column '{name}' twice; remove one", source)
    if not table.rows:
        yield Fault((), "has no rows below its header", source)


def _repeat_from(market: Market, table: TextTable, path: Path) -> int | None:
    """From the file's own column or, for a run's schedule.csv, from the summary beside it."""
    for column in table.columns_named(REPEAT) if REPEAT not in market.prices else ():
        for line, cells in table.rows:
            if cells[column]:
                try:
                    return _period(market, cells[column])
                except ValueError as error:
                    raise InputError([Fault((REPEAT,), str(error), f"{path}:{line}", cells[column])]) from None
    with suppress(OSError, ValueError, LookupError, TypeError):
        run = json.loads(path.with_name("summary.json").read_bytes())["optimize"]
        if path.name == "schedule.csv" and run["rows"] == len(table.rows):
            return int(run[REPEAT])
    return None
