"""Today's rates, read from the regressions, each with Dirichlet uncertainty."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import betaincinv, expit, logit, ndtr

from pricing.estimation.drawn import Drawn, as_curve, asking, turning_points
from pricing.estimation.findings import pooled
from pricing.estimation.moves import AGES, Moves
from pricing.estimation.regression import Z90, Normal, Regression
from pricing.estimation.terms import Rows
from pricing.tables.frames import take

CLOSE_ENOUGH = 0.01  # a point within this share of the line between its neighbours is not written
MOST_GOING = 0.97
LEAST = 1e-7


class Rates(NamedTuple):
    ages: np.ndarray
    centre: np.ndarray
    draws: np.ndarray  # [draws, ages]
    concentration: np.ndarray  # as many households as would give this certainty

    def part(self, which: Any) -> "Rates":
        return Rates(self.ages[which], self.centre[which], self.draws[:, which], self.concentration[which])

    def written(self) -> Drawn | dict[int, Drawn]:
        """With the points left out that a straight line gives, near enough; a flat curve is one number."""
        sd = self.draws.std(axis=0) + 1e-12
        allowed, flat = np.maximum(CLOSE_ENOUGH * self.centre, sd / 2), pooled(self.centre, self.draws, sd**-2.0)
        if (abs(self.centre - flat.centre) < np.maximum(allowed, sd)).all():
            return flat
        return as_curve(*self.part(turning_points(self.ages, self.centre, allowed))[:3])


def _dirichlet(ages: np.ndarray, odds: Normal) -> Rates:
    """Each rate's share of a Dirichlet with the posterior's mean and width. Neighbours still move together."""
    centre, sd = expit(odds.mean).clip(LEAST, 1 - LEAST), np.maximum(odds.sd, 1e-6)
    concentration = 1 / (sd**2 * centre * (1 - centre))
    levels = ndtr((odds.draws - odds.mean) / sd)
    draws = betaincinv(concentration * centre, concentration * (1 - centre), levels)
    return Rates(ages, centre, np.maximum(draws, LEAST), concentration)


def _share(rows: Rows, column: str, ages: np.ndarray) -> np.ndarray:
    """A column's mean among the households of each age."""
    place = np.searchsorted(ages, rows["age"], "right") - 1
    total, trials = (np.bincount(place, x, len(ages)) for x in (rows[column] * rows["trials"], rows["trials"]))
    return np.interp(ages, ages[trials > 0], (total / np.maximum(trials, 1e-12))[trials > 0]) if trials.any() else total


def _today(fit: Regression, rows: Rows, ages: np.ndarray, is_priced: bool, **columns: Any) -> Rates:
    """Where the response to price is not known, at the prices of the last periods seen."""
    like = fit.rows["offset"][fit.rows["group"] == columns["group"]]
    if not is_priced and len(rows["trials"]):
        recent = rows["trials"] * (rows["period"] >= rows["period"].max() - 2)
        prices = [name for name in rows if name.startswith(("own", "rival", "gap"))]
        columns |= {name: np.average(rows[name], weights=recent) for name in prices}
    at = asking(len(ages), age=ages, log_age=np.log(ages), first=ages == 1, **columns)
    odds = fit.of(at, ("level", "curve", "elasticity", "shock"))
    shift = (like[0] if len(like) else logit(0.3)) + fit.variance("noise") / 2
    # Sorting out the loyal can make a rate fall as fast as 1 / age, so past the data it falls no faster.
    seen = fit.rows["age"][fit.rows["group"] == columns["group"]].max(initial=1)
    floor = np.interp(seen, ages, odds.mean) - np.log(ages / seen)
    shift += np.maximum(floor - odds.mean, 0) * (ages > seen)
    return _dirichlet(ages, Normal(odds.mean + shift, odds.draws + shift))


