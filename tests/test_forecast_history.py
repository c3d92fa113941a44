"""Forecasts from a simulated history, whose true rates and true future are known."""

import sys

import numpy as np
import pandas as pd
import pytest

import pricing
from benchmarks import six_states, weather
from pricing.chain.moves import flows_of, scaled
from pricing.studies.forecast.config import RatesConfig
from pricing.studies.forecast.series import Series, ahead

MONTHS = pd.period_range("2021-01", periods=48, freq="M").astype(str)
LAUNCH = np.isin(np.arange(48), [4, 11, 17, 26, 39]) * 1.0
COVARIATES = pd.DataFrame({"month": MONTHS, "launch": LAUNCH})


@pytest.fixture(scope="module")
def made():
    return weather.simulated(0, 48, pull=0.8 * LAUNCH, push=0.012 * np.arange(48))


def config(made, as_of="2024-01-01", **forecast):
    fit = {"subscriptions": made.rows, "as_of": as_of, "market_size": weather.SIZE, "backtest_periods": 0}
    return {"fit": fit, "forecast": {"periods": 6, "draws": 200} | forecast}


@pytest.fixture(scope="module")
def held(made, tmp_path_factory):
    out = tmp_path_factory.mktemp("held")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "statsmodels.tsa.api", None)
        patch.delitem(sys.modules, "pricing.studies.forecast.arima")
        return pricing.run(config(made), out).forecast, out


def test_by_default_the_path_is_the_written_models_and_the_bands_know_that_rates_vary(held):
    found, out = held
    written = pricing.forecast({"model": str(out / "model.yaml")}, periods=6, draws=200).by_period
    assert found.by_period.subscribers.to_numpy() == pytest.approx(written.subscribers, rel=1e-12)
    widths = [(table.joined_high - table.joined_low)[1] for table in (found.by_period, written)]
    assert widths[0] > 2 * widths[1]


def test_no_periods_gives_today_alone(made, held):
    assert pricing.forecast(config(made, periods=0)).summary()["today"] == held[0].summary()["today"]


def test_a_trend_and_a_launch_to_come_are_foreseen(made, held):
    found = pricing.forecast(config(made, rates={"covariates": COVARIATES}))
    truth, table = weather.totals(made)[0][37:43], found.by_period[1:]
    assert ((table.subscribers_low <= truth) & (truth <= table.subscribers_high)).all()
    assert abs(table.subscribers - truth).max() < abs(held[0].by_period.subscribers[1:] - truth).max() / 2
    assert table.joined[4] / table.joined[3] == pytest.approx(np.exp(0.8), rel=0.1)
    assert found.rates.left[5] / found.rates.left[0] == pytest.approx(np.exp(0.012 * 5), abs=0.02)


def test_a_backtest_is_what_a_run_on_that_day_gave_and_an_earlier_run_is_read_back(made, held):
    earlier, out = held
    options = {"backtest": {"origins": 1}, "earlier": str(out / "forecast.csv")}
    found = pricing.forecast(config(made, "2024-07-01", **options))
    truth = dict(zip(("subscribers", "recurring_revenue"), weather.totals(made), strict=True))
    for table in (found.backtest, found.earlier):
        for measure, rows in table.groupby("measure"):
            assert rows.date.tolist() == [f"{month}-01" for month in MONTHS[37:43]]
            assert rows.actual.to_numpy() == pytest.approx(truth[measure][37:43])
            assert rows.forecast.to_numpy() == pytest.approx(earlier.by_period[measure][1:], rel=0.002)
    rows, score = found.backtest.query("measure == 'subscribers'"), found.summary()["backtest"]["scores"][0]
    assert (rows.naive == truth["subscribers"][36]).all()
    assert score["arima_error"] == pytest.approx(abs(rows.arima - rows.actual).sum() / rows.actual.sum())
    assert "Subscribers on 2024-07-01" in repr(found)
    assert all(chart.y in chart.table.columns for chart in found.charts())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rates": {"covariates": COVARIATES[:40]}}, "no row for 2024-05; give one for every period up to 2024-06"),
        ({"rates": {"covariates": COVARIATES.assign(launch=[0] * 40 + [1] * 8)}}, "'launch' does not vary"),
        ({"rates": {"covariates": COVARIATES[33:]}}, "give rows from 2023-07 or earlier"),
        ({"backtest": {"periods": 31}}, "needs 6 months to learn from"),
        ({"rates": {"method": "var"}}, r"pip install '\.\[arima\]'"),
    ],
)
def test_what_is_lacking_is_named(made, options, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "statsmodels.tsa.api", None)
    monkeypatch.delitem(sys.modules, "pricing.studies.forecast.arima")
    with pytest.raises(pricing.InputError, match=message):
        pricing.forecast(config(made, **options))


@pytest.mark.parametrize("method", ["regression", "arima", "var"])
def test_each_method_recovers_trend_season_and_cause(method):
    rng, t = np.random.default_rng(1), np.arange(60)
    cause = rng.normal(0, 0.3, (60, 1))
    true = np.column_stack([0.2 * np.cos(np.pi * t / 6) + cause[:, 0], 0.01 * t - 0.5 * cause[:, 0]])
    series = Series.of(rng.poisson(2000 * np.exp(true[:48])), np.full((48, 2), 2000))
    found = ahead(series, cause, 12, RatesConfig(method=method), 400, rng)[:, 1:]
    assert found[-1] == pytest.approx(true[48:], abs=0.04)
    assert 0.003 < found[:-1].std(axis=0).mean() < 0.04


def test_intervals_of_rates_hold_nine_times_in_ten():
    rng, inside = np.random.default_rng(0), []
    for seed in range(20):
        for kind in ("steady", "noisy", "seasonal", "trending", "drifting"):
            seen = rng.poisson(500 * np.exp(np.column_stack([*weather.weather(kind, seed, 48).values()])))
            found = ahead(Series.of(seen[:36], np.full((36, 2), 500)), np.zeros((48, 0)), 12, RatesConfig(), 200, rng)
            low, high = np.quantile(np.cumsum(rng.poisson(500 * np.exp(found[:-1, 1:])), axis=1), [0.05, 0.95], axis=0)
            so_far = np.cumsum(seen[36:], axis=0)
            inside.append((low <= so_far) & (so_far <= high))
    assert 0.85 <= np.mean(inside) <= 0.95


def test_however_far_rates_move_they_stay_probabilities():
    market = weather.MARKET
    factors = np.exp(np.random.default_rng(0).normal(0, 5, (4, 200)))
    p = scaled(market.transition(market.today)[1][..., None], flows_of(market), factors)
    assert (p >= 0).all()
    assert p.sum(axis=0) == pytest.approx(1)


def test_in_the_six_state_experiment_the_chain_halves_arimas_error():
    arima, full, hidden = np.mean([six_states.errors(seed, (15, 40)) for seed in range(6)], axis=(0, 1))
    assert full < hidden < arima / 2
