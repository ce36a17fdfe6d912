"""Antenna arrays: where their elements are, and how a path from a direction meets them."""

from math import prod
from typing import NamedTuple

import numpy as np

Shape = int | tuple[int, int]  # a number in one row, or (rows, columns)


def shape_of(shape: Shape) -> tuple[int, int]:
    """(rows, columns) of elements or of beams."""
    return (1, shape) if isinstance(shape, int) else (shape[0], shape[1])


def size_of(shape: Shape) -> int:
    """How many elements or beams that is."""
    return prod(shape_of(shape))


def cells_of(shape: Shape) -> np.ndarray:
    """The row and the column [size, 2] of each entry. The index of an entry is row * columns + column."""
    return np.stack(np.divmod(np.arange(size_of(shape)), shape_of(shape)[1]), -1)


def direction(zenith: np.ndarray, azimuth: np.ndarray) -> np.ndarray:
    """The direction [..., 2] of angles in radians: (cos zenith, sin zenith * sin azimuth)."""
    return np.stack(np.broadcast_arrays(np.cos(zenith), np.sin(zenith) * np.sin(azimuth)), -1)


def level_direction(sines: np.ndarray) -> np.ndarray:
    """The direction [..., 2] in the horizontal plane, from the sine of its angle off broadside."""
    return np.stack([np.zeros_like(sines), sines], -1)


class Array(NamedTuple):
    """Elements half a wavelength apart: rows above each other, and columns side by side. A line has one row."""

    rows: int
    columns: int

    def steering(self, directions: np.ndarray) -> np.ndarray:
        """The channel [..., elements] of a unit path from each direction (v, u): exp(-j pi (row v + column u))."""
        return np.exp(-1j * np.pi * (directions @ cells_of(self).T))

    def beams(self, directions: np.ndarray, used: Shape) -> np.ndarray:
        """Weights [elements, beams] of unit norm towards directions [beams, 2], on the first `used` elements."""
        active = (cells_of(self) < shape_of(used)).all(-1)
        return (self.steering(directions).conj() * active / np.sqrt(active.sum())).T
