"""From a history's counts to a lifecycle model."""

import datetime as dt
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from pricing.errors import Fault, InputError
from pricing.estimation import base, exposure, rates
from pricing.estimation.drawn import Drawn, asking
from pricing.estimation.findings import with_findings
from pricing.estimation.moves import Moves
from pricing.estimation.rates import Rates
from pricing.estimation.regression import Regression
from pricing.estimation.responses import MOVED, Responses
from pricing.history.counts import History
from pricing.market.lifecycle import Plan
from pricing.market.setting import Setting

DRAWS = 400
FLOWS = ("joined", "rejoined", "left", "switched")
EVIDENT = 3.2  # standard deviations, for the largest of a year's seasonal effects


def fit_history(
    history: History,
    market_size: float,
    seed: int = 0,
    draws: int = DRAWS,
    arm_shares: np.ndarray | None = None,
    is_dated: bool = True,
) -> "Fitted":
    exposure.never_subscribed(history, market_size)
    shares = np.ones(len(history.arms) - 1) if arm_shares is None else arm_shares
    moves = Moves(history, market_size, shares, draws, seed, is_dated)
    if not exposure.window(history) or not len(moves.subscribers["trials"]):
        message = f"shows no subscriber through a whole {history.period} and up to a bill, so no rate can be measured"
        raise InputError([Fault(("fit",), f"{message}; give a longer history, or a shorter `period`")])
    fitted = Fitted(moves, history)
    # Without its responses, a plan's rates are known only at the last price seen, which may not be today's.
    last = history.list_prices[exposure.window(history)[-1], 0]
    is_unseen = history.has_list_price & (abs(last / history.prices_today - 1) > MOVED)
    is_unseen &= [
        not (fitted.is_known(plan, "signups") and fitted.is_known(plan, "churn")) for plan in range(len(last))
    ]
    if is_unseen.any():
        return Fitted(
            replace(moves, history=replace(history, prices_today=np.where(is_unseen, last, history.prices_today))),
            history,
        )
    return fitted


