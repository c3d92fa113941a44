"""Each lever against its own small recursion, for every schedule of a small problem and for the best of them."""

import itertools
import math
from collections import Counter

import pytest

import pricing
from tests.markets import config, dashboard, rows_of

DISCOUNT, PERIODS, PLAN = 0.8, 130, 3
MENU, OFFERS = [9, 10, 12], [6, 8]


def chance(rate, exponent):
    """A two-way logit in which `exponent` is the rate's own log change, to first order."""
    odds = rate / (1 - rate) * math.exp(exponent / (1 - rate))
    return odds / (1 + odds)


def rise(now, before):
    return max(now / before - 1, 0)


def leaving(bill, before, usual=10):
    return chance(0.1, 0.5 * (bill / usual - 1) + 2 * rise(bill, before))


def leaving_after_offer(bill, offer):
    return chance(0.1, 0.5 * (bill / 10 - 1) + 2 * (bill - offer) / bill)


def joining(price, rate=0.01, more=0.0):
    return chance(rate, -(price / 10 - 1) + more)


def notice(c, _):
    out, members = 9000, 1000
    for t in range(PERIODS):
        yield members * c(t)
        moved = out * joining(c(t + 1)) - members * leaving(c(t + 1), c(t))
        out, members = out - moved, members + moved


def delayed(c, _):
    """Cohorts by the period of their first bill. A rise waits two periods; a cut does not."""
    out, cohorts = 9000, Counter({0: 90, -1: 81, -2: 72.9, -99: 1000 - 243.9})

    def bill(first, t):
        return min(c(u) for u in range(max(t - 2, min(first, t)), t + 1))

    for t in range(PERIODS):
        yield sum(size * bill(first, t) for first, size in cohorts.items())
        cohorts[t + 1], out = out * joining(c(t)), out * (1 - joining(c(t)))
        for first in [first for first in cohorts if first <= t]:
            left = cohorts[first] * leaving(bill(first, t), bill(first, t - 1))
            cohorts[first], out = cohorts[first] - left, out + left


def never(c, _):
    out, new, kept = 9000, 90, Counter({10: 910})
    for t in range(PERIODS):
        yield new * c(t) + sum(price * size for price, size in kept.items())
        left = Counter({price: size * leaving(price, price) for price, size in kept.items()})
        kept.subtract(left)
        kept[c(t)] += new * (1 - leaving(c(t), c(t - 1)))
        out, new = out * (1 - joining(c(t))) + left.total() + new * leaving(c(t), c(t - 1)), out * joining(c(t))


def legacy(c, _):
    """300 pay 7 for two more bills, and are shocked by their first at the plan's price."""
    out, members, old = 9000, 700, 300
    for t in range(PERIODS):
        bill, before = (7 if t < 2 else c(t)), (7 if t < 3 else c(t - 1))
        yield members * c(t) + old * bill
        moved, gone = out * joining(c(t)) - members * leaving(c(t), c(t - 1)), old * leaving(bill, before)
        out, members, old = out - moved + gone, members + moved, old - gone


def with_offer(c, d, start, join_rates):
    """An offer of one bill. `join_rates(t)` gives the chances of never and lapsed households: (list, offer) each."""
    fresh, lapsed, offered, ended, members = start
    for t in range(PERIODS):
        yield offered * d(t) + (ended + members) * c(t)
        (fresh_list, fresh_offer), (lapsed_list, lapsed_offer) = join_rates(t)
        stay_offered = offered * (1 - leaving(d(t), d(t - 1), usual=8))
        stay = ended * (1 - leaving_after_offer(c(t), d(t - 1))) + members * (1 - leaving(c(t), c(t - 1)))
        fresh, lapsed, offered, ended, members = (
            fresh * (1 - fresh_list - fresh_offer),
            lapsed * (1 - lapsed_list - lapsed_offer) + offered + ended + members - stay_offered - stay,
            fresh * fresh_offer + lapsed * lapsed_offer,
            stay_offered,
            stay + fresh * fresh_list + lapsed * lapsed_list,
        )


def intro(c, d):
    def rates(t):
        return (0, joining(c(t), more=-0.7 * (d(t) / 8 - 1))), (joining(c(t)), 0)

    return with_offer(c, d, (7000, 2000, 90, 81, 829), rates)


def winback(c, d):
    def rates(t):
        return (joining(c(t)), 0), (0, joining(c(t), more=-0.7 * (d(t) / 8 - 1)))

    return with_offer(c, d, (7000, 2000, 0, 0, 1000), rates)


