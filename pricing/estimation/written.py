"""A fitted model as the files that users keep."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pricing.errors import Fault, InputError
from pricing.estimation.drawn import separated
from pricing.estimation.findings import Finding
from pricing.inputs.document import Document, to_yaml
from pricing.inputs.estimates import dotted
from pricing.market.joint_draws import draws_file
from pricing.market.lifecycle import SIGNUPS
from pricing.market.model import Market, read_model

MODEL, DRAWS = "model.yaml", "model_draws.json"
_NESTED = {"plans", "defaults", "elasticity", "cross_elasticity", "switch", "seasons", "last_changed"}


def merged(fitted: Any, assumed: Any, key: str = "plans", parent: str = "") -> Any:
    """The fit with the user's numbers laid over it. A curve or a range is replaced whole."""
    is_section = key in _NESTED or parent in ("plans", "cross_elasticity")
    if not (is_section and isinstance(fitted, dict) and isinstance(assumed, dict)) or (key, parent) == (
        "switch",
        "elasticity",
    ):
        return assumed
    states_signups = parent == "plans" and assumed.keys() & set(SIGNUPS)
    kept = {k: v for k, v in fitted.items() if not (states_signups and k in (*SIGNUPS, "signups_count"))}
    return kept | {k: merged(fitted.get(k), value, k, key) for k, value in assumed.items()}


class WrittenModel:
    def __init__(self, data: dict[str, Any], findings: list[Finding]) -> None:
        self.findings = findings
        draws: dict[str, np.ndarray] = {}
        plain = separated({"draws": DRAWS} | data, draws)
        self.draws = draws_file(draws)
        self.document = Document.load(plain, "the fitted model")

    @cached_property
    def market(self) -> Market:
        return Market(read_model(self.document, self.draws), self.document)

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Add to each request for an assumption why the data could not answer it."""
        reasons = {finding.at: finding.verdict for finding in self.findings if not finding.is_known}
        of_defaults = {at[1:]: reason for at, reason in reasons.items() if at[0] == "defaults"}

        def explained(fault: Fault) -> Fault:
            reason = of_defaults.get(fault.at[2:]) or reasons.get(fault.at)
            return replace(fault, message=f"{fault.message}. The data cannot tell: {reason}") if reason else fault

        try:
            yield
        except InputError as error:
            raise type(error)(map(explained, error.faults)) from None

    def files(self) -> dict[str, bytes]:
        lines = [f"Written by `pricing run`. Edit freely: the draws in {DRAWS} follow the numbers here."]
        lines += [f"{dotted(x.at[1:])}: {x.verdict}." for x in self.findings if not x.is_known]
        comments = "".join(f"# {' '.join(line.splitlines())}\n" for line in lines)
        return {MODEL: (comments + to_yaml(self.document.data)).encode(), DRAWS: self.draws}
