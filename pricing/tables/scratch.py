"""Where copies of a user's rows lie while they are worked on: in folders that only the owner can open.

A folder goes when its object does, or when Python exits. Neither happens in a process that a signal kills, and a
library has no business handling its caller's signals. So a small second process waits for this one to end, however it
ends, and removes whatever is left.
"""

import subprocess
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from uuid import uuid4

import duckdb

MEMORY = "2GB"  # past which DuckDB spills to disk
_SWEEPER = """
import glob, os, shutil, signal, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a service manager sends it to every process at once
sys.stdin.read()  # returns when the other end of the pipe has gone
for folder in glob.glob(glob.escape(sys.argv[1]) + "*"):
    shutil.rmtree(folder, ignore_errors=True)
"""


@cache
def _sweeper(parent: Path) -> tuple[str, subprocess.Popen[bytes]]:
    """The prefix of the folders in `parent` that are removed after this process, and the process that does it."""
    prefix = f"pricing-{uuid4().hex[:12]}-"
    command = [sys.executable, "-I", "-S", "-c", _SWEEPER, str(parent / prefix)]
    return prefix, subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)


def private_folder(parent: Path | None = None) -> tempfile.TemporaryDirectory[str]:
    """A new folder in `parent`, or else in the system's temporary folder, that does not outlive this process."""
    parent = parent or Path(tempfile.gettempdir())
    return tempfile.TemporaryDirectory(prefix=_sweeper(parent)[0], dir=parent, ignore_cleanup_errors=True)


class Workspace:
    """A DuckDB connection and a private folder, into which it spills. Both last as long as this object."""

    def __init__(self) -> None:
        self._folder = private_folder()
        # By default DuckDB spills into the working folder, for anyone to read.
        config = {"memory_limit": MEMORY, "temp_directory": str(self.new_file()), "autoinstall_known_extensions": False}
        self.connection = duckdb.connect(config=config)  # type: ignore[arg-type]
        self.connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
        # A query that a signal broke off runs on in DuckDB's own threads, and would hold up the exit.
        weakref.finalize(self, self.connection.interrupt)

    def new_file(self, suffix: str = "") -> Path:
        """A name in the folder that is not yet taken."""
        return Path(self._folder.name, uuid4().hex + suffix)


@contextmanager
def interruptible() -> Iterator[None]:
    """Around queries. DuckDB turns the exception of a signal's handler into an error, which callers might catch."""
    try:
        yield
    except RuntimeError as error:
        if str(error) != "Query interrupted":
            raise
        raise error.__cause__ or KeyboardInterrupt from None
