"""Corrections to the process, learnt from what buyers did after earlier cut-offs.

No order comes if a buyer has stopped, or is active but slow. Each of those two chances has its log-odds shifted.
The first shift sees silence only through the process's own odds, so `stopped` cannot fall as silence grows.

`risk` is the chance of no order over the shop's horizon. `lapse` is the same chance over a window of the buyer's own,
two of their usual gaps long. That window always holds the day on which an order is due, so `lapse` does not swing
with the buyer's cycle, and it asks as much of a rare buyer as of a frequent one.
"""

import jax
import jax.numpy as jnp
import numpy as np

from pricing.chain.kernel import kernel
from pricing.risk.descent import Descent, minimise
from pricing.risk.paper import durations
from pricing.risk.process import Belief, Traced, believe
from pricing.tables.frames import Columns

STEADY = ("orders", "one order", "order value", "units", "mean gap", "fluctuation")
SIGNALS = ("stopped", *STEADY, "slow", "silence", "to longest", "to shortest", "overdue", "recent pace", "skipped")
STEPS = ("overdue", "skipped")
OF_STOPPED = 1 + len(STEADY)
# A correction's standard deviation before any data: per standard deviation of a signal, overall, and for the season.
SIGNAL_PRIOR, LEVEL_PRIOR, SEASON_PRIOR = 0.12, 0.1, 0.35
LAPSE_GAPS = 2
LAPSE_DAYS = (14, 3650)  # the least is so that a week's holiday is no lapse


def facts(rows: Columns, log_gap: np.ndarray) -> Columns:
    """What the signals need besides the process's statistics; times are in typical gaps."""
    unit, lasting = np.exp(log_gap), durations(rows)
    return {
        "value": rows["spent"] / rows["orders"],
        "stock": rows["units"] * rows["orders"] / rows["bought"],
        "fluctuation": np.nan_to_num(lasting["fluctuation"] / (lasting["mean_days_per_unit"] + 1e-9)),
        "longest": (rows["longest"] * rows["units"] + 1) / unit,
        "shortest": (rows["shortest"] * rows["units"] + 1) / unit,
        "recent": (rows["day"] - np.maximum(rows["three_back"], rows["first"])) / unit,
        "day": 1 / unit,
    }


def _signals(rows: Traced, belief: Belief, odds: jax.Array, horizon: jax.Array) -> jax.Array:
    gaps, silence, repeated = rows["gaps"], rows["silence"], rows["gaps"] > 0
    age, tempered = rows["span"] + gaps * rows["day"] / 2 + silence, 3 * jnp.arcsinh(odds / 3)
    ratios = {
        "orders": gaps + 1,
        "order value": 1 + rows["value"],
        "units": rows["stock"],
        "mean gap": jnp.where(repeated, (rows["span"] + rows["day"]) / gaps, 1),
        "silence": 1 + silence,
        "to longest": jnp.where(repeated, (silence + horizon) / rows["longest"], 1),
        "to shortest": jnp.where(repeated, (silence + horizon) / rows["shortest"], 1),
        "recent pace": (rows["recent"] + silence + 1) / (jnp.minimum(gaps, 3) + 1) * (gaps + 1) / (age + 1),
    }
    signals = {name: jnp.log(ratio) for name, ratio in ratios.items()}
    signals |= {"stopped": tempered[0], "slow": tempered[1], "one order": 1.0 * ~repeated}
    signals |= {"fluctuation": rows["fluctuation"], "overdue": 1.0 * (repeated & (silence >= rows["longest"]))}
    # A regular buyer who has skipped an order tends to come back a cycle later, which the horizon may not reach.
    missed, reach = (time[None] / jnp.exp(belief.centre) for time in (silence, silence + horizon))
    regular = belief.regular / (belief.regular.sum(0) + belief.casual)[None]
    signals["skipped"] = (regular * (missed > 1) * (missed < 2) * jnp.tanh(10 * (reach - 2))).sum(0)
    return jnp.stack([signals[name] for name in SIGNALS])


def _odds(belief: Belief, silence: jax.Array, window: jax.Array, for_good: jax.Array) -> jax.Array:
    """Two rows of log-odds: of having stopped, and, if not, of being too slow to order within the window."""
    active, slow, never = (belief.active(jnp.minimum(time, for_good)) for time in (silence, silence + window, for_good))
    absent, back = jnp.stack([belief.stopped + never, slow - never]), jnp.stack([active - never, active - slow])
    return jnp.log(jnp.maximum(absent, 1e-305) / jnp.maximum(back, 1e-305)).clip(-16, 16)


