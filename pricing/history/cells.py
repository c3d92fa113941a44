"""From stays to cells. The engine sums who enters and leaves each state; running totals here fill in the rest."""

import narwhals as nw
import numpy as np
from narwhals import col

from pricing.errors import Fault, InputError
from pricing.history.counts import Cells
from pricing.history.stays import GOES_ON, KEEPS_PLAN, Frame
from pricing.tables.frames import Columns, fetch, take

MAX_NUMBERS = 150_000_000  # about 2.5 GB
UNIT = 1e4  # money is summed in whole parts of this size, so that no sum depends on the order of the rows
TRACK = ("arm", "plan", "is_away", "since", "is_opening", "bill", "before")  # what stays the same as a cell ages


def _stacked(*parts: Columns) -> Columns:
    """Parts end to end. A column that one of them lacks is zero there."""
    names = {name for part in parts for name in part}
    return {name: np.concatenate([part.get(name, 0 * part["plan"]) for part in parts]) for name in names}


def _negated(part: Columns) -> Columns:
    return part | {"households": -part["households"], "paid": -part["paid"]}


def _numbered(columns: list[np.ndarray]) -> np.ndarray:
    """One number for each row, the same for equal rows, and in their order."""
    return np.ravel_multi_index(columns, [column.max(initial=0) + 1 for column in columns])


