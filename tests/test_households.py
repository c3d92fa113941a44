import json
from copy import copy

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import pricing
from pricing.chain.standing import CHURN, JOIN, SWITCH, Standing
from pricing.errors import InputError
from pricing.estimation.households import design
from pricing.estimation.households.config import CovariatesConfig, ShrinkConfig
from pricing.estimation.households.covariates import CovariatesResult
from pricing.estimation.households.shrink import ShrinkResult
from pricing.estimation.households.spells import Choice, Spells
from pricing.studies.basis import Basis
from pricing.studies.discount import Discounting
from pricing.studies.ltv.config import LtvConfig
from pricing.studies.ltv.study import LtvResult
from pricing.tables.config import TableSource
from tests.households import AHEAD, LOG_ODDS, MONTHS, simulate, worth_of_a_save
from tests.reference import Reference
from tests.test_ltv import papers_chain

DISCOUNT = 1.1 ** (-1 / 12)
COLUMNS = {"numbers": ["engagement"], "categories": ["channel"], "measured": "at_signup"}
pytestmark = pytest.mark.xdist_group("households")


@pytest.fixture(scope="module")
def truth():
    return simulate(8000)


@pytest.fixture(scope="module")
def run(truth):
    responses = {"defaults": {"elasticity": {"signups": -1, "churn": 0.5, "rejoin": -1, "switch": 0}, "shock": 1}}
    fit = {"covariates": {"file": truth.covariates, **COLUMNS}, "shrink": {"states": 15}, "assume": responses}
    fit |= {"backtest_periods": 0}
    return pricing.run({"fit": truth.fit | fit, "discount": 1, "ltv": {"horizon": AHEAD, "draws": 50}})


def related(run, table, **options):
    config = CovariatesConfig(file=TableSource(frame=table), **COLUMNS | options)
    return CovariatesResult(config, run.fit.billing, run.fit.market, None, 0)


def test_spells_count_what_the_history_counts(run):
    history, standing = run.fit.history, Standing(run.fit.market)
    spells, cells = Spells.of(run.fit.billing.customers().stays, history), history.cells
    cells = cells.where(cells.period >= 20)
    spells, kept = spells.since(np.full(8000, 20)), cells.to[np.arange(len(cells.plan)), cells.plan]
    on, away = cells.to[:, :-1].sum(axis=1), cells.to[:, -1]
    states = standing.locate(history.plans, cells.plan, cells.age, np.full(len(on), np.nan))
    for kind, counts in {CHURN: (away, kept), JOIN: (on, away), SWITCH: (on - kept, kept)}.items():
        is_here = (cells.age < 0) == (kind == JOIN)
        expected = [np.bincount(states, x * is_here, len(standing.plan)) for x in counts]
        assert np.array_equal(Choice(kind, history, standing, MONTHS + 1).tally(spells), expected)


def test_planted_effects_and_unseen_differences_are_recovered(run):
    effects = run.fit.covariates.effects.query("contrast != 'missing'")
    for row in effects.itertuples():
        width = np.log(row.high / row.low)
        assert np.log(row.odds_ratio) == pytest.approx(LOG_ODDS.get((row.move, row.covariate), 0), abs=width)
    assert len(effects) == 6 and (effects.high / effects.low).max() < 1.5
    assert run.fit.covariates.summary()["unexplained_spread"]["churn"] == pytest.approx(0.6, abs=0.15)


def test_each_households_future_is_predicted_better_than_by_its_state(run, truth, monkeypatch):
    own = run.ltv.households.join(truth.future)
    monkeypatch.setattr(run.fit, "covariates", None)
    basis = Basis(market=run.fit.market, discounting=Discounting(discount=1), fit=run.fit)
    plain = LtvResult(basis, LtvConfig(horizon=AHEAD, draws=50, households={})).households.join(truth.future)
    by_state = run.ltv.states.set_index("state")
    assert plain.ltv.tolist() == pytest.approx(by_state.ltv[plain.state].tolist())
    assert plain.ltv_high.tolist() == pytest.approx(by_state.ltv_high[plain.state].tolist())
    assert ((own.ltv_low <= own.ltv) & (own.ltv <= own.ltv_high)).all()
    assert (own.ltv - own.paid).std() < 0.97 * (plain.ltv - plain.paid).std()
    own, plain = (table.dropna(subset="chance_of_leaving") for table in (own, plain))
    assert set(own.index) == set(truth.future.index[truth.plans[MONTHS - 1] > 0])
    assert roc_auc_score(own.left, own.chance_of_leaving) > roc_auc_score(plain.left, plain.chance_of_leaving) + 0.03
    thirds = own.groupby(pd.qcut(own.chance_of_leaving, 3))[["chance_of_leaving", "left", "ltv", "paid"]].mean()
    assert thirds.chance_of_leaving.tolist() == pytest.approx(thirds.left.tolist(), abs=0.035)
    assert thirds.ltv.tolist() == pytest.approx(thirds.paid.tolist(), rel=0.06)


