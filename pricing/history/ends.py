"""The settings that move a row's end: a grace period, and service that runs on after a cancellation."""

import narwhals as nw
import numpy as np
from narwhals import col

from pricing.history.intervals import DAYS
from pricing.history.stays import Frame
from pricing.tables.reader import Reader

_IS_LAST = col("end") == col("reach")  # no earlier row of the customer's lasts longer


def _with_next(rows: Frame) -> Frame:
    order = ["start", "end", "row"]
    return rows.with_columns(
        reach=col("end").cum_max().over("customer", order_by=order),
        next_start=col("start").shift(-1).over("customer", order_by=order),
    )


def bridged(rows: Frame, grace_days: int) -> Frame:
    """A row that ends shortly before the customer's next one lasts until then."""
    is_short_gap = _IS_LAST & (col("next_start") - col("end")).is_between(1, grace_days)
    return _with_next(rows).with_columns(end=nw.when(is_short_gap).then("next_start").otherwise("end"))


def served_out(rows: Frame, plan_days: np.ndarray, first_day: int, as_of: int, reader: Reader) -> Frame:
    """A cancelled row lasts until its next bill would have fallen, counting from its start, or a new row begins."""
    days = np.arange(first_day, as_of + 1)
    month_of = days.astype("datetime64[D]").astype("datetime64[M]")
    places = (month_of.astype(int) * 31 + days - month_of.astype("datetime64[D]").astype(int)).astype(np.int32)
    months = np.arange(month_of[0].astype(int), month_of[-1].astype(int) + 2).astype("datetime64[M]")
    firsts = months.astype("datetime64[D]").astype(np.int32)
    in_months = plan_days / DAYS["month"]
    is_monthly = np.isclose(in_months, in_months.round())
    plans = {"plan": np.arange(len(plan_days), dtype=np.int16), "is_monthly": is_monthly}
    plans["every"] = np.where(is_monthly, 31 * in_months.round(), plan_days).astype(np.int32)

    def next_bill(start: str, end: str) -> nw.Expr:
        return col(start) + (col(end) - col(start) + col("every") - 1) // col("every") * col("every")

    # A place counts days as if every month had 31, so a monthly bill recurs at equal steps.
    rows = (
        _with_next(rows)
        .join(reader.lazy(plans), on="plan")
        .join(reader.lazy({"start": days, "start_place": places}), on="start")
        .join(reader.lazy({"end": days, "end_place": places}), on="end", how="left")
        .with_columns(place=next_bill("start_place", "end_place"))
        .with_columns(month=col("place") // 31)
    )
    bounds = {"month": months[:-1].astype(np.int32), "month_start": firsts[:-1], "month_end": firsts[1:] - 1}
    in_month = (col("month_start") + col("place") % 31).clip(upper_bound=col("month_end"))
    due = nw.when(col("is_monthly")).then(in_month.fill_null(as_of + 1)).otherwise(next_bill("start", "end"))
    until = nw.when(col("next_start") < due).then("next_start").otherwise(due)
    end = nw.when(_IS_LAST & (until > col("end"))).then(until).otherwise("end").cast(nw.Int32)
    return rows.join(reader.lazy(bounds), on="month", how="left").with_columns(end=end)
