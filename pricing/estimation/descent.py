"""L-BFGS for a loss whose coordinates are about one standard error long."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

MAX_STEPS = 500


def minimise(loss: Callable[[Array], Array], size: int, tolerance: float) -> tuple[Array, Array]:
    """From zero, until no slope is above `tolerance`. Returns the point and its steepest slope."""
    import optax  # only while tracing, which a saved kernel skips

    search = optax.scale_by_backtracking_linesearch(max_backtracking_steps=40, increase_factor=10.0)
    solver = optax.lbfgs(scale_init_precond=False, linesearch=search)

    def improve(now: tuple[Any, ...]) -> tuple[Any, ...]:
        point, state, _, count = now
        height, slope = jax.value_and_grad(loss)(point)
        update, state = solver.update(slope, state, point, value=height, grad=slope, value_fn=loss)
        return point + update, state, jnp.abs(slope).max(), count + 1

    start: Any = jnp.zeros(size), solver.init(jnp.zeros(size)), jnp.inf, 0
    point, _, steepest, _ = lax.while_loop(lambda now: (now[2] > tolerance) & (now[3] < MAX_STEPS), improve, start)
    return point, steepest
