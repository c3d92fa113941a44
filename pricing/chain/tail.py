"""What a cycle of periods adds up to when it repeats for ever: the solution of x = b + Mx.

Plain iteration needs thousands of periods at a monthly discount. After a few dozen periods, though, only a
handful of slow modes of M are left, so a Krylov method (truncated GCR) over such spans needs about ten.
"""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from pricing.market.response import Chain

PRECISION = 1e-11  # bound on the error, relative to the largest entry
HISTORY = 6
MAX_SPANS = 2000


def repeat_for_ever(
    chain: Chain,
    step: Callable[[Array, Array, Array], Array],
    cycle: Array,
    like: Array,
    precision: float = PRECISION,
) -> Array:
    """The fixed point, shaped `like` [states, cases], of `cycle` calls of `step(x, index, source)`.

    `step` is linear in x and adds its constant term times `source`. NaN marks a failure to converge.
    """
    discount = chain.discount.max()
    span = cycle * jnp.ceil(jnp.clip(0.3 / (1 - discount), 32, 256) / cycle).astype(cycle.dtype)
    enough = precision * jnp.maximum(1 - discount**span, 1e-3)

    # Sums over states are quickest along the last axis, so x is kept as [cases, draws, states of one draw].
    def by_state(x: Array) -> Array:
        return x.reshape(len(x), -1).T

    def advance(x: Array, source: Array) -> Array:
        stepped = lax.fori_loop(0, span, lambda i, x: step(x, lax.rem(i, cycle), source), by_state(x))
        return stepped.T.reshape(x.shape)

    def dot(a: Array, b: Array) -> Array:
        return (a * b).sum(axis=-1, keepdims=True)

    def unfinished(state: tuple[Array, ...]) -> Array:
        x, residual, *_ = state
        return (jnp.abs(residual).max(axis=-1) > enough * jnp.abs(x).max(axis=-1)).any()

    def improve(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, residual, directions, images, count = state
        image = residual - advance(residual, jnp.zeros(()))
        overlap = dot(images, image[None])
        direction, image = residual - sum(overlap * directions), image - sum(overlap * images)
        scale = lax.rsqrt(dot(image, image) + 1e-290)
        direction, image = direction * scale, image * scale
        length, slot = dot(image, residual), count % HISTORY
        history = directions.at[slot].set(direction), images.at[slot].set(image)
        return x + length * direction, residual - length * image, *history, count + 1

    zero = jnp.zeros((like.shape[1], *chain.households.shape))
    empty = jnp.zeros((HISTORY, *zero.shape))
    start = (zero, advance(zero, jnp.ones(())), empty, empty, jnp.array(0))
    state = lax.while_loop(lambda state: unfinished(state) & (state[-1] < MAX_SPANS), improve, start)
    return by_state(jnp.where(unfinished(state), jnp.nan, state[0]))
