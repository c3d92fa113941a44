"""Order exports as messages, to load or to publish. The batch scorer reads them, and says which lines count."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import groupby, islice
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import narwhals as nw

from pricing.errors import InputError
from pricing.inputs.days import date_of
from pricing.risk import orders
from pricing.service.broker import Letter, connected
from pricing.service.ingest import ingest
from pricing.service.messages import DAY, DEFAULT_ACCOUNT, BadMessageError, Event, Parser, routing_key
from pricing.service.store import STATES, Settings
from pricing.service.vault import Vault
from pricing.tables.config import TableSource
from pricing.tables.frames import batches
from pricing.tables.reader import Reader

AT_A_TIME = 20_000
Json = dict[str, Any]


class Row(NamedTuple):
    account: str
    customer: str
    order: str
    instant: int
    product: str
    quantity: float
    amount: float
    counts: bool
    state: int
    consent: float


def load(vault: Vault, files: Sequence[Path], account: str | None) -> Counter[str]:
    """In one transaction, so that half a history is never scored."""
    counts: Counter[str] = Counter()
    usual = None if set(vault.accounts()) - {DEFAULT_ACCOUNT} else DEFAULT_ACCOUNT
    events = (event for _, event in _messages(vault.settings, files, account, usual, counts))
    some = list(islice(events, AT_A_TIME))  # The files are read before the lock is taken.
    with vault.transaction():
        while some:
            counts += ingest(vault, some)[0]
            some = list(islice(events, AT_A_TIME))
    return counts


def publish(settings: Settings, files: Sequence[Path], account: str | None) -> Counter[str]:
    counts: Counter[str] = Counter()
    with connected(settings) as broker:
        broker.find_orders()
        messages = _messages(settings, files, account, DEFAULT_ACCOUNT, counts)
        letters = (Letter(broker.config.orders, routing_key(event.person[0]), body) for body, event in messages)
        counts["messages published"] = broker.publish(letters)
    return counts


def _messages(
    settings: Settings, files: Sequence[Path], account: str | None, usual: str | None, counts: Counter[str]
) -> Iterator[tuple[bytes, Event]]:
    """`usual` is the account to take where neither the files nor the user name one."""
    if missing := [path for path in files if not (path.exists() or any(path.parent.glob(path.name)))]:
        raise InputError(f"{missing[0]}: there is no such file")
    source = TableSource.of([path.absolute() for path in files]) if files else settings.churn.orders
    if source is None:
        raise InputError("name an order export, here or as churn.orders in the config")
    reader, parser = Reader(settings.churn.model_copy(update={"engine": "duckdb"}), settings.folder), Parser(settings)
    lines = orders.read_lines(reader, source, settings.churn)
    if account and "account" in lines.headers:
        raise InputError(f"the column '{lines.headers['account']}' names the accounts already; leave out --account")
    if not (account or usual or "account" in lines.headers):
        raise InputError("the store has named accounts, and the file names none; say whose it is with --account")
    for (named, customer, order), rows in groupby(_rows(lines, counts), attrgetter("account", "customer", "order")):
        for message in _of_order(order, list(rows)):
            body = json.dumps(
                {"account": named or account or DEFAULT_ACCOUNT, "customer": customer, **message}
            ).encode()
            try:
                if event := parser.read(body):
                    yield body, event
            except BadMessageError as error:
                counts[f"orders left out ({error})"] += 1


def _rows(lines: orders.Lines, counts: Counter[str]) -> Iterator[Row]:
    """An order's rows together. Each line that counts comes a second time, to say so."""
    kept, tally = orders.counting(lines, None)
    counts["rows read"] = tally.read
    counts.update({f"rows that are no purchase ({reason})": n for reason, n in tally.left_out.items()})
    usable = lines.frame.drop_nulls(["customer", "instant"])
    # With no order numbers, a customer's lines of one time are an order.
    order = nw.coalesce("order", nw.concat_str(nw.lit("@"), nw.col("instant").cast(nw.String)))
    parts = (
        part.with_columns(nw.col("consent").cast(nw.Float64), order=order, counts=nw.lit(flag)).select(*Row._fields)
        for part, flag in ((kept, True), (usable, False))
    )
    for columns in batches(nw.concat(parts).sort(*Row._fields), 10 * AT_A_TIME):
        yield from map(Row._make, zip(*(columns[name].tolist() for name in Row._fields), strict=True))


def _of_order(order: str, rows: list[Row]) -> Iterator[Json]:
    """One message, unless the order's rows are spread over several days: each of those is a purchase."""
    bought, undone = [row for row in rows if row.counts], sum(row.state == orders.CANCELLED for row in rows)
    messages: list[Json] = []
    for day, same_day in groupby(bought, lambda row: row.instant // DAY):
        of_day = list(same_day)
        products = [
            {"product": row.product, "quantity": row.quantity}
            | ({} if math.isnan(row.amount) else {"amount": row.amount})
            for row in of_day
        ]
        code = f"{order}@{date_of(day)}" if messages else order
        messages.append({"order": code, "date": _date(of_day[0]), "revision": undone, "products": products})
    if not bought and (state := max(row.state for row in rows)) != orders.PAID:
        messages.append({"order": order, "date": _date(rows[0]), "status": STATES[state]})
    if stated := [row for row in rows if not math.isnan(row.consent)]:
        last = max(stated, key=lambda row: (row.instant, -row.consent))
        if not messages or messages[-1]["date"] != _date(last):
            messages.append({"date": _date(last)})
        messages[-1]["consent"] = bool(last.consent)
    yield from messages


def _date(row: Row) -> str:
    """On the clock of the config's time zone."""
    return (datetime(1970, 1, 1) + timedelta(seconds=row.instant)).isoformat().removesuffix("T00:00:00")
