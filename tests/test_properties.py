import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pricing
from tests.markets import config, rows_of, two_plans
from tests.reference import Reference, all_schedules, obeys

MENUS = {"low": {"choices": [9, 10, 11]}, "high": {"choices": [11, 12, 14]}}
RANGES = {"low": {"min": 7, "max": 13}, "high": {"min": 9, "max": 17}}
seeds = st.integers(0, 10_000)
populations = st.lists(st.floats(1, 1000), min_size=5, max_size=5).map(np.array)
optional_rules = {
    "max_increase": st.sampled_from([0, 0.1, 0.2]),
    "max_decrease": st.sampled_from([0, 0.1]),
    "ladder": st.just(["low", "high"]),
    "last_changed": st.dictionaries(st.sampled_from(["low", "high"]), st.integers(1, 3)),
    "change_periods": st.lists(st.integers(0, 4), min_size=1, unique=True).map(lambda periods: [*periods, 4]),
    "max_changes": st.just(1),
}
rule_sets = st.fixed_dictionaries({}, optional=optional_rules)


def solved(seed, prices=MENUS, **rules):
    run = config(two_plans(seed), prices, 0.93, **{"min_gap": 3, "plan_periods": 5} | rules)
    return run, pricing.optimize(run)


@given(seeds, rule_sets, st.sampled_from([MENUS, RANGES, MENUS | {"high": RANGES["high"]}]))
def test_every_schedule_obeys_its_rules_and_has_its_stated_value(seed, rules, prices):
    run, best = solved(seed, prices, **rules)
    rows = rows_of(best.schedule)
    assert obeys(rows, run["model"]["prices"], run["optimize"], best.repeat_from)
    assert best.value == pytest.approx(Reference(run["model"], 0.93).value(rows, best.repeat_from), rel=1e-10)


@given(seeds, rule_sets)
def test_the_optimum_is_the_enumerated_one(seed, rules):
    run, best = solved(seed, **rules)
    reference = Reference(run["model"], 0.93)
    expected = max(map(reference.value, all_schedules(run["model"]["prices"], run["optimize"])))
    assert best.value == pytest.approx(expected, rel=1e-9)


@given(seeds, populations, populations, st.floats(0.1, 0.9), st.floats(0.01, 1e4))
def test_the_value_is_convex_and_proportional_to_the_households(seed, first, second, share, size):
    policy = solved(seed, ladder=["low", "high"])[1].policy
    one, other = policy(first).value, policy(second).value
    assert policy(share * first + (1 - share) * second).value <= (share * one + (1 - share) * other) * (1 + 1e-9)
    assert policy(size * first).value == pytest.approx(size * one, rel=1e-9)


@given(seeds, rule_sets, st.sampled_from(sorted(optional_rules)), st.data())
def test_a_tighter_rule_never_raises_the_value(seed, rules, added, data):
    looser = {rule: value for rule, value in rules.items() if rule != added}
    tighter = looser | {added: data.draw(optional_rules[added])}
    assert solved(seed, **tighter)[1].value <= solved(seed, **looser)[1].value * (1 + 1e-9)
