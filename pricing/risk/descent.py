"""The optimiser that both stages of the model share: L-BFGS on a negative log-posterior.

It has converged once the last step's gain, plus the gain that the quadratic model promises from the next, is within
TOLERANCE. Every other end is a failure, which `Descent.solution` raises.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pricing.errors import ConvergenceError

MAX_STEPS = 1000
TOLERANCE = 0.01  # of log-likelihood
SHORTEST_MOVE = 1e-9  # below which the line search gives up


class Descent(NamedTuple):
    """Where a search ended. A kernel cannot raise, so it returns this for its caller to judge."""

    point: jax.Array
    loss: jax.Array
    remaining: jax.Array  # the gain that may still be had
    steps: jax.Array

    def solution(self, name: str) -> np.ndarray:
        """The minimum.

        Raises:
            ConvergenceError: if the search did not reach it. `name` says what was being fitted.
        """
        if not np.isfinite(self.loss):
            cause = "its likelihood is not a finite number"
        elif self.remaining <= TOLERANCE:
            return np.asarray(self.point)
        elif self.steps >= MAX_STEPS:
            cause = f"it was still moving after {MAX_STEPS} steps"
        else:
            cause = "no step improves it, though it is not at its best"
        remedy = "look for impossible dates or quantities, or try `columns: {quantity: none}`"
        raise ConvergenceError(f"the churn model's {name} could not be fitted: {cause}; {remedy}")


class _Search(NamedTuple):
    best: Descent
    move: jax.Array  # to try next
    promise: jax.Array  # of that move
    memory: Any
    stalled: jax.Array


def minimise(loss: Callable[[jax.Array], jax.Array], size: int) -> Descent:
    """From zero. It backtracks within its one loop, so that the loss is compiled only once."""
    import optax  # only while tracing, which a saved kernel skips

    lbfgs = optax.scale_by_lbfgs(memory_size=3 * size)  # a long memory saves steps, which cost far more

    def step(search: _Search) -> _Search:
        best = search.best._replace(steps=search.best.steps + 1)
        tried = best.point + search.move
        value, slope = jax.value_and_grad(loss)(tried)

        def advance() -> _Search:
            ascent, memory = lbfgs.update(slope, search.memory, tried)
            promise = slope @ ascent
            # The memory can point uphill where the loss is not convex.
            move = -jnp.sign(promise) * ascent / jnp.maximum(1, jnp.abs(ascent).max())
            reached = Descent(tried, value, jnp.abs(promise) + (best.loss - value), best.steps)
            return _Search(reached, move, jnp.abs(promise), memory, search.stalled)

        def retreat() -> _Search:
            stalled = ~(jnp.abs(search.move).max() > SHORTEST_MOVE)
            # At the minimum itself, rounding can defeat every move; the promise is then next to nothing.
            remaining = jnp.where(stalled, search.promise, best.remaining)
            return search._replace(best=best._replace(remaining=remaining), move=search.move / 4, stalled=stalled)

        is_better = jnp.isfinite(value) & jnp.isfinite(slope).all() & (value <= best.loss)
        return jax.lax.cond(is_better, advance, retreat)

    def goes_on(search: _Search) -> jax.Array:
        return (search.best.remaining > TOLERANCE) & (search.best.steps < MAX_STEPS) & ~search.stalled

    zero, unknown = jnp.zeros(size), jnp.array(jnp.inf, float)
    start = _Search(
        Descent(zero, unknown, unknown, jnp.array(0, int)), zero, unknown, lbfgs.init(zero), jnp.array(False)
    )
    return jax.lax.while_loop(goes_on, step, start).best
