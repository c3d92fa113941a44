"""The one forward step and the one backward step. Destinations were checked when the model was built."""

from functools import reduce

import jax.numpy as jnp
from jax import Array

from pricing.market.response import FEW_MOVES, Arrivals, Chain


def rows_of(values: Array, rows: Array) -> Array:
    return values.at[rows].get(mode="promise_in_bounds", wrap_negative_indices=False)


def forward(chain: Chain, p: Array, households: Array) -> Array:
    """Households [states, ...] a period later, where `p` is [moves, states, ...] and the rest broadcasts."""
    by_move = p.reshape(-1, *p.shape[2:])

    def arriving(rows: Arrivals) -> Array:
        move = jnp.maximum(rows.slot, 0) * p.shape[1] + rows.source
        exists = (rows.slot >= 0).reshape(*move.shape, *[1] * (p.ndim - 2))
        flows = (
            jnp.where(exists[i], rows_of(by_move, move[i]), 0) * rows_of(households, rows.source[i])
            for i in range(len(move))
        )
        return reduce(jnp.add, flows)

    crowded = arriving(chain.arrivals).at[chain.more_arrivals.dest]
    return crowded.add(arriving(chain.more_arrivals), mode="promise_in_bounds", wrap_negative_indices=False)


def backward(chain: Chain, p: Array, values: Array) -> Array:
    """What each state can expect of next period's `values` [states, cases]."""
    if len(p) > FEW_MOVES:
        return (p * rows_of(values, chain.dest)).sum(axis=0)
    return reduce(jnp.add, (chance * rows_of(values, dest) for chance, dest in zip(p, chain.dest, strict=True)))


def by_draw(chain: Chain, values: Array) -> Array:
    """[states, ...] as [draws, states of one draw, ...]."""
    return values.reshape(*chain.households.shape, *values.shape[1:])
