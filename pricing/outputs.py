"""Writing results without harming any file that is the user's.

A file may be replaced or removed only if we wrote it, it still has the checksum that we recorded, and the config does
not name it. Every write is whole or not at all, and writers of one folder take turns.
"""

import hashlib
import json
import os
import shutil
import tempfile
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from pricing.errors import Fault, InputError
from pricing.results import to_json

SUMMARY = "summary.json"
BEFORE_CHECKSUMS = "earlier_results"
_LOCK, _STAGING = ".pricing-lock", ".pricing-writing-"
_NEEDED_BY = {"model_draws.json": "model.yaml"}
_COPYING_SECONDS = 0.1  # by which the files of a folder that was copied may differ in age
_OWNER_ONLY, _USUAL = 0o600, 0o666


def write_results(
    folder: Path,
    files: Mapping[str, bytes],
    summary: Mapping[str, Any],
    inputs: Iterable[Path] = (),
    private: Collection[str] = (),
) -> None:
    """Put a run's files in place of the last run's.

    Args:
        folder: Where they go. It is made if need be.
        files: Their contents, by path within the folder.
        summary: Written as `summary.json`, with the list of files and their checksums added under `run`.
        inputs: The files that the config or its model names, which stay as they are.
        private: Those of `files` that their owner alone may read.

    Raises:
        InputError: A file of the user's is in the way, or the folder cannot be written. Nothing was changed.
    """
    inputs = list(inputs)
    with _taking_turns(folder):
        earlier = _EarlierRun.of(folder)
        named = {name for name in {*files, SUMMARY, *earlier.written} if _is_among(folder / name, inputs)}
        ours = {name for name in earlier.written - named if earlier.may_be_unedited(name)}
        stale = (ours & earlier.listed) - {*files, SUMMARY}
        stale -= {name for name in stale if _is_still_needed(folder, name, stale)}

        # What stays of ours keeps its checksum, so that a later run may still replace it.
        staying = earlier.written - stale - {SUMMARY}
        checksums = {name: earlier.checksums[name][0] for name in staying if name in earlier.checksums}
        files = _with_summary(files, summary, checksums)
        in_the_way = [name for name in files if name not in ours and _is_in_the_way(folder / name, files[name])]
        if in_the_way:
            raise InputError(_refusal(folder / name, name in named, name in earlier.written) for name in in_the_way)

        incoming = {name: content for name, content in files.items() if name in ours or not (folder / name).exists()}
        outgoing = stale | (ours & files.keys())
        unchecked = outgoing - earlier.checksums.keys()
        _swap(folder, incoming, private, outgoing, set_aside=unchecked)
        for leftover in folder.glob(f"{_STAGING}*"):
            shutil.rmtree(leftover)
    if unchecked:
        place = folder / f"{BEFORE_CHECKSUMS}-..."
        warnings.warn(
            f"the earlier results had no checksums to show any edits, so they are kept in {place}", stacklevel=2
        )


def write_new_files(folder: Path, files: Mapping[str, bytes]) -> None:
    """Write all of `files` into `folder`, or none if any of them exists."""
    with _taking_turns(folder):
        if taken := [name for name in files if os.path.lexists(folder / name)]:
            raise InputError(f"{folder / taken[0]} already exists; choose another folder, as nothing is overwritten")
        _swap(folder, files)


def write_private_file(path: Path, content: bytes, record: Path, inputs: Iterable[Path] = ()) -> None:
    """Write one file that its owner alone may read, in place of an unedited one that this function wrote there.

    Args:
        path: Where it goes.
        content: What it holds.
        record: A file of ours in which the checksums of such writes are kept. It holds no names or contents.
        inputs: The files that the config names, which stay as they are.

    Raises:
        InputError: A file of the user's is in the way, or the folder cannot be written. Nothing was changed.
    """

    def entry(checksum: str) -> str:
        return _checksum(os.fsencode(path.resolve()) + checksum.encode())

    with _taking_turns(path.parent):
        is_named = _is_among(path, inputs)
        recorded = record.read_text().split() if record.exists() else []
        is_ours = not is_named and _is_plain_file(path) and entry(_checksum_of_file(path)) in recorded
        if not is_ours and _is_in_the_way(path, content):
            raise InputError([_refusal(path, is_named, was_ours=False)])
        with record.open("a") as entries:
            entries.write(entry(_checksum(content)) + "\n")
        _swap(path.parent, {path.name: content}, {path.name}, {path.name} if path.exists() else set())


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _checksum_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _with_summary(files: Mapping[str, bytes], summary: Mapping[str, Any], kept: Mapping[str, str]) -> dict[str, bytes]:
    """The summary's own checksum is that of its text without that one entry."""
    written = {name: _checksum(content) for name, content in files.items()}
    checksums = dict(sorted({**kept, **written}.items()))
    whole = {**summary, "run": {**summary["run"], "files": [*files, SUMMARY], "checksums": checksums}}
    checksums[SUMMARY] = _checksum(to_json(whole))
    return {**files, SUMMARY: to_json(whole)}


