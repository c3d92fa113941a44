"""Long NumPy columns as CSV."""

from collections.abc import Mapping

import duckdb
import numpy as np

from pricing.results import FORMULA, Table
from pricing.tables.loading import quoted
from pricing.tables.scratch import Workspace, interruptible
from pricing.tables.sheets import literal


def relation(connection: duckdb.DuckDBPyConnection, columns: Mapping[str, np.ndarray]) -> duckdb.DuckDBPyRelation:
    """NaN, NaT and None become nulls."""
    plain, selected = {}, []
    for i, (name, given) in enumerate(columns.items()):
        column, value = np.ascontiguousarray(given), f"c{i}"
        if column.dtype.kind == "M":
            column = np.where(np.isnat(column), np.nan, column.astype("datetime64[D]").view(np.int64))
            value = f"DATE '1970-01-01' + c{i}::INTEGER"
        elif column.dtype.kind in "OUT":
            column, value = column.astype(object, copy=False), f"c{i}::VARCHAR"
            if len(column) and column[0] is None:  # DuckDB samples objects, and before 2.0.1 fails if it finds none
                plain[f"null{i}"] = is_null = np.equal(column, np.array(None))
                column, value = np.where(is_null, "", column), f"CASE WHEN NOT null{i} THEN {value} END"
        plain[f"c{i}"] = column
        selected.append(f"{value} AS {quoted(name)}")
    connection.register("numpy_columns", plain)
    return connection.sql(f"SELECT {', '.join(selected)} FROM numpy_columns")


def csv_bytes(columns: Mapping[str, np.ndarray]) -> bytes:
    """As `Table.csv` would write them, text that looks like a formula included. Dates are written without times."""
    with interruptible():
        workspace = Workspace()
        rows = relation(workspace.connection, {f"c{i}": x for i, x in enumerate(columns.values())})
        path = workspace.new_file()
        cells = (_as_text(c) if kind == "VARCHAR" else c for c, kind in zip(rows.columns, rows.types, strict=True))
        rows.select(", ".join(cells)).write_csv(str(path), header=False)
        return Table(list(columns), []).csv() + path.read_bytes()


def _as_text(cell: str) -> str:
    formula = f"{cell} < 'A' AND regexp_matches({cell}, {literal('^' + FORMULA.pattern)})"
    return f"CASE WHEN {formula} THEN '''' || {cell} ELSE nullif({cell}, '') END"
