"""What the data says of a price response, and when it says nothing."""

from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from pricing.errors import Location
from pricing.estimation.drawn import Drawn
from pricing.estimation.regression import Z90
from pricing.inputs.estimates import UNKNOWN, dotted
from pricing.results import Table

MEASURED, NONE_SEEN = "measured", "none detected"
NEEDED = (("elasticity", "signups"), ("elasticity", "churn"), ("shock",))  # before a price can move
CONTRARY = 2.5  # standard deviations on the wrong side, past which chance is no explanation


@dataclass(frozen=True)
class Finding:
    at: Location  # in the model
    verdict: str  # where the estimate comes from, or why the data cannot tell
    estimate: Drawn | None = None
    curve: Any = None  # written in place of the estimate, where it varies with tenure

    @property
    def is_known(self) -> bool:
        return self.estimate is not None

    def written(self) -> Any:
        return (self.curve or self.estimate) if self.is_known else UNKNOWN


def with_findings(data: dict[str, Any], findings: Iterable[Finding]) -> dict[str, Any]:
    """A model with these written in. Of what the data cannot tell, only the needed responses are marked."""
    data = deepcopy(data)
    for finding in findings:
        if finding.is_known or NEEDED.count(finding.at[1 + (finding.at[0] == "plans") :]):
            holder = reduce(lambda part, key: part.setdefault(str(key), {}), finding.at[:-1], data)
            holder.setdefault(str(finding.at[-1]), finding.written())
    return data


def judged(at: Location, estimate: Drawn, sign: int, useful: float) -> Finding:
    """`sign` is the way that it should point (0 if either), and `useful` a standard deviation that says something."""
    sd, (low, high) = estimate.draws.std(), estimate.interval
    towards = estimate.centre * sign if sign else abs(estimate.centre)
    if towards < -CONTRARY * sd:
        reason = "something else changed with the price, or prices track who the customer is"
        return Finding(at, f"the data points the wrong way ({low:.2f} to {high:.2f}): {reason}")
    if sd > useful and (towards < 2 * sd or sd > 3 * useful):
        return Finding(at, f"too little evidence: anything from {low:.1f} to {high:.1f} fits")
    found = Finding(at, MEASURED if towards > Z90 * sd else NONE_SEEN, estimate)
    return found if towards >= 0 else replace(found, estimate=Drawn(0.0, estimate.draws - estimate.centre))


def pooled(centres: np.ndarray, draws: np.ndarray, weights: np.ndarray) -> Drawn:
    shares = (weights + 1e-9) / (weights + 1e-9).sum()
    return Drawn(float(centres @ shares), draws @ shares)


def findings_table(findings: list[Finding]) -> Table:
    rows = [
        [dotted(x.at), *((x.estimate.centre, *x.estimate.interval) if x.estimate else [None] * 3), x.verdict]
        for x in findings
    ]
    return Table(["number", "estimate", "low", "high", "verdict"], rows)
