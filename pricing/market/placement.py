"""How today's households are spread over tenure or time away."""

from collections.abc import Mapping

import numpy as np

from pricing.inputs.estimates import Value


def least(a: Value, b: Value) -> Value:
    return np.asarray(np.where(np.real(a) < np.real(b), a, b))[()]


def by_flow(total: Value, recent: list[Value], settled: list[Value]) -> list[Value]:
    """Share out a total: recent cohorts at their natural size where it allows, and the rest to the settled."""
    scale = least(1.0, total / (sum(recent) + sum(settled) + 1e-12))
    rest = (total - scale * sum(recent)) / len(settled)
    return [scale * cohort for cohort in recent] + [rest] * len(settled)


def by_bands(total: Value, bands: Mapping[int, float], states: int, cycle: int = 1) -> list[Value]:
    """Share out a total as stated. A band is spread evenly up to the next; the last `cycle` states repeat."""
    starts = np.array(list(bands))
    widths = np.diff(starts, append=starts[-1] + 1)
    steps = np.arange(starts[0] - 1, starts[-1])
    places = np.where(steps < states, steps, states - cycle + (steps - states) % cycle)
    weights = np.bincount(places, np.repeat(np.array(list(bands.values())) / widths, widths), states)
    return [total * share for share in weights / weights.sum()]
