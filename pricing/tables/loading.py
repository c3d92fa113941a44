"""Sheets into one typed DuckDB table, without their blank rows, totals and footers."""

from bisect import bisect
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from typing import Any
from uuid import uuid4

import duckdb

from pricing.errors import MAX_FAULTS_SHOWN, Fault, InputError
from pricing.tables.cells import TYPES, plain_value, trimmed
from pricing.tables.config import Reading
from pricing.tables.fields import Field
from pricing.tables.furniture import Role, data_after_all, role
from pricing.tables.odd_cells import OddCells
from pricing.tables.scratch import Workspace
from pricing.tables.sheets import Sheet, literal

ROW = "row"


@dataclass
class Loader:
    workspace: Workspace
    fields: Mapping[str, Field]  # only those that some sheet has
    settings: Reading
    table: str = field(default_factory=lambda: f"t{uuid4().hex}")
    sheets: list[tuple[Sheet, dict[str, int]]] = field(default_factory=list)
    starts: list[int] = field(default_factory=lambda: [0])  # each sheet's first row
    currencies: dict[str, str] = field(default_factory=dict)  # by field, once finished

    @property
    def connection(self) -> duckdb.DuckDBPyConnection:
        return self.workspace.connection

    def add(self, sheet: Sheet, columns: dict[str, int]) -> None:
        if not self.sheets:
            typed = "".join(f"value{i} {TYPES[f.kind]}, odd{i} VARCHAR, " for i, f in enumerate(self.fields.values()))
            self.connection.execute(f"CREATE TABLE {self.table} ({typed} points BOOLEAN, role TINYINT)")
        try:
            added = self._insert(sheet, columns) if sheet.query else self._insert_tidied(sheet, columns)
        except duckdb.Error as error:
            if sheet.records is None or isinstance(error, duckdb.OutOfMemoryException):
                raise InputError(f"{sheet.name}: cannot be read ({str(error).splitlines()[0]})") from None
            # Rows that were rolled back still use up their numbers.
            self.connection.execute(f"CREATE OR REPLACE TABLE {self.table} AS FROM {self.table}")
            added = self._insert_tidied(sheet, columns)
        self.sheets.append((sheet, columns))
        self.starts.append(self.starts[-1] + added)

    def _insert_tidied(self, sheet: Sheet, columns: dict[str, int]) -> int:
        numeric = {c: self.fields[name] for name, c in columns.items() if self.fields[name].kind == "number"}
        with sheet.tidied(self.workspace.new_file(".csv"), numeric) as tidied:
            return self._insert(tidied, columns)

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
        held = {i: name for i, name in enumerate(self.fields) if name in columns}
        roles = role(
            sheet.header, {i: self.fields[n] for i, n in held.items()}, {i: columns[n] for i, n in held.items()}
        )
        query = f"""
            INSERT INTO {self.table} SELECT {", ".join(cells)}, {" OR ".join(points)}, {roles}
            FROM (SELECT *, {", ".join(values)} FROM {sheet.query})"""
        return self._fetch(query)[0][0]

    def finish(self) -> tuple[str, int]:
        """A query for the typed rows, with the columns value0, value1, ... and `row`; and their number."""
        self._settle_doubtful_rows()
        table, fields, kept = self.table, dict(enumerate(self.fields.values())), f"WHERE role = {Role.DATA}"
        counts = ", ".join(f"[count(value{i}), count(odd{i})]" for i in fields)
        count, points, *filled = self._fetch(f"SELECT count(*), bool_or(points), {counts} FROM {table} {kept}")[0]
        points_are_usual = all(sheet.points_are_usual for sheet, _ in self.sheets)
        with_odd_cells = {i: fields[i] for i in fields if filled[i][1]}
        odd = OddCells(self.connection, f"{table} {kept}", with_odd_cells, self.settings, points_are_usual, points)
        found = dict(odd.values())
        self.currencies = {name: odd.currencies[i] for i, name in enumerate(self.fields) if odd.currencies.get(i)}
        joined = f"{table} {' '.join(x.join for lookups in odd.lookups.values() for x in lookups)} {kept}"
        tests = {
            i: {f"{x.name}.problem = {n}": text for x in odd.lookups.get(i, []) for text, n in x.problems.items()}
            | ({f"value{i} IS NULL AND odd{i} IS NULL": "is empty"} if f.filled and sum(filled[i]) < count else {})
            for i, f in fields.items()
        }
        if any(tests.values()):
            raise InputError(self._faults(joined, tests))
        values = "".join(
            f"coalesce(value{i}, {found[i]}) AS value{i}, " if i in found else f"value{i}, " for i in fields
        )
        query = f"SELECT {values} {table}.rowid AS {quoted(ROW)} FROM {joined}"
        if found:
            self.connection.execute(f"CREATE TABLE {table}_typed AS {query}; DROP TABLE {table}")
        return f"FROM {table}_typed" if found else query, count

    def _settle_doubtful_rows(self) -> None:
        if self._fetch(f"SELECT max(role) >= {Role.FOOTER} FROM {self.table}")[0][0]:
            for start, end in pairwise(self.starts):
                within = f"rowid >= {start} AND rowid < {end}"
                are_data = data_after_all(self.table, within, dict(enumerate(self.fields.values())))
                self.connection.execute(f"UPDATE {self.table} SET role = {Role.DATA} WHERE {are_data}")

    def _faults(self, joined: str, tests: dict[int, dict[str, str]]) -> Iterator[Fault]:
        """The first rows that fail each test, of those that go with each field."""
        found, names = [], list(self.fields)
        for i in filter(tests.get, tests):
            cases = " ".join(f"WHEN {test} THEN {literal(message)}" for test, message in tests[i].items())
            rows = f"SELECT CASE {cases} END AS message, {self.table}.rowid AS at_row, odd{i} AS cell FROM {joined}"
            firsts = f"SELECT message, count(*), min_by((at_row, cell), at_row, 3) FROM ({rows}) WHERE message NOTNULL"
            for message, count, first in self._fetch(f"{firsts} GROUP BY message"):
                shown = first if count == len(first) else first[:1]
                more = f" (and {count - 1:,} more rows)" if count > len(shown) else ""
                found += [(row, i, cell, message + more) for row, cell in shown]
        found = sorted(found, key=lambda fault: fault[:2])[:MAX_FAULTS_SHOWN]
        places = self.places([row for row, *_ in found])
        for row, i, cell, message in found:
            sheet, columns = self.sheets[self._sheet_of(row)]
            yield Fault((sheet.header[columns[names[i]]],), message, places[row], cell and cell[:60])

    def _fetch(self, query: str) -> list[Any]:
        return self.connection.execute(query).fetchall()

    def _sheet_of(self, row: int) -> int:
        return bisect(self.starts, row) - 1

    def places(self, rows: Collection[int]) -> dict[int, str]:
        places = dict[int, str]()
        for n, within in groupby(sorted(rows), self._sheet_of):
            found = self.sheets[n][0].places({row - self.starts[n] for row in within})
            places |= {row + self.starts[n]: place for row, place in found.items()}
        return places


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
