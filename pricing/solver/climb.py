"""Improving one schedule until no move helps."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pricing.solver import lanes
from pricing.solver.neighbours import best_neighbour
from pricing.solver.polish import polish
from pricing.solver.problem import Candidate
from pricing.solver.settings import SolverSettings
from pricing.solver.weave import weave

Move = Callable[[Candidate], Candidate]


class Climb(NamedTuple):
    best: Candidate
    residual: float  # the largest relative gain in the last round
    moves: int


def weaving(family: lanes.Lanes, best: Candidate) -> Candidate:
    problem, paths = best.problem, family(best.schedule.prices)
    return problem.tried(best, paths.tobytes(), partial(weave, best, paths, lanes.width_for(problem.rules)))


def editing(best: Candidate) -> Candidate:
    return best.problem.tried(best, b"edit", partial(best_neighbour, best))


class Climber:
    def __init__(self, settings: SolverSettings) -> None:
        self.settings = settings
        self.polish: Move = partial(polish, tolerance=settings.tolerance)

    def backups(self, best: Candidate) -> list[Sequence[Move]]:
        """The usual tiers of moves, cheapest and likeliest to help first."""
        rules = best.problem.rules
        first, further = ([partial(weaving, f) for f in found(rules)] for found in (lanes.single_price, lanes.further))
        return [first, [self.polish], further]

    def __call__(self, best: Candidate, *tiers: Sequence[Move]) -> Climb:
        """A later tier is tried only once the earlier ones have stalled."""
        moves = [move for tier in tiers for move in tier]
        tier_of = [place for place, tier in enumerate(tiers) for _ in tier]
        gains = np.full(len(moves), np.inf)  # of each move, if it has been tried since the last real gain
        last_tried = np.zeros(len(moves), int)
        last_gain, turn = 0.0, 0
        while np.isinf(gains).any():
            if turn == self.settings.max_rounds * len(moves):
                return Climb(best, last_gain, turn)
            turn += 1
            index = min(np.flatnonzero(np.isinf(gains)), key=lambda i: (tier_of[i], last_tried[i]))
            found = moves[index](best)
            gains[index], best, last_tried[index] = found.gain_over(best), found, turn
            if gains[index] > self.settings.tolerance:
                last_gain, gains[:] = float(gains[index]), np.inf
        return Climb(best, float(gains.max(initial=0)), turn)
