"""The batch scorer, on the store's orders. It sees pseudonyms only."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from datetime import date, datetime
from importlib.metadata import version
from sqlite3 import Row
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from pricing.errors import InputError
from pricing.inputs.days import date_of, day_of
from pricing.risk.config import CANCELLED, NO_CURRENCY, PAID
from pricing.service import feed
from pricing.service.alerts import over_threshold, raise_alerts, threshold
from pricing.service.schema import NO_LINES, SCORE
from pricing.service.store import AMONG, Store
from pricing.tables.fields import listed

if TYPE_CHECKING:
    import pandas as pd

AT_A_TIME = 5000  # customers to a transaction, so that the consumer is never kept waiting for long
REFIT_SHARE = 0.2  # of an account's customers: once so many have changed, its model is learnt again
RECENT_DAYS, FEW_DAYS = 365, 2  # More missing days than so few, so recently, bias the model.
VERSION = version("subscription-pricing")
RELEASE = "`--set service.alerts.backlog=send`"
LINE = ["customer", "day", "product", "quantity", "amount", "currency"]

_CHANGED = "SELECT DISTINCT customer FROM orders CROSS JOIN customers USING (customer) WHERE serial > ? AND account = ?"
_UNCHANGED = f"SELECT customer FROM orders WHERE customer {AMONG} GROUP BY customer HAVING max(serial) <= ?"
_LINE = "customer, day, json_extract(value, '$[0]'), json_extract(value, '$[1]'), json_extract(value, '$[2]')"
_LINES = f"SELECT {_LINE}, currency FROM orders, json_each({{}}) WHERE state = {PAID} AND customer {AMONG} AND day <= ?"
# A return goes with its order, if that has since been cancelled, or revised to nothing.
_STANDING = f"""
AND NOT EXISTS (
    SELECT 1 FROM orders AS sold WHERE (sold.customer, sold.code) = (orders.customer, orders.original)
    AND (sold.state = {CANCELLED} OR (sold.revision > 0 AND sold.lines = '{NO_LINES}'))
)
"""
_KEEP = f"REPLACE INTO scores VALUES (?{', ?' * len(SCORE)})"
# An empty score ends the history of someone whose orders have all been refunded.
_END = "REPLACE INTO scores (customer, as_of) SELECT customer, ?2 FROM scores WHERE customer = ?1 LIMIT 1"
_FITTED = "UPDATE accounts SET scored_at = ?, as_of = ?, settings = ?, model = ? WHERE account = ?"
_SCORED = "UPDATE accounts SET scored_serial = ?, until_refit = ?, feed = ? WHERE account = ?"
_DAILY = "SELECT day, count(*) FROM purchases JOIN customers USING (customer) WHERE account = ? GROUP BY day"
_EXPIRE = "DELETE FROM scores WHERE as_of < ? AND customer IN (SELECT customer FROM customers WHERE account = ?)"


def score_now(store: Store, account: str | None, as_of: date | None) -> Iterator[str]:
    if as_of and day_of(as_of) > _today(store):
        raise InputError(f"--as-of {as_of}: is in the future, and would alert on silences that have not happened")
    for name in [store.account(account)] if account or not store.accounts() else store.accounts():
        yield from _score(store, name, True, day_of(as_of) if as_of else None)


def score_due(store: Store, name: str) -> Iterator[str]:
    """Everyone in the account if its time has come, or else those whose orders have changed."""
    if store.is_behind():
        return
    config, [account] = store.settings.service, store.all("SELECT * FROM accounts WHERE account = ?", name)
    hours = config.rescore_hours_by_account.get(name, config.rescore_hours)
    if account["settings"] != _scoring_settings(store, name) or abs(time.time() - account["scored_at"]) >= 3600 * hours:
        yield from _score(store, name, everyone=True)
    elif account["serial"] != account["scored_serial"] or account["until_refit"] < 0:
        yield from _score(store, name, everyone=False)


def _today(store: Store) -> int:
    return day_of(datetime.now(ZoneInfo(store.settings.churn.time_zone)).date())


def _scoring_settings(store: Store, name: str) -> str:
    """A model is used only by the version and the settings that made it, and only while amounts mean the same."""
    churn, alerts = store.settings.churn.model_dump_json(exclude={"orders"}), store.settings.service.alerts
    return " ".join([VERSION, churn, alerts.model_dump_json(), *store.lacking_rates(name)])


def no_revenue_note(lacking: list[str]) -> str:
    """On an account whose amounts cannot be added."""
    return f"Revenue at risk is left empty until churn.exchange_rates has a rate for {listed(lacking, 10)}."


def last_feed(account: Row) -> feed.Feed | None:
    """As it was judged at the account's last scoring."""
    return feed.Feed(*json.loads(account["feed"])) if account["feed"] else None


