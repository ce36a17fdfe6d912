"""Steps 5 to 7 of clause 7.5: the clusters' delays, powers and angles."""

from typing import Any

import numpy as np

from beam_env.kernels.arithmetic import LIGHT_MPS, LN_10
from beam_env.kernels.compiling import kernel
from beam_env.kernels.draws import CLUSTER, derive, normal_pair, phasor, uniform
from beam_env.kernels.tr38901.state import AOA, AOD, ASA, ASD, DS, ZOA, ZOD, ZSA, ZSD, K
from beam_env.kernels.tr38901.user import STREET_HEIGHT_M, direct_path

DELAY, SHADOWING, DEPARTURE, ARRIVAL, SIGNS = range(5)  # the draws of one cluster


@kernel
def draw_clusters(key: int, site: Any, condition: Any, ground_m: float, state: Any) -> None:
    """Give every cluster its path length, power, angles and image point, for the user's first position."""
    key = derive(key, CLUSTER)
    length, azimuth, zenith = direct_path(site, state, 0.0)
    state.clusters = condition.clusters
    state.direct_power = 1 / (1 + np.exp(-LN_10 / 10 * state.large_scale[K])) if state.line_of_sight else 0.0
    _draw_delays(key, condition, length, state)
    share_power(state)
    _draw_angles(key, condition, state)
    if state.line_of_sight:  # equations 7.5-12 and 7.5-17: the first cluster lies on the line of sight
        state.mirror[0] = 1
        for angle in range(4):
            for cluster in range(state.clusters - 1, -1, -1):
                state.angles[angle, cluster] -= state.angles[angle, 0]
    scale = condition.zod_scale * 10 ** (condition.zod_per_m * (state.user_height_m - STREET_HEIGHT_M))
    offset_deg = condition.zod_deg - scale * max(ground_m, condition.zod_from_m) ** condition.zod_exponent
    for cluster in range(state.clusters):
        state.angles[AOD, cluster] += azimuth
        state.angles[AOA, cluster] += azimuth + 0.5
        state.angles[ZOD, cluster] = _fold(state.angles[ZOD, cluster] + zenith + offset_deg / 360)
        state.angles[ZOA, cluster] = _fold(state.angles[ZOA, cluster] + 0.5 - (0.25 if state.indoor else zenith))
        _place_image(cluster, state)


@kernel
def _draw_delays(key: int, condition: Any, direct_m: float, state: Any) -> None:
    """Step 5, as the path lengths of equation 7.6-9, and the shadowing of each cluster in equation 7.5-5.

    The delays are drawn in order: the gap to the next of m exponential numbers is exponential with 1 / m of their mean.
    """
    k = state.large_scale[K]
    stretch = 1 / (0.7705 + k * (-0.0433 + k * (0.0002 + k * 0.000017))) if state.line_of_sight else 1.0  # 7.5-3
    mean_m = condition.delay_scaling * state.large_scale[DS] * LIGHT_MPS * stretch
    state.decay = (condition.delay_scaling - 1) / mean_m
    length = direct_m
    for cluster in range(state.clusters):
        draws = derive(key, cluster)
        if cluster > 0 or not state.line_of_sight:
            length -= mean_m * np.log(uniform(draws, DELAY)) / (state.clusters - cluster)
        state.length[cluster] = length
        state.shadow[cluster] = -LN_10 / 10 * condition.cluster_shadowing_db * normal_pair(draws, SHADOWING)[0]


@kernel
def share_power(state: Any) -> None:
    """Step 6, equations 7.5-5 and 7.5-6: powers that fall with the paths' lengths and add up to 1."""
    highest, total = -np.inf, 0.0
    for cluster in range(state.clusters):
        state.power[cluster] = state.shadow[cluster] - state.decay * state.length[cluster]
        highest = max(highest, state.power[cluster])
    for cluster in range(state.clusters):
        state.power[cluster] = np.exp(state.power[cluster] - highest)
        total += state.power[cluster]
    for cluster in range(state.clusters):
        state.power[cluster] *= 1 / total


@kernel
def _power_with_direct(state: Any, cluster: int) -> float:
    """Equation 7.5-8."""
    return (1 - state.direct_power) * state.power[cluster] + (state.direct_power if cluster == 0 else 0.0)


@kernel
def _draw_angles(key: int, condition: Any, state: Any) -> None:
    """Step 7, equations 7.5-9 to 7.5-11 and 7.5-14 to 7.5-16: the weaker a cluster, the further from the centre."""
    k, azimuth_scaling, zenith_scaling = state.large_scale[K], condition.azimuth_scaling, condition.zenith_scaling
    if state.line_of_sight:
        azimuth_scaling *= 1.1035 + k * (-0.028 + k * (-0.002 + k * 0.0001))
        zenith_scaling *= 1.3086 + k * (0.0339 + k * (-0.0077 + k * 0.0002))
    highest = 0.0
    for cluster in range(state.clusters):
        highest = max(highest, _power_with_direct(state, cluster))
    for cluster in range(state.clusters):
        draws = derive(key, cluster)
        weakness = np.log(highest / _power_with_direct(state, cluster))
        azimuth, zenith = 2 / 1.4 * np.sqrt(weakness) / azimuth_scaling, weakness / zenith_scaling
        signs, departure, arrival = derive(draws, SIGNS), normal_pair(draws, DEPARTURE), normal_pair(draws, ARRIVAL)
        state.angles[AOD, cluster] = state.large_scale[ASD] * (_sign(signs, 0) * azimuth + departure[0] / 7)
        state.angles[ZOD, cluster] = state.large_scale[ZSD] * (_sign(signs, 1) * zenith + departure[1] / 7)
        state.angles[AOA, cluster] = state.large_scale[ASA] * (_sign(signs, 2) * azimuth + arrival[0] / 7)
        state.angles[ZOA, cluster] = state.large_scale[ZSA] * (_sign(signs, 3) * zenith + arrival[1] / 7)
        state.mirror[cluster] = _sign(signs, 4)


@kernel
def _sign(bits: int, bit: int) -> int:
    return 2 * (bits >> bit & 1) - 1


@kernel
def _fold(zenith: float) -> float:
    """A zenith in turns, folded into 0 to 1/2 as under equation 7.5-18."""
    return abs(zenith - np.rint(zenith))


@kernel
def _place_image(cluster: int, state: Any) -> None:
    """The point at the path's length from the user, in the direction of arrival."""
    up, level = phasor(state.angles[ZOA, cluster])
    ahead, left = phasor(state.angles[AOA, cluster] - state.heading)
    x, y, z = np.float64(level) * ahead, np.float64(level) * left, np.float64(up)
    scale = state.length[cluster] / np.sqrt(x * x + y * y + z * z)  # `phasor` is exact to a millionth only
    state.image[0, cluster], state.image[1, cluster], state.image[2, cluster] = scale * x, scale * y, scale * z
