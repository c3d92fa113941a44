"""Households stepped forward in NumPy, for short looks that are not worth compiling a kernel."""

from collections.abc import Iterator

import numpy as np

from pricing.market import response
from pricing.market.model import Market
from pricing.market.response import Chain, Course


def step(chain: Chain, p: np.ndarray, households: np.ndarray) -> np.ndarray:
    return np.bincount(chain.dest.ravel(), (p * households).ravel(), len(households))


def course_of(market: Market, prices: np.ndarray, previous: np.ndarray | None = None) -> Course:
    """Of announced `prices` [period, price], after `previous` ones (default: today's) had stood for a long time."""
    past = np.tile(market.today if previous is None else previous, (market.memory, 1))
    return Course(np.vstack([past, prices])[..., None], market.calendar(len(prices)), np.int64(0))


def walk(
    market: Market, chain: Chain, prices: np.ndarray, previous: np.ndarray | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each period's households and the chances of their moves, at announced `prices` [period, price]."""
    z = response.course_features(chain, course_of(market, prices, previous))
    households = chain.households.ravel()
    for t in range(len(prices)):
        if t == 0 or (z[t] != z[t - 1]).any():
            p = response.probabilities(chain, z[t])[..., 0]
        yield households, p
        households = step(chain, p, households)


def households_ahead(market: Market, chain: Chain, periods: int) -> np.ndarray:
    """[period, state] at today's prices."""
    return np.array([households for households, _ in walk(market, chain, np.tile(market.today, (periods + 1, 1)))])
