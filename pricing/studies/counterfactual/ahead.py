"""Two schedules or scenarios to come, side by side."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pricing.chain.contrast import ACQUISITION, CHURN, MOVES_AT_ONCE, PART_OF, PARTS, PRICE, Period, Routes
from pricing.chain.moves import Flow, by_case, flows_of, rates_of, scaled
from pricing.errors import Location
from pricing.inputs.estimates import ALL_BUT_ZERO, Estimate, Unknown, map_estimates, stated_numbers, with_spread
from pricing.market import response
from pricing.market.model import Market
from pricing.market.path import course_of
from pricing.market.response import Chain
from pricing.market.schedule import Schedule
from pricing.studies.bands import draws_within
from pricing.studies.basis import Basis
from pricing.studies.counterfactual.config import CounterfactualConfig, Scenario
from pricing.studies.counterfactual.effect import ALL, MEASURES, Effect
from pricing.studies.draws import Draws, Numbers
from pricing.studies.forecast.futures import STREAM

AT = ("counterfactual",)
USUAL_YEARS = 3


class World(NamedTuple):
    schedule: Schedule
    numbers: dict[str, float]
    factors: np.ndarray  # [RATES, 1]


def _world(basis: Basis, scenario: Scenario, at: Location) -> World:
    stated = stated_numbers(basis.market.model)
    numbers = {name: stated[name].limits(written) for name, written in scenario.numbers.items()}
    factors = np.array([[factor] for _, factor in scenario.multiply])
    return World(basis.schedule(scenario.schedule, (*at, "schedule")), numbers, factors)


def _with_room(market: Market, worlds: list[World]) -> Market:
    """A response of zero has no place in a chain, and needs one if a scenario changes it or a number laid over it."""
    changes_numbers = any(world.numbers for world in worlds)

    def kept(_: Location, number: Estimate) -> Estimate:
        needs_room = changes_numbers and number == 0 and not isinstance(number, Unknown)
        return with_spread(ALL_BUT_ZERO, number.limits, {}) if needs_room else number

    roomy = Market(map_estimates(market.model, kept), market.document, market.menus)
    return roomy.covering([world.schedule for world in worlds])


class _Cohorts:
    """The market's states, and then its subscribers' again for those who have stayed ever since period 0."""

    def __init__(self, market: Market) -> None:
        chain, self.flow, self.rate = market.chain(), flows_of(market), rates_of(market)
        pays, count = chain.subscriber > 0, len(market.states)
        self.state = np.r_[:count, np.flatnonzero(pays)]
        self.is_unbroken = np.arange(len(self.state)) >= count
        self.holds_today = self.is_unbroken | ~pays[self.state]
        dest = chain.dest[:, self.state]
        dest = np.where(self.is_unbroken & pays[dest], count - 1 + np.cumsum(pays)[dest], dest)

        # Of the moves that keep a household as it is, the likeliest is what it does otherwise.
        usual = (market.transition(market.today)[1] + (self.flow == Flow.STAYED)).argmax(axis=0)
        is_repriced = chain.bill[chain.dest] != chain.bill[chain.dest[usual, np.arange(count)]]
        part = np.where(pays, np.where(is_repriced, PRICE, CHURN), ACQUISITION)
        part = np.select([self.flow == flow for flow in PART_OF], list(PART_OF.values()), part)
        otherwise = np.broadcast_to(dest[usual[self.state], np.arange(len(self.state))], dest.shape)
        self.routes = Routes(dest, part[:, self.state], otherwise)

        states = [market.graph.states[s] for s in self.state]
        self.views = {
            ALL: np.ones(len(states), bool),
            ("cohort", "subscribed today"): self.is_unbroken,
            ("cohort", "joined or rejoined since"): ~self.is_unbroken,
        }
        for kind in ("plan", "segment"):
            of_state = np.array([getattr(state, kind) for state in states])
            names = [str(name) for name in dict.fromkeys(of_state[self.is_unbroken])]
            self.views |= {(kind, name): of_state == name for name in names if len(names) > 1}

    def today(self, chain: Chain) -> np.ndarray:
        return chain.households.T[self.state] * self.holds_today[:, None]

    def periods(self, market: Market, chain: Chain, world: World, steps: int) -> Iterator[tuple[np.ndarray, ...]]:
        """Each period's amounts [MEASURES, states, draws] and probabilities."""
        z = response.course_features(chain, course_of(market, world.schedule.first(steps)))
        draws = len(chain.households)
        for t in range(steps):
            if t == 0 or (z[t] != z[t - 1]).any():
                money = response.revenue(chain, z[t]), response.margin(chain, z[t])
                amounts = by_case(np.stack([chain.subscriber[:, None], *money]), draws)[:, self.state]
                p = by_case(response.probabilities(chain, z[t]), draws)
                p = (p if (world.factors == 1).all() else scaled(p, self.rate, world.factors))[:, self.state]
            yield amounts, p


def effect_ahead(basis: Basis, config: CounterfactualConfig) -> Effect:
    """Over periods 0 to `periods`. Chance is left out, as it would fall alike on both."""
    worlds = [_world(basis, config, AT), _world(basis, config.against, (*AT, "against"))]
    market = _with_room(basis.market, worlds)
    numbers, cohorts = Numbers(replace(basis, market=market), basis.scale), _Cohorts(market)
    steps = 1 + (config.periods or USUAL_YEARS * market.model.periods_a_year)
    views, moves = np.array(list(cohorts.views.values()), float), len(cohorts.flow) * len(cohorts.state)
    kept = steps * (1 + len(PARTS)) * len(MEASURES) * len(views)
    count = draws_within(config.draws, steps * moves * len(PARTS), kept) if numbers.is_uncertain else 1
    draws = Draws(numbers, count, STREAM)

    def run(written: Chain, which: np.ndarray) -> np.ndarray:
        chains = [draws.chain(which, world.numbers) if world.numbers else written for world in worlds]
        own, other = (cohorts.periods(market, *pair, steps) for pair in zip(chains, worlds, strict=True))

        def side_by_side(n: np.ndarray) -> Iterator[Period]:
            for (amounts, p), (other_amounts, other_p) in zip(own, other, strict=True):
                yield Period(n, amounts, other_amounts, views, (p - other_p) * n, other_p)
                n = cohorts.routes.forward(p, n)

        today, other_today = map(cohorts.today, chains)
        return cohorts.routes.contrast(side_by_side(today), today - other_today)

    values = draws.each(run, count + 1, min(max(MOVES_AT_ONCE // moves, 1), count + 1))
    values[:, :, :, 1:] *= market.reporting_index(np.arange(steps))[:, None, None, None]
    return Effect(market.model, list(cohorts.views), values)
