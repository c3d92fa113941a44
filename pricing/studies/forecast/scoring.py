"""Forecasts against what happened: made afresh from past dates, or read back from an earlier run."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pricing.errors import Fault, InputError
from pricing.history.counts import History
from pricing.inputs.days import date_of
from pricing.market.setting import parse_date
from pricing.results import Block, Chart, Heading, Note, Table
from pricing.studies.bands import banded, in_words
from pricing.studies.basis import Basis
from pricing.studies.forecast.config import BacktestConfig
from pricing.studies.forecast.covariates import calendar_of
from pricing.studies.forecast.futures import draws_for, futures
from pricing.studies.forecast.rates import MovingRates
from pricing.tables.config import TableSource
from pricing.tables.dates import are_periods
from pricing.tables.fields import Field

if TYPE_CHECKING:
    from pricing.estimation.study import FitResult

SCORED = ("subscribers", "recurring_revenue")
BAND = ("forecast", "forecast_low", "forecast_high")
METHODS = {"forecast": "this forecast", "naive": "no change", "arima": "ARIMA on the totals"}
BACKTEST_DRAWS = 400
LEAD_IN_YEARS = 2
CLEARLY = 0.005  # the least difference in error worth a note


def actuals(history: History) -> dict[str, np.ndarray]:
    """Each of `SCORED`, on each period's first day."""
    revenue = np.bincount(history.cells.period, history.cells.revenue, len(history.dates))
    return dict(zip(SCORED, (history.subscribers().sum(axis=1), revenue), strict=True))


def _scores(table: Table) -> list[dict[str, Any]]:
    """Each method's mean absolute error as a share of the actual figures, and how often the band held them."""
    scores = []
    for measure in SCORED:
        rows = [row for row in table.records() if row["measure"] == measure]
        size = sum(row["actual"] for row in rows) or 1
        errors = {m: sum(abs(row[m] - row["actual"]) for row in rows) / size for m in METHODS if m in table.columns}
        inside = [row["forecast_low"] - 1e-6 <= row["actual"] <= row["forecast_high"] + 1e-6 for row in rows]
        scores.append(
            {"measure": measure, **{f"{m}_error": x for m, x in errors.items()}, "covered": np.mean(inside).item()}
        )
    return scores


def beside_actuals(title: str, history: History | None, x: str, lines: list[list[Any]]) -> Chart:
    """Subscribers, from rows of `x`, a path's name, and its value and band. The history leads in, if there is one."""
    if history:
        calendar = calendar_of(history)
        start = calendar.period_of(parse_date(lines[0][0])) - LEAD_IN_YEARS * calendar.periods_a_year
        actual = list(zip(history.dates, actuals(history)["subscribers"].tolist(), strict=True))
        lines = [[str(d), "actual", n, None, None] for d, n in actual[max(start, history.first_complete) :]] + lines
    table = Table([x, "path", "subscribers", "low", "high"], lines)
    return Chart(title, "line", "count", table, x, "subscribers", "path", "low", "high")


def _chart(title: str, history: History, table: Table) -> Chart:
    rows = [row for row in table.records() if row["measure"] == "subscribers"]
    lines = [[row["date"], f"from {row['origin']}", *(row[key] for key in BAND)] for row in rows]
    return beside_actuals(title, history, "date", lines)


