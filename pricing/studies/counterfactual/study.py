"""The `counterfactual` section's answer."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pricing.errors import Fault, InputError
from pricing.results import Block, Chart, Heading, Note, Result, Table, Unit
from pricing.studies.bands import in_words
from pricing.studies.basis import Basis
from pricing.studies.counterfactual.ahead import effect_ahead
from pricing.studies.counterfactual.config import CounterfactualConfig
from pricing.studies.counterfactual.past import PLACEBO_COLUMNS, Past

if TYPE_CHECKING:
    import pandas as pd

TOO_LARGE = 1.25  # the typical `size` of placebo effects that fails; that of sound ones is 0.6


class CounterfactualResult(Result):
    """What happened, or would under a scenario, beside what would have otherwise."""

    def __init__(self, basis: Basis, config: CounterfactualConfig) -> None:
        self._config, self._past, self._placebos = config, None, Table(PLACEBO_COLUMNS, [])
        if not (config.date or config.announced):
            basis.progress("Projecting both scenarios")
            self._effect = effect_ahead(basis, config)
        elif basis.fit is None or basis.fit.billing is None:
            raise InputError([Fault(("counterfactual",), "needs the billing history; add `fit.subscriptions`")])
        else:
            basis.progress("Projecting the rates from before the change")
            self._past = past = Past(basis, config, basis.fit.history, basis.fit.market_size)
            self._effect = past.effect(past.origin, past.periods, past.draws)
            basis.progress("Trying placebo dates")
            self._placebos = past.placebos()
        self.total: dict[str, float] = self._effect.total(basis.discount)

    @property
    def by_period(self) -> "pd.DataFrame":
        return self._effect.periods.frame()

    @property
    def by_group(self) -> "pd.DataFrame":
        """In all, and by cohort, plan and segment: subscribers in the last period, and money summed."""
        return self._effect.groups.frame()

    @property
    def split(self) -> "pd.DataFrame":
        return self._effect.split.frame()

    @property
    def placebos(self) -> "pd.DataFrame":
        return self._placebos.frame()

    def _verdict(self) -> dict[str, Any] | None:
        """Placebo spans overlap, so one unlucky period spoils several, and a few misses are no failure."""
        if not (rows := self._placebos.records()):
            return None
        sizes = np.array([row["size"] for row in rows]).reshape(-1, len(self._effect.measures))
        found, typical = (np.abs(sizes) > 1).sum(axis=0), np.sqrt((sizes**2).mean(axis=0))
        return {
            "dates": len(sizes),
            "periods": rows[0]["periods"],
            "found": dict(zip(self._effect.measures, found.tolist(), strict=True)),
            "typical_size": float(typical.max()),
            "passed": bool(typical.max() <= TOO_LARGE and 2 * found.max() <= len(sizes) + 1),
        }

    def summary(self) -> dict[str, Any]:
        effect = self._effect
        about = {"date": self._config.date, "announced": self._config.announced, "start": effect.calendar.start}
        tables = {"split": effect.split.records(), "groups": effect.groups.records()[1:]}
        return about | {"periods": effect.last} | self.total | tables | {"placebos": self._verdict()}

    def files(self) -> dict[str, Table | bytes]:
        files: dict[str, Table | bytes] = {
            "counterfactual.csv": self._effect.periods,
            "counterfactual_groups.csv": self._effect.groups,
            "counterfactual_split.csv": self._effect.split,
        }
        return files | ({"counterfactual_placebos.csv": self._placebos} if self._placebos.rows else {})

    def story(self) -> Iterator[Block]:
        effect, calendar, total = self._effect, self._effect.calendar, self.total
        money, count = partial(calendar.money, signed=True), lambda n: f"{round(n):+,}" if round(n) else "0"
        end = calendar.label(effect.last) or f"period {effect.last}"
        if self._past:
            yield Heading(f"What the change of {self._config.date or self._config.announced} did, up to {end}")
        else:
            other = "the other" if self._config.against.model_fields_set else "no change"
            yield Heading(f"The scenario against {other}, up to {end}")
        share = f", or {total['revenue_effect'] / base:+.1%}" if (base := total["revenue_counterfactual"]) > 0 else ""
        said = [f"Revenue: {in_words(total, 'revenue_effect', money)}{share}."]
        if money(total.get("margin_effect", total["revenue_effect"])) != money(total["revenue_effect"]):
            said.append(f"After costs: {in_words(total, 'margin_effect', money)}.")
        said.append(f"Subscribers at the end: {in_words(total, 'subscribers_effect', count)}.")
        has_range = money(total["revenue_effect_low"]) != money(total["revenue_effect_high"])
        yield " ".join(said + ["Ranges are 90% intervals."] * has_range)
        if total["revenue_effect_low"] < 0 < total["revenue_effect_high"]:
            yield "That is too close to call: revenue could be higher or lower."

        def effects(label: str, rows: list[dict[str, Any]], key: str) -> Table:
            cells = [
                [row[key], in_words(row, "revenue_effect", money), in_words(row, "subscribers_effect", count)]
                for row in rows
            ]
            return Table([label, "revenue", "subscribers"], cells)

        yield effects("through", effect.split.records(), "part")
        cohorts = [r for r in effect.groups.records() if r["by"] == "cohort" and (r["revenue"] or r["revenue_effect"])]
        yield effects("among those who" if self._past else "cohort", cohorts, "group")
        if self._past:
            yield from self._checks(self._past)

    def _checks(self, past: Past) -> Iterator[Block]:
        calendar, changes = past.calendar, sorted(past.changes())
        listed = [
            f"{plan} {calendar.price(a)} to {calendar.price(b)} in {calendar.label(t)}" for t, plan, a, b in changes
        ]
        if changes:
            yield f"List prices changed in this span: {'; '.join(listed)}. The effect is of all that changed in it."
        else:
            yield Note("The history shows no change of list price in this span; check the date.")
        if past.origin - past.first <= past.chain.year > 1:
            yield Note("There is too little history before the change to learn a season, so one would count as effect.")
        if verdict := self._verdict():
            found = verdict["found"]
            text = (
                f"Looking {verdict['periods']} {calendar.period}(s) on from {verdict['dates']} earlier date(s) with no "
                f"change, it found an effect on revenue at {found['revenue']} and on subscribers at "
                f"{found['subscribers']}; one in ten is expected."
            )
            if verdict["passed"] and (verdict["dates"] < 3 or 2 * verdict["periods"] < past.periods):
                yield Note(f"The history before the change has room for only a weak placebo test. {text}")
            elif verdict["passed"]:
                yield f"The method passes its placebo test. {text}"
            else:
                advice = "Do not rely on these intervals: something else moves the rates. Add it to `rates.covariates`."
                yield Note(f"The method fails its placebo test. {text} {advice}")
        elif self._config.placebos:
            yield Note("The history before the change has no room for placebo dates, so the method is untested on it.")

    def charts(self) -> Iterator[Chart]:
        rows, calendar = self._effect.periods.records(), self._effect.calendar
        x, own = "date" if calendar.start else "period", "actual" if self._past else "scenario"
        units: dict[str, Unit] = {"subscribers": "count", "revenue": "money"}
        for measure, unit in units.items():
            other = [measure + "_counterfactual" + end for end in ("", "_low", "_high")]
            lines = [[row[x], own, row[measure], None, None] for row in rows]
            lines += [[row[x], "otherwise", *(row[key] for key in other)] for row in rows]
            table, title = Table([x, "path", measure, "low", "high"], lines), f"{measure.title()}: {own} and otherwise"
            yield Chart(title, "line", unit, table, x, measure, "path", "low", "high")
        y = "revenue_effect"
        yield Chart(
            "The effect on revenue", "bar", "money", self._effect.split, "part", y, None, f"{y}_low", f"{y}_high"
        )
