"""Where the user is. It moves on a straight line at a steady speed, and turns back at the site's edge."""

from typing import Any

import numpy as np

from beam_env.kernels.compiling import kernel
from beam_env.kernels.draws import BUILDING, USER, derive, normal_pair, uniform

TURN = 2 * np.pi
HALF_SECTOR = np.pi / 3  # radians to either side of the x axis
STREET_HEIGHT_M, FLOOR_M, DEEPEST_M = 1.5, 3.0, 25.0
LOSS_INDOORS_DB_PER_M = 0.5
DISTANCE, BEARING, HEADING, SPEED, SIGHT, ENVIRONMENT, ENVIRONMENT_HEIGHT, REDRAWS = range(8)  # the draws of the user
INDOOR, FLOORS, FLOOR, WALL, PENETRATION, DEPTH = range(6)  # those of its building


@kernel
def place_user(key: int, site: Any, state: Any) -> None:
    """Step 1: draw a start that is uniform over the sector or the first site's hexagon, a heading and a speed."""
    user, draw = derive(key, USER), DISTANCE
    while True:
        distance = np.sqrt(site.inner_m**2 + (site.outer_m**2 - site.inner_m**2) * uniform(user, draw))
        azimuth = site.sectors * HALF_SECTOR * (2 * uniform(user, draw + BEARING) - 1)
        x, y = distance * np.cos(azimuth), distance * np.sin(azimuth)
        if site.sectors == 1 or _is_in_hexagon(site, x, y):
            break
        draw += REDRAWS
    state.heading = uniform(user, HEADING)
    cos, sin = np.cos(TURN * state.heading), np.sin(TURN * state.heading)
    state.start[0], state.start[1], state.direction[0], state.direction[1] = x, y, cos, sin
    state.ahead, state.behind = _distance_to_edge(site, x, y, cos, sin), _distance_to_edge(site, x, y, -cos, -sin)
    state.stride = site.slot_s * (site.slowest_mps + (site.fastest_mps - site.slowest_mps) * uniform(user, SPEED))
    _enter_building(derive(key, BUILDING), site, state)


@kernel
def _enter_building(key: int, site: Any, state: Any) -> None:
    """Draw whether the user is indoors and, if so, its floor and the loss of equation 7.4-2."""
    state.indoor = uniform(key, INDOOR) < site.indoor
    state.user_height_m, state.indoor_m, state.penetration_db = STREET_HEIGHT_M, 0.0, 0.0
    if state.indoor:
        floors = 4 + int(5 * uniform(key, FLOORS))
        state.user_height_m += FLOOR_M * int(floors * uniform(key, FLOOR))
        state.indoor_m = DEEPEST_M * min(uniform(key, DEPTH), uniform(key, DEPTH + 1))
        is_high = uniform(key, WALL) < 0.5
        wall_db = site.high_wall_db if is_high else site.low_wall_db
        spread_db = site.high_wall_spread_db if is_high else site.low_wall_spread_db
        state.penetration_db = (
            wall_db + LOSS_INDOORS_DB_PER_M * state.indoor_m + spread_db * normal_pair(key, PENETRATION)[0]
        )


@kernel
def _side(site: Any, number: int) -> tuple[float, float, float]:
    """A side of the sector or of the hexagon: the direction in which it faces out, and its distance from the site."""
    if site.sectors == 1:
        return -np.sin(HALF_SECTOR), (2 * number - 1) * np.cos(HALF_SECTOR), 0.0
    angle = TURN * (number + 0.5) / 6
    return np.cos(angle), np.sin(angle), site.outer_m * np.sqrt(3) / 2


@kernel
def _is_in_hexagon(site: Any, x: float, y: float) -> bool:
    for number in range(6):
        out_x, out_y, side_m = _side(site, number)
        if x * out_x + y * out_y > side_m:
            return False
    return True


@kernel
def _distance_to_edge(site: Any, x: float, y: float, cos: float, sin: float) -> float:
    """Metres from (x, y) in the direction (cos, sin) to the first of the site's two circles and its sides."""
    nearest = -(x * cos + y * sin)  # along the line, to its closest point to the base station
    closest_squared = (x * sin - y * cos) ** 2  # the squared distance of that point from the base station
    distance = nearest + np.sqrt(max(site.outer_m**2 - closest_squared, 0.0))
    if nearest > 0 and closest_squared < site.inner_m**2:
        distance = nearest - np.sqrt(site.inner_m**2 - closest_squared)
    for number in range(2 * site.sectors):
        out_x, out_y, side_m = _side(site, number)
        if cos * out_x + sin * out_y > 0:
            distance = min(distance, (side_m - (x * out_x + y * out_y)) / (cos * out_x + sin * out_y))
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
    return path_to(x, y, state.user_height_m - site.height_m)


@kernel
def path_to(x: float, y: float, z: float) -> tuple[float, float, float]:
    """The length, the azimuth and the zenith of the line from the origin to this point."""
    length = np.sqrt(x * x + y * y + z * z)
    return length, np.arctan(y / x) / TURN + (0.5 if x < 0 else 0.0), np.arccos(z / length) / TURN
