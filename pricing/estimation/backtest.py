"""A fit on the earlier periods, held against the later ones."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pricing.errors import Fault, InputError
from pricing.estimation import exposure
from pricing.history.counts import History
from pricing.market.model import Market
from pricing.market.path import walk
from pricing.market.setting import PERIODS_A_YEAR
from pricing.results import Block, Chart, Heading, Note, Result, Table

LEAST_TRAINING = 4


def periods_held_out(history: History, asked: int | None) -> int:
    seen = len(exposure.window(history))
    most = max(seen - max(LEAST_TRAINING, history.terms.min()), 0)
    if asked is not None and asked > most:
        message = f"leaves too little to fit on, as the history shows {seen} {history.period}s; use at most {most}"
        raise InputError([Fault(("fit", "backtest_periods"), message)])
    return int(min(seen // 4, max(PERIODS_A_YEAR[history.period], 5), most)) if asked is None else asked


class Backtest(Result):
    """Predicted from the households at the cut and the prices actually charged after it."""

    def __init__(self, history: History, periods: int, refit: Callable[[int], Market], labels: list[str]) -> None:
        cut = len(history.dates) - 1 - periods
        market, self._unit = refit(cut), history.period
        prices = np.tile(market.today, (periods + 2, 1))
        columns = [market.prices.index(plan) for plan in history.plans]
        asked = history.list_prices[cut - 1 :, 0]
        prices[:, columns] = np.where(np.isnan(asked) | ~history.has_list_price, prices[:, columns], asked)
        moved = [name for name, path in zip(market.prices, prices.T, strict=True) if np.ptp(path) > 0]
        self._unforeseen = [name for name in moved if name in market.graph.unknown]
        chain = market.chain()
        predicted = np.array([n @ chain.subscriber for n, _ in walk(market, chain, prices[1:], prices[0])])[1:]
        counts = history.subscribers().sum(axis=1)
        actual = counts[cut + 1 :]
        self.table = Table(
            ["period", "subscribers", "predicted"],
            [list(row) for row in zip(labels[cut + 1 :], actual.tolist(), predicted.tolist(), strict=True)],
        )
        self.error, self.naive_error = (
            float(abs(x - actual).sum() / max(actual.sum(), 1)) for x in (predicted, counts[cut])
        )
        self._before = list(zip(labels[: cut + 1], counts.tolist(), strict=False))[history.first_complete :]

    def summary(self) -> dict[str, Any]:
        return {"periods": len(self.table.rows), "error": self.error, "naive_error": self.naive_error}

    def files(self) -> dict[str, Table | bytes]:
        return {"fit_backtest.csv": self.table}

    def story(self) -> Iterator[Block]:
        period, actual, predicted = self.table.rows[-1]
        yield Heading(f"Backtest: the last {len(self.table.rows)} {self._unit}(s), from a fit on those before")
        yield (
            f"Predicted {predicted:,.0f} subscribers for {period}, against {actual:,.0f}. The mean error is "
            f"{self.error:.1%}, where assuming no change gives {self.naive_error:.1%}."
        )
        if self._unforeseen:
            yield Note(
                f"The earlier fit could not know the response to the later price of {', '.join(self._unforeseen)}."
            )

    def charts(self) -> Iterator[Chart]:
        rows = [[period, "actual", count] for period, count, *_ in (*self._before, *self.table.rows)]
        rows += [[period, "predicted", count] for period, *_, count in (self._before[-1], *self.table.rows)]
        table = Table(["period", "series", "subscribers"], rows)
        yield Chart("Subscribers, and a backtest of the fit", "line", "count", table, "period", "subscribers", "series")
