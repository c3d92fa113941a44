"""Results out of lazy frames, on either engine."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import narwhals as nw
import numpy as np

from pricing.tables.scratch import Workspace, interruptible

Columns = dict[str, np.ndarray]


@interruptible()
def fetch(frame: nw.LazyFrame[Any]) -> Columns:
    """A null comes as NaN in a column of numbers, which is then of floats; as None in text; and as False."""
    native = frame.to_native()
    if frame.implementation.is_spark_like():
        table = native.toArrow()
        return {name: _from_arrow(table[name]) for name in table.column_names}
    return {name: _unmasked(column) for name, column in native.fetchnumpy().items()}


def count(frame: nw.LazyFrame[Any]) -> int:
    return int(fetch(frame.select(nw.len()))["len"][0])


def take(columns: Columns, rows: np.ndarray) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def batches(frame: nw.LazyFrame[Any], size: int = 500_000) -> Iterator[Columns]:
    """As `fetch`, `size` rows at a time."""
    native = frame.to_native()
    if frame.implementation.is_spark_like():
        import pyarrow as pa
        from pyspark.sql.pandas.types import to_arrow_schema

        rows, schema = native.toLocalIterator(), to_arrow_schema(native.schema)
        while some := list(islice(rows, size)):
            yield {
                f.name: _from_arrow(pa.array(c, f.type)) for f, c in zip(schema, zip(*some, strict=True), strict=True)
            }
        return
    # Without pyarrow, DuckDB streams only to files.
    with interruptible():
        workspace = Workspace()
        native.write_parquet(path := str(workspace.new_file(".parquet")))
        stored = workspace.connection.read_parquet(path, file_row_number=True)
        for start in range(0, stored.shape[0], size):
            within = stored.filter(f"file_row_number >= {start} AND file_row_number < {start + size}")
            yield fetch(nw.from_native(within.select("* EXCLUDE file_row_number")))


def _unmasked(column: np.ndarray) -> np.ndarray:
    if not np.ma.is_masked(column):
        return np.asarray(column)
    values = np.ma.getdata(column)
    empty: Any = {"O": None, "b": False, "M": np.datetime64("NaT", "D")}.get(values.dtype.kind, np.nan)
    return np.where(np.ma.getmaskarray(column), empty, values)


def _from_arrow(column: Any) -> np.ndarray:
    kind = str(column.type)
    column = column.fill_null(False) if kind == "bool" else column.cast("float64") if "decimal" in kind else column
    return column.to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class Tally:
    """What became of a table's rows."""

    read: int
    left_out: dict[str, int]  # by reason

    @property
    def used(self) -> int:
        return self.read - sum(self.left_out.values())

    def summary(self) -> dict[str, Any]:
        return {"read": self.read, "used": self.used, "left_out": self.left_out}

    def __str__(self) -> str:
        reasons = "; ".join(f"{rows:,} {reason}" for reason, rows in self.left_out.items())
        return f"Read {self.read:,} rows and used " + (f"{self.used:,}. Left out: {reasons}." if reasons else "all.")


def account(frame: nw.LazyFrame[Any], reasons: Mapping[str, nw.Expr]) -> tuple[nw.LazyFrame[Any], Tally]:
    """The rows to which no reason applies, and a tally in which each other row counts under its first."""
    first: nw.Expr = nw.lit(-1)
    for i, applies in reversed(list(enumerate(reasons.values()))):
        first = nw.when(applies.fill_null(False)).then(nw.lit(i)).otherwise(first)
    marked = frame.with_columns(_reason=first)
    found = fetch(marked.group_by("_reason").agg(rows=nw.len()))
    counts = dict(zip(found["_reason"].tolist(), found["rows"].tolist(), strict=True))
    left_out = {reason: counts[i] for i, reason in enumerate(reasons) if i in counts}
    kept = marked.filter(nw.col("_reason") == -1).drop("_reason") if left_out else frame
    return kept, Tally(sum(counts.values()), left_out)
