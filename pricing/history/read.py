"""From a config's billing tables to a `History`."""

from collections import Counter
from pathlib import Path

import narwhals as nw
import numpy as np
from narwhals import col

from pricing.errors import Fault, InputError
from pricing.history import coverage
from pricing.history.billing import Billing
from pricing.history.calendar import Calendar, date_of, day_of
from pricing.history.catalogue import Catalogue, catalogued, only_currency
from pricing.history.cells import Census
from pricing.history.config import HistoryConfig
from pricing.history.counts import History
from pricing.history.exports import service_of
from pricing.history.layouts import Service
from pricing.history.price_list import PriceList
from pricing.history.stays import Frame, bridged, stays_of
from pricing.tables.frames import Columns, Tally, account, fetch
from pricing.tables.reader import Reader

MAX_PERIODS = 800
NEVER = 40_000  # an end past this day, in 2079, stands for none
UNUSABLE = {
    "with no customer": col("customer").is_null(),
    "with no start": col("start").is_null(),
    "with no price": col("price").is_null(),
    "free or refunded": col("price") <= 0,
    "ending before they start": col("end") < col("start"),
    "ending on the day they start": col("end") == col("start"),
}


def read_history(config: HistoryConfig, folder: Path) -> Billing:
    reader = Reader(config, folder)
    service = service_of(config, reader)
    rows, tally, as_of, currency, notes = _usable(service, config)
    rows, catalogue = catalogued(rows, config, reader)
    starts = _by_day(rows, "start")
    calendar = _calendar(config, int(starts["start"][0]), as_of)
    opens = _opening(rows, starts, catalogue)
    rows = rows.join(reader.lazy({"plan": np.arange(len(opens), dtype=np.int16), "opens": opens}), on="plan")
    if config.grace_days:
        rows = bridged(rows, config.grace_days)
    stays, overlapping = stays_of(rows, calendar, reader)
    prices = PriceList(stays, calendar, catalogue, config, service.has_price_history)
    census = Census(stays, prices.listed(), catalogue.terms, calendar.today)
    (cells, joins), today = census.over_time(len(catalogue.arms)), census.now()
    if not len(today.age):
        message = f"shows nobody subscribed on a {config.period}'s first day, or at {date_of(as_of)}"
        raise InputError([Fault(("fit", "subscriptions"), f"{message}; check `as_of`, or use a shorter `period`")])
    if not service.has_ends and (today.age > 0).all():
        remedy = "name it in `columns`, as {end: HEADER}, or mark cancellations with a plan or status `churn`"
        raise InputError([Fault(("fit", "subscriptions"), f"has no column of end dates, and nobody leaves; {remedy}")])

    if overlapping:
        notes.append(f"{overlapping:,} customer(s) had rows that overlap. Each counts once, on the latest to start.")
    first_complete = 0
    if opens.max() > starts["start"][0]:
        first_complete = min(int(calendar.next_point(opens.max() - 1)), calendar.today // 2)
        notes.append("Many subscriptions start just as the file does. They are taken to have begun before it.")
    if config.complete_from:
        first_complete = _stated_complete(day_of(config.complete_from), calendar)
    elif (detected := coverage.first_with_leavers(cells, catalogue.terms)) > first_complete:
        first_complete = detected
        notes.append(
            f"The file seems to lack those who left before {date_of(calendar.firsts[detected])}, so rates are "
            "measured from then. If it is complete from another date, set `complete_from`."
        )
    list_prices, prices_today = prices.by_period(cells, today)
    history = History(
        period=config.period,
        dates=[date_of(day) for day in calendar.firsts],
        as_of=date_of(as_of),
        currency=currency,
        plans=catalogue.plans,
        terms=catalogue.terms,
        arms=catalogue.arms,
        list_prices=list_prices,
        has_list_price=prices.has_list_price,
        prices_today=prices_today,
        cells=cells,
        joins=joins,
        today=today,
        first_complete=first_complete,
        notes=[*service.notes, *notes, *catalogue.notes, *prices.notes()],
    )
    return Billing(history, tally, service.layout, stays, reader)


def _by_day(rows: Frame, name: str) -> Columns:
    return fetch(rows.filter(~col(name).is_null()).group_by(name).agg(rows=nw.len()).sort(name))


def _usable(service: Service, config: HistoryConfig) -> tuple[Frame, Tally, int, str | None, list[str]]:
    """The rows of paid service by `as_of`, in one currency."""
    frame = service.frame.with_columns(col("end").fill_null(NEVER), col("currency").str.to_uppercase())
    as_of, notes = _as_of(frame, config)
    reasons = service.reasons | UNUSABLE | {"starting after as_of": col("start") > as_of}
    rows, tally = account(frame, reasons)
    if not tally.used:
        raise InputError([Fault(("fit", "subscriptions"), f"has no rows of paid service. {tally}")])
    found = fetch(rows.filter(~col("currency").is_null()).group_by("currency").agg(rows=nw.len()))
    currency = only_currency(Counter(dict(zip(found["currency"], found["rows"].tolist(), strict=True))), config)
    if len(found["currency"]) > 1:
        rows, tally = account(frame, reasons | {f"not in {currency}": col("currency").fill_null("") != currency})
    return rows, tally, as_of, currency, notes


def _as_of(frame: Frame, config: HistoryConfig) -> tuple[int, list[str]]:
    if config.as_of:
        return day_of(config.as_of), []
    seen, ends = _by_day(frame, "seen"), _by_day(frame, "end")
    if not len(seen["seen"]):
        raise InputError([Fault(("fit", "subscriptions"), "has no start dates; check `columns`")])
    as_of = coverage.last_day(seen["seen"], seen["rows"], ends["end"], ends["rows"], NEVER)
    return as_of, [f"The file is taken to end on {date_of(as_of)}, the last day on which a row starts; see `as_of`."]


def _calendar(config: HistoryConfig, first_day: int, as_of: int) -> Calendar:
    calendar = Calendar(config.period, first_day, as_of)
    if calendar.today > MAX_PERIODS:
        span = f"{calendar.today:,} {config.period}s from {date_of(first_day)} to {date_of(as_of)}"
        message = f"gives {span}, where {MAX_PERIODS} is the limit; check those dates, or use a longer period"
        raise InputError([Fault(("fit", "period"), message)])
    return calendar


def _opening(rows: Frame, starts: Columns, catalogue: Catalogue) -> np.ndarray:
    """[plans] the day before which a start is only where the file takes up a subscription that was running."""
    windows = np.ones(len(catalogue.plans), int)
    if catalogue.has_row_per_bill:
        # Such a file meets each old subscriber at their first bill in it.
        windows = np.ceil(catalogue.days).astype(int)
        starts = _by_day(rows.group_by("customer").agg(col("start").min()), "start")
    is_crowd = coverage.opens_with_crowd(starts["start"], starts["rows"], windows.min())
    return (starts["start"][0] + is_crowd * windows).astype(np.int32)


def _stated_complete(day: int, calendar: Calendar) -> int:
    if day > calendar.firsts[-1]:
        message = f"leaves no period to measure; give a date before {date_of(calendar.firsts[-1])}"
        raise InputError([Fault(("fit", "complete_from"), message)])
    return int(calendar.next_point(day))
