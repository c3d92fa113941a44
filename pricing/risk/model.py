"""One account's model: how it is learnt from a sample, and what it says of any buyer."""

import math
import threading
from collections import defaultdict
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from pricing.risk import calibration, process
from pricing.risk.features import SAMPLE, Sample, stacked
from pricing.tables.frames import Columns, take

CUT_OFFS = 8
EXAMPLES = 3 * SAMPLE
MOST_EVIDENCE = 10_000  # buyers' worth: shops change, so even a large one's past never outweighs the priors entirely
LEAST_HISTORY = 14  # days before a cut-off
LEAST_PER_PRODUCT = 20  # repeat buyers, for a product to have a typical gap of its own
DEFAULT_CYCLE = 45
SCORES = ("risk", "stopped", "lapse", "lapse_days", "due_gap", "next_gap")


@dataclass(frozen=True)
class Model:
    """Plain numbers, with no customer's id. Days count from 1970."""

    as_of: int
    horizon_days: int
    cycle_days: int
    for_good_days: int  # a gap this long counts as having stopped
    log_gap: float  # typical, as the next two
    log_units: float
    log_gaps: dict[str, float] = field(default_factory=dict)  # by product
    process: list[float] = field(default_factory=list)
    correction: list[list[float]] = field(default_factory=lambda: calibration.no_correction().tolist())
    cut_offs: list[int] = field(default_factory=list)  # at which the correction was learnt

    def data(self) -> dict[str, Any]:
        """For JSON; `Model(**data)` is the model again."""
        return asdict(self)

    @property
    def stretch(self) -> float:
        """By what power of the units bought a regular buyer's gap grows."""
        return self.process[-1]

    def _log_gap(self, rows: Columns) -> np.ndarray:
        if self.log_gaps:
            which, products = pd.factorize(rows["product"])
            return np.array([self.log_gaps.get(product, self.log_gap) for product in products], float)[which]
        return np.full(len(rows["day"]), self.log_gap)

    def _habit_days(self, rows: Columns) -> np.ndarray:
        """The mean of a buyer's gaps and one of the shop's cycles, each stretched to the units last bought."""
        units, stretch = rows["units"], max(self.stretch, 0)
        own = (rows["day"] - rows["first"]) * (units * rows["orders"] / rows["bought"]) ** stretch
        return (own + self.cycles(rows) * (units / math.exp(self.log_units)) ** stretch) / rows["orders"]

    def cycles(self, rows: Columns) -> np.ndarray:
        """The reorder cycle in days: the shop's, or for a pair its product's."""
        return self.cycle_days * np.exp(self._log_gap(rows) - self.log_gap)

    def predict(self, rows: Columns, wanted: tuple[str, ...] = SCORES) -> Columns:
        """Each row's answer depends on that row alone. Gaps are medians, in days from the last order."""
        log_gap, n, parts = self._log_gap(rows), len(rows["day"]), []
        inputs = process.statistics(rows, log_gap, self.log_units) | calibration.facts(rows, log_gap)
        inputs["habit_days"] = self._habit_days(rows)
        fixed = (
            np.array(self.process),
            np.array(self.correction),
            np.array([self.horizon_days, self.for_good_days], float),
        )
        for start in range(0, max(n, 1), SAMPLE):
            found = calibration.predict(_padded(inputs, start), *fixed)
            parts.append({name: found[name][: n - start] for name in wanted})
        return stacked(parts)


def _padded(columns: Columns, start: int = 0) -> Columns:
    """Always one shape, so that each kernel is compiled once."""
    part = {name: column[start : start + SAMPLE] for name, column in columns.items()}
    return {name: np.resize(x, SAMPLE) if len(x) < SAMPLE else x for name, x in part.items()}


