"""Orders, scores and alerts under pseudonyms, in SQLite. Nothing here needs the key or knows who anyone is.

The journal is a rollback journal, not a write-ahead log. It makes one commit cover the identity file too, and it
keeps no old pages once that commit is done.
"""

import json
import os
import sqlite3
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Any, Self

from pricing.errors import InputError, unknown
from pricing.risk.config import ChurnConfig
from pricing.service.config import ServiceConfig
from pricing.service.files import UnavailableError
from pricing.service.schema import FORMAT, MIGRATIONS
from pricing.tables.config import TableSource

LOCK_SECONDS = 900
ROWS_A_CALL = 1000
DEAD = "dead letters: "  # starts the name of each reason's count
AMONG = "IN (SELECT value FROM json_each(?))"
# A batch needs room to grow the store by, and for a journal of the pages that it changes.
GROWTH_BYTES, JOURNAL_BYTES = 8 * 2**20, 120 * 2**20


def time_of(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class Settings:
    """The config's two sections that the service reads, and the folder that their paths start from."""

    service: ServiceConfig
    churn: ChurnConfig
    folder: Path
    config_file: Path

    def named_files(self) -> list[Path]:
        """The config, and those of the files that these sections name which exist."""
        files = [self.config_file, self.folder / (self.service.broker.ca_file or "")]
        for pattern in self.churn.orders.patterns if self.churn.orders else ():
            with suppress(InputError):  # An export may have been cleared away since it was loaded.
                files += TableSource.of(pattern).files(self.folder)
        return [path for path in files if path.is_file()]

    @property
    def orders_file(self) -> Path:
        return self.folder / self.service.store / "orders.sqlite"


class Store:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.path = settings, settings.orders_file
        if not self.path.is_file():
            raise InputError(f"{self.path.parent}: there is no store here; make one with `pricing service init`")
        with self.explained():
            self.db = sqlite3.connect(self.path, timeout=LOCK_SECONDS, isolation_level=None, cached_statements=32)
            try:
                self._open()
            except BaseException:
                self.db.close()
                raise

    def _open(self) -> None:
        self.db.row_factory = sqlite3.Row
        if (found := self.one("PRAGMA user_version")) not in (*MIGRATIONS, FORMAT):
            remedy = "upgrade subscription-pricing to read it" if found > FORMAT else "it is not a store"
            raise InputError(f"{self.path}: has format {found}, and this version reads format {FORMAT}; {remedy}")
        if (zone := self.fact("time_zone")) != self.settings.churn.time_zone:
            raise InputError(
                f"{self.path}: its days are cut in {zone}; set churn.time_zone to that, or make a new store"
            )
        self._tune("main")
        if found != FORMAT:
            self._migrate()

    def _migrate(self) -> None:
        """All or nothing. The format is read again under the lock, as another process may have come first."""
        with self.transaction():
            for format in range(self.one("PRAGMA user_version"), FORMAT):
                for statement in MIGRATIONS[format]:
                    self.db.execute(statement)
            self.db.execute(f"PRAGMA user_version = {FORMAT}")

    def _tune(self, database: str) -> None:
        # EXTRA, since a commit is the journal's deletion, which FULL does not wait for. macOS needs fullfsync.
        for pragma in ("synchronous = EXTRA", "fullfsync = ON", "secure_delete = ON", "cache_size = -16000"):
            self.db.execute(f"PRAGMA {database}.{pragma}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.DatabaseError as error:
            if isinstance(error, sqlite3.OperationalError):
                raise UnavailableError(f"{self.path.parent}: {error}; check the disk's space and permissions") from None
            if type(error) is sqlite3.DatabaseError:
                raise InputError(f"{self.path.parent}: {error}; restore the store from a backup") from None
            raise

    @contextmanager
    def transaction(self, writes: bool = True) -> Iterator[None]:
        """All or nothing. One that writes shuts out every other writer, so it also guards the alert files."""
        with self.explained():
            self.db.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            with self.db:
                yield

    def check_ready(self) -> None:
        """Raise unless the store is sound, and its disk can take a batch of orders."""
        try:
            with tempfile.TemporaryFile(dir=self.path.parent) as trial:
                trial.write(bytes(GROWTH_BYTES + min(self.path.stat().st_size, JOURNAL_BYTES)))
                os.fsync(trial)
        except OSError as error:
            raise UnavailableError(f"{self.path.parent}: has no room for more orders ({error.strerror})") from None
        if self.one("PRAGMA quick_check") != "ok":
            raise InputError(f"{self.path.parent}: is damaged; restore the store from a backup")

    def all(self, query: str, *values: Any) -> list[sqlite3.Row]:
        """A list among the values is for `AMONG`."""
        with self.explained():
            return self.db.execute(query, [json.dumps(x) if isinstance(x, list) else x for x in values]).fetchall()

    def column(self, query: str, *values: Any) -> list[Any]:
        return [row[0] for row in self.all(query, *values)]

    def pairs(self, query: str, *values: Any) -> dict[Any, Any]:
        return {row[0]: row[1] for row in self.all(query, *values)}

    def one(self, query: str, *values: Any) -> Any:
        return next(iter(self.column(query, *values)), None)

    def each(self, statement: str, rows: Iterable[Any]) -> int:
        """Returns how many rows changed."""
        return self.db.executemany(statement, rows).rowcount

    def insert(self, statement: str, rows: Sequence[Sequence[Any]]) -> None:
        """As `each`, for a statement with `VALUES {}`. Many rows to a call leave other threads free to run."""
        for start in range(0, len(rows), ROWS_A_CALL):
            some = rows[start : start + ROWS_A_CALL]
            places = ", ".join([f"(?{', ?' * (len(some[0]) - 1)})"] * len(some))
            self.db.execute(statement.format(places), list(chain.from_iterable(some)))

    def fact(self, name: str) -> Any:
        return self.one("SELECT value FROM facts WHERE name = ?", name)

    def note(self, **facts: Any) -> None:
        self.each("REPLACE INTO facts VALUES (?, ?)", facts.items())

    def add_counts(self, counts: Mapping[str, int]) -> None:
        added = ((name, count) for name, count in counts.items() if count)
        self.each("INSERT INTO counts VALUES (?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count", added)

    def is_behind(self) -> bool:
        """Whether the consumer is still catching up. Its word lapses, in case it has stopped."""
        return time.time() - (self.fact("behind_at") or 0) < LOCK_SECONDS

    def accounts(self) -> list[str]:
        return self.column("SELECT account FROM accounts ORDER BY 1")

    def lacking_rates(self, account: str) -> list[str]:
        """The currencies of the account's orders that need a rate before their amounts can be added."""
        currencies = self.column("SELECT currency FROM currencies WHERE account = ?", account)
        return self.settings.churn.lacking_rates(currencies)

    def account(self, name: str | None) -> str:
        """The account that a command means. It may go unsaid only where there is just one."""
        known = self.accounts()
        if not known:
            raise InputError(f"{self.path.parent}: holds no orders yet; see `pricing service load`")
        if name is None and len(known) > 1:
            raise InputError("the store has several accounts; say which with --account")
        if name is not None and name not in known:
            raise InputError(unknown("account", name, known))
        return name or known[0]
