"""The solver against SciPy's optimisers, and draws against a sparse loop."""

import csv
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import yaml

import pricing
from benchmarks import markets, peers, sparse_loop
from benchmarks.measure import context_of, print_table, process, timed, with_memory
from pricing.market.arrays import some_draws
from pricing.market.response import course_features
from pricing.solver.search import solve
from pricing.studies.compare.policies import benchmarks
from pricing.studies.draws import Draws, Numbers

ROOT = Path(__file__).parents[1]
CASES = ROOT.parent / "shared/cases"
REPEATS = 3


def problems(kind, folder):
    """(name, config path, best known value): the shared cases where present, then seeded random markets."""
    if CASES.is_dir():
        for case in csv.DictReader((CASES / "expected.csv").read_text().splitlines()):
            if case["case"].startswith(kind):
                yield case["case"], CASES / case["case"] / "run.yaml", float(case["best_known_value"])
    for seed, plans, tenure in ((101, 1, 60), (102, 2, 12), (103, 3, 36)):
        market = markets.random_market(seed, plans, tenure, shocks=kind == "ruled")
        config = (markets.free_config if kind == "free" else markets.ruled_config)(market)
        general, name = pricing.load(config).market.general_form(), f"random_{plans}_plan"
        (folder / f"{kind}_{name}_model.yaml").write_text(yaml.safe_dump(general, sort_keys=False))
        path = folder / f"{kind}_{name}.yaml"
        path.write_text(yaml.safe_dump(config | {"model": f"{kind}_{name}_model.yaml"}, sort_keys=False))
        yield name, path, None


def warm_solve(path, target=np.inf):
    """Seconds to finish and to reach `target`, and the value. Compiled beforehand on another discount."""
    loaded = context_of(path)
    context_of(path, {"discount": loaded.discount - 2e-5}).optimum  # noqa: B018
    reached = []

    def job():
        start, problem = time.perf_counter(), replace(loaded).problem
        passed = []
        problem.on_better = lambda best: passed.append(time.perf_counter() - start) if best.score >= target else None
        score = solve(problem, loaded.config.solver).score
        reached.append(min(passed, default=np.nan))
        return score

    seconds, value = timed(job, 3 * REPEATS)
    return seconds, float(np.median(reached)), value


def against(value, other):
    return "" if other is None else f"{round(value / other - 1, 8) + 0:+.4%}"


def free(folder):
    def rows():
        for name, path, known in problems("free", folder):
            arrays, section = peers.load(path)
            peers.lbfgsb(arrays, section["prices"], 1)
            one, one_value = timed(partial(peers.lbfgsb, arrays, section["prices"], 1), REPEATS)
            eight, eight_value = timed(partial(peers.lbfgsb, arrays, section["prices"], 8))
            seconds, reached, value = warm_solve(path, one_value)
            yield [name, len(arrays.households), against(value, known), against(value, eight_value),
                   f"{one:.2f}", f"{reached:.2f}", f"{one / reached:.1f}x",
                   f"{eight:.2f}", f"{seconds:.2f}", f"{eight / seconds:.1f}x"]  # fmt: skip

    header = ["problem", "states", "vs best known", "vs 8 starts", "1 start (s)", "we pass it (s)", "ratio"]
    print_table("Free problems, against L-BFGS-B", [*header, "8 starts (s)", "we finish (s)", "ratio"], rows())


def ruled(folder):
    def rows():
        for name, path, known in problems("ruled", folder):
            arrays, section = peers.load(path)
            runs = {}
            for method in ("differential_evolution", "dual_annealing"):
                peers.global_search(arrays, section, method, evaluations=100)
                runs[method] = timed(partial(peers.global_search, arrays, section, method))
            top = max(value for _, value in runs.values())
            method = min((m for m in runs if runs[m][1] > top * (1 - 1e-9)), key=lambda m: runs[m][0])
            seconds, _, value = warm_solve(path)
            pricing.run(path, folder / "out")
            whole, _ = timed(partial(pricing.run, path, folder / "out"), REPEATS)
            theirs = runs[method][0]
            yield [name, len(arrays.households), against(value, known), against(value, top), method,
                   f"{theirs:.2f}", f"{seconds:.3f}", f"{theirs / seconds:.1f}x", f"{whole:.2f}"]  # fmt: skip

    header = ["problem", "states", "vs best known", "vs peer", "better peer", "peer (s)", "we (s)", "ratio"]
    print_table("Ruled problems, against global search", [*header, "all of pricing.run (s)"], rows())


