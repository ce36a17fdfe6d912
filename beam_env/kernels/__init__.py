"""The compiled inner loops, and how they are compiled and run."""

import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Numba's cache notices a change to a kernel's own file only, not to the kernels that it calls.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def kernel(function: Function) -> Function:
    """Compile a function on first use and cache it on disk. It frees the GIL and may not allocate arrays.

    No fast-math flag may be set. Numba optimises a kernel again inside each caller, and runs another of those copies
    when it loads them from the cache, so the first run would round differently from all later ones.
    """
    function.__qualname__ += f"_{_SOURCES:08x}"
    options = {"cache": True, "nogil": True, "error_model": "numpy"}
    return numba.njit(**options, _nrt=False, no_cfunc_wrapper=True)(function)


def record(**values: float) -> np.ndarray:
    """Named numbers as a structured array of one element, which is the cheapest way to hand them to a kernel."""
    types = [(name, np.float64 if isinstance(value, float) else np.int64) for name, value in values.items()]
    return np.array([tuple(values.values())], types)


def in_parallel(work: Callable[[np.ndarray], None], rows: np.ndarray, least: int) -> None:
    """Share rows among the cores, at least `least` to each. No thread outlives the call, so forking stays safe."""
    threads = min(numba.config.NUMBA_NUM_THREADS, len(rows) // max(least, 1))
    if threads <= 1:
        work(rows)
        return
    first, *others = np.array_split(rows, threads)
    with ThreadPoolExecutor(threads - 1) as pool:
        results = pool.map(work, others)
        work(first)
        list(results)
