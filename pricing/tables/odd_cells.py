"""The cells that DuckDB could not convert alone. Each distinct one is read in Python, knowing all the others.

A field numbered i has the columns `value{i}` and `odd{i}` in the table, and at most one of them is filled.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from uuid import uuid4

import duckdb
import numpy as np

from pricing.tables import dates, numbers
from pricing.tables.cells import TYPES, on_clock
from pricing.tables.config import Reading
from pricing.tables.fields import Field

EMPTY = re.compile(r"|null|none|nil|nan|nat|#?n/?a|<na>|\(?(blank|null)\)?|\\n|[-–—]+|0000-00-00.*|1900-01-00", re.I)  # noqa: RUF001
TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "on", "wahr", "ja", "vrai", "oui", "si", "sí"], 1.0)
TRUTH |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "off", "falsch", "nein", "faux", "non"], 0.0)
Read = Callable[[str], tuple[float, bool]]  # a cell's number, and whether it is a time in UTC


class Lookup(NamedTuple):
    """A table of the distinct values of an expression, which gains what each reads as."""

    name: str
    key: str
    cells: list[str]  # in the order in which they first come
    problems: dict[str, int]  # the codes in its `problem` column

    @property
    def join(self) -> str:
        return f"LEFT JOIN {self.name} ON {self.key} = {self.name}.cell"


@dataclass
class OddCells:
    connection: duckdb.DuckDBPyConnection
    rows: str  # the table, and the condition that a row is data
    fields: Mapping[int, Field]  # those that have odd cells
    settings: Reading
    lookups: dict[int, list[Lookup]] = field(default_factory=dict)

    def values(self, points_are_decimal: bool, has_decimal_points: bool) -> Iterator[tuple[int, str]]:
        """For each field, an expression for the values of its odd cells, given its lookups."""
        amounts = {i: self._distinct(f"odd{i}") for i, f in self.fields.items() if f.kind == "number"}
        cells = (cell for found in amounts.values() for cell in found.cells)
        shown = "." if has_decimal_points else numbers.decimal_mark(cells, points_are_decimal)
        for i, found in amounts.items():
            yield i, f"{self._read(i, found, _amounts(self.settings.decimal_mark or shown))}.number"
        for i, wanted in self.fields.items():
            if read := {"boolean": _truth, "id": _rounded_id}.get(wanted.kind):
                yield i, f"{self._read(i, self._distinct(f'odd{i}'), read)}.number::{TYPES[wanted.kind]}"
        dated = [i for i, wanted in self.fields.items() if wanted.dated]
        form = self.settings.date_format
        for i, seconds, in_utc in self._formatted_dates(dated, form) if form else self._dates(dated):
            yield i, on_clock(self.fields[i], seconds, in_utc, self.settings)

    def _formatted_dates(self, dated: list[int], form: str) -> Iterator[tuple[int, str, str]]:
        for i in dated:
            found = self._read(i, self._distinct(f"odd{i}"), lambda cell: dates.parse_formatted(cell, form))
            yield i, f"{found}.number", f"{found}.in_utc OR {self.fields[i].utc and '%M' in form}"

    def _dates(self, dated: list[int]) -> Iterator[tuple[int, str, str]]:
        # The time of day starts two characters before the first colon.
        cut = {i: f"strpos(odd{i}, ':') - 2" for i in dated}
        keys = {i: f"CASE WHEN {cut[i]} > 1 THEN left(odd{i}, {cut[i]} - 1) ELSE odd{i} END" for i in dated}
        days = {i: self._distinct(key) for i, key in keys.items()}
        readings = {cell: dates.readings(cell) for found in days.values() for cell in found.cells}
        stated = self.settings.date_order
        orders: list[str] = [stated] if stated else dates.likely_orders(readings.values())
        for i in dated:
            day = self._read(i, days[i], lambda cell: (dates.parse_date(readings[cell], orders), False))
            time = f"substr(odd{i}, {cut[i]})"
            time = rf"CASE WHEN contains(odd{i}, '.') THEN regexp_replace({time}, '\.\d+', '') ELSE {time} END"
            times = self._distinct(f"CASE WHEN {cut[i]} > 1 THEN {time} END")
            clock = self._read(i, times, lambda cell: dates.parse_clock(cell, self.settings.time_zone))
            in_utc = f"{clock}.in_utc OR ({self.fields[i].utc} AND {clock}.cell IS NOT NULL)"
            yield i, f"{day}.number + coalesce({clock}.number, 0)", in_utc

    def _distinct(self, key: str) -> Lookup:
        name = f"t{uuid4().hex}"
        firsts = f"SELECT {key} AS cell, min(rowid) AS first FROM {self.rows} GROUP BY ALL"
        self.connection.execute(f"CREATE TABLE {name} AS SELECT cell FROM ({firsts}) WHERE cell NOTNULL ORDER BY first")
        return Lookup(name, key, [cell for (cell,) in self.connection.execute(f"FROM {name}").fetchall()], {})

    def _read(self, i: int, found: Lookup, read: Read) -> str:
        size = len(found.cells)
        number, in_utc, problem = np.full(size, np.nan), np.zeros(size, bool), np.zeros(size, np.int32)
        for n, cell in enumerate(found.cells):
            try:
                if self.fields[i].filled or not EMPTY.fullmatch(cell.strip()):
                    number[n], in_utc[n] = read(cell)
            except ValueError as error:
                problem[n] = found.problems.setdefault(str(error), len(found.problems) + 1)
        self.connection.register("parsed", {"number": number, "in_utc": in_utc, "problem": problem})
        self.connection.execute(f"CREATE OR REPLACE TABLE {found.name} AS FROM {found.name} POSITIONAL JOIN parsed")
        self.lookups.setdefault(i, []).append(found)
        return found.name


def _amounts(mark: str | None) -> Read:
    signs: list[str] = []

    def read(cell: str) -> tuple[float, bool]:
        amount = numbers.parse_amount(cell, mark)
        if sign := numbers.currency(cell):
            signs[:] = signs or [sign]
            if sign != signs[0]:
                raise ValueError(f"is in {sign}, and other rows are in {signs[0]}; give one currency at a time")
        return amount, False

    return read


def _truth(cell: str) -> tuple[float, bool]:
    if (truth := TRUTH.get(cell.casefold())) is None:
        raise ValueError("should be yes or no, true or false, or 1 or 0")
    return truth, False


def _rounded_id(cell: str) -> tuple[float, bool]:
    raise ValueError("is an id that a spreadsheet has rounded; export the file again, and do not save it from there")
