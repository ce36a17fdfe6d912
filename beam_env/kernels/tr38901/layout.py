"""The sites and their sectors: the coupling gain of each, and which one serves the user."""

from typing import Any

import numpy as np

from beam_env.kernels.arithmetic import LN_10
from beam_env.kernels.compiling import kernel
from beam_env.kernels.draws import OTHER_SITES, derive, phasor
from beam_env.kernels.panels import element_amplitude
from beam_env.kernels.tr38901.beams import TAPS_AT_ONCE, add_channel_powers
from beam_env.kernels.tr38901.large_scale import (
    condition_number,
    draw_far_loss_db,
    draw_line_of_sight,
    draw_shadowing_db,
    path_loss_db,
)
from beam_env.kernels.tr38901.state import Memory
from beam_env.kernels.tr38901.user import TURN, path_to, place_user, position, progress


@kernel
def drop_user(key: int, site: Any, conditions: np.ndarray, memory: Memory) -> int:
    """Steps 1 to 3: place the user, and attach it to the sector with the highest coupling gain.

    Returns the key of that link. From here on, the user's place and heading are as that sector sees them.
    """
    state = memory.state[0]
    place_user(key, site, state)
    state.facing = state.origin[0] = state.origin[1] = 0.0
    if site.sectors > 1:
        coupling_gains(key, site, conditions, 0.0, memory)
        number, sector = divmod(_strongest(memory.coupling_db), site.sectors)
        _enter_frame(memory.sites[number], _facing(site, sector), state)
        key = _site_key(key, number)
    ground_m = np.sqrt(state.start[0] ** 2 + state.start[1] ** 2)
    state.in_sight = draw_line_of_sight(key, site, ground_m, state)
    state.line_of_sight = state.in_sight and not state.indoor
    state.far_loss_db = draw_far_loss_db(key, site, ground_m, state)
    return key


@kernel
def _site_key(key: int, number: int) -> int:
    return derive(derive(key, OTHER_SITES), number) if number else key


@kernel
def _facing(site: Any, sector: int) -> float:
    """In turns. Three sectors face 30, 150 and 270 degrees."""
    return 1 / 12 + sector / 3 if site.sectors > 1 else 0.0


@kernel
def _strongest(values: np.ndarray) -> int:
    strongest = 0
    for index in range(len(values)):
        if values[index] > values[strongest]:
            strongest = index
    return strongest


@kernel
def _enter_frame(origin: np.ndarray, facing: float, state: Any) -> None:
    cos, sin = np.cos(TURN * facing), np.sin(TURN * facing)
    x, y = state.start[0] - origin[0], state.start[1] - origin[1]
    state.start[0], state.start[1] = x * cos + y * sin, y * cos - x * sin
    state.heading -= facing
    state.direction[0], state.direction[1] = np.cos(TURN * state.heading), np.sin(TURN * state.heading)
    state.facing, state.origin[0], state.origin[1] = facing, origin[0], origin[1]


@kernel
def coupling_gains(key: int, site: Any, conditions: np.ndarray, along: float, memory: Memory) -> None:
    """Fill `memory.coupling_db`, for a user at this progress who has just been placed in the layout.

    A coupling gain holds the path loss, the shadowing, the penetration, and the best beam's gain along the direct line.
    """
    state = memory.state[0]
    x, y = position(state, along)
    for number, place in enumerate(memory.sites):
        draws, ground_m = _site_key(key, number), np.hypot(state.start[0] - place[0], state.start[1] - place[1])
        in_sight = draw_line_of_sight(draws, site, ground_m, state)
        length, azimuth, zenith = path_to(x - place[0], y - place[1], state.user_height_m - site.height_m)
        loss_db = path_loss_db(site, in_sight, draw_far_loss_db(draws, site, ground_m, state), length, state)
        gain_db = draw_shadowing_db(draws, conditions[condition_number(in_sight, state)]) - loss_db
        for sector in range(site.sectors):
            beam_db = _best_beam_db(site, azimuth - _facing(site, sector), zenith, memory)
            memory.coupling_db[number * site.sectors + sector] = gain_db + beam_db


@kernel
def _best_beam_db(site: Any, azimuth: float, zenith: float, memory: Memory) -> float:
    """The gain of the best narrow beam in this direction, with that of the element."""
    f, steering, powers = np.float32, memory.beams.channel, memory.beams.pair_powers[0]
    up, level = phasor(zenith)
    across = level * phasor(azimuth)[1]
    for antenna in range(len(steering)):
        row, column = divmod(antenna, site.columns)
        steering[antenna, 0, 0], steering[antenna, 1, 0] = phasor(-0.5 * (row * up + column * across))
        for tap in range(1, TAPS_AT_ONCE):
            steering[antenna, 0, tap] = steering[antenna, 1, tap] = 0
    for beam in range(len(powers)):
        powers[beam] = 0
    add_channel_powers(site, memory.beams.channel, 1, memory.beams, powers)
    narrow = powers[site.first_narrow :]
    curvature = f(12 / site.element_width**2)
    element = element_amplitude(curvature, f(site.element_floor_db), f(azimuth - np.rint(azimuth)), f(zenith))
    return site.element_gain_db + 10 / LN_10 * np.log(max(narrow[_strongest(narrow)] * element**2, 1e-30))


@kernel
def draw_couplings(
    sites: np.ndarray,
    conditions: np.ndarray,
    memory: Memory,
    keys: np.ndarray,
    gains_db: np.ndarray,
    indoor: np.ndarray,
) -> None:
    """Fill gains_db [episodes, slots, sectors] with every coupling gain, and the flags `indoor` [episodes]."""
    site, state = sites[0], memory.state[0]
    for row in range(len(keys)):
        place_user(keys[row], site, state)
        indoor[row] = state.indoor
        for slot in range(gains_db.shape[1]):
            coupling_gains(keys[row], site, conditions, progress(state, slot), memory)
            for sector in range(gains_db.shape[2]):
                gains_db[row, slot, sector] = memory.coupling_db[sector]
