"""Dates as people write them, without their times of day.

dateutil reads the text. It fills in what is missing and swaps a day and a month as it likes, so what is left here is
to refuse a date that lacks a part, and to choose among the readings of one such as 01/02/24.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cache
from itertools import pairwise

from babel.dates import get_month_names
from dateutil import parser

from pricing.inputs.days import DAY, date_of, day_of

ORDERS = {"day_first": (2, 1, 0), "month_first": (2, 0, 1), "year_first": (0, 1, 2)}  # where year, month and day stand
NOT_A_DATE = "is not a date; write it as 2024-03-31, or set `date_format`"
_EXCEL_EPOCH = 25_569  # Excel's number for 1970-01-01
_EXCEL_DAY = re.compile(r"[2-7]\d{4}([.,]\d+)?")
_LANGUAGES = ("de", "fr", "es", "it", "pt", "nl", "sv", "da", "nb")
_NO_YEAR = datetime(4, 1, 1)  # for dateutil to fill in from; a leap year, so that 29 February is seen to lack its own
_WEEK, _MONTH_TO_YEAR = range(7, 8), (range(28, 32), range(89, 93), range(365, 367))  # their lengths in days
Readings = dict[str, int]  # seconds since 1970, under each order in which a cell is a date at all


class _English(parser.parserinfo):
    JUMP = [*parser.parserinfo.JUMP, "tues", "thur", "thurs", "de", "um", "er", "年", "月", "日"]  # noqa: RUF012

    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """As `strptime` does. dateutil's own window moves with today's date."""
        return year if century_specified or year > 99 else year + (2000 if year < 69 else 1900)


_ENGLISH = _English()


@cache
def _in_english() -> dict[str, str]:
    """Other languages' names for the months."""
    english = get_month_names(locale="en")
    names = (get_month_names(width, locale=code) for code in _LANGUAGES for width in ("wide", "abbreviated"))
    found = {name.casefold().rstrip("."): english[month] for months in names for month, name in months.items()}
    return found | {"mrz": "March"}  # German Excel's


def _parts(cell: str) -> list[str]:
    """The numbers and the month's name, in English. Weekdays and words such as `of` are passed over."""
    parts = re.findall(r"\d+|[^\W\d_]+|:", unicodedata.normalize("NFKC", cell).casefold())
    parts = [part for part in parts if not _ENGLISH.jump(part) and _ENGLISH.weekday(part) is None]
    return [part if part.isdecimal() or _ENGLISH.month(part) else _in_english().get(part, part) for part in parts]


def _whole_date(parts: list[str]) -> date | None:
    """The date in parts that have one order only. A month with its year in full stands for its first day."""
    try:
        found = parser.parse(" ".join(parts), _ENGLISH, default=_NO_YEAR).date()
    except (ValueError, OverflowError):
        return None
    if len(parts) == 1:
        return found if parts[0] == f"{found:%Y%m%d}" and 1900 <= found.year < 2100 else None
    # The parts must be just those of the date, so that none was made up or passed over.
    written = [int(part) if part.isdecimal() else _ENGLISH.month(part) or 0 for part in parts]
    if len(parts) == 3 and max(written) < 100 and len(parts[-1]) == 2:
        written[-1] = _ENGLISH.convertyear(written[-1])
    written += [1] * (len(parts) == 2)
    is_as_written = sorted(written) == sorted([found.year, found.month, found.day])
    return found if is_as_written and found.year != _NO_YEAR.year else None


def _date_of_numbers(year: str, month: str, day: str) -> date | None:
    with suppress(ValueError, OverflowError):
        if len(year) in (2, 4):
            return date(_ENGLISH.convertyear(int(year), len(year) == 4), int(month), int(day))
    return None


def readings(cell: str) -> Readings:
    """Empty for a cell that is no date."""
    if _EXCEL_DAY.fullmatch(cell):
        return dict.fromkeys(ORDERS, round((float(cell.replace(",", ".")) - _EXCEL_EPOCH) * DAY))
    parts = _parts(re.sub(r"^(\d{8})\.0$", r"\1", cell))  # 20240331.0 has been through a column of floats
    if len(parts) != 3 or not "".join(parts).isdecimal():
        days = dict.fromkeys(ORDERS, _whole_date(parts))
    elif len(parts[0]) == 4:
        days = dict.fromkeys(ORDERS, _date_of_numbers(*parts))
    else:
        days = {order: _date_of_numbers(*(parts[place] for place in places)) for order, places in ORDERS.items()}
    return {order: day_of(day) * DAY for order, day in days.items() if day}


