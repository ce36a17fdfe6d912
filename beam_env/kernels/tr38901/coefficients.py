"""Step 11 of clause 7.5: the channel of every tap at every element, as a sum of rays. A lane is a tap."""

from typing import Any

import numpy as np

from beam_env.kernels.arithmetic import multiply_add
from beam_env.kernels.compiling import VECTOR_LANES, kernel
from beam_env.kernels.draws import phasor
from beam_env.kernels.tr38901.lanes import Lanes, fused, load, repeat, store
from beam_env.kernels.tr38901.large_scale import LN_10
from beam_env.kernels.tr38901.state import AOD, AT_ROW, COLUMN_STEP, DIRECT, RAYS, ROW_STEP, ZOD

WEAKEST = 10**-2.5  # step 6 leaves out clusters that are more than 25 dB below the strongest
ELEMENT_GAIN_DB, ELEMENT_WIDTH, ELEMENT_FLOOR_DB = 8.0, 65 / 360, 30.0
COLUMNS_AT_ONCE = 4


@kernel
def update_taps(site: Any, direct_amplitude: float, state: Any) -> None:
    """Copy each cluster's values to its taps, with the amplitudes of equations 7.5-28 and 7.5-30."""
    most = 0.0
    for cluster in range(state.clusters):
        most = max(most, state.power[cluster])
    for tap in range(state.taps):
        cluster = state.tap_cluster[tap]
        power = state.power[cluster] if state.power[cluster] >= WEAKEST * most else 0.0
        state.tap_amplitude[0, tap] = np.sqrt(np.float32(power * (1 - state.direct_power) * (1 / RAYS)))
        state.tap_azimuth[tap] = state.angles[AOD, cluster] - np.rint(state.angles[AOD, cluster])
        state.tap_zenith[tap] = state.angles[ZOD, cluster]
        for part in range(4):
            state.tap_travel[part, tap] = state.travel[part, cluster] * site.waves_per_m
    state.tap_amplitude[1, 0] = direct_amplitude * np.sqrt(state.direct_power)


@kernel
def sum_rays(site: Any, state: Any, elements: np.ndarray) -> None:
    """Fill elements [antennas + 3, 2, TAP_LANES] with equation 7.5-22, less the element's peak gain."""
    for first in range(0, state.taps, VECTOR_LANES):
        rays = RAYS + state.line_of_sight
        for ray in range(rays):
            _update_rays(state, np.uint64(ray), np.uint64(first))
        for row in range(site.rows):
            for ray in range(rays):
                wave = _wave(state, AT_ROW, ray, first)
                _put(state.term, ray, first, wave)
                _put(state.wave[AT_ROW], ray, first, _times(wave, _wave(state, ROW_STEP, ray, first)))
            for column in range(0, site.columns, COLUMNS_AT_ONCE):
                _sum_columns(state, rays, first, elements, row * site.columns + column)


@kernel
def _update_rays(state: Any, ray: int, first: int) -> None:
    """Advance the phases of this ray in a block of taps, and write its waves."""
    f = np.float32
    for lane in range(VECTOR_LANES):
        tap = first + np.uint64(lane)
        offset, travel = state.arrival_offset, state.tap_travel
        forward = multiply_add(offset[0, ray, tap], travel[0, tap], offset[1, ray, tap] * travel[1, tap])
        sideways = multiply_add(offset[0, ray, tap], travel[2, tap], offset[1, ray, tap] * travel[3, tap])
        phase = state.phase[ray, tap] + multiply_add(offset[2, ray, tap], forward, -offset[3, ray, tap] * sideways)
        state.phase[ray, tap] = phase - np.rint(phase)

        azimuth = state.tap_azimuth[tap] + state.azimuth_offset[ray, tap]
        zenith = state.tap_zenith[tap] + state.zenith_offset[ray, tap]
        azimuth, zenith = azimuth - np.rint(azimuth), abs(zenith - np.rint(zenith))
        amplitude = state.present[ray, tap] * state.tap_amplitude[np.uint64(ray == DIRECT), tap]
        amplitude *= _element(azimuth, zenith)
        cos, sin = phasor(phase)
        cos_zenith, sin_zenith = phasor(zenith)
        wave = state.wave
        wave[AT_ROW, 0, ray, tap], wave[AT_ROW, 1, ray, tap] = amplitude * cos, amplitude * sin
        wave[ROW_STEP, 0, ray, tap], wave[ROW_STEP, 1, ray, tap] = phasor(f(-0.5) * cos_zenith)
        across = f(-0.5) * sin_zenith * phasor(azimuth)[1]
        wave[COLUMN_STEP, 0, ray, tap], wave[COLUMN_STEP, 1, ray, tap] = phasor(across)


@kernel
def _element(azimuth: np.float32, zenith: np.float32) -> np.float32:
    """The element's amplitude over its peak, 10^(-loss / 20), to 1e-6: a series for its 8th root, squared thrice."""
    f = np.float32
    tilt = zenith - f(0.25)
    loss_db = min(f(12 / ELEMENT_WIDTH**2) * multiply_add(azimuth, azimuth, tilt * tilt), f(ELEMENT_FLOOR_DB))
    x = loss_db * f(-LN_10 / 20 / 8)
    root = multiply_add(x, multiply_add(x, multiply_add(x, multiply_add(x, 1 / 5040, 1 / 720), 1 / 120), 1 / 24), 1 / 6)
    root = multiply_add(x, multiply_add(x, multiply_add(x, root, 1 / 2), 1), 1)
    root *= root
    root *= root
    return root * root


@kernel
def _sum_columns(state: Any, rays: int, first: int, elements: np.ndarray, element: int) -> None:
    """Sum the rays at four elements side by side. What spills over a row's end, the next row overwrites."""
    a = b = c = d = (repeat(0), repeat(0))
    for ray in range(rays):
        term, step = _get(state.term, ray, first), _wave(state, COLUMN_STEP, ray, first)
        a, term = _plus(a, term), _times(term, step)
        b, term = _plus(b, term), _times(term, step)
        c, term = _plus(c, term), _times(term, step)
        d, term = _plus(d, term), _times(term, step)
        _put(state.term, ray, first, term)
    for column, total in enumerate((a, b, c, d)):
        store(elements, (element + column, 0, first), total[0])
        store(elements, (element + column, 1, first), total[1])


@kernel
def _wave(state: Any, which: int, ray: int, first: int) -> tuple[Lanes, Lanes]:
    return _get(state.wave[which], ray, first)


@kernel
def _get(values: np.ndarray, ray: int, first: int) -> tuple[Lanes, Lanes]:
    return load(values, (0, ray, first)), load(values, (1, ray, first))


@kernel
def _put(values: np.ndarray, ray: int, first: int, number: tuple[Lanes, Lanes]) -> None:
    store(values, (0, ray, first), number[0])
    store(values, (1, ray, first), number[1])


@kernel
def _plus(a: tuple[Lanes, Lanes], b: tuple[Lanes, Lanes]) -> tuple[Lanes, Lanes]:
    return a[0] + b[0], a[1] + b[1]


@kernel
def _times(a: tuple[Lanes, Lanes], b: tuple[Lanes, Lanes]) -> tuple[Lanes, Lanes]:
    return fused(a[0], b[0], a[1] * (b[1] * repeat(-1))), fused(a[0], b[1], a[1] * b[0])
