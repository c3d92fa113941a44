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
from pricing.studies.ltv.propensity import BinnedValues
from pricing.studies.ltv.roster import fitted_roster, read_roster
from pricing.tables.frames import take
from pricing.tables.writing import csv_bytes

TOP_SHARE = 0.1


class Households(Result):
    def __init__(
        self, basis: Basis, config: HouseholdsConfig | None, lifetimes: Lifetimes, events: Events, intervals: np.ndarray
    ) -> None:
        """`intervals` [2, states] are those of each state's value."""
        config = config or HouseholdsConfig()
        self._model, self._periods, standing = basis.market.model, config.leaving_within, events.standing
        covariates, chain = basis.fit and basis.fit.covariates, basis.market.chain(basis.discount)
        self.bins: BinnedValues | None = None
        if config.file:
            roster, covariates = read_roster(config.file, config, basis.folder, basis.market.states), None
        elif basis.fit and basis.fit.billing:
            roster = fitted_roster(basis.fit.billing, standing)
        else:
            missing = "is missing; name a table with `customer` and `state`, or `fit` the model from billing history"
            raise InputError([Fault(("ltv", "households", "file"), missing)])
        self._multiplied = roster.multiplied if config.file else None
        if covariates:
            self.bins = BinnedValues(covariates.bins, lifetimes, chain, roster.states)
            chain = covariates.adjusted(chain, standing)

        def valued(only_bills: bool) -> np.ndarray:
            personal, count = Personal(lifetimes, events, chain, self._periods, only_bills), len(standing.plan)
            if covariates:
                return personal.of_types(*covariates.draws, roster.states)
            if roster.multipliers is not None:
                return personal.of_each(roster.multipliers, roster.states)
            alike = personal.of_each(np.ones((count, len(KINDS))), np.arange(count))
            return np.vstack([alike, alike[[0, 0]] if only_bills else intervals])[:, roster.states]

        found = valued(only_bills=False)
        if roster.premium is not None and roster.premium.any():
            is_money = np.arange(len(found)) != COLUMNS.index("chance_of_leaving")
            found[is_money] += roster.premium * valued(only_bills=True)[is_money]
        columns = {"customer": roster.ids, "state": np.array(basis.market.states, object)[roster.states]}
        columns |= zip((*COLUMNS, "ltv_low", "ltv_high"), found, strict=False)
        order = np.argsort(-columns["value_at_risk"], kind="stable")
        self._columns = take(columns, order)

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self._columns).set_index("customer")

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
        return {"households": self._totals()} | (self.bins.summary() if self.bins else {})

    def files(self) -> dict[str, Table | bytes]:
        return {"households.csv": csv_bytes(self._columns)} | (self.bins.files() if self.bins else {})

    def story(self) -> Iterator[Block]:
        totals, money = self._totals(), self._model.money
        yield Heading(f"{totals['households']:,} households")
        yield (
            f"Of {totals['subscribers']:,} subscribers, {totals['expected_to_leave']:,.0f} are expected to leave "
            f"within {self._periods} {self._model.period}(s), which puts {money(totals['value_at_risk'])} at risk: "
            f"{money(totals['value_at_risk'] / (totals['expected_to_leave'] or 1))} for each. "
            f"The top tenth in households.csv hold {money(totals['value_at_risk_in_top_tenth'])} of it."
        )
        if self._multiplied is not None:
            yield f"Of multipliers for {', '.join(KINDS)}, the table has {', '.join(self._multiplied) or 'none'}."
        if self.bins:
            yield "That figure for each is the best guide to a save, as it allows for how leavers differ from stayers."
            yield from self.bins.story()
