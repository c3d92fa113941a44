"""From an order export to order lines, and from those to purchases: at most one a day for each customer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np

from pricing.errors import Fault, InputError
from pricing.inputs.days import DAY
from pricing.risk import answers, guests, money, repeats
from pricing.risk.config import CANCELLED, PAID, UNPAID, ChurnConfig
from pricing.risk.frames import Frame, among, distinct, exactly, within_order
from pricing.tables.config import TableSource
from pricing.tables.fields import Field, Kind, Layout, columns_named, listed
from pricing.tables.frames import Tally, account, count
from pricing.tables.reader import Reader, Rows

RETURNS = "returns or empty lines"
_NOT_CANCELLED = ("false", "no", "n", "f", "0", "0.0", "-", "null", "na", "n/a", "none", "nat", "nan")


def _optional(kind: Kind, *names: str) -> Field:
    return Field(kind, names, required=False)


def _money(*names: str) -> Field:
    return Field("number", names, required=False, adds_up=True)


_EMAILS = ("email", "customer email", "email address", "billing email")
FIELDS = {
    "customer": Field("id", ("customer id", "customer code", "cust", "cust id", "user id", *_EMAILS), blank=True),
    "date": Field(
        "instant", ("order date", "transaction date", "invoice date", "purchase date", "created at"), blank=True
    ),
    "account": _optional("id", "account id", "merchant", "merchant id"),
    "order": _optional("id", "order id", "order number", "transaction code", "transaction id", "invoice no", "invoice"),
    "product": _optional("id", "products", "product id", "sku", "stock code", "product name"),
    "quantity": _optional("number", "qty", "units"),
    "amount": _money("line total", "line amount", "revenue", "sales"),
    "price": _optional("number", "unit price"),
    "total": _optional("number", "total price", "order total"),
    "discount_amount": _money("total discounts", "order discount"),
    "line_discount": _money(),
    "refunded_amount": _money("refund amount", "amount refunded", "total refunded", "order refund amount"),
    "currency": _optional("text", "currency code", "currency iso code", "order currency", "curr", "ccy", "währung"),
    "status": _optional("text", "order status", "financial status", "payment status"),
    "cancelled": _optional("text", "canceled", "cancelled at", "canceled at", "is cancelled"),
    "source": _optional("text", "order source"),
    "payment": _optional("text", "payment method"),
    "consent": _optional("text", "accepts marketing", "marketing consent", "accepts email marketing"),
    "email": _optional("text", *_EMAILS),
}
_OF_ORDER = {
    **{"customer": "Email", "date": "Created at", "status": "Financial Status", "cancelled": "Cancelled at"},
    **{"total": "Total", "consent": "Accepts Marketing", "source": "Source", "payment": "Payment Method"},
    **{"discount_amount": "Discount Amount", "refunded_amount": "Refunded Amount", "currency": "Currency"},
}
_OF_LINE = {
    **{"order": "Name", "product": "Lineitem name", "quantity": "Lineitem quantity", "price": "Lineitem price"},
    "line_discount": "Lineitem discount",
}
SHOPIFY = Layout(
    "Shopify",
    ("Name", "Email", "Created at"),
    {name: replace(FIELDS[name], names=(header,)) for name, header in (_OF_ORDER | _OF_LINE).items()},
)


@dataclass(frozen=True)
class Lines:
    """An export's rows, each distinct one once.

    `frame` has account and product ("" for none), customer (its key; null for a guest), written, order, instant, day,
    quantity, amount (of the line, net), currency, state (UNPAID, PAID or CANCELLED) and unwanted.
    """

    frame: Frame
    answers: Frame  # account, customer, instant, email and consent, of the lines that were corrected too
    dropped: dict[str, int]  # how many rows are not in `frame`, by reason
    headers: dict[str, str]
    unused: list[str]  # the export's other headers
    layout: str | None
    respelt: bool  # whether any customer is written otherwise than their key
    currencies: dict[str, str]  # of the fields whose cells have one, as written
    notes: list[str]  # on what was not taken at its word


def read_lines(reader: Reader, source: TableSource, config: ChurnConfig, convert: bool = True) -> Lines:
    """Read an export, with its consent, guests, repeats and money settled. `counting` says which lines are purchases.

    Without `convert`, each amount stays in the currency of its line.
    """
    rows = _read_rows(reader, source, config)
    frame, has = answers.with_answers(rows.frame, rows.headers, config)
    _check_columns(has, config, convert)
    counts = [] if rows.layout else money.unit_counts(frame, has, config)
    notes = [money.note(name, has[name]) for name in counts]
    frame, has = frame.drop(counts), {name: header for name, header in has.items() if name not in counts}
    if len(paths := source.files(reader.folder)) > 1:
        frame = frame.with_columns(file=repeats.file_of_row(paths, rows.starts))
    if rows.layout and "order" in has:
        frame = _filled_in(reader, frame)
    shared = guests.placeholders(frame, has, config)
    if shared and config.guests is None:
        notes.append(guests.note(shared, has))
    frame, has_scans = repeats.each_once(reader, _judged(guests.told_apart(frame, has, shared), config, has), config)
    if has_scans and not config.identical_lines:
        notes.append(repeats.SCANS_NOTE)
    held, dropped = frame.collect_schema(), {"repeated in the columns used": rows.count - count(frame)}
    # Only now, as carrying empty columns through the steps above would double their cost.
    frame = _with_every_field(frame)
    said = frame.select("account", "customer", "instant", "email", "consent")
    if "outdated" in held:
        dropped["corrected by a later file"] = count(frame.filter("outdated"))
        frame = frame.filter(~nw.col("outdated"))
    frame = _priced(reader, frame, has, config, is_shopify=bool(rows.layout))
    frame = _by_product(reader, money.converted(frame, config) if convert else frame, config)
    unused = rows.unused + [header for header in rows.headers.values() if header not in has.values()]
    return Lines(frame, said, dropped, has, unused, rows.layout, "written" in held, rows.currencies, notes)


def _check_columns(has: dict[str, str], config: ChurnConfig, convert: bool) -> None:
    needs: list[tuple[str, str]] = [(name, "leave_out") for name in config.leave_out]
    needs += [("product", key) for key in ("categories", "product_separator") if getattr(config, key)]
    needs += [("currency", "exchange_rates")] if config.exchange_rates and convert else []
    if faults := [Fault(("churn", k), f"needs a {n} column; name it in `columns`") for n, k in needs if n not in has]:
        raise InputError(faults)


def _filled_in(reader: Reader, frame: Frame) -> Frame:
    """Shopify gives what belongs to an order on its first line only. Another file may have another version of that."""
    held = frame.collect_schema()
    account = ["account"] * ("account" in held)
    for keys in ([*account, "file"], account) if "file" in held else (account,):
        frame = frame.with_columns(
            nw.col(name).fill_null(within_order(nw.col(name).max(), *keys)) for name in _OF_ORDER if name in held
        )
    return reader.keep(frame)


def _priced(reader: Reader, frame: Frame, has: dict[str, str], config: ChurnConfig, is_shopify: bool) -> Frame:
    frame = _with_credit_notes(money.with_amounts(frame, has), has)
    frame = money.less_deductions(reader, frame, has, is_shopify).select(money.LINE)
    frame = frame.with_columns(
        currency=nw.col("currency").str.to_uppercase(), day=(nw.col("instant") / DAY).floor().cast(nw.Int32)
    )
    if "currency" in has:
        money.check_currencies(frame, has["currency"], config)
    return frame


def _with_every_field(frame: Frame) -> Frame:
    held = frame.collect_schema()
    defaults = {name: nw.lit(None, nw.Float64 if f.kind == "number" else nw.String) for name, f in FIELDS.items()}
    defaults["consent"] = nw.lit(None, nw.Boolean)
    defaults |= {"written": nw.col("customer"), "state": nw.lit(PAID), "unwanted": nw.lit(False)}
    frame = frame.with_columns(**{name: value for name, value in defaults.items() if name not in held})
    return frame.with_columns(nw.col("account", "product").fill_null(""))


def _read_rows(reader: Reader, source: TableSource, config: ChurnConfig) -> Rows:
    """The export's rows, with every column that may be about consent or give the currency."""
    ignored = {name for name, header in config.columns.items() if header == "none" and name in FIELDS}
    ignored -= {"customer", "date"}
    mapped = {name: header for name, header in config.columns.items() if name not in ignored}

    def read(further: dict[str, Field]) -> Rows:
        fields, preset = ({n: f for n, f in each.items() if n not in ignored} for each in (FIELDS, SHOPIFY.fields))
        layouts = [replace(SHOPIFY, fields=preset | further)]
        try:
            return reader.read(source, fields | further, mapped, layouts, at=("churn", "orders"))
        except InputError as error:
            raise InputError([*error.faults, *_wrong_guesses(error, mapped)]) from None

    rows = read({})
    further = answers.further_fields(rows.headers, rows.unused, config)
    if "currency" not in {*rows.headers, *ignored} and (headers := list(filter(money.names_currency, rows.unused))):
        further["currency"] = _optional("text", *headers)
    return read(further) if further else rows


