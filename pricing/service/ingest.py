"""Messages into the store. The outcome is the same however often they come, and in whatever order."""

import time
from collections import Counter
from collections.abc import Sequence

from pricing.service.messages import Event
from pricing.service.store import PAID
from pricing.service.vault import Vault

STORED, REPEATED, ERASED = "orders new or changed", "repeats", "dropped as erased"
LATE_SECONDS = 2 * 86_400

_CUSTOMERS = "INSERT OR IGNORE INTO customers (customer, account, consent) VALUES {}"
_CONSENTS = """
INSERT INTO customers VALUES {} ON CONFLICT DO UPDATE SET consent = excluded.consent, consent_at = excluded.consent_at
WHERE consent_at IS NULL OR (excluded.consent_at, -excluded.consent) > (consent_at, -consent)
"""
_ORDERS = """
INSERT INTO orders VALUES {} ON CONFLICT (customer, code) DO UPDATE SET (serial, state, revision, day, at, lines)
= (excluded.serial, excluded.state, excluded.revision, excluded.day, excluded.at, excluded.lines)
WHERE (excluded.state, excluded.revision) > (state, revision)
"""
_ACCOUNTS = """
INSERT INTO accounts (account, newest_day, serial) VALUES {}
ON CONFLICT DO UPDATE SET newest_day = max(newest_day, excluded.newest_day), serial = excluded.serial
"""
_ADDED = f"SELECT count(*), coalesce(max(state = {PAID} AND at < ?), 0) FROM orders WHERE serial > ?"


def ingest(vault: Vault, events: Sequence[Event]) -> tuple[Counter[str], bool]:
    """Within the caller's transaction. Returns what became of the events, and whether they added to the past."""
    aliases = vault.aliases(event.person for event in events)
    serial = first = vault.one("SELECT max(serial) FROM accounts") or 0
    customers, names, consents, orders, newest, dropped = {}, {}, [], [], dict[str, int](), 0
    for person, code, state, revision, day, at, lines, consent, consent_at in events:
        pseudonym, erased_at = aliases[person]
        if erased_at is not None and at <= erased_at:
            dropped += 1
            continue
        account = person[0]
        # Someone who was erased may have refused marketing, and that went with them; so they return without consent.
        customers[pseudonym] = (pseudonym, account, None if erased_at is None else False)
        newest.setdefault(account, 0)
        if consent is not None:
            consents.append((pseudonym, account, consent, consent_at))
        if code is not None:
            serial += 1
            orders.append((serial, pseudonym, vault.keys.order(pseudonym, code), state, revision, day, at, lines))
            if state == PAID:
                names[pseudonym], newest[account] = person[1], max(newest[account], day)
    vault.insert(_ACCOUNTS, [(account, day, serial) for account, day in newest.items()])
    vault.insert(_CUSTOMERS, list(customers.values()))
    vault.insert(_CONSENTS, consents)
    vault.insert(_ORDERS, orders)
    vault.remember(names)
    [(stored, is_backfill)] = vault.all(_ADDED, time.time() - LATE_SECONDS, first)
    return Counter({STORED: stored, REPEATED: len(orders) - stored, ERASED: dropped}), bool(is_backfill)
