"""A billing table of any known kind, as rows of service: who had which plan, from when to when, at what price."""

from dataclasses import dataclass, field, replace

import narwhals as nw
import numpy as np
from narwhals import col

from pricing.errors import Fault, InputError
from pricing.history.config import HistoryConfig
from pricing.history.events import with_ends
from pricing.history.stays import Frame
from pricing.inputs.days import DAY
from pricing.tables.fields import Field, loosely
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader, Rows

ENDINGS = ["churn", "churned", "cancel", "canceled", "cancelled", "cancellation", "ended", "expired"]
PAUSES = ["pause", "paused"]
NEVER_PAID = ["unpaid", "failed", "void", "incomplete", "incomplete_expired", "trial", "trialing", "pending"]


def optional(kind: str, names: str = "") -> Field:
    return Field(kind, tuple(filter(None, names.split(", "))), required=False)  # type: ignore[arg-type]


def needed(kind: str, names: str = "") -> Field:
    """A column that must be there, though some of its cells may be empty."""
    return replace(optional(kind, names), required=True, blank=True)


_PLAN = "plan_name, plan_id, plan_code, product, product_name, tier, subscription_plan, subscription_type"
_PRICE = "unit_price, amount, subscription_cost, subscription_price, cost, monthly_amount, monthly_price, mrr"
_INTERVAL = "subscription_interval, billing_interval, billing_cycle, billing_period, billing_frequency"
FIELDS = {
    "customer": needed("id", "customer_id, user_id, account_id, subscriber_id, member_id, client_id, email"),
    "start": needed(
        "instant",  # the time of day orders an event log
        "start_date, started_at, subscription_start, subscription_start_date, period_start, created_date, "
        "created_at, signup_date, event_date, date",
    ),
    "end": optional(
        "date",
        "end_date, ended_at, subscription_end, subscription_end_date, period_end, expires_at, canceled_date, "
        "cancelled_date, cancel_date, cancellation_date, canceled_at, cancelled_at, churn_date",
    ),
    "plan": optional("text", _PLAN),
    "price": optional("number", _PRICE),
    "quantity": replace(optional("number", "seats"), whole=True),
    "currency": optional("text"),
    "interval": optional("text", _INTERVAL),
    "paid": optional("boolean", "was_subscription_paid, is_paid, was_paid"),
    "status": optional("text", "event, event_type"),
    "trial_end": optional("date", "trial_end_date, trial_ends_at"),
    "arm": optional("id"),
}
PLAN_FIELDS = {
    "plan": Field("text", ("plan_id", "id", "plan_code", "plan_name", "name"), key=True),
    "name": optional("text", "plan_name"),
    "price": needed("number", _PRICE),
    "interval": optional("text", _INTERVAL),
}


@dataclass
class Service:
    """`frame` has customer, plan, start, end, price, interval, currency, arm and row, and also:

    - `asked`, the price of one unit before discounts; null under an offer;
    - `seen`, a day that had certainly come when the file was made.
    """

    layout: str
    frame: Frame
    reasons: dict[str, nw.Expr] = field(default_factory=dict)  # to leave a row out; the first that applies counts
    has_ends: bool = True
    has_price_history: bool = True
    notes: list[str] = field(default_factory=list)


def is_any(name: str, words: list[str]) -> nw.Expr:
    return col(name).str.to_lowercase().is_in(words).fill_null(False)


def start_day() -> nw.Expr:
    """The day of the `start` in FIELDS."""
    return (col("start") / DAY).floor().cast(nw.Int32)


def after_trial(frame: Frame) -> tuple[Frame, dict[str, nw.Expr]]:
    reason = (col("trial_end") > col("opened")) & (col("end") <= col("trial_end"))
    start = nw.when(col("trial_end") > col("start")).then("trial_end").otherwise("start")
    return frame.with_columns(opened=col("start"), start=start), {"trials that never paid": reason}


def plain(rows: Rows, config: HistoryConfig, reader: Reader) -> Service:
    """Stretches of service; or, with no column of ends, events that each last until the customer's next."""
    frame, header = rows.frame, loosely(rows.headers.get("price", "price"))
    if config.plans:
        frame = _with_plans(rows, config, reader)
    elif "price" not in rows.headers:
        remedy = "name it in `columns`, as {price: HEADER}, or give `plans`, a table of each plan's id and price"
        raise InputError([Fault(("fit", "subscriptions"), f"has no column of prices; {remedy}")])
    frame = frame.with_columns(asked=col("price"), instant=col("start"), start=start_day(), seen=start_day())
    if "mail" in rows.headers["customer"].lower():
        frame = frame.with_columns(col("customer").str.to_lowercase())
    if "quantity" in rows.headers:
        units = nw.when(col("quantity") > 0).then("quantity").otherwise(1.0)
        by_unit = {"price": col("price") * col("quantity").fill_null(1.0)}
        frame = frame.with_columns(**by_unit if "price" in header else {"asked": (col("price") / units).round(4)})
    if header == "mrr" or header.startswith("monthly"):
        frame = frame.with_columns(interval=nw.lit("month"))
    reasons = {"unpaid": ~col("paid") | is_any("status", NEVER_PAID)}
    if "end" in rows.headers:
        reasons["paused"] = is_any("status", PAUSES)
        reasons["cancelled, but with no end date"] = is_any("status", ENDINGS) & col("end").is_null()
    else:
        is_stop = is_any("plan", ENDINGS + PAUSES) | is_any("status", ENDINGS + PAUSES)
        frame = with_ends(frame, is_stop, rows, reader)
        reasons["cancellations, which end the row before"] = is_stop
    if "trial_end" in rows.headers:
        frame, trials = after_trial(frame)
        reasons |= trials
    has_ends = "end" in rows.headers
    note = (
        "Service is taken to end on the day of a cancellation. If it runs on until the next bill would be due, "
        "set `cancel_at_period_end`."
    )
    is_by_request = "cancel" in rows.headers.get("end", "cancel").lower() and not config.cancel_at_period_end
    return Service("rows" if has_ends else "event log", frame, reasons, has_ends, notes=[note] * is_by_request)


def _with_plans(rows: Rows, config: HistoryConfig, reader: Reader) -> Frame:
    assert config.plans
    at = ("fit", "plans")
    if "plan" not in rows.headers:
        raise InputError([Fault(at, "needs a column of plans in the history; name it in `columns`, as {plan: HEADER}")])
    plans = reader.read(config.plans, PLAN_FIELDS, at=at).frame
    ids, counts = np.unique(fetch(plans.select("plan"))["plan"], return_counts=True)
    if (counts > 1).any():
        raise InputError([Fault(at, f"has the plan '{ids[counts > 1][0]}' twice; keep one row for each")])
    lacking = rows.frame.filter(~col("plan").is_null()).join(plans, on="plan", how="anti")
    for plan in fetch(lacking.select(col("plan").min()))["plan"]:
        if plan is not None:
            raise InputError([Fault(at, f"lacks the plan '{plan}', which the history has; add a row for it")])
    plans = plans.select("plan", "name", listed_price="price", listed_interval="interval")
    return rows.frame.join(plans, on="plan", how="left").with_columns(
        plan=nw.coalesce("name", "plan"),
        price=nw.coalesce("price", "listed_price"),
        interval=nw.coalesce("interval", "listed_interval"),
    )