def _wrong_guesses(error: InputError, mapped: dict[str, str]) -> Iterator[Fault]:
    headers = [str(fault.at[0]) for fault in error.faults if len(fault.at) == 1]
    for name, field in FIELDS.items():
        if not field.required and name not in mapped and any(columns_named(n, headers) for n in (name, *field.names)):
            yield Fault((), f"If that column is not the {name}, ignore it with `columns: {{{name}: none}}`.")


def _state(frame: Frame, config: ChurnConfig, has: dict[str, str]) -> nw.Expr:
    meanings = {word: config.meaning(word) for word in (distinct(frame, "status") if "status" in has else ())}
    if strange := [word for word, meaning in meanings.items() if not meaning]:
        remedy = "say which are paid, unpaid or cancelled, or ignore the column with `columns: {status: none}`"
        message = f"the column '{has['status']}' has words that may or may not be purchases ({listed(strange, 10)})"
        raise InputError([Fault(("churn", "statuses"), f"{message}; {remedy}")])
    unpaid, cancelled = (among("status", [w for w in meanings if meanings[w] == m]) for m in ("unpaid", "cancelled"))
    if "cancelled" in has:
        cancelled |= ~nw.col("cancelled").fill_null("no").str.to_lowercase().is_in(_NOT_CANCELLED)
    return nw.when(cancelled).then(CANCELLED).otherwise(nw.when(unpaid).then(UNPAID).otherwise(PAID))