def _feed(store: Store, account: Row, afresh: bool) -> feed.Feed:
    """Counting reads every order, so a feed that was found to work is trusted for the rest of that day."""
    today, last = _today(store), last_feed(account)
    if last and last.clock == today and not afresh:
        return last
    counts = store.pairs(_DAILY, account["account"])
    return feed.judge(counts, today, store.settings.service.quiet_days, account["as_of"] or 0)


def _score(store: Store, name: str, everyone: bool, as_of: int | None = None) -> Iterator[str]:
    """Everyone by a new model, or those who have changed by the last. Yields what was done, if anything."""
    started = time.time()
    with store.transaction(writes=False):
        [account] = store.all("SELECT * FROM accounts WHERE account = ?", name)
        flow, last, is_behind = _feed(store, account, afresh=everyone), last_feed(account), store.is_behind()
        day = flow.clock if as_of is None else as_of
        customers = [] if everyone else store.column(_CHANGED, account["scored_serial"], name)
        # Orders that came while the clock stood still have not been scored.
        has_restarted = bool(last and last.is_stalled and last.clock != flow.clock)
        if everyone := everyone or has_restarted or len(customers) > account["until_refit"]:
            customers = store.column("SELECT customer FROM customers WHERE account = ?", name)
        lacking, settings = store.lacking_rates(name), _scoring_settings(store, name)
        lines = _lines(store, customers, day, with_amounts=not lacking)
    model, scores = _predicted(store, lines, day, None if everyone else json.loads(account["model"]))
    if lacking:
        scores = scores.assign(revenue_at_risk=None)
    to_alert = set() if is_behind else _to_alert(store, lines, scores, day, model, flow.missing, everyone)
    raised = _keep(store, customers, account["serial"], scores, day, to_alert)
    until_refit = int(REFIT_SHARE * len(scores)) if everyone else account["until_refit"] - len(customers)
    with store.transaction():
        is_provisional = is_behind or day != flow.clock
        store.all(_SCORED, account["serial"], -1 if is_provisional else until_refit, json.dumps(flow), name)
        if everyone:
            store.all(_FITTED, started, day, settings, json.dumps(model), name)
        if everyone and (days := store.settings.service.keep_scores_days):
            store.all(_EXPIRE, str(date_of(min(day, flow.clock - days))), name)
    stalled = " (far fewer orders than usual have come since)" * (as_of is None and flow.is_stalled)
    held = raised.pop("held", 0)
    alerts = "Alerts wait until the consumer has caught up" if is_behind else f"New alerts: {raised.total():,}"
    if held:
        alerts += f". Held: {held:,} who were over the threshold already; to alert on them, score with {RELEASE}"
    if customers:
        yield f"Account {name!r}: scored {len(scores):,} as of {date_of(day)}{stalled}. {alerts}."
    if everyone and lacking:
        yield no_revenue_note(lacking)


