"""A finite population, in which next period's households are a matter of chance (Badri and Tran, eq. 3.15).

The feedback policy keeps a library of plans, each a point on some schedule with its alpha. Every period it
moves to the plan that is worth most for the households actually there, among those that it may still follow.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pricing.chain.chance import whole_households
from pricing.inputs.numbers import MAX_PERIODS
from pricing.market import response
from pricing.market.schedule import Schedule
from pricing.solver import sweeps
from pricing.solver.neighbours import edits
from pricing.studies.context import Context
from pricing.studies.optimize.policy import solve_from
from pricing.studies.uncertainty.config import PopulationConfig

TAIL_WEIGHT = 0.005  # beyond this discount a run is valued as if it kept to its plan
SOLVED_POPULATIONS = 16
STREAM = 2


class Library:
    """Plans, numbered so that the first schedule's come first and in order."""

    def __init__(self, context: Context, schedules: Sequence[Schedule]) -> None:
        problem = context.problem
        # Where only the households matter, any plan may follow any other; otherwise only after the same prices.
        is_timeless = sweeps.applies(problem) and problem.is_open_ended
        traced = [context.evaluator.marginals(schedule, steps=problem.steps) for schedule in schedules]
        self.alpha: np.ndarray = np.concatenate([found.alpha[:-1] for found in traced])
        self.features: np.ndarray = np.concatenate([found.features for found in traced])
        self.following = np.arange(len(self.alpha)) + 1
        numbers: dict[object, int] = {}
        pasts: list[int] = []
        for schedule, found in zip(schedules, traced, strict=True):
            first, steps = len(pasts), len(found.features)
            loop = context.market.timeline(len(schedule), schedule.repeat_from, steps).loop
            self.following[first + steps - 1] = first + loop
            for t in range(steps):
                past = schedule.prices[:t].tobytes() if t <= schedule.repeat_from else first + t
                pasts.append(0 if is_timeless else numbers.setdefault(past, len(numbers)))
        self.past = np.array(pasts)

    def choose(self, households: np.ndarray, plans: np.ndarray) -> np.ndarray:
        """For `households` [runs, states] now following `plans`."""
        options = np.flatnonzero(np.isin(self.past, self.past[plans]))
        worth = np.where(self.past[options] == self.past[plans][:, None], households @ self.alpha[options].T, -np.inf)
        kept = (households * self.alpha[plans]).sum(axis=1)
        return np.where(worth.max(axis=1) > kept + 1e-12 * np.abs(kept), options[worth.argmax(axis=1)], plans)


@dataclass(frozen=True)
class Runs:
    values: np.ndarray
    switching_gains: np.ndarray  # their mean is the gain over the first plan, with far less noise than values have
    visited: np.ndarray  # [populations, states] of the first few runs


def simulate(context: Context, library: Library, start: np.ndarray, runs: int, reacts: bool) -> Runs:
    chain, generator = context.evaluator.chain, np.random.default_rng([context.seed, STREAM])
    discount, states = float(chain.discount[0]), len(start)
    periods = min(max(math.ceil(math.log(TAIL_WEIGHT, discount)), context.rules.plan or 0), MAX_PERIODS)
    n, plans = np.tile(start, (runs, 1)), np.zeros(runs, int)
    values, gains, visited = np.zeros(runs), np.zeros(runs), []
    # The last slot of a multinomial draw takes what rounding leaves, so the remainder goes there.
    arrival = (chain.dest.T[None, :, ::-1] + states * np.arange(runs)[:, None, None]).ravel()
    for t in range(periods):
        if reacts:
            chosen = library.choose(n, plans)
            gains += discount**t * (n * (library.alpha[chosen] - library.alpha[plans])).sum(axis=1)
            plans = chosen
        distinct, which = np.unique(plans, return_inverse=True)
        z = library.features[distinct].T
        values += discount**t * (n * response.margin(chain, z).T[which]).sum(axis=1)
        moved = generator.multinomial(n, response.probabilities(chain, z).T[which][..., ::-1])
        n = np.bincount(arrival, moved.ravel(), runs * states).astype(np.int64).reshape(runs, states)
        plans = library.following[plans]
        visited.append(n[: max(1000 // states, 1)].copy())
    return Runs(values + discount**periods * (n * library.alpha[plans]).sum(axis=1), gains, np.concatenate(visited))


def feedback_library(context: Context, visited: np.ndarray) -> Library:
    """The optimum, and schedules that could suit the populations `visited` under it."""
    problem, best = context.problem, context.optimum.schedule
    if sweeps.applies(problem) and problem.is_open_ended:
        distinct = np.unique(visited, axis=0)
        spread = distinct[np.unique(np.linspace(0, len(distinct) - 1, SOLVED_POPULATIONS).astype(int))]
        return Library(context, [best, *(solve_from(context, n.astype(float)).schedule for n in spread)])
    edited = (problem.admit(Schedule(prices, best.repeat_from)) for prices in edits(context.rules, best.prices))
    return Library(context, [best, *(found.schedule for found in edited if found and found.shortfall == 0)])


@dataclass(frozen=True)
class Population:
    households: int
    runs: int
    deterministic_value: float
    fixed_mean: float
    fixed_sd: float
    feedback_mean: float
    feedback_sd: float
    feedback_gain: float  # how far the deterministic value falls short of what reacting can expect
    feedback_gain_error: float  # its standard error


def finite_population(context: Context, config: PopulationConfig) -> Population:
    market = context.market
    scale = 1 if config.households is None else config.households / max(market.size, 1e-300)
    start = whole_households(market.households * scale).astype(np.int64)
    alone = Library(context, [context.optimum.schedule])
    fixed = simulate(context, alone, start, config.runs, reacts=False)
    feedback = simulate(context, feedback_library(context, fixed.visited), start, config.runs, reacts=True)
    return Population(
        households=round(market.size * scale),
        runs=config.runs,
        deterministic_value=float(start @ alone.alpha[0]),
        fixed_mean=float(fixed.values.mean()),
        fixed_sd=float(fixed.values.std(ddof=1)),
        feedback_mean=float(feedback.values.mean()),
        feedback_sd=float(feedback.values.std(ddof=1)),
        feedback_gain=float(feedback.switching_gains.mean()),
        feedback_gain_error=float(feedback.switching_gains.std(ddof=1) / math.sqrt(config.runs)),
    )
