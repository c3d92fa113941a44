"""The value and the best prices for any households, not only today's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from pricing.errors import InputError, unknown
from pricing.market.rules import Rules
from pricing.solver.problem import Problem
from pricing.solver.search import Solution, solve
from pricing.studies.context import Context
from pricing.studies.outlook import schedule_table

if TYPE_CHECKING:
    import pandas as pd

Amounts = Mapping[str, float] | Sequence[float] | np.ndarray


@dataclass(frozen=True)
class Advice:
    value: float
    prices: dict[str, float]  # to set now, or with a notice period to announce now
    schedule: "pd.DataFrame"
    repeat_from: int
    converged: bool


def _vector(given: Amounts, names: list[str], default: np.ndarray, kind: str) -> np.ndarray:
    if hasattr(given, "items"):
        by_name = dict(given.items())
        if misnamed := [name for name in by_name if name not in names]:
            raise InputError(unknown(kind, str(misnamed[0]), names))
        given = [by_name.get(name, usual) for name, usual in zip(names, default, strict=True)]
    vector = np.asarray(given, float)
    if vector.shape != (len(names),) or not (np.isfinite(vector) & (vector >= 0)).all():
        raise InputError(f"expected {len(names)} finite numbers, none negative: one for each {kind}")
    return vector


def solve_from(context: Context, households: np.ndarray, previous: np.ndarray | None = None) -> Solution:
    rules = Rules(context.market, context.config.prices, context.config.rules, previous)
    chain = context.market.chain(context.discount)._replace(households=households[None])
    return context.checked(
        solve(Problem(rules, chain), context.config.solver, [context.optimum.schedule], context.seed)
    )


def advise(context: Context, households: Amounts, prices: Amounts | None) -> Advice:
    market = context.market
    previous = _vector({} if prices is None else prices, market.prices, market.today, "price")
    if not previous.all():
        raise InputError("prices must be above zero")
    for name, points in market.graph.locked_at.items():
        if previous[market.prices.index(name)] not in points:
            raise InputError(f"{name}: where subscribers keep their price, the price in force must be on its menu")
    solution = solve_from(context, _vector(households, market.states, 0 * market.households, "state"), previous)
    charged = solution.schedule.delayed(market.model.notice, previous).shortest()
    first = dict(zip(market.prices, solution.schedule.prices[0].tolist(), strict=True))
    return Advice(
        solution.score, first, schedule_table(market, charged).frame(), charged.repeat_from, solution.converged
    )
