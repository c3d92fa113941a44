"""Gradient steps on continuous prices, with the dates of changes kept as they are."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from pricing.market.schedule import Schedule, differs, rows_at
from pricing.solver.problem import Candidate

MAX_STEPS = 400
PATIENCE = 5  # steps over which progress is judged
BLOCK = 96  # variables in one constrained solve, whose cost is cubic
NUDGE = 1e-6


class Levels:
    """A schedule's continuous prices as variables: one for each stretch between changes, or for each period."""

    def __init__(self, best: Candidate, by_period: bool) -> None:
        self.schedule, rules = best.schedule, best.problem.rules
        prices = self.schedule.prices
        self.variable = np.full(prices.shape, -1)
        starts = differs(prices, np.vstack([rules.previous, prices[:-1]])) | by_period
        for k in rules.continuous:
            stretch = np.cumsum(starts[:, k])
            if not by_period and not differs(prices[-1, k], prices[self.schedule.repeat_from, k]):
                stretch[stretch == stretch[-1]] = stretch[self.schedule.repeat_from]
            self.variable[:, k] = np.where(stretch > 0, stretch * prices.shape[1] + k, -1)
        self.cells = self.variable >= 0
        _, first, self.variable[self.cells] = np.unique(
            self.variable[self.cells], return_index=True, return_inverse=True
        )
        column = np.nonzero(self.cells)[1][first]
        self.start, self.lower, self.upper = (prices[self.cells][first], rules.lower[column], rules.upper[column])
        # Measured in these units, the value curves about equally in every variable.
        weight = np.asarray(best.marginals.visits).sum(axis=1)
        by_row = np.bincount(rows_at(np.arange(len(weight)), len(prices), self.schedule.repeat_from), weight)
        share = self.gathered(np.broadcast_to(by_row[:, None], prices.shape)) / max(weight.sum(), 1e-300)
        self.unit = self.start / np.sqrt(share + 1e-30)

    def gathered(self, by_cell: np.ndarray) -> np.ndarray:
        return np.bincount(self.variable[self.cells], by_cell[self.cells])

    def prices(self, x: np.ndarray) -> np.ndarray:
        return np.where(self.cells, x[..., self.variable], self.schedule.prices)

    def schedule_at(self, x: np.ndarray) -> Schedule:
        return Schedule(self.prices(x), self.schedule.repeat_from)


def polish(best: Candidate, tolerance: float) -> Candidate:
    problem, rules = best.problem, best.problem.rules
    if not rules.continuous:
        return best
    dated = {"min_gap", "max_changes", "change_periods", "change_months"} & set(rules.config.liftable())
    is_open = bool(rules.open(len(best.schedule)).all())
    has_kinks = problem.market.memory > 0
    levels = Levels(best, by_period=not dated and is_open and not has_kinks)
    if not len(levels.start):
        return best
    matrix, bound = _linear_rules(best, levels)
    if not len(bound) and not problem.floor_periods:
        return _within_bounds(best, levels, tolerance)
    for first in range(0, len(levels.start), BLOCK):
        best = _within_rules(best, levels, (matrix, bound), slice(first, first + BLOCK), tolerance)
    return best


def _slope(found: Candidate, levels: Levels) -> np.ndarray:
    return levels.gathered(np.asarray(found.marginals.price_slope)) * levels.unit / found.problem.scale


def _within_bounds(best: Candidate, levels: Levels, tolerance: float) -> Candidate:
    """Spectral projected gradient. Loading SciPy's optimisers takes longer than most of these solves."""
    problem = best.problem
    x, slope, length = levels.start, _slope(best, levels), 1.0
    recent = deque([best.score], PATIENCE + 1)
    records = deque([best.score], PATIENCE + 1)
    for _ in range(MAX_STEPS):
        moved = np.clip(x + length * slope * levels.unit, levels.lower, levels.upper)
        step = (moved - x) / levels.unit
        if slope @ step < 1e-14:
            break
        found = problem.score(levels.schedule_at(moved))
        if found.score < min(recent):
            length /= 4
            continue
        new_slope = _slope(found, levels)
        curvature = (slope - new_slope) @ step
        length = min(step @ step / curvature if curvature > 0 else np.inf, 10 * length)
        x, slope = moved, new_slope
        if found.score > best.score:
            best = found
            problem.on_better(best)
        recent.append(found.score)
        records.append(best.score)
        if len(records) > PATIENCE and records[-1] - records[0] < tolerance * problem.scale:
            break
    return best


