"""From billing rows to counts: against pandas, at ten times the rows, and the memory of a whole fit."""

import sys
from functools import cache
from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd
import yaml

import pricing
from benchmarks.measure import print_table, timed, with_memory
from pricing.history.config import HistoryConfig
from pricing.history.read import read_history
from pricing.history.simulation import simulate

MONTHS, AS_OF = 60, "2025-12-31"
HOUSEHOLDS_A_ROW = 0.6
PLANS = {"basic": 8.0, "standard": 13.0, "premium": 18.0}
AWAY = len(PLANS)
MOVES, RETURNS = (MONTHS, AWAY, MONTHS + 1, 2, AWAY + 1), (MONTHS + 1, AWAY, MONTHS, AWAY)


@cache
def history_file(folder, rows):
    """Five years of three plans, with two rises that reach everyone. Also the size of its market."""
    size = round(rows * HOUSEHOLDS_A_ROW)
    plans = {
        name: {"price": price, "subscribers": size * 0.05, "signups": size * 0.008, "switch": {other: 0.005}}
        for (name, price), other in zip(PLANS.items(), ["standard", "premium", "basic"], strict=True)
    }
    defaults = {"churn": {1: 0.15, 12: 0.03}, "rejoin": 0.02, "elasticity": {"signups": -1, "churn": 0.5}, "shock": 2}
    market = pricing.load({"model": {"market_size": size, "defaults": defaults, "plans": plans}}).market
    prices = market.today + np.searchsorted([20, 40], np.arange(MONTHS), "right")[:, None]
    made, path = simulate(market, prices).rows, folder / f"history_{rows}.csv"
    duckdb.from_df(made).select("* REPLACE (start_date::DATE AS start_date, end_date::DATE AS end_date)").to_csv(
        str(path)
    )
    return path, len(made), size


class Counts(NamedTuple):
    """What all versions must agree on."""

    moves: np.ndarray  # [months, plans, tenure, whether the bill has just changed, plan a month later or away]
    revenue: np.ndarray  # [months]
    joins: np.ndarray  # [months, plans]
    returns: np.ndarray  # [months, plan left, months away, plan]
    list_prices: np.ndarray  # [months, plans]


def filled(shape, keys, values):
    array = np.zeros(shape)
    np.add.at(array, tuple(keys), values)
    return array


def dense(shape, sums):
    return filled(shape, sums.index.to_frame().to_numpy(int).T, sums.to_numpy())


def ours(path):
    history = read_history(HistoryConfig(subscriptions=path.name, as_of=AS_OF), path.parent).history
    on, away = history.cells.where(history.cells.age > 0), history.cells.where(history.cells.age < 0)
    is_changed = (on.bill != on.bill_before) & ~np.isnan(on.bill_before)
    return Counts(
        filled(MOVES, (on.period, on.plan, on.age, is_changed.astype(int)), on.to)[:-1],
        np.bincount(on.period, on.revenue),
        history.joins[:, 0],
        filled(RETURNS, (away.period + 1, away.plan, -away.age), away.to[:, :-1]),
        history.list_prices[:, 0],
    )


def pandas_stays(path):
    """Sorted stays, and the counts that need no tenure. The file is taken to be clean, with no overlaps or coupons."""
    kinds = {"customer_id": "string[pyarrow]", "plan": pd.CategoricalDtype(sorted(PLANS))}
    rows = pd.read_csv(path, engine="pyarrow", dtype=kinds | dict.fromkeys(["start_date", "end_date"], "datetime64[s]"))
    firsts = pd.date_range(end=AS_OF, periods=MONTHS, freq="MS", unit="s")
    stays = pd.DataFrame(
        {
            "customer": pd.factorize(rows.customer_id)[0],
            "plan": rows.plan.cat.codes,
            "price": rows.price,
            "first": firsts.searchsorted(rows.start_date).astype("int16"),
            "stop": firsts.searchsorted(rows.end_date.fillna(pd.Timestamp.max.as_unit("s"))).astype("int16"),
        }
    )
    stays = stays[(stays.price > 0) & (stays["first"] < stays.stop)]
    stays = stays.sort_values(["customer", "first"], ignore_index=True)
    was = stays.shift(fill_value=-1)
    is_known = was.customer == stays.customer
    continues = is_known & (was.stop == stays["first"])
    stays["since"] = stays["first"].mask(continues).ffill().astype("int16")
    stays["is_changed"] = continues & (was.plan == stays.plan) & (was.price != stays.price)
    stays["to"] = stays.plan.where(continues, AWAY).shift(-1, fill_value=AWAY)
    joins = dense((MONTHS, AWAY), stays[~is_known].groupby(["first", "plan"]).size())[1:]
    back = stays.assign(left=was.plan, away=stays["first"] - was.stop)[is_known & ~continues]
    returns = dense(RETURNS, back.groupby(["first", "left", "away", "plan"]).size())
    asked = stays[~continues].groupby(["first", "plan", "price"]).size().unstack().idxmax(axis=1).unstack()
    return stays, (joins, returns, asked.to_numpy())