def _judged(frame: Frame, config: ChurnConfig, has: dict[str, str]) -> Frame:
    written, added = nw.col("customer"), {"instant": nw.col("date")}
    if {"status", "cancelled"} & has.keys():
        added["state"] = _state(frame, config, has)
    if config.leave_out:
        named = {name: [x for x in distinct(frame, name) if config.leaves_out(name, x)] for name in config.leave_out}
        added["unwanted"] = nw.any_horizontal(map(among, named, named.values()), ignore_nulls=True)
    key = nw.when(written.str.contains("@", literal=True)).then(written.str.to_lowercase()).otherwise(written)
    if count(frame.filter(key != written)):
        added |= {"written": written, "customer": key}
    return frame.with_columns(**added)


def _by_product(reader: Reader, frame: Frame, config: ChurnConfig) -> Frame:
    if config.product_separator:
        frame = frame.with_columns(nw.col("product").str.split(config.product_separator))
        frame = frame.with_columns(nw.col("amount") / nw.col("product").list.len()).explode("product")
        frame = frame.with_columns(nw.col("product").str.strip_chars())
    if not config.categories:
        return frame
    products = np.array(distinct(frame, "product"), object)
    named = reader.lazy({"product": products, "category": np.array(list(map(config.category, products)), object)})
    return frame.join(named, on="product").drop("product").rename({"category": "product"})


