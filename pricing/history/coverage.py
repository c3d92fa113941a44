"""What a file covers: its last day, who had begun before its first, and from when it holds those who left."""

import datetime as dt

import numpy as np

from pricing.errors import Fault, InputError
from pricing.history.calendar import Calendar
from pricing.history.counts import Cells
from pricing.inputs.days import date_of, day_of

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


def crowd_day(days: np.ndarray, starts: np.ndarray, window: int) -> int | None:
    """The file's first day, strays apart, if far more start within `window` days of it than in the stretches after."""
    first = np.searchsorted(np.cumsum(starts), 0.002 * starts.sum())
    counts = np.bincount((days[first:] - days[first]) // window, starts[first:])
    later = counts[1:][counts[1:] > 0][:6]
    return int(days[first]) if len(later) and counts[0] >= 5 and counts[0] > CROWD * np.median(later) else None


def first_complete(
    cells: Cells, terms: np.ndarray, calendar: Calendar, opens: np.ndarray, stated: dt.date | None
) -> tuple[int, list[str]]:
    """The first period that shows rates, with notes. Any opening crowd has come in by the days in `opens`."""
    first, notes = 0, []
    if opens.max() > calendar.firsts[0]:
        first = int(calendar.next_point(opens.max() - 1))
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
