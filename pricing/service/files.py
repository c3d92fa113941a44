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


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.new")


def replace_privately(path: Path, pieces: Iterable[bytes]) -> None:
    if path.exists() and not path.is_file():
        raise InputError(f"{path}: is not a plain file; choose another name")
    draft = draft_of(path)
    try:
        with private(draft, "wb") as file:
            file.writelines(pieces)
        draft.replace(path)
        _sync_folder(path)
    finally:
        if draft.is_file():
            draft.unlink()


def append_lines(path: Path, lines: Iterable[bytes]) -> None:
    """Half a line, left by a crash or a full disk, is removed first."""
    with private(path, "a+b") as file:
        end = file.seek(0, os.SEEK_END)
        while end and os.pread(file.fileno(), 1, end - 1) != b"\n":
            end -= 1
        file.truncate(end)
        file.writelines(line + b"\n" for line in lines)
