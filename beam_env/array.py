"""Antenna arrays: where their elements are, what each one radiates, and how a path from a direction meets them."""

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

import numpy as np

Shape = int | tuple[int, int]  # a number in one row, or (rows, columns)
MOST_BEAMS = 4_096  # that can be served, or pairs of them
ORDERS = ("rows", "deepmimo", "sionna")  # in which the elements can be listed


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


class Element(NamedTuple):
    """The pattern of one vertically polarised element, in the form of table 7.3-1 of TR 38.901.

    At an angle a off broadside, its gain in dB is gain_db - min(12 (a / beamwidth_deg)^2, floor_db). The default is
    isotropic. A source applies the pattern, so its channels include it.
    """

    gain_db: float = 0.0
    beamwidth_deg: float = np.inf
    floor_db: float = 0.0


@dataclass(frozen=True)
class Array:
    """Elements half a wavelength apart: rows above each other, and columns side by side. A line has one row."""

    rows: int
    columns: int
    element: Element = Element()  # noqa: RUF009

    @property
    def shape(self) -> tuple[int, int]:
        """(rows, columns)."""
        return self.rows, self.columns

    @property
    def places(self) -> np.ndarray:
        """The row and the column [elements, 2] of each element, which is its place in half wavelengths."""
        return cells_of(self.shape)

    def steering(self, directions: np.ndarray) -> np.ndarray:
        """The channel [..., elements] of a unit path from each direction (v, u): exp(-j pi (row v + column u))."""
        return np.exp(-1j * np.pi * (directions @ self.places.T))

    def beams(self, directions: np.ndarray, used: Shape) -> np.ndarray:
        """Weights [elements, beams] of unit norm towards directions [beams, 2], on the first `used` elements."""
        active = (self.places < shape_of(used)).all(-1)
        return (self.steering(directions).conj() * active / np.sqrt(active.sum())).T

    def usual_beams(self, covers_sector: bool) -> dict[str, Shape]:
        """The `narrow_beams` and `wide_beams` that suit this array."""
        if covers_sector:
            wide = _largest_divisor(self.rows, self.rows // 2), _largest_divisor(self.columns, self.columns // 2)
            narrow = self.rows, 2 * self.columns if 2 * size_of(self.shape) <= 1_024 else self.columns
            return {"narrow_beams": narrow, "wide_beams": wide if size_of(wide) > 1 else self.shape}
        wide_beams = _largest_divisor(self.columns, self.columns // 4)
        return {"narrow_beams": self.columns, "wide_beams": wide_beams if wide_beams > 1 else self.columns}

    def from_order(self, channels: np.ndarray, order: str) -> np.ndarray:
        """A view [..., rows, columns] in our order, of channels [..., elements] that are listed in one of `ORDERS`."""
        if order == "sionna":
            grid = channels.reshape(*channels.shape[:-1], self.columns, self.rows).swapaxes(-1, -2)
        else:
            grid = channels.reshape(*channels.shape[:-1], self.rows, self.columns)
        return turned(grid, order)


def turned(grid: np.ndarray, order: str) -> np.ndarray:
    """Channels [..., rows, columns] with the axes reversed that DeepMIMO or Sionna RT count from the other end."""
    return np.flip(grid, {"rows": (), "deepmimo": (-2, -1), "sionna": (-1,)}[order])


def _largest_divisor(number: int, most: int) -> int:
    return max((part for part in range(1, most + 1) if number % part == 0), default=1)
