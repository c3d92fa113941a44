"""Fitted numbers with their draws, and a model of them as plain data beside a table of those draws."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from pricing.errors import Location
from pricing.estimation.terms import Rows
from pricing.inputs.estimates import INTERVAL, dotted


@dataclass(frozen=True)
class Drawn:
    centre: float
    draws: np.ndarray

    @property
    def interval(self) -> tuple[float, float]:
        low, high = np.quantile(self.draws, INTERVAL)
        return float(low), float(high)


def asking(count: int, **columns: Any) -> Rows:
    """Rows at which to read a regression. Columns that are not given are zero."""
    rows: Rows = defaultdict(lambda: np.zeros(count, int))
    rows.update((name, np.broadcast_to(column, count)) for name, column in columns.items())
    return rows


def turning_points(ages: np.ndarray, values: np.ndarray, allowed: np.ndarray | float) -> list[int]:
    """Enough of a curve's points that straight lines between them miss none by more than `allowed`."""
    kept = sorted({0, len(ages) - 1})
    while (missed := abs(np.interp(ages, ages[kept], values[kept]) - values) / allowed).max() > 1:
        kept = sorted([*kept, missed.argmax()])
    return kept


def as_curve(ages: np.ndarray, centres: np.ndarray, draws: np.ndarray) -> Drawn | dict[int, Drawn]:
    points = {int(age): Drawn(float(c), d) for age, c, d in zip(ages, centres, draws.T, strict=True)}
    return points if len(points) > 1 else points[int(ages[0])]


def separated(data: Any, draws: dict[str, np.ndarray], at: Location = ()) -> Any:
    """`data` with each fitted number to four figures. Their draws go into `draws`."""
    if isinstance(data, Drawn):
        draws[dotted(at)] = data.draws
        return np.format_float_positional(data.centre + 0.0, 4, fractional=False, trim="-")
    if isinstance(data, dict):
        return {str(key): separated(value, draws, (*at, key)) for key, value in data.items()}
    if isinstance(data, list):
        return [separated(value, draws, (*at, index)) for index, value in enumerate(data)]
    return f"{data:.12g}" if isinstance(data, float) else data
