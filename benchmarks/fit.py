"""How well a fit finds a known truth, and how it does on published retention."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import spsolve

import pricing
from benchmarks.measure import print_table
from benchmarks.truths import business, market_of, price_path
from pricing.history.simulation import simulate
from pricing.market import response

DATA = Path(__file__).parents[2] / "shared/data"
SEEDS = range(100, 140)
DISCOUNT = 0.99
DRAWS = 100


def value(market, chain, prices, households):
    """Of holding `prices` from now on, with the seasons averaged out, by a sparse solve. One for each draw."""
    path = np.vstack([np.tile(market.today, (market.memory, 1)), prices, prices])[..., None]
    calendar = np.tile([0] * len(market.graph.seasons) + [1, 1], (2, 1))
    z, states = response.course_features(chain, response.Course(path, calendar, 0)), chain.dest.shape[1]
    moves = np.tile(np.arange(states), len(chain.dest)), chain.dest.ravel()
    first, later = (sparse.csc_array((response.probabilities(chain, x).ravel(), moves), (states, states)) for x in z)
    margin = response.margin(chain, z[1])[:, 0]
    worth = margin + DISCOUNT * first @ spsolve(sparse.eye_array(states, format="csc") - DISCOUNT * later, margin)
    return (households * worth.reshape(households.shape)).sum(axis=1)


def gains(market, chain, changes, households=None):
    """In points, [changes, draws]."""
    households = chain.households if households is None else households[None]
    held, *changed = (value(market, chain, prices, households) for prices in (market.today, *changes))
    return 100 * (np.array(changed) / held - 1)


def in_family(generator, seed):
    """Rows, and the true gains from moving all prices by 20%."""
    market = market_of(business(generator, plans=1 + seed % 3, seasons=seed % 4 == 3))
    history, changes = simulate(market, price_path(generator, market.today), seed), market.today * [[1.2], [0.8]]
    return history, changes, gains(market, market.chain(), changes, history.households[-1])[:, 0]


def outside_family(generator, seed):
    """Hidden segments, a growing market, and responses to the log of price; judged at the ends of the prices seen."""
    model = business(generator, plans=1 + seed % 2, seasons=seed % 4 == 3)
    model["growth"] = {"per_year": 0.02}
    model["segments"] = {"loyal": {"share": 0.5, "sensitivity": 0.6}, "flighty": {"share": 0.5, "sensitivity": 1.4}}
    model["segments"]["loyal"]["plans"] = {
        name: {"churn": {t: rate / 2 for t, rate in plan["churn"].items()}} for name, plan in model["plans"].items()
    }
    market = market_of(model)
    today, prices = market.today, price_path(generator, market.today)

    def felt(prices):
        return today * (1 + np.log(prices / today))

    history = simulate(market, felt(prices), seed)
    listed = history.rows.plan.map(market.graph.prices).astype(float)
    history.rows["price"] = (listed * np.exp(history.rows.price / listed - 1)).round(2)
    ratios = prices / today
    ends = np.array([ratios.max(axis=0).min(), ratios.min(axis=0).max()])
    ends = ends[abs(ends - 1) > 0.05]
    changes = today * ends[:, None]
    as_felt = gains(market, market.chain(), felt(changes), history.households[-1]).reshape(-1)
    return history, changes, (100 + as_felt) * ends / (1 + np.log(ends)) - 100


def _errors(truth, seed):
    history, changes, true = truth(np.random.default_rng(seed), seed)
    size = np.sum(history.households[-1]) if truth is in_family else 400_000 * 1.02**4
    market = pricing.fit(subscriptions=history.rows, as_of=history.as_of, market_size=size, backtest_periods=0).market
    drawn = market.varied(lambda _, x: x.spread["draws"][:DRAWS] if x.spread else float(x), 0.0, DRAWS)
    centre, spread = (
        gains(market, market.chain(), changes).reshape(-1),
        gains(market, drawn, changes).reshape(-1, DRAWS),
    )
    low, high = np.quantile(spread, [0.05, 0.95], axis=1)
    print(".", end="", file=sys.stderr, flush=True)
    return np.column_stack([centre - true, (low <= true) & (true <= high), abs(true)])


def recovery(_):
    def rows():
        for truth in (in_family, outside_family):
            error, covered, size = np.vstack([_errors(truth, seed) for seed in SEEDS]).T
            yield [truth.__name__.replace("_", " "), len(error), f"{size.mean():.1f}", f"{np.median(abs(error)):.2f}",
                   f"{error.mean():+.2f}", f"{np.mean(abs(error) < 1.5):.0%}", f"{covered.mean():.0%}"]  # fmt: skip

    header = ["truth", "gains predicted", "mean true size", "median error", "mean error", "within 1.5", "90% covers"]
    print_table(f"Gains in points, from {len(SEEDS)} histories of 400,000 households", header, rows())


def retention(_):
    if not DATA.is_dir():
        return
    table = pd.read_csv(DATA / "fader_hardie_retention/customer_retention.csv")
    fitted = pricing.fit(cohorts=table[table.year <= 7]).retention

    def rows():
        for plan, (alpha, beta) in {"regular": (0.704, 1.182), "high_end": (0.668, 3.806)}.items():
            theirs, ours = np.cumprod(1 - alpha / (alpha + beta + np.arange(12))), fitted[fitted.plan == plan].fitted
            yield [plan, *(f"{abs(100 * np.array(x)[7:12] - table[plan][8:]).mean():.2f}" for x in (theirs, ours))]

    print_table("Mean error in years 8 to 12, in points", ["segment", "shifted-beta-geometric", "we"], rows())


PARTS = (recovery, retention)
