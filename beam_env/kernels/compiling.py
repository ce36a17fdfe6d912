"""How kernels are compiled and run."""

import sys
import zlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from llvmlite.binding import get_host_cpu_features
from numba.core import event

# The float32 numbers in one vector register. It decides the speed alone, because lanes never mix.
VECTOR_LANES = 16 if get_host_cpu_features().get("avx512f") else 8
CACHE_LINE = 16  # float32 numbers


@cache
def _checksum(folder: Path) -> int:
    """A checksum of the kernels' files. Without it, Numba's cache would miss a change to a kernel in another file."""
    files = sorted({*Path(__file__).parent.glob("*.py"), *folder.glob("*.py")})
    return zlib.crc32(b"".join(path.read_bytes() for path in files))


class _CompileNotice(event.Listener):
    """Prints a notice once for each folder of kernels, because compiling would otherwise look like a hang."""

    def __init__(self) -> None:
        self.announced: set[str] = set()

    def on_start(self, started: Any) -> None:
        folder = started.data["dispatcher"].py_func.__module__.rpartition(".")[0]
        if folder.startswith("beam_env") and folder not in self.announced:
            self.announced |= {folder, __package__}
            print("beam-align: compiling the simulator, which takes some seconds the first time", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function on first use and cache it on disk. It releases the GIL and may not allocate arrays.

    No fast-math flag may be set. Numba optimises a kernel again inside each caller, and runs another of those copies
    when it loads them from the cache, so the first run would round differently from all later ones.
    """
    function.__qualname__ += f"_{_checksum(Path(function.__code__.co_filename).parent):08x}"
    compiled = numba.njit(nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)(function)
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # no folder is writable, so each process compiles it again
            compiled.enable_caching()
    return compiled


def padded(size: int, multiple: int) -> int:
    """The size, rounded up to a multiple."""
    return -(-size // multiple) * multiple


def aligned_zeros(*shape: int) -> np.ndarray:
    """float32 zeros that start on a cache line, so that no vector load straddles two."""
    size = int(np.prod(shape))
    memory = np.zeros(size + CACHE_LINE, np.float32)
    start = -(memory.ctypes.data // memory.itemsize) % CACHE_LINE
    return memory[start : start + size].reshape(shape)


def record(**values: float) -> np.ndarray:
    """Named numbers as a structured array of one element, which is the cheapest way to hand them to a kernel."""
    types = [(name, np.float64 if isinstance(value, float) else np.int64) for name, value in values.items()]
    return np.array([tuple(values.values())], types)


def in_parallel(work: Callable[[np.ndarray], None], rows: np.ndarray, min_rows: int) -> None:
    """Share rows among the cores, at least `min_rows` to each. All threads end with the call, so forking is safe."""
    threads = min(numba.config.NUMBA_NUM_THREADS, len(rows) // max(min_rows, 1))
    if threads <= 1:
        work(rows)
        return
    first, *others = np.array_split(rows, threads)
    with ThreadPoolExecutor(threads - 1) as pool:
        results = pool.map(work, others)
        work(first)
        list(results)