class Census:
    """Bills are counted by their place, from 1, among the prices that have been on a list; 0 is any other."""

    def __init__(self, stays: Frame, listed: list[np.ndarray], terms: np.ndarray, today: int) -> None:
        self.terms, self.today, self.away = terms, today, len(terms)
        self.prices = np.append(0.0, np.unique(np.concatenate(listed)))
        self.is_listed = np.array([np.isin(self.prices, prices) for prices in listed])
        known = self.prices[1:].tolist()
        bill, before = (nw.when(col(name).is_in(known)).then(name).otherwise(0.0) for name in ("asked", "was_asked"))
        self.stays = stays.with_columns(bill=bill, before=nw.when(KEEPS_PLAN).then(before).otherwise(0.0))

    def _summed(self, stays: Frame, **keys: nw.Expr) -> Columns:
        groups = stays.select("arm", "plan", paid=(col("price") * UNIT).round(), **keys).group_by("arm", "plan", *keys)
        found = fetch(groups.agg(households=nw.len(), paid=col("paid").sum()))
        for name in {"bill", "before"} & keys.keys():
            place = np.searchsorted(self.prices, found[name])
            found[name] = place * self.is_listed[found["plan"], place]
        return {name: column.astype(float if name == "paid" else np.int64) for name, column in found.items()}

    def over_time(self, arms: int) -> tuple[Cells, np.ndarray]:
        """The cells on each period's first day, and the first-time subscribers between them."""
        state = {"since": col("origin") // 4, "is_opening": col("origin") % 4 >= 2, "bill": col("bill")}
        entries = self._summed(
            self.stays, **state, before=col("before"), at=col("first"), is_new=col("was_stop").is_null()
        )
        exits = self._summed(
            self.stays,
            **state,
            before=nw.when(col("stop") == col("first") + 1).then("before").otherwise("bill"),
            at=col("stop"),
            to=nw.when(GOES_ON).then("next_plan").otherwise(self.away),
        )
        gaps = self._summed(
            self.stays.filter(~GOES_ON, col("stop") < self.today),
            since=col("stop"),
            at=col("next_first").fill_null(self.today + 1),
            to=col("next_plan").fill_null(self.away),
        )
        gaps |= {"is_away": np.ones_like(gaps["at"]), "paid": 0 * gaps["paid"]}
        # A stay's first period has the bill before it; from the second on, that is its own bill.
        second = entries | {"at": entries["at"] + 1}
        changes = _stacked(
            entries,
            _negated(second),
            second | {"before": second["bill"]},
            _negated(exits | {"before": exits["bill"]}),
            gaps | {"at": gaps["since"]},
            _negated(gaps),
        )
        joins = np.zeros((self.today + 1, arms, self.away))
        np.add.at(joins, (entries["at"], entries["arm"], entries["plan"]), entries["households"] * entries["is_new"])
        return self._moved(self._running(changes), _stacked(exits, gaps)), joins[1:-1]

    def _running(self, changes: Columns) -> Columns:
        """A row for each track and period in which it has anyone. Every track's changes sum to zero."""
        at = np.minimum(changes["at"], self.today)
        order = np.argsort(_numbered([*(changes[name] for name in TRACK), at]))
        households, paid = (np.cumsum(changes[name][order]) for name in ("households", "paid"))
        lasts = np.where(households > 0, np.diff(at[order], append=0), 0)
        if (size := lasts.sum()) * (self.away + 30) > MAX_NUMBERS:
            remedy = "use a longer `period`, or fewer plans by `group_plans`"
            raise InputError([Fault(("fit", "period"), f"gives {size:,} groups of customers, too many; {remedy}")])
        change = np.repeat(np.arange(len(order)), lasts)
        period = at[order][change] + np.arange(size) - (np.cumsum(lasts) - lasts)[change]
        totals = {"period": period, "households": households[change], "paid": paid[change]}
        return {name: changes[name][order[change]] for name in TRACK} | totals

    def _moved(self, found: Columns, moves: Columns) -> Cells:
        moves = take(moves, moves["at"] < self.today)
        moves["period"] = moves["at"] - 1
        keys = _numbered([np.concatenate([found[name], moves[name]]) for name in (*TRACK, "period")])
        cell = np.searchsorted(keys[: len(found["period"])], keys[len(found["period"]) :])
        cells = self._cells(found, found["period"] - found["since"] + 1)
        np.add.at(cells.to, (cell, moves["to"]), moves["households"])
        staying = (cells.households - cells.to.sum(axis=1)) * (cells.period < self.today - 1)
        cells.to[np.arange(len(staying)), np.where(cells.age > 0, cells.plan, self.away)] += staying
        return cells

    def now(self) -> Cells:
        """The cells at `as_of`."""
        is_on = col("stop") > self.today
        before = nw.when(col("first") == self.today).then("before").otherwise("bill")
        found = self._summed(
            self.stays.filter(col("next_first").is_null()),
            is_away=~is_on,
            bills=bills_so_far(self.today),
            is_opening=is_on & (col("origin") % 4 >= 2),
            bill=nw.when(is_on).then("bill").otherwise(0.0),
            before=nw.when(is_on).then(before).otherwise(0.0),
        )
        keys = _numbered([found[name] for name in ("arm", "plan", "is_away", "bills", "is_opening", "bill", "before")])
        _, one, cell = np.unique(keys, return_index=True, return_inverse=True)
        sums = {name: np.bincount(cell, found[name]) for name in ("households", "paid")}
        found = take(found, one) | sums
        return self._cells(found | {"period": np.full(len(one), self.today - 1)}, found["bills"])

    def _cells(self, found: Columns, age: np.ndarray) -> Cells:
        bills, is_on = np.append(np.nan, self.prices[1:]), found["is_away"] == 0
        return Cells(
            period=found["period"],
            arm=found["arm"],
            plan=found["plan"],
            age=np.where(is_on, age, -age),
            is_opening=found["is_opening"] > 0,
            bill=bills[found["bill"]],
            bill_before=bills[found["before"]],
            households=found["households"].astype(float),
            revenue=is_on * found["paid"] / UNIT / self.terms[found["plan"]],
            to=np.zeros((len(age), self.away + 1)),
        )


def bills_so_far(today: int) -> nw.Expr:
    """Of a customer's last stay: the periods' bills that have fallen due by `as_of`, or been missed since it ended."""
    stamp = nw.when(col("stop") > today).then("origin").otherwise("end_stamp")
    return today - stamp // 4 + stamp % 2
