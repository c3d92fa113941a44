import numpy as np
import pytest
import yaml

import pricing
from pricing.inputs.document import to_yaml
from tests.conftest import ROOT
from tests.markets import dashboard
from tests.reference import Reference


def general(model):
    return pricing.load({"model": model, "discount": 0.95}).market.general_form()


def moves_from(model, state):
    return {move["to"]: move for move in model["moves"] if move["from"] == state}


def test_the_shortest_model_is_a_two_state_chain():
    by_hand = {
        "prices": {"basic": 10},
        "states": {"out": {"households": 9000}, "in": {"households": 1000, "pays": "basic"}},
        "moves": [
            {"from": "out", "to": "in", "rate": 0.01, "elasticity": {"basic": -1}},
            {"from": "out", "to": "out"},
            {"from": "in", "to": "out", "rate": 0.1, "elasticity": {"basic": 0.5}, "shock": {"basic": 2}},
            {"from": "in", "to": "in"},
        ],
    }
    value = pricing.value({"model": dashboard(), "discount": 0.95}, {"basic": [11, 9, 13]})
    assert value == pytest.approx(Reference(by_hand, 0.95).value([11, 9, 13]), rel=1e-10)


def test_check_gives_the_dashboard_back_and_says_what_it_assumed():
    readback = pricing.check({"model": dashboard(), "discount": 0.95})
    row = readback.plans.iloc[0]
    assert list(row[["subscribers", "churn", "signups", "mrr"]]) == pytest.approx([1000, 0.1, 90, 10000])
    assert row["lifetime"] == pytest.approx(10, rel=1e-4)
    assert row["subscribers_year_10"] == pytest.approx(10000 * 0.01 / 0.11, rel=1e-6)
    # In the steady state the share subscribed is j / (j + l), whose elasticity is (e_j - e_l) l / (j + l).
    assert row["long_run_elasticity"] == pytest.approx((-1 - 0.5) * 0.1 / 0.11, rel=1e-4)
    assert any("`rejoin`" in line for line in readback.assumptions)
    assert not any("`shock`" in line for line in readback.assumptions)


@pytest.mark.parametrize("curve", [[0.3, 0.25, 0.2, 0.15, 0.1], {1: 0.3, 5: 0.1}, {1: "30%", 3: "20%", 5: "10%"}])
def test_curves(curve):
    model = general(dashboard(churn=curve))
    rates = [moves_from(model, f"basic_{k}")["basic_gone_1"]["rate"] for k in range(1, 6)]
    assert rates == pytest.approx([0.3, 0.25, 0.2, 0.15, 0.1])
    assert "basic_5" in moves_from(model, "basic_5")
    assert [model["states"][f"basic_{k}"]["households"] for k in (1, 2, 3)] == pytest.approx([90, 63, 47.25])


def test_switching_rejoining_and_cross_prices():
    model = dashboard(
        churn=[0.2, 0.1],
        rejoin=[0.1, 0.02],
        lapsed=500,
        switch={"plus": 0.03},
        cross_elasticity={"plus": {"signups": 0.3, "churn": -0.1}},
        elasticity={"signups": -1, "churn": [0.9, 0.5], "rejoin": -2, "switch": 1.5},
    )
    model["plans"]["plus"] = dashboard(price=20, subscribers=200, signups=10)["plans"]["basic"]
    expanded = general(model)
    first = moves_from(expanded, "basic_1")
    assert first["plus_2"] == {
        "from": "basic_1",
        "to": "plus_2",
        "rate": 0.03,
        "elasticity": {"basic": 1.5, "plus": -1.5},
    }
    assert first["basic_gone_1"]["elasticity"] == {"basic": 0.9, "plus": -0.1}
    assert moves_from(expanded, "basic_gone_1")["basic_1"]["elasticity"] == {"basic": -2, "plus": 0.3}
    households = {name: spec.get("households", 0) for name, spec in expanded["states"].items()}
    assert households["basic_gone_1"] + households["basic_gone_2"] == pytest.approx(500)
    assert sum(households.values()) == pytest.approx(10000)
    joining = [m for m in expanded["moves"] if m["to"] == "basic_1"]
    assert sum(households[move["from"]] * move["rate"] for move in joining) == pytest.approx(90)


def test_segments_share_prices_or_have_their_own():
    model = dashboard(cost=1, fee=0.15)
    model["segments"] = {
        "north": {"share": 0.7, "sensitivity": 2},
        "south": {"share": 0.3, "plans": {"basic": {"price": 6}}},
    }
    counts = [{"subscribers": 1000 * share, "signups": 90 * share, "cost": 1, "fee": 0.15} for share in (0.7, 0.3)]
    north = dashboard(**counts[0], elasticity={"signups": -2, "churn": 1}, shock=4) | {"market_size": 7000}
    south = dashboard(**counts[1], price=6) | {"market_size": 3000}
    apart = Reference(general(north), 0.95).value([11]) + Reference(general(south), 0.95).value([8])
    together = pricing.value({"model": model, "discount": 0.95}, {"basic": [11], "basic_south": [8]})
    assert together == pytest.approx(apart, rel=1e-10)


