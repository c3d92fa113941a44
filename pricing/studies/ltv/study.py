"""The `ltv` section's answer."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from pricing.chain.lifetimes import Lifetimes
from pricing.chain.standing import Standing
from pricing.inputs.estimates import INTERVAL
from pricing.results import Block, Chart, Heading, Note, Result, Table
from pricing.studies.basis import Basis
from pricing.studies.draws import STATES_AT_ONCE, Draws, Numbers
from pricing.studies.ltv.campaigns import value_campaigns
from pricing.studies.ltv.config import LtvConfig
from pricing.studies.ltv.events import EVENTS, Events, Worth

if TYPE_CHECKING:
    import pandas as pd

    from pricing.studies.ltv.households import Households

PLANS_SHOWN = 4
PASSING = (
    "These values hold for a passing intervention, after which a household behaves like any other in its state. "
    "They do not value a lasting change to the product or its price, nor allow for those persuaded leaving sooner."
)


def _table(columns: dict[str, Any]) -> Table:
    cells = ([None if x != x else x for x in np.asarray(column).tolist()] for column in columns.values())
    return Table(list(columns), list(map(list, zip(*cells, strict=True))))


def _with_interval(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    """From [rows, cases], the central case first. Without draws, the interval is empty."""
    if values.shape[1] > 1:
        low, high = np.quantile(values[:, 1:], INTERVAL, axis=1)
    else:
        low = high = np.full(len(values), np.nan)
    return {name: values[:, 0], f"{name}_low": low, f"{name}_high": high}


def _worth_columns(worth: Worth, until_leaving: np.ndarray) -> dict[str, np.ndarray]:
    incremental, classic = worth.incremental[:, 0], worth.classic[:, 0]
    overstated = classic / np.where(incremental > 1e-9 * np.abs(classic), incremental, np.nan) - 1
    others = {"classic": classic, "overstated_by": overstated, "until_leaving": until_leaving}
    return _with_interval("incremental", worth.incremental) | others


class LtvResult(Result):
    """Each state's lifetime value, and what it is worth to move a household from one state to another."""

    def __init__(self, basis: Basis, config: LtvConfig) -> None:
        schedule = basis.schedule(config.schedule, ("ltv", "schedule"))
        basis = replace(basis, market=basis.market.covering([schedule]))
        self._market, self._config, self._standing = basis.market, config, Standing(basis.market)
        lifetimes, chain = Lifetimes(self._standing, schedule, config.horizon), self._market.chain(basis.discount)
        self._events = Events(lifetimes, chain)

        cases, numbers = [lifetimes.values(chain)[0]], Numbers(basis, basis.scale)
        if numbers.is_uncertain:
            basis.progress(f"Valuing each state in {config.draws:,} draws")
            draws, size = Draws(numbers, config.draws, stream=0), min(STATES_AT_ONCE // len(cases[0]) + 1, config.draws)
            cases.append(draws.each(lambda drawn, _: lifetimes.values(drawn).reshape(size, -1), config.draws, size).T)
        values, until_leaving = np.hstack(cases), lifetimes.values(chain, until_leaving=True).ravel()
        worth = self._events.worth(values)
        self._draws = values.shape[1] - 1
        self._states = self._state_table(values, until_leaving)
        self._incremental = self._event_table(worth, until_leaving[self._events.to])
        self._worth = self._worth_table(worth, until_leaving[self._events.to])
        self._campaigns = Table.of(list(value_campaigns(config.campaigns, self._events, worth, basis.seed)))

        self._households: Households | None = None
        if config.households or (basis.fit and basis.fit.covariates):
            from pricing.studies.ltv import households

            basis.progress("Valuing each household")
            intervals = np.array(list(_with_interval("ltv", values).values())[1:])
            self._households = households.Households(basis, config.households, lifetimes, self._events, intervals)

    def _state_table(self, values: np.ndarray, until_leaving: np.ndarray) -> Table:
        standing = self._standing
        about = {"on_service": standing.is_on, "plan": standing.plan, "segment": standing.segment}
        return _table(
            {"state": self._market.states}
            | _with_interval("ltv", values)
            | {"until_leaving": np.where(standing.is_on, until_leaving, np.nan), **about}
            | {"households": self._market.households}
        )

    def _event_table(self, worth: Worth, until_leaving: np.ndarray) -> Table:
        events, names = self._events, np.array(self._market.states, object)
        about = {"event": events.event, "plan": self._standing.plan[events.to]}
        about |= {"segment": self._standing.segment[events.to], "tenure": [t or None for t in events.tenure.tolist()]}
        about |= {"state": names[events.state], "to": names[events.to], "per_period": events.flow}
        return _table(about | _worth_columns(worth, until_leaving))

    def _worth_table(self, worth: Worth, until_leaving: np.ndarray) -> Table:
        """By event and plan, and for all plans together."""
        plans = list(dict.fromkeys(self._standing.plan[self._standing.is_on]))
        sorts = [(event, plan) for event in EVENTS for plan in [*plans, *[None] * (len(plans) > 1)]]
        mixes = {sort: mix for sort in sorts if (mix := self._events.mix(*sort)).any()}
        weights = np.array(list(mixes.values())).reshape(len(mixes), len(until_leaving))
        about = {"event": [event for event, _ in mixes], "plan": [plan for _, plan in mixes]}
        return _table(about | _worth_columns(worth.mixed(weights), weights @ until_leaving))

    @property
    def states(self) -> "pd.DataFrame":
        """Each state's value. Low and high are the 5th and 95th percentiles."""
        return self._states.frame()

    @property
    def incremental(self) -> "pd.DataFrame":
        """Each sign-up, win-back and save, by the state that the household is in."""
        return self._incremental.frame()

    @property
    def worth(self) -> "pd.DataFrame":
        """The most worth paying for each, by plan, in today's mix of households. An empty plan is all of them."""
        return self._worth.frame()

    @property
    def campaigns(self) -> "pd.DataFrame":
        return self._campaigns.frame()

    @property
    def households(self) -> "pd.DataFrame | None":
        """By customer id, with the most value at risk first."""
        return self._households and self._households.frame()

    @property
    def propensity(self) -> "pd.DataFrame | None":
        """Saves and win-backs within bins of like households, where `fit` has covariates."""
        return self._households and self._households.bins and self._households.bins.table.frame()

    def summary(self) -> dict[str, Any]:
        return {
            "horizon": self._config.horizon,
            "draws": self._draws,
            "value": sum(row["households"] * row["ltv"] for row in self._states.records()),
            "worth": self._worth.records(),
            "campaigns": self._campaigns.records(),
        } | (self._households.summary() if self._households else {})

    def files(self) -> dict[str, Table | bytes]:
        files: dict[str, Table | bytes] = {"ltv.csv": self._states}
        files |= {"incremental.csv": self._incremental, "worth.csv": self._worth}
        files |= {"campaigns.csv": self._campaigns} if self._campaigns.rows else {}
        return files | (self._households.files() if self._households else {})

    def files_with_ids(self) -> set[str]:
        return {"households.csv"}

    def _headline(self) -> list[dict[str, Any]]:
        is_long = len(self._worth.rows) > len(EVENTS) * (PLANS_SHOWN + 1)
        return [row for row in self._worth.records() if row["plan"] is None or not is_long]

    def story(self) -> Iterator[Block]:
        model, horizon = self._market.model, self._config.horizon
        prices = "under the schedule" if self._config.schedule else "at today's prices"
        yield Heading(f"The most worth paying, {prices}" + (f", over {horizon} {model.period}(s)" if horizon else ""))
        if not (shown := self._headline()):
            yield "In this model nobody chooses between being on and off service; ltv.csv has each state's value."
        else:
            yield Table.of(list(map(self._in_words, shown)))
            yield "Classic LTV counts all that the household will pay, even what it would have paid by joining later."
            if any(row["incremental"] < 0 for row in shown):
                yield "Below zero, the household would have brought in more if left alone, as on a dearer plan later."
        if self._campaigns.rows:
            yield Heading("Campaigns")
            yield Table.of([self._campaign_in_words(row) for row in self._campaigns.records()])
        yield Note(PASSING)
        if self._households:
            yield from self._households.story()

    def _in_words(self, row: dict[str, Any]) -> dict[str, str]:
        money, overstated = self._market.model.money, row["overstated_by"]
        words = {"for a": EVENTS[row["event"]], "plan": row["plan"] or "all", "worth": money(row["incremental"])}
        if self._draws:
            words["90% interval"] = f"{money(row['incremental_low'])} to {money(row['incremental_high'])}"
        words["classic LTV"] = money(row["classic"])
        return words | {"overstates by": "" if overstated is None else f"{overstated:.0%}"}

    def _campaign_in_words(self, row: dict[str, Any]) -> dict[str, str]:
        money = self._market.model.money
        return {
            "campaign": row["campaign"],
            "caused": f"{row['extra']:,.0f} {EVENTS[row['event']]}s",
            "worth": money(row["value"]),
            "after its cost": money(row["net"], signed=True),
            "90% interval": f"{money(row['net_low'], signed=True)} to {money(row['net_high'], signed=True)}",
            "chance of loss": f"{row['chance_of_loss']:.0%}",
        }

    def charts(self) -> Iterator[Chart]:
        points = [
            {"event": f"{EVENTS[row['event']]}, {row['plan'] or 'all'}", "measure": measure, "value": row[measure]}
            for row in self._headline()
            for measure in ("incremental", "classic")
        ]
        if points:
            yield Chart("Incremental and classic LTV", "bar", "money", Table.of(points), "event", "value", "measure")
        values = np.array([row["incremental"] for row in self._incremental.records()])
        for event, axis in (("save", "tenure"), ("winback", "periods away")):
            rows = (row for row in self._incremental.records() if row["event"] == event and row["tenure"])
            points = [
                {"plan": plan, axis: tenure, "incremental": mix @ values}
                for plan, tenure in sorted({(row["plan"], row["tenure"]) for row in rows})
                if (mix := self._events.mix(event, plan, None, tenure)).any()
            ]
            if any(point[axis] > 1 for point in points):
                title = f"What a {EVENTS[event]} is worth, by {axis}"
                yield Chart(title, "line", "money", Table.of(points), axis, "incremental", "plan")