class Fitted:
    def __init__(self, moves: Moves, history: History) -> None:
        self.moves, self.history = moves, history
        self.findings = [finding for plan in range(moves.count) for finding in Responses(moves, plan).all()]
        self.rates: dict[tuple[str, str], Rates] = {}  # by plan and move
        plans = {name: self._plan(plan) for plan, name in enumerate(self.history.plans)}
        self.data: dict[str, Any] = {"period": self.history.period}
        self.data |= {"start": self.start} if moves.is_dated else {}
        self.data |= {"currency": self.history.currency} if self.history.currency else {}
        self.data |= {"last_changed": dict(history.last_changed)} if history.last_changed else {}
        self.data |= {"market_size": float(moves.market_size)}
        self.data |= {"seasons": seasons} if (seasons := dict(self._seasons())) else {}
        self.data = with_findings(self.data | {"plans": plans}, self.findings)
        for name, plan in self.data["plans"].items():
            self.data["plans"][name] = {key: plan[key] for key in Plan.model_fields if key in plan}

    @property
    def start(self) -> dt.date:
        """Period 0 begins nearest to `as_of`; but where billing runs on first days alone, it is the one under way."""
        history, last = self.history, self.history.dates[-1]
        following = Setting(period=history.period, start=last).date(1) or last
        then, now = history.cells.where(history.cells.period == len(history.dates) - 1), history.today
        has_moved = any(
            then.households @ (then.age * side > 0) != now.households @ (now.age * side > 0) for side in (1, -1)
        )
        return following if has_moved and following - history.as_of <= history.as_of - last else last

    def flows(self) -> tuple[np.ndarray, np.ndarray]:
        """[periods - 1, FLOWS] as seen, and as today's rates would have given at each period's prices and season."""
        moves, found = self.moves, np.zeros((2, len(self.history.joins), len(FLOWS)))
        fits: list[tuple[str, Regression, Any]] = [
            ("signups", moves.joining, moves.joining.rows["group"]),
            ("churn", moves.leaving, 2),
        ]
        for name, fit, flow in fits + ([("", moves.switching, 3)] if moves.can_switch.any() else []):
            roles = ["level", "curve", "elasticity", "shock", "past"] + ["season"] * (
                name in self.data.get("seasons", ())
            )
            rows = fit.rows
            expected = rows["trials"] * expit(rows["offset"] + fit.mean(rows, roles) + fit.variance("noise") / 2)
            np.add.at(found[0], (rows["period"], flow), rows["hits"])
            np.add.at(found[1], (rows["period"], flow), expected)
        return found[0], found[1]

    def is_known(self, plan: int, response: str) -> bool:
        at = ("plans", self.history.plans[plan], *["elasticity"] * (response != "shock"), response)
        return any(finding.at == at and finding.is_known for finding in self.findings)

    def _plan(self, plan: int) -> dict[str, Any]:
        history = self.history
        written: dict[str, Any] = {"price": float(history.prices_today[plan].round(4))}
        written |= {"term": int(history.terms[plan])} if history.terms[plan] > 1 else {}
        if (measured := self.moves.history.prices_today[plan]) != history.prices_today[plan]:
            written["rates_at"] = float(measured)
        written |= self._joining(plan) | self._going(plan)
        if (
            history.has_list_price[plan]
            and np.isfinite(seen := history.list_prices[exposure.window(history), :, plan]).any()
        ):
            written["prices_seen"] = sorted({float(np.nanmin(seen)), float(np.nanmax(seen))})
        return written | base.subscribers(history, plan) | self._returning(plan) | base.lapsed(history, plan)

    def _joining(self, plan: int) -> dict[str, Any]:
        moves = self.moves
        if not (moves.is_dated and moves.can_join[-1, plan]):
            return {"new_signups": 0}
        found = rates.joining(moves, moves.count, plan, self.is_known(plan, "signups"))
        self.rates[self.history.plans[plan], "signups"] = found
        pool = exposure.never_subscribed(self.history, moves.market_size)
        room = rates.MOST_GOING / moves.count
        signups = Drawn(pool * min(found.centre[0], room), pool * np.minimum(found.draws[:, 0], room))
        # A history counts people when they first pay, which matters if a trial is added to the model.
        return {"new_signups": signups, "signups_count": "paying"}

    def _going(self, plan: int) -> dict[str, Any]:
        moves, names = self.moves, self.history.plans
        churn = rates.leaving(moves, plan, self.is_known(plan, "churn"), self.is_known(plan, "shock"))
        targets = np.flatnonzero(moves.can_switch[plan]).tolist()
        switches = [rates.switching(moves, plan, to, churn.ages, self.is_known(plan, "switch")) for to in targets]
        churn, *switches = rates.leaving_room([churn, *switches])
        by_name = {names[to]: found for to, found in zip(targets, switches, strict=True)}
        self.rates[names[plan], "churn"] = churn
        self.rates |= {(names[plan], f"switch to {to}"): found for to, found in by_name.items()}
        return {"churn": churn.written()} | (
            {"switch": {to: x.written() for to, x in by_name.items()}} if by_name else {}
        )

    def _returning(self, plan: int) -> dict[str, Any]:
        moves, names = self.moves, self.history.plans
        targets = np.flatnonzero(moves.can_join[plan]).tolist() if moves.is_dated else []
        if not targets or not moves.joining.rows["back"].any():
            return {"rejoin": 0}
        parts = rates.leaving_room([rates.joining(moves, plan, to, self.is_known(to, "signups")) for to in targets])
        whole = self.rates[names[plan], "rejoin"] = rates.total(parts)
        shares = {
            names[to]: np.floor(1e4 * x.centre[0] / whole.centre[0]) / 1e4 for to, x in zip(targets, parts, strict=True)
        }
        others = {name: float(share) for name, share in shares.items() if name != names[plan]}
        return {"rejoin": whole.written()} | ({"rejoin_to": others} if others else {})

    def _seasons(self) -> Iterator[tuple[str, list[float]]]:
        """Those beyond doubt. Fainter ones still widen the intervals of the price responses."""
        year = self.moves.year
        fits: dict[str, Regression] = (
            {"signups": self.moves.joining, "churn": self.moves.leaving} if self.moves.is_dated else {}
        )
        for name, fit in fits.items():
            found = fit.of(asking(year, gain=1, season=np.arange(year) * min(year, 12) // year), ("season",))
            if (abs(found.mean) > EVIDENT * found.sd).any():
                yield name, np.exp(found.mean).round(3).tolist()
