"""Telling days on which orders failed to reach us from days on which customers did not order.

A day's usual volume u is the mean count of the same weekday over the eight weeks before. Its count c is taken to be
Poisson, with mean TRADING * u while the feed works and STALLED * u while it does not, so the day's evidence of a stall
is the log-likelihood ratio

    (TRADING - STALLED) * u - c * log(TRADING / STALLED).

Page's CUSUM adds this up from day to day, starting again whenever the sum falls to zero. Once the sum passes
log(ODDS), a stall is declared from the day on which the sum started; the same test, reversed, ends it. So one empty day
is a stall for a shop with 14 orders a day, and a week for one with two. A holiday looks the same, and is treated alike.
"""

import math
from bisect import bisect
from collections import deque
from collections.abc import Mapping, Sequence
from itertools import chain
from statistics import fmean, median
from typing import NamedTuple

TRADING, STALLED = 0.7, 0.2  # Both are well under 1, as real trade varies more than a Poisson count does.
ODDS = 1000
WEEKS = 8
EMPTY_DAYS_LEARNT = 14  # of each silence within a stall: enough for a thin trade to become usual, but not an outage


class Feed(NamedTuple):
    """What an account's daily counts say of its feed. Days are counted from 1970."""

    today: int
    clock: int  # the day to score as of: today, unless the feed has stalled
    missing: list[int]  # the days of every stall, in order

    @property
    def is_stalled(self) -> bool:
        return self.clock < self.today


def judge(counts: Mapping[int, int], today: int, quiet_days: int, scored_as_of: int = 0) -> Feed:
    """Find the stalls of an account's feed, and the day up to which it can be trusted.

    Args:
        counts: The number of purchases on each day that has any.
        today: A day that is not over, so that it can end a stall but not start one.
        quiet_days: The longest silence that is ever trusted, however little the shop sells.
        scored_as_of: The day of the last scoring. The clock does not go back from it when a stall comes to light.
    """
    counts = {day: count for day, count in counts.items() if day <= today}
    if not counts:
        return Feed(today, today, [])
    missing, stalled_on = _stalls(counts, today)
    # The orders of the day on which a stall began are good; stray ones that came once it was plain are no sign of life.
    last_good = max(day for day in counts if stalled_on is None or day <= stalled_on)
    if stalled_on is None and today <= last_good + quiet_days:
        return Feed(today, today, missing)
    missing = sorted({*missing, *range(last_good + quiet_days + 1, today + 1)})
    return Feed(today, max(last_good, min(scored_as_of, last_good + quiet_days, today - 1)), missing)


def may_hide_an_order(missing: Sequence[int], last_order: int, usual_gap: float, day: int) -> bool:
    """Whether a customer who seems overdue on `day` may have ordered during a stall, and not be due again yet.

    That is so if stalls took a quarter of a usual gap out of the two that followed their last order. Their silence then
    counts from the end of the stall, and they have a gap and a half to order in.
    """
    first, end = bisect(missing, last_order), bisect(missing, last_order + 2 * usual_gap)
    if end - first < usual_gap / 4:
        return False
    while end < len(missing) and missing[end] == missing[end - 1] + 1:
        end += 1
    return day - missing[end - 1] <= 1.5 * usual_gap


def _stalls(counts: Mapping[int, int], today: int) -> tuple[list[int], int | None]:
    """The days of every stall; and, if one is not over, the day on which it came to light."""
    usual, missing = _UsualVolume(), list[int]()
    stalled_on: int | None = None
    evidence, since = 0.0, min(counts)  # for a change of state, and the day on which it would have come
    for day in range(min(counts), today + 1):
        count, is_stalled = counts.get(day, 0), stalled_on is not None
        for_stall = (TRADING - STALLED) * usual.on(day) - count * math.log(TRADING / STALLED)
        if day == today:
            for_stall = min(for_stall, 0)
        evidence = max(0, evidence + (-for_stall if is_stalled else for_stall))
        if is_stalled:
            missing.append(day)
        if evidence > math.log(ODDS):
            missing = [d for d in missing if d < since] + ([] if is_stalled else [*range(since, day + 1)])
            stalled_on, evidence = None if is_stalled else day, 0
        if not evidence:
            since = day + 1
        usual.learn(day, count, is_stalled)
    return missing, stalled_on


class _UsualVolume:
    """Each weekday's recent counts. A lasting fall becomes usual in time; an unbroken silence never does."""

    def __init__(self) -> None:
        self.by_weekday = [deque[int](maxlen=WEEKS) for _ in range(7)]
        self.empty_days: list[int] = []

    def learn(self, day: int, count: int, is_stalled: bool) -> None:
        """Empty days are learnt from only once an order has ended them."""
        if not count:
            self.empty_days.append(day)
            return
        for empty in self.empty_days[-EMPTY_DAYS_LEARNT:] if is_stalled else self.empty_days:
            self.by_weekday[empty % 7].append(0)
        self.empty_days.clear()
        self.by_weekday[day % 7].append(count)

    def on(self, day: int) -> float:
        recent = self.by_weekday[day % 7]
        if not all(self.by_weekday):  # in the shop's first week
            return 0
        # A sale, or a monthly billing run, is not to be expected every week. Among one or two counts it cannot be told.
        typical = median(recent if len(recent) > 2 else chain.from_iterable(self.by_weekday))
        return fmean(min(count, 2 * typical + 1) for count in recent)
