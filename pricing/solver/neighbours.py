"""Small edits to a schedule, alone and in pairs, each valued exactly.

The trellis ranks by a linear value, so it cannot foresee a floor or a change in which draws are worst.
These edits can: a later rise in one price may be what pays for an earlier one in another.
"""

from collections.abc import Iterator

import numpy as np

from pricing.market.rules import Rules
from pricing.market.schedule import Schedule, differs
from pricing.solver.lanes import stepped
from pricing.solver.problem import Candidate, Problem, shortfall

BATCH = 32
MAX_EDITS = 256
DATE_SHIFTS = (1, 2, 4, 8, 16)


def _edits_of(rules: Rules, prices: np.ndarray, k: int) -> Iterator[tuple[int, int, np.ndarray | float]]:
    """(first period, period after the last, new prices) for price k."""
    path, end = prices[:, k], len(prices)
    before = np.r_[rules.previous[k], path[:-1]]
    changes = np.flatnonzero(differs(path, before))
    starts, is_open = np.union1d([0], changes), np.flatnonzero(rules.open(end))
    for start, stop in zip(starts, [*starts[1:], end], strict=True):
        # The earliest, a middle and the latest dates at which a new change could split this stretch.
        inside = is_open[(is_open >= start + rules.gap * (start in changes)) & (is_open > start) & (is_open < stop)]
        splits = dict.fromkeys(inside[[0, len(inside) // 2, -1]]) if len(inside) else {}
        for sign in (1, -1):
            for first, last in dict.fromkeys([(start, stop), (start, end), *((split, stop) for split in splits)]):
                yield first, last, stepped(rules, k, path[first:last], sign)
        if start in changes:
            yield start, stop, before[start]
            place = np.searchsorted(is_open, start)
            for shift in DATE_SHIFTS:
                if place - shift >= 0:
                    yield is_open[place - shift], start, path[start]
                if place + shift < len(is_open):
                    yield start, is_open[place + shift], before[start]
            for date in is_open[[i for i in (place - 1, place + 1) if 0 <= i < len(is_open)]]:
                first, periods = min(date, start), np.arange(min(date, start), end)
                yield (
                    first,
                    end,
                    np.where(periods < date, before[start], path[(periods - date + start).clip(0, end - 1)]),
                )


def edits(rules: Rules, prices: np.ndarray) -> np.ndarray:
    """[edit, period, price], earliest first. They need not obey the rules: two together still might."""
    found = {}
    for k in rules.movable:
        for first, last, new in _edits_of(rules, prices, k):
            edited = prices.copy()
            edited[first:last, k] = new
            found[edited.tobytes()] = first, edited
    found.pop(prices.tobytes(), None)
    return np.array([edited for _, edited in sorted(found.values(), key=lambda pair: pair[0])][:MAX_EDITS])


def scored(best: Candidate, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Values [draws, schedules] and slack [schedules, floors], in batches of one compiled size."""
    problem, repeat_from = best.problem, best.schedule.repeat_from
    padded = np.resize(batch, (-(-len(batch) // BATCH), BATCH, *batch.shape[1:]))
    values = np.concatenate([problem.evaluator.values(part, repeat_from) for part in padded], axis=1)
    slack = np.concatenate([problem.slack(part, repeat_from) for part in padded])
    return values[:, : len(batch)], slack[: len(batch)]


def best_of(problem: Problem, values: np.ndarray, slack: np.ndarray) -> int:
    """Which of some scored schedules is worth most, among those that come nearest to the floors."""
    return int(np.lexsort((-problem.objective(values), shortfall(slack)))[0])


def best_neighbour(best: Candidate) -> Schedule | None:
    problem, rules, prices = best.problem, best.problem.rules, best.schedule.prices
    repeat_from = best.schedule.repeat_from
    singles = edits(rules, prices)
    if not len(singles) or best.schedule.cycle > 1:  # a batch of long cycles would not fit in memory
        return None
    values, slack = scored(best, singles)

    # A pair is worth about the sum of its parts, which picks those to value exactly.
    i, j = np.triu_indices(len(singles), 1)
    touched = differs(singles, prices).reshape(len(singles), -1).astype(np.float32)
    apart = (touched @ touched.T)[i, j] == 0
    i, j = i[apart], j[apart]
    promise = problem.objective(values[:, i] + values[:, j] - best.values[:, None]) - best.score
    own_slack = problem.slack(prices[None], repeat_from)
    short = shortfall(slack[i] + slack[j] - own_slack + 1e-5)
    order = np.lexsort((-promise, short))[: 32 * BATCH]
    pairs = singles[:0]
    for some in np.split(order, [4 * BATCH, 12 * BATCH]):  # checking the rules costs more than valuing
        if len(some) and len(pairs) < BATCH:
            joined = np.where(touched[i[some]].reshape(-1, *prices.shape) > 0, singles[i[some]], singles[j[some]])
            pairs = np.concatenate([pairs, joined[rules.allows(joined, repeat_from)]])[:BATCH]

    obeying = rules.allows(singles, repeat_from)
    batch, values, slack = singles[obeying], values[:, obeying], slack[obeying]
    if len(pairs):
        more = scored(best, pairs)
        batch, values, slack = np.concatenate([batch, pairs]), np.c_[values, more[0]], np.r_[slack, more[1]]
    if not len(batch):
        return None
    return Schedule(batch[best_of(problem, values, slack)], repeat_from)
