"""A response that is `unknown` takes what `defaults` assumes, in every draw, and never passes for zero."""

import pytest
from numpy.testing import assert_allclose

import pricing
from tests.markets import dashboard

UNKNOWN = {"elasticity": {"signups": "unknown", "churn": {1: "unknown", 3: "unknown"}}, "shock": "unknown"}
RISE = {"changes": {0: {"basic": 14}}}


def test_every_draw_is_that_of_the_model_with_the_assumptions_written_in():
    assumed = {"elasticity": {"signups": {"draws": [-1.5, -0.5]}, "churn": 0.5}, "shock": {"draws": [1, 3]}}
    sections = {
        "discount": 0.95,
        "optimize": {"prices": {"basic": {"choices": [10, 14]}}, "rules": {"plan_periods": 1}},
        "compare": {"schedules": {"rise": RISE}, "rule_costs": False},
        "uncertainty": {"draws": 20, "scale": {"*.shock": {"low": 0.5, "high": 2}}, "robust": {"draws": 4}},
        "ltv": {"schedule": RISE, "draws": 20},
        "forecast": {"schedule": RISE, "periods": 6, "draws": 20},
        "counterfactual": {"schedule": RISE, "periods": 6, "draws": 20},
    }
    models = dashboard(**UNKNOWN) | {"defaults": assumed}, dashboard(**assumed)
    found, expected = (pricing.run(sections | {"model": model}) for model in models)
    for table in ("risk.csv", "ltv.csv", "forecast.csv", "counterfactual.csv"):
        ours, theirs = (run.files()[table].frame().select_dtypes("number") for run in (found, expected))
        assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)
    swings = (run.uncertainty.sensitivities["swing"] for run in (found, expected))
    assert_allclose(*swings, rtol=1e-9, atol=1e-9)


def test_a_scenario_may_give_an_unknown_response_that_was_assumed_to_be_zero():
    def scenario(model):
        return pricing.counterfactual({"model": model}, schedule=RISE, numbers={"plans.basic.shock": 3}).by_period

    unknown = dashboard(shock="unknown") | {"defaults": {"shock": 0}}
    assert_allclose(scenario(unknown)["subscribers"], scenario(dashboard(shock=1))["subscribers"])


def test_scaling_only_unknown_numbers_is_refused():
    config = {
        "model": dashboard(shock="unknown") | {"defaults": {"shock": 1}},
        "discount": 0.9,
        "optimize": {"prices": {"basic": {"choices": [10, 14]}}},
        "uncertainty": {"scale": {"plans.basic.shock": {"low": 0, "high": 2}}},
    }
    with pytest.raises(pricing.InputError, match=r"unknown number 'plans\.basic\.shock'"):
        pricing.check(config)


def test_under_inflation_a_held_price_needs_its_responses():
    model = dashboard(**UNKNOWN) | {"inflation": {"willingness": 0.05}}
    with pytest.raises(pricing.InputError, match=r"elasticity\.signups.*is needed"):
        pricing.forecast({"model": model})
