"""A model read back in business terms, without solving it or loading JAX."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pricing.market import response
from pricing.market.graph import Kind
from pricing.market.model import Market
from pricing.market.path import households_ahead, step
from pricing.market.response import Chain
from pricing.results import Block, Heading, Result, Table

if TYPE_CHECKING:
    import pandas as pd

LONG_RUN_YEARS = 10
LIFETIME_YEARS = 200
NUDGE = 1e-4
MOST_PLANS_NUDGED = 12


def long_run_elasticity(market: Market, chain: Chain, of: np.ndarray, counted: np.ndarray) -> float | None:
    """Of the subscribers in the `counted` states after ten years, to the prices marked in `of`."""
    slope = np.zeros(chain.log_rate.shape)
    for index, (kind, tap, _) in enumerate(market.wiring.price_signals):
        if kind == Kind.LEVEL:
            # In the long run, those who keep their price have joined at the new one too.
            slope += chain.slope[..., index] * (
                of[market.prices.index(tap.price)] if isinstance(tap.price, str) else counted
            )
    periods = LONG_RUN_YEARS * market.model.periods_a_year
    up, down = (
        households_ahead(market, chain._replace(log_rate=chain.log_rate + nudge * slope), periods)[-1] @ counted
        for nudge in (NUDGE, -NUDGE)
    )
    return float(np.log(up / down) / (2 * NUDGE)) if min(up, down) > 0 else None


class Readback(Result):
    """What a model implies at today's prices."""

    def __init__(self, market: Market, discount: float, warnings: list[str]) -> None:
        self.market, self.discount, self.warnings = market, discount, warnings
        self.assumptions: list[str] = market.graph.assumptions
        chain, model = market.chain(), market.model
        self._chain, self._p = chain, market.transition(market.today)[1]
        path = households_ahead(market, chain, LONG_RUN_YEARS * model.periods_a_year)
        self._ahead = {year: path[year * model.periods_a_year] for year in (1, 3, LONG_RUN_YEARS)}
        plan_of = np.array([state.plan if state.bill else "" for state in market.graph.states])
        plans = [str(plan) for plan in dict.fromkeys(plan_of) if plan]
        self._stay = self._periods_left()
        self._plans = [self._describe(plan, plan_of == plan, len(plans) <= MOST_PLANS_NUDGED) for plan in plans]
        self._all = self._describe("all", chain.subscriber > 0, nudge=False)
        if not market.graph.unknown:
            self._all["long_run_elasticity"] = long_run_elasticity(market, chain, market.today > 0, chain.subscriber)

    def _periods_left(self) -> np.ndarray:
        """For each state, the expected periods subscribed before the next lapse."""
        chain, left = self._chain, self._chain.subscriber.copy()
        for _ in range(LIFETIME_YEARS * self.market.model.periods_a_year):
            before, left = left, chain.subscriber * (1 + (self._p * left[chain.dest]).sum(axis=0))
            if (left - before).max() < 1e-6:
                break
        return left

    def _describe(self, name: str, inside: np.ndarray, nudge: bool) -> dict[str, Any]:
        chain, market, today = self._chain, self.market, self.market.households
        count = today @ inside
        leaving = (self._p * (1 - chain.subscriber[chain.dest])).sum(axis=0) @ (today * inside)
        joining = step(chain, self._p, today * (1 - chain.subscriber)) * inside
        bills = {
            state.bill.price for state, is_in in zip(market.graph.states, inside, strict=True) if is_in and state.bill
        }
        own = np.array([price in bills for price in market.prices])
        recurring = response.recurring_revenue(chain, market.features(market.today))[:, 0]
        is_told = nudge and not bills & market.graph.unknown.keys()
        return {
            "plan": name,
            "subscribers": count,
            "mrr": (today * inside) @ recurring * market.model.periods_a_year / 12,
            "churn": leaving / count if count else None,
            "signups": joining.sum(),
            "lifetime": joining @ self._stay / joining.sum() if joining.any() else None,
            **{f"subscribers_year_{year}": n @ inside for year, n in self._ahead.items()},
            "long_run_elasticity": long_run_elasticity(market, chain, own, inside) if is_told else None,
        }

    def _table(self) -> Table:
        return Table.of([*self._plans, self._all] if len(self._plans) != 1 else self._plans)

    @property
    def plans(self) -> "pd.DataFrame":
        """Rates and the lifetime are per period. With several plans, the last row is for them all."""
        return self._table().frame()

    def summary(self) -> dict[str, Any]:
        return {"plans": self._table().records(), "assumptions": self.assumptions, "warnings": self.warnings}

    def files(self) -> dict[str, Table | bytes]:
        return {}

    def story(self) -> Iterator[Block]:
        model, records = self.market.model, self._table().records()
        count = "{:,.0f}".format
        lines = [
            ("subscribers today", "subscribers", count),
            ("monthly recurring revenue", "mrr", model.money),
            (f"churn a {model.period}", "churn", "{:.2%}".format),
            (f"paying sign-ups a {model.period}", "signups", count),
            (f"a new subscriber stays ({model.period}s)", "lifetime", "{:.1f}".format),
            *((f"subscribers after year {y}", f"subscribers_year_{y}", count) for y in self._ahead),
            ("long-run elasticity", "long_run_elasticity", "{:.2f}".format),
        ]
        yield Heading(f"At today's prices ({len(self.market.states):,} states, {self.market.size:,.0f} households)")
        rows = [[label, *("" if r[key] is None else written(r[key]) for r in records)] for label, key, written in lines]
        yield Table(["", *(record["plan"] for record in records)], rows)
        yield (
            f"Long-run elasticity is the % change in subscribers after {LONG_RUN_YEARS} years for a 1% higher price. "
            "For a whole service it is usually between -0.5 and -1.5."
        )
        if self.discount:
            rate = model.yearly_rate(self.discount)
            yield f"The discount is {self.discount:.6g} a {model.period}, an interest rate of {rate:.1%} a year."
        yield from assumed(self.assumptions)


def assumed(assumptions: list[str]) -> Iterator[Block]:
    if assumptions:
        yield Heading("Assumed, because the model does not say")
        yield from (f"- {assumption}" for assumption in assumptions)
