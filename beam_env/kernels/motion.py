"""The user's track, and when its line of sight is blocked."""

from typing import Any

import numpy as np

from beam_env.kernels.compiling import kernel
from beam_env.kernels.draws import BLOCKAGE, USER, derive, phasor, point_in_disc, uniform

X, Y, HEADING, BLOCKED = range(4)  # columns of a track; the heading is in turns

STRAIGHT_S = 1.0
STEP_S = 0.1
STEERING_LAG_S = 0.2
# As shares of the disc's radius: where the user starts to turn back, and the radius of its turn.
TURN_FROM = 0.8
TURN_RADIUS = 0.25


@kernel
def draw_track(key: int, site: Any, track: np.ndarray) -> None:
    """Fill track [slots, 4]: the user goes straight for a second, and then steers to stay near the disc.

    The user turns back onto a chord as far from the base station as its first one was, scaled to the circle in
    which it goes straight. So the spread of distances and of angular rates stays what it was at the start.
    """
    user = derive(key, USER)
    x, y = point_in_disc(user, 0, site.radius_m)
    heading = uniform(user, 2)
    speed = site.slowest_mps + (site.fastest_mps - site.slowest_mps) * uniform(user, 3)
    acceleration = site.acceleration_mps2 * (2 * uniform(user, 4) - 1)
    cos, sin = phasor(heading)
    offset = float(TURN_FROM * (x * sin - y * cos))
    steps = int(np.ceil(site.slot_s / STEP_S - 1e-9))
    step_s = site.slot_s / steps
    turn_rate = 0.0
    for slot in range(len(track)):
        track[slot, X], track[slot, Y], track[slot, HEADING] = x, y, heading
        for step in range(steps):
            if (slot * steps + step + 1) * step_s > STRAIGHT_S + 1e-9:
                acceleration, next_speed = _keep_in_range(site, speed, acceleration, step_s)
                wanted = _wanted_turn_rate(site, x, y, heading, offset, speed)
                turn_rate += (wanted - turn_rate) * min(1.0, step_s / STEERING_LAG_S)
                heading += turn_rate * step_s
                cos, sin = phasor(heading)
            else:
                next_speed = max(speed + acceleration * step_s, 0.0)
            x += cos * (speed + next_speed) / 2 * step_s
            y += sin * (speed + next_speed) / 2 * step_s
            speed = next_speed
    draw_blockage(derive(key, BLOCKAGE), site, track)


@kernel
def draw_tracks(sites: np.ndarray, keys: np.ndarray, tracks: np.ndarray) -> None:
    """Fill tracks [episodes, slots, 4] for the episodes with these keys."""
    for row in range(len(keys)):
        draw_track(keys[row], sites[0], tracks[row])


@kernel
def _keep_in_range(site: Any, speed: float, acceleration: float, step_s: float) -> tuple[float, float]:
    """The acceleration, reversed at either end of the range of speeds, and the speed after one step."""
    if speed >= site.fastest_mps:
        acceleration = -abs(acceleration)
    elif speed <= site.slowest_mps:
        acceleration = abs(acceleration)
    low, high = min(speed, site.slowest_mps), max(speed, site.fastest_mps)
    return acceleration, min(max(speed + acceleration * step_s, low), high)


@kernel
def _wanted_turn_rate(site: Any, x: float, y: float, heading: float, offset: float, speed: float) -> float:
    """The rate, in turns per second, that steers onto the line passing the base station at the distance `offset`."""
    distance = np.sqrt(x * x + y * y)
    if distance <= TURN_FROM * site.radius_m:
        return 0.0
    error = (np.arctan2(-y, -x) - np.arcsin(offset / distance)) / (2 * np.pi) - heading
    limit = speed / (2 * np.pi * TURN_RADIUS * max(site.radius_m, 1.0))
    return min(max((error - np.rint(error)) / (2 * STEERING_LAG_S), -limit), limit)


@kernel
def draw_blockage(key: int, site: Any, track: np.ndarray) -> None:
    """A two-state Markov process in continuous time, sampled at the slots and started in its steady state."""
    share = site.blockage
    correlation = np.exp(-site.slot_s / (site.blockage_s * (1 - share))) if 0 < share < 1 else 0.0
    probability = share
    for slot in range(len(track)):
        track[slot, BLOCKED] = uniform(key, slot) < probability
        probability = share + (track[slot, BLOCKED] - share) * correlation
