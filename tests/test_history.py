"""States from billing rows, against a count made day by day."""

import csv
import datetime as dt
from collections import Counter

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import pricing
from pricing.errors import InputError
from pricing.history.simulation import simulate
from pricing.tables.config import TableSource
from tests.billing import (
    DAY,
    HEADER,
    billing_of,
    column,
    days_served,
    direct_count,
    is_first_day,
    moves_of,
    reading,
    saved,
)
from tests.conftest import ROOT
from tests.markets import dashboard, two_plans
from tests.spark import spark  # noqa: F401

DATA = ROOT.parent / "shared/data"
FIRST = dt.date(2023, 11, 20)
COUNTS = ("subscribers", "joined", "rejoined", "left", "revenue")


read = pytest.fixture(reading)


def tangled_rows(seed, customers=12):
    """With gaps, overlaps, switches, free rows, rows that end before they start, and open ones."""
    rng, rows = np.random.default_rng(seed), []
    for customer in range(customers):
        day = FIRST + int(rng.integers(200)) * DAY
        for _ in range(rng.integers(1, 7)):
            end = day + int(rng.choice([-2, 0, 9, 30, 31, 60, 140, 400])) * DAY
            end = end.replace(day=1) if rng.random() < 0.3 else end
            plan, price = rng.choice(["a", "b", "long"]).item(), rng.choice([0, 5, 9, 9, 9, 12.5]).item()
            rows.append((f"{customer:03}", plan, day, None if rng.random() < 0.1 else end, price))
            day = end + int(rng.choice([0, 0, 0, 2, 6, 40, -20])) * DAY
    return [rows[i] for i in rng.permutation(len(rows))]


def assert_counts(billing, rows, **how):
    moves, table = direct_count(rows, billing.history.as_of, **how)
    assert moves_of(billing.history) == moves
    for name in COUNTS:
        assert column(billing, name) == pytest.approx([row[name] for row in table], abs=1e-3), name


@settings(max_examples=20)
@given(st.integers(0, 10**6), st.sampled_from(["week", "month", "month", "quarter"]), st.integers(220, 500))
def test_counts_equal_a_count_made_day_by_day(tmp_path_factory, seed, period, days):
    rows, as_of = tangled_rows(seed), FIRST + days * DAY
    paid = [row for row in rows if row[4] > 0 and row[2] <= as_of and (row[3] or dt.date.max) > row[2]]
    assume(any(row[1] == "long" for row in paid))
    path = saved(tmp_path_factory.mktemp("rows") / "h.csv", rows)
    billing = billing_of(path, as_of=as_of, period=period, intervals={"long": f"3 {period}s"})
    history, customers = billing.history, billing.customers()
    assert_counts(billing, rows, period=period, terms={"long": 3})
    assert (billing.rows.read, billing.rows.used) == (len(rows), len(paid))

    served = days_served(rows, as_of)
    now = {c: days[as_of] for c, days in served.items() if as_of in days}
    is_on = customers.age > 0
    plans = [history.plans[plan] for plan in customers.plan[is_on]]
    assert dict(zip(customers.ids[is_on], zip(plans, customers.bill[is_on], strict=True), strict=True)) == now
    today = Counter()
    for plan, age, households in zip(history.today.plan, history.today.age, history.today.households, strict=True):
        today[plan, age] += households
    assert today == Counter(zip(customers.plan, customers.age, strict=True)) and customers.age.all()
    seen = {
        (customers.ids[customer], history.dates[period])
        for customer, first, end in zip(
            customers.stays.customer, customers.stays.first, customers.stays.end, strict=True
        )
        for period in range(first, end)
    }
    assert seen == {(c, day) for c, days in served.items() for day in days if is_first_day(day, period)}


@pytest.mark.parametrize("seed", range(3))
def test_a_grace_period_bridges_short_gaps(read, seed):
    rows = tangled_rows(seed, 60)
    billing = read(rows, as_of="2025-01-31", period="week", grace_days=6)
    for name in COUNTS[:4]:
        bridged, apart = (direct_count(rows, billing.history.as_of, "week", grace_days=n)[1] for n in (6, 0))
        assert column(billing, name) == [row[name] for row in bridged]
    assert bridged != apart


