"""Billing histories from a known market, whose rates outside causes may move."""

from pathlib import Path

import numpy as np

import pricing
from pricing.history.config import HistoryConfig
from pricing.history.read import read_history
from pricing.history.simulation import simulate
from pricing.tables.config import TableSource

SIZE, TODAY = 60_000, [10.0, 16.0]
PLAN = {
    "churn": {1: 0.18, 3: 0.07, 12: 0.035},
    "rejoin": {1: 0.05, 6: 0.012},
    "lapsed": 0,
    "elasticity": {"signups": -1.2, "churn": 0.7, "switch": 2},
    "shock": 3,
}
MODEL = {
    "market_size": SIZE,
    "defaults": PLAN,
    "plans": {
        "basic": {"price": TODAY[0], "subscribers": 3000, "signups": 450, "switch": {"plus": 0.01}},
        "plus": {"price": TODAY[1], "subscribers": 1500, "signups": 200, "switch": {"basic": 0.012}},
    },
}


def _exposed(model):
    """The model with two more prices that nobody pays: one pulls people in, and the other pushes them out."""
    general = pricing.load({"model": model}).market.general_form()
    for move in general["moves"]:
        was, becomes = ("pays" in general["states"][move[end]] for end in ("from", "to"))
        if was != becomes:
            move.setdefault("elasticity", {})["pull" if becomes else "push"] = 1
    return pricing.load({"model": general | {"prices": general["prices"] | {"pull": 1, "push": 1}}}).market


MARKET = _exposed(MODEL)


def simulated(seed, periods, rise=0.0, at=0, pull=0.0, push=0.0):
    """From January 2021. `basic` rises from period `at`; `pull` and `push` are added to log rates in each period."""
    prices = np.tile([*TODAY, 1.0, 1.0], (periods, 1))
    prices[at:, 0] *= 1 + rise
    prices[:, 2] += pull
    prices[:, 3] += push
    return simulate(MARKET, prices, seed)


def totals(made, rise=0.0, at=0):
    """Subscribers and revenue on each period's first day."""
    on = np.array([[state.plan == plan for plan in MODEL["plans"]] for state in MARKET.graph.states])
    by_plan = made.households @ on
    return by_plan.sum(axis=1), by_plan @ TODAY + by_plan[:, 0] * TODAY[0] * rise * (np.arange(len(by_plan)) >= at)


def history_of(made, **options):
    config = HistoryConfig(subscriptions=TableSource(frame=made.rows), as_of=made.as_of, **options)
    return read_history(config, Path()).history


def weather(kind, seed, periods):
    """`pull` and `push` for a history that is steady, noisy, seasonal, trending or drifting."""
    rng, t = np.random.default_rng([seed, 1]), np.arange(periods)
    noise = rng.normal(0, [[0.08], [0.05]], (2, periods))
    moved = {
        "steady": 0 * noise,
        "noisy": noise,
        "seasonal": noise / 2 + [[0.25], [0.1]] * np.cos(2 * np.pi * (t / 12 + rng.random((2, 1)))),
        "trending": noise / 2 + rng.normal(0, 0.1, (2, 1)) * t / 12,
        "drifting": noise / 2 + np.cumsum(rng.normal(0, 0.03, (2, periods)), axis=1),
    }
    return dict(zip(("pull", "push"), moved[kind], strict=True))
