"""The power that the best possible vector receives: maximum-ratio transmission (MRT).

For a channel H [taps, antennas] it is the largest eigenvalue of H^H H. With one tap that is the channel's energy.
"""

from typing import NamedTuple

import numpy as np

from beam_env.kernels.channel import UNROLL, add_product, clear
from beam_env.kernels.compiling import VECTOR_LANES, aligned_zeros, in_parallel, kernel, padded
from beam_env.kernels.draws import phasor, uniform
from beam_env.kernels.link import power_of

SLOTS_WORTH_A_THREAD = 2_000
TOLERANCE = 1e-4  # of the eigenvalue's relative change over two steps; the error that remains is smaller


class Lanczos(NamedTuple):
    """Working memory for the Lanczos iteration. Complex arrays hold their two parts on an axis of length 2."""

    by_antenna: np.ndarray  # [antennas, 2, taps] the channel, scaled to unit energy
    by_tap: np.ndarray  # [taps, 2, antennas] its conjugate
    start: np.ndarray  # [2, taps] fixed random phases
    heard: np.ndarray  # [2, taps]
    vectors: np.ndarray  # [3, 2, antennas] the last three, in turn
    diagonal: np.ndarray  # [steps] of the tridiagonal matrix
    beside: np.ndarray  # [steps] the squares of the entries before them


def mrt_powers(channels: np.ndarray, rows: np.ndarray, powers: np.ndarray) -> None:
    """Fill these rows of powers [rows, slots] from the channels [rows, slots, taps, antennas]."""
    _, slots, taps, antennas = channels.shape
    if taps == 1:
        _energies(channels, rows, powers)
        return

    def work(part: np.ndarray) -> None:
        steps = min(taps, antennas)
        tap_lanes, antenna_lanes = padded(taps, VECTOR_LANES), padded(antennas, VECTOR_LANES)
        memory = Lanczos(
            by_antenna=aligned_zeros(padded(antennas, UNROLL), 2, tap_lanes),
            by_tap=aligned_zeros(padded(taps, UNROLL), 2, antenna_lanes),
            start=aligned_zeros(2, tap_lanes),
            heard=aligned_zeros(2, tap_lanes),
            vectors=aligned_zeros(3, 2, antenna_lanes),
            diagonal=np.zeros(steps),
            beside=np.zeros(steps),
        )
        _largest_eigenvalues(channels, memory, part, powers)

    in_parallel(work, rows, SLOTS_WORTH_A_THREAD // slots)


@kernel
def _energy(channel: np.ndarray) -> float:
    total = 0.0
    for tap in range(len(channel)):
        for antenna in range(channel.shape[1]):
            total += power_of(channel[tap, antenna])
    return total


@kernel
def _energies(channels: np.ndarray, rows: np.ndarray, powers: np.ndarray) -> None:
    for row in rows:
        for slot in range(channels.shape[1]):
            powers[row, slot] = _energy(channels[row, slot])


@kernel
def _largest_eigenvalues(channels: np.ndarray, memory: Lanczos, rows: np.ndarray, powers: np.ndarray) -> None:
    for tap in range(channels.shape[2]):
        memory.start[0, tap], memory.start[1, tap] = phasor(uniform(0, tap))
    for row in rows:
        for slot in range(channels.shape[1]):
            energy = _energy(channels[row, slot])
            powers[row, slot] = 0
            if energy > 0:
                _load(channels[row, slot], np.float32(energy**-0.5), memory)
                powers[row, slot] = energy * _iterate(memory)


@kernel
def _load(channel: np.ndarray, scale: np.float32, memory: Lanczos) -> None:
    for tap in range(len(channel)):
        for antenna in range(channel.shape[1]):
            real, imag = scale * channel[tap, antenna].real, scale * channel[tap, antenna].imag
            memory.by_antenna[antenna, 0, tap], memory.by_antenna[antenna, 1, tap] = real, imag
            memory.by_tap[tap, 0, antenna], memory.by_tap[tap, 1, antenna] = real, -imag


@kernel
def _scale(values: np.ndarray, factor: float) -> None:
    for n in range(values.shape[1]):
        values[0, n], values[1, n] = np.float32(factor) * values[0, n], np.float32(factor) * values[1, n]


@kernel
def _squared_norm(values: np.ndarray) -> float:
    real = imag = np.float32(0)
    for n in range(values.shape[1]):
        real, imag = real + values[0, n] ** 2, imag + values[1, n] ** 2
    return float(real + imag)


@kernel
def _iterate(memory: Lanczos) -> float:
    """Grow the tridiagonal matrix until its largest eigenvalue, which approaches that of H^H H, has settled."""
    vectors, heard, before = memory.vectors, memory.heard, 0.0
    clear(vectors[0])
    add_product(vectors[0], memory.start, memory.by_tap, 0, len(memory.by_tap))
    _scale(vectors[0], _squared_norm(vectors[0]) ** -0.5)
    memory.beside[0] = 0
    for step in range(len(memory.diagonal)):
        previous, current, following = vectors[(step + 2) % 3], vectors[step % 3], vectors[(step + 1) % 3]
        clear(heard)
        add_product(heard, current, memory.by_antenna, 0, len(memory.by_antenna))
        memory.diagonal[step] = _squared_norm(heard)
        if step + 1 == len(memory.diagonal):
            break
        if step % 2 and step > 2:
            value = _top_of_tridiagonal(memory.diagonal, memory.beside, step + 1)
            if value - before < TOLERANCE * value:
                return value
            before = value
        along, back = np.float32(memory.diagonal[step]), np.float32(np.sqrt(memory.beside[step]))
        for part in range(2):
            for n in range(following.shape[1]):
                following[part, n] = -along * current[part, n] - back * previous[part, n]
        add_product(following, heard, memory.by_tap, 0, len(memory.by_tap))
        memory.beside[step + 1] = _squared_norm(following)
        if memory.beside[step + 1] < 1e-12:  # the vectors so far span all of the channel
            break
        _scale(following, memory.beside[step + 1] ** -0.5)
    return _top_of_tridiagonal(memory.diagonal, memory.beside, step + 1)


@kernel
def _top_of_tridiagonal(diagonal: np.ndarray, beside: np.ndarray, size: int) -> float:
    """The largest eigenvalue, by Newton's method on the determinant, from an upper bound (Gershgorin's) downwards."""
    value = 0.0
    for index in range(size):
        after = np.sqrt(beside[index + 1]) if index + 1 < size else 0.0
        value = max(value, diagonal[index] + np.sqrt(beside[index]) + after + 1e-9)
    for _ in range(1_000):
        inverse = slope = total = 0.0  # of the last pivot; and the derivative of the determinant's logarithm
        for index in range(size):
            slope = 1 + beside[index] * slope * inverse**2
            inverse = 1 / (value - diagonal[index] - beside[index] * inverse)
            total += slope * inverse
        if not total > 0:  # rounding has taken it past the eigenvalue
            break
        value -= 1 / total
        if value * total > 1e7:
            break
    return value
