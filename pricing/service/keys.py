"""The secret key, and the pseudonyms, marks and ciphertexts that come from it."""

import os
import re
from hashlib import blake2b
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from pricing.errors import InputError
from pricing.service.files import replace_privately

NONCE = 12
Person = tuple[str, str]  # the account, and the customer's real id in it


def create_key(path: Path) -> None:
    replace_privately(path, [os.urandom(32).hex().encode(), b"\n"])


class Keys:
    """Each use has a key of its own, so that no value made for one can be linked to another."""

    def __init__(self, path: Path) -> None:
        try:
            text, mode = path.read_bytes().strip(), path.stat().st_mode
        except OSError as error:
            raise InputError(
                f"{path}: the key cannot be read ({error.strerror}); put back the store's key, or set service.key_file"
            ) from None
        if not re.fullmatch(b"[0-9a-f]{64}", text):
            raise InputError(f"{path}: is not a key, which is 64 hexadecimal digits; put back the store's key")
        if mode & 0o077:
            raise InputError(f"{path}: others can read the key; run: chmod 600 {path}")

        def derived(use: bytes) -> bytes:
            return blake2b(key=text, person=use, digest_size=32).digest()

        self.check = derived(b"check").hex()
        self._cipher = AESGCM(derived(b"identities"))
        self._pseudonyms, self._orders, self._marks = (
            blake2b(key=derived(use), digest_size=16) for use in (b"pseudonyms", b"orders", b"erasures")
        )

    def pseudonym(self, person: Person, erased_at: float | None) -> str:
        """Someone who comes back after an erasure gets a new one."""
        return _digest(self._pseudonyms, f"{erased_at}:{len(person[0])}:{person[0]}{person[1]}")

    def mark(self, person: Person) -> str:
        """What is kept of someone who was erased."""
        return _digest(self._marks, f"{len(person[0])}:{person[0]}{person[1]}")

    def order(self, pseudonym: str, code: str) -> str:
        """An order's number would identify its customer too."""
        return _digest(self._orders, pseudonym + code)[:16]

    def seal(self, context: str, content: bytes) -> bytes:
        """Encrypt, so that it opens only in the same context, such as under the same pseudonym."""
        nonce = os.urandom(NONCE)
        return nonce + self._cipher.encrypt(nonce, content, context.encode())

    def unseal(self, context: str, sealed: bytes) -> bytes:
        try:
            return self._cipher.decrypt(sealed[:NONCE], sealed[NONCE:], context.encode())
        except InvalidTag:
            raise InputError("what the store has encrypted is damaged; restore the store from a backup") from None


def _digest(keyed: blake2b, text: str) -> str:
    digest = keyed.copy()
    digest.update(text.encode())
    return digest.hexdigest()
