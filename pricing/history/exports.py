"""The exports of Stripe, Recurly and RevenueCat, recognised by their headers."""

from collections.abc import Sequence
from dataclasses import replace

import narwhals as nw
from narwhals import col

from pricing.errors import Fault, InputError
from pricing.history.config import HistoryConfig
from pricing.history.layouts import FIELDS, Service, after_trial, is_any, needed, optional, plain, start_day
from pricing.history.stays import Frame
from pricing.tables.fields import Layout, loosely
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader, Rows

_SUBSCRIPTIONS = {
    "id": optional("id"),
    "customer": needed("id", "Customer ID"),
    # A field's own name is tried first, and Stripe's `Start (UTC)` and `Plan` change with every price.
    "began": needed("date", "Start Date (UTC), Created (UTC), Start (UTC)"),
    "end": needed("date", "Ended At (UTC)"),
    "product": optional("id", "Product ID, Plan"),
    "price": needed("number", "Amount"),
    "quantity": optional("number"),
    "currency": optional("text"),
    "interval": optional("text"),
    "interval_count": optional("number"),
    "status": optional("text"),
    "trial_end": optional("date", "Trial End (UTC)"),
    "renewed": optional("date", "Current Period Start (UTC)"),
    "canceled": optional("date", "Canceled At (UTC)"),
    "arm": optional("id"),
}
_INVOICES = {
    "customer": needed("id", "Customer ID"),
    "subscription": optional("id", "Subscription ID"),
    "start": needed("date", "Minimum Line Item Period Start (UTC)"),
    "end": needed("date", "Maximum Line Item Period End (UTC)"),
    "price": needed("number", "Subtotal"),
    "discount": optional("number", "Total Discount Amount"),
    "currency": optional("text"),
    "status": optional("text"),
    "issued": optional("date", "Date (UTC)"),
    "plan": optional("id"),
    "arm": optional("id"),
}
_RECURLY = {
    "customer": needed("id", "account_code"),
    "start": needed("date", "version_started_at"),
    "end": needed("date", "version_ended_at"),
    "expires": needed("date", "subscription_expires_at"),
    "plan": optional("id", "plan_code, plan_name"),
    "price": needed("number", "version_total_recurring_amount, version_subscription_unit_amount"),
    "unit_price": optional("number", "version_subscription_unit_amount"),
    "currency": optional("text", "subscription_currency"),
    "interval": optional("text", "version_plan_interval_unit"),
    "interval_count": optional("number", "version_plan_interval_length"),
    "status": optional("text", "subscription_state"),
    "is_trial": optional("boolean", "version_in_trial"),
    "arm": optional("id"),
}
_REVENUECAT = {
    "customer": needed("id", "rc_original_app_user_id"),
    "start": replace(needed("date", "start_time"), utc=True),
    "end": replace(needed("date", "effective_end_time, end_time"), utc=True),
    "plan": needed("id", "product_identifier"),
    "price": needed("number", "purchase_price_in_usd, price_in_usd"),
    "interval": optional("text", "product_duration"),
    "store": optional("text"),
    "ownership_type": optional("text"),
    "is_trial": optional("boolean", "is_trial_period"),
    "is_offer": optional("boolean", "is_in_intro_offer_period"),
    "is_sandbox": optional("boolean"),
    "store_transaction_id": optional("id"),
    "renewal_number": optional("number"),
    "updated_at": optional("instant"),
    "arm": optional("id"),
}


class _Export(Layout):
    def fits(self, header: Sequence[str]) -> bool:
        """Stripe's headers are known by their `(UTC)`; a plain file may well have `ended_at`."""
        return set(map(loosely, self.marks)) <= set(map(loosely, header))