def test_a_switch_and_a_migration_keep_tenure_and_show_the_bill_before(read):
    rows = [(c, "basic", "2024-01-01", "2024-03-01", 10) for c in "1234"]
    rows += [(c, "basic", "2024-03-01", "", 12) for c in "123"] + [("4", "pro", "2024-03-01", "", 20)]
    cells = read(rows, as_of="2024-04-10").history.cells
    np.testing.assert_equal(
        np.column_stack([cells.period, cells.plan, cells.age, cells.bill, cells.bill_before, cells.households])[
            np.lexsort((cells.plan, cells.period))
        ],
        [
            [0, 0, 1, 10, np.nan, 4],
            [1, 0, 2, 10, 10, 4],
            [2, 0, 3, 12, 10, 3],
            [2, 1, 3, 20, np.nan, 1],
            [3, 0, 4, 12, 12, 3],
            [3, 1, 4, 20, 20, 1],
        ],
    )


@pytest.mark.parametrize(
    ("as_of", "ages"),
    [("2024-04-01", [4, 3, 3, -1]), ("2024-04-15", [4, 4, 3, -2, 1]), ("2024-04-30", [4, 4, 4, -2, 1])],
)
def test_tenure_today_is_counted_in_bills(read, as_of, ages):
    rows = [(c, "a", f"2024-01-{day}", "", 9) for c, day in enumerate(["01", "15", "31"])]
    rows += [(3, "a", "2024-01-10", "2024-03-10", 9), (4, "a", "2024-04-12", "2024-12-01", 9)]
    assert read(rows, as_of=as_of).customers().age.tolist() == ages


def test_service_may_run_on_after_a_cancellation(read):
    rows = [
        ("mid", "a", "2024-01-15", "2024-01-20", 9),  # until 15 February
        ("on the day", "a", "2024-01-25", "2024-02-25", 9),
        ("short month", "a", "2024-01-31", "2024-02-02", 9),  # until 29 February
        ("year", "annual", "2024-02-10", "2024-03-01", 90),
        ("switch", "annual", "2024-01-01", "2024-02-01", 90),
        ("switch", "a", "2024-02-01", "2024-03-02", 9),  # until 1 April
    ]
    billing = read(rows, as_of="2024-05-31", cancel_at_period_end=True)
    assert column(billing, "subscribers") == [1, 4, 2, 1, 1]
    assert column(read(rows, as_of="2024-05-31"), "subscribers") == [1, 3, 1, 0, 0]


def test_every_row_is_accounted_for(read):
    rows = [("1", "a", "2024-01-01", "", 9, "usd"), ("", "a", "2024-01-01", "", 9, "usd")]
    rows += [("2", "a", "", "", 9, "usd"), ("3", "a", "2024-01-01", "", "", "usd")]
    rows += [("4", "a", "2024-01-01", "", 0, "gbp"), ("5", "a", "2024-02-01", "2024-01-01", 9, "usd")]
    rows += [("6", "a", "2024-01-01", "2024-01-01", 9, "usd"), ("7", "a", "2024-04-01", "", 9, "usd")]
    rows += [("8", "a", "2024-01-01", "", 900, "JPY")]
    with pytest.raises(InputError, match=r"fit.currency: .*JPY \(1 rows\), USD \(1 rows\)"):
        read(rows, (*HEADER, "currency"), as_of="2024-03-31")
    billing = read(rows, (*HEADER, "currency"), as_of="2024-03-31", currency="USD")
    assert (billing.rows.read, billing.rows.used, list(billing.rows.left_out.values())) == (9, 1, [1] * 8)
    assert column(billing, "revenue") == [9, 9, 9]


