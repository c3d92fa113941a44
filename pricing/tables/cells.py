"""Cells to typed values. DuckDB converts the plain ones as it reads; each distinct odd one is then read in Python.

A field numbered i has the columns `value{i}` and `odd{i}` in the table, and at most one of them is filled.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import duckdb
import numpy as np

from pricing.tables import dates, numbers
from pricing.tables.config import Reading
from pricing.tables.fields import Field
from pricing.tables.sheets import literal

TYPES = {"id": "VARCHAR", "text": "VARCHAR", "number": "DOUBLE", "date": "INTEGER", "instant": "BIGINT"}
TYPES |= {"boolean": "BOOLEAN"}
EMPTY = re.compile(r"|null|none|nil|nan|nat|#?n/?a|<na>|\(?(blank|null)\)?|\\n|[-–—]+|0000-00-00.*|1900-01-00", re.I)  # noqa: RUF001
NO_ID = "('NULL', 'null', 'NaN', 'nan', 'None', 'NA', 'N/A', 'n/a', '#N/A', '<NA>', '\\N')"
TRUTH = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "on", "wahr", "ja", "vrai", "oui", "si", "sí"], 1.0)
TRUTH |= dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "off", "falsch", "nein", "faux", "non"], 0.0)
_NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?|DOUBLE|FLOAT|DECIMAL.*")
_SPACES = "' ' || chr(9) || chr(10) || chr(13) || chr(160) || chr(8203) || chr(8239) || chr(12288) || chr(65279)"


def trimmed(cell: str) -> str:
    """Trimming is slow, and few cells need it."""
    tidy = f"{cell} >= '!' AND {cell} < '~' AND right({cell}, 1) BETWEEN '!' AND '~'"
    return f"(CASE WHEN {tidy} THEN {cell} ELSE nullif(trim({cell}, {_SPACES}), '') END)"


def _dated(field: Field, seconds: str, in_utc: str, settings: Reading) -> str:
    """From seconds since 1970, which are on UTC's clock where `in_utc` holds and otherwise on the user's."""
    if settings.time_zone != "UTC":
        local = f"epoch(timezone({literal(settings.time_zone)}, to_timestamp({seconds})))"
        seconds = f"CASE WHEN {in_utc} THEN {local} ELSE {seconds} END"
    return f"floor(({seconds}) / {dates.DAY if field.kind == 'date' else 1})::{TYPES[field.kind]}"


def plain_value(field: Field, column: str, stored: str, settings: Reading) -> str:
    """The value of a cell that can be read in only one way; otherwise null. `stored` is the column's own type."""
    cell, utc = f"{column}::VARCHAR", str(field.utc)
    if field.kind == "text":
        return f"nfc_normalize({trimmed(cell)})"
    if field.kind == "id":
        absent = "false" if field.filled else f"{cell} IN {NO_ID}"
        rounded = rf"contains({cell}, 'E+') AND regexp_full_match({cell}, '\d[.,]\d+E\+\d+')"
        return f"CASE WHEN {absent} OR ({rounded}) THEN NULL ELSE {trimmed(cell)} END"
    if field.kind == "boolean":
        return f"try_cast({cell} AS BOOLEAN)"
    if field.kind == "number":
        # A point before three digits may group thousands, so 1.250 waits for the rest of the table.
        point = "'%.%'" if settings.decimal_mark == "," else "'%.___'"
        number = f"try_cast({cell if stored == 'FLOAT' or not _NUMERIC.fullmatch(stored) else column} AS DOUBLE)"
        doubtful = "false" if _NUMERIC.fullmatch(stored) else f"{cell} LIKE {point}"
        return f"CASE WHEN NOT {doubtful} THEN nullif(nullif(nullif({number}, 'nan'), 'inf'), '-inf') END"
    if stored == "DATE" or stored.startswith("TIMESTAMP"):
        in_utc = "true" if "ZONE" in stored else "false" if stored == "DATE" else utc
        return f"CASE WHEN isfinite({column}) THEN {_dated(field, f'epoch({column})', in_utc, settings)} END"
    if settings.date_format:
        return f"NULL::{TYPES[field.kind]}"
    day = f"(try_cast({cell} AS DATE) - DATE '1970-01-01')" + f"::BIGINT * {dates.DAY}" * (field.kind == "instant")
    moment = f"epoch(try_cast({cell} AS TIMESTAMP))"
    unix = f"try_cast({cell} AS BIGINT) // (CASE WHEN strlen({cell}) = 13 THEN 1000 ELSE 1 END)"
    return f"""CASE
        WHEN {cell} LIKE '____-__-__' THEN {day}
        WHEN {cell} LIKE '____-__-_____:__:__' OR {cell} LIKE '____-__-_____:__'
            THEN {_dated(field, moment, utc, settings)}
        WHEN strlen({cell}) IN (9, 10, 13) AND regexp_full_match({cell}, '9\\d{{8}}|[12]\\d{{9}}(\\d{{3}})?')
            THEN {_dated(field, unix, "true", settings)}
        END"""


class Lookup(NamedTuple):
    """A table of the distinct values of an expression, with what each reads as."""

    name: str
    key: str
    problems: list[str]  # by the table's `problem` column

    @property
    def join(self) -> str:
        return f"LEFT JOIN {self.name} ON {self.key} = {self.name}.cell"


