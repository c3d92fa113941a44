"""Reasons to look twice at an optimum."""

from collections.abc import Iterator

import numpy as np

from pricing.inputs.numbers import MAX_PERIODS
from pricing.market.schedule import Schedule, differs
from pricing.solver.search import improve
from pricing.studies.context import Context
from pricing.studies.outlook import first_move

NEAR_FLOOR = 0.002
SAME_MOVE = 0.01  # continuous prices this close, in relative terms, are the same advice


def bounds_reached(context: Context) -> Iterator[tuple[str, str, float]]:
    """(price, "max" or "min", bound) where the value would go on rising past the bound."""
    rules, schedule = context.rules, context.optimum.schedule
    slope = np.asarray(context.problem.score(schedule).marginals.price_slope)
    for k in rules.movable:
        for side, bound, outward in (("max", rules.upper[k], 1), ("min", rules.lower[k], -1)):
            there = ~differs(schedule.prices[:, k], bound)
            # A price that only waits at today's level for its first rise does not rest on that level.
            waiting = not differs(bound, rules.previous[k]) and not there[-1] and (np.diff(there * 1) <= 0).all()
            if outward * slope[there, k].sum() > 0 and not waiting:
                yield context.market.prices[k], side, float(bound)


def longer_plan(context: Context) -> tuple[int, Schedule] | None:
    """A plan half as long again, and its optimum, if that opens with another move."""
    rules, market = context.config.rules, context.market
    if rules.plan_periods is None or not context.config.check_longer_plan:
        return None
    context.progress("Checking the first move against a longer plan")
    periods = min(rules.plan_periods + max(rules.plan_periods // 2, market.model.periods_a_year), MAX_PERIODS)
    longer = context.under(rules.model_copy(update={"plan_periods": periods}))
    if longer.rules.plan == context.rules.plan:
        return None
    found = improve(longer.problem, context.config.solver, [context.optimum.schedule], edit=False).schedule
    ours, theirs = (schedule.opening(market.today) for schedule in (context.optimum.schedule, found))
    if ours and theirs and len(ours) == len(theirs):
        return None if np.allclose(ours.prices, theirs.prices, rtol=SAME_MOVE, atol=0) else (periods, found)
    return (periods, found) if ours or theirs else None


def _waits(context: Context) -> Iterator[str]:
    """Where `min_gap` holds a price back because of a date that the config does not show."""
    rules, model = context.rules, context.market.model
    for k in rules.movable:
        name, wait = context.market.prices[k], int(rules.gap - rules.since[k])
        if wait > 0 and name not in (rules.config.last_changed or {}):
            yield (
                f"{name} last changed on {rules.last_changed[name]}, so min_gap allows no change of it before "
                f"{model.when(wait + model.notice)}."
            )


def caveats(
    context: Context, bounds: list[tuple[str, str, float]], longer: tuple[int, Schedule] | None
) -> Iterator[str]:
    market, optimum = context.market, context.optimum
    if not optimum.converged:
        yield "NOT CONVERGED: this is the best schedule so far, and a better one was still being found."
    for name, side, bound in bounds:
        further = "higher" if side == "max" else "lower"
        at = market.model.price(bound)
        yield f"{name} rests on its {side} of {at}: the model would go {further}, so the bound sets this price."
    yield from _waits(context)
    for name, (low, high) in market.graph.seen.items():
        path = optimum.schedule.prices[:, market.prices.index(name)]
        for side, furthest, edge in (("above", path.max(), high), ("below", path.min(), low)):
            if differs(furthest, furthest.clip(low, high)) and (furthest > high) == (side == "above"):
                yield (
                    f"{name} goes to {market.model.price(furthest)}, {abs(furthest / edge - 1):.0%} {side} any price "
                    "that the model was fitted on; the response there is extrapolated."
                )
    for rule, slack in context.floor_slack(optimum.schedule).items():
        if slack[-1] < NEAR_FLOOR and not context.rules.config.floor_periods:
            yield (
                f"{rule} is only just met in {market.model.when(len(slack) - 1)}, and is not enforced after that. "
                "Say how long it must hold with floor_periods."
            )
    if longer:
        move = first_move(market, market.charged(longer[1]))
        yield f"The first move depends on the plan's length. Planning {longer[0]} periods ahead, it is {move}."
    steps = np.sign(np.diff(optimum.schedule.first(3 * market.model.periods_a_year), axis=0))
    if optimum.schedule.cycle > 1 and context.rules.gap == 1 and (steps > 0).any() and (steps < 0).any():
        yield (
            "Prices swing: cheap to sign people up, then dear to collect. For advice you can act on, "
            "add rules such as min_gap and max_decrease, and a shock to the model."
        )
    if context.hold_value > optimum.score + context.noise:
        yield f"Holding today's prices is worth more, but breaks: {', '.join(context.broken(context.hold))}."
