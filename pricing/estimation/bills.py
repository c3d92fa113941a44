"""The price that subscribers weighed in each period, and the rise that it was.

One who leaves rather than pay a new price never shows it on a bill. So what a group faced is read from the next bill
of those in it who stayed.
"""

import numpy as np

from pricing.history.counts import Cells, History

FEATURES = ("own", "rise", "rise_to_come", "rise_past")


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, 1)


def prices_faced(history: History, cells: Cells) -> dict[str, np.ndarray]:
    """For subscribers' cells: their price as a share above today's, and its rise now, next period and last.

    Those who pay no list price are given the mean of those who do.
    """
    found = np.zeros((len(FEATURES), len(cells.plan)))
    for plan in np.flatnonzero(history.has_list_price).tolist():
        listed, others = ((cells.plan == plan) & (np.isnan(cells.bill) == side) for side in (False, True))
        if listed.any():
            found[:, listed] = _of_plan(history, plan, cells.where(listed))
            period, weight, count = cells.period[listed], cells.households[listed], len(history.dates)
            means = _share(
                np.array([np.bincount(period, x * weight, count) for x in found[:, listed]]),
                np.bincount(period, weight, count),
            )
            found[:, others] = means[:, cells.period[others]]
    return dict(zip(FEATURES, found, strict=True))


def _of_plan(history: History, plan: int, cells: Cells) -> list[np.ndarray]:
    term, asked = history.terms[plan], np.nan_to_num(history.list_prices[:, :, plan, None])
    points = np.unique([*cells.bill, *cells.bill_before[~np.isnan(cells.bill_before)]])
    rebilled = cells.where(~np.isnan(cells.bill_before) & ((cells.age - 1) % term == 0))
    moved = np.zeros((*asked.shape[:2], len(points), len(points)))  # [period, arm, bill, next bill]
    before, after = np.searchsorted(points, [rebilled.bill_before, rebilled.bill])
    np.add.at(moved, (rebilled.period - 1, rebilled.arm, before, after), rebilled.households)
    onward, backward = (_share(moved, moved.sum(axis=axis, keepdims=True)) for axis in (3, 2))

    is_asked = np.isclose(points, asked)
    is_asked[:-1] |= is_asked[1:] & ~is_asked[:-1].any(axis=2, keepdims=True)  # the price changed in mid-period
    faced = points + (onward * is_asked[:, :, None] * (points - points[:, None])).sum(axis=3)
    rise, to_come, past = np.maximum(faced / points - 1, 0), np.zeros(faced.shape), np.zeros(faced.shape)
    if term == 1:
        steps = np.maximum(faced[1:, :, None, :] / faced[:-1, :, :, None] - 1, 0)
        rise[1:] = np.where(backward[:-1].any(axis=2), (backward[:-1] * steps).sum(axis=2), rise[1:])
        to_come[:-1] = (onward[:-1] * rise[1:, :, None, :]).sum(axis=3)
        past[1:] = (backward[:-1] * rise[:-1, :, :, None]).sum(axis=2)
    at = cells.period, cells.arm, np.searchsorted(points, cells.bill)
    return [x[at] for x in (faced / history.prices_today[plan] - 1, rise, to_come, past)]
