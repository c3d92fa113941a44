"""Each account's file of alerts, one line of JSON for each. Lines that are not alerts are the user's, and are kept."""

import json
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import IO

from pricing.service.files import UnavailableError, private, replace_privately
from pricing.service.messages import routing_key
from pricing.service.store import Store

_OPENING = b'{"id": '  # of every alert


def path_of(folder: Path, account: str) -> Path:
    return folder / f"{routing_key(account)}.jsonl"


def folder(store: Store) -> Path:
    return store.settings.folder / store.settings.service.alerts.folder


def folders(store: Store) -> set[Path]:
    """Every folder that alerts have been written to, or will be."""
    earlier = (store.path.parent / path for path in store.column("SELECT path FROM alert_folders"))
    return {each.resolve() for each in (folder(store), *earlier)}


def append(path: Path, alerts: Iterable[bytes]) -> None:
    """Add alerts, in place of any half alert at the end. A file that never held alerts is refused."""
    if path.is_file() and not _is_ours(path):
        raise UnavailableError(f"{path}: is not a file of alerts; move it, or set service.alerts.folder")
    with private(path, "a+b") as file:
        unfinished = _unfinished_line(file)
        if _is_torn(unfinished):
            file.truncate(file.seek(0, os.SEEK_END) - len(unfinished))
        elif unfinished:
            file.write(b"\n")
        file.writelines(alert + b"\n" for alert in alerts)


def remove(path: Path, customers: Collection[str]) -> None:
    """Take out the alerts on these customers, and any half alert, which cannot be shown to be on someone else."""

    def goes(line: bytes) -> bool:
        return _customer_of(line) in customers or _is_torn(line)

    if not path.is_file():
        return
    try:
        with path.open("rb") as lines:
            if any(map(goes, lines)):
                lines.seek(0)
                replace_privately(path.resolve(), (line for line in lines if not goes(line)))
    except OSError as error:
        raise UnavailableError(f"{path}: cannot be rewritten ({error.strerror}); nobody was erased") from None


def _is_ours(path: Path) -> bool:
    try:
        with path.open("rb") as lines:
            return not path.stat().st_size or any(_customer_of(line) or _is_torn(line) for line in lines)
    except OSError as error:
        raise UnavailableError(f"{path}: cannot be read ({error.strerror})") from None


def _customer_of(line: bytes) -> str | None:
    """None unless the line is an alert."""
    try:
        alert = json.loads(line)
        return str(alert["customer"]) if re.fullmatch("[0-9a-f]{32}", alert["id"]) and "risk" in alert else None
    except (ValueError, LookupError, TypeError):
        return None


def _is_torn(line: bytes) -> bool:
    """Whether it is the first part of an alert, which a crash or a full disk has left at the end of the file."""
    return bool(line) and _OPENING.startswith(line[: len(_OPENING)]) and not line.endswith((b"\n", b"}"))


def _unfinished_line(file: IO[bytes]) -> bytes:
    """What follows the last line break."""
    start = end = file.seek(0, os.SEEK_END)
    while start and os.pread(file.fileno(), 1, start - 1) != b"\n":
        start -= 1
    return os.pread(file.fileno(), end - start, start)
