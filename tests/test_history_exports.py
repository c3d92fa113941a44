"""Exports from billing systems, each with what is particular to it."""

import datetime as dt

import numpy as np
import pytest

from pricing.errors import InputError
from tests.billing import DAY, billing_of, column, reading, saved

read = pytest.fixture(reading)


def table(text):
    header, *rows = ([cell.strip() for cell in line.split("|")] for line in text.strip().splitlines())
    return rows, header


SUBSCRIPTIONS = table("""
id | Customer ID | Plan    | Product | Quantity | Currency | Interval | Amount | Status | Start (UTC) | Start Date (UTC) | Current Period Start (UTC) | Trial End (UTC) | Canceled At (UTC) | Ended At (UTC)
s1 | c1 | price_2 | Basic | 1 | usd | month | 12,00  | active   | 2024-04-10 09:00 | 2024-01-10 09:00 | 2024-05-10 09:00 | | |
s2 | c2 | price_1 | Basic | 3 | usd | month | 10,00  | canceled | 2024-01-05 09:00 | 2024-01-05 09:00 | 2024-02-19 09:00 | 2024-01-19 09:00 | 2024-02-25 10:00 | 2024-03-19 09:00
s3 | c3 | price_3 | Basic | 1 | usd | year  | 120,00 | past_due | 2024-02-01 00:00 | 2024-02-01 00:00 | 2024-02-01 00:00 | | |
s4 | c4 | price_1 | Basic | 1 | usd | month | 10,00  | canceled | 2024-01-25 09:00 | 2024-01-25 09:00 | 2024-01-25 09:00 | 2024-02-08 09:00 | 2024-01-26 09:00 | 2024-02-08 09:00
s5 | c5 | price_1 | Basic | 1 | usd | month | 10,00  | unpaid   | 2024-01-20 09:00 | 2024-01-20 09:00 | 2024-02-20 09:00 | | |
s6 | c6 | price_2 | Basic | 1 | usd | month | 12,00  | incomplete_expired | 2024-04-20 09:00 | 2024-04-20 09:00 | | | |
s7 | c7 | price_2 | Basic | 1 | usd | month | 12,00  | trialing | 2024-04-28 09:00 | 2024-04-28 09:00 | 2024-04-28 09:00 | 2024-05-12 09:00 | |
""")  # noqa: E501
INVOICES = table("""
Customer | Subscription | Currency | Date (UTC) | Minimum Line Item Period Start (UTC) | Maximum Line Item Period End (UTC) | Subtotal | Total Discount Amount | Total | Status
c1 | s1 | usd | 2024-01-10 09:00 | 2024-01-10 09:00 | 2024-02-10 09:00 | 10.00 | 0.00 | 12.10 | paid
c1 | s1 | usd | 2024-02-10 09:00 | 2024-02-10 09:00 | 2024-03-10 09:00 | 10.00 | 2.00 | 9.68  | paid
c1 | s1 | usd | 2024-03-10 09:00 | 2024-03-10 09:00 | 2024-04-10 09:00 | 10.00 | 0.00 | 12.10 | paid
c1 | s1 | usd | 2024-03-25 09:00 | 2024-03-25 09:00 | 2024-04-10 09:00 | 1.03  | 0.00 | 1.25  | paid
c1 | s1 | usd | 2024-04-10 09:00 | 2024-04-10 09:00 | 2024-05-10 09:00 | 12.00 | 0.00 | 14.52 | open
c2 | s2 | usd | 2024-01-05 09:00 | 2024-01-05 09:00 | 2024-01-19 09:00 | 0.00  | 0.00 | 0.00  | paid
c2 | s2 | usd | 2024-01-19 09:00 | 2024-01-19 09:00 | 2024-02-19 09:00 | 30.00 | 0.00 | 30.00 | paid
c2 | s2 | usd | 2024-02-19 09:00 | 2024-02-19 09:00 | 2024-03-19 09:00 | 30.00 | 0.00 | 30.00 | paid
c3 | s3 | usd | 2024-02-01 00:00 | 2024-02-01 00:00 | 2025-02-01 00:00 | 120.00| 0.00 | 120.0 | paid
c5 | s5 | usd | 2024-01-20 09:00 | 2024-01-20 09:00 | 2024-02-20 09:00 | 10.00 | 0.00 | 10.00 | paid
c5 | s5 | usd | 2024-02-20 09:00 | 2024-02-20 09:00 | 2024-03-20 09:00 | 10.00 | 0.00 | 10.00 | open
c8 |    | usd | 2024-02-25 09:00 | 2024-02-25 09:00 | 2024-03-25 09:00 | 99.00 | 0.00 | 99.00 | paid
""")  # noqa: E501
RECURLY = table("""
account_code | subscription_expires_at | subscription_state | version_started_at | version_ended_at | plan_code | subscription_currency | version_plan_interval_unit | version_plan_interval_length | version_subscription_unit_amount | version_total_recurring_amount | version_in_trial
a | | active | 2024-01-20 10:00:00 PST | 2024-02-03 10:00:00 PST | basic | EUR | months | 1 | 10 | 10 | Y
a | | active | 2024-02-03 10:00:00 PST | 2024-03-31 18:00:00 PDT | basic | EUR | months | 1 | 10 | 14 | N
a | | active | 2024-03-31 18:00:00 PDT |                         | pro   | EUR | months | 3 | 60 | 60 | N
b | 2024-03-15 10:00:00 PDT | canceled | 2024-01-15 10:00:00 PST | | basic | EUR | months | 1 | 10 | 10 | N
""")  # noqa: E501
REVENUECAT = table("""
rc_original_app_user_id | product_identifier | product_duration | start_time | end_time | effective_end_time | store | is_trial_period | is_in_intro_offer_period | is_sandbox | ownership_type | price_in_usd | store_transaction_id | renewal_number | updated_at
u1 | m | P1M | 2024-01-10 08:00:00 | 2024-02-10 08:00:00 | 2024-02-10 08:00:00 | app_store | false | true  | false | PURCHASED | 1.99 | t1 | 1 | 2024-01-10 08:00:00
u1 | m | P1M | 2024-02-10 08:00:00 | 2024-03-10 08:00:00 | 2024-03-10 08:00:00 | app_store | false | false | false | PURCHASED | 4.99 | t2 | 2 | 2024-02-10 08:00:00
u2 | m | P1M | 2024-01-20 08:00:00 | 2024-02-20 08:00:00 | 2024-01-25 08:00:00 | app_store | false | false | false | PURCHASED | 0    | t3 | 1 | 2024-01-25 08:00:00
u2 | m | P1M | 2024-01-20 08:00:00 | 2024-02-20 08:00:00 | 2024-02-20 08:00:00 | app_store | false | false | false | PURCHASED | 4.99 | t3 | 1 | 2024-01-20 08:00:00
u3 | m | P1M | 2024-01-28 08:00:00 | 2024-02-04 08:00:00 | 2024-02-04 08:00:00 | app_store | true  | false | false | PURCHASED | 0    | t4 | 1 | 2024-01-28 08:00:00
u4 | m | P1M | 2024-01-28 08:00:00 | 2024-02-28 08:00:00 | 2024-02-28 08:00:00 | app_store | false | false | true  | PURCHASED | 4.99 | t5 | 1 | 2024-01-28 08:00:00
u5 | m | P1M | 2024-01-28 08:00:00 | 2024-02-28 08:00:00 | 2024-02-28 08:00:00 | app_store | false | false | false | FAMILY_SHARED | 4.99 | t6 | 1 | 2024-01-28 08:00:00
u6 | m | P1M | 2024-01-28 08:00:00 | 2024-01-27 08:00:00 | 2024-01-27 08:00:00 | play_store | false | false | false | PURCHASED | 4.99 | t7 | 1 | 2024-01-28 08:00:00
""")  # noqa: E501


