"""What a caller wants from a table, and which of its columns hold that."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pricing.errors import Fault, InputError, unknown

Kind = Literal["id", "text", "number", "date", "instant", "boolean"]
_UNIT = re.compile(r"\((utc|usd|eur|gbp|[$€£])\)$")
_CURRENCIES: dict[str | None, str] = {"usd": "USD", "$": "USD", "eur": "EUR", "€": "EUR", "gbp": "GBP", "£": "GBP"}


@dataclass(frozen=True)
class Field:
    """A date is read as days since 1970, and an instant as seconds, both on the clock of the stated time zone."""

    kind: Kind
    names: tuple[str, ...] = ()  # its usual headers besides its own name, best first
    required: bool = True  # of the column
    blank: bool = False  # whether a required column may have empty cells
    utc: bool = False  # whether its times are in UTC when they give no offset
    key: bool = False  # rows are looked up by it, so none that has one is taken for a total or a footer
    adds_up: bool = False  # over rows, as money does: so it is no percentage, and a merged cell counts once
    # What is known of its values, which settles a cell such as 1,200 or 2/1/2025 where no other cell does:
    whole: bool = False  # they are counts
    expected: Callable[[Sequence[float]], bool] | None = None  # a test of the distinct ones, in order; dates as days

    @property
    def filled(self) -> bool:
        return self.required and not self.blank

    @property
    def dated(self) -> bool:
        return self.kind in ("date", "instant")


@dataclass(frozen=True)
class Layout:
    """A known export: a table that has all the headers in `marks` is read by these fields."""

    name: str
    marks: tuple[str, ...]
    fields: Mapping[str, Field]

    def fits(self, header: Sequence[str]) -> bool:
        return all(columns_named(mark, header) for mark in self.marks)


def loosely(name: str) -> str:
    return re.sub(r"[\s_.\-\ufeff]+", "", unicodedata.normalize("NFKC", name).casefold())


def without_unit(name: str) -> str:
    return _UNIT.sub("", loosely(name))


def currency_of(name: str) -> str | None:
    """The currency that a header such as `Total (EUR)` gives its column."""
    unit = found[1] if (found := _UNIT.search(loosely(name))) else None
    return _CURRENCIES.get(unit)


def columns_named(name: str, header: Sequence[str]) -> list[int]:
    """Those with just this name; or else with it in another letter case or spacing; or with a unit after it."""
    for form in (str, loosely, without_unit):
        if found := [i for i, cell in enumerate(header) if form(cell) == form(name)]:
            return found
    return []


def usual_names(fields: Mapping[str, Field]) -> Iterator[str]:
    for name, field in fields.items():
        yield from (name, *field.names)


def match(fields: Mapping[str, Field], mapped: Mapping[str, str], header: Sequence[str], source: str) -> dict[str, int]:
    """The column of each field that has one. The user's mapping goes first, and a column is guessed only once."""
    columns, faults = dict[str, int](), []
    for name in sorted(fields, key=lambda name: (name not in mapped, not fields[name].required)):
        if name in mapped:
            found = columns_named(mapped[name], header)
        else:
            free = ["" if i in columns.values() else cell for i, cell in enumerate(header)]
            found = next(filter(None, (columns_named(n, free) for n in (name, *fields[name].names))), [])
        if len(found) == 1:
            columns[name] = found[0]
        elif found:
            faults.append(f"has the column '{header[found[0]]}' twice; remove one")
        elif name in mapped:
            faults.append(f"columns.{name}: {unknown('column', mapped[name], filter(None, header))}")
        elif fields[name].required:
            faults.append(f"has no column '{name}', only {listed(header)}; add it, or say which column it is")
    if faults:
        raise InputError(Fault((), message, source) for message in faults)
    return {name: columns[name] for name in fields if name in columns}


def listed(names: Sequence[str], most: int = 30) -> str:
    shown = [name[:40] for name in names if name]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")