SUBSCRIPTIONS, INVOICES = "Stripe subscriptions", "Stripe invoices"
RECURLY, REVENUECAT = "Recurly history", "RevenueCat"
LAYOUTS = [
    _Export(INVOICES, ("Minimum Line Item Period Start (UTC)",), _INVOICES),
    _Export(INVOICES, ("Amount Paid", "Date (UTC)"), _INVOICES),
    _Export(SUBSCRIPTIONS, ("Customer ID", "Ended At (UTC)"), _SUBSCRIPTIONS),
    _Export(SUBSCRIPTIONS, ("Customer ID", "Canceled At (UTC)"), _SUBSCRIPTIONS),
    _Export(RECURLY, ("account_code", "version_started_at"), _RECURLY),
    _Export(REVENUECAT, ("rc_original_app_user_id",), _REVENUECAT),
]
# The shortest and longest that a whole bill's period can be, in days.
_LENGTHS = {"week": (7, 7), "month": (28, 31), "quarter": (89, 92), "6 months": (181, 184), "year": (365, 366)}


def service_of(config: HistoryConfig, reader: Reader) -> Service:
    """The config's tables as rows of service. `columns` maps the invoices, where there are any."""
    key, source = ("invoices", config.invoices) if config.invoices else ("subscriptions", config.subscriptions)
    if source is None:
        raise InputError([Fault(("fit", key), "is missing; add it, naming the billing history's file")])
    rows = reader.read(source, FIELDS, config.columns, LAYOUTS, ("fit", key))
    if config.invoices and config.subscriptions:
        subscriptions = reader.read(config.subscriptions, FIELDS, {}, LAYOUTS, ("fit", "subscriptions"))
        if (rows.layout, subscriptions.layout) != (INVOICES, SUBSCRIPTIONS):
            raise InputError([Fault(("fit", key), "is joined to `subscriptions` only where both are Stripe's exports")])
        return _invoices(rows, reader, subscriptions)
    if rows.layout is None:
        return plain(rows, config, reader)
    if config.plans:
        raise InputError([Fault(("fit", "plans"), f"is not used with {rows.layout}; remove it, and see `group_plans`")])
    if rows.layout == INVOICES:
        return _invoices(rows, reader)
    return {SUBSCRIPTIONS: _subscriptions, RECURLY: _recurly, REVENUECAT: _revenuecat}[rows.layout](rows, reader)


def _interval() -> nw.Expr:
    count = col("interval_count").fill_null(1.0).cast(nw.Int32).cast(nw.String)
    return nw.when(col("interval_count") > 1).then(nw.concat_str(count, col("interval"))).otherwise("interval")


def _subscriptions(rows: Rows, _: Reader) -> Service:
    # Stripe gives no end for a subscription that has stopped paying, so it ends where its last period began.
    lapsed = nw.when(is_any("status", ["unpaid", "paused"])).then(nw.coalesce("renewed", "began"))
    frame = rows.frame.with_columns(
        start=nw.coalesce(start_day(), "began") if "start" in rows.headers else col("began"),
        plan=col("plan" if "plan" in rows.headers else "product"),
        seen=nw.coalesce("renewed", "began"),
        end=nw.coalesce("end", lapsed, nw.when(is_any("status", ["canceled"])).then("canceled")),
        asked=col("price"),
        price=col("price") * col("quantity").fill_null(1.0),
        interval=_interval(),
    )
    frame, trials = after_trial(frame)
    reasons = {"unpaid": is_any("status", ["incomplete", "incomplete_expired"])}
    reasons |= {"still in their trial": is_any("status", ["trialing"])} | trials
    note = (
        "Stripe's subscriptions show only each one's latest plan and price, so past price changes and switches "
        "are not seen. Add `invoices` to see the prices paid."
    )
    return Service(SUBSCRIPTIONS, frame, reasons, has_price_history=False, notes=[note])


