"""The rules of Apifon's churn-risk indicator: consumption durations, repeat customers and the printed score."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from pricing.risk.config import CampaignTest, Definition
from pricing.tables.frames import Columns

SCENARIOS = ("zero", "low", "moderate", "high", "critical")
MONTH = 365.25 / 12


def durations(rows: Columns) -> Columns:
    """The days that one unit lasts, and their standard deviation; NaN for those who have bought once."""
    gaps = np.where(rows["orders"] > 1, rows["orders"] - 1, np.nan)
    mean, known = rows["lasted"] / gaps, gaps / gaps
    variance = np.maximum(rows["lasted2"] - gaps * mean**2, 0) / np.maximum(gaps - 1, 1)
    return {
        "min_days_per_unit": rows["shortest"] * known,
        "mean_days_per_unit": mean,
        "max_days_per_unit": rows["longest"] * known,
        "fluctuation": np.sqrt(variance) * (rows["longest"] > rows["shortest"]),
    }


def printed_score(rows: Columns) -> tuple[np.ndarray, np.ndarray]:
    """The score as printed but capped at 1, and its place in SCENARIOS; NaN and -1 for those who have bought once."""
    shortest, _, longest, fluctuation = durations(rows).values()
    away = rows["silence"] / rows["units"]
    with np.errstate(divide="ignore", invalid="ignore"):
        over = (away - longest - fluctuation) / fluctuation
        cases = [away < shortest, away <= longest, over <= 0, over < 1, over >= 1]
        scores: list[Any] = [0, (longest - away) / longest, np.abs(over), over, 1]
    return np.select(cases, scores, np.nan), np.select(cases, list(range(5)), -1)


def is_repeat(rows: Columns, definition: Definition) -> np.ndarray:
    """`streak_from` must count back the definition's number of orders."""
    recent = rows["day"] + rows["silence"] - rows["streak_from"] < definition.months * MONTH
    return recent & (durations(rows)["fluctuation"] < definition.fluctuation)


def sample_size(baseline: float, test: CampaignTest) -> int:
    """Customers in each of two groups, for a two-sided z-test of two proportions that is read once, at its end."""
    treated = baseline * (1 + test.lift if baseline * (1 + test.lift) < 1 else 1 - test.lift)
    pooled, z = (baseline + treated) / 2, NormalDist().inv_cdf
    if_alike = z(1 - test.significance / 2) * math.sqrt(2 * pooled * (1 - pooled))
    if_apart = z(test.power) * math.sqrt(baseline * (1 - baseline) + treated * (1 - treated))
    return math.ceil(((if_alike + if_apart) / (treated - baseline)) ** 2)
