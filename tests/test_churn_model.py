"""The paper's rules, the purchase process and the model, against answers found another way."""

import json
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from benchmarks import churn as benchmark
from benchmarks.churn_peers import bg_nbd
from benchmarks.churn_shops import Shop
from pricing.errors import ConvergenceError
from pricing.risk import descent, features, process
from pricing.risk.calibration import no_correction
from pricing.risk.config import BANDS, CampaignTest, ChurnConfig
from pricing.risk.model import Model
from pricing.risk.paper import sample_size
from pricing.risk.scores import fit, score

CONFIG = ChurnConfig(horizon_days=30)
CUT = 20089 + 600


def lines_of(orders):
    days = orders.date.to_numpy("datetime64[D]").astype(int)
    return orders.assign(customer=orders.customer.astype(str), day=days, product=None)


def buyer(days, quantity=1):
    return pd.DataFrame({"customer": "a", "product": None, "day": days, "quantity": quantity, "amount": 10.0})


def one(lines, day, model):
    return pd.DataFrame(score(lines, day, model, CONFIG)).iloc[0]


@pytest.fixture(scope="module")
def lines():
    return lines_of(Shop(customers=4000, shapes=(12, 30), packs=3).orders())


@pytest.fixture(scope="module")
def model(lines):
    return fit(lines, CUT, CONFIG)


def test_the_papers_worked_example(model):
    row = one(buyer(np.cumsum([0, 37, 12, 18, 26])), 93 + 26, model)
    assert (row.mean_days_per_unit, row.max_days_per_unit) == (23.25, 37)
    assert row.fluctuation == pytest.approx(10.8, abs=0.05)
    assert (row.paper_scenario, row.paper_formula) == ("low", round(11 / 37, 4))
    assert row.reason == "usually every 23 days, now 26"


@pytest.mark.parametrize(
    ("silence", "scenario", "printed"),
    [(19, "zero", 0), (20, "low", 0.5), (40, "low", 0), (42, "moderate", 0.8), (53, "high", 0.3), (60, "critical", 1)],
)
def test_the_five_scenarios(model, silence, scenario, printed):
    row = one(buyer([0, 20, 50, 90]), 90 + silence, model)  # gaps of 20 to 40, with a fluctuation of 10
    assert (row.paper_scenario, row.paper_formula) == (scenario, printed)
    assert row.repeat_customer == (silence <= 20)


def test_three_packs_are_not_late_after_one_packs_time(model):
    days = CUT - 50 - np.arange(8)[::-1] * 25
    single, triple = (one(buyer(days, [1] * 7 + [n]), CUT, model) for n in (1, 3))
    assert (single.paper_scenario, triple.paper_scenario) == ("critical", "zero")
    assert triple.stopped < 0.15 < 0.5 < single.stopped
    assert triple.reason == "usually every 25 days, last order enough for about 75, now 50"
    assert (triple.next_order - triple.last_order).days == pytest.approx(75, abs=8)
    assert model.stretch == pytest.approx(1, abs=0.05)


def test_sample_size_matches_statsmodels():
    from statsmodels.stats.proportion import samplesize_proportions_2indep_onetail

    expected = samplesize_proportions_2indep_onetail(0.06, 0.4, power=0.8, alpha=0.05)
    assert sample_size(0.4, CampaignTest()) == np.ceil(expected)


