"""Elasticities and shocks, read from the regressions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pricing.errors import Location
from pricing.estimation.drawn import Drawn, as_curve, asking
from pricing.estimation.findings import MEASURED, Finding, judged, pooled
from pricing.estimation.moves import FEW_AGES, Moves
from pricing.estimation.regression import Regression
from pricing.estimation.terms import Rows
from pricing.tables.frames import take

NO_PRICES = "a retention table shows no prices"
MOVED = 0.004  # a smaller change in price is rounding
USEFUL = {"elasticity": 0.5, "shock": 1.5}


class Responses:
    """Of one plan."""

    def __init__(self, moves: Moves, plan: int) -> None:
        self.moves, self.plan, self.names = moves, plan, moves.history.plans
        self.at: Location = ("plans", self.names[plan])

    def all(self) -> Iterator[Finding]:
        yield from self._of_joining()
        yield from self._of_leaving()
        yield from self._of_switching()

    def _obstacle(self, rows: Rows, column: str = "own") -> str | None:
        if not self.moves.history.cells.revenue.any():
            return NO_PRICES
        if not self.moves.history.has_list_price[self.plan]:
            return "customers' prices are their own, so they track who the customer is"
        seen = (rows[column] / rows["gain"])[rows.get("off_list", rows["age"] * 0) == 0]
        if len(seen) and np.ptp(seen) > MOVED:
            return None
        return "no rise has reached existing subscribers" if column == "rise" else "one price throughout"

    def _number(self, fit: Regression, **columns: Any) -> Drawn:
        found = fit.of(asking(1, **columns), ("elasticity",))
        return Drawn(float(found.mean[0]), found.draws[:, 0])

    def _cross(self, fit: Regression, rows: Rows, move: str, **columns: Any) -> Iterator[Finding]:
        for other, name in enumerate(self.names):
            if rows[f"rival_{other}"].any():
                estimate = self._number(fit, rivals=1, **{f"rival_{other}": 1}, **columns)
                yield judged((*self.at, "cross_elasticity", name, move), estimate, 0, USEFUL["elasticity"])

    def _of_joining(self) -> Iterator[Finding]:
        at = (*self.at, "elasticity", "signups")
        if not self.moves.is_dated:
            yield Finding(at, NO_PRICES)
            return
        fit = self.moves.joining
        rows = take(fit.rows, fit.rows["to"] == self.plan)
        if obstacle := self._obstacle(rows):
            yield Finding(at, obstacle)
        else:
            yield (new := judged(at, self._number(fit, own=1, to=self.plan), -1, USEFUL["elasticity"]))
            if new.is_known and rows["hits"] @ rows["back"]:
                back = self._number(fit, own=1, own_back=1, to=self.plan)
                yield judged((*self.at, "elasticity", "rejoin"), back, -1, USEFUL["elasticity"])
        yield from self._cross(fit, rows, "signups", to=self.plan)

    def _of_leaving(self) -> Iterator[Finding]:
        fit = self.moves.leaving
        rows = take(fit.rows, fit.rows["plan"] == self.plan)
        for role, keys, columns in (
            ("elasticity", ("elasticity", "churn"), ("own",)),
            ("shock", ("shock",), ("rise", "rise_to_come", "rise_past")),
        ):
            if obstacle := self._obstacle(rows, columns[0]):
                yield Finding((*self.at, *keys), obstacle)
            else:
                yield self._by_tenure(fit, rows, role, (*self.at, *keys), dict.fromkeys(columns, 1))
        yield from self._cross(fit, rows, "churn", plan=self.plan)

    def _by_tenure(self, fit: Regression, rows: Rows, role: str, at: Location, columns: dict[str, int]) -> Finding:
        ages = self.moves.ages(rows, FEW_AGES, 1)
        group = self.moves.term_group[self.plan]
        found = fit.of(asking(len(ages), age=ages, plan=self.plan, group=group, **columns), (role,))
        leavers = np.array([np.interp(rows["age"], ages, unit) @ rows["hits"] for unit in np.eye(len(ages))])
        overall = pooled(found.mean, found.draws, leavers)
        finding, apart = judged(at, overall, 1, USEFUL[role]), found.draws - overall.draws[:, None]
        if (
            finding.verdict == MEASURED
            and (abs(found.mean - overall.centre) > np.maximum(apart.std(axis=0), 0.1 * overall.centre)).any()
        ):
            return replace(finding, curve=as_curve(ages, np.maximum(found.mean, 0), found.draws))
        return finding

    def _of_switching(self) -> Iterator[Finding]:
        if not (targets := np.flatnonzero(self.moves.can_switch[self.plan])).size:
            return
        fit, at = self.moves.switching, (*self.at, "elasticity", "switch")
        if obstacle := self._obstacle(take(fit.rows, fit.rows["plan"] == self.plan)):
            yield Finding(at, obstacle)
        else:
            yield judged(at, self._number(fit, gap=1, own=1, plan=self.plan), 1, 2 * USEFUL["elasticity"])
        for to in targets:
            pair = self.plan * self.moves.count + to
            if np.ptp((fit.rows["rival"] / fit.rows["gain"])[fit.rows["pair"] == pair]) > MOVED:
                estimate = self._number(fit, gap=-1, rival=1, pair=pair)
                yield judged(
                    (*self.at, "cross_elasticity", self.names[to], "switch"), estimate, -1, 2 * USEFUL["elasticity"]
                )
