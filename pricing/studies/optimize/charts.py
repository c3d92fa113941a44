"""The recommended schedule in pictures."""

from collections.abc import Iterator, Mapping

import numpy as np

from pricing.market.model import Market
from pricing.market.schedule import Schedule
from pricing.results import HOLDING, Chart, Table, Unit
from pricing.studies.compare.config import OPTIMUM
from pricing.studies.outlook import Outlook


def _times(market: Market, periods: range) -> tuple[str, list[str] | list[int]]:
    model = market.model
    return (
        ("date", [str(model.date(t)) for t in periods]) if model.start else (f"{model.period}s from now", list(periods))
    )


def prices_chart(market: Market, charged: Schedule, periods: int) -> Chart:
    """From the period before the first, so that a change at once shows as a step."""
    x, times = _times(market, range(-1, periods))
    paths = np.vstack([market.today, charged.first(periods)]).T.tolist()
    rows = [
        [t, name, price]
        for name, path in zip(market.prices, paths, strict=True)
        for t, price in zip(times, path, strict=True)
    ]
    return Chart("Prices over time", "step", "money", Table([x, "name", "price"], rows), x, "price", "name")


def against_holding(outlook: Outlook, effects: Mapping[str, np.ndarray] | None = None) -> Iterator[Chart]:
    """`effects` holds each measure's low and high [2, periods] for the optimum, less holding prices."""
    market = outlook.context.market
    x, times = _times(market, range(outlook.shown))
    caption = "The band is the 90% interval of the difference from holding prices." if effects else ""
    revenue = f"{market.figures or ''} revenue a {market.model.period}".strip().capitalize()
    for measure, title in (("subscribers", "Subscribers"), ("revenue", revenue)):
        levels = getattr(outlook, measure)[: outlook.shown]
        held, ours = levels[:, 0], levels[:, outlook.names.index(OPTIMUM)]
        band = (held + effects[measure]).T.tolist() if effects else [[None, None]] * len(times)
        rows = [[t, "recommended", y, *ends] for t, y, ends in zip(times, ours.tolist(), band, strict=True)]
        rows += [[t, HOLDING, y, None, None] for t, y in zip(times, held.tolist(), strict=True)]
        table, title = Table([x, "policy", measure, "low", "high"], rows), f"{title}, against holding prices"
        unit: Unit = "money" if measure == "revenue" else "count"
        yield Chart(title, "line", unit, table, x, measure, "policy", "low", "high", caption)
