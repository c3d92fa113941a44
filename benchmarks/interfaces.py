"""Start-up, and each section through the command line and through Python, on the examples."""

import sys
from functools import partial
from pathlib import Path

import pricing
from benchmarks.measure import print_table, process, timed

CONFIGS = Path(__file__).parents[1] / "configs"
BILLING = ["optimize=null", "uncertainty=null"]
RUNS = {
    "optimize": ("streaming", []),
    "optimize, compare, uncertainty, export": ("streaming_decision", []),
    "ltv": ("ltv", []),
    "forecast": ("ltv", ["ltv=null", "forecast={periods: 24}"]),
    "fit": ("billing", BILLING),
    "fit, counterfactual": ("billing", [*BILLING, "counterfactual={date: 2026-02-01}"]),
    "fit, optimize, uncertainty": ("billing", []),
    "churn": ("shop", []),
}
command = partial(process, sys.executable, "-m", "pricing")


def start_up(_):
    jobs = {
        "import jax": partial(process, sys.executable, "-c", "import jax"),
        "pricing --help": partial(command, "--help"),
        "pricing check": partial(command, "check", CONFIGS / "starter.yaml"),
    }
    seconds = {name: timed(job, 9)[0] for name, job in jobs.items()}
    rows = [[f"`{name}`", f"{taken:.2f}", f"{taken / seconds['import jax']:.0%}"] for name, taken in seconds.items()]
    print_table("Start-up", ["command", "seconds", "of `import jax`"], rows)


def sections(folder):
    def rows():
        for index, (label, (name, settings)) in enumerate(RUNS.items()):
            config, flags = CONFIGS / f"{name}.yaml", [word for setting in settings for word in ("--set", setting)]
            whole = partial(
                command, "run", config, "--out", folder / "out", *flags, PRICING_CACHE_DIR=str(folder / f"cold{index}")
            )
            called = partial(pricing.run, config, overrides=dict(setting.split("=") for setting in settings))
            first, again, _ = timed(whole)[0], timed(whole)[0], called()
            yield [label, name, f"{first:.1f}", f"{again:.1f}", f"{timed(called)[0]:.2f}"]

    header = ["sections", "example", "command, first (s)", "command, again (s)", "Python, again (s)"]
    print_table("Whole runs", header, rows())


PARTS = (start_up, sections)
