"""Two worlds side by side, as tables: by period, by group, and by the parts of the gap."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from pricing.chain.contrast import PARTS, START
from pricing.market.setting import Setting
from pricing.results import Table
from pricing.studies.bands import banded, by_period, table_of

MEASURES = ("subscribers", "revenue", "margin")
ALL = ("all", "all")


@dataclass(frozen=True)
class Effect:
    """Over a span, subscribers are those in its last period, and money is summed."""

    calendar: Setting  # whose period 0 is the first here
    views: list[tuple[str, str]]  # each one's kind and name; `ALL` comes first
    values: np.ndarray  # [draws + 1, periods, 1 + PARTS, measures, views], as `Routes.contrast` gives
    first: int = 0  # the first period that can differ

    @property
    def measures(self) -> tuple[str, ...]:
        return MEASURES[: self.values.shape[3]]

    @property
    def last(self) -> int:
        return self.values.shape[1] - 1

    @cached_property
    def overall(self) -> np.ndarray:
        """[draws + 1, 1 + PARTS, measures, views]."""
        return np.concatenate([self.values[:, -1, :, :1], self.values[:, self.first :, :, 1:].sum(axis=1)], axis=2)

    def _columns(self, values: np.ndarray) -> dict[str, np.ndarray]:
        """From [draws + 1, rows, 1 + PARTS, measures]."""
        columns: dict[str, np.ndarray] = {}
        for index, name in enumerate(self.measures):
            own, gap = values[:, :, 0, index], values[:, :, 1:, index].sum(axis=2)
            columns |= {name: own[-1]} | banded(f"{name}_counterfactual", own - gap) | banded(f"{name}_effect", gap)
        return columns

    @cached_property
    def periods(self) -> Table:
        return by_period(self.calendar, self._columns(self.values[..., 0]))

    @cached_property
    def groups(self) -> Table:
        kinds, names = zip(*self.views, strict=True)
        return table_of({"by": kinds, "group": names} | self._columns(np.moveaxis(self.overall, -1, 1)))

    @cached_property
    def split(self) -> Table:
        parts = self.overall[:, 1:, :, 0]
        shown = len(PARTS) if parts[:, START].any() else START
        columns: dict[str, Any] = {"part": PARTS[:shown]}
        for index, name in enumerate(self.measures):
            columns |= banded(f"{name}_effect", parts[:, :shown, index])
        return table_of(columns)

    def total(self, discount: float) -> dict[str, float]:
        """With discounted money where there is a discount."""
        found = {name: value for name, value in self.groups.records()[0].items() if name not in ("by", "group")}
        gaps = discount ** np.arange(self.last + 1) @ self.values[:, :, 1:, 1:, 0].sum(axis=2)
        for name, gap in zip(self.measures[1:], gaps.T, strict=True) if discount else ():
            found |= {key: float(x) for key, x in banded(f"discounted_{name}_effect", gap).items()}
        return found
