"""The solver against answers found another way."""

import numpy as np
import pytest
from scipy import optimize, sparse
from scipy.spatial import Delaunay

import pricing
from benchmarks.markets import random_market, ruled_config
from pricing.solver import enumeration
from tests.markets import config, rows_of, two_plans, two_states
from tests.reference import Reference, all_schedules, obeys

MENUS = {"low": {"choices": [9, 10, 11, 12]}, "high": {"choices": [11, 12, 13, 15]}}
RULES = {
    "steps": {"max_increase": 0.1, "max_decrease": 0.1},
    "ladder": {"ladder": ["low", "high"], "max_increase": 0.25},
    "ladder_gap": {"ladder": ["low", "high"], "ladder_gap": 0.25, "max_decrease": 0.1},
    "last_changed": {"last_changed": {"low": 1, "high": 2}},
    "change_periods": {"change_periods": [1, 2, 4], "ladder": ["low", "high"]},
    "max_changes": {"max_changes": 1, "max_increase": 0.2},
}


def best_by_enumeration(run, keeps=lambda rows: True):
    reference = Reference(run["model"], run["discount"])
    return max(reference.value(rows) for rows in all_schedules(run["model"]["prices"], run["optimize"]) if keeps(rows))


def test_where_nobody_reacts_the_cap_is_best():
    best = pricing.optimize(config(two_states(0, 0, 0), {"basic": {"min": 5, "max": 13}}))
    members = (100 + 0.95 * 0.02 * 1000 / 0.05) / (1 - 0.95 * (1 - 0.05 - 0.02))
    assert best.value == pytest.approx(11 * members, rel=1e-10)
    assert (rows_of(best.schedule).tolist(), best.repeat_from) == ([[13]], 0)
    assert any("rests on its max" in note for note in best.notes)


def test_a_cohort_that_never_returns_has_a_constant_best_price():
    model = two_states(shock=0, leave=2.5)
    model["moves"][0]["rate"] = 0

    def value(c):
        odds = 0.05 / 0.95 * np.exp(2.5 / 0.95 * (c / 10 - 1))
        return 100 * (c - 2) / (1 - 0.95 / (1 + odds))

    closed_form = optimize.minimize_scalar(lambda c: -value(c), bounds=(5, 14), options={"xatol": 1e-10})
    best = pricing.optimize(config(model, {"basic": {"min": 5, "max": 14}}), solver={"tolerance": 1e-9})
    assert best.value == pytest.approx(-closed_form.fun, rel=1e-8)
    np.testing.assert_allclose(best.schedule["basic"][:24], closed_form.x, rtol=1e-3)
    assert not best.notes


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("rule", RULES)
def test_ruled_problems_match_full_enumeration(rule, seed):
    run = config(two_plans(seed), MENUS, [0.9, 0.97][seed % 2], min_gap=3, plan_periods=5, **RULES[rule])
    best = pricing.optimize(run)
    assert obeys(rows_of(best.schedule), run["model"]["prices"], run["optimize"])
    assert best.value == pytest.approx(best_by_enumeration(run), rel=1e-9)


@pytest.mark.parametrize(("seed", "searches"), [*((n, False) for n in range(12)), *((n, True) for n in range(6))])
def test_floors_match_full_enumeration(seed, searches, monkeypatch):
    if searches:  # as it does on a problem too large to enumerate
        monkeypatch.setattr(enumeration, "MOST_SCHEDULES", 0)
    run = config(two_plans(seed), MENUS, 0.9, min_gap=3, plan_periods=5, max_increase=0.25, ladder=["low", "high"])
    reference = Reference(run["model"], 0.9)
    free = pricing.optimize(run)
    # Floors that holding prices meets with little to spare, and that the free optimum may not.
    subscribers, revenue = (0.99 * x.min() for x in reference.path([reference.today], 20))
    run["optimize"]["rules"] |= {"min_subscribers": subscribers, "min_revenue": revenue, "floor_periods": 20}

    def keeps(rows):
        path = reference.path(rows, 20)
        return path[0].min() >= subscribers and path[1].min() >= revenue

    best = pricing.optimize(run)
    assert keeps(rows_of(best.schedule))
    assert best.value == pytest.approx(best_by_enumeration(run, keeps), rel=1e-9)
    assert keeps(rows_of(free.schedule)) or best.value < free.value


