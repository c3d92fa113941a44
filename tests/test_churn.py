"""The `churn` section as users meet it."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import pricing
from benchmarks.churn_shops import PRODUCTS, Shop, example
from pricing.errors import InputError
from pricing.risk import account
from tests.conftest import ROOT
from tests.spark import spark  # noqa: F401

EXAMPLE = ROOT / "configs/data/simulated_orders.csv"
SHOPIFY = """\
Name,Email,Financial Status,Accepts Marketing,Total,Created at,Lineitem quantity,Lineitem name,\
Lineitem price,Cancelled at
#1,Ann@shop.test,paid,yes,30,2026-01-01 10:00:00 +0100,2,Coffee,10,
#1,,,,,,1,Tea,10,
#2,,paid,no,10,2026-01-02 10:00:00 +0100,1,Coffee,10,
#2,,,,,,1,Tea,10,
#3,ann@shop.test,partially_refunded,yes,10,2026-01-21 00:30:00 +0100,1,Coffee,10,
#4,bob@shop.test,paid,yes,10,2026-01-05 10:00:00 +0100,1,Coffee,10,
#5,bob@shop.test,paid,no,10,2026-01-25 10:00:00 +0100,1,Coffee,10,2026-01-26 10:00:00 +0100
#6,cat@shop.test,refunded,yes,10,2026-01-07 10:00:00 +0100,1,Coffee,10,
#6,,,,,,1,Tea,10,
#7,cat@shop.test,pending,yes,10,2026-01-28 10:00:00 +0100,1,Coffee,10,
"""
EVERYONE = {"bands": ["low", "moderate", "high", "lost"]}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    out = tmp_path_factory.mktemp("shop")
    return pricing.run(ROOT / "configs/shop.yaml", out).churn, out


@pytest.fixture
def churn(write):
    return lambda text, **options: pricing.churn(orders=str(write("orders.csv", text)), backtests=0, **options)


def test_the_example_is_what_its_script_writes():
    assert example().to_csv(index=False) == EXAMPLE.read_text()


def test_a_run_scores_every_customer_and_pair(shop):
    result, out = shop
    orders = pd.read_csv(EXAMPLE).query("status == 'paid'")
    rows, summary = pd.read_csv(out / "churn.csv"), json.loads((out / "summary.json").read_text())["churn"]
    assert list(rows.customer) == sorted(set(orders.customer))
    assert list(rows.orders) == list(orders.groupby("customer").date.nunique())
    assert ((rows.stopped >= 0) & (rows.stopped <= rows.risk) & (rows.risk <= 1)).all()
    silence = (pd.Timestamp(summary["as_of"]) - pd.to_datetime(rows.last_order)).dt.days
    bands = pd.cut(rows.lapse, [-1, 0.4, 0.7, 0.95, 1], labels=EVERYONE["bands"])
    bands = bands.mask((bands == "low") & (silence > 2 * rows.lapse_days), "moderate")
    assert list(rows.band) == list(bands.where(silence > rows.lapse_days / 2, "low"))
    active = rows[rows.band != "lost"]
    assert ((summary["as_of"] < active.remind_on) & (active.remind_on <= active.next_order)).all()
    assert list(result.products.orders) == list(orders.groupby(["customer", "product"]).date.nunique())
    assert 2 * 21 <= summary["horizon_days"] <= 2 * 60
    assert result.files_with_ids() == {path.name for path in out.glob("*.*") if b"@example" in path.read_bytes()}
    assert "@" not in json.dumps(summary) + repr(result) + str(list(result.charts()))


def test_a_first_purchase_is_due_again_in_its_products_own_cycle():
    new = {"customer": "new", "date": "2026-06-30", "product": list(PRODUCTS), "quantity": 1, "amount": 20}
    pairs = pricing.churn(orders=pd.concat([pd.read_csv(EXAMPLE), pd.DataFrame(new)]), backtests=0).products
    due = (pairs.next_order - pairs.last_order).dt.days[pairs.customer == "new"]
    assert list(due) == pytest.approx([days for days, _ in PRODUCTS.values()], rel=0.2)


def test_the_backtest_prefers_risk_and_its_dates(shop):
    mean = shop[0].backtest.query("among != 'all'").groupby("score")[["auc", "brier"]].mean()
    assert mean.auc["risk"] > mean.auc["recency"] > mean.auc["paper_formula"]
    assert mean.brier.idxmin() == "risk"
    assert shop[0].dates.groupby("method").mae_days.mean().idxmin() == "next_order"
    assert shop[0].definitions.in_use.sum() == 1
    assert shop[0].definitions.r2.between(0.3, 1).all()


def test_the_day_by_day_test_matches_a_plain_count(shop):
    found = shop[0].conversion.query("score == 'lapse'")
    orders = pd.read_csv(EXAMPLE, parse_dates=["date"]).query("status == 'paid'")
    converted, window = [], found.window_days.iloc[0]
    tested = pd.date_range(found["from"].iloc[0], found.to.iloc[0]).to_numpy("datetime64[D]").astype(int)
    for _, pair in orders.groupby(["customer", "product"]):
        units = pair.groupby("date").quantity.sum()
        days = units.index.to_numpy("datetime64[D]").astype(int)
        for today in tested:
            n = (days <= today).sum()
            lasted = np.diff(days[:n]) / units.to_numpy()[: max(n - 1, 0)]
            if n > 1 and today - days[n - 2] <= 60 and (n == 2 or lasted.std(ddof=1) < 20):
                converted.append(n < len(days) and days[n] <= today + window)
    assert found.buyer_days.sum() == len(converted)
    assert np.average(found.conversion, weights=found.buyer_days) == pytest.approx(np.mean(converted), abs=1e-5)


def test_nothing_after_a_cut_off_reaches_its_scores(shop):
    from sklearn.metrics import roc_auc_score

    tested = shop[0].backtest.query("among == 'all' and score == 'risk'").iloc[1]
    orders, horizon = pd.read_csv(EXAMPLE).query("status == 'paid'"), shop[0].summary()["horizon_days"]
    options = {"as_of": tested.cut_off, "horizon_days": horizon, "backtests": 0, "pairs": "none"}
    blind = pricing.churn(orders=orders[orders.date <= tested.cut_off], **options).customers
    assert_frame_equal(blind, pricing.churn(orders=orders, **options).customers, check_exact=True)
    ahead = (pd.to_datetime(orders.date) - pd.Timestamp(tested.cut_off)).dt.days
    gone = ~blind.customer.isin(orders.customer[ahead.between(1, horizon)])
    assert tested.brier == pytest.approx(((blind.risk - gone) ** 2).mean(), abs=1e-6)
    assert tested.auc == pytest.approx(roc_auc_score(gone, blind.risk), abs=1e-4)


def test_the_bands_backtest_matches_a_plain_count():
    orders = pd.read_csv(EXAMPLE, parse_dates=["date"]).query("status == 'paid'")
    back = orders[::9].assign(quantity=-1, amount=-5.0, date=lambda rows: rows.date + pd.Timedelta(days=20))
    lines = pd.concat([orders, back[back.date <= orders.date.max()]])
    options = {"orders": lines, "horizon_days": 60, "pairs": "none"}
    tested = pricing.churn(**options, backtests=1).bands.set_index("band")
    cut = pd.Timestamp(tested.cut_off.iloc[0])
    then = pricing.churn(**options, as_of=str(cut.date()), backtests=0).customers.set_index("customer")
    waited = (orders[orders.date > cut].groupby("customer").date.min() - cut).dt.days.reindex(then.index)
    then = then.assign(
        no_order=waited.isna(),
        lapsed=~(waited <= then.lapse_days),
        lost=then.revenue_at_risk / then.lapse - lines[lines.date > cut].groupby("customer").amount.sum(),
    )
    then["lost"] = then.lost.fillna(then.revenue_at_risk / then.lapse)
    for band, members in then.groupby("band"):
        ended, row = members[members.lapse_days <= 60], tested.loc[band]
        assert (row.customers, row.windows_ended) == (len(members), len(ended))
        shares = members.no_order.mean(), ended.lapse.mean(), ended.lapsed.mean()
        assert (row.no_order, row.lapse, row.lapsed) == pytest.approx(shares, abs=1e-5)
        money = members.revenue_at_risk.sum(), members.lost.sum()
        assert (row.revenue_at_risk, row.revenue_lost) == pytest.approx(money, rel=0.002)


def test_contacts_come_in_order_of_what_is_at_stake(shop):
    contacts = shop[0].contacts
    assert contacts.revenue_at_risk.is_monotonic_decreasing
    assert set(contacts.band[contacts.action == "win back"]) == {"moderate", "high"}
    # With no amounts, the order that would have come is the measure: the weekly buyer before the monthly one.
    days = {"a monthly": range(100, 500, 30), "b weekly": range(100, 500, 7)}
    late = [(name, pd.Timestamp("2026-06-30") - pd.Timedelta(days=n)) for name in days for n in days[name]]
    orders = pd.concat([pd.read_csv(EXAMPLE, parse_dates=["date"]), pd.DataFrame(late, columns=["customer", "date"])])
    unpriced = pricing.churn(orders=orders[["customer", "date"]], backtests=0, contact=EVERYONE).contacts
    assert unpriced.customer[0] == "b weekly"


def test_shuffled_repeated_and_batched_rows_change_nothing(shop, monkeypatch):
    monkeypatch.setattr(account, "BATCH", 200)
    orders = pd.read_csv(EXAMPLE)
    again = pricing.churn(orders=pd.concat([orders, orders[::7]]).sample(frac=1, random_state=0))
    assert again.files() == shop[0].files()
    assert again.tally.left_out["repeated in the columns used"] == len(orders[::7])


@pytest.mark.xdist_group("spark")
def test_spark_gives_the_same_files(spark, shop, monkeypatch):  # noqa: F811
    from pyspark.sql.classic.dataframe import DataFrame

    collected, to_arrow = [], DataFrame.toArrow
    monkeypatch.setattr(DataFrame, "toArrow", lambda self: collected.append(table := to_arrow(self)) or table)
    assert pricing.churn(orders=str(EXAMPLE), engine="spark").files() == shop[0].files()
    # Only counts, a row for each buyer, and the bounded sample come back: never order lines.
    assert collected
    assert all({"buyer", "orders"} & set(table.column_names) or len(table) < 550 for table in collected)


def test_a_shopify_export(churn):
    result = churn(SHOPIFY, time_zone="Europe/Berlin", contact=EVERYONE)
    ann, bob = result.customers.itertuples()
    assert (ann.customer, ann.orders, str(ann.last_order.date())) == ("Ann@shop.test", 2, "2026-01-21")
    assert (bob.customer, bob.orders) == ("bob@shop.test", 1)
    assert list(result.products["product"]) == ["Coffee", "Tea", "Coffee"]
    assert result.products.mean_days_per_unit[0] == 10
    assert result.tally.left_out == {"without a customer id": 2, "cancelled or refunded": 3, "unpaid": 1}
    assert list(result.contacts.customer) == ["Ann@shop.test"]  # Bob said no, on an order that he then cancelled
    assert churn(SHOPIFY).as_of == "2026-01-20"


def test_columns_that_are_not_used_are_named(churn):
    text = "customer,date,cds,dollars\n1,2026-01-01,1,12\n1,2026-01-01,2,24\n2,2026-01-05,1,12\n"
    bare, named = churn(text), churn(text, columns={"amount": "dollars"})
    for expected in ("1 repeated in the columns used", "Columns not used: cds, dollars.", "{amount: HEADER}"):
        assert expected in repr(bare)
    assert (named.summary()["unused_columns"], named.tally.left_out) == (["cds"], {})


def test_what_counts_as_a_purchase(churn):
    result = churn(
        """\
