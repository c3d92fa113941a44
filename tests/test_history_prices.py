"""List prices from what newcomers paid: real changes are found, and false ones are not."""

import datetime as dt

import numpy as np
import pytest

from tests.billing import DAY, HEADER, reading

FIRST, AS_OF = dt.date(2023, 1, 1), dt.date(2024, 12, 31)
CHANGE = dt.date(2024, 3, 1)
FLAT, RISE = [10.0] * 24, [10.0] * 14 + [12.0] * 10
read = pytest.fixture(reading)


def newcomers(count, seed=0):
    """Each one's number, start, end, and a draw from 0 to 1."""
    rng = np.random.default_rng(seed)
    for n, day in enumerate(np.linspace(0, 730, count).astype(int).tolist()):
        yield n, FIRST + day * DAY, FIRST + (day + int(rng.integers(35, 500))) * DAY, rng.random()


def stepping(n, start, end, day, before, after):
    """The rows of a customer whose price changes on a day."""
    rows = [(n, "a", start, min(day, end), before), (n, "a", max(day, start), end, after)]
    return [row for row in rows if row[2] < row[3]]


def found(read, rows, **settings):
    history = read(rows, as_of=AS_OF, **settings).history
    assert history.has_list_price.all() and history.prices_today[0] == history.list_prices[-1, 0, 0]
    return history.list_prices[:, 0, 0].tolist()


@pytest.mark.parametrize(("count", "coupons"), [(60, 0.2), (300, 0.4), (3000, 0.3)])
def test_coupons_and_seats_are_no_change(read, count, coupons):
    rows = [(n, "a", s, e, 7 if u < coupons else 30 if u > 0.9 else 10) for n, s, e, u in newcomers(count)]
    assert found(read, rows) == FLAT


@pytest.mark.parametrize("offer", [5, 6])
def test_a_campaign_that_most_newcomers_take_is_no_change(read, offer):
    rows = [(n, "a", s, e, offer if s.month == 11 and u < 0.7 else 10) for n, s, e, u in newcomers(3000)]
    assert found(read, rows) == FLAT


@pytest.mark.parametrize("months", [range(1, 13), [11]])
def test_an_introductory_offer_is_not_the_list_price(read, months):
    rows = [
        row for n, s, e, _ in newcomers(2000) for row in stepping(n, s, e, s + 91 * DAY * (s.month in months), 5, 10)
    ]
    assert found(read, rows) == FLAT


@pytest.mark.parametrize("after", [8, 12])
@pytest.mark.parametrize("count", [60, 2000])
def test_a_change_is_found_with_or_without_migration(read, count, after):
    moved = [row for n, s, e, _ in newcomers(count) for row in stepping(n, s, e, CHANGE, 10, after)]
    kept = [(n, "a", s, e, 10 if s < CHANGE else after) for n, s, e, _ in newcomers(count)]
    assert found(read, moved) == found(read, kept) == [10] * 14 + [after] * 10


def test_a_change_is_found_among_coupons(read):
    rows = [(n, "a", s, e, (10 if s < CHANGE else 12) * (0.5 if u < 0.3 else 1)) for n, s, e, u in newcomers(3000)]
    assert found(read, rows) == RISE


def test_old_customers_moved_to_a_price_of_their_own_do_not_set_the_list(read):
    rows = [(n, "a", s, e, 12) for n, s, e, _ in newcomers(200) if s >= CHANGE]
    rows += [row for n, s, e, _ in newcomers(200) if s < CHANGE for row in stepping(n, s, e, CHANGE + 70 * DAY, 10, 11)]
    assert found(read, rows) == RISE


def test_migration_alone_shows_a_change_and_a_period_gets_its_mean(read):
    day = dt.date(2024, 12, 22)
    rows = [row for n, s, _, _ in newcomers(100) if s < day for row in stepping(n, s, AS_OF + DAY, day, 10, 13.1)]
    history = read(rows, as_of=AS_OF).history
    assert history.list_prices[-2:, 0, 0].tolist() == [10, 11] and history.prices_today == [13.1]


def test_prices_of_their_own_give_the_mean_unless_a_list_is_stated(read):
    rows = [(n, "a", s, e, round(5 + 20 * u, 2)) for n, s, e, u in newcomers(3000)]
    history = read(rows, as_of=AS_OF).history
    assert not history.has_list_price[0] and np.isnan(history.cells.bill).all() and len(history.cells.age) < 600
    assert history.prices_today[0] == pytest.approx(np.mean([row[4] for row in rows if row[3] > AS_OF]), abs=1e-4)
    assert found(read, rows, list_prices={"a": {"2024-03": 12, "2020-01": 10}}) == RISE


def test_a_drifting_mix_of_two_prices_is_no_change(read):
    rows = [(n, "a", s, e, 15 if u < 0.1 + 0.2 * n / 6000 else 10) for n, s, e, u in newcomers(6000)]
    history = read(rows, as_of=AS_OF).history
    assert not history.has_list_price[0] or len(np.unique(history.list_prices)) == 1


def test_each_arm_of_a_price_test_has_its_own_list(read):
    arms = [("", 10), ("control", 10), ("high", 13)]
    rows = [(n, "a", s, e, *arms[(s >= CHANGE) * (1 + n % 2)][::-1]) for n, s, e, _ in newcomers(1000)]
    history = read(rows, (*HEADER, "arm"), as_of=AS_OF).history
    assert history.arms == ["", "control", "high"] and history.prices_today == [10]
    np.testing.assert_equal(history.list_prices[[12, 14], :, 0], [[10, np.nan, np.nan], [10, 10, 13]])
    seen = [row for row in rows if row[5] == "high" and row[2] <= history.dates[-1]]
    assert history.joins[:, 2].sum() == len(seen)
