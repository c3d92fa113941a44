"""Fits from evidence other than a billing history."""

import numpy as np
import pandas as pd
import pytest

import pricing
from pricing.estimation.cohorts import read_cohorts
from pricing.estimation.config import FitConfig
from pricing.tables.config import TableSource
from tests.conftest import ROOT

DATA = ROOT.parent / "shared/data"
public = pytest.mark.skipif(not DATA.is_dir(), reason="needs the public data sets")


def surviving(alpha, beta, periods):
    return np.cumprod([1, *(1 - alpha / (alpha + beta + np.arange(periods)))])


@public
@pytest.mark.parametrize(("plan", "alpha", "beta"), [("regular", 0.704, 1.182), ("high_end", 0.668, 3.806)])
def test_published_retention_is_predicted_as_well_as_by_its_authors_model(plan, alpha, beta):
    table = pd.read_csv(DATA / "fader_hardie_retention/customer_retention.csv")
    fitted = pricing.fit(cohorts=table[table.year <= 7], backtest_periods=0).retention.query("plan == @plan").fitted
    actual = table[plan][8:].to_numpy() / 100
    assert abs(fitted.to_numpy()[7:12] - actual).mean() <= abs(surviving(alpha, beta, 12)[8:] - actual).mean()


def test_churn_falls_past_the_data_only_where_it_was_still_falling():
    curves = {"sorting": surviving(0.7, 2, 12), "steady": 0.9 ** np.arange(13)}
    table = pd.DataFrame({"month": range(13), **{name: 100 * x for name, x in curves.items()}})
    rates = pricing.fit(cohorts=table, cohort_size=50_000, backtest_periods=0).rates.set_index(["plan", "age"]).rate
    assert rates["sorting", 24] == pytest.approx(0.7 / (2.7 + 23), rel=0.25)
    assert rates["sorting", 36] < 0.85 * rates["sorting", 24]
    assert rates["steady"].to_numpy() == pytest.approx(0.1, rel=0.1)


def test_a_retention_triangle_reads_alike_in_each_form():
    sizes, kept = [2000, 2200, 1900, 2100, 2000, 2300, 2100, 2000], 0.9 ** np.arange(8)
    cohorts = [f"2026-{month:02}" for month in range(1, 9)]
    cells = [(c, n, age) for i, (c, n) in enumerate(zip(cohorts, sizes, strict=True)) for age in range(8 - i)]
    long = pd.DataFrame([(c, age, n * kept[age]) for c, n, age in cells], columns=["cohort", "month", "subscribers"])
    wide = long.pivot(index="cohort", columns="month", values="subscribers").add_prefix("Month ")
    shares = (100 * wide.div(sizes, axis=0)).assign(size=sizes)
    found = [
        pricing.fit(cohorts=x, market_size=1e6, backtest_periods=0)
        for x in (long, wide.reset_index(), shares.reset_index())
    ]
    for fitted in found:
        assert fitted.summary()["subscribers"] == pytest.approx(kept[::-1] @ sizes)
        assert fitted.rates.query("move == 'churn'").rate.to_numpy() == pytest.approx(0.1, rel=0.03)
    with pytest.raises(pricing.InputError, match="a retention table has no prices"):
        pricing.ltv({"fit": {"cohorts": long, "market_size": 1e6, "backtest_periods": 0}, "discount": 0.9})
    with pytest.raises(pricing.InputError, match="each age in turn"):
        pricing.fit(cohorts=long[long.month != 2])


MONTHS, WEEKS = (pd.date_range("2026-06-01", periods=4, freq=step) for step in ("MS", "7D"))
KEPT = np.array([[200, 160, 140, 130], [100, 80, 70, 0], [300, 240, 0, 0], [400, 0, 0, 0]])
COUNTS = pd.DataFrame(KEPT).where(KEPT > 0).assign(cohort=MONTHS)
PERCENTS = (100 * COUNTS[[1, 2, 3]]).div(COUNTS[0], axis=0).assign(cohort=MONTHS, size=COUNTS[0])
LONG = COUNTS.melt("cohort", var_name="month", value_name="subscribers")


def history_of(table, **options):
    config = FitConfig(cohorts=TableSource(frame=table), **options)
    return read_cohorts(config, config.cohorts, ROOT)[0]


@pytest.mark.parametrize(
    ("table", "options", "period"),
    [
        (COUNTS, {}, "month"),
        (COUNTS.fillna(0), {}, "month"),
        (COUNTS.rename(columns={0: "size"}), {}, "month"),
        (COUNTS.assign(plan=["Basic", "BASIC", "basic.", "Basic"]), {}, "month"),
        (COUNTS.assign(cohort=WEEKS), {"period": "week"}, "week"),
        (COUNTS.drop(columns="cohort").add_prefix("Week ").assign(cohort=WEEKS), {}, "week"),
        (PERCENTS.replace({80: "80%", 70: "70%", 65: "65%"}), {}, "month"),
        (LONG.set_axis(list("abc"), axis=1), {"columns": {"cohort": "a", "age": "b", "remaining": "c"}}, "month"),
    ],
)
def test_a_triangle_is_read_as_it_is_meant(table, options, period):
    history = history_of(table, **options)
    assert (history.period, len(history.plans), history.joins.ravel().tolist()) == (period, 1, [100, 300, 400])
    assert history.today.households[history.today.age > 0] == pytest.approx([130, 70, 240, 400])


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (PERCENTS, {}, "counts or percentages"),
        (COUNTS.assign(cohort=WEEKS), {}, "7 days apart"),
        (LONG, {"period": "week"}, "counts in months"),
    ],
)
def test_a_triangle_that_reads_two_ways_is_refused(table, options, message):
    with pytest.raises(pricing.InputError, match=message):
        history_of(table, **options)


