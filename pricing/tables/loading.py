"""Sheets into one typed DuckDB table, without their blank rows, totals and footers."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from uuid import uuid4

import duckdb
import numpy as np

from pricing.errors import MAX_FAULTS_SHOWN, Fault, InputError
from pricing.tables.cells import TYPES, Lookup, OddCells, plain_value, trimmed
from pricing.tables.config import Reading
from pricing.tables.fields import Field
from pricing.tables.sheets import Sheet, literal

ROW = "row"
_TOTAL = r"(?i)\W*((grand|sub)\W?)?(totals?|totale|totaal|sum|summe|gesamt|gesamtergebnis|somme)\b.*"
_MISSING = {"number": "is not a number", "boolean": "is neither yes nor no"}
_DATA, _NEVER_DATA, _FOOTER_IF_LAST = 0, 1, 2


@dataclass
class Loader:
    connection: duckdb.DuckDBPyConnection
    fields: Mapping[str, Field]  # only those that some sheet has
    settings: Reading
    scratch: Path
    table: str = field(default_factory=lambda: f"t{uuid4().hex}")
    sheets: list[tuple[Sheet, dict[str, int]]] = field(default_factory=list)
    starts: list[int] = field(default_factory=lambda: [0])  # each sheet's first row

    def add(self, sheet: Sheet, columns: dict[str, int]) -> None:
        if not self.sheets:
            typed = "".join(f"value{i} {TYPES[f.kind]}, odd{i} VARCHAR, " for i, f in enumerate(self.fields.values()))
            self.connection.execute(f"CREATE TABLE {self.table} ({typed} points BOOLEAN, aside TINYINT)")
        try:
            sheet = sheet if sheet.query else sheet.tidied(self.scratch)
            added = self._insert(sheet, columns)
        except duckdb.Error as error:
            if sheet.records is None or isinstance(error, duckdb.OutOfMemoryException):
                raise InputError(f"{sheet.name}: cannot be read ({str(error).splitlines()[0]})") from None
            # Rows that were rolled back still use up their numbers.
            self.connection.execute(f"CREATE OR REPLACE TABLE {self.table} AS FROM {self.table}")
            added = self._insert(sheet.tidied(self.scratch), columns)
        self.sheets.append((sheet, columns))
        self.starts.append(self.starts[-1] + added)

    def _insert(self, sheet: Sheet, columns: dict[str, int]) -> int:
        stored = [str(kind) for kind in self.connection.sql(f"FROM {sheet.query}").types]
        values, cells, points = [], [], ["false"]
        for i, (name, wanted) in enumerate(self.fields.items()):
            if (c := columns.get(name)) is None:
                values.append(f"NULL::{TYPES[wanted.kind]} AS value{i}")
                cells.append(f"value{i}, NULL")
                continue
            wanted = replace(wanted, utc=wanted.utc or "utc" in sheet.header[c].casefold())
            values.append(f"{plain_value(wanted, f'c{c}', stored[c], self.settings)} AS value{i}")
            cells.append(f"value{i}, CASE WHEN value{i} IS NULL THEN {trimmed(f'c{c}::VARCHAR')} END")
            if wanted.kind == "number" and stored[c] == "VARCHAR":
                points.append(f"(value{i} IS NOT NULL AND contains(c{c}, '.'))")
        query = f"""
            INSERT INTO {self.table} SELECT {", ".join(cells)}, {" OR ".join(points)}, {self._aside(sheet, columns)}
            FROM (SELECT *, {", ".join(values)} FROM {sheet.query})"""
        return self.connection.execute(query).fetchall()[0][0]

    def _aside(self, sheet: Sheet, columns: dict[str, int]) -> str:
        """Whether a row is part of the sheet's furniture. One with a date in it never is."""
        text = {c: trimmed(f"c{c}::VARCHAR") for c in sorted({0, *columns.values()})}
        dated = {i: columns[n] for i, (n, f) in enumerate(self.fields.items()) if f.dated and n in columns}
        has_date = [f"value{i} IS NOT NULL" for i in dated]
        has_date += [f"(strlen(c{c}::VARCHAR) > 4 AND regexp_matches(c{c}::VARCHAR, '[0-9]'))" for c in dated.values()]
        label = f"coalesce({', '.join(text.values())})"
        amounts = {c for name, c in columns.items() if self.fields[name].kind == "number"}
        others = ", ".join(["NULL", *list(text.values())[1:]])
        words = ", ".join(["NULL", *(cell for c, cell in text.items() if c not in amounts)])
        again = " AND ".join(
            f"{cell} IS NOT DISTINCT FROM {literal(sheet.header[c])}" for c, cell in text.items() if sheet.header[c]
        )
        only_amounts = f"coalesce({words}) IS NULL" if set(columns.values()) - amounts else "false"
        return f"""CASE
            WHEN {" OR ".join(has_date) or "false"} THEN {_DATA}
            WHEN {label} IS NULL OR starts_with({label}, '# ') OR ({again or "false"}) THEN {_NEVER_DATA}
            WHEN regexp_full_match({label}, {literal(_TOTAL)}) THEN {_NEVER_DATA if dated else _FOOTER_IF_LAST}
            WHEN {only_amounts} THEN {_FOOTER_IF_LAST}
            WHEN {len(text) > 1} AND coalesce({others}) IS NULL AND contains({label}, ' ') THEN {_FOOTER_IF_LAST}
            ELSE {_DATA} END"""

    def finish(self) -> tuple[str, int]:
        """A query for the typed rows, with the columns value0, value1, ... and `row`; and their number."""
        table, fields = self.table, dict(enumerate(self.fields.values()))
        counts = ", ".join(f"count(value{i}), count(odd{i})" for i in fields)
        kept = self._kept()
        query = f"SELECT count(*), bool_or(points), {counts} FROM {table} WHERE {kept}"
        count, points, *tally = self.connection.execute(query).fetchall()[0]
        odd = {i: f for i, f in fields.items() if tally[2 * i + 1]}
        values, lookups = {i: f"value{i}" for i in fields}, {i: list[Lookup]() for i in fields}
        cells = OddCells(self.connection, table, odd, self.settings, kept)
        for i, value, lookups[i] in cells.read(all(sheet.points_are_decimal for sheet, _ in self.sheets), points):
            values[i] = f"coalesce(value{i}, {value})"
        joined = f"{table} {' '.join(lookup.join for found in lookups.values() for lookup in found)} WHERE {kept}"
        doubted = {i: lookups[i] for i, f in fields.items() if i in odd or (f.filled and tally[2 * i] < count)}
        if faults := list(self._faults(joined, values, doubted)):
            raise InputError(faults)
        named = "".join(f"{value} AS value{i}, " for i, value in values.items())
        query = f"SELECT {named} {table}.rowid AS {quoted(ROW)} FROM {joined}"
        if odd:
            self.connection.execute(f"CREATE TABLE {table}_typed AS {query}; DROP TABLE {table}")
            query = f"FROM {table}_typed"
        return query, count

    def _kept(self) -> str:
        """The condition that a row is data: anything that looks like a footer is, if data follows it in its sheet."""
        footers = f"SELECT count(*) FROM {self.table} WHERE aside = {_FOOTER_IF_LAST}"
        if self.connection.execute(footers).fetchall()[0][0]:
            for start, end in zip(self.starts, self.starts[1:], strict=False):
                within = f"rowid >= {start} AND rowid < {end}"
                last = f"SELECT max(rowid) FROM {self.table} WHERE aside = {_DATA} AND {within}"
                self.connection.execute(
                    f"UPDATE {self.table} SET aside = {_DATA} "
                    f"WHERE aside = {_FOOTER_IF_LAST} AND {within} AND rowid < ({last})"
                )
        return f"aside = {_DATA}"

    def _faults(self, joined: str, values: dict[int, str], doubted: dict[int, list[Lookup]]) -> Iterator[Fault]:
        found, names = [], list(self.fields)
        for i, lookups in doubted.items():
            tests = {f"{k.name}.problem = {n}": text for k in lookups for n, text in enumerate(k.problems) if text}
            if self.fields[names[i]].filled:
                tests[f"value{i} IS NULL AND odd{i} IS NULL"] = "is empty"
                tests[f"{values[i]} IS NULL"] = _MISSING.get(self.fields[names[i]].kind, "is not a date")
            if not tests:
                continue
            cases = " ".join(f"WHEN {test} THEN {n}" for n, test in enumerate(tests))
            rows = self.connection.execute(f"""
                SELECT problem, count(*), min_by((at_row, cell), at_row, 5) FROM (
                    SELECT CASE {cases} END AS problem, {self.table}.rowid AS at_row, odd{i} AS cell FROM {joined}
                ) WHERE problem IS NOT NULL GROUP BY problem""").fetchall()
            for problem, count, first in rows:
                message = list(tests.values())[problem]
                # What a setting settles is said once.
                first = first[:1] if "set `" in message and count > len(first) else first
                more = [""] * (len(first) - 1) + [f" (and {count - len(first):,} more rows)" * (count > len(first))]
                found += [(row, i, cell, message + rest) for (row, cell), rest in zip(first, more, strict=True)]
        found = sorted(found, key=lambda fault: fault[:2])[:MAX_FAULTS_SHOWN]
        places = self.places([row for row, *_ in found])
        for row, i, cell, message in found:
            sheet, columns = self.sheets[self._sheet_of(row)]
            yield Fault((sheet.header[columns[names[i]]],), message, places[row], cell and cell[:60])

    def _sheet_of(self, row: int) -> int:
        return int(np.searchsorted(self.starts, row, side="right")) - 1

    def places(self, rows: Collection[int]) -> dict[int, str]:
        places = {}
        for n, within in groupby(sorted(rows), self._sheet_of):
            found = self.sheets[n][0].places({row - self.starts[n] for row in within})
            places |= {row + self.starts[n]: place for row, place in found.items()}
        return places


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
