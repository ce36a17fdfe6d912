"""The main loop: every beam's power in every slot of a batch of episodes."""

from typing import Any

import numpy as np

from beam_env.kernels.arithmetic import LN_10
from beam_env.kernels.compiling import kernel
from beam_env.kernels.draws import BLOCKAGE, derive
from beam_env.kernels.motion import BLOCKED, HEADING, X, Y, draw_blockage
from beam_env.kernels.panels import user_bearing
from beam_env.kernels.tr38901.beams import choice_powers
from beam_env.kernels.tr38901.clusters import draw_clusters, share_power
from beam_env.kernels.tr38901.coefficients import sum_rays, update_arrivals, update_taps
from beam_env.kernels.tr38901.large_scale import condition_number, draw_large_scale, path_loss_db
from beam_env.kernels.tr38901.layout import drop_user
from beam_env.kernels.tr38901.mobility import move
from beam_env.kernels.tr38901.rays import draw_rays
from beam_env.kernels.tr38901.state import AOD, DIRECT, SF, ZOD, Memory
from beam_env.kernels.tr38901.user import direct_path, position, progress


@kernel
def start_episode(key: int, site: Any, conditions: np.ndarray, memory: Memory) -> None:
    """Steps 1 to 10 of clause 7.5. `conditions` holds the tables' columns."""
    link_key, state = drop_user(key, site, conditions, memory), memory.state[0]
    ground_m = np.sqrt(state.start[0] ** 2 + state.start[1] ** 2)
    condition = conditions[condition_number(state.in_sight, state)]
    draw_large_scale(link_key, site, condition, ground_m, state)
    draw_clusters(link_key, site, condition, ground_m, state)
    draw_rays(link_key, site, condition, state)


@kernel
def draw_tracks(
    sites: np.ndarray, conditions: np.ndarray, memory: Memory, keys: np.ndarray, tracks: np.ndarray
) -> None:
    """Fill tracks [episodes, slots, 4] for these keys. A user without a line of sight counts as blocked."""
    site, state = sites[0], memory.state[0]
    for row in range(len(keys)):
        drop_user(keys[row], site, conditions, memory)
        track = tracks[row]
        draw_blockage(derive(keys[row], BLOCKAGE), site, track)
        for slot in range(len(track)):
            track[slot, X], track[slot, Y] = position(state, progress(state, slot))
            track[slot, HEADING] = state.heading
            track[slot, BLOCKED] = track[slot, BLOCKED] if state.line_of_sight else 1


@kernel
def advance(site: Any, slot: int, state: Any) -> float:
    """Update the clusters from the previous slot to this one. Returns the link's amplitude relative to the noise."""
    along = progress(state, slot)
    move(state, progress(state, max(slot - 1, 0)), along)
    if slot > 0:
        share_power(state)
    length, azimuth, zenith = direct_path(site, state, along)
    if state.line_of_sight:
        state.angles[AOD, 0], state.angles[ZOD, 0] = azimuth, zenith
        state.phase[DIRECT, 0] = np.rint(length * site.waves_per_m) - length * site.waves_per_m  # equation 7.5-29
    if site.ue_elements > 1:
        update_arrivals(along, state)
    loss_db = path_loss_db(site, state.in_sight, state.far_loss_db, length, state) - site.ue_gain_db
    return np.exp(LN_10 / 20 * (site.budget_db + site.element_gain_db + state.large_scale[SF] - loss_db))  # step 12


@kernel
def wideband_channel(
    sites: np.ndarray, conditions: np.ndarray, memory: Memory, track: np.ndarray, rows: np.ndarray, keys: np.ndarray,
    response: np.ndarray, gains: np.ndarray, best: np.ndarray, channels: np.ndarray,
) -> None:  # fmt: skip
    """Fill `rows` of the last four arrays, which `Episodes` describes. `track` [slots, 4] is working memory.

    `channels` always has the axis of the user's antennas.
    """
    site, state = sites[0], memory.state[0]
    for row in rows:
        start_episode(keys[row], site, conditions, memory)
        draw_blockage(derive(keys[row], BLOCKAGE), site, track)
        for slot in range(gains.shape[1]):
            link = advance(site, slot, state)
            update_taps(site, site.blocked_amplitude if track[slot, BLOCKED] else 1.0, state)
            sum_rays(site, user_bearing(keys[row], site.ue_turns_a_slot, slot), state, memory.elements)
            choice_powers(site, memory.elements, state.taps, memory.beams)
            best[row, slot] = _store_beams(site, link, memory.beams.powers, response[row, slot], gains[row, slot])
            if len(channels) > 0:
                _store_taps(link, memory.elements, state.taps, channels[row, slot])


@kernel
def _store_beams(site: Any, link: float, powers: np.ndarray, response: np.ndarray, gains: np.ndarray) -> float:
    """Write one slot's probe amplitudes and its narrow beams' powers over the best one's, and return the best's SNR."""
    for beam in range(len(response)):
        response[beam] = np.float32(link) * np.sqrt(powers[beam])
    narrow = powers[site.first_narrow * site.pairs_per_beam :]
    highest = narrow[0]
    for beam in range(len(gains)):
        highest = max(highest, narrow[beam])
    for beam in range(len(gains)):
        gains[beam] = narrow[beam] / highest if narrow[beam] < highest else np.float32(1)
    return link * link * highest


@kernel
def _store_taps(link: float, elements: np.ndarray, taps: int, channels: np.ndarray) -> None:
    """Write channels [taps, the user's antennas, antennas]: the taps of each pair of polarisations in turn."""
    for place in range(len(channels)):
        pair, tap = divmod(place, len(channels) // len(elements))
        scale = link if tap < taps else 0.0
        for receiver in range(channels.shape[1]):
            heard, out = elements[pair, receiver], channels[place, receiver]
            for antenna in range(len(out)):
                out[antenna] = complex(scale * heard[antenna, 0, tap], scale * heard[antenna, 1, tap])
