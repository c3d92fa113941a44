import numpy as np
import pytest
from scipy import stats

import pricing
from pricing.inputs.estimates import parse_estimate
from pricing.inputs.numbers import CHANCE
from tests.conftest import ROOT
from tests.markets import config, dashboard, rows_of, two_states
from tests.reference import Reference, all_schedules

MENU = {"basic": {"choices": [9, 10, 11, 12, 14]}}


def ruled(model, discount=0.95):
    return config(model, MENU, discount, min_gap=3, plan_periods=6)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ({"low": 0.1, "high": 0.3}, stats.uniform(0.1, 0.2)),
        ({"low": 0.1, "likely": 0.15, "high": 0.3}, stats.triang(0.25, 0.1, 0.2)),
        ({"mean": 0.1, "sd": 0.1}, stats.truncnorm(-1, 9, 0.1, 0.1)),
        ({"median": 0.01, "sigma": 0.3}, stats.lognorm(0.3, scale=0.01)),
    ],
)
def test_distributions(written, expected):
    levels = np.linspace(0.01, 0.99, 9)
    np.testing.assert_allclose(parse_estimate(CHANCE, written).quantiles(levels), expected.ppf(levels), rtol=1e-9)


def test_every_policy_is_valued_on_the_same_draws():
    model = two_states(shock={"low": -0.5, "high": 0.5}, join={"mean": -0.8, "sd": 0.5}, leave={"low": 0, "high": 1.2})
    result = pricing.uncertainty(
        ruled(model, {"low": 0.9, "high": 0.97}), draws=101, scale={"states.away.*": {"low": 0.5, "high": 1.5}}
    )
    best, draws = rows_of(pricing.optimize(ruled(model, 0.935)).schedule), result.draws
    expected = []
    for shock, join, leave, discount, size in draws[
        [
            "moves.2.shock.basic",
            "moves.0.elasticity.basic",
            "moves.2.elasticity.basic",
            "discount",
            "scale states.away.*",
        ]
    ].to_numpy():
        reference = Reference(two_states(shock, join, leave), discount)
        expected.append([reference.value(rows, households=[900 * size, 100]) for rows in (best, [10])])
    values = np.array(expected)
    np.testing.assert_allclose(draws[["value of optimum", "value of hold"]], values, rtol=1e-10)

    row, gains = result.policies.set_index("policy").loc["optimum"], values[:, 0] - values[:, 1]
    assert 0 < row.chance_of_loss == (gains < 0).mean()
    assert [row.value_low, row.gain_high] == pytest.approx([np.percentile(values[:, 0], 5), np.percentile(gains, 95)])
    assert row.regret_mean == pytest.approx(np.maximum(-gains, 0).mean())


def test_a_lifecycle_draw_is_the_model_with_those_numbers():
    def model(churn, size):
        return dashboard(churn={1: churn, 4: 0.05}, rejoin=0.02) | {"market_size": size}

    draws = pricing.uncertainty(ruled(model({"draws": [0.1, 0.3]}, {"draws": [8000, 20000]})), draws=4).draws
    pairs = draws[["plans.basic.churn.1", "market_size"]].to_numpy()
    assert sorted(pairs.tolist()) == [[0.1, 8000]] * 2 + [[0.3, 20000]] * 2
    assert draws["value of hold"].tolist() == pytest.approx(
        [pricing.value(ruled(model(*pair)), {"basic": [10]}) for pair in pairs], rel=1e-10
    )


@pytest.mark.parametrize("objective", ["expected", "cvar"])
@pytest.mark.parametrize("leave", [0.2, {"low": 0.2, "high": 0.2}])
def test_without_uncertainty_the_robust_schedule_is_the_plain_one(objective, leave):
    run = pricing.run(
        ruled(two_states(1, -0.5, leave))
        | {"uncertainty": {"draws": 2, "robust": {"objective": objective, "draws": 4}}}
    )
    assert len(run.optimize.changes)
    assert run.uncertainty.robust_schedule.equals(run.optimize.schedule)


