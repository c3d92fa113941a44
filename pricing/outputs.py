"""Writing a run's files whole or not at all, and leaving the folder's other files alone."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from pricing.errors import InputError

SUMMARY = "summary.json"


def write_files(folder: Path, files: Mapping[str, bytes], inputs: Iterable[Path] = (), replacing: bool = True) -> None:
    """Put `files` in place of the last run's. On any failure, Ctrl-C included, the folder is as it was."""
    earlier = _earlier_files(folder) if replacing else []
    used = {path.resolve() for path in inputs}
    for name in files:
        if (folder / name).is_dir():
            raise InputError(f"{folder / name} is a folder, where a result goes; choose another --out")
        if (folder / name).resolve() in used and name not in earlier:
            raise InputError(f"{folder / name} is an input of this run and would be overwritten; choose another --out")
    stale = [name for name in earlier if name not in files and (folder / name).resolve() not in used]
    new_folders = {parent for name in files for parent in (folder / name).parents if not parent.exists()}
    try:
        try:
            for new in sorted(new_folders):
                new.mkdir(exist_ok=True)
            _replace(folder, files, stale)
        finally:
            for emptied in sorted({*new_folders, *((folder / name).parent for name in stale)}, reverse=True):
                with suppress(OSError):
                    emptied.rmdir()
    except OSError as error:
        raise InputError(f"{folder}: cannot be written ({error.strerror}); nothing in it was changed") from None


def _replace(folder: Path, files: Mapping[str, bytes], stale: list[str]) -> None:
    staging = Path(tempfile.mkdtemp(prefix=".writing-", dir=folder))
    # The summary goes first and comes back last, so even after a power cut it never describes a mixture.
    outgoing = sorted({*files, *stale}, key=lambda name: name != SUMMARY)
    incoming = sorted(files, key=lambda name: name == SUMMARY)
    moves = [(folder / name, staging / f"old-{i}") for i, name in enumerate(outgoing) if (folder / name).exists()]
    moves += [(staging / f"new-{i}", folder / name) for i, name in enumerate(incoming)]
    begun: list[tuple[Path, Path]] = []
    try:
        for i, name in enumerate(incoming):
            (staging / f"new-{i}").write_bytes(files[name])
        for source, target in moves:
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if target.exists() and not source.exists():
                target.replace(source)
        shutil.rmtree(staging)
        raise
    shutil.rmtree(staging)


def _earlier_files(folder: Path) -> list[str]:
    try:
        names = json.loads((folder / SUMMARY).read_bytes())["run"]["files"]
        return [n for n in names if (folder / n).is_file() and (folder / n).resolve().is_relative_to(folder.resolve())]
    except (OSError, ValueError, LookupError, TypeError):
        return []
