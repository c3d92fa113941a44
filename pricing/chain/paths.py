"""Many possible futures side by side: each with its own rates, and with whole households moving by chance."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax, ops

from pricing.chain.chance import in_turn, moved
from pricing.chain.kernel import kernel
from pricing.chain.moves import by_case, scaled
from pricing.chain.steps import forward
from pricing.chain.valuation import repeats
from pricing.market import response
from pricing.market.response import Array as AnyArray
from pricing.market.response import Chain, Course


class Ledger(NamedTuple):
    """The rows on which households and their moves are added up."""

    group: AnyArray  # [states]
    rate: AnyArray  # [moves, states] the `Flow` whose factor scales it
    counted: AnyArray  # the moves that are counted, as places in [moves, states]
    entry: AnyArray  # the row of each


class Luck(NamedTuple):
    by_chance: AnyArray  # [cases] false for an expected path
    start: AnyArray  # [states, cases] households, whole where they move by chance
    keys: AnyArray  # [steps, moves - 1, cases] random
    factors: AnyArray  # [steps, RATES, cases] None where rates do not move


@kernel
def paths(
    chain: Chain, drawn: Chain, course: Course, ledger: Ledger, luck: Luck, *, groups: int, entries: int
) -> tuple[Array, Array]:
    """Subscribers, revenue and recurring revenue [steps, 3, groups, cases], and the moves made [steps, entries, cases].

    `drawn` holds one draw of `chain`, or one for each case.
    """
    z, draws = response.course_features(chain, course), len(drawn.households)

    def chances(z: Array) -> Array:
        p = by_case(response.probabilities(drawn, z), draws)
        return in_turn(p) if luck.factors is None else p

    def step(carry: tuple[Array, ...], now: tuple[Array, ...]) -> tuple[tuple[Array, ...], tuple[Array, Array]]:
        (shown, n, p), (z, is_same, keys, factors) = carry, now
        p = lax.cond(is_same, lambda: p, lambda: chances(z))
        flows = moved(n, p if factors is None else in_turn(scaled(p, ledger.rate, factors)), keys, luck.by_chance)
        amounts = chain.subscriber[:, None], response.revenue(chain, z), response.recurring_revenue(chain, z)
        levels = jnp.stack([ops.segment_sum(shown * amount, ledger.group, groups) for amount in amounts])
        made = ops.segment_sum(flows.reshape(chain.dest.size, -1)[ledger.counted], ledger.entry, entries)
        n = forward(chain, flows, jnp.ones_like(n))
        return (n, n, p), (levels, made)

    today = jnp.broadcast_to(drawn.households.T, luck.start.shape)
    start: tuple[Array, ...] = today, luck.start, jnp.zeros_like(chances(z[0]))
    return lax.scan(step, start, (z, repeats(z), luck.keys, luck.factors))[1]
