"""The purchase process. After each order a buyer stops for good, or waits a gap and orders again.

A casual buyer's gaps are exponential, at a rate of their own (gamma across buyers). A regular buyer's are
log-normal, with a mean and spread of their own (normal-inverse-gamma), and stretch with the units last bought.
A few regular buyers are unlike the rest of the shop, such as a café that takes forty bags as often as a household
takes one. Their mean gap has a wide prior, so that their own record settles it.
Each kind has its beta chances of stopping, shifted after a first order. All of that integrates out.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pricing.chain.kernel import kernel
from pricing.risk.descent import Descent, minimise
from pricing.tables.frames import Columns

# The mean and standard deviation of each parameter's prior. Time is in typical gaps.
_LOGS = {
    "casual_stops": (0, 1),
    "regular_stops": (0, 1),
    "casual_stays": (1.8, 1.5),
    "regular_stays": (1.8, 1.5),
    "casual_first": (0, 1),
    "regular_first": (0, 1),
    "regular_odds": (0, 2),
    "rate_shape": (0.5, 1),
    "casual_gap": (0.3, 1.5),
    "gap_weight": (-0.5, 1.5),
    "variance_weight": (0.7, 1),
    "variance": (-1.8, 3),
    "unusual_odds": (-4, 1),
}
_PLAIN = {"regular_log_gap": (0, 1.5), "stretch": (0.5, 0.7)}  # the gap grows as the units bought, to this power
PRIOR, _DEVIATIONS = np.array(list((_LOGS | _PLAIN).values())).T
UNUSUAL_SPREAD = 2.0  # the standard deviation of an unusual buyer's mean log gap
MOST_GAPS = 511  # a longer history counts as this many of its kind
TINY = 1e-300
Traced = dict[str, Any]  # columns, within a kernel


def statistics(rows: Columns, log_gap: np.ndarray, log_units: float) -> Columns:
    """All that the process needs, measured from a typical gap and a typical number of units."""
    gaps, unit = rows["orders"] - 1, np.exp(log_gap)
    centred = rows["log_units"] - gaps * log_units
    sums = {
        "span": (rows["day"] - rows["first"] - gaps / 2) / unit,
        "g": rows["log_gap"] - gaps * log_gap,
        "gg": rows["log_gap2"] - log_gap * (2 * rows["log_gap"] - gaps * log_gap),
        "u": centred,
        "uu": rows["log_units2"] - log_units * (rows["log_units"] + centred),
        "gu": rows["log_both"] - log_units * rows["log_gap"] - log_gap * centred,
    }
    share = MOST_GAPS / np.maximum(gaps, MOST_GAPS)
    return {name: total * share for name, total in sums.items()} | {
        "gaps": np.minimum(gaps, MOST_GAPS).astype(np.int32),
        "silence": rows["silence"] / unit,
        "units": np.log(rows["units"]) - log_units,
    }


class Belief(NamedTuple):
    """About each buyer just after their last order.

    `stopped`, `casual` and `regular` are in proportion to chances. `regular`, `centre` and `width` have two rows: for a
    regular buyer of the usual sort, and for an unusual one.
    """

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
        odds = self.freedom * jnp.arcsinh((jnp.log(time + 1e-9)[None] - self.centre) / self.width)
        return jnp.exp(-self.shape * jnp.log1p(time / self.scale)), 1 / (1 + jnp.exp(jnp.minimum(odds, 300)))

    def active(self, silence: jax.Array) -> jax.Array:
        casual, regular = self.waiting(silence)
        return self.casual * casual + (self.regular * regular).sum(0) + TINY

    def gap(self, silence: jax.Array, longer: jax.Array) -> jax.Array:
        """Of the gaps that outlast `silence`, the share `longer` outlast this too: each kind's, blended."""
        _, regular = self.waiting(silence)
        if_casual = jnp.log(
            (self.scale + silence) * jnp.exp(jnp.minimum(-jnp.log(longer) / self.shape, 35)) - self.scale
        )
        if_regular = self.centre + self.width * jnp.sinh(jnp.log(1 / (longer[None] * regular) - 1) / self.freedom)
        share = self.regular * regular / self.active(silence)[None]
        return jnp.exp((share * jnp.minimum(if_regular, 20)).sum(0) + (1 - share.sum(0)) * if_casual)


