"""Messages into the store. The outcome is the same however often they come, and in whatever order."""

import time
from collections import Counter
from collections.abc import Sequence

from pricing.inputs.days import DAY
from pricing.risk.config import PAID
from pricing.service.messages import Event
from pricing.service.schema import NO_LINES
from pricing.service.vault import Vault

STORED, REPEATED, ERASED = "orders new or changed", "repeats", "dropped as erased"
OUTRANKED = "orders left as they were (the store has a later or fuller version)"
LATE_SECONDS = 2 * DAY

_CUSTOMERS = "INSERT OR IGNORE INTO customers (customer, account, consent) VALUES {}"
# The latest answer stands, and a refusal wins a tie. A yes that came before its time gains nothing by a repeat.
_CONSENTS = """
INSERT INTO customers (customer, account, consent, consent_at) VALUES {}
ON CONFLICT DO UPDATE SET consent = excluded.consent, consent_at = excluded.consent_at
WHERE consent_at IS NULL OR (
    (excluded.consent_at, -excluded.consent) > (consent_at, -consent)
    AND NOT (excluded.consent AND excluded.consent_at <= coalesce(ahead_until, 0))
)
"""
_AHEAD = "UPDATE customers SET ahead_until = max(coalesce(ahead_until, 0), ?) WHERE customer = ?"
# Versions of an order rank by state, then revision, then the time of update. One with no amounts wipes out none.
_ORDERS = """
INSERT INTO orders VALUES {} ON CONFLICT (customer, code) DO UPDATE SET
    serial = iif(
        (excluded.state, excluded.revision, excluded.at, excluded.lines, excluded.returns, excluded.currency)
            IS (state, revision, at, lines, returns, currency),
        serial,
        excluded.serial
    ),
    state = excluded.state, revision = excluded.revision, day = excluded.day, at = excluded.at,
    lines = excluded.lines, updated = excluded.updated, returns = excluded.returns, currency = excluded.currency
WHERE (excluded.state, excluded.revision) > (state, revision) OR (
    excluded.updated AND (excluded.state, excluded.revision, excluded.updated) >= (state, revision, updated)
    AND NOT (json_type(excluded.lines, '$[0][2]') IS 'null' AND json_extract(lines, '$[0][2]') NOTNULL)
)
"""
_OUTRANKED = """
SELECT count(*) FROM json_each(?) AS given CROSS JOIN orders
ON (customer, code) = (json_extract(given.value, '$[0]'), json_extract(given.value, '$[1]'))
WHERE lines != json_extract(given.value, '$[2]') AND serial <= ?
"""
_ACCOUNTS = "INSERT INTO accounts (account, serial) VALUES {} ON CONFLICT DO UPDATE SET serial = excluded.serial"
_ADDED = f"SELECT count(*), coalesce(max(state = {PAID} AND at < ?), 0) FROM orders WHERE serial > ?"


def ingest(vault: Vault, events: Sequence[Event]) -> tuple[Counter[str], bool]:
    """Store events, within the caller's transaction.

    Returns:
        How many came to each end, and whether any added to the past, which is a sign that more history is on its way.
    """
    aliases = vault.aliases(event.person for event in events)
    serial = first = vault.one("SELECT max(serial) FROM accounts") or 0
    customers, names, consents, ahead, orders, corrections, dropped = {}, {}, [], [], [], [], 0
    currencies = set()
    for event in events:
        person, at, code, state, revision, updated, day, lines, returns, currency, original, consent, consent_at = event
        pseudonym, erased_at = aliases[person]
        if erased_at is not None and at <= erased_at:
            dropped += 1
            continue
        account = person[0]
        # Someone who was erased may have refused marketing, and that went with them; so they return without consent.
        customers[pseudonym] = (pseudonym, account, None if erased_at is None else False)
        if consent is not None:
            consents.append((pseudonym, account, consent, consent_at))
            if consent and consent_at != at:
                ahead.append((at, pseudonym))
        if code is not None:
            serial += 1
            hashed = vault.keys.order(pseudonym, code)
            of_order = original and vault.keys.order(pseudonym, original)
            orders.append(
                (serial, pseudonym, hashed, state, revision, day, at, lines, updated, returns, currency, of_order)
            )
            if currency:
                currencies.add((account, currency))
            if updated:
                corrections.append((pseudonym, hashed, lines))
            if lines != NO_LINES:
                names[pseudonym] = person[1]
    vault.insert(_ACCOUNTS, [(account, serial) for account in {row[1] for row in customers.values()}])
    vault.insert(_CUSTOMERS, sorted(customers.values()))  # in the table's own order, which is quicker
    vault.insert(_CONSENTS, consents)
    vault.each(_AHEAD, ahead)
    vault.insert(_ORDERS, orders)
    vault.each("INSERT OR IGNORE INTO currencies VALUES (?, ?)", currencies)
    vault.remember(names)
    [(stored, is_backfill)] = vault.all(_ADDED, time.time() - LATE_SECONDS, first)
    outranked = vault.one(_OUTRANKED, corrections, first) if stored < len(orders) else 0
    repeated = len(orders) - stored - outranked
    return Counter({STORED: stored, REPEATED: repeated, OUTRANKED: outranked, ERASED: dropped}), bool(is_backfill)
