"""A customer's rights: to see what is held about them, and to have it erased."""

import csv
import io
import json
import time
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pricing.errors import InputError
from pricing.inputs.days import date_of
from pricing.inputs.text import read_text
from pricing.risk.config import customer_key
from pricing.service import alert_files, dead_letters
from pricing.service.files import UnavailableError
from pricing.service.schema import SCORE, STATES
from pricing.service.store import AMONG, time_of
from pricing.service.vault import Vault
from pricing.tables.fields import loosely

PERSONAL_TABLES = ("orders", "scores", "alerts", "dead_letters", "customers", "identities")
ID_HEADERS = ("customer", "customerid", "id", "email", "customeremail", "emailaddress")
_HELD = f"SELECT customer FROM customers WHERE customer {AMONG} UNION SELECT customer FROM dead_letters"
# The sender's clock may be ahead of ours, and no message that we hold may count as new after an erasure.
_LATEST = """
SELECT max(at) FROM (
    SELECT at FROM orders WHERE customer = ?1 UNION ALL SELECT ahead_until FROM customers WHERE customer = ?1
)
"""


class Erasure(NamedTuple):
    erased: int
    erased_before: int
    unknown: list[str]  # the ids under which nothing is held, and nobody was ever erased


def export(vault: Vault, account: str, customer: str) -> dict[str, Any]:
    """Everything that is held about one customer."""
    customer = customer_key(customer)
    with vault.transaction(writes=False):
        [(pseudonym, erased_at)] = vault.aliases([(account, customer)]).values()
        known = vault.all("SELECT consent, consent_at FROM customers WHERE customer = ?", pseudonym)
        orders, scores, raised, dead = (
            vault.all(f"SELECT * FROM {table} WHERE customer = ? ORDER BY {when}", pseudonym)
            for table, when in (("orders", "at"), ("scores", "as_of"), ("alerts", "day"), ("dead_letters", "serial"))
        )
    consent, consent_at = known[0] if known else (None, None)
    return {
        "account": account,
        "customer": customer,
        "pseudonym": pseudonym if known else None,
        "erased_at": time_of(erased_at),
        "consent": None if consent is None else {"given": bool(consent), "at": time_of(consent_at or None)},
        "orders": [
            {
                "order_hash": order["code"],
                "date": date_of(order["day"]),
                "at": time_of(order["at"]),
                "state": STATES[order["state"]],
                "revision": order["revision"],
                "products": _lines(order["lines"]),
                **({"currency": order["currency"]} if order["currency"] else {}),
                **({"returns": _lines(order["returns"])} if order["returns"] else {}),
            }
            for order in orders
        ],
        "scores": [{name: row[name] for name in SCORE} for row in scores],
        "alerts": [{"id": row["id"], "state": row["state"], **json.loads(row["event"])} for row in raised],
        "dead_letters": [dead_letters.unsealed(vault, row["sealed"])[1].decode(errors="replace") for row in dead],
    }


def _lines(stored: str) -> list[dict[str, Any]]:
    return [dict(zip(("product", "quantity", "amount"), line, strict=True)) for line in json.loads(stored)]


def read_ids(path: Path, header: str | None = None) -> list[str]:
    """The ids in a file with one to a line, quoted or not; or in a CSV file's column of customers.

    That column is the one under `header`, or else under the first of `ID_HEADERS` that the file has. The reader of
    exports is not used, as it passes over what looks like a title or a footer, and here no line may be passed over.
    """
    text = read_text(path)
    for name, delimiter in product((loosely(header), *ID_HEADERS) if header else ID_HEADERS, ",;\t"):
        rows = _rows(text, delimiter, path)
        if name in (first := [loosely(cell) for cell in next(rows, [])]):
            column = first.index(name)
            return [row[column] if len(first) > 1 and column < len(row) else delimiter.join(row) for row in rows]
    return [",".join(row) for row in _rows(text, ",", path)]


def _rows(text: str, delimiter: str, path: Path) -> Iterator[list[str]]:
    try:
        yield from (row for row in csv.reader(io.StringIO(text, None), delimiter=delimiter) if "".join(row).strip())
    except csv.Error as error:
        raise InputError(f"{path}: should have one id to a line ({error})") from None


def erase(vault: Vault, account: str, ids: Iterable[str], mark_unknown: bool = False) -> Erasure:
    """Remove customers from the store and the alert files, and mark them so that their old orders are not taken again.

    Ids under which nothing is held are marked only with `mark_unknown`: they are more often mistakes than customers
    whose orders are still on the way.
    """
    if not (customers := set(map(customer_key, ids)) - {""}):
        raise InputError("say whom to erase: give their ids, or a --file of them")
    with vault.transaction():
        aliases, now = vault.aliases((account, customer) for customer in customers), time.time()
        pseudonyms = [alias.pseudonym for alias in aliases.values()]
        held = set(vault.column(_HELD, pseudonyms)).intersection(pseudonyms)
        unknown = []
        for person, (pseudonym, erased_at) in aliases.items():
            if pseudonym not in held and erased_at is None:
                unknown.append(person[1])
                if not mark_unknown:
                    continue
            at = max(now, vault.one(_LATEST, pseudonym) or 0, (erased_at or 0) + 0.001)
            vault.all("REPLACE INTO erased VALUES (?, ?)", vault.keys.mark(person), at)
        for table in PERSONAL_TABLES:
            vault.all(f"DELETE FROM {table} WHERE customer {AMONG}", pseudonyms)
        for folder in alert_files.folders(vault):
            alert_files.remove(alert_files.path_of(folder, account), customers)
        if held:
            vault.note(unscrubbed=now)
    try:
        scrub(vault)
    except UnavailableError as error:
        raise UnavailableError(f"the erasure is not finished; run it again once this is mended: {error}") from None
    return Erasure(len(held), len(customers) - len(held) - len(unknown), sorted(unknown))


def scrub(vault: Vault) -> None:
    """Finish an erasure. Deleting overwrites a row, but not the copies that were left behind as pages were split."""
    if since := vault.fact("unscrubbed"):
        vault.all("VACUUM main")
        vault.all("VACUUM vault")
        vault.all("DELETE FROM facts WHERE name = 'unscrubbed' AND value = ?", since)