def test_the_likelihood_matches_integration_by_simulation():
    gaps, units, silence, rng, n = np.array([0.8, 2.1, 1.2]), np.array([1, 2, 1]), 1.5, np.random.default_rng(0), 10**6
    stops, _, stays, _, _, _, _, r, gap, k0, weight, variance = np.exp(process.PRIOR[:12])
    g, u = np.log(gaps), np.log(units)
    rate, spread = rng.gamma(r, 1 / (r * gap), n), np.sqrt((1 + weight) * variance / rng.gamma(1 + weight, 1, n))
    is_unusual = rng.random(n) < special.expit(process.PRIOR[12])
    centre = rng.normal(0, spread * np.sqrt(1 / k0 + is_unusual * process.UNUSUAL_SPREAD**2 / variance))
    casual, regular = (
        rate**3 * np.exp(-rate * gaps.sum()),
        np.prod(stats.norm.pdf((g - u / 2)[:, None], centre, spread), 0) / gaps.prod(),
    )
    went_on = stays / (stops + stays) * special.beta(stops, stays + 2) / special.beta(stops, stays)
    quits = stops / (stops + stays + 2)
    waiting = casual * np.exp(-rate * silence) + regular * stats.norm.sf(np.log(silence), centre, spread)
    expected = went_on / 2 * np.array([quits * (casual + regular).mean(), (1 - quits) * waiting.mean()])

    rows = {"gaps": 3, "span": gaps.sum(), "g": g.sum(), "gg": g @ g, "u": u.sum(), "uu": u @ u, "gu": g @ u}
    rows = {name: np.array([value]) for name, value in (rows | {"units": 0.0}).items()}

    @jax.jit
    def chances(parameters):
        belief = process.believe(parameters, rows)
        return jax.numpy.exp(belief.log_scale) * jax.numpy.hstack([belief.stopped, belief.active(np.array([silence]))])

    with jax.enable_x64(True):
        assert np.asarray(chances(process.PRIOR)) == pytest.approx(expected, rel=0.01)


def test_risk_and_stopped_are_calibrated(lines, model):
    found = pd.DataFrame(score(lines, CUT, model, CONFIG))
    gone = ~found.customer.isin(lines.customer[lines.day.between(CUT + 1, CUT + 30)])
    fifths = found.assign(gone=gone).groupby(pd.qcut(found.risk, 5))[["risk", "gone"]].mean()
    assert (fifths.risk - fifths.gone).abs().max() < 0.04
    earlier = pd.DataFrame(score(lines, CUT - 300, model, CONFIG))
    never_again = ~earlier.customer.isin(lines.customer[lines.day > CUT - 300])
    assert earlier.stopped.mean() == pytest.approx(never_again.mean(), abs=0.03)
    silence = (earlier.last_order.max() - earlier.last_order).dt.days
    assert roc_auc_score(never_again, earlier.stopped) > roc_auc_score(never_again, silence)


def test_a_buyer_too_slow_to_come_back_counts_as_stopped():
    parameters = process.PRIOR.copy()
    parameters[[0, 6, 7, 8]] = -30, -30, np.log(0.8), 0  # nobody quits, and all buy at random, at gamma rates
    model = Model(CUT, 30, 100, 730, np.log(100), 0, process=parameters.tolist())
    gaps = stats.lomax(0.8, scale=80)
    row = one(buyer([CUT - 300]), CUT, model)
    assert (row.stopped, row.risk) == pytest.approx(gaps.sf([730, 330]) / gaps.sf(300), abs=1e-5)
    assert (row.next_order - row.last_order).days == np.ceil(gaps.isf(gaps.sf([300, 730]).mean()))


def test_a_likely_order_is_dated_within_the_horizon(lines, model):
    hopeful = np.array(model.correction)
    hopeful[-1, 2:] -= 2
    found = pd.DataFrame(score(lines, CUT, replace(model, correction=hopeful), CONFIG))
    assert found.next_order[found.risk < 0.5].max() <= np.datetime64(CUT + 30, "D")


