from typing import Literal

from pydantic import Field

from pricing.inputs.numbers import Periods, SomePeriods
from pricing.inputs.schema import Section
from pricing.studies.compare.config import ScheduleOrFile
from pricing.tables.config import Reading, TableInput


class RatesConfig(Reading):
    """How the rates of joining, rejoining, leaving and switching are carried on from a history."""

    method: Literal["regression", "arima", "var"] = "regression"
    """`arima` and `var` need `pip install '.[arima]'` in the clone."""
    trend: bool = True
    """Whether rates may go on drifting."""
    season: bool = True
    """Whether rates may follow the time of year."""
    covariates: TableInput | None = None
    """A table with `date` and a column for each outside cause, such as a launch, for past and coming periods."""


class BacktestConfig(Section):
    origins: int = Field(4, ge=1, le=60)
    """How many past dates to forecast from, each with a fit of its own."""
    periods: SomePeriods | None = None
    """How far ahead each looks. Default: half a year."""
    every: SomePeriods | None = None
    """Periods between origins. Default: a quarter of a year."""
    arima: bool = True
    """Also score ARIMA on the totals, which needs `pip install '.[arima]'` in the clone."""


class ForecastConfig(Section):
    opens_empty = ("rates", "backtest")

    periods: Periods | None = None
    """The last period. Default: two years."""
    schedule: ScheduleOrFile | None = None
    """`optimum`, a compared policy's name, a schedule's file, or `changes`. Default: today's prices."""
    draws: int | None = Field(None, ge=20, le=100_000)
    """Simulated futures behind the bands. Default: 1,000, or fewer for a very large model."""
    rates: RatesConfig | None = None
    """Let rates move as the history suggests. Default: they stay as the model has them."""
    backtest: BacktestConfig | None = None
    """Forecast from past dates of the history, and score the results."""
    earlier: TableInput | None = None
    """An earlier run's forecast.csv, to set against what has happened since."""
