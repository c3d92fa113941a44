"""Price responses from what is remembered of the last rise.

Each draw takes one version of the remembered figures and finds the responses with which the model would have given
them. So a fall in churn that comes only from having fewer newcomers is not mistaken for a response.
"""

from typing import Any

import numpy as np

from pricing.errors import Location
from pricing.estimation.config import LastRise
from pricing.estimation.drawn import Drawn
from pricing.estimation.findings import NEEDED, Finding
from pricing.estimation.written import WrittenModel
from pricing.inputs.estimates import Estimate
from pricing.market.model import Market
from pricing.market.path import walk

REMEMBERED = "from the last rise, as remembered"
SIGNS = np.array([-1, 1, 1])
CANDIDATES = 600
ROUNDS = 6
CLOSE = 0.002  # in the log of a remembered ratio
LEAST_PLAUSIBLE = 0.2  # of the candidates


def recalled(data: dict[str, Any], rise: LastRise, draws: int, seed: int) -> list[Finding]:
    """Findings under `defaults`, which so fill in only what no plan has measured."""
    generator, market = np.random.default_rng([seed, 3]), _without_responses(data)

    def figure(given: Estimate) -> np.ndarray:
        if given.spread:
            return np.maximum(given.quantiles(generator.random(CANDIDATES)), 1e-12)
        return given * np.exp(rise.doubt * generator.standard_normal(CANDIDATES))

    churn, joins = (
        {when: np.log(figure(x)) for when, x in part if x is not None} for part in (rise.churn, rise.signups)
    )
    # Sign-ups respond at once and for good, so either later figure may be the one to trust.
    early = generator.random(CANDIDATES) * ("during" in joins)
    joined = early * joins.get("during", 0) + (1 - early) * joins["after"] - joins["before"]
    wanted = np.array([joined, churn["after"] - churn["before"], churn["during"] - churn["before"]])

    responses, lasting = np.zeros((3, CANDIDATES)), rise.size / (1 + rise.size)
    slopes = np.array([[lasting, 0, 0], [0, lasting, 0], [0, lasting, rise.size / rise.during_periods]])
    slopes, missed = np.tile(slopes, (CANDIDATES, 1, 1)), wanted - _ratios(market, rise, responses, early)
    for _ in range(ROUNDS):
        change = np.linalg.solve(slopes, missed.T[..., None])
        responses = (responses + change[..., 0].T).clip(-200, 200)
        missed = wanted - _ratios(market, rise, responses, early)
        slopes -= missed.T[..., None] * change.mT / (change.mT @ change + 1e-18)  # Broyden's update
    return _spread(responses[:, abs(missed).max(axis=0) < CLOSE], draws, generator)


def _spread(responses: np.ndarray, draws: int, generator: np.random.Generator) -> list[Finding]:
    is_usual = responses * SIGNS[:, None] >= 0
    is_told = is_usual.sum(axis=1) >= LEAST_PLAUSIBLE * CANDIDATES
    kept = np.flatnonzero(is_usual[is_told].all(axis=0))
    chosen = responses[:, np.resize(generator.permutation(kept), draws)] if len(kept) else np.zeros((3, draws))
    contrary = "the remembered figures point the wrong way, so something else changed at the time"
    return [
        Finding(("defaults", *keys), REMEMBERED, Drawn(float(found.mean()), found))
        if told and len(kept)
        else Finding(("defaults", *keys), contrary)
        for keys, found, told in zip(NEEDED, chosen, is_told, strict=True)
    ]


def _without_responses(data: dict[str, Any]) -> Market:
    """The model with one placeholder for each response, shared by all plans, and no seasons."""

    def bare(plan: Any) -> Any:
        if not isinstance(plan, dict):
            return plan
        switch = (
            {k: v for k, v in plan["elasticity"].items() if k == "switch"}
            if isinstance(plan.get("elasticity"), dict)
            else {}
        )
        return {k: v for k, v in plan.items() if k not in ("shock", "cross_elasticity")} | {"elasticity": switch}

    defaults, plans = bare(data.get("defaults") or {}), data["plans"]
    if isinstance(defaults, dict):
        defaults |= {"elasticity": defaults["elasticity"] | {"signups": -1, "churn": 1}, "shock": 1}
    plans = {name: bare(plan) for name, plan in plans.items()} if isinstance(plans, dict) else plans
    return WrittenModel(data | {"plans": plans, "defaults": defaults, "seasons": None}, []).market


def _ratios(market: Market, rise: LastRise, responses: np.ndarray, early: np.ndarray) -> np.ndarray:
    """The log effect of the rise on sign-ups, on churn after it and on churn during it."""

    def number(at: Location, stated: Estimate) -> Any:
        return responses[NEEDED.index(at[1:])] if at[0] == "defaults" and at[1:] in NEEDED else float(stated)

    chain, old = market.varied(number, 0.0, CANDIDATES), market.today / (1 + rise.size)
    arrives, paying = chain.subscriber[chain.dest], chain.subscriber

    def rates(prices: np.ndarray) -> np.ndarray:
        """[joins or churn, period, draw]."""
        found = []
        for n, p in walk(market, chain, np.tile(prices, (rise.during_periods + rise.after_periods, 1)), old):
            on = (p * arrives).sum(axis=0)
            joins, left, members = (
                x.reshape(CANDIDATES, -1).sum(axis=1)
                for x in (n * (1 - paying) * on, n * paying * (1 - on), n * paying)
            )
            found.append([joins, left / np.maximum(members, 1e-12)])
        return np.maximum(found, 1e-12).swapaxes(0, 1)

    ratio = rates(market.today) / rates(old)
    during, after = np.log(ratio[:, : rise.during_periods].mean(axis=1)), np.log(ratio[:, -1])
    return np.array([early * during[0] + (1 - early) * after[0], after[1], during[1]])
