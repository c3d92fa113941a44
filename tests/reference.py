"""The model's meaning written out directly, with dense matrices. It shares no code with the product."""

import itertools

import numpy as np


class Reference:
    def __init__(self, model, discount):
        self.model, self.discount = model, discount
        self.prices, self.states = list(model["prices"]), list(model["states"])
        self.today = np.array(list(model["prices"].values()), float)
        self.households = np.array([spec.get("households", 0) for spec in model["states"].values()], float)
        self.paying = np.array(["pays" in spec for spec in model["states"].values()])
        self.leaving = {state: [] for state in self.states}
        for move in model["moves"]:
            self.leaving[move["from"]].append(move)
        self.index, self.matrices = {state: i for i, state in enumerate(self.states)}, {}

    def matrix(self, prices, before):
        """Rows are where households come from."""
        key = (*prices, *before)
        if key not in self.matrices:
            self.matrices[key] = self._matrix(np.array(prices), np.array(before))
        return self.matrices[key]

    def _matrix(self, prices, before):
        level = dict(zip(self.prices, prices / self.today - 1, strict=True))
        rise = dict(zip(self.prices, np.maximum(prices / before - 1, 0), strict=True))
        matrix = np.zeros((len(self.states), len(self.states)))
        for state, moves in self.leaving.items():
            rated = [move for move in moves if "rate" in move]
            rates = [move["rate"] for move in rated]
            exponents = [
                sum(e * level[p] for p, e in move.get("elasticity", {}).items())
                + sum(s * rise[p] for p, s in move.get("shock", {}).items())
                for move in rated
            ]
            exponents.append(-np.dot(rates, exponents) / (1 - sum(rates)))
            weights = np.array([*rates, 1 - sum(rates)]) * np.exp(np.array(exponents) - max(exponents))
            ordered = rated + [move for move in moves if "rate" not in move]
            for move, weight in zip(ordered, weights / weights.sum(), strict=True):
                matrix[self.index[state], self.index[move["to"]]] += weight
        return matrix

    def revenue(self, prices):
        price_of = dict(zip(self.prices, prices, strict=True))
        return np.array([price_of.get(spec.get("pays"), 0) for spec in self.model["states"].values()])

    def takings(self, prices):
        specs = self.model["states"].values()
        fees, costs = (np.array([spec.get(key, 0) for spec in specs]) for key in ("fee", "cost"))
        return self.revenue(prices) * (1 - fees) - costs

    def alpha(self, rows, repeat_from=None):
        """Each state's value. The rows are played once, and then the cycle's own laps are summed exactly."""
        rows = [tuple(np.atleast_1d(row)) for row in rows]
        cycle = rows[len(rows) - 1 if repeat_from is None else repeat_from :]
        identity = np.eye(len(self.states))

        def backwards(stretch, before, alpha):
            for prices, last in reversed(list(zip(stretch, [before, *stretch], strict=False))):
                alpha = self.takings(prices) + self.discount * self.matrix(prices, last) @ alpha
            return alpha

        lap = identity
        for prices, last in zip(cycle, [cycle[-1], *cycle], strict=False):
            lap = lap @ (self.discount * self.matrix(prices, last))
        tail = np.linalg.solve(identity - lap, backwards(cycle, cycle[-1], np.zeros(len(identity))))
        return backwards(rows, tuple(self.today), tail)

    def value(self, rows, repeat_from=None, households=None):
        return self.alpha(rows, repeat_from) @ (self.households if households is None else households)

    def path(self, rows, periods):
        """Subscribers and revenue in each period, with the last row held."""
        n, before, subscribers, revenue = self.households, self.today, [], []
        for t in range(periods):
            prices = np.atleast_1d(rows[min(t, len(rows) - 1)])
            subscribers.append(n[self.paying].sum())
            revenue.append(n @ self.revenue(prices))
            n, before = n @ self.matrix(prices, before), prices
        return np.array(subscribers), np.array(revenue)


def obeys(rows, today, section, repeat_from=None):
    """Whether the rows, followed by three laps of their cycle, meet an `optimize` section. Floors are left out."""
    rules, names = section.get("rules", {}), list(today)
    rows = [tuple(np.atleast_1d(row)) for row in rows]
    rows += 3 * rows[len(rows) - 1 if repeat_from is None else repeat_from :]
    for k, name in enumerate(names):
        allowed = section["prices"].get(name, {"choices": [today[name]]})
        before, last, changes = today[name], -rules.get("last_changed", {}).get(name, 10**6), 0
        for t, price in enumerate(row[k] for row in rows):
            if "choices" in allowed and min(abs(price - choice) for choice in allowed["choices"]) > 1e-9:
                return False
            if not allowed.get("min", 0) - 1e-9 <= price <= allowed.get("max", np.inf) + 1e-9:
                return False
            if price != before:
                changes += 1
                if (
                    price > before * (1 + rules.get("max_increase", np.inf)) + 1e-9
                    or price < before * (1 - rules.get("max_decrease", 1)) - 1e-9
                    or t - last < rules.get("min_gap", 0)
                    or t >= rules.get("plan_periods", np.inf)
                    or t not in rules.get("change_periods", [t])
                    or changes > rules.get("max_changes", np.inf)
                ):
                    return False
                before, last = price, t
    return all(
        row[names.index(high)]
        >= max(row[names.index(low)] + 0.01, row[names.index(low)] * (1 + rules.get("ladder_gap", 0))) - 1e-9
        for row in rows
        for low, high in itertools.pairwise(rules.get("ladder", []))
    )


def all_schedules(today, section):
    """Every rule-abiding schedule of a problem with menus and a plan."""
    rows = list(itertools.product(*(section["prices"].get(n, {"choices": [p]})["choices"] for n, p in today.items())))
    schedules = [[]]
    for _ in range(section["rules"]["plan_periods"]):
        schedules = [[*start, row] for start in schedules for row in rows if obeys([*start, row], today, section)]
    return schedules