def test_plans_keep_their_names_and_split_by_interval(read):
    kinds = [("010", "month", 9), ("010", "Annual", 90), ("no", "", 5), ("v1", "P3M", 20), ("v2", "Quarter.", 20)]
    rows = [
        (c, plan, "2024-01-01", "", price, every) for c, (plan, every, price) in enumerate([*kinds, ("w", "week", 7)])
    ]
    history = read(rows, (*HEADER, "interval"), as_of="2024-02-01", group_plans={"old": ["v*"]}).history
    assert history.plans == ["010 (monthly)", "010 (yearly)", "no", "old", "w"]
    assert history.terms.tolist() == [1, 12, 1, 3, 1]
    assert history.prices_today == pytest.approx([9, 90, 5, 20, 365.25 / 12])


def test_spellings_of_one_plan_count_as_one(read):
    rows = [(n, plan, "2024-01-01", "", 9) for n, plan in enumerate(["PRO PLUS", "Pro Plus", "Pro\xa0Plus", "NA"])]
    history = read(rows, as_of="2024-02-01").history
    assert history.plans == ["NA", "Pro Plus"] and history.subscribers()[0].tolist() == [1, 3]


ROW = ("1", "a", "2024-01-01", "", 9)


@pytest.mark.parametrize(
    ("rows", "settings", "message"),
    [
        ([(n, f"p{n}", *ROW[2:]) for n in range(31)], {}, "fit.group_plans: the history has 31 plans"),
        ([ROW], {"period": "week", "as_of": "2060-01-01"}, "fit.period: gives 1,879 weeks"),
        ([ROW], {"as_of": "2023-01-01"}, "no rows of paid service.*1 starting after as_of"),
        ([ROW], {"group_plans": {"all": ["aa"]}}, "fit.group_plans.all: unknown plan 'aa'; did you mean 'a'"),
        ([ROW], {"list_prices": {"b": {"2024-01": 3}}}, "fit.list_prices.b: unknown plan"),
        ([ROW], {"complete_from": "2025-01"}, "fit.complete_from: leaves no period"),
        ([(*ROW[:4], 1e30)], {}, "has the price 1e.30"),
        ([("1", "period", *ROW[2:])], {}, "'period' is no name for a price"),
        ([("1", "a", "2024-01-05", "2024-01-09", 9)], {"as_of": "2024-03-01"}, "shows nobody subscribed"),
        ([ROW, ("2", "a", "2024-01-01", "2026-01-01", 9)], {}, "fit.as_of: is missing, and rows start until"),
    ],
)
def test_refusals(read, rows, settings, message):
    with pytest.raises(InputError, match=message):
        read(rows, **settings)


def test_a_file_whose_ends_are_not_found_is_refused(read):
    with pytest.raises(InputError, match="no column of end dates"):
        read([("1", "a", "2024-01-01", "2024-02-01", 9)], ("customer", "plan", "start", "gone", "price"))


def test_the_default_last_day_passes_over_a_stray_start(read):
    rows = [(n, "a", FIRST + n * DAY, "9999-12-31", 9) for n in range(200)] + [("x", "a", "2042-01-01", "", 9)]
    history = read(rows).history
    assert history.as_of == FIRST + 199 * DAY and str(history.as_of) in history.notes[0]


def simulated(model, burn_in=0, periods=20):
    market = pricing.load({"model": model}).market
    prices = market.today * np.where(np.arange(periods) < 8, 1, 1.25)[:, None]
    made = simulate(market, prices, burn_in=burn_in)
    return market, prices, made, billing_of(TableSource(frame=made.rows), as_of=made.as_of).history


def test_a_simulated_history_follows_its_model_and_is_read_back():
    market, prices, made, history = simulated(two_plans(0))
    expected = market.households
    for period, now in enumerate(prices[:-1]):
        dest, chances = market.transition(now, prices[max(period - 1, 0)])
        expected = np.bincount(dest.ravel(), (chances * expected).ravel())
        assert (np.abs(made.households[period + 1] - expected) < 4 * np.sqrt(expected)).all()
    np.testing.assert_array_equal(history.subscribers().sum(axis=1), made.households[:, 1:].sum(axis=1))
    np.testing.assert_array_equal(history.list_prices[:, 0], prices[:, ::-1])
    opening = history.cells.where(history.cells.is_opening)
    assert history.first_complete == 0 and (opening.age == opening.period + 1).all()
    assert opening.households[opening.period == 0].sum() == made.households[0, 1:].sum()