@dataclass
class _EarlierRun:
    """What the summary in a folder says was written there."""

    folder: Path
    listed: set[str] = field(default_factory=set)  # the last run's own files
    checksums: dict[str, list[str]] = field(default_factory=dict)
    finished: float = 0.0  # when the summary was written, which is last

    @classmethod
    def of(cls, folder: Path) -> "_EarlierRun":
        """A run that was killed while writing leaves files of two runs, and both summaries in its staging folder."""
        earlier = cls(folder)
        for path in [folder / SUMMARY, *sorted(folder.glob(f"{_STAGING}*/*/{SUMMARY}"))]:
            with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):  # not a summary of ours
                earlier._read(path)
        return earlier

    def _read(self, path: Path) -> None:
        summary = json.loads(path.read_bytes())
        self.listed |= set(filter(self._is_here, summary["run"]["files"]))
        self.finished = max(self.finished, path.stat().st_mtime)
        checksums = summary["run"].get("checksums", {})
        if own := checksums.pop(SUMMARY, None):
            is_unedited = own == _checksum(to_json(summary))
            checksums[SUMMARY] = _checksum_of_file(path) if is_unedited else own
        for name in filter(self._is_here, checksums):
            self.checksums.setdefault(name, []).append(checksums[name])

    def _is_here(self, name: str) -> bool:
        return (self.folder / name).is_file() and not Path(name).anchor and ".." not in Path(name).parts

    @property
    def written(self) -> set[str]:
        return self.listed | self.checksums.keys()

    def may_be_unedited(self, name: str) -> bool:
        """Without a checksum only its date can tell. That is no proof, so such a file is set aside, never deleted."""
        if not _is_plain_file(path := self.folder / name):
            return False
        if name in self.checksums:
            return _checksum_of_file(path) in self.checksums[name]
        return path.stat().st_mtime <= self.finished + _COPYING_SECONDS


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _is_among(path: Path, others: Iterable[Path]) -> bool:
    return path.exists() and any(other.exists() and path.samefile(other) for other in others)


def _is_still_needed(folder: Path, name: str, stale: Collection[str]) -> bool:
    """A model that stays keeps its draws."""
    if (user := _NEEDED_BY.get(Path(name).name)) is None:
        return False
    beside = Path(name).with_name(user)
    return (folder / beside).exists() and beside.as_posix() not in stale


def _is_in_the_way(path: Path, content: bytes) -> bool:
    """Whether anything stands at `path` but a file that has this content already."""
    return os.path.lexists(path) and not (_is_plain_file(path) and _checksum_of_file(path) == _checksum(content))


def _refusal(path: Path, is_named: bool, was_ours: bool) -> Fault:
    if is_named:
        return Fault((), f"{path} is an input of this run and would be overwritten; choose another --out")
    if path.is_dir():
        return Fault((), f"{path} is a folder, where a result goes; choose another --out")
    cause = "was edited since it was written" if was_ours else "is not a result as an earlier run left it"
    return Fault((), f"{path} {cause}, and would be overwritten; move it or delete it, or choose another --out")


@contextmanager
def _taking_turns(folder: Path) -> Iterator[None]:
    """Hold a folder's lock, which leaves nothing behind."""
    made = [parent for parent in (folder, *folder.parents) if not parent.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / _LOCK):
            try:
                yield
            finally:
                with suppress(OSError):
                    (folder / _LOCK).unlink()
    except OSError as error:
        raise InputError(f"{folder}: cannot be written ({error.strerror}); nothing in it was changed") from None
    finally:
        _remove_if_empty(made)


def _remove_if_empty(folders: Iterable[Path]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            folder.rmdir()


def _swap(
    folder: Path,
    incoming: Mapping[str, bytes],
    private: Collection[str] = (),
    outgoing: Collection[str] = (),
    set_aside: Collection[str] = (),
) -> None:
    """Take some files out and put others in. On any failure, Ctrl-C included, the folder is as it was.

    Those of `outgoing` that are in `set_aside` go to a new folder; the rest are deleted.
    """
    staging = Path(tempfile.mkdtemp(prefix=_STAGING, dir=folder))
    old = dict.fromkeys(outgoing, staging / "old")
    if set_aside:
        old |= dict.fromkeys(set_aside, Path(tempfile.mkdtemp(prefix=f"{BEFORE_CHECKSUMS}-", dir=folder)))
    # The summary goes first and comes back last, so that it never describes a mixture.
    moves = [(folder / name, old[name] / name) for name in sorted(outgoing, key=lambda name: name != SUMMARY)]
    moves += [(staging / "new" / name, folder / name) for name in sorted(incoming, key=lambda name: name == SUMMARY)]
    made = {parent for _, target in moves for parent in target.parents if not parent.exists()}
    emptied = {(folder / name).parent for name in outgoing} - {folder}
    begun: list[tuple[Path, Path]] = []
    try:
        for name, content in incoming.items():
            draft = staging / "new" / name
            draft.parent.mkdir(parents=True, exist_ok=True)
            draft.touch(_OWNER_ONLY if name in private else _USUAL)
            draft.write_bytes(content)
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if target.exists() and not source.exists():
                target.replace(source)
        shutil.rmtree(staging)
        _remove_if_empty({*made, *old.values()})
        raise
    shutil.rmtree(staging)
    _remove_if_empty(emptied)
