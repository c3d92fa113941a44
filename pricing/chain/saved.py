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
SUFFIX = ".pricing-kernel"
SEAL_BYTES = hashlib.sha256().digest_size
OPTIONS: dict[str, Any] = {"xla_backend_optimization_level": 1}  # compiles a quarter sooner, and runs as fast


@cache
def _fingerprint(module: str, device: Any) -> bytes:
    """Everything, shapes aside, that a compiled kernel depends on."""
    host = platform.system(), platform.node(), platform.release(), platform.machine()
    setting = (jax.__version__, device.client.platform_version, device.device_kind, device.id, host)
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
    device = jax.device_put(0).device
    key = hashlib.sha256(_fingerprint(function.__module__, device) + shapes.encode()).hexdigest()[:32]
    path = Path(folder) / f"{function.__name__}-{key}{SUFFIX}"
    # A missing or damaged entry, or a full disk, costs only time.
    with suppress(Exception):
        code, inputs, outputs = pickle.loads(_read(path))
        return serialize_executable.deserialize_and_load(code, inputs, outputs, execution_devices=[device])
    compiled = jax.jit(flat).lower(*leaves).compile(OPTIONS)
    # A program that came out of JAX's own cache is saved without its machine code.
    if not jax.config.values["jax_compilation_cache_dir"]:
        with suppress(OSError):
            _save(path, pickle.dumps(serialize_executable.serialize(compiled)))
    return compiled


def _seal(path: Path, content: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + content).digest()


def _read(path: Path) -> bytes:
    """Damaged machine code would load, and then crash or give wrong numbers, so it is checked first."""
    entry = path.read_bytes()
    seal, content = entry[:SEAL_BYTES], entry[SEAL_BYTES:]
    if seal != _seal(path, content):
        raise ValueError(f"{path} is damaged")
    return content


def _save(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, suffix=SUFFIX, delete=False) as partial:
        partial.write(_seal(path, content) + content)
    Path(partial.name).replace(path)
    ours = sorted(path.parent.glob(f"*{SUFFIX}"), key=lambda entry: entry.stat().st_mtime)
    for entry in ours[:-MAX_PROGRAMS]:
        entry.unlink()
