"""The main loop: every beam's power in every slot of a batch of episodes."""

from typing import Any, NamedTuple

import numpy as np

from beam_env.kernels.compiling import kernel
from beam_env.kernels.draws import BLOCKAGE, derive
from beam_env.kernels.motion import BLOCKED, HEADING, X, Y, draw_blockage
from beam_env.kernels.tr38901.beams import beam_powers
from beam_env.kernels.tr38901.clusters import draw_clusters, share_power
from beam_env.kernels.tr38901.coefficients import sum_rays, update_taps
from beam_env.kernels.tr38901.large_scale import LN_10, draw_large_scale, draw_line_of_sight, path_loss_db
from beam_env.kernels.tr38901.mobility import move
from beam_env.kernels.tr38901.rays import draw_rays
from beam_env.kernels.tr38901.state import AOD, DIRECT, SF, ZOD
from beam_env.kernels.tr38901.user import direct_path, place_user, position, progress


class Memory(NamedTuple):
    """The working memory of one thread. The codebook begins with the probe beams and ends with the narrow ones."""

    state: np.ndarray  # one record of STATE
    elements: np.ndarray  # [antennas + 3, 2, TAP_LANES] the channel of each tap at each element
    codebook: np.ndarray  # [blocks, antennas, 2, 16] beam b is lane b % 16 of block b // 16
    powers: np.ndarray  # [blocks * 16]


@kernel
def start_episode(key: int, site: Any, conditions: np.ndarray, state: Any) -> None:
    """Steps 1 to 10 of clause 7.5. `conditions` holds the tables without and with a line of sight."""
    place_user(key, site, state)
    ground_m = np.sqrt(state.start[0] ** 2 + state.start[1] ** 2)
    state.line_of_sight = draw_line_of_sight(key, site, ground_m)
    condition = conditions[state.line_of_sight]
    draw_large_scale(key, condition, ground_m, state)
    draw_clusters(key, site, condition, ground_m, state)
    draw_rays(key, condition, state)


@kernel
def draw_tracks(sites: np.ndarray, states: np.ndarray, keys: np.ndarray, tracks: np.ndarray) -> None:
    """Fill tracks [episodes, slots, 4] for these keys. A user without a line of sight counts as blocked."""
    site, state = sites[0], states[0]
    for row in range(len(keys)):
        place_user(keys[row], site, state)
        in_sight = draw_line_of_sight(keys[row], site, np.sqrt(state.start[0] ** 2 + state.start[1] ** 2))
        track = tracks[row]
        draw_blockage(derive(keys[row], BLOCKAGE), site, track)
        for slot in range(len(track)):
            track[slot, X], track[slot, Y] = position(state, progress(state, slot))
            track[slot, HEADING] = state.heading
            track[slot, BLOCKED] = track[slot, BLOCKED] if in_sight else 1


@kernel
def advance(site: Any, conditions: np.ndarray, slot: int, state: Any) -> float:
    """Update the clusters from the previous slot to this one. Returns the link's amplitude relative to the noise."""
    along = progress(state, slot)
    move(state, progress(state, max(slot - 1, 0)), along)
    if slot > 0:
        share_power(state)
    length, azimuth, zenith = direct_path(site, state, along)
    if state.line_of_sight:
        state.angles[AOD, 0], state.angles[ZOD, 0] = azimuth, zenith
        state.phase[DIRECT, 0] = np.rint(length * site.waves_per_m) - length * site.waves_per_m  # equation 7.5-29
    loss_db = path_loss_db(conditions[state.line_of_sight], length)
    return np.exp(LN_10 / 20 * (site.budget_db + site.element_gain_db + state.large_scale[SF] - loss_db))  # step 12


@kernel
def wideband_channel(
    sites: np.ndarray, conditions: np.ndarray, memory: Memory, track: np.ndarray, rows: np.ndarray, keys: np.ndarray,
    response: np.ndarray, gains: np.ndarray, best: np.ndarray, channels: np.ndarray,
) -> None:  # fmt: skip
    """Fill `rows` of the last four arrays, which `Episodes` describes. `track` [slots, 4] is working memory."""
    site, state = sites[0], memory.state[0]
    for row in rows:
        start_episode(keys[row], site, conditions, state)
        draw_blockage(derive(keys[row], BLOCKAGE), site, track)
        for slot in range(gains.shape[1]):
            link = advance(site, conditions, slot, state)
            update_taps(site, site.blocked_amplitude if track[slot, BLOCKED] else 1.0, state)
            sum_rays(site, state, memory.elements)
            beam_powers(memory.elements, state.taps, memory.codebook, memory.powers)
            best[row, slot] = _store_beams(site, link, memory.powers, response[row, slot], gains[row, slot])
            if len(channels) > 0:
                _store_taps(link, memory.elements, state.taps, channels[row, slot])


@kernel
def _store_beams(site: Any, link: float, powers: np.ndarray, response: np.ndarray, gains: np.ndarray) -> float:
    """Write one slot's probe amplitudes and its narrow beams' powers over the best one's, and return the best's SNR."""
    for beam in range(len(response)):
        response[beam] = np.float32(link) * np.sqrt(powers[beam])
    narrow = powers[site.first_narrow :]
    highest = narrow[0]
    for beam in range(len(gains)):
        highest = max(highest, narrow[beam])
    for beam in range(len(gains)):
        gains[beam] = narrow[beam] / highest if narrow[beam] < highest else np.float32(1)
    return link * link * highest


@kernel
def _store_taps(link: float, elements: np.ndarray, taps: int, channels: np.ndarray) -> None:
    for tap in range(len(channels)):
        scale = link if tap < taps else 0.0
        for antenna in range(channels.shape[1]):
            channels[tap, antenna] = complex(scale * elements[antenna, 0, tap], scale * elements[antenna, 1, tap])
