"""Step 11 of clause 7.5: the channel of every tap at every element, as a sum of rays. A vector lane holds one tap."""

from typing import Any

import numpy as np

from beam_env.kernels.compiling import VECTOR_LANES, kernel
from beam_env.kernels.draws import phasor
from beam_env.kernels.lanes import Complex, fused, load, plus, repeat, store, times, wrap
from beam_env.kernels.panels import element_amplitude, hear_paths
from beam_env.kernels.tr38901.state import AMPLITUDE, AOD, AZIMUTH, DIRECT, PHASE, RAYS, ZENITH, ZOD
from beam_env.kernels.tr38901.user import TURN

WEAKEST = 10**-2.5  # step 6 leaves out clusters that are more than 25 dB below the strongest
COLUMNS_AT_ONCE = 4


@kernel
def update_taps(site: Any, direct_amplitude: float, state: Any) -> None:
    """Copy each cluster's values to its taps, with the amplitudes of equations 7.5-28 and 7.5-30."""
    highest = 0.0
    for cluster in range(state.clusters):
        highest = max(highest, state.power[cluster])
    for tap in range(state.taps):
        cluster = state.tap_cluster[tap]
        power = state.power[cluster] if state.power[cluster] >= WEAKEST * highest else 0.0
        state.tap_amplitude[0, tap] = np.sqrt(np.float32(power * (1 - state.direct_power) * (1 / RAYS)))
        state.tap_azimuth[tap] = state.angles[AOD, cluster] - np.rint(state.angles[AOD, cluster])
        state.tap_zenith[tap] = state.angles[ZOD, cluster]
        for part in range(4):
            state.tap_travel[part, tap] = state.travel[part, cluster] * site.waves_per_m
    state.tap_amplitude[1, 0] = direct_amplitude * np.sqrt(state.direct_power)


@kernel
def update_arrivals(along: float, state: Any) -> None:
    """Give each tap the zenith and the azimuth from which its cluster reaches the user, at this progress."""
    for tap in range(state.taps):
        cluster = state.tap_cluster[tap]
        ahead, left, up = state.image[0, cluster] - along, state.image[1, cluster], state.image[2, cluster]
        state.tap_arrival[0, tap] = np.arctan2(np.sqrt(ahead * ahead + left * left), up) / TURN
        state.tap_arrival[1, tap] = np.arctan2(left, ahead) / TURN + state.heading


@kernel
def sum_rays(site: Any, bearing: float, state: Any, elements: np.ndarray) -> None:
    """Fill `Memory.elements` with equation 7.5-22, without the elements' peak gains."""
    rays = RAYS + state.line_of_sight
    for first in range(0, state.taps, VECTOR_LANES):
        _update_rays(state, rays, first)
        _make_waves(site, state, rays)
        if site.polarisations == 1 and site.ue_elements == 1:
            _sum_rows(site, state, rays, first, elements[0, 0])
        else:
            _sum_at_each_receiver(site, bearing, state, rays, first, elements)


@kernel
def _sum_at_each_receiver(site: Any, bearing: float, state: Any, rays: int, first: int, elements: np.ndarray) -> None:
    """Sum the listed rays once for each of the user's elements and each pair of polarisations."""
    for ray in range(rays):
        _put(state.leaving, ray, _get(state.at_row, ray))
        zenith = load(state.tap_arrival, (0, first)) + load(state.arrival_turns, (0, ray, first))
        azimuth = load(state.tap_arrival, (1, first)) + load(state.arrival_turns, (1, ray, first))
        _put(state.arrival, ray, (wrap(zenith), azimuth))
    listed = rays * VECTOR_LANES
    for receiver in range(site.ue_elements):
        hear_paths(site, receiver, bearing, state.arrival[1, :listed], state.arrival[0], state.heard)
        for pair in range(len(elements)):
            for ray in range(rays):
                wave = times(_get(state.leaving, ray), _get(state.heard, ray))
                if site.polarisations > 1:
                    factor = load(state.polarised, (pair, 0, ray, first)), load(state.polarised, (pair, 1, ray, first))
                    wave = times(wave, factor)
                _put(state.at_row, ray, wave)
            _sum_rows(site, state, rays, first, elements[pair, receiver])


