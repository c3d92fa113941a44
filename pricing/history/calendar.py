"""Periods, and where each day falls among them. A day is a number, counted from 1970."""

import numpy as np

from pricing.history.config import Period

MONTHS = {"month": 1, "quarter": 3, "year": 12}


class Calendar:
    """States are read at `points`: each period's first day, and then `as_of`, whose index is `today`."""

    def __init__(self, period: Period, first_day: int, as_of: int) -> None:
        self.period, self.as_of = period, as_of
        days = np.arange(first_day - 366, as_of + 1)
        firsts = days[self._phase(days) == 0]
        self.firsts = firsts[np.searchsorted(firsts, first_day, "right") - 1 :]
        self.points = np.append(self.firsts, as_of)
        self.today = len(self.firsts)

    def _phase(self, days: np.ndarray) -> np.ndarray:
        """How far into its period each day is, as if all months had 31 days."""
        if self.period == "week":
            return (days + 3) % 7
        months = days.astype("datetime64[D]").astype("datetime64[M]")
        return months.astype(int) % MONTHS[self.period] * 31 + days - months.astype("datetime64[D]").astype(int)

    def holding(self, days: np.ndarray | int) -> np.ndarray:
        """The period that holds each day; -1 before the first."""
        return np.searchsorted(self.firsts, days, "right") - 1

    def next_point(self, days: np.ndarray | int) -> np.ndarray:
        """The first point on or after each day."""
        return np.searchsorted(self.points, days)

    def is_due(self, days: np.ndarray) -> np.ndarray:
        """Whether a bill that recurs from each day has fallen since the last period's first day."""
        phase, tomorrow = self._phase(days), self._phase(np.array([self.as_of + 1]))[0]
        return (phase > 0) & ((phase < tomorrow) | (tomorrow == 0))
