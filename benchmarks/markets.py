"""Seeded random markets of any size, in the lifecycle form."""

import numpy as np

PLANS = ["basic", "standard", "premium", "family", "student", "team", "pro", "max"]


def random_market(seed, plans=2, tenure=24, away=12, segments=1, shocks=False):
    rng = np.random.default_rng(seed)
    names = PLANS[:plans]
    size = 1_000_000

    def plan(index, name):
        others = [other for other in names if other != name]
        churn, response = rng.uniform(0.015, 0.04), rng.uniform(0.4, 1.2)
        spec = {
            "price": 7.99 + 4 * index,
            "subscribers": size * rng.uniform(0.15, 0.3) / plans,
            "lapsed": size * 0.15 / plans,
            "signups": size * rng.uniform(0.012, 0.02) / plans,
            "churn": {1: churn * rng.uniform(3, 5), max(tenure // 4, 2): churn * 1.7, tenure: churn},
            "rejoin": {1: rng.uniform(0.04, 0.08), max(away // 3, 2): 0.03, away: 0.008},
            "elasticity": {
                "signups": -rng.uniform(0.4, 1.8),
                "churn": {1: response * 1.4, tenure: response},
                "switch": 1.5,
            },
            "cross_elasticity": {other: {"signups": rng.uniform(0.05, 0.4) / plans} for other in others},
            "switch": dict.fromkeys(names[max(index - 1, 0) : index] + names[index + 1 : index + 2], 0.004),
            "cost": rng.uniform(0, 2),
        }
        return spec | ({"shock": rng.uniform(1, 3)} if shocks else {})

    market = {"market_size": size, "plans": {name: plan(index, name) for index, name in enumerate(names)}}
    if segments > 1:
        market["segments"] = {
            f"s{index}": {"share": 1 / segments, "sensitivity": rng.uniform(0.6, 1.4)} for index in range(segments)
        }
    return market


def free_config(market, discount=0.99):
    ranges = {name: {"min": 0.6 * plan["price"], "max": 1.6 * plan["price"]} for name, plan in market["plans"].items()}
    return {"model": market, "discount": discount, "optimize": {"prices": ranges}}


def ruled_config(market, discount=0.99, min_gap=12, plan_periods=60):
    menus = {
        name: {"choices": [round(plan["price"] + step, 2) for step in range(-3, 9)]}
        for name, plan in market["plans"].items()
    }
    rules = {"max_increase": 0.2, "max_decrease": 0.2, "min_gap": min_gap, "plan_periods": plan_periods}
    rules["ladder"] = list(menus)
    return {"model": market, "discount": discount, "optimize": {"prices": menus, "rules": rules}}
