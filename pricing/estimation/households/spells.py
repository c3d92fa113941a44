"""Each customer's history as spells on a plan or away from it, and what those say about one kind of move."""

from typing import NamedTuple

import numpy as np

from pricing.chain.standing import CHURN, JOIN, Standing
from pricing.history.billing import Stays
from pricing.history.counts import History

UNSEEN = -1
PRIOR_MOVES = 2.0  # how many moves' worth of evidence the model's own rate counts for
LEAST_CHANCE = 1e-4
DOUBLINGS = 6


class Spells(NamedTuple):
    """In the order of customers, and then of time."""

    customer: np.ndarray
    plan: np.ndarray
    first: np.ndarray  # period
    stop: np.ndarray  # the period after its last
    age: np.ndarray  # in its first period; negative while away
    to: np.ndarray  # a plan; their number, for away; or UNSEEN
    is_opening: np.ndarray  # it began before the file does, so its true age is unknown

    @classmethod
    def of(cls, stays: Stays, history: History) -> "Spells":
        periods, away, end = len(history.dates), len(history.plans), stays.end
        has_next = np.diff(stays.customer, append=-1) == 0
        back = np.where(has_next, np.roll(stays.first, -1), periods)
        back_to = np.where(has_next, np.roll(stays.plan, -1), UNSEEN)
        on = (
            stays.customer,
            stays.plan,
            stays.first,
            end,
            stays.age,
            np.where(back == end, back_to, away),
            stays.is_opening,
        )
        off = (stays.customer, stays.plan, end, back, -np.ones_like(end), back_to, np.zeros_like(has_next))
        both = cls(*(np.column_stack(pair).ravel() for pair in zip(on, off, strict=True)))
        return both.where(both.first < both.stop)

    def where(self, chosen: np.ndarray | slice) -> "Spells":
        return Spells(*(column[chosen] for column in self))

    def since(self, start: np.ndarray) -> "Spells":
        """From each customer's own `start` on, where anything was seen to follow."""
        first = np.maximum(self.first, start[self.customer])
        later = self._replace(first=first, age=self.age + np.sign(self.age) * (first - self.first))
        return later.where(first < self.stop - (self.to == UNSEEN))


class Trials(NamedTuple):
    """For each spell, the cells from `first` up to `last` in which it stayed, and whether it then moved."""

    first: np.ndarray
    last: np.ndarray
    moved: np.ndarray


class Choice:
    """One kind of move. A cell is a plan and a number of periods; each belongs to one of the model's states."""

    def __init__(self, kind: int, history: History, standing: Standing, oldest: int) -> None:
        self.kind, self.standing, self.away, self.width = kind, standing, len(history.plans), oldest + 2
        plan, age = np.divmod(np.arange(self.away * self.width), self.width)
        age = age.clip(1) * (-1 if kind == JOIN else 1)
        self.state = standing.locate(history.plans, plan, age, np.full(len(age), np.nan))
        self._plans = history.plans

    def trials(self, spells: Spells) -> Trials:
        """Spells on the other side are empty. One that ends in a rival move says nothing of its last period."""
        is_here, goes_on = (spells.age < 0) == (self.kind == JOIN), (spells.to != UNSEEN) & (spells.to != self.away)
        keeps_plan = (spells.age > 0) & (spells.to == spells.plan)
        moved = spells.to == self.away if self.kind == CHURN else goes_on & ~keeps_plan
        first = spells.plan * self.width + np.abs(spells.age)
        last = first + spells.stop - spells.first - 1 + keeps_plan
        return Trials(*((is_here * column).astype(np.int32) for column in (first, last, moved)))

    def tally(self, spells: Spells) -> tuple[np.ndarray, np.ndarray]:
        """Moves and stays, by state."""
        first, last, moved = self.trials(spells)
        cells, states = len(self.state), len(self.standing.plan)
        stays = np.cumsum(np.bincount(first, minlength=cells) - np.bincount(last, minlength=cells))
        return np.bincount(self.state[last], moved, states), np.bincount(self.state, stays, states)

    def pooled_odds(self, spells: Spells) -> np.ndarray:
        """By state, as they were in these spells, at the prices of the time."""
        moves, stays = self.tally(spells)
        chance = self.standing.chance_of(self.kind).clip(LEAST_CHANCE, 1 - LEAST_CHANCE)
        return (moves + PRIOR_MOVES) / (stays + PRIOR_MOVES * (1 - chance) / chance)

    def terms(self, standing: Standing) -> np.ndarray:
        """[states, terms]: the plan, and each doubling of tenure or of time away."""
        doublings = np.log2(np.abs(standing.age).clip(1))[:, None] - np.arange(DOUBLINGS)
        return np.hstack([standing.plan[:, None] == np.array(self._plans, object), doublings.clip(0, 1)])
