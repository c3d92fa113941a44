"""Fits of histories made by a simulation of its own, which shares no code with the product."""

import json

import numpy as np
import pandas as pd
import pytest
import yaml

import pricing
from pricing.studies.readback import Readback

SIZE = 60_000
RISES = np.repeat([8.0, 10.0, 8.5, 10.0], [9, 9, 9, 9])


def churn(tenure):
    return 0.03 + 0.12 / tenure


def history(
    prices=RISES,
    signups=-1.2,
    lasting=0.7,
    shock=2.5,
    day=1,
    keeps_price=False,
    term=1,
    boost=None,
    arms=None,
    size=SIZE,
    hidden=0.0,
):
    """One plan. Bills fall on `day`; past the first of a month, people see the new price before they would pay it."""
    rng, rows = np.random.default_rng(0), []
    months = pd.date_range("2024-01-01", periods=len(prices) + 1, freq="MS") + pd.Timedelta(days=day - 1)
    arm = rng.integers(2, size=size)
    tenure, was, paid, since = (np.zeros(size, kind) for kind in (int, bool, float, int))
    flighty = 1 + hidden * (2 * arm - 1)  # scales both churn and the response of sign-ups
    factor = np.where(arm, arms, 1.0) if arms else np.ones(size)

    def close(who, end):
        ended = months[end] if end else pd.NaT
        rows.append(
            pd.DataFrame({"customer_id": who, "start_date": months[since[who]], "end_date": ended, "price": paid[who]})
        )

    for t in range(len(prices) - (day == 1)):
        now, then = prices[t] * factor, t + (day == 1)
        next_bill, on = prices[then] * factor, tenure > 0
        faced = paid if keeps_price else now
        before = paid if keeps_price or day > 1 or term > 1 else prices[max(t - 1, 0)] * factor
        pushed = lasting * (faced / 10 - 1) + shock * np.maximum(faced / np.maximum(before, 1) - 1, 0)
        rate, due = flighty * (churn(np.maximum(tenure, 1)) if term == 1 else 0.25), on & (tenure % term == 0)
        leaves = due & (rng.random(size) < rate / (rate + (1 - rate) * np.exp(-pushed / (1 - rate))))
        appeal = np.exp(flighty * signups * (now / 10 - 1))
        drawn = np.where(was, 0.02, 0.012 * (boost[t] if boost is not None else 1)) * appeal
        joins = ~on & (rng.random(size) < drawn)
        moved = due & ~leaves & (paid != next_bill) & (not keeps_price)
        close(np.flatnonzero(leaves | moved), then)
        since[joins | moved], paid[joins | moved] = then, next_bill[joins | moved]
        tenure, was = np.where((on & ~leaves) | joins, tenure + 1, 0), was | joins
    close(np.flatnonzero(tenure > 0), None)
    table = pd.concat(rows).assign(plan="basic" if term == 1 else "annual")
    return table.assign(arm=np.array(["a", "b"])[arm[table.customer_id]]) if arms else table


def section(rows, **more):
    return {"subscriptions": rows, "as_of": "2026-12-31", "market_size": SIZE, "backtest_periods": 0} | more


def responses(fitted):
    return fitted.responses.assign(number=lambda x: x.number.str.split(".", n=2).str[2]).set_index("number")


def assert_finds(fitted, **truth):
    found = responses(fitted)
    for name, value in truth.items():
        row = found.loc[name.replace("_", ".")]
        assert row.verdict == "measured"
        assert abs(row.estimate - value) < row.high - row.low < 0.7 * max(abs(value), 1)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    history().to_csv(folder / "billing.csv", index=False)
    (folder / "run.yaml").write_text(yaml.safe_dump({"fit": section("billing.csv", backtest_periods=8)}))
    return pricing.run(folder / "run.yaml", folder / "out").fit, folder / "out"


