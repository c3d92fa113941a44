"""An order export's money and its guests."""

import re

import pandas as pd
import pytest

import pricing
from pricing.errors import InputError
from pricing.risk.answers import standing
from pricing.risk.config import ChurnConfig
from pricing.risk.orders import counting, read_lines
from pricing.risk.scores import fit, score
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader
from tests.spark import spark  # noqa: F401

SHOPIFY = """\
Name,Email,Financial Status,Currency,Total,Discount Amount,Refunded Amount,Created at,Lineitem quantity,Lineitem name,\
Lineitem price,Lineitem discount
#1,plain@shop.test,paid,EUR,105,0,0,2026-01-01,2,Coffee,30,0
#1,,,,,,,,1,Tea,40,0
#2,code@shop.test,paid,EUR,80,25,0,2026-01-01,2,Coffee,30,0
#2,,,,,,,,1,Tea,40,10
#3,line@shop.test,paid,EUR,95,0,0,2026-01-01,2,Coffee,30,0
#3,,,,,,,,1,Tea,40,10
#4,refund@shop.test,partially_refunded,EUR,96,20,24,2026-01-01,2,Coffee,30,0
#4,,,,,,,,1,Tea,40,0
#5,free@shop.test,paid,EUR,0,100,0,2026-01-01,1,Tea,100,0
#6,abroad@shop.test,paid,USD,100,0,0,2026-01-01,1,Tea,60,0
#6,,,,,,,,1,Coffee,40,0
"""
RATES = {"EUR": 1, "usd": 0.9}
RETURNS = """\
order,customer,date,product,quantity,amount,status
1,keeps,2026-01-01,a,2,100,paid
2,both signs,2026-01-01,a,2,100,paid
3,both signs,2026-01-05,a,-1,-50,paid
4,signed quantity,2026-01-01,a,2,100,paid
5,signed quantity,2026-01-05,a,-1,50,paid
6,credit note,2026-01-01,a,2,100,paid
7,credit note,2026-01-05,a,1,-50,refunded
8,part refund,2026-01-01,a,2,100,paid
8,part refund,2026-01-05,,,-50,refunded
9,whole refund,2026-01-01,a,2,100,paid
10,whole refund,2026-01-01,a,2,70,paid
10,whole refund,2026-01-05,,,-70,refunded
11,told twice,2026-01-01,a,2,100,paid
12,told twice,2026-01-01,a,2,70,refunded
12,told twice,2026-01-05,a,-2,-70,refunded
13,of an older order,2025-12-20,a,-1,-50,paid
14,of an older order,2026-01-01,a,2,100,paid
15,after as_of,2026-01-01,a,2,100,paid
16,after as_of,2026-04-01,a,-1,-50,paid
17,too much,2026-01-01,a,2,100,paid
18,too much,2026-01-05,a,-3,-150,paid
"""


def lines_in(path, **options):
    config = ChurnConfig(orders=str(path), **options)
    return read_lines(Reader(config), config.orders, config)


@pytest.fixture
def bought(write):
    """The lines that are purchases, and the export's notes."""

    def bought(text, **options):
        lines = lines_in(write("orders.csv", text), **options)
        return pd.DataFrame(fetch(counting(lines, None)[0])), " ".join(lines.notes)

    return bought


def spent(lines):
    return lines.groupby("customer").amount.sum(min_count=1).to_dict()


def net_spend(rows, cycle_days, horizon_days):
    """Of customers with one purchase, worked back from their revenue at risk."""
    return (rows.revenue_at_risk / rows.lapse * cycle_days / horizon_days).set_axis(rows.customer).to_dict()


def test_shopifys_discounts_and_refunds_come_off(bought):
    lines, _ = bought(SHOPIFY, exchange_rates=RATES)
    expected = {"plain": 100, "code": 75, "line": 90, "refund": 60, "free": 0, "abroad": 90}
    assert spent(lines) == pytest.approx({f"{name}@shop.test": net for name, net in expected.items()})
    assert sorted(lines.amount[lines.customer == "code@shop.test"]) == pytest.approx([30, 45])