def test_bins_take_out_the_bias_of_comparing_stayers_with_leavers(run):
    saves, found = run.ltv.propensity.query("event == 'save'"), run.ltv.summary()["across_bins"]["save"]
    assert saves.has_overlap.all() and saves.propensity.is_monotonic_increasing
    assert found["incremental"] == pytest.approx(np.average(saves.incremental, weights=saves.per_period))
    true, totals = worth_of_a_save(), run.ltv.summary()["households"]
    assert abs(found["incremental"] - true) < 0.75 * abs(found["without_bins"] - true)
    assert totals["value_at_risk"] / totals["expected_to_leave"] == pytest.approx(true, rel=0.08)


def test_a_bin_without_overlap_is_left_out_and_named(run, monkeypatch):
    *others, safest = (x for x in run.fit.covariates.bins if x.kind == CHURN)
    monkeypatch.setattr(run.fit, "covariates", copy(run.fit.covariates))
    run.fit.covariates.bins = [*others, safest._replace(moves=3)]
    basis = Basis(market=run.fit.market, discounting=Discounting(discount=1), fit=run.fit)
    found, kept = LtvResult(basis, LtvConfig(horizon=AHEAD, draws=50)), run.ltv.propensity[:4]
    across = found.summary()["across_bins"]["save"]
    assert across["incremental"] == pytest.approx(np.average(kept.incremental, weights=kept.per_period))
    assert f"{across['share_with_overlap']:.0%} in bins with overlap" in repr(found)
    assert found.propensity.incremental.isna().tolist() == [False] * 4 + [True]


def test_a_customers_own_price_counts_until_they_leave(run, truth):
    rows = truth.fit["subscriptions"]
    cheap = rows.query("plan == 'basic' and end_date.isna()").customer_id.iloc[0]
    fit = truth.fit | {"subscriptions": rows.assign(price=rows.price.mask(rows.customer_id == cheap, 7.5))}
    found = pricing.ltv({"fit": fit | {"backtest_periods": 0}, "discount": 1}, horizon=AHEAD, draws=50, households={})
    own = found.households.loc[cheap]
    state = found.states.set_index("state").loc[own.state]
    assert own.ltv == pytest.approx(state.ltv - 0.25 * state.until_leaving)


def test_the_files_of_a_whole_run(run, tmp_path):
    run.write(tmp_path)
    assert {"covariates.csv", "propensity.csv", "model_small.yaml"} < {path.name for path in tmp_path.iterdir()}
    assert "\n000123," in (tmp_path / "households.csv").read_text()
    assert "000123" not in repr(run) + json.dumps([chart.title for chart in run.charts()])
    small = pricing.value({"model": tmp_path / "model_small.yaml", "discount": DISCOUNT}, {"basic": [10]})
    assert small == pytest.approx(run.fit.shrink.errors.full[0], rel=0.01)


def monthly(truth):
    """A row for each month of service, as a product's logs give it."""
    month, who = np.nonzero(truth.plans[:MONTHS])
    dates = np.datetime64("2023-01") + month.astype("timedelta64[M]")
    return truth.covariates.iloc[who].assign(date=dates).astype({"date": "datetime64[s]"})