def test_rates_and_responses_are_recovered(saved):
    fitted, _ = saved
    assert_finds(fitted, elasticity_signups=-1.2, elasticity_rejoin=-1.2, elasticity_churn=0.7, shock=2.5)
    leave, rejoin, join = (fitted.rates[fitted.rates.move == move] for move in ("churn", "rejoin", "signups"))
    assert leave.rate.to_numpy() == pytest.approx(churn(leave.age.to_numpy()), rel=0.15)
    assert rejoin.rate.to_numpy() == pytest.approx(0.02, rel=0.15)
    assert join.rate.item() == pytest.approx(0.012, rel=0.05)


def test_a_market_size_under_assume_is_the_one_fitted_at():
    rows = pd.DataFrame({"customer_id": range(60), "plan": "basic", "end_date": None, "price": 5})
    rows["start_date"] = [f"2026-{1 + i % 12:02}-01" for i in range(60)]
    plain = pricing.fit(**section(rows, market_size=100))
    assumed = pricing.fit(**section(rows, market_size=None, assume={"market_size": 100}))
    pd.testing.assert_frame_equal(assumed.rates, plain.rates)
    assert assumed.market.households == pytest.approx(plain.market.households)


def test_the_model_holds_the_households_of_the_last_day(saved):
    rows, market = history(), saved[0].market
    by_name = dict(zip(market.states, market.households, strict=True))
    assert market.households.sum() == pytest.approx(SIZE)
    assert by_name["never"] == pytest.approx(SIZE - rows.customer_id.nunique())
    assert market.households @ market.chain().subscriber == pytest.approx(rows.end_date.isna().sum())
    last = saved[0].subscribers.iloc[-1]
    assert by_name["basic_1"] == pytest.approx(last.joined + last.rejoined)
    assert by_name["basic_gone_1"] == pytest.approx(last.left)


def test_the_backtest_follows_a_later_price_change(saved):
    tested = saved[0].summary()["backtest"]
    assert tested["error"] < 0.02
    assert len(pd.read_csv(saved[1] / "fit_backtest.csv")) == 8


def test_the_written_model_is_short_and_its_draws_follow_edits(saved):
    path = saved[1] / "model.yaml"
    assert len(path.read_text().splitlines()) < 30
    shock = pricing.load({"model": path}, {"model.plans.basic.shock": 7}).market.model.plans["basic"].shock(1)
    assert np.mean(shock.spread["draws"]) == pytest.approx(7)
    assert 0.03 < np.std(shock.spread["draws"]) < 0.5


def test_a_model_moved_without_its_draws_still_opens(saved, write):
    with pytest.warns(pricing.ModelWarning, match="uncertainty is left out"):
        alone = pricing.check({"model": write("model.yaml", (saved[1] / "model.yaml").read_text())})
    assert alone.market.households == pytest.approx(saved[0].market.households)
    write("model_draws.json", json.dumps({"format": 2}))
    with pytest.raises(pricing.InputError, match="newer version"):
        pricing.check({"model": alone.market.document.name})


def test_a_run_repeats_from_its_resolved_config(saved, tmp_path):
    pricing.run(saved[1] / "resolved/config.yaml", tmp_path)
    for name in ("model.yaml", "model_draws.json", "history.csv"):
        assert (tmp_path / name).read_bytes() == (saved[1] / name).read_bytes()


def test_those_who_leave_before_paying_a_rise_count_towards_it():
    fitted = pricing.fit(**section(history(day=15)))
    assert_finds(fitted, elasticity_signups=-1.2, elasticity_churn=0.7, shock=2.5)


def test_kept_prices_become_legacy_and_show_no_shock():
    rows = history(keeps_price=True)
    fitted = pricing.fit(**section(rows))
    paying = rows[rows.end_date.isna()].price.value_counts()
    assert {old.price: old.subscribers for old in fitted.market.model.plans["basic"].legacy} == dict(paying.drop(10.0))
    assert "no rise has reached" in responses(fitted).verdict["shock"]
    assert [fault.at[-1] for fault in fitted.market.unknown_responses(["basic"])] == ["shock"]
    assert fitted.market.unknown_responses(["basic"], rising=()) == []
    assert_finds(fitted, elasticity_signups=-1.2)


