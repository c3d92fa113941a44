"""What a cycle of periods adds up to when it repeats for ever: the solution of x = b + Mx.

Plain iteration needs thousands of periods at a monthly discount. After a few dozen periods, though, only a
handful of slow modes of M are left, so a Krylov method (truncated GCR) over such spans needs about ten.
Where it stalls the span grows, which in the end converges because M contracts.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from pricing.market.response import Chain

PRECISION = 1e-11  # bound on the error, relative to the largest entry
HISTORY = 6
TRIES_PER_SPAN = 18
MAX_SPAN = 2**24


class _Search(NamedTuple):
    """Arrays are [cases, draws, states of one draw]: sums over states are quickest along the last axis."""

    x: Array
    residual: Array
    directions: Array
    images: Array
    tries: Array


def _dot(a: Array, b: Array) -> Array:
    return (a * b).sum(axis=-1, keepdims=True)


def repeat_for_ever(
    chain: Chain, step: Callable[[Array, Array, Array], Array], cycle: Array, like: Array, precision: float = PRECISION
) -> Array:
    """The fixed point, shaped `like` [states, cases], of `cycle` calls of `step(x, index, source)`.

    `step` is linear in x and adds its constant term times `source`. NaN marks a failure to converge.
    """
    discount = chain.discount.max()

    def by_state(x: Array) -> Array:
        return x.reshape(len(x), -1).T

    def search(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        x, span, _ = state
        enough = precision * jnp.maximum(1 - discount**span, 1e-3)

        def advance(x: Array, source: float) -> Array:
            weight = jnp.array(source)
            stepped = lax.fori_loop(0, span, lambda i, x: step(x, lax.rem(i, cycle), weight), by_state(x))
            return stepped.T.reshape(x.shape)

        def unfinished(now: _Search) -> Array:
            return (jnp.abs(now.residual).max(axis=-1) > enough * jnp.abs(now.x).max(axis=-1)).any()

        def improve(now: _Search) -> _Search:
            image = now.residual - advance(now.residual, 0.0)
            overlap = _dot(now.images, image[None])
            direction, image = now.residual - sum(overlap * now.directions), image - sum(overlap * now.images)
            scale = lax.rsqrt(_dot(image, image) + 1e-290)
            direction, image = direction * scale, image * scale
            length, slot = _dot(image, now.residual), now.tries % HISTORY
            history = now.directions.at[slot].set(direction), now.images.at[slot].set(image)
            return _Search(now.x + length * direction, now.residual - length * image, *history, now.tries + 1)

        empty = jnp.zeros((HISTORY, *x.shape))
        start = _Search(x, advance(x, 1.0) - x, empty, empty, jnp.array(0))
        end = lax.while_loop(lambda now: unfinished(now) & (now.tries < TRIES_PER_SPAN), improve, start)
        return end.x, 3 * span, unfinished(end)

    span = cycle * jnp.ceil(jnp.clip(0.3 / (1 - discount), 32, 128) / cycle).astype(cycle.dtype)
    start = jnp.zeros((like.shape[1], *chain.households.shape)), span, jnp.array(True)
    x, _, failed = lax.while_loop(lambda state: state[2] & (state[1] < MAX_SPAN), search, start)
    return by_state(jnp.where(failed, jnp.nan, x))
