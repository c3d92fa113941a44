"""From states and moves to the arrays that kernels take."""

from collections.abc import Iterator, Sequence

import numpy as np

from pricing.errors import Fault, InputError
from pricing.inputs.estimates import Value
from pricing.market.graph import Graph, Signal, Tap, level
from pricing.market.hubs import find_hubs, first_part
from pricing.market.response import Arrivals, Chain

MIN_REMAINDER = 1e-6 - 1e-15  # the slack lets 0.999999 through despite rounding
MAX_STATES = 200_000
MAX_SLOPES = 50_000_000
NEVER = -1e9  # the logit of a move that cannot happen; finite, so that gradients stay finite too


def rates_past_one(state: str, total: float) -> str:
    return f"the rates out of '{state}' sum to {total:.7g}; lower them so that at least 1e-6 remains"


def too_large(size: str, limit: str) -> InputError:
    remedy = "use fewer segments, shorter curves or fewer prices"
    return InputError([Fault((), f"the model is too large for memory: {size}, where {limit} fit; {remedy}")])


def rate_faults(graph: Graph) -> Iterator[Fault]:
    for state in graph.states:
        least = float(np.min(np.real(state.staying)))
        if least < MIN_REMAINDER:
            yield Fault(state.at, rates_past_one(state.name, 1 - least))