def test_coupons_hide_no_response_and_lower_the_revenue():
    rows = history()
    rows.loc[rows.customer_id % 5 == 0, "price"] *= 0.7
    fitted = pricing.fit(**section(rows))
    assert_finds(fitted, elasticity_churn=0.7, shock=2.5)
    paid = rows[rows.end_date.isna()].price.sum()
    assert Readback(fitted.market, 0, []).plans.mrr.item() == pytest.approx(paid, rel=0.01)


def test_an_introductory_price_is_not_the_list_price():
    rows = history().sort_values(["customer_id", "start_date"], ignore_index=True)
    is_first = (rows.start_date != rows.groupby("customer_id").end_date.shift()).to_numpy()
    second_bill = rows.start_date + pd.DateOffset(months=1)
    offer = rows[is_first].assign(price=rows.price / 2, end_date=second_bill)
    rest = rows.assign(start_date=rows.start_date.mask(is_first, second_bill))
    fitted = pricing.fit(**section(pd.concat([offer, rest])))
    plan = fitted.market.model.plans["basic"]
    assert (plan.price, plan.share_paid[1], plan.share_paid[2], plan.legacy) == (10, 0.5, 1, [])
    assert plan.churn(1) == pytest.approx(churn(1), rel=0.1)
    assert_finds(fitted, elasticity_churn=0.7)


def test_a_price_too_new_to_be_measured_needs_the_responses_even_to_hold():
    config = {"fit": section(history(np.repeat([8.0, 10.0], [35, 1]))), "forecast": {"periods": 1}}
    with pytest.raises(pricing.InputError, match=r"elasticity\.churn = unknown"):
        pricing.run(config)
    assumed = {"fit.assume.defaults.elasticity": {"signups": -1, "churn": 0}}
    fitted = pricing.fit(config, overrides=assumed)
    chances = fitted.market.transition(fitted.market.today)[1]
    assert chances[1, 0] == pytest.approx(0.012 * np.exp(1.2 * 0.2) * np.exp(-0.25), rel=0.04)


def test_a_base_taken_up_over_its_first_month_is_no_wave_of_sign_ups():
    rows = history(np.full(36, 10.0))
    rows = rows[~(rows.end_date <= "2025-01-01")].assign(start_date=lambda x: x.start_date.clip(lower="2025-01-01"))
    day = pd.to_timedelta(rows.customer_id % 28, "D")
    fitted = pricing.fit(**section(rows.assign(start_date=rows.start_date + day, end_date=rows.end_date + day)))
    assert fitted.history.first_complete == 1
    assert fitted.rates.query("move == 'churn'").rate.iloc[0] == pytest.approx(churn(1), rel=0.1)


def test_an_annual_plan_is_fitted_by_renewals():
    fitted = pricing.fit(**section(history(np.full(36, 10.0), term=12)))
    assert fitted.market.model.plans["annual"].term == 12
    assert fitted.rates.query("move == 'churn'").rate.to_numpy() == pytest.approx(0.25, abs=0.02)


def test_annual_subscribers_from_before_the_file_do_not_pass_for_a_shock():
    rows = history(term=12)
    rows = rows[~(rows.end_date <= "2025-01-01")].assign(start_date=lambda x: x.start_date.clip(lower="2025-01-01"))
    leave = pricing.fit(**section(rows)).rates.query("move == 'churn'")
    assert leave.rate.between(0.2, 0.35).all()


def test_a_price_test_shows_responses_without_any_change_over_time():
    fitted = pricing.fit(**section(history(np.full(36, 10.0), arms=1.25), list_prices={"basic": {"2024-01": 10}}))
    assert_finds(fitted, elasticity_signups=-1.2, elasticity_churn=0.7)


def test_a_trend_and_a_season_are_not_taken_for_price():
    months = np.arange(36)
    fitted = pricing.fit(**section(history(boost=np.exp(0.02 * months + 0.3 * np.cos(months * np.pi / 6)))))
    found = responses(fitted).loc["elasticity.signups"]
    assert found.low < -1.2 < found.high < -0.5
    assert np.argmax(fitted.market.model.seasons.signups) in (11, 0, 1)
    assert any("drifted" in note for note in fitted.notes)


