"""The cells of an Excel workbook, as text."""

import io
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import python_calamine as calamine

from pricing.errors import InputError
from pricing.tables.fields import Field

MAX_BYTES = 200 * 2**20
_AS_TEXT: dict[type, Callable[[Any], str]] = {
    bool: lambda cell: str(cell).lower(),
    calamine.CellError: lambda cell: cell.value,  # such as #REF!, which must not pass for an empty cell
}


class Workbook:
    def __init__(self, name: str, path: Path) -> None:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{name}: larger than a workbook's limit of {MAX_BYTES >> 20} MB; save it as CSV")
        self._unreadable = InputError(f"{name}: cannot be read as a workbook; unzip it, or save it as xlsx or CSV")
        self._loaded: dict[str, calamine.CalamineSheet] = {}
        try:
            self._book = calamine.load_workbook(io.BytesIO(path.read_bytes()))
        except calamine.CalamineError:
            raise self._unreadable from None
        self.sheets = [x.name for x in self._book.sheets_metadata if x.typ == calamine.SheetTypeEnum.WorkSheet]

    def records(
        self, sheet: str, below: int = 0, most: int | None = None, numeric: Mapping[int, Field] | None = None
    ) -> Iterator[tuple[int, list[str]]]:
        """Each row that is not empty, with its number: past the first `below`, and among the first `most`.

        A cell that is merged downwards is in each of its rows, unless it is an amount that adds up. One merged
        sideways, such as a title, is in its first column only. `numeric` are the columns that will be read as numbers.
        """
        cells, numeric = self._load(sheet), numeric or {}
        rows: list[list[Any]] = cells.to_python(skip_empty_area=False, nrows=most, preserve_errors=True)
        filled = [i for i, row in enumerate(rows) if i >= below and row.count("") < len(row)]
        for (top, left), (bottom, _) in cells.merged_cell_ranges:
            adds_up = left in numeric and numeric[left].adds_up
            for row in rows[top + 1 : bottom + 1]:
                row[left : left + 1] = [0.0] if adds_up else rows[top][left : left + 1]
        return ((i + 1, _texts(rows[i], numeric)) for i in filled)

    def _load(self, sheet: str) -> calamine.CalamineSheet:
        """Only the latest is kept, as a sheet can be large."""
        if sheet not in self._loaded:
            try:
                self._loaded = {sheet: self._book.get_sheet_by_name(sheet, load_merged_cells=True)}
            except calamine.CalamineError:
                raise self._unreadable from None
        return self._loaded[sheet]


def _number(cell: float, is_numeric: bool) -> str:
    if cell.is_integer():
        return str(int(cell))
    written = f"{cell:.15g}"  # all the digits that Excel keeps
    if not is_numeric or "e" in written:
        return written
    # 1.125 as 1125e-3, which is the same number whichever decimal mark the workbook's text cells use.
    whole, _, decimals = written.partition(".")
    return f"{whole}{decimals}e-{len(decimals)}"


def _texts(row: list[Any], numeric: Collection[int]) -> list[str]:
    return [
        _number(cell, column in numeric) if type(cell) is float else _AS_TEXT.get(type(cell), str)(cell)
        for column, cell in enumerate(row)
    ]
