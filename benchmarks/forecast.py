"""Forecasts and counterfactuals: speed beside NumPy, accuracy beside ARIMA, and whether the intervals hold."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

import pricing
from benchmarks import six_states as experiment
from benchmarks import weather
from benchmarks.markets import random_market
from benchmarks.measure import print_table, timed
from pricing.chain.kernel import in_parallel
from pricing.chain.moves import RATES, flows_of, groups_of
from pricing.estimation.fitting import fit_history
from pricing.estimation.written import WrittenModel
from pricing.market import response
from pricing.market.path import course_of
from pricing.studies.bands import banded
from pricing.studies.basis import Basis
from pricing.studies.counterfactual.config import CounterfactualConfig
from pricing.studies.counterfactual.study import CounterfactualResult
from pricing.studies.discount import Discounting
from pricing.studies.draws import Draws, Numbers
from pricing.studies.forecast.config import RatesConfig
from pricing.studies.forecast.futures import STREAM, futures
from pricing.studies.forecast.rates import MovingRates

DRAWS, PERIODS = 1000, 36
KINDS = ("steady", "noisy", "seasonal", "trending", "drifting")


def with_numpy(basis):
    """Subscribers, revenue and flows by plan: every draw at once on each core, and rates kept while prices stand."""
    market, draws = basis.market, Draws(Numbers(basis, {}), DRAWS, STREAM)
    chain, states = market.chain(), len(market.states)
    z = response.course_features(chain, course_of(market, basis.hold.first(PERIODS + 1)))
    names, group = groups_of(market)
    # A multinomial draw is quickest with the likeliest outcome last.
    dest, flow = chain.dest[::-1].T.ravel(), flows_of(market)[::-1].T.ravel()
    order, by_plan = np.argsort(dest, kind="stable"), np.eye(len(names))[group] * chain.subscriber[:, None]
    reached, firsts = np.unique(dest[order], return_index=True)
    posting = (np.eye(RATES + 1)[flow, :RATES, None] * np.eye(len(names))[group[dest], None]).reshape(len(dest), -1)

    def run(which):
        drawn, rng, found = draws.chain(which), np.random.default_rng(which[0]), []
        n = drawn.households.round().astype(np.int64)
        for t in range(PERIODS + 1):
            if t == 0 or (z[t] != z[t - 1]).any():
                p = np.ascontiguousarray(response.probabilities(drawn, z[t])[::-1, :, 0].T)
            moved = rng.multinomial(n.ravel(), p).reshape(len(which), -1)
            levels = n.astype(float) @ np.hstack([by_plan, by_plan * response.revenue(chain, z[t])])
            found.append(np.hstack([levels, moved.astype(float) @ posting]))
            n = np.zeros((len(which), states), np.int64)
            n[:, reached] = np.add.reduceat(moved[:, order], firsts, axis=1)
        return np.stack(found, axis=1)

    return np.concatenate(in_parallel(run, np.array_split(np.arange(DRAWS), 4)))[..., : len(names)].sum(axis=-1)


def speed(scratch):
    def uncertain(model):
        for plan in model["plans"].values():
            plan["churn"] = {age: {"median": rate, "sigma": 0.1} for age, rate in plan["churn"].items()}
        return {"model": model}

    cases = {
        "streaming example": "configs/streaming.yaml",
        "1 plan": uncertain(random_market(0, plans=1)),
        "2 plans, with seasons": uncertain(
            random_market(0) | {"start": "2027-01", "seasons": {"churn": [1.1, 0.9] * 6}}
        ),
        "4 plans, 3 segments": uncertain(random_market(0, plans=4, segments=3)),
    }
    rows = []
    for name, config in cases.items():
        basis = Basis(market=pricing.load(config).market, discounting=Discounting())
        first, _ = timed(lambda basis=basis: futures(basis, basis.hold, PERIODS, DRAWS))
        ours, found = timed(lambda basis=basis: futures(basis, basis.hold, PERIODS, DRAWS), 5)
        theirs, peer = timed(lambda basis=basis: with_numpy(basis), 3)
        spread = found.total("subscribers")[:-1, -1].std() / peer[:, -1].std()
        times = [f"{first:.2f}", f"{ours:.3f}", f"{theirs:.3f}", f"{theirs / ours:.1f}x"]
        rows.append([name, len(basis.market.states), *times, f"{spread:.2f}"])
    header = ["model", "states", "first call (s)", "ours (s)", "NumPy (s)", "faster by", "spread, ours / NumPy"]
    print_table(f"{DRAWS:,} forecast draws of {PERIODS} periods, with uncertain rates and chance", header, rows)


def six_states(scratch, seeds=30):
    found = np.mean([experiment.errors(seed) for seed in range(seeds)], axis=0)
    spans = zip([*experiment.ORIGINS, "all"], [*found, found.mean(axis=0)], strict=True)
    rows = [[origin, *(f"{error:.1%}" for error in errors)] for origin, errors in spans]
    title = f"The six-state experiment: mean error in period {experiment.END}'s subscribers, {seeds} seeds"
    print_table(title, ["forecast made in period", *experiment.METHODS], rows)


def _trial(kind, seed, rise=0.2):
    """Five years: three to learn from, one with no change, and one after a rise."""
    outside = weather.weather(kind, seed, 60)
    made = weather.simulated(seed, 60, rise, 48, **outside)
    happened, otherwise = weather.totals(made, rise, 48), weather.totals(weather.simulated(seed, 60, **outside))
    history = weather.history_of(made)
    fitted = fit_history(history.until(35), weather.SIZE, seed)
    basis = Basis(market=WrittenModel(fitted.data, fitted.findings).market, discounting=Discounting(), seed=seed)
    found = {}
    for name, rates in (("held", None), ("moving", RatesConfig())):
        shifts = MovingRates(basis, rates, history, 12).shifts(basis.market, *fitted.flows(), 12, 300)
        _, low, high = banded("", futures(basis, basis.hold, 12, 300, shifts).total("subscribers")[:, 1:]).values()
        found[name] = np.mean((low <= happened[0][36:48]) & (happened[0][36:48] <= high))
    basis = replace(basis, fit=SimpleNamespace(billing=True, history=history, market_size=weather.SIZE))
    for name, date, true in (("none", "2024-01", 0), ("rise", "2025-01", (happened[1] - otherwise[1]).sum())):
        config = CounterfactualConfig(date=date, periods=12, placebos=0, draws=300)
        total = CounterfactualResult(basis, config).total
        found[name] = total["revenue_effect_low"] <= true <= total["revenue_effect_high"]
    return found | {"estimate": total["revenue_effect"], "true": true}


def intervals(scratch, seeds=12):
    trials = {kind: [_trial(kind, seed * len(KINDS) + i) for seed in range(seeds)] for i, kind in enumerate(KINDS)}
    rows = []
    for kind, found in (trials | {"all": [trial for some in trials.values() for trial in some]}).items():
        mean = {key: np.mean([trial[key] for trial in found]) for key in found[0]}
        shares = [f"{mean[key]:.0%}" for key in ("held", "moving", "none", "rise")]
        rows.append([kind, len(found), *shares, f"{mean['estimate'] / mean['true']:.2f}"])
    header = ["rates", "histories", "forecast, rates held", "forecast, rates moving", "no change", "a 20% rise"]
    print_table("How often 90% intervals hold the truth", [*header, "revenue effect, found / true"], rows)


PARTS = (speed, six_states, intervals)
