"""Badri and Tran's experiment (section 3.2.1, Figure 5): never, current and former subscribers, of two incomes."""

import numpy as np

from pricing.studies.forecast.arima import total_ahead
from pricing.studies.forecast.config import RatesConfig
from pricing.studies.forecast.series import Series, ahead

HOUSEHOLDS, END = 10_000, 100
ORIGINS = (10, 20, 30, 50, 70, 90)
METHODS = ("ARIMA on the total", "chain, all states", "chain, income hidden")
NEXT = (1, 2, 1)  # never joins, current leaves, former comes back


def simulated(rng):
    """Moves [periods, income, status, income, status] from an empty market. Those on a low income join less."""
    rates = rng.uniform([[0.005, 0.04, 0.05], [0.03, 0.01, 0.1]], [[0.02, 0.08, 0.1], [0.08, 0.04, 0.2]])
    status = (1 - rates)[..., None] * np.eye(3) + rates[..., None] * np.eye(3)[list(NEXT)]
    mobility = rng.uniform(0, 0.005)
    matrix = np.einsum("isz,ij->isjz", status, [[1 - mobility, mobility], [mobility, 1 - mobility]]).reshape(6, 6)
    n, moves = np.array([1, 0, 0, 1, 0, 0]) * HOUSEHOLDS // 2, []
    for _ in range(END):
        moves.append(rng.multinomial(n, matrix))
        n = moves[-1].sum(axis=0)
    return np.reshape(moves, (END, 2, 3, 2, 3))


def chain_ahead(moves, periods, rng):
    """Subscribers at the end. Each rate is carried on by the product's default method, with no season."""
    groups, at_risk = moves.shape[1], moves.sum(axis=(3, 4)).reshape(len(moves), -1)
    seen = moves.sum(axis=3)[:, :, [0, 1, 2], NEXT].reshape(len(moves), -1)
    usual = seen.sum(axis=0) / np.maximum(at_risk.sum(axis=0), 1)
    series, outside = Series.of(seen, at_risk * usual), np.zeros((len(moves) + periods, 0))
    rates = np.minimum(usual * np.exp(ahead(series, outside, 12, RatesConfig(season=False), 50, rng)[-1, 1:]), 1)
    income, n = moves.sum(axis=(0, 2, 4)), moves[-1].sum(axis=(0, 1))
    for rate in rates.reshape(periods, groups, 3):
        n = (income / income.sum(axis=1, keepdims=True)).T @ (n * (1 - rate) + (n * rate) @ np.eye(3)[list(NEXT)])
    return n[:, 1].sum()


def errors(seed, origins=ORIGINS):
    """[origins, METHODS]: how far out each is about the subscribers in period `END`, as a share of them."""
    rng = np.random.default_rng(seed)
    moves = simulated(rng)
    subscribers, hidden = moves[..., 1].sum(axis=(1, 2, 3)), moves.sum(axis=(1, 3), keepdims=True)
    found = [
        [
            np.clip(total_ahead(subscribers[:t], END - t)[-1], 0, HOUSEHOLDS),  # told the market's size too
            *(chain_ahead(known[:t], END - t, rng) for known in (moves, hidden)),
        ]
        for t in origins
    ]
    return np.abs(np.array(found) / subscribers[-1] - 1)
