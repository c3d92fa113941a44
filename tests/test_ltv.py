import json

import numpy as np
import pandas as pd
import pytest
import yaml

import pricing
from pricing.errors import InputError
from tests.conftest import ROOT
from tests.markets import dashboard, two_plans, two_states
from tests.reference import Reference

CASES = sorted((ROOT.parent / "shared/cases").glob("*/"))
DISCOUNT = 0.95


def ltv(model, discount=DISCOUNT, **options):
    return pricing.ltv({"model": model, "discount": discount}, **options)


def papers_chain():
    """Two plans, twelve tenures and six periods away: 37 states."""
    curves = {"churn": {1: 0.25, 12: 0.05}, "rejoin": {1: 0.06, 6: 0.02}, "elasticity": {"signups": -1, "churn": 0.5}}
    plans = {
        name: {"price": price, "subscribers": 1000, "signups": 200, "switch": {other: 0.02}, "cost": 1}
        for name, price, other in (("a", 10, "b"), ("b", 15, "a"))
    }
    return {"market_size": 20000, "defaults": curves, "plans": plans}


def reference_of(model, discount=DISCOUNT):
    return Reference(pricing.load({"model": model}).market.general_form(), discount)


def test_one_plan_matches_the_closed_form():
    found = ltv(two_states())
    join, leave, takings = 0.02, 0.05, 8
    incremental = takings / (1 - DISCOUNT * (1 - leave - join))
    away = DISCOUNT * join * incremental / (1 - DISCOUNT)
    assert found.states.ltv.tolist() == pytest.approx([away, away + incremental], rel=1e-12)
    assert found.states.until_leaving[1] == pytest.approx(takings / (1 - DISCOUNT * (1 - leave)), rel=1e-12)
    assert found.worth.event.tolist() == ["signup", "winback", "save"]
    assert found.worth.incremental.tolist() == pytest.approx([incremental] * 3, rel=1e-12)
    assert found.worth.overstated_by.tolist() == pytest.approx([away / incremental] * 3, rel=1e-12)
    assert found.summary()["value"] == pytest.approx(32961.373391, abs=1e-6)
    assert "passing intervention" in repr(found)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_cases_match_a_linear_solve(case, tmp_path):
    config = yaml.safe_load((case / "run.yaml").read_text())
    pricing.run({"model": case / config["model"], "discount": config["discount"], "ltv": {}}, tmp_path)
    reference = Reference(yaml.safe_load((case / config["model"]).read_text()), config["discount"])
    written = pd.read_csv(tmp_path / "ltv.csv")
    assert written.state.tolist() == reference.states
    assert written.ltv.to_numpy() == pytest.approx(reference.alpha([reference.today]), rel=1e-9)
    assert json.loads((tmp_path / "summary.json").read_text())["ltv"]["worth"]


@pytest.mark.parametrize("repeat_from", [1, 2])
@pytest.mark.parametrize(("horizon", "discount"), [(None, DISCOUNT), (1, DISCOUNT), (40, 1)])
def test_schedules_and_horizons_match_dense_matrices(horizon, discount, repeat_from):
    rows, reference = [(10, 12), (12, 13), (9, 15)], Reference(two_plans(1), discount)
    changes = {t: {"low": low, "high": high} for t, (low, high) in enumerate(rows)}
    found = ltv(two_plans(1), discount, horizon=horizon, schedule={"changes": changes, "repeat_from": repeat_from})
    if horizon:
        path, expected, reach = (rows + rows[repeat_from:] * horizon)[:horizon], 0, np.eye(5)
        for prices, before in zip(path, [reference.today, *path], strict=False):
            expected, reach = (
                expected + reach @ reference.takings(prices),
                discount * reach @ reference.matrix(prices, before),
            )
    else:
        expected = reference.alpha(rows, repeat_from)
    assert found.states.ltv.to_numpy() == pytest.approx(expected, rel=1e-9)


