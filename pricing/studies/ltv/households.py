"""The table of households, from the user's file or from the fitted history."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from pricing.chain.lifetimes import Lifetimes
from pricing.chain.standing import KINDS
from pricing.errors import Fault, InputError
from pricing.results import Block, Heading, Result, Table
from pricing.studies.basis import Basis
from pricing.studies.ltv.config import HouseholdsConfig
from pricing.studies.ltv.events import Events
from pricing.studies.ltv.personal import COLUMNS, Personal
from pricing.studies.ltv.roster import read_roster
from pricing.tables.writing import csv_bytes

TOP_SHARE = 0.1


class Households(Result):
    def __init__(
        self, basis: Basis, config: HouseholdsConfig | None, lifetimes: Lifetimes, events: Events, intervals: np.ndarray
    ) -> None:
        """`intervals` [2, states] are those of each state's value."""
        config = config or HouseholdsConfig()
        self._model, self._periods, standing = basis.market.model, config.leaving_within, events.standing
        chain = basis.market.chain(basis.discount)
        if config.file:
            roster = read_roster(config.file, config, basis.folder, basis.market.states)
        else:
            missing = "is missing; name a table with `customer_id` and `state`, or `fit` the model from billing history"
            raise InputError([Fault(("ltv", "households", "file"), missing)])

        if roster.multipliers is not None:
            found = Personal(lifetimes, events, chain, self._periods).of_each(roster.multipliers, roster.states)
        else:
            states = np.arange(len(standing.plan))
            alike = Personal(lifetimes, events, chain, self._periods).of_each(
                np.ones((len(states), len(KINDS))), states
            )
            found = np.vstack([alike, intervals])[:, roster.states]
        columns = {"customer_id": roster.ids, "state": np.array(basis.market.states, object)[roster.states]}
        columns |= zip((*COLUMNS, "ltv_low", "ltv_high"), found, strict=False)
        order = np.argsort(-columns["value_at_risk"], kind="stable")
        self._columns = {name: column[order] for name, column in columns.items()}

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self._columns).set_index("customer_id")

    def _totals(self) -> dict[str, Any]:
        leaving, at_risk = self._columns["chance_of_leaving"], np.nan_to_num(self._columns["value_at_risk"])
        subscribers = int(np.isfinite(leaving).sum())
        return {
            "households": len(leaving),
            "subscribers": subscribers,
            "leaving_within": self._periods,
            "expected_to_leave": float(np.nansum(leaving)),
            "value_at_risk": float(at_risk.sum()),
            "value_at_risk_in_top_tenth": float(at_risk[: round(TOP_SHARE * subscribers)].sum()),
        }

    def summary(self) -> dict[str, Any]:
        return {"households": self._totals()}

    def files(self) -> dict[str, Table | bytes]:
        return {"households.csv": csv_bytes(self._columns)}

    def story(self) -> Iterator[Block]:
        totals, money = self._totals(), self._model.money
        yield Heading(f"{totals['households']:,} households")
        yield (
            f"Of {totals['subscribers']:,} subscribers, {totals['expected_to_leave']:,.0f} are expected to leave "
            f"within {self._periods} {self._model.period}(s), which puts {money(totals['value_at_risk'])} at risk. "
            f"The tenth of them at the top of households.csv hold {money(totals['value_at_risk_in_top_tenth'])} of it."
        )
