"""What the solver maximises, and the one gate through which a schedule becomes the best so far."""

import hashlib
import math
import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from pricing.chain.evaluator import Evaluator
from pricing.chain.valuation import Marginals
from pricing.market.response import Chain
from pricing.market.rules import Rules
from pricing.market.schedule import Schedule
from pricing.solver.size import horizon_of, refuse_if_too_large, steps_of

NOISE = 1e-10  # relative differences in value below this are rounding


@dataclass(frozen=True)
class Objective:
    """The mean, over the worst `tail` share of draws, of value less `baseline`. The default is the mean value."""

    tail: float = 1.0
    baseline: np.ndarray = field(default_factory=lambda: np.zeros(1))

    def weights(self, values: np.ndarray) -> np.ndarray:
        """For values [draws, schedules]."""
        rank = (values - self.baseline[:, None]).argsort(axis=0, kind="stable").argsort(axis=0)
        size = self.tail * len(values)
        return np.clip(size - rank, 0, 1) / size

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return (self.weights(values) * (values - self.baseline[:, None])).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A schedule that obeys the rules, floors aside, with its exact score."""

    problem: "Problem"
    schedule: Schedule
    values: np.ndarray  # [draws]
    shortfall: float  # how far it falls below the floors, summed over periods, as a share of them

    @cached_property
    def score(self) -> float:
        return float(self.problem.objective(self.values[:, None])[0])

    @cached_property
    def weights(self) -> np.ndarray:
        return self.problem.objective.weights(self.values[:, None])[:, 0]

    @cached_property
    def marginals(self) -> Marginals:
        return self.problem.evaluator.marginals(self.schedule, self.weights, self.problem.steps)

    def gain_over(self, other: "Candidate") -> float:
        """As a share of the problem's scale. Coming nearer to the floors outweighs any value."""
        if abs(self.shortfall - other.shortfall) > 1e-6 * max(self.shortfall, other.shortfall):
            return math.copysign(1.0, other.shortfall - self.shortfall)
        return (self.score - other.score) / self.problem.scale

    def or_better(self, other: "Candidate | None") -> "Candidate":
        return other if other is not None and other.gain_over(self) > NOISE else self


class Problem:
    def __init__(self, rules: Rules, chain: Chain, objective: Objective | None = None, horizon: int = 0) -> None:
        self.rules, self.market, self.objective = rules, rules.market, objective or Objective()
        self.evaluator = Evaluator(rules.market, chain, rules.previous)
        self.horizon = horizon or horizon_of(rules, chain.discount.mean())
        refuse_if_too_large(rules, self.horizon)
        self.steps, self.floor_periods = steps_of(rules, self.horizon), rules.floor_periods(self.horizon)
        self.is_open_ended = rules.plan is None and not self.floor_periods
        self.on_better: Callable[[Candidate], None] = lambda candidate: None
        self._proposals: dict[bytes, Schedule | None] = {}
        self._proposing: dict[bytes, threading.Lock] = defaultdict(threading.Lock)

    @cached_property
    def start(self) -> Candidate:
        """Holding the allowed prices nearest to today's."""
        return self.score(Schedule.held(np.tile(self.rules.first_prices(), (self.horizon, 1))))

    @cached_property
    def scale(self) -> float:
        """The size of the business, against which gains are measured. Costs could cancel its value out."""
        held = self.start
        billed = np.maximum(held.marginals.price_slope.ravel() @ held.schedule.prices.ravel(), 0)
        return max(abs(float(held.values.mean())), float(billed), 1e-12)

    def slack(self, prices: np.ndarray, repeat_from: int) -> np.ndarray:
        """[schedules, periods x floors]: how far above each floor, as a share of it."""
        if not self.floor_periods:
            return np.zeros((len(prices), 0))
        totals = self.evaluator.totals(prices, repeat_from, self.floor_periods)
        reported = self.market.reporting_index(np.arange(self.floor_periods))[:, None]
        amounts = totals.subscribers.mean(axis=1), totals.recurring_revenue.mean(axis=1) * reported
        shares = [amount / floor - 1 for amount, floor in zip(amounts, self.rules.floors, strict=True) if floor]
        return np.concatenate(shares).T

    def score(self, schedule: Schedule) -> Candidate:
        """Its marginals come almost free with its value, and the next backup needs them."""
        found = self.evaluator.marginals(schedule, steps=self.steps)
        slack = self.slack(schedule.prices[None], schedule.repeat_from)
        candidate = Candidate(self, schedule, np.asarray(found.values), float(shortfall(slack)[0]))
        if self.objective.tail == 1:
            vars(candidate)["marginals"] = found
        return candidate

    def admit(self, schedule: Schedule | None) -> Candidate | None:
        """The candidate, if the schedule obeys the rules."""
        return self.score(schedule) if schedule is not None and self.rules.obeyed_by(schedule) else None

    def better(self, best: Candidate, schedule: Schedule | None) -> Candidate:
        found = best.or_better(self.admit(schedule))
        if found is not best:
            self.on_better(found)
        return found

    def tried(self, best: Candidate, move: bytes, propose: Callable[[], Schedule | None]) -> Candidate:
        """As `better`, but a move is worked out only once from each schedule: searches often meet."""
        key = hashlib.sha256(b"%d %b%b" % (best.schedule.repeat_from, best.schedule.prices.tobytes(), move)).digest()
        with self._proposing[key]:
            if key not in self._proposals:
                self._proposals[key] = propose()
        return self.better(best, self._proposals[key])

    def fitted(self, schedule: Schedule) -> Schedule | None:
        """The nearest rule-abiding schedule of the horizon's length, with its last prices held."""
        rows = self.rules.follow(schedule.first(self.horizon))
        return None if rows is None else Schedule.held(rows)


def shortfall(slack: np.ndarray) -> np.ndarray:
    return np.maximum(-slack - 1e-12, 0).sum(axis=-1)
