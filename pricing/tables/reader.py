"""Any table that a user brings, as a typed lazy frame on DuckDB or Spark."""

import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import uuid4

import numpy as np

from pricing.errors import Fault, InputError, Location, unknown
from pricing.tables.cells import TYPES
from pricing.tables.config import Reading, TableSource
from pricing.tables.fields import Field, Layout, currency_of, match, usual_names
from pricing.tables.loading import ROW, Loader, quoted
from pricing.tables.scratch import Workspace, interruptible, private_folder
from pricing.tables.sheets import Opener, Sheet, literal

if TYPE_CHECKING:
    import narwhals as nw


class Reader:
    """Frames from one reader can be joined, and last as long as it does."""

    def __init__(self, settings: Reading | None = None, folder: Path = Path()) -> None:
        self.settings, self.folder = settings or Reading(), folder
        self._workspace = Workspace()
        self.connection = self._workspace.connection

    @interruptible()
    def headers(self, source: TableSource, known: Collection[str], at: Location = ()) -> list[str]:
        """The first file's header, for a table whose fields depend on it. It holds some of the `known` names."""
        return self._sheets(source, known, at)[0].header

    @interruptible()
    def read(
        self,
        source: TableSource,
        fields: Mapping[str, Field],
        columns: Mapping[str, str] | None = None,
        layouts: Sequence[Layout] = (),
        at: Location = (),
    ) -> "Rows":
        """`columns` is the user's mapping from fields to headers, and `at` the config's key for the source."""
        mapped = {name: header for name, header in (columns or {}).items() if header}
        known = [*mapped.values(), *usual_names(fields)]
        known += [name for layout in layouts for name in (*layout.marks, *usual_names(layout.fields))]
        sheets = self._sheets(source, known, at)
        layout, *others = (next((x for x in layouts if x.fits(sheet.header)), None) for sheet in sheets)
        for sheet, other in zip(sheets[1:], others, strict=True):
            if other is not layout:
                raise InputError(f"{sheet.name}: is another kind of table than {sheets[0].name}; give only one kind")
        # A user may map a field that the layout does without.
        wanted = {name: fields[name] for name in mapped if name in fields} | dict(layout.fields if layout else fields)
        if strange := [name for name in mapped if name not in wanted]:
            raise InputError(Fault((*at[:-1], "columns", n), unknown("field", n, wanted)) for n in strange)
        matched = [match(wanted, mapped, sheet.header, sheet.source) for sheet in sheets]
        headers = {n: sheet.header[c] for sheet, found in zip(sheets, matched, strict=True) for n, c in found.items()}
        if not headers:
            raise InputError(f"{sheets[0].source}: has none of the columns {', '.join(wanted)}")
        _refuse_two_currencies(sheets, matched)
        loader = Loader(self._workspace, {n: f for n, f in wanted.items() if n in headers}, self.settings)
        for sheet, found in zip(sheets, matched, strict=True):
            loader.add(sheet, found)
        query, count = loader.finish()
        if not count:
            raise InputError(f"{sheets[0].source}: has no rows below its header")
        values = {name: f"NULL::{TYPES[field.kind]}" for name, field in wanted.items()}
        values |= {name: f"value{i}" for i, name in enumerate(loader.fields)}
        unused = dict.fromkeys(
            cell
            for sheet, found in zip(sheets, matched, strict=True)
            for column, cell in enumerate(sheet.header)
            if cell and column not in found.values()
        )
        return Rows(layout.name if layout else None, count, headers, list(unused), self, loader, query, values)

    def _sheets(self, source: TableSource, known: Collection[str], at: Location) -> list[Sheet]:
        opener = Opener(self.connection, self.settings, known)
        if source.frame is not None:
            return [opener.frame(source.frame)]
        try:
            paths = source.files(self.folder)
        except InputError as error:
            raise InputError([Fault(at, str(error))]) from None
        return [opener.file(path) for path in paths]

    @interruptible()
    def lazy(self, columns: Mapping[str, np.ndarray]) -> "nw.LazyFrame[Any]":
        """Columns from NumPy on this reader's engine, to be joined with its frames."""
        from pricing.tables.writing import relation

        relation(self.connection, columns).to_table(name := f"t{uuid4().hex}")
        return self.on_engine(f"FROM {name}")

    @interruptible()
    def keep(self, frame: "nw.LazyFrame[Any]") -> "nw.LazyFrame[Any]":
        """The frame computed once, for several uses."""
        import narwhals as nw

        if frame.implementation.is_spark_like():
            return nw.from_native(frame.to_native().localCheckpoint())
        frame.to_native().to_table(name := f"t{uuid4().hex}")
        return self.on_engine(f"FROM {name}")

    @interruptible()
    def on_engine(self, query: str) -> "nw.LazyFrame[Any]":
        import narwhals as nw

        if self.settings.engine == "duckdb":
            return nw.from_native(self.connection.sql(query))
        spark, path = self._spark, Path(self._staging.name) / f"{uuid4().hex}.parquet"
        self.connection.execute(f"COPY ({query}) TO {literal(path)} (FORMAT parquet)")
        return nw.from_native(spark.read.parquet(f"file://{path}"))

    @cached_property
    def _staging(self) -> tempfile.TemporaryDirectory[str]:
        folder = (self.folder / self.settings.spark_folder).resolve() if self.settings.spark_folder else None
        try:
            return private_folder(folder)
        except OSError as error:
            raise InputError(f"spark_folder: {folder} cannot be written ({error.strerror})") from None

    @cached_property
    def _spark(self) -> Any:
        try:
            from pyspark.sql import SparkSession
        except ImportError:
            raise InputError("`engine: spark` needs Java 17, and `pip install '.[spark]'` in the clone") from None
        try:
            return SparkSession.getActiveSession() or (
                SparkSession.builder.appName("pricing").config("spark.local.dir", _spark_scratch().name).getOrCreate()
            )
        except RuntimeError as error:
            raise InputError(f"Spark did not start ({error}); it needs Java 17 or later") from None


