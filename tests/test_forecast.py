"""Forecasts of written models, against dense matrices and exact distributions."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

import pricing
from pricing.chain.evaluator import Evaluator
from pricing.market.schedule import Schedule
from tests.markets import dashboard, two_plans, two_states
from tests.reference import Reference

PERIODS = 12


def forecast(model, **options):
    return pricing.forecast({"model": model}, **{"periods": PERIODS} | options)


def test_the_file_holds_the_exact_expected_path(tmp_path):
    pricing.run({"model": two_states(), "forecast": {"periods": PERIODS}}, tmp_path)
    written, t = pd.read_csv(tmp_path / "forecast.csv"), np.arange(PERIODS + 1)
    settled = 1000 * 0.02 / 0.07
    assert written.period.tolist() == t.tolist()
    assert written.subscribers.to_numpy() == pytest.approx(settled + (100 - settled) * 0.93**t, rel=1e-12)
    assert written.revenue.to_numpy() == pytest.approx(10 * written.subscribers, rel=1e-12)
    assert json.loads((tmp_path / "summary.json").read_text())["forecast"]["last"]["period"] == PERIODS


def test_a_schedule_moves_the_path_as_dense_matrices_do_and_flows_account_for_it():
    model, rows = two_plans(3), [[10, 12], [10, 12], [11, 12], [11, 12], [9, 15]]
    found = forecast(model, schedule={"changes": {2: {"low": 11}, 4: {"low": 9, "high": 15}}})
    total, plans = found.by_period, found.by_plan
    subscribers, revenue = Reference(model, 0.9).path(rows, PERIODS + 1)
    assert total.subscribers.to_numpy() == pytest.approx(subscribers, rel=1e-12)
    assert total.revenue.to_numpy() == pytest.approx(revenue, rel=1e-12)
    assert plans.groupby("period").revenue.sum().to_numpy() == pytest.approx(revenue, rel=1e-12)
    for _, plan in plans.groupby("plan"):
        net = plan.joined + plan.rejoined + plan.switched_in - plan.left - plan.switched_out
        assert np.diff(plan.subscribers) == pytest.approx(net[1:].to_numpy(), abs=1e-8)
    low = model["states"]["low_new"]["households"] + model["states"]["low_old"]["households"]
    assert plans.query("period == 1 and plan == 'high'").switched_in.item() == pytest.approx(0.01 * low)


@pytest.mark.parametrize(("away", "members"), [(30, 10), (900, 100), (9_000_000, 1_000_000)])
def test_bands_of_chance_are_those_of_the_binomial(away, members):
    model = two_states()
    model["states"]["away"]["households"], model["states"]["member"]["households"] = away, members
    found = forecast(model, draws=20_000).by_period
    matrix = np.linalg.matrix_power(Reference(model, 0.9).matrix([10], [10]), PERIODS)
    parts = [binom(n, p) for n, p in zip((away, members), matrix[:, 1], strict=True)]
    counts = [np.arange(part.ppf(1e-9), part.ppf(1 - 1e-9) + 1) for part in parts]
    chances = np.convolve(*(part.pmf(n) for part, n in zip(parts, counts, strict=True)))
    ends = counts[0][0] + counts[1][0] + np.searchsorted(np.cumsum(chances), [0.05, 0.95])
    slack = 1 + 0.02 * (ends[1] - ends[0])
    assert found.iloc[-1][["subscribers_low", "subscribers_high"]].tolist() == pytest.approx(ends, abs=slack)
    leaving = binom.ppf([0.05, 0.95], members, 0.05)
    assert found.iloc[1][["left_low", "left_high"]].tolist() == pytest.approx(leaving, abs=0.5 + 0.02 * np.ptp(leaving))


def test_bands_hold_doubt_about_rates_as_well_as_chance():
    model = two_states()
    model["moves"][2]["rate"] = {"low": 0.03, "high": 0.07}
    found = forecast(model, draws=8000).by_period
    rng = np.random.default_rng(0)
    churn, members = rng.uniform(0.03, 0.07, 50_000), np.full(50_000, 100)
    for _ in range(PERIODS):
        members = members - rng.binomial(members, churn) + rng.binomial(1000 - members, 0.02)
    assert found.subscribers.to_numpy() == pytest.approx(forecast(two_states()).by_period.subscribers, rel=1e-12)
    ends = found.iloc[-1][["subscribers_low", "subscribers_high"]].tolist()
    assert ends == pytest.approx(np.quantile(members, [0.05, 0.95]), abs=2)


def test_no_band_passes_the_size_of_the_market():
    model = two_states()
    model["moves"][0]["rate"], model["moves"][2]["rate"] = 0.9, 0.0002
    model["states"]["away"]["households"] = 899.6
    found = forecast(model).by_period
    assert 999 <= found.subscribers_high.max() <= 999.6 + 1e-9
    assert (found.filter(like="_low") >= 0).all(axis=None)


def test_the_same_seed_gives_the_same_bands():
    first, again, other = (pricing.forecast({"model": two_states(), "seed": s}, periods=PERIODS) for s in (1, 1, 2))
    assert first.files() == again.files() != other.files()


def test_every_lever_at_once_agrees_with_the_solvers_projection():
    offer = {"price": 6, "bills": 2, "elasticity": -1}
    model = dashboard(trial={"conversion": 0.6}, intro=offer, rejoin=[0.02, 0.01], lapsed=500, switch={"yearly": 0.01})
    model["plans"]["yearly"] = dashboard(price=100, term=3, subscribers=300, signups=10)["plans"]["basic"]
    model |= {"start": "2027-03", "notice": 1, "rises_reach_subscribers": "never", "growth": {"per_year": 0.05}}
    model |= {"seasons": {"signups": [1.3] + [1] * 11}, "inflation": {"willingness": 0.03, "figures": "nominal"}}
    model["segments"] = {"home": {"share": 0.7}, "abroad": {"share": 0.3, "sensitivity": 1.5}}
    found = forecast(model, schedule={"changes": {"2027-06": {"basic": 11.5}}}, draws=100)

    market = pricing.load({"model": model}).market
    charged = Schedule.held([market.today] * 3 + [np.where(np.array(market.prices) == "basic", 11.5, market.today)])
    market = market.covering([charged])
    totals = Evaluator(market, market.chain()).totals_of([market.announced(charged)], PERIODS + 1)
    total, index = found.by_period, 1.03 ** (np.arange(PERIODS + 1) / 12)
    assert total.subscribers.to_numpy() == pytest.approx(totals.subscribers.ravel(), rel=1e-11)
    assert total.revenue.to_numpy() == pytest.approx(totals.revenue.ravel() * index, rel=1e-11)
    assert total.recurring_revenue.to_numpy() == pytest.approx(totals.recurring_revenue.ravel() * index, rel=1e-11)
    assert np.diff(total.subscribers) == pytest.approx((total.joined + total.rejoined - total.left)[1:], abs=1e-8)
    assert (total.joined[1:] > total.rejoined[1:]).all() and total.rejoined[1] > 0
    assert total.date[3] == "2027-06-01"
    assert found.by_segment.query("period == 0").subscribers.tolist() == pytest.approx([910, 390])
    assert "basic to 11.50 in 2027-06" in repr(found)


def test_no_periods_gives_today_alone():
    assert forecast(two_states(), periods=0).by_period[["period", "subscribers"]].values.tolist() == [[0, 100]]


def test_a_market_in_which_nobody_moves_stays_as_it_is():
    model = {"prices": {"p": 2}, "states": {"s": {"households": 5, "pays": "p"}}, "moves": [{"from": "s", "to": "s"}]}
    assert (forecast(model).by_period[["revenue", "revenue_low", "revenue_high"]] == 10).all(axis=None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backtest": {}}, "forecast.backtest: needs the billing history"),
        ({"rates": {}}, "forecast.rates: needs the billing history"),
        ({"schedule": "optimum"}, "needs an `optimize` section"),
        ({"periods": 2400, "draws": 100_000}, "lower `draws` or `periods`"),
    ],
)
def test_what_cannot_be_done_is_refused_with_a_remedy(options, message):
    with pytest.raises(pricing.InputError, match=message):
        forecast(two_states(), **options)
