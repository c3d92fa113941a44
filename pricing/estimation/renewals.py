"""What renewal offers show of the response to price, and whether their prices track who the customer is."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import logit

from pricing.errors import Fault, InputError
from pricing.estimation.config import RenewalsConfig
from pricing.estimation.drawn import Drawn, asking
from pricing.estimation.findings import judged
from pricing.estimation.fitting import DRAWS
from pricing.estimation.regression import Regression
from pricing.estimation.terms import Rows, Term
from pricing.inputs.labels import respelt
from pricing.results import Block, Heading, Note, Result, Table
from pricing.tables.config import Reading
from pricing.tables.fields import Field
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader

AT = ("fit", "renewals", "file")
MOST_CATEGORIES = 30
MOST_CONTROLS = 30
BINS = 10
TRACKS = 0.01  # the share of the price changes' variance, past chance, at which a column is said to explain them
UNCHANGED = 0.005
_FIELDS = {
    "left": Field("boolean", ("lapse", "lapsed", "churn", "churned", "cancelled", "canceled")),
    "old_price": Field("number", ("previous_price", "price_before")),
    "new_price": Field("number", ("offered_price", "renewal_price", "price")),
}


def _read(
    config: RenewalsConfig, reading: Reading, folder: Path
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
    """Who left, the log change in their price, and each control as categories."""
    reader = Reader(reading, folder)
    rows = reader.read(config.file, _FIELDS, config.columns, at=AT)
    offers = fetch(rows.frame.sort("row"))
    if (unpriced := np.flatnonzero(np.minimum(offers["old_price"], offers["new_price"]) <= 0)).size:
        raise InputError(
            [Fault((), "has a price of zero or less; remove the row", rows.where(int(offers["row"][unpriced[0]])))]
        )
    others = [n for n in reader.headers(config.file, rows.headers.values(), AT) if n and n not in rows.headers.values()]
    if len(names := others if config.controls is None else config.controls) > MOST_CONTROLS:
        raise InputError([Fault(AT[:-1], f"has more than {MOST_CONTROLS} other columns; name some under `controls`")])

    def column(name: str, kind: Any) -> np.ndarray:
        found = reader.read(config.file, _FIELDS | {"x": Field(kind, blank=True)}, config.columns | {"x": name}, at=AT)
        return fetch(found.frame.sort("row").select("x"))["x"]

    controls = {rows.headers["old_price"]: _binned(offers["old_price"])}
    for name in names:
        categories, codes = np.unique(respelt(map(str, column(name, "text"))), return_inverse=True)
        if len(categories) <= MOST_CATEGORIES:
            controls[name] = codes
        else:
            with suppress(InputError):  # free text, such as an id
                controls[name] = _binned(column(name, "number"))
    return offers["left"] * 1.0, np.log(offers["new_price"] / offers["old_price"]), controls


def _binned(numbers: np.ndarray) -> np.ndarray:
    edges = np.nanquantile(numbers, np.linspace(0, 1, BINS + 1)[1:])
    return np.unique(np.searchsorted(edges, numbers), return_inverse=True)[1]


def _explained(values: np.ndarray, codes: np.ndarray) -> float:
    """The share of variance between categories, less what chance alone would give."""
    counts = np.bincount(codes)
    between = (np.bincount(codes, values - values.mean()) ** 2 / counts).sum() / (len(values) * values.var())
    return float(between - (len(counts) + 4 * np.sqrt(2 * len(counts))) / len(values))


class Renewals(Result):
    def __init__(self, config: RenewalsConfig, reading: Reading, folder: Path, seed: int) -> None:
        left, change, controls = _read(config, reading, folder)
        if np.ptp(change) < UNCHANGED or not 0 < left.mean() < 1:
            raise InputError(
                [Fault(AT, "needs prices that change by different amounts, and some who left and some who stayed")]
            )
        rate, self._rows, self._seed = left.mean(), len(left), seed
        rows = {
            "hits": left,
            "trials": np.ones(len(left)),
            "offset": np.full(len(left), logit(rate)),
            "change": change / (1 - rate),
        }
        self.raw, self.adjusted = self._response(rows, []), self._response(rows, list(controls.values()))
        shares = {name: _explained(change, codes) for name, codes in controls.items()}
        self.tracked = {
            name: shares[name] for name in sorted(shares, key=lambda n: -shares[n]) if shares[name] > TRACKS
        }
        self._finding = judged((), self.adjusted, 1, 1.5)
        self._is_randomised = config.randomised and not self.tracked
        self.is_finding = self._is_randomised and self._finding.is_known
        groups = {"cut": change < -UNCHANGED, "unchanged": abs(change) <= UNCHANGED, "rise": change > UNCHANGED}
        found = [
            [name, int(x.sum()), float(np.expm1(change[x].mean())), float(left[x].mean())]
            for name, x in groups.items()
            if x.any()
        ]
        self._table = Table(["offer", "renewals", "price_change", "left"], found)

    def _response(self, rows: Rows, controls: list[np.ndarray]) -> Drawn:
        """The % change in leaving for a 1% higher price."""
        named = {f"control {i}": codes for i, codes in enumerate(controls)}
        terms = [
            Term("level", 2.0),
            Term("price", 8.0, times="change"),
            *(Term("level", 0.3, 1, name) for name in named),
        ]
        levels = {name: codes.max() + 1 for name, codes in named.items()}
        found = Regression(rows | named, terms, levels, DRAWS, np.random.default_rng(self._seed)).of(
            asking(1, change=1), ("price",)
        )
        return Drawn(float(found.mean[0]), found.draws[:, 0])

    def summary(self) -> dict[str, Any]:
        responses = {"raw": self.raw, "adjusted": self.adjusted}
        found = {
            name: dict(zip(("estimate", "low", "high"), (x.centre, *x.interval), strict=True))
            for name, x in responses.items()
        }
        return {
            "rows": self._rows,
            **found,
            "prices_track": self.tracked,
            "is_finding": self.is_finding,
            "verdict": self._verdict(),
        }

    def files(self) -> dict[str, Table | bytes]:
        return {"renewals.csv": self._table}

    def _verdict(self) -> str:
        if self.tracked:
            name, share = next(iter(self.tracked.items()))
            backwards = "More leave after cuts than after rises, but not because of the cuts. " * (self.raw.centre < 0)
            return (
                f"{backwards}Prices track who the customer is: {name} alone explains {share:.0%} of the price changes. "
                "What the table leaves out may do the same, so neither figure is a finding. "
                "Run a price test, or assume a range."
            )
        if not self._finding.is_known:
            return f"The data cannot tell: {self._finding.verdict}."
        if self._is_randomised:
            return "The prices were drawn by chance, so this is their effect: churn elasticity and shock together."
        return "No column explains the prices, but one that is missing could. If chance set them, say `randomised`."

    def story(self) -> Iterator[Block]:
        yield Heading(f"Leaving at renewal, from {self._rows:,} offers")
        shown = [
            [name, f"{count:,}", f"{change:+.1%}", f"{left:.1%}"] for name, count, change, left in self._table.rows
        ]
        yield Table(["offer", "renewals", "price change", "left"], shown)
        for label, found in (("As it stands", self.raw), ("Among like customers", self.adjusted)):
            yield "{}, a 1% higher price goes with {:+.2f}% leaving ({:+.2f} to {:+.2f}).".format(
                label, found.centre, *found.interval
            )
        yield self._verdict() if self.is_finding else Note(self._verdict())
