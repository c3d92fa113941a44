"""The purchase process. After each order a buyer stops for good, or waits a gap and orders again.

A casual buyer's gaps are exponential, at a rate of their own (gamma across buyers). A regular buyer's are
log-normal, with a mean and spread of their own (normal-inverse-gamma), and stretch with the units last bought.
Each kind has its beta chances of stopping, shifted after a first order. All of that integrates out.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pricing.chain.kernel import kernel
from pricing.risk.descent import minimise
from pricing.tables.frames import Columns

# The mean and standard deviation of each parameter's prior. Time is in typical gaps; positive numbers are logs.
_PRIORS = {
    "regular": (0, 2),  # the odds of that kind
    **{f"{kind}_stops": (0, 1) for kind in ("casual", "regular")},
    **{f"{kind}_stays": (1.8, 1.5) for kind in ("casual", "regular")},
    **{f"{kind}_first": (0, 1) for kind in ("casual", "regular")},
    "rate_shape": (0.5, 1),
    "casual_gap": (0.3, 1.5),
    "regular_gap": (0, 1.5),
    "gap_weight": (-0.5, 1.5),
    "spread_weight": (0.7, 1),
    "spread": (-0.9, 1.5),
    "stretch": (0.5, 0.7),  # of the gap, with the units bought
}
_MEANS, _DEVIATIONS = np.array(list(_PRIORS.values())).T
TINY = 1e-300


def named(parameters: np.ndarray) -> dict[str, float]:
    return dict(zip(_PRIORS, parameters, strict=True))


def statistics(rows: Columns, log_gap: np.ndarray, log_units: float) -> Columns:
    """All that the process needs, measured from a typical gap and a typical number of units."""
    gaps, unit = rows["orders"] - 1, np.exp(log_gap)
    centred = rows["log_units"] - gaps * log_units
    return {
        "gaps": gaps,
        "span": (rows["day"] - rows["first"] - gaps / 2) / unit,
        "silence": rows["silence"] / unit,
        "units": np.log(rows["units"]) - log_units,
        "g": rows["log_gap"] - gaps * log_gap,
        "gg": rows["log_gap2"] - log_gap * (2 * rows["log_gap"] - gaps * log_gap),
        "u": centred,
        "uu": rows["log_units2"] - log_units * (rows["log_units"] + centred),
        "gu": rows["log_both"] - log_units * rows["log_gap"] - log_gap * centred,
    }


def _rising(start: jax.Array, steps: jax.Array) -> jax.Array:
    """log Gamma(start + steps) / Gamma(start) to 1e-5 by Stirling's series, at a fraction of XLA's cost."""

    def log_gamma(z: jax.Array) -> jax.Array:
        return (z + 2.5) * jnp.log(z + 3) - z + 1 / (12 * (z + 3)) - 1 / (360 * (z + 3) ** 3)

    end = start + steps
    return (
        log_gamma(end) - log_gamma(start) - jnp.log(end * (end + 1) * (end + 2) / (start * (start + 1) * (start + 2)))
    )


class Belief(NamedTuple):
    """About each buyer just after their last order. The three weights are in proportion to chances."""

    log_scale: jax.Array  # which turns the weights into likelihoods
    stopped: jax.Array
    casual: jax.Array
    regular: jax.Array
    shape: jax.Array  # of a casual buyer's next gap, a Lomax
    scale: jax.Array
    centre: jax.Array  # of the logarithm of a regular buyer's, a Student's t
    width: jax.Array
    freedom: jax.Array

    def waiting(self, time: jax.Array) -> tuple[jax.Array, jax.Array]:
        """For each kind, the chance that a gap is longer than `time`."""
        # This form of the t distribution is exact for two degrees of freedom, has its tails, and can be inverted.
        odds = self.freedom * jnp.arcsinh((jnp.log(time + 1e-9) - self.centre) / self.width)
        return jnp.exp(-self.shape * jnp.log(1 + time / self.scale)), 1 / (1 + jnp.exp(jnp.minimum(odds, 300)))

    def active(self, silence: jax.Array) -> jax.Array:
        casual, regular = self.waiting(silence)
        return self.casual * casual + self.regular * regular + TINY

    def median_gap(self, silence: jax.Array) -> jax.Array:
        """Given that it is longer than `silence`: each kind's, blended by its chance."""
        _, regular = self.waiting(silence)
        if_casual = jnp.log((self.scale + silence) * 2 ** jnp.minimum(1 / self.shape, 50) - self.scale)
        if_regular = self.centre + self.width * jnp.sinh(jnp.log(2 / regular - 1) / self.freedom)
        share = self.regular * regular / self.active(silence)
        return jnp.exp(share * jnp.minimum(if_regular, 20) + (1 - share) * if_casual)


