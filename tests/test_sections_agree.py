"""Every section, on generated businesses: one schedule has one value, one path and one starting point everywhere.

A new section or lever joins here, and in tests/businesses.py. `PRICING_TEST_BUSINESSES=200` tries more of them.
"""

import json
import os

import numpy as np
import pytest
import yaml
from numpy.testing import assert_allclose

import pricing
from pricing.cli.terminal import show
from tests.businesses import FEATURES, FORMS, Maker, business

SEEDS = range(int(os.environ.get("PRICING_TEST_BUSINESSES", len(FORMS))))
EXACT = 1e-9


def test_the_businesses_cover_every_feature_and_form():
    makers = [Maker(seed, 0, None) for seed in range(len(FORMS))]
    written = [maker for maker in makers if maker.form == "lifecycle"]
    assert set().union(*(maker.has for maker in written)) == set(FEATURES)
    assert {maker.is_dated for maker in written} == {True, False}


@pytest.mark.parametrize("seed", SEEDS)
def test_all_sections_agree(seed, tmp_path, capsys):
    made, folder = business(seed, 0.2, tmp_path), tmp_path / "out"
    run, readback = pricing.run(made.config, folder), pricing.check(made.config)
    one_value(run, made.config, folder)
    one_path(run, readback)
    one_starting_point(run, readback, made)
    one_story(run, readback, made, folder, capsys)

    certain = business(seed, 0, tmp_path).config
    if "fit" in certain:
        certain = from_saved_model(certain, folder)
    again = pricing.run(certain)
    assert again.optimize.value == pytest.approx(run.optimize.value, rel=EXACT)
    assert_allclose(again.forecast.by_period["subscribers"], run.forecast.by_period["subscribers"], rtol=EXACT)
    draws_equal_the_central_run(again)


def one_value(run, config, folder):
    best, value = run.optimize, run.compare.policies.set_index("policy")["value"]
    assert value["optimum"] == pytest.approx(best.value, rel=EXACT)
    assert value["hold"] == pytest.approx(best.hold_value, rel=EXACT)
    assert run.export.unrounded_value == pytest.approx(best.value, rel=EXACT)
    assert run.ltv.summary()["value"] == pytest.approx(value["mine"], rel=EXACT)
    saved = folder / "resolved/config.yaml"
    assert pricing.value(saved, folder / "schedule.csv") == pytest.approx(best.value, rel=EXACT)
    assert pricing.value(config, folder / "export/schedule.json") == pytest.approx(run.export.value, rel=EXACT)


def one_path(run, readback):
    model, forecast, scenario = run.project.market.model, run.forecast.by_period, run.counterfactual.by_period
    projected = dict(list(run.optimize.projection.groupby("policy")))
    compared, a_year = run.compare.policies.set_index("policy"), model.periods_a_year
    shared = min(len(forecast), len(projected["optimum"]))
    for measure in ("subscribers", "revenue"):
        assert_allclose(scenario[measure], forecast[measure], rtol=EXACT)
        other = scenario[f"{measure}_counterfactual"]
        assert_allclose(other[:shared], projected["optimum"][measure][:shared], rtol=EXACT)
        assert compared[f"{measure}_12m"]["mine"] == pytest.approx(forecast[measure][a_year], rel=EXACT)
        assert compared[f"{measure}_12m"]["optimum"] == pytest.approx(other[a_year], rel=EXACT)
    assert_allclose(scenario["margin_counterfactual"][:shared], projected["optimum"]["margin"][:shared], rtol=EXACT)
    held = projected["hold"]["subscribers"].to_numpy()
    assert_allclose(
        readback.plans.iloc[-1][["subscribers_year_1", "subscribers_year_3"]].tolist(), held[[a_year, 3 * a_year]]
    )
    moved = forecast["joined"] + forecast["rejoined"] - forecast["left"]
    assert_allclose(moved[1:], forecast["subscribers"].diff()[1:], atol=1e-6)


def one_starting_point(run, readback, made):
    today, forecast, states = readback.plans.iloc[-1], run.forecast.by_period, run.ltv.states
    projected = run.optimize.projection.query("period == 0")
    pays = [state.bill is not None for state in run.project.market.graph.states]
    counts = [today["subscribers"], forecast["subscribers"][0], run.project.market.households @ pays]
    assert_allclose([*counts, *projected["subscribers"]], made.subscribers, rtol=EXACT)
    assert states["households"].sum() == pytest.approx(run.project.market.households.sum(), rel=EXACT)

    mrr = forecast["recurring_revenue"][0] * run.project.market.model.periods_a_year / 12
    assert_allclose([mrr, *projected.query("policy == 'hold'")["mrr"]], today["mrr"], rtol=EXACT)
    # The schedule's first change is announced in period 1 at the earliest, so period 0's moves are today's.
    assert forecast["joined"][1] + forecast["rejoined"][1] == pytest.approx(today["signups"], rel=EXACT)
    assert forecast["left"][1] == pytest.approx(today["churn"] * made.subscribers, rel=EXACT)


def one_story(run, readback, made, folder, capsys):
    show([*readback.story(), *run.story()])
    printed, report = capsys.readouterr().out, (folder / "report.html").read_text("utf-8")
    money = run.project.market.model.money
    for text in (printed, report):
        assert f"{made.market_size:,} households" in text
        assert f"Gain over holding today's prices: {money(run.optimize.gain, signed=True)}" in text
        assert f"{run.forecast.by_period['subscribers'].iloc[-1]:,.0f}" in text
        assert money(run.uncertainty.policies["gain_mean"][0], signed=True) in text
    assert " nan" not in printed.lower()


def from_saved_model(config, folder):
    """The fit's model as a user would keep it, with each of its ranges and draws narrowed to the central value."""
    draws = json.loads((folder / "model_draws.json").read_text())
    draws["draws"] = {name: [np.mean(values)] * 3 for name, values in draws["draws"].items()}
    (folder / "model_draws.json").write_text(json.dumps(draws))
    model = yaml.safe_load((folder / "model.yaml").read_text()) | config.pop("fit")["assume"]
    (folder / "model.yaml").write_text(yaml.safe_dump(model))
    return config | {"model": folder / "model.yaml"}


def draws_equal_the_central_run(run):
    risk, compared = (table.set_index("policy") for table in (run.uncertainty.policies, run.compare.policies))
    for end in ("mean", "low", "high"):
        assert_allclose(risk[f"value_{end}"], compared["value"][risk.index], rtol=EXACT)
    for table, name in (
        (run.ltv.states, "ltv"),
        (run.ltv.worth, "incremental"),
        (run.counterfactual.by_period, "subscribers_effect"),
        (run.counterfactual.by_period, "margin_effect"),
    ):
        for end in ("low", "high"):
            assert_allclose(table[f"{name}_{end}"], table[name], rtol=1e-7, atol=1e-5)
    # Only chance is left in a forecast's band, and a count of independent households varies by less than its root.
    forecast = run.forecast.by_period
    width = forecast["subscribers_high"] - forecast["subscribers_low"]
    assert (width <= 7 * np.sqrt(forecast["subscribers"].cummax())).all()
