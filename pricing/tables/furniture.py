"""Which rows of a sheet are not data: blank rows, comments, a repeated header, totals and footers.

A real row that is dropped here is in no tally, so the tests are narrow. A row that is wrongly kept is refused, or left
out and counted, later on.
"""

from collections.abc import Mapping
from enum import IntEnum

from pricing.tables.cells import trimmed
from pricing.tables.fields import Field
from pricing.tables.sheets import literal

_TOTAL = r"(?i)\W*((grand|sub)\W?)?(totals?|totale|totaal|sum|summe|gesamt|gesamtergebnis|somme|average|overall)"
_ONLY_TOTAL, _BEGINS_WITH_TOTAL = literal(_TOTAL + r"\W*"), literal(_TOTAL + r"\b.*")


class Role(IntEnum):
    """What a row looks like. The last three are data after all, where the rest of their sheet says so."""

    DATA = 0
    FURNITURE = 1
    FOOTER = 2  # unless data follows
    BARE_AMOUNTS = 3  # unless data follows, or the amounts are too small to be sums
    CALLED_TOTAL = 4  # a whole row, unless data follows any such: then Total is a name


def role(header: list[str], fields: Mapping[int, Field], columns: Mapping[int, int]) -> str:
    """SQL for a row's `Role`, from its cells c0, c1, ... and the values that DuckDB converted, value0, value1, ...

    `fields` and `columns` go by the numbers of the fields that the sheet has.
    """
    text = {c: trimmed(f"c{c}::VARCHAR") for c in sorted({0, *columns.values()})}
    cell = {i: text[c] for i, c in columns.items()}
    dated = [i for i in fields if fields[i].dated]
    numeric = [i for i in fields if fields[i].kind == "number"]
    words = [text[c] for c in text if c not in {columns[i] for i in numeric}]

    label = _first(list(text.values()))
    is_header = " AND ".join(f"{text[c]} IS NOT DISTINCT FROM {literal(header[c])}" for c in text if header[c])
    has_date = _any([f"value{i} IS NOT NULL" for i in dated] + [_like_a_date(columns[i], header) for i in dated])
    # Whether it would be of no use as data. In a table with dates, it has none by the time that this is asked.
    is_broken = _any(
        ["true"] * bool(dated)
        + [f"{cell[i]} IS NULL" for i in fields if fields[i].filled]
        + [f"NOT regexp_matches({cell[i]}, '[0-9]')" for i in numeric if fields[i].filled]
    )
    is_alone = f"({len(text) > 1} AND {_first(list(text.values())[1:])} IS NULL)"
    names = " + ".join(["0", *(rf"coalesce(regexp_matches({word}, '\pL'), false)::INTEGER" for word in words)])
    has_one_name = f"({names}) <= 1"
    has_no_amount = _first([f"value{i}" for i in numeric]) + " IS NULL"
    only_amounts = f"{_first(words)} IS NULL" if len(numeric) < len(fields) else "false"
    is_called_total = f"regexp_full_match({label}, {_ONLY_TOTAL})"
    is_total = f"({is_called_total} OR (regexp_full_match({label}, {_BEGINS_WITH_TOTAL}) AND {has_one_name}))"
    return f"""CASE
        WHEN {has_date} THEN {Role.DATA}
        WHEN {label} IS NULL OR ({is_header or "false"}) THEN {Role.FURNITURE}
        WHEN starts_with({label}, '# ') AND ({is_alone} OR ({is_broken} AND {has_no_amount})) THEN {Role.FURNITURE}
        WHEN {_any([f"{cell[i]} IS NOT NULL" for i in fields if fields[i].key])} THEN {Role.DATA}
        WHEN {is_total} AND {is_broken} THEN {Role.FURNITURE}
        WHEN {is_called_total} AND {has_one_name} THEN {Role.CALLED_TOTAL}
        WHEN {only_amounts} THEN {Role.BARE_AMOUNTS}
        WHEN {is_alone} AND regexp_matches({label}, ' |^[[:punct:]]+$') THEN {Role.FOOTER}
        ELSE {Role.DATA} END"""


def data_after_all(table: str, within: str, fields: Mapping[int, Field]) -> str:
    """SQL that is true of the doubtful rows which are data, among one sheet's rows `within` the table."""

    def of_rows(aggregate: str, kind: Role) -> str:
        return f"(SELECT {aggregate} FROM {table} WHERE {within} AND role = {kind})"

    last = of_rows("max(rowid)", Role.DATA)
    too_small = [f"value{i} <= {of_rows(f'max(value{i})', Role.DATA)}" for i in fields if fields[i].kind == "number"]
    return f"""{within} AND role >= {Role.FOOTER} AND (
        rowid < {last}
        OR (role = {Role.BARE_AMOUNTS} AND least({", ".join(["NULL::BOOLEAN", *too_small])}))
        OR (role = {Role.CALLED_TOTAL} AND {of_rows("min(rowid)", Role.CALLED_TOTAL)} < {last})
    )"""


def _like_a_date(column: int, header: list[str]) -> str:
    cell = f"c{column}::VARCHAR"
    return f"(strlen({cell}) > 4 AND regexp_matches({cell}, '[0-9]') AND {cell} != {literal(header[column])})"


def _any(tests: list[str]) -> str:
    return f"({' OR '.join(tests) or 'false'})"


def _first(cells: list[str]) -> str:
    return f"coalesce({', '.join(['NULL', *cells])})"
