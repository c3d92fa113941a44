"""Seeded simulated shops. `python -m benchmarks.churn_shops` writes the one that ships as an example."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

START = np.datetime64("2025-01-01")


@dataclass(frozen=True)
class Shop:
    customers: int = 3000
    days: int = 730
    arrivals: float = 1.0  # the share of the time over which customers first come
    cycle: float = 30  # the typical customer's mean gap, in days
    spread: float = 0.5  # of its logarithm across customers
    shapes: tuple = (6,)  # of each kind of customer's gamma gaps; 1 is buying at random
    quits: float = 0.1  # the mean chance of stopping after an order
    lifetime: float = 1e9  # the mean days until stopping for another reason
    packs: int = 1  # an order has up to this many, and lasts in proportion
    skips: float = 0.0  # the chance that a gap is doubled
    season: float = 0.0  # how far the pace swings over the year
    drift: float = 0.0  # of the logarithm of a customer's pace, per order

    def orders(self, seed=0):
        """A row for each order: customer, date, quantity, amount."""
        rng, n = np.random.default_rng(seed), self.customers
        # Customers live on a clock that runs faster in the high season.
        clock = np.cumsum(1 + self.season * np.cos(2 * np.pi * (np.arange(self.days) - 340) / 365))
        who, at = np.arange(n), rng.uniform(0, self.arrivals * clock[-1], n)
        cycle, shape = self.cycle * rng.lognormal(0, self.spread, n), rng.choice(self.shapes, n)
        quits = rng.beta(1, 1 / max(self.quits, 1e-9) - 1, n)
        end = np.minimum(at + self.lifetime * rng.lognormal(-0.5, 1, n) * rng.exponential(size=n), clock[-1])
        rounds = []
        while m := len(who):
            packs = np.where(rng.random(m) < 0.4, rng.integers(1, self.packs + 1, m), 1)
            rounds.append(np.stack([who, np.searchsorted(clock, at), packs]))
            cycle[who] *= rng.lognormal(0, self.drift, m)
            at = at + rng.gamma(shape[who], cycle[who] / shape[who]) * packs * (1 + (rng.random(m) < self.skips))
            stays = (at < end[who]) & (rng.random(m) >= quits[who])
            who, at = who[stays], at[stays]
        who, day, packs = np.concatenate(rounds, axis=1)
        rows = pd.DataFrame(
            {"customer": who, "date": START + day.astype("timedelta64[D]"), "quantity": packs, "amount": packs * 12.5}
        )
        return rows.sort_values("date", kind="stable", ignore_index=True)


SHOPS = {
    "random buyers": Shop(shapes=(1,), spread=0.9, quits=0.15),
    "fading buyers": Shop(shapes=(1,), spread=0.9, quits=0, lifetime=300, arrivals=0.12),
    "replenishment": Shop(shapes=(4, 12), packs=3, skips=0.05),
    "monthly boxes": Shop(shapes=(400,), spread=0.02, skips=0.1, quits=0.12),
    "mixed and drifting": Shop(shapes=(0.7, 2, 20), spread=0.7, lifetime=600, drift=0.2),
    "seasonal": Shop(shapes=(1, 3), spread=0.7, season=0.7, days=1000, lifetime=900),
    "mostly one-off": Shop(customers=6000, shapes=(1,), cycle=120, spread=0.8, quits=0.7),
    "daily": Shop(customers=800, shapes=(1, 3), cycle=4, spread=0.9, quits=0.01, lifetime=500),
    "young": Shop(days=150, shapes=(2, 8)),
    "tiny": Shop(customers=80, shapes=(1, 5)),
}
PRODUCTS = {"coffee beans": (21, 11.5), "dog food": (35, 32.0), "water filters": (60, 18.0)}  # days a pack, price


def example():
    """About 400 invented customers, who re-order up to three products."""
    rng = np.random.default_rng(0)
    orders = Shop(customers=400, days=546, cycle=1, spread=0, quits=0.5).orders().drop_duplicates("customer")
    parts = []
    for seed, (product, (cycle, price)) in enumerate(PRODUCTS.items()):
        rows = Shop(customers=400, days=546, arrivals=0, cycle=cycle, spread=0.25, shapes=(8, 20), packs=3).orders(seed)
        rows = rows[(rng.random(400) < 0.45)[rows.customer]]
        joined = rows.customer.map(orders.set_index("customer").date) - START
        parts.append(rows.assign(date=rows.date + joined, product=product, amount=rows.quantity * price))
    rows = pd.concat(parts).query("date <= '2026-06-30'").sort_values(["date", "customer"])
    number = rows.groupby(["date", "customer"]).ngroup()
    return rows.assign(
        order=1001 + number,
        status=np.where(rng.random(len(rows)) < 0.02, "refunded", "paid")[number],
        consent=np.where(rng.random(400) < 0.8, "yes", "no")[rows.customer],
        customer=[f"sim{n:03}@example.com" for n in rows.customer],
    )[["order", "customer", "date", "product", "quantity", "amount", "status", "consent"]]


if __name__ == "__main__":
    example().to_csv(Path(__file__).parents[1] / "configs/data/simulated_orders.csv", index=False)
