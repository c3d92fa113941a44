"""How a config names a table, and settles what is ambiguous in it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class TableSource:
    """Files by name or glob, relative to the config; or a data frame from Python."""

    patterns: tuple[str, ...] = ()
    frame: Any = None

    def files(self, folder: Path) -> list[Path]:
        return [folder / pattern for pattern in self.patterns]
