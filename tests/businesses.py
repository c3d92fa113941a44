"""Random small businesses that use every part of the model between them, each with a config that runs every section."""

import datetime as dt
from dataclasses import dataclass

import numpy as np

from tests.billing import saved

FEATURES = [
    *("notice", "delay", "never", "legacy", "intro", "winback", "retention", "trial", "term", "seasons", "growth"),
    *("shrinking", "inflation", "segments", "two plans", "rejoin", "share paid", "defaults", "floor", "range"),
]
FORMS = ["lifecycle", "fitted", "lifecycle", "lifecycle", "general", "lifecycle", "fitted", "lifecycle"]
YEAR = {"month": 12, "quarter": 4, "year": 1}
AS_OF = dt.date(2026, 12, 31)


@dataclass
class Business:
    config: dict
    market_size: float
    subscribers: float


def business(seed, spread, folder):
    """The same seed gives the same central values, whatever the `spread` of their ranges."""
    return Maker(seed, spread, folder).business()


class Maker:
    def __init__(self, seed, spread, folder):
        self.rng, self.spread, self.folder = np.random.default_rng(seed), spread, folder
        self.form = FORMS[seed % len(FORMS)]
        # Every five lifecycle models in a row have each feature between them, and others come by chance.
        turn = sum(FORMS[earlier % len(FORMS)] == "lifecycle" for earlier in range(seed))
        self.has = {name for i, name in enumerate(FEATURES) if i % 5 == turn % 5 or self.rng.random() < 0.15}
        self.period = "month" if self.form == "fitted" else str(self.rng.choice(list(YEAR), p=[0.4, 0.4, 0.2]))
        self.is_dated = "seasons" in self.has or seed % 3 > 0

    def number(self, low, high):
        """A number, which is written as a range more often than not."""
        centre = round(self.rng.uniform(low, high), 3)
        width = self.spread * abs(centre)
        forms = [
            centre,
            {"low": centre - width, "high": centre + width},
            {"low": centre - width, "likely": centre, "high": centre + 2 * width},
            {"mean": centre, "sd": width / 2},
            {"median": centre, "sigma": self.spread / 2},
            {"draws": [centre - width, centre, centre + width]},
        ]
        return forms[self.rng.integers(len(forms))]

    def responses(self):
        elasticity = {"signups": self.number(-0.8, -0.1), "churn": self.number(0.05, 0.5)}
        return {"elasticity": elasticity, "shock": self.number(0.2, 2)}

    def levers(self, price):
        """Those of a plan that a history does not show."""

        def offer(**keys):
            return {"price": 0.8 * price, "bills": 2, "elasticity": self.number(-1, -0.2), **keys}

        conversion = {"elasticity": self.number(-0.4, -0.1)} if self.rng.random() < 0.5 else {}
        levers = {
            "intro": offer(),
            "winback": offer(after=2),
            "retention": offer(accepted=self.number(0.1, 0.3)),
            "trial": {"periods": int(self.rng.integers(1, 3)), "conversion": self.number(0.2, 0.7), **conversion},
        }
        costs = {"cost": self.number(0.5, 2), "fee": self.number(0.01, 0.1)}
        return {name: lever for name, lever in levers.items() if name in self.has} | costs

    def surroundings(self):
        """The keys at the top of a lifecycle model."""
        year, figures = YEAR[self.period], str(self.rng.choice(["real", "nominal"]))
        seasons = {kind: self.rng.uniform(0.8, 1.2, year).round(2).tolist() for kind in ("signups", "churn")}
        options = {
            "notice": {"notice": 1},
            "delay": {"rises_reach_subscribers": 2},
            "never": {"rises_reach_subscribers": "never"},
            "seasons": {"seasons": seasons},
            "shrinking": {"growth": {"per_year": -0.03}},
            "growth": {"growth": {"per_year": 0.05}},
            "inflation": {"inflation": {"willingness": 0.02, "costs": 0.03, "periods": 8, "figures": figures}},
            "segments": {"segments": {"a": {"share": 0.7}, "b": {"share": 0.3, "sensitivity": self.number(1, 1.5)}}},
        }
        return {key: value for name, keys in options.items() if name in self.has for key, value in keys.items()}

    def setting(self):
        return {"period": self.period} | ({"start": "2027-04", "currency": "INR"} if self.is_dated else {})

    def plan(self, price, other):
        churn = {1: self.number(0.1, 0.2), 3: self.number(0.04, 0.08)}
        plan = {"price": price, "subscribers": 200_000, "signups": self.number(15_000, 25_000), "churn": churn}
        unknown = {"elasticity": {"signups": "unknown", "churn": "unknown"}, "shock": "unknown"}
        options = {
            "legacy": {"legacy": [{"price": 0.7 * price, "subscribers": 30_000, "bills": 2}]},
            "rejoin": {"rejoin": [self.number(0.01, 0.03), 0.005], "lapsed": 150_000},
            "share paid": {"share_paid": {1: 0.8, 3: 1}},
            "two plans": {"switch": {other: self.number(0.005, 0.02)}, "cross_elasticity": {other: {"signups": 0.1}}},
            "defaults": unknown,
        }
        plan |= self.responses() | (self.levers(price) if other == "plus" else {})
        return plan | {key: value for name, keys in options.items() if name in self.has for key, value in keys.items()}

    def lifecycle(self):
        plans = {"basic": self.plan(10, "plus")}
        plans |= {"plus": self.plan(20, "basic")} if "two plans" in self.has else {}
        if "term" in self.has:
            plans[list(plans)[-1]]["term"] = 3
        model = self.setting() | self.surroundings() | {"market_size": 3_000_000, "plans": plans}
        model |= {"defaults": self.responses()} if "defaults" in self.has else {}
        return {"model": model}, 3_000_000, 200_000 * len(plans)

    def general(self):
        self.has -= {"intro", "two plans"}
        leaving = {"elasticity": {"basic": self.number(0.05, 0.5)}, "shock": {"basic": self.number(0.2, 2)}}
        joining = {"elasticity": {"basic": self.number(-0.8, -0.1)}}
        states = {
            "away": {"households": 2_780_000},
            "trial": {"households": 20_000, "cost": self.number(0.5, 2)},
            "member": {"households": 200_000, "pays": "basic", "fee": self.number(0.01, 0.1)},
        }
        moves = [
            {"from": "away", "to": "trial", "rate": self.number(0.005, 0.01), **joining},
            {"from": "trial", "to": "member", "rate": self.number(0.3, 0.7)},
            {"from": "member", "to": "away", "rate": self.number(0.04, 0.08), **leaving},
            *({"from": name, "to": "member" if name == "member" else "away"} for name in states),
        ]
        model = self.setting() | {"notice": int("notice" in self.has), "prices": {"basic": 10}}
        return {"model": model | {"states": states, "moves": moves}}, 3_000_000, 200_000

    def fitted(self):
        """A business that has never changed its price, so that every response is assumed."""
        self.has -= {"two plans"}
        starts = np.datetime64("2024-01-01") + self.rng.integers(1096, size=3000)
        ends = starts + 30 * self.rng.geometric(0.06, len(starts))
        rows = [
            (customer, "basic", start, end if end <= AS_OF else "", 10)
            for customer, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True))
        ]
        assume = self.surroundings() | {"defaults": self.responses() | self.levers(10)}
        fit = {"subscriptions": saved(self.folder / "history.csv", rows), "as_of": AS_OF, "market_size": 40_000}
        return {"fit": fit | {"assume": assume, "backtest_periods": 0}}, 40_000, sum(row[3] == "" for row in rows)

    def sections(self):
        is_range = "range" in self.has and "never" not in self.has
        prices = {"basic": {"min": 9, "max": 13} if is_range else {"choices": [9, 10, 11, 13]}}
        prices |= {"plus": {"choices": [20, 22]}} if "two plans" in self.has else {}
        prices |= {"basic_intro": {"choices": [6, 8]}} if "intro" in self.has else {}
        rules = {"min_gap": 3, "plan_periods": 5, "max_increase": 0.2}
        rules |= {"min_subscribers": "50%", "floor_periods": 4} if "floor" in self.has else {}
        return {
            "discount_rate_per_year": self.number(0.1, 0.2),
            "optimize": {"prices": prices, "rules": rules, "check_longer_plan": False},
            "compare": {"schedules": {"mine": {"changes": {2: {"basic": 12}}}}, "rule_costs": False},
            "uncertainty": {"draws": 24, "scale": {"*elasticity*": {"low": 1 - self.spread, "high": 1 + self.spread}}},
            "export": {},
            "ltv": {"schedule": "mine", "draws": 24},
            "forecast": {"schedule": "mine", "periods": 12, "draws": 40},
            "counterfactual": {"schedule": "mine", "against": {"schedule": "optimum"}, "periods": 12, "draws": 24},
        }

    def business(self):
        source, market_size, subscribers = getattr(self, self.form)()
        return Business(source | self.sections(), market_size, subscribers)
