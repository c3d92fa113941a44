"""Customers who differ in known ways, seen and unseen. The simulation shares no code with the product."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

PRICES = {"basic": 10.0, "plus": 16.0}
MONTHS, AHEAD = 36, 24
LOG_ODDS = {("churn", "engagement"): -0.6, ("churn", "channel"): 0.5, ("rejoin", "engagement"): 0.4}


class Simulated(NamedTuple):
    fit: dict  # the section, without covariates
    covariates: pd.DataFrame
    plans: np.ndarray  # [months + ahead, customers]: 1 or 2 on service, 0 off it
    future: pd.DataFrame  # by customer, from the last month on


def simulate(count, seed=0, unseen=0.6, saves_everyone=False):
    """`unseen` is the coefficient of variation in the odds of leaving that covariates do not explain."""
    rng, ids = np.random.default_rng(seed), np.char.zfill(np.arange(count).astype(str), 6)
    engagement, from_ads, joins = rng.normal(size=count), rng.random(count) < 0.3, rng.integers(0, MONTHS, count)
    leaving = -0.6 * engagement + 0.5 * from_ads + np.log(rng.gamma(unseen**-2, unseen**2, count))
    plans, age = np.zeros((MONTHS + AHEAD, count), int), np.zeros(count)
    plan, chosen = np.zeros(count, int), rng.integers(1, 3, count)
    for month in range(MONTHS + AHEAD):
        was_on, luck = plan > 0, rng.random((2, count))
        leaves = was_on & (luck[0] < expit(-2 - 0.3 * np.log(age.clip(1, 12)) + leaving))
        leaves &= not (saves_everyone and month == MONTHS - 1)
        returns = ~was_on & (joins < month) & (luck[0] < expit(-3 - 0.4 * np.log(age.clip(1, 12)) + 0.4 * engagement))
        chosen = np.where(was_on & ~leaves & (luck[1] < 0.01), 3 - chosen, chosen)
        plans[month] = plan = chosen * ((was_on & ~leaves) | returns | (joins == month))
        age = np.where((plan > 0) == was_on, age + 1, 1)

    days = np.append(
        np.arange("2023-01", "2026-01", dtype="datetime64[M]").astype("datetime64[D]"), np.datetime64("NaT", "D")
    )
    path = np.pad(plans[:MONTHS], ((1, 1), (0, 0))).T
    who, first = np.nonzero((path[:, 1:] != path[:, :-1]) & (path[:, 1:] > 0))
    _, end = np.nonzero((path[:, 1:] != path[:, :-1]) & (path[:, :-1] > 0))
    rows = pd.DataFrame({"customer_id": ids[who], "plan": np.array(["", *PRICES])[plans[first, who]]})
    rows = rows.assign(start_date=days[first], end_date=days[end], price=rows.plan.map(PRICES))
    covariates = {"customer_id": ids, "engagement": np.where(rng.random(count) < 0.05, np.nan, engagement)}
    covariates["channel"] = np.where(from_ads, "ads", rng.choice(["Search", "search"], count))
    paid = np.array([0, *PRICES.values()])[plans[MONTHS - 1 :][:AHEAD]].sum(axis=0)
    future = pd.DataFrame({"paid": paid, "left": (plans[MONTHS : MONTHS + 3] == 0).any(axis=0)}, ids)
    fit = {"subscriptions": rows, "as_of": "2025-12-31", "market_size": 10 * count}
    return Simulated(fit, pd.DataFrame(covariates), plans, future)


def worth_of_a_save(count=100_000):
    """What those who left in the last month would have paid on top, had they been kept for that month."""
    left, kept = (simulate(count, saves_everyone=saves) for saves in (False, True))
    return (kept.future.paid - left.future.paid)[left.plans[MONTHS - 1] != kept.plans[MONTHS - 1]].mean()