def _corrected(odds: jax.Array, signals: jax.Array, correction: jax.Array) -> jax.Array:
    """The two chances. Nothing is extrapolated beyond the signals that the correction was learnt on."""
    least, greatest, weights, level = correction[:-1, :1], correction[:-1, 1:2], correction[:-1, 2:], correction[-1, 2:]
    return jax.nn.sigmoid(odds + weights.T @ signals.clip(least, greatest) + level[:, None])


@kernel
def predict(rows: Traced, process: jax.Array, correction: jax.Array, days: jax.Array) -> Traced:
    """Each buyer's chances, and their gaps in days.

    Args:
        rows: the process's `statistics`, the `facts`, and `habit_days`, the mean gap that the buyer's record suggests.
        process: the purchase process's parameters.
        correction: a row for each signal and the level: its least and greatest value, and its two weights.
        days: the horizon, and the gap that counts as having stopped.
    """
    belief, silence, day = believe(process, rows), rows["silence"], rows["day"]
    horizon, for_good = days[:, None] * day[None]
    odds = _odds(belief, silence, horizon, for_good)
    signals = _signals(rows, belief, odds, horizon)
    stopped, slow = _corrected(odds, signals, correction)

    # The median among those who do come back, which must lie on the side of the horizon that `slow` gives it.
    never_back = belief.active(for_good) / belief.active(jnp.minimum(silence, for_good))
    median, end = belief.gap(silence, jnp.minimum((1 + never_back) / 2, 1 - 1e-6)), silence + horizon
    median = jnp.where(slow < 0.5, jnp.minimum(median, end - 1e-6 * day), jnp.maximum(median, end))

    # The process's median alone is too long to test after few orders, as it allows for buyers who take years.
    due_gap = belief.gap(0 * silence, jnp.full_like(silence, 0.5)) / day
    lapse_days = jnp.ceil(LAPSE_GAPS * jnp.minimum(due_gap, rows["habit_days"])).clip(*LAPSE_DAYS)
    window = lapse_days * day
    own_odds = _odds(belief, silence, window, for_good)
    # A signal that steps with silence would make a band flap, so here it stays off.
    smooth = np.array([name not in STEPS for name in SIGNALS])[:, None]
    own_signals = _signals(rows, belief, own_odds, window) * smooth
    _, slow_for_own = _corrected(own_odds, own_signals, correction)
    return {
        "risk": stopped + (1 - stopped) * slow,
        "stopped": stopped,
        "lapse": stopped + (1 - stopped) * slow_for_own,
        "lapse_days": lapse_days,
        "due_gap": due_gap,
        "next_gap": median / day,
        "odds": odds.T,
        "signals": signals.T,
    }


@kernel
def _fit_weights(design: jax.Array, free: jax.Array, odds: jax.Array, gone: jax.Array, weight: jax.Array) -> Descent:
    def loss(weights: jax.Array) -> jax.Array:
        against = jnp.exp(odds + (weights.reshape(free.shape) * free) @ design)
        # The odds of no order, when either of two things can prevent one.
        either = against[0] + against[1] + against[0] * against[1]
        return (weights**2).sum() / 2 + (weight * jnp.log(1 + jnp.where(gone, 1 / either, either))).sum()

    return minimise(loss, free.size)


def no_correction() -> np.ndarray:
    return np.zeros((len(SIGNALS) + 1, 4))


def fit_correction(examples: Columns, size: int) -> np.ndarray:
    """From the process's `odds` and `signals`, whether each was `gone`, its `weight`, and how like now its `season`."""
    signals, n = examples["signals"].T, len(examples["gone"])
    centre, spread = signals.mean(1), signals.std(1) + 0.1
    design = np.vstack([(signals - centre[:, None]) / spread[:, None], np.ones(n), examples["season"]])
    free = np.tile([*[SIGNAL_PRIOR] * len(SIGNALS), LEVEL_PRIOR, SEASON_PRIOR], (2, 1))
    free[0, OF_STOPPED : len(SIGNALS)] = 0
    design, odds, gone, weight = (
        np.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, size - n)])
        for x in (design, examples["odds"].T, examples["gone"], examples["weight"])
    )
    found = _fit_weights(design, free, odds, gone, weight).solution("correction").reshape(free.shape) * free
    weights = found[:, :-2] / spread[None]
    weights[0, 0] = max(weights[0, 0], -0.9)  # the process's odds may be tempered, but never turned round
    level = found[:, -2:].sum(1) - weights @ centre
    return np.vstack([np.column_stack([signals.min(1), signals.max(1), weights.T]), [0, 0, *level]])
