"""The `forecast` section's answer."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pricing.chain.moves import Flow
from pricing.errors import Fault, InputError
from pricing.results import Block, Chart, Heading, Note, Result, Table
from pricing.studies.bands import banded, by_period, in_words
from pricing.studies.basis import Basis
from pricing.studies.draws import Numbers
from pricing.studies.forecast.config import ForecastConfig
from pricing.studies.forecast.futures import MEASURES, Futures, draws_for, futures
from pricing.studies.forecast.rates import MovingRates
from pricing.studies.forecast.scoring import Backtest, Earlier, beside_actuals
from pricing.studies.outlook import first_move

if TYPE_CHECKING:
    import pandas as pd

AT = ("forecast",)
USUAL_YEARS = 2
IN_TOTAL = MEASURES[:-2]  # switches cancel out
MILESTONES = (3, 6, 12, 24, 36, 60)  # months


class ForecastResult(Result):
    """The expected path, with 90% bands."""

    def __init__(self, basis: Basis, config: ForecastConfig) -> None:
        self._market, self._model = basis.market, basis.market.model
        fit = basis.fit if basis.fit and basis.fit.billing else None
        if fit is None and (keys := [key for key in ("rates", "backtest", "earlier") if getattr(config, key)]):
            raise InputError(Fault((*AT, key), "needs the billing history; add `fit.subscriptions`") for key in keys)
        self._history = fit.history if fit and self._model.start else None
        self._schedule = basis.schedule(config.schedule, (*AT, "schedule"))
        self.periods = USUAL_YEARS * self._model.periods_a_year if config.periods is None else config.periods
        self.draws = draws_for(basis, self.periods, config.draws)
        self._is_uncertain = Numbers(basis, basis.scale).is_uncertain
        rates = fit and MovingRates(basis, config.rates, fit.history, self.periods)
        self._earlier = fit and config.earlier and Earlier(config.earlier, basis.folder, fit.history)
        self._backtest = fit and rates and config.backtest and Backtest(basis, config.backtest, fit, rates)

        basis.progress(f"Forecasting, with {self.draws:,} draws")
        self._shifts = rates.shifts(basis.market, *fit.flows(), self.periods, self.draws) if fit and rates else None
        found = futures(basis, self._schedule, self.periods, self.draws, self._shifts)
        columns = {name: x for measure in IN_TOTAL for name, x in banded(measure, found.total(measure)).items()}
        self._total = by_period(self._model, {name: columns[name] for name in IN_TOTAL} | columns)
        self._revenue = banded("revenue", found.total("revenue")[:, :-1].sum(axis=1))
        self._tables = {"forecast_by_plan.csv": self._grouped(found, "plan")}
        if any(segment for _, segment in found.groups):
            self._tables["forecast_by_segment.csv"] = self._grouped(found, "segment")
            self._tables["forecast_by_plan_and_segment.csv"] = self._grouped(found, "plan", "segment")
        if config.rates and self._shifts is not None:
            factors = {f.name.lower(): np.exp(self._shifts[..., f]) for f in Flow if f != Flow.STAYED}
            columns = {key: x for name, values in factors.items() for key, x in banded(name, values).items()}
            self._tables["forecast_rates.csv"] = by_period(self._model, columns)

    def _grouped(self, found: Futures, *kinds: str) -> Table:
        keys = [tuple(group[kind == "segment"] for kind in kinds) for group in found.groups or [("", "")]]
        names = list(dict.fromkeys(keys))
        values = found.values @ np.array([[key == name for name in names] for key in keys], float)
        columns = {kind: np.tile([name[i] for name in names], (self.periods + 1, 1)) for i, kind in enumerate(kinds)}
        for index, measure in enumerate(MEASURES if "plan" in kinds else IN_TOTAL):
            columns |= banded(measure, values[:, :, index])
        return by_period(self._model, columns)

    def _frame(self, name: str) -> "pd.DataFrame | None":
        table = self.files().get(name)
        return table.frame() if isinstance(table, Table) else None

    @property
    def by_period(self) -> "pd.DataFrame":
        """`joined`, `rejoined` and `left` are since the period before. Low and high are 5th and 95th percentiles."""
        return self._total.frame()

    @property
    def by_plan(self) -> "pd.DataFrame":
        return self._tables["forecast_by_plan.csv"].frame()

    @property
    def by_segment(self) -> "pd.DataFrame | None":
        return self._frame("forecast_by_segment.csv")

    @property
    def rates(self) -> "pd.DataFrame | None":
        """Each period's rates as multiples of the model's."""
        return self._frame("forecast_rates.csv")

    @property
    def backtest(self) -> "pd.DataFrame | None":
        return self._frame("forecast_backtest.csv")

    @property
    def earlier(self) -> "pd.DataFrame | None":
        return self._frame("forecast_earlier.csv")

    def _checks(self) -> dict[str, Backtest | Earlier]:
        return {name: check for name, check in (("backtest", self._backtest), ("earlier", self._earlier)) if check}

    def summary(self) -> dict[str, Any]:
        rows = self._total.records()
        return {
            "periods": self.periods,
            "draws": self.draws,
            "today": {key: rows[0][key] for key in ("subscribers", "revenue", "recurring_revenue")},
            "last": rows[-1],
            "total": {key: float(value) for key, value in self._revenue.items()},
        } | {name: check.summary() for name, check in self._checks().items()}

    def files(self) -> dict[str, Table | bytes]:
        checks = {f"forecast_{name}.csv": check.table for name, check in self._checks().items()}
        return {"forecast.csv": self._total, **self._tables, **checks}

    def story(self) -> Iterator[Block]:
        model, rows, count = self._model, self._total.records(), "{:,.0f}".format
        move = first_move(self._market, self._market.charged(self._schedule))
        yield Heading("Forecast at today's prices" if move == "no change" else f"Forecast, starting with {move}")
        shown = sorted({0, self.periods, *(t for m in MILESTONES if (t := model.periods_in(m)) < self.periods)})
        cells = [
            [
                model.label(t) or str(t),
                in_words(rows[t], "subscribers", count),
                in_words(rows[t], "revenue", model.money),
                *(count(n) if t else "" for n in (rows[t]["joined"] + rows[t]["rejoined"], rows[t]["left"])),
            ]
            for t in shown
        ]
        yield Table([model.period, "subscribers", "revenue", "joined or rejoined", "left"], cells)
        causes = ["uncertain numbers"] * self._is_uncertain + ["chance"]
        causes += ["rates that vary as they have"] * (self._shifts is not None)
        if self.periods:
            yield (
                f"Revenue over the next {self.periods} {model.period}s, this one included: "
                f"{in_words(self._revenue, 'revenue', model.money)}. The 90% bands allow for {', '.join(causes)}."
            )
        if not self._is_uncertain:
            yield Note(
                "No number has a range, so the bands take the rates as certain. Write one as {low: .., high: ..}."
            )
        for check in self._checks().values():
            yield from check.story()

    def charts(self) -> Iterator[Chart]:
        x, plans = "date" if self._model.start else "period", self._tables["forecast_by_plan.csv"]
        band = "subscribers", "subscribers_low", "subscribers_high"
        lines = [[row[x], "forecast", *(row[key] for key in band)] for row in self._total.records()]
        yield beside_actuals("Subscribers", self._history, x, lines)
        yield Chart("Revenue", "line", "money", self._total, x, "revenue", None, "revenue_low", "revenue_high")
        if len(plans.rows) > len(self._total.rows):
            yield Chart("Subscribers by plan", "line", "count", plans, x, "subscribers", "plan")
        for check in self._checks().values():
            yield check.chart()