def _refuse_two_currencies(sheets: Sequence[Sheet], matched: Sequence[Mapping[str, int]]) -> None:
    """Files that head one column `Total (USD)` and `Total (EUR)` would otherwise be added together."""
    first: dict[str, tuple[str, Sheet]] = {}
    for sheet, columns in zip(sheets, matched, strict=True):
        for name, column in columns.items():
            if currency := currency_of(sheet.header[column]):
                earlier, other = first.setdefault(name, (currency, sheet))
                if currency != earlier:
                    raise InputError(
                        f"{sheet.name}: '{sheet.header[column]}' is in {currency}, but in {other.name} it is in "
                        f"{earlier}; read them apart, or put the currency in a column of its own"
                    )


@cache
def _spark_scratch() -> tempfile.TemporaryDirectory[str]:
    """For the shuffles of a session that we start, which outlasts any reader. Spark's own folders are open to all."""
    return private_folder()


@dataclass(frozen=True)
class Rows:
    """A table's rows, with a column for every field and `row`, which rises in the order of the files."""

    layout: str | None
    count: int
    headers: dict[str, str]  # of the fields that the table has
    unused: list[str]  # its other headers
    _reader: Reader
    _loader: Loader
    _query: str
    _values: dict[str, str]

    @cached_property
    def frame(self) -> "nw.LazyFrame[Any]":
        named = "".join(f"{value} AS {quoted(name)}, " for name, value in self._values.items())
        return self._reader.on_engine(f"SELECT {named} {quoted(ROW)} FROM ({self._query})")

    @interruptible()
    def by_row(self) -> dict[int, dict[str, Any]]:
        """For small tables, whose fields may then have any names."""
        query = f"SELECT {quoted(ROW)}, {', '.join(self._values.values())} FROM ({self._query}) ORDER BY 1"
        rows = self._reader.connection.execute(query).fetchall()
        return {row: dict(zip(self._values, cells, strict=True)) for row, *cells in rows}

    def records(self) -> list[dict[str, Any]]:
        return [cells | {ROW: row} for row, cells in self.by_row().items()]

    @property
    def starts(self) -> list[int]:
        """The value of `row` at which each file begins, and then the one after the last."""
        return self._loader.starts

    @property
    def currencies(self) -> dict[str, str]:
        """The currency, as written, of each field whose cells have one, such as € or SEK."""
        return self._loader.currencies

    def where(self, row: int) -> str:
        """The file and line of a value of `row`."""
        return self._loader.places([row])[row]
