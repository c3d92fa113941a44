"""Today's households in a fitted model: how many, for how long, and at which prices."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pricing.estimation.drawn import turning_points
from pricing.estimation.exposure import MOSTLY_ON_CYCLE, off_cycle
from pricing.estimation.moves import AGES
from pricing.history.counts import Cells, History

MOST_LEGACY = 2
RECENT = 12  # periods
NEGLIGIBLE = 0.005  # of a plan's subscribers, or of its price


def _bands(cells: Cells, term: int = 1) -> dict[int, float]:
    """On a longer term every period counts, since it says when the renewal comes."""
    ages = abs(cells.age)
    starts = np.unique([*AGES[(ages.min() < AGES) & (ages.max() > AGES)], ages.min(), ages.max()])
    starts = starts if term == 1 else np.arange(ages.min(), ages.max() + 1)
    counts = np.bincount(np.searchsorted(starts, ages, "right") - 1, cells.households, len(starts))
    needed = (counts > 0) | (np.roll(counts, 1) > 0)
    return dict(zip(starts[needed].tolist(), counts[needed].round(2).tolist(), strict=True))


def _renewals_spread(history: History, plan: int, cells: Cells) -> Cells:
    """Those whose renewal dates the history does not show, spread evenly over their term."""
    term = history.terms[plan]
    copies = np.where(off_cycle(history)[plan, cells.is_opening * 1] > MOSTLY_ON_CYCLE, term, 1)
    source = np.repeat(np.arange(len(copies)), copies)
    spread, copies = cells.where(source), copies[source]
    age = np.where(copies > 1, (spread.age - 1) // term * term + 1 + np.arange(len(source)) % term, spread.age)
    return spread._replace(age=age, households=spread.households / copies, revenue=spread.revenue / copies)


def _is_kept(history: History, plan: int, bill: float) -> bool:
    """Whether subscribers have lately been billed this again, although the plan cost something else."""
    cells, term = history.cells, history.terms[plan]
    due = (cells.plan == plan) & (cells.bill_before == bill) & ((cells.age - 1) % term == 0)
    due &= ~np.isclose(history.list_prices[cells.period - 1, cells.arm, plan], bill)
    due &= cells.period >= cells.period[due].max(initial=0) - term + 1
    return bool(cells.households[due] @ (cells.bill[due] == bill) > cells.households[due].sum() / 2)


def _share_paid(history: History, plan: int) -> dict[int, float]:
    """By tenure, where newcomers still get prices off the list: coupons and offers, which follow the plan's price."""
    cells, term = history.cells, history.terms[plan]
    cells = cells.where((cells.plan == plan) & (cells.age > 0) & (cells.period >= len(history.dates) - RECENT))
    off, tenure = np.isnan(cells.bill), (cells.age - 1) // term + 1
    is_new = tenure <= 3
    if (
        not is_new.any()
        or np.average(off, weights=cells.households * is_new) <= np.average(off, weights=cells.households) / 2
    ):
        return {}
    asked = np.nan_to_num(history.list_prices[cells.period, cells.arm, plan], nan=history.prices_today[plan])
    ages, band = np.unique(AGES[np.searchsorted(AGES, tenure, "right") - 1], return_inverse=True)
    shares = np.bincount(band, np.where(off, cells.revenue * term / asked, cells.households)) / np.bincount(
        band, cells.households
    )
    kept = turning_points(ages, shares, 2 * NEGLIGIBLE)
    return (
        dict(zip(ages[kept].tolist(), shares[kept].round(3).tolist(), strict=True))
        if abs(shares - 1).max() > NEGLIGIBLE
        else {}
    )


def _other_prices(
    history: History, plan: int, cells: Cells, off_list: np.ndarray
) -> Iterator[tuple[np.ndarray, float]]:
    """Who pays another price than the plan's, and what. The smaller groups are taken together at their mean."""
    today, least = history.prices_today[plan], NEGLIGIBLE * cells.households.sum()
    older = [b for b in np.unique(cells.bill) if b > 0 and not np.isclose(b, today) and _is_kept(history, plan, b)]
    older.sort(key=lambda bill: -cells.households @ (cells.bill == bill))
    groups = [cells.bill == bill for bill in older[:MOST_LEGACY]]
    for group in [*groups, off_list | np.isin(cells.bill, older[MOST_LEGACY:])]:
        if (households := cells.households @ group) > least:
            price = cells.revenue @ group * history.terms[plan] / households
            if abs(price / today - 1) > NEGLIGIBLE:
                yield group, round(float(price), 4)


def subscribers(history: History, plan: int) -> dict[str, Any]:
    cells = history.today.where((history.today.plan == plan) & (history.today.age > 0))
    cells = _renewals_spread(history, plan, cells)
    term, on_list = int(history.terms[plan]), np.ones(len(cells.age), bool)
    written: dict[str, Any] = {"subscribers": float(cells.households.sum().round(2))}
    legacy = []
    if history.has_list_price[plan] and (shares := _share_paid(history, plan)):
        written["share_paid"] = shares
    off_list = np.isnan(cells.bill) & ("share_paid" not in written)
    for group, price in _other_prices(history, plan, cells, off_list) if history.has_list_price[plan] else ():
        on_list &= ~group
        count = float(np.floor(100 * cells.households @ group) / 100)
        legacy.append({"price": price, "subscribers": count, "by_tenure": _bands(cells.where(group), term)})
    if cells.households[on_list].sum() > 0:
        written["by_tenure"] = _bands(cells.where(on_list), term)
    return written | ({"legacy": legacy} if legacy else {})


def lapsed(history: History, plan: int) -> dict[str, Any]:
    cells = history.today.where((history.today.plan == plan) & (history.today.age < 0))
    count = float(cells.households.sum().round(2))
    return {"lapsed": count} | ({"by_time_away": _bands(cells)} if count else {})
