"""The parts that a rate's log odds add up from, each with a normal prior whose width the data may set."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

Rows = dict[str, np.ndarray]
SLOPE_MEMORY = 3.0  # in log tenure: how long a curve keeps its direction, and so how it goes on past the data


@dataclass(frozen=True)
class Term:
    """Effects that are `scale * root @ standard normals`. `by`, `times` and `along` name columns of the rows."""

    role: str
    scale: float
    trust: float = math.inf  # what `scale` counts for against the data, in effects seen
    by: str = ""  # a separate copy for each value of this
    times: str = ""  # multiplies the effect
    along: str = ""  # the effect runs straight between `knots` of this
    knots: np.ndarray = field(default_factory=lambda: np.zeros(1))
    root: np.ndarray = field(default_factory=lambda: np.ones((1, 1)))

    def design(self, rows: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Which of its effects each row takes, and how much of each, as [rows, 1 or 2]."""
        count = len(rows["offset"])
        first = (rows[self.by] * len(self.knots) if self.by else np.zeros(count, int))[:, None]
        times = (rows[self.times] if self.times else np.ones(count))[:, None]
        if len(self.knots) == 1:
            return first, times
        place = np.interp(rows[self.along], self.knots, np.arange(len(self.knots)))[:, None]
        before = np.minimum(place.astype(int), len(self.knots) - 2)
        return first + before + np.arange(2), times * np.hstack([before + 1 - place, place - before])


def bending(ages: np.ndarray) -> np.ndarray:
    """The root of a curve whose slope against log age changes slowly, so that neighbours share strength."""
    if len(ages) == 1:
        return np.zeros((1, 1))
    place = np.log(ages)
    middle = (place[1:] + place[:-1]) / 2
    slopes = np.linalg.cholesky(np.exp(-np.abs(middle[:, None] - middle) / SLOPE_MEMORY))
    levels = np.tril(np.tile(np.diff(place), (len(ages), 1)), -1) @ slopes
    return levels - levels.mean(axis=0)


def wandering(places: np.ndarray) -> np.ndarray:
    """The root of a random walk that ends at zero."""
    if len(places) == 1:
        return np.zeros((1, 1))
    return np.triu(np.tile(np.sqrt(np.diff(places)), (len(places), 1)))


def yearly(slots: int) -> tuple[np.ndarray, np.ndarray]:
    """The roots of a season's two parts: a smooth wave, and each month's own effect."""
    angle = 2 * np.pi * np.arange(slots) / slots
    return np.column_stack([np.sin(angle), np.cos(angle)]), np.eye(slots) - 1 / slots
