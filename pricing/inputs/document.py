"""YAML that remembers where each value was written.

Scalars stay text, so a plan called `no` or `010` keeps its name; the schemas convert the numbers.
"""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from pricing.errors import Fault, InputError, Location
from pricing.inputs.schema import NULLS
from pricing.inputs.text import read_text

MAX_VALUES = 5_000_000
MAX_DEPTH = 30
_MISREAD = re.compile(r"(?i)yes|no|on|off|0[0-9_]+|=|<<")
FRAME = "<data frame>"


@dataclass(frozen=True, eq=False)
class Frame:
    """A pandas or Polars frame within a config. Bare, it would answer a comparison with a frame of its own."""

    data: Any

    def __str__(self) -> str:
        return FRAME


class CommandLine(dict[str, str]):
    """Overrides that were typed after `--set`."""


@dataclass
class Document:
    data: Any
    name: str
    folder: Path
    root: yaml.Node | None = None
    text: str | None = None  # while the data is just what the file says
    repeats: list[Fault] = field(default_factory=list)
    overridden: list[Location] = field(default_factory=list)
    overrider: str = "argument"  # what a fault in an override is put down to

    @classmethod
    def load(cls, source: str | os.PathLike[str] | Mapping[str, Any], name: str) -> "Document":
        """Read a file, or take a mapping from Python, which `name` then stands for in messages."""
        if isinstance(source, Mapping):
            return cls(_as_written(source), name, Path())
        path = Path(source)
        return cls.parse(read_text(path), os.path.normpath(path), path.parent)

    @classmethod
    def parse(cls, text: str, name: str, folder: Path) -> "Document":
        try:
            root = yaml.compose(text, yaml.CBaseLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            remedy = "check its colons and brackets, and indent with spaces, not tabs"
            raise InputError([Fault((), f"not YAML ({error.problem}); {remedy}", f"{name}:{line}")]) from None
        except yaml.YAMLError:
            raise InputError(f"{name}: not a YAML file") from None
        reader = _Reader(name)
        data = None if root is None else reader.read(root, ())
        return cls(data, name, folder, root, text, reader.repeats)

    def part(self, key: str) -> "Document":
        """The mapping under `key` as a document of its own."""
        entry = _entry(self.root, key)
        overridden = [at[1:] for at in self.overridden if at[0] == key]
        return Document(self.data[key], self.name, self.folder, entry and entry[1], None, [], overridden)

    def override(self, key: str, value: Any) -> None:
        """Set a dotted key. Text is read as YAML. A key that ends in a dot only opens its section."""
        *parents, last = at = tuple(key.split("."))
        name = f"{self.overrider} {key}"
        value = Document.parse(value, name, self.folder).data if isinstance(value, str) else _as_written(value)
        holder = self.data
        try:
            for parent in parents:
                if isinstance(holder, dict) and holder.get(parent) in NULLS:
                    holder[parent] = {}
                holder = holder[int(parent) if isinstance(holder, list) else parent]
            if last:
                holder[int(last) if isinstance(holder, list) else last] = value
        except (TypeError, ValueError, IndexError):
            raise InputError(f"{name}: '{'.'.join(parents)}' has no part '{last}' to set") from None
        self.overridden.append(at)
        self.text = None

    @contextmanager
    def locating(self, always: bool = False) -> Iterator[None]:
        """Put down to this document the faults that are raised within."""
        try:
            yield
        except InputError as error:
            raise type(error)(self.locate(fault, always) for fault in error.faults) from None

    def locate(self, fault: Fault, always: bool = False) -> Fault:
        """The fault with its file, line and value. One that names no key is left alone, unless `always`."""
        if fault.source or not (fault.at or always):
            return fault
        node, value, line = self.root, self.data, 1
        for key in fault.at:
            if entry := _entry(node, key):
                line = entry[0].start_mark.line + 1
            node = entry and entry[1]
            value = value[key] if _holds(value, key) else None
        source = self.name if self.root is None else f"{self.name}:{line}"
        if any(tuple(map(str, fault.at[: len(at)])) == at for at in self.overridden):
            source = self.overrider
        return replace(
            fault, source=source, value=value[:60] if isinstance(value, str) and value not in NULLS else None
        )


class _PlainDumper(yaml.CSafeDumper):
    """Writes text without quotes, as it was read; but a name that other programs would misread is quoted."""

    yaml_implicit_resolvers = {}  # noqa: RUF012

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "'" if _MISREAD.fullmatch(value) else style)


_PlainDumper.add_representer(Frame, lambda dumper, frame: dumper.represent_str(str(frame)))


def to_yaml(data: Any) -> str:
    return yaml.dump(
        _as_written(data), Dumper=_PlainDumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110
    )


def _holds(value: Any, key: str | int) -> bool:
    if isinstance(value, list):
        return isinstance(key, int) and key < len(value)
    return isinstance(value, dict) and key in value


def _entry(node: yaml.Node | None, key: str | int) -> tuple[yaml.Node, yaml.Node] | None:
    """The nodes of a key and its value."""
    if isinstance(node, yaml.MappingNode):
        return next((pair for pair in node.value if pair[0].value == key), None)
    if isinstance(node, yaml.SequenceNode) and _holds(node.value, key):
        return node.value[int(key)], node.value[int(key)]
    return None


def _as_written(value: Any) -> Any:
    """Python data in the form that a YAML file gives."""
    if isinstance(value, Mapping):
        return {str(key): _as_written(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray | range):
        return [_as_written(item) for item in value]
    if isinstance(value, Frame):
        return value
    if any(kind.__name__ in ("DataFrame", "LazyFrame") for kind in type(value).__mro__):
        return Frame(value)
    return "null" if value is None else str(value)


class _Reader:
    """Turns nodes into plain data. Aliases are copied, so their growth is counted."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.values = 0
        self.repeats: list[Fault] = []

    def read(self, node: yaml.Node, at: Location) -> Any:
        self.values += 1
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.value or node.style else None
        if self.values > MAX_VALUES or len(at) > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise InputError(f"{self.name}: expands past {limits}; look for aliases within aliases")
        if isinstance(node, yaml.SequenceNode):
            return [self.read(item, (*at, index)) for index, item in enumerate(node.value)]
        return self._read_mapping(node, at)

    def _read_mapping(self, node: yaml.Node, at: Location) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        written: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = key_node.value
            if not isinstance(key, str):
                raise InputError([Fault(at, "a key must be a plain name", self._source(key_node))])
            value = self.read(value_node, (*at, key))
            if key == "<<" and isinstance(value, dict):
                merged |= value
            elif key in written:
                message = f"'{key}' is given twice; remove one"
                self.repeats.append(Fault((*at, key), message, self._source(key_node)))
            else:
                written[key] = value
        return merged | written

    def _source(self, node: yaml.Node) -> str:
        return f"{self.name}:{node.start_mark.line + 1}"
