"""The general form: every state and move written out."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import Field

from pricing.errors import Fault, Location, unknown
from pricing.inputs.estimates import Chance, Count, Money, Response, Unknown, parse_estimate
from pricing.inputs.numbers import CHANCE, Price
from pricing.inputs.schema import NULLS, Section, list_at, mapping_at
from pricing.market.arrays import MIN_REMAINDER, rates_past_one
from pricing.market.graph import Graph, Move, Signal, Slopes, State, Tap, level, rise
from pricing.market.setting import PriceName, Setting


class StateSpec(Section):
    keeps_null = ("pays",)

    households: Count = 0.0
    """Households in this state today."""
    pays: str | None = None
    """The price that they pay. A state that pays holds subscribers."""
    cost: Money = 0.0
    """Cost per household per period."""
    fee: Chance = 0.0
    """Cost as a share of the price, such as a card fee."""


class MoveSpec(Section):
    keeps_null = ("from", "to")

    source: str = Field(alias="from")
    """The state that households leave."""
    to: str
    """The state that they are in a period later."""
    rate: Chance = None
    """Chance per period at today's prices. Each state has one move without a rate, which takes the rest."""
    elasticity: dict[str, Response] = Field(default_factory=dict)
    """The rate's lasting response to each price."""
    shock: dict[str, Response] = Field(default_factory=dict)
    """Its response in the period of a rise."""


class GeneralModel(Setting):
    prices: dict[PriceName, Price] = Field(min_length=1)
    """Today's prices, per period."""
    states: dict[str, StateSpec] = Field(min_length=1)
    moves: list[MoveSpec]

    def graph(self) -> Graph:
        states = {}
        for name, spec in self.states.items():
            bill = Tap(spec.pays).earlier(self.notice) if spec.pays and spec.pays in self.prices else None
            plan = str(spec.pays) if bill else ""
            states[name] = State(
                name, ("states", name), {}, [], spec.households, bill, cost=spec.cost, fee=spec.fee, plan=plan
            )
        of_price = signals(self.prices)
        for move in self.moves:
            if move.rate is None:
                states[move.source].remainder[move.to] = None
                continue
            slopes: Slopes = {of_price[name][0]: value for name, value in move.elasticity.items()}
            slopes.update((of_price[name][1], value) for name, value in move.shock.items())
            states[move.source].moves.append(Move(move.to, move.rate, slopes))
        unknown: dict[str, list[Location]] = {}
        for index, move in enumerate(self.moves):
            for key, responses in (("elasticity", move.elasticity), ("shock", move.shock)):
                for name in (name for name, value in responses.items() if isinstance(value, Unknown)):
                    unknown.setdefault(name, []).append(("moves", index, key, name))
        return Graph(dict(self.prices), list(states.values()), unknown=unknown)

    def warnings(self) -> Iterator[Fault]:
        """Responses that point the unusual way."""
        for index, move in enumerate(self.moves):
            before, after = self.states[move.source].pays, self.states[move.to].pays
            for key, responses in (("elasticity", move.elasticity), ("shock", move.shock)):
                if before and not after and responses.get(before, 0) < 0:
                    yield Fault(("moves", index, key, before), "fewer leave as it gets dearer; check the sign")
                if after and not before and responses.get(after, 0) > 0:
                    yield Fault(("moves", index, key, after), "more join as it gets dearer; check the sign")


def signals(prices: dict[str, float]) -> dict[str, tuple[Signal, Signal]]:
    """What each price's `elasticity` and `shock` respond to."""
    return {name: (level(Tap(name), today), rise(Tap(name))) for name, today in prices.items()}


def price_names(data: Any) -> list[str]:
    return list(mapping_at(data, "prices"))


def cross_check(data: Any) -> Iterator[Fault]:
    """Faults between fields, found in the data as written."""
    prices, states = mapping_at(data, "prices"), mapping_at(data, "states")
    for name in states:
        pays = mapping_at(states, name).get("pays")
        if prices and isinstance(pays, str) and pays not in prices and pays not in NULLS:
            yield Fault(("states", name, "pays"), unknown("price", pays, prices))

    moves = list_at(data, "moves")
    remainders: Counter[str] = Counter()
    rate_sums: dict[str, float] = defaultdict(float)
    misnamed = 0
    for index, written in enumerate(moves):
        move, at = mapping_at(written), ("moves", index)
        for end in ("from", "to"):
            # Near matches are slow to find among many states, and only the first faults are shown.
            if states and isinstance(move.get(end), str) and move[end] not in states and misnamed < 50:
                misnamed += 1
                yield Fault((*at, end), unknown("state", move[end], states))
        yield from _check_responses(move, at, prices)
        source = str(move.get("from"))
        if move.get("rate") not in NULLS:
            with suppress(ValueError):  # the schema reports it
                rate_sums[source] += parse_estimate(CHANCE, move["rate"])
        elif move.keys() <= {"from", "to", "rate"}:
            remainders[source] += 1
            if remainders[source] > 1:
                yield Fault(at, f"is a second move from '{source}' without a rate; give one of them a rate")

    for name in states if moves else ():
        if not remainders[name]:
            remedy = f"add one without a rate, such as {{from: {name}, to: {name}}}"
            yield Fault(("states", name), f"has no remainder move; {remedy}")
        if 1 - rate_sums[name] < MIN_REMAINDER:
            yield Fault(("states", name), rates_past_one(name, rate_sums[name]))


def _check_responses(move: dict[str, Any], at: Location, prices: dict[str, Any]) -> Iterator[Fault]:
    for key in ("elasticity", "shock"):
        responses = mapping_at(move, key)
        if responses and move.get("rate") in NULLS:
            yield Fault((*at, key), "a move without a rate takes the remainder; give a rate, or remove this")
        for name in responses:
            if prices and name not in prices:
                yield Fault((*at, key, name), unknown("price", name, prices))
