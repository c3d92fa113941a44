"""Bayesian logit regression on counts.

The posterior is taken as normal about its mode. The width of each term's prior is set by the evidence (MacKay's
update), so a trend, a season or a difference between plans counts for as much as the data shows of it.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.special import expit

from pricing.estimation.mode import step_to_mode
from pricing.estimation.terms import Rows, Term

ROUNDS = 3
SCALE_STEPS = 12
SETTLED = 0.05
Z90 = 1.6449
Z95 = 1.96


class Normal(NamedTuple):
    """Quantities that are jointly normal."""

    mean: np.ndarray  # [quantities]
    draws: np.ndarray  # [draws, quantities]

    @property
    def sd(self) -> np.ndarray:
        return self.draws.std(axis=0)

    def combined(self, weights: np.ndarray) -> "Normal":
        """`weights` is [quantities, new quantities]."""
        return Normal(self.mean @ weights, self.draws @ weights)


class Regression:
    """Of `rows["hits"]` out of `rows["trials"]`, about log odds of `rows["offset"]`.

    `rows["left_out"]`, if there, is something that the terms take to have no effect. Where the data shows one, the
    estimates stay, and their draws widen by as much as fitting it would have moved them.
    """

    def __init__(
        self, rows: Rows, terms: Sequence[Term], levels: Mapping[str, int], draws: int, generator: np.random.Generator
    ) -> None:
        self.rows = rows
        self.terms = [term for term in terms if not term.times or rows[term.times].any()]
        roots = [sparse.kron(sparse.eye(levels[t.by] if t.by else 1), t.root) for t in self.terms]
        self._starts = np.cumsum([0, *(root.shape[0] for root in roots)])
        self._root = sparse.block_diag(roots, format="csr")
        self._term_of = np.repeat(np.arange(len(roots)), [root.shape[1] for root in roots])
        self.scales = np.array([term.scale for term in self.terms])

        unscaled, factor, self._doubt = self._fit()
        half = generator.standard_normal((len(unscaled), (draws + 1) // 2))
        spread = self.scales[self._term_of, None] * linalg.solve_triangular(factor, half)
        self._mean = self._root @ unscaled
        spread = self._root @ spread + self._doubt[:, None] * generator.standard_normal(half.shape[1])
        self._draws = self._mean[:, None] + np.hstack([spread, -spread])[:, :draws]

    def of(self, rows: Mapping[str, np.ndarray], roles: Collection[str]) -> Normal:
        """What the terms with these roles add to the log odds of other rows."""
        design = self._matrix(*self._design(rows, roles))
        return Normal(design @ self._mean, (design @ self._draws).T)

    def mean(self, rows: Mapping[str, np.ndarray], roles: Collection[str]) -> np.ndarray:
        return self._matrix(*self._design(rows, roles)) @ self._mean

    def doubt(self, rows: Mapping[str, np.ndarray], roles: Collection[str]) -> np.ndarray:
        """How far `mean` would move if `left_out` were fitted; zero unless the data shows an effect of it."""
        return self._matrix(*self._design(rows, roles)) @ self._doubt

    def variance(self, role: str) -> float:
        return sum(scale**2 for term, scale in zip(self.terms, self.scales, strict=True) if term.role == role)

    def _design(self, rows: Mapping[str, np.ndarray], roles: Collection[str] | None = None) -> tuple[np.ndarray, ...]:
        columns, values = [np.zeros((len(rows["offset"]), 0), int)], [np.zeros((len(rows["offset"]), 0))]
        for term, start in zip(self.terms, self._starts, strict=False):
            if roles is None or term.role in roles:
                column, value = term.design(rows)
                columns.append(start + column)
                values.append(value)
        return np.hstack(columns), np.hstack(values)

    def _matrix(self, column: np.ndarray, value: np.ndarray) -> sparse.csr_array:
        count, width = value.shape
        parts = value.flatten(), column.flatten(), width * np.arange(count + 1)
        matrix = sparse.csr_array(parts, shape=(count, self._starts[-1]))
        matrix.eliminate_zeros()
        return matrix

    def _fit(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mode as `scale * standard normals`, the Cholesky factor of their precision, and each effect's doubt."""
        column, value = self._design(self.rows)
        design, root = self._matrix(column, value), self._root
        hits, trials, unscaled = self.rows["hits"], self.rows["trials"], np.zeros(root.shape[1])
        for turn in range(ROUNDS + 2):
            logit = self.rows["offset"] + design @ (root @ unscaled)
            chance = expit(logit)
            if turn == ROUNDS:
                hits, trials = np.array([hits, trials]) / _dispersion(hits, trials, chance, len(self._learnt))
            weight = trials * chance * (1 - chance)
            weighted = design.multiply(weight[:, None])
            curvature = root.T @ (root.T @ (design.T @ weighted).toarray()).T
            if 0 < turn <= ROUNDS:
                self._learn_scales(curvature, curvature @ unscaled + root.T @ (design.T @ (hits - trials * chance)))
            scale = self.scales[self._term_of]
            factor, inverse = _factored(curvature, scale)
            to_effects = root @ (scale[:, None] * inverse)
            if turn <= ROUNDS:
                unscaled += scale * step_to_mode(
                    column, value, (logit, hits, trials), to_effects, inverse, unscaled / scale
                )
        left_out = self.rows.get("left_out", np.zeros(len(hits)))
        shared = to_effects.T @ (weighted.T @ left_out)
        # A score test, and one Newton step, so that no second fit is needed.
        score, information = left_out @ (hits - trials * chance), weight @ left_out**2 - shared @ shared
        is_shown = score**2 > Z95**2 * information > 0
        return unscaled, factor, -to_effects @ shared * (score / information if is_shown else 0)

    @property
    def _learnt(self) -> np.ndarray:
        return np.flatnonzero([np.isfinite(term.trust) for term in self.terms])

    def _learn_scales(self, curvature: np.ndarray, pull: np.ndarray) -> None:
        learnt = self._learnt
        trust, usual = np.array([(self.terms[i].trust, self.terms[i].scale) for i in learnt]).reshape(-1, 2).T
        for _ in range(SCALE_STEPS):
            scale = self.scales[self._term_of]
            _, inverse = _factored(curvature, scale)
            effects = scale * (inverse @ (inverse.T @ (scale * pull)))
            size, seen = (np.bincount(self._term_of, x)[learnt] for x in (effects**2, 1 - (inverse**2).sum(axis=1)))
            before, self.scales[learnt] = self.scales[learnt], np.sqrt((size + trust * usual**2) / (seen + trust))
            if np.allclose(self.scales[learnt], before, rtol=SETTLED, atol=0):
                break


def _factored(curvature: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    factor = linalg.cholesky(scale[:, None] * curvature * scale + np.eye(len(scale)), check_finite=False)
    return factor, linalg.lapack.dtrtri(factor)[0]


def _dispersion(hits: np.ndarray, trials: np.ndarray, chance: np.ndarray, spent: int) -> float:
    """How many times wider than chance the counts scatter, where that is beyond doubt."""
    variance = trials * chance * (1 - chance)
    squares = (hits - trials * chance)[variance > 3] ** 2 / variance[variance > 3]
    if len(squares) < 20 + spent:
        return 1.0
    return max(1.0, float(squares.mean() - 2 * squares.std() / np.sqrt(len(squares))))
