"""Trying every allowed schedule, where there are few enough.

Floors can leave only a few schedules standing, far apart, so that no small move leads from one to a better one.
"""

import itertools
import math

import numpy as np

from pricing.market.rules import Rules
from pricing.market.schedule import Schedule
from pricing.solver.neighbours import best_of, scored
from pricing.solver.problem import Candidate, Problem

MOST_SCHEDULES = 4096
MOST_COMBINATIONS = 64  # of one period's prices
MOST_CHECKED = 500_000  # prices checked against the rules at once, so that giving up is quick
MOST_WORK = 2e8  # moves valued, over all steps and schedules


def best_by_enumeration(problem: Problem) -> Candidate | None:
    """The best of all allowed schedules, or the nearest to the floors. None if there are too many to try."""
    most = min(MOST_SCHEDULES, MOST_WORK / (problem.evaluator.chain.dest.size * problem.steps))
    schedules = _allowed_schedules(problem.rules, most)
    if schedules is None:
        return None
    start = problem.start
    return problem.score(Schedule.held(schedules[best_of(problem, *scored(start, schedules))]))


def _allowed_schedules(rules: Rules, most: float) -> np.ndarray | None:
    """[schedule, period, price], floors aside. Every beginning of an allowed schedule is allowed too, if then held."""
    if rules.plan is None or rules.continuous:
        return None
    menus = [[low] if menu is None else menu for menu, low in zip(rules.menus, rules.lower, strict=True)]
    if math.prod(map(len, menus)) > MOST_COMBINATIONS:
        return None
    combinations = np.array(list(itertools.product(*menus)))
    schedules = np.empty((1, 0, len(menus)))
    for period in range(rules.plan):
        if len(schedules) * combinations.size * (period + 1) > MOST_CHECKED:
            return None
        beginnings = schedules.repeat(len(combinations), axis=0)
        longer = np.concatenate([beginnings, np.tile(combinations, (len(schedules), 1))[:, None]], axis=1)
        schedules = longer[rules.allows(longer, period)]
        if not 0 < len(schedules) <= most:
            return None
    return schedules
