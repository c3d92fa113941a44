"""The store together with its key and its identity file: what it takes to go between people and pseudonyms."""

import secrets
import sqlite3
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from pricing.errors import InputError
from pricing.service import schema
from pricing.service.files import replace_privately
from pricing.service.keys import Keys, Person, create_key
from pricing.service.store import AMONG, Settings, Store

IDENTITIES = "identities.sqlite"


class Alias(NamedTuple):
    pseudonym: str
    erased_at: float | None


def key_file(settings: Settings) -> Path:
    path = settings.folder / settings.service.key_file
    if path.resolve().is_relative_to(settings.orders_file.parent.resolve()):
        raise InputError(f"{path}: the key must lie outside the store's folder; set service.key_file or service.store")
    return path


def create(settings: Settings) -> None:
    """Make an empty store, and a key unless there is one. Nothing else ever makes either."""
    orders, key = settings.orders_file, key_file(settings)
    identities = orders.with_name(IDENTITIES)
    if orders.exists() or identities.exists():
        raise InputError(f"{orders.parent}: already holds a store, and nothing is overwritten")
    if not key.exists():
        create_key(key)
    facts = {"store": secrets.token_hex(8), "key": Keys(key).check, "time_zone": settings.churn.time_zone}
    replace_privately(identities, [_database(schema.IDENTITIES_FILE, facts)])
    replace_privately(orders, [_database(schema.ORDERS_FILE, facts)])


def _database(tables: str, facts: Mapping[str, Any]) -> bytes:
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        db.executescript(tables)
        db.executemany("INSERT INTO facts VALUES (?, ?)", facts.items())
        return db.serialize()


class Vault(Store):
    def _open(self) -> None:
        super()._open()
        key, identities = key_file(self.settings), self.path.with_name(IDENTITIES)
        self.keys = Keys(key)
        if self.keys.check != self.fact("key"):
            raise InputError(f"{key}: is not the key that this store was made with; put back that one")
        if not identities.is_file():
            raise InputError(f"{identities}: is missing; restore it, together with {self.path.name}")
        self.db.execute("ATTACH ? AS vault", [str(identities)])
        if self.one("SELECT value FROM vault.facts WHERE name = 'store'") != self.fact("store"):
            raise InputError(f"{identities}: belongs to another store; restore it, together with {self.path.name}")
        self._tune("vault")

    def check_ready(self) -> None:
        super().check_ready()
        with self.transaction():
            self.all("REPLACE INTO vault.facts SELECT * FROM vault.facts")  # The identity file must be writable too.

    def aliases(self, people: Iterable[Person]) -> dict[Person, Alias]:
        marks = {person: self.keys.mark(person) for person in set(people)}
        erased = self.pairs(f"SELECT mark, at FROM erased WHERE mark {AMONG}", [*marks.values()])
        return {
            person: Alias(self.keys.pseudonym(person, at := erased.get(mark)), at) for person, mark in marks.items()
        }

    def remember(self, names: Mapping[str, str]) -> None:
        """Keep the real id of each pseudonym."""
        new = self.column(
            "SELECT value FROM json_each(?) WHERE value NOT IN (SELECT customer FROM identities)", sorted(names)
        )
        sealed = [(pseudonym, self.keys.seal(pseudonym, names[pseudonym].encode())) for pseudonym in new]
        self.insert("INSERT INTO identities VALUES {}", sealed)

    def names(self, pseudonyms: Iterable[str]) -> dict[str, str]:
        wanted = set(pseudonyms)
        rows = self.all(f"SELECT customer, sealed FROM identities WHERE customer {AMONG}", list(wanted))
        if len(rows) < len(wanted):
            raise InputError(f"{self.path.parent}: {IDENTITIES} is older than {self.path.name}; restore both together")
        return {pseudonym: self.keys.unseal(pseudonym, sealed).decode() for pseudonym, sealed in rows}
