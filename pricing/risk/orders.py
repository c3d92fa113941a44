"""From an order export to order lines, and from those to purchases: at most one a day for each customer."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import narwhals as nw
import numpy as np

from pricing.errors import Fault, InputError
from pricing.risk import answers
from pricing.risk.config import ChurnConfig
from pricing.risk.frames import DAY, Frame, among, distinct, exactly, within_order
from pricing.tables.config import TableSource
from pricing.tables.fields import Field, Kind, Layout, columns_named, listed
from pricing.tables.frames import Tally, account, count
from pricing.tables.reader import Reader, Rows

UNPAID, PAID, CANCELLED = range(3)
MONEY = {"amount", "price", "total"}
_NOT_CANCELLED = ("false", "no", "n", "f", "0", "0.0", "-", "null", "na", "n/a", "none", "nat", "nan")


def _optional(kind: Kind, *names: str) -> Field:
    return Field(kind, names, required=False)


_EMAILS = ("email", "customer email", "email address")
FIELDS = {
    "customer": Field("id", ("customer id", "customer code", "cust", "cust id", "user id", *_EMAILS), blank=True),
    "date": Field(
        "instant", ("order date", "transaction date", "invoice date", "purchase date", "created at"), blank=True
    ),
    "account": _optional("id", "account id", "merchant", "merchant id"),
    "order": _optional("id", "order id", "order number", "transaction code", "transaction id", "invoice no", "invoice"),
    "product": _optional("id", "products", "product id", "sku", "stock code", "product name"),
    "quantity": _optional("number", "qty", "units"),
    "amount": _optional("number", "line total", "line amount", "revenue", "sales"),
    "price": _optional("number", "unit price"),
    "total": _optional("number", "total price", "order total"),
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
}
_OF_LINE = {"order": "Name", "product": "Lineitem name", "quantity": "Lineitem quantity", "price": "Lineitem price"}
SHOPIFY = Layout(
    "Shopify",
    ("Name", "Email", "Created at"),
    {name: replace(FIELDS[name], names=(header,)) for name, header in (_OF_ORDER | _OF_LINE).items()},
)


@dataclass(frozen=True)
class Lines:
    """An export's rows, each distinct one once.

    `frame` has account and product ("" for none), customer (its key; null for a guest), written, email, order,
    instant, day, quantity, amount (of the line), state (UNPAID, PAID or CANCELLED), unwanted and consent.
    """

    frame: Frame
    repeats: int
    headers: dict[str, str]
    unused: list[str]  # the export's other headers
    layout: str | None
    respelt: bool  # whether any customer is written otherwise than their key


def read_lines(reader: Reader, source: TableSource, config: ChurnConfig) -> Lines:
    rows = _read_rows(reader, source, config)
    frame, has = answers.with_answers(rows.frame, rows.headers, config)
    unused = rows.unused + [header for header in rows.headers.values() if header not in has.values()]
    needs = [(name, "leave_out") for name in config.leave_out]
    needs += [("product", key) for key in ("categories", "product_separator") if getattr(config, key)]
    if faults := [Fault(("churn", k), f"needs a {n} column; name it in `columns`") for n, k in needs if n not in has]:
        raise InputError(faults)
    if rows.layout and "order" in has:
        keys = ["account"] * ("account" in has)
        frame = frame.with_columns(
            nw.col(name).fill_null(within_order(nw.col(name).max(), *keys)) for name in _OF_ORDER if name in has
        )
    frame = reader.keep(_distinct(_judged(frame, config, has)))
    repeats, held = rows.count - count(frame), frame.collect_schema()
    # Only now, as carrying empty columns through the steps above would double their cost.
    defaults = {name: nw.lit(None, nw.Float64 if f.kind == "number" else nw.String) for name, f in FIELDS.items()}
    defaults["consent"] = nw.lit(None, nw.Boolean)
    defaults |= {"written": nw.col("customer"), "state": nw.lit(PAID), "unwanted": nw.lit(False)}
    frame = frame.with_columns(**{name: value for name, value in defaults.items() if name not in held})
    frame = _by_product(reader, _priced(frame, has), config)
    return Lines(frame, repeats, has, unused, rows.layout, respelt="written" in held)


def _read_rows(reader: Reader, source: TableSource, config: ChurnConfig) -> Rows:
    """The export's rows, with every column that may be about consent."""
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


def _distinct(frame: Frame) -> Frame:
    """Overlapping exports repeat a row, perhaps with a later status."""
    held = frame.collect_schema()
    same = ("account", "customer", "order", "instant", "product", "quantity", "amount", "price", "total")
    highest = [nw.col(name).max() for name in ("state", "unwanted") if name in held]
    lowest = [nw.col(name).min() for name in ("written", "email", "consent") if name in held]
    return frame.group_by([name for name in same if name in held]).agg(*highest, *lowest)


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


def _priced(frame: Frame, has: dict[str, str]) -> Frame:
    quantity, total = nw.col("quantity").fill_null(1.0), nw.col("total")
    if "order" in has and MONEY & has.keys() == {"total"}:
        # A total that is the same on all of an order's lines is the order's.
        keys = ("account", "customer", "instant")
        same = within_order(total.min(), *keys) == within_order(total.max(), *keys)
        total = nw.when(same).then(total / within_order(total.count(), *keys)).otherwise(total)
    return frame.select(
        *("customer", "written", "email", "order", "instant", "state", "unwanted", "consent"),
        nw.col("account", "product").fill_null(""),
        day=(nw.col("instant") / DAY).floor().cast(nw.Int32),
        quantity=quantity,
        amount=nw.coalesce("amount", nw.col("price") * quantity, total),
    )


def counting(lines: Lines, as_of: int | None) -> tuple[Frame, Tally]:
    """The lines that are purchases by the end of `as_of`, and what became of the others."""
    frame, cancelled = lines.frame, nw.col("state") == CANCELLED
    late = nw.lit(False) if as_of is None else nw.col("day") > as_of
    if "order" in lines.headers and {"status", "cancelled"} & set(lines.headers):
        # A row of its own may cancel an order's product or, if it names none, the order.
        undone, order = frame.filter(cancelled, ~late), ["account", "customer", "order"]
        scopes = ((undone, [*order, "product"]), (undone.filter(nw.col("product") == ""), order))
        for i, (rows, keys) in enumerate(scopes):
            frame = frame.join(rows.group_by(keys).agg(nw.len().alias(f"undone{i}")), on=keys, how="left")
            cancelled |= nw.col(f"undone{i}") > 0
    reasons = {
        "without a customer id": nw.col("customer").is_null(),
        "without a date": nw.col("day").is_null(),
        "after as_of": late,
        "cancelled or refunded": cancelled,
        "unpaid": nw.col("state") == UNPAID,
        "returns or empty lines": (nw.col("quantity") <= 0) | (nw.col("amount") < 0),
        "named in leave_out": nw.col("unwanted"),
    }
    kept, tally = account(frame, reasons)
    repeats = {"repeated in the columns used": lines.repeats} if lines.repeats else {}
    return kept, Tally(tally.read + lines.repeats, repeats | tally.left_out)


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
