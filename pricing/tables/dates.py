"""Dates and times of day as people write them. The two are read apart, so that a table holds few distinct ones."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cache
from zoneinfo import ZoneInfo

from pricing.inputs.days import day_of

DAY = 86_400
ORDERS = {"day_first": (2, 1, 0), "month_first": (2, 0, 1), "year_first": (0, 1, 2)}  # where year, month and day stand
NOT_A_DATE = "is not a date; write it as 2024-03-31, or set `date_format`"
_EXCEL_EPOCH = 25_569
_EXCEL = re.compile(r"[2-7]\d{4}([.,]\d+)?")
_ENGLISH = "january february march april may june july august september october november december"
_LANGUAGES = ("de", "fr", "es", "it", "pt", "nl", "sv", "da", "nb")
_FILLER = re.compile(r"t|at|of|de|um|st|nd|rd|th|[年月日]|(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?")
_CLOCK = re.compile(
    r"(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d))?\s*(?:(?P<half>[AP])\.?M\.?)?\s*"
    r"(?P<zone>[A-Z]+)?\s*(?:(?P<sign>[-+])(?P<hours>[01]?\d):?(?P<minutes>[0-5]\d)?)?(?:\s*[A-Z]+|\s*[(\[].*[)\]])?"
)
_ZONES = {
    name: int(hours * 3600)
    for hours, names in {
        -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "PDT MST", -6: "MDT CST", -5: "CDT EST", -4: "EDT",
        0: "Z UTC GMT WET", 1: "BST CET WEST MEZ", 2: "CEST EET SAST MESZ", 3: "EEST MSK", 8: "AWST HKT SGT",
        9: "JST KST", 9.5: "ACST", 10: "AEST", 10.5: "ACDT", 11: "AEDT", 12: "NZST", 13: "NZDT",
    }.items()
    for name in names.split()
}  # fmt: skip


@cache
def _foreign_months() -> dict[str, int]:
    from babel.dates import get_month_names

    names = (get_month_names(width, locale=code) for code in _LANGUAGES for width in ("wide", "abbreviated"))
    return {name.casefold().rstrip("."): month for months in names for month, name in months.items()} | {"mrz": 3}


def _month(word: str) -> int | None:
    english = (i for i, name in enumerate(_ENGLISH.split(), 1) if len(word) > 2 and name.startswith(word))
    return next(english, None) or _foreign_months().get(word)


def _day(year: str, month: str | int, day: str | int) -> int | None:
    with suppress(ValueError, OverflowError):
        if len(year) in (2, 4):
            century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
            return day_of(date(century + int(year), int(month), int(day)))
    return None


def readings(cell: str) -> dict[str, int]:
    """The seconds since 1970 that a date stands for, under each order in which it is a date at all."""
    text = unicodedata.normalize("NFKC", cell).casefold().strip()
    if _EXCEL.fullmatch(text):
        return dict.fromkeys(ORDERS, round((float(text.replace(",", ".")) - _EXCEL_EPOCH) * DAY))
    if compact := re.fullmatch(r"((?:19|20)\d\d)(\d\d)(\d\d)(?:\.0)?t?", text):
        text = "-".join(compact.groups())
    numbers = re.findall(r"\d+", text)
    words = [word for word in re.findall(r"[^\W\d]+", text) if not _FILLER.fullmatch(word)]
    days, day = dict[str, int | None](), None
    if len(words) == 1 and len(numbers) in (1, 2) and (month := _month(words[0])):
        year, *rest = numbers if len(numbers[0]) == 4 else numbers[::-1]
        day = _day(year, month, rest[0] if rest else 1)
    elif not words and len(numbers) == 2 and max(map(len, numbers)) == 4:
        day = _day(max(numbers, key=len), min(numbers, key=len), 1)
    elif not words and len(numbers) == 3 and len(numbers[0]) == 4:
        day = _day(*numbers)
    elif not words and len(numbers) == 3:
        days = {order: _day(*(numbers[i] for i in places)) for order, places in ORDERS.items()}
    return {order: n * DAY for order, n in (days or dict.fromkeys(ORDERS, day)).items() if n is not None}


def likely_orders(dates: Iterable[dict[str, int]]) -> list[str]:
    """The orders that fit the most of a table's dates."""
    dates = list(dates)
    seconds = {order: [found[order] for found in dates if order in found] for order in ORDERS}
    most = max(map(len, seconds.values()))
    spans = {order: max(s, default=0) - min(s, default=0) for order, s in seconds.items() if len(s) == most}
    # Any 31/12/24 could be in 2031. But days taken for years scatter a table over decades, as do years taken for days.
    if len(spans) > 1 and "year_first" in spans:
        apart = spans["year_first"] - min(span for order, span in spans.items() if order != "year_first")
        if apart > 366 * DAY:
            del spans["year_first"]
    return list(spans)


def parse_date(found: dict[str, int], orders: list[str]) -> int:
    if not found:
        raise ValueError(NOT_A_DATE)
    fitting = [order for order in orders if order in found]
    if not fitting:
        raise ValueError(f"is not a date with the {orders[0].replace('_', ' ')}, as the table's others are")
    if len({found[order] for order in fitting}) > 1:
        settings = " or ".join(f"`date_order: {order}`" for order in fitting)
        raise ValueError(f"could be read in more than one order, as could the table's other dates; set {settings}")
    return found[fitting[0]]


@cache
def _offsets(time_zone: str) -> dict[str, int]:
    """By abbreviation. The stated zone's own come first, as CST and IST each mean several."""
    seasons = [datetime(2024, month, 1, tzinfo=ZoneInfo(time_zone)) for month in (1, 7)]
    return {**_ZONES, **{str(t.tzname()): int(offset.total_seconds()) for t in seasons if (offset := t.utcoffset())}}


def parse_clock(cell: str, time_zone: str) -> tuple[int, bool]:
    """Seconds from midnight, and whether that is UTC's midnight because the time gave its offset."""
    parts = _CLOCK.fullmatch(unicodedata.normalize("NFKC", cell).upper().strip())
    if parts is None or int(parts["hour"]) > (12 if parts["half"] else 24):
        raise ValueError(NOT_A_DATE)
    hour = int(parts["hour"]) % 12 + 12 * (parts["half"] == "P") if parts["half"] else int(parts["hour"])
    seconds = hour * 3600 + int(parts["minute"]) * 60 + int(parts["second"] or 0)
    if parts["sign"]:
        return seconds - int(f"{parts['sign']}1") * (int(parts["hours"]) * 3600 + int(parts["minutes"] or 0) * 60), True
    if parts["zone"] and parts["zone"] not in _offsets(time_zone):
        raise ValueError(f"is in the zone {parts['zone']}, which is not known; set `time_zone` to a place that uses it")
    return (seconds - _offsets(time_zone)[parts["zone"]], True) if parts["zone"] else (seconds, False)


def parse_formatted(cell: str, date_format: str) -> tuple[int, bool]:
    """Seconds since 1970, and whether the cell gave its offset."""
    try:
        moment = datetime.strptime(cell.strip(), date_format)
    except (ValueError, re.error):
        raise ValueError(f"does not fit `date_format: {date_format}`") from None
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()), moment.tzinfo is not None