def test_every_lever_at_once_adds_up_to_the_value_of_the_schedule():
    offer = {"price": 7, "bills": 2, "elasticity": -1}
    model = dashboard(trial={"conversion": 0.5}, intro=offer, winback=offer, retention=offer | {"accepted": 0.2})
    model["plans"]["yearly"] = dashboard(price=36, term=4)["plans"]["basic"]
    model |= {"period": "quarter", "start": "2027-01", "notice": 1, "rises_reach_subscribers": "never"}
    model |= {"seasons": {"churn": [1.2, 1, 0.8, 1]}, "growth": {"per_year": 0.02}}
    model |= {"inflation": {"willingness": 0.02, "periods": 4}}
    found = ltv(model, schedule={"changes": {2: {"basic": 12}}})
    whole = pricing.value({"model": model, "discount": DISCOUNT}, {"basic": [10, 10, 12]})
    assert found.summary()["value"] == pytest.approx(whole, rel=1e-9)
    value, events = found.states.set_index("state").ltv, found.incremental.set_index(["state", "to"])
    trial = events.loc["never", "basic_1_trial_1_left"]
    assert (trial.event, trial.incremental) == ("signup", pytest.approx(value["basic_1_trial_1_left"] - value["never"]))
    renewals = events[(events.event == "save") & (events.plan == "yearly")].index.get_level_values("state")
    assert len(renewals) and all("_+3" in state for state in renewals)


def test_each_incremental_value_agrees_with_simulated_households():
    found, reference, count = ltv(papers_chain(), 0.9), reference_of(papers_chain(), 0.9), 2000
    matrix, takings = reference.matrix(reference.today, reference.today), reference.takings(reference.today)
    thresholds = (matrix.cumsum(axis=1) + np.arange(37)[:, None]).ravel()
    generator, states, earned = np.random.default_rng(0), np.repeat(np.arange(37), count), 0
    for period in range(90):
        earned = earned + 0.9**period * takings[states]
        states = np.searchsorted(thresholds, states + generator.random(len(states))) % 37
    earned = dict(zip(reference.states, earned.reshape(37, count), strict=True))
    assert found.incremental.event.value_counts().to_dict() == {"save": 48, "winback": 12, "signup": 2}
    for row in found.incremental.itertuples():
        plan = row.state.split("_")[0]
        away = 1 if row.event == "save" else min(row.tenure + 1, 6)
        gains = earned[row.to] - earned["never" if row.event == "signup" else f"{plan}_gone_{away:.0f}"]
        assert row.incremental == pytest.approx(gains.mean(), abs=4 * gains.std() / count**0.5)
    assert [chart.table.frame().shape for chart in found.charts()] == [(18, 3), (24, 3), (12, 3)]


def test_a_plans_save_is_the_mean_over_those_who_would_leave():
    found, reference = ltv(papers_chain()), reference_of(papers_chain())
    value, index = reference.alpha([reference.today]), reference.index
    leavers = reference.households * reference.matrix(reference.today, reference.today)[:, index["a_gone_1"]]
    saves = [value[index[f"a_{min(k + 1, 12)}"]] - value[index["a_gone_1"]] for k in range(1, 13)]
    expected = np.average(saves, weights=[leavers[index[f"a_{k}"]] for k in range(1, 13)])
    assert found.worth.query("event == 'save' and plan == 'a'").incremental.item() == pytest.approx(expected)


def test_intervals_follow_the_models_ranges_without_a_discount():
    model = two_states()
    model["moves"][2]["rate"] = {"low": 0.02, "high": 0.12}
    row = ltv(model, 1, horizon=24).worth.iloc[0]
    kept = 1 - 0.02 - np.array([0.115, 0.07, 0.025])
    expected = 8 * (1 - kept**24) / (1 - kept)
    assert [row.incremental_low, row.incremental, row.incremental_high] == pytest.approx(expected, rel=0.005)


def test_campaigns_are_valued_from_their_counts():
    arms = {"treated": {"households": 4000, "successes": 3300}, "control": {"households": 1000, "successes": 800}}
    campaigns = {"test": {"event": "save", "plan": "a", "tenure": 30, "cost": 500, **arms}}
    found = ltv(papers_chain(), campaigns=campaigns | {"ads": {"event": "signup", "plan": "b", "extra": 10}})
    value, (test, ads) = found.states.set_index("state").ltv, found.campaigns.itertuples()
    each, doubt = value["a_12"] - value["a_gone_1"], 4000 * np.sqrt(0.825 * 0.175 / 4000 + 0.8 * 0.2 / 1000)
    assert (test.extra, test.net) == pytest.approx((100, 100 * each - 500))
    assert test.net_high - test.net_low == pytest.approx(2 * 1.645 * doubt * each, rel=0.03)
    assert (ads.value, ads.classic_value) == pytest.approx((10 * (value["b_1"] - value["never"]), 10 * value["b_1"]))


