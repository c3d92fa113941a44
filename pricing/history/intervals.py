"""Billing intervals, as exports and people write them."""

import re

from pricing.inputs.labels import folded

DAYS = {"day": 1.0, "week": 7.0, "month": 365.25 / 12, "quarter": 365.25 / 4, "year": 365.25}
_WORDS = {
    "daily": "day",
    "annual": "year",
    "annually": "year",
    "yr": "year",
    "mo": "month",
    "semiannual": "6month",
    "semiannually": "6month",
    "halfyearly": "6month",
    "fortnightly": "2week",
}
_LETTERS = {unit[0]: unit for unit in DAYS}
_WRITTEN = re.compile(r"(?:every|per|p)?([1-9]\d{0,2})?(day|week|month|quarter|year|[dwmqy])(?:s|ly)?")
_IN_NAME = re.compile(r"(?<![a-z])((?:semi.?|half.?)?(?:annual(?:ly)?|yearly)|quarterly|monthly|weekly)(?![a-z])")


def days_in(interval: str) -> float | None:
    """Of an interval such as `month`, `Annual`, `3 months`, `30 days` or `P1Y`."""
    text = re.sub(r"[\s_/-]", "", folded(interval))
    if not (found := _WRITTEN.fullmatch(_WORDS.get(text, text))):
        return None
    days = int(found[1] or 1) * DAYS[_LETTERS[found[2][0]]]
    months = round(days / DAYS["month"]) * DAYS["month"]
    return months if abs(days - months) < 0.02 * days else days


def days_by_name(plan: str) -> float | None:
    """Of a plan whose name tells, such as `pro annual`."""
    return days_in(found[1]) if (found := _IN_NAME.search(plan.lower())) else None


def in_words(days: float) -> str:
    unit = next(unit for unit in reversed(DAYS) if abs(days / DAYS[unit] - round(days / DAYS[unit])) < 1e-9)
    count = round(days / DAYS[unit])
    return f"{count} {unit}s" if count > 1 else "daily" if unit == "day" else f"{unit}ly"
