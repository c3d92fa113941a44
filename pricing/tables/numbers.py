"""Amounts as people write them. Babel judges the digits, once the currency, the sign and any % are taken off.

`1,250` is a number under either decimal mark. The functions named `mark_...` say what a table's cells tell of that.
"""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from babel import Locale
from babel.numbers import NumberFormatError, parse_decimal

MARKS = (".", ",")
_GROUPING = {".": ",", ",": "."}
_LOCALES = {".": (Locale("en"), Locale("en", "IN")), ",": (Locale("de"),)}  # India groups as 1,25,000
_CURRENCY_WORDS = ("kr", "fr", "zł", "kč", "ft", "r", "rs", "rp", "lei", "円", "元")
_DASH = re.compile("[\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}]")
_NO_CENTS = re.compile(r"(?<=\d)([.,:/])-+")  # as in 99,- or 99:-, where the dash is no minus sign
_PARTS = re.compile(r"(?P<before>\D*?)(?P<digits>(?:(?<!\w)[.,])?\d(?:.*\d)?[.,]?)(?P<after>\D*)")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3})")
_AS_FLOAT = {mark: str.maketrans(mark, ".", f"{grouping} '\u2019") for mark, grouping in _GROUPING.items()}
_ALIKE = str.maketrans("23456789", "11111111")


class Amount(NamedTuple):
    """A cell taken apart."""

    digits: str
    marks: tuple[str, ...]  # the decimal marks under which the digits are a number
    divisor: int  # 1, or 100 for a percentage; negative for an amount below zero
    currency: str

    def value(self, mark: str | None) -> float:
        """Under the table's decimal mark, which is None where the table leaves that open."""
        if mark is None and ("." in self.digits or "," in self.digits):
            raise ValueError('could be thousands or decimals; set `decimal_mark: "."` or `decimal_mark: ","`')
        if mark and mark not in self.marks:
            raise ValueError(f"does not use '{mark}' for decimals, as the rest of the table does")
        return float(self.digits.translate(_AS_FLOAT[mark or "."])) / self.divisor


def amount_in(cell: str) -> Amount | None:
    """None for a cell that is no number under either mark."""
    text = unicodedata.normalize("NFKC", cell)
    if not text.isascii() or "-" in text:
        text = _NO_CENTS.sub(lambda dash: dash[1] + "00" if dash[1] in MARKS else "", _DASH.sub("-", text))
    parts = _PARTS.fullmatch(text)
    if parts is None or (units := _units(parts["before"], parts["after"])) is None:
        return None
    marks = _marks(parts["digits"].translate(_ALIKE))
    return Amount(parts["digits"], marks, *units) if marks else None


@lru_cache(maxsize=4096)
def _marks(digits: str) -> tuple[str, ...]:
    """Babel's strict reading is slow, so it is asked once for all digits that are laid out alike."""
    fitting = dict[str, None]()
    for mark, locales in _LOCALES.items():
        grouped = _SPACED_THOUSANDS.sub(_GROUPING[mark], digits)
        if grouped != digits and _GROUPING[mark] in digits:
            continue  # thousands are not grouped in two ways at once
        for locale in locales:
            with suppress(NumberFormatError, ArithmeticError):
                parse_decimal(grouped, locale, strict=True)
                fitting[mark] = None
    return tuple(fitting)


@lru_cache(maxsize=4096)
def _units(before: str, after: str) -> tuple[int, str] | None:
    """The divisor and the currency that the text around the digits stands for, if that is all it holds."""
    around = before + after
    signs = "".join(re.findall(r"[-+()]", around))
    words = re.findall(r"[^-+()%\s]+", f"{before} {after}")
    if signs not in ("", "+", "-", "()") or "+" in after or not all(map(_is_currency, words)):
        return None
    return (-1 if signs in ("-", "()") else 1) * (100 if "%" in around else 1), " ".join(words).rstrip(".")


def _is_currency(word: str) -> bool:
    """Such as €, US$, SEK or kr."""
    is_sign = unicodedata.category(word[-1]) == "Sc" and re.fullmatch("[A-Z]{0,3}", word[:-1])
    return bool(is_sign or re.fullmatch("[A-Z]{3}", word)) or word.casefold().rstrip(".") in _CURRENCY_WORDS


def value_of(amount: Amount | None, mark: str | None) -> float:
    """Raises ValueError, with words for the user, where there is none."""
    if amount is None or not math.isfinite(number := amount.value(mark)):
        raise ValueError("is not a number")
    return number


def mark_shown(amounts: Iterable[Amount]) -> str | None:
    """That of the first amount that can be read in only one way."""
    return next((amount.marks[0] for amount in amounts if len(amount.marks) == 1), None)


def mark_by_custom(amounts: Collection[Amount]) -> str | None:
    """In a workbook or a comma-separated file, a bare `1.250` is a decimal, and `$1,250` is not.

    Nothing is assumed of `9.990 kr.` or `€1,250`.
    """
    commas = (amount.currency in ("$", "£", "¥") for amount in amounts if "," in amount.digits)
    points = (not amount.currency for amount in amounts if "." in amount.digits)
    return "." if all(commas) and all(points) else None


def mark_of_counts(amounts: Iterable[Amount]) -> str | None:
    """A count has no decimals, so a mark in one groups thousands; and a percentage has no thousands."""
    for amount in amounts:
        for mark in MARKS:
            if mark in amount.digits:
                return mark if abs(amount.divisor) == 100 else _GROUPING[mark]
    return None