def _pairs(best: Candidate) -> Iterator[tuple[tuple[int, int], float, tuple[int, int], float, float]]:
    """Rules as `a * price[cell] + b * price[other] + c >= 0`. Row -1 is before period 0."""
    rules, schedule = best.problem.rules, best.schedule
    steps = [(t - 1, t) for t in range(len(schedule))] + [(len(schedule) - 1, schedule.repeat_from)]
    for before, after in steps:
        for k in rules.continuous:
            if np.isfinite(rules.most_up):
                yield (before, k), rules.most_up, (after, k), -1.0, 0.0
            if rules.most_down > 0:
                yield (after, k), 1.0, (before, k), -rules.most_down, 0.0
        for rung in rules.ladder:
            yield (after, rung.above), 1.0, (after, rung.below), -1.0, -rung.step
            if rung.ratio > 1:
                yield (after, rung.above), 1.0, (after, rung.below), -rung.ratio, 0.0


def _linear_rules(best: Candidate, levels: Levels) -> tuple[np.ndarray, np.ndarray]:
    """`matrix @ x + bound >= 0`, leaving out what the ranges already ensure."""
    prices = np.vstack([best.schedule.prices, best.problem.rules.previous])
    variable = np.vstack([levels.variable, np.full(prices.shape[1], -1)])
    rows = set()
    for cell, a, other, b, c in _pairs(best):
        i, j = variable[cell], variable[other]
        if i != j:
            c += (a * prices[cell] if i < 0 else 0) + (b * prices[other] if j < 0 else 0)
            if c + (a * levels.lower[i] if i >= 0 else 0) + (b * levels.upper[j] if j >= 0 else 0) < 0:
                rows.add((i, a, j, b, c))
    matrix = np.zeros((len(rows), len(levels.start) + 1))
    for row, (i, a, j, b, _) in enumerate(sorted(rows)):
        matrix[row, i], matrix[row, j] = a, b
    return matrix[:, :-1], np.array([row[-1] for row in sorted(rows)])


def _within_rules(
    best: Candidate, levels: Levels, linear: tuple[np.ndarray, np.ndarray], block: slice, tolerance: float
) -> Candidate:
    from scipy.optimize import minimize

    problem, start, unit = best.problem, levels.start.copy(), levels.unit[block]
    start[levels.variable[levels.cells]] = best.schedule.prices[levels.cells]
    touched = linear[0][:, block].any(axis=1)
    matrix, room = linear[0][touched][:, block] * unit, (linear[0] @ start + linear[1])[touched]

    def whole(y: np.ndarray) -> np.ndarray:
        x = np.tile(start, (*y.shape[:-1], 1))
        x[..., block] += y * unit
        return np.clip(x, levels.lower, levels.upper)

    def loss(y: np.ndarray) -> tuple[float, np.ndarray]:
        found = problem.score(levels.schedule_at(whole(y)))
        return (best.score - found.score) / problem.scale, -_slope(found, levels)[block]

    def slack(y: np.ndarray) -> np.ndarray:
        return problem.slack(levels.prices(whole(y)), best.schedule.repeat_from)

    def slack_slope(y: np.ndarray) -> np.ndarray:
        nudge = NUDGE * np.where(whole(y)[block] * (1 + NUDGE) < levels.upper[block], 1, -1) * start[block] / unit
        found = slack(y + np.eye(-(-(len(y) + 1) // 16) * 16, len(y), -1) * nudge)
        return (found[1 : len(y) + 1] - found[0]).T / nudge

    constraints = [{"type": "ineq", "fun": lambda y: matrix @ y + room, "jac": lambda y: matrix}] * bool(len(room))
    if problem.floor_periods:
        # Periods that no price in the block can reach would make the margin impossible to keep.
        margin = 1e-9 * (np.abs(slack_slope(np.zeros(len(unit)))).max(axis=1) > 1e-6)
        constraints.append({"type": "ineq", "fun": lambda y: slack(y[None])[0] - margin + 1e-13, "jac": slack_slope})
    bounds = np.stack([levels.lower - start, levels.upper - start], axis=1)[block] / unit[:, None]
    options = {"ftol": min(tolerance * 1e-4, 1e-10), "maxiter": 100}
    result = minimize(loss, 0 * unit, jac=True, method="SLSQP", bounds=bounds, constraints=constraints, options=options)
    schedule = levels.schedule_at(whole(result.x))
    if schedule.cycle == 1 and not problem.rules.obeyed_by(schedule):
        return problem.better(best, problem.fitted(schedule))
    return problem.better(best, schedule)