def test_stripe_subscriptions(read):
    billing = read(*SUBSCRIPTIONS)
    assert billing.history.as_of == dt.date(2024, 5, 10) and billing.history.currency == "USD"
    assert billing.history.plans == ["Basic (monthly)", "Basic (yearly)"]
    assert column(billing, "subscribers") == [0, 4, 3, 2, 2] and column(billing, "revenue") == [0, 62, 52, 22, 22]
    assert billing.rows.left_out == {"unpaid": 1, "still in their trial": 1, "trials that never paid": 1}
    assert np.ptp(billing.history.list_prices[:, 0, 0]) == 0


@pytest.mark.parametrize("is_joined", [False, True])
def test_stripe_invoices(tmp_path, is_joined):
    subscriptions = saved(tmp_path / "s.csv", *SUBSCRIPTIONS) if is_joined else None
    billing = billing_of(subscriptions, invoices=saved(tmp_path / "i.csv", *INVOICES), as_of="2024-05-05")
    name = "Basic" if is_joined else "subscription"
    assert billing.history.plans == [f"{name} (monthly)", f"{name} (yearly)"]
    assert column(billing, "subscribers") == [0, 4, 3, 2, 2] and column(billing, "revenue") == [0, 60, 48, 22, 22]
    assert billing.rows.left_out == {"unpaid": 1, "for no subscription": 1, "free or refunded": 1}
    assert billing.history.prices_today.tolist() == [12, 120]


