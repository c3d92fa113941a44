"""One schedule for all the draws: the same solver, on their chains laid side by side."""

import numpy as np

from pricing.errors import Fault, InputError
from pricing.market.schedule import Schedule
from pricing.solver.problem import Objective, Problem
from pricing.solver.search import improve
from pricing.solver.size import MAX_NUMBERS, numbers_needed
from pricing.studies.context import Context
from pricing.studies.draws import Draws, Numbers
from pricing.studies.uncertainty.config import RobustConfig

STREAM = 1  # policies are scored on stream 0


def robust_schedule(context: Context, numbers: Numbers, config: RobustConfig) -> Schedule:
    most = MAX_NUMBERS // numbers_needed(context.rules, context.problem.horizon)
    if config.draws > most:
        message = f"{config.draws} draws of this model do not fit in memory; use at most {most}"
        raise InputError([Fault(("uncertainty", "robust", "draws"), message)])
    count = config.draws if numbers.is_uncertain else 1
    chain, settings = Draws(numbers, count, STREAM).chain(np.arange(count)), context.config.solver
    problem = Problem(context.rules, chain, horizon=context.problem.horizon)
    starts = [context.optimum.schedule, *context.policies.values()]
    if config.objective == "cvar":
        objective = Objective(config.tail, problem.evaluator.values_of([context.hold])[:, 0])
        problem = Problem(context.rules, chain, objective, context.problem.horizon)
        # Against holding prices no draw is the worst, so the way out of it is found from scaled-down optima.
        starts += [
            Schedule.held(context.market.today + share * (starts[0].prices - context.market.today))
            for share in (0.25, 0.5, 0.75)
        ]
    return context.checked(improve(problem, settings, starts)).schedule
