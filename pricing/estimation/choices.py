"""Which option people pick at which prices: McFadden's conditional logit."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import log_softmax

from pricing.errors import Fault, InputError
from pricing.estimation.config import ChoicesConfig
from pricing.estimation.regression import Z90
from pricing.inputs.labels import respelt
from pricing.results import Block, Heading, Note, Result, Table
from pricing.tables.config import Reading
from pricing.tables.fields import Field, columns_named
from pricing.tables.frames import fetch
from pricing.tables.reader import Reader

if TYPE_CHECKING:
    import pandas as pd

AT = ("fit", "choices")
MAX_OPTIONS = 50
MAX_STEPS = 50
_FIELDS = {
    "choice": Field("text", ("chosen", "plan", "option")),
    "customer": Field("id", ("customer_id", "id", "household"), required=False),
}


def _read(
    config: ChoicesConfig, reading: Reading, folder: Path
) -> tuple[list[str], np.ndarray, np.ndarray, np.ndarray]:
    """The options, their numbers [rows, options, price and features], the one chosen, and who chose."""
    reader, at = Reader(reading, folder), (*AT, "file")
    made = fetch(reader.read(config.file, _FIELDS, config.columns, at=at).frame.sort("row"))
    options, chosen = np.unique(respelt(made["choice"]), return_inverse=True)
    if not 2 <= len(options) <= MAX_OPTIONS:
        raise InputError([Fault(at, f"has {len(options):,} different choices; 2 to {MAX_OPTIONS} can be compared")])
    header, columns = reader.headers(config.file, [*_FIELDS, *config.columns.values()], at), dict[str, str]()
    for option in options:
        for stem in (config.price, *config.features):
            if not (found := columns_named(f"{stem}.{option}", header) or columns_named(f"{option}.{stem}", header)):
                raise InputError([Fault(at, f"has no column '{stem}.{option}'; each option needs one")])
            if header[found[0]] in columns.values():
                raise InputError([Fault(at, f"has two spellings of the choice '{option}'; keep to one")])
            columns[f"number{len(columns)}"] = header[found[0]]
    numbers = fetch(reader.read(config.file, dict.fromkeys(columns, Field("number")), columns, at=at).frame.sort("row"))
    x = np.column_stack([numbers[name] for name in columns]).reshape(len(chosen), len(options), -1)
    who = [f"row {i}" if name is None else name for i, name in enumerate(made["customer"])]
    return options.tolist(), x, chosen, np.unique(who, return_inverse=True)[1]


def _conditional_logit(x: np.ndarray, chosen: np.ndarray, who: np.ndarray) -> tuple[np.ndarray, ...]:
    """Coefficients by Newton's method, their standard errors clustered by customer, and the fitted chances."""
    effects, rows = np.zeros(x.shape[-1]), np.arange(len(x))
    for _ in range(MAX_STEPS):
        chance = np.exp(log_softmax(x @ effects, axis=1))
        centred = x - np.einsum("ro,rok->rk", chance, x)[:, None]
        curvature, scores = np.einsum("ro,rok,roj->kj", chance, centred, centred, optimize=True), centred[rows, chosen]
        size = np.sqrt(np.diag(curvature))
        if size.min() < 1e-9 or np.linalg.cond(curvature / np.outer(size, size)) > 1e9:
            break
        step = np.linalg.solve(curvature, scores.sum(axis=0))
        if abs(centred @ step).max() < 1e-9:
            by_customer = np.zeros((who.max() + 1, len(effects)))
            np.add.at(by_customer, who, scores)
            spread, plain = np.linalg.solve(curvature, by_customer.T), np.diag(np.linalg.inv(curvature))
            return effects, np.sqrt(np.maximum((spread**2).sum(axis=1), plain)), chance
        effects += step / max(1, np.sqrt((chance * (centred @ step) ** 2).sum(axis=1).mean()))
    reason = "the prices or features never vary apart from each other, or they settle every choice"
    raise InputError([Fault(AT, f"cannot tell the response to price: {reason}")])


class Choices(Result):
    def __init__(self, config: ChoicesConfig, reading: Reading, folder: Path) -> None:
        options, x, chosen, who = _read(config, reading, folder)
        names, self._rows, prices = [config.price, *config.features], len(x), x[..., 0]
        if config.constants:
            x = np.concatenate([x, np.tile(np.eye(len(options))[:, 1:], (len(x), 1, 1))], axis=2)
            names += [f"{option}, against {options[0]}" for option in options[1:]]
        effects, errors, chance = _conditional_logit(x, chosen, who)
        self.price_coefficient, self._error = float(effects[0]), float(errors[0])
        self.is_finding = bool(self.price_coefficient < -Z90 * self._error)
        columns = names, *(x.tolist() for x in (effects, errors, effects - Z90 * errors, effects + Z90 * errors))
        self._coefficients = Table(
            ["term", "estimate", "standard_error", "low", "high"], list(map(list, zip(*columns, strict=True)))
        )
        moved = effects[0] * (np.diag((chance * prices).sum(axis=0)) - chance.T @ (chance * prices))
        matrix = (moved / chance.sum(axis=0)[:, None]).tolist()
        rows = [
            [of, to, value]
            for of, row in zip(options, matrix, strict=True)
            for to, value in zip(options, row, strict=True)
        ]
        self._elasticities = Table(["share_of", "price_of", "elasticity"], rows if self.is_finding else [])

    @property
    def coefficients(self) -> "pd.DataFrame":
        return self._coefficients.frame()

    @property
    def elasticities(self) -> "pd.DataFrame":
        """The % change in each option's share of purchases, for a 1% rise in each price."""
        return self._elasticities.frame()

    def summary(self) -> dict[str, Any]:
        found = {"price_coefficient": self.price_coefficient, "standard_error": self._error}
        return {"rows": self._rows, **found, "is_finding": self.is_finding}

    def files(self) -> dict[str, Table | bytes]:
        return {"choice_coefficients.csv": self._coefficients, "choice_elasticities.csv": self._elasticities}

    def story(self) -> Iterator[Block]:
        yield Heading(f"Choices between options, from {self._rows:,} purchases")
        _, estimate, _, low, high = self._coefficients.rows[0]
        yield f"One more unit of price changes an option's log odds by {estimate:.4g} ({low:.3g} to {high:.3g})."
        if self.is_finding:
            own = [[of, f"{value:.2f}"] for of, to, value in self._elasticities.rows if of == to]
            yield Table(["option", "elasticity of its share"], own)
            yield Note("Everyone here bought something, so this shows switching between options, not who is put off.")
        else:
            yield Note(
                "Dearer options are not clearly chosen less. Prices vary too little, or track quality or demand."
            )