def _as_month(cell: str) -> Readings:
    """`Mar-24` as March 2024, which is how a spreadsheet shows a month. `Mar-01` is likelier the month's first day."""
    parts = _parts(cell)
    is_short = len(parts) == 2 and _ENGLISH.month(parts[0]) and len(parts[1]) == 2 and parts[1] != "01"
    return readings(f"{parts[0]} 1 {parts[1]}") if is_short else {}


def _lacks_year(cell: str) -> bool:
    return len(parts := _parts(cell)) == 2 and bool(readings(" ".join([*parts, "2024"])))


def are_periods(days: Sequence[float]) -> bool:
    """Whether distinct days, in order, begin one week, month, quarter or year after another. A few may be missing."""
    gaps = [later - earlier for earlier, later in pairwise(days)]
    are_firsts = all(date_of(int(day)).day == 1 for day in days)
    periods = [_WEEK, *_MONTH_TO_YEAR] if are_firsts else [_WEEK]
    return any(2 * sum(gap in period for gap in gaps) >= len(gaps) for period in periods) if gaps else are_firsts


def _are_years_of_months(days: Sequence[float]) -> bool:
    """Every month for one to ten years. Misread, these are the first twelve days of each January and no others."""
    return 12 < len(days) <= 120 and all(28 <= later - earlier <= 31 for earlier, later in pairwise(days))


class TableDates:
    """The dates of one table, which are all written in one order."""

    def __init__(
        self, columns: Collection[tuple[list[str], Callable[[Sequence[float]], bool] | None]], stated: str | None
    ) -> None:
        """`columns` has each one's distinct cells, and any test that its days should pass. `stated` is `date_order`."""
        self._columns = columns
        self._readings = {cell: readings(cell) for cells, _ in columns for cell in cells}
        months = {cell: month for cell, found in self._readings.items() if not found and (month := _as_month(cell))}
        if months and self._makes_sense(self._readings | months, "month_first"):
            self._readings |= months
        orders = [stated] if stated else self._fitting_orders()
        self._orders = [order for order in orders if self._makes_sense(self._readings, order)] or orders

    def _fitting_orders(self) -> list[str]:
        """The orders under which the most cells are dates."""
        seconds = {order: [found[order] for found in self._readings.values() if order in found] for order in ORDERS}
        most = max(map(len, seconds.values()))
        spans = {order: max(s, default=0) - min(s, default=0) for order, s in seconds.items() if len(s) == most}
        # Any 31/12/24 could be in 2031. But days taken for years scatter a table over decades.
        if "year_first" in spans and spans["year_first"] - min(spans.values()) > 366 * DAY:
            del spans["year_first"]
        return list(spans)

    def _makes_sense(self, found: dict[str, Readings], order: str) -> bool:
        """Whether some column then has the shape that is expected of it."""
        for cells, expected in self._columns:
            days = sorted({found[cell][order] // DAY for cell in cells if order in found[cell]})
            if days and (expected or _are_years_of_months)(days):
                return True
        return False

    def seconds(self, cell: str) -> int:
        """Since 1970. Raises ValueError, with words for the user, for a cell that has no reading or two."""
        found = self._readings[cell]
        if not found and _as_month(cell):
            raise ValueError("could be a day with no year, or a month; give the year in full, or set `date_format`")
        if not found:
            raise ValueError("has no year; save the dates with their years" if _lacks_year(cell) else NOT_A_DATE)
        fitting = [order for order in self._orders if order in found]
        if not fitting:
            raise ValueError(f"is not a date with the {self._orders[0].replace('_', ' ')}, as the table's others are")
        if len({found[order] for order in fitting}) > 1:
            settings = " or ".join(f"`date_order: {order}`" for order in fitting)
            raise ValueError(f"could be read in more than one order, as could the table's other dates; set {settings}")
        return found[fitting[0]]


def parse_formatted(cell: str, date_format: str) -> tuple[int, bool]:
    """Seconds since 1970, and whether the cell gave its offset."""
    try:
        moment = datetime.strptime(cell.strip(), date_format)
    except (ValueError, re.error):
        raise ValueError(f"does not fit `date_format: {date_format}`") from None
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()), moment.tzinfo is not None
