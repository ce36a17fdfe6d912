"""Which passes share measured slots, in one recording or in two. Slots that merely look alike are not shared.

A measured slot is known by a sketch: a few projections of its powers in dB, which ignore the unit and the carrier's
phase. Noise makes each measurement unique, so two slots with one sketch are one measurement. Where slots repeat by
chance, as best beams and coarse readings do, only a long enough run of equal slots counts.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from beam_env.blas import product

PROJECTIONS = 8
FLOOR_DB = 40.0  # below a slot's strongest beam, rounding errors would outweigh the measurement
EQUAL_DB = 0.002
NEAR_DB = 0.02  # what saving in another unit changes, besides rounding to a step
COARSE_DB = 0.1  # a rounding error as large as a receiver's noise, so that only a long stretch tells
STEPS_DB = (2.0, 1.0, 0.5, 0.25, 0.2, 0.1, 0.05)
MOST_BROKEN = 0.25  # if more of the repeated slots have different neighbours, the file repeats slots by chance
RUN_CHANGES = 8  # that make a run of coarse slots unique
SPARE_BITS = 8.0  # by which a run of best beams must be more surprising than chance allows
CHUNK_ROWS = 16_384


class Sketch(NamedTuple):
    """Passes, in a form that is enough to know their slots again."""

    slots: np.ndarray  # float32 [rows, projections], or the best beams, int [rows, 1]
    lengths: np.ndarray  # of the passes
    step_db: np.ndarray  # [] to which the powers were rounded; 0 if they are on no step
    fine: np.ndarray  # bool [] whether hardly any value stands twice

    def rows(self, starts: np.ndarray, lengths: np.ndarray) -> Sketch:
        """These stretches of rows, each as a pass."""
        rows = np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        return self._replace(slots=self.slots[rows], lengths=lengths)


def sketch(values: np.ndarray, lengths: np.ndarray) -> Sketch:
    """The sketch of a recording's values: channels, powers or best beams."""
    if values.dtype.kind == "i":
        return Sketch(values, lengths, np.array(0.0), np.array(False))
    beams, traced = values.shape[1], values.dtype.kind == "c"
    draws = np.random.PCG64(0).random_raw((beams, min(PROJECTIONS, beams - 1))) / 2.0**64
    # Orthonormal and of zero sum, so that a projection has the noise of one beam, and none of the level.
    axes, scale = np.linalg.qr(draws - draws.mean(0))
    axes *= np.sign(np.diag(scale))
    parts = []
    for start in range(0, len(values), CHUNK_ROWS):
        chunk = values[start : start + CHUNK_ROWS]
        powers = np.abs(np.fft.fft(chunk.astype(complex))) ** 2 if traced else chunk.astype(float)
        level_db = 10 * np.log10(np.maximum(powers, powers.max(-1, keepdims=True) * 10 ** (-FLOOR_DB / 10)))
        parts.append((product(level_db, axes) + traced * level_db.mean(-1, keepdims=True)).astype(np.float32))
    sample = np.unique(values[:: len(values) // 256 + 1], axis=0)
    sample = sample[sample != 0]
    above_db = 10 * np.log10(np.abs(sample).astype(float) / np.abs(sample).max())
    step_db = next((step for step in STEPS_DB if np.abs((above_db / step + 0.5) % 1 - 0.5).mean() < 0.05), 0.0)
    fine = len(np.unique(sample)) > 0.9 * len(sample)
    return Sketch(np.concatenate(parts), lengths, np.array(step_db), np.array(fine))


def shared(passes: Sketch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Numbers that each stand for one measured slot or run of slots, and the passes that hold them."""
    owner = np.repeat(np.arange(len(passes.lengths)), passes.lengths)
    follows = np.concatenate([[False], owner[1:] == owner[:-1]])
    if passes.slots.dtype.kind == "i":
        beams = passes.slots[:, 0].astype(np.int64)
        _, move, counts = np.unique(np.diff(beams, prepend=0), return_inverse=True, return_counts=True)
        surprise = np.log2(len(beams) / counts[move]) * follows
        yield _runs(beams.view(np.uint64), surprise, 2 * np.log2(len(beams)) + SPARE_BITS, owner)
        return
    for offset in (0.0, 0.5):  # two grids, since a copy may round to the other side of a border of one
        cells = np.floor(passes.slots[:, :4] / EQUAL_DB + offset).astype(np.int64).view(np.uint64)
        symbols = (cells * np.random.PCG64(1).random_raw(cells.shape[1])).sum(-1)
        unique = _unique_measurements(symbols, follows, bool(passes.fine) and cells.shape[1] == 4)
        yield symbols[unique], owner[unique]
        yield _runs(symbols, follows & (symbols != np.roll(symbols, 1)), RUN_CHANGES, owner)


def _unique_measurements(symbols: np.ndarray, follows: np.ndarray, fine: bool) -> np.ndarray:
    """Flags of the slots whose repeats are copies. Unlike a chance repeat, a copy has its original's neighbours."""
    _, kind, counts = np.unique(symbols, return_inverse=True, return_counts=True)
    order = kind.argsort(kind="stable")
    repeats = kind[order[1:]] == kind[order[:-1]]
    one, other = order[:-1][repeats], order[1:][repeats]
    before, after = np.where(follows, np.roll(kind, 1), -1), np.where(np.roll(follows, -1), np.roll(kind, -1), -1)
    broken = (before[one] == kind[one]) | (after[one] == kind[one])  # a user that stands still
    by_chance = np.zeros(len(counts), bool)
    by_chance[kind[one[broken]]] = True
    for side in (before, after):
        broken |= (side[one] != side[other]) & (side[one] >= 0) & (side[other] >= 0)
    doubtful = np.full(len(counts), len(broken) > 0 and broken.mean() > MOST_BROKEN)
    doubtful[kind[one[broken]]] = True
    return ~(by_chance | (doubtful & ~(fine & (counts <= 3))))[kind]


def _runs(symbols: np.ndarray, worth: np.ndarray, needed: float, owner: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A hash of the shortest run from each slot on that is worth `needed`, where that ends within its pass."""
    total, base = np.cumsum(worth), 0x9E3779B97F4A7C15
    last = np.searchsorted(total, total + needed - 1e-6)
    first = np.flatnonzero(np.append(owner, -1)[last] == owner)
    powers, inverses = (np.cumprod(np.full(len(symbols), b, np.uint64)) for b in (base, pow(base, -1, 2**64)))
    mixed = (symbols + np.uint64(1)) * np.uint64(0xBF58476D1CE4E5B9)
    sums = np.concatenate([np.zeros(1, np.uint64), np.cumsum((mixed ^ (mixed >> np.uint64(29))) * powers)])
    return (sums[last[first] + 1] - sums[first]) * inverses[first], owner[first]


def met(passes: Sketch, known: Sketch) -> np.ndarray:
    """Flags of the passes that hold a slot of the known ones, be it in another unit, order or rounding."""
    count, flags = len(passes.lengths), np.zeros(len(passes.lengths), bool)
    if (passes.slots.dtype.kind, passes.slots.shape[1]) != (known.slots.dtype.kind, known.slots.shape[1]):
        return flags
    slots, lengths = np.concatenate([passes.slots, known.slots]), np.concatenate([passes.lengths, known.lengths])
    for numbers, owner in shared(Sketch(slots, lengths, passes.step_db, passes.fine & known.fine)):
        flags[owner[(owner < count) & np.isin(numbers, numbers[owner >= count])]] = True
    exact = slots.dtype.kind == "i" or passes.step_db == known.step_db > 0  # a copy is rounded as its original was
    return flags if exact else flags | _met_rounded(passes, known)


def _met_rounded(passes: Sketch, known: Sketch) -> np.ndarray:
    """Flags of the passes that, laid along a known one, differ from it by no more than rounding explains."""
    from scipy.spatial import KDTree

    variance, size = (passes.step_db**2 + known.step_db**2) / 12 + NEAR_DB**2, known.slots.shape[1]
    ends, flags = np.cumsum(known.lengths), np.zeros(len(passes.lengths), bool)
    fewest = 3 if variance < COARSE_DB**2 else RUN_CHANGES
    _, nearest = KDTree(known.slots).query(passes.slots, 4, distance_upper_bound=np.sqrt(3 * size * variance))
    for number, (end, length) in enumerate(zip(np.cumsum(passes.lengths), passes.lengths, strict=True)):
        slots, near = passes.slots[end - length : end], nearest[end - length : end]
        rows, ranks = np.nonzero(near < len(known.slots))
        found = np.column_stack([np.searchsorted(ends, near[rows, ranks], "right"), near[rows, ranks] - rows])
        alignments, votes = np.unique(found, axis=0, return_counts=True)
        for other, shift in alignments[np.argsort(-votes)[:8]]:
            first, last = max(ends[other] - known.lengths[other] - shift, 0), min(ends[other] - shift, length)
            ours, theirs = slots[first:last], known.slots[first + shift : last + shift]
            close = np.square(ours - theirs).mean() <= variance * min(1 + 4 * np.sqrt(2 / ours.size), 1.5)
            # A calm stretch is close to many others; only a whole pass, or one that moves beyond the rounding, tells.
            whole = len(ours) == length == known.lengths[other]
            flags[number] |= close and len(ours) >= fewest and (whole or ours.var(0).mean() > 1.5 * variance)
    return flags
