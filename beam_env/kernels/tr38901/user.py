"""Where the user is. It moves on a straight line at a steady speed, and turns back at the site's edge."""

from typing import Any

import numpy as np

from beam_env.kernels.compiling import kernel
from beam_env.kernels.draws import USER, derive, uniform

TURN = 2 * np.pi
HALF_SECTOR = np.pi / 3  # radians to either side of the x axis
DISTANCE, BEARING, HEADING, SPEED, SIGHT = range(5)  # the draws of the user


@kernel
def place_user(key: int, site: Any, state: Any) -> None:
    """Step 1: draw a start that is uniform over the site's area, a heading and a speed."""
    user = derive(key, USER)
    distance = np.sqrt(site.inner_m**2 + (site.outer_m**2 - site.inner_m**2) * uniform(user, DISTANCE))
    azimuth = HALF_SECTOR * (2 * uniform(user, BEARING) - 1)
    x, y = distance * np.cos(azimuth), distance * np.sin(azimuth)
    state.heading = uniform(user, HEADING)
    cos, sin = np.cos(TURN * state.heading), np.sin(TURN * state.heading)
    state.start[0], state.start[1], state.direction[0], state.direction[1] = x, y, cos, sin
    state.ahead, state.behind = _distance_to_edge(site, x, y, cos, sin), _distance_to_edge(site, x, y, -cos, -sin)
    state.stride = site.slot_s * (site.slowest_mps + (site.fastest_mps - site.slowest_mps) * uniform(user, SPEED))


@kernel
def _distance_to_edge(site: Any, x: float, y: float, cos: float, sin: float) -> float:
    """Metres from (x, y) in the direction (cos, sin) to the first of the site's two arcs and two sides."""
    nearest = -(x * cos + y * sin)  # along the line, to its closest point to the base station
    closest_squared = (x * sin - y * cos) ** 2  # the squared distance of that point from the base station
    distance = nearest + np.sqrt(max(site.outer_m**2 - closest_squared, 0.0))
    if nearest > 0 and closest_squared < site.inner_m**2:
        distance = nearest - np.sqrt(site.inner_m**2 - closest_squared)
    for side in (-1.0, 1.0):
        out_x, out_y = -np.sin(HALF_SECTOR), side * np.cos(HALF_SECTOR)
        if cos * out_x + sin * out_y > 0:
            distance = min(distance, -(x * out_x + y * out_y) / (cos * out_x + sin * out_y))
    return max(distance, 1e-9)


@kernel
def progress(state: Any, slot: int) -> float:
    """Metres from the start along the heading: a triangle wave between -behind and ahead."""
    chord = state.ahead + state.behind
    covered = slot * state.stride
    covered -= 2 * chord * np.floor((covered + state.behind) / (2 * chord))
    return min(covered, 2 * state.ahead - covered)


@kernel
def position(state: Any, along: float) -> tuple[float, float]:
    """The user's x and y in metres, at this progress."""
    return state.start[0] + along * state.direction[0], state.start[1] + along * state.direction[1]


@kernel
def direct_path(site: Any, state: Any, along: float) -> tuple[float, float, float]:
    """The line from the array to the user at this progress: its length in metres, its azimuth and zenith in turns."""
    x, y = position(state, along)
    length = np.sqrt(x * x + y * y + site.height_m**2)
    return length, np.arctan(y / x) / TURN, np.arccos(-site.height_m / length) / TURN
