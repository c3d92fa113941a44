"""Covariates as columns of numbers: centred, scaled, and with a column for what is missing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from pricing.inputs.labels import folded

FEWEST_ROWS = 30  # for a level of its own; it also keeps anything like an id out of the results
MOST_LEVELS = 20
TAILS = (0.005, 0.995)
SKEWED = 2.0


class Column(NamedTuple):
    covariate: str
    contrast: str  # what one unit of it means
    values: np.ndarray


def _indicator(name: str, contrast: str, is_so: np.ndarray, is_used: np.ndarray) -> Iterator[Column]:
    if FEWEST_ROWS <= is_so[is_used].sum() <= is_used.sum() - FEWEST_ROWS:
        yield Column(name, contrast, (is_so - is_so[is_used].mean()).astype(np.float32))


def of_numbers(name: str, values: np.ndarray, is_used: np.ndarray) -> Iterator[Column]:
    """Scaled by the rows that are used for the fit. A long upper tail is taken in logs, and outliers are drawn in."""
    known = values[is_used & ~np.isnan(values)]
    if len(known) >= FEWEST_ROWS and np.ptp(known):
        limits = np.quantile(known, TAILS)
        values, known = (x.clip(*limits) if np.ptp(limits) else x for x in (values, known))
        is_skewed = known.min() >= 0 and ((known - known.mean()) ** 3).mean() > SKEWED * known.std() ** 3
        contrast = f"{known.std():.3g} more"
        if is_skewed and len(np.unique(known)) > 2:
            floor = np.quantile(known[known > 0], 0.1)
            values, known = np.log(values.clip(0) + floor), np.log(known + floor)
            contrast = f"about {np.exp(known.std()):.3g} times as much"
        yield Column(name, contrast, np.nan_to_num((values - known.mean()) / known.std()).astype(np.float32))
    yield from _indicator(name, "missing", np.isnan(values), is_used)


def levels_of(labels: np.ndarray, is_used: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Each row's level, the commonest first. Letter case and spacing are ignored, and rare labels are one level."""
    codes, spellings = pd.factorize(labels, use_na_sentinel=False)
    keys = np.array(["missing" if pd.isna(text) else folded(text) for text in spellings], object)
    names, name = np.unique(keys, return_inverse=True)
    counts = np.bincount(name[codes[is_used]], minlength=len(names))
    common = np.argsort(-counts, kind="stable")[: min((counts >= FEWEST_ROWS).sum(), MOST_LEVELS)]
    level = np.full(len(names), len(common))
    level[common] = np.arange(len(common))
    return level[name[codes]], [*names[common], "a rare label"]


def of_labels(name: str, labels: np.ndarray, is_used: np.ndarray) -> Iterator[Column]:
    level, names = levels_of(labels, is_used)
    for index, label in enumerate(names[1:], start=1):
        yield from _indicator(name, f"{label}, against {names[0]}", level == index, is_used)
