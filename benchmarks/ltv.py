"""Lifetime values for a million households, each with a transition matrix of its own."""

import sys

import numpy as np
from sklearn.metrics import roc_auc_score

import pricing
from benchmarks.measure import print_table, timed, with_memory
from pricing.chain.kernel import in_parallel, on_device
from pricing.chain.lifetimes import Lifetimes
from pricing.chain.standing import Standing
from pricing.inputs.document import to_yaml
from pricing.market.schedule import Schedule
from pricing.studies.ltv.events import Events, picked
from pricing.studies.ltv.personal import Personal
from pricing.tables.writing import csv_bytes
from tests.households import AHEAD, LOG_ODDS, simulate, worth_of_a_save

HOUSEHOLDS = 1_000_000
SEEDS, CUSTOMERS = 10, 10_000
DISCOUNT = 0.99
PEER_BATCH = 100  # matrices that stay in cache
MODEL = {
    "market_size": 2 * HOUSEHOLDS,
    "defaults": {"churn": {1: 0.2, 12: 0.03}, "rejoin": {1: 0.03, 6: 0.005}, "subscribers": 300_000, "signups": 30_000}
    | {"elasticity": {"signups": -1, "churn": 0.5}, "cost": 1},
    "plans": {"a": {"price": 10, "switch": {"b": 0.01}}, "b": {"price": 15, "switch": {"a": 0.01}}},
}


def _households():
    generator = np.random.default_rng(0)
    market = pricing.load({"model": MODEL}).market
    return market, generator.lognormal(0, 0.5, (HOUSEHOLDS, 3)), generator.integers(0, 37, HOUSEHOLDS)


def _by_numpy(standing, multipliers, states):
    """Only the few cells that moves fill are written, and every core is used."""
    market, rows = standing.market, np.arange(37)
    takings = np.array([market.graph.prices.get(s.plan, 0) * bool(s.bill) - s.cost for s in market.graph.states])

    def solve(start):
        part = slice(start, start + PEER_BATCH)
        weights = standing.chances * np.insert(multipliers[part], 0, 1, axis=1)[:, standing.kind]
        weights *= DISCOUNT / weights.sum(axis=1, keepdims=True)
        systems = np.zeros((PEER_BATCH, 37, 37))
        systems[:, rows, rows] = 1
        for slot, dest in enumerate(standing.dest):
            systems[:, rows, dest] -= weights[:, slot]
        return np.linalg.solve(systems, takings)[np.arange(PEER_BATCH), states[part]]

    return np.concatenate(in_parallel(solve, range(0, HOUSEHOLDS, PEER_BATCH)))


def households(scratch):
    market, multipliers, states = _households()
    standing, chain = Standing(market), market.chain(DISCOUNT)
    lifetimes, ready = Lifetimes(standing, Schedule.held(market.today), None), on_device(chain)
    personal = Personal(lifetimes, Events(lifetimes, chain), chain, 3)
    jobs = {
        "numpy.linalg.solve, batched, on every core": lambda: _by_numpy(standing, multipliers, states),
        "ours": lambda: lifetimes.in_pieces(
            multipliers, lambda odds, rows: picked(lifetimes.values(ready, odds), states[rows])
        ),
        "ours, with incremental value and the chance of leaving": lambda: personal.of_each(multipliers, states)[0],
    }
    found = {name: timed(job, 3) for name, job in jobs.items()}
    peer, expected = next(iter(found.values()))
    rows = [
        [name, f"{s:.2f}", f"{peer / s:.1f}", f"{np.abs(x / expected - 1).max():.0e}"] for name, (s, x) in found.items()
    ]
    print_table(
        "LTV of a million households on 37 states",
        ["", "seconds", "times as fast", "largest relative difference"],
        rows,
    )


def whole_run(scratch):
    market, multipliers, states = _households()
    columns = {
        "customer_id": np.char.add("c", np.arange(HOUSEHOLDS).astype(str)),
        "state": np.array(market.states)[states],
    }
    columns |= zip(("churn", "join", "switch"), multipliers.T.round(4), strict=True)
    (scratch / "households.csv").write_bytes(csv_bytes(columns))
    config = {"model": MODEL, "discount": DISCOUNT, "ltv": {"households": {"file": "households.csv"}}}
    (scratch / "ltv.yaml").write_text(to_yaml(config))
    command = sys.executable, "-m", "pricing", "run", scratch / "ltv.yaml", "--out", scratch / "ltv"
    runs = {name: timed(lambda: with_memory(*command)) for name in ("first", "again")}
    rows = [[name, f"{seconds:.1f}", f"{megabytes:,.0f}"] for name, (seconds, (_, megabytes)) in runs.items()]
    print_table(
        "`pricing run`, from a CSV file of a million households to another", ["run", "seconds", "peak MB"], rows
    )


def covariates(scratch):
    """On simulated customers, whose futures are known."""
    rows, covered, saves = {}, [], []
    for seed in range(SEEDS):
        truth = simulate(CUSTOMERS, seed)
        columns = {
            "file": truth.covariates,
            "numbers": ["engagement"],
            "categories": ["channel"],
            "measured": "at_signup",
        }
        for name, extra in (("state alone", {}), ("with covariates", {"covariates": columns})):
            section = {"horizon": AHEAD, "draws": 2, "households": {}}
            run = pricing.run({"fit": truth.fit | {"backtest_periods": 0} | extra, "discount": 1, "ltv": section})
            found = run.ltv.households.join(truth.future).dropna(subset="chance_of_leaving")
            errors = found.ltv - found.paid
            scores = (
                roc_auc_score(found.left, found.chance_of_leaving),
                found.chance_of_leaving.mean() / found.left.mean(),
            )
            rows.setdefault(name, []).append([*scores, (errors**2).mean() ** 0.5, errors.mean() / found.paid.mean()])
        binned, totals = run.ltv.summary()["across_bins"]["save"], run.ltv.summary()["households"]
        saves.append(
            [binned["without_bins"], binned["incremental"], totals["value_at_risk"] / totals["expected_to_leave"]]
        )
        for row in run.fit.covariates.effects.query("contrast != 'missing'").itertuples():
            covered.append(row.low <= np.exp(LOG_ODDS.get((row.move, row.covariate), 0)) <= row.high)
    header = ["", "AUC for leaving in 3 months", "predicted / actual leavers", "RMSE of 24 months' revenue", "its bias"]
    table = [[name, *(f"{x:.3f}" for x in np.mean(found, axis=0))] for name, found in rows.items()]
    print_table(f"Subscribers' futures: {SEEDS} simulated histories of {CUSTOMERS:,} customers", header, table)
    print(f"\n90% intervals covered {sum(covered)} of {len(covered)} true effects.")
    worth = [f"{x:.0f}" for x in (worth_of_a_save(500_000), *np.mean(saves, axis=0))]
    print_table("The worth of a save", ["simulated truth", "state alone", "across bins", "per household"], [worth])


PARTS = [households, whole_run, covariates]
