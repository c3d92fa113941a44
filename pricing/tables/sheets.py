"""Each file or frame as a header and a query for the cells below it, whatever its format."""

import csv
import gzip
import io
import os
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO
from uuid import uuid4

import duckdb

from pricing.errors import InputError, unknown
from pricing.inputs.text import encoding_of
from pricing.results import from_text
from pricing.tables.config import Reading
from pricing.tables.fields import Field, listed, without_unit
from pricing.tables.workbooks import Workbook

HEADER_ROWS = 50
HEAD_BYTES = 2**17
DIRECT_BYTES = HEAD_BYTES  # from which DuckDB reads a text file itself, if it can
MAX_COLUMNS = 5_000
Record = tuple[int, list[str]]  # the line on which it starts, and its cells


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''").replace("\0", "") + "'"


@dataclass(frozen=True)
class Sheet:
    name: str
    header: list[str]
    query: str  # a FROM clause with the columns c0, c1, ...; empty where DuckDB cannot read the file as it is
    header_line: int = 0
    # For text and workbooks, the records below the header, given the columns that will be read as numbers.
    records: Callable[[Mapping[int, Field]], Iterator[Record]] | None = None
    points_are_usual: bool = True  # for decimals, as in a workbook, or where commas separate the cells

    @property
    def source(self) -> str:
        return f"{self.name}:{self.header_line}" if self.header_line else self.name

    def places(self, rows: Collection[int]) -> dict[int, str]:
        """Where rows of the query, counted from 0, are to be found by the user."""
        if self.records is None:
            return {row: f"{self.name}, row {row + 1}" for row in rows}
        lines = enumerate(islice(self.records({}), max(rows, default=0) + 1))
        found = {row: f"{self.name}:{line}" for row, (line, _) in lines if row in rows}
        return {row: found.get(row, self.name) for row in rows}

    @contextmanager
    def tidied(self, path: Path, numeric: Mapping[int, Field]) -> Iterator["Sheet"]:
        """Written again as plain CSV for a while, for a file that DuckDB's strict reader does not take."""
        assert self.records
        width = len(self.header)
        try:
            path.touch(0o600)
            with path.open("w", encoding="utf-8", newline="") as file:
                writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
                for line, cells in self.records(numeric):
                    writer.writerow(cells if len(cells) == width else self._fitted(line, cells))
            yield replace(self, query=_read_csv(path, ",", 0, width, "none"))
        finally:
            path.unlink(missing_ok=True)

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
        """As many cells as the header has."""
        width = len(self.header)
        if "".join(cells[width:]).strip() and not cells[0].startswith("# "):
            raise InputError(f"{self.name}:{line}: has more cells than the header; quote any decimal commas")
        return (cells + [""] * width)[:width]


