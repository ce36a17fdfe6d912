"""Codebooks, as lists of beams. A beam with weights w hears the channel h as the sum of h * w."""

import cmath
import math
from itertools import product
from typing import NamedTuple

import numpy as np

from slow.rounding import TooCloseToCall
from slow.settings import grid

OWN_PROBE_IDS = 2**50
OWN_SERVED_IDS = 2**51
IDS_OF_ONE_USER_BEAM = 2**52


class Beam(NamedTuple):
    weights: np.ndarray | None  # [antennas] of unit norm; None for a beam of a log
    id: int  # keys its noise, so that a beam meets the same noise in every codebook
    user_beams: tuple = (0,)  # it is heard through the best of these


def cells(shape):
    """(row, column) of each element or beam, row by row."""
    rows, columns = grid(shape)
    return list(product(range(rows), range(columns)))


def cell_centre(span, index, count):
    """The centre of one of `count` equal parts of a (low, high) span."""
    low, high = span
    return low + (high - low) * (index + 0.5) / count


def phase_steps(s, shape, row, column):
    """For one beam of a grid: the phase from one row of elements to the next, and from one column to the next."""
    rows, columns = grid(shape)
    if isinstance(s.antennas, tuple):
        zenith = math.radians(cell_centre(s.zenith_deg, row, rows))
        azimuth = math.radians(cell_centre(s.azimuth_deg, column, columns))
        return math.pi * math.cos(zenith), math.pi * math.sin(zenith) * math.sin(azimuth)
    if s.beam_spacing == "sine":
        return 0, math.pi * cell_centre((-1, 1), column, columns)
    return 0, math.pi * math.sin(math.radians(cell_centre((-90, 90), column, columns)))


def steered(s, shape, elements):
    """A grid of beams, each on the first `elements` of the array."""
    used = set(cells(elements)) & set(cells(s.antennas))
    first_id = (len(cells(shape)) * 2048 + len(used)) * 2048
    beams = []
    for index, cell in enumerate(cells(shape)):
        down, across = phase_steps(s, shape, *cell)
        weights = []
        for row, column in cells(s.antennas):
            magnitude = 1 / math.sqrt(len(used)) if (row, column) in used else 0
            weights.append(cmath.rect(magnitude, row * down + column * across))
        beams.append(Beam(np.array(weights), first_id + index))
    return beams


def own(matrix, first_id):
    """The columns of a user's matrix, scaled to unit norm."""
    return [Beam(column / np.linalg.norm(column), first_id + index) for index, column in enumerate(matrix.T)]


def user_weights(s):
    """The user's beams, panel by panel, each with a weight for every element of every panel."""
    rows, columns = grid(s.ue_beams)
    elements = [(panel, *cell) for panel in range(s.ue_panels) for cell in cells(s.ue_antennas)]
    found = []
    for panel, (row, column) in product(range(s.ue_panels), cells(s.ue_beams)):
        zenith = math.radians(cell_centre((45, 135), row, rows))
        azimuth = math.radians(cell_centre((-90, 90), column, columns))
        down, across = math.pi * math.cos(zenith), math.pi * math.sin(zenith) * math.sin(azimuth)
        weights = np.array([cmath.rect(on == panel, r * down + c * across) for on, r, c in elements])
        found.append(weights / np.linalg.norm(weights))
    return found


def choices(s, beams):
    """What an agent chooses among: each pair, or each beam with all the user's."""
    every = tuple(range(s.user_beams))
    if not s.beam_pairs:
        return [beam._replace(user_beams=every) for beam in beams]
    return [Beam(beam.weights, beam.id + IDS_OF_ONE_USER_BEAM * own, (own,)) for beam in beams for own in every]


def served(s):
    return choices(s, narrow(s))


def narrow(s):
    if not s.source.has_array:
        return [Beam(None, index) for index in range(s.narrow_beams)]
    if not isinstance(s.serve_codebook, str):
        return own(s.serve_codebook, OWN_SERVED_IDS)
    return steered(s, s.narrow_beams, s.antennas)


def levels(s):
    """The grids of the hierarchical codebook, coarse to fine. Each is half of the next, rounded up."""
    least_rows, least_columns = s.wide_beams if isinstance(s.antennas, tuple) else (1, 2)
    found = [grid(s.narrow_beams)]
    while found[0] != (least_rows, least_columns):
        rows, columns = found[0]
        found.insert(0, (max(math.ceil(rows / 2), least_rows), max(math.ceil(columns / 2), least_columns)))
    return found


def with_rounded_phases(beam, bits):
    step = 2 * math.pi / 2**bits
    weights = []
    for weight in beam.weights:
        steps = cmath.phase(weight) / step
        if weight and math.isclose(steps % 1, 0.5):
            raise TooCloseToCall
        weights.append(cmath.rect(abs(weight), step * round(steps)))
    return Beam(np.array(weights), beam.id)


def probed(s):
    if not isinstance(s.probe_codebook, str):
        beams = own(s.probe_codebook, OWN_PROBE_IDS)
    elif s.probe_codebook == "wide":
        beams = steered(s, s.wide_beams, s.wide_beams)
    elif s.probe_codebook == "narrow":
        beams = narrow(s)
    else:
        beams = [beam for level in levels(s)[:-1] for beam in steered(s, level, level)] + narrow(s)
    if s.phase_bits:
        beams = [with_rounded_phases(beam, s.phase_bits) for beam in beams]
    return choices(s, beams)


def probe_levels(s):
    """The indices of the probe beams, level by level. Only the hierarchical codebook has more than one level."""
    if not isinstance(s.probe_codebook, str):
        sizes = [s.probe_codebook.shape[1]]
    elif s.probe_codebook == "hierarchical":
        sizes = [rows * columns for rows, columns in levels(s)]
    else:
        sizes = [len(cells(s.wide_beams if s.probe_codebook == "wide" else s.narrow_beams))]
    return [range(sum(sizes[:number]), sum(sizes[: number + 1])) for number in range(len(sizes))]


def first_probes(s):
    """The indices of the beams that `reset` measures. Pairs take the user's beams in turn."""
    if s.first_probes is not None:
        return list(s.first_probes)
    return [beam * s.per_beam + number % s.per_beam for number, beam in enumerate(first_beams(s))]


def first_beams(s):
    found = probe_levels(s)
    wide_level = found[0]
    for level in found:
        if len(level) <= len(cells(s.wide_beams)):
            wide_level = level
    if s.num_first_probes is not None:
        count = s.num_first_probes
        level = next(level for level in [wide_level, *found] if len(level) >= count)
        return [level[index * len(level) // count] for index in range(count)]
    if not isinstance(s.probe_codebook, str) or s.probe_codebook != "narrow":
        return list(wide_level)
    if grid(s.narrow_beams)[0] == 1:
        return list(wide_level[::4])
    # Every second beam of every second row, shifted by one from each such row to the next.
    chosen = []
    for index, (row, column) in enumerate(cells(s.narrow_beams)):
        if row % 2 == 0 and column % 2 == row // 2 % 2:
            chosen.append(index)
    return chosen
