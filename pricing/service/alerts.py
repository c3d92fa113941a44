"""Alerts. The scorer leaves them in an outbox under pseudonyms; the sender, who has the key, names them and delivers.

An alert is marked as sent only after it is delivered, so a crash repeats it, under the same id, and never loses it.
"""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from pricing.inputs.days import date_of
from pricing.service.broker import Letter, connected
from pricing.service.files import UnavailableError, append_lines
from pricing.service.messages import routing_key
from pricing.service.store import AMONG, Store
from pricing.service.vault import Vault

AT_A_TIME = 1000
FRESH_DAYS = 7  # Someone first scored this soon after an order is no part of the backlog.
Outlet = Callable[[dict[str, bytes]], object]  # takes alerts by id, and returns once they are safe

# A silence is alerted on once, as the id is its own. Later orders mean that `day` is in the past, and all is well.
_RAISE = """
INSERT INTO alerts SELECT :id, customer, :day, :event, :state FROM customers
WHERE customer = :customer AND consent IS NOT 0
AND NOT EXISTS (SELECT 1 FROM alerts WHERE customer = :customer AND day > :day - :cooldown AND state != 'held')
AND NOT EXISTS (SELECT 1 FROM purchases WHERE customer = :customer AND day > :day)
ON CONFLICT DO UPDATE SET day = :day, event = :event, state = :state WHERE state = 'held' AND :releasing
"""
_WATCHED = f"SELECT DISTINCT customer FROM scores WHERE customer {AMONG} AND as_of < ? AND band NOTNULL"
_WITHDRAW = """
UPDATE alerts SET state = 'withdrawn'
WHERE state = 'waiting' AND (SELECT consent FROM customers WHERE customer = alerts.customer) = 0
"""
_WAITING = "FROM alerts CROSS JOIN customers USING (customer) WHERE state = 'waiting'"


def raise_alerts(store: Store, day: int, scores: Mapping[str, Mapping[str, Any]]) -> Counter[str]:
    """Within the transaction that keeps the scores. Returns how many were raised in each state."""
    config, raised = store.settings.service.alerts, Counter[str]()
    over = [customer for customer, score in scores.items() if score["stopped"] >= config.threshold]
    watched, releasing = set(store.column(_WATCHED, over, str(date_of(day)))), config.backlog == "send"
    fresh_from = str(date_of(day - FRESH_DAYS))
    for customer in over:
        score = scores[customer]
        state = "holdout" if int(customer[:8], 16) / 16**8 < config.holdout else "waiting"
        # The holdout's backlog is held too, or the two groups would not be alike.
        if not (releasing or customer in watched or score["last_order"] >= fresh_from):
            state = "held"
        row = {
            "id": sha256(f"{customer} {score['last_order']}".encode()).hexdigest()[:32],
            "customer": customer,
            "day": day,
            "event": json.dumps({"threshold": config.threshold, **score}),
            "state": state,
            "cooldown": config.cooldown_days,
            "releasing": releasing,
        }
        raised[state] += store.each(_RAISE, [row])
    return raised


def file_name(account: str) -> str:
    return f"{routing_key(account)}.jsonl"


def folders(store: Store) -> set[Path]:
    """Every folder that alerts have been written to."""
    earlier = (store.path.parent / path for path in store.column("SELECT path FROM alert_folders"))
    return {folder.resolve() for folder in (_folder(store), *earlier)}


def _folder(store: Store) -> Path:
    return store.settings.folder / store.settings.service.alerts.folder


def send(vault: Vault) -> int:
    """Everything that is waiting; returns how many. Trouble with one account's outlet holds up no other."""
    sent, troubles = 0, []
    for account in vault.column(f"SELECT DISTINCT account {_WAITING}"):
        try:
            with _outlet(vault, account) as outlet:
                while count := _deliver(vault, account, outlet):
                    sent += count
        except UnavailableError as error:
            troubles.append(f"alerts of account {account!r}: {error}")
    if troubles:
        raise UnavailableError("\n".join(troubles))
    return sent


@contextmanager
def _outlet(vault: Vault, account: str) -> Iterator[Outlet]:
    if vault.settings.service.alerts.to == "broker":
        with connected(vault.settings) as broker:
            broker.declare_alerts(key := routing_key(account))
            yield lambda bodies: broker.publish(Letter(broker.config.alerts, key, bodies[id], id) for id in bodies)
    else:
        with vault.transaction():
            place = os.path.relpath(_folder(vault).resolve(), vault.path.parent.resolve())
            vault.all("INSERT OR IGNORE INTO alert_folders VALUES (?)", place)
        yield lambda bodies: append_lines(_folder(vault) / file_name(account), bodies.values())


def _deliver(vault: Vault, account: str, outlet: Outlet) -> int:
    """The lock is held throughout, so no erasure or withdrawal of consent can come between the check and the send."""
    with vault.transaction():
        vault.all(_WITHDRAW)
        waiting = vault.all(f"SELECT id, customer, event {_WAITING} AND account = ? LIMIT {AT_A_TIME}", account)
        names = vault.names(row["customer"] for row in waiting)
        bodies = {
            id: json.dumps({"id": id, "account": account, "customer": names[who], **json.loads(event)}).encode()
            for id, who, event in waiting
        }
        if bodies:
            outlet(bodies)
        vault.all(f"UPDATE alerts SET state = 'sent' WHERE id {AMONG}", list(bodies))
    return len(bodies)