def retention(c, d):
    """One in five who try to cancel is saved today, so saves are a quarter of net churn."""
    out, saved, ended, members = 9000, 0, 0, 1000
    for t in range(PERIODS):
        yield saved * d(t) + (ended + members) * c(t)
        urge, tempted = 0.5 * (c(t) / 10 - 1) + 2 * rise(c(t), c(t - 1)), -0.7 * (d(t) / 8 - 1)
        weights = [0.1 * math.exp(urge - tempted / 4), 0.025 * math.exp(urge + tempted), 0.875 * math.exp(-urge / 7)]
        _, taking, staying = (members * weight / sum(weights) for weight in weights)
        ended, members = (
            saved * (1 - leaving(d(t), d(t - 1), usual=8)),
            staying + ended * (1 - leaving_after_offer(c(t), d(t - 1))),
        )
        members, saved = members + out * joining(c(t)), taking
        out = 10000 - saved - ended - members


def trial(c, _):
    """One in a hundred outsiders signs up. Only the 7,000 who have never paid get a trial, and 70 are on one."""
    fresh, lapsed, trying, members = 6930, 2000, 70, 1000
    for t in range(PERIODS):
        yield members * c(t)
        tries, returns = joining(c(t), 70 / 6930), joining(c(t), 0.01 * 0.6)
        converts, left = chance(0.6, -0.3 * (c(t) / 10 - 1)), leaving(c(t), c(t - 1))
        fresh, lapsed, trying, members = (
            fresh * (1 - tries) + trying * (1 - converts),
            lapsed * (1 - returns) + members * left,
            fresh * tries,
            members * (1 - left) + trying * converts + lapsed * returns,
        )


def prepaid(c, _):
    """Terms of three periods. With one period's notice, renewers weigh their next bill against their last."""
    out, by_position = 9000, [1000 / 3] * 3
    for t in range(PERIODS):
        yield by_position[0] * c(t)
        joined, left = out * joining(c(t + 1)), by_position[2] * leaving(c(t + 1), c(t - 2))
        out, by_position = out - joined + left, [by_position[2] - left + joined, *by_position[:2]]


def seasons(c, _):
    """Period 0 is the third quarter."""
    out, members = 9000, 1000
    for t in range(PERIODS):
        yield members * c(t)
        churn = chance(0.1, 0.5 * (c(t) / 10 - 1) + 2 * rise(c(t), c(t - 1)) + math.log([1, 1.5, 0.5, 1][(t + 2) % 4]))
        moved = out * joining(c(t), more=math.log([2, 1, 0.7, 1][(t + 2) % 4])) - members * churn
        out, members = out - moved, members + moved


def growth(c, _):
    """The market grows by 10% in its first year, towards three times its size."""
    beyond, out, members = 20000, 9000, 1000
    for t in range(PERIODS):
        yield members * c(t)
        moved, born = out * joining(c(t)) - members * leaving(c(t), c(t - 1)), beyond * 0.05
        beyond, out, members = beyond - born, out - moved + born, members + moved


def inflation(c, _):
    """In nominal terms. After four years everything, the price included, grows with what people will pay."""
    out, members = 9000, 1000
    for t in range(PERIODS):
        years, later = min(t, 4), 1.05 ** max(t - 4, 0)
        yield members * (c(t) - 2 * 1.1**years) * later
        real = c(t) / 1.05**years
        moved = out * joining(real) - members * chance(0.1, 0.5 * (real / 10 - 1) + 2 * rise(c(t), c(t - 1)))
        out, members = out - moved, members + moved


OFFER = {"price": 8, "bills": 1, "elasticity": -0.7}
LEVERS = {
    notice: dashboard() | {"notice": 1},
    delayed: dashboard() | {"rises_reach_subscribers": 2},
    never: dashboard() | {"rises_reach_subscribers": "never"},
    legacy: dashboard(legacy=[{"price": 7, "subscribers": 300, "bills": 2}]),
    intro: dashboard(intro=OFFER, lapsed=2000),
    winback: dashboard(winback=OFFER, lapsed=2000),
    retention: dashboard(retention=OFFER | {"accepted": 0.2}),
    trial: dashboard(trial={"conversion": 0.6, "elasticity": -0.3}, lapsed=2000),
    prepaid: dashboard(term=3) | {"notice": 1},
    seasons: dashboard()
    | {"period": "quarter", "start": "2027-07", "seasons": {"signups": [2, 1, 0.7, 1], "churn": [1, 1.5, 0.5, 1]}},
    growth: dashboard() | {"period": "year", "growth": {"per_year": 0.1, "limit": 3}},
    inflation: dashboard(cost=2)
    | {"period": "year", "inflation": {"willingness": 0.05, "costs": 0.1, "periods": 4, "figures": "nominal"}},
}


