"""A market's expected path under a schedule, and the paths that it might take instead."""

from dataclasses import dataclass, replace

import numpy as np

from pricing.chain.chance import whole_households
from pricing.chain.moves import Flow, flows_of, groups_of, rates_of
from pricing.chain.paths import Ledger, Luck, paths
from pricing.market.model import Market
from pricing.market.path import course_of
from pricing.market.response import Chain
from pricing.market.schedule import Schedule
from pricing.studies.bands import draws_within
from pricing.studies.basis import Basis
from pricing.studies.draws import STATES_AT_ONCE, Draws, Numbers

LEVELS = ("subscribers", "revenue", "recurring_revenue")
FLOWS = ("joined", "rejoined", "left", "switched_in", "switched_out")
MEASURES = (*LEVELS, *FLOWS)
STREAM = 3


def draws_for(basis: Basis, periods: int, asked: int | None) -> int:
    kept = len(MEASURES) * max(len(groups_of(basis.market)[0]), 1)
    return draws_within(asked, (periods + 1) * basis.market.chain().dest.size, (periods + 1) * kept)


@dataclass(frozen=True)
class Futures:
    groups: list[tuple[str, str]]  # plans and segments
    values: np.ndarray  # [draws + 1, periods + 1, MEASURES, groups]; flows are those since the period before

    def total(self, measure: str) -> np.ndarray:
        """[draws + 1, periods + 1]."""
        return self.values[:, :, MEASURES.index(measure)].sum(axis=-1)


def _ledger(market: Market, group: np.ndarray, groups: int) -> tuple[Ledger, np.ndarray]:
    """With the matrix [entries, FLOWS x groups] that posts each entry."""
    flow, dest = flows_of(market), market.chain().dest
    counted = np.flatnonzero(flow != Flow.STAYED)
    kinds = np.stack([flow, np.broadcast_to(group, dest.shape), group[dest]]).reshape(3, -1)[:, counted]
    (kind, source, target), entry = np.unique(kinds, axis=1, return_inverse=True)
    posting, rows = np.zeros((len(kind), len(FLOWS), groups)), np.arange(len(kind))
    posting[rows, kind, np.where(kind == Flow.LEFT, source, target)] = 1
    posting[rows, -1, source] = kind == Flow.SWITCHED
    return Ledger(group, rates_of(market), counted, entry), posting.reshape(len(kind), len(FLOWS) * groups)


def futures(basis: Basis, schedule: Schedule, periods: int, draws: int, shifts: np.ndarray | None = None) -> Futures:
    """`shifts` [draws + 1, periods, RATES] are added to the log of each flow's rate."""
    basis = replace(basis, market=basis.market.covering([schedule]))
    market, steps, generator = basis.market, periods + 1, np.random.default_rng([basis.seed, STREAM])
    chain, course, (names, group) = market.chain(), course_of(market, schedule.first(steps)), groups_of(market)
    groups = max(len(names), 1)
    ledger, posting = _ledger(market, group, groups)
    offsets, seeds = generator.random(draws + 1), generator.integers(2**63, size=draws + 1)
    factors = None if shifts is None else np.exp(np.pad(shifts, ((0, 0), (0, 1), (0, 0)))).transpose(1, 2, 0)

    def run(drawn: Chain, which: np.ndarray) -> np.ndarray:
        by_chance, today = which < draws, drawn.households.T
        start = np.where(by_chance, whole_households(today, offsets[which]), today)
        keys = np.random.default_rng(seeds[which[0]]).integers(2**32, size=(steps, len(chain.dest) - 1, len(which)))
        luck = Luck(by_chance, start, keys.astype(np.uint32), None if factors is None else factors[..., which])
        levels, made = paths(chain, drawn, course, ledger, luck, groups=groups, entries=len(posting))
        found = np.zeros((len(which), steps, len(MEASURES), groups))
        found[:, :, : len(LEVELS)] = levels.transpose(3, 0, 1, 2)
        flows = made[:-1].transpose(2, 0, 1) @ posting
        found[:, 1:, len(LEVELS) :] = flows.reshape(len(which), periods, len(FLOWS), groups)
        return found

    size = min(max(STATES_AT_ONCE // len(market.states) // 8 * 8, 1), 128)
    values = Draws(Numbers(basis, basis.scale), draws, STREAM).each(run, draws + 1, size)
    values[:, :, 1 : len(LEVELS)] *= market.reporting_index(np.arange(steps))[:, None, None]
    return Futures(names, values)
