"""Exact values of schedules, and their derivatives.

A schedule's value is `households . alpha`, where alpha is each state's lifetime value under it:
alpha_t = margin_t + discount * P_t' alpha_{t+1}.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from pricing.chain.elimination import held_value
from pricing.chain.kernel import kernel
from pricing.chain.steps import backward, by_draw, forward, rows_of
from pricing.chain.tail import repeat_for_ever
from pricing.market.response import Chain, Course, course_features, margin, probabilities

GRADIENT_PRECISION = 1e-7
BLOCK = 32  # steps taken side by side, which is faster than one at a time and smaller than all at once
ESTIMATED = ("log_rate", "slope", "households", "discount", "fee", "cost")


def back_up(chain: Chain, p: Array, takings: Array, alpha: Array) -> Array:
    return takings + chain.discount[:, None] * backward(chain, p, alpha)


def repeating_value(chain: Chain, p: Array, takings: Array, cycle: Array) -> Array:
    """Alpha at the start of a cycle of the last `cycle` steps."""
    if len(p) == 1 and len(chain.hubs):
        return held_value(chain, p[0], takings[0])

    def step(alpha: Array, index: Array, source: Array) -> Array:
        row = 0 if len(p) == 1 else len(p) - 1 - index
        return back_up(chain, p[row], source * takings[row], alpha)

    return repeat_for_ever(chain, step, cycle, takings[0])


def cycle_value(chain: Chain, z: Array, cycle: Array) -> Array:
    """The same from features [steps, features, cases]."""
    p, takings = lax.map(lambda z: (probabilities(chain, z), margin(chain, z)), z)
    return repeating_value(chain, p, takings, cycle)


def repeats(z: Array) -> Array:
    """Whether each step's features equal the step before's, so that its probabilities can be kept."""
    return jnp.concatenate([jnp.zeros(1, bool), (z[1:] == z[:-1]).all(axis=(1, 2))])


def refreshed(chain: Chain, p: Array, z: Array, is_same: Array) -> Array:
    return lax.cond(is_same, lambda: p, lambda: probabilities(chain, z))


@kernel
def values(chain: Chain, course: Course, *, cycle_room: int) -> Array:
    """[draws, cases]. `cycle_room` is a bound on the cycle's length."""
    z = course_features(chain, course)
    is_same = repeats(z[::-1])[::-1]
    # Backing up the held prices' own value changes nothing, and most courses are padded with such steps.
    steps = len(z) - 1 - is_same[-2::-1].cumprod().sum() if cycle_room == 1 else len(z)

    def step(done: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        t = steps - 1 - done
        p = refreshed(chain, carry[1], z[t], is_same[t])
        return back_up(chain, p, margin(chain, z[t]), carry[0]), p

    final = cycle_value(chain, z[-cycle_room:], len(z) - course.loop)
    alpha, _ = lax.fori_loop(0, steps, step, (final, jnp.zeros((len(chain.dest), *final.shape))))
    return (chain.households[..., None] * by_draw(chain, alpha)).sum(axis=1)


def _in_blocks(function: Callable[..., tuple[Array, ...]], *by_step: Array) -> tuple[Array, ...]:
    """Apply a function of arrays [..., cases] to arrays [steps, ...]."""
    size = math.gcd(len(by_step[0]), BLOCK)

    def block(arrays: tuple[Array, ...]) -> tuple[Array, ...]:
        return tuple(jnp.moveaxis(x, -1, 0) for x in function(*(jnp.moveaxis(x, 0, -1) for x in arrays)))

    blocks = lax.map(block, tuple(x.reshape(-1, size, *x.shape[1:]) for x in by_step))
    return tuple(x.reshape(-1, *x.shape[2:]) for x in blocks)


class Trace(NamedTuple):
    alpha: Array  # [steps + 1, states]
    p: Array  # [steps, moves, states]
    visits: Array  # [steps, states] discounted households, over every pass through the step


def _trace(chain: Chain, z: Array, loop: Array, start: Array) -> Trace:
    """Of one schedule, with features [steps, features]."""
    steps = len(z)
    p, takings = (x[..., None] for x in _in_blocks(lambda z: (probabilities(chain, z), margin(chain, z)), z))

    def earlier(alpha: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        return back_up(chain, *now, alpha), alpha

    def onward(n: Array, t: Array) -> Array:
        return chain.discount[:, None] * forward(chain, p[t], n)

    first, later = lax.scan(earlier, repeating_value(chain, p, takings, steps - loop), (p, takings), reverse=True)
    reaching, visits = lax.scan(lambda n, t: (onward(n, t), n), start[:, None], jnp.arange(steps))

    def lap(n: Array, index: Array, source: Array) -> Array:
        return onward(n, loop + index) + source * (loop + index == steps - 1) * reaching

    def revisit(t: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        return onward(state[0], t), state[1].at[t].add(state[0])

    again = repeat_for_ever(chain, lap, steps - loop, reaching, GRADIENT_PRECISION)
    visits = lax.fori_loop(loop, steps, revisit, (again, visits))[1]
    return Trace(jnp.concatenate([first[None], later])[..., 0], p[..., 0], visits[..., 0])


class Marginals(NamedTuple):
    """One schedule's value, and what a small change at each step is worth, with the draws weighted."""

    values: Array  # [draws]
    alpha: Array  # [steps + 1, states]
    visits: Array  # [steps, states]
    features: Array  # [steps, features]
    slope: Array  # [steps, features] first derivative of the value
    bend: Array  # [steps, features] second derivative within the step, near today's prices
    price_slope: Array  # [memory + steps, prices]


@kernel
def marginals(chain: Chain, course: Course, weights: Array) -> Marginals:
    z, to_prices = jax.vjp(lambda c: course_features(chain, course._replace(prices=c))[..., 0], course.prices)
    alpha, p, visits = _trace(chain, z, course.loop, (weights[:, None] * chain.households).ravel())
    slopes = chain.slope.reshape(chain.dest.size, -1).T
    both = jnp.stack([slopes, slopes**2])

    def derivatives(z: Array, p: Array, later: Array, n: Array) -> tuple[Array, Array]:
        advantage = rows_of(later, chain.dest) - backward(chain, p, later)[None]
        of_logit = (p * advantage * (chain.discount[:, None] * n)[None]).reshape(chain.dest.size, -1)
        first, second = jnp.pad(both @ of_logit, ((0, 0), (0, len(z) - len(slopes)), (0, 0)))
        return first + jax.grad(lambda z: (n * margin(chain, z)).sum())(z), second

    slope, bend = _in_blocks(derivatives, z, p, alpha[1:], visits)
    of_draws = (chain.households * by_draw(chain, alpha[0])).sum(axis=1)
    return Marginals(of_draws, alpha, visits, z, slope, bend, to_prices(slope)[0][..., 0])


@kernel
def model_gradient(chain: Chain, course: Course) -> dict[str, Array]:
    """The derivative of one schedule's value by each of the chain's `ESTIMATED` arrays.

    With visits and alphas held still, one backup at each step has the same derivative as the whole value.
    """
    z = course_features(chain, course)[..., 0]
    alpha, _, visits = _trace(chain, z, course.loop, chain.households.ravel())

    def backups(estimated: dict[str, Any]) -> Array:
        varied = chain._replace(**estimated)
        backed_up = back_up(varied, probabilities(varied, z.T), margin(varied, z.T), alpha[1:].T)
        return (visits.T * backed_up).sum() + varied.households.ravel() @ alpha[0]

    return jax.grad(backups)({name: getattr(chain, name) for name in ESTIMATED})