def processes(folder):
    def rows():
        for name, path, _ in problems("free", folder):
            caches = {key: str(folder / f"{key}_{name}") for key in ("PRICING_CACHE_DIR", "PEER_CACHE_DIR")}
            commands = [(peers.__file__, path), ("-m", "pricing", "run", path, "--out", folder / "out")]
            seconds = np.array(
                [
                    [timed(partial(process, sys.executable, *c, **caches))[0] for c in commands]
                    for _ in range(1 + REPEATS)
                ]
            )
            theirs, ours = np.median(seconds[1:], axis=0)
            yield [
                name,
                f"{seconds[0, 0]:.1f}",
                f"{seconds[0, 1]:.1f}",
                f"{theirs:.2f}",
                f"{ours:.2f}",
                f"{theirs / ours:.2f}x",
            ]

    header = ["problem", "peer, first (s)", "we, first (s)", "peer, repeated (s)", "we, repeated (s)", "ratio"]
    print_table("Whole processes, against the one-start script", header, rows())


def _solve_at_size(kind, segments):
    market = markets.random_market(7, plans=3, segments=int(segments), shocks=kind == "ruled")
    context = context_of((markets.free_config if kind == "free" else markets.ruled_config)(market))
    seconds, _ = timed(lambda: context.optimum)
    print(len(context.market.states), seconds)


def scaling(_):
    def rows():
        for kind in ("free", "ruled"):
            row, seconds = [kind], []
            for segments in (19, 184):
                # The first run compiles, and the second is timed.
                output, memory = [
                    with_memory(sys.executable, "-m", "benchmarks.solver", kind, segments) for _ in range(2)
                ][-1]
                states, taken = output.split()
                seconds.append(float(taken))
                row += [f"{int(states):,}", f"{seconds[-1]:.1f}", f"{memory:,.0f}"]
            yield [*row, f"{seconds[1] / seconds[0]:.1f}x"]

    print_table("Scaling", ["problem", *["states", "solve (s)", "memory (MB)"] * 2, "growth"], rows())


def draws(folder):
    context = context_of(ROOT / "configs/streaming.yaml")
    policies = [context.optimum.schedule, context.hold, *benchmarks(context, [0.05]).values()]
    numbers = Numbers(context, {})
    Draws(numbers, 1000, stream=5).values_of(policies)
    ours, found = timed(lambda: Draws(numbers, 1000, stream=0).values_of(policies), 3 * REPEATS)

    chain = Draws(numbers, 1000, stream=0).chain(np.arange(1000))
    each = [some_draws(chain, index, 1) for index in range(1000)]
    arrays = [
        (c.log_rate.copy(), c.slope.copy(), c.households[0], c.discount[0], c.bill, c.billed * (1 - c.fee), c.cost)
        for c in each
    ]
    shortest = [policy.shortest() for policy in policies]
    features = [
        course_features(each[0], context.evaluator.course(s.prices[None], s.repeat_from)[0])[
            : len(s) + context.market.memory, :, 0
        ]
        for s in shortest
    ]
    theirs, expected = timed(lambda: sparse_loop.values(each[0].dest, arrays, features), REPEATS)
    many = ("--set", "compare.rule_costs=false", "--set", "uncertainty.draws=10000", "--out", folder / "out")
    _, memory = with_memory(sys.executable, "-m", "pricing", "run", ROOT / "configs/streaming.yaml", *many)
    header = ["SciPy loop (s)", "we (s)", "ratio", "largest difference", "whole run at 10,000 draws (MB)"]
    row = [
        f"{theirs:.2f}",
        f"{ours:.2f}",
        f"{theirs / ours:.1f}x",
        f"{np.abs(found / expected - 1).max():.0e}",
        f"{memory:,.0f}",
    ]
    print_table(f"1,000 draws x {len(policies)} policies on the streaming example", header, [row])


PARTS = (free, ruled, processes, scaling, draws)

if __name__ == "__main__":
    _solve_at_size(*sys.argv[1:])