def test_a_full_model_means_what_its_expansion_means():
    config = {"model": str(ROOT / "models/streaming.yaml"), "discount": 0.99}
    expanded = pricing.load(config, {"model.notice": 0}).market.general_form()
    rows = {"with_ads": [8.99, 7.49], "standard": [17.99, 21.99], "premium": [27.99, 27.99]}
    expected = Reference(expanded, 0.99).value(np.array(list(rows.values())).T)
    assert pricing.value(config, rows, overrides={"model.notice": 0}) == pytest.approx(expected, rel=1e-10)
    reread = yaml.safe_load(to_yaml(expanded))
    assert pricing.value({"model": reread, "discount": 0.99}, rows) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    ("plan", "setting"), [({"legacy": [{"price": 7, "subscribers": 10}]}, {}), ({}, {"rises_reach_subscribers": 2})]
)
def test_a_kept_price_has_no_general_form_even_if_nobody_responds_to_it(plan, setting):
    model = dashboard(shock=0, elasticity={"signups": -1, "churn": 0}, **plan) | setting
    with pytest.raises(pricing.InputError, match="general form cannot hold"):
        general(model)


@pytest.mark.parametrize(("period", "count"), [("month", 12), ("week", 52), ("quarter", 4), ("year", 1)])
def test_a_yearly_rate_compounds_to_the_period(period, count):
    project = pricing.load({"model": dashboard() | {"period": period}, "discount_rate_per_year": "10%"})
    assert project.discount**count == pytest.approx(1 / 1.1)


def test_dates_and_money():
    model = pricing.load(
        {"model": dashboard() | {"start": "2027-01-31", "currency": "usd"}, "discount": 0.9}
    ).market.model
    assert [str(model.date(t)) for t in (-2, 1, 2, 13)] == ["2026-11-30", "2027-02-28", "2027-03-31", "2028-02-29"]
    assert (model.when(2), model.price(17.99), model.money(-1234567)) == ("2027-03 (period 2)", "$17.99", "-$1.23M")


def test_stated_spreads_and_destinations_replace_the_assumed_ones():
    shared = {
        "churn": [0.2, 0.1, 0.1, 0.05],
        "rejoin": [0.1, 0.02],
        "elasticity": {"signups": -1, "churn": 1, "switch": 2},
    }
    low = {"price": 5, "subscribers": 100, "by_tenure": {1: 2, 2: 6, 4: 1, 9: 1}, "new_signups": 8}
    low |= {"lapsed": 50, "by_time_away": {1: 1, 7: 0}, "rejoin_to": {"high": 0.25}}
    low |= {"switch": {"high": 0.01}, "cross_elasticity": {"high": {"switch": -0.5}}}
    high = {"price": 9, "subscribers": 50, "signups": 5, "lapsed": 0}
    model = {"market_size": 1000, "defaults": shared, "plans": {"low": low, "high": high}}
    general = pricing.load({"model": model}).market.general_form()
    sizes = {name: state.get("households", 0) for name, state in general["states"].items()}
    moves = {(move["from"], move["to"]): move for move in general["moves"]}
    assert [sizes[f"low_{tenure}"] for tenure in (1, 2, 3, 4)] == pytest.approx([20, 30, 30, 20])
    assert sizes["low_gone_1"] == pytest.approx(50 / 6)
    assert moves["never", "low_1"]["rate"] == pytest.approx(8 / 800)
    assert moves["low_gone_1", "high_1"]["rate"] == pytest.approx(0.025)
    assert moves["never", "high_1"]["rate"] == pytest.approx((5 - 0.25 * (50 * 0.1 + 250 * 0.02) / 6) / 800)
    assert moves["low_1", "high_2"]["elasticity"] == {"low": 2, "high": -0.5}


def test_many_segments_are_valued_as_their_expansion_is():
    model = dashboard(churn={1: 0.2, 4: 0.05}, rejoin={1: 0.1, 3: 0.02})
    model["segments"] = {f"s{i}": {"share": 1 / 20, "sensitivity": 0.5 + i / 20} for i in range(20)}
    assert pricing.load({"model": model}).market.wiring.hubs  # so the tail is solved directly
    expected = Reference(general(model), 0.95).value([11, 12])
    assert pricing.value({"model": model, "discount": 0.95}, {"basic": [11, 12]}) == pytest.approx(expected, rel=1e-10)
