"""Rates over time, carried on into the future (Badri and Tran, section 3.1).

The default is a Bayesian regression: a level that may wander, a trend, a season, outside causes and each period's
own noise. It averages over how large each part is, none at all included, so each counts as far as the data shows it.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from pricing.studies.forecast.config import RatesConfig

REMEMBERED = {52: 130, 12: 60, 4: 24, 1: 20}  # periods, by how many make a year
FEWEST_PERIODS = {"regression": 6, "arima": 18, "var": 24}  # to learn from
LEVEL = 3.0
# Standard deviations of a log rate, each with its prior weight. Trend and drift are over a year.
TREND = {0: 3, 0.06: 1, 0.25: 0.5}
SEASON = {(0, 0): 4, (0.08, 0.02): 1, (0.2, 0.02): 1, (0.08, 0.1): 1, (0.2, 0.3): 0.5}  # a wave; each period's own
DRIFT = {0: 12, 0.05: 1, 0.15: 1, 0.5: 0.5}
NOISE = {0: 3, 0.02: 1, 0.045: 1, 0.09: 1, 0.18: 1, 0.4: 1}
UNRELATED = 8  # periods' worth of belief that the rates move independently


class Series(NamedTuple):
    """Log rates [periods, rates], NaN where unknown, and the variance that chance alone gives each."""

    values: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, seen: np.ndarray, expected: np.ndarray) -> "Series":
        """From counts, against those expected at some fixed rates."""
        expected = np.where(expected > 1e-9, expected, np.nan)
        # A log is all but unbiased with half a household added, except where hardly any are expected.
        values = np.where(expected > 2, np.log((seen + 0.5) / expected), seen / expected - 1)
        return cls(values, 1 / np.where(expected > 2, (seen + expected) / 2, expected))


class Points(NamedTuple):
    """The past periods, then the underlying level in the last of them, then the periods to come."""

    years: np.ndarray
    trend: np.ndarray
    is_period: np.ndarray  # false for the underlying level, which has no season and no noise
    outside: np.ndarray  # [points, causes], scaled so that a coefficient is about standard normal


def ahead(
    series: Series, outside: np.ndarray, year: int, config: RatesConfig, draws: int, generator: np.random.Generator
) -> np.ndarray:
    """[draws + 1, 1 + periods to come, rates]: today's underlying level, then each period. The mean comes last.

    `outside` has a row for each period of `series`, and for each to come.
    """
    is_known = ~np.isnan(series.values)
    first = max(int(is_known.any(axis=1).argmax()), len(is_known) - REMEMBERED[year])
    past, used = len(is_known) - first, np.flatnonzero(is_known[first:].any(axis=0))
    years = np.insert(np.arange(len(outside) - first) - (past - 1), past, 0) / year
    # A trend goes on for no longer than it was seen.
    trend = np.minimum(years, past / year) * config.trend
    points = Points(years, trend, np.arange(len(years)) != past, np.insert(outside[first:], past, 0, axis=0))
    known = Series(*(x[first:, used] for x in series))
    seasons = year if config.season and past > year > 1 else 0
    found = np.zeros((draws + 1, len(years) - past, is_known.shape[1]))
    if len(used) and config.method == "regression":
        found[..., used] = _regression(known, points, seasons, draws, generator)
    elif len(used):
        from pricing.studies.forecast.arima import autoregression

        found[..., used] = autoregression(known, points, seasons, config.method, draws, generator)
    return found


def _parts(points: Points, seasons: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Covariances [parts, points, points], each mixture of them [mixtures, parts], and its log prior weight."""
    years, is_period = points.years, points.is_period
    angle, both = 2 * np.pi * (years[:, None] - years), np.outer(is_period, is_period)
    parts = [
        LEVEL**2 + points.outside @ points.outside.T,
        np.outer(points.trend, points.trend),
        both * (0.85 * np.cos(angle) + 0.15 * np.cos(2 * angle)),
        both * ((np.cos(angle) > 1 - 1e-9) - 1 / max(seasons, 1)),
        np.minimum.outer(years, years) - years[0],
        np.diag(is_period * 1.0),
    ]
    choices: list[dict] = [TREND if points.trend.any() else {0: 1}, SEASON if seasons else {(0, 0): 1}, DRIFT, NOISE]
    sizes = np.array([(1, trend, *season, drift, noise) for trend, season, drift, noise in product(*choices)])
    return np.stack(parts), sizes**2, np.log(list(product(*(choice.values() for choice in choices)))).sum(axis=1)


def _regression(series: Series, points: Points, seasons: int, draws: int, generator: np.random.Generator) -> np.ndarray:
    (past, rates), (parts, mixtures, prior) = series.values.shape, _parts(points, seasons)
    surprises, posteriors = np.zeros((past, rates)), []
    for k, (values, variance) in enumerate(zip(series.values.T, series.variance.T, strict=True)):
        seen = np.flatnonzero(~np.isnan(values))
        # Factoring a covariance with the values as one more row leaves them whitened in that row.
        bordered = np.tensordot(mixtures, np.pad(parts[:, seen][:, :, seen], ((0, 0), (0, 1), (0, 1))), 1)
        bordered += np.diag([*variance[seen] + 1e-9, 1e30])
        bordered[:, -1, :-1] = values[seen]
        factors = np.linalg.cholesky(bordered)
        white, spreads = factors[:, -1, :-1], factors.diagonal(axis1=1, axis2=2)[:, :-1]
        evidence = prior - (white**2).sum(axis=1) / 2 - np.log(spreads).sum(axis=1)
        weights = np.cumsum(np.exp(evidence - evidence.max()))
        chosen = generator.permutation(np.searchsorted(weights, (np.arange(draws) + 0.5) / draws * weights[-1]))
        surprises[seen, k] = white[evidence.argmax()]
        posteriors.append((seen, variance[seen], white, chosen))

    together = surprises.T @ surprises + UNRELATED * np.eye(rates)
    root = np.linalg.cholesky(together / np.sqrt(np.outer(together.diagonal(), together.diagonal())))
    normals = generator.standard_normal((draws, len(points.years) - past, rates)) @ root.T
    found = np.zeros((draws + 1, *normals.shape[1:]))
    for k, (seen, variance, white, chosen) in enumerate(posteriors):
        both, count = np.r_[seen, past : len(points.years)], len(seen)
        joint, chance = parts[:, both][:, :, both], np.diag(np.pad(variance, (0, len(both) - count)) + 1e-9)
        for mixture in np.unique(chosen):
            factor, which = np.linalg.cholesky(np.tensordot(mixtures[mixture], joint, 1) + chance), chosen == mixture
            mean = factor[count:, :count] @ white[mixture]
            found[:-1][which, :, k] = mean + normals[which, :, k] @ factor[count:, count:].T
            found[-1, :, k] += mean * which.mean()
    return found
