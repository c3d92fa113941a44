"""What covariates say about each household's chances, on top of the fitted rates."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pricing.chain.kernel import in_parallel
from pricing.chain.standing import CHURN, JOIN, KINDS, SWITCH, Standing
from pricing.errors import Fault, InputError
from pricing.estimation.households import design, leakage
from pricing.estimation.households.config import CovariatesConfig
from pricing.estimation.households.propensity import Bin, binned
from pricing.estimation.households.regression import DRAWS, NODES, Sample, drawn_nodes, regress
from pricing.estimation.households.snapshots import ABSENT, CovariateTable
from pricing.estimation.households.spells import Choice, Spells
from pricing.estimation.regression import Z90
from pricing.history.billing import Billing
from pricing.market.model import Market
from pricing.market.response import Chain
from pricing.results import Block, Chart, Heading, Note, Result, Table

if TYPE_CHECKING:
    import pandas as pd

MOVES = {CHURN: "churn", JOIN: "rejoin", SWITCH: "switch"}
FEWEST_MOVES, PLENTY_OF_MOVES = 30, 300
HOUSEHOLDS_AT_ONCE = 50_000  # and the most that the effects are estimated from
MOST_COLUMNS = 120
EFFECTS_SHOWN = 12


def shifted(chain: Chain, standing: Standing, shifts: Mapping[int, np.ndarray]) -> Chain:
    """The chain with the log-odds of each kind of move shifted, by state."""
    return chain._replace(log_rate=chain.log_rate + sum((standing.kind == kind) * x for kind, x in shifts.items()))


class CovariatesResult(Result):
    def __init__(self, config: CovariatesConfig, billing: Billing, market: Market, folder: Path, seed: int) -> None:
        history, standing, customers = billing.history, Standing(market), billing.customers()
        self._spells, joined = Spells.of(customers.stays, history), np.full(len(customers.ids), len(history.dates))
        np.minimum.at(joined, self._spells.customer, self._spells.first)
        self._table = table = CovariateTable(config, folder, history, customers.ids, joined)
        spells = self._spells.since(table.training.start)
        spells = spells.where(table.training.row[spells.customer] != ABSENT)
        oldest = int((np.abs(self._spells.age) + self._spells.stop - self._spells.first).max())
        choices = [Choice(kind, history, standing, oldest) for kind in MOVES]
        self._refuse_leaks(choices[0], spells, customers.age)
        # Old hands who are taken for newcomers would pass for a difference between households.
        if choices[0].trials(of_known_age := spells.where(~spells.is_opening)).moved.sum() >= PLENTY_OF_MOVES:
            spells = of_known_age

        self._followed = followed = np.unique(spells.customer)
        self._columns = self._design(config, np.isin(np.arange(table.count), table.training.row[followed]))
        # The extra row, of zeros, is the usual household: it stands for those who are absent.
        self._covariates = np.pad(np.column_stack([column.values for column in self._columns]), ((0, 1), (0, 0)))
        some = np.sort(np.random.default_rng(seed).permutation(followed)[:HOUSEHOLDS_AT_ONCE])
        of_some = spells.where(np.isin(spells.customer, some))
        choices = [choice for choice in choices if choice.trials(of_some).moved.sum() >= FEWEST_MOVES]
        self._odds = {choice: choice.pooled_odds(spells) for choice in choices}
        self._reference = {c: np.log((t := np.sum(c.tally(spells), axis=1) + 1)[0] / t[1]) for c in choices}
        fits = in_parallel(lambda choice: regress(self._sample(choice, of_some, some, table.training.row)), choices)
        self._fits = dict(zip(choices, fits, strict=True))

        self.bins: list[Bin] = []
        for choice, fit in self._fits.items():
            if choice.kind != SWITCH:
                score = self._covariates @ (fit.effects * (1 if choice.kind == JOIN else -1)).astype(np.float32)
                scores = score[table.training.row], score[table.latest.row]
                self.bins += binned(choice, scores, config.bins, spells, self._odds)

    def _refuse_leaks(self, leaving: Choice, spells: Spells, age_today: np.ndarray) -> None:
        table, (moves, stays) = self._table, leaving.tally(spells)
        odds = leaving.pooled_odds(self._spells.since(np.full(len(age_today), table.opening)))
        who, first = np.unique(spells.customer, return_index=True)
        who = who[spells.age[first] > 0]
        measured = {name: values[table.training.row[who]] for name, values in table.values.items()}
        faults = [*leakage.selection(moves.sum(), (moves + stays) @ (odds / (1 + odds)))]
        if faults := faults or [*leakage.telltales(measured, age_today[who] < 0)]:
            raise InputError(faults)
        if moves.sum() < FEWEST_MOVES:
            message = (
                f"only {moves.sum():.0f} of its customers left after it was measured, and {FEWEST_MOVES} are needed; "
                "give values from longer before `as_of`, or for more customers"
            )
            raise InputError([Fault((*leakage.AT, "measured"), message)])

    def _design(self, config: CovariatesConfig, is_used: np.ndarray) -> list[design.Column]:
        columns: list[design.Column] = []
        for name, values in self._table.values.items():
            found = [*(design.of_numbers if name in config.numbers else design.of_labels)(name, values, is_used)]
            if not found:
                shared = f"values that differ, or labels that {design.FEWEST_ROWS} customers share"
                raise InputError([Fault(leakage.AT, f"'{name}' needs {shared}; remove it")])
            columns += found
        if len(columns) > MOST_COLUMNS:
            message = f"has {len(columns)} numbers and labels in all; keep at most {MOST_COLUMNS}"
            raise InputError([Fault(leakage.AT, message)])
        return columns

    def _sample(self, choice: Choice, spells: Spells, customers: np.ndarray, row: np.ndarray) -> Sample:
        household = customers.searchsorted(spells.customer).astype(np.int32)
        spare = (0, -len(household) % 2 ** max(len(household).bit_length() - 3, 10))
        first, last, moved = (np.pad(column, spare) for column in choice.trials(spells))
        return Sample(
            self._covariates[row[customers]].astype(float),
            np.pad(household, spare, constant_values=len(customers) - 1),
            first,
            last,
            moved,
            np.log(self._odds[choice])[choice.state],
            choice.terms(choice.standing)[choice.state],
            self._reference[choice],
        )

    def adjusted(self, chain: Chain, standing: Standing) -> Chain:
        """The chain that households' multipliers apply to.

        Churn falls with tenure partly because the restless leave first. That part is no one household's own.
        """
        return shifted(chain, standing, {c.kind: c.terms(standing) @ fit.of_terms for c, fit in self._fits.items()})

    @cached_property
    def draws(self) -> tuple[np.ndarray, np.ndarray]:
        """Multipliers on the odds [types, kinds of move], and each customer's equally likely types [customers, draws].

        They follow from a customer's latest covariates, and from what the customer has done since.
        """
        row, start = self._table.latest
        spells, shape = self._spells.since(start), [len(NODES)] * len(KINDS)
        types = np.empty((len(row), DRAWS), np.int16)
        for first in range(0, len(row), HOUSEHOLDS_AT_ONCE):
            customers = np.arange(first, min(first + HOUSEHOLDS_AT_ONCE, len(row)))
            own = spells.where(slice(*spells.customer.searchsorted([first, customers[-1] + 1])))
            nodes = np.full((len(KINDS), len(customers), DRAWS), np.abs(NODES).argmin())
            for choice, fit in self._fits.items():
                nodes[choice.kind - 1] = drawn_nodes(fit, self._sample(choice, own, customers, row), choice.kind - 1)
            types[customers] = np.ravel_multi_index(tuple(nodes), shape)
        is_used = np.zeros(np.prod(shape), bool)
        is_used[types] = True
        multipliers = np.exp(NODES[np.column_stack(np.unravel_index(np.flatnonzero(is_used), shape))])
        return multipliers, (is_used.cumsum() - 1).astype(np.int16)[types]

    @cached_property
    def _effects(self) -> Table:
        rows = [
            [
                MOVES[choice.kind],
                column.covariate,
                column.contrast,
                *np.exp(effect + Z90 * error * np.array([0, -1, 1])).tolist(),
            ]
            for choice, fit in self._fits.items()
            for column, effect, error in zip(self._columns, fit.effects, fit.errors, strict=True)
        ]
        return Table(["move", "covariate", "contrast", "odds_ratio", "low", "high"], rows)

    @property
    def effects(self) -> "pd.DataFrame":
        """How each covariate multiplies the odds of each move, with a 90% interval."""
        return self._effects.frame()

    @cached_property
    def _overlap(self) -> Table:
        rows = [
            [MOVES[x.kind], x.number, int(x.members.sum()), int(x.moves), int(x.stays), x.has_overlap]
            for x in self.bins
        ]
        return Table(["move", "bin", "customers", "moves", "stays", "has_overlap"], rows)

    def summary(self) -> dict[str, Any]:
        return {
            "rows": {"read": self._table.count, "left_out": self._table.left_out},
            "customers_followed": len(self._followed),
            "customers_without_covariates": int((self._table.latest.row == ABSENT).sum()),
            "effects": self._effects.records(),
            "unexplained_spread": {MOVES[choice.kind]: fit.spread for choice, fit in self._fits.items()},
            "overlap": self._overlap.records(),
        }

    def files(self) -> dict[str, Table | bytes]:
        return {"covariates.csv": self._effects}

    def _clear(self) -> list[list[Any]]:
        """The largest effects whose intervals leave out no effect."""
        clear = [row for row in self._effects.rows if not row[-2] < 1 < row[-1]]
        return sorted(clear, key=lambda row: -abs(np.log(row[-3])))[:EFFECTS_SHOWN]

    def story(self) -> Iterator[Block]:
        yield Heading(f"Covariates, from {len(self._followed):,} customers followed after they were measured")
        rows = [[*about, f"x {ratio:.3g}", f"{low:.3g} to {high:.3g}"] for *about, ratio, low, high in self._clear()]
        yield (
            Table(["odds of", "covariate", "if", "change", "90% interval"], rows)
            if rows
            else "None has a clear effect."
        )
        for reason, count in self._table.left_out.items():
            if count:
                yield f"Of {self._table.count:,} rows, {count:,} are left out as {reason}."
        if absent := self.summary()["customers_without_covariates"]:
            yield f"{absent:,} customers are not in the table, and are taken to be typical."
        if lacking := [f"{row['bin']} for {row['move']}" for row in self._overlap.records() if not row["has_overlap"]]:
            yield Note(f"Nearly all do the same in propensity bin {', '.join(lacking)}, so those cannot be compared.")

    def charts(self) -> Iterator[Chart]:
        if rows := [[f"{name}: {contrast}", move, *ratios] for move, name, contrast, *ratios in self._clear()]:
            table = Table(["covariate", "move", "odds ratio", "low", "high"], rows)
            yield Chart(
                "What covariates do to the odds",
                "point",
                "number",
                table,
                "covariate",
                "odds ratio",
                "move",
                "low",
                "high",
            )