def believe(parameters: jax.Array, rows: Traced) -> Belief:
    """The posterior for each row of `statistics`.

    A casual buyer's rate is Gamma(r, r * gap). A regular buyer's log gaps, less `stretch` times their log units, are
    normal with a variance v ~ InverseGamma(a0, a0 * variance) and a mean ~ Normal(m0, v / k0). After the buyer's gaps,
    the same families have the parameters (shape, scale) and (a, b, m, k).
    """
    positive, (m0, stretch) = jnp.exp(parameters[:-2]), parameters[-2:]
    stops, stays, shift = positive[:6].reshape(3, 2, 1)
    odds, r, gap, gap_weight, variance_weight, variance, unusual_odds = positive[6:]
    a0, gaps = 1 + variance_weight, rows["gaps"]
    k0 = jnp.stack([gap_weight, 1 / (1 / gap_weight + UNUSUAL_SPREAD**2 / variance)])[:, None]
    sort_odds = odds * jnp.stack([1, unusual_odds])[:, None] / (1 + unusual_odds)

    # The gamma and beta functions depend only on the number of gaps: they are running products, one for each kind.
    n = np.arange(MOST_GAPS + 1.0)[None]
    stop_odds = (stops * jnp.where(n > 0, 1, shift) / (stays + np.maximum(n - 1, 0)))[np.array([0, 1, 1])]
    half_step = a0 + n / 2 - 0.25 + 1 / (32 * a0 + 16 * n - 4)  # (Gamma(z + 1/2) / Gamma(z))^2, to 0.04%
    steps = jnp.log(jnp.vstack([r + n, jnp.sqrt(half_step * (k0 + n) / (k0 + n + 1) / (2 * np.pi))]) / (1 + stop_odds))
    by_gaps = jnp.vstack([steps.cumsum(1) - steps, stop_odds / (1 + stop_odds)]).T
    constant, stopping = by_gaps[gaps].T.reshape(2, 3, -1)

    # In a shop of identical buyers r, k0 and a0 grow huge. The forms below then subtract no two huge numbers.
    shape, scale = r + gaps, r * gap + rows["span"]
    if_casual = constant[0] - gaps * jnp.log(r * gap) - shape * jnp.log1p(rows["span"] / (r * gap))

    total = rows["g"] - stretch * rows["u"]
    squares = rows["gg"] - stretch * (2 * rows["gu"] - stretch * rows["uu"]) - m0 * (2 * total - gaps * m0)
    excess = (total - gaps * m0)[None]
    k, a = k0 + gaps[None], a0 + gaps[None] / 2
    m = m0 + excess / k
    b0, scatter = a0 * variance, jnp.maximum(squares[None] - excess**2 / k, 0) / 2
    b = b0 + scatter
    width = jnp.sqrt(b * (k + 1) / (a * k)) * 2 * a / (1.596 * (1 - 0.125 / a))
    if_regular = constant[1:] - (gaps / 2 * jnp.log(b0) + rows["g"])[None] - a * jnp.log1p(scatter / b0)

    logs = jnp.vstack([if_casual, if_regular + jnp.log(sort_odds)])
    top = jax.lax.stop_gradient(logs.max(0))
    kinds = jnp.exp(logs - top[None])
    stopped, going_on = (kinds * stopping).sum(0), kinds * (1 - stopping)
    centre = m + stretch * rows["units"][None]
    return Belief(top - jnp.log(1 + odds), stopped, going_on[0], going_on[1:], shape, scale, centre, width, 2 * a)


@kernel
def descend(rows: Traced, weight: jax.Array) -> Descent:
    """The search for the most probable parameters, as deviations from PRIOR."""

    def loss(deviations: jax.Array) -> jax.Array:
        belief = believe(PRIOR + deviations, rows)
        likelihood = belief.log_scale + jnp.log(belief.stopped + belief.active(rows["silence"]))
        return ((deviations / _DEVIATIONS) ** 2).sum() / 2 - (weight * likelihood).sum()

    return minimise(loss, len(PRIOR))


def fit_process(rows: Columns, weight: np.ndarray) -> np.ndarray:
    """The most probable parameters, given each row's `statistics` and its weight."""
    return PRIOR + descend(rows, weight).solution("purchase process")
