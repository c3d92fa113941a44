"""Amounts in different currencies are never added, however they reach the store."""

import pytest

from pricing import InputError
from tests.service_shop import Shop, order

pytestmark = pytest.mark.xdist_group("service")
RATES = ("--set", "churn.exchange_rates={EUR: 1, USD: 0.5}")


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


def at_risk(shop, *options):
    shop("score", *options)
    return {who: row["revenue_at_risk"] for who, row in shop.table("scores").items()}


def export(customer, header, cells):
    rows = (f"{customer}{month},{customer},2025-0{month}-01,{cells}\n" for month in range(1, 7))
    return f"order,customer,date,{header}\n" + "".join(rows)


@pytest.mark.parametrize(
    ("in_euros", "in_dollars"),
    [
        (("amount,currency", "10,eur"), ("amount,Invoice currency", "20,USD")),
        (("Total (EUR)", "10"), ("Total (USD)", "20")),
        (("amount", "€10.00"), ("amount", "USD 20.00")),
    ],
)
def test_a_load_in_another_currency_needs_rates_which_apply_to_earlier_loads_too(shop, write, in_euros, in_dollars):
    shop("load", write("first.csv", export("ann", *in_euros)))
    with pytest.raises(InputError, match="needs a rate for EUR, USD"):
        shop("load", second := write("second.csv", export("bob", *in_dollars)))
    assert shop.count() == 6
    shop("load", second, *RATES)
    found = at_risk(shop, *RATES)
    assert float(found["ann"]) == float(found["bob"]) > 0
    assert shop.held("bob")["orders"][0]["currency"] == "USD"


def test_each_account_may_have_its_own_currency(shop, write):
    for code in ("EUR", "USD"):
        shop("load", write("orders.csv", export("ann", "amount,currency", f"10,{code}")), "--account", code)
    assert [account["currencies_lacking_rates"] for account in shop.status()["accounts"].values()] == [[], []]


def test_a_message_in_another_currency_is_kept_and_revenue_waits_for_its_rate(shop):
    for who, total, named in (("ann", 10, {"currency": "EUR"}), ("bob", 20, {"currency": "usd"}), ("cy", 10, {})):
        shop.take(*(order(n, who, f"2025-0{n}-01", total=total, **named) for n in range(1, 7)))
    assert at_risk(shop) == {"ann": "", "bob": "", "cy": ""}
    assert "a rate for EUR, USD" in " ".join(shop("status").split())
    [revenue] = set(at_risk(shop, *RATES).values())
    assert float(revenue) > 0


def test_lines_of_one_time_in_two_currencies_are_converted(shop, write):
    rows = "customer,date,product,amount,currency\nann,2025-01-01,a,10,EUR\nann,2025-01-01,b,20,USD\n"
    shop("load", write("orders.csv", rows), *RATES)
    [held] = shop.held("ann")["orders"]
    assert (held["currency"], [line["amount"] for line in held["products"]]) == ("EUR", [10, 10])