def test_a_last_reading_before_leaving_explains_nothing(run, truth):
    table = monthly(truth)
    is_last = ~table.duplicated("customer_id", keep="last") & (table.date > "2025-01")
    is_last &= table.duplicated("customer_id", keep="first") & (table.date < "2025-12")
    fading = table.assign(engagement=table.engagement.mask(is_last, -3))
    plain, faded = (related(run, rows, measured="by_row") for rows in (table, fading))
    assert is_last.sum() > 500 and faded.effects.equals(plain.effects)
    assert plain.effects.high[0] < 0.7


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t, on: t.assign(engagement=np.exp(t.engagement) * on), {}, "'engagement' all but says who has left"),
        (lambda t, on: t.assign(channel=t.channel.where(on)), {}, "'channel' all but says who has left"),
        (lambda t, on: t[on], {}, "list current and former subscribers alike"),
        (lambda t, on: t, {"measured": "2025-12-15"}, "longer before `as_of`"),
        (lambda t, on: t.assign(customer_id="x" + t.customer_id), {}, "not in the billing history"),
        (lambda t, on: pd.concat([t, t[:1]]), {}, "repeats a customer"),
        (lambda t, on: t.assign(channel=t.customer_id), {}, "'channel' needs values that differ"),
        (lambda t, on: t, {"numbers": ["engagment"]}, "engagement"),
    ],
)
def test_leaks_and_bad_tables_are_refused(run, truth, change, options, message):
    with pytest.raises(InputError, match=message):
        related(run, change(truth.covariates, truth.plans[MONTHS - 1] > 0), **options)


def test_the_time_of_measuring_must_be_given(truth):
    with pytest.raises(InputError, match="needs `measured`"):
        pricing.load({"fit": truth.fit | {"covariates": {"file": "x.csv", "numbers": ["hours"]}}})


def test_long_tails_gaps_and_rare_labels():
    hours = np.append(np.random.default_rng(0).lognormal(0, 1.5, 960), [np.nan] * 40)
    logged, missing = design.of_numbers("hours", hours, np.ones(1000, bool))
    assert "times as much" in logged.contrast and np.abs(logged.values).max() < 4
    assert (missing.values > 0).sum() == 40 and not logged.values[-40:].any()
    labels = np.array(["DE", "de", "de.", "FR", None] * 40 + list(map(str, range(50))), object)
    contrasts = [column.contrast for column in design.of_labels("country", labels, np.ones(250, bool))]
    assert contrasts == ["fr, against de", "missing, against de", "a rare label, against de"]


def shrunk(model, **options):
    return ShrinkResult(pricing.load({"model": model}).market, ShrinkConfig(**options))


@pytest.mark.parametrize("method", ["bins", "clusters"])
def test_a_shrunk_model_reports_its_true_error(method, write):
    found = shrunk(papers_chain(), states=11, method=method)
    path = write("small.yaml", found.files()["model_small.yaml"])
    forms = [pricing.load({"model": model}).market.general_form() for model in (papers_chain(), path)]
    assert len(forms[1]["states"]) == 11
    for form, reported in zip(forms, (found.errors.full, found.errors.small), strict=True):
        truth = Reference(form, DISCOUNT)
        held, *changed = (truth.value([truth.today * factor]) for factor in (1, 1.1, 0.9))
        expected = [held, *truth.path([truth.today], 61)[0][[12, 60]], truth.path([truth.today * 1.1], 61)[0][60]]
        expected += [*(np.array(changed) / held - 1)]
        assert reported.tolist() == pytest.approx(expected, rel=1e-6)
    assert (found.errors.error.abs() < [1e-7, 0.01, 0.01, 0.01, 0.001, 0.001]).all()
    for states in found.groups.groupby("group").state.agg(list) if method == "bins" else ():
        assert (np.diff([int(state.split("_")[-1]) for state in states if state != "never"]) == 1).all()


def test_a_model_with_levers_shrinks_too():
    model = papers_chain() | {"start": "2027-01", "seasons": {"churn": [1.1, 1 / 1.1] * 6}}
    model["plans"]["a"] |= {"legacy": [{"price": 8, "subscribers": 300}]}
    model["plans"]["b"] |= {"term": 3, "price": 45, "shock": 2}
    found = shrunk(model, states=11)
    assert found.model["prices"] == {"a": 10, "b_per_period": 15, "a_at_8": 8}
    assert (found.errors.error.abs() < [0.02, 0.03, 0.03, 0.03, 0.005, 0.005]).all()
    with pytest.raises(InputError, match="cannot be below 6"):
        shrunk(model, states=5)
