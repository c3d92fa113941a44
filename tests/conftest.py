import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# Strict, and without global x64, so that a missing precision scope shows.
os.environ.setdefault("JAX_NUMPY_RANK_PROMOTION", "raise")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the workers already fill the cores
# Workers and subprocesses share compiled kernels, in a folder that lasts as long as the test run.
if "PRICING_CACHE_DIR" not in os.environ:
    _kernels = tempfile.TemporaryDirectory()
    os.environ["PRICING_CACHE_DIR"] = _kernels.name

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

ROOT = Path(__file__).parents[1]


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write
