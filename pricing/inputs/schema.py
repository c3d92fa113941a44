"""The base of every schema, and pydantic's errors put in users' words."""

import ast
import inspect
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from pydantic_core import ErrorDetails

from pricing.errors import Fault, Location, unknown

WRITTEN_NULLS = ("null", "~")
NULLS = (None, *WRITTEN_NULLS)  # None is a bare key
_WORDING = {
    "missing": "is missing; add it",
    "dict_type": "should be a mapping of names to values, such as {name: value}",
    "model_type": "should be a mapping of keys to values, such as {key: value}",
    "list_type": "should be a list, such as [a, b]",
    "int_parsing": "should be a whole number",
    "string_type": "should be a name",
    "too_short": "is empty; give at least one entry",
}


def _describe(schema: dict[str, Any], section: type[BaseModel]) -> None:
    """Put the docstring below each key into its JSON Schema. pydantic's own way reads the source at every start."""
    for written in (base for base in reversed(section.__mro__) if issubclass(base, Section)):
        for key, after in pairwise(ast.parse(inspect.getsource(written)).body[0].body):  # type: ignore[attr-defined]
            match key, after:
                case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                    if field := section.model_fields.get(name):
                        schema["properties"][field.alias or name]["description"] = " ".join(text.split())


class Section(BaseModel):
    """A frozen mapping with no unknown keys, in which `null` means "not given"."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, json_schema_extra=_describe)
    keeps_null: ClassVar[tuple[str, ...]] = ()  # keys whose value is a name, which may be `null`
    opens_empty: ClassVar[tuple[str, ...]] = ()  # sections that a bare key switches on

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {} if data in NULLS else data
        return {
            key: {} if value is None and key in cls.opens_empty else value
            for key, value in data.items()
            if value not in NULLS
            or key in cls.keeps_null
            or key not in cls.model_fields
            or (value is None and key in cls.opens_empty)
        }


S = TypeVar("S", bound=Section)
T = TypeVar("T")


def validate(schema: type[S], data: Any) -> tuple[S | None, list[Fault]]:
    """The typed section, or every fault in its fields."""
    try:
        return schema.model_validate(data), []
    except ValidationError as error:
        return None, [_fault(schema, details) for details in error.errors()]


def _fault(schema: type[Section], details: ErrorDetails) -> Fault:
    # Union tags and key markers are written in brackets, and are no part of the file.
    at: Location = tuple(key for key in details["loc"] if not str(key).startswith("["))
    if details["type"] == "extra_forbidden":
        return Fault(at, unknown("key", str(at[-1]), _keys_at(schema, at[:-1])))
    message = details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return Fault(at, _WORDING.get(details["type"], message))


def _keys_at(schema: type[Section], at: Location) -> list[str]:
    """The keys that the schema allows in the mapping at `at`."""
    root = schema.model_json_schema()

    def forms(node: Any) -> list[dict[str, Any]]:
        if not isinstance(node, dict):
            return []
        if "$ref" in node:
            return forms(root["$defs"][node["$ref"].rsplit("/", 1)[1]])
        return [node, *(form for option in node.get("anyOf", []) for form in forms(option))]

    def child(node: dict[str, Any], key: str | int) -> Any:
        return node.get("properties", {}).get(key) or node.get("additionalProperties") or node.get("items")

    nodes = forms(root)
    for key in at:
        nodes = [form for node in nodes for form in forms(child(node, key))]
    return [key for node in nodes for key in node.get("properties", {})]


def find(item: Any, kind: type[T] | tuple[type[Any], ...], at: Location = ()) -> Iterator[tuple[Location, T]]:
    """Every value of one type within a validated section, with its keys."""
    if isinstance(item, kind):
        yield at, item
    elif isinstance(item, BaseModel | dict | list):
        entries = enumerate(item) if isinstance(item, list) else dict(item).items()
        for key, value in entries:
            yield from find(value, kind, (*at, key))


def mapping_at(data: Any, *keys: str) -> dict[str, Any]:
    """A mapping within unvalidated data, or an empty one, so that names are checked even beside other faults."""
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data if isinstance(data, dict) else {}


def has_section(data: Any, key: str) -> bool:
    """Whether unvalidated data switches a section on, as a bare key does and `null` does not."""
    return mapping_at(data).get(key, "null") not in WRITTEN_NULLS


def list_at(data: Any, *keys: str) -> list[Any]:
    """As `mapping_at`, a list."""
    found = mapping_at(data, *keys[:-1]).get(keys[-1])
    return found if isinstance(found, list) else []
