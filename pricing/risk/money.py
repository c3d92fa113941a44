"""What an order line brought in: after discounts and refunds, in one currency, and never a count of units."""

import re

import narwhals as nw

from pricing.errors import Fault, InputError
from pricing.risk.config import NO_CURRENCY, ChurnConfig
from pricing.risk.frames import Frame, exactly, within_order
from pricing.tables.fields import listed, loosely
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader

MONEY = {"amount", "price", "total"}  # the fields, any of which gives revenue
RETURNED = (nw.col("quantity") < 0) | (nw.col("amount") < 0)
NO_PURCHASE = RETURNED | (nw.col("quantity") == 0)
_MAY_COUNT_UNITS = ("sales", "amount", "total")  # headers
DEDUCTIONS = ("discount_amount", "line_discount", "refunded_amount")
# The columns that a line still needs once it has its net amount.
LINE = [
    *("account", "customer", "written", "order", "instant", "product"),
    *("quantity", "amount", "currency", "state", "unwanted"),
]
_FEW_UNITS, _MANY_UNITS = 3, 100
_CURRENCY = re.compile(r"(currency|devise|moneda|moeda|valuta|waluta|w(ä|ae)hrung|^cur)(code|name|iso|symbol)?$")
_ORDER = ("account", "customer", "instant")  # with its number, these tell an order


def names_currency(header: str) -> bool:
    """As "Invoice currency" does, and "Total in shop currency" does not."""
    name = loosely(header)
    return bool(_CURRENCY.search(name)) and not re.search("amount|price|total|value|rate", name)


def unit_counts(frame: Frame, has: dict[str, str], config: ChurnConfig) -> list[str]:
    """The fields that were taken for money by their headers alone, but whose cells look like counts of units.

    Raises:
        InputError: if such a column stands beside a price, since revenue then depends on which it is.
    """
    guessed = [name for name in ("amount", "total") if name in has and name not in config.columns]
    found: list[str] = [
        name for name in guessed if loosely(has[name]) in _MAY_COUNT_UNITS and _counts_units(frame, name, has)
    ]
    if found and "price" in has and "quantity" not in has:
        header = has[found[0]]
        remedy = f"say `columns: {{quantity: {header}}}` or `columns: {{{found[0]}: {header}}}`"
        raise InputError([Fault(("churn", "columns"), f"the column '{header}' may hold units or money; {remedy}")])
    return found


def note(name: str, header: str) -> str:
    """On a field that `unit_counts` found."""
    return (
        f"The column '{header}' looks like a count of units, so it is not taken for money. "
        f"Say which it is with `columns: {{quantity: {header}}}` or `columns: {{{name}: {header}}}`."
    )


def _counts_units(frame: Frame, name: str, has: dict[str, str]) -> bool:
    value = nw.col(name)
    is_count = (value == (nw.col("quantity") if "quantity" in has else value.floor())).fill_null(False)
    tests = {"counts": is_count, "few": value <= _FEW_UNITS, "not_many": value <= _MANY_UNITS}
    found = fetch(frame.filter(value > 0).select(**{key: test.cast(nw.Float64).mean() for key, test in tests.items()}))
    share = {key: column[0] for key, column in found.items()}
    # Whole amounts of money are common. They are doubted only where many are tiny, or small ones are headed "sales".
    is_doubted = share["few"] >= 0.05 or (loosely(has[name]) == "sales" and share["not_many"] >= 0.5)
    return bool(share["counts"] == 1 and ("quantity" in has or is_doubted))


def with_amounts(frame: Frame, has: dict[str, str]) -> Frame:
    """Give each line an `amount` and a `quantity`. `frame` has a column for every field.

    A return is below zero, whether the export signs its quantity, its amount or both.
    """
    quantity, total = nw.col("quantity").fill_null(1.0), nw.col("total")
    if "order" in has and MONEY & has.keys() == {"total"}:
        total = nw.when(_is_the_orders(total)).then(total / within_order(total.count(), *_ORDER)).otherwise(total)
    amount = nw.coalesce("amount", nw.col("price") * quantity, total)
    frame = frame.with_columns(quantity=quantity, amount=amount)
    return frame.with_columns(amount=nw.when(RETURNED).then(nw.col("amount").abs() * -1).otherwise("amount"))


def _is_the_orders(value: nw.Expr) -> nw.Expr:
    """A figure that is the same on all the lines of an order that have one is the order's, and not each line's."""
    return within_order(value.min(), *_ORDER) == within_order(value.max(), *_ORDER)