class Backtest:
    """Each origin sees only the history before it, and holds the prices of its day."""

    def __init__(self, basis: Basis, config: BacktestConfig, fit: "FitResult", rates: MovingRates) -> None:
        self.history = history = fit.history
        year, last = calendar_of(history).periods_a_year, len(history.dates) - 1
        self.periods, every = config.periods or max(year // 2, 1), config.every or max(year // 4, 1)
        first = max(history.first_complete, rates.covariates.first) + rates.covariates.fewest
        origins = [t for t in range(last - self.periods, first - 1, -every) if not rates.covariates.unlearnt(t)]
        if not origins:
            message = (
                f"needs {first - history.first_complete} {history.period}s to learn from, in which any covariates "
                f"vary, and then {self.periods} to score; the history has {last - history.first_complete}, "
                "so lengthen it or lower `periods`"
            )
            raise InputError([Fault(("forecast", "backtest"), message)])
        self.origins, happened, rows = origins[: config.origins][::-1], actuals(history), []
        if config.arima:
            from pricing.studies.forecast.arima import total_ahead
        for origin in self.origins:
            basis.progress(f"Backtesting from {history.dates[origin]}")
            fitted = fit.refit(origin)
            then = replace(basis, market=fitted.market, scale={})
            draws = min(draws_for(then, self.periods, None), BACKTEST_DRAWS)
            found = futures(then, then.hold, self.periods, draws, rates.shifts(*fitted, self.periods, draws))
            for measure, actual in happened.items():
                columns = banded("forecast", found.total(measure)[:, 1:])
                columns["naive"] = np.full(self.periods, actual[origin])
                if config.arima:
                    columns["arima"] = total_ahead(actual[history.first_complete : origin + 1], self.periods, year)
                for step, t in enumerate(range(origin + 1, origin + 1 + self.periods)):
                    when = {"origin": str(history.dates[origin]), "date": str(history.dates[t]), "ahead": step + 1}
                    rows.append(
                        when | {"measure": measure, "actual": actual[t]} | {k: x[step] for k, x in columns.items()}
                    )
        self.table = Table.of(rows)

    def summary(self) -> dict[str, Any]:
        origins = [self.history.dates[origin] for origin in self.origins]
        return {"origins": origins, "periods": self.periods, "scores": _scores(self.table)}

    def story(self) -> Iterator[Block]:
        history, scores = self.history, _scores(self.table)
        yield Heading(
            f"Backtest: mean error from {len(self.origins)} past dates, up to {self.periods} {history.period}s ahead"
        )
        methods = [method for method in METHODS if method in self.table.columns]
        rows = [[METHODS[m], *(f"{score[f'{m}_error']:.1%}" for score in scores)] for m in methods]
        rows.append(["within the 90% band", *(f"{score['covered']:.0%}" for score in scores)])
        yield Table(["", "subscribers", "recurring revenue"], rows)
        error, best = min((scores[0][f"{method}_error"], method) for method in methods)
        if error < scores[0]["forecast_error"] - CLEARLY:
            yield Note(f"'{METHODS[best]}' did better for subscribers here. Try other `rates`, or another market size.")
        asked = history.list_prices[self.origins[0] :, 0, history.has_list_price]
        if np.nan_to_num(np.diff(asked, axis=0)).any():
            yield Note("List prices changed during the backtest, which none of the methods was told.")

    def chart(self) -> Chart:
        return _chart("Backtest", self.history, self.table)


class Earlier:
    """The periods of an earlier forecast that the history has reached."""

    def __init__(self, source: TableSource, folder: Path, history: History) -> None:
        from pricing.tables.reader import Reader

        self.history, at = history, ("forecast", "earlier")
        numbers = ["period", *(measure + end for measure in SCORED for end in ("", "_low", "_high"))]
        fields = {"date": Field("date", expected=are_periods)} | dict.fromkeys(numbers, Field("number"))
        written = Reader(folder=folder).read(source, fields, at=at).records()
        for row in written:
            row["date"] = date_of(row["date"])
        origin, periods = min(row["date"] for row in written), {date: t for t, date in enumerate(history.dates)}
        if not (reached := [row for row in written if row["period"] > 0 and row["date"] in periods]):
            message = (
                f"starts on {origin}, and none of its later periods begins on a day that the history counts: each "
                f"{history.period}'s first, up to {history.dates[-1]}; give a later history, with the same `period`"
            )
            raise InputError([Fault(at, message)])
        self.table = Table.of(
            [
                {"origin": str(origin), "date": str(row["date"]), "ahead": int(row["period"]), "measure": measure}
                | {"actual": actual[periods[row["date"]]]}
                | {key: row[key.replace("forecast", measure)] for key in BAND}
                for measure, actual in actuals(history).items()
                for row in reached
            ]
        )

    def summary(self) -> dict[str, Any]:
        rows = self.table.records()
        return {"origin": rows[0]["origin"], "periods": len(rows) // len(SCORED), "scores": _scores(self.table)}

    def story(self) -> Iterator[Block]:
        rows, calendar = self.table.records(), calendar_of(self.history)
        yield Heading(f"The forecast from {rows[0]['origin']}, against what happened")
        for measure, written in zip(SCORED, ("{:,.0f}".format, calendar.money), strict=True):
            row = max((row for row in rows if row["measure"] == measure), key=lambda row: row["date"])
            side = ("below", "within", "above")[(row["actual"] >= row[BAND[1]]) + (row["actual"] > row[BAND[2]])]
            text = (
                f"{measure.replace('_', ' ').capitalize()} on {row['date']}: {written(row['actual'])}, "
                f"{side} the forecast of {in_words(row, 'forecast', written)}."
            )
            yield text if side == "within" else Note(text)

    def chart(self) -> Chart:
        return _chart("The earlier forecast", self.history, self.table)
