"""A Dirichlet regression for one choice: whether to leave, to come back, or to switch plan.

In a reference state a household's chances of moving and staying are Dirichlet, with concentrations
`shape` and `shape / (odds * exp(effects . covariates))`. Every other state shifts the log-odds of that one
draw, so all of a household's history tells about it. The draw is integrated out over `NODES`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import log_sigmoid, log_softmax, logsumexp

from pricing.chain.kernel import kernel, on_device
from pricing.chain.steps import rows_of
from pricing.errors import ConvergenceError
from pricing.estimation.descent import minimise
from pricing.market.response import Array as AnyArray

NODES = np.arange(-16, 12) / 3  # logs of multipliers on the odds
SPREAD = (0.2, 1.5)  # of 1 / sqrt(shape); the nodes cannot hold a narrower one
USUAL_SPREAD, SPREAD_DOUBT = -2.0, 1.5  # its prior, on the logit scale between those limits
EFFECT_DOUBT, STATE_DOUBT = 1.0, 0.5
DRAWS, LATTICE = 34, (1, 21, 9)
TOLERANCE = 0.01  # on the gradient, in units of about one standard error
NUDGE = 1e-5


class Sample(NamedTuple):
    """Households and their spells. A cell is a plan and a number of periods on it, or away from it."""

    covariates: AnyArray  # [households, covariates]
    household: AnyArray  # [spells] rising
    first: AnyArray  # [spells] it stayed in each cell from this one
    last: AnyArray  # [spells] up to this one,
    moved: AnyArray  # [spells] where it made the move, or was last seen
    log_odds: AnyArray  # [cells] of all households together
    terms: AnyArray  # [cells, terms] ways in which a single household's may differ from those
    reference: AnyArray  # log-odds in the reference state


class Regression(NamedTuple):
    weights: np.ndarray  # effects, then the terms' weights, then the spread's logit
    errors: np.ndarray  # standard, of the effects

    @property
    def effects(self) -> np.ndarray:
        return self.weights[: len(self.errors)]

    @property
    def of_terms(self) -> np.ndarray:
        return self.weights[len(self.errors) : -1]

    @property
    def spread(self) -> float:
        """The coefficient of variation of the odds, among households with the same covariates."""
        return float(_spread(self.weights))


def _spread(weights: AnyArray) -> AnyArray:
    return SPREAD[0] + (SPREAD[1] - SPREAD[0]) / (1 + np.e ** -weights[-1])


def _log_joint(weights: Array, sample: Sample) -> Array:
    """[households, nodes]: of a household's having those odds, and the history that it had."""
    count, shape, own = sample.covariates.shape[1], _spread(weights) ** -2, sample.reference + NODES[None]
    of_staying = shape * jnp.exp(-sample.reference - sample.covariates @ weights[:count])
    prior = log_softmax(shape * log_sigmoid(own) + of_staying[:, None] * log_sigmoid(-own))
    logits = (sample.log_odds + sample.terms @ weights[count:-1])[:, None] + NODES[None]
    stays = jnp.cumsum(log_sigmoid(-logits), axis=0) - log_sigmoid(-logits)
    ends = jnp.concatenate([stays, stays + log_sigmoid(logits)])
    spells = rows_of(ends, sample.last + sample.moved * len(stays)) - rows_of(stays, sample.first)
    return prior.at[sample.household].add(spells, indices_are_sorted=True, mode="promise_in_bounds")


def _loss(weights: Array, sample: Sample) -> Array:
    count = sample.covariates.shape[1]
    surprise = [weights[:count] / EFFECT_DOUBT, weights[count:-1] / STATE_DOUBT]
    surprise.append((weights[-1:] - USUAL_SPREAD) / SPREAD_DOUBT)
    return (jnp.concatenate(surprise) ** 2).sum() / 2 - logsumexp(_log_joint(weights, sample), axis=1).sum()


@kernel
def _gradient(weights: Array, sample: Sample) -> Array:
    return jax.grad(_loss)(weights, sample)


@kernel
def _minimise(start: Array, basis: Array, sample: Sample) -> tuple[Array, Array]:
    """Over `start + basis @ x`."""
    x, steepness = minimise(lambda x: _loss(start + basis @ x, sample), len(start), TOLERANCE)
    return start + basis @ x, steepness


@kernel
def _quantiles(weights: Array, sample: Sample, levels: Array) -> Array:
    below = jax.nn.softmax(_log_joint(weights, sample)).cumsum(axis=1)
    return (below[:, None, :-1] < levels[None, :, None]).sum(axis=-1, dtype=jnp.int8)


def drawn_nodes(fit: Regression, sample: Sample, axis: int) -> np.ndarray:
    """[households, draws] from each one's posterior. Draws along different axes are as if independent."""
    return np.asarray(_quantiles(fit.weights, sample, (np.arange(DRAWS) * LATTICE[axis] % DRAWS + 0.5) / DRAWS))


def _root_covariance(weights: np.ndarray, sample: Sample) -> np.ndarray:
    """A square root of the inverse curvature."""
    here, *nudged = (_gradient(x, sample) for x in (weights, *(weights + NUDGE * np.eye(len(weights)))))
    curvature = (np.array(nudged) - here) / NUDGE
    sizes, directions = np.linalg.eigh((curvature + curvature.T) / 2)
    return directions / np.sqrt(np.maximum(np.abs(sizes), SPREAD_DOUBT**-2))


def regress(sample: Sample) -> Regression:
    count, start = sample.covariates.shape[1], np.zeros(sample.covariates.shape[1] + sample.terms.shape[1] + 1)
    sample = on_device(sample)
    weights, steepness = _minimise(start, _root_covariance(start, sample), sample)
    if not steepness < 100 * TOLERANCE:
        raise ConvergenceError("the covariates' effects did not settle; use fewer covariates")
    return Regression(
        np.asarray(weights), np.linalg.norm(_root_covariance(np.asarray(weights), sample)[:count], axis=1)
    )
