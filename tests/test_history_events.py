"""Event logs in any order, against the same business written as stretches of service."""

import datetime as dt
import random

import numpy as np
import pytest

from pricing.errors import InputError
from pricing.history.config import HistoryConfig
from pricing.history.exports import service_of
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader
from tests.billing import reading, saved
from tests.spark import spark  # noqa: F401

read = pytest.fixture(reading)
HEADER = ("customer_id", "plan", "date", "price")
PRICES = {"basic": 9, "pro": 20, "churn": ""}
AS_OF = "2025-06-30"


def business(apart, stories=range(5)):
    """Events oldest first, those of one day `apart` minutes from each other; and the stretches that they come to."""
    rng, events, stretches = random.Random(0), [], []
    for customer in range(100):
        start = dt.datetime(2024, 1, 1, 8) + dt.timedelta(days=rng.randrange(200), minutes=rng.randrange(600))
        later = start + dt.timedelta(days=rng.randrange(40, 200))
        first, second, spans = [
            (["basic"], ["churn"], [("basic", start, later)]),
            (["basic", "churn"], [], []),
            (["basic"], ["churn", "pro"], [("basic", start, later), ("pro", later, None)]),
            (["basic"], ["pro", "churn"], [("basic", start, later)]),
            (["pro", "basic"], [], [("basic", start, None)]),
        ][rng.choice(stories)]
        for time, plans in ((start, first), (later, second)):
            events += [(customer, p, time + dt.timedelta(minutes=apart * i), PRICES[p]) for i, p in enumerate(plans)]
        stretches += [
            (customer, plan, since.date(), until and until.date(), PRICES[plan]) for plan, since, until in spans
        ]
    return sorted(events, key=lambda event: event[2]), stretches


def without_times(events):
    return [(customer, plan, time.date(), price) for customer, plan, time, price in events]


def shuffled(events):
    return random.Random(1).sample(events, len(events))


def by_date(events, reverse=False):
    """As a spreadsheet sorts: the rows of one date stay in their order."""
    return sorted(events, key=lambda event: event[2], reverse=reverse)


def assert_same(read, logs, stretches):
    expected = read(stretches, as_of=AS_OF).table().rows
    for log in logs:
        assert read(log, HEADER, as_of=AS_OF).table().rows == expected


def test_times_order_the_events_of_a_day(read):
    events, stretches = business(apart=5)
    assert_same(read, [events, events[::-1], shuffled(events)], stretches)


def test_the_file_orders_the_events_of_a_day_whichever_way_it_runs(read):
    events, stretches = business(apart=0)
    events = without_times(events)
    by_customer = sorted(events, key=lambda event: event[0])
    assert_same(read, [events, events[::-1], by_customer, by_customer[::-1]], stretches)


def test_a_stop_and_a_start_at_one_time_go_by_sense(read):
    events, stretches = business(apart=0, stories=[0, 1, 2])
    assert_same(read, [shuffled(events), by_date(shuffled(events)), by_date(events, reverse=True)], stretches)


def test_a_file_that_runs_oldest_first_is_believed_within_one_moment(read):
    events, stretches = business(apart=0, stories=[0, 3])
    assert_same(read, [events], stretches)


def test_a_stop_on_the_first_day_follows_the_start(read):
    events, stretches = business(apart=0, stories=[0, 1])
    events = without_times(events)
    assert_same(read, [shuffled(events), by_date(shuffled(events)), by_date(events, reverse=True)], stretches)


@pytest.mark.parametrize(
    ("stories", "order"), [([0, 2], shuffled), ([0, 4], shuffled), ([0, 2], lambda events: by_date(events, True))]
)
def test_events_whose_order_cannot_be_told_are_refused(read, stories, order):
    with pytest.raises(InputError, match=r"h.csv:\d+: this customer has several events at one time"):
        read(order(without_times(business(0, stories)[0])), HEADER, as_of=AS_OF)


def test_a_log_that_began_after_its_customers_keeps_a_first_day_s_change_of_plan(read):
    log = [("gone", "churn", "2024-01-05", ""), ("old", "churn", "2024-01-09", ""), ("old", "pro", "2024-01-09", 20)]
    log += [("new", "basic", "2024-01-10", 9), ("new", "churn", "2024-02-10", "")]
    assert read(log, HEADER, as_of="2024-03-01").table().records()[-1]["revenue"] == 20


@pytest.mark.xdist_group("spark")
def test_spark_orders_events_alike(tmp_path, spark):  # noqa: F811
    path, ends = saved(tmp_path / "h.csv", shuffled(business(apart=0, stories=[0, 1, 2])[0]), HEADER), []
    for engine in ("duckdb", "spark"):
        reader = Reader(config := HistoryConfig(subscriptions=path, engine=engine))
        ends.append(fetch(service_of(config, reader).frame.sort("row"))["end"])
    np.testing.assert_equal(*ends)
