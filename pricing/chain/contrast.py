"""The gap between two worlds, and where it comes from.

Each period, the households of one world make some moves more often than they would have in the other. That excess
is put down to its kind of move and carried on at the other world's rates, so a cancellation counts for as long as
the subscriber would have stayed, less the chance that they come back. What the households pay more is price.
The parts add up to the gap exactly.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pricing.chain.moves import Flow

PARTS = ("price", "churn", "acquisition", "switching", "starting point")
PRICE, CHURN, ACQUISITION, SWITCHING, START = range(len(PARTS))
PART_OF = {Flow.JOINED: ACQUISITION, Flow.REJOINED: ACQUISITION, Flow.LEFT: CHURN, Flow.SWITCHED: SWITCHING}
MOVES_AT_ONCE = 100_000  # over all cases; few enough to stay in cache


class Period(NamedTuple):
    """One world's period beside the other's. `cases` may be 1 anywhere."""

    households: np.ndarray  # [states, cases]
    amounts: np.ndarray  # [measures, states, cases] of one household
    other_amounts: np.ndarray
    views: np.ndarray  # [views, states] 1 for the states in each
    excess: np.ndarray  # [moves, states, cases] moves made, less those that the same households would have made
    other_p: np.ndarray  # [moves, states, cases]


def _posting(rows: np.ndarray, count: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(rows.size), (rows.ravel(), np.arange(rows.size))), shape=(count, rows.size))


class Routes:
    """Where each move leads [moves, states], its part, and where each state's households go otherwise."""

    def __init__(self, dest: np.ndarray, part: np.ndarray, otherwise: np.ndarray) -> None:
        states = dest.shape[1]
        self._arriving = _posting(dest, states)
        gained, lost = (_posting(part * states + to, len(PARTS) * states) for to in (dest, otherwise))
        self._diverted = gained - lost

    def forward(self, p: np.ndarray, households: np.ndarray) -> np.ndarray:
        return self._arriving @ (p * households).reshape(self._arriving.shape[1], -1)

    def contrast(self, periods: Iterable[Period], start: np.ndarray) -> np.ndarray:
        """[cases, periods, 1 + PARTS, measures, views]: the first world's totals, then the parts of the gap.

        `start` [states, cases] is the gap in households at the outset.
        """
        gaps, found = np.zeros((len(PARTS), *start.shape)), []
        gaps[START] = start
        for now in periods:
            totals = np.zeros((1 + len(PARTS), len(now.amounts), len(now.views), start.shape[1]))
            totals[0] = now.views @ (now.households * now.amounts)
            totals[1 + PRICE] = totals[0] - now.views @ (now.households * now.other_amounts)
            for part in np.flatnonzero(gaps.any(axis=(1, 2))):
                totals[1 + part] += now.views @ (gaps[part] * now.other_amounts)
                gaps[part] = self.forward(now.other_p, gaps[part])
            gaps += (self._diverted @ now.excess.reshape(self._diverted.shape[1], -1)).reshape(*gaps.shape[:2], -1)
            found.append(totals)
        return np.moveaxis(np.array(found), -1, 0)