def _invoices(rows: Rows, reader: Reader, subscriptions: Rows | None = None) -> Service:
    interval, days = nw.lit(None, nw.String), col("end") - col("start")
    for name, (least, most) in _LENGTHS.items():
        interval = nw.when(days.is_between(least, most)).then(nw.lit(name)).otherwise(interval)
    reasons = {"unpaid": is_any("status", ["draft", "void", "uncollectible"])}
    frame = rows.frame.with_columns(seen=nw.coalesce("issued", "start"), interval=interval)
    # An open invoice is still being chased while its period runs.
    last_day = fetch(frame.select(col("seen").max().fill_null(0)))["seen"][0]
    reasons["unpaid"] |= is_any("status", ["open", "past_due"]) & (col("end") <= int(last_day))
    if "subscription" in rows.headers:
        reasons["for no subscription"] = col("subscription").is_null()
    frame = _at_whole_bills(frame)
    notes = [] if "plan" in rows.headers else ["Stripe's invoices name no plans. Add `subscriptions` to get them."]
    if subscriptions:
        frame, notes = _named(frame, rows, subscriptions), []
    return Service(INVOICES + " and subscriptions" * bool(subscriptions), reader.keep(frame), reasons, notes=notes)


def _at_whole_bills(frame: Frame) -> Frame:
    """A prorated invoice gives service, but its amount is no price: it takes the next whole bill's, or the last's."""
    is_whole, is_trial = ~col("interval").is_null() & (col("price") > 0), col("price") == 0
    bill = {"asked": col("price"), "net": col("price") - col("discount").fill_null(0.0).abs(), "every": col("interval")}
    frame = frame.with_columns(
        **{name: nw.when(is_whole).then(value) for name, value in bill.items()},
        owner=nw.coalesce("subscription", "customer"),
    )

    def nearest(name: str) -> nw.Expr:
        sides = (col(name).fill_null(strategy=side) for side in ("backward", "forward"))
        return nw.coalesce(*(side.over("owner", order_by=["start", "row"]) for side in sides))

    frame = frame.with_columns(**{name: nearest(name) for name in bill})
    price = nw.when(is_trial).then(0.0).otherwise(nw.coalesce("net", "price"))
    return frame.with_columns(price=price, interval=col("every").fill_null("month"))


def _named(frame: Frame, invoices: Rows, subscriptions: Rows) -> Frame:
    if "subscription" not in invoices.headers or "id" not in subscriptions.headers:
        message = "is joined by its `Subscription` to the subscriptions' `id`; export both columns"
        raise InputError([Fault(("fit", "invoices"), message)])
    latest = subscriptions.frame.unique(["id"], keep="last", order_by=["row"])
    latest = latest.select("product", subscription="id", units="quantity", ended="end")
    return frame.join(latest, on="subscription", how="left").with_columns(
        plan=nw.coalesce("plan", "product"),
        end=nw.when(col("ended") < col("end")).then("ended").otherwise("end"),
        asked=(col("asked") / nw.when(col("units") > 0).then("units").otherwise(1.0)).round(4),
    )


def _recurly(rows: Rows, _: Reader) -> Service:
    frame = rows.frame.with_columns(
        end=nw.when(col("expires") < col("end")).then("expires").otherwise(nw.coalesce("end", "expires")),
        asked=nw.coalesce("unit_price", "price"),
        seen=nw.when(~is_any("status", ["future"])).then("start"),
        interval=_interval(),
    )
    reasons = {"unpaid": is_any("status", ["future", "failed", "pending"]), "trials": col("is_trial")}
    return Service(RECURLY, frame, reasons)


def _revenuecat(rows: Rows, reader: Reader) -> Service:
    frame = rows.frame.with_columns(
        asked=nw.when(~col("is_offer").fill_null(False)).then("price"), seen=col("start"), currency=nw.lit("USD")
    )
    reasons = {}
    if {"store_transaction_id", "renewal_number"} <= rows.headers.keys():
        later = col("row").shift(-1).over("store_transaction_id", "renewal_number", order_by=["updated_at", "row"])
        frame = reader.keep(frame.with_columns(later=later))
        reasons["sent again later"] = ~col("later").is_null() & ~col("store_transaction_id").is_null()
    reasons |= {
        "from the sandbox": col("is_sandbox"),
        "promotional or shared in a family": is_any("store", ["promotional"])
        | is_any("ownership_type", ["family_shared"]),
        "trials": col("is_trial"),
        "for no subscription": col("end").is_null(),
    }
    return Service(REVENUECAT, frame, reasons)
