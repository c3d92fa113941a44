"""The optimiser that both stages of the model share."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

MAX_STEPS = 150
TOLERANCE = 0.01  # of a gain in log-likelihood


def minimise(loss: Callable[[jax.Array], jax.Array], size: int) -> jax.Array:
    """L-BFGS from zero. It backtracks within its one loop, so that the loss is compiled only once."""
    import optax  # only while tracing, which a saved kernel skips

    lbfgs, zero = optax.scale_by_lbfgs(memory_size=size), jnp.zeros(size)

    def step(carry: Any) -> Any:
        best, least, move, memory, _, steps = carry
        value, slope = jax.value_and_grad(loss)(tried := best + move)

        def advance() -> Any:
            ascent, learnt = lbfgs.update(slope, memory, tried)
            promise = slope @ ascent
            # The memory can point uphill where the loss is not convex.
            move = -jnp.sign(promise) * ascent / jnp.maximum(1, jnp.abs(ascent).max())
            return tried, value, move, learnt, jnp.abs(promise) + (least - value), steps + 1

        def retreat() -> Any:
            return best, least, move / 4, memory, 1e3 * jnp.abs(move).max(), steps + 1

        return jax.lax.cond((value < least) & jnp.isfinite(slope).all(), advance, retreat)

    start = (zero, jnp.inf, zero, lbfgs.init(zero), jnp.inf, 0)
    return jax.lax.while_loop(lambda carry: (carry[4] > TOLERANCE) & (carry[5] < MAX_STEPS), step, start)[0]
