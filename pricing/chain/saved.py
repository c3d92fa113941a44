"""Compiled kernels kept on disk, so that a repeated run neither compiles nor traces them.

JAX's own cache skips only the compiling, and tracing alone takes longer than most solves. The folder is
`PRICING_CACHE_DIR`, which the command line sets; without it nothing is written.
"""

import hashlib
import os
import pickle
import platform
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import jax
from jax.experimental import serialize_executable

MAX_PROGRAMS = 400
OPTIONS: dict[str, Any] = {"xla_backend_optimization_level": 1}  # compiles a quarter sooner, and runs as fast


@cache
def _fingerprint(module: str) -> bytes:
    """Everything, shapes aside, that a compiled kernel depends on."""
    device = jax.devices()[0]
    host = platform.system(), platform.node(), platform.release(), platform.machine()
    setting = (jax.__version__, device.client.platform_version, device.device_kind, host)
    digest = hashlib.sha256(repr((setting, os.environ.get("XLA_FLAGS"))).encode())
    for package in sorted({"chain", "market", module.split(".")[1]}):
        for source in sorted((Path(__file__).parents[1] / package).rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.digest()


def program(
    function: Callable[..., Any], structure: Any, leaves: list[Any], static: dict[str, Any], shapes: str
) -> Any:
    """`function`, compiled to take the leaves of its arguments."""

    def flat(*leaves: Any) -> Any:
        return function(*jax.tree.unflatten(structure, leaves), **static)

    flat.__name__ = function.__name__
    folder = os.environ.get("PRICING_CACHE_DIR")
    if not folder:
        return jax.jit(flat).lower(*leaves).compile(OPTIONS)
    key = hashlib.sha256(_fingerprint(function.__module__) + shapes.encode()).hexdigest()[:32]
    path = Path(folder) / f"{function.__name__}-{key}"
    # A missing or damaged entry, or a full disk, costs only time.
    with suppress(Exception):
        return serialize_executable.deserialize_and_load(*pickle.loads(path.read_bytes()))
    compiled = jax.jit(flat).lower(*leaves).compile(OPTIONS)
    with suppress(OSError):
        _save(path, pickle.dumps(serialize_executable.serialize(compiled)))
    return compiled


def _save(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix="-" + "0" * 32, delete=False) as partial:
        partial.write(content)
    Path(partial.name).replace(path)
    ours = sorted(path.parent.glob("*-" + "[0-9a-f]" * 32), key=lambda entry: entry.stat().st_mtime)
    for entry in ours[:-MAX_PROGRAMS]:
        entry.unlink()
