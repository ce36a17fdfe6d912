"""The wideband power of every beam: P = the sum over taps of |h . w|^2. Each vector lane holds one beam."""

import numpy as np

from beam_env.kernels.compiling import VECTOR_LANES, kernel
from beam_env.kernels.tr38901.lanes import Complex, fused, load, repeat, store

TAPS_AT_ONCE = 4


@kernel
def beam_powers(elements: np.ndarray, taps: int, codebook: np.ndarray, powers: np.ndarray) -> None:
    """Fill powers [blocks * 16] from elements [antennas, 2, taps] and codebook [blocks, antennas, 2, 16].

    The taps are taken in fours, so those up to the next multiple of four must be zeros.
    """
    for block in range(len(codebook)):
        power = repeat(0)
        for tap in range(0, taps, TAPS_AT_ONCE):
            a = b = c = d = (repeat(0), repeat(0))
            for antenna in range(codebook.shape[1]):
                weight = load(codebook, (block, antenna, 0, 0)), load(codebook, (block, antenna, 1, 0))
                a = _add_antenna(a, weight, elements, antenna, tap)
                b = _add_antenna(b, weight, elements, antenna, tap + 1)
                c = _add_antenna(c, weight, elements, antenna, tap + 2)
                d = _add_antenna(d, weight, elements, antenna, tap + 3)
            for real, imag in (a, b, c, d):
                power = fused(real, real, fused(imag, imag, power))
        store(powers, (block * VECTOR_LANES,), power)


@kernel
def _add_antenna(total: Complex, weight: Complex, elements: np.ndarray, antenna: int, tap: int) -> Complex:
    """total + weight * the tap's channel at this antenna, in complex arithmetic."""
    at, lane = np.uint64(antenna), np.uint64(tap)
    real, imag = repeat(elements[at, 0, lane]), repeat(elements[at, 1, lane])
    return (
        fused(-weight[1], imag, fused(weight[0], real, total[0])),
        fused(weight[0], imag, fused(weight[1], real, total[1])),
    )
