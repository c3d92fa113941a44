"""Sign-ups, win-backs and saves: the value of where each puts a household, less that of where it would have gone."""

from typing import NamedTuple

import numpy as np

from pricing.chain.lifetimes import Lifetimes
from pricing.market.response import Chain, probabilities

EVENTS = {"signup": "sign-up", "winback": "win-back", "save": "save"}
TINY = 1e-100  # as a weight, it counts only where nothing else does


class Worth(NamedTuple):
    """Each is [events, cases], or [cases] for a mix of events."""

    incremental: np.ndarray
    classic: np.ndarray

    def mixed(self, weights: np.ndarray) -> "Worth":
        return Worth(weights @ self.incremental, weights @ self.classic)


def _shares(weights: np.ndarray) -> np.ndarray:
    return weights / np.maximum(weights.sum(axis=0), TINY)


class Events:
    """One for each way onto service, or on within it, out of a state from which households may also be off it."""

    def __init__(self, lifetimes: Lifetimes, chain: Chain) -> None:
        standing, chances = lifetimes.standing, probabilities(chain, lifetimes.future.opening[0])[..., 0]
        self.standing, dest, states = standing, standing.dest, np.arange(len(standing.plan))
        on, off = ((chances + TINY) * (standing.exists & (standing.leads_on == side)) for side in (True, False))
        # A save keeps a subscriber on their usual way; those who join do so in today's mix of plans.
        usual = np.where(standing.is_on, np.arange(len(dest))[:, None] == on.argmax(axis=0), _shares(on))
        self._otherwise, self._contrast = _shares(off), usual - _shares(off)
        has_choice = on.any(axis=0) & off.any(axis=0)

        self.state, slot = np.nonzero((on * has_choice).T)
        self.to = dest[slot, self.state]
        pace = np.where(standing.is_on, off.sum(axis=0), on.sum(axis=0)) * chain.households[0]
        self.flow = (usual * pace)[slot, self.state]
        # A trial that converts is no save of a paying subscriber.
        self._is_typical = (usual[slot, self.state] > 0) & (standing.pays | ~standing.is_on)[self.state]
        self.event = np.select([standing.is_on, standing.is_former], ["save", "winback"], "signup")[self.state]
        self.tenure = np.abs(standing.age[self.state])

        # Between two bills of a longer term, what is at stake is the coming renewal.
        self._decides, onward = states, dest[chances.argmax(axis=0), states]
        for _ in range(max(state.term for state in standing.market.graph.states) + standing.age.max(initial=0)):
            self._decides = np.where(has_choice[self._decides] | ~standing.is_on, self._decides, onward[self._decides])
        self._has_choice = has_choice[self._decides]

    def worth(self, values: np.ndarray) -> Worth:
        """From each state's value [states, cases]."""
        ways = zip(self._otherwise, self.standing.dest, strict=True)
        baseline = sum(share[:, None] * values[dest] for share, dest in ways)
        return Worth(values[self.to] - np.asarray(baseline)[self.state], values[self.to])

    def at_stake(self, values: np.ndarray, states: np.ndarray) -> np.ndarray:
        """What a save or a join is worth in `states` [..., blocks, cases], from values [blocks, states, cases]."""
        deciding = self._decides[states]
        ways = zip(self._contrast, self.standing.dest, strict=True)
        found = sum(share[deciding] * picked(values, dest[deciding]) for share, dest in ways)
        return np.where(self._has_choice[states], found, np.nan)

    def mix(
        self, event: str, plan: str | None = None, segment: str | None = None, tenure: int | None = None
    ) -> np.ndarray:
        """Each event's share of those of one sort, as they now occur; all zero if the model has none."""
        # A model with one pool of outsiders does not tell those who have left from those who never came.
        chosen = self.event == ("winback" if event == "signup" and "signup" not in self.event else event)
        for wanted, names in ((plan, self.standing.plan), (segment, self.standing.segment)):
            chosen &= wanted is None or names[self.to] == wanted
        chosen &= self._is_typical
        if tenure is not None:
            chosen &= self.tenure == min(tenure, self.tenure[chosen].max(initial=0))
        return _shares((self.flow + TINY) * chosen)


def picked(values: np.ndarray, states: np.ndarray) -> np.ndarray:
    """From [blocks, states, cases], each household's entries for `states` [..., blocks, cases]."""
    blocks, count, cases = values.shape
    return values.take(np.arange(blocks)[:, None] * count * cases + np.arange(cases) + states * cases)
