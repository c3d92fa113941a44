"""Files that their owner alone can read, and that are on the disk when a write returns."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pricing.errors import InputError


class UnavailableError(InputError):
    """The disk or the broker will not do its part just now. Nothing was lost, and trying again is safe."""


@contextmanager
def private(path: Path, mode: str) -> Iterator[IO[bytes]]:
    try:
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with open(path, mode, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            os.fchmod(file.fileno(), 0o600)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _sync_folder(path)
    except OSError as error:
        raise UnavailableError(f"{path}: cannot be written ({error.strerror})") from None


def _sync_folder(path: Path) -> None:
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def replace_privately(path: Path, pieces: Iterable[bytes]) -> None:
    """Whole or not at all. The draft's name is fixed, so that one left by a crash goes with the next write."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is not a plain file; choose another name")
    draft = path.with_name(f".{path.name}.pricing-draft")
    try:
        with private(draft, "wb") as file:
            file.writelines(pieces)
        draft.replace(path)
        _sync_folder(path)
    finally:
        if draft.is_file():
            draft.unlink()
