"""From a config's billing tables to a `History`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import narwhals as nw
import numpy as np
from babel.numbers import get_currency_precision
from narwhals import col

from pricing.errors import Fault, InputError
from pricing.history import coverage
from pricing.history.billing import Billing
from pricing.history.calendar import Calendar
from pricing.history.catalogue import Catalogue, catalogued, only_currency
from pricing.history.cells import Census
from pricing.history.config import HistoryConfig
from pricing.history.counts import History
from pricing.history.ends import bridged, served_out
from pricing.history.exports import service_of
from pricing.history.layouts import Service
from pricing.history.price_list import PriceList
from pricing.history.stays import Frame, Linked, stays_of
from pricing.inputs.days import date_of, day_of
from pricing.tables.frames import Columns, Tally, account, fetch
from pricing.tables.reader import Reader

AT = ("fit", "subscriptions")
MAX_PERIODS = 800
MANY_ROWS = 200
NEVER = 3_000_000  # later than any date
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
    rows, tally, as_of, currency = _usable(service, config)
    rows, catalogue = catalogued(rows, config, reader)
    _refuse_misread_thousands(catalogue, currency, config)
    starts = _by_day(rows, "start")
    first_day = int(starts["start"][0])
    calendar = _calendar(config, first_day, as_of)
    opens = _opening(rows, starts, catalogue, calendar)
    if config.cancel_at_period_end:
        rows = served_out(rows, catalogue.days, first_day, as_of, reader)
    if config.grace_days:
        rows = bridged(rows, config.grace_days)
    linked = stays_of(rows, calendar, catalogue.terms, opens, reader)
    if not linked.rows_seen:
        message = f"shows nobody subscribed on a {config.period}'s first day, or at {date_of(as_of)}"
        raise InputError([Fault(AT, f"{message}; check `as_of`, or use a shorter `period`")])
    prices = PriceList(linked.stays, calendar, catalogue, config, service.has_price_history, reader)
    census = Census(linked.stays, prices.listed(), catalogue.terms, calendar.today)
    (cells, joins), today = census.over_time(len(catalogue.arms)), census.now()
    if not service.has_ends and (today.age > 0).all() and (cells.age > 0).all():
        remedy = "name it in `columns`, as {end: HEADER}, or mark cancellations with a plan or status `churn`"
        raise InputError([Fault(AT, f"has no column of end dates, and nobody leaves; {remedy}")])
    list_prices, prices_today = prices.by_period(cells, today)
    first_complete, gaps = coverage.first_complete(cells, catalogue.terms, calendar, opens, config.complete_from)
    notes = [*service.notes, *_notes(config, as_of, starts, tally, linked), *gaps, *catalogue.notes, *prices.notes()]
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
        notes=notes,
        last_changed=prices.last_changes(prices_today),
    )
    return Billing(history, tally, service.layout, linked.stays, reader)


def _refuse_misread_thousands(catalogue: Catalogue, currency: str | None, config: HistoryConfig) -> None:
    """A bare 9.990 is read as a decimal, which a small price in a currency without cents cannot be."""
    if currency and not config.decimal_mark and get_currency_precision(currency) == 0:
        for plan, price in zip(catalogue.plans, catalogue.top_prices, strict=True):
            if price < 100 and price % 1:
                remedy = 'if its point groups thousands, set `decimal_mark: ","`, and if not, `decimal_mark: "."`'
                raise InputError([Fault(AT, f"{plan} costs {price:.3f} {currency}, which has no decimals; {remedy}")])


def _notes(config: HistoryConfig, as_of: int, starts: Columns, tally: Tally, linked: Linked) -> Iterator[str]:
    last_start = starts["start"][-1]
    if not config.as_of:
        yield f"The file is taken to end on {date_of(as_of)}, when its last row starts. If not, set `as_of`."
    elif as_of - last_start > coverage.long_silence(starts["start"]):
        yield f"No paid row starts after {date_of(last_start)}. If the file ends before {config.as_of}, change `as_of`."
    if unseen := tally.used - linked.rows_seen:
        yield f"{unseen:,} row(s) start and end between two {config.period}s' first days, so no count includes them."
    if linked.overlapping:
        yield f"{linked.overlapping:,} customer(s) have rows that overlap. Each counts once, on the latest to start."


def _by_day(rows: Frame, name: str) -> Columns:
    return fetch(rows.filter(~col(name).is_null()).group_by(name).agg(rows=nw.len()).sort(name))


def _usable(service: Service, config: HistoryConfig) -> tuple[Frame, Tally, int, str | None]:
    """The rows of paid service by `as_of`, in one currency."""
    frame = service.frame.with_columns(col("end").fill_null(NEVER), col("currency").str.to_uppercase())
    as_of = day_of(config.as_of) if config.as_of else _last_day(frame)
    reasons = service.reasons | UNUSABLE | {"starting after as_of": col("start") > as_of}
    rows, tally = account(frame, reasons)
    if not tally.used:
        raise InputError([Fault(AT, f"has no rows of paid service. {tally}")])
    found = fetch(rows.filter(~col("currency").is_null()).group_by("currency").agg(rows=nw.len()))
    currency = only_currency(Counter(dict(zip(found["currency"], found["rows"].tolist(), strict=True))), config)
    if len(found["currency"]) > 1:
        rows, tally = account(frame, reasons | {f"not in {currency}": col("currency").fill_null("") != currency})
    return rows, tally, as_of, currency


def _last_day(frame: Frame) -> int:
    seen, ends = _by_day(frame, "seen"), _by_day(frame, "end")
    if not len(seen["seen"]):
        raise InputError([Fault(AT, "has no start dates; check `columns`")])
    return coverage.last_day(seen["seen"], seen["rows"], ends["end"], ends["rows"])


def _calendar(config: HistoryConfig, first_day: int, as_of: int) -> Calendar:
    calendar = Calendar(config.period, first_day, as_of)
    if calendar.today > MAX_PERIODS:
        span = f"{calendar.today:,} {config.period}s from {date_of(first_day)} to {date_of(as_of)}"
        message = f"gives {span}, where {MAX_PERIODS} is the limit; check those dates, or use a longer period"
        raise InputError([Fault(("fit", "period"), message)])
    return calendar


def _opening(rows: Frame, starts: Columns, catalogue: Catalogue, calendar: Calendar) -> np.ndarray:
    """[plans] the day before which a start is only where the file takes up a subscription that was running."""
    windows = np.ones(len(catalogue.plans), int)
    if catalogue.has_row_per_bill:
        # Such a file meets each old subscriber at their first bill in it.
        windows = np.ceil(catalogue.days).astype(int)
        starts = _by_day(rows.group_by("customer").agg(col("start").min()), "start")
    day = coverage.crowd_day(starts["start"], starts["rows"], windows.min())
    if day is None and starts["rows"].sum() >= MANY_ROWS:
        # Or it takes them up over a month, each on their own billing day.
        windows = np.maximum(windows, 31)
        day = coverage.crowd_day(starts["start"], starts["rows"], windows.min())
    if day is None:
        return np.full(len(windows), calendar.firsts[0], np.int32)
    return (day + np.minimum(windows, (calendar.as_of - day) // 2 + 1)).astype(np.int32)
