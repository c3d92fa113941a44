"""Schedules in, numbers out: the kernels as the rest of the product calls them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pricing.chain import projection, valuation
from pricing.chain.kernel import on_device
from pricing.chain.projection import Totals
from pricing.chain.valuation import Marginals
from pricing.errors import ConvergenceError
from pricing.market.model import STEP_ROUNDING, Market
from pricing.market.response import Chain, Course
from pricing.market.schedule import Schedule

CYCLE_ROOM = 128  # cycles up to this long share one compiled kernel
FEWEST_STEPS = 96  # likewise, on a small chain, all plans of the usual lengths
SMALL_CHAIN = 3000  # moves


class Evaluator:
    """Values and projects announced schedules on one chain, after `previous` prices (default: today's).

    Batches are `prices[schedule, period, price]` with one `repeat_from`.
    """

    def __init__(self, market: Market, chain: Chain, previous: np.ndarray | None = None) -> None:
        self.market, self.chain, self.device_chain = market, chain, on_device(chain)
        self.previous = market.today if previous is None else previous
        self.draws = len(chain.households)

    def course(self, prices: np.ndarray, repeat_from: int, steps: int = 0) -> tuple[Any, np.ndarray, int]:
        """A course of at least `steps` steps, the schedule's row for each of its own, and cycle room."""
        length = prices.shape[1]
        needed = len(self.market.timeline(length, repeat_from, steps).calendar)
        fewest = FEWEST_STEPS if self.chain.dest.size < SMALL_CHAIN else 0
        timeline = self.market.timeline(length, repeat_from, max(needed + -needed % STEP_ROUNDING, fewest))
        table = np.concatenate([prices, np.broadcast_to(self.previous, prices[:, :1].shape)], axis=1)
        laid_out: Any = table[:, timeline.rows].transpose(1, 2, 0), timeline.calendar, np.int64(timeline.loop)
        is_held = repeat_from == length - 1
        room = timeline.cycle if is_held else -(-timeline.cycle // CYCLE_ROOM) * CYCLE_ROOM
        return Course(*laid_out), timeline.rows, min(room, len(timeline.calendar))

    def values(self, prices: np.ndarray, repeat_from: int) -> np.ndarray:
        """[draws, schedules]."""
        course, _, room = self.course(prices, repeat_from)
        return _finite(valuation.values(self.device_chain, course, cycle_room=room))

    def marginals(self, schedule: Schedule, weights: np.ndarray | None = None, steps: int = 0) -> Marginals:
        """With `price_slope` by the schedule's own rows."""
        course, rows, _ = self.course(schedule.prices[None], schedule.repeat_from, steps)
        weights = np.full(self.draws, 1 / self.draws) if weights is None else weights
        found = valuation.marginals(self.device_chain, course, weights)
        by_row: Any = np.zeros((len(schedule) + 1, schedule.prices.shape[1]))
        np.add.at(by_row, rows, found.price_slope)
        return found._replace(values=_finite(found.values), price_slope=by_row[:-1])

    def model_gradient(self, schedule: Schedule) -> dict[str, Any]:
        course, _, _ = self.course(schedule.prices[None], schedule.repeat_from)
        return valuation.model_gradient(self.device_chain, course)

    def totals(self, prices: np.ndarray, repeat_from: int, steps: int) -> Totals:
        course, _, _ = self.course(prices, repeat_from, steps)
        return Totals(*(x[:steps] for x in projection.project(self.device_chain, course)))

    def values_of(self, schedules: Sequence[Schedule]) -> np.ndarray:
        """[draws, schedules], for schedules of any shapes."""
        found = [self.values(schedule.prices[None], schedule.repeat_from) for schedule in schedules]
        return np.concatenate(found, axis=1)

    def totals_of(self, schedules: Sequence[Schedule], steps: int) -> Totals:
        return self.totals(np.stack([schedule.first(steps) for schedule in schedules]), steps - 1, steps)


def _finite(values: Any) -> Any:
    if not np.isfinite(values).all():
        raise ConvergenceError("a schedule's value could not be computed; the discount may be too close to 1")
    return values
