"""Steps 8 to 10 of clause 7.5: the rays of every tap, with their coupled offsets, polarisations and phases."""

from typing import Any

import numpy as np

from beam_env.kernels.arithmetic import LN_10
from beam_env.kernels.compiling import kernel
from beam_env.kernels.draws import POLARISATION, SCATTERER, derive, normal_pair, phasor
from beam_env.kernels.tr38901.state import DIRECT, RAYS, TAP_LANES

# Table 7.5-3 in the order of table 7.5-5, so that each sub-cluster is a run of rays.
OFFSETS = np.outer([0.0447, 0.1413, 0.2492, 0.3715, 2.1551, 0.5129, 0.6797, 1.5195, 0.8844, 1.1481], [1, -1]).ravel()
SUB_CLUSTERS = (0, 10, 16, RAYS)
BITS = 16  # a ray's 64 random bits are four numbers: three places in a shuffle, and its phase
MASK = 2**BITS - 1


@kernel
def draw_rays(key: int, site: Any, condition: Any, state: Any) -> None:
    """Give each cluster a tap, and the two strongest three each (equation 7.5-26). They keep them for the episode."""
    first = _strongest(state, -1)
    second = _strongest(state, first)
    for ray in range(RAYS):
        for tap in range(TAP_LANES):
            state.present[ray, tap] = 0
    state.present[DIRECT, 0] = 1
    _polarise(DIRECT, 0, 0j, 0j, -1 + 0j, state)  # equation 7.5-29
    state.taps = 0
    for cluster in range(state.clusters):
        draws = derive(derive(key, SCATTERER), cluster)
        split = cluster in (first, second)
        for part in range(3 if split else 1):
            start, end = SUB_CLUSTERS[part], SUB_CLUSTERS[part + 1] if split else RAYS
            _add_tap(draws, condition, start, end, state)
            if site.ue_elements > 1:
                _add_arrivals(condition, start, end, state)
            if site.polarisations > 1:
                _draw_polarisations(derive(derive(key, POLARISATION), cluster), condition, start, end, state)
            state.tap_cluster[state.taps] = cluster
            state.taps += 1


@kernel
def _strongest(state: Any, other_than: int) -> int:
    strongest, highest = 0, -1.0
    for cluster in range(state.clusters):
        if state.power[cluster] > highest and cluster != other_than:
            strongest, highest = cluster, state.power[cluster]
    return strongest


@kernel
def _add_tap(key: int, condition: Any, first: int, last: int, state: Any) -> None:
    """Fill rays first to last - 1 of the next tap. Three Fisher-Yates shuffles couple ZOD, ZOA and AOA to AOD."""
    tap, shuffled = state.taps, state.shuffled
    for ray in range(first, last):
        bits = derive(key, ray)
        for angle in range(3):
            place = first + ((bits >> BITS * angle & MASK) * (ray - first + 1) >> BITS)
            shuffled[angle, ray] = shuffled[angle, place]
            shuffled[angle, place] = ray
        state.phase[ray, tap] = (bits >> BITS * 3 & MASK) * 2.0**-BITS
    for ray in range(first, last):
        state.present[ray, tap] = 1
        state.azimuth_offset[ray, tap] = condition.ray_azimuth_spread * OFFSETS[ray]
        state.zenith_offset[ray, tap] = state.ray_zenith_spread * OFFSETS[shuffled[0, ray]]
        for part in range(4):
            state.arrival_offset[part, ray, tap] = condition.arrival_offset[part, shuffled[1 + part // 2, ray]]


@kernel
def _add_arrivals(condition: Any, first: int, last: int, state: Any) -> None:
    """The offsets of arrival of the rays that `_add_tap` has just coupled, as angles."""
    for ray in range(first, last):
        for angle in range(2):
            offset = OFFSETS[state.shuffled[1 + angle, ray]]
            state.arrival_turns[angle, ray, state.taps] = condition.ray_arrival_spread[angle] * offset


@kernel
def _draw_polarisations(key: int, condition: Any, first: int, last: int, state: Any) -> None:
    """Steps 9 and 10: each ray's cross-polarisation ratio, and three more phases, counted from the one that it has."""
    for ray in range(first, last):
        ratio_db = condition.xpr_db + condition.xpr_spread_db * normal_pair(key, 2 * ray)[0]
        leak, bits = np.exp(-LN_10 / 20 * ratio_db), derive(key, 2 * ray + 1)
        _polarise(ray, state.taps, leak * _phase(bits, 0), leak * _phase(bits, 1), _phase(bits, 2), state)


@kernel
def _phase(bits: int, number: int) -> complex:
    cos, sin = phasor((bits >> BITS * number & MASK) * 2.0**-BITS)
    return complex(np.float64(cos), np.float64(sin))


@kernel
def _polarise(ray: int, tap: int, theta_phi: complex, phi_theta: complex, phi_phi: complex, state: Any) -> None:
    """The matrix of equation 7.5-22, between the user's slants of 0 and 90 degrees and the array's of -45 and 45.

    Each pair has a quarter of its power, so that their sum is the mean.
    """
    for pair, factor in enumerate((1 - theta_phi, 1 + theta_phi, phi_theta - phi_phi, phi_theta + phi_phi)):
        state.polarised[pair, 0, ray, tap] = factor.real * np.sqrt(1 / 8)
        state.polarised[pair, 1, ray, tap] = factor.imag * np.sqrt(1 / 8)
