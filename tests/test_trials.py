"""A plan with a free trial is the same business as one without, that gets the same paying sign-ups a little later."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pricing
from tests.businesses import Maker
from tests.markets import dashboard

RISE = {"changes": {0: {"basic": 13}}}


def with_trial(conversion=0.1, periods=1, plan=None, **trial):
    signups = {"signups": 90 / conversion, "trial": {"conversion": conversion, "periods": periods, **trial}}
    return dashboard(**signups | (plan or {}))


def forecast(model, **options):
    return pricing.forecast({"model": model}, periods=60, draws=20, **options).by_period


@pytest.mark.parametrize("conversion", [0.05, 0.5, 1])
@pytest.mark.parametrize("periods", [1, 3])
@pytest.mark.parametrize("plan", [{}, {"lapsed": 3000}, {"intro": {"price": 5, "bills": 2, "elasticity": -1}}])
def test_trials_times_conversion_read_back_as_paying_signups(conversion, periods, plan):
    plain, tried = (
        pricing.check({"model": m}).plans for m in (dashboard(**plan), with_trial(conversion, periods, plan))
    )
    figures = ["subscribers", "mrr", "signups", "churn", "lifetime"]
    assert tried["signups"][0] == pytest.approx(90)
    assert_allclose(tried[figures], plain[figures], rtol=1e-6)


def test_those_whom_rejoin_brings_back_pay_at_once():
    model = dashboard(signups=500, rejoin=0.02, lapsed=2000, trial={"conversion": 0.25})
    assert pricing.check({"model": model}).plans["signups"][0] == pytest.approx(40 + 460 * 0.25)


def test_signups_may_count_those_who_pay():
    counted = dashboard(signups_count="paying", trial={"conversion": 0.1})
    assert_allclose(
        forecast(counted, schedule=RISE)["subscribers"], forecast(with_trial(), schedule=RISE)["subscribers"]
    )


def test_by_default_the_plan_responds_as_it_would_without_a_trial():
    large = {"market_size": 1_000_000}
    plain, tried = (forecast(model | large, schedule=RISE) for model in (dashboard(), with_trial()))
    assert tried["subscribers"].iloc[-1] == pytest.approx(plain["subscribers"].iloc[-1], rel=0.002)


@pytest.mark.parametrize("conversion", [0.1, 0.9])
def test_a_trials_elasticity_is_that_of_its_conversion(conversion):
    model = with_trial(conversion, elasticity=-0.4)
    held, nudged = (forecast(model, schedule={"changes": {0: {"basic": p}}})["joined"][1] for p in (10, 10.001))
    assert np.log(nudged / held) / np.log(1.0001) == pytest.approx(-0.4, rel=1e-3)


def test_a_market_too_small_for_its_trials_is_refused():
    with pytest.raises(pricing.InputError, match="those on trial"):
        pricing.check({"model": with_trial(0.01, periods=2)})


@pytest.mark.parametrize("is_general", [False, True])
def test_more_joining_means_more_trials_and_the_same_conversion(is_general):
    model = with_trial(0.7, periods=2)
    model = pricing.check({"model": model}).market.general_form() if is_general else model
    joined = forecast(model)["joined"][1]
    effect = pricing.counterfactual({"model": model}, multiply={"joined": 4}, periods=3).by_period["subscribers_effect"]
    assert_allclose(effect, [0, 0, 0, 3 * joined], atol=1e-9)


def test_a_trial_laid_over_a_fit_keeps_the_paying_signups_that_were_measured(tmp_path):
    fit = Maker(1, 0, tmp_path).fitted()[0]["fit"]
    on_plan = {"plans": {"basic": (trial := {"trial": {"conversion": 0.3}})}}
    assumed = [{}, {"defaults": trial}, on_plan, {"segments": {"a": {"share": 0.5}, "b": {"share": 0.5} | on_plan}}]
    plain, *tried = (pricing.check({"fit": fit | {"assume": each}}).plans["signups"][0] for each in assumed)
    assert tried == pytest.approx([plain] * 3)

    stated = {"plans": {"basic": trial | {"signups": 200, "rejoin": 0}}}
    assert pricing.check({"fit": fit | {"assume": stated}}).plans["signups"][0] == pytest.approx(200 * 0.3)
    scenario = {"numbers": {"plans.basic.trial.conversion": 0.5}}
    with pytest.raises(pricing.InputError, match="would change nothing"):
        pricing.run({"fit": fit | {"assume": on_plan}, "counterfactual": scenario})


def test_a_written_out_trial_that_a_few_stay_in_is_still_a_trial():
    moves = [("away", "trial", 0.01), ("trial", "member", 0.7), ("trial", "away", 0.29), ("member", "away", 0.05)]
    states = {"away": {"households": 9000}, "trial": {}, "member": {"pays": "basic"}}
    written = [{"from": a, "to": b, "rate": rate} for a, b, rate in moves] + [{"from": s, "to": s} for s in states]
    model = {"prices": {"basic": 10}, "states": states, "moves": written}
    effect = pricing.counterfactual({"model": model}, multiply={"joined": 4}, periods=2).by_period["subscribers_effect"]
    assert_allclose(effect, [0, 0, 3 * 90 * 0.7], atol=1e-9)
