"""What the sections that search for schedules share: the rules, and schedules already found."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from pricing.chain.evaluator import Evaluator
from pricing.errors import ConvergenceError
from pricing.market.rules import FLOORS, Rules
from pricing.market.rules_config import RulesConfig
from pricing.market.schedule import Schedule
from pricing.results import quietly
from pricing.solver.problem import Candidate, Problem, shortfall
from pricing.solver.search import Solution, solve
from pricing.studies.basis import Basis
from pricing.studies.compare.config import HOLD, OPTIMUM
from pricing.studies.optimize.config import OptimizeConfig


@dataclass(kw_only=True)
class Context(Basis):
    config: OptimizeConfig
    policies: dict[str, Schedule] = field(default_factory=dict)  # beyond the optimum and holding

    @cached_property
    def rules(self) -> Rules:
        return Rules(self.market, self.config.prices, self.config.rules)

    @cached_property
    def problem(self) -> Problem:
        return Problem(self.rules, self.market.chain(self.discount))

    @property
    def evaluator(self) -> Evaluator:
        return self.problem.evaluator

    @cached_property
    def hold_value(self) -> float:
        return self.problem.score(Schedule.held(self.hold.first(self.problem.horizon))).score

    @cached_property
    def optimum(self) -> Solution:
        self.progress("Optimising")
        money, hold = self.market.model.money, self.hold_value

        def report(best: Candidate) -> None:
            self.progress(f"Optimising: {money(best.score - hold, signed=True)} over holding prices so far")

        self.problem.on_better = report
        return self.checked(solve(self.problem, self.config.solver, seed=self.seed))

    @property
    def noise(self) -> float:
        """A difference in value up to this is rounding."""
        return 1e-9 * self.problem.scale

    def found(self) -> dict[str, Schedule]:
        """Every policy so far, by name."""
        return {OPTIMUM: self.optimum.schedule, HOLD: self.hold, **self.policies}

    def challenge(self, schedules: Sequence[Schedule]) -> None:
        """Search on from any rule-abiding schedule that beats the optimum."""
        values = self.covering(schedules).evaluator.values_of(schedules)[0]
        to_beat = self.optimum.score + self.noise
        if better := [s for s, value in zip(schedules, values, strict=True) if value > to_beat and not self.broken(s)]:
            self.optimum = self.checked(solve(self.problem, self.config.solver, better, self.seed))

    def checked(self, solution: Solution) -> Solution:
        settings = self.config.solver
        if not (solution.converged or settings.accept_unconverged):
            raise ConvergenceError(
                f"the solver had not converged after {settings.max_rounds} rounds: the last still gained "
                f"{solution.residual:.1e} of the value, above the tolerance of {settings.tolerance:g}. "
                "Raise optimize.solver.max_rounds, or set accept_unconverged to take the best so far",
                solution,
            )
        return solution

    def under(self, rules: RulesConfig) -> "Context":
        """With other rules. Any floors hold for as long as they do here, however long the other plan is."""
        rules = rules.model_copy(update={"floor_periods": self.problem.floor_periods or None})
        return replace(self, config=self.config.model_copy(update={"rules": rules}), progress=quietly)

    def covering(self, schedules: Sequence[Schedule]) -> "Context":
        market = self.market.covering(schedules)
        return self if market is self.market else replace(self, market=market)

    def floor_slack(self, schedule: Schedule) -> dict[str, np.ndarray]:
        """For each floor, how far above it each of its periods is, as a share of it."""
        if not (periods := self.problem.floor_periods):
            return {}
        slack = self.covering([schedule]).problem.slack(schedule.prices[None], schedule.repeat_from)
        floors = [rule for rule, floor in zip(FLOORS, self.rules.floors, strict=True) if floor]
        return dict(zip(floors, slack.reshape(-1, periods), strict=True))

    def broken(self, schedule: Schedule) -> list[str]:
        """The rules that a schedule breaks."""
        breaks = self.rules.breaks(schedule.prices[None], schedule.repeat_from)
        start = Schedule.held(schedule.first(self.problem.floor_periods or 1))  # one shape, so one compiled kernel
        missed = [rule for rule, slack in self.floor_slack(start).items() if shortfall(slack) > 0]
        return [rule for rule, broken in breaks.items() if broken[0]] + missed
