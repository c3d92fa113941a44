import csv
import datetime as dt
import json
import types
import typing

import openpyxl
import pytest
import stripe.params

import pricing
from pricing.export.stripe import minor_units
from tests.markets import config, dashboard, two_plans, two_states
from tests.reference import Reference, obeys

SETTING = {"start": "2027-03", "currency": "USD"}
RANGES = {"low": {"min": 7, "max": 13}, "high": {"min": 9, "max": 17}}


def of_own(model, changes, **export):
    """A run that exports a given schedule."""
    run = config(SETTING | model, {"basic": {"choices": [9, 10, 12]}}, 0.8, plan_periods=3)
    return run | {
        "compare": {"rule_costs": False, "schedules": {"own": changes}},
        "export": {"policy": "own", **export},
    }


@pytest.mark.parametrize("seed", range(4))
def test_rounded_prices_keep_the_rules_and_read_back_with_the_reported_value(tmp_path, seed):
    rules = {
        "min_gap": 3,
        "plan_periods": 5,
        "max_increase": 0.0777,
        "max_decrease": 0.0333,
        "ladder": ["low", "high"],
        "ladder_gap": 0.19,
    }
    run = config(two_plans(seed) | SETTING, RANGES, **rules)
    result = pricing.export_schedule(run, tmp_path)
    rows = result.schedule[["low", "high"]].to_numpy()
    assert (rows == rows.round(2)).all()
    assert obeys(rows, run["model"]["prices"], run["optimize"])
    assert result.value == pytest.approx(Reference(run["model"], 0.95).value(rows), rel=1e-10)
    assert result.value < result.unrounded_value
    for kind in ("csv", "json", "xlsx"):
        assert pricing.value(run, tmp_path / f"export/schedule.{kind}") == pytest.approx(result.value, rel=1e-12)


def test_a_cycle_reads_back_too(tmp_path):
    run = config(two_states(shock=0) | SETTING, {"basic": {"min": 5, "max": 13}})
    result = pricing.run(run | {"export": {}}, tmp_path)
    assert result.optimize.repeat_from < len(result.optimize.schedule) - 1
    assert pricing.value(run, tmp_path / "schedule.csv") == pytest.approx(result.optimize.value, rel=1e-10)
    for kind in ("csv", "json", "xlsx"):
        assert pricing.value(run, tmp_path / f"export/schedule.{kind}") == pytest.approx(result.export.value, rel=1e-10)


def test_a_name_like_a_formula_stays_text(tmp_path):
    name = "=SUM(A1)"
    model = SETTING | {"notice": 1, "market_size": 10000, "plans": {name: dashboard()["plans"]["basic"]}}
    run = config(model, {name: {"choices": [10, 12]}}, 0.8, plan_periods=3)
    result = pricing.run(run | {"export": {}, "compare": {"rule_costs": False}, "uncertainty": {"draws": 2}}, tmp_path)
    cells = [
        cell for path in tmp_path.rglob("*.csv") for row in csv.reader(path.read_text().splitlines()) for cell in row
    ]
    assert f"'{name}" in cells
    assert not [cell for cell in cells if cell.startswith("=")]
    book = openpyxl.load_workbook(tmp_path / "export/schedule.xlsx")
    assert {cell.data_type for sheet in book for row in sheet for cell in row if cell.value == name} == {"s"}
    assert [cell.value for cell in book["Changes"][2]][:4] == [
        1,
        dt.datetime(2027, 4, 1),
        dt.datetime(2027, 3, 1),
        name,
    ]
    for kind in ("csv", "xlsx"):
        assert pricing.value(run, tmp_path / f"export/schedule.{kind}") == pytest.approx(result.export.value, rel=1e-12)


def conforms(value, hint):
    """Whether a value fits one of the `stripe` package's type hints, with no unknown or missing keys."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        # Stripe allows any text beside its listed values, for those that it adds later.
        listed = any(
            typing.get_origin(option) is typing.Literal and "" not in typing.get_args(option) for option in arguments
        )
        return any(conforms(value, option) for option in arguments if not (listed and option is str))
    if origin is typing.Literal:
        return value in arguments
    if origin is list:
        return isinstance(value, list) and all(conforms(item, arguments[0]) for item in value)
    if hasattr(hint, "__required_keys__"):
        hints = typing.get_type_hints(hint, localns={"StripeContext": stripe.StripeContext, "Mapping": typing.Mapping})
        has_keys = isinstance(value, dict) and hint.__required_keys__ <= value.keys() <= hints.keys()
        return has_keys and all(conforms(item, hints[key]) for key, item in value.items())
    return type(value) is hint


def test_stripe_bodies_fit_stripes_types_and_follow_a_subscribers_bill(tmp_path):
    changes = {"changes": {0: {"basic": 19.99}, 6: {"basic": 8.2}}}
    pricing.run(
        of_own(dashboard() | {"rises_reach_subscribers": 2}, changes, stripe={"products": {"basic": "prod_1"}}),
        tmp_path,
    )
    prices, schedules = (
        json.loads((tmp_path / f"export/stripe_{name}.json").read_text())
        for name in ("prices", "subscription_schedules")
    )
    assert all(conforms(body, stripe.params.PriceCreateParams) for body in prices)
    assert conforms(schedules["basic"], stripe.params.SubscriptionScheduleCreateParams)
    assert not conforms(
        schedules["basic"] | {"phases": [{"items": [], "iterations": 1}]},
        stripe.params.SubscriptionScheduleCreateParams,
    )

    assert [(body["unit_amount"], body["product"]) for body in prices] == [(1999, "prod_1"), (820, "prod_1")]
    phases = schedules["basic"]["phases"]
    assert [phase["items"][0]["price_data"]["unit_amount"] for phase in phases] == [1000, 1999, 820]
    assert [str(dt.datetime.fromtimestamp(phase["end_date"], dt.UTC)) for phase in phases[:2]] == [
        "2027-05-01 00:00:00+00:00",
        "2027-09-01 00:00:00+00:00",
    ]


@pytest.mark.parametrize(
    ("amount", "currency", "units"),
    [(19.99, "USD", 1999), (1490.0, "JPY", 1490), (1490.0, "ISK", 149000), (2.75, "KWD", 2750)],
)
def test_minor_units(amount, currency, units):
    assert minor_units(amount, currency) == units


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        ({"changes": {t: {"basic": 10 + t} for t in range(11)}}, "needs 11 phases"),
        ({"changes": {0: {"basic": 9}, 1: {"basic": 12}}, "repeat_from": 0}, "change for ever"),
        ({"changes": {0: {"basic": 1e6}}}, "above Stripe's limit"),
    ],
)
def test_past_stripes_limits_nothing_is_written(tmp_path, schedule, expected):
    with pytest.raises(pricing.InputError, match=expected):
        pricing.run(of_own(dashboard(), schedule, stripe={}), tmp_path / "out")
    assert not (tmp_path / "out").exists()