def test_a_stray_early_start_does_not_hide_the_opening_crowd(read):
    rows = [(n, "a", FIRST + max(n - 400, 0) * DAY, FIRST + (n + 50) * DAY, 9) for n in range(700)]
    history = read([*rows, ("x", "a", "2019-01-01", "", 9)], as_of=FIRST + 299 * DAY).history
    assert history.dates[history.first_complete] >= dt.date(2023, 12, 1)
    assert history.today.households[history.today.is_opening].sum() == 1 + sum(n + 50 > 299 for n in range(401))


def test_back_dated_survivors_show_no_rates():
    history = simulated(dashboard(), burn_in=15)[-1]
    assert history.dates[history.first_complete] == dt.date(2021, 1, 1)


def test_a_commitment_is_not_taken_for_missing_leavers(read):
    months = [dt.date(2020 + n // 12, n % 12 + 1, 1) for n in range(60)]
    rows = [(f"{n}-{k}", "a", months[n], months[n + 12 + k % 9], 9) for n in range(36) for k in range(20)]
    history = read(rows, as_of=months[35]).history
    assert history.first_complete == 0 and not history.cells.is_opening.any()
    assert read(rows, as_of=months[35], complete_from="2020-06-15").history.first_complete == 6


def records(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the public data")
def test_public_histories_need_no_mapping():
    iso, path = dt.date.fromisoformat, DATA / "dbt_mrr_playbook/subscription_periods.csv"
    rows = [
        (r["customer_id"], "subscription", iso(r["start_date"]), iso(r["end_date"]), float(r["monthly_amount"]))
        for r in records(path)
    ]
    assert_counts(billing := billing_of(path), rows)
    assert not billing.history.has_list_price.any()

    def american(text):
        return dt.datetime.strptime(text, "%m-%d-%Y").date() if text else None

    path = DATA / "maven_streaming/Subscription Cohort Analysis Data.csv"
    paid = [r for r in records(path) if r["was_subscription_paid"] == "Yes"]
    rows = [
        (r["customer_id"], "subscription", american(r["created_date"]), american(r["canceled_date"]), 39) for r in paid
    ]
    assert_counts(billing_of(path), rows)

    events, plans = DATA / "foodie_fi/subscriptions.csv", DATA / "foodie_fi/plans.csv"
    named, rows, ends = {r["plan_id"]: r for r in records(plans)}, [], {}
    for r in reversed(records(events)):
        plan, customer, start = named[r["plan_id"]], r["customer_id"], iso(r["start_date"])
        rows.append((customer, plan["plan_name"], start, ends.get(customer), float(plan["price"] or 0)))
        ends[customer] = start
    assert_counts(billing_of(events, plans=plans), rows, terms={"pro annual": 12})


@pytest.mark.xdist_group("spark")
def test_spark_gives_the_same_history(read, spark):  # noqa: F811
    rows = [(*row, "xy"[int(row[0]) % 2]) for row in tangled_rows(0, 150)]
    rows += [(f"n{n}", "listed", FIRST + n * DAY, None, 10 + 2 * (n > 200), "") for n in range(0, 390, 5)]
    settings = {"grace_days": 3, "cancel_at_period_end": True, "intervals": {"long": "quarter"}, "as_of": "2024-12-18"}
    here, there = (read(rows, (*HEADER, "arm"), engine=engine, **settings) for engine in ("duckdb", "spark"))
    assert here.rows == there.rows and here.history.has_list_price.any()
    np.testing.assert_equal(vars(here.history), vars(there.history))
    np.testing.assert_equal(here.customers(), there.customers())
