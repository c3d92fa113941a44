"""JSON Schemas as a page of the manual."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

Schema = dict[str, Any]
_TYPES = {"string": "text", "integer": "whole number", "boolean": "true or false", "object": "mapping", "null": ""}
_HEAD = """# Reference

Every key of a config and of a model. `pricing schema reference` writes this page from the schemas.
A [range](uncertainty.md#ranges) makes a number uncertain, and a [curve](models.md#the-lifecycle-form) varies with age.
"""


def reference(schemas: Mapping[str, Schema]) -> str:
    """A table for each section, headed by the first key under which it stands."""
    return "\n".join([_HEAD, *(line for title, schema in schemas.items() for line in _Page(schema).lines(title))])


class _Page:
    def __init__(self, root: Schema) -> None:
        self.root, self.headings, self.waiting = root, dict[str, str](), list[tuple[str, Schema]]()

    def lines(self, title: str) -> Iterator[str]:
        yield f"## {title}\n"
        yield from self._table("", self.root)

    def _table(self, path: str, section: Schema) -> Iterator[str]:
        yield "| Key | Kind | Default | Meaning |\n|---|---|---|---|"
        self.waiting = inner = list[tuple[str, Schema]]()
        for key, node in section["properties"].items():
            default = node.get("default")
            shown = "" if default is None else f"`{json.dumps(default)}`".replace('"', "")
            shown = "required" if key in section.get("required", ()) else shown
            cells = f"`{key}`", self._kind(node, f"{path}{key}"), shown, node.get("description", "")
            yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
        yield ""
        for name, part in inner:
            yield f"### `{name}`\n"
            yield from self._table(f"{name}.", part)

    def _kind(self, node: Any, path: str) -> str:
        if not isinstance(node, dict):
            return "anything"
        if "$ref" in node:
            name = node["$ref"].rsplit("/", 1)[1]
            if name not in self.headings:
                self.headings[name] = path
                self.waiting.append((path, self.root["$defs"][name]))
            return f"[section](#{self.headings[name].replace('.', '').lower()})"
        if "title" in node and node["title"].islower():
            return str(node["title"])
        if options := node.get("anyOf"):
            return " or ".join(dict.fromkeys(filter(None, (self._kind(option, path) for option in options))))
        if values := [node["const"]] if "const" in node else node.get("enum"):
            return ", ".join(f"`{value}`" for value in values)
        if node.get("type") == "array":
            return f"list of {self._kind(node.get('items'), f'{path}.N')}"
        if isinstance(values := node.get("additionalProperties"), dict):
            return f"names to {self._kind(values, f'{path}.NAME')}"
        kind = node.get("type", "anything")
        return " or ".join(_TYPES.get(each, each) for each in ([kind] if isinstance(kind, str) else kind))
