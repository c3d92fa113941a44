"""Compiled kernels on disk save time, and can cost nothing else."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pricing.chain.kernel import MAX_LOADED, kernel
from tests.conftest import ROOT

MAPPINGS = Path("/proc/self/maps")

PROGRAM = """
import jax, pricing
with jax.default_device(jax.devices()[-1]):
    print(pricing.value('configs/starter.yaml', {'monthly': [11]}))
"""


def value(folder, devices=1, **more):
    environment = os.environ | more | {"PRICING_CACHE_DIR": str(folder), "JAX_NUM_CPU_DEVICES": str(devices)}
    return subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=ROOT, env=environment)


@pytest.mark.parametrize("devices", [1, 2])
def test_a_second_run_uses_what_the_first_compiled(tmp_path, devices):
    first = value(tmp_path, devices)
    (saved,) = tmp_path.iterdir()
    written = saved.stat().st_mtime_ns
    assert value(tmp_path, devices) == first
    assert saved.stat().st_mtime_ns == written


def test_a_damaged_kernel_is_compiled_again(tmp_path):
    first = value(tmp_path)
    (saved,) = tmp_path.iterdir()
    whole = saved.read_bytes()
    middle = len(whole) // 2
    for damaged in (whole[:1000], whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]):
        saved.write_bytes(damaged)
        assert value(tmp_path) == first
        assert saved.read_bytes() != damaged


def test_jaxs_own_cache_may_be_on_as_well(tmp_path):
    jax_cache = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "jax"), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    first, second = (value(tmp_path / ours, **jax_cache) for ours in ("one", "other"))
    assert value(tmp_path / "other") == second == first


def test_other_files_in_the_folder_are_never_pruned(tmp_path):
    mine = [tmp_path / f"upload-{number:032x}" for number in range(450)]
    for path in mine:
        path.touch()
    value(tmp_path)
    assert all(path.exists() for path in mine)


@pytest.mark.skipif(not MAPPINGS.exists(), reason="it counts mappings as Linux lists them")
def test_a_process_that_meets_many_shapes_lets_old_programs_go(monkeypatch):
    monkeypatch.setenv("PRICING_CACHE_DIR", "")
    total, mappings = kernel(lambda x: (x**2).sum()), []
    for size in range(100, 100 + 2 * MAX_LOADED):
        assert total(np.ones(size)) == size
        mappings.append(len(MAPPINGS.read_text().splitlines()))
    assert mappings[-1] - mappings[MAX_LOADED] < MAX_LOADED
