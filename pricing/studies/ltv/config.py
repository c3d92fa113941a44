from typing import Literal

from pydantic import Field, model_validator

from pricing.inputs.estimates import Money
from pricing.inputs.numbers import SomePeriods
from pricing.inputs.schema import Section
from pricing.studies.compare.config import ScheduleOrFile
from pricing.tables.config import Reading, TableInput


class Arm(Section):
    households: int = Field(ge=1, le=10**12)
    """How many were in this arm of the test."""
    successes: int = Field(ge=0)
    """How many of them signed up, came back or stayed."""

    @model_validator(mode="after")
    def _fits(self) -> "Arm":
        if self.successes > self.households:
            raise ValueError("has more successes than households; count each household once")
        return self


class Campaign(Section):
    event: Literal["signup", "winback", "save"]
    """What it brings about."""
    plan: str | None = None
    """Default: all plans, in today's mix."""
    segment: str | None = None
    """Default: all segments."""
    tenure: SomePeriods | None = None
    """Bills paid so far by those saved, or periods away of those won back. Default: today's mix."""
    extra: float | None = Field(None, ge=-1e12, le=1e12)
    """Events that would not have happened without it. Or give `treated` and `control`."""
    treated: Arm | None = None
    control: Arm | None = None
    cost: Money = 0.0
    """In all, with whatever was given away, also to those who needed no persuading."""

    @model_validator(mode="after")
    def _has_counts(self) -> "Campaign":
        if not (self.extra is None) == (self.treated is not None) == (self.control is not None):
            raise ValueError("needs either `extra`, or both `treated` and `control`")
        return self


class HouseholdsConfig(Reading):
    file: TableInput | None = None
    """Each household's `customer` and `state`, and any multipliers on its odds: `churn`, `join`, `switch`.
    Default: the customers in `fit`'s history."""
    columns: dict[str, str] = Field(default_factory=dict)
    """Your own headers for those columns."""
    leaving_within: SomePeriods = 3
    """Periods over which the chance of leaving is reckoned."""


class LtvConfig(Section):
    opens_empty = ("households",)

    horizon: SomePeriods | None = None
    """Periods to count, this one included. Default: for ever."""
    schedule: ScheduleOrFile | None = None
    """`optimum`, another policy's name, a file, or changes. Default: today's prices."""
    draws: int = Field(400, ge=2, le=100_000)
    """For the intervals, where the model has uncertainty."""
    campaigns: dict[str, Campaign] = Field(default_factory=dict)
    """Campaigns and A/B tests to value, by name."""
    households: HouseholdsConfig | None = None
    """Write a row for each household."""
