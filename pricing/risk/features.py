"""What is known of a buyer after each purchase. One text serves DuckDB and Spark, customers and pairs."""

from dataclasses import dataclass
from functools import cached_property

import narwhals as nw
import numpy as np
import pandas as pd

from pricing.risk.frames import Frame, exactly
from pricing.tables.frames import Columns, count, fetch, take
from pricing.tables.sequences import Sequences

SAMPLE = 8192  # buyers to learn from
SAMPLE_PURCHASES = 400_000
NEVER = 1e7  # the day of a next purchase that has not come
# Each feature is a term for every purchase, and a way to run those together.
_SUMS = ("orders", "spent", "bought", "log_gap", "log_gap2", "log_units", "log_units2", "log_both", "lasted", "lasted2")
_RUN = dict.fromkeys((*_SUMS, "mark"), "sum") | {"first": "min", "shortest": "min", "longest": "max"}
_RUN |= dict.fromkeys(("day", "three_back", "streak_from"), "max")
_CANONICAL = ("first", "orders", "mark", "spent", "bought")


def _terms(purchases: Frame, keys: list[str], streak: int) -> Frame:
    day, gap, units = nw.col("day"), nw.col("day") - nw.col("before"), nw.col("units_before")
    days = {"before": 1, "three_back": 3, "streak_from": streak - 1, "next": -1}
    earlier = {name: ("day", rows) for name, rows in days.items()}
    steps = Sequences.of(purchases, keys, ["day"]).with_earlier(**earlier, units_before=("units", 1)).frame
    # A gap of n days stands for one between n - 1 and n, which also keeps a perfect record from having no variance.
    steps = steps.with_columns(span=gap.cast(nw.Float64) - 0.5, lasted=gap / units)
    steps = steps.with_columns(log_gap=nw.col("span").log(), log_units=units.log())
    span, lasted, log_gap, log_units = map(nw.col, ("span", "lasted", "log_gap", "log_units"))
    of_gaps = {
        "log_gap": log_gap,
        "log_gap2": log_gap * log_gap + 1 / (12 * span * span),
        "log_units": log_units,
        "log_units2": log_units * log_units,
        "log_both": log_gap * log_units,
        "lasted": lasted,
        "lasted2": lasted * lasted,
    }
    size = (nw.col("units") * 131 + nw.col("amount") * 100).clip(0, 1e9).floor().cast(nw.Int64)
    return steps.select(
        *keys,
        *("day", "next", "units"),
        nw.col("three_back", "streak_from").fill_null(-int(NEVER)),
        **{name: exactly(term, 20 if name == "lasted2" else 30).fill_null(0.0) for name, term in of_gaps.items()},
        orders=nw.lit(1.0, nw.Float64),
        first=day,
        spent=nw.col("amount"),
        bought=exactly(nw.col("units"), 20),
        shortest=lasted.fill_null(NEVER),
        longest=lasted.fill_null(0.0),
        # Tells histories apart without the help of ids.
        mark=((day.cast(nw.Int64) * 7919 + size) * day % 1_000_003).cast(nw.Float64),
    )


def latest(purchases: Frame, keys: list[str], streak: int) -> Frame:
    """A row for each buyer. `streak_from` is the day of their purchase number `streak`, counting back from the last."""
    terms = _terms(purchases, keys, streak).with_columns(nw.when(nw.col("next").is_null()).then("units").alias("units"))
    return terms.group_by(keys).agg(
        *(getattr(nw.col(name), how)() for name, how in _RUN.items()), nw.col("units").max()
    )


def with_returns(totals: Frame, refunds: Frame | None, keys: list[str]) -> Frame:
    """Add `returned` to `latest`'s rows, from `money.refunds`. The model learns from what was spent before returns."""
    if refunds is None:
        return totals.with_columns(returned=nw.lit(0.0, nw.Float64))
    totals = totals.join(refunds.group_by(keys).agg(nw.col("returned").sum()), on=keys, how="left")
    return totals.with_columns(nw.col("returned").fill_null(0.0))


def on_day(states: Columns, day: int | np.ndarray) -> Columns:
    return states | {"silence": day - states["day"].astype(float)}


def stacked(parts: list[Columns]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True)
class Sample:
    """Some buyers' features after each of their purchases, in an order that owes nothing to their ids."""

    states: Columns
    buyers: int  # of whom these are a sample
    refunds: Columns | None  # buyer, day and returned

    @classmethod
    def of(
        cls, purchases: Frame, totals: Frame, keys: list[str], streak: int, refunds: Frame | None = None
    ) -> "Sample":
        """Evenly spaced through the buyers in order of their histories. `totals` is `latest` of the purchases."""
        buyers, order = count(totals), [*_CANONICAL, *keys[1:]]
        wanted = int(np.clip(buyers * SAMPLE_PURCHASES / count(purchases), SAMPLE / 8, SAMPLE))
        ranked = totals.select(*keys, *_CANONICAL).with_row_index("buyer", order_by=[*order, keys[0]])
        chosen = ranked.filter(nw.col("buyer").cast(nw.Int64) * wanted % buyers < wanted).select(*keys, "buyer")
        named = ["buyer", *keys[1:]]
        rows = fetch(_terms(purchases.join(chosen, on=keys), named, streak).sort("buyer", "day"))
        by_buyer = pd.DataFrame({name: rows[name].astype(float) for name in _RUN}).groupby(rows["buyer"], sort=False)
        states = {name: getattr(by_buyer[name], f"cum{how}")().to_numpy() for name, how in _RUN.items()}
        states["kind"] = pd.factorize(rows.get("product", np.zeros(len(rows["day"]))), sort=True)[0]
        states["next"] = np.nan_to_num(rows["next"].astype(float), nan=NEVER)
        if refunds is None:
            return cls(rows | states, buyers, None)
        return cls(rows | states, buyers, fetch(refunds.join(chosen, on=keys).select("buyer", "day", "returned")))

    def at(self, day: int, in_order: bool = True) -> Columns:
        """A row for each who had bought by the end of `day`. Only `next` knows anything later."""
        rows = np.flatnonzero((self.states["day"] <= day) & (self.states["next"] > day))
        if in_order:  # of their histories until then
            rows = rows[np.lexsort([self.states[name][rows] for name in ("kind", *reversed(_CANONICAL))])]
        return on_day(take(self.states, rows), day)

    def net_spend(self, buyers: np.ndarray, day: int) -> np.ndarray:
        """What each of these had spent by the end of `day`, less what they had returned."""
        rows = self.at(day, in_order=False)
        spent = pd.Series(rows["spent"], rows["buyer"]).reindex(buyers, fill_value=0.0)
        if self.refunds is not None:
            returned = pd.DataFrame(take(self.refunds, self.refunds["day"] <= day)).groupby("buyer")["returned"].sum()
            spent -= returned.reindex(buyers, fill_value=0.0)
        return spent.to_numpy()

    def last_order(self, as_of: int) -> int:
        return int(self.states["day"][self.states["day"] <= as_of].max())

    @cached_property
    def size(self) -> int:
        return int((self.states["orders"] == 1).sum())

    def opening(self, as_of: int) -> int:
        """When trade began, a few stray early dates aside."""
        days = self.states["day"]
        return int(np.quantile(days[days <= as_of], 0.002, method="lower"))
