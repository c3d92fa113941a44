"""Alerts. The scorer leaves them in an outbox under pseudonyms; the sender, who has the key, names them and delivers.

An alert is marked as sent only after it is delivered, so a crash repeats it, under the same id, and never loses it.
"""

import json
import os
from collections import Counter
from collections.abc import Mapping
from hashlib import sha256
from typing import TYPE_CHECKING, Any

from pricing.inputs.days import date_of
from pricing.service import alert_files
from pricing.service.broker import Letter, connected
from pricing.service.files import UnavailableError
from pricing.service.messages import routing_key
from pricing.service.store import AMONG, Store
from pricing.service.vault import Vault

if TYPE_CHECKING:
    import pandas as pd

AT_A_TIME = 1000
FRESH_DAYS = 7  # Someone first scored this soon after an order is no part of the backlog.

# A silence is alerted on once, as the id is its own. Later orders mean that `day` is in the past, and all is well.
_RAISE = """
INSERT INTO alerts SELECT :id, customer, :day, :event, :state FROM customers
WHERE customer = :customer AND consent IS NOT 0
AND NOT EXISTS (SELECT 1 FROM alerts WHERE customer = :customer AND day > :day - :cooldown AND state != 'held')
AND NOT EXISTS (SELECT 1 FROM purchases WHERE customer = :customer AND day > :day)
ON CONFLICT DO UPDATE SET day = :day, event = :event, state = :state WHERE state = 'held' AND :releasing
"""
_WATCHED = f"SELECT DISTINCT customer FROM scores WHERE customer {AMONG} AND as_of < ? AND lapse NOTNULL"
_WITHDRAW = """
UPDATE alerts SET state = 'withdrawn'
WHERE state = 'waiting' AND (SELECT consent FROM customers WHERE customer = alerts.customer) = 0
"""
_WAITING = "FROM alerts CROSS JOIN customers USING (customer) WHERE state = 'waiting'"
_SENT = f"UPDATE alerts SET state = 'sent' WHERE id {AMONG}"


def threshold(store: Store) -> float:
    stated = store.settings.service.alerts.threshold
    return store.settings.churn.bands.moderate if stated is None else stated


def over_threshold(store: Store, scores: "pd.DataFrame", day: int) -> set[str]:
    """The customers, of those who index `scores`, who would be out of the band `low` if it ended at the threshold."""
    from pricing.risk.scores import band_of

    edge = threshold(store)
    if scores.empty or not edge:
        return set(scores.index)
    bands = store.settings.churn.bands.model_copy(update={"moderate": edge, "high": 1, "lost": 1})
    silence = day - scores["last_order"].to_numpy("datetime64[D]").astype(int)
    chances = {name: scores[name].to_numpy() for name in ("lapse", "lapse_days")}
    return set(scores.index[band_of(chances, silence, bands) > 0])


def raise_alerts(store: Store, day: int, scores: Mapping[str, Mapping[str, Any]]) -> Counter[str]:
    """On these customers, within the transaction that keeps their scores. Returns the number in each state."""
    config, raised = store.settings.service.alerts, Counter[str]()
    watched, releasing = set(store.column(_WATCHED, [*scores], str(date_of(day)))), config.backlog == "send"
    fresh_from = str(date_of(day - FRESH_DAYS))
    for customer, score in scores.items():
        state = "holdout" if int(customer[:8], 16) / 16**8 < config.holdout else "waiting"
        # The holdout's backlog is held too, or the two groups would not be alike.
        if not (releasing or customer in watched or score["last_order"] >= fresh_from):
            state = "held"
        row = {
            "id": sha256(f"{customer} {score['last_order']}".encode()).hexdigest()[:32],
            "customer": customer,
            "day": day,
            "event": json.dumps({"threshold": threshold(store), **score}),
            "state": state,
            "cooldown": config.cooldown_days,
            "releasing": releasing,
        }
        raised[state] += store.each(_RAISE, [row])
    return raised


def send(vault: Vault) -> int:
    """Send everything that is waiting, and return how many. Trouble with one account's outlet holds up no other."""
    deliver = _to_broker if vault.settings.service.alerts.to == "broker" else _to_file
    sent, troubles = 0, []
    for account in vault.column(f"SELECT DISTINCT account {_WAITING}"):
        try:
            sent += deliver(vault, account)
        except UnavailableError as error:
            troubles.append(f"alerts of account {account!r}: {error}")
    if troubles:
        raise UnavailableError("\n".join(troubles))
    return sent


def _to_file(vault: Vault, account: str) -> int:
    """The lock is held while writing, so no erasure or withdrawal of consent can follow the check unseen."""
    folder, sent = alert_files.folder(vault), 0
    with vault.transaction():
        place = os.path.relpath(folder.resolve(), vault.path.parent.resolve())
        vault.all("INSERT OR IGNORE INTO alert_folders VALUES (?)", place)
    while True:
        with vault.transaction():
            if not (bodies := _next_bodies(vault, account)):
                return sent
            alert_files.append(alert_files.path_of(folder, account), bodies.values())
            vault.all(_SENT, list(bodies))
        sent += len(bodies)


def _to_broker(vault: Vault, account: str) -> int:
    """The lock is not held while publishing, since a blocked broker would then stop ingest."""
    key, sent = routing_key(account), 0
    with connected(vault.settings) as broker:
        broker.declare_alerts(key)
        while True:
            with vault.transaction():
                bodies = _next_bodies(vault, account)
            if not bodies:
                return sent
            ids, taken = list(bodies), list[int]()
            try:
                sent += broker.publish((Letter(broker.config.alerts, key, bodies[id], id) for id in ids), taken.append)
            finally:
                with vault.transaction():
                    vault.all(_SENT, [ids[place] for place in taken])


def _next_bodies(vault: Vault, account: str) -> dict[str, bytes]:
    """Some of the alerts that wait, by id, once consent has been checked again."""
    vault.all(_WITHDRAW)
    waiting = vault.all(f"SELECT id, customer, event {_WAITING} AND account = ? LIMIT {AT_A_TIME}", account)
    names = vault.names(row["customer"] for row in waiting)
    return {
        id: json.dumps({"id": id, "account": account, "customer": names[pseudonym], **json.loads(event)}).encode()
        for id, pseudonym, event in waiting
    }
