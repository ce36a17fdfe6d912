"""Step 11 of clause 7.5: the channel of every tap at every element, as a sum of rays. A vector lane holds one tap."""

from typing import Any

import numpy as np

from beam_env.kernels.arithmetic import multiply_add
from beam_env.kernels.compiling import VECTOR_LANES, kernel
from beam_env.kernels.draws import phasor
from beam_env.kernels.tr38901.lanes import Complex, fused, load, repeat, store, wrap
from beam_env.kernels.tr38901.large_scale import LN_10
from beam_env.kernels.tr38901.state import AMPLITUDE, AOD, AZIMUTH, DIRECT, PHASE, RAYS, ZENITH, ZOD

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
def sum_rays(site: Any, state: Any, elements: np.ndarray) -> None:
    """Fill elements [antennas + 3, 2, TAP_LANES] with equation 7.5-22, without the element's peak gain."""
    rays = RAYS + state.line_of_sight
    for first in range(0, state.taps, VECTOR_LANES):
        _update_rays(state, rays, first)
        _make_waves(site, state, rays)
        for row in range(site.rows):
            for ray in range(rays):
                wave = _get(state.at_row, ray)
                _put(state.at_column, ray, wave)
                _put(state.at_row, ray, _times(wave, _get(state.row_step, ray)))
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
        amplitude = state.block[AMPLITUDE, n] * _element(curvature, floor_db, azimuth, zenith)
        cos, sin = phasor(state.block[PHASE, n])
        state.at_row[0, n], state.at_row[1, n] = amplitude * cos, amplitude * sin
        cos, sin = phasor(zenith)
        state.row_step[0, n], state.row_step[1, n] = phasor(-half * cos)
        state.column_step[0, n], state.column_step[1, n] = phasor(-half * sin * phasor(azimuth)[1])


@kernel
def _element(curvature: np.float32, floor_db: np.float32, azimuth: np.float32, zenith: np.float32) -> np.float32:
    """The element's amplitude over its peak, 10^(-loss / 20), to 1e-6: a series for its 8th root, squared thrice."""
    f = np.float32
    tilt = zenith - f(0.25)
    loss_db = min(curvature * multiply_add(azimuth, azimuth, tilt * tilt), floor_db)
    x = loss_db * f(-LN_10 / 20 / 8)
    root = multiply_add(x, multiply_add(x, multiply_add(x, multiply_add(x, 1 / 5040, 1 / 720), 1 / 120), 1 / 24), 1 / 6)
    root = multiply_add(x, multiply_add(x, multiply_add(x, root, 1 / 2), 1), 1)
    root *= root
    root *= root
    return root * root


@kernel
def _sum_columns(state: Any, rays: int, first: int, elements: np.ndarray, element: int) -> None:
    """Sum the rays at four elements side by side. The next row overwrites any sums past this row's end."""
    a = b = c = d = (repeat(0), repeat(0))
    for ray in range(rays):
        term, step = _get(state.at_column, ray), _get(state.column_step, ray)
        a, term = _plus(a, term), _times(term, step)
        b, term = _plus(b, term), _times(term, step)
        c, term = _plus(c, term), _times(term, step)
        d, term = _plus(d, term), _times(term, step)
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


@kernel
def _plus(a: Complex, b: Complex) -> Complex:
    return a[0] + b[0], a[1] + b[1]


@kernel
def _times(a: Complex, b: Complex) -> Complex:
    return fused(a[0], b[0], -a[1] * b[1]), fused(a[0], b[1], a[1] * b[0])
