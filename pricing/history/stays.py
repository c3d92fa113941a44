"""From rows to stays: the stretches of points at which a customer is seen on one plan at one price.

A stay holds the points from `first` up to `stop`. A `stamp` packs the point at which something began with two
flags, so that one running maximum carries all three along a subscription: 4 * point + 2 * is_opening + is_due.
"""

import narwhals as nw
import numpy as np
from narwhals import col

from pricing.history.calendar import Calendar
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader

Frame = nw.LazyFrame
OWN = ("customer", "plan", "arm", "start", "price", "asked", "is_long", "first", "stop", "stamp", "end_stamp")
CONTINUES = (col("was_stop") == col("first")).fill_null(False)
KEEPS_PLAN = CONTINUES & (col("was_plan") == col("plan"))
GOES_ON = (col("next_first") == col("stop")).fill_null(False)


def bridged(rows: Frame, grace_days: int) -> Frame:
    """A row that ends shortly before the customer's next one lasts until then."""
    rows = rows.with_columns(
        reach=col("end").cum_max().over("customer", order_by=["start", "row"]),
        next_start=col("start").shift(-1).over("customer", order_by=["start", "row"]),
    )
    is_short_gap = (col("end") == col("reach")) & (col("next_start") - col("end")).is_between(1, grace_days)
    return rows.with_columns(end=nw.when(is_short_gap).then("next_start").otherwise("end"))


def stays_of(rows: Frame, calendar: Calendar, reader: Reader) -> tuple[Frame, int]:
    """Each stay with its neighbours and the stamp of its `origin`; and how many customers' rows overlapped."""
    days = np.arange(calendar.firsts[0], calendar.as_of + 2, dtype=np.int32)
    points = calendar.next_point(days).astype(np.int16)
    stamps = (4 * points + calendar.is_due(days)).astype(np.int16)
    seen = (
        rows.with_columns(col("end").clip(upper_bound=calendar.as_of + 1))
        .join(reader.lazy({"start": days, "first": points, "stamp": stamps}), on="start")
        .join(reader.lazy({"end": days, "stop": points, "end_stamp": stamps}), on="end")
        .filter(col("first") < col("stop"))
        .with_columns(stamp=(col("stamp") + 2 * (col("start") < col("opens")).cast(nw.Int16)).cast(nw.Int16))
        .select(*OWN, "row")
    )
    stays = reader.keep(_linked(seen))
    tangled = stays.filter(col("next_first") < col("stop")).select("customer").unique()
    if count := int(fetch(tangled.select(nw.len()))["len"][0]):
        untangled = _linked(_untangled(seen.join(tangled, on="customer", how="semi")))
        stays = reader.keep(nw.concat([stays.join(tangled, on="customer", how="anti"), untangled]))
    return stays, count


def _along(expression: nw.Expr) -> nw.Expr:
    return expression.over("customer", order_by="first")


def _linked(stays: Frame) -> Frame:
    stays = stays.select(
        *OWN,
        **{f"was_{name}": _along(col(name).shift(1)) for name in ("stop", "plan", "asked")},
        **{f"next_{name}": _along(col(name).shift(-1)) for name in ("first", "plan")},
    )
    stays = stays.with_columns(
        joined=_along(nw.when(CONTINUES).then(-1).otherwise("stamp").cum_max()),
        switched=_along(nw.when(KEEPS_PLAN).then(-1).otherwise("stamp").cum_max()),
    )
    origin = nw.when(col("is_long")).then("switched").otherwise("joined").cast(nw.Int16)
    return stays.with_columns(origin=origin).drop("joined", "switched", "is_long")


def _untangled(stays: Frame) -> Frame:
    """Overlapping stays cut at each other's ends. Each piece goes to the latest to start, and then to the dearest."""
    ends = [stays.select("customer", cut=name) for name in ("first", "stop")]
    pieces = nw.concat(ends).unique().with_columns(next_cut=col("cut").shift(-1).over("customer", order_by="cut"))
    claims = pieces.join(stays, on="customer").filter(col("first") <= col("cut"), col("cut") < col("stop"))
    rank = col("row").cum_count(reverse=True).over("customer", "cut", order_by=["start", "price", "plan", "arm", "row"])
    return (
        claims.with_columns(rank=rank)
        .filter(col("rank") == 1)
        .with_columns(
            stamp=nw.when(col("cut") == col("first")).then("stamp").otherwise(4 * col("cut")).cast(nw.Int16),
            first=col("cut"),
            stop=col("next_cut"),
        )
    )
