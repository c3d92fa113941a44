"""What a past price change did (Badri and Tran, section 3.3), and the same method on dates when nothing changed."""

import datetime as dt
from bisect import bisect_left
from collections.abc import Iterator
from typing import Any

import numpy as np

from pricing.chain.contrast import MOVES_AT_ONCE, PARTS, Period
from pricing.chain.kernel import in_parallel
from pricing.chain.moves import RATES, scaled
from pricing.errors import Fault, InputError
from pricing.history.counts import History
from pricing.results import Table
from pricing.studies.bands import banded, draws_within
from pricing.studies.basis import Basis
from pricing.studies.counterfactual.config import CounterfactualConfig
from pricing.studies.counterfactual.effect import ALL, Effect
from pricing.studies.counterfactual.transitions import Transitions
from pricing.studies.forecast.covariates import Covariates, calendar_of
from pricing.studies.forecast.series import FEWEST_PERIODS, REMEMBERED, Series, ahead

AT = ("counterfactual",)
STREAM = 4
PLACEBO_DRAWS = 200
USUAL_ELASTICITY, USUAL_SHOCK = 2, 4
PLACEBO_COLUMNS = ["date", "periods", "measure", "effect", "effect_low", "effect_high", "size", "found"]


def _origin(history: History, date: dt.date, key: str, fewest: int) -> int:
    """The last period to begin before the change. One who leaves rather than pay it is gone on the day itself."""
    origin, label = bisect_left(history.dates, date) - 1, calendar_of(history).label
    start = history.dates[history.first_complete]
    if not history.dates[0] <= date <= history.as_of:
        message = (
            f"is outside the history, which runs from {history.dates[0]} to {history.as_of}; give a date within it"
        )
    elif (before := max(origin - history.first_complete, 0)) < fewest:
        message = (
            f"has {before} whole {history.period}s of history before it, from {start}; "
            f"at least {fewest} are needed, so export from {label(origin - fewest)} or earlier"
        )
    elif origin == len(history.dates) - 1:
        message = f"is too recent to measure; the history must reach {calendar_of(history).date(origin + 1)}"
    else:
        return origin
    raise InputError([Fault((*AT, key), message)])


