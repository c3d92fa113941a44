from pydantic import Field, model_validator

from pricing.inputs.numbers import Factor, SomePeriods
from pricing.inputs.schema import Section
from pricing.market.setting import Date
from pricing.studies.compare.config import ScheduleOrFile
from pricing.studies.forecast.config import RatesConfig


class Multipliers(Section):
    joined: Factor = 1.0
    """On the rate of first-time sign-ups."""
    rejoined: Factor = 1.0
    """On the rate of coming back."""
    left: Factor = 1.0
    """On churn."""
    switched: Factor = 1.0
    """On switching plan."""


class Scenario(Section):
    schedule: ScheduleOrFile | None = None
    """`optimum`, a compared policy's name, a schedule's file, or `changes`. Default: today's prices."""
    numbers: dict[str, str] = Field(default_factory=dict)
    """Other values for the model's numbers, by dotted name, such as {plans.basic.signups: 1200}."""
    multiply: Multipliers = Field(default_factory=Multipliers)
    """Multipliers on rates from now on: {left: 0.9} is a tenth less churn at every tenure."""


class CounterfactualConfig(Scenario):
    """Either a past change, by its `date`; or a scenario to come, `against` another."""

    against: Scenario = Field(default_factory=Scenario)
    """Default: the model as written, at today's prices."""
    date: Date | None = None
    """The day on which a past change took effect."""
    announced: Date | None = None
    """The day on which customers heard of it, if that was earlier."""
    rates: RatesConfig = Field(default_factory=RatesConfig)
    """How the rates from before the change are carried on."""
    placebos: int = Field(8, ge=0, le=100)
    """Earlier dates, with no change, on which to test the method."""
    periods: SomePeriods | None = None
    """How far to look. Default: a year after a past change, as far as the history goes; three years ahead."""
    draws: int | None = Field(None, ge=20, le=100_000)
    """Draws behind the intervals. Default: 1,000, or fewer for a very large model."""

    @model_validator(mode="after")
    def _looks_one_way(self) -> "CounterfactualConfig":
        past = sorted(self.model_fields_set & {"date", "announced", "rates", "placebos"})
        ahead = sorted(self.model_fields_set & {"against", *Scenario.model_fields})
        if past and ahead:
            raise ValueError(f"`{past[0]}` is for a past change and `{ahead[0]}` for one to come; keep one kind")
        if not (ahead or self.date or self.announced):
            raise ValueError("needs the `date` of a past price change, or a `schedule`, `numbers` or `multiply` to try")
        if self.date and self.announced and self.announced > self.date:
            raise ValueError("`announced` is after `date`; give the day on which customers first heard of the change")
        return self
