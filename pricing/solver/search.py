"""Solving V*(n) = max n'c + discount * V*(P(c) n), within the rules.

Any schedule's value is linear in n, `n . alpha`, so V* is a maximum of linear functions and needs no grid over
n. The search improves a schedule by Bellman backups along its own path (`trellis`, or `sweeps` where only n
matters), by gradients on continuous prices (`polish`), and by exact edits (`neighbours`). Each proposal is
valued exactly before it is kept, so the value never falls and is always that of a rule-abiding schedule.

It stops when a whole round of these gains at most `tolerance`, as a share of the value; that gain is the
Bellman residual. The problem is not concave, so this shows that no backup helps, not that nothing could.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pricing.chain.kernel import in_parallel
from pricing.errors import Fault, InfeasibleError
from pricing.market.rules import FLOORS
from pricing.market.schedule import Schedule
from pricing.solver import sweeps
from pricing.solver.climb import Climb, Climber, editing, weaving
from pricing.solver.cycles import close_cycle
from pricing.solver.enumeration import best_by_enumeration
from pricing.solver.problem import Candidate, Problem
from pricing.solver.settings import SolverSettings

SUBSIDIES = (0.1, 0.4, 1.5)  # per subscriber, as shares of the average bill
FLOOR_RESTARTS = 4


@dataclass(frozen=True, eq=False)
class Solution:
    schedule: Schedule  # as announced
    score: float
    converged: bool
    residual: float
    moves: int


def solve(problem: Problem, settings: SolverSettings, starts: Sequence[Schedule] = (), seed: int = 0) -> Solution:
    """The best schedule found. It is at least as good as any of `starts` that obeys the rules."""
    climber, best = Climber(settings), _best_start(problem, starts)
    if not problem.rules.movable:
        return _solution(Climb(best, 0.0, 0), settings)
    if problem.floor_periods and (enumerated := best_by_enumeration(problem)):
        return _solution(Climb(best.or_better(enumerated), 0.0, 0), settings)
    if sweeps.applies(problem):
        sweeper = sweeps.Sweeper(problem)
        for path in sweeper.paths():
            swept = problem.admit(problem.fitted(path) if problem.rules.plan else path) or best
            problem.on_better(best := best.or_better(swept))
        if problem.is_open_ended:
            problem.on_better(best := best.or_better(close_cycle(swept, margin=0)))
        if problem.is_open_ended and sweeper.is_whole:
            return _solution(climber(best, [sweeper.back_up], [climber.polish]), settings)
        return _solution(_finish(climber, best), settings)

    origins = [best, *filter(None, map(problem.admit, _other_starts(problem, climber, seed)))]
    climbs = in_parallel(lambda origin: _finish(climber, origin, edit=bool(problem.floor_periods)), origins)
    top = climbs[0]
    for climb in climbs[1:]:
        top = climb if top.best.or_better(climb.best) is climb.best else top
    rivals = [climb.best.schedule.prices for climb in climbs if climb.best.gain_over(top.best) < -settings.tolerance]
    crossings = [partial(weaving, lambda _: np.stack(rivals[:8]))] if rivals else []
    last = climber(top.best, crossings, [editing])
    if last.best.gain_over(top.best) > settings.tolerance:
        last = _finish(climber, last.best)
    else:
        last = last._replace(residual=max(last.residual, top.residual))
    return _solution(last._replace(moves=last.moves + sum(climb.moves for climb in climbs)), settings)


def improve(problem: Problem, settings: SolverSettings, starts: Sequence[Schedule], edit: bool = True) -> Solution:
    """As `solve`, but only from the best of `starts`: for problems near one that is already solved."""
    if sweeps.applies(problem):
        return solve(problem, settings, starts)
    return _solution(_finish(Climber(settings), _best_start(problem, starts), edit), settings)


def _best_start(problem: Problem, starts: Sequence[Schedule]) -> Candidate:
    best = problem.start
    for start in starts:
        best = problem.better(best, problem.fitted(start))
        if start.cycle > 1 and start.repeat_from <= problem.horizon - start.cycle:
            best = problem.better(best, Schedule(start.first(problem.horizon), problem.horizon - start.cycle))
    return best


def _finish(climber: Climber, best: Candidate, edit: bool = True) -> Climb:
    problem, tiers = best.problem, climber.backups(best)
    climb = climber(best, *tiers, [editing] if edit and problem.rules.movable else [])
    if problem.is_open_ended and climb.best.schedule.cycle == 1:
        closed = close_cycle(climb.best, margin=problem.horizon // 8)
        if closed is not climb.best:
            last = climber(closed, *tiers[:2])
            return last._replace(moves=last.moves + climb.moves)
    return climb


def _other_starts(problem: Problem, climber: Climber, seed: int) -> Iterator[Schedule | None]:
    rules, horizon = problem.rules, problem.horizon
    # Climbing to the caps late and dropping back at the end lies beyond a valley from holding prices.
    harvest = np.where((np.arange(horizon) >= horizon // 3)[:, None], rules.upper, rules.previous)
    harvest[-rules.gap :] = rules.lower
    yield problem.fitted(Schedule.held(harvest))

    restarts = climber.settings.restarts
    if problem.floor_periods:
        # Paying the search for each subscriber makes it foresee a floor that it would meet too late.
        chain, restarts = problem.evaluator.chain, restarts + FLOOR_RESTARTS
        for subsidy in SUBSIDIES:
            cost = chain.cost - subsidy * problem.market.today.mean() * chain.recurring
            subsidised = Problem(rules, chain._replace(cost=cost)).start
            yield climber(subsidised, *climber.backups(subsidised)).best.schedule
    generator = np.random.default_rng(seed)
    for _ in range(restarts):
        levels = generator.uniform(rules.lower, rules.upper, (horizon, len(rules.lower)))
        stretch = generator.integers(1, max(horizon // 2, 2))
        yield problem.fitted(Schedule.held(np.repeat(levels, stretch, axis=0)[:horizon]))


def _solution(climb: Climb, settings: SolverSettings) -> Solution:
    best = climb.best
    if best.shortfall > 0:
        raise InfeasibleError(_missed_floors(best))
    return Solution(best.schedule, best.score, climb.residual <= settings.tolerance, climb.residual, climb.moves)


def _missed_floors(best: Candidate) -> Iterator[Fault]:
    problem = best.problem
    slack = problem.slack(best.schedule.prices[None], best.schedule.repeat_from).reshape(-1, problem.floor_periods)
    floors = [(rule, floor) for rule, floor in zip(FLOORS, problem.rules.floors, strict=True) if floor]
    for (rule, floor), above in zip(floors, slack, strict=True):
        if above.min() < -1e-12:
            worst = problem.market.model.when(int(above.argmin()))
            yield Fault(
                ("optimize", "rules", rule),
                f"no schedule found keeps to {floor:,.0f} for {problem.floor_periods} periods; the nearest falls to "
                f"{floor * (1 + above.min()):,.0f} in {worst}. "
                f"Lower {rule}, shorten floor_periods, or allow other prices",
            )
