"""Values for each household, from a transition matrix of its own."""

import numpy as np

from pricing.chain.kernel import on_device
from pricing.chain.lifetimes import Lifetimes
from pricing.inputs.estimates import INTERVAL
from pricing.market.response import Chain
from pricing.studies.ltv.events import Events, picked

COLUMNS = ("ltv", "incremental", "chance_of_leaving", "value_at_risk")
HOUSEHOLDS_AT_ONCE = 50_000


class Personal:
    """`multipliers` are [rows, kinds of move]. Answers have the `COLUMNS` along their first axis."""

    def __init__(
        self, lifetimes: Lifetimes, events: Events, chain: Chain, leaving_within: int, only_bills: bool = False
    ) -> None:
        """`only_bills` counts just what subscribers pay until they leave, less fees."""
        self.only_bills, chain = only_bills, chain._replace(cost=chain.cost * (not only_bills))
        self.lifetimes, self.events, self.chain, self.periods = lifetimes, events, on_device(chain), leaving_within

    def _outcomes(self, odds: np.ndarray, states: np.ndarray) -> np.ndarray:
        values = self.lifetimes.values(self.chain, odds, until_leaving=self.only_bills)
        values = values * self.events.standing.is_on[:, None] if self.only_bills else values
        at_stake = self.events.at_stake(values, states)
        staying = picked(self.lifetimes.survival(self.chain, odds, self.periods), states)
        leaving = np.where(self.events.standing.is_on[states], (1 - staying).clip(0, 1), np.nan)
        return np.stack([picked(values, states), at_stake, leaving, np.where(leaving == 0, 0, leaving * at_stake)])

    def of_each(self, multipliers: np.ndarray, states: np.ndarray) -> np.ndarray:
        """[columns, households], where each has one row of `multipliers`."""
        return self.lifetimes.in_pieces(multipliers, lambda odds, rows: self._outcomes(odds, states[rows]))

    def of_types(self, multipliers: np.ndarray, types: np.ndarray, states: np.ndarray) -> np.ndarray:
        """The mean over each household's draws `types` [households, draws], which are rows of `multipliers`.

        Two more columns give the interval of its LTV. Households share types, so each is solved only once.
        """
        held, place = np.unique(states, return_inverse=True)
        table = self.lifetimes.in_pieces(multipliers, lambda odds, _: self._outcomes(odds, held[:, None, None]))
        found = np.empty((len(COLUMNS) + len(INTERVAL), len(states)))
        ranks = (np.array(INTERVAL) * types.shape[1]).astype(int)
        for start in range(0, len(states), HOUSEHOLDS_AT_ONCE):
            part = slice(start, start + HOUSEHOLDS_AT_ONCE)
            drawn = table.reshape(len(COLUMNS), -1).take(place[part, None] * len(multipliers) + types[part], axis=1)
            found[:, part] = *drawn.mean(axis=-1), *np.sort(drawn[0]).T[ranks]
        return found