@cache
def compile_ahead() -> None:
    """Call each kernel on no data, in a thread of its own: on a first run they compile while the engine works."""
    rows, nothing = defaultdict[str, np.ndarray](lambda: np.ones(SAMPLE)), np.zeros(SAMPLE)
    signals = np.zeros((SAMPLE, len(calibration.SIGNALS)))
    examples = {"signals": signals, "odds": signals[:, :2], "gone": nothing > 0, "weight": nothing, "season": nothing}
    for call in (
        lambda: process.descend(process.statistics(rows, nothing, 0), nothing),
        lambda: Model(0, 1, 1, 2, 0, 0, process=process.PRIOR.tolist()).predict(rows),
        lambda: calibration.fit_correction(examples, EXAMPLES),
    ):
        threading.Thread(target=call).start()


def reorder_cycle(rows: Columns) -> int:
    """The median repeat buyer's mean gap, in days."""
    rows = take(rows, rows["orders"] > 1)
    gaps = (rows["day"] - rows["first"]) / (rows["orders"] - 1)
    return round(float(np.median(gaps))) if len(gaps) else DEFAULT_CYCLE


def _typical_gaps(rows: Columns, overall: float) -> dict[str, float]:
    if "product" not in rows:
        return {}
    rows = take(rows, rows["orders"] > 1)
    products, which, buyers = np.unique(rows["product"], return_inverse=True, return_counts=True)
    means = (np.bincount(which, rows["log_gap"]) + overall) / (np.bincount(which, rows["orders"] - 1) + 1)
    return dict(zip(products[buyers >= LEAST_PER_PRODUCT], means[buyers >= LEAST_PER_PRODUCT].tolist(), strict=True))


def learn(sample: Sample, as_of: int, horizon_days: int | None) -> Model:
    """From purchases up to the end of `as_of`."""
    # Days after the last order may be missing from the export, so nothing is learnt from their silence.
    seen = sample.last_order(as_of)
    rows = sample.at(seen)
    cycle = reorder_cycle(rows)
    log_gap = float((rows["log_gap"].sum() + math.log(DEFAULT_CYCLE)) / ((rows["orders"] - 1).sum() + 1))
    horizon = horizon_days or min(7 * math.ceil(2 * cycle / 7), 364)
    # A history cannot tell a gap much longer than itself from stopping.
    for_good = as_of - sample.opening(seen) + max(horizon, 365)
    log_units = float(np.log(rows["units"]).mean())
    model = Model(as_of, horizon, cycle, for_good, log_gap, log_units, _typical_gaps(rows, log_gap))
    inputs = process.statistics(rows, model._log_gap(rows), model.log_units)
    fitted = process.fit_process(_padded(inputs), 1.0 * (np.arange(SAMPLE) < len(rows["day"])))
    return _corrected(replace(model, process=fitted.tolist()), sample, seen)


def _corrected(model: Model, sample: Sample, seen: int) -> Model:
    """With a correction learnt at cut-offs whose whole horizon has passed, if there are any."""
    opening, horizon = sample.opening(seen), model.horizon_days
    if (last := seen - horizon) <= opening + LEAST_HISTORY:
        return model
    first = max(opening + (last - opening) / 4, last - 365)
    cuts = np.unique(np.linspace(first, last, CUT_OFFS).astype(int)).tolist()
    rows = stacked([sample.at(cut) for cut in cuts])
    rows = take(rows, np.linspace(0, (n := len(rows["day"])) - 1, min(n, EXAMPLES)).round().astype(int))
    ago = seen - rows["day"] - rows["silence"]
    # Overlapping windows tell the same story twice.
    evidence = min(n * min(1, (1 + (last - first) / horizon) / len(cuts)), MOST_EVIDENCE)
    examples = model.predict(rows, ("odds", "signals")) | {
        "gone": rows["next"] - rows["day"] - rows["silence"] > horizon,
        "weight": np.full(len(ago), evidence / len(ago)),
        "season": np.exp(-0.5 * (((ago + 182) % 365 - 182) / max(30, horizon / 2)) ** 2) * (ago > 270),
    }
    return replace(model, correction=calibration.fit_correction(examples, EXAMPLES).tolist(), cut_offs=cuts)
