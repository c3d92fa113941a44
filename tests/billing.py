"""Billing rows for tests, and the same counts found day by day in plain Python."""

import csv
import datetime as dt
from collections import Counter, defaultdict
from itertools import pairwise
from pathlib import Path

from pricing.history.config import HistoryConfig
from pricing.history.read import read_history

HEADER = ("customer_id", "plan", "start_date", "end_date", "price")
DAY = dt.timedelta(days=1)


def saved(path, rows, header=HEADER):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return str(path)


def billing_of(subscriptions, **settings):
    return read_history(HistoryConfig(subscriptions=subscriptions, **settings), Path())


def reading(tmp_path):
    return lambda rows, header=HEADER, **settings: billing_of(saved(tmp_path / "h.csv", rows, header), **settings)


def column(billing, name):
    return [record[name] for record in billing.table().records()]


def is_first_day(day, period):
    if period == "week":
        return day.weekday() == 0
    return day.day == 1 and (day.month - 1) % {"month": 1, "quarter": 3, "year": 12}[period] == 0


def days_served(rows, as_of, grace_days=0):
    """Each customer's (plan, price) on each day of service."""
    served = defaultdict(dict)
    for customer, plan, start, end, price in sorted(rows, key=lambda row: (row[2], row[4], row[1])):
        for n in range((min(end or dt.date.max, as_of + DAY) - start).days if price > 0 else 0):
            served[customer][start + n * DAY] = (plan, price)
    for days in served.values():
        known = sorted(days)
        for last, following in pairwise(known):
            if (following - last).days - 1 <= grace_days:
                days |= {last + n * DAY: days[last] for n in range((following - last).days)}
    return served


def direct_count(rows, as_of, period="month", terms=None, grace_days=0):
    """Households by (first day, plan, age, plan a period later), and the rows of history.csv."""
    served, terms = days_served(rows, as_of, grace_days), terms or {}
    day = min(min(days) for days in served.values())
    while not is_first_day(day, period):
        day -= DAY
    dates = [d for n in range((as_of - day).days + 1) if is_first_day(d := day + n * DAY, period)]
    moves, table = Counter(), [Counter() for _ in dates]
    for days in served.values():
        plan, in_a_row, on_plan = None, 0, 0
        for i, date in enumerate(dates):
            if date in days:
                now, price = days[date]
                kind = "stayed" if in_a_row > 0 else "rejoined" if plan else "joined"
                table[i].update({"subscribers": 1, kind: 1, "revenue": price / terms.get(now, 1)})
                on_plan = on_plan + 1 if in_a_row > 0 and now == plan else 1
                plan, in_a_row = now, max(in_a_row, 0) + 1
            elif plan:
                table[i]["left"] += in_a_row > 0
                in_a_row = min(in_a_row, 0) - 1
            if plan and i + 1 < len(dates):
                age = on_plan if in_a_row > 0 and terms.get(plan, 1) > 1 else in_a_row
                moves[date, plan, age, days.get(dates[i + 1], [None])[0]] += 1
    return moves, table


def moves_of(history):
    cells, moves = history.cells, Counter()
    for period, plan, age, to in zip(cells.period, cells.plan, cells.age, cells.to, strict=True):
        for name, count in zip([*history.plans, None], to, strict=True):
            moves[history.dates[period], history.plans[plan], age, name] += count
    return +moves
