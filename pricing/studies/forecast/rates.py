"""How a fitted model's rates may move from here, going by how they have moved."""

import numpy as np

from pricing.history.counts import History
from pricing.market.model import Market
from pricing.studies.basis import Basis
from pricing.studies.forecast.config import RatesConfig
from pricing.studies.forecast.covariates import Covariates, calendar_of
from pricing.studies.forecast.series import Series, ahead

STREAM = 5


class MovingRates:
    """Without a config the rates are expected to stay, but they vary from draw to draw as much as they have."""

    def __init__(self, basis: Basis, config: RatesConfig | None, history: History, periods: int) -> None:
        self.are_held, self.config = config is None, config or RatesConfig(trend=False, season=False)
        self.history, self.calendar, self.seed = history, calendar_of(history), basis.seed
        last = self._start(basis.market, len(history.joins)) + periods
        self.covariates = Covariates(self.config, history, last, basis.folder, ("forecast", "rates"))

    def _start(self, market: Market, past: int) -> int:
        """The model's period 0, which may come later than the first period whose moves are unknown."""
        return max(self.calendar.period_of(market.model.start or self.history.dates[past]), past)

    def shifts(self, market: Market, seen: np.ndarray, expected: np.ndarray, periods: int, draws: int) -> np.ndarray:
        """[draws + 1, periods, RATES] to add to a fitted market's log rates, given its past flows [periods, RATES]."""
        if not periods:
            return np.zeros((draws + 1, 0, seen.shape[1]))
        past = len(seen)
        span = self._start(market, past) - past + periods
        is_used = np.arange(past)[:, None] >= self.covariates.first_period(self.history.first_complete, past)
        series, outside = Series.of(seen, expected * is_used), self.covariates.scaled(past, span)
        generator = np.random.default_rng([self.seed, STREAM])
        found = ahead(series, outside, self.calendar.periods_a_year, self.config, draws, generator)
        # Doubt about today's level is in the model's own draws.
        shifts = found[:, -periods:] - found[:, :1] + found[-1, 0]
        return shifts - shifts[-1] if self.are_held else shifts
