"""What a file covers: its last day, who had begun before its first, and from when it holds those who left."""

import datetime as dt

import numpy as np

from pricing.errors import Fault, InputError
from pricing.history.calendar import Calendar, date_of, day_of
from pricing.history.counts import Cells

FAR = 40_000  # an end past this day, in 2079, stands for none
CROWD = 2.5  # times the usual number of starts
SURELY_MISSING = 7  # leavers expected where there are none, which chance explains once in a thousand


def long_silence(days: np.ndarray) -> float:
    """A number of days without a new row that would be out of keeping with these `days` that have some."""
    return max(62, 5 * np.quantile(np.diff(days, prepend=days[0]), 0.9))


def last_day(seen: np.ndarray, rows: np.ndarray, ends: np.ndarray, ending: np.ndarray) -> int:
    """The default `as_of`, from the `rows` on each day `seen`, and those `ending` on each of `ends`, in order."""
    # A few rows long after all the others are bookings or slips.
    is_stray = (np.diff(seen, prepend=seen[0]) > long_silence(seen)) & (np.cumsum(rows[::-1])[::-1] < 0.01 * rows.sum())
    last = int(seen[is_stray.argmax() - 1])
    is_late = (ends > last + 366) & (ends < FAR)
    if ends[-1] >= FAR and ending[is_late].sum() > 0.01 * ending.sum():
        found = f"rows start until {date_of(last)} but end until {date_of(ends[is_late][-1])}"
        raise InputError([Fault(("fit", "as_of"), f"is missing, and {found}; give the last day that the file covers")])
    return last


def opens_with_crowd(days: np.ndarray, starts: np.ndarray, window: int) -> bool:
    """Whether far more start in a file's first `window` days than in the next stretches of that length."""
    counts = np.bincount((days - days[0]) // window, starts)
    later = counts[1:][counts[1:] > 0][:6]
    return bool(len(later) and counts[0] >= 5 and counts[0] > CROWD * np.median(later))


def first_complete(
    cells: Cells, terms: np.ndarray, calendar: Calendar, opened: int | None, stated: dt.date | None
) -> tuple[int, list[str]]:
    """The first period that shows rates, with notes. An opening crowd has all come in by the day `opened`."""
    first, notes = 0, []
    if opened is not None:
        first = min(int(calendar.next_point(opened)), calendar.today // 2)
        notes.append("Many subscriptions start just as the file does. They are taken to have begun before it.")
    if stated and day_of(stated) > calendar.firsts[-1]:
        message = f"leaves no period to measure; give a date before {date_of(calendar.firsts[-1])}"
        raise InputError([Fault(("fit", "complete_from"), message)])
    if stated:
        return int(calendar.next_point(day_of(stated))), notes
    if (detected := _first_with_leavers(cells, terms)) > first:
        notes.append(
            f"The file seems to lack those who left before {date_of(calendar.firsts[detected])}, so rates are "
            "measured from then. If it is complete from another date, set `complete_from`."
        )
    return max(first, detected), notes


def _first_with_leavers(cells: Cells, terms: np.ndarray) -> int:
    """The first period with all its leavers, if a file has none in periods where its later rates imply many."""
    on = cells.where((cells.age > 0) & cells.to.any(axis=1))
    left = on.to[:, -1]
    if not left.any():
        return 0
    first = int(on.period[left > 0].min())
    # Rates are compared at like tenures, or a year's commitment would look like a year of missing rows.
    kind, is_later = on.age * 2 + (terms[on.plan] > 1), on.period > first
    rates = np.bincount(kind, left * is_later) / np.maximum(np.bincount(kind, on.households * is_later), 1)
    expected = np.bincount(on.period, on.households * rates[kind])
    if expected[:first].sum() < SURELY_MISSING:
        return 0
    return first + int(left[on.period == first].sum() < 0.8 * expected[first])
