"""Refusing covariates that already know the outcome."""

from collections.abc import Iterator, Mapping

import numpy as np

from pricing.errors import Fault
from pricing.estimation.households.design import FEWEST_ROWS, MOST_LEVELS, levels_of

AT = ("fit", "covariates")
TOO_GOOD = 0.9  # the AUC with which one covariate tells who has since left
MOST_SELECTED = 1.5  # times as many or as few leavers among those listed as among all customers


def _separation(level: np.ndarray, has_left: np.ndarray) -> float:
    """The AUC of ranking households by how many of their level have left."""
    left, stayed = (np.bincount(level, has_left == outcome) for outcome in (True, False))
    order = np.argsort(left / np.maximum(left + stayed, 1))
    return float(left[order] @ (stayed[order].cumsum() - stayed[order] / 2) / (left.sum() * stayed.sum()))


def telltales(covariates: Mapping[str, np.ndarray], has_left: np.ndarray) -> Iterator[Fault]:
    """Of households that were subscribed when measured."""
    if min(has_left.sum(), (~has_left).sum()) < FEWEST_ROWS:
        return
    for name, values in covariates.items():
        if values.dtype == object:
            level = levels_of(values, np.ones(len(values), bool))[0]
        else:
            edges = np.sort(values)[:: max(len(values) // MOST_LEVELS, FEWEST_ROWS)]
            level = edges.searchsorted(values, "left") + edges.searchsorted(values, "right")
        if (auc := _separation(level, has_left)) > TOO_GOOD:
            message = (
                f"'{name}' all but says who has left (AUC {auc:.2f}), so it looks measured afterwards; "
                "remove it, or give its earlier values and their date under `measured`"
            )
            yield Fault(AT, message)


def selection(left: float, expected: float) -> Iterator[Fault]:
    """Whether being in the table at all depends on the outcome."""
    if abs(left - expected) > 4 * expected**0.5 and not 1 / MOST_SELECTED < left / expected < MOST_SELECTED:
        message = (
            f"its customers left {left:,.0f} times, where the whole history suggests {expected:,.0f}; "
            "list current and former subscribers alike, on dates that do not depend on what they did next"
        )
        yield Fault((*AT, "file"), message)
