"""Saves and win-backs valued within bins of like households, and then averaged.

Those who stay are not a fair sample of those who leave. Within a bin they nearly are.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pricing.chain.lifetimes import Lifetimes
from pricing.chain.standing import CHURN, JOIN
from pricing.estimation.households.covariates import shifted
from pricing.estimation.households.propensity import Bin, stretch
from pricing.market.response import Chain
from pricing.results import Block, Heading, Result, Table
from pricing.studies.ltv.events import EVENTS, Events

EVENT_OF = {CHURN: "save", JOIN: "winback"}


class BinnedValues(Result):
    def __init__(self, bins: list[Bin], lifetimes: Lifetimes, chain: Chain, states: np.ndarray) -> None:
        """`states` are the customers' today."""
        standing, rows = lifetimes.standing, list[dict[str, Any]]()
        self._money = standing.market.model.money

        def valued(event: str, chain: Chain, states: np.ndarray) -> dict[str, Any]:
            households = np.bincount(states, minlength=len(standing.plan))
            events = Events(lifetimes, chain._replace(households=households[None]))
            mix = events.mix(event)
            incremental = events.worth(lifetimes.values(chain)[0]).mixed(mix).incremental.item()
            return {"per_period": float(events.flow[mix > 0].sum()), "incremental": incremental}

        for x in bins:
            own = shifted(chain, standing, {kind: shift[stretch(standing)] for kind, shift in x.shifts.items()})
            row = {"event": EVENT_OF[x.kind], "bin": x.number, "has_overlap": x.has_overlap}
            row["propensity"] = (x.stays if x.kind == CHURN else x.moves) / max(x.moves + x.stays, 1)
            row |= valued(EVENT_OF[x.kind], own, states[x.members])
            rows.append(row if x.has_overlap else row | {"incremental": None})
        self.table, self._averages = Table.of(rows), dict[str, dict[str, Any]]()
        for event in dict.fromkeys(row["event"] for row in rows):
            own_rows = [row for row in self.table.records() if row["event"] == event]
            kept = [row for row in own_rows if row["has_overlap"]]
            weight = sum(row["per_period"] for row in kept)
            self._averages[event] = {
                "incremental": sum(row["per_period"] * row["incremental"] for row in kept) / weight if weight else None,
                "without_bins": valued(event, chain, states)["incremental"],
                "share_with_overlap": weight / (sum(row["per_period"] for row in own_rows) or 1),
            }

    def summary(self) -> dict[str, Any]:
        return {"across_bins": self._averages}

    def files(self) -> dict[str, Table | bytes]:
        return {"propensity.csv": self.table}

    def story(self) -> Iterator[Block]:
        yield Heading("Comparing like with like, in propensity bins")
        for event, found in self._averages.items():
            if found["incremental"] is None:
                yield f"No bin has enough of both outcomes to value a {EVENTS[event]}."
            else:
                share = found["share_with_overlap"]
                yield (
                    f"A {EVENTS[event]} is worth {self._money(found['incremental'])}, against "
                    f"{self._money(found['without_bins'])} if all households were alike"
                    + (f"; that is of the {share:.0%} in bins with overlap." if share < 1 else ".")
                )
