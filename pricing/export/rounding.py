"""Prices that can be billed: in whole units of the currency, and still within the rules."""

from collections.abc import Iterator

import numpy as np

from pricing.market.rules import Rules
from pricing.market.rules_config import PriceRange
from pricing.market.schedule import Schedule
from pricing.studies.context import Context

REACH = 25  # units by which a price may give way, as roundings add up along a run of capped changes


def billable(context: Context, schedule: Schedule) -> Schedule:
    """The nearest rounding, unless that breaks a rule which another keeps."""
    return min(_roundings(context, schedule), key=lambda rounded: len(context.broken(rounded)))


def _roundings(context: Context, schedule: Schedule) -> Iterator[Schedule]:
    scale, rules = 10**context.market.model.decimals, context.rules
    units = schedule.prices * scale
    nearest = Schedule(np.maximum(np.round(units), 1) / scale, schedule.repeat_from)
    yield nearest
    if context.broken(schedule) or not context.broken(nearest):
        return
    ranges = dict(rules.ranges)
    for k in rules.continuous:
        points = np.unique(np.round(units[:, k])[:, None] + np.arange(-REACH, REACH + 1)) / scale
        points = points[(rules.lower[k] <= points) & (points <= rules.upper[k])]
        if len(points):
            ranges[context.market.prices[k]] = PriceRange.model_construct(choices=points.tolist())
    in_units = Rules(context.market, ranges, rules.config)
    # A floor on subscribers wants prices rounded down, and one on revenue may want them rounded up.
    for wanted in (units, np.floor(units + 1e-6), np.ceil(units - 1e-6)):
        if (rows := in_units.follow(wanted / scale)) is not None:
            yield Schedule(np.round(rows * scale) / scale, schedule.repeat_from)
