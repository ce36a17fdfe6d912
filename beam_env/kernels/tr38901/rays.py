"""Steps 8 and 10 of clause 7.5: the rays of every tap, with their coupled offsets and their initial phases."""

from typing import Any

import numpy as np

from beam_env.kernels.compiling import kernel
from beam_env.kernels.draws import SCATTERER, derive
from beam_env.kernels.tr38901.state import DIRECT, RAYS, TAP_LANES

# Table 7.5-3 in the order of table 7.5-5, so that each sub-cluster is a run of rays.
OFFSETS = np.outer([0.0447, 0.1413, 0.2492, 0.3715, 2.1551, 0.5129, 0.6797, 1.5195, 0.8844, 1.1481], [1, -1]).ravel()
SUB_CLUSTERS = (0, 10, 16, RAYS)
BITS = 16  # a ray's 64 random bits are four numbers: three places in a shuffle, and its phase
MASK = 2**BITS - 1


@kernel
def draw_rays(key: int, condition: Any, state: Any) -> None:
    """Give each cluster a tap, and the two strongest three each (equation 7.5-26). They keep them for the episode."""
    first = _strongest(state, -1)
    second = _strongest(state, first)
    for ray in range(RAYS):
        for tap in range(TAP_LANES):
            state.present[ray, tap] = 0
    state.present[DIRECT, 0] = 1
    state.taps = 0
    for cluster in range(state.clusters):
        draws = derive(derive(key, SCATTERER), cluster)
        split = cluster in (first, second)
        for part in range(3 if split else 1):
            _add_tap(draws, condition, SUB_CLUSTERS[part], SUB_CLUSTERS[part + 1] if split else RAYS, state)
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
