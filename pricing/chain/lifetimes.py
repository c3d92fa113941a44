"""Every state's value and chance of staying, for draws of a model or for households with odds of their own."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from pricing.chain.kernel import in_parallel, kernel
from pricing.chain.standing import CHURN, KINDS, Standing
from pricing.chain.steps import backward, rows_of
from pricing.chain.valuation import back_up, repeating_value
from pricing.errors import ConvergenceError
from pricing.market.model import STEP_ROUNDING, Market
from pricing.market.response import Array as AnyArray
from pricing.market.response import Chain, Course, course_features, margin, probabilities
from pricing.market.schedule import Schedule

USUAL_ODDS = np.ones((1, 1 + len(KINDS), 1))
BLOCK = 128  # households solved side by side: few enough to stay in cache
MOVES_IN_BLOCK = 2_000_000
MOVES_IN_PIECE = 1_000_000


class Future(NamedTuple):
    """One schedule's features [steps, features, 1]: those of the first `loop` periods, then a cycle's for ever."""

    opening: AnyArray  # padded
    loop: AnyArray
    cycle: AnyArray

    @classmethod
    def of(cls, market: Market, schedule: Schedule) -> "Future":
        rows, calendar, loop = market.timeline(len(schedule), schedule.repeat_from)
        prices = np.vstack([schedule.prices, market.today])[rows, :, None]
        z = course_features(market.chain(), Course(prices, calendar, loop))
        while loop and np.array_equal(z[loop - 1], z[-1]):
            z, loop = z[:-1], loop - 1
        return cls(np.resize(z, (loop + STEP_ROUNDING - loop % STEP_ROUNDING, *z.shape[1:])), np.int64(loop), z[loop:])


class Traits(NamedTuple):
    """How the households side by side in a kernel differ from the chain."""

    odds: AnyArray  # [blocks, kinds of move, cases] multipliers on the moves' weights
    kind: AnyArray  # [moves, states] each move's row of `odds`
    counted: AnyArray  # [moves, states] false where a move ends the reckoning


def _features(future: Future, period: Array) -> Array:
    repeated = future.cycle[(period - future.loop) % len(future.cycle)]
    return jnp.where(period < future.loop, future.opening[period], repeated)


def _chances(chain: Chain, traits: Traits, odds: Array, z: Array) -> Array:
    weights = probabilities(chain, z) * rows_of(odds, traits.kind)
    return weights * (1 / reduce(jnp.add, weights))[None] * traits.counted[..., None]


@kernel
def _values(chain: Chain, future: Future, traits: Traits, periods: Array, *, for_ever: bool) -> Array:
    def of_block(odds: Array) -> Array:
        def earlier(step: Array, alpha: Array) -> Array:
            z = _features(future, periods - 1 - step)
            return back_up(chain, _chances(chain, traits, odds, z), margin(chain, z), alpha)

        last = jnp.zeros((len(chain.discount), odds.shape[1]))
        if for_ever:
            p, takings = lax.map(lambda z: (_chances(chain, traits, odds, z), margin(chain, z) + last), future.cycle)
            last = repeating_value(chain, p, takings, jnp.array(len(p)))
        return lax.fori_loop(0, periods, earlier, last)

    return lax.map(of_block, traits.odds)


@kernel
def _survival(chain: Chain, future: Future, traits: Traits, periods: Array) -> Array:
    def of_block(odds: Array) -> Array:
        def earlier(step: Array, chance: Array) -> Array:
            return backward(chain, _chances(chain, traits, odds, _features(future, periods - 1 - step)), chance)

        return lax.fori_loop(0, periods, earlier, jnp.ones((len(chain.discount), odds.shape[1])))

    return lax.map(of_block, traits.odds)


class Lifetimes:
    """What lies ahead under one announced schedule, for `horizon` periods or for ever.

    `odds` is [blocks, kinds of move, cases], and answers are [blocks, states, cases].
    """

    def __init__(self, standing: Standing, schedule: Schedule, horizon: int | None) -> None:
        self.standing, self.horizon = standing, horizon
        self.future = Future.of(standing.market, schedule.shortest())

    def _traits(self, chain: Chain, odds: np.ndarray, until_leaving: bool) -> Traits:
        kind = np.tile(self.standing.kind, len(chain.households))
        return Traits(odds, kind, (kind != CHURN) | (not until_leaving))

    def values(self, chain: Chain, odds: np.ndarray = USUAL_ODDS, until_leaving: bool = False) -> np.ndarray:
        traits, periods = self._traits(chain, odds, until_leaving), np.int64(self.horizon or self.future.loop)
        found = np.asarray(_values(chain, self.future, traits, periods, for_ever=not self.horizon))
        if not np.isfinite(found.sum()):
            raise ConvergenceError("lifetime values could not be computed; the discount may be too close to 1")
        return found

    def survival(self, chain: Chain, odds: np.ndarray, periods: int) -> np.ndarray:
        """The chance of not leaving in the next `periods` moves."""
        return np.asarray(_survival(chain, self.future, self._traits(chain, odds, True), np.int64(periods)))

    def in_pieces(self, multipliers: np.ndarray, job: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """Join the answers of `job(odds, rows)` for `multipliers` [rows, kinds], each [..., blocks, cases]."""
        size = self.standing.dest.size
        cases = int(np.clip(MOVES_IN_BLOCK // (size * len(self.future.cycle)), 1, BLOCK))
        blocks = max(MOVES_IN_PIECE // (size * cases), 1)

        def of_piece(start: int) -> np.ndarray:
            rows = np.minimum(start + np.arange(blocks * cases), len(multipliers) - 1).reshape(blocks, cases)
            odds = np.ones((blocks, USUAL_ODDS.shape[1], cases))
            odds[:, 1:] = multipliers[rows].transpose(0, 2, 1)
            found = job(odds, rows)
            return found.reshape(*found.shape[:-2], -1)[..., : len(multipliers) - start]

        return np.concatenate(in_parallel(of_piece, range(0, len(multipliers), blocks * cases)), axis=-1)
