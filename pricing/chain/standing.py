"""What a model's states and moves mean: who is on service, for how long, and which moves change that."""

import re
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pricing.chain.moves import within_reach
from pricing.market import response
from pricing.market.lifecycle import LifecycleModel
from pricing.market.model import Market

KINDS = ("churn", "join", "switch")  # of move; `kind` counts them from 1, and 0 is any other
CHURN, JOIN, SWITCH = 1, 2, 3
_AGE = re.compile(r"(gone_)?(\d+)(?:_\+(\d+))?")


class Standing:
    """Arrays by [states], or by [moves, states]."""

    def __init__(self, market: Market) -> None:
        self.market, states = market, market.graph.states
        self.dest = market.chain().dest
        self.plan = np.array([state.plan for state in states], object)
        self.segment = np.array([state.segment for state in states], object)
        self.pays = np.array([state.bill is not None for state in states])
        # Only the lifecycle form counts time: tenure in bills, or minus the periods away. Otherwise it is 0.
        self.age, self.position = np.zeros((2, len(states)), int)
        for s, state in enumerate(states):
            if state.plan and isinstance(market.model, LifecycleModel):
                prefix = len(state.plan) + 1 + (len(state.segment) + 1 if state.segment else 0)
                gone, age, position = _AGE.findall(state.name[prefix:])[0]
                self.age[s], self.position[s] = -int(age) if gone else int(age), int(position or 0)
        self.is_on = self.pays | (self.age > 0)  # a lifecycle's free trials too
        self.exists = np.arange(len(self.dest))[:, None] < [len(s.remainder) + len(s.moves) for s in states]
        self.leads_on = self.is_on[self.dest]
        kinds = [
            self.is_on & ~self.leads_on,
            ~self.is_on & self.leads_on,
            self.is_on & (self.plan != self.plan[self.dest]),
        ]
        self.kind = np.select(kinds, [CHURN, JOIN, SWITCH]).astype(np.int32)

    @cached_property
    def chances(self) -> np.ndarray:
        """Of each move at today's prices, in a period without a season."""
        chain, z = self.market.chain(), self.market.features(self.market.today).copy()
        z[len(self.market.wiring.price_signals) : chain.slope.shape[-1]] = 0
        return response.probabilities(chain, z)[..., 0]

    @cached_property
    def bills(self) -> np.ndarray:
        """Today's, where a state pays."""
        return self.market.features(self.market.today)[self.market.chain().bill, 0]

    def chance_of(self, kind: int) -> np.ndarray:
        return (self.chances * (self.kind == kind)).sum(axis=0)

    @cached_property
    def is_former(self) -> np.ndarray:
        """Off service, and within a subscriber's reach."""
        return within_reach(self.dest, self.pays) & ~self.is_on

    def locate(self, plans: Sequence[str], plan: np.ndarray, age: np.ndarray, bill: np.ndarray) -> np.ndarray:
        """The nearest states to customers on `plans[plan]` for `age` periods, or away from it if that is negative.

        A `bill` of NaN is the plan's own price.
        """
        market, graph, amounts = self.market, self.market.graph, np.unique(self.bills)
        bill = np.where(np.isnan(bill), np.array([graph.prices[name] for name in plans])[plan], bill)
        amount = ((amounts[1:] + amounts[:-1]) / 2).searchsorted(bill)
        keys = (plan.astype(np.int64) * len(amounts) + amount) * 2**32 + age
        _, examples, example = np.unique(keys, return_index=True, return_inverse=True)
        of_plan, found = [self.plan == name for name in plans], []
        for i in examples:
            term = graph.terms[plans[plan[i]]]
            options = np.flatnonzero(of_plan[plan[i]] & (self.pays if age[i] > 0 else self.age < 0))
            misses = [-market.households[options], abs(self.age[options] - age[i])]
            if age[i] > 0:
                tenure, position = divmod(age[i] - 1, term)
                misses[1] = abs(self.age[options] - tenure - 1) + term * (self.position[options] != position) * age[i]
                misses.append(abs(self.bills[options] - amounts[amount[i]]))
            found.append(options[np.lexsort(misses)[0]])
        return np.array(found, int)[example]
