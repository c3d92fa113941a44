"""The plans, arms and currency of a history, from the spellings in its rows."""

from collections import Counter
from dataclasses import dataclass
from fnmatch import fnmatchcase

import narwhals as nw
import numpy as np
from babel.numbers import is_currency
from narwhals import col

from pricing.errors import Fault, InputError, unknown
from pricing.history.config import HistoryConfig
from pricing.history.intervals import DAYS, days_by_name, days_in, in_words
from pricing.history.stays import Frame
from pricing.inputs.labels import folded
from pricing.inputs.numbers import PRICE
from pricing.tables.fields import listed
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader

MAX_PLANS, MAX_ARMS, MAX_SPELLINGS = 30, 10, 20_000
ONLY_PLAN, NO_PLAN = "subscription", "unnamed"
SPELLING = ("plan", "interval", "arm")
GROUP = "group them with `group_plans`, such as {basic: [starter, basic_*]}"


@dataclass(frozen=True)
class Catalogue:
    plans: list[str]
    terms: np.ndarray  # [plans] periods that a bill covers
    days: np.ndarray  # [plans] between bills
    top_prices: np.ndarray  # [plans] the most that any row paid a bill
    arms: list[str]
    has_row_per_bill: bool
    notes: list[str]


def only_currency(counts: Counter[str], config: HistoryConfig) -> str | None:
    """From the number of rows in each currency."""
    found = [f"{name} ({count:,} rows)" for name, count in sorted(counts.items(), key=lambda x: (-x[1], x[0]))]
    if config.currency and config.currency not in counts and (len(counts) > 1 or any(map(is_currency, counts))):
        raise InputError([Fault(("fit", "currency"), f"is in no row; the history has {listed(found)}")])
    if len(counts) > 1 and not config.currency:
        message = f"is missing, and the history has {listed(found)}, which cannot be added up; name the one to fit"
        raise InputError([Fault(("fit", "currency"), message)])
    return config.currency or next(filter(is_currency, counts), None)


def catalogued(rows: Frame, config: HistoryConfig, reader: Reader) -> tuple[Frame, Catalogue]:
    """The rows with numbers for their plans and arms."""
    rows = rows.with_columns(col(*SPELLING).fill_null(""))
    spellings = (
        rows.with_columns(days=col("end") - col("start"))
        .group_by(*SPELLING)
        .agg(col("days", "price").max(), rows=nw.len())
    )
    found = fetch(spellings.head(MAX_SPELLINGS + 1))
    if len(found["plan"]) > MAX_SPELLINGS:
        message = f"has over {MAX_SPELLINGS:,} different plans, intervals and arms; check their `columns`"
        raise InputError([Fault(("fit", "subscriptions"), message)])
    if (top := found["price"].max()) > PRICE.high:
        raise InputError([Fault(("fit", "subscriptions"), f"has the price {top:g}; each should be {PRICE.wanted}")])
    arms = sorted({"", *found["arm"]})
    if len(arms) > MAX_ARMS + 1:
        message = f"has {len(arms) - 1:,} arms, where {MAX_ARMS} is the limit; merge some"
        raise InputError([Fault(("fit", "columns", "arm"), message)])
    written, merged = _commonest(found["plan"].tolist(), found["rows"].tolist())
    kinds, notes = _kinds(written, found["interval"].tolist(), config)
    notes += [f"Plans whose names differ only in letter case or spacing count as one: {listed(merged)}."] * bool(merged)
    intervals = Counter(group for group, _ in set(kinds))
    names = [f"{group} ({in_words(days)})" if intervals[group] > 1 else group for group, days in kinds]
    plans = sorted(set(names))
    _check(plans)
    code = np.array([plans.index(name) for name in names], np.int16)
    days = np.zeros(len(plans))
    days[code] = [days for _, days in kinds]
    periods = days / DAYS[config.period]
    is_whole = np.abs(periods - periods.round()) < 0.01 * periods
    terms, scale = np.where(is_whole, periods.round(), 1).astype(int), np.where(is_whole, 1, 1 / periods)
    if not is_whole.all():
        odd = listed([plan for plan, whole in zip(plans, is_whole, strict=True) if not whole])
        notes.append(f"Bills of {odd} cover no whole number of {config.period}s, so prices are per {config.period}.")
    numbers = {
        "plan_number": code,
        "arm_number": np.array([arms.index(arm) for arm in found["arm"]], np.int16),
        "scale": scale[code],
    }
    rows = rows.join(reader.lazy({name: found[name] for name in SPELLING} | numbers), on=list(SPELLING))
    rows = rows.with_columns(plan=col("plan_number"), arm=col("arm_number"))
    if not is_whole.all():
        rows = rows.with_columns(**{name: (col(name) * col("scale")).round(4) for name in ("price", "asked")})
    has_row_per_bill = bool((found["days"] <= 2 * days[code] + 3).all())
    top_prices = np.zeros(len(plans))
    np.maximum.at(top_prices, code, found["price"] * scale[code])
    return rows, Catalogue(plans, terms, days, top_prices, arms, has_row_per_bill, notes)