order,customer,date,product,quantity,status,source
1,007,2026-01-01 09:00,a,1,paid,web
1,007,2026-01-01 09:00,a,1,Shipped,web
2,007,2026-01-01 17:00,a,2,paid,web
3,007,2026-01-31,a,1,bezahlt,web
4,007,2026-02-05,a,-1,paid,web
5,007,2026-02-06,a,1,paid,web
5,007,2026-02-09,,1,refunded,web
6,007,2026-02-10,POSTAGE,1,paid,web
7,007,2026-02-11,a,1,paid,POS
8,7,2026-02-28 23:59:59,a,1,paid,web
9,8,2026-03-01,a,1,paid,web
""",
        as_of="2026-02-28",
        statuses={"Bezahlt": "paid"},
        leave_out={"product": ["post*"], "source": ["pos"]},
    )
    rows = result.customers
    assert (list(rows.customer), list(rows.orders), rows.min_days_per_unit[0]) == (["007", "7"], [2, 1], 10)
    assert list(result.tally.left_out.values()) == [1, 1, 2, 1, 2]
    assert "revenue_at_risk" not in rows


def test_the_papers_fields_with_lists_of_products_and_categories(churn):
    result = churn(
        """\
Account Id,Transaction Date,Customer Code,Transaction Code,Order Source,Products,Total Price,Payment Method,Order Status
1,2026-01-01,5,10,web,Nappies 3;Wipes,30,card,completed
1,2026-01-21,5,11,web,Nappies 4,10,card,completed
""",
        product_separator=";",
        categories={"nappies": ["Nappies *"]},
        as_of="2026-03-01",
    )
    assert result.products[["product", "orders"]].to_numpy().tolist() == [["Wipes", 1], ["nappies", 2]]
    row = result.customers.iloc[0]
    assert row.revenue_at_risk == pytest.approx(row.lapse * 40 / (20 + 20) * 42, abs=0.01)


def test_an_orders_total_counts_once(churn):
    lines = "order,customer,date,product,{}\n1,a,2026-01-01,x,{}\n1,a,2026-01-01,y,{}\n2,a,2026-02-01,x,20\n"
    assert_frame_equal(churn(lines.format("total", 30, 30)).customers, churn(lines.format("amount", 12, 18)).customers)


def test_accounts_stay_apart():
    one, two = Shop(customers=60).orders(1), Shop(customers=90, cycle=10).orders(2)
    options = {"backtests": 0, "as_of": "2026-10-01"}
    both = pricing.churn(orders=pd.concat([one.assign(account="one"), two.assign(account="two")]), **options)
    alone = pricing.churn(orders=two, **options).customers
    assert_frame_equal(both.customers.query("account == 'two'").drop(columns="account").reset_index(drop=True), alone)
    assert both.summary()["horizon_days"] is None


def test_contacts_have_the_latest_address_and_a_yes(churn):
    text = """\
