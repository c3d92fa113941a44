"""How array functions are compiled and called: in float64, without changing JAX for the rest of a program."""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import lru_cache, wraps
from typing import Any, TypeVar

import jax
import numpy as np

from pricing.chain import saved

T = TypeVar("T")
U = TypeVar("U")
MAX_THREADS = 4
# A program takes up to 600 memory mappings, and Linux aborts a process that has some 65,000.
MAX_LOADED = 80
_worker = threading.local()
_finding = threading.Lock()


@dataclass
class _Slot:
    """One function's program for one set of shapes. Threads that want it wait for the one that compiles it."""

    compiling: threading.Lock = field(default_factory=threading.Lock)
    program: Any = None


@lru_cache(MAX_LOADED)
def _slot(function: Callable[..., Any], shapes: tuple[Any, ...]) -> _Slot:
    return _Slot()


def kernel(function: Callable[..., T]) -> Callable[..., T]:
    """Compile a function whose positional arguments are arrays and whose keywords are static.

    Results come back as NumPy arrays, because a float64 JAX array silently loses precision outside the scope.
    """

    @wraps(function)
    def call(*arrays: Any, **static: Any) -> T:
        if getattr(_worker, "stop", None) and _worker.stop.is_set():
            raise KeyboardInterrupt
        leaves = [x if hasattr(x, "dtype") else np.asarray(x) for x in jax.tree.leaves(arrays)]
        key = (*((x.shape, x.dtype.char) for x in leaves), *static.items())
        with _finding:
            slot = _slot(function, key)
        with jax.enable_x64(True):
            with slot.compiling:
                if slot.program is None:
                    slot.program = saved.program(function, jax.tree.structure(arrays), leaves, static, repr(key))
            return jax.tree.map(np.asarray, slot.program(*leaves))

    return call


def on_device(arrays: T) -> T:
    """Arrays that many kernel calls will take, copied once. Use them for nothing else."""
    with jax.enable_x64(True):
        return jax.device_put(arrays)


def in_parallel(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    """Map over threads: a kernel's steps are too small for XLA to share out, but it runs without the GIL."""
    if getattr(_worker, "stop", None):
        return list(map(function, items))
    stop = threading.Event()
    threads = min(os.cpu_count() or 1, MAX_THREADS)
    with ThreadPoolExecutor(threads, initializer=setattr, initargs=(_worker, "stop", stop)) as pool:
        try:
            return list(pool.map(function, items))
        finally:
            stop.set()  # after Ctrl-C or an error, the others end at their next kernel call
