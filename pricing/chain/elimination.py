"""The value of holding one set of prices for ever, solved directly where the chain has few hubs.

Away from the hubs, households never return to a state that they have left. So one pass gives every state's
value in terms of the hubs' values, and a small system then gives those. It costs about one step for each hub.
"""

import jax.numpy as jnp
from jax import Array, lax

from pricing.chain.steps import rows_of
from pricing.market.response import Chain


def held_value(chain: Chain, p: Array, takings: Array) -> Array:
    """Alpha [states, cases] for the same `p` and `takings` in every period."""
    states, count = len(chain.hubs_last), len(chain.hubs)
    parts = len(takings) // states  # draws, and segments within them

    def side_by_side(x: Array) -> Array:
        """[..., parts x states, cases] as [states, ..., parts x cases]."""
        x = jnp.moveaxis(x.reshape(*x.shape[:-2], parts, states, -1), -2, 0)
        return x.reshape(*x.shape[:-2], -1)

    dest, weight, income = (
        chain.dest[:, :states].T,
        side_by_side(p * chain.discount[None, :, None]),
        side_by_side(takings),
    )

    # A row holds a state's value as a multiple of each hub's, and then a constant. The hubs' own equations
    # go in extra rows. A state's row is still zero when it is reached, so staying put is divided out.
    def substitute(place: Array, rows: Array) -> Array:
        state, is_hub = chain.hubs_last[place], place >= states - count
        row = (weight[state][:, None] * rows_of(rows, dest[state])).sum(axis=0).at[-1].add(income[state])
        staying = jnp.where(((dest[state] == state) & ~is_hub)[:, None], weight[state], 0).sum(axis=0)
        return rows.at[jnp.where(is_hub, place + count, state)].set(row / (1 - staying)[None])

    unit = jnp.eye(count, count + 1)[..., None]
    blank = jnp.zeros((states + count, count + 1, income.shape[-1]))
    rows = lax.fori_loop(0, states, substitute, blank.at[chain.hubs].add(unit))

    # Gauss-Jordan needs no pivoting here: discounting makes the system diagonally dominant.
    def eliminate(hub: Array, system: Array) -> Array:
        pivot = system[hub] / system[hub, hub][None]
        return (system - system[:, hub][:, None] * pivot[None]).at[hub].set(pivot)

    of_hubs = -lax.fori_loop(0, count, eliminate, rows[states:] - unit)[:, -1]
    alpha = rows[:states, -1] + (rows[:states, :-1] * of_hubs[None]).sum(axis=1)
    return jnp.moveaxis(alpha.reshape(states, parts, -1), 0, 1).reshape(takings.shape)