class Past:
    def __init__(self, basis: Basis, config: CounterfactualConfig, history: History, market_size: float) -> None:
        self.basis, self.config, self.history, self.calendar = basis, config, history, calendar_of(history)
        dated = [(date, key) for key in ("announced", "date") if (date := getattr(config, key))]
        self.fewest = FEWEST_PERIODS[config.rates.method]
        self.origin, took_effect = (_origin(history, *dated[i], self.fewest) for i in (0, -1))
        self.chain, available = Transitions(history, market_size), len(history.dates) - 1 - self.origin
        self.periods = config.periods or min(took_effect - self.origin + self.chain.year, available)
        if self.periods > available:
            message = f"runs past the history, which has {available} {history.period}s after the change; lower it"
            raise InputError([Fault((*AT, "periods"), message)])
        self.covariates = Covariates(config.rates, history, self.origin + self.periods, basis.folder, (*AT, "rates"))
        self.first = self.covariates.first_period(history.first_complete, self.origin)
        kept = (self.periods + 1) * (1 + len(PARTS)) * 2 * len(self._views(0))
        self.draws = draws_within(config.draws, (self.periods + 1) * self.chain.flow.size * len(PARTS), kept)

    def changes(self) -> Iterator[tuple[int, str, float, float]]:
        """Each change of list price in the span: its period, plan and prices. One within a period takes two steps."""
        steps = self.chain.price_steps[self.origin : self.origin + self.periods + 1] != 0
        for plan, moves in zip(np.flatnonzero(self.history.has_list_price), steps.T, strict=True):
            asked = self.history.list_prices[:, 0, plan]
            for first, end in self.origin + np.flatnonzero(np.diff(np.pad(moves, 1))).reshape(-1, 2):
                yield int(first), self.history.plans[plan], asked[first - 1], asked[end - 1]

    def _views(self, elapsed: int) -> dict[tuple[str, str], np.ndarray]:
        chain = self.chain
        months = (chain.age - elapsed) * 12 / chain.year  # of tenure at the change
        cohorts = {
            "subscribed over a year before": months > 12,
            "subscribed 4 to 12 months before": (months > 3) & (months <= 12),
            "subscribed up to 3 months before": (months > 0) & (months <= 3),
            "joined or rejoined since": months <= 0,
        }
        plans = {name: chain.plan == k for k, name in enumerate(self.history.plans) if len(self.history.plans) > 1}
        views = {ALL: chain.pays} | {("cohort", name): states for name, states in cohorts.items()}
        return views | {("plan", name): states for name, states in plans.items()}

    def _factors(self, series: Series, periods: int, draws: int, generator: np.random.Generator) -> np.ndarray:
        """[periods, RATES, draws + 1]. Earlier price changes are allowed for; after the origin there are none."""
        origin = len(series.values)
        steps = np.pad(self.chain.price_steps[:origin], ((0, periods + 1), (0, 0)))
        levels, rises = np.cumsum(steps, axis=0) - steps.sum(axis=0), np.maximum(steps, 0)
        prices = [USUAL_ELASTICITY * levels[:-1], USUAL_SHOCK * rises[:-1], USUAL_SHOCK * rises[1:]]
        outside = np.hstack([self.covariates.scaled(origin, periods), *prices])
        found = ahead(series, outside, self.chain.year, self.config.rates, draws, generator)
        return np.exp(found[:, 1:]).transpose(1, 2, 0)

    def effect(self, origin: int, periods: int, draws: int) -> Effect:
        """Period 0 is `origin`, which the change has not touched."""
        chain, generator = self.chain, np.random.default_rng([self.basis.seed, STREAM, origin])
        learnt = chain.learn(max(self.first, origin - REMEMBERED[chain.year]), origin)
        factors, bills = self._factors(learnt.series, periods, draws, generator), chain.bills(origin, periods)
        drift = chain.bill_drift(origin, periods, draws, generator)
        keys = [chain.keys(origin + t) for t in range(periods + 1)]
        views = [np.array(list(self._views(t).values()), float) for t in range(periods + 1)]
        on_sale, of_kind = chain.on_sale[origin - 1, :, None, None], np.eye(RATES, RATES + 1)[:, chain.flow.ravel()]
        exposed = of_kind * np.tile(chain.households[origin], len(chain.flow))

        def run(batch: tuple[np.ndarray, np.random.Generator]) -> np.ndarray:
            which, generator = batch
            is_drawn, events = which < draws, learnt.events[:, None]
            doubt = np.where(is_drawn, generator.gamma(events, 1 / events, (len(events), len(which))), 1)
            rates = learnt.rates[:, None] * doubt
            # Doubt about each kind's level is in its factors already; this is about how it varies by plan and age.
            usual, drawn = (exposed @ x[keys[0].ravel()] + 1e-300 for x in (learnt.rates[:, None], rates))

            def period(t: int) -> Period:
                n, paid = chain.households[origin + t, :, None], chain.revenue[origin + t, :, None]
                amounts = np.stack([chain.pays[:, None], paid / np.maximum(n, 1e-300)])
                p = rates[keys[t]] * on_sale + ~chain.is_move[..., None]
                p = scaled(p, chain.flow, factors[min(t, periods - 1)][:, which] * usual / drawn)
                excess, could = chain.made[origin + t, ..., None] - n * p, chain.is_move & (n.T > 0)
                spread = np.sqrt((n * p * np.abs(1 - p))[could]) * is_drawn
                excess[could] += spread * generator.standard_normal(spread.shape)
                otherwise = np.stack(np.broadcast_arrays(chain.pays[:, None], np.outer(bills[t], drift[t, which])))
                return Period(n, amounts, otherwise, views[t], excess, p)

            return chain.routes.contrast(map(period, range(periods + 1)), np.zeros((len(chain.age), len(which))))

        count = min(-(-(draws + 1) * chain.flow.size // MOVES_AT_ONCE), draws + 1)
        batches = zip(np.array_split(np.arange(draws + 1), count), generator.spawn(count), strict=True)
        calendar = self.calendar.model_copy(update={"start": self.history.dates[origin]})
        return Effect(calendar, list(self._views(0)), np.concatenate(in_parallel(run, batches)), first=1)

    def _placebo_spans(self) -> tuple[list[int], int]:
        """Evenly spread origins, and the periods after each: as many as the real one's, if that leaves three."""
        starts = [t for t in range(self.first + self.fewest, self.origin) if not self.covariates.unlearnt(t)]
        steps = self.chain.price_steps
        for periods in range(self.periods, 0, -1):
            origins = [t for t in starts if t + periods <= self.origin and not steps[t : t + periods + 1].any()]
            if len(origins) >= min(3, self.config.placebos):
                break
        origins = origins[-2 * self.config.placebos :]  # the latest, which know nearly as much as the real one
        chosen = np.linspace(len(origins) - 1, 0, min(self.config.placebos, len(origins))).round()
        return [origins[int(i)] for i in chosen[::-1]], periods

    def _placebo(self, origin: int, periods: int) -> Iterator[list[Any]]:
        effect = self.effect(origin, periods, min(self.draws, PLACEBO_DRAWS))
        for measure, gaps in zip(effect.measures, effect.overall[:, 1:, :, 0].sum(axis=1).T, strict=True):
            central, low, high = map(float, banded("", gaps).values())
            size = central / max(central - low if central > 0 else high - central, 1e-6)
            yield [str(self.history.dates[origin + 1]), periods, measure, central, low, high, size, abs(size) > 1]

    def placebos(self) -> Table:
        """`size` is the effect as a multiple of the largest that its interval would put down to chance."""
        origins, periods = self._placebo_spans()
        return Table(PLACEBO_COLUMNS, [row for origin in origins for row in self._placebo(origin, periods)])
