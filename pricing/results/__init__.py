"""What every section hands back: tables, a summary, and a few sentences for people."""

import csv
import io
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    import pandas as pd

FORMULA = re.compile(r"'*[=+\-@\t\r]")
_NUMERIC = re.compile(r"[-+]?(\D{0,3}\.?\d[\d.,]*[%KMB]?|$)( \(.*| to .*)?")
HOLDING = "holding prices"
BASELINES, OBSERVED = (HOLDING, "otherwise"), ("observed", "actual")
Unit = Literal["count", "money", "share", "number"]
Progress = Callable[[str], None]  # is told of each stage as it starts


def quietly(stage: str) -> None:
    pass


def as_text(cell: str) -> str:
    """A leading apostrophe stops a spreadsheet from running a name as a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def to_json(data: Any) -> bytes:
    """Dates are written in ISO form."""
    return (json.dumps(data, indent=2, ensure_ascii=False, allow_nan=False, default=str) + "\n").encode()


@dataclass(frozen=True)
class Table:
    """Rows of plain values. pandas is slow to import, so frames are made only on request."""

    columns: list[str]
    rows: list[list[Any]]

    @classmethod
    def of(cls, records: Sequence[Mapping[str, Any]], columns: Sequence[str] = ()) -> "Table":
        names = list(columns or (records[0] if records else ()))
        return cls(names, [[_plain(record[name]) for name in names] for record in records])

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]

    def numeric_columns(self) -> list[bool]:
        """Which hold figures as people write them, and so line up on the right. The first is always a label."""
        columns = range(len(self.columns))
        return [i > 0 and all(_NUMERIC.fullmatch(str(row[i])) for row in self.rows) for i in columns]

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.rows, columns=self.columns)

    def __str__(self) -> str:
        lines = [list(map(str, row)) for row in (self.columns, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines)

    def csv(self) -> bytes:
        text = io.StringIO()
        cells = ([as_text(x) if isinstance(x, str) else x for x in row] for row in (self.columns, *self.rows))
        csv.writer(text, lineterminator="\n").writerows(cells)
        return text.getvalue().encode()


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else value


@dataclass(frozen=True)
class Chart:
    """What to draw, from a table with a row for each point. The fields from `x` to `high` name its columns.

    A series in BASELINES is dashed and one in OBSERVED is dark. "basic, observed" is drawn as dots on "basic, fitted".
    Shares as points against a numeric `x` are predictions, and get the diagonal on which they should lie.
    """

    title: str
    kind: Literal["line", "step", "bar", "point"]
    unit: Unit  # of `y`
    table: Table
    x: str
    y: str
    series: str | None = None
    low: str | None = None  # with `high`, a band; empty cells leave it out
    high: str | None = None
    caption: str = ""


class Heading(str):
    pass


class Note(str):
    """Something that should temper trust in the answer."""


Block = Heading | Note | str | Table


class Result(ABC):
    @abstractmethod
    def summary(self) -> dict[str, Any]:
        """Its entry in summary.json."""

    @abstractmethod
    def files(self) -> dict[str, Table | bytes]:
        """By their paths within the output folder."""

    def files_with_ids(self) -> set[str]:
        """Those of its files that name customers, which their owner alone may read."""
        return set()

    @abstractmethod
    def story(self) -> Iterator[Block]:
        """The answer in words, for the terminal and the report."""

    def charts(self) -> Iterator[Chart]:
        """For the report and notebooks. Like the story, they hold no customer's id."""
        return iter(())

    def __repr__(self) -> str:
        return "\n".join(map(str, self.story()))

    def _repr_html_(self) -> str:
        from pricing.results.page import in_notebook

        return in_notebook(self)
