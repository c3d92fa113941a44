"""How the report opens: what to change and when, what it earns, how sure that is, and what would make it wrong."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

from pricing.market.model import Market
from pricing.results import Block, Heading, Result, Table
from pricing.studies.compare.config import HOLD, OPTIMUM, ROBUST
from pricing.studies.optimize.config import NEXT_CHANGE
from pricing.studies.outlook import changes_in_words

MOST_NAMED = 3


def _listed(items: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def _chance(share: float) -> str:
    """Draws never show a certainty."""
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"


def _records(result: Result, name: str) -> list[dict[str, Any]]:
    table = result.files()[name]
    assert isinstance(table, Table)
    return table.records()


@dataclass
class Decision:
    market: Market
    optimize: Result
    uncertainty: Result | None

    def __post_init__(self) -> None:
        self.model, self.best = self.market.model, self.optimize.summary()
        self.changes = _records(self.optimize, "changes.csv")
        self.first = [change for change in self.changes if change["period"] == self.changes[0]["period"]]
        self.doubt = self.uncertainty.summary() if self.uncertainty else {}
        risks = {row["policy"]: row for row in self.doubt.get("policies", [])}
        self.risks = risks if any(row["value_low"] != row["value_high"] for row in risks.values()) else {}

    def _when(self, period: int) -> str:
        if date := self.model.date(period):
            return f"in the week of {date.day} {date:%B %Y}" if self.model.period == "week" else f"in {date:%B %Y}"
        return f"in {period} {self.model.period}{'s' * (period > 1)}" if period else "now"

    def headline(self) -> str:
        if not self.first:
            return "Keep today's prices"
        moves = []
        for verb, sign in (("raise", 1), ("cut", -1)):
            changes = [change for change in self.first if sign * change["change"] > 0]
            if changes and len(self.first) <= MOST_NAMED:
                moves.append(f"{verb} " + _listed([f"{c['price']} to {self.model.price(c['after'])}" for c in changes]))
            elif changes:
                sizes = dict.fromkeys(f"{pick(abs(c['change']) for c in changes):.0%}" for pick in (min, max))
                moves.append(f"{verb} {len(changes)} price{'s' * (len(changes) > 1)} by {' to '.join(sizes)}")
        text = f"{', and '.join(moves)} {self._when(self.first[0]['period'])}"
        return text[0].upper() + text[1:]

    def lead(self) -> str:
        if not self.first:
            return "No change that the rules allow was found to earn more."
        notice, later = self.model.notice, self.changes[len(self.first) :]
        said = [f"Announce it {self._when(self.first[0]['period'] - notice)}."] if notice else []
        if self.best["repeat_from"] < self.best["rows"] - 1:
            said.append("Prices then go on changing, in a cycle.")
        elif later:
            steps, last = len({change["period"] for change in later}), self._when(later[-1]["period"])
            said.append(
                f"There are {steps} later steps, the last {last}." if steps > 1 else f"One more step follows {last}."
            )
        else:
            said.append("Then hold.")
        if self.best["gain"] < 0:
            said.append("This earns less than today's prices, which the rules do not allow.")
        elif (payback := self.best["payback_period"]) is not None:
            since = self._when(payback).replace("in ", "from " if self.model.start else "after ", 1)
            said.append(f"The schedule is ahead of holding prices {'at once' if since == 'now' else since}.")
        return " ".join(said)

    def figures(self) -> Iterator[tuple[str, str]]:
        """Each with what it is."""
        if not self.first:
            yield self.model.money(self.best["value"]), "present value at today's prices"
            return
        gain, held = self.best["gain"], abs(self.best["hold_value"])
        share = f" ({gain / held:+.1%})" if held else ""
        yield self.model.money(gain, signed=True), f"present value of the whole schedule over holding prices{share}"
        # A change that is itself a year off has done nothing by the first milestone.
        reached = [m for m in self.best["at_months"] if self.first[0]["period"] < self.model.periods_in(int(m))]
        for months, measure in product(reached[:1], ("revenue", "subscribers")):
            ours, base = (self.best["at_months"][months][name][measure] for name in (NEXT_CHANGE, HOLD))
            if base:
                yield f"{ours / base - 1:+.1%}", f"{measure} in {months} months from this change alone, against holding"
        if self.risks:
            yield _chance(1 - self.risks[OPTIMUM]["chance_of_loss"]), "chance that the schedule beats holding prices"

    def prices(self) -> Iterator[Block]:
        if self.first:
            yield Heading("What to change")
            yield changes_in_words(self.model, self.first)

    def how_sure(self) -> Iterator[Block]:
        yield Heading("How sure that is")
        if not self.uncertainty:
            yield "Not measured: every number in the model is taken as exact. An `uncertainty` section measures it."
        elif not self.risks:
            yield "Not measured: no number in the model has a range, so each is taken as exact."
        elif not self.first:
            yield "The policies below are valued over the ranges of the model's numbers; see how often each would gain."
        else:
            risk = self.risks[OPTIMUM]
            low, high = (self.model.money(risk[end], signed=True) for end in ("gain_low", "gain_high"))
            yield (
                f"Given the ranges of the model's numbers, the gain is between {low} and {high} nine times in ten. "
                f"The chance of a loss is {_chance(risk['chance_of_loss'])}, from {self.doubt['draws']:,} draws."
            )
            if ROBUST in self.risks:
                move, loses = self.doubt["robust"]["first_move"], _chance(self.risks[ROBUST]["chance_of_loss"])
                yield f"For the robust schedule, which opens with {move}, it is {loses}."

    def what_would_make_it_wrong(self, notes: list[str]) -> Iterator[Block]:
        yield Heading("What would make it wrong")
        yield from (f"- {reason}" for reason in (*self._hinges(), *notes[:MOST_NAMED]))
        if len(notes) > MOST_NAMED:
            yield f"- The parts below highlight {len(notes) - MOST_NAMED} more."

    def _hinges(self) -> Iterator[str]:
        even = self.doubt.get("break_even")
        if not even:
            yield "Customers may react to price more or less strongly than the model says."
        elif even["gain"] <= 0:
            yield "The next change does not pay alone: it is there for the rules, or for the changes after it."
        elif even["multiplier"]:
            times = f"{even['multiplier']:.2f} times as strongly"
            yield f"The next change stops paying if customers react to price {times} as the model says."
        else:
            yield "The next change pays even if customers react to price far more strongly than the model says."
        ranked = _records(self.uncertainty, "sensitivities.csv") if self.uncertainty else []
        if names := [f"`{row['number']}`" for row in ranked[:MOST_NAMED] if row["swing"]]:
            yield f"The gain hangs most on {_listed(names)}."
        yield "The model knows nothing of what competitors will do."