@dataclass(frozen=True)
class Opener:
    connection: duckdb.DuckDBPyConnection
    settings: Reading
    known: Collection[str]  # the header is the row that holds most of these names

    def file(self, path: Path) -> Sheet:
        name = os.path.normpath(path)
        with _reading(name), path.open("rb") as file:
            magic = file.read(4)
        if magic == b"PAR1":
            return self._typed(name, f"read_parquet({_only(path)}, hive_partitioning = false)")
        if magic == b"PK\3\4" or magic == b"\xd0\xcf\x11\xe0":
            return self._workbook(name, path)
        return self._text(name, path, zipped=magic.startswith(b"\x1f\x8b"))

    def frame(self, frame: Any) -> Sheet:
        name = "the data frame"
        if not hasattr(frame, "set_axis"):
            return self._typed(name, self._register(_Stream(frame.lazy().collect())))
        frame = frame.reset_index(allow_duplicates=True) if any(frame.index.names) else frame
        # DuckDB knows no periods or intervals, even in a column that is not used.
        kinds = {column: repr(getattr(kind, "categories", kind)).lower() for column, kind in frame.dtypes.items()}
        unknown_types = [column for column, kind in kinds.items() if kind.startswith(("period", "interval"))]
        plain = frame.astype(dict.fromkeys(unknown_types, "string")).set_axis(_numbered(frame.shape[1]), axis=1)
        with _reading(name):
            return Sheet(name, list(map(str, frame.columns)), self._register(plain))

    def _register(self, data: Any) -> str:
        self.connection.register(view := f"given_{uuid4().hex}", data)
        return view

    def _typed(self, name: str, query: str) -> Sheet:
        with _reading(name):
            header = self.connection.sql(f"FROM {query}").columns
        return Sheet(name, header, f"{query} AS given({', '.join(_numbered(len(header)))})")

    def _header(self, name: str, candidates: dict[str, list[Record]]) -> tuple[str, int, list[str]]:
        """The sheet or separator under which a header is found, and that header's line and cells."""
        wanted = set(map(without_unit, self.known))
        scored = [
            (len(wanted & {without_unit(from_text(cell.strip())) for cell in cells}), key, line, cells)
            for key, records in candidates.items()
            for line, cells in records
        ]
        if not any("".join(cells).strip() for *_, cells in scored):
            raise InputError(f"{name}: is empty")
        # A title, alone in its row, may be a column's name as well.
        matches, key, line, cells = max(scored, key=lambda row: (row[0], sum(map(bool, row[-1])) > 1))
        if not matches:
            widest = max((cells for *_, cells in scored), key=lambda cells: sum(map(bool, cells)))
            expected = listed(list(dict.fromkeys(self.known)), 8)
            raise InputError(f"{name}: has no header row with columns such as {expected}; it has {listed(widest)}")
        if len(cells) > MAX_COLUMNS:
            raise InputError(f"{name}: has more than the limit of {MAX_COLUMNS:,} columns")
        return key, line, [from_text(cell.strip()) for cell in cells]

    def _text(self, name: str, path: Path, zipped: bool) -> Sheet:
        opener: Any = gzip.open if zipped else open
        with _reading(name), opener(path, "rb") as file:
            head = _chunk(file)
        encoding = self.settings.encoding or encoding_of(head, name)
        text = head.decode(encoding, "replace").removeprefix("\ufeff")
        starts = {s: list(islice(_records(io.StringIO(text, None), s), HEADER_ROWS)) for s in ",;\t|"}
        separator, line, header = self._header(name, starts)

        def records(_: Mapping[int, Field]) -> Iterator[Record]:
            with _reading(name), opener(path, "rb") as file:
                # A file may be plain ASCII for a long way before its first accent.
                telling = next((chunk for chunk in iter(lambda: _chunk(file), b"") if not chunk.isascii()), head)
                file.seek(0)
                with io.TextIOWrapper(file, self.settings.encoding or encoding_of(telling, name)) as lines:
                    below = (text.rstrip(" \n").removeprefix("\ufeff") + "\n" for text in islice(lines, line - 1, None))
                    yield from islice(_records(below, separator, line, name), 1, None)

        plain = encoding.replace("_", "-") == "utf-8" and not any("\n" in cell for cell in header)
        direct = plain and len(head) >= DIRECT_BYTES and f'{separator} "' not in text
        query = _read_csv(path, separator, line, len(header), "gzip" if zipped else "none") if direct else ""
        return Sheet(name, header, query, line, records, separator == ",")

    def _workbook(self, name: str, path: Path) -> Sheet:
        book = Workbook(name, path)
        if (chosen := self.settings.sheet) and chosen not in book.sheets:
            raise InputError(f"{name}: {unknown('sheet', chosen, book.sheets)}")
        starts = {sheet: list(book.records(sheet, most=HEADER_ROWS)) for sheet in ([chosen] if chosen else book.sheets)}
        sheet, line, header = self._header(name, starts)
        twins = [s for s, rows in starts.items() if any([c.strip() for c in cells] == header for _, cells in rows)]
        if len(twins) > 1:
            raise InputError(f"{name}: the sheets {listed(twins)} have the same columns; set `sheet` to one of them")
        return Sheet(name, header, "", line, lambda numeric: book.records(sheet, below=line, numeric=numeric))


class _Stream:
    """Shows DuckDB only the Arrow stream of a table, which it can read without pyarrow."""

    def __init__(self, table: Any) -> None:
        self.table = table

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.table.__arrow_c_stream__()


def _chunk(file: BinaryIO) -> bytes:
    """About HEAD_BYTES, not cut within a character."""
    chunk = file.read(HEAD_BYTES) + file.readline(HEAD_BYTES)
    return chunk + file.read(len(chunk) % 2) if b"\0" in chunk else chunk


def _records(lines: Iterable[str], separator: str, first_line: int = 1, name: str = "") -> Iterator[Record]:
    """Strictly for a file with a `name`; otherwise as far as they go."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=bool(name))
    line = first_line
    try:
        for cells in reader:
            if cells:
                yield line, cells
            line = first_line + reader.line_num
    except csv.Error as error:
        if name:
            raise InputError(f"{name}:{line}: not a CSV table ({error}); look for a quote that is not closed") from None


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise InputError(f"{name}: is not in one encoding throughout; save it as UTF-8, or set `encoding`") from None
    except (OSError, EOFError, zlib.error, duckdb.Error) as error:
        raise InputError(f"{name}: cannot be read ({getattr(error, 'strerror', None) or error})") from None


def _numbered(width: int) -> list[str]:
    return [f"c{i}" for i in range(width)]


def _only(path: Path) -> str:
    """DuckDB takes every name for a pattern."""
    return literal("".join(f"[{c}]" if c in "*?[" else c for c in str(path.resolve())))


def _read_csv(path: Path, separator: str, skip: int, width: int, compression: str) -> str:
    columns = ", ".join(f"{name}: 'VARCHAR'" for name in _numbered(width))
    return (
        f"read_csv({_only(path)}, auto_detect = false, header = false, skip = {skip}, delim = {literal(separator)}, "
        f"quote = '\"', escape = '\"', compression = '{compression}', hive_partitioning = false, "
        f"columns = {{{columns}}})"
    )
