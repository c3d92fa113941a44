"""Temporary copies of a table are the owner's alone, and go with the process."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs signals and file modes")


def until(is_so, seconds=60):
    deadline = time.monotonic() + seconds
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def copies(folder):
    """Not the file with which `tempfile` tries the folder out."""
    return [name for inner, _, names in os.walk(folder) for name in names if inner != str(folder)]


@pytest.fixture
def start(tmp_path):
    """Starts Python with `tmp_path / "tmp"` as its temporary folder."""
    (tmp_path / "tmp").mkdir()
    environment, started = os.environ | {"TMPDIR": str(tmp_path / "tmp"), "PYTHONPATH": str(ROOT)}, []

    def start(*words):
        started.append(
            subprocess.Popen(
                [sys.executable, *words], cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True, umask=0
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.parametrize("words", [["-m", "pricing", "run", "c.yaml"], ["-c", "import pricing; pricing.run('c.yaml')"]])
def test_no_copy_outlives_a_signal(start, write, tmp_path, words):
    # It is not UTF-8, so it is written again.
    write("h.csv", ("customer,plan,start,end,price\n" + "007,café,2024-01-02,,9\n" * 1_000_000).encode("cp1252"))
    write("c.yaml", "fit: {subscriptions: h.csv, market_size: 1000}")
    process = start(*words)
    until(lambda: copies(tmp_path / "tmp") or process.poll() is not None)
    assert [folder.stat().st_mode & 0o777 for folder in (tmp_path / "tmp").iterdir()] == [0o700]
    process.terminate()
    assert "Traceback" not in process.communicate()[1] and process.returncode == -signal.SIGTERM
    assert not list((tmp_path / "tmp").iterdir())


SPILLING = """
import signal, sys
from pricing.tables import scratch
from pricing.tables.reader import Reader

signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
scratch.MEMORY = "64MB"
reader = Reader()
reader.connection.execute("SET threads = 2")
try:
    reader.keep(reader.on_engine("SELECT md5(range::VARCHAR) FROM range(6_000_000)"))
except Exception:
    sys.exit("the signal was taken for an error")
"""


@pytest.mark.parametrize("stop", ["SIGTERM", "SIGKILL"])
def test_a_signal_within_a_query_is_no_error_and_leaves_no_spill(start, tmp_path, stop):
    process = start("-c", SPILLING)
    until(lambda: copies(tmp_path / "tmp") or process.poll() is not None)
    assert process.poll() is None
    process.send_signal(getattr(signal, stop))
    assert "taken for an error" not in process.communicate()[1]
    assert process.returncode != 0 and not list((tmp_path / "tmp").iterdir())
