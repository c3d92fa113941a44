"""The price paths that the trellis is offered, each as [lane, period, price]."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from pricing.market.rules import Rules
from pricing.solver.size import MAX_WIDTH

FINE_STEPS = (1.0, 0.3, 0.1)  # of a continuous price's usual step

Lanes = Callable[[np.ndarray], np.ndarray]


def width_for(rules: Rules) -> int:
    """Lanes in one trellis, the best schedule's own included."""
    points = [MAX_WIDTH if (menu := rules.menus[k]) is None else len(menu) + 1 for k in rules.movable]
    return min(max(-(-max(points, default=1) // 4) * 4, 12), MAX_WIDTH)


def usual_step(rules: Rules, k: int) -> float:
    """In log terms: a share of the range that divides the largest allowed change evenly."""
    step = np.log(rules.upper[k] / rules.lower[k]).clip(max=1.5) / (MAX_WIDTH - 2)
    limits = [abs(np.log(limit)) for limit in (rules.most_up, rules.most_down) if 0 < limit < np.inf and limit != 1]
    return float(limits[0] / np.ceil(limits[0] / step) if limits else step)


def stepped(rules: Rules, k: int, prices: np.ndarray, steps: float) -> np.ndarray:
    """Price k moved by some places on its menu, or by some usual steps within its range."""
    menu = rules.menus[k]
    if menu is None:
        return rules.snap(k, prices * np.exp(steps * usual_step(rules, k)))
    place = np.searchsorted(menu, rules.snap(k, prices)) + int(np.sign(steps) * np.ceil(abs(steps)))
    return menu[place.clip(0, len(menu) - 1)]


def _replaced(prices: np.ndarray, k: int, columns: list[np.ndarray] | np.ndarray) -> np.ndarray:
    lanes = np.repeat(prices[None], len(columns), axis=0)
    lanes[..., k] = np.reshape(columns, (len(columns), -1))
    return lanes


def _distinct(lanes: np.ndarray, count: int) -> np.ndarray:
    return np.stack(list({lane.tobytes(): lane for lane in lanes}.values())[:count])


def price_points(rules: Rules, k: int, count: int) -> np.ndarray:
    """At most `count` allowed values of price k, across its whole range."""
    menu = rules.menus[k]
    if menu is not None and len(menu) <= count:
        return menu
    today = rules.snap(k, rules.previous[k])
    ends = np.log([rules.lower[k], rules.upper[k]] / today)
    step = usual_step(rules, k) if menu is None else 0.0
    if step * (count - 2) < ends[1] - ends[0]:
        step = (ends[1] - ends[0]) / max(count - 2, 1)
    grid = today * np.exp(step * np.arange(np.floor(ends[0] / step), np.ceil(ends[1] / step) + 1))
    return np.unique(rules.snap(k, grid))[-count:]


def levels(rules: Rules, k: int, count: int, prices: np.ndarray) -> np.ndarray:
    """Price k held at each of its points."""
    return _replaced(prices, k, price_points(rules, k, count))


def offsets(rules: Rules, k: int, size: float, count: int, prices: np.ndarray) -> np.ndarray:
    """Price k's own path moved up or down; and held at levels it has, or can just reach from them."""
    path = prices[:, k]
    had = np.array(list(dict.fromkeys([rules.previous[k], *path])))[: count // 3]
    reach = [rules.snap(k, had * rules.most_up, -1), rules.snap(k, had * rules.most_down, 1)]
    moved = [stepped(rules, k, path, size * sign * n) for n in range(1, count) for sign in (1, -1)]
    held = [np.full_like(path, level) for level in np.concatenate([rules.snap(k, had), *reach])]
    near = count if len(had) == count // 3 and rules.gap == 1 else count // 3
    return _distinct(_replaced(prices, k, [*moved[:near], *held, *moved[near:]]), count)


def pushing(rules: Rules, k: int, count: int, prices: np.ndarray) -> np.ndarray:
    """Price k at each of its points, with its neighbours on the ladder pushed out of its way."""
    lanes = levels(rules, k, count, prices)
    for rung in rules.ladder:
        if rung.above != k:
            needed = rules.snap(rung.above, rung.least_above(lanes[..., rung.below]), 1)
            lanes[..., rung.above] = np.maximum(lanes[..., rung.above], needed)
    for rung in reversed(rules.ladder):
        needed = rules.snap(rung.below, rung.most_below(lanes[..., rung.above]), -1)
        lanes[..., rung.below] = np.minimum(lanes[..., rung.below], needed)
    return lanes


def _all_stepped(rules: Rules, columns: Sequence[int], prices: np.ndarray, steps: float) -> np.ndarray:
    moved = prices.copy()
    for k in columns:
        moved[..., k] = stepped(rules, k, prices[..., k], steps)
    return moved


def together(rules: Rules, count: int, prices: np.ndarray) -> np.ndarray:
    """All prices held: at each combination that the schedule has, then at those a few steps up or down."""
    rows = _distinct(prices, count)
    steps = [0, *(sign * n for n in range(1, count) for sign in (1, -1))]
    combinations = np.concatenate([_all_stepped(rules, rules.movable, rows, n) for n in steps])
    combinations = _distinct(combinations[rules.allows_levels(combinations)], count)
    return np.repeat(combinations[:, None], len(prices), axis=1)


def shifts(rules: Rules, count: int, prices: np.ndarray) -> np.ndarray:
    """The whole schedule a little earlier or later, and all prices or two neighbours a step up or down."""
    periods = np.arange(len(prices))
    lanes = [prices[(periods + delay).clip(0, len(prices) - 1)] for delay in (1, -1)]
    for columns in (rules.movable, *([rung.below, rung.above] for rung in rules.ladder)):
        lanes += [_all_stepped(rules, columns, prices, sign) for sign in (1, -1)]
    lanes += [prices[(periods + delay).clip(0, len(prices) - 1)] for n in range(2, count) for delay in (n, -n)]
    return _distinct(np.stack(lanes), count)


def single_price(rules: Rules) -> Iterator[Lanes]:
    count = width_for(rules) - 1
    for k in rules.movable:
        yield partial(levels, rules, k, count)


def further(rules: Rules) -> Iterator[Lanes]:
    """Those that free a search which has stalled moving one price at a time."""
    count = width_for(rules) - 1
    for k in rules.movable:
        menu = rules.menus[k]
        sizes = FINE_STEPS if menu is None else (1.0,) if len(menu) > count else ()
        yield from (partial(offsets, rules, k, size, count) for size in sizes)
    if len(rules.movable) > 1:
        yield partial(together, rules, count)
        yield partial(shifts, rules, count)
    laddered = {k for rung in rules.ladder for k in rung[:2]}
    yield from (partial(pushing, rules, k, count) for k in rules.movable if k in laddered)
