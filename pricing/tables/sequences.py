"""Looking along each customer's rows, on either engine.

DuckDB sorts anew for each window that builds on another. It keeps the order of a sorted frame through a window
that names none, so here it sorts once, which takes well under half the time.
"""

from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw

from pricing.tables.loading import quoted


@dataclass(frozen=True)
class Sequences:
    """Rows that are in order within each value of `keys`, none of which is null."""

    frame: nw.LazyFrame[Any]
    keys: list[str]
    order: list[str]

    @classmethod
    def of(cls, frame: nw.LazyFrame[Any], keys: list[str], order: list[str]) -> "Sequences":
        return cls(frame if frame.implementation.is_spark_like() else frame.sort(*keys, *order), keys, order)

    def with_earlier(self, **wanted: tuple[str, int]) -> "Sequences":
        """New columns, each holding another's value so many rows earlier; or later, for a negative number."""

        def shifted(column: str, rows: int) -> str:
            return f"{'lag' if rows > 0 else 'lead'}({quoted(column)}, {abs(rows)}) OVER ()"

        def same(rows: int) -> str:
            return " AND ".join(f"{shifted(key, rows)} = {quoted(key)}" for key in self.keys)

        if self.frame.implementation.is_spark_like():
            return self._over({name: nw.col(column).shift(rows) for name, (column, rows) in wanted.items()})
        return self._with({name: f"if({same(n)}, {shifted(column, n)}, NULL)" for name, (column, n) in wanted.items()})

    def with_latest(self, **wanted: nw.Expr) -> "Sequences":
        """New columns, each holding an expression's latest value that is not null. A first row must have one."""
        given = replace(self, frame=self.frame.with_columns(**wanted))
        if self.frame.implementation.is_spark_like():
            return given._over({name: nw.col(name).fill_null(strategy="forward") for name in wanted})
        latest = "last_value({} IGNORE NULLS) OVER (ROWS UNBOUNDED PRECEDING)"
        return given._with({name: latest.format(quoted(name)) for name in wanted})

    def _over(self, columns: dict[str, nw.Expr]) -> "Sequences":
        windowed = {name: value.over(*self.keys, order_by=self.order) for name, value in columns.items()}
        return replace(self, frame=self.frame.with_columns(**windowed))

    def _with(self, columns: dict[str, str]) -> "Sequences":
        rows = self.frame.to_native()
        selected = {name: quoted(name) for name in rows.columns} | columns
        named = ", ".join(f"{value} AS {quoted(name)}" for name, value in selected.items())
        return replace(self, frame=nw.from_native(rows.select(named)))
