"""The beams among which `neural-tracker` chooses its probes, in levels from fine to coarse."""

from typing import NamedTuple

import numpy as np

from beam_align.agents.trackers.features import beams_by_direction
from beam_align.agents.trackers.network import LEVELS
from beam_env import Settings, codebook
from beam_env.array import level_direction

# For each level: the share of the array that a beam uses, and the number of its beams over that of the elements.
PARTS = ((1 / 2, 5 / 4), (1 / 4, 1 / 2))


class Candidates(NamedTuple):
    """B beams. A level's number says how wide its beams are: each level has half the elements of the one before."""

    weights: np.ndarray  # complex [antennas, B]
    levels: slice  # the numbers of its levels
    covering: np.ndarray  # [N, levels] the beam of each level that covers each cell, counted from the end
    inside: np.ndarray  # [levels, N, B] flags of the cells that belong to each beam


def usual_levels(settings: Settings, name: str) -> Candidates:
    """The finest levels of the codebook of this name."""
    book = codebook.book(settings, name)
    levels = [book.level(grid) for grid in book.grids[::-1][:LEVELS]]
    distances = book.distances(codebook.book(settings, "narrow").places[beams_by_direction(settings)])
    covering = np.stack([level[distances[:, level].argmin(-1)] for level in levels], -1) - len(book)
    count = sum(map(len, levels))
    inside = covering.T[..., None] == np.arange(-count, 0)
    return Candidates(book.weights[:, -count:], slice(len(levels)), covering, inside)


def parts_of_array(settings: Settings) -> Candidates:
    """Beams on a half and on a quarter of the array. Neighbours use its opposite ends.

    Two neighbours cover what one wide beam does, and the phase between them gives the angle as the whole array would.
    """
    antennas = settings.num_antennas
    served = codebook.book(settings, "narrow").directions[beams_by_direction(settings), 1]
    counts = [round(antennas * beams) for _, beams in PARTS]
    weights = np.zeros((antennas, sum(counts)), complex)
    covering, inside = np.zeros((len(served), len(PARTS)), int), np.zeros((len(PARTS), len(served), sum(counts)), bool)
    for level, (share, _) in enumerate(PARTS):
        beams = np.arange(counts[level]) - sum(counts[: level + 1])
        sines, used = codebook.beam_sines(len(beams), "sine"), int(antennas * share)
        weights[:, beams] = settings.array.beams(level_direction(sines), used)
        weights[:, beams[1::2]] = np.roll(weights[:, beams[1::2]], antennas - used, 0)
        distances = np.abs(served[:, None] - sines)
        covering[:, level] = beams[distances.argmin(1)]
        inside[level, np.arange(len(served)), covering[:, level]] = True
        inside[level, distances.argmin(0), beams] = True
    return Candidates(weights, slice(1, 1 + len(PARTS)), covering, inside)
