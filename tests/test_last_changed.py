"""`min_gap` counts from the last change that the history shows."""

import datetime as dt

import pytest

import pricing
from tests.billing import saved
from tests.markets import config, dashboard
from tests.test_history_prices import AS_OF, newcomers

DEAF = {"elasticity": {"signups": -0.01, "churn": 0.01, "rejoin": -0.01}, "shock": 0.01}
OPTIMIZE = {"prices": {"a": {"choices": [12, 14]}}, "rules": {"min_gap": 12, "plan_periods": 24}}


def fitted(folder, changed, **assumed):
    """Nobody minds a rise, so it comes on the first day allowed. Period 0 is January 2025."""
    rows = [(n, "a", start, end, 10 if start < changed else 12) for n, start, end, _ in newcomers(3000)]
    fit = {"subscriptions": saved(folder / "h.csv", rows), "as_of": AS_OF, "market_size": 50_000, "backtest_periods": 0}
    return {"fit": fit | {"assume": {"plans": {"a": DEAF}} | assumed}, "discount": 0.99, "optimize": OPTIMIZE}


@pytest.mark.parametrize(
    ("changed", "assumed", "first_allowed"),
    [
        ("2024-10-01", {}, "2025-10-01"),
        ("2024-10-15", {}, "2025-11-01"),
        ("2024-10-01", {"notice": 2}, "2025-10-01"),
        ("2024-12-10", {}, "2026-01-01"),
        ("2023-06-01", {}, "2025-01-01"),
    ],
)
def test_the_next_change_waits_for_the_gap(tmp_path, changed, assumed, first_allowed):
    best = pricing.run(fitted(tmp_path, dt.date.fromisoformat(changed), **assumed)).optimize
    assert best.changes["date"].tolist() == [dt.date.fromisoformat(first_allowed)]
    assert any(f"a last changed on {changed}" in note for note in best.notes) == (changed > "2024")


def test_the_saved_model_remembers_and_the_rules_may_say_otherwise(tmp_path):
    pricing.run(fitted(tmp_path, dt.date(2024, 10, 1)), tmp_path / "out")
    later = {"model": tmp_path / "out/model.yaml", "discount": 0.99, "optimize": OPTIMIZE}
    assert pricing.optimize(later).changes["period"][0] == 9
    assert pricing.optimize(later, **{"rules.last_changed": {"a": 10}}).changes["period"][0] == 2
    assert pricing.optimize(later, **{"rules.min_gap": None}).changes["period"][0] == 0


@pytest.mark.parametrize("is_general", [False, True])
def test_a_change_within_period_0_counts_from_the_next(is_general):
    model = dashboard(**DEAF) | {"start": "2027-01", "last_changed": {"basic": "2027-01-05"}}
    model = pricing.check({"model": model}).market.general_form() if is_general else model
    best = pricing.optimize(config(model, {"basic": {"choices": [10, 12]}}, min_gap=3, plan_periods=8))
    assert best.changes["period"].tolist() == [4]


def test_a_segments_own_price_waits_as_its_plan_does():
    segments = {"a": {"share": 0.5}, "b": {"share": 0.5, "plans": {"basic": {"price": 10}}}}
    model = dashboard(**DEAF) | {"start": "2027-01", "last_changed": {"basic": "2026-12"}, "segments": segments}
    menus = {name: {"choices": [10, 12]} for name in ("basic", "basic_b")}
    assert pricing.optimize(config(model, menus, min_gap=3, plan_periods=8)).changes["period"].tolist() == [2, 2]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"last_changed": {"basic": "2026-01"}}, "needs `start`"),
        ({"start": "2027-01", "last_changed": {"basik": "2026-01"}}, "did you mean 'basic'"),
    ],
)
def test_a_last_change_that_cannot_be_placed_is_refused(keys, message):
    with pytest.raises(pricing.InputError, match=message):
        pricing.check({"model": dashboard() | keys})