@pytest.mark.parametrize(
    ("columns", "first", "second"),
    [
        ("price,discount amount", "60,20", "40,20"),
        ("price,discount amount", "60,20", "40,"),
        ("price,discount amount", "60,-12", "40,-8"),
        ("amount,discount amount", "48,12", "32,8"),
        ("total,discount amount,refunded amount", "90,10,10", "90,10,10"),
    ],
)
def test_a_deduction_counts_once_however_it_is_laid_out(bought, columns, first, second):
    text = f"order,customer,date,product,{columns}\n1,a,2026-01-01,x,{first}\n1,a,2026-01-01,y,{second}\n"
    assert spent(bought(text)[0]) == pytest.approx({"a": 80})


def test_returns_come_off_the_revenue_at_risk_and_leave_risk_alone(write):
    result = pricing.churn(orders=str(write("orders.csv", RETURNS)), as_of="2026-03-01", horizon_days=90, backtests=0)
    halved = dict.fromkeys(["both signs", "signed quantity", "credit note", "part refund"], 50)
    whole = dict.fromkeys(["keeps", "whole refund", "told twice", "of an older order", "after as_of"], 100)
    cycle = result.accounts[0].model.cycle_days
    assert net_spend(result.customers, cycle, 90) == pytest.approx(halved | whole | {"too much": 0}, abs=0.02)
    assert net_spend(result.products, cycle, 90)["both signs"] == pytest.approx(50, abs=0.02)
    assert result.customers.risk.nunique() == 1


def test_lines_given_directly_have_their_returns_netted_too():
    lines = pd.DataFrame({"customer": list("abb"), "day": [0, 0, 3], "quantity": [2, 2, -1], "amount": [100, 100, -50]})
    lines, config = lines.assign(product=None), ChurnConfig()
    kept, returned = score(lines, 60, fit(lines, 60, config), config)["revenue_at_risk"]
    assert returned == pytest.approx(kept / 2, abs=0.01)


def test_currencies_are_never_added(bought):
    text = "account,customer,date,amount,currency\none,a,2026-01-01,10,EUR\n{},a,2026-02-01,2000,{}\n"
    with pytest.raises(InputError, match="exchange_rates: needs a rate for EUR, JPY"):
        bought(text.format("one", "JPY"))
    with pytest.raises(InputError, match="needs a rate for JPY"):
        bought(text.format("one", "JPY"), exchange_rates={"EUR": 1})
    assert spent(bought(text.format("one", "JPY"), exchange_rates={"EUR": 1, "JPY": 0.006})[0]) == {"a": 22}
    assert len(bought(text.format("two", "JPY"))[0]) == len(bought(text.format("one", "eur"))[0]) == 2
    assert len(bought(text.format("one", "JPY"), columns={"amount": "none"})[0]) == 2


@pytest.mark.parametrize(
    ("columns", "rows", "revenue"),
    [
        ("sales", ["6", "12"], None),
        ("amount", ["1", "4"], None),
        ("sales,quantity", ["6,6", "12,12"], None),
        ("sales,quantity,price", ["6,6,2.5", "12,12,2.5"], 45),
        ("sales,quantity", ["60,6", "120,12"], 180),
        ("sales", ["6.5", "12"], 18.5),
        ("amount", ["10", "40"], 50),
        ("revenue", ["1", "4"], 5),
    ],
)
def test_a_count_of_units_is_no_money(bought, columns, rows, revenue):
    text = f"customer,date,{columns}\na,2026-01-01,{rows[0]}\na,2026-02-01,{rows[1]}\n"
    lines, notes = bought(text)
    if revenue is None:
        assert lines.amount.isna().all()
        assert "looks like a count of units" in notes
        assert bought(text, columns={"amount": columns.split(",")[0]})[0].amount.notna().all()
    else:
        assert lines.amount.sum() == revenue


def test_a_count_beside_a_price_is_asked_about(bought):
    text = "customer,date,amount,price\na,2026-01-01,2,9.5\n"
    with pytest.raises(InputError, match=re.escape("`columns: {quantity: amount}`")):
        bought(text)
    assert spent(bought(text, columns={"quantity": "amount"})[0]) == {"a": 19}


