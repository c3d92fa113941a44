"""How a fitted model's rates may move from here, going by how they have moved."""

from typing import TYPE_CHECKING

import numpy as np

from pricing.history.counts import History
from pricing.studies.basis import Basis
from pricing.studies.forecast.config import RatesConfig
from pricing.studies.forecast.covariates import Covariates, calendar_of
from pricing.studies.forecast.series import Series, ahead

if TYPE_CHECKING:
    from pricing.estimation.fitting import Fitted

STREAM = 5


class MovingRates:
    """Without a config the rates are expected to stay, but they vary from draw to draw as much as they have."""

    def __init__(self, basis: Basis, config: RatesConfig | None, history: History, periods: int) -> None:
        self.are_held, self.config = config is None, config or RatesConfig(trend=False, season=False)
        self.calendar, self.seed = calendar_of(history), basis.seed
        last = self.calendar.period_of(basis.market.model.start or history.as_of) + periods
        self.covariates = Covariates(self.config, history, last, basis.folder, ("forecast", "rates"))

    def shifts(self, fitted: "Fitted", periods: int, draws: int) -> np.ndarray:
        """[draws + 1, periods, RATES] to add to the model's log rates."""
        past = len(fitted.seen)
        # The model may start a period after the last whose moves are known.
        span = self.calendar.period_of(fitted.start) - past + periods
        is_used = np.arange(past)[:, None] >= self.covariates.first_period(fitted.history.first_complete, past)
        series, outside = Series.of(fitted.seen, fitted.expected * is_used), self.covariates.scaled(past, span)
        generator = np.random.default_rng([self.seed, STREAM])
        found = ahead(series, outside, self.calendar.periods_a_year, self.config, draws, generator)
        # Doubt about today's level is in the model's own draws.
        shifts = found[:, -periods:] - found[:, :1] + found[-1, 0]
        return shifts - shifts[-1] if self.are_held else shifts
