"""Times of day and their zones. They are read apart from their dates, so that a table holds few distinct ones."""

import re
import unicodedata
from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from dateutil import parser

from pricing.tables.dates import NOT_A_DATE

# The places whose abbreviations, such as PST and PDT, are known without `time_zone`.
_PLACES = (
    *("Pacific/Honolulu", "America/Anchorage", "America/Los_Angeles", "America/Denver", "America/Chicago"),
    *("America/New_York", "Europe/London", "Europe/Lisbon", "Europe/Berlin", "Europe/Athens", "Europe/Moscow"),
    *("Africa/Johannesburg", "Asia/Hong_Kong", "Asia/Seoul", "Asia/Tokyo", "Pacific/Auckland"),
    *("Australia/Perth", "Australia/Adelaide", "Australia/Sydney"),
)
_NOT_IN_ZONEINFO = {"MEZ": 3600, "MESZ": 2 * 3600, "SGT": 8 * 3600}
_PLACE = re.compile(r"[(\[]?([A-Z]\w+(?:/[A-Z][-+\w]+)+)[)\]]?\s*$")
_OFFSET = re.compile(r"(?:GMT|UTC)?([-+]\d[\d:]*)(?:\s*[A-Z]+|\s*[(\[].*[)\]])?\s*$")
_MIDNIGHT = datetime(2000, 2, 29)  # a day that no stray number in a time would give


class Clock(NamedTuple):
    seconds: float  # from midnight
    in_utc: bool = False  # whether that is UTC's midnight, because the time gave its offset
    place: str = ""  # a zone such as Europe/Berlin, whose offset depends on the day


def parse_clock(cell: str, time_zone: str) -> Clock:
    """Raises ValueError, with words for the user, for text that is no time or is in a zone that is not known."""
    # dateutil is slow, so it sees each minute of the day once.
    hour, _, rest = cell.partition(":")
    seconds = rest[3:5] if re.match(r"\d\d:[0-5]\d", rest) else ""
    minute = _parse_minute(f"{hour}:{rest[:2]}:00{rest[5:]}" if seconds else cell, time_zone)
    return Clock(minute.seconds + int(seconds or 0), minute.in_utc, minute.place)


@lru_cache(maxsize=2**14)
def _parse_minute(cell: str, time_zone: str) -> Clock:
    text, place = unicodedata.normalize("NFKC", cell), ""
    if named := _PLACE.search(text):
        text, place = text[: named.start()], _known_place(named[1])
    # dateutil takes GMT+2 to be two hours behind, and the M of P.M. for a zone. Of an offset, keep only the number.
    text = _OFFSET.sub(r" \1", text.upper())
    text = re.sub(r"([AP])\.\s?M\.?", r"\1M", text).replace("(", " ").replace(")", "")

    def offset(abbreviation: str | None, seconds: int | None) -> int | None:
        return _offsets(time_zone)[abbreviation] if abbreviation and seconds is None else seconds

    try:
        moment = parser.parse(text, default=_MIDNIGHT, tzinfos=offset)
        from_utc = moment.utcoffset()
    except KeyError as zone:
        message = f"is in the zone {zone.args[0]}, which is not known; set `time_zone` to a place that uses it"
        raise ValueError(message) from None
    except (ValueError, OverflowError):
        raise ValueError(NOT_A_DATE) from None
    if moment.date() != _MIDNIGHT.date():
        raise ValueError(NOT_A_DATE)
    since_midnight = moment.replace(tzinfo=None) - _MIDNIGHT - (from_utc or timedelta())
    return Clock(since_midnight.total_seconds(), from_utc is not None, place if from_utc is None else "")


def _known_place(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        raise ValueError(f"is in the zone {name}, which is not known; give its offset, as in 17:18 +0200") from None


@cache
def _offsets(time_zone: str) -> dict[str, int]:
    """In seconds, by abbreviation. The stated zone's own win, as CST and IST each mean several."""
    seasons = (datetime(2024, month, 1, tzinfo=ZoneInfo(place)) for place in (*_PLACES, time_zone) for month in (1, 7))
    return _NOT_IN_ZONEINFO | {
        str(day.tzname()): round((day.utcoffset() or timedelta()).total_seconds()) for day in seasons
    }
