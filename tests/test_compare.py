import numpy as np
import pytest
from scipy.optimize import minimize_scalar

import pricing
from tests.markets import config, dashboard, rows_of, two_plans, two_states
from tests.reference import Reference, all_schedules, obeys

MENUS = {"low": {"choices": [9, 10, 11, 12]}, "high": {"choices": [11, 12, 13, 15]}}
RULES = {"min_gap": 3, "plan_periods": 5, "max_increase": 0.1, "ladder": ["low", "high"]}


def ruled(seed):
    return config(two_plans(seed) | {"start": "2027-02"}, MENUS, **RULES)


@pytest.mark.parametrize("seed", range(5))
def test_the_table_agrees_with_the_reference_and_nothing_lawful_beats_the_optimum(seed):
    run = ruled(seed)
    reference, alone = Reference(run["model"], 0.95), pricing.optimize(run)
    result = pricing.compare(
        run, rule_costs=False, schedules={"rash": {"changes": {1: {"low": 12}, "2027-04": {"low": 9.5}}}}
    )
    table = result.policies.set_index("policy")
    assert table.value["hold"] == alone.hold_value
    assert table.value["optimum"] == alone.value
    assert table.rules_broken["rash"] == "prices, ladder, max_increase, min_gap"
    for name, row in table.iterrows():
        rows = rows_of(result.schedule(name))
        subscribers, revenue = reference.path(rows, 37)
        assert row["value"] == pytest.approx(reference.value(rows), rel=1e-10)
        assert [row.subscribers_24m, row.revenue_36m] == pytest.approx([subscribers[24], revenue[36]], rel=1e-10)
        assert obeys(rows, run["model"]["prices"], run["optimize"]) == (not row.rules_broken)
        assert row.rules_broken or row.gap_to_optimum >= -1e-9 * alone.value

    once = run["optimize"] | {"rules": RULES | {"max_changes": 1}}
    best_once = max(map(reference.value, all_schedules(run["model"]["prices"], once)))
    assert table.value["best single change"] == pytest.approx(best_once, rel=1e-9)
    assert rows_of(result.schedule("myopic")).tolist() == [[11, 13]] * 3 + [[12, 13]]


def test_rule_costs_match_enumeration():
    run = config(
        two_plans(1),
        {"low": {"choices": [9, 10, 12]}, "high": {"choices": [12, 13]}},
        min_gap=3,
        plan_periods=5,
        max_increase=0.1,
    )
    result, reference = pricing.compare(run), Reference(run["model"], 0.95)
    costs, ruled_value = result.rule_costs.set_index("rule").cost, result.policies.value[0]
    for rule in ("min_gap", "max_increase"):
        lifted = run["optimize"] | {"rules": {k: v for k, v in run["optimize"]["rules"].items() if k != rule}}
        expected = max(map(reference.value, all_schedules(run["model"]["prices"], lifted))) - ruled_value
        assert costs[rule] == pytest.approx(expected, abs=1e-9 * ruled_value)
    assert costs.max() > 0
    assert costs.min() >= 0


def test_steady_state_yearly_rises_and_payback():
    run = config(two_states(join=-2), {"basic": {"min": 5, "max": 20}}, 0.99, min_gap=12, plan_periods=30)
    reference = Reference(run["model"], 0.99)
    result = pricing.compare(run, yearly_rise=0.1, rule_costs=False, schedules={"cut": {"changes": {0: {"basic": 9}}}})

    def settled_margin(c):
        matrix = reference.matrix([c], [c])
        return (c - 2) * matrix[0, 1] / (matrix[0, 1] + matrix[1, 0])

    steady = minimize_scalar(lambda c: -settled_margin(c), bounds=(5, 20)).x
    assert rows_of(result.schedule("best steady state")).tolist() == [[pytest.approx(steady, rel=1e-3)]]
    assert rows_of(result.schedule("10% a year"))[:, 0].tolist() == [11.0] * 12 + [12.1] * 12 + [13.31]

    def margins(price):
        subscribers, revenue = reference.path([price], 360)
        return (revenue - 2 * subscribers) * 0.99 ** np.arange(360)

    ahead = np.cumsum(margins(9) - margins(10)) > 0
    assert not ahead[0]
    assert result.policies.set_index("policy").payback_period["cut"] == np.flatnonzero(~ahead)[-1] + 1


def test_months_add_up_to_fiscal_quarters():
    result = pricing.compare(ruled(0) | {"fiscal_year_starts": "April"}, rule_costs=False)
    months, quarters = (table[table.policy == "optimum"] for table in (result.by_month, result.by_quarter))
    assert quarters[["quarter", "periods"]].head(3).to_numpy().tolist() == [
        ["FY2027 Q4", 2],
        ["FY2028 Q1", 3],
        ["FY2028 Q2", 3],
    ]
    assert months.month.tolist()[2:5] == ["2027-04", "2027-05", "2027-06"]
    assert quarters.revenue.iloc[1] == pytest.approx(months.revenue.iloc[2:5].sum())
    assert quarters.mrr.iloc[1] == months.mrr.iloc[4] == months.revenue.iloc[4]


def test_all_three_kinds_of_grandfathering_stand_in_one_table():
    run = config(
        dashboard() | {"rises_reach_subscribers": "never"}, {"basic": {"choices": [9, 10, 12]}}, 0.8, plan_periods=3
    )
    table = pricing.compare(run, grandfathering=["at_once", 2, "never"], rule_costs=False).policies
    alone = [
        pricing.optimize(run, overrides={"model.rises_reach_subscribers": how}).value for how in ("at_once", 2, "never")
    ]
    assert table.value.tolist()[-3:] == pytest.approx(alone, rel=1e-10)
    assert len(set(alone)) == 3
