"""Numbers as people write them: grouped, with decimal commas, currency signs or accountants' minuses."""

import math
import re
import unicodedata
from collections.abc import Iterable

_SIGN = r"(?:[A-Z]{0,2}[$€£¥₹₩₽₺₪₫฿₱₦₴]|[A-Z]{3}|kr\.?|Fr\.?|zł|Kč|Ft|R)"
_NUMBER = re.compile(
    rf"(?P<lead>[-+(]?)\s*(?P<before>{_SIGN})?\s*(?P<inner>[-(]?)\s*"
    r"(?P<digits>[.,]?\d(?:[\d.,]|[ '\u2019](?=\d{3}))*)(?P<power>[eE][-+]?\d+)?"
    rf"\s*(?P<percent>%?)(?P<after>{_SIGN})?\s*(?P<trail>[-)]?)"
)
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}(\{mark}\d\d)*(\{mark}\d{{3}})+") for mark in ",."}
_OTHER = {",": ".", ".": ","}


def _parts(cell: str) -> re.Match[str] | None:
    return _NUMBER.fullmatch(unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-").strip())


def currency(cell: str) -> str | None:
    return (parts := _parts(cell)) and (parts["before"] or parts["after"])


def _mark_shown(digits: str) -> str | None:
    """The decimal mark that these digits must have, if only one fits."""
    marks = re.findall("[.,]", digits)
    if marks and not _GROUPED[marks[-1]].fullmatch(digits):
        return marks[-1]
    return _OTHER[marks[0]] if len(marks) > 1 else None


def decimal_mark(cells: Iterable[str], points_are_decimal: bool) -> str | None:
    """The mark that a table's numbers use for decimals, or None if they do not say."""
    commas = False
    for parts in filter(None, map(_parts, cells)):
        if mark := _mark_shown(parts["digits"]):
            return mark
        commas |= "," in parts["digits"] and parts["before"] not in ("$", "£", "¥")
    return "." if points_are_decimal and not commas else None


def parse_amount(cell: str, decimal: str | None) -> float:
    parts = _parts(cell)
    signs = parts["lead"] + parts["inner"] + parts["trail"] if parts else ""
    if parts is None or signs not in ("", "+", "-", "()"):
        raise ValueError("is not a number")
    digits = re.sub("[ '\u2019]", "", parts["digits"])
    if decimal is None and re.search("[.,]", digits):
        raise ValueError('could be thousands or decimals; set `decimal_mark: "."` or `decimal_mark: ","`')
    whole, _, fraction = digits.partition(decimal or ".")
    grouping = _OTHER[decimal or "."]
    if re.search("[.,]", fraction) or (grouping in whole and not _GROUPED[grouping].fullmatch(whole)):
        raise ValueError(f"does not use '{decimal}' for decimals, as the rest of the table does")
    number = float(f"{whole.replace(grouping, '')}.{fraction}{parts['power'] or ''}")
    if not math.isfinite(number):
        raise ValueError("is not a number")
    return (-number if signs in ("-", "()") else number) / (100 if parts["percent"] else 1)
