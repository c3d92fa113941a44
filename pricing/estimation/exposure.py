"""A history as rows to regress on: how many could make a move, how many did, and at what age, time and prices."""

from collections.abc import Sequence

import numpy as np

from pricing.errors import Fault, InputError
from pricing.estimation.bills import FEATURES, prices_faced
from pricing.estimation.terms import Rows
from pricing.history.counts import Cells, History
from pricing.tables.frames import take

MOST_PERIODS = 156  # older ones say little about today's rates
EXACT_AGES = 13
BAND_WIDTH = 1.1
MOSTLY_ON_CYCLE = 0.25
ENOUGH_RENEWALS = 200
CLOSED_AFTER = 10  # takers expected, where none came
_AVERAGED = ("age", *FEATURES)


def window(history: History) -> range:
    """The periods whose moves are used."""
    last = len(history.dates) - 1
    return range(max(history.first_complete, last - MOST_PERIODS), last)


def list_levels(history: History) -> np.ndarray:
    """[periods, arms, plans] list prices as a share above today's."""
    return np.nan_to_num(history.list_prices / history.prices_today - 1) * history.has_list_price


def _pooled(rows: Rows, keys: Sequence[np.ndarray]) -> Rows:
    """Rows that agree in `keys` and are of about one age, as one."""
    age = rows["age"]
    band = np.where(age <= EXACT_AGES, age, EXACT_AGES + 1 + np.log(age / EXACT_AGES) // np.log(BAND_WIDTH))
    codes = [np.unique(key, return_inverse=True) for key in (*keys, band)]
    combined = np.ravel_multi_index([code for _, code in codes], [max(len(values), 1) for values, _ in codes])
    _, first, group = np.unique(combined, return_index=True, return_inverse=True)
    pooled, weight = take(rows, first), rows["trials"] + 1e-9

    def total(column: np.ndarray) -> np.ndarray:
        sums = np.zeros((len(first), *column.shape[1:]))
        np.add.at(sums, group, column)
        return sums

    pooled |= {name: total(rows[name] * weight) / total(weight) for name in _AVERAGED if name in rows}
    return pooled | {"to": total(rows["to"]), "trials": total(rows["trials"])}


def _rows_of(cells: Cells, age: np.ndarray, trials: np.ndarray) -> Rows:
    return {"period": cells.period, "arm": cells.arm, "plan": cells.plan, "age": age, "trials": trials, "to": cells.to}


def _within(history: History, period: np.ndarray) -> np.ndarray:
    return (period >= window(history).start) & (period < window(history).stop)


def off_cycle(history: History) -> np.ndarray:
    """[plans, whether there from the start] the share of those who left a plan who did so in mid-term."""
    cells = history.cells.where(history.cells.age > 0)
    going = cells.to.sum(axis=1) - cells.to[np.arange(len(cells.plan)), cells.plan]
    kind, is_early = 2 * cells.plan + cells.is_opening, cells.age % history.terms[cells.plan] > 0
    early, total = (np.bincount(kind, x, 2 * len(history.plans)) for x in (going * is_early, going))
    return (early / np.maximum(total, 1)).reshape(-1, 2)


def subscribers(history: History) -> Rows:
    """Those who could leave or switch, with age counted in terms."""
    cells = history.cells.where(history.cells.age > 0)
    term, early = history.terms[cells.plan], off_cycle(history)[cells.plan, cells.is_opening * 1]
    # People are at risk at the end of a term, where the few who went before it are counted too. If many did, their
    # renewal dates are not known: they say nothing of price, and count only where too few others have renewed.
    is_timed = early <= MOSTLY_ON_CYCLE
    at_risk = cells.to.sum(axis=1) * np.where(is_timed, cells.age % term == 0, 1 / term)
    timed = np.bincount(cells.plan, at_risk * is_timed, len(history.plans))
    at_risk *= is_timed | (timed < ENOUGH_RENEWALS)[cells.plan]
    rows = _rows_of(cells, (cells.age - 1) // term + 1, at_risk)
    rows["to"] = cells.to * ((at_risk > 0) / (1 - early * is_timed))[:, None]
    rows |= {name: column * is_timed for name, column in prices_faced(history, cells).items()}
    is_unlisted = np.isnan(cells.bill) * history.has_list_price[cells.plan] | ~is_timed
    rows |= {"opening": cells.is_opening * 1.0, "off_list": is_unlisted * 1.0}
    keys = cells.period, cells.arm, cells.plan, cells.is_opening, np.nan_to_num(cells.bill)
    rows = _pooled(rows, keys)
    return take(rows, _within(history, rows["period"]) & (rows["trials"] > 0))


def outsiders(history: History, market_size: float, arm_shares: np.ndarray) -> Rows:
    """Those who could join. `plan` is the one that they left, or the number of plans if they never had one."""
    cells, periods, count = history.cells, len(history.joins), len(history.plans)
    away = cells.where(cells.age < 0)
    lapsed = _pooled(_rows_of(away, -away.age, away.to.sum(axis=1)), (away.period, away.arm, away.plan))
    never = market_size - np.bincount(cells.period, cells.households, periods + 1)[:periods]
    # Nobody knows how many saw each price of a test, so the split between its arms is taken as designed.
    joined = history.joins.sum(axis=2)
    in_test = joined[:, 1:].sum(axis=1, keepdims=True) / np.maximum(joined.sum(axis=1, keepdims=True), 1)
    running = (joined[:, 1:] > 0) * arm_shares
    shares = np.hstack([1 - in_test, in_test * running / np.maximum(running.sum(axis=1, keepdims=True), 1e-12)])
    period, arm = np.indices(shares.shape).reshape(2, -1)
    fresh = {"period": period, "arm": arm, "plan": np.full(len(arm), count), "age": np.ones(len(arm))}
    fresh |= {
        "trials": (never[:, None] * shares).ravel(),
        "to": np.pad(history.joins.reshape(-1, count), ((0, 0), (0, 1))),
    }
    rows = {name: np.concatenate([fresh[name], lapsed[name]]) for name in fresh}
    return take(rows, _within(history, rows["period"]) & (rows["trials"] > 0))


def never_subscribed(history: History, market_size: float) -> float:
    ever = history.today.households.sum()
    if market_size <= ever:
        message = f"is no more than the {ever:,.0f} customers in the history; give all who could ever subscribe"
        raise InputError([Fault(("fit", "market_size"), message)])
    return float(market_size - ever)


def by_destination(history: History, rows: Rows, is_switch: bool) -> tuple[Rows, np.ndarray]:
    """A row for each plan that the rows' households could take, and which moves [from, to] are open today."""
    count, periods = len(history.plans), len(history.dates)
    taken = np.zeros((count + 1, count))
    np.add.at(taken, rows["plan"], rows["to"][:, :count])
    own = np.eye(count + 1, count, dtype=bool)
    exists = (taken > 0) & ~own if is_switch else (taken > 0) | own
    source, to = np.nonzero(exists[rows["plan"]])
    moves = take(rows, source) | {"to": to, "hits": rows["to"][source, to], "pair": rows["plan"][source] * count + to}

    takers = np.bincount(to * periods + moves["period"], moves["hits"], count * periods).reshape(count, periods)
    first, last = takers.astype(bool).argmax(axis=1), periods - 1 - takers[:, ::-1].astype(bool).argmax(axis=1)
    usual = np.array([np.median(row[a : b + 1]) for row, a, b in zip(takers, first, last, strict=True)])
    is_closed = usual * (periods - 2 - last) > CLOSED_AFTER
    opened = np.where(usual * first > CLOSED_AFTER, first, 0)
    on_sale = ~np.isnan(history.list_prices[moves["period"], moves["arm"], to]) | (moves["hits"] > 0)
    on_sale &= (moves["period"] >= opened[to]) & ~(is_closed[to] & (moves["period"] > last[to]))
    return take(moves, on_sale), exists & ~is_closed
