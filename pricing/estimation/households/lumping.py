"""A model with its states joined into groups.

Within a group each state counts by the discounted time that households spend in it. With those weights the
smaller chain spends the same discounted time in each group, so at today's prices it has the same value.
Each group's price responses are then scaled so that a small change does to that value what it did before.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import SuperLU, splu

from pricing.chain.standing import Standing
from pricing.errors import Fault, InputError
from pricing.market import response
from pricing.market.graph import Kind, State

RESPONSES = {Kind.LEVEL: "elasticity", Kind.RISE: "shock"}
MOST_SCALED = 2.0
NO_RESPONSE = 1e-9
UNVISITED = 1e-12  # as a share of all visits, so that states nobody reaches still have rates


def _short(number: float) -> float:
    return float(f"{number:.8g}")


def _price_name(state: State, price: str | float) -> str:
    """The general form bills every period, and has no fixed prices but those that it names."""
    name = price if isinstance(price, str) else f"{state.plan}_at_{price:g}"
    return name if state.term == 1 else f"{name}_per_period"


def _system(chances: np.ndarray, source: np.ndarray, dest: np.ndarray, discount: float) -> SuperLU:
    identity = sparse.eye_array(source.max() + 1, format="csc")
    return splu(identity - discount * sparse.csc_array((chances, (source, dest)), identity.shape))


class Lumping:
    def __init__(self, standing: Standing, discount: float) -> None:
        self.standing, self.market, self.discount = standing, standing.market, discount
        chain, count, graph = self.market.chain(), len(standing.plan), self.market.graph
        system = _system(
            standing.chances.ravel(), np.arange(standing.dest.size) % count, standing.dest.ravel(), discount
        )
        self.visits = system.solve(self.market.households, "T").clip(0)
        self.visits += UNVISITED * max(self.visits.sum(), 1)

        self.pays = [state.bill and _price_name(state, state.bill.price) for state in graph.states]
        self.bills = response.recurring_revenue(chain, self.market.features(self.market.today))[:, 0]
        self.names = {n: n if graph.terms.get(n, 1) == 1 else f"{n}_per_period" for n in graph.prices}
        self.slopes: dict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(standing.dest.shape))
        for index, (kind, tap, base) in enumerate(self.market.wiring.price_signals):
            if kind in RESPONSES and isinstance(tap.price, str):
                slope = chain.slope[..., index] - (standing.chances * chain.slope[..., index]).sum(axis=0)
                # A rise meets a whole term's renewals in turn; here it has one period to do so.
                self.slopes[RESPONSES[kind], self.names[tap.price]] += slope * max(base.first - tap.first, 1)

        self.takings = self.bills * (1 - chain.fee) - chain.cost
        self.values = values = system.solve(self.takings)
        pulls = [(standing.chances * slope * values[standing.dest]).sum(axis=0) for slope in self.slopes.values()]
        self._traits = np.column_stack([values, system.solve(sum(pulls, np.zeros(count)))])

    def groups(self, most: int, only_neighbours: bool) -> list[np.ndarray]:
        """Ward's method along a line, on each state's value and what a rise in prices would take from it."""
        standing, keys = self.standing, dict[tuple[Any, ...], int]()
        sorts = [self.pays, standing.is_on, standing.is_former, *[standing.plan, standing.segment] * only_neighbours]
        sort = np.array([keys.setdefault(key, len(keys)) for key in zip(*sorts, strict=True)])
        if most < len(keys):
            message = f"cannot be below {len(keys)}, as states that pay different prices stay apart; raise it"
            raise InputError([Fault(("fit", "shrink", "states"), message)])
        line = (standing.position, np.abs(standing.age)) if only_neighbours else (self._traits[:, 0],)
        order = np.lexsort((*line, sort))
        starts, weight, mean, sort = np.arange(len(order)), self.visits[order], self._traits[order], sort[order]
        mean /= np.sqrt(np.average((mean - np.average(mean, 0, weight)) ** 2, 0, weight)) + 1e-300
        while len(starts) > most:
            loss = (np.diff(mean, axis=0) ** 2).sum(axis=1) / (1 / weight[1:] + 1 / weight[:-1])
            i = np.where(np.diff(sort), np.inf, loss).argmin()
            mean[i], weight[i] = np.average(mean[i : i + 2], 0, weight[i : i + 2]), weight[i : i + 2].sum()
            starts, weight, mean, sort = (np.delete(x, i + 1, axis=0) for x in (starts, weight, mean, sort))
        return sorted(np.split(order, starts[1:]), key=np.min)

    def name(self, group: np.ndarray) -> str:
        return self.market.states[group[0]] + (f"_and_{len(group) - 1}_more" if len(group) > 1 else "")

    def model(self, groups: list[np.ndarray]) -> dict[str, Any]:
        """In the general form."""
        market, chain, states = self.market, self.market.chain(), dict[str, Any]()
        prices = {
            self.names[name]: price / market.graph.terms.get(name, 1) for name, price in market.graph.prices.items()
        }
        for group in groups:
            numbers = {
                key: np.average(getattr(chain, key)[group], weights=self.visits[group]) for key in ("cost", "fee")
            }
            numbers = {"households": market.households[group].sum(), **numbers}
            states[self.name(group)] = {key: _short(number) for key, number in numbers.items() if number}
            if pays := self.pays[group[0]]:
                states[self.name(group)]["pays"] = pays
                prices.setdefault(pays, float(self.bills[group[0]]))
        setting = {
            key: value for key in ("period", "start", "currency", "notice") if (value := getattr(market.model, key))
        }
        if dates := market.last_changed:
            setting["last_changed"] = {self.names[name]: date for name, date in dates.items()}
        return {**setting, "prices": prices, "states": states, "moves": self._moves(groups)}

    def _moves(self, groups: list[np.ndarray]) -> list[dict[str, Any]]:
        label, count = np.empty(len(self.visits), int), len(groups)
        for index, group in enumerate(groups):
            label[group] = index
        flows, dest = self.standing.chances * self.visits, self.standing.dest
        pairs, pair = np.unique((label * count + label[dest]).ravel(), return_inverse=True)
        (source, to), flow, visits = (
            np.divmod(pairs, count),
            np.bincount(pair, flows.ravel()),
            np.bincount(label, self.visits),
        )
        rate = flow / visits[source]
        values = _system(rate, source, to, self.discount).solve(np.bincount(label, self.visits * self.takings) / visits)

        responses = {}
        for key, slope in self.slopes.items():
            pull = np.bincount(pair, (flows * slope).ravel())
            true = np.bincount(label, (flows * slope * self.values[dest]).sum(axis=0))
            lumped = np.bincount(source, pull * values[to])
            scale = np.divide(true, lumped, out=np.ones(count), where=lumped != 0).clip(1 / MOST_SCALED, MOST_SCALED)
            responses[key] = pull * scale[source] / (flow + 1e-300)

        moves: list[dict[str, Any]] = []
        for way in np.lexsort((-flow, source)):
            move: dict[str, Any] = {"from": self.name(groups[source[way]]), "to": self.name(groups[to[way]])}
            if moves and moves[-1]["from"] == move["from"]:  # the likeliest, which comes first, is the remainder
                move["rate"] = _short(rate[way])
                for (kind, price), of_moves in responses.items():
                    if abs(of_moves[way]) > NO_RESPONSE:
                        move.setdefault(kind, {})[price] = _short(of_moves[way])
            moves += [move] if flow[way] else []
        return moves