def test_invoices_from_a_date_on_open_with_the_old_subscribers(read):
    rows = [
        (n, n, "usd", day := dt.date(2024, month, 1 + n % 28), day, day.replace(month=month + 1), 10, 0, 10, "paid")
        for n in range(400)
        for month in range(1 if n < 300 else 1 + n % 10, 11)
    ]
    history = read(rows, INVOICES[1]).history
    assert history.first_complete == 1 and history.today.households[history.today.is_opening].sum() == 310


def test_recurly(read):
    billing = read(*RECURLY, as_of="2024-04-30")
    assert column(billing, "subscribers") == [0, 1, 2, 1] and column(billing, "revenue") == [0, 10, 24, 20]
    assert billing.history.prices_today.tolist() == [10, 60] and billing.customers().age.tolist() == [1, -2]


def test_revenuecat(read):
    billing = read(*REVENUECAT, as_of="2024-03-05")
    assert column(billing, "revenue") == [0, 1.99, 4.99] and billing.history.list_prices.ravel().tolist() == [4.99] * 3
    assert (billing.rows.used, list(billing.rows.left_out.values())) == (2, [1] * 6)


def test_an_event_log_with_a_table_of_plans(read, tmp_path):
    plans = [(1, "trial", 0), (2, "Pro Annual", 96), (3, "Churn", "")]
    day = dt.date(2024, 1, 28)
    events = [("x", 1, day), ("x", 2, day + 7 * DAY), ("y", 2, day), ("y", 3, day + 20 * DAY), ("y", 2, day + 50 * DAY)]

    def with_plans(plans):
        path = saved(tmp_path / "plans.csv", plans, ("plan_id", "plan_name", "price"))
        return read(events, ("Who", "plan_id", "When"), plans=path, columns=mapping, as_of="2024-04-01")

    mapping = {"customer": "Who", "start": "When"}
    billing = with_plans(plans)
    assert column(billing, "revenue") == [0, 8, 8, 16] and column(billing, "rejoined") == [0, 0, 0, 1]
    with pytest.raises(InputError, match=r"fit.plans: lacks the plan '3'"):
        with_plans(plans[:2])
    with pytest.raises(InputError, match=r"fit.plans: has the plan '1' twice"):
        with_plans(plans + plans[:1])


def test_a_plain_file_with_like_headers_is_no_export(read):
    billing = read([("1", "2024-01-01", "2024-02-01", 9)], ("Customer ID", "Start Date", "Ended At", "Amount"))
    assert billing.layout == "rows"
