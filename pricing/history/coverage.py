"""What a file covers: its last day, who had begun before its first, and from when it holds those who left."""

import numpy as np

from pricing.errors import Fault, InputError
from pricing.history.calendar import date_of
from pricing.history.counts import Cells

CROWD = 2.5  # times the usual number of starts
SURELY_MISSING = 7  # leavers expected where there are none, which chance explains once in a thousand


def last_day(seen: np.ndarray, rows: np.ndarray, ends: np.ndarray, ending: np.ndarray, never: int) -> int:
    """The default `as_of`, from the `rows` on each day `seen`, and those `ending` on each of `ends`, in order."""
    gaps = np.diff(seen, prepend=seen[0])
    # A few rows long after all the others are bookings or slips.
    is_stray = (gaps > max(62, 5 * np.quantile(gaps, 0.9))) & (np.cumsum(rows[::-1])[::-1] < 0.01 * rows.sum())
    last = int(seen[is_stray.argmax() - 1])
    is_late = (ends > last + 366) & (ends < never)
    if ends[-1] >= never and ending[is_late].sum() > 0.01 * ending.sum():
        found = f"rows start until {date_of(last)} but end until {date_of(ends[is_late][-1])}"
        raise InputError([Fault(("fit", "as_of"), f"is missing, and {found}; give the last day that the file covers")])
    return last


def opens_with_crowd(days: np.ndarray, starts: np.ndarray, window: int) -> bool:
    """Whether far more start in a file's first `window` days than in the next stretches of that length."""
    counts = np.bincount((days - days[0]) // window, starts)
    later = counts[1:][counts[1:] > 0][:6]
    return bool(len(later) and counts[0] >= 5 and counts[0] > CROWD * np.median(later))


def first_with_leavers(cells: Cells, terms: np.ndarray) -> int:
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
