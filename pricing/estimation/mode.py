"""The posterior mode of a binomial logit regression, by L-BFGS in coordinates where its curvature is about one."""

import jax
import numpy as np
from jax import Array

from pricing.chain.kernel import kernel
from pricing.errors import ConvergenceError
from pricing.estimation.descent import minimise

TOLERANCE = 1e-3  # of the gradient, which here is about the distance to the mode in standard deviations


@kernel
def _climb(
    column: Array,
    value: Array,
    logit: Array,
    hits: Array,
    trials: Array,
    to_effects: Array,
    to_prior: Array,
    prior: Array,
) -> tuple[Array, Array]:
    def loss(step: Array) -> Array:
        moved = logit + (value * (to_effects @ step)[column]).sum(axis=1)
        misfit = trials * (jax.nn.softplus(moved) - jax.nn.softplus(logit)) - hits * (moved - logit)
        return misfit.sum() + 0.5 * ((prior + to_prior @ step) ** 2).sum()

    return minimise(loss, len(prior), TOLERANCE)


def _padded(array: np.ndarray, *shape: int) -> np.ndarray:
    return np.pad(array, [(0, want - have) for want, have in zip(shape, array.shape, strict=True)])


def _room(size: int, least: int, growth: int) -> int:
    """Sizes are rounded up, so that most fits share a compiled kernel."""
    return least if size <= least else _room(size, least * growth, growth)


def step_to_mode(
    column: np.ndarray,
    value: np.ndarray,
    outcomes: tuple[np.ndarray, np.ndarray, np.ndarray],
    to_effects: np.ndarray,
    to_prior: np.ndarray,
    prior: np.ndarray,
) -> np.ndarray:
    """The change in `prior`, the standard normal coordinates of the effects, that reaches the mode.

    Each row's design is `value` at `column`; `outcomes` are its logit now, its hits and its trials.
    """
    rows, width, size = _room(len(value), 4096, 4), _room(value.shape[1], 32, 2), _room(len(to_effects), 512, 2)
    step, slope = _climb(
        *(_padded(x, rows, width) for x in (column.astype(np.int32), value)),
        *(_padded(x, rows) for x in outcomes),
        *(_padded(x, size, size) for x in (to_effects, to_prior)),
        _padded(prior, size),
    )
    if not slope < 100 * TOLERANCE:
        raise ConvergenceError("the fit did not converge; try a longer `period`, or fewer plans")
    return to_prior @ np.asarray(step)[: len(prior)]
