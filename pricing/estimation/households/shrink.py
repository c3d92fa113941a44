"""A smaller model, and the error that it costs."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pricing.chain.evaluator import Evaluator
from pricing.chain.standing import Standing
from pricing.errors import InputError
from pricing.estimation.households.config import ShrinkConfig
from pricing.estimation.households.lumping import Lumping
from pricing.inputs.document import Document, to_yaml
from pricing.market.model import Market, read_model
from pricing.market.schedule import Schedule
from pricing.results import Block, Heading, Note, Result, Table

if TYPE_CHECKING:
    import pandas as pd

FILE = "model_small.yaml"
CHANGES = {"rise": 0.1, "cut": -0.1}
YEARS = (1, 5)
LARGE_GAIN_ERROR = 0.01


def _measures(market: Market, moving: list[str], discount: float) -> dict[str, float]:
    moves = np.isin(market.prices, moving)
    schedules = [Schedule.held(market.today * (1 + change * moves)) for change in (0, *CHANGES.values())]
    market, year = market.covering(schedules), market.model.periods_a_year
    evaluator = Evaluator(market, market.chain(discount))
    held, *changed = evaluator.values_of(schedules)[0]
    subscribers = evaluator.totals_of(schedules[:2], max(YEARS) * year + 1).subscribers[:, 0]
    gains = zip(CHANGES.items(), changed, strict=True)
    return (
        {"value": held}
        | {f"subscribers after {years} year(s)": subscribers[years * year, 0] for years in YEARS}
        | {f"the same after a {CHANGES['rise']:.0%} rise": subscribers[-1, 1]}
        | {
            f"gain from a {abs(change):.0%} {name}": (value - held) / (abs(held) or 1)
            for (name, change), value in gains
        }
    )


class ShrinkResult(Result):
    def __init__(self, market: Market, config: ShrinkConfig) -> None:
        if faults := market.unknown_responses(market.prices):
            raise InputError(faults)
        discount = (1 + config.discount_rate_per_year) ** (-1 / market.model.periods_a_year)
        lumping = Lumping(Standing(market), discount)
        groups = lumping.groups(config.states, only_neighbours=config.method == "bins")
        self._full, self.model = market, lumping.model(groups)
        self._groups = Table(["state", "group"], [[market.states[s], lumping.name(g)] for g in groups for s in g])
        written = Document.load(self.model, FILE)
        small = _measures(Market(read_model(written), written), list(lumping.names.values()), discount)
        rows = [
            {"measure": name, "full": full, "small": small[name]}
            | {"error": (small[name] - full) / (1 if name.startswith("gain") else abs(full) or 1)}
            for name, full in _measures(market, market.prices, discount).items()
        ]
        self._errors = Table.of(rows)

    @property
    def errors(self) -> "pd.DataFrame":
        """Gains are shares of the value, and their errors are differences; other errors are relative."""
        return self._errors.frame()

    @property
    def groups(self) -> "pd.DataFrame":
        return self._groups.frame()

    def summary(self) -> dict[str, Any]:
        sizes = {"states_before": len(self._full.states), "states": len(self.model["states"])}
        return sizes | {"errors": self._errors.records()}

    def files(self) -> dict[str, Table | bytes]:
        return {FILE: to_yaml(self.model).encode(), "model_small_states.csv": self._groups}

    def story(self) -> Iterator[Block]:
        yield Heading(f"From {len(self._full.states):,} states to {len(self.model['states']):,}, in {FILE}")
        rows, worst = [], 0.0
        for name, *both, error in self._errors.rows:
            if name.startswith("gain"):
                rows.append([name, *(f"{x:+.2%}" for x in both), f"{100 * error:+.2f} points"])
                worst = max(worst, abs(error))
            else:
                shown = map(self._full.model.money if name == "value" else "{:,.0f}".format, both)
                rows.append([name, *shown, f"{error:+.2%}"])
        yield Table(["", "full", "small", "error"], rows)
        yield "The small model has central values only, bills every period, and has no seasons."
        if worst > LARGE_GAIN_ERROR:
            yield Note(f"It misjudges a price change by {100 * worst:.1f} points; set prices with the full model.")
