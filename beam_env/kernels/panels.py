"""An element's pattern, and the user's panels. Angles are in turns: one turn is 360 degrees."""

from typing import Any

import numpy as np

from beam_env.kernels.arithmetic import LN_10, multiply_add
from beam_env.kernels.compiling import kernel
from beam_env.kernels.draws import BEARING, derive, phasor, uniform


@kernel
def element_amplitude(
    curvature: np.float32, floor_db: np.float32, azimuth: np.float32, zenith: np.float32
) -> np.float32:
    """An element's amplitude over its peak, 10^(-loss / 20), to 1e-6: a series for its 8th root, squared thrice.

    `curvature` is 12 / beamwidth^2. The azimuth is from the broadside, within half a turn.
    """
    f = np.float32
    tilt = zenith - f(0.25)
    loss_db = min(curvature * multiply_add(azimuth, azimuth, tilt * tilt), floor_db)
    x = loss_db * f(-LN_10 / 20 / 8)
    root = multiply_add(x, multiply_add(x, multiply_add(x, multiply_add(x, 1 / 5040, 1 / 720), 1 / 120), 1 / 24), 1 / 6)
    root = multiply_add(x, multiply_add(x, multiply_add(x, root, 1 / 2), 1), 1)
    root *= root
    root *= root
    return root * root


@kernel
def user_bearing(key: int, turns_a_slot: float, slot: int) -> float:
    """Where the user's first panel faces in this slot, from the x axis."""
    return uniform(derive(key, BEARING), 0) + turns_a_slot * slot


@kernel
def draw_bearings(keys: np.ndarray, turns_a_slot: float, bearings: np.ndarray) -> None:
    """Fill bearings [episodes, slots] for the episodes with these keys."""
    for row in range(len(keys)):
        for slot in range(bearings.shape[1]):
            bearings[row, slot] = user_bearing(keys[row], turns_a_slot, slot)


@kernel
def hear_paths(
    site: Any, element: int, bearing: float, azimuths: np.ndarray, zeniths: np.ndarray, out: np.ndarray
) -> None:
    """Fill out [2, paths] with what one of the user's elements receives of unit paths that arrive from these angles.

    It leaves out the element's peak gain. The second panel faces the other way.
    """
    f = np.float32
    minus_half: Any = f(-0.5)
    panel, place = divmod(element, site.ue_rows * site.ue_columns)
    row, column = f(place // site.ue_columns), f(place % site.ue_columns)
    facing = bearing + panel / 2
    broadside, curvature, floor_db = f(facing - np.rint(facing)), f(12 / site.ue_width**2), f(site.ue_floor_db)
    for path in range(len(azimuths)):
        azimuth, zenith = azimuths[path] - broadside, abs(zeniths[path])
        azimuth -= np.rint(azimuth)
        amplitude = element_amplitude(curvature, floor_db, azimuth, zenith)
        up, level = phasor(zenith)
        cos, sin = phasor(minus_half * (row * up + column * level * phasor(azimuth)[1]))
        out[0, path], out[1, path] = amplitude * cos, amplitude * sin
