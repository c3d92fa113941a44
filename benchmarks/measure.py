"""Timing, and running parts of the product as its own sections do."""

import os
import statistics
import subprocess
import sys
import time

import pricing
from pricing.studies.context import Context


def timed(job, repeats=1):
    """The median seconds, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def process(*command, **environment):
    return subprocess.check_output(
        list(map(str, command)), env=os.environ | environment, stderr=subprocess.STDOUT, text=True
    )


def with_memory(*command):
    """What a process printed, and its peak memory in MB. A small parent starts it, as it inherits the parent's peak."""
    parent = (
        "import resource, subprocess, sys; subprocess.check_call(sys.argv[1:]); print(resource.getrusage(-1).ru_maxrss)"
    )
    *lines, kilobytes = process(sys.executable, "-c", parent, *command).splitlines()
    return "\n".join(lines), int(kilobytes) / 1024


def context_of(config, overrides=None):
    project = pricing.load(config, overrides)
    return Context(market=project.market, discounting=project.config.discounting(), config=project.config.optimize)


def print_table(title, header, rows):
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
