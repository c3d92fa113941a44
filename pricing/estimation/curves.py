"""The fitted rates and retention, beside what was observed."""

import numpy as np

from pricing.estimation import exposure
from pricing.estimation.fitting import Fitted
from pricing.inputs.estimates import INTERVAL
from pricing.results import Table


def rates_table(fitted: Fitted) -> Table:
    """A rate's Dirichlet weight is `rate * concentration`."""
    rows = [
        [plan, move, *point]
        for (plan, move), found in fitted.rates.items()
        for point in zip(
            *(
                x.tolist()
                for x in (found.ages, found.centre, *np.quantile(found.draws, INTERVAL, axis=0), found.concentration)
            ),
            strict=True,
        )
    ]
    return Table(["plan", "move", "age", "rate", "low", "high", "concentration"], rows)


def retention_table(fitted: Fitted) -> Table:
    """The share of newcomers still subscribed after each bill. Observed is over all periods; fitted is for today."""
    history, rows = fitted.history, []
    cells = history.cells.where((history.cells.age > 0) & np.isin(history.cells.period, exposure.window(history)))
    is_launch = not (~cells.is_opening).any()
    for plan, (name, term) in enumerate(zip(history.plans, history.terms, strict=True)):
        own = cells.where((cells.plan == plan) & (~cells.is_opening | is_launch))
        found = fitted.rates[name, "churn"]
        bills = np.arange(1, max(found.ages[-1], own.age.max(initial=1) // term) + 1)
        left, at_risk = (np.bincount(own.age - 1, x, len(bills) * term) for x in (own.to[:, -1], own.to.sum(axis=1)))
        observed = np.cumprod(1 - left / np.where(at_risk > 0, at_risk, np.nan))[term - 1 :: term]
        weights = np.array([np.interp(bills, found.ages, unit) for unit in np.eye(len(found.ages))])
        centre, draws = (np.cumprod(1 - x @ weights, axis=-1) for x in (found.centre, found.draws))
        points = zip(
            *(x.tolist() for x in (bills * term, observed, centre, *np.quantile(draws, INTERVAL, axis=0))), strict=False
        )
        rows += [[name, age, None if np.isnan(seen) else seen, *rest] for age, seen, *rest in points]
    return Table(["plan", "periods", "observed", "fitted", "low", "high"], rows)