def test_households_match_a_solve_of_their_own_matrices(write, tmp_path):
    reference, generator = reference_of(papers_chain()), np.random.default_rng(0)
    table = pd.DataFrame(generator.lognormal(0, 1, (300, 3)), columns=["churn", "join", "switch"])
    table = table.assign(customer_id=[f"{i:04}" for i in range(300)], state=generator.choice(reference.states, 300))
    table.loc[0, "churn"], table.loc[1, "join"] = None, 0
    source = write("households.csv", table.to_csv(index=False, sep=";", decimal=","))
    config = {"model": papers_chain(), "discount": DISCOUNT, "ltv": {"households": {"file": source}}}
    pricing.run(config, tmp_path / "out")
    found = pd.read_csv(tmp_path / "out/households.csv", dtype={"customer": str}).set_index("customer")
    assert found.value_at_risk.dropna().is_monotonic_decreasing

    on, plan = reference.paying, np.array([state[0] for state in reference.states])
    for row in table.fillna(1).itertuples():
        among_on = np.where(plan[:, None] == plan, 1, row.switch)
        odds = np.where(on[:, None], np.where(on, among_on, row.churn), np.where(on, row.join, 1))
        matrix = reference.matrix(reference.today, reference.today) * odds
        matrix /= matrix.sum(axis=1, keepdims=True)
        value = np.linalg.solve(np.eye(37) - DISCOUNT * matrix, reference.takings(reference.today))
        state, own = reference.index[row.state], found.loc[row.customer_id]
        assert own.ltv == pytest.approx(value[state], rel=1e-10, abs=1e-12)
        if on[state]:
            leaving = 1 - np.linalg.matrix_power(matrix * on, 3)[state].sum()
            name, tenure = row.state.split("_")
            save = (
                value[reference.index[f"{name}_{min(int(tenure) + 1, 12)}"]] - value[reference.index[f"{name}_gone_1"]]
            )
            assert own.iloc[2:5].tolist() == pytest.approx([save, leaving, save * leaving], rel=1e-9)
        else:
            assert np.isnan(own.chance_of_leaving)


def test_between_bills_what_is_at_stake_is_the_renewal():
    table = pd.DataFrame({"customer_id": ["early", "late"], "state": ["basic_1", "basic_1_+2"]})
    found = ltv(dashboard(term=4), households={"file": table, "leaving_within": 2})
    assert found.households.chance_of_leaving.to_dict() == pytest.approx({"late": 0.1, "early": 0})
    assert found.households.incremental.tolist() == pytest.approx([found.worth.incremental.iloc[-1]] * 2)
    assert "early" not in repr(found) + json.dumps(found.summary())


def campaign(**keys):
    return {"ltv": {"campaigns": {"x": {"event": "save", "extra": 1} | keys}}}


def households(**columns):
    return {"ltv": {"households": {"file": pd.DataFrame({"customer_id": ["1", "2"], "state": "away"} | columns)}}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"discount": 1}, "horizon"),
        ({"discount": {"low": 0.9, "high": 1}}, "horizon"),
        ({"discount": None, "discount_rate_per_year": 0}, "horizon"),
        ({"discount": 1.01, "ltv": {"horizon": 12}}, "below 1"),
        ({"discount": 1, "ltv": {"horizon": 12}, "optimize": {"prices": {"basic": {"choices": [10]}}}}, "infinite"),
        ({"ltv": {"schedule": "optimum"}}, "needs an `optimize` section"),
        (campaign(plan="basik"), "did you mean 'basic'"),
        (campaign(tenure=3), "lifecycle"),
        (campaign(extra=None), "either `extra`"),
        (campaign(extra=None, treated={"households": 1, "successes": 2}), "more successes"),
        ({"ltv": {"households": {}}}, "name a table"),
        (households(state="membr"), "did you mean 'member'"),
        (households(customer_id=["1", "1"]), "repeats a customer"),
        (households(churn=-1), "from 0 to"),
    ],
)
def test_bad_input_says_what_is_needed(changes, message):
    with pytest.raises(InputError, match=message):
        pricing.run({"model": two_states(), "discount": DISCOUNT, "ltv": {}} | changes)