@pytest.mark.parametrize("floor", [False, True])
def test_continuous_prices_match_a_constrained_optimiser(floor):
    rules = {"change_periods": [0, 4], "max_increase": 0.15, "ladder": ["low", "high"], "ladder_gap": 0.3}
    rules |= {"min_subscribers": "85%", "floor_periods": 20} if floor else {}
    run = config(two_plans(1), {"low": {"min": 6, "max": 14}, "high": {"min": 8, "max": 20}}, 0.9, **rules)
    reference = Reference(run["model"], 0.9)

    def rows(x):
        return [x[:2]] * 4 + [x[2:]]

    def slack(x):
        subscribers = reference.path(rows(x), 20)[0]
        above = subscribers / subscribers[0] - 0.85 if floor else []
        return np.r_[1.15 * np.r_[10, 12, x[:2]] - x, x[1::2] - 1.3 * x[::2], above]

    options = {"bounds": [(6, 14), (8, 20)] * 2, "constraints": {"type": "ineq", "fun": slack}, "tol": 1e-12}
    guesses = np.random.default_rng(0).uniform(8, 14, (6, 4))
    runs = [optimize.minimize(lambda x: -reference.value(rows(x)) / 1e5, x, **options) for x in guesses]
    best = pricing.optimize(run)
    assert obeys(rows_of(best.schedule), run["model"]["prices"], run["optimize"])
    assert best.value == pytest.approx(-1e5 * min(r.fun for r in runs if slack(r.x).min() > -1e-9), rel=1e-7)


def test_rules_hold_across_the_seam_of_an_endless_schedule():
    run = config(two_states(0.2, -3), {"basic": {"choices": [6, 8, 10, 12, 14]}}, min_gap=3, max_increase=0.8)
    best, reference = pricing.optimize(run), Reference(run["model"], 0.95)
    rows = rows_of(best.schedule)
    assert best.repeat_from < len(rows) - 1
    assert obeys(rows, {"basic": 10.0}, run["optimize"], best.repeat_from)
    assert best.value == pytest.approx(reference.value(rows, best.repeat_from), rel=1e-10)


def grid_values(reference, menu, points, locate):
    """V* on a grid of shares, by QuantEcon's policy iteration; `locate` splits a share between grid points."""
    markov = pytest.importorskip("quantecon.markov", reason="it needs numba, which lags the newest Python")
    rewards = np.array([[n @ reference.takings([c]) for c in menu] for n in points]).ravel()
    following = np.stack([points @ reference.matrix([c], [c]) for c in menu], axis=1).reshape(len(rewards), -1)
    corners, weights = locate(following)
    pairs = np.repeat(np.arange(len(rewards)), corners.shape[1])
    moves = sparse.csr_matrix((weights.ravel(), (pairs, corners.ravel())), (len(rewards), len(points)))
    states, actions = np.divmod(np.arange(len(rewards)), len(menu))
    return markov.DiscreteDP(rewards, moves, reference.discount, states, actions).solve("policy_iteration").v


def test_two_states_match_quantecon_away_from_todays_path():
    menu, size = [5, 7, 9, 11, 13], 4000
    run = config(two_states(shock=0), {"basic": {"choices": menu}})
    shares = np.arange(size + 1) / size

    def locate(n):
        below = np.minimum((n[:, 1] * size).astype(int), size - 1)
        part = n[:, 1] * size - below
        return np.c_[below, below + 1], np.c_[1 - part, part]

    expected = grid_values(Reference(run["model"], 0.95), menu, np.c_[1 - shares, shares], locate)
    best = pricing.optimize(run)
    for point in (0, 200, 1200, 2400, 4000):
        decision = best.policy({"away": 1 - shares[point], "member": shares[point]})
        assert decision.value == pytest.approx(expected[point], rel=2e-5)
    assert (best.policy([1, 0]).prices, best.policy([0, 1]).prices) == ({"basic": 5}, {"basic": 13})


