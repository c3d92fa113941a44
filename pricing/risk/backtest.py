"""How the scores would have done at past cut-offs, each with a model learnt from what was known then."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pricing.risk.config import BANDS, ChurnConfig
from pricing.risk.features import NEVER, Sample, on_day
from pricing.risk.findings import EVERYONE, REPEATED, Row, iso
from pricing.risk.model import LEAST_HISTORY, Model, learn
from pricing.risk.paper import printed_score
from pricing.risk.scores import band_of, between_edges, usual_in_horizon, whole_days
from pricing.tables.frames import Columns, take


def auc(gone: np.ndarray, score: np.ndarray) -> float | None:
    """The chance that one who ordered nothing scored above one who ordered, ties counting half."""
    stayed = np.sort(score[~gone])
    below = np.searchsorted(stayed, score[gone], "left") + np.searchsorted(stayed, score[gone], "right")
    return float(below.mean() / 2 / len(stayed)) if len(stayed) and len(below) else None


def cut_offs(sample: Sample, model: Model, wanted: int) -> list[int]:
    """A horizon apart, back from the last order, while half a horizon of history comes before."""
    seen = sample.last_order(model.as_of)
    earliest = sample.opening(seen) + max(LEAST_HISTORY, model.horizon_days / 2)
    days = (seen - n * model.horizon_days for n in range(wanted, 0, -1))
    return [day for day in days if day > earliest]


def _by_recency(sample: Sample, cut: int, horizon: int, silence: np.ndarray) -> np.ndarray | None:
    """Recency as a chance: the share who ordered nothing at a like silence, one horizon before the cut-off."""
    before = sample.at(cut - horizon)
    if not len(before["day"]):
        return None
    edges = np.unique(np.quantile(before["silence"], np.arange(0.1, 1, 0.1), method="lower"))
    group, gone = np.searchsorted(edges, before["silence"]), before["next"] > cut
    total, size = (np.bincount(group, weights, len(edges) + 1) for weights in (gone, None))
    return ((total + gone.mean()) / (size + 1))[np.searchsorted(edges, silence)]


@dataclass(frozen=True)
class Backtest:
    sample: Sample
    model: Model
    rows: Columns
    chances: dict[str, np.ndarray]  # of no order in the horizon
    own: Columns  # lapse and lapse_days

    @classmethod
    def at(cls, sample: Sample, cut: int, horizon: int) -> "Backtest":
        model, rows = learn(sample, cut, horizon), sample.at(cut)
        found = model.predict(rows, ("risk", "stopped", "lapse", "lapse_days"))
        own = {name: found.pop(name) for name in ("lapse", "lapse_days")}
        chances = found | {"paper_formula": printed_score(rows)[0]}
        if (recency := _by_recency(sample, cut, horizon, rows["silence"])) is not None:
            chances["recency"] = recency
        return cls(sample, model, rows, chances, own)

    @property
    def gone(self) -> np.ndarray:
        return self.rows["next"] > self.model.as_of + self.model.horizon_days

    def accuracy(self) -> Iterator[Row]:
        """The printed score needs two orders, so it is compared only among those who have them."""
        repeated = self.rows["orders"] > 1
        groups = ((EVERYONE, repeated | True, ()), (REPEATED, repeated, ("paper_formula",)))
        for among, chosen, more in groups:
            gone = self.gone[chosen]
            for name in ("risk", *more, "recency") if len(gone) else ():
                chance = self.chances.get(name)
                yield {
                    "cut_off": iso(self.model.as_of),
                    "among": among,
                    "score": name,
                    "customers": len(gone),
                    "no_order": gone.mean(),
                    "auc": auc(gone, (self.rows["silence"] if name == "recency" else self.chances[name])[chosen]),
                    "brier": None if chance is None else np.mean((chance[chosen] - gone) ** 2),
                }

    def calibration(self, config: ChurnConfig) -> Iterator[Row]:
        for name, chance in self.chances.items():
            band = np.where(np.isnan(chance), -1, between_edges(chance, config.bands))
            for i in np.unique(band[band >= 0]):
                yield {
                    "cut_off": iso(self.model.as_of),
                    "score": name,
                    "band": BANDS[i],
                    "customers": (band == i).sum(),
                    "predicted": chance[band == i].mean(),
                    "no_order": self.gone[band == i].mean(),
                }

    def bands(self, last_day: int, config: ChurnConfig, has_money: bool) -> Iterator[Row]:
        """What became of each band's customers, against what was said of them.

        `lapse` is judged among those whose own window had ended by `last_day`, which does not depend on what they did.
        `revenue_lost` is how far the band's spending in the horizon fell short of its usual pace.
        """
        rows, cut, lapse = self.rows, self.model.as_of, self.own["lapse"]
        band, window_end = band_of(self.own, rows["silence"], config.bands), cut + self.own["lapse_days"]
        lapsed = rows["next"] > window_end
        before, after = (self.sample.net_spend(rows["buyer"], day) for day in (cut, cut + self.model.horizon_days))
        usual = usual_in_horizon(before, rows, self.model)
        for i in np.unique(band):
            members = band == i
            judged = members & (window_end <= last_day)
            row = {
                "cut_off": iso(cut),
                "band": BANDS[i],
                "customers": members.sum(),
                "risk": self.chances["risk"][members].mean(),
                "no_order": self.gone[members].mean(),
                "windows_ended": judged.sum(),
                "lapse": lapse[judged].mean() if judged.any() else None,
                "lapsed": lapsed[judged].mean() if judged.any() else None,
            }
            if has_money:
                row["revenue_at_risk"] = round((lapse * usual)[members].sum(), 2)
                row["revenue_lost"] = round((usual - (after - before))[members].sum(), 2)
            yield row

    def dates(self, as_of: int, fixed_delay: int | None) -> Iterator[Row]:
        """Dates named on the day of each order in the horizon, against the day on which the next one came."""
        states, cut = self.sample.states, self.model.as_of
        gaps = states["next"] - states["day"]
        chosen = (states["day"] > cut) & (states["day"] <= cut + self.model.horizon_days) & (states["next"] < NEVER)
        known = gaps[states["next"] <= cut]
        if not chosen.any() or not (fixed_delay or len(known)):
            return
        rows, delay = take(states, chosen), fixed_delay or round(float(np.median(known)))
        ours = whole_days(self.model.predict(on_day(rows, rows["day"]), ("next_gap",))["next_gap"])
        for method, gap in (("next_order", ours), ("fixed delay", np.full(len(ours), delay))):
            # Only orders that had come by `as_of` can be seen, so neither is charged for days beyond it.
            miss = np.abs(np.minimum(gap, as_of - rows["day"]) - gaps[chosen])
            yield {
                "cut_off": iso(cut),
                "method": method,
                "orders": len(miss),
                "mean_delay_days": gap.mean(),
                "mae_days": miss.mean(),
                "within_a_week": (miss <= 7).mean(),
            }
