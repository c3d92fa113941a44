"""ARIMA and VAR, from statsmodels."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from pricing.errors import InputError
from pricing.studies.forecast.series import Points, Series

try:
    from statsmodels.tsa.api import ARIMA, VAR
except ImportError:
    raise InputError(
        "ARIMA and VAR need `pip install '.[arima]'` in the clone; "
        "or use `method: regression`, and `arima: false` in a backtest"
    ) from None

ARMA = ((0, 0, 0), (1, 0, 0), (0, 0, 1), (1, 0, 1))
OF_TOTALS = {(0, 1, 0): "nt", (0, 1, 1): "t", (1, 1, 0): "nt", (1, 1, 1): "n", (0, 2, 1): "n"}  # without and with drift
HARMONICS = 3
SPARE_PERIODS = 6  # beyond one for each coefficient


def _best(models: Iterable[Any]) -> Any:
    """The fit with the least AICc."""
    with warnings.catch_warnings(action="ignore"):  # orders that fit badly say so, and are not chosen
        fits = [model.fit(cov_type="none") for model in models]
        return min(fits, key=lambda fit: np.nan_to_num(fit.aicc, nan=np.inf))


def _waves(years: np.ndarray, seasons: int) -> np.ndarray:
    angles = 2 * np.pi * np.outer(years, np.arange(1, min((seasons - 1) // 2, HARMONICS) + 1))
    return np.hstack([np.sin(angles), np.cos(angles)])


def total_ahead(values: np.ndarray, periods: int, year: int = 1) -> np.ndarray:
    """One series carried on by itself; with a season, if it has two years and that fits better."""
    if not (unit := np.diff(values).std()):
        return values[-1] + (values[-1] - values[-2]) * np.arange(1, periods + 1)
    past, waves = len(values), _waves(np.arange(len(values) + periods) / year, year)
    outsides = [None, waves] if waves.size and past >= 2 * year else [None]
    # Every order is scored on the same periods, however many its differences use up.
    fit = _best(
        ARIMA((values / unit)[2 - order[1] :], x if x is None else x[2 - order[1] : past], order, trend=trend)
        for order, trends in OF_TOTALS.items()
        for trend in trends
        for x in outsides
    )
    return unit * fit.forecast(periods, exog=waves[past:] if fit.model.k_exog > 1 else None)


def _design(points: Points, past: int, seasons: int) -> np.ndarray:
    """The level, trend, season and outside causes, as columns that are orthonormal over the past."""
    waves = _waves(points.years, seasons) * points.is_period[:, None]
    columns = np.column_stack([np.ones(len(waves)), points.trend, waves, points.outside])
    _, sizes, directions = np.linalg.svd(columns[:past], full_matrices=False)
    return columns @ (directions.T / np.maximum(sizes, 1e-9))[:, sizes > 1e-6]


def autoregression(
    series: Series, points: Points, seasons: int, method: str, draws: int, generator: np.random.Generator
) -> np.ndarray:
    """As `series.ahead`: a regression, whose residuals follow an ARMA each or one VAR together."""
    (past, rates), periods = series.values.shape, len(points.years) - len(series.values) - 1
    values = np.where(np.isnan(series.values), np.nanmean(series.values, axis=0), series.values)
    design = _design(points, past, seasons)
    if past < (needed := design.shape[1] + SPARE_PERIODS + (2 * rates if method == "var" else 0)):
        raise InputError(f"`method: {method}` needs {needed} periods of history here, not {past}; use `regression`")
    effects = design[:past].T @ values
    residuals = values - design[:past] @ effects
    unit = np.maximum(residuals.std(axis=0), 1e-9)

    # `response` is [lag, rate, shock]: what one standard shock does to the residuals.
    if method == "var" and rates > 1:
        fit = VAR(residuals / unit + generator.normal(0, 1e-6, values.shape)).fit(1, trend="n")
        mean, response = fit.forecast(residuals[-1:] / unit, periods), fit.orth_ma_rep(periods + past)
    else:
        fits = [_best(ARIMA(column, order=order, trend="n") for order in ARMA) for column in (residuals / unit).T]
        mean = np.column_stack([fit.forecast(periods) for fit in fits])
        lags = np.column_stack([fit.impulse_responses(periods + past) * fit.params[-1] ** 0.5 for fit in fits])
        response = lags[..., None] * np.eye(rates)
    response = response * (unit * (past / (past - design.shape[1])) ** 0.5)[:, None]

    def simulated(steps: int) -> np.ndarray:
        lag = np.arange(steps)[:, None] - np.arange(steps)
        weights = response[np.maximum(lag, 0)] * (lag >= 0)[..., None, None]
        return np.tensordot(generator.standard_normal((draws, steps, rates)), weights, ([1, 2], [1, 3]))

    # The regression is as far out as it would be on another past. Chance is left out of the periods to come,
    # because the households are simulated anyway.
    noise = design[past:] @ design[:past].T @ simulated(past)
    noise[:, 1:] += simulated(periods) * np.sqrt(np.maximum(1 - np.nanmean(series.variance, axis=0) / unit**2, 0))
    central = design[past:] @ effects + np.pad(mean * unit, ((1, 0), (0, 0)))
    return np.concatenate([central + noise, central[None]])
