"""How far ahead a search looks, and whether it fits in memory. No JAX, so that `check` can tell."""

import math

from pricing.errors import Fault, InputError
from pricing.market.model import STEP_ROUNDING
from pricing.market.rules import Rules

TAIL_WEIGHT = 0.04  # without a plan, periods are chosen one by one until the discount falls to this
OPEN_HORIZON = (160, 1216)
MAX_NUMBERS = 30_000_000  # in any one array of a search
MAX_WIDTH = 16  # lanes in a trellis


def horizon_of(rules: Rules, discount: float) -> int:
    """The periods whose prices are chosen one by one."""
    wiring = rules.market.wiring
    fitting = MAX_NUMBERS // (wiring.moves * len(wiring.states))
    periods = min(math.log(TAIL_WEIGHT, discount) + STEP_ROUNDING / 2, OPEN_HORIZON[1], fitting)
    return rules.plan or max(int(periods // STEP_ROUNDING) * STEP_ROUNDING, OPEN_HORIZON[0])


def steps_of(rules: Rules, horizon: int) -> int:
    """The periods until everything has settled and every floor has ended."""
    market = rules.market
    settled = max(horizon - 1 + market.memory, market.inflation_periods)
    return max(settled + market.season, rules.floor_periods(horizon))


def trellis_shape(rules: Rules, horizon: int) -> tuple[int, int]:
    """The ages, and the counts of changes, that it tells apart."""
    return min(rules.gap, horizon), rules.max_changes + 1 if rules.max_changes * rules.gap < horizon else 1


def numbers_needed(rules: Rules, horizon: int) -> int:
    """The largest array of a search on one draw."""
    wiring = rules.market.wiring
    return (
        wiring.moves
        * len(wiring.states)
        * max(steps_of(rules, horizon), math.prod(trellis_shape(rules, horizon)) * MAX_WIDTH)
    )


def refuse_if_too_large(rules: Rules, horizon: int) -> None:
    if (needed := numbers_needed(rules, horizon)) > MAX_NUMBERS:
        message = (
            f"the search is too large for memory: {needed:,} numbers at once, where {MAX_NUMBERS:,} fit; "
            "use fewer states, or a smaller plan_periods, min_gap or max_changes"
        )
        raise InputError([Fault(("optimize",), message)])
