"""Small markets. Most share a shape, because each new shape has to be compiled."""

import numpy as np


def two_states(shock=3.0, join=-1.5, leave=0.8):
    return {
        "prices": {"basic": 10.0},
        "states": {"away": {"households": 900}, "member": {"households": 100, "pays": "basic", "cost": 2.0}},
        "moves": [
            {"from": "away", "to": "member", "rate": 0.02, "elasticity": {"basic": join}},
            {"from": "away", "to": "away"},
            {"from": "member", "to": "away", "rate": 0.05, "elasticity": {"basic": leave}, "shock": {"basic": shock}},
            {"from": "member", "to": "member"},
        ],
    }


def two_plans(seed):
    """Five states with random rates: away, and new and settled subscribers of each plan."""
    rng = np.random.default_rng(seed)
    states = {"away": {"households": rng.uniform(2000, 9000)}}
    moves = [{"from": "away", "to": "away"}]
    for plan, other in (("low", "high"), ("high", "low")):
        joining = {plan: -rng.uniform(0.3, 2.5), other: rng.uniform(0.05, 0.4)}
        moves.append({"from": "away", "to": f"{plan}_new", "rate": rng.uniform(0.005, 0.04), "elasticity": joining})
        for age, churn in (("new", rng.uniform(0.1, 0.3)), ("old", rng.uniform(0.02, 0.1))):
            state = f"{plan}_{age}"
            states[state] = {"households": rng.uniform(100, 900), "pays": plan, "cost": rng.uniform(0, 3)}
            response = {"elasticity": {plan: rng.uniform(0.1, 1.5)}, "shock": {plan: rng.uniform(0.1, 3)}}
            moves += [
                {"from": state, "to": "away", "rate": churn, **response},
                {"from": state, "to": f"{other}_old", "rate": 0.01, "elasticity": {plan: 1.5, other: -1.5}},
                {"from": state, "to": f"{plan}_old"},
            ]
    return {"prices": {"low": 10.0, "high": 12.0}, "states": states, "moves": moves}


def dashboard(**plan):
    """A one-plan lifecycle model with flat churn."""
    basic = {"price": 10, "subscribers": 1000, "signups": 90, "churn": 0.1, "shock": 2}
    return {"market_size": 10000, "plans": {"basic": basic | {"elasticity": {"signups": -1, "churn": 0.5}} | plan}}


def config(model, prices, discount=0.95, **rules):
    return {
        "model": model,
        "discount": discount,
        "optimize": {"prices": prices, "rules": rules, "check_longer_plan": False},
    }


def rows_of(frame):
    return frame.drop(columns="period").to_numpy()