@pytest.mark.parametrize(("objective", "worst"), [("expected", 4), ("cvar", 1), ("cvar", 2)])
def test_the_robust_schedule_matches_enumeration(objective, worst):
    joins, leaves = [-0.2, -0.9, -0.4, -0.6], [0.1, 0.2, 0.55, 0.3]
    run = ruled(two_states(1, {"draws": joins}, {"draws": leaves}))
    references = [Reference(two_states(1, *pair), 0.95) for pair in zip(joins, leaves, strict=True)]

    def score(rows):
        return np.mean(sorted(r.value(rows) - r.value([10]) for r in references)[:worst])

    found = pricing.uncertainty(run, draws=4, robust={"objective": objective, "tail": worst / 4, "draws": 4})
    assert score(rows_of(found.robust_schedule)) == pytest.approx(
        max(map(score, all_schedules({"basic": 10.0}, run["optimize"]))), rel=1e-9
    )


def test_the_robust_example_gives_up_mean_gain_for_a_better_worst_case():
    run = pricing.run(ROOT / "configs/robust.yaml")
    plain, robust = (run.uncertainty.policies.set_index("policy").loc[name] for name in ("optimum", "robust"))
    assert run.uncertainty.robust_schedule["monthly"].max() < run.optimize.schedule["monthly"].max()
    assert robust.gain_mean < plain.gain_mean
    assert robust.gain_worst_tail > 0 > plain.gain_worst_tail
    assert robust.chance_of_loss < plain.chance_of_loss / 2


def test_sensitivities_match_finite_differences():
    model = dashboard(
        churn={1: 0.2, 4: {"low": 0.04, "high": 0.06}},
        rejoin=0.02,
        cost=1,
        fee=0.1,
        elasticity={"signups": -0.4, "churn": 0.3},
    )
    run = pricing.run(ruled(model) | {"uncertainty": {"draws": 2}})
    table = run.uncertainty.sensitivities.set_index("number")
    assert table.swing.is_monotonic_decreasing
    assert table.doubt["plans.basic.churn.4"] == pytest.approx(0.02 / 12**0.5, rel=1e-4)
    numbers = table.drop(["every elasticity", "every shock"])
    assert len(numbers) == 12
    for name, row in numbers.iterrows():
        step, key = 1e-5 * row.value, name if name == "discount" else f"model.{name}"
        up, down = (
            np.array(
                [
                    pricing.value(ruled(model), s, overrides={key: row.value + d})
                    for s in (run.optimize.schedule, {"basic": [10]})
                ]
            )
            for d in (step, -step)
        )
        slopes = (up - down) / (2 * step)
        assert [row.value_per_unit, row.gain_per_unit] == pytest.approx([slopes[0], slopes[0] - slopes[1]], rel=1e-4), (
            name
        )


def test_at_the_break_even_the_first_change_earns_what_holding_does():
    run = pricing.run(ruled(two_states(1, -0.5, 0.2)) | {"uncertainty": {"draws": 2}})
    found, first = run.uncertainty.break_even, rows_of(run.optimize.schedule)[: run.optimize.changes.period[0] + 1]
    there = Reference(two_states(*(found.multiplier * np.array([1, -0.5, 0.2]))), 0.95)
    assert found.multiplier > 1
    assert there.value(first) == pytest.approx(there.value([10]), rel=1e-8)
    assert found.long_run_elasticity_there == pytest.approx(found.multiplier * -0.7 * 0.05 / 0.07, rel=1e-2)


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        (dashboard(), {"scale": {"plans.basic.shok": 1}}, "did you mean 'plans.basic.shock'"),
        (dashboard() | {"market_size": {"low": 500, "high": 20000}}, {}, "in some draws"),
        (dashboard(churn={"draws": [0.1, 0.2]}, shock={"draws": [1, 2, 3]}), {}, "one length"),
    ],
)
def test_draws_that_cannot_be_are_refused(model, options, expected):
    with pytest.raises(pricing.InputError, match=expected):
        pricing.uncertainty(ruled(model), **options)