def _with_credit_notes(frame: Frame, has: dict[str, str]) -> Frame:
    """A refunded row below zero is a return, unless it undoes all that it names, or that is marked as cancelled too."""
    state, amount = nw.col("state"), nw.col("amount")
    is_credit = (state == CANCELLED) & (amount < 0)
    if "status" not in has or not count(frame.filter(is_credit)):
        return frame
    frame = frame.with_columns(
        sold=nw.when((state == PAID) & (amount > 0)).then(amount).otherwise(0.0),
        credited=nw.when(is_credit).then(amount.abs()).otherwise(0.0),
        voided=nw.when((state != PAID) & (amount > 0)).then(amount).otherwise(0.0),
    )

    def named(column: str) -> nw.Expr:
        """The sum over the row's product in its order or, if it names none, over the order."""
        total, keys = nw.col(column).sum(), ("account", "customer")
        of_order, of_product = within_order(total, *keys), within_order(total, *keys, "product")
        return nw.when(nw.col("product") == "").then(of_order).otherwise(of_product).fill_null(0.0)

    frame = frame.with_columns(**{column: named(column) for column in ("sold", "credited", "voided")})
    sold = nw.col("sold")
    is_return = is_credit & (nw.col("voided") == 0) & ((sold == 0) | (nw.col("credited") < sold - 0.005))
    return frame.with_columns(state=nw.when(is_return).then(PAID).otherwise(state))


def _reasons(lines: Lines, as_of: int | None) -> tuple[Frame, dict[str, nw.Expr]]:
    """The lines, and each reason for which one may be no purchase by the end of `as_of`."""
    frame, cancelled = lines.frame, nw.col("state") == CANCELLED
    late = nw.lit(False) if as_of is None else nw.col("day") > as_of
    if "order" in lines.headers and {"status", "cancelled"} & set(lines.headers):
        # A row of its own may cancel an order's product or, if it names none, the order.
        undone, order = frame.filter(cancelled, ~late), ["account", "customer", "order"]
        scopes = ((undone, [*order, "product"]), (undone.filter(nw.col("product") == ""), order))
        for i, (rows, keys) in enumerate(scopes):
            frame = frame.join(rows.group_by(keys).agg(nw.len().alias(f"undone{i}")), on=keys, how="left")
            cancelled |= nw.col(f"undone{i}") > 0
    return frame, {
        "without a customer id": nw.col("customer").is_null(),
        "without a date": nw.col("day").is_null(),
        "after as_of": late,
        "cancelled or refunded": cancelled,
        "unpaid": nw.col("state") == UNPAID,
        RETURNS: money.NO_PURCHASE,
        "named in leave_out": nw.col("unwanted"),
    }


def counting(lines: Lines, as_of: int | None) -> tuple[Frame, Tally]:
    """The lines that are purchases by the end of `as_of`, and what became of the others."""
    kept, tally = account(*_reasons(lines, as_of))
    dropped = {reason: rows for reason, rows in lines.dropped.items() if rows}
    return kept, Tally(tally.read + sum(dropped.values()), dropped | tally.left_out)


def returns(lines: Lines, as_of: int | None) -> Frame:
    """The lines that gave money back by the end of `as_of`. They are no purchases, but they come off revenue."""
    frame, reasons = _reasons(lines, as_of)
    others = (~applies.fill_null(False) for reason, applies in reasons.items() if reason != RETURNS)
    return frame.filter(nw.col("amount") < 0, *others)


def product_purchases(lines: Frame) -> Frame:
    """customer, product, day, units, amount: from lines that count, of one account."""
    exact = lines.with_columns(
        units=exactly(nw.col("quantity").fill_null(1.0).clip(0.01, 1e9), 20),
        amount=exactly(nw.col("amount").fill_null(0.0).clip(0, 1e12), 20),
    )
    return exact.group_by("customer", "product", "day").agg(nw.col("units", "amount").sum())


def purchases(by_product: Frame) -> Frame:
    """customer, day, units, amount. One each of three products lasts no longer than one, so units are a mean."""
    return by_product.group_by("customer", "day").agg(nw.col("units").mean(), nw.col("amount").sum())