def shop_with(shared, orders=60, first=1):
    """Ten customers with three orders each, and so many more orders, each by another person, under one id."""
    known = [(first + n % 10, f"2026-01-{1 + n // 10:02}", f"known{n % 10}@shop.test") for n in range(30)]
    others = [(shared, f"2026-01-{1 + n % 20:02}", f"person{n}@shop.test") for n in range(orders)]
    return pd.DataFrame(known + others, columns=["customer_id", "date", "billing_email"]).rename_axis("order")


@pytest.mark.parametrize("shared", ["0", "0.0", "-1", "999999", "Guest", "walk-in customer", "guest@shop.test", "WEB"])
def test_guests_are_not_one_customer(bought, shared):
    rows, known = shop_with(shared), {str(n) for n in range(1, 11)}
    lines, notes = bought(rows.to_csv())
    assert set(lines.customer) == known | {f"person{n}@shop.test" for n in range(60)}
    assert "told apart by e-mail" in notes
    lines, notes = bought(rows.drop(columns="billing_email").to_csv())
    assert set(lines.customer) == known
    assert "left out" in notes


def test_zero_is_somebody_only_where_nothing_speaks_against_it(bought):
    def customers(rows, **options):
        return set(bought(rows.drop(columns="billing_email").to_csv(), **options)[0].customer)

    assert "0" in customers(shop_with(0, orders=4))
    assert "0" not in customers(shop_with(0, orders=4, first=5000))
    assert "0" in customers(shop_with(0), guests=[])
    assert "7" not in customers(shop_with(0), guests=["7"])
    assert "daily" in customers(shop_with("daily", orders=20))
    assert bought(shop_with(0).query("customer_id == 0").to_csv())[0].customer.nunique() == 60


def test_a_customer_who_checks_out_as_a_guest_has_still_ordered(bought):
    text = "customer,date,email\n7,2026-01-01,ann@shop.test\n,2026-02-01,Ann@shop.test\n,2026-02-01,noemail@shop.test\n"
    assert list(bought(text)[0].customer) == ["7", "7"]


@pytest.mark.xdist_group("spark")
def test_spark_reads_money_guests_and_consent_alike(spark, write):  # noqa: F811
    rows = pd.read_csv(write("returns.csv", RETURNS), dtype=str).assign(currency="USD", discount_amount=0)
    rows = rows.assign(email=rows.order + "@shop.test", opt_out="no", refunded_amount=5)
    rows.loc[0, "customer"] = "guest"

    def read(engine):
        lines = lines_in(write("orders.csv", rows.to_csv(index=False)), exchange_rates=RATES, engine=engine)
        frames = lines.frame.sort("order", "instant"), standing(lines.answers, "UTC").sort("customer")
        return [pd.DataFrame(fetch(frame)).round(6).to_csv() for frame in frames]

    assert read("spark") == read("duckdb")


@pytest.mark.parametrize(("header", "amounts"), [("total", [1, *range(20, 60)]), ("sales", range(1500, 9000, 500))])
def test_whole_amounts_are_money_where_few_are_small(bought, header, amounts):
    rows = "".join(f"c{amount},2026-01-01,{amount}\n" for amount in amounts)
    lines, notes = bought(f"customer,date,{header}\n{rows}")
    assert (lines.amount.sum(), notes) == (sum(amounts), "")


def test_a_firm_with_many_buyers_is_one_customer(bought):
    people = "".join(f"c{n},2026-01-01,c{n}@mail.test\n" for n in range(6))
    staff = "".join(f"firm,2026-01-{n + 1:02},buyer{n}@firm.test\n" for n in range(20))
    lines, notes = bought(f"customer,date,email\n{people}{staff}")
    assert ((lines.customer == "firm").sum(), notes) == (20, "")


@pytest.mark.parametrize("header", ["Devise", "Transaction Currency", "currency_name"])
def test_a_currency_is_found_under_other_headers(bought, header):
    with pytest.raises(InputError, match="needs a rate for EUR, JPY"):
        bought(f"customer,date,amount,{header}\na,2026-01-01,9.5,EUR\na,2026-01-02,900,JPY\n")