def test_three_states_match_quantecon_away_from_todays_path():
    model, menu, size = two_states(shock=0), [6, 8, 10, 13], 400
    model["states"]["new"] = {"households": 20, "pays": "basic"}
    model["moves"][0] |= {"to": "new", "rate": 0.06}
    model["moves"] += [
        {"from": "new", "to": "away", "rate": 0.3, "elasticity": {"basic": 1.2}},
        {"from": "new", "to": "member"},
    ]
    points = np.array([(size - i - j, i, j) for i in range(size + 1) for j in range(size + 1 - i)]) / size
    mesh = Delaunay(points[:, 1:])

    def locate(n):
        triangle = mesh.find_simplex(n[:, 1:], tol=1e-9)
        two = np.einsum("tij,tj->ti", mesh.transform[triangle, :2], n[:, 1:] - mesh.transform[triangle, 2])
        return mesh.simplices[triangle], np.c_[two, 1 - two.sum(axis=1)].clip(min=0)

    expected = grid_values(Reference(model, 0.9), menu, points, locate)
    best = pricing.optimize(config(model, {"basic": {"choices": menu}}, 0.9))
    for point in (0, 360, 20_000, 50_000, len(points) - 1):
        # Interpolating a convex function overstates it, so the grid's value is a close upper bound.
        assert expected[point] * (1 - 1e-4) <= best.policy(points[point]).value <= expected[point] * (1 + 1e-9)


def test_the_policy_starts_from_the_prices_in_force():
    run = config(two_plans(0), MENUS, 0.9, min_gap=3, plan_periods=5, max_increase=0.1, max_decrease=0.1)
    best = pricing.optimize(run)
    decision = best.policy({"high_old": 500}, prices={"high": 15})
    assert decision.prices["high"] == 15
    with pytest.raises(pricing.InputError, match="did you mean 'high_old'"):
        best.policy({"high_odl": 500})
    assert best.policy({}).value == 0


def test_the_same_input_gives_the_same_schedule():
    run = config(two_states(shock=0), {"basic": {"min": 5, "max": 13}})
    first, second = pricing.optimize(run), pricing.optimize(run)
    assert first.schedule.equals(second.schedule)
    assert first.value == second.value


def test_an_unconverged_solve_never_passes_for_a_converged_one():
    run = config(
        two_plans(1),
        {"low": {"min": 6, "max": 14}, "high": {"min": 8, "max": 20}},
        0.9,
        plan_periods=30,
        max_increase=0.02,
    )
    hurried = {"max_rounds": 1, "tolerance": 1e-10}
    with pytest.raises(pricing.ConvergenceError, match="max_rounds"):
        pricing.optimize(run, solver=hurried)
    best = pricing.optimize(run, solver=hurried | {"accept_unconverged": True})
    assert (best.converged, best.summary()["converged"]) == (False, False)
    assert best.bellman_residual > 1e-10
    assert "NOT CONVERGED" in repr(best)


def test_it_says_when_a_longer_plan_opens_differently():
    run = config(two_states(shock=0.5, join=-3), {"basic": {"choices": [6, 8, 10, 12, 14]}}, plan_periods=1, min_gap=3)
    short, long = pricing.optimize(run, check_longer_plan=True), pricing.optimize(run, **{"rules.plan_periods": 13})
    assert short.schedule["basic"][0] != long.schedule["basic"][0]
    assert any(f"13 periods ahead, it is basic to {long.schedule['basic'][0]:.2f}" in note for note in short.notes)


def test_a_market_cut_into_many_like_segments_keeps_its_schedule():
    market = random_market(5, plans=1, tenure=60, away=36, shocks=True)
    cut = market | {"segments": {f"s{i}": {"share": 1 / 64} for i in range(64)}}
    whole, large = (pricing.optimize(ruled_config(m, plan_periods=24)) for m in (market, cut))
    assert large.value == pytest.approx(whole.value, rel=1e-9)
    assert len(whole.changes)
