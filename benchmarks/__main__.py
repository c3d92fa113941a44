"""Every benchmark, with its peer timed in the same run: `python -m benchmarks [TOPIC[.PART] ...]`."""

import compileall
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

TOPICS = ("solver", "history", "fit", "ltv", "forecast", "churn", "service", "interfaces")

compileall.compile_dir(Path(__file__).parents[1] / "pricing", quiet=1)
with tempfile.TemporaryDirectory() as scratch:
    os.environ.setdefault("PRICING_CACHE_DIR", str(Path(scratch) / "kernels"))
    for topic, _, chosen in (name.partition(".") for name in sys.argv[1:] or TOPICS):
        parts = {part.__name__: part for part in import_module(f"benchmarks.{topic}").PARTS}
        for part in [parts[chosen]] if chosen else parts.values():
            part(Path(scratch))
