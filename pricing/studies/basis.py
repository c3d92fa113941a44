"""What every study of a market starts from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from pricing.errors import Location
from pricing.inputs.estimates import Estimate
from pricing.market.model import Market
from pricing.market.schedule import Schedule
from pricing.results import Progress, quietly
from pricing.studies.compare.config import HOLD, ScheduleSpec
from pricing.studies.discount import Discounting
from pricing.studies.own_schedules import read_schedule

if TYPE_CHECKING:
    from pricing.estimation.study import FitResult


@dataclass(kw_only=True)
class Basis:
    """Schedules here are as announced; `Market.charged` gives what users see."""

    market: Market
    discounting: Discounting
    seed: int = 0
    fiscal_year_starts: int = 1
    folder: Path = Path()  # that the config's paths are relative to
    progress: Progress = quietly
    fit: "FitResult | None" = None
    scale: Mapping[str, Estimate] = field(default_factory=dict)  # the `uncertainty` section's multipliers
    named: Mapping[str, Schedule] = field(default_factory=dict)  # found by earlier sections, the optimum among them

    @cached_property
    def discount(self) -> float:
        return self.discounting.factor(self.market.model.periods_a_year)

    @cached_property
    def hold(self) -> Schedule:
        return Schedule.held(self.market.today)

    def schedule(self, spec: ScheduleSpec | None, at: Location) -> Schedule:
        """The schedule that a config gives at `at`: a policy's name, a file or changes. Default: today's prices."""
        named = {HOLD: self.hold, **self.named}
        if spec is None or spec.file in named:
            return named[spec.file if spec and spec.file else HOLD]
        return self.market.announced(read_schedule(self.market, spec, self.folder, at))
