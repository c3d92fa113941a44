from typing import Literal

from pydantic import Field, field_validator

from pricing.inputs.estimates import Multiplier
from pricing.inputs.numbers import Share
from pricing.inputs.schema import Section


class RobustConfig(Section):
    objective: Literal["expected", "cvar"] = "expected"
    """The mean value, or the mean gain over holding prices in the worst draws."""
    tail: Share = 0.1
    """For cvar: the share of draws that count as the worst."""
    draws: int = Field(64, ge=1, le=2000)
    """Draws to optimise across. The schedule is then scored on others."""

    @field_validator("tail")
    @classmethod
    def _is_positive(cls, tail: float) -> float:
        if tail == 0:
            raise ValueError("should be above 0")
        return tail


class PopulationConfig(Section):
    runs: int = Field(200, ge=2, le=100_000)
    """Simulated futures."""
    households: int | None = Field(None, ge=1, le=10**12)
    """Simulate a market of this size. Default: the model's."""


class UncertaintyConfig(Section):
    opens_empty = ("robust", "population")

    draws: int = Field(1000, ge=2, le=100_000)
    """Versions of the model in which every policy is valued."""
    scale: dict[str, Multiplier] = Field(default_factory=dict)
    """Uncertain multipliers that move many numbers together, by pattern: {"*.elasticity.*": {low: 0.5, high: 1.5}}."""
    robust: RobustConfig | None = None
    """Optimise one schedule across the draws."""
    population: PopulationConfig | None = None
    """Simulate households one by one, with fixed prices and with prices that react."""
