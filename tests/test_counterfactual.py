"""Scenarios to come, against dense matrices."""

import copy
from itertools import pairwise

import numpy as np
import pytest

import pricing
from tests.markets import dashboard, two_plans, two_states
from tests.reference import Reference

PERIODS = 18
RISE = {"changes": {2: {"basic": 12}}}


def compared(model, **options):
    return pricing.counterfactual({"model": model, "discount": 0.9}, periods=PERIODS, **options)


def parts(found, measure="revenue"):
    return found.split.set_index("part")[f"{measure}_effect"]


def test_two_schedules_follow_their_own_paths_and_the_parts_add_up():
    model = two_plans(2)
    found = compared(model, schedule={"changes": {1: {"high": 14}}}, against={"schedule": {"changes": {0: {"low": 9}}}})
    own, other = (Reference(model, 0.9).path(rows, PERIODS + 1) for rows in ([[10, 12], [10, 14]], [[9, 12]]))
    table, groups = found.by_period, found.by_group
    for measure, path, otherwise in zip(("subscribers", "revenue"), own, other, strict=True):
        assert table[measure].to_numpy() == pytest.approx(path, rel=1e-11)
        assert table[f"{measure}_counterfactual"].to_numpy() == pytest.approx(otherwise, rel=1e-11)
        effect = found.total[f"{measure}_effect"]
        assert parts(found, measure).sum() == pytest.approx(effect)
        assert groups.groupby("by")[f"{measure}_effect"].sum().tolist() == pytest.approx([effect] * 3)
    gaps = own[1] - other[1]
    assert found.total["revenue_effect"] == pytest.approx(gaps.sum())
    assert found.total["discounted_revenue_effect"] == pytest.approx(gaps @ 0.9 ** np.arange(PERIODS + 1))
    assert parts(found)["switching"] < 0 < parts(found)["price"]


@pytest.mark.parametrize(
    ("responses", "moved"),
    [({"join": 0, "leave": 0, "shock": 0}, None), ({"join": 0}, "churn"), ({"leave": 0, "shock": 0}, "acquisition")],
)
def test_only_the_rates_that_respond_take_a_part(responses, moved):
    found = compared(two_states(**responses), schedule=RISE)
    split = parts(found)
    assert split["price"] == pytest.approx(2 * found.by_period.subscribers[2:].sum())
    assert split[split < -1e-6].index.tolist() == ([moved] if moved else [])
    assert split.drop(["price", moved], errors="ignore").abs().max() < 1e-6


def test_todays_subscribers_are_followed_until_they_first_leave():
    model = two_states()
    cohort = compared(model, schedule=RISE).by_group.set_index("group").loc["subscribed today"]
    prices = [10, 10, 10] + [12] * (PERIODS - 2)
    staying = [Reference(model, 0.9).matrix([now], [before])[1, 1] for before, now in pairwise(prices)]
    assert cohort.subscribers == pytest.approx(100 * np.prod(staying))
    assert cohort.subscribers_counterfactual == pytest.approx(100 * 0.95**PERIODS)


def test_a_scenario_is_the_model_with_those_numbers():
    model = two_states(leave=0)
    changed = copy.deepcopy(model)
    changed["moves"][2] |= {"rate": 0.04, "elasticity": {"basic": 1.0}}
    changed["states"]["away"]["households"] = 1200
    numbers = {"moves.2.rate": "4%", "moves.2.elasticity.basic": 1, "states.away.households": 1200}
    found = compared(model, numbers=numbers, schedule=RISE, against={"schedule": RISE})
    for column, written in (("revenue", changed), ("revenue_counterfactual", model)):
        expected = Reference(written, 0.9).path([10, 10, 12], PERIODS + 1)[1]
        assert found.by_period[column].to_numpy() == pytest.approx(expected, rel=1e-11)
    assert parts(found)["starting point"] > 0
    assert parts(found)["price"] == 0


def test_a_multiplier_scales_its_rate_exactly():
    fewer = two_states()
    fewer["moves"][2]["rate"] = 0.045
    found = compared(two_states(), multiply={"left": 0.9})
    assert found.by_period.subscribers.to_numpy() == pytest.approx(Reference(fewer, 0.9).path([10], PERIODS + 1)[0])
    assert parts(found)["churn"] == pytest.approx(found.total["revenue_effect"])
    assert found.total["margin_effect"] == pytest.approx(0.8 * found.total["revenue_effect"])


def test_an_interval_comes_from_the_range_of_the_models_numbers():
    found = compared(two_states(leave={"low": 0, "high": 2}), schedule=RISE).total

    def effect(leave):
        reference = Reference(two_states(leave=leave), 0.9)
        return (reference.path([10, 10, 12], PERIODS + 1)[1] - reference.path([10], PERIODS + 1)[1]).sum()

    assert found["revenue_effect"] == pytest.approx(effect(1))
    for end, leave in (("low", 1.9), ("high", 0.1)):  # 1,000 draws lie 0.002 apart
        assert effect(leave + 0.002) < found[f"revenue_effect_{end}"] < effect(leave - 0.002)


def test_where_subscribers_keep_their_price_a_rise_leaves_them_alone():
    found = compared(dashboard() | {"rises_reach_subscribers": "never"}, schedule=RISE)
    cohorts = found.by_group.set_index("group")
    assert cohorts.revenue_effect["subscribed today"] == pytest.approx(0, abs=1e-6)
    assert parts(found)["acquisition"] < 0 < parts(found)["price"]
    assert parts(found, "subscribers")["price"] == pytest.approx(0, abs=0.2 * abs(found.total["subscribers_effect"]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "needs the `date` of a past price change"),
        ({"date": "2025-03"}, "needs the billing history"),
        ({"date": "2025-03", "schedule": RISE}, "keep one kind"),
        ({"date": "2025-03", "announced": "2025-04"}, "`announced` is after `date`"),
        ({"numbers": {"moves.2.rat": 0.1}}, "did you mean 'moves.2.rate'"),
        ({"numbers": {"moves.2.rate": 4}}, "for 4% write 0.04"),
    ],
)
def test_what_cannot_be_done_is_refused_with_a_remedy(options, message):
    with pytest.raises(pricing.InputError, match=message):
        compared(two_states(), **options)
