"""Small expressions on lazy frames of order lines, which give the same on DuckDB and Spark."""

from typing import Any

import narwhals as nw

from pricing.tables.frames import fetch

Frame = nw.LazyFrame[Any]


def distinct(frame: Frame, column: str) -> list[str]:
    """The values of a column of text, in order and without null."""
    return sorted(fetch(frame.filter(~nw.col(column).is_null()).group_by(column).agg(nw.len()))[column])


def among(column: str, values: list[str]) -> nw.Expr:
    """Whether a cell is one of `values`; never null."""
    return nw.col(column).is_in(values).fill_null(False) if values else nw.lit(False)


def within_order(value: nw.Expr, *keys: str) -> nw.Expr:
    """An aggregate over the lines of each order; null for a line that has no order number."""
    return nw.when(~nw.col("order").is_null()).then(value.over("order", *keys))


def exactly(value: nw.Expr, bits: int = 30) -> nw.Expr:
    """On a binary grid, so that sums do not depend on the order in which an engine adds."""
    return (value * float(2**bits) + 0.5).floor() / float(2**bits)