customer,date,email,consent
=1+1,2026-01-01,old@shop.test,no
=1+1,2026-01-09,new@shop.test,yes
silent,2026-01-01,silent@shop.test,
withdrew,2026-01-01,withdrew@shop.test,yes
withdrew,2026-02-01,withdrew@shop.test,no
"""
    result = churn(text, as_of="2026-01-10", contact=EVERYONE)
    assert result.contacts[["customer", "email"]].to_numpy().tolist() == [["=1+1", "new@shop.test"]]
    assert b"\n'=1+1," in result.files()["churn_contacts.csv"]


def test_one_order_is_enough_and_the_story_says_what_is_thin(write):
    result = pricing.churn(orders=str(write("one.csv", "customer,date\na,2026-01-01\n")), as_of="2026-03-01")
    assert 0 < result.customers.risk[0] < 1
    assert result.customers.reason[0] == "one order, 59 days ago"
    assert result.backtest.empty
    assert all(words in repr(result) for words in ("too short", "only 0 repeat orders", "59 days before as_of"))


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("who,date\na,2026-01-01\n", {}, "has no column 'customer'"),
        ("customer,date\na,2026-01-01\n", {"as_of": "2025-01-01"}, "no purchase to score"),
        ("customer,date\na,2026-01-01\n", {"horizon_days": 0}, "horizon_days"),
        ("customer,date\na,2026-01-01\n", {"categories": {"a": ["b"]}}, "needs a product column"),
        ("customer,date\na,2026-01-01\n", {"bands": {"high": 0.4}}, "should rise"),
        ("customer,date,units\na,2026-01-01,kg\n", {}, "columns: {quantity: none}"),
        ("customer,date,status\na,2026-01-01,gold\n", {}, "may or may not be purchases (gold)"),
        ("customer,date\n" + "".join(f"{n},2026-01-01\n" for n in range(200)) + "a,2062-01-01\n", {}, "as_of"),
        ("customer,date,account\n" + "".join(f"{n},2026-01-01,{n}\n" for n in range(300)), {}, "300 merchant"),
    ],
    ids=range(9),
)
def test_bad_input_is_explained(churn, text, options, message):
    with pytest.raises(InputError, match=re.escape(message)):
        churn(text, **options)


def test_a_guessed_column_can_be_ignored(churn):
    assert len(churn("customer,date,status\na,2026-01-01,gold\n", columns={"status": "none"}).customers) == 1


@pytest.mark.parametrize("seed", range(4))
def test_odd_little_shops_get_sound_scores(seed, tmp_path):
    rng = np.random.default_rng(seed)
    n, span = rng.choice([2, 10, 60, 400]), rng.choice([1, 20, 300, 20000])
    orders = {
        "customer": rng.integers(0, rng.choice([1, 5, 300]), n),
        "date": np.datetime64("1968-01-01") + rng.integers(0, span, n).astype("timedelta64[D]"),
        "product": rng.choice(["a", "b", ""], n),
        "quantity": rng.choice([1e-4, 1, 2, 1e7], n),
        "amount": rng.choice([0, 10, 1e11, np.nan], n),
        "consent": rng.choice([False, seed % 2 == 0], n),
    }
    options = {"horizon_days": int(rng.choice([1, 30, 3650])), "pairs": str(rng.choice(["all", "repeated"]))}
    options |= {"orders": pd.DataFrame(orders), "as_of": str(orders["date"].max())}
    rows = pricing.run({"churn": options}, tmp_path).churn.customers
    assert len(rows) == len(set(orders["customer"]))
    assert ((rows.stopped >= 0) & (rows.stopped <= rows.risk) & (rows.risk <= 1)).all()
    assert (rows.next_order.notna() == (rows.band != "lost")).all()
