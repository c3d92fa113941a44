"""Ending an open-ended path: by repeating a stretch of it that finishes about where it began."""

import numpy as np

from pricing.chain.evaluator import CYCLE_ROOM
from pricing.market.schedule import Schedule
from pricing.solver.problem import Candidate

TRIES = 4


def close_cycle(best: Candidate, margin: int) -> Candidate:
    """The best of a few such endings. The last `margin` periods, bent by holding afterwards, are left out."""
    problem, prices = best.problem, best.schedule.prices
    length, season = len(prices), problem.market.season
    n = np.asarray(best.marginals.visits[: length - 1])
    n = n / (n.sum(axis=1, keepdims=True) + 1e-300) * problem.evaluator.chain.subscriber
    ends, cycles = np.arange(length - margin - 24, length - margin - 1), np.arange(2, CYCLE_ROOM + 1)
    cycles = cycles[(cycles % season == 0) & (cycles < ends[0] - problem.market.memory)]
    # A seam costs about the square of its mismatch, and a long cycle has fewer seams.
    size = (n * n).sum(axis=1)
    mismatch = size[ends, None] + size[None] - 2 * n[ends] @ n.T
    cost = np.take_along_axis(mismatch, ends[:, None] - cycles, axis=1) / cycles
    tried: set[int] = set()
    found = best
    for place in np.argsort(cost, axis=None, kind="stable")[:200]:
        end, cycle = int(ends[place // len(cycles)]), int(cycles[place % len(cycles)])
        schedule = Schedule(Schedule(prices[:end], end - cycle).first(length), length - cycle)
        if cycle not in tried and problem.rules.obeyed_by(schedule):
            tried.add(cycle)
            found = problem.better(found, schedule)
        if len(tried) == TRIES:
            break
    return found
