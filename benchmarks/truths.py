"""Businesses whose truth is known, to simulate histories from.

`python -m benchmarks.truths` writes the example history in configs/data.
"""

import datetime as dt
from pathlib import Path

import numpy as np

import pricing
from pricing.history.simulation import simulate


def business(generator, plans=2, households=400_000, seasons=False):
    """A lifecycle model with random rates and responses."""
    names, between = ["basic", "plus", "premium"][:plans], generator.uniform

    def plan(index):
        first, last, shape = between(0.1, 0.25), between(0.015, 0.035), between(2, 6)
        churn = {t: last + (first - last) / (1 + (t - 1) / shape) ** 1.5 for t in (1, 2, 3, 4, 6, 9, 12, 18, 24, 36)}
        others = [other for other in names if other != names[index]]
        lasting = between(0.3, 1.2)
        return {
            "price": 10.0 + 5 * index,
            "subscribers": round(households * between(0.1, 0.2) / plans),
            "new_signups": round(households * between(0.005, 0.01) / plans),
            "lapsed": 0,
            "churn": churn,
            "rejoin": {1: between(0.03, 0.06), 3: 0.02, 6: 0.012, 12: between(0.005, 0.01)},
            "switch": {other: between(0.002, 0.008) for other in others},
            "elasticity": {
                "signups": -between(0.6, 2),
                "churn": {1: lasting * between(1, 1.5), 24: lasting},
                "switch": between(0.5, 2),
            },
            "cross_elasticity": {other: {"signups": between(0, 0.5)} for other in others},
            "shock": between(1, 4),
        }

    model = {"start": "2021-01", "market_size": households, "plans": {n: plan(i) for i, n in enumerate(names)}}
    if seasons:
        wave = np.sin(np.arange(12) * np.pi / 6 + between(0, 6))
        model["seasons"] = {"signups": np.exp(0.2 * wave).tolist(), "churn": np.exp(-0.1 * wave).tolist()}
    return model


def market_of(model):
    return pricing.load({"model": model}).market


def price_path(generator, today, periods=48, changes=3):
    """Each plan changes price a few times, by 8 to 20%, and ends at `today`. One change in three is a cut."""
    path = np.ones((periods, len(today)))
    for column in path.T:
        for part, is_cut in zip(
            np.array_split(np.arange(5, periods - 4), changes), np.arange(changes) % 3 == 1, strict=True
        ):
            column[generator.choice(part) :] *= 1 + generator.uniform(0.08, 0.2) * (-1 if is_cut else 1)
    return (path / path[-1] * today).round(2)


def history_of(model, generator, **path):
    market = market_of(model)
    prices = price_path(generator, market.today, **path)
    return market, prices, simulate(market, prices, int(generator.integers(2**31)))


def example_history():
    shared = {
        "churn": {1: 0.16, 3: 0.07, 12: 0.035, 36: 0.025},
        "rejoin": {1: 0.04, 6: 0.01},
        "elasticity": {"signups": -0.5, "churn": 0.3},
        "shock": 2.5,
        "lapsed": 0,
    }
    plans = {
        "basic": {"price": 9.99, "subscribers": 2400, "new_signups": 190, "switch": {"premium": 0.004}},
        "premium": {"price": 15.99, "subscribers": 1600, "new_signups": 120, "switch": {"basic": 0.005}},
    }
    market = market_of({"market_size": 30_000, "defaults": shared, "plans": plans})
    prices = np.column_stack(
        [np.repeat([7.99, 11.99, 9.99], [11, 14, 11]), np.repeat([12.99, 19.99, 15.99], [7, 13, 16])]
    )
    return simulate(market, prices, seed=1, start=dt.date(2024, 1, 1)).rows


if __name__ == "__main__":
    example_history().to_csv(Path(__file__).parents[1] / "configs/data/simulated_billing.csv", index=False)
