"""The benchmark policies, as announced schedules."""

from collections.abc import Sequence

import numpy as np

from pricing.chain.kernel import in_parallel
from pricing.errors import InfeasibleError
from pricing.market.rules import FLOORS, Rules
from pricing.market.rules_config import RulesConfig
from pricing.market.schedule import Schedule
from pricing.solver.problem import Problem
from pricing.solver.search import solve
from pricing.studies.compare.config import MYOPIC, SINGLE_CHANGE, STEADY_STATE, yearly_name
from pricing.studies.context import Context
from pricing.studies.discount import MAX_DISCOUNT

YEARS_OF_RISES = 5  # where the rules set no plan


def benchmarks(context: Context, yearly_rises: Sequence[float]) -> dict[str, Schedule]:
    single, steady = in_parallel(lambda policy: policy(context), [best_single_change, best_steady_state])
    yearly = {yearly_name(rise): yearly_rise(context, rise) for rise in yearly_rises}
    return {SINGLE_CHANGE: single, **yearly, MYOPIC: myopic(context), STEADY_STATE: steady}


def best_single_change(context: Context) -> Schedule:
    """The optimum when each price may change once. If that cannot meet the floors, it ignores them."""
    plan = context.config.rules.plan_periods or context.problem.horizon + context.market.model.notice
    once = {"max_changes": min(context.rules.max_changes, 1), "plan_periods": plan}
    rules = context.config.rules.model_copy(update=once)
    try:
        return context.under(rules).optimum.schedule
    except InfeasibleError:
        return context.under(rules.model_copy(update=dict.fromkeys(FLOORS))).optimum.schedule


def yearly_rise(context: Context, rise: float) -> Schedule:
    """Compounded yearly from the first date on which all prices may change; on the menu while it reaches."""
    rules, model = context.rules, context.market.model
    periods = np.arange(rules.plan or YEARS_OF_RISES * model.periods_a_year)
    ready = rules.open(len(periods)) & (periods + rules.since[rules.movable].min(initial=rules.gap) >= rules.gap)
    rises = np.maximum((periods - ready.argmax()) // model.periods_a_year + 1, 0)
    prices = np.tile(rules.previous, (len(periods), 1))
    for k in rules.movable:
        path = np.round(prices[:, k] * (1 + rise) ** rises, model.decimals).clip(min=10.0**-model.decimals)
        path = np.where((rules.lower[k] <= path) & (path <= rules.upper[k]), rules.snap(k, path), path)
        prices[:, k] = np.where(rises > 0, path, prices[:, k])
    return Schedule.held(prices)


def myopic(context: Context) -> Schedule:
    """The most takings in each period. People pay before they can leave, so that is the highest price allowed."""
    return context.problem.fitted(Schedule.held(context.rules.upper)) or context.hold


def best_steady_state(context: Context) -> Schedule:
    """A jump to the constant prices that earn most per period once the market has settled."""
    market, given = context.market, context.config.rules
    update = {"ladder": given.ladder, "ladder_gap": given.ladder_gap, "plan_periods": market.model.notice + 1}
    rules = Rules(market, context.config.prices, RulesConfig().model_copy(update=update))
    patient = market.chain()._replace(discount=np.full(len(market.states), MAX_DISCOUNT))
    settings = context.config.solver.model_copy(update={"tolerance": 1e-8})
    return solve(Problem(rules, patient), settings).schedule
