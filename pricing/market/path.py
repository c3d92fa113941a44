"""Households stepped forward in NumPy, for short looks that are not worth compiling a kernel."""

from collections.abc import Iterator

import numpy as np

from pricing.market import response
from pricing.market.model import Market
from pricing.market.response import Chain, Course


def step(chain: Chain, p: np.ndarray, households: np.ndarray) -> np.ndarray:
    return np.bincount(chain.dest.ravel(), (p * households).ravel(), len(households))


def walk(
    market: Market, chain: Chain, prices: np.ndarray, previous: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each period's households and the chances of their moves, at announced `prices` [period, price]."""
    past = np.tile(market.today if previous is None else previous, (market.memory, 1))
    z = response.course_features(chain, Course(np.vstack([past, prices])[..., None], market.calendar(len(prices)), 0))
    households = chain.households.ravel()
    for t in range(len(prices)):
        if t == 0 or (z[t] != z[t - 1]).any():
            p = response.probabilities(chain, z[t])[..., 0]
        yield households, p
        households = step(chain, p, households)


def households_ahead(market: Market, chain: Chain, periods: int) -> np.ndarray:
    """[period, state] at today's prices."""
    return np.array([households for households, _ in walk(market, chain, np.tile(market.today, (periods + 1, 1)))])
