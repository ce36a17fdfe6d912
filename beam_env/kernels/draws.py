"""Random numbers as pure functions of a key and a counter, so that no draw depends on another."""

import numpy as np

from beam_env.kernels.arithmetic import logarithm, multiply_add
from beam_env.kernels.compiling import kernel

# The independent streams of one episode.
USER, CLUSTER, SCATTERER, SHADOW, CARRIER, BLOCKAGE, NOISE, POSITION_ERROR = range(8)
BEARING, POLARISATION, BUILDING, OTHER_SITES = range(8, 12)


@kernel
def derive(key: int, counter: int) -> int:
    """A new 64-bit key: output number `counter` of the SplitMix64 generator seeded with `key`."""
    bits = np.uint64(key) + np.uint64(counter + 1) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits ^ (bits >> np.uint64(31)))  # type: ignore[return-value]


@kernel
def episode_key(split: int, seed: int, number: int) -> int:
    """The key of an episode. Its two lowest bits are the split, so no episode is in two splits."""
    return derive(derive(derive(seed, 0), split), number) & ~3 | split


@kernel
def uniform(key: int, counter: int) -> float:
    """Uniform in (0, 1)."""
    return ((derive(key, counter) & (2**52 - 1)) + 0.5) * 2.0**-52


@kernel
def phasor(turns: float) -> tuple[np.float32, np.float32]:
    """cos and sin of 2 pi * turns, to 1e-6. A Taylor series of the half angle can be vectorised, unlike np.cos."""
    f = np.float32
    x = f(turns - np.rint(turns)) * f(np.pi)
    q = x * x
    sin = x * _series(q, -1 / 6, 1 / 120, -1 / 5040, 1 / 362880, -2.465e-8)
    cos = _series(q, -1 / 2, 1 / 24, -1 / 720, 1 / 40320, -2.705e-7)
    return multiply_add(cos, cos, -sin * sin), f(2) * sin * cos


@kernel
def _series(q: np.float32, a: float, b: float, c: float, d: float, e: float) -> np.float32:
    """1 + a q + b q^2 + ... + e q^5."""
    return multiply_add(q, multiply_add(q, multiply_add(q, multiply_add(q, multiply_add(q, e, d), c), b), a), 1)


@kernel
def complex_normal(key: int, counter: int) -> tuple[np.float32, np.float32]:
    """Real and imaginary part of a CN(0, 1) number, by the Box-Muller transform."""
    bits = derive(key, counter)
    radius = np.float32(np.sqrt(-logarithm(((bits & 0xFFFFFFFF) + 0.5) * 2.0**-32)))
    cos, sin = phasor((bits >> 32) * 2.0**-32)
    return radius * cos, radius * sin


@kernel
def complex_normals(key: int, counters: np.ndarray, out: np.ndarray) -> None:
    """`complex_normal` for several counters, in a loop that vectorises."""
    for n in range(len(counters)):
        real, imag = complex_normal(key, counters[n])
        out[n] = complex(real, imag)


@kernel
def normal_pair(key: int, counter: int) -> tuple[float, float]:
    """Two independent N(0, 1) numbers."""
    real, imag = complex_normal(key, counter)
    return np.sqrt(2.0) * real, np.sqrt(2.0) * imag


@kernel
def point_in_disc(key: int, counter: int, radius: float) -> tuple[float, float]:
    """Uniform in a disc around the origin. It uses draws `counter` and `counter + 1`."""
    distance = radius * np.sqrt(uniform(key, counter))
    cos, sin = phasor(uniform(key, counter + 1))
    return distance * cos, distance * sin


@kernel
def draw_uniforms(keys: np.ndarray, stream: int, out: np.ndarray) -> None:
    """Fill each row of `out` with the first draws of one stream of that row's episode."""
    for row in range(len(keys)):
        for counter in range(out.shape[1]):
            out[row, counter] = uniform(derive(keys[row], stream), counter)


@kernel
def draw_normals(keys: np.ndarray, stream: int, out: np.ndarray) -> None:
    """Fill each row of `out` [rows, draws, 2] with N(0, 1) numbers: the first draws of one stream of its key."""
    for row in range(len(keys)):
        for counter in range(out.shape[1]):
            out[row, counter, 0], out[row, counter, 1] = normal_pair(derive(keys[row], stream), counter)