def test_a_column_of_totals_is_no_plan():
    assert history_of(pd.DataFrame({"month": [0, 1], "a": [9, 7], "b": [5, 4], "Total": [14, 11]})).plans == ["a", "b"]


def test_a_remembered_rise_gives_a_spread_of_models_that_reproduce_it():
    plan = {"price": 12, "subscribers": 20_000, "signups": 1000, "churn": 0.05}
    x, rise = 10 / 12 - 1, 0.2

    def chance(rate, pushed):
        return rate / (rate + (1 - rate) * np.exp(-pushed / (1 - rate)))

    remembered = {
        "size": rise,
        "churn": {"before": chance(0.05, 0.8 * x), "during": chance(0.05, 3 * rise), "after": 0.05},
        "signups": {"before": 1000 * np.exp(-1.1 * x), "after": 1000},
    }
    section = {"market_size": 5e6, "assume": {"plans": {"basic": plan}}}
    sure, unsure = (pricing.fit(**section, last_rise=remembered | {"doubt": d}).responses for d in (0.001, 0.05))
    assert sure.estimate.tolist() == pytest.approx([-1.1, 0.8, 3], abs=0.03)
    assert ((unsure.low < sure.estimate - 0.3) & (sure.estimate + 0.3 < unsure.high)).all()

    remembered["signups"]["before"] = 600
    contrary = pricing.fit(**section, last_rise=remembered)
    assert "wrong way" in contrary.responses.verdict[0]
    assert contrary.market.graph.unknown == {"basic": [("plans", "basic", "elasticity", "signups")]}


@public
def test_choices_agree_with_statsmodels_conditional_logit():
    from statsmodels.discrete.conditional_models import ConditionalLogit

    path = DATA / "ecdat_yogurt/Yogurt.csv"
    ours = pricing.fit(choices={"file": path, "features": ["feat"]}).parts["choices"]
    long = pd.wide_to_long(
        pd.read_csv(path).reset_index(), ["price", "feat"], "index", "brand", ".", r"\w+"
    ).reset_index()
    x = long[["price", "feat"]].join(pd.get_dummies(long.brand, drop_first=True, dtype=float))
    theirs, at = ConditionalLogit((long.brand == long.choice) * 1, x, groups=long["index"]), ours.coefficients.estimate
    # Their likelihood is concave, so it is highest where its slope is zero; their own search takes much longer.
    assert theirs.score(at.to_numpy()) == pytest.approx(0, abs=1e-6)
    assert ours.is_finding


def test_choices_at_one_set_of_prices_are_refused():
    table = pd.DataFrame({"choice": ["a", "b", "a"], "price_a": 1.0, "price_b": 2.0})
    with pytest.raises(pricing.InputError, match="never vary"):
        pricing.fit(choices={"file": table})


def test_a_choice_is_the_same_in_any_letter_case():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"choice": rng.choice(["a b", "c"], 40), "price.a b": rng.uniform(1, 2, 40), "price.c": 2})

    def fitted(first):
        return pricing.fit(choices={"file": table.assign(choice=[first, *table.choice[1:]])}).summary()["choices"]

    assert fitted("A  B.") == fitted("a b")
    with pytest.raises(pricing.InputError, match="two spellings"):
        fitted("a_b")


@public
def test_insurance_renewals_are_explained_and_not_passed_off():
    section = {"file": DATA / "eu_direct_lapse/eudirectlapse.csv.gz", "controls": ["polholder_BMCevol", "policy_age"]}
    found = pricing.fit(renewals=section | {"columns": {"old_price": "prem_last", "new_price": "prem_final"}})
    summary = found.summary()["renewals"]
    assert summary["raw"]["high"] < 0 < summary["adjusted"]["estimate"]
    assert not summary["is_finding"]
    assert "More leave after cuts" in repr(found)
    assert "polholder_BMCevol" in summary["verdict"]


def test_randomised_renewals_give_their_effect():
    rng = np.random.default_rng(0)
    change, kind = rng.choice([0.9, 1.0, 1.15], 15_000), rng.choice(["new", "old"], 15_000)
    left = rng.random(15_000) < np.where(kind == "new", 0.2, 0.1) * change**2
    table = pd.DataFrame({"left": left, "old_price": 10.0, "new_price": 10 * change, "kind": kind})
    summary = pricing.fit(renewals={"file": table, "randomised": True}).summary()["renewals"]
    table["kind"] = np.where(change > 1, table.kind.str.upper(), table.kind)
    assert pricing.fit(renewals={"file": table, "randomised": True}).summary()["renewals"] == summary
    assert summary["is_finding"]
    in_sample = np.log(left[change > 1].mean() / left[change < 1].mean()) / np.log(1.15 / 0.9)
    assert summary["adjusted"]["estimate"] == pytest.approx(in_sample, abs=0.1)