def test_stopped_never_falls_with_silence_while_risk_dips(model):
    histories = [[0], [0, 3], [0, 200], np.arange(10) * 60, np.arange(3000), [0, 1, 2, 400, 401]]
    silences = np.r_[0:120, 200, 1000, 20000]
    rows = [
        (f"{i} {n:05}", CUT - n - days[-1] + day) for i, days in enumerate(histories) for n in silences for day in days
    ]
    who, days = zip(*rows, strict=True)
    found = score(buyer(days).assign(customer=who), CUT, model, CONFIG)
    risk, stopped = (found[name].reshape(len(histories), -1) for name in ("risk", "stopped"))
    assert ((stopped >= 0) & (stopped <= risk) & (risk <= 1)).all()
    assert (np.diff(stopped) >= 0).all()
    assert risk[3, 45] < risk[3, 5] - 0.5  # due within the horizon
    assert stopped[4, 0] < 0.01 < 0.95 < stopped[4, 30]  # bought every day for eight years


def scores_by_silence(model, days, silences, **columns):
    """One history, scored after each of these silences."""
    ago = np.max(days) - np.array(days)
    lines = pd.concat(buyer(CUT - n - ago).assign(customer=f"{n:05}", **columns) for n in silences)
    return pd.DataFrame(score(lines, CUT, model, CONFIG), index=silences)


@pytest.mark.parametrize("gap", [3, 7, 30, 90, 180])
def test_a_regular_buyer_is_low_until_due_and_then_only_rises(model, gap):
    days = np.arange(10) * gap + np.array([0, 1, 0, -1, 1, 0, 0, -1, 1, 0]) * gap // 8
    silences = np.unique(np.linspace(0, max(4 * gap, 30), 40).astype(int))
    band = scores_by_silence(model, days, silences).band.map(BANDS.index)
    assert band.is_monotonic_increasing
    assert band[band.index <= gap].max() == 0
    assert band.iloc[-1] >= BANDS.index("high")


@pytest.mark.parametrize("units", [1, 10, 40, 5000])
def test_the_size_of_a_steady_order_does_not_hide_that_it_stopped(model, units):
    found = scores_by_silence(model, np.arange(8) * 30, [10, 110], quantity=units, amount=12.5 * units)
    assert list(found.band.map(BANDS.index) >= 2) == [False, True]
    assert found.stopped[110] > 0.9
    assert (found.next_order - found.last_order)[10].days == pytest.approx(30, abs=3)


@pytest.mark.parametrize(
    "shop",
    [Shop(shapes=(0.7,), cycle=10, spread=1.2, quits=0.002, arrivals=0.1, customers=1500), Shop(shapes=(2, 20))],
    ids=["few ever stop", "mixed"],
)
def test_each_band_lapses_as_often_as_was_said(shop):
    lines, cut = lines_of(shop.orders()), CUT - 200
    found = pd.DataFrame(score(lines, cut, fit(lines, cut, CONFIG), CONFIG)).set_index("customer")
    waited = lines[lines.day > cut].groupby("customer").day.min().reindex(found.index) - cut
    found = found.assign(lapsed=~(waited <= found.lapse_days))[found.lapse_days <= lines.day.max() - cut]
    bands = found.groupby(found.band.map(BANDS.index).clip(0, 2))
    said, seen, size = bands.lapse.mean(), bands.lapsed.mean(), bands.size()
    assert size.min() >= 20
    assert seen.is_monotonic_increasing
    assert ((said - seen).abs() < 0.03 + 3 * np.sqrt(said * (1 - said) / size)).all()


def test_nobody_who_has_just_ordered_is_to_be_won_back():
    lines = lines_of(Shop(shapes=(1,), quits=0.8).orders())
    found = scores_by_silence(fit(lines, CUT, CONFIG), [0], [0, 7, 120])
    assert found.lapse.min() > 0.7  # in this shop most never come back
    assert list(found.band == "low") == [True, True, False]


def descended(loss):
    with jax.enable_x64(True):
        return jax.tree.map(np.asarray, jax.jit(lambda: descent.minimise(loss, 2))()).solution("test")


def rosenbrock(x):
    return 1e4 * (100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2)


