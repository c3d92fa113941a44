"""The `optimize` section's answer."""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pricing.results import Block, Chart, Heading, Note, Result, Table
from pricing.studies.compare.config import HOLD, OPTIMUM
from pricing.studies.context import Context
from pricing.studies.optimize.caveats import bounds_reached, caveats, longer_plan
from pricing.studies.optimize.charts import against_holding, prices_chart
from pricing.studies.optimize.config import NEXT_CHANGE
from pricing.studies.optimize.policy import Advice, Amounts, advise
from pricing.studies.outlook import Outlook, changes_in_words, changes_table, schedule_table

if TYPE_CHECKING:
    import pandas as pd

LATER_CHANGES_SHOWN = 12
MILESTONES = (12, 36)


class OptimizeResult(Result):
    """The best schedule found, and the policy behind it."""

    def __init__(self, context: Context) -> None:
        self._context, self._market, optimum = context, context.market, context.optimum
        self._charged = context.market.charged(optimum.schedule)
        alone = {NEXT_CHANGE: opening} if (opening := optimum.schedule.opening(context.market.today)) else {}
        self._outlook = Outlook(context, {OPTIMUM: optimum.schedule, **alone})
        self._bounds, self._longer = list(bounds_reached(context)), longer_plan(context)
        self.value: float = optimum.score
        self.hold_value: float = context.hold_value
        self.gain: float = self.value - self.hold_value
        self.repeat_from: int = self._charged.repeat_from
        self.converged: bool = optimum.converged
        self.bellman_residual: float = optimum.residual
        self.notes: list[str] = list(caveats(context, self._bounds, self._longer))

    @property
    def schedule(self) -> "pd.DataFrame":
        """A row for each period. After the last it goes on from row `repeat_from`."""
        return schedule_table(self._market, self._charged).frame()

    @property
    def changes(self) -> "pd.DataFrame":
        return changes_table(self._market, self._charged).frame()

    @property
    def projection(self) -> "pd.DataFrame":
        """Subscribers and money by period, holding prices, under the optimum, and under its next change alone."""
        return self._outlook.by_period().frame()

    def policy(self, households: Amounts, prices: Amounts | None = None) -> Advice:
        """V*(n) and c*(n) for `households` by state, in period 0, with `prices` in force (default: today's)."""
        return advise(self._context, households, prices)

    def summary(self) -> dict[str, Any]:
        return {
            "value": self.value,
            "hold_value": self.hold_value,
            "repeat_from": self.repeat_from,
            "rows": len(self._charged),
            "gain": self.gain,
            "converged": self.converged,
            "bellman_residual": self.bellman_residual,
            "tolerance": self._context.config.solver.tolerance,
            "payback_period": self._outlook.payback(OPTIMUM, self.gain),
            "at_months": {
                str(m): {name: self._outlook.at(name, m) for name in self._outlook.names} for m in MILESTONES
            },
            "rests_on_bounds": [{"price": name, "bound": side, "at": at} for name, side, at in self._bounds],
            "first_move_changes_with_longer_plan": self._longer is not None,
            "notes": self.notes,
        }

    def files(self) -> dict[str, Table | bytes]:
        return {
            "schedule.csv": schedule_table(self._market, self._charged),
            "changes.csv": changes_table(self._market, self._charged),
            "projection.csv": self._outlook.by_period(),
        }

    def story(self) -> Iterator[Block]:
        model, changes = self._market.model, changes_table(self._market, self._charged).records()
        if changes:
            period = changes[0]["period"]
            notice = f", to be announced in {model.when(period - model.notice)}" if model.notice else ""
            yield Heading(f"Next change: {model.when(period)}{notice}")
            yield changes_in_words(model, [change for change in changes if change["period"] == period])
            yield from self._effects(has_later=changes[-1]["period"] > period)
            yield from self._later([change for change in changes if change["period"] > period])
        else:
            yield Heading("Keep today's prices: no allowed change was found that earns more")
        yield Heading(self._gain())
        status = "Converged" if self.converged else "NOT converged"
        yield f"{status}; Bellman residual {self.bellman_residual:.1e} of the value."
        yield from map(Note, self.notes)

    def charts(self) -> Iterator[Chart]:
        yield prices_chart(self._market, self._charged, self._outlook.shown)
        yield from against_holding(self._outlook)

    def _effects(self, has_later: bool) -> Iterator[Block]:
        model, rows = self._market.model, []
        shown = {NEXT_CHANGE: "this change alone"} | ({OPTIMUM: "the whole schedule"} if has_later else {})
        for (name, label), months in itertools.product(shown.items(), MILESTONES):
            ours, held = self._outlook.at(name, months), self._outlook.at(HOLD, months)
            row = [label, f"{months} months"]
            for measure, written in (("revenue", model.money), ("subscribers", "{:,.0f}".format)):
                row += [written(ours[measure]), f"{ours[measure] / held[measure] - 1:+.1%}" if held[measure] else ""]
            rows.append(row)
        terms = f"{self._market.figures} " if self._market.figures else ""
        yield Heading("What it does, against holding today's prices")
        yield Table(["", "after", f"{terms}revenue a {model.period}", "change", "subscribers", "change"], rows)

    def _later(self, later: list[dict[str, Any]]) -> Iterator[Block]:
        if later:
            yield Heading("Later changes")
            yield changes_in_words(self._market.model, later[:LATER_CHANGES_SHOWN], dated=True)
        if len(later) > LATER_CHANGES_SHOWN:
            yield f"... and {len(later) - LATER_CHANGES_SHOWN} more, in changes.csv."
        if self._charged.cycle > 1:
            yield f"From period {self.repeat_from}, a cycle of {self._charged.cycle} periods repeats."

    def _gain(self) -> str:
        model = self._market.model
        share = f" ({self.gain / abs(self.hold_value):+.2%})" if self.hold_value else ""
        text = f"Gain over holding today's prices: {model.money(self.gain, signed=True)}{share} in present value"
        if (payback := self._outlook.payback(OPTIMUM, self.gain)) is None:
            return text
        early = self._outlook.gain_so_far[5 * model.periods_a_year - 1, 1]
        return f"{text}; {model.money(early, signed=True)} within five years, and ahead from {model.when(payback)}"
