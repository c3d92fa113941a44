"""Order exports as messages, to load or to publish. The batch scorer reads them, and says which lines count."""

import json
import math
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import chain, groupby, islice
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

import narwhals as nw

from pricing.errors import InputError
from pricing.inputs.days import DAY, date_of
from pricing.risk import answers, money, orders
from pricing.risk.config import CANCELLED, NO_CURRENCY, PAID
from pricing.service.broker import Letter, connected
from pricing.service.ingest import ingest
from pricing.service.messages import DEFAULT_ACCOUNT, BadMessageError, Event, Parser, return_code, routing_key
from pricing.service.schema import STATES
from pricing.service.store import Settings
from pricing.service.vault import Vault
from pricing.tables.config import TableSource
from pricing.tables.fields import currency_of
from pricing.tables.frames import batches
from pricing.tables.reader import Reader

AT_A_TIME = 20_000
UNDATED = 2 * DAY  # the time given to a yes that has none, so that it overrides no refusal
AHEAD_SECONDS = DAY - 3600  # what a message's date may be ahead by, less an hour for a change of the clocks
OTHER, BOUGHT, RETURNED = range(3)  # a row's role
_SIGNS = {"€": "EUR", "£": "GBP"}  # those that stand for one currency only
Json = dict[str, Any]
Addressed = tuple[str, str, Json]  # an account, a customer, and the rest of a message


class Row(NamedTuple):
    account: str
    customer: str
    order: str
    instant: int
    product: str
    quantity: float
    amount: float
    role: int
    state: int
    currency: str


@dataclass
class Report:
    """What became of an export's rows, and where it was not taken at its word."""

    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)


def load(vault: Vault, files: Sequence[Path], account: str | None) -> Report:
    """In one transaction, so that half a history is never scored."""
    report = Report()
    usual = None if set(vault.accounts()) - {DEFAULT_ACCOUNT} else DEFAULT_ACCOUNT
    events = (event for _, event in _messages(vault.settings, files, account, usual, report))
    some = list(islice(events, AT_A_TIME))  # The files are read before the lock is taken.
    with vault.transaction():
        lacking_before = {name: vault.lacking_rates(name) for name in vault.accounts()}
        while some:
            report.counts += ingest(vault, some)[0]
            some = list(islice(events, AT_A_TIME))
        for name in vault.accounts():
            if (lacking := vault.lacking_rates(name)) != lacking_before.get(name, []):
                raise money.needs_rates(lacking, "this export and the store")
    return report


def publish(settings: Settings, files: Sequence[Path], account: str | None) -> Report:
    report = Report()
    with connected(settings) as broker:
        broker.find_orders()
        messages = _messages(settings, files, account, DEFAULT_ACCOUNT, report)
        letters = (Letter(broker.config.orders, routing_key(event.person[0]), body) for body, event in messages)
        report.counts["messages published"] = broker.publish(letters)
    return report


def _messages(
    settings: Settings, files: Sequence[Path], account: str | None, usual: str | None, report: Report
) -> Iterator[tuple[bytes, Event]]:
    """`usual` is the account to take where neither the files nor the user name one."""
    if missing := [path for path in files if not (path.exists() or any(path.parent.glob(path.name)))]:
        raise InputError(f"{missing[0]}: there is no such file")
    source = TableSource.of([path.absolute() for path in files]) if files else settings.churn.orders
    if source is None:
        raise InputError("name an order export, here or as churn.orders in the config")
    reader, parser = Reader(settings.churn.model_copy(update={"engine": "duckdb"}), settings.folder), Parser(settings)
    lines = orders.read_lines(reader, source, settings.churn, convert=False)
    if account and "account" in lines.headers:
        raise InputError(f"the column '{lines.headers['account']}' names the accounts already; leave out --account")
    if not (account or usual or "account" in lines.headers):
        raise InputError("the store has named accounts, and the file names none; say whose it is with --account")
    report.notes += lines.notes
    if "currency" not in lines.headers and (currency := _currency_written(lines)):
        lines = replace(lines, frame=lines.frame.with_columns(currency=nw.lit(currency)))
    saved = max(path.stat().st_mtime for path in source.files(settings.folder))
    updated = datetime.fromtimestamp(min(saved, time.time()), UTC).isoformat()
    sales = _orders(lines, updated, settings.churn.exchange_rates, report.counts)
    # Consent goes first, so that nobody's orders are ever in the store without it.
    messages = chain(_consents(lines, settings.churn.time_zone), sales)
    for named, customer, message in messages:
        body = json.dumps({"account": named or account or DEFAULT_ACCOUNT, "customer": customer, **message}).encode()
        try:
            if event := parser.read(body):
                yield body, event
        except BadMessageError as error:
            report.counts[f"{'orders' if 'order' in message else 'consents'} left out ({error})"] += 1


def _currency_written(lines: orders.Lines) -> str | None:
    """The currency that stands in the header of the amounts, as in "Total (EUR)", or in their cells."""
    name = next((name for name in ("amount", "price", "total") if name in lines.headers), None)
    if name is None:
        return None
    in_cells = lines.currencies.get(name, "").upper()
    return currency_of(lines.headers[name]) or _SIGNS.get(in_cells, in_cells) or None


