"""Messages that cannot be used, on their way to the dead-letter queue.

They are committed to the store with the orders of their batch, and forwarded from there. So the batch can be
acknowledged whatever the state of that queue, and neither the orders nor the dead letters are lost.
"""

import json
from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

from pricing.service.broker import PATIENCE, Letter, connected
from pricing.service.keys import Person
from pricing.service.store import AMONG
from pricing.service.vault import Vault

AT_A_TIME = 200
_CONTEXT = "dead letter"


class DeadLetter(NamedTuple):
    body: bytes
    routing_key: str
    reason: str
    person: Person | None  # whom it is about, if that much can be read


def keep(vault: Vault, letters: Sequence[DeadLetter]) -> None:
    """Add to those that wait, encrypted, within the caller's transaction."""
    aliases = vault.aliases(letter.person for letter in letters if letter.person)
    rows = (
        (aliases[person].pseudonym if person else None, reason, _sealed(vault, key, body))
        for body, key, reason, person in letters
    )
    vault.each("INSERT INTO dead_letters (customer, reason, sealed) VALUES (?, ?, ?)", rows)


def _sealed(vault: Vault, routing_key: str, body: bytes) -> bytes:
    return vault.keys.seal(_CONTEXT, json.dumps(routing_key).encode() + b"\n" + body)


def unsealed(vault: Vault, sealed: bytes) -> tuple[str, bytes]:
    """A waiting dead letter's routing key and body."""
    routing_key, _, body = vault.keys.unseal(_CONTEXT, sealed).partition(b"\n")
    return json.loads(routing_key), body


def forward(vault: Vault, patience: float = PATIENCE) -> int:
    """Publish those that wait, on a connection of their own, and return how many.

    Raises:
        UnavailableError: if the broker refuses one, or confirms none for `patience` seconds. The rest wait on.
    """
    if not vault.one("SELECT 1 FROM dead_letters LIMIT 1"):
        return 0
    forwarded = 0
    with connected(vault.settings, patience) as broker:
        broker.declare_dead_letters()
        while waiting := vault.all(f"SELECT serial, reason, sealed FROM dead_letters ORDER BY 1 LIMIT {AT_A_TIME}"):
            letters = [_letter(vault, broker.dead_letters, row["reason"], row["sealed"]) for row in waiting]
            taken: list[int] = []
            try:
                forwarded += broker.publish(letters, taken.append)
            finally:
                with vault.transaction():
                    vault.all(f"DELETE FROM dead_letters WHERE serial {AMONG}", [waiting[n]["serial"] for n in taken])
    return forwarded


def _letter(vault: Vault, queue: str, reason: str, sealed: bytes) -> Letter:
    routing_key, body = unsealed(vault, sealed)
    return Letter("", queue, body, sha256(body).hexdigest(), {"reason": reason, "routing_key": routing_key})