def pandas_panel(path):
    """The usual way: a row for each customer and month, vectorised throughout."""
    stays, rest = pandas_stays(path)
    panel = stays.drop(columns="customer").loc[stays.index.repeat(stays.stop - stays["first"])]
    panel["month"] = panel["first"] + panel.groupby(level=0).cumcount().astype("int16")
    panel["age"] = panel.month - panel.since + 1
    panel["is_changed"] &= panel.month == panel["first"]
    panel["to"] = panel.to.where(panel.month + 1 == panel.stop, panel.plan)
    moves = dense(MOVES, panel.groupby(["month", "plan", "age", "is_changed", "to"]).size())
    return Counts(moves[:-1], panel.groupby("month").price.sum().to_numpy(), *rest)


def pandas_flows(path):
    """Our own method, in pandas: entries and exits, and their running totals."""
    stays, rest = pandas_stays(path)
    shape = (MONTHS + 1, AWAY, MONTHS, 2)
    entries = dense(shape, stays.groupby(["first", "plan", "since", "is_changed"]).size())
    stays["is_changed"] &= stays["first"] + 1 == stays.stop
    exits = dense((*shape, AWAY + 1), stays.groupby(["stop", "plan", "since", "is_changed", "to"]).size())
    present = np.cumsum(entries.sum(axis=3) - exits.sum(axis=(3, 4)), axis=0)
    present = np.stack([present - entries[..., 1], entries[..., 1]], axis=3)
    moves = np.zeros(MOVES)
    for month, moved in enumerate(exits[1:-1]):
        moved = moved + (present[month] - moved.sum(axis=3))[..., None] * np.eye(AWAY, AWAY + 1)[:, None, None]
        moves[month, :, 1 : month + 2] = moved[:, month::-1]
    billed, unbilled = (dense(MONTHS + 1, stays.groupby(end).price.sum()) for end in ("first", "stop"))
    return Counts(moves[:-1], np.cumsum(billed - unbilled)[:-1], *rest)


def counts(folder):
    results, seconds = [], []
    for size, repeats in ((1_000_000, 3), (10_000_000, 1)):
        path, rows, _ = history_file(folder, size)
        own, expected = timed(lambda path=path: ours(path), repeats)
        results.append([f"{rows:,}", f"{own:.2f}"])
        seconds.append(own / rows)
        for peer in (pandas_panel, pandas_flows):
            theirs, found = timed(lambda path=path, peer=peer: peer(path), repeats)
            assert all(map(np.array_equal, found, expected)), peer.__name__
            results[-1].append(f"{theirs:.2f} ({theirs / own:.1f}x)")
    header = ["Rows", "Ours (s)", "pandas, by customer and month (s)", "pandas, by entries and exits (s)"]
    print_table("From a CSV file to the same counts", header, results)
    print(f"\nTen times the rows take {10 * seconds[1] / seconds[0]:.1f} times as long.")


def memory(folder):
    path, rows, size = history_file(folder, 10_000_000)
    config = folder / "fit.yaml"
    config.write_text(yaml.safe_dump({"fit": {"subscriptions": path.name, "as_of": AS_OF, "market_size": size}}))
    command = (sys.executable, "-m", "pricing", "run", config, "--out", folder / "fitted")
    seconds, (_, megabytes) = timed(lambda: with_memory(*command))
    result = [f"{rows:,}", f"{seconds:.1f}", f"{megabytes / 1024:.2f}"]
    print_table("A whole `pricing run` with `fit`", ["Rows", "Seconds", "Peak memory (GB)"], [result])


PARTS = [counts, memory]
