"""A customer's rights: to see what is held about them, and to have it erased."""

import json
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pricing.errors import InputError
from pricing.inputs.days import date_of
from pricing.risk.config import customer_key
from pricing.service import alerts
from pricing.service.files import UnavailableError, replace_privately
from pricing.service.store import AMONG, SCORE, STATES, time_of
from pricing.service.vault import Vault

PERSONAL_TABLES = ("orders", "scores", "alerts", "customers", "identities")


def export(vault: Vault, account: str, customer: str) -> dict[str, Any]:
    customer = customer_key(customer)
    with vault.transaction(writes=False):
        [(pseudonym, erased_at)] = vault.aliases([(account, customer)]).values()
        known = vault.all("SELECT consent, consent_at FROM customers WHERE customer = ?", pseudonym)
        orders, scores, raised = (
            vault.all(f"SELECT * FROM {table} WHERE customer = ? ORDER BY {when}", pseudonym)
            for table, when in (("orders", "at"), ("scores", "as_of"), ("alerts", "day"))
        )
    consent, consent_at = known[0] if known else (None, None)
    return {
        "account": account,
        "customer": customer,
        "pseudonym": pseudonym if known else None,
        "erased_at": time_of(erased_at),
        "consent": None if consent is None else {"given": bool(consent), "at": time_of(consent_at)},
        "orders": [
            {
                "order_hash": order["code"],
                "date": date_of(order["day"]),
                "at": time_of(order["at"]),
                "state": STATES[order["state"]],
                "revision": order["revision"],
                "products": [
                    dict(zip(("product", "quantity", "amount"), line, strict=True))
                    for line in json.loads(order["lines"])
                ],
            }
            for order in orders
        ],
        "scores": [{name: row[name] for name in SCORE} for row in scores],
        "alerts": [{"id": row["id"], "state": row["state"], **json.loads(row["event"])} for row in raised],
    }


def erase(vault: Vault, account: str, ids: Iterable[str]) -> tuple[int, int]:
    """Returns how many the store held, and how many not. Those are marked too, as their orders may be on the way."""
    if not (customers := set(map(customer_key, ids)) - {""}):
        raise InputError("say whom to erase: give their ids, or a --file of them")
    with vault.transaction():
        aliases, now = vault.aliases((account, customer) for customer in customers), time.time()
        pseudonyms = [alias.pseudonym for alias in aliases.values()]
        held = vault.one(f"SELECT count(*) FROM customers WHERE customer {AMONG}", pseudonyms)
        for person, (pseudonym, erased_at) in aliases.items():
            # The sender's clock may be ahead of ours, and no order that we hold may count as new.
            latest = vault.one("SELECT max(at) FROM orders WHERE customer = ?", pseudonym)
            at = max(now, latest or 0, (erased_at or 0) + 0.001)
            vault.all("REPLACE INTO erased VALUES (?, ?)", vault.keys.mark(person), at)
        for table in PERSONAL_TABLES:
            vault.all(f"DELETE FROM {table} WHERE customer {AMONG}", pseudonyms)
        for folder in alerts.folders(vault):
            if (path := (folder / alerts.file_name(account)).resolve()).is_file():
                replace_privately(path, _lines_of_others(path, customers))
        vault.note(unscrubbed=now)
    try:
        scrub(vault)
    except UnavailableError as error:
        raise UnavailableError(f"the erasure is not finished; run it again once this is mended: {error}") from None
    return held, len(customers) - held


def _lines_of_others(path: Path, erased: set[str]) -> Iterator[bytes]:
    """A torn line cannot be shown to be someone else's, so it goes too."""
    with path.open("rb") as lines:
        for line in lines:
            with suppress(ValueError, LookupError, TypeError):
                if json.loads(line)["customer"] not in erased:
                    yield line


def scrub(vault: Vault) -> None:
    """Finish an erasure. Deleting overwrites a row, but not the copies that were left behind as pages were split."""
    if since := vault.fact("unscrubbed"):
        vault.all("VACUUM main")
        vault.all("VACUUM vault")
        vault.all("DELETE FROM facts WHERE name = 'unscrubbed' AND value = ?", since)