class Wiring:
    """The numbering of a graph's states, taps and signals. All draws of a model share it."""

    def __init__(self, graph: Graph) -> None:
        self.states = {state.name: index for index, state in enumerate(graph.states)}
        self.prices = list(graph.prices)
        used: dict[Signal | str | None, None] = {level(Tap(n), today): None for n, today in graph.prices.items()}
        for state in graph.states:
            used.update(dict.fromkeys(state.remainder.values()))
            for move in state.moves:
                used.update((signal, None) for signal, value in move.slopes.items() if value)
        self.price_signals = [signal for signal in used if isinstance(signal, Signal)]
        self.signals = {signal: index for index, signal in enumerate([*self.price_signals, *graph.seasons])}
        taps = [tap for signal in self.price_signals for tap in (signal.tap, signal.base)]
        taps += [state.bill for state in graph.states if state.bill]
        self.taps = {tap: index for index, tap in enumerate(dict.fromkeys(taps))}
        self.memory = max(tap.last for tap in self.taps)
        self.moves = max(len(state.moves) + len(state.remainder) for state in graph.states)
        self.size = self.moves * len(self.states) * len(self.signals)
        if len(self.states) > MAX_STATES:
            raise too_large(f"{len(self.states):,} states", f"{MAX_STATES:,}")
        if self.size > MAX_SLOPES:
            size = f"{len(self.states):,} states x {self.moves:,} moves x {len(self.signals):,} price signals"
            raise too_large(size, f"{MAX_SLOPES:,} in all")
        targets = ([*state.remainder, *(move.to for move in state.moves)] for state in graph.states)
        self.hubs, self.hubs_last = find_hubs(first_part([[self.states[n] for n in names] for names in targets]))

    def chain(self, graph: Graph, discount: Value, draws: int = 1, dtype: type = float) -> Chain:
        """The arrays of a graph whose numbers are single values, or arrays of `draws` values."""
        states, count = graph.states, len(graph.states)
        dest = np.tile(np.arange(count, dtype=np.int32), (self.moves, 1))
        rate: np.ndarray = np.zeros((self.moves, draws, count), dtype)
        slope: np.ndarray = np.zeros((self.moves, draws, count, len(self.signals)), dtype)
        for s, state in enumerate(states):
            for slot, move in enumerate(state.moves, start=len(state.remainder)):
                dest[slot, s], rate[slot, :, s] = self.states[move.to], move.rate
                for signal, value in move.slopes.items():
                    if signal in self.signals:
                        slope[slot, :, s, self.signals[signal]] = value
        # With this slope on the remainder, each stated number is its move's exact elasticity.
        rate[0] = 1 - rate.sum(axis=0)
        slope[0] = -np.einsum("mds,mdsf->dsf", rate, slope) / rate[0, ..., None]
        for s, state in enumerate(states):
            for slot, (to, gate) in reversed(list(enumerate(state.remainder.items()))):
                dest[slot, s] = self.states[to]
                if gate:
                    rate[slot, :, s], slope[slot, :, s] = rate[0, :, s], slope[0, :, s]
                    slope[slot, :, s, self.signals[gate]] = NEVER

        def by_state(values: Sequence[Value], dtype: type = dtype) -> np.ndarray:
            table: np.ndarray = np.empty((draws, count), dtype)
            for s, value in enumerate(values):
                table[:, s] = value
            return table.ravel()

        possible = rate.real > 0
        first, more = (_side_by_side(rows, count, draws) for rows in self._arrivals(graph, dest))
        first_bill = len(self.signals) + 1
        fixed = list(
            dict.fromkeys(x for tap in self.taps for x in (tap.price, tap.cap) if x and not isinstance(x, str))
        )
        return Chain(
            dest=(dest[:, None] + count * np.arange(draws, dtype=np.int32)[:, None]).reshape(self.moves, -1),
            arrivals=first,
            more_arrivals=more,
            hubs=np.array(self.hubs, np.int32),
            hubs_last=np.array(self.hubs_last, np.int32),
            log_rate=np.where(possible, np.log(np.where(possible, rate, 1)), NEVER).reshape(self.moves, -1),
            slope=slope.reshape(self.moves, draws * count, -1),
            households=by_state([state.households for state in states]).reshape(draws, count),
            discount=np.repeat(np.broadcast_to(discount, draws), count).astype(dtype),
            subscriber=by_state([state.bill is not None for state in states], float),
            bill=by_state([first_bill + (self.taps[s.bill] if s.bill else 0) for s in states], np.int32),
            billed=by_state([s.share_paid * s.is_billed if s.bill else 0 for s in states], float),
            recurring=by_state([s.share_paid / s.term if s.bill else 0 for s in states], float),
            fee=by_state([state.fee for state in states]),
            cost=by_state([state.cost for state in states]),
            fixed_prices=np.array(fixed, float),
            tap_cells=self._tap_cells(fixed),
            signal_kind=np.array([signal.kind for signal in self.price_signals], np.int32),
            signal_tap=np.array([self.taps[signal.tap] for signal in self.price_signals], np.int32),
            signal_base=np.array([self.taps[signal.base] for signal in self.price_signals], np.int32),
        )

    def _arrivals(self, graph: Graph, dest: np.ndarray) -> tuple[Arrivals, Arrivals]:
        incoming: list[list[tuple[int, int]]] = [[] for _ in graph.states]
        for source, state in enumerate(graph.states):
            for slot in range(len(state.remainder) + len(state.moves)):
                incoming[dest[slot, source]].append((slot, source))

        def table(rows: list[tuple[int, list[tuple[int, int]]]], width: int) -> Arrivals:
            padded = np.array([(moves + [(-1, 0)] * width)[:width] for _, moves in rows], np.int32)
            return Arrivals(padded[..., 0].T, padded[..., 1].T, np.array([to for to, _ in rows], np.int32))

        more = [(to, moves[i : i + 8]) for to, moves in enumerate(incoming) for i in range(3, len(moves), 8)]
        return table(list(enumerate(incoming)), 3), table(more or [(0, [])], 8)

    def _tap_cells(self, fixed: Sequence[float]) -> np.ndarray:
        width = 1 + max(tap.last - tap.first + bool(tap.cap) for tap in self.taps)
        cells = np.empty((len(self.taps), width), np.int32)
        first_fixed = (self.memory + 1) * len(self.prices)
        for tap, row in self.taps.items():
            if isinstance(tap.price, str):
                lags = np.minimum(tap.first + np.arange(width), tap.last)
                cells[row] = lags * len(self.prices) + self.prices.index(tap.price)
                if tap.cap:
                    cells[row, -1] = first_fixed + fixed.index(tap.cap)
            else:
                cells[row] = first_fixed + fixed.index(tap.price)
        return cells


def _side_by_side(rows: Arrivals, states: int, draws: int) -> Arrivals:
    offset = np.repeat(states * np.arange(draws, dtype=np.int32), len(rows.dest))
    return Arrivals(np.tile(rows.slot, draws), np.tile(rows.source, draws) + offset, np.tile(rows.dest, draws) + offset)


def some_draws(chain: Chain, start: int, count: int) -> Chain:
    """The chain of `count` consecutive draws."""
    size = chain.households.shape[1]
    part = slice(start * size, (start + count) * size)
    by_state = ("discount", "subscriber", "bill", "billed", "recurring", "fee", "cost")

    def leading(rows: Arrivals) -> Arrivals:
        return Arrivals(*(x[..., : len(rows.dest) // len(chain.households) * count] for x in rows))

    return chain._replace(
        arrivals=leading(chain.arrivals),
        more_arrivals=leading(chain.more_arrivals),
        dest=chain.dest[:, : count * size],
        log_rate=chain.log_rate[:, part],
        slope=chain.slope[:, part],
        households=chain.households[start : start + count],
        **{name: getattr(chain, name)[part] for name in by_state},
    )
