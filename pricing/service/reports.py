"""What the store holds: the state of the service, and one account's scores and alerts."""

from collections.abc import Iterator
from datetime import date
from typing import Any

from pricing.inputs.days import date_of
from pricing.results import Block, Heading, Note, Table
from pricing.risk.config import PAID
from pricing.service.schema import NO_LINES, SCORE, STATES
from pricing.service.scoring import last_feed, no_revenue_note
from pricing.service.store import DEAD, Store, time_of
from pricing.service.vault import Vault

_NEXT_ORDER = "(SELECT min(day) FROM purchases WHERE customer = alerts.customer AND day > alerts.day)"
_ORDERS = f"""
SELECT account, state, count(*) FROM orders JOIN customers USING (customer)
WHERE state != {PAID} OR lines != '{NO_LINES}' GROUP BY 1, 2
"""
_CUSTOMERS = """
SELECT account, count(DISTINCT customer), max(day) FROM purchases JOIN customers USING (customer) GROUP BY 1
"""
_ALERT_COUNTS = f"""
SELECT account, state, count(*), count({_NEXT_ORDER}) FROM alerts JOIN customers USING (customer) GROUP BY 1, 2
"""
_SCORES = """
SELECT scores.*, consent, max(as_of) FROM scores JOIN customers USING (customer)
WHERE account = ? AND as_of <= ? GROUP BY 1
"""
_ALERTS = f"""
SELECT id, customer, day, state, json_extract(event, '$.stopped'), {_NEXT_ORDER}, json_extract(event, '$.lapse')
FROM alerts JOIN customers USING (customer) WHERE account = ? ORDER BY alerts.rowid
"""


def status(store: Store) -> dict[str, Any]:
    """Holds nothing personal, and needs no key."""
    with store.transaction(writes=False):
        accounts: dict[str, dict[str, Any]] = {
            row["account"]: {
                "customers": 0,
                "orders": dict.fromkeys(STATES, 0),
                "last_order": None,
                "last_scoring": time_of(row["scored_at"]),
                "as_of": row["as_of"] and date_of(row["as_of"]),
                "feed_stalled": bool((feed := last_feed(row)) and feed.is_stalled),
                "currencies_lacking_rates": store.lacking_rates(row["account"]),
                "alerts": {},
            }
            for row in store.all("SELECT * FROM accounts ORDER BY account")
        }
        for account, count, newest in store.all(_CUSTOMERS):
            accounts[account] |= {"customers": count, "last_order": date_of(newest)}
        for account, state, count in store.all(_ORDERS):
            accounts[account]["orders"][STATES[state]] = count
        for account, state, count, returned in store.all(_ALERT_COUNTS):
            accounts[account]["alerts"][state] = {"count": count, "ordered_since": returned}
        counts = store.pairs("SELECT name, count FROM counts ORDER BY rowid")
        return {
            "last_message": time_of(store.fact("last_message")),
            "catching_up": store.is_behind(),
            "erasure_unfinished": bool(store.fact("unscrubbed")),
            "counts": {name: n for name, n in counts.items() if not name.startswith(DEAD)},
            "dead_letters": {name.removeprefix(DEAD): n for name, n in counts.items() if name.startswith(DEAD)},
            "dead_letters_waiting": store.one("SELECT count(*) FROM dead_letters"),
            "accounts": accounts,
        }


def told(status: dict[str, Any]) -> Iterator[Block]:
    yield f"Last message: {status['last_message'] or 'none yet'}"
    yield from (f"{name.capitalize()}: {count:,}" for name, count in status["counts"].items())
    yield f"Dead letters: {sum(status['dead_letters'].values()):,}"
    yield from (f"  {count:,} {reason}" for reason, count in status["dead_letters"].items())
    if waiting := status["dead_letters_waiting"]:
        yield Note(f"{waiting:,} of the dead letters wait in the store for the broker to take them; the log says why.")
    if status["catching_up"]:
        yield Note("the consumer is catching up or cannot reach the broker, and scoring waits for it.")
    if status["erasure_unfinished"]:
        yield Note("an erasure has not finished; if it is not running, run it again.")
    for name, account in status["accounts"].items():
        yield Heading(f"Account {name}")
        orders = ", ".join(f"{count:,} {state}" for state, count in account["orders"].items())
        yield f"Customers: {account['customers']:,}. Orders: {orders}. Last order: {account['last_order'] or 'none'}."
        if account["last_scoring"]:
            yield f"Last scoring: {account['last_scoring']}, as of {account['as_of']}."
        else:
            yield "Not scored yet."
        if account["feed_stalled"]:
            yield Note("far fewer orders have come than usual, so the account's clock has stopped; check its feed.")
        if lacking := account["currencies_lacking_rates"]:
            yield Note(no_revenue_note(lacking))
        if alerts := account["alerts"].items():
            rows = [[state, f"{n['count']:,}", f"{n['ordered_since'] / n['count']:.1%}"] for state, n in alerts]
            yield Table(["Alerts", "Count", "Ordered since"], rows)


def scores(vault: Vault, account: str, as_of: date = date.max) -> Table:
    """Each customer's latest, by that day."""
    with vault.transaction(writes=False):
        rows = [row for row in vault.all(_SCORES, account, str(as_of)) if row["band"]]
        names = vault.names(row["customer"] for row in rows)
    named = ([names[row["customer"]], *(row[name] for name in SCORE), row["consent"] != 0] for row in rows)
    return Table(["customer", *SCORE, "may_contact"], sorted(named))


def alerts(vault: Vault, account: str) -> Table:
    with vault.transaction(writes=False):
        rows = vault.all(_ALERTS, account)
        names = vault.names(row["customer"] for row in rows)
    listed = [
        [id, names[pseudonym], date_of(day), state, stopped, again and date_of(again), lapse]
        for id, pseudonym, day, state, stopped, again, lapse in rows
    ]
    return Table(["id", "customer", "as_of", "state", "stopped", "ordered_again", "lapse"], listed)
