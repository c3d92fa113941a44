"""Exact values of schedules, and their derivatives.

A schedule's value is `households . alpha`, where alpha is each state's lifetime value under it:
alpha_t = margin_t + discount * P_t' alpha_{t+1}.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from pricing.chain.kernel import kernel
from pricing.chain.steps import backward, by_draw, forward, rows_of
from pricing.chain.tail import repeat_for_ever
from pricing.market.response import Chain, Course, course_features, margin, probabilities

GRADIENT_PRECISION = 1e-7
ESTIMATED = ("log_rate", "slope", "households", "discount", "fee", "cost")


def back_up(chain: Chain, p: Array, takings: Array, alpha: Array) -> Array:
    return takings + chain.discount[:, None] * backward(chain, p, alpha)


def _cycle_value(chain: Chain, p: Array, takings: Array, cycle: Array) -> Array:
    """Alpha at the start of a cycle of the last `cycle` steps."""

    def step(alpha: Array, index: Array, source: Array) -> Array:
        row = 0 if len(p) == 1 else len(p) - 1 - index
        return back_up(chain, p[row], source * takings[row], alpha)

    return repeat_for_ever(chain, step, cycle, takings[0])


def cycle_value(chain: Chain, z: Array, cycle: Array) -> Array:
    """The same from features [steps, features, cases]."""
    return _cycle_value(chain, *lax.map(lambda z: (probabilities(chain, z), margin(chain, z)), z), cycle)


def repeats(z: Array) -> Array:
    """Whether each step's features equal the step before's, so that its probabilities can be kept."""
    return jnp.concatenate([jnp.zeros(1, bool), (z[1:] == z[:-1]).all(axis=(1, 2))])


def refreshed(chain: Chain, p: Array, z: Array, is_same: Array) -> Array:
    return lax.cond(is_same, lambda: p, lambda: probabilities(chain, z))


@kernel
def values(chain: Chain, course: Course, *, cycle_room: int) -> Array:
    """[draws, cases]. `cycle_room` is a bound on the cycle's length."""
    z = course_features(chain, course)

    def step(carry: tuple[Array, Array], now: tuple[Array, Array]) -> tuple[tuple[Array, Array], None]:
        p = refreshed(chain, carry[1], *now)
        return (back_up(chain, p, margin(chain, now[0]), carry[0]), p), None

    final = cycle_value(chain, z[-cycle_room:], len(z) - course.loop)
    start = final, jnp.zeros((len(chain.dest), *final.shape))
    (alpha, _), _ = lax.scan(step, start, (z, repeats(z[::-1])[::-1]), reverse=True)
    return (chain.households[..., None] * by_draw(chain, alpha)).sum(axis=1)


class Trace(NamedTuple):
    """One schedule, with its steps as the last axis."""

    alpha: Array  # [states, steps + 1]
    p: Array  # [moves, states, steps]
    visits: Array  # [states, steps] discounted households, over every pass through the step


def _trace(chain: Chain, z: Array, loop: Array, start: Array) -> Trace:
    """For features [features, steps]."""
    steps, all_p = z.shape[1], probabilities(chain, z)
    p, takings = (jnp.moveaxis(x, -1, 0)[..., None] for x in (all_p, margin(chain, z)))

    def earlier(alpha: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        return back_up(chain, *now, alpha), alpha

    def onward(n: Array, t: Array) -> Array:
        return chain.discount[:, None] * forward(chain, p[t], n)

    first, later = lax.scan(
        earlier, _cycle_value(chain, p, takings, steps - loop), (p, takings), reverse=True
    )
    reaching, visits = lax.scan(lambda n, t: (onward(n, t), n), start[:, None], jnp.arange(steps))

    def lap(n: Array, index: Array, source: Array) -> Array:
        return onward(n, loop + index) + source * (loop + index == steps - 1) * reaching

    def revisit(t: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        return onward(state[0], t), state[1].at[t].add(state[0])

    again = repeat_for_ever(chain, lap, steps - loop, reaching, GRADIENT_PRECISION)
    visits = lax.fori_loop(loop, steps, revisit, (again, visits))[1]
    return Trace(jnp.concatenate([first[None], later])[..., 0].T, all_p, visits[..., 0].T)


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
    z, to_prices = jax.vjp(
        lambda c: course_features(chain, course._replace(prices=c))[..., 0].T, course.prices
    )
    alpha, p, visits = _trace(chain, z, course.loop, (weights[:, None] * chain.households).ravel())
    advantage = rows_of(alpha[:, 1:], chain.dest) - backward(chain, p, alpha[:, 1:])[None]
    of_logit = (p * advantage * (chain.discount[:, None] * visits)[None]).reshape(-1, z.shape[1])
    slopes = chain.slope.reshape(len(of_logit), -1).T
    padding = ((0, len(z) - len(slopes)), (0, 0))
    slope = jnp.pad(slopes @ of_logit, padding) + jax.grad(lambda z: (visits * margin(chain, z)).sum())(z)
    return Marginals(
        values=(chain.households * by_draw(chain, alpha[:, 0])).sum(axis=1),
        alpha=alpha.T,
        visits=visits.T,
        features=z.T,
        slope=slope.T,
        bend=jnp.pad(slopes**2 @ of_logit, padding).T,
        price_slope=to_prices(slope)[0][..., 0],
    )


@kernel
def model_gradient(chain: Chain, course: Course) -> dict[str, Array]:
    """The derivative of one schedule's value by each of the chain's `ESTIMATED` arrays.

    With visits and alphas held still, one backup at each step has the same derivative as the whole value.
    """
    z = course_features(chain, course)[..., 0].T
    alpha, _, visits = _trace(chain, z, course.loop, chain.households.ravel())

    def backups(estimated: dict[str, Array]) -> Array:
        varied = chain._replace(**estimated)
        backed_up = back_up(varied, probabilities(varied, z), margin(varied, z), alpha[:, 1:])
        return (visits * backed_up).sum() + varied.households.ravel() @ alpha[:, 0]

    return jax.grad(backups)({name: getattr(chain, name) for name in ESTIMATED})