def _commonest(names: list[str], rows: list[int]) -> tuple[list[str], list[str]]:
    """Each name in its commonest spelling, and the names that have several."""
    spellings: dict[str, Counter[str]] = {}
    keys = [folded(name) for name in names]
    for key, name, count in zip(keys, names, rows, strict=True):
        spellings.setdefault(key, Counter())[" ".join(name.split())] += count
    best = {key: max(sorted(counts), key=counts.__getitem__) for key, counts in spellings.items()}
    return [best[key] for key in keys], sorted(best[key] for key, counts in spellings.items() if len(counts) > 1)


def _matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def _kinds(names: list[str], intervals: list[str], config: HistoryConfig) -> tuple[list[tuple[str, float]], list[str]]:
    """Each spelling's group and days between bills."""
    names = [name or (NO_PLAN if any(names) else ONLY_PLAN) for name in names] if "" in names else names
    members = [(group, pattern) for group, patterns in config.group_plans.items() for pattern in patterns]
    groups = [next((group for group, pattern in members if _matches(name, pattern)), name) for name in names]
    wanted = [(("group_plans", group), pattern, names) for group, pattern in members]
    wanted += [(("intervals", pattern), pattern, names + groups) for pattern in config.intervals]
    faults = [
        Fault(("fit", *at), unknown("plan", pattern, sorted(set(known))))
        for at, pattern, known in wanted
        if not any(_matches(name, pattern) for name in known)
    ]
    if faults:
        raise InputError(faults)
    kinds, guessed, assumed = [], set(), False
    for name, group, interval in zip(names, groups, intervals, strict=True):
        stated = (every for key, every in config.intervals.items() if _matches(name, key) or _matches(group, key))
        interval = next(stated, interval)
        days = days_in(interval) if interval else days_by_name(name)
        if interval and not days:
            message = f"is needed for '{name}', whose interval '{interval}' is not one such as month, year or 6 months"
            raise InputError([Fault(("fit", "intervals"), message)])
        if not interval and days and days != DAYS[config.period]:
            guessed.add(f"{name} is billed {in_words(days)}")
        assumed |= not days and config.period != "month"
        kinds.append((group, days or DAYS[config.period]))
    notes = [f"Going by the name, {listed(sorted(guessed))}. If not, set `intervals`."] if guessed else []
    notes += [f"Prices are taken to be per {config.period}. If not, set `intervals`."] * assumed
    return kinds, notes


def _check(plans: list[str]) -> None:
    at = ("fit", "group_plans")
    if len(plans) > MAX_PLANS:
        message = f"the history has {len(plans):,} plans ({listed(plans, 8)}), where {MAX_PLANS} is the limit; {GROUP}"
        raise InputError([Fault(at, message)])
    for plan in plans:
        if plan == "period" or not plan.isprintable():
            raise InputError([Fault(at, f"{plan!r} is no name for a price; give the plan another here")])
