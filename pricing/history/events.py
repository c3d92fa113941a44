"""The order of an event log, in which each row lasts until the customer's next.

Events go by their times. A customer's events of one moment, or of one day in a log without times, are a tie, and only
the last of a tie has any effect. The file's order breaks ties where the file has one. Otherwise they go by sense: on a
customer's first day a stop follows the start, and later on a stop and a start are a change of plan.
"""

import narwhals as nw
from narwhals import col

from pricing.errors import Fault, InputError
from pricing.history.stays import Frame
from pricing.inputs.days import DAY
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader, Rows

STRAYS = 0.1  # the share of a file's rows or ties that may go against its order
OLDEST_FIRST, NEWEST_FIRST, NO_ORDER = 1, -1, 0
_IS_TIED = (col("next_instant") == col("instant")).fill_null(False)


def with_ends(events: Frame, is_stop: nw.Expr, rows: Rows, reader: Reader) -> Frame:
    """The events with `end`, the day of the customer's next.

    They need `instant`, in seconds, beside `start`. `rows` is the table that they come from.
    """

    def neighbour(name: str, steps: int, *tie_break: str) -> nw.Expr:
        return col(name).shift(steps).over("customer", order_by=["instant", *tie_break, "row"])

    in_file_order = reader.keep(
        events.with_columns(
            end=neighbour("start", -1),
            next_instant=neighbour("instant", -1),
            next_row=neighbour("row", -1),
            instant_before=neighbour("instant", 1),
            is_stop=is_stop,
        )
    )
    usable = in_file_order.drop_nulls(["customer", "instant"])
    ties = reader.keep(_ties(usable))
    direction = _direction(usable, ties)
    if direction == OLDEST_FIRST:
        return in_file_order
    if direction == NEWEST_FIRST:
        ranked = in_file_order.with_columns(rank=col("row") * -1)
    else:
        _refuse_open_ties(ties, rows)
        ranked = in_file_order.join(
            ties.select("customer", "instant", "should_stop"), on=["customer", "instant"], how="left"
        )
        ranked = ranked.with_columns(rank=(col("is_stop") == col("should_stop")).fill_null(False))
    return reader.keep(ranked.with_columns(end=neighbour("start", -1, "rank")))


def _figures(frame: Frame, **wanted: nw.Expr) -> dict[str, int]:
    """Of the whole frame."""
    found = fetch(frame.select(**{name: value.fill_null(0).cast(nw.Int64) for name, value in wanted.items()}))
    return {name: int(column[0]) for name, column in found.items()}


def _how_many(test: nw.Expr) -> nw.Expr:
    return test.cast(nw.Int32).sum()


def _ties(events: Frame) -> Frame:
    """A row for each tie, with what sense and the file say of it.

    - `should_stop`: by sense it ends in a stop, and `is_sure` where sense leaves no real doubt of that;
    - `is_mixed`: it has both a stop and a start, and `has_rivals` where it has two starts that differ;
    - `first_stops`, `last_stops`: its first or last row in the file is a stop.
    """
    is_first = col("instant_before").is_null()
    log = _figures(
        events, begin_stopped=_how_many(is_first & col("is_stop") & ~_IS_TIED), times=(col("instant") % DAY).n_unique()
    )
    # A log in which someone only stops began after they did, so a first day in it may not be the customer's first.
    has_beginnings = not log["begin_stopped"]
    # Dates that were moved to another zone have one time of day in summer and one in winter.
    has_times = log["times"] > 2
    offer = nw.concat_str("plan", col("price").cast(nw.String), "status", separator=" ", ignore_nulls=True)
    ties = (
        events.filter(_IS_TIED | (col("instant_before") == col("instant")))
        .with_columns(
            opens=is_first.cast(nw.Int32),
            stop_row=nw.when(col("is_stop")).then("row"),
            offer=nw.when(~col("is_stop")).then(offer),
        )
        .group_by("customer", "instant")
        .agg(
            col("opens").max(),
            first=col("row").min(),
            last=col("row").max(),
            first_stop=col("stop_row").min(),
            last_stop=col("stop_row").max(),
            one_offer=col("offer").min(),
            other_offer=col("offer").max(),
        )
    )
    has_stop = ~col("first_stop").is_null()
    should_stop = has_stop & (col("opens") > 0) & nw.lit(has_beginnings)
    return ties.select(
        "customer",
        "instant",
        "first",
        should_stop=should_stop,
        is_sure=should_stop | ((col("instant") % DAY != 0) & nw.lit(has_times)),
        is_mixed=has_stop & ~col("one_offer").is_null(),
        has_rivals=(col("one_offer") != col("other_offer")).fill_null(False),
        first_stops=col("first_stop") == col("first"),
        last_stops=col("last_stop") == col("last"),
    )


def _direction(events: Frame, ties: Frame) -> int:
    """The way in which the file runs, within ties as well as between them."""
    steps = _figures(
        events.filter(col("next_instant") > col("instant")), all=nw.len(), back=_how_many(col("next_row") < col("row"))
    )
    if STRAYS * steps["all"] < steps["back"] < (1 - STRAYS) * steps["all"]:
        return NO_ORDER
    direction = NEWEST_FIRST if 2 * steps["back"] > steps["all"] else OLDEST_FIRST
    # Sorting by date does not sort the rows of one date: it shuffles them, or keeps them oldest first.
    is_odd = col("last_stops" if direction == OLDEST_FIRST else "first_stops") != col("should_stop")
    # A file that runs oldest first is believed, unless it has customers stopping before they have started.
    is_sure = col("should_stop" if direction == OLDEST_FIRST else "is_sure")
    mixed = _figures(
        ties.filter(col("is_mixed")),
        all=nw.len(),
        odd=_how_many(is_odd),
        sure=_how_many(is_sure),
        surely_odd=_how_many(is_sure & is_odd),
    )
    if mixed["sure"]:
        return direction if mixed["surely_odd"] <= STRAYS * mixed["sure"] else NO_ORDER
    return direction if direction == OLDEST_FIRST or 2 * mixed["odd"] <= mixed["all"] else NO_ORDER


def _refuse_open_ties(ties: Frame, rows: Rows) -> None:
    is_open = ~col("should_stop") & (col("has_rivals") | (col("is_mixed") & ~col("is_sure")))
    found = _figures(ties.filter(is_open), ties=nw.len(), row=col("first").min())
    if found["ties"]:
        others = f" (and in {found['ties'] - 1:,} more cases)" if found["ties"] > 1 else ""
        message = (
            f"this customer has several events at one time{others}, and the file's order does not show which came "
            "last; give each event its time of day, or list the events in the order in which they happened"
        )
        raise InputError([Fault((), message, rows.where(found["row"]))])