@kernel
def _sum_rows(site: Any, state: Any, rays: int, first: int, elements: np.ndarray) -> None:
    """Sum the rays in `at_row` at every element of the base station, into elements [antennas + 3, 2, TAP_LANES]."""
    for row in range(site.rows):
        for ray in range(rays):
            wave = _get(state.at_row, ray)
            _put(state.at_column, ray, wave)
            _put(state.at_row, ray, times(wave, _get(state.row_step, ray)))
        for column in range(0, site.columns, COLUMNS_AT_ONCE):
            _sum_columns(state, rays, first, elements, row * site.columns + column)


@kernel
def _update_rays(state: Any, rays: int, first: int) -> None:
    """Advance the phases of the rays in the block of taps from `first` on, and list those rays in `block`."""
    offset, travel, block = state.arrival_offset, state.tap_travel, state.block
    for ray in range(rays):
        cos, sin = load(offset, (0, ray, first)), load(offset, (1, ray, first))
        forward = fused(cos, load(travel, (0, first)), sin * load(travel, (1, first)))
        sideways = fused(cos, load(travel, (2, first)), sin * load(travel, (3, first)))
        cos, sin = load(offset, (2, ray, first)), load(offset, (3, ray, first))
        at, to = (ray, first), ray * VECTOR_LANES
        phase = wrap(load(state.phase, at) + fused(cos, forward, -sin * sideways))
        store(state.phase, at, phase)
        store(block, (PHASE, to), phase)
        store(block, (AMPLITUDE, to), load(state.present, at) * load(state.tap_amplitude, (ray // DIRECT, first)))
        store(block, (AZIMUTH, to), wrap(load(state.tap_azimuth, (first,)) + load(state.azimuth_offset, at)))
        store(block, (ZENITH, to), wrap(load(state.tap_zenith, (first,)) + load(state.zenith_offset, at)))


@kernel
def _make_waves(site: Any, state: Any, rays: int) -> None:
    """Compute each listed ray at the first element, and the phase steps to the next row and to the next column."""
    half: Any = np.float32(0.5)
    curvature, floor_db = np.float32(12 / site.element_width**2), np.float32(site.element_floor_db)
    for n in range(rays * VECTOR_LANES):
        azimuth, zenith = state.block[AZIMUTH, n], abs(state.block[ZENITH, n])
        amplitude = state.block[AMPLITUDE, n] * element_amplitude(curvature, floor_db, azimuth, zenith)
        cos, sin = phasor(state.block[PHASE, n])
        state.at_row[0, n], state.at_row[1, n] = amplitude * cos, amplitude * sin
        cos, sin = phasor(zenith)
        state.row_step[0, n], state.row_step[1, n] = phasor(-half * cos)
        state.column_step[0, n], state.column_step[1, n] = phasor(-half * sin * phasor(azimuth)[1])


@kernel
def _sum_columns(state: Any, rays: int, first: int, elements: np.ndarray, element: int) -> None:
    """Sum the rays at four elements side by side. The next row overwrites any sums past this row's end."""
    a = b = c = d = (repeat(0), repeat(0))
    for ray in range(rays):
        term, step = _get(state.at_column, ray), _get(state.column_step, ray)
        a, term = plus(a, term), times(term, step)
        b, term = plus(b, term), times(term, step)
        c, term = plus(c, term), times(term, step)
        d, term = plus(d, term), times(term, step)
        _put(state.at_column, ray, term)
    for column, total in enumerate((a, b, c, d)):
        store(elements, (element + column, 0, first), total[0])
        store(elements, (element + column, 1, first), total[1])


@kernel
def _get(waves: np.ndarray, ray: int) -> Complex:
    return load(waves, (0, ray * VECTOR_LANES)), load(waves, (1, ray * VECTOR_LANES))


@kernel
def _put(waves: np.ndarray, ray: int, number: Complex) -> None:
    store(waves, (0, ray * VECTOR_LANES), number[0])
    store(waves, (1, ray * VECTOR_LANES), number[1])