def _consents(lines: orders.Lines, time_zone: str) -> Iterator[Addressed]:
    """If the export records consent, the answer that stands for each customer by the batch's rule, or a blank.

    It is dated by the customer's last row that has an answer, which ranks it among answers that come in other ways.
    """
    if "consent" not in lines.headers:
        return
    now = answers.instant_now(time_zone)
    keys, instant, consent = ["account", "customer"], nw.col("instant"), nw.col("consent")
    timed = lines.answers.drop_nulls("customer").with_columns(
        agreed=nw.when(consent & (instant < now + AHEAD_SECONDS)).then(instant),
        answered=nw.when(~consent.is_null()).then(instant.fill_null(answers.END_OF_TIME)),
    )
    latest = timed.group_by(keys).agg(nw.col("agreed", "answered", "instant").max())
    standing = latest.join(answers.standing(lines.answers, time_zone), on=keys, how="left")
    refused = nw.coalesce("answered", "instant")
    standing = standing.select(
        *keys,
        nw.col("consents").cast(nw.Float64),
        agreed=nw.col("agreed").fill_null(UNDATED).clip(lower_bound=UNDATED),
        refused=nw.when(refused.is_between(UNDATED, now + AHEAD_SECONDS)).then(refused).otherwise(int(now)),
    )
    for account, customer, consents, agreed, refused in _tuples(standing.sort(keys)):
        given = None if math.isnan(consents) else bool(consents)
        yield account, customer, {"date": _date(agreed if given else refused), "consent": given}


def _orders(lines: orders.Lines, updated: str, rates: Mapping[str, float], counts: Counter[str]) -> Iterator[Addressed]:
    """Each order as it stood at the time `updated`."""
    for (account, customer, order), rows in groupby(_rows(lines, counts), attrgetter("account", "customer", "order")):
        for message in _of_order(order, list(rows), rates):
            yield account, customer, message | {"updated": updated}


def _rows(lines: orders.Lines, counts: Counter[str]) -> Iterator[Row]:
    """An order's rows together. Each purchase and each return comes a second time, in that role."""
    kept, tally = orders.counting(lines, None)
    counts["rows read"] = tally.read
    counts.update({f"rows that are no purchase ({reason})": n for reason, n in tally.left_out.items()})
    usable = lines.frame.drop_nulls(["customer", "instant"])
    # With no order numbers, a customer's lines of one time are an order.
    order = nw.coalesce("order", nw.concat_str(nw.lit("@"), nw.col("instant").cast(nw.String)))
    currency = nw.col("currency").fill_null("")
    parts = (
        part.with_columns(order=order, role=nw.lit(role), currency=currency).select(*Row._fields)
        for part, role in ((usable, OTHER), (kept, BOUGHT), (orders.returns(lines, None), RETURNED))
    )
    return map(Row._make, _tuples(nw.concat(parts).sort(*Row._fields)))


def _tuples(frame: "nw.LazyFrame[Any]") -> Iterator[tuple[Any, ...]]:
    for columns in batches(frame, 10 * AT_A_TIME):
        yield from zip(*(column.tolist() for column in columns.values()), strict=True)


def _of_order(order: str, rows: list[Row], rates: Mapping[str, float]) -> Iterator[Json]:
    """One message, unless the order's rows are spread over several days: each of those is a purchase.

    The first purchase has the order's number, and later ones have their day added to it. Returns go apart.
    """
    every = [row for row in rows if row.role == OTHER]
    revision = sum(row.state == CANCELLED for row in rows)
    codes, returned_on = set[str](), set[int]()
    for day, of_day in _by_day(row for row in rows if row.role == BOUGHT):
        codes.add(code := f"{order}@{date_of(day)}" if codes else order)
        yield {"order": code, "date": _date(of_day[0].instant), "revision": revision, **_contents(of_day, rates)}
    for day, of_day in _by_day(row for row in rows if row.role == RETURNED):
        returned_on.add(day)
        yield {"order": order, "date": _date(of_day[0].instant), **_contents(of_day, rates)}
    if len(rows) == 2 * len(every):
        return
    if not codes and (state := max(row.state for row in every)) != PAID:
        codes.add(order)
        yield {"order": order, "date": _date(every[0].instant), "status": STATES[state]}
    # An earlier export may have had a return or a purchase where this one has none that counts.
    for day, of_day in _by_day(filter(_is_return, every)):
        if day not in returned_on:
            yield {"order": return_code(order, day), "date": _date(of_day[0].instant), "products": []}
    for place, (day, of_day) in enumerate(_by_day(row for row in every if not _is_return(row))):
        if (code := f"{order}@{date_of(day)}" if place else order) not in codes:
            yield {"order": code, "date": _date(of_day[0].instant), "revision": revision, "products": []}


def _by_day(rows: Iterable[Row]) -> Iterator[tuple[int, list[Row]]]:
    return ((day, list(same_day)) for day, same_day in groupby(rows, lambda row: row.instant // DAY))


def _is_return(row: Row) -> bool:
    return row.quantity < 0 or row.amount < 0


def _contents(rows: list[Row], rates: Mapping[str, float]) -> Json:
    """A message's products and currency. It has only one, so any line in another is converted to that."""
    currency, products = rows[0].currency or max(row.currency for row in rows), []
    for row in rows:
        amount = row.amount
        if rates and row.currency != currency:
            amount *= rates.get(row.currency or NO_CURRENCY, 1) / rates.get(currency, 1)
        line = {"product": row.product, "quantity": row.quantity}
        products.append(line if math.isnan(amount) else line | {"amount": amount})
    return {"products": products, "currency": currency} if currency else {"products": products}


def _date(instant: float) -> str:
    """On the clock of the config's time zone."""
    return (datetime(1970, 1, 1) + timedelta(seconds=instant)).isoformat().removesuffix("T00:00:00")