def worked_out(lever, prices, offers):
    def path(rows, today):
        return lambda t: today if t < 0 else rows[min(t, len(rows) - 1)]

    return sum(DISCOUNT**t * takings for t, takings in enumerate(lever(path(prices, 10), path(offers, 8))))


@pytest.mark.parametrize("lever", LEVERS, ids=lambda lever: lever.__name__)
def test_values_and_the_optimum(lever):
    model, offer = LEVERS[lever], f"basic_{lever.__name__}"
    menus = {"basic": {"choices": MENU}} | (
        {offer: {"choices": OFFERS}} if lever in (intro, winback, retention) else {}
    )
    run = config(model, menus, DISCOUNT, plan_periods=PLAN)
    paths = [p for p in itertools.product(MENU, repeat=PLAN) if p[0] == 10 or "notice" not in model]
    offer_paths = list(itertools.product(OFFERS, repeat=PLAN)) if offer in menus else [(8,)]
    expected = {pair: worked_out(lever, *pair) for pair in itertools.product(paths, offer_paths)}

    for (prices, offers), value in list(expected.items())[:: len(offer_paths) + (offer in menus)]:
        columns = {"basic": prices} | ({offer: offers} if offer in menus else {})
        assert pricing.value(run, columns) == pytest.approx(value, rel=1e-9)
    best = pricing.optimize(run)
    assert best.value == pytest.approx(max(expected.values()), rel=1e-9)
    columns = rows_of(best.schedule).T
    assert worked_out(lever, columns[0], columns[-1]) == pytest.approx(best.value, rel=1e-9)


def test_real_and_nominal_figures_describe_the_same_business():
    nominal = config(LEVERS[inflation], {"basic": {"choices": MENU}}, DISCOUNT, plan_periods=PLAN)
    as_real = {"model.inflation.figures": "real", "discount": DISCOUNT * 1.05}
    first, second = pricing.run(nominal), pricing.run(nominal, overrides=as_real)
    assert first.optimize.value == pytest.approx(second.optimize.value, rel=1e-10)
    assert first.optimize.projection.revenue[3] == pytest.approx(second.optimize.projection.revenue[3] * 1.05**3)
    assert (first.summary()["run"]["figures"], second.summary()["run"]["figures"]) == ("nominal", "real")
    assert "nominal revenue" in repr(first)


def test_keeping_a_price_for_ever_needs_a_menu():
    with pytest.raises(pricing.InputError, match="need a menu"):
        pricing.check(config(LEVERS[never], {"basic": {"min": 9, "max": 12}}))


def test_a_change_within_the_notice_period_is_refused():
    with pytest.raises(pricing.InputError, match="period 1 or later"):
        pricing.value({"model": LEVERS[notice], "discount": 0.9}, {"basic": [11]})


DEAF = {"elasticity": {"signups": 0, "churn": 0}, "shock": 0, "signups": 0}


def value_of(model, prices):
    run = config(model, {"basic": {"choices": [10, 15]}}, 0.9, plan_periods=3)
    return pricing.value(run, {"basic": prices})


def test_a_retention_offer_does_not_take_away_a_kept_price():
    offer = {"price": 8, "bills": 2, "elasticity": 0, "accepted": 0.3}
    locked = dashboard(**DEAF, retention=offer) | {"rises_reach_subscribers": "never"}
    assert value_of(locked, [10, 15]) == pytest.approx(value_of(locked, [10]), rel=1e-12)
    on_legacy = dashboard(**DEAF, retention=offer, legacy=[{"price": 5, "subscribers": 1000}])
    assert value_of(on_legacy, [15]) == pytest.approx(5000 / (1 - 0.9 * 0.9), rel=1e-10)


@pytest.mark.parametrize("churn", [0.5, [0.5, 0.2]])
def test_holding_prices_is_worth_the_same_under_any_grandfathering(churn):
    held = [value_of(dashboard(term=4, churn=churn) | {"rises_reach_subscribers": how}, [10]) for how in (0, "never")]
    assert held[1] == pytest.approx(held[0], rel=1e-10)


def test_everyone_on_a_legacy_term_gets_their_remaining_bill():
    model = dashboard(**DEAF, churn=0, term=4, legacy=[{"price": 5, "subscribers": 1000, "bills": 1}])
    expected = 250 * (10 / (1 - 0.9) - 5 * (1 + 0.9 + 0.9**2 + 0.9**3))
    assert value_of(model, [10]) == pytest.approx(expected, rel=1e-10)


def test_the_end_of_a_deep_offer_does_not_drive_everyone_away():
    market = pricing.load({"model": dashboard(intro=OFFER | {"price": 1}), "discount": 0.9}).market
    leaves = market.transition(market.today)[1][1, market.states.index("basic_1_after_intro")]
    assert leaves == pytest.approx(chance(0.1, 2 * 0.9))
