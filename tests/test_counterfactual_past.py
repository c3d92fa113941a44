"""Past price changes in simulated histories, against the same households without the change."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import pricing
from benchmarks import weather
from pricing.history.simulation import simulate
from pricing.studies.basis import Basis
from pricing.studies.counterfactual.config import CounterfactualConfig
from pricing.studies.counterfactual.study import CounterfactualResult
from pricing.studies.discount import Discounting
from pricing.tables.config import TableSource
from tests.markets import dashboard

DATE, AT, RISE = "2023-07-01", 30, 0.2


def measured(history, size=weather.SIZE, **options):
    """Without the fit, which a past change does not use."""
    fit = SimpleNamespace(billing=True, history=history, market_size=size)
    config = CounterfactualConfig(**{"date": DATE, "draws": 300, "placebos": 0} | options)
    return CounterfactualResult(Basis(market=weather.MARKET, discounting=Discounting(), fit=fit), config)


def holds(row, measure, truth):
    return row[f"{measure}_effect_low"] <= truth <= row[f"{measure}_effect_high"]


@pytest.fixture(scope="module")
def made():
    return weather.simulated(0, 42, RISE, AT)


@pytest.fixture(scope="module")
def history(made):
    return weather.history_of(made)


def test_a_planted_effect_is_recovered_from_a_config(made, tmp_path):
    made.rows.to_csv(tmp_path / "history.csv", index=False)
    fit = {"subscriptions": str(tmp_path / "history.csv"), "as_of": made.as_of, "market_size": weather.SIZE}
    found = pricing.run({"fit": fit, "counterfactual": {"date": DATE}}, tmp_path / "out").counterfactual
    happened, otherwise = weather.totals(made, RISE, AT), weather.totals(weather.simulated(0, 42))
    table = pd.read_csv(tmp_path / "out/counterfactual.csv")
    assert table.subscribers.tolist() == happened[0][AT - 1 :].tolist()
    assert table.revenue.to_numpy() == pytest.approx(happened[1][AT - 1 :])
    assert holds(found.total, "subscribers", (happened[0] - otherwise[0])[-1])
    assert holds(found.total, "revenue", (happened[1] - otherwise[1]).sum())
    assert found.total["subscribers_effect_high"] < 0 < found.total["revenue_effect_low"]

    split = found.split.set_index("part")
    assert split.revenue_effect["price"] == pytest.approx((happened[1] - weather.totals(made)[1]).sum())
    assert (split.revenue_effect_high[["churn", "acquisition"]] < 0).all()
    assert split.revenue_effect_low["switching"] > 0
    assert split.revenue_effect.sum() == pytest.approx(found.total["revenue_effect"])
    assert found.summary()["placebos"]["passed"]
    assert "basic 10.00 to 12.00 in 2023-07" in repr(found)
    assert all(chart.y in chart.table.columns for chart in found.charts())


def test_cohorts_are_those_of_the_rows(made, history):
    def unbroken(rows):
        first_days = pd.date_range("2023-06-01", "2024-06-01", freq="MS")
        on = [set(rows.customer_id[(rows.start_date <= day) & ~(rows.end_date <= day)]) for day in first_days]
        return len(set.intersection(*on))

    cohorts = measured(history).by_group.query("by == 'cohort'")
    existing = cohorts[cohorts.group.str.startswith("subscribed")]
    assert existing.subscribers.sum() == unbroken(made.rows)
    assert existing.subscribers_counterfactual.sum() == pytest.approx(unbroken(weather.simulated(0, 42).rows), rel=0.04)


def test_no_effect_is_found_where_there_is_none():
    found = []
    for seed, kind in enumerate(("steady", "noisy", "seasonal", "trending") * 2):
        history = weather.history_of(weather.simulated(seed, 42, **weather.weather(kind, seed, 42)))
        found.append(measured(history))
    assert sum(holds(each.total, "revenue", 0) for each in found) >= 6
    assert abs(np.mean([each.total["revenue_effect"] / each.total["revenue"] for each in found])) < 0.01
    assert all(each.split.revenue_effect[0] == pytest.approx(0, abs=1e-6) for each in found)
    assert "no change of list price" in repr(found[0])


def test_placebos_fail_where_an_outside_cause_is_left_out_and_pass_with_it():
    demand = np.zeros(42)
    demand[[5, 9]], demand[22:] = 0.1, 1
    history = weather.history_of(weather.simulated(1, 42, pull=0.8 * demand))
    table = pd.DataFrame({"date": pd.date_range("2021-01-01", periods=42, freq="MS"), "demand": demand})
    blind, told = (measured(history, placebos=6, rates=x) for x in ({}, {"covariates": TableSource(frame=table)}))
    assert "fails its placebo test" in repr(blind)
    assert told.summary()["placebos"]["passed"]
    assert holds(told.total, "revenue", 0)


def test_an_announcement_moves_the_start_and_keeps_a_year_after_the_change(history):
    found = measured(history, date="2023-05-01", announced="2023-03-15").by_period
    assert (found.date.iloc[0], found.date.iloc[-1]) == ("2023-03-01", "2024-04-01")


@pytest.mark.parametrize(
    ("levers", "plan"),
    [
        ({}, {"intro": {"price": 5, "bills": 3, "elasticity": -1}}),
        ({"rises_reach_subscribers": 40}, {}),
        ({}, {"term": 12, "churn": 0.3, "subscribers": 0}),
    ],
    ids=["intro offer", "grandfathering", "annual"],
)
def test_bills_that_would_have_moved_anyway_are_no_effect(levers, plan):
    market = pricing.load({"model": dashboard(**plan) | levers}).market
    prices = np.tile(market.today, (42, 1))
    prices[24:, 0] *= 1.2
    made = simulate(market, prices)
    history = weather.history_of(made, intervals={"basic": f"{plan.get('term', 1)} months"})
    found = measured(history, 10_000)
    assert holds(found.split.iloc[0].drop("part").astype(float).round(6), "revenue", 0)
    assert holds(found.total, "revenue", 0)


def test_accounts_that_have_always_grown_are_no_effect():
    market = pricing.load({"model": dashboard(shock=0, elasticity={"signups": 0, "churn": 0})}).market
    made = simulate(market, 10 * 1.006 ** np.arange(42))
    seats = np.random.default_rng(0).uniform(1, 9, 10_000)
    made.rows["price"] *= seats[made.rows.customer_id.astype(int)]
    found = measured(weather.history_of(made), 10_000)
    assert holds(found.split.iloc[0], "revenue", 0)
    assert found.split.revenue_effect[0] == pytest.approx(0, abs=0.015 * found.total["revenue"])  # growth alone is 4%


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"date": "2021-05-01"}, "has 3 whole months of history before it.*at least 6.*export from 2020-10"),
        ({"date": "2026-01-01"}, "outside the history, which runs from 2021-01-01 to 2024-06-30"),
        ({"announced": "2019-01-01"}, "counterfactual.announced: is outside the history"),
        ({"date": "2024-06-10"}, "the history must reach 2024-07-01"),
        ({"periods": 13}, "which has 12 months after the change"),
    ],
)
def test_what_is_lacking_is_named(history, options, message):
    with pytest.raises(pricing.InputError, match=message):
        measured(history, **options)


def test_a_change_in_mid_month_is_measured_from_that_months_first_day(made):
    rows = made.rows.copy()
    for column in ("start_date", "end_date"):
        rows[column] = rows[column].mask(rows[column] == DATE, pd.Timestamp("2023-06-16"))
    found = measured(weather.history_of(made._replace(rows=rows)), date="2023-06-16")
    assert found.by_period.date[0] == "2023-06-01"
    assert "span: basic 10.00 to 12.00 in 2023-06. The" in repr(found)
