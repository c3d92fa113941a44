"""The `uncertainty` section's answer."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from pricing.chain.evaluator import Evaluator
from pricing.inputs.estimates import INTERVAL
from pricing.market.response import Chain
from pricing.market.schedule import Schedule
from pricing.results import Block, Chart, Heading, Note, Result, Table
from pricing.solver.problem import Objective
from pricing.studies.compare.config import HOLD, OPTIMUM, ROBUST
from pricing.studies.context import Context
from pricing.studies.draws import STATES_AT_ONCE, Draws, Numbers
from pricing.studies.optimize.charts import against_holding
from pricing.studies.outlook import Outlook, changes_table, first_move, schedule_table
from pricing.studies.uncertainty.config import UncertaintyConfig
from pricing.studies.uncertainty.population import Population, finite_population
from pricing.studies.uncertainty.robust import robust_schedule
from pricing.studies.uncertainty.sensitivity import BreakEven, break_even, sensitivities

if TYPE_CHECKING:
    import pandas as pd

USUAL_TAIL = 0.1
SENSITIVITIES_SHOWN = 6
BAND_DRAWS = 200


def _risk_table(names: list[str], values: np.ndarray, tail: float) -> Table:
    """Regret is against the best of these policies in each draw."""
    held = values[:, names.index(HOLD)]
    gains, regrets = values - held[:, None], values.max(axis=1, keepdims=True) - values
    columns = {"value_mean": values.mean(axis=0)}
    columns["value_low"], columns["value_high"] = np.quantile(values, INTERVAL, axis=0)
    columns["gain_mean"] = gains.mean(axis=0)
    columns["gain_low"], columns["gain_high"] = np.quantile(gains, INTERVAL, axis=0)
    columns["gain_worst_tail"] = Objective(tail, held)(values)
    columns["chance_of_loss"] = (gains < -1e-9 * np.abs(held)[:, None]).mean(axis=0)
    columns["regret_mean"], columns["regret_max"] = regrets.mean(axis=0), regrets.max(axis=0)
    return Table.of([{"policy": name, **{key: x[i] for key, x in columns.items()}} for i, name in enumerate(names)])


class UncertaintyResult(Result):
    """Every policy on the same draws, and what the recommendation hangs on."""

    def __init__(self, context: Context, config: UncertaintyConfig) -> None:
        self._market, self._config = context.market, config
        numbers = Numbers(context, config.scale)
        self._context, self._numbers = context, numbers
        self._robust: Schedule | None = None
        named = {OPTIMUM: context.optimum.schedule}
        if config.robust:
            context.progress("Optimising across the draws")
            named[ROBUST] = context.policies[ROBUST] = robust_schedule(context, numbers, config.robust)
            self._robust = context.market.charged(named[ROBUST])
        named |= {HOLD: context.hold} | context.policies
        context.progress(f"Valuing {len(named)} policies in {config.draws:,} draws")
        self._names, schedules = list(named), list(named.values())
        self._draws = Draws(Numbers(context.covering(schedules), config.scale), config.draws, stream=0)
        self._values = self._draws.values_of(schedules)
        self._tail = config.robust.tail if config.robust else USUAL_TAIL
        self._risk = _risk_table(self._names, self._values, self._tail)
        context.progress("Ranking the sensitivities")
        self._sensitivities = sensitivities(context, numbers)
        self.break_even: BreakEven | None = break_even(context)
        self.population: Population | None = None
        if config.population:
            context.progress("Simulating households")
            self.population = finite_population(context, config.population)

    @property
    def policies(self) -> "pd.DataFrame":
        """Low and high are the 5th and 95th percentiles."""
        return self._risk.frame()

    @property
    def sensitivities(self) -> "pd.DataFrame":
        return self._sensitivities.frame()

    @property
    def draws(self) -> "pd.DataFrame":
        """Each draw's numbers, and each policy's value in it."""
        return self._draws_table().frame()

    @property
    def robust_schedule(self) -> "pd.DataFrame | None":
        return self._robust and schedule_table(self._market, self._robust).frame()

    def _draws_table(self) -> Table:
        drawn = self._draws.values | {f"scale {pattern}": x for pattern, x in self._draws.scales.items()}
        columns = [*drawn, *(f"value of {name}" for name in self._names)]
        return Table(columns, np.column_stack([*drawn.values(), self._values]).tolist())

    def summary(self) -> dict[str, Any]:
        robust = self._robust and {
            "repeat_from": self._robust.repeat_from,
            "first_move": first_move(self._market, self._robust),
        }
        return {
            "draws": self._config.draws,
            "tail": self._tail,
            "policies": self._risk.records(),
            "robust": robust,
            "break_even": self.break_even and asdict(self.break_even),
            "population": self.population and asdict(self.population),
        }

    def files(self) -> dict[str, Table | bytes]:
        files: dict[str, Table | bytes] = {
            "risk.csv": self._risk,
            "sensitivities.csv": self._sensitivities,
            "draws.csv": self._draws_table(),
        }
        return files | ({"robust_changes.csv": changes_table(self._market, self._robust)} if self._robust else {})

    def story(self) -> Iterator[Block]:
        def money(amount: float) -> str:
            return self._market.model.money(amount, signed=True)

        yield Heading(f"Gain over holding prices, in {self._config.draws:,} draws")
        rows = [
            [
                r["policy"],
                money(r["gain_mean"]),
                f"{money(r['gain_low'])} to {money(r['gain_high'])}",
                money(r["gain_worst_tail"]),
                f"{r['chance_of_loss']:.0%}",
                self._market.model.money(r["regret_mean"]),
            ]
            for r in self._risk.records()
            if r["policy"] != HOLD
        ]
        yield Table(
            ["policy", "mean", "90% interval", f"worst {self._tail:.0%}", "chance of loss", "mean regret"], rows
        )
        if not self._numbers.is_uncertain:
            yield Note("No number has a range, so all draws are the same. Write one as {low: 0.5, high: 1.5}.")
        if self._robust:
            yield f"The robust schedule opens with {first_move(self._market, self._robust)}; see robust_changes.csv."
        yield Heading("Numbers most worth measuring")
        rows = [
            [
                r["number"],
                f"{r['value']:,.8g}",
                f"{r['value'] + step:,.{0 if abs(r['value']) >= 100 else 4}f}"
                + ("" if r["has_range"] else " (assumed)"),
                money(r["gain_per_unit"] * step),
            ]
            for r in self._sensitivities.records()[:SENSITIVITIES_SHOWN]
            for step in [math.copysign(r["doubt"], r["value"])]
        ]
        yield Table(["number", "value", "if it were", "the gain moves"], rows)
        if self.break_even:
            yield self._break_even_in_words(self.break_even)
        if self.population:
            yield from self._population_in_words(self.population)

    def charts(self) -> Iterator[Chart]:
        if self._numbers.is_uncertain:
            outlook = Outlook(self._context, {OPTIMUM: self._context.optimum.schedule})
            yield from against_holding(outlook, self._effects(outlook.shown))
            risks = Table.of([row for row in self._risk.records() if row["policy"] != HOLD])
            title, caption = "Each policy's gain, over the draws", "The mean, and the 90% interval."
            yield Chart(title, "point", "money", risks, "policy", "gain_mean", None, "gain_low", "gain_high", caption)
        swings = Table.of(self._sensitivities.records()[:SENSITIVITIES_SHOWN], ["number", "swing"])
        caption = "How far it moves if a number is off by its standard deviation or, having no range, by 10%."
        yield Chart("What the gain hangs on", "bar", "money", swings, "number", "swing", caption=caption)

    def _effects(self, periods: int) -> dict[str, np.ndarray]:
        """The interval [2, periods] of what the optimum does to subscribers and to revenue."""
        market, schedules = self._market, [self._context.optimum.schedule, self._context.hold]

        def effects(chain: Chain, _: np.ndarray) -> np.ndarray:
            totals = Evaluator(market, chain).totals_of(schedules, periods)
            return np.stack([(x[..., 0] - x[..., 1]).T for x in (totals.subscribers, totals.revenue)], axis=1)

        count = min(self._config.draws, BAND_DRAWS)
        size = min(max(STATES_AT_ONCE // len(market.states), 1), count)
        ends = np.quantile(Draws(self._numbers, count, stream=0).each(effects, count, size), INTERVAL, axis=0)
        return {"subscribers": ends[:, 0], "revenue": ends[:, 1] * market.reporting_index(np.arange(periods))}

    def _break_even_in_words(self, found: BreakEven) -> str:
        opening = f"The first change ({found.move}), made alone,"
        if found.gain <= 0:
            return f"{opening} does not pay; it is there for the rules or for the changes after it."
        if found.multiplier is None:
            return f"{opening} pays however strong or weak the price responses are, within a factor of 100."
        text = f"{opening} stops paying when every price response is {found.multiplier:.2f} times what the model says"
        if found.long_run_elasticity is None or found.long_run_elasticity_there is None:
            return f"{text}."
        there, now = found.long_run_elasticity_there, found.long_run_elasticity
        return f"{text}: a long-run elasticity of {there:.2f}, against {now:.2f} now."

    def _population_in_words(self, found: Population) -> Iterator[Block]:
        money, size = self._market.model.money, abs(found.deterministic_value) or 1.0
        yield Heading(f"Chance alone, with {found.households:,} households")
        yield (
            f"The deterministic value is {money(found.deterministic_value)}. In {found.runs:,} runs the fixed schedule "
            f"earned {money(found.fixed_mean)} on average, give or take {found.fixed_sd / size:.2%} in one run. "
            f"Reacting to the households actually there adds {money(found.feedback_gain)} "
            f"({found.feedback_gain / size:.4%})."
        )
