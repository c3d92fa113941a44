"""From rows to stays: the stretches of points at which a customer is seen on one plan at one price.

A stay holds the points from `first` up to `stop`. A `stamp` packs the point at which something began with two
flags, so that one column carries all three along a subscription: 4 * point + 2 * is_opening + is_due.
"""

from typing import NamedTuple

import narwhals as nw
import numpy as np
from narwhals import col

from pricing.history.calendar import Calendar
from pricing.tables.frames import count
from pricing.tables.reader import Reader
from pricing.tables.sequences import Sequences

Frame = nw.LazyFrame
OWN = ("customer", "plan", "arm", "start", "price", "asked", "first", "stop", "stamp", "end_stamp")
CONTINUES = (col("was_stop") == col("first")).fill_null(False)
KEEPS_PLAN = CONTINUES & (col("was_plan") == col("plan"))
GOES_ON = (col("next_first") == col("stop")).fill_null(False)


class Linked(NamedTuple):
    stays: Frame  # each with its neighbours, `was_` and `next_`, and the stamp from which its age counts, `origin`
    rows_seen: int  # at one point or more
    overlapping: int  # customers


def stays_of(rows: Frame, calendar: Calendar, terms: np.ndarray, opens: np.ndarray, reader: Reader) -> Linked:
    """A row that starts before its plan's day in `opens` is opening."""
    days = np.arange(calendar.firsts[0], calendar.as_of + 2, dtype=np.int32)
    points = calendar.next_point(days).astype(np.int16)
    stamps = (4 * points + calendar.is_due(days)).astype(np.int16)
    seen = (
        rows.with_columns(col("end").clip(upper_bound=calendar.as_of + 1))
        .join(reader.lazy({"start": days, "first": points, "stamp": stamps}), on="start")
        .join(reader.lazy({"end": days, "stop": points, "end_stamp": stamps}), on="end")
        .join(reader.lazy({"plan": np.arange(len(opens), dtype=np.int16), "opens": opens}), on="plan")
        .with_columns(stamp=(col("stamp") + 2 * (col("start") < col("opens")).cast(nw.Int16)).cast(nw.Int16))
        .filter(col("stamp") < 4 * col("stop"))  # `first < stop` would have DuckDB pair every day with every other
    )
    stays = reader.keep(_linked(seen, terms))
    tangled = stays.filter(col("next_first") < col("stop")).select("customer").unique()
    rows_seen, overlapping = count(stays), count(tangled)
    if overlapping:
        untangled = _linked(_untangled(stays.join(tangled, on="customer", how="semi"), calendar.today), terms)
        stays = reader.keep(nw.concat([stays.join(tangled, on="customer", how="anti"), untangled]))
    return Linked(stays, rows_seen, overlapping)


def _linked(stays: Frame, terms: np.ndarray) -> Frame:
    linked = Sequences.of(stays.select(OWN), ["customer"], ["first"]).with_earlier(
        **{f"was_{name}": (name, 1) for name in ("stop", "plan", "asked")},
        **{f"next_{name}": (name, -1) for name in ("first", "plan")},
    )
    # A plan that is paid ahead counts its own bills, and any other the whole subscription's.
    linked = linked.with_latest(origin=nw.when(~CONTINUES).then("stamp"))
    if not (long := np.flatnonzero(terms > 1).tolist()):
        return linked.frame
    stays = linked.with_latest(on_plan=nw.when(~KEEPS_PLAN).then("stamp")).frame
    origin = nw.when(col("plan").is_in(long)).then("on_plan").otherwise("origin")
    return stays.with_columns(origin=origin).drop("on_plan")


def _untangled(stays: Frame, today: int) -> Frame:
    """Overlapping stays cut at each other's ends. Each piece goes to the latest to start, and then to the dearest."""
    cuts = nw.concat([stays.select("customer", cut=name) for name in ("first", "stop")]).unique()
    pieces = cuts.with_columns(next_cut=col("cut").shift(-1).over("customer", order_by="cut"))
    claims = pieces.join(stays, on="customer").filter(col("first") <= col("cut"), col("cut") < col("stop"))
    won = claims.unique(
        ["customer", "cut"], keep="last", order_by=["start", "price", "plan", "arm", "asked", "end_stamp"]
    )
    resumed = 4 * col("cut") + (col("cut") == today).cast(nw.Int16)
    stamp = nw.when(col("cut") == col("first")).then("stamp").otherwise(resumed).cast(nw.Int16)
    return won.with_columns(stamp=stamp, first=col("cut"), stop=col("next_cut"))
