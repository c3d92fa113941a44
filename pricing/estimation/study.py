"""The `fit` section: from whatever evidence the user has to a market model."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pricing.errors import Fault, InputError, unknown
from pricing.estimation import curves, notes
from pricing.estimation.backtest import Backtest, periods_held_out
from pricing.estimation.choices import Choices
from pricing.estimation.cohorts import read_cohorts
from pricing.estimation.config import FitConfig
from pricing.estimation.findings import Finding, findings_table, with_findings
from pricing.estimation.fitting import DRAWS, Fitted, fit_history
from pricing.estimation.recall import recalled
from pricing.estimation.renewals import Renewals
from pricing.estimation.written import WrittenModel, merged
from pricing.history.billing import Billing
from pricing.history.counts import History
from pricing.history.read import read_history
from pricing.inputs.schema import mapping_at
from pricing.market.model import Market
from pricing.market.setting import date_label
from pricing.results import Block, Chart, Heading, Note, Progress, Result, Table, quietly

if TYPE_CHECKING:
    import pandas as pd

    from pricing.estimation.households.covariates import CovariatesResult
    from pricing.estimation.households.shrink import ShrinkResult

ASSUMED_MARKET = 4  # times those who have ever subscribed, where no size is given and nothing uses the model


class Refit(NamedTuple):
    market: Market
    seen: np.ndarray  # [periods - 1, fitting.FLOWS]
    expected: np.ndarray


class FitResult(Result):
    """A model of the business, what the data could tell of its price responses, and how well it predicts."""

    def __init__(self, config: FitConfig, folder: Path = Path(), seed: int = 0, progress: Progress = quietly) -> None:
        self._config, self._seed = config, seed
        self.billing: Billing | None = None
        self.fitted: Fitted | None = None
        self.written: WrittenModel | None = None
        self.parts: dict[str, Result] = {}
        self.covariates: CovariatesResult | None = None
        self.shrink: ShrinkResult | None = None
        self._is_dated = True
        if config.has_history:
            progress("Reading the history")
            if config.cohorts:
                history, self._is_dated = read_cohorts(config, config.cohorts, folder)
            else:
                self.billing = read_history(config, folder)
                history = self.billing.history
            ever = history.today.households.sum()
            self.market_size = float(config.stated_market_size or np.ceil(ASSUMED_MARKET * ever))
            progress("Fitting")
            self.fitted = self._fit(history)
        if self.fitted or config.last_rise:
            self.written = self._write()
        if self.fitted and (periods := periods_held_out(self.history, config.backtest_periods)):
            progress("Backtesting the fit")
            self.parts["backtest"] = Backtest(self.history, periods, lambda cut: self.refit(cut).market, self._labels)
        if config.renewals:
            self.parts["renewals"] = Renewals(config.renewals, config, folder, seed)
        if config.choices:
            self.parts["choices"] = Choices(config.choices, config, folder)
        if config.covariates and self.billing:
            from pricing.estimation.households import covariates

            progress("Relating the covariates to what customers did")
            self.covariates = covariates.CovariatesResult(config.covariates, self.billing, self.market, folder, seed)
            self.parts["covariates"] = self.covariates
        if config.shrink:
            from pricing.estimation.households import shrink

            with self.model.explaining():
                self.parts["shrink"] = self.shrink = shrink.ShrinkResult(self.market, config.shrink)

    def _fit(self, history: History) -> Fitted:
        arms, shares = history.arms[1:], self._config.arm_shares
        if shares and (odd := shares.keys() ^ set(arms)):
            raise InputError(
                Fault(("fit", "arm_shares", arm), unknown("arm", arm, arms) if arm in shares else "is missing; add it")
                for arm in sorted(odd)
            )
        weights = np.array([shares.get(arm, 1.0) for arm in arms])
        return fit_history(history, self.market_size, self._seed, arm_shares=weights, is_dated=self._is_dated)

    def _write(self) -> WrittenModel:
        config, data, findings = self._config, dict[str, Any](), list[Finding]()
        if self.fitted:
            data, findings, plans = self.fitted.data, self.fitted.findings, self.history.plans
            if isinstance(assumed := config.assume.get("plans"), dict):
                strange = [n for n, plan in assumed.items() if n not in plans and "price" not in (plan or ())]
                if strange:
                    raise InputError(Fault(("fit", "assume", "plans", n), unknown("plan", n, plans)) for n in strange)
        if (size := config.market_size) is not None:
            data = data | {"market_size": size.spread or float(size)}
        data = merged(data, config.assume)
        if config.last_rise:
            remembered = recalled(data, config.last_rise, DRAWS, self._seed)
            data, findings = with_findings(data, remembered), [*findings, *remembered]
        return WrittenModel(data, findings)

    @property
    def history(self) -> History:
        if self.fitted is None:
            raise InputError([Fault(("fit",), "has no history, which is needed here; add `subscriptions`")])
        return self.fitted.history

    @property
    def market(self) -> Market:
        return self.model.market

    @property
    def model(self) -> WrittenModel:
        if self.written is None:
            raise InputError([Fault(("fit",), "makes no model from `renewals` or `choices`; add `subscriptions`")])
        return self.written

    def require_prices(self) -> None:
        """A retention table has none, and its stand-in must not reach any figure in money."""
        if self._config.cohorts:
            plans = [n for n in self.history.plans if "price" not in mapping_at(self._config.assume, "plans", n)]
            if plans:
                remedy = "is missing, and a retention table has no prices; add it"
                raise InputError(Fault(("fit", "assume", "plans", name, "price"), remedy) for name in plans)

    def refit(self, period: int) -> Refit:
        """The fit as it would have been on a period's first day, with the user's assumptions about behaviour."""
        fitted = self._fit(self.history.until(period))
        assumed = {key: value for key, value in self._config.assume.items() if key == "defaults"}
        return Refit(WrittenModel(merged(fitted.data, assumed), fitted.findings).market, *self._flows(fitted))

    def flows(self) -> tuple[np.ndarray, np.ndarray]:
        return self._flows(self.fitted)

    def _flows(self, fitted: Fitted | None) -> tuple[np.ndarray, np.ndarray]:
        return fitted.flows() if fitted and self._is_dated else (np.zeros((len(self.history.joins), 4)),) * 2

    @property
    def _labels(self) -> list[str]:
        dates, period = self.history.dates, self.history.period
        if not self._is_dated:
            return [f"{period} {index}" for index in range(len(dates))]
        return [date_label(date, period) for date in dates]

    @cached_property
    def _tables(self) -> dict[str, Table]:
        tables = {"history": self.billing.table()} if self.billing else {}
        tables |= {"responses": findings_table(self.written.findings)} if self.written else {}
        if self.fitted:
            tables |= {"rates": curves.rates_table(self.fitted), "retention": curves.retention_table(self.fitted)}
        return tables

    def _frame(self, name: str) -> "pd.DataFrame":
        if name not in self._tables:
            raise InputError(f"this fit has no `{name}` table, as its config gives no data for one")
        return self._tables[name].frame()

    @property
    def subscribers(self) -> "pd.DataFrame":
        """Subscribers on each period's first day, with those who joined, rejoined and left."""
        return self._frame("history")

    @property
    def responses(self) -> "pd.DataFrame":
        """Each elasticity and shock with its 90% interval, or why the data cannot tell."""
        return self._frame("responses")

    @property
    def rates(self) -> "pd.DataFrame":
        return self._frame("rates")

    @property
    def retention(self) -> "pd.DataFrame":
        return self._frame("retention")

    @cached_property
    def notes(self) -> list[str]:
        return list(notes.of_fit(self.fitted, self._config)) if self.fitted else []

    def summary(self) -> dict[str, Any]:
        found: dict[str, Any] = {"rows": self.billing.rows.summary()} if self.billing else {}
        if self.fitted:
            today = self.history.today
            found |= {"as_of": self.history.as_of if self._is_dated else None, "market_size": self.market_size}
            found |= {"subscribers": float(today.households @ (today.age > 0))}
            found |= {"prices": dict(zip(self.history.plans, self.history.prices_today.tolist(), strict=True))}
        found |= {"responses": self._tables["responses"].records()} if self.written else {}
        return found | {name: part.summary() for name, part in self.parts.items()} | {"notes": self.notes}

    def files(self) -> dict[str, Table | bytes]:
        files: dict[str, Table | bytes] = {f"{name}.csv": table for name, table in self._tables.items()}
        files |= self.written.files() if self.written else {}
        return files | {name: content for part in self.parts.values() for name, content in part.files().items()}

    def story(self) -> Iterator[Block]:
        if self.fitted:
            history, labels = self.history, self._labels
            yield Heading(f"Fitted on {labels[history.first_complete]} to {labels[-1]}")
            yield from [str(self.billing.rows)] if self.billing else []
            yield notes.plans_table(self.fitted, self.market)
        if self.written:
            yield Heading("Responses to price, with 90% intervals")
            yield from notes.responses(self.written.findings)
        yield from map(Note, self.notes)
        for part in self.parts.values():
            yield from part.story()

    def charts(self) -> Iterator[Chart]:
        if self.fitted:
            points = self._tables["retention"].rows
            rows = [[f"{plan}, fitted", age, *fitted] for plan, age, _, *fitted in points]
            rows += [[f"{plan}, observed", age, seen, None, None] for plan, age, seen, *_ in points if seen is not None]
            x = f"{self.history.period}s subscribed"
            table = Table(["series", x, "still subscribed", "low", "high"], rows)
            yield Chart(
                "Fitted and observed retention", "line", "share", table, x, "still subscribed", "series", "low", "high"
            )
        for part in self.parts.values():
            yield from part.charts()
