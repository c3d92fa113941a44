import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pricing
from tests.markets import two_plans, two_states
from tests.reference import Reference

prices = st.floats(3, 30)


def market_of(model):
    return pricing.load({"model": model, "discount": 0.95}).market


def dense(dest, p):
    matrix = np.zeros((dest.shape[1],) * 2)
    np.add.at(matrix, (np.arange(dest.shape[1])[None], dest), p)
    return matrix


@pytest.mark.parametrize(
    ("rows", "repeat_from", "expected"),
    [([10], None, 32961.373391), ([12], None, 31468.461861), ([10, 12, 8], 1, 20255.126905)],
)
def test_worked_values(rows, repeat_from, expected):
    value = pricing.value({"model": two_states(), "discount": 0.95}, {"basic": rows}, repeat_from)
    assert value == pytest.approx(expected, abs=1e-6)


@given(st.integers(0, 99), st.tuples(prices, prices), st.tuples(prices, prices))
def test_transitions_match_the_reference_and_conserve_households(seed, now, before):
    model = two_plans(seed)
    matrix = dense(*market_of(model).transition(np.array(now), np.array(before)))
    np.testing.assert_allclose(matrix, Reference(model, 0.95).matrix(now, before), atol=1e-14)
    np.testing.assert_allclose(matrix.sum(axis=1), 1, atol=1e-14)


@given(st.integers(0, 99), st.lists(st.tuples(prices, prices), min_size=1, max_size=9), st.data())
def test_any_schedule_is_valued_exactly(seed, rows, data):
    repeat_from = data.draw(st.integers(0, len(rows) - 1))
    discount = data.draw(st.sampled_from([0.5, 0.9, 0.99, 0.9999]))
    columns = dict(zip(("low", "high"), zip(*rows, strict=True), strict=True))
    value = pricing.value({"model": two_plans(seed), "discount": discount}, columns, repeat_from)
    assert value == pytest.approx(Reference(two_plans(seed), discount).value(rows, repeat_from), rel=1e-10)


def test_a_chain_with_many_slow_modes_and_a_crowded_state_is_valued_exactly():
    rng, count = np.random.default_rng(0), 120
    states = {f"s{i}": {"households": 10.0} | ({"pays": "p"} if i % 3 else {}) for i in range(count)}
    moves = [{"from": f"s{i}", "to": f"s{i}"} for i in range(count)]
    moves += [{"from": f"s{i}", "to": f"s{(i + 1) % count}", "rate": 10 ** rng.uniform(-4, -0.1)} for i in range(count)]
    moves += [{"from": "s0", "to": f"s{i}", "rate": 1e-3, "elasticity": {"p": -1}} for i in range(2, 40)]
    model = {"prices": {"p": 5.0}, "states": states, "moves": moves}
    value = pricing.value({"model": model, "discount": 0.9999}, {"p": [6]})
    assert value == pytest.approx(Reference(model, 0.9999).value([6]), rel=1e-10)


@jax.enable_x64(True)
def test_stated_responses_are_the_derivatives_under_jit_and_vmap():
    market = market_of(two_states())

    def log_rates(log_price, log_before):
        return jnp.log(market.transition(jnp.exp(log_price), jnp.exp(log_before))[1][1])

    today = jnp.log(jnp.array([10.0]))
    steady = jax.jit(jax.jacfwd(lambda x: log_rates(x, x)))(today)
    rising = jax.jit(jax.jacrev(log_rates))(today + 1e-9, today)
    np.testing.assert_allclose(steady[:, 0], [-1.5, 0.8], rtol=1e-12)
    np.testing.assert_allclose(rising[:, 0], [-1.5, 0.8 + 3.0], rtol=1e-7)
    batch = jax.vmap(lambda c: market.transition(c)[1])(jnp.array([[9.0], [11.0]]))
    np.testing.assert_allclose(batch[1], market.transition(np.array([11.0]))[1], rtol=1e-14)


def test_a_tiny_remainder_stays_finite_and_is_reported():
    model = two_states()
    model["moves"][2]["rate"] = 0.999999
    with pytest.warns(pricing.ModelWarning, match="'member' is left to its remainder"):
        values = [pricing.value({"model": model, "discount": 0.95}, {"basic": [c]}) for c in (5, 20)]
    assert values == pytest.approx([Reference(model, 0.95).value([c]) for c in (5, 20)], rel=1e-10)


def test_two_moves_with_the_same_ends_stay_two():
    model = two_states()
    model["moves"].append({"from": "member", "to": "away", "rate": 0.1, "elasticity": {"basic": 3}})
    matrix = dense(*market_of(model).transition(np.array([14.0])))
    np.testing.assert_allclose(matrix, Reference(model, 0.95).matrix([14.0], [14.0]), atol=1e-14)


def test_names_are_text_as_written(write):
    text = """
discount: 0.9
model:
  prices: {010: 10, null: 3}
  states: {no: {households: 5}, 1e3: {households: 1, pays: 010}, null: {pays: null}}
  moves: [{from: no, to: null}, {from: 1e3, to: 1e3}, {from: null, to: null}]
"""
    path = write("run.yaml", text)
    market = pricing.load(path).market
    assert (market.prices, market.states) == (["010", "null"], ["no", "1e3", "null"])
    assert pricing.value(path, {"010": [10]}) == pytest.approx(10 / 0.1 + 5 * 0.9 * 3 / 0.1)


def test_jax_settings_are_left_alone():
    pricing.value({"model": two_states(), "discount": 0.95}, {"basic": [10]})
    assert jnp.zeros(1).dtype == np.float32
