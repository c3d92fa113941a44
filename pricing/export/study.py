"""The `export` section's files."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pricing.export.config import ExportConfig
from pricing.export.rounding import billable
from pricing.export.stripe import StripeBodies
from pricing.export.workbook import workbook
from pricing.market.schedule import Schedule
from pricing.results import Block, Heading, Note, Result, Table, to_json
from pricing.studies.compare.config import HOLD
from pricing.studies.context import Context
from pricing.studies.outlook import Outlook, changes_table
from pricing.studies.own_schedules import DATE, REPEAT

if TYPE_CHECKING:
    import pandas as pd


class ExportResult(Result):
    """One policy's schedule, rounded to the currency's units and valued as rounded."""

    def __init__(self, context: Context, config: ExportConfig) -> None:
        self._market = market = context.market
        chosen = cut = context.found()[config.policy]
        if config.periods:
            cut = Schedule.held(chosen.first(max(config.periods - market.model.notice, 1)))
        rounded = billable(context, cut)
        self._charged = market.charged(rounded)
        self.policy: str = config.policy
        values = context.covering([rounded, chosen]).evaluator.values_of([rounded, chosen])[0]
        self.value: float = float(values[0])
        self.unrounded_value: float = float(values[1])
        self.rules_broken: list[str] = context.broken(rounded)
        self.repeat_from: int = self._charged.repeat_from
        self._hold_value, self._converged = context.hold_value, context.optimum.converged
        self.stripe: dict[str, Any] | None = None
        if config.stripe:
            bodies = StripeBodies(market, config.stripe, self._charged)
            self.stripe = {"prices": list(bodies.prices()), "subscription_schedules": bodies.subscription_schedules()}

        changes, self._files = changes_table(market, self._charged), dict[str, Table | bytes]()
        if "csv" in config.formats:
            self._files |= {"export/schedule.csv": self._dated(), "export/changes.csv": changes}
        if "json" in config.formats:
            self._files["export/schedule.json"] = to_json(self._as_json(changes))
        if "xlsx" in config.formats:
            outlook = Outlook(context, {} if config.policy == HOLD else {config.policy: rounded})
            about = Table(
                ["item", "value"], [[k, ", ".join(v) if isinstance(v, list) else v] for k, v in self.summary().items()]
            )
            sheets = {
                "Schedule": self._dated(),
                "Changes": changes,
                "By month": outlook.by_month(),
                "By quarter": outlook.by_quarter(),
                "About": about,
            }
            self._files["export/schedule.xlsx"] = workbook(sheets, market.model.decimals)
        for name, content in (self.stripe or {}).items():
            self._files[f"export/stripe_{name}.json"] = to_json(content)

    @property
    def schedule(self) -> "pd.DataFrame":
        return self._dated().frame()

    def _dated(self) -> Table:
        """With a column for the date where the model has a start, and for `repeat_from` where there is a cycle."""
        model, rows = self._market.model, []
        for period, prices in enumerate(self._charged.prices.tolist()):
            row = {"period": period} | ({DATE: model.date(period)} if model.start else {})
            row |= dict(zip(self._market.prices, prices, strict=True))
            rows.append(row | ({REPEAT: self.repeat_from} if self._charged.cycle > 1 else {}))
        return Table.of(rows)

    def _as_json(self, changes: Table) -> dict[str, Any]:
        rows = [
            {
                "period": t,
                DATE: self._market.model.date(t),
                "prices": dict(zip(self._market.prices, prices, strict=True)),
            }
            for t, prices in enumerate(self._charged.prices.tolist())
        ]
        return {
            "format": 1,
            **self.summary(),
            "period": self._market.model.period,
            "changes": changes.records(),
            "rows": rows,
        }

    def summary(self) -> dict[str, Any]:
        return {
            "policy": self.policy,
            "currency": self._market.model.currency,
            "figures": self._market.figures,
            "value": self.value,
            "unrounded_value": self.unrounded_value,
            "hold_value": self._hold_value,
            "converged": self._converged,
            REPEAT: self.repeat_from,
            "rules_broken": self.rules_broken,
        }

    def files(self) -> dict[str, Table | bytes]:
        return self._files

    def story(self) -> Iterator[Block]:
        gain = self._market.model.money(self.value - self._hold_value, signed=True)
        yield Heading(f"Exported: {self.policy}")
        yield f"At the prices as billed it gains {gain} over holding prices. Files: {', '.join(self._files)}."
        if self.stripe and self.stripe["subscription_schedules"]:
            yield Note("Each Stripe schedule starts a new subscription. Do not use them for existing subscriptions.")
        if self.rules_broken:
            yield Note(f"The exported schedule breaks: {', '.join(self.rules_broken)}.")
