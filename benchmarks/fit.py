"""How well a fit finds a known truth, and how it does on published retention."""

import sys
from functools import partial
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
DEPARTURES = ("log price", "growth", "hidden segments")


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
    """Rows, the market's size, and the true gains from moving all prices by 20%."""
    market = market_of(business(generator, plans=1 + seed % 3, seasons=seed % 4 == 3))
    history, changes = simulate(market, price_path(generator, market.today), seed), market.today * [[1.2], [0.8]]
    households = history.households[-1]
    return history, households.sum(), changes, gains(market, market.chain(), changes, households)[:, 0]


def outside_family(generator, seed, departures):
    """The same with any of `DEPARTURES`, judged at the ends of the prices seen."""
    model = business(generator, plans=1 + seed % 2, seasons=seed % 4 == 3)
    if "growth" in departures:
        model["growth"] = {"per_year": 0.02}
    if "hidden segments" in departures:
        halved = {n: {"churn": {t: x / 2 for t, x in plan["churn"].items()}} for n, plan in model["plans"].items()}
        loyal, flighty = {"share": 0.5, "sensitivity": 0.6, "plans": halved}, {"share": 0.5, "sensitivity": 1.4}
        model["segments"] = {"loyal": loyal, "flighty": flighty}
    market = market_of(model)
    today, prices = market.today, price_path(generator, market.today)

    def felt(ratio):
        return 1 + np.log(ratio) if "log price" in departures else ratio

    history = simulate(market, today * felt(prices / today), seed)
    if "log price" in departures:
        listed = history.rows.plan.map(market.graph.prices).astype(float)
        history.rows["price"] = (listed * np.exp(history.rows.price / listed - 1)).round(2)
    ratios = prices / today
    ends = np.array([ratios.max(axis=0).min(), ratios.min(axis=0).max()])
    ends = ends[abs(ends - 1) > 0.05]
    # A fit is not told of growth to come, so the truth is valued on today's market too.
    households = history.households[-1] * [not name.endswith("beyond_market") for name in market.states]
    as_felt = gains(market, market.chain(), today * felt(ends[:, None]), households).reshape(-1)
    return history, households.sum(), today * ends[:, None], (100 + as_felt) * ends / felt(ends) - 100


def _errors(truth, seed):
    history, size, changes, true = truth(np.random.default_rng(seed), seed)
    market = pricing.fit(subscriptions=history.rows, as_of=history.as_of, market_size=size, backtest_periods=0).market
    drawn = market.varied(lambda _, x: x.spread["draws"][:DRAWS] if x.spread else float(x), 0.0, DRAWS)
    centre, spread = (
        gains(market, market.chain(), changes).reshape(-1),
        gains(market, drawn, changes).reshape(-1, DRAWS),
    )
    low, high = np.quantile(spread, [0.05, 0.95], axis=1)
    print(".", end="", file=sys.stderr, flush=True)
    is_rise = changes[:, 0] > market.today[0]
    return np.column_stack([is_rise, centre - true, (low <= true) & (true <= high), abs(true), high - low])


def recovery(_):
    truths = {"in family": in_family} | {name: partial(outside_family, departures=[name]) for name in DEPARTURES}
    truths["all three"] = partial(outside_family, departures=DEPARTURES)

    def rows():
        for name, truth in truths.items():
            found = np.vstack([_errors(truth, seed) for seed in SEEDS])
            # Apart, since a response that is too strong errs one way for a rise and the other for a cut.
            for change, is_rise in (("rise", 1), ("cut", 0)):
                _, error, covered, size, width = found[found[:, 0] == is_rise].T
                yield [name, change, len(error), f"{size.mean():.1f}", f"{np.median(abs(error)):.2f}",
                       f"{error.mean():+.2f}", f"{np.mean(abs(error) < 1.5):.0%}", f"{width.mean():.1f}",
                       f"{covered.mean():.0%}"]  # fmt: skip

    header = ["truth", "change", "gains predicted", "mean true size", "median error", "mean error", "within 1.5"]
    title = f"Gains in points, from {len(SEEDS)} histories of 400,000 households"
    print_table(title, [*header, "90% width", "90% covers"], rows())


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
