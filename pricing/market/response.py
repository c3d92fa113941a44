"""P(c): how households move, and what they bring in, at given prices.

A move's weight is `rate * exp(slope . signals)`, and its probability is its share of its state's weights.
These functions take NumPy and JAX arrays alike. The last axis, `cases`, holds price histories side by side.
"""

from functools import reduce
from typing import Any, NamedTuple

from pricing.market.graph import Kind

Array = Any
SAME_PRICE = 1e-9
FEW_MOVES = 16  # up to here a sum over moves is written out, which XLA fuses and runs much faster


class Arrivals(NamedTuple):
    """Moves listed by where they lead, a few to a row, because gathering is much faster than scattering."""

    slot: Array  # [width, rows] -1 where a row is not full
    source: Array  # [width, rows]
    dest: Array  # [rows]


class Chain(NamedTuple):
    """A model as arrays. Several draws of one model lie side by side along `states`, and never mix."""

    dest: Array  # [moves, states]
    arrivals: Arrivals  # each state's first few, one row a state
    more_arrivals: Arrivals  # the rest, for the few states that many moves lead to
    hubs: Array  # states of the first part of the first draw; see `find_hubs`
    hubs_last: Array
    log_rate: Array  # [moves, states]
    slope: Array  # [moves, states, signals]
    households: Array  # [draws, states of one draw]
    discount: Array  # [states]
    subscriber: Array  # [states] 1 or 0
    bill: Array  # [states] the feature that holds its price
    billed: Array  # [states] the share of that price collected this period
    recurring: Array  # [states] the same, spread over the periods that a bill covers
    fee: Array  # [states]
    cost: Array  # [states]
    fixed_prices: Array  # [fixed]
    tap_cells: Array  # [taps, width] rows of a flattened window, or of the fixed prices after it
    signal_kind: Array  # [price signals]
    signal_tap: Array  # [price signals]
    signal_base: Array  # [price signals]


def features(chain: Chain, window: Array, calendar: Array) -> Array:
    """All that a period depends on, as [features, cases]: signals, seasons, the cost index, real prices.

    `window` is [lags, prices, cases], newest first. `calendar` is [columns, cases]: the seasons, the real
    cost index, and the index of what people will pay.
    """
    xp = window.__array_namespace__()
    cases = window.shape[-1]
    fixed = xp.broadcast_to(chain.fixed_prices[:, None], (len(chain.fixed_prices), cases))
    taps = xp.min(xp.concatenate([window.reshape(-1, cases), fixed])[chain.tap_cells], axis=1)
    ratio = taps[chain.signal_tap] / taps[chain.signal_base]
    calendar = xp.broadcast_to(calendar, (len(calendar), cases))
    kind = chain.signal_kind[:, None]
    of_change = xp.where(kind == int(Kind.RISE), xp.maximum(ratio - 1, 0), xp.abs(ratio - 1) > SAME_PRICE)
    of_change = xp.where(kind == int(Kind.LOST_DISCOUNT), xp.maximum(1 - 1 / ratio, 0), of_change)
    signals = xp.where(kind == int(Kind.LEVEL), ratio / calendar[-1:] - 1, of_change)
    return xp.concatenate([signals, calendar[:-1], taps / calendar[-1:]])


class Course(NamedTuple):
    """Schedules side by side, laid out on one timeline. After its last step it goes on from `loop`."""

    prices: Array  # [memory + steps, prices, cases]
    calendar: Array  # [steps, columns]
    loop: Array


def course_features(chain: Chain, course: Course) -> Array:
    """[steps, features, cases]."""
    xp = course.prices.__array_namespace__()
    steps, (rows, count, cases) = len(course.calendar), course.prices.shape
    lagged = xp.arange(rows - steps, -1, -1)[:, None] + xp.arange(steps)[None]
    window = course.prices[lagged].transpose(0, 2, 1, 3).reshape(-1, count, steps * cases)
    z = features(chain, window, xp.repeat(course.calendar.T, cases, axis=1))
    return z.reshape(-1, steps, cases).transpose(1, 0, 2)


def probabilities(chain: Chain, z: Array) -> Array:
    """[moves, states, cases]. The largest logit is taken out first: a small remainder has a huge slope."""
    xp = z.__array_namespace__()
    logits = chain.log_rate[..., None] + chain.slope @ z[: chain.slope.shape[-1]]
    if len(logits) > FEW_MOVES:
        weights = xp.exp(logits - xp.max(logits, axis=0, keepdims=True))
        return weights / xp.sum(weights, axis=0, keepdims=True)
    weights = xp.exp(logits - reduce(xp.maximum, logits)[None])
    return weights * (1 / reduce(xp.add, weights))[None]


def revenue(chain: Chain, z: Array) -> Array:
    """What one household is billed, [states, cases]."""
    return z[chain.bill] * chain.billed[:, None]


def recurring_revenue(chain: Chain, z: Array) -> Array:
    """Its bill spread over the periods that it covers."""
    return z[chain.bill] * chain.recurring[:, None]


def margin(chain: Chain, z: Array) -> Array:
    """What it is billed, less fees and costs."""
    cost_index = z[chain.slope.shape[-1]][None]
    return revenue(chain, z) * (1 - chain.fee[:, None]) - chain.cost[:, None] * cost_index
