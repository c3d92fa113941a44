"""How a config names a table, and settles what is ambiguous in it."""

import codecs
import glob
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import PlainValidator, WithJsonSchema, field_validator

from pricing.errors import InputError
from pricing.inputs.document import FRAME, Frame
from pricing.inputs.schema import Section


@dataclass(frozen=True, eq=False)
class TableSource:
    """Files by name or glob, relative to the config; or a data frame from Python."""

    patterns: tuple[str, ...] = ()
    frame: Any = None

    @classmethod
    def of(cls, given: Any) -> "TableSource":
        if isinstance(given, TableSource):
            return given
        if isinstance(given, Frame):
            return cls(frame=given.data)
        names = given if isinstance(given, list) else [given]
        if not names or not all(isinstance(name, str | os.PathLike) and name for name in names):
            raise ValueError("should be a file's name, a pattern such as exports/*.csv, or a list of them")
        if FRAME in names:
            raise ValueError("stands for a data frame that was given from Python; name a file in its place")
        return cls(tuple(map(os.fspath, names)))

    def files(self, folder: Path) -> list[Path]:
        """Each file once, a pattern's in the order of their names."""
        found: dict[Path, Path] = {}
        for pattern in map(os.path.expanduser, self.patterns):
            names = [pattern] if (folder / pattern).is_file() else glob.glob(pattern, root_dir=folder, recursive=True)  # noqa: PTH207
            # Excel keeps a lock file beside an open workbook.
            paths = [p for name in sorted(names) if (p := folder / name).is_file() and not p.name.startswith("~$")]
            if not paths:
                remedy = "to read a folder's files, add /*.csv" if names else "paths are relative to the config"
                raise InputError(f"there is no file {os.path.normpath(folder / pattern)}; {remedy}")
            found |= {path.resolve(): path for path in paths}
        return list(found.values())


_NAMES = {"anyOf": [{"type": "string"}, {"type": "array", "items": {"type": "string"}}]}
TableInput = Annotated[TableSource, PlainValidator(TableSource.of), WithJsonSchema(_NAMES)]


class Saved(Section):
    """How a table was saved, where the file leaves that in doubt."""

    date_order: Literal["day_first", "month_first", "year_first"] | None = None
    """How to read a date such as 01/02/2024, where no other date in the table settles it."""
    date_format: str | None = None
    """For dates in a form of their own, in `strptime` codes such as `%d%m%Y`."""
    decimal_mark: Literal[".", ","] | None = None
    """How to read a number such as 1,250, where no other number in the table settles it."""
    sheet: str | None = None
    """A workbook's sheet; by default, the one that has the columns."""
    encoding: str | None = None
    """Of text files that are not UTF-8, UTF-16 or Windows-1252, such as `shift_jis`."""

    @field_validator("date_format")
    @classmethod
    def _has_a_year(cls, form: str | None) -> str | None:
        if form and not re.search("%[YyGcx]", form):
            raise ValueError("has no year, `%Y` or `%y`; save the dates with their years")
        return form

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str) -> str:
        try:
            " ".encode(name)
        except LookupError:
            raise ValueError("should be an encoding's name, such as utf-8, cp1250 or shift_jis") from None
        return codecs.lookup(name).name


class Reading(Saved):
    """The settings of a section that reads a history."""

    time_zone: str = "UTC"
    """Where days are cut, such as `Europe/Berlin`. A time with no offset is taken to be in this zone already."""
    engine: Literal["duckdb", "spark"] = "duckdb"
    """What works through the rows. `spark` uses the active session, or starts one."""
    spark_folder: str | None = None
    """Where typed rows are staged for Spark: on a cluster, a folder that every worker has mounted."""

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            return name if name == "UTC" else ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            raise ValueError("should be a time zone's name, such as UTC, America/New_York or Europe/Berlin") from None
