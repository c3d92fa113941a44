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
from pricing.tables.cells import SPREADSHEET_ERRORS, TYPES, on_clock
from pricing.tables.clocks import parse_clock
from pricing.tables.config import Reading
from pricing.tables.fields import Field
from pricing.tables.sheets import literal

EMPTY = re.compile(r"|null|none|nil|nan|nat|#?n/?a|<na>|\(?(blank|null)\)?|\\n|[-–—]+|0000-00-00.*|1900-01-00", re.I)  # noqa: RUF001
TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "on", "wahr", "ja", "vrai", "oui", "si", "sí"], 1.0)
TRUTH |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "off", "falsch", "nein", "faux", "non"], 0.0)
# A cell's number and, for a time, the clock that it is on: 0 for the user's, 1 for UTC's, then those of named places.
Read = Callable[[str], tuple[float, int]]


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
    points_are_usual: bool  # for decimals, as in a workbook or a comma-separated file
    has_decimal_points: bool  # among the cells that DuckDB converted
    lookups: dict[int, list[Lookup]] = field(default_factory=dict)
    currencies: dict[int, str] = field(default_factory=dict)  # the first in each field of numbers; "" for none

    def values(self) -> Iterator[tuple[int, str]]:
        """For each field, an expression for the values of its odd cells, given its lookups."""
        yield from self._numbers([i for i, wanted in self.fields.items() if wanted.kind == "number"])
        for i, wanted in self.fields.items():
            if read := {"boolean": _truth, "id": _spoilt, "text": _spoilt}.get(wanted.kind):
                yield i, f"{self._read(i, self._distinct(f'odd{i}'), read)}.number::{TYPES[wanted.kind]}"
        dated = [i for i, wanted in self.fields.items() if wanted.dated]
        form = self.settings.date_format
        for i, seconds, in_utc in self._formatted_dates(dated, form) if form else self._dates(dated):
            yield i, on_clock(self.fields[i], seconds, in_utc, self.settings)

    def _numbers(self, numeric: list[int]) -> Iterator[tuple[int, str]]:
        found = {i: self._distinct(f"odd{i}") for i in numeric}
        amounts = {i: {cell: numbers.amount_in(cell) for cell in found[i].cells} for i in numeric}
        mark = self._decimal_mark({i: list(filter(None, column.values())) for i, column in amounts.items()})
        for i in numeric:
            self.currencies[i] = next((x.currency for x in amounts[i].values() if x and x.currency), "")
            read = _in_one_unit(amounts[i], mark, self.fields[i], self.currencies[i])
            yield i, f"{self._read(i, found[i], read)}.number"

    def _decimal_mark(self, columns: dict[int, list[numbers.Amount]]) -> str | None:
        """By the strongest evidence that there is."""
        amounts = [amount for column in columns.values() for amount in column]
        # A bare 1.0 is as a program writes it, and says nothing of a price that is shown as 9.990 kr.
        has_points = self.has_decimal_points and not any(x.currency and "." in x.digits for x in amounts)
        if shown := self.settings.decimal_mark or ("." if has_points else numbers.mark_shown(amounts)):
            return shown
        tests = [(test, column) for i, column in columns.items() if column and (test := self.fields[i].expected)]
        expected = [m for m in numbers.MARKS if all(test(sorted(x.value(m) for x in column)) for test, column in tests)]
        if len(expected) == 1:
            return expected[0]
        is_usual = self.points_are_usual and not any(map(self._has_points_beside_hundreds, columns))
        if is_usual and (customary := numbers.mark_by_custom(amounts)):
            return customary
        return numbers.mark_of_counts(x for i, column in columns.items() if self.fields[i].whole for x in column)

    def _has_points_beside_hundreds(self, i: int) -> bool:
        """As 1.200 and 950 in one column, where the point may well group thousands."""
        found = f"bool_or(contains(odd{i}, '.')) AND bool_or(value{i} BETWEEN 101 AND 999)"
        return bool(self.connection.execute(f"SELECT {found} FROM {self.rows}").fetchall()[0][0])

    def _formatted_dates(self, dated: list[int], form: str) -> Iterator[tuple[int, str, str]]:
        for i in dated:
            found = self._read(i, self._distinct(f"odd{i}"), lambda cell: dates.parse_formatted(cell, form))
            yield i, f"{found}.number", f"{found}.clock > 0 OR {self.fields[i].utc and '%M' in form}"

    def _dates(self, dated: list[int]) -> Iterator[tuple[int, str, str]]:
        """For each field, its seconds since 1970 and whether they are on UTC's clock."""
        # The time of day starts two characters before the first colon.
        cut = {i: f"strpos(odd{i}, ':') - 2" for i in dated}
        keys = {i: f"CASE WHEN {cut[i]} > 1 THEN left(odd{i}, {cut[i]} - 1) ELSE odd{i} END" for i in dated}
        days = {i: self._distinct(key) for i, key in keys.items()}
        table = dates.TableDates([(days[i].cells, self.fields[i].expected) for i in dated], self.settings.date_order)
        for i in dated:
            day = self._read(i, days[i], lambda cell: (table.seconds(cell), 0))
            time = f"substr(odd{i}, {cut[i]})"
            time = rf"CASE WHEN contains(odd{i}, '.') THEN regexp_replace({time}, '\.\d+', '') ELSE {time} END"
            clock, places = self._clocks(i, self._distinct(f"CASE WHEN {cut[i]} > 1 THEN {time} END"))
            seconds = f"{day}.number + coalesce({clock}.number, 0)"
            if places:
                place = f"[{', '.join(map(literal, places))}][{clock}.clock - 1]"
                in_place = f"epoch(timezone({place}, make_timestamp(1000000 * ({seconds})::BIGINT)))"
                seconds = f"CASE WHEN {clock}.clock > 1 THEN {in_place} ELSE {seconds} END"
            yield i, seconds, f"{clock}.clock > 0 OR ({self.fields[i].utc} AND {clock}.cell IS NOT NULL)"

    def _clocks(self, i: int, times: Lookup) -> tuple[str, list[str]]:
        """The lookup of times of day, and the places that they name, whose clocks are numbered from 2."""
        places: dict[str, int] = {}

        def read(cell: str) -> tuple[float, int]:
            seconds, in_utc, place = parse_clock(cell, self.settings.time_zone)
            return seconds, places.setdefault(place, len(places) + 2) if place else in_utc

        return self._read(i, times, read), list(places)

    def _distinct(self, key: str) -> Lookup:
        name = f"t{uuid4().hex}"
        firsts = f"SELECT {key} AS cell, min(rowid) AS first FROM {self.rows} GROUP BY ALL"
        self.connection.execute(f"CREATE TABLE {name} AS SELECT cell FROM ({firsts}) WHERE cell NOTNULL ORDER BY first")
        return Lookup(name, key, [cell for (cell,) in self.connection.execute(f"FROM {name}").fetchall()], {})

    def _read(self, i: int, found: Lookup, read: Read) -> str:
        size = len(found.cells)
        number, clock, problem = np.full(size, np.nan), np.zeros(size, np.int16), np.zeros(size, np.int32)
        may_be_empty = not self.fields[i].filled
        for n, cell in enumerate(found.cells):
            try:
                if not (may_be_empty and EMPTY.fullmatch(cell.strip())):
                    number[n], clock[n] = read(cell)
            except ValueError as error:
                problem[n] = found.problems.setdefault(str(error), len(found.problems) + 1)
        self.connection.register("parsed", {"number": number, "clock": clock, "problem": problem})
        self.connection.execute(f"CREATE OR REPLACE TABLE {found.name} AS FROM {found.name} POSITIONAL JOIN parsed")
        self.lookups.setdefault(i, []).append(found)
        return found.name


def _in_one_unit(amounts: dict[str, numbers.Amount | None], mark: str | None, wanted: Field, first: str) -> Read:
    def read(cell: str) -> tuple[float, int]:
        amount = amounts[cell]
        if amount and amount.currency not in ("", first):
            raise ValueError(f"is in {amount.currency}, and other rows are in {first}; give one currency at a time")
        if amount and abs(amount.divisor) == 100 and wanted.adds_up:
            raise ValueError("is a percentage, where an amount is wanted; give it as money, or map the field to `none`")
        return numbers.value_of(amount, mark), 0

    return read


def _truth(cell: str) -> tuple[float, int]:
    if (truth := TRUTH.get(cell.casefold())) is None:
        raise ValueError("should be yes or no, true or false, or 1 or 0")
    return truth, 0


def _spoilt(cell: str) -> tuple[float, int]:
    if cell in SPREADSHEET_ERRORS:
        raise ValueError("is a spreadsheet's error, where a formula failed; mend it, or export the file again")
    raise ValueError("is an id that a spreadsheet has rounded; export the file again, and do not save it from there")