def _reach(fit: Regression, rows: Rows, ages: np.ndarray, **columns: Any) -> np.ndarray:
    """The ages that the data covers, and those beyond if the rate is then still clearly falling."""
    seen = min(int(np.searchsorted(ages, rows["age"].max(initial=1) - 0.5)), len(ages) - 1)
    ends = fit.of(asking(2, log_age=np.log([max(ages[seen] / 1.5, 1), ages[seen]]), **columns), ("curve",))
    change = ends.combined(np.array([[-1.0], [1.0]]))
    return ages if change.mean[0] < -Z90 * change.sd[0] else ages[: seen + 1]


def _opening(moves: Moves, plan: int, ages: np.ndarray) -> np.ndarray:
    """The share, of those with each tenure or more, who were there from the start: the longest tenures are theirs."""
    today = moves.history.today
    cells = today.where((today.plan == plan) & (today.age > 0))
    terms = (cells.age - 1) // moves.history.terms[plan] + 1
    knot = AGES[np.searchsorted(AGES, terms.max(initial=1), "right") - 1]
    oldest = cells.where(terms >= knot)
    return (ages >= knot) * (oldest.households @ oldest.is_opening) / max(oldest.households.sum(), 1)


def leaving(moves: Moves, plan: int, is_priced: bool, is_shock_known: bool) -> Rates:
    fit, columns = moves.leaving, {"plan": plan, "group": moves.term_group[plan]}
    rows, ages = take(fit.rows, fit.rows["plan"] == plan), moves.ages(fit.rows)
    peers = take(fit.rows, fit.rows["group"] == columns["group"])
    ages = _reach(fit, peers, ages[(ages - 1) * moves.history.terms[plan] < moves.longest], **columns)
    mix = {"off_list": _share(rows, "off_list", ages), "opening": _opening(moves, plan, ages)}
    if not is_shock_known and len(rows["rise"]):  # then the rate is as it was amid the rises seen
        mix["rise"] = np.average(rows["rise"], weights=rows["trials"])
    return _today(fit, rows, ages, is_priced, **columns, **mix)


def switching(moves: Moves, plan: int, to: int, ages: np.ndarray, is_priced: bool) -> Rates:
    fit, pair = moves.switching, plan * moves.count + to
    rows = take(fit.rows, fit.rows["pair"] == pair)
    columns = {"plan": plan, "pair": pair, "group": moves.term_group[plan], "opening": _opening(moves, plan, ages)}
    return _today(fit, rows, ages, is_priced, **columns)


def joining(moves: Moves, source: int, to: int, is_priced: bool) -> Rates:
    """By periods away. A `source` past the last plan stands for those who never subscribed."""
    fit, pair, is_back = moves.joining, source * moves.count + to, int(source < moves.count)
    columns = {"plan": source, "to": to, "pair": pair, "group": is_back, "back": is_back}
    lapsed = take(fit.rows, fit.rows["back"] > 0)
    ages = _reach(fit, lapsed, moves.ages(fit.rows), plan=source, back=1) if is_back else AGES[:1]
    return _today(fit, take(fit.rows, fit.rows["pair"] == pair), ages, is_priced, **columns)


def total(parts: list[Rates]) -> Rates:
    centre, draws = np.sum([x.centre for x in parts], axis=0), np.sum([x.draws for x in parts], axis=0)
    return Rates(parts[0].ages, centre, draws, abs(centre * (1 - centre)) / np.maximum(draws.var(axis=0), 1e-30))


def leaving_room(parts: list[Rates]) -> list[Rates]:
    """Moves out of one state, scaled down in any draw where thin data would have them sum past one."""
    worst = sum(np.vstack([x.centre, x.draws]).max(axis=1, keepdims=True) for x in parts)
    if (room := MOST_GOING / np.maximum(worst, MOST_GOING)).min() == 1:
        return parts
    return [x._replace(centre=(x.draws * room[1:]).mean(axis=0), draws=x.draws * room[1:]) for x in parts]