def _to_alert(
    store: Store,
    lines: "pd.DataFrame",
    scores: "pd.DataFrame",
    day: int,
    model: Any,
    missing: list[int],
    everyone: bool,
) -> set[str]:
    """Those who are over the threshold, and still are if the days of a stalled feed are taken out of the calendar.

    Anyone whose order may have been lost in a stall first has time to order again.
    """
    import numpy as np

    from pricing.risk.calibration import LAPSE_GAPS

    over = over_threshold(store, scores, day)
    missing = [each for each in missing if each <= day]
    if not (over and missing):
        return over
    overdue = scores.loc[list(over)]
    last_orders = overdue["last_order"].to_numpy("datetime64[D]").astype(int)
    for customer, last_order, window in zip(overdue.index, last_orders, overdue["lapse_days"], strict=True):
        if threshold(store) and feed.may_hide_an_order(missing, last_order, window / LAPSE_GAPS, day):
            over.remove(customer)
    days_missed_since = len(missing) - np.searchsorted(missing, lines["day"], side="right")
    lines = lines.assign(day=lines["day"] + days_missed_since)
    # A recent stall also teaches the model that customers have been leaving, so it is learnt again without it.
    if everyone and sum(each > day - RECENT_DAYS for each in missing) > FEW_DAYS:
        model = None
    else:
        lines = lines[lines["customer"].isin(over)]
    _, fairer = _predicted(store, lines, day, model)
    return over & over_threshold(store, fairer, day)


def _lines(store: Store, customers: list[str], day: int, with_amounts: bool) -> "pd.DataFrame":
    """What these customers bought and returned by the end of `day`, with any amounts in the user's own currency."""
    import pandas as pd

    parts = []
    for query in (_LINES.format("lines"), _LINES.format("returns") + _STANDING):
        rows = store.db.execute(query, (json.dumps(customers), day))
        rows.row_factory = None
        while some := rows.fetchmany(100_000):
            parts.append(pd.DataFrame(some, columns=LINE))
        if not parts:  # Returns alone give nothing to score.
            return pd.DataFrame()
    lines = pd.concat(parts, ignore_index=True)
    currency, amount = lines.pop("currency"), lines["amount"].astype(float)
    if not with_amounts:
        return lines[~(amount < 0)].assign(amount=float("nan"))
    if rates := store.settings.churn.exchange_rates:
        return lines.assign(amount=amount * currency.fillna(NO_CURRENCY).map({NO_CURRENCY: 1.0} | rates))
    return lines


def _predicted(store: Store, lines: "pd.DataFrame", day: int, data: Any) -> tuple[Any, "pd.DataFrame"]:
    """The model's numbers, and a row for each customer who has a purchase."""
    import pandas as pd

    from pricing.risk import scores
    from pricing.risk.model import Model

    if lines.empty:
        return data, lines
    model = Model(**data) if data else scores.fit(lines, day, store.settings.churn)
    found = pd.DataFrame(scores.score(lines, day, model, store.settings.churn)).set_index("customer")
    dates = {name: found[name].dt.strftime("%Y-%m-%d") for name in found.select_dtypes("datetime")}
    return model.data(), found.assign(as_of=str(date_of(day)), horizon_days=model.horizon_days, **dates)[list(SCORE)]


def _keep(
    store: Store, customers: list[str], serial: int, scores: "pd.DataFrame", day: int, to_alert: set[str]
) -> Counter[str]:
    """Whoever has ordered or been erased since `serial` is left out. Returns the number of alerts in each state."""
    raised = Counter[str]()
    for start in range(0, len(customers), AT_A_TIME):
        some = customers[start : start + AT_A_TIME]
        rows = scores.loc[[customer for customer in some if customer in scores.index]]
        records = rows.astype(object).where(rows.notna(), None).to_dict("index")
        with store.transaction():
            same = store.column(_UNCHANGED, some, serial)
            found = {customer: records[customer] for customer in same if customer in records}
            store.each(_KEEP, ((customer, *score.values()) for customer, score in found.items()))
            store.each(_END, ((customer, str(date_of(day))) for customer in same if customer not in found))
            raised += raise_alerts(store, day, {who: score for who, score in found.items() if who in to_alert})
    return raised