@dataclass
class OddCells:
    connection: duckdb.DuckDBPyConnection
    table: str
    fields: Mapping[int, Field]  # those with odd cells, by number
    settings: Reading
    kept: str  # the condition that a row is data

    def read(self, points_are_decimal: bool, has_decimal_points: bool) -> Iterator[tuple[int, str, list[Lookup]]]:
        """For each field, the expression for the values of its odd cells, and the lookups that this needs."""
        of_kind = {kind: [i for i, f in self.fields.items() if f.kind == kind] for kind in TYPES}
        amounts = {i: self._distinct(f"main{i}", f"odd{i}") for i in of_kind["number"]}
        mark = self.settings.decimal_mark or ("." if has_decimal_points else None)
        mark = mark or numbers.decimal_mark((c for cells in amounts.values() for c in cells), points_are_decimal)
        for i, cells in amounts.items():
            found = self._lookup(f"main{i}", f"odd{i}", cells, _amount_reader(mark))
            yield i, f"{found.name}.number", [found]
        for i in of_kind["boolean"] + of_kind["id"]:
            read = _truth if i in of_kind["boolean"] else _rounded_id
            found = self._lookup(f"main{i}", f"odd{i}", self._distinct(f"main{i}", f"odd{i}"), read)
            yield i, f"{found.name}.number::{TYPES[self.fields[i].kind]}", [found]
        dated = of_kind["date"] + of_kind["instant"]
        yield from self._formatted_dates(dated) if self.settings.date_format else self._dates(dated)

    def _formatted_dates(self, numbered: list[int]) -> Iterator[tuple[int, str, list[Lookup]]]:
        form = self.settings.date_format or ""
        for i in numbered:
            cells = self._distinct(f"main{i}", f"odd{i}")
            found = self._lookup(f"main{i}", f"odd{i}", cells, lambda cell: dates.parse_formatted(cell, form))
            in_utc = f"{found.name}.in_utc OR {self.fields[i].utc and '%H' in form}"
            yield i, _dated(self.fields[i], f"{found.name}.number", in_utc, self.settings), [found]

    def _dates(self, numbered: list[int]) -> Iterator[tuple[int, str, list[Lookup]]]:
        cut = {i: f"strpos(odd{i}, ':') - 2" for i in numbered}
        day_keys = {i: f"CASE WHEN {cut[i]} > 1 THEN left(odd{i}, {cut[i]} - 1) ELSE odd{i} END" for i in numbered}
        days = {i: self._distinct(f"main{i}", key) for i, key in day_keys.items()}
        readings = {cell: dates.readings(cell) for cells in days.values() for cell in cells}
        order = self.settings.date_order
        orders = [order] if order else dates.likely_orders(readings.values())
        for i, key in day_keys.items():
            day = self._lookup(f"main{i}", key, days[i], lambda cell: (dates.parse_date(readings[cell], orders), False))
            whole = rf"CASE WHEN contains(odd{i}, '.') THEN regexp_replace(@, '\.\d+', '') ELSE @ END"
            key = f"CASE WHEN {cut[i]} > 1 THEN {whole.replace('@', f'substr(odd{i}, {cut[i]})')} END"
            cells = self._distinct(f"clock{i}", key)
            clock = self._lookup(f"clock{i}", key, cells, lambda c: dates.parse_clock(c, self.settings.time_zone))
            seconds = f"{day.name}.number + coalesce({clock.name}.number, 0)"
            in_utc = f"{clock.name}.in_utc OR ({self.fields[i].utc} AND {clock.name}.cell IS NOT NULL)"
            yield i, _dated(self.fields[i], seconds, in_utc, self.settings), [day, clock]

    def _distinct(self, part: str, key: str) -> list[str]:
        """In the order in which they first come."""
        self.connection.execute(f"""
            CREATE TABLE {self.table}_{part}_cells AS SELECT cell FROM (
                SELECT {key} AS cell, min(rowid) AS first FROM {self.table} WHERE {self.kept} GROUP BY ALL
            ) WHERE cell IS NOT NULL ORDER BY first""")
        return [cell for (cell,) in self.connection.execute(f"FROM {self.table}_{part}_cells").fetchall()]

    def _lookup(self, part: str, key: str, cells: list[str], read: Callable[[str], tuple[float, bool]]) -> Lookup:
        name, problems = f"{self.table}_{part}", {"": 0}
        found: dict[str, Any] = {"number": np.full(len(cells), np.nan), "in_utc": np.zeros(len(cells), bool)}
        found["problem"] = np.zeros(len(cells), np.int32)
        for i, cell in enumerate(cells):
            try:
                if not EMPTY.fullmatch(cell.strip()):
                    found["number"][i], found["in_utc"][i] = read(cell)
            except ValueError as error:
                found["problem"][i] = problems.setdefault(str(error), len(problems))
        self.connection.register("parsed", found)
        self.connection.execute(f"CREATE TABLE {name} AS FROM {name}_cells POSITIONAL JOIN parsed")
        self.connection.unregister("parsed")
        return Lookup(name, key, list(problems))


def _amount_reader(mark: str | None) -> Callable[[str], tuple[float, bool]]:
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
    if (truth := TRUTH.get(cell.strip().casefold())) is None:
        raise ValueError("should be yes or no, true or false, or 1 or 0")
    return truth, False


def _rounded_id(cell: str) -> tuple[float, bool]:
    raise ValueError("is an id that a spreadsheet has rounded; export the file again, and do not save it from there")
