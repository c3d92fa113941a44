"""A handful of households, where every possible population can be listed."""

import numpy as np
import pytest
from scipy.stats import binom

import pricing
from tests.markets import config, two_plans, two_states
from tests.reference import Reference

SIZE, DISCOUNT, MENU = 4, 0.9, [5, 9, 13]
MODEL = two_states(shock=0, join=-2, leave=1.2)
MODEL["moves"][0]["rate"], MODEL["moves"][2]["rate"] = 0.1, 0.15
MODEL["states"]["away"]["households"], MODEL["states"]["member"]["households"] = 3, 1
RUN = config(MODEL, {"basic": {"choices": MENU}}, DISCOUNT)


def chances(members, price):
    """Of each number of members next period."""
    matrix = Reference(MODEL, DISCOUNT).matrix([price], [price])
    staying, joining = (
        binom.pmf(np.arange(n + 1), n, p) for n, p in ((members, matrix[1, 1]), (SIZE - members, matrix[0, 1]))
    )
    return np.convolve(staying, joining)


def exact_value(price_by_members):
    matrix = np.array([chances(members, price) for members, price in enumerate(price_by_members)])
    takings = np.arange(SIZE + 1) * (np.array(price_by_members) - 2)
    return np.linalg.solve(np.eye(SIZE + 1) - DISCOUNT * matrix, takings)[1]


def test_the_feedback_policy_earns_its_exact_value():
    best = pricing.optimize(RUN)
    expected = exact_value([best.policy([SIZE - members, members]).prices["basic"] for members in range(SIZE + 1)])
    stochastic_optimum = max(exact_value([MENU[i] for i in choice]) for choice in np.ndindex(*[len(MENU)] * (SIZE + 1)))
    found = pricing.uncertainty(RUN, draws=2, population={"runs": 20_000}).population

    assert found.deterministic_value == pytest.approx(best.value, rel=1e-10)
    assert found.fixed_mean == pytest.approx(best.value, abs=4 * found.fixed_sd / 20_000**0.5)
    assert best.value * 1.01 < expected <= stochastic_optimum * (1 + 1e-12)
    assert found.feedback_mean == pytest.approx(expected, abs=4 * found.feedback_sd / 20_000**0.5)
    assert found.deterministic_value + found.feedback_gain == pytest.approx(expected, rel=0.005)


def test_under_rules_chance_shrinks_with_size_and_reacting_does_no_harm():
    run = config(
        two_plans(1),
        {"low": {"choices": [9, 10, 11, 12]}, "high": {"choices": [11, 12, 13, 15]}},
        min_gap=3,
        plan_periods=5,
    )
    small, large = (
        pricing.uncertainty(run, draws=2, population={"runs": 2000, "households": n}).population for n in (20, 200_000)
    )
    for found in (small, large):
        assert found.fixed_mean == pytest.approx(found.deterministic_value, abs=4 * found.fixed_sd / 2000**0.5)
        assert found.feedback_mean == pytest.approx(
            found.deterministic_value + found.feedback_gain, abs=4 * found.feedback_sd / 2000**0.5
        )
    assert (small.fixed_sd / small.fixed_mean) / (large.fixed_sd / large.fixed_mean) == pytest.approx(100, rel=0.2)
    assert small.feedback_gain / small.fixed_mean > large.feedback_gain / large.fixed_mean >= 0
