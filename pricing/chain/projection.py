"""Subscribers and money, period by period."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from pricing.chain.kernel import kernel
from pricing.chain.steps import by_draw, forward
from pricing.chain.valuation import refreshed, repeats
from pricing.market import response
from pricing.market.response import Array as AnyArray
from pricing.market.response import Chain, Course, course_features


class Totals(NamedTuple):
    """Each is [steps, draws, cases], in real terms and undiscounted."""

    subscribers: AnyArray
    recurring_revenue: AnyArray
    revenue: AnyArray
    margin: AnyArray


def per_household(chain: Chain, z: Array) -> Totals:
    money = response.recurring_revenue(chain, z), response.revenue(chain, z), response.margin(chain, z)
    return Totals(chain.subscriber[:, None], *money)


@kernel
def project(chain: Chain, course: Course) -> Totals:
    z = course_features(chain, course)

    def step(carry: tuple[Array, Array], now: tuple[Array, Array]) -> tuple[tuple[Array, Array], Totals]:
        n, p = carry[0], refreshed(chain, carry[1], *now)
        amounts = (by_draw(chain, n * amount) for amount in per_household(chain, now[0]))
        return (forward(chain, p, n), p), Totals(*(x.sum(axis=1) for x in amounts))

    start = jnp.repeat(chain.households.reshape(-1, 1), z.shape[-1], axis=1)
    return lax.scan(step, (start, jnp.zeros((len(chain.dest), *start.shape))), (z, repeats(z)))[1]