def test_the_optimiser_finds_known_minima():
    assert descended(rosenbrock) == pytest.approx([1, 1], abs=0.01)
    assert descended(lambda x: (x**2).sum()) == pytest.approx([0, 0])
    assert descended(lambda x: ((x - 1) ** 2).sum() / 2) == pytest.approx([1, 1])
    # Its first step lands where the loss is NaN.
    assert descended(lambda x: -1e4 * (jax.numpy.log(0.5 - x) + 4 * x).sum()) == pytest.approx([0.25, 0.25], abs=0.001)


def test_the_optimiser_fails_loudly(monkeypatch):
    with pytest.raises(ConvergenceError, match="not a finite number"):
        descended(lambda x: x.sum() * np.nan)
    with pytest.raises(ConvergenceError, match="no step improves it"):
        descended(lambda x: jax.numpy.where(x.any(), np.nan, 50 * x.sum()))
    monkeypatch.setattr(descent, "MAX_STEPS", 5)
    with pytest.raises(ConvergenceError, match="still moving after 5 steps"):
        descended(rosenbrock)


@pytest.mark.parametrize("gap", [1, 30, 365])
def test_a_large_shop_of_identical_buyers_converges(gap):
    orders = np.random.default_rng(0).integers(1, 41, 9000)
    days = np.concatenate([np.arange(n) * gap for n in orders])
    lines = buyer(days).assign(customer=np.repeat(np.arange(len(orders)), orders).astype(str))
    found = pd.DataFrame(score(lines, days.max(), fit(lines, days.max(), CONFIG), CONFIG))
    assert set(found.band[found.orders == 40]) == {"low"}
    assert found.lapse[found.orders < 20].min() > 0.95


def test_a_fit_that_fails_gives_no_scores(lines, monkeypatch):
    def spoilt(*arguments, statistics=process.statistics):
        found = statistics(*arguments)
        return found | {"silence": found["silence"] * np.nan}

    monkeypatch.setattr(process, "statistics", spoilt)
    with pytest.raises(ConvergenceError, match="purchase process could not be fitted"):
        fit(lines, CUT, CONFIG)


def test_neither_ids_nor_company_nor_json_change_a_score(lines, monkeypatch):
    monkeypatch.setattr(features, "SAMPLE", 1000)
    renamed = lines.assign(customer=lines.customer.str[::-1] + "x").sample(frac=1, random_state=0)
    model = fit(lines, CUT, CONFIG)
    assert Model(**json.loads(json.dumps(fit(renamed, CUT, CONFIG).data()))) == model
    everyone = pd.DataFrame(score(lines, CUT, model, CONFIG))
    some = pd.DataFrame(score(lines[lines.customer.str.endswith("7")], CUT, model, CONFIG))
    assert some.equals(everyone[everyone.customer.str.endswith("7")].reset_index(drop=True))


def test_last_years_season_is_expected_again():
    lines = lines_of(Shop(days=1100, shapes=(1, 3), season=0.7).orders())
    for cut in (20089 + 690, 20089 + 870):  # before the peak, and before the trough
        model = fit(lines, cut, CONFIG)
        found, plain = (score(lines, cut, m, CONFIG) for m in (model, replace(model, correction=no_correction())))
        gone = ~np.isin(found["customer"], lines.customer[lines.day.between(cut + 1, cut + 30)].unique())
        assert abs((found["risk"] - gone).mean()) < abs((plain["risk"] - gone).mean()) / 2


@pytest.mark.parametrize(
    ("name", "cut"), [("cdnow", "1998-03-31"), ("grocery_elog", "2007-09-30"), ("online_retail", "2011-09-09")]
)
def test_real_shops_are_scored_at_least_as_well_as_by_bg_nbd(name, cut):
    if not benchmark.DATA.is_dir():
        pytest.skip("the public data sets are not here")
    orders, cut = benchmark.public(name), np.datetime64(cut).astype(int)
    ours, theirs = benchmark.judged(orders, cut, [90], {"ours": benchmark.ours, "BG/NBD": bg_nbd})
    assert ours["auc"] >= theirs["auc"]
    assert ours["brier"] <= theirs["brier"]