def _order_sum(name: str) -> nw.Expr:
    """A line with no order number is an order of its own."""
    return nw.coalesce(within_order(nw.col(name).sum(), *_ORDER), name)


def _of_order(name: str) -> nw.Expr:
    """An order's figure, whether the export gives it once, on every line, or line by line."""
    value = nw.col(name)
    return nw.when(_is_the_orders(value)).then(within_order(value.max(), *_ORDER)).otherwise(_order_sum(name)).abs()


def less_deductions(reader: Reader, frame: Frame, has: dict[str, str], is_shopify: bool) -> Frame:
    """Spread each order's discounts and refunds over its lines, in proportion to their amounts.

    `frame` is from `with_amounts`.
    """
    is_gross = "price" in has and "amount" not in has  # amounts and totals are net of discounts already
    discounts = {"discount_amount", "line_discount"} & has.keys() if is_gross else set()
    has_total = is_shopify and "total" in has  # elsewhere a total may be a line's
    if not (discounts or "refunded_amount" in has or (is_gross and has_total)):
        return frame

    def of_order(name: str) -> nw.Expr:
        """Sums over orders are slow, and Shopify's lines have been given their order's figures already."""
        return nw.col(name).abs() if is_shopify or name not in has else _of_order(name)

    sold = nw.when(~RETURNED).then("amount")
    frame = frame.with_columns(sold=sold).with_columns(
        gross=_order_sum("sold"),
        # An order's discount includes those of its lines.
        discount=nw.max_horizontal(of_order("discount_amount"), _order_sum("line_discount").abs()).fill_null(0.0),
        refund=of_order("refunded_amount").fill_null(0.0),
    )
    gross, refund, total = nw.col("gross"), nw.col("refund"), nw.col("total")
    charged = gross - nw.col("discount") if discounts else gross
    if has_total:
        # The total and the refund both include tax and shipping, which the lines do not.
        charged = nw.min_horizontal(charged, total)
        refund = nw.when(total > 0).then(refund * charged / total).otherwise(refund)
    net = sold * (charged - refund).clip(lower_bound=0.0) / gross
    frame = frame.with_columns(amount=nw.when(~RETURNED & (gross > 0)).then(net).otherwise("amount"))
    return reader.keep(frame.select(LINE))  # or each later use would sum the orders again


def check_currencies(frame: Frame, header: str, config: ChurnConfig) -> None:
    """Raise an InputError unless each account has one currency, or `exchange_rates` has a rate for all."""
    priced = frame.filter(nw.col("amount") != 0)
    if config.exchange_rates:
        priced = priced.with_columns(nw.col("currency").fill_null(NO_CURRENCY))
    used = fetch(priced.drop_nulls("currency").group_by("account", "currency").agg(nw.len()))
    for account in sorted(set(used["account"])):
        if lacking := config.lacking_rates(used["currency"][used["account"] == account]):
            raise needs_rates(lacking, f"the column '{header}'")


def needs_rates(currencies: list[str], place: str) -> InputError:
    """The error for amounts that cannot be added. `place` says where they were found."""
    message = (
        f"needs a rate for {listed(currencies)}, as amounts in the currencies of {place} cannot be added; "
        "give what one unit of each is worth in your own, such as {EUR: 1, USD: 0.92}"
    )
    return InputError([Fault(("churn", "exchange_rates"), message)])


def converted(frame: Frame, config: ChurnConfig) -> Frame:
    """Each `amount` in the user's own currency, by `exchange_rates`."""
    if not config.exchange_rates:
        return frame
    currency, rate = nw.col("currency").fill_null(NO_CURRENCY), nw.lit(1.0)
    for code, worth in config.exchange_rates.items():
        rate = nw.when(currency == code).then(worth).otherwise(rate)
    return frame.with_columns(nw.col("amount") * rate)


def refunds(returned: Frame, bought: Frame, keys: list[str]) -> Frame:
    """`keys`, day and `returned`: the money that went back to each buyer, from the lines that are returns.

    A return from before a buyer's first purchase in `bought` belongs to an order that the export does not cover.
    """
    first = bought.group_by(keys).agg(first=nw.col("day").min())
    covered = returned.join(first, on=keys).filter(nw.col("day") >= nw.col("first"))
    money = exactly(nw.col("amount").fill_null(0.0).abs().clip(0, 1e12), 20)
    return covered.select(*keys, "day", returned=money)
