"""The `compare` section's answer."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pricing.chain.kernel import in_parallel
from pricing.market.model import Market
from pricing.market.schedule import Schedule
from pricing.results import Block, Chart, Heading, Result, Table, quietly
from pricing.solver.search import solve
from pricing.studies.compare.config import HOLD, CompareConfig
from pricing.studies.compare.policies import benchmarks
from pricing.studies.context import Context
from pricing.studies.outlook import CHANGE_COLUMNS, Outlook, changes_table, first_move, schedule_table

if TYPE_CHECKING:
    import pandas as pd

MILESTONES = (12, 24, 36)


def _row(
    context: Context, outlook: Outlook, name: str, schedule: Schedule, value: float, best: float
) -> dict[str, Any]:
    gain, market = value - context.hold_value, context.market
    return {
        "policy": name,
        "value": value,
        "gain": gain,
        "gap_to_optimum": best - value,
        **{f"{key}_{m}m": number for m in MILESTONES for key, number in outlook.at(name, m).items()},
        "payback_period": outlook.payback(name, gain),
        "first_move": first_move(market, market.charged(schedule)),
        "rules_broken": ", ".join(context.broken(schedule)),
    }


def _rule_cost(context: Context, rule: str) -> dict[str, Any]:
    problem, market = context.under(context.config.rules.without(rule)).problem, context.market
    lifted = context.checked(solve(problem, context.config.solver, [context.optimum.schedule]))
    cost, move = lifted.score - context.optimum.score, first_move(market, market.charged(lifted.schedule))
    cost = cost if cost > context.noise else 0.0
    return {"rule": rule, "cost": cost, "value_without": lifted.score, "first_move": move}


def _grandfathered(context: Context, reach: int | str) -> dict[str, Any]:
    market, best = context.market, context.optimum.score
    if reach != getattr(market.model, "rises_reach_subscribers", None):
        model = market.model.model_copy(update={"rises_reach_subscribers": reach})
        context = replace(context, market=Market(model, market.document, market.menus), progress=quietly)
    how = {0: "at once", "never": "never"}.get(reach, f"after {reach} periods")
    name, found = f"optimum if rises reach subscribers {how}", context.optimum
    return _row(context, Outlook(context, {name: found.schedule}), name, found.schedule, found.score, best)


class CompareResult(Result):
    """Policies side by side on one model."""

    def __init__(self, context: Context, config: CompareConfig, own: Mapping[str, Schedule]) -> None:
        self._market = market = context.market
        context.optimum  # noqa: B018  (solved first, so that nothing below seeds it)
        context.progress("Finding the benchmark policies")
        others = benchmarks(context, config.yearly_rise) | {name: market.announced(s) for name, s in own.items()}
        context.challenge(list(others.values()))
        context.policies |= others
        self._named = context.found()
        values = [context.optimum.score, context.hold_value]
        values += context.covering(list(others.values())).evaluator.values_of(list(others.values()))[0].tolist()
        self._outlook = Outlook(context, self._named)
        rows = [
            _row(context, self._outlook, *policy, value, values[0])
            for policy, value in zip(self._named.items(), values, strict=True)
        ]
        if config.grandfathering:
            context.progress("Solving for each kind of grandfathering")
        self._policies = Table.of(rows + in_parallel(partial(_grandfathered, context), config.grandfathering))
        if rules := context.config.rules.liftable() if config.rule_costs else []:
            context.progress("Lifting each rule in turn")
        costs = sorted(in_parallel(partial(_rule_cost, context), rules), key=lambda row: -row["cost"])
        self._rule_costs = Table.of(costs, ["rule", "cost", "value_without", "first_move"])

    @property
    def policies(self) -> "pd.DataFrame":
        return self._policies.frame()

    @property
    def rule_costs(self) -> "pd.DataFrame":
        """The value gained by lifting each rule alone."""
        return self._rule_costs.frame()

    @property
    def by_month(self) -> "pd.DataFrame":
        return self._outlook.by_month().frame()

    @property
    def by_quarter(self) -> "pd.DataFrame":
        return self._outlook.by_quarter().frame()

    def schedule(self, policy: str) -> "pd.DataFrame":
        return schedule_table(self._market, self._market.charged(self._named[policy])).frame()

    def summary(self) -> dict[str, Any]:
        return {"policies": self._policies.records(), "rule_costs": self._rule_costs.records()}

    def files(self) -> dict[str, Table | bytes]:
        changes = [
            [name, *row]
            for name, s in self._named.items()
            for row in changes_table(self._market, self._market.charged(s)).rows
        ]
        return {
            "policies.csv": self._policies,
            "policy_changes.csv": Table(["policy", *CHANGE_COLUMNS], changes),
            "rule_costs.csv": self._rule_costs,
            "mrr_by_month.csv": self._outlook.by_month(),
            "mrr_by_quarter.csv": self._outlook.by_quarter(),
        }

    def story(self) -> Iterator[Block]:
        model = self._market.model
        yield Heading("Policies compared")
        rows = [
            [
                row["policy"],
                model.money(row["gain"], signed=True),
                model.money(row["revenue_36m"]),
                f"{row['subscribers_36m']:,.0f}",
                "-" if (period := row["payback_period"]) is None else model.label(period) or f"period {period}",
                row["rules_broken"],
            ]
            for row in self._policies.records()
        ]
        yield Table(["policy", "gain", "revenue at 36m", "subscribers at 36m", "ahead from", "breaks"], rows)
        if self._rule_costs.rows:
            yield Heading("What each rule costs")
            yield Table(
                ["rule", "gain from lifting it"],
                [[r["rule"], model.money(r["cost"])] for r in self._rule_costs.records()],
            )

    def charts(self) -> Iterator[Chart]:
        ranked = sorted((row for row in self._policies.records() if row["policy"] != HOLD), key=lambda r: -r["gain"])
        gains = Table(["policy", "gain"], [[r["policy"] + " *" * bool(r["rules_broken"]), r["gain"]] for r in ranked])
        caption = "In present value." + " * Breaks a rule." * any(row["rules_broken"] for row in ranked)
        yield Chart("Each policy's gain over holding prices", "bar", "money", gains, "policy", "gain", caption=caption)
        if any(row["cost"] for row in self._rule_costs.records()):
            yield Chart("The gain from lifting each rule", "bar", "money", self._rule_costs, "rule", "cost")