def believe(parameters: jax.Array, rows: Columns) -> Belief:
    p, gaps = dict(zip(_PRIORS, parameters, strict=True)), jnp.asarray(rows["gaps"])

    def stopping(kind: str) -> tuple[jax.Array, jax.Array]:
        """The log chance of having gone on so far, and the chance of stopping now."""
        stops, stays, later = jnp.exp(p[f"{kind}_stops"]), jnp.exp(p[f"{kind}_stays"]), jnp.maximum(gaps - 1, 0)
        first = stops / stays * jnp.exp(p[f"{kind}_first"])
        went_on = _rising(stays, later) - _rising(stops + stays, later) - jnp.log(1 + first)
        return jnp.where(gaps > 0, went_on, 0), jnp.where(
            gaps > 0, stops / (stops + stays + later), first / (1 + first)
        )

    r = jnp.exp(p["rate_shape"])
    alpha = r * jnp.exp(p["casual_gap"])
    shape, scale = r + gaps, alpha + rows["span"]
    if_casual = _rising(r, gaps) + r * jnp.log(alpha) - shape * jnp.log(scale)

    m0, k0, a0, stretch = p["regular_gap"], jnp.exp(p["gap_weight"]), 1 + jnp.exp(p["spread_weight"]), p["stretch"]
    b0, k, a = a0 * jnp.exp(2 * p["spread"]), k0 + gaps, a0 + gaps / 2
    m = (k0 * m0 + rows["g"] - stretch * rows["u"]) / k
    b = b0 + (rows["gg"] - 2 * stretch * rows["gu"] + stretch**2 * rows["uu"] + k0 * m0**2 - k * m**2) / 2
    if_regular = _rising(a0, gaps / 2) + a0 * jnp.log(b0) - a * jnp.log(b) + jnp.log(k0 / k) / 2
    if_regular += p["regular"] - gaps * np.log(2 * np.pi) / 2 - rows["g"]
    width = jnp.sqrt(b * (k + 1) / (a * k)) * 2 * a / (1.596 * (1 - 0.125 / a))

    (casual_on, casual_stops), (regular_on, regular_stops) = stopping("casual"), stopping("regular")
    top = jax.lax.stop_gradient(jnp.maximum(if_casual + casual_on, if_regular + regular_on))
    casual, regular = jnp.exp(if_casual + casual_on - top), jnp.exp(if_regular + regular_on - top)
    weights = (
        casual * casual_stops + regular * regular_stops,
        casual * (1 - casual_stops),
        regular * (1 - regular_stops),
    )
    log_scale = top - jnp.log(1 + jnp.exp(p["regular"]))
    return Belief(log_scale, *weights, shape, scale, m + stretch * rows["units"], width, 2 * a)


@kernel
def fit_process(rows: Columns, weight: jax.Array) -> jax.Array:
    """The most probable parameters."""

    def loss(deviations: jax.Array) -> jax.Array:
        belief = believe(_MEANS + deviations, rows)
        likelihood = belief.log_scale + jnp.log(belief.stopped + belief.active(rows["silence"]))
        return ((deviations / _DEVIATIONS) ** 2).sum() / 2 - (weight * likelihood).sum()

    return _MEANS + minimise(loss, len(_PRIORS))
