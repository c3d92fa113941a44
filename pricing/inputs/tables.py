"""Tables as people save them: any separator, a title above the header, blank rows, decimal commas."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

from pricing.errors import InputError
from pricing.inputs.text import read_text
from pricing.results import from_text

MAX_ROWS = 100_000
HEADER_ROWS = 50
_AMOUNT = re.compile(r"(?:[^\w\s.,()-]|[A-Z]{3})?\s*(-?[\d.,'\s]*\d(?:[eE][-+]?\d+)?)\s*(?:[^\w\s.,()%-]|[A-Z]{3})?")
_GROUPED = {mark: re.compile(rf"-?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ",."}


class Row(NamedTuple):
    line: int
    cells: list[str]


class TextTable(NamedTuple):
    header: Row
    rows: list[Row]
    points_are_decimal: bool  # as in a workbook, or where commas separate the cells

    def columns_named(self, name: str) -> list[int]:
        """Those with just this name, or else with it in another letter case or spacing."""
        exact = [i for i, cell in enumerate(self.header.cells) if cell == name]
        return exact or [i for i, cell in enumerate(self.header.cells) if _loosely(cell) == _loosely(name)]


def _loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def read_table(path: Path, known: Collection[str]) -> TextTable:
    """The table whose header, among the first rows, holds most of the `known` column names."""
    wanted = {_loosely(name) for name in known}
    layouts = _sheets(path) if path.suffix.lower() == ".xlsx" else _separated(path)
    headers = [
        (len(wanted & set(map(_loosely, row.cells))), TextTable(row, rows[i + 1 :], points))
        for rows, points in layouts
        for i, row in enumerate(rows[:HEADER_ROWS])
    ]
    matches, table = max(headers, key=lambda header: header[0], default=(0, None))
    if table is None or not matches:
        raise InputError(f"{path}: has no header row; expected the columns {', '.join(known)}")
    if len(table.rows) > MAX_ROWS:
        raise InputError(f"{path}: has more than the limit of {MAX_ROWS:,} rows")
    width = len(table.header.cells)
    return table._replace(rows=[Row(row.line, row.cells + [""] * (width - len(row.cells))) for row in table.rows])


def _filled(lines: Iterable[tuple[int, Iterable[object]]]) -> list[Row]:
    rows = (Row(line, [from_text("" if x is None else str(x).strip()) for x in cells]) for line, cells in lines)
    return list(islice((row for row in rows if any(row.cells)), MAX_ROWS + HEADER_ROWS + 1))


def _separated(path: Path) -> Iterator[tuple[list[Row], bool]]:
    text = read_text(path)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        try:
            yield _filled((reader.line_num, cells) for cells in reader), separator == ","
        except csv.Error as error:
            raise InputError(f"{path}:{reader.line_num}: not a CSV table ({error})") from None


def _sheets(path: Path) -> list[tuple[list[Row], bool]]:
    from openpyxl import load_workbook

    try:
        book = load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
    except (OSError, BadZipFile, KeyError) as error:
        raise InputError(f"{path}: cannot be read as a workbook ({error})") from None
    return [(_filled(enumerate(sheet.iter_rows(values_only=True), start=1)), True) for sheet in book]


def _digits(cell: str) -> str | None:
    match = _AMOUNT.fullmatch(cell.replace("\N{MINUS SIGN}", "-"))
    return match and re.sub(r"['\s]", "", match[1])


def decimal_mark(cells: Iterable[str], points_are_decimal: bool) -> str | None:
    """The mark that a file's amounts use for decimals, or None if they do not say."""
    amounts = [digits for cell in cells if (digits := _digits(cell))]
    for digits in amounts:
        if (marks := re.findall("[.,]", digits)) and not _GROUPED[marks[-1]].fullmatch(digits):
            return marks[-1]
    return "." if points_are_decimal and not any("," in digits for digits in amounts) else None


def parse_amount(cell: str, decimal: str | None) -> float:
    digits = _digits(cell)
    if digits is None:
        raise ValueError("is not a number" if cell else "is empty")
    if decimal is None and re.search("[.,]", digits):
        raise ValueError("could be thousands or decimals; save the amounts without thousands separators")
    whole, _, fraction = digits.partition(decimal or ".")
    grouping = "." if decimal == "," else ","
    if re.search("[.,]", fraction) or (grouping in whole and not _GROUPED[grouping].fullmatch(whole)):
        raise ValueError(f"does not use '{decimal}' for decimals, as the rest of the file does")
    whole = whole.replace(grouping, "")
    return float(f"{whole}.{fraction}" if fraction else whole)
