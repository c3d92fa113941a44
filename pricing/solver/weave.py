"""From a schedule and some lanes to the trellis, and from its pointers back to a schedule."""

import numpy as np

from pricing.market.graph import Kind
from pricing.market.schedule import Schedule, differs
from pricing.solver.problem import NOISE, Candidate, Problem
from pricing.solver.size import trellis_shape
from pricing.solver.trellis import Guide, Limits, Pointers, back_up_lanes

FLOOR_PENALTY = 1e4  # times the problem's scale, for falling short by the whole floor


def weave(best: Candidate, lanes: np.ndarray, width: int) -> Schedule | None:
    """The best weave of `lanes` [lane, period, price] with the best schedule, if it promises a gain.

    Where that schedule ends in a cycle, the cycle and the way into it stay as they are.
    """
    problem, schedule, rules = best.problem, best.schedule, best.problem.rules
    is_held = schedule.cycle == 1
    changeable = slice(None if is_held else max(schedule.repeat_from - rules.gap, 0))
    paths = np.repeat(schedule.prices[None], width, axis=0)
    paths[1 : len(lanes) + 1, changeable] = lanes[:, changeable]

    course, rows, _ = problem.evaluator.course(paths, schedule.repeat_from, problem.steps)
    limits = _limits(problem, paths, rows[problem.market.memory :])
    ages, counts = trellis_shape(rules, problem.horizon)
    totals, pointers = back_up_lanes(
        problem.evaluator.device_chain,
        course,
        limits,
        _guide(best),
        problem.steps,
        ages=ages,
        counts=counts,
        held_cycle=problem.market.season if is_held else 0,
        has_floors=bool(problem.floor_periods),
    )
    if not totals.max() > best.weights @ best.values - limits.penalty * best.shortfall + NOISE * problem.scale:
        return None
    taken = _trace_back(totals, pointers, problem.steps, width)[: len(schedule)]
    return Schedule(paths[taken, np.arange(len(schedule))], schedule.repeat_from)


def _limits(problem: Problem, paths: np.ndarray, rows: np.ndarray) -> Limits:
    rules, steps = problem.rules, np.arange(len(rows))
    varies = differs(paths, paths[:1]).any(axis=(0, 1))
    may_start = ~differs(paths[:, 0], rules.previous)[:, varies].any(axis=1)
    may_start[0] = True
    floors = rules.floors / np.c_[np.ones(len(steps)), problem.market.reporting_index(steps)]
    return Limits(
        most_up=rules.most_up,
        most_down=rules.most_down,
        gap=rules.gap,
        max_changes=rules.max_changes,
        previous=rules.previous,
        since=rules.since,
        may_start=may_start,
        # Past the last row a survivor may only follow that row's successor, which the guide's own lane does.
        is_open=rules.open(len(steps)) & ((steps < paths.shape[1]) | (rows != rows[steps - 1])),
        allowed=rules.allows_levels(paths).T[rows],
        floors=floors * (steps < problem.floor_periods)[:, None],
        penalty=FLOOR_PENALTY * problem.scale,
    )


def _guide(best: Candidate) -> Guide:
    found = best.marginals
    # A gate is open or shut, so its derivative says nothing.
    smooth = np.ones(found.slope.shape[1])
    smooth[np.flatnonzero(best.problem.evaluator.chain.signal_kind == Kind.DIFFERS)] = 0
    return Guide(best.weights, found.alpha, found.features, found.slope * smooth, found.bend * smooth)


def _trace_back(totals: np.ndarray, pointers: Pointers, steps: int, width: int) -> np.ndarray:
    """The lane of each step on the way to the best node."""
    free = len(totals) - 1
    age, node = map(int, np.unravel_index(totals.argmax(), totals.shape))
    taken = np.empty(steps, int)
    for t in reversed(range(steps)):
        taken[t] = node % width
        if age == free and not pointers.aged_in[t, node]:
            continue
        if age > 0:
            age -= 1
        else:
            age, node = free, max(node // width - 1, 0) * width + int(pointers.came_from[t, node])
    return taken
