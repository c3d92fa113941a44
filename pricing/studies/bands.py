"""Draws as 90% bands in tables. The first axis of any array here holds the draws, and then the central value."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pricing.errors import InputError
from pricing.inputs.estimates import INTERVAL
from pricing.market.setting import Setting
from pricing.results import Table

USUAL_DRAWS, FEWEST_DRAWS = 1000, 100
USUAL_WORK, MOST_WORK = 2e8, 2e10  # moves, over all periods and draws
MOST_KEPT = 6e7  # numbers held at once


def draws_within(asked: int | None, work: int, kept: int) -> int:
    """How many draws to make, given one's `work` and the numbers `kept` of it. By default a large job gets fewer."""
    most = int(min(MOST_WORK / work, MOST_KEPT / kept))
    draws = asked or max(min(USUAL_DRAWS, int(USUAL_WORK / work), most), FEWEST_DRAWS)
    if draws > most:
        raise InputError(f"{draws:,} draws of this size are too many, where {most:,} fit; lower `draws` or `periods`")
    return draws


def banded(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """A band always holds its central value, even one as small as a tenth of a household."""
    central, (low, high) = values[-1], np.quantile(values[:-1], INTERVAL, axis=0, method="weibull")
    return {name: central, f"{name}_low": np.minimum(low, central), f"{name}_high": np.maximum(high, central)}


def table_of(columns: Mapping[str, Any]) -> Table:
    return Table(list(columns), list(map(list, zip(*(np.ravel(x).tolist() for x in columns.values()), strict=True))))


def by_period(calendar: Setting, columns: Mapping[str, np.ndarray]) -> Table:
    """From columns [periods, ...], with each period's first day where the calendar has a start."""
    shape = next(iter(columns.values())).shape
    periods = np.arange(shape[0]).repeat(np.prod(shape[1:], dtype=int))
    dates = {"date": np.array([str(calendar.date(t)) for t in range(shape[0])])[periods]} if calendar.start else {}
    return table_of({"period": periods, **dates, **columns})


def in_words(row: Mapping[str, Any], name: str, written: Any) -> str:
    """A value, with its band where it has one."""
    central, low, high = (written(row[name + end]) for end in ("", "_low", "_high"))
    return central if low == high else f"{central} ({low} to {high})"
