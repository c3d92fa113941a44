"""Households in bins by their propensity to be on service a period later, each bin with rates of its own."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from pricing.chain.standing import Standing
from pricing.estimation.households.spells import DOUBLINGS, Choice, Spells

FEWEST_OF_EACH = 10  # outcomes in a bin, for overlap
PRIOR_MOVES = 20.0  # how far each stretch of tenure is drawn to its bin's overall rate


class Bin(NamedTuple):
    kind: int  # of the move whose score it is a bin of
    number: int  # from 1, the least likely to be on service
    moves: float
    stays: float
    members: np.ndarray  # [customers] true of those in it today
    shifts: dict[int, np.ndarray]  # of log-odds, by kind of move and by `stretch`

    @property
    def has_overlap(self) -> bool:
        return bool(min(self.moves, self.stays) >= FEWEST_OF_EACH)


def stretch(standing: Standing) -> np.ndarray:
    """[states]: 0 for the first period, and one more for each doubling."""
    return np.log2(np.abs(standing.age).clip(1, 2**DOUBLINGS)).astype(int)


def _shift(choice: Choice, spells: Spells, odds: np.ndarray) -> np.ndarray:
    """Mantel and Haenszel's odds ratio against all households, over the states of each stretch."""
    moves, stays = choice.tally(spells)
    above, below = (np.bincount(stretch(choice.standing), x / (1 + odds), DOUBLINGS + 1) for x in (moves, stays * odds))
    overall = (above.sum() + 0.5) / (below.sum() + 0.5)
    return np.log((above + PRIOR_MOVES * overall) / (below + PRIOR_MOVES))


def binned(
    choice: Choice, scores: tuple[np.ndarray, np.ndarray], count: int, spells: Spells, odds: Mapping[Choice, np.ndarray]
) -> Iterator[Bin]:
    """`scores` are the customers' when they were followed, and today. Equal scores share a bin."""
    followed = scores[0][np.unique(spells.customer[choice.trials(spells).first > 0])]
    edges = np.unique(np.quantile(followed, np.arange(1, count) / count, method="lower"))
    then, today = (edges[edges < followed.max()].searchsorted(score) for score in scores)
    for number in range(int((edges < followed.max()).sum()) + 1):
        own = spells.where(then[spells.customer] == number)
        shifts = {other.kind: _shift(other, own, pooled) for other, pooled in odds.items()}
        moves, stays = choice.tally(own)
        yield Bin(choice.kind, number + 1, moves.sum(), stays.sum(), today == number, shifts)