def test_low_prices_that_draw_quick_leavers_widen_the_interval(saved, monkeypatch):
    config = section(history(signups=-3, hidden=0.5))
    fitted = pricing.fit(**config)
    assert any("joined at lower prices seem to leave sooner" in note for note in fitted.notes)
    assert not any("joined at lower prices" in note for note in saved[0].notes)

    monkeypatch.setattr("pricing.estimation.regression.Z95", 1e9)
    wide, narrow = (responses(x).loc["elasticity.churn"] for x in (fitted, pricing.fit(**config)))
    assert wide.estimate == narrow.estimate
    assert wide.high - wide.low > 1.5 * (narrow.high - narrow.low)


def test_a_wrong_sign_is_no_finding():
    fitted = pricing.fit(**section(history(signups=1.5)))
    assert "wrong way" in responses(fitted).verdict["elasticity.signups"]
    assert list(fitted.market.graph.unknown) == ["basic"]


def test_one_price_gives_rates_but_asks_before_a_price_moves(tmp_path):
    config = {"fit": section(history(np.full(36, 10.0))), "discount": 0.99}
    optimize = {"optimize": {"prices": {"basic": {"choices": [10, 12]}}, "rules": {"plan_periods": 1}}}
    assert pricing.fit(config).responses.estimate.isna().all()
    with pytest.raises(pricing.InputError, match=r"basic.elasticity.churn = unknown: .*assume.*one price throughout"):
        pricing.run(config | optimize, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    with pytest.raises(pricing.InputError, match="is needed for another price of basic"):
        pricing.value(config, {"basic": [12]})

    assumed = {"elasticity": {"signups": -0.3, "churn": {"low": 0.1, "high": 0.2}}, "shock": 1}
    best = pricing.optimize(config | optimize, overrides={"fit.assume.defaults": assumed})
    assert best.schedule.basic.tolist() == [12]
    assert any("20% above any price that the model was fitted on" in note for note in best.notes)


def test_nobody_becomes_a_subscriber_who_cannot_leave():
    starts = pd.date_range("2026-01-01", periods=6, freq="MS")
    rows = pd.DataFrame({"customer_id": range(6), "plan": "basic", "start_date": starts, "end_date": None, "price": 5})
    leave = pricing.fit(**section(rows)).rates.query("move == 'churn'")
    assert leave.rate.between(0.003, 0.1).all()
    assert (leave.high > 3 * leave.low).all()


def test_thin_evidence_never_draws_rates_past_one():
    days = ["2026-01-01", "2026-02-01", "2026-03-01", "2026-04-01"]
    rows = pd.DataFrame(
        {"customer_id": 1, "plan": ["a", "b", "a"], "start_date": days[:3], "end_date": days[1:], "price": 5}
    )
    market = pricing.fit(**section(rows)).market
    chain = market.varied(lambda _, x: x.spread["draws"] if x.spread else float(x), 0.0, 400)
    assert np.exp(chain.log_rate).sum(axis=0) == pytest.approx(1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fit.market_size": 2}, "no more than the 3 customers"),
        ({"fit.as_of": "2026-01-20"}, "no rate can be measured"),
        ({"fit.backtest_periods": 30}, "leaves too little to fit on"),
        ({"fit.assume.plans.basik.cost": 1}, "did you mean 'basic'"),
        ({"fit.assume.defaults.kost": 1}, "did you mean 'cost'"),
        ({"fit.market_size": None, "ltv": {}, "discount": 0.9}, "`ltv` needs it"),
        ({"model": "model.yaml"}, "keep one"),
    ],
)
def test_bad_settings_are_named(change, message):
    ends = ["2026-03-01", "2026-08-01", None]
    rows = pd.DataFrame(
        {"customer_id": range(3), "plan": "basic", "start_date": "2026-01-01", "end_date": ends, "price": 5}
    )
    with pytest.raises(pricing.InputError, match=message):
        pricing.run({"fit": section(rows)}, overrides=change)
