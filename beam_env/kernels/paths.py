"""The propagation paths of one episode: where they run, and their complex gain in each slot.

The array stands at the origin along the y axis, so a path to (x, y) leaves it at sin(angle) = y / distance.
Paths come in groups: one for each cluster, and a last one that holds the line of sight alone.
"""

from typing import Any, NamedTuple

import numpy as np

from beam_env.kernels.compiling import VECTOR_LANES, kernel
from beam_env.kernels.draws import (
    CARRIER,
    CLUSTER,
    SCATTERER,
    SHADOW,
    complex_normal,
    derive,
    phasor,
    point_in_disc,
    uniform,
)
from beam_env.kernels.lanes import load, repeat, store, times
from beam_env.kernels.motion import BLOCKED, X, Y, draw_track

PATH_LOSS_EXPONENT = 2.6
SHADOW_DISTANCE_M = 10.0
SHADOW_WAVES = 16
ANGLE_SPREAD_DEG = 2.4
RANGE_SPREAD_M = 1.5
REGION_RADIUS_M = 40.0
REGION_EDGE_M = 10.0
BLOCK = 16  # elements: each block of a steering vector is the one before it, turned
PHASE = 2  # the row of `Paths.origin` after X and Y


class Paths(NamedTuple):
    """Working memory for one episode at a time. Complex arrays hold their two parts on an axis of length 2."""

    track: np.ndarray  # [slots, 4]
    region: np.ndarray  # [clusters, 2] centres of the visibility regions
    waves: np.ndarray  # [groups, 3, SHADOW_WAVES] wave vector and phase of each shadowing field, in turns
    origin: np.ndarray  # [3, paths] the last point before the user, and the phase there in turns
    placed: np.ndarray  # [groups] the slot in which the group's steering vectors were last made, or -1
    visible: np.ndarray  # [groups] amplitude of the visibility in this slot
    gain: np.ndarray  # [2, paths] in this slot, over the noise's amplitude
    steering: np.ndarray  # [paths, 2, antennas] at the base station, conjugated


@kernel
def start_episode(key: int, site: Any, paths: Paths) -> None:
    """Draw the track and the visibility regions. Clusters are drawn when the user first sees them."""
    draw_track(key, site, paths.track)
    for cluster in range(site.clusters):
        centre = point_in_disc(derive(key, CLUSTER), 4 * cluster, site.radius_m)
        paths.region[cluster, X], paths.region[cluster, Y] = centre
        paths.placed[cluster] = -1
    _draw_shadowing(derive(derive(key, SHADOW), 0), paths.waves[site.clusters])


@kernel
def group_span(site: Any, group: int) -> tuple[int, int]:
    """The first path of a group and the one after its last."""
    first = group * site.group_size
    return first, first + (site.scatterers if group < site.clusters else 1)


@kernel
def steer(sine: float, antennas: int, out: np.ndarray) -> None:
    """Write exp(-j pi m sine) for elements m = 0, 1, ... to out [2, antennas], which is padded to whole blocks."""
    for element in range(min(antennas, BLOCK)):
        out[0, element], out[1, element] = phasor(-0.5 * sine * element)
    cos, sin = phasor(-0.5 * sine * BLOCK)
    step = repeat(cos), repeat(sin)
    for first in range(0, BLOCK, VECTOR_LANES):
        wave = load(out, (0, first)), load(out, (1, first))
        for element in range(first + BLOCK, antennas, BLOCK):
            wave = times(wave, step)
            store(out, (0, element), wave[0])
            store(out, (1, element), wave[1])


@kernel
def update_paths(key: int, site: Any, slot: int, paths: Paths) -> None:
    """Set the visibility of every group and the gain of every visible path (equations 1 and 2)."""
    x, y = paths.track[slot, X], paths.track[slot, Y]
    distance = np.sqrt(x * x + y * y)
    shadow_db = site.shadowing_db * _shadowing(paths.waves[site.clusters], x, y)
    link = np.exp(
        (site.snr_at_1m_db + shadow_db) * (np.log(10) / 20) - PATH_LOSS_EXPONENT / 2 * np.log(max(distance, 1))
    )
    carrier = uniform(derive(key, CARRIER), slot)

    total = 0.0
    for cluster in range(site.clusters):
        squared = (x - paths.region[cluster, X]) ** 2 + (y - paths.region[cluster, Y]) ** 2
        paths.visible[cluster] = 0
        if squared < (REGION_RADIUS_M + REGION_EDGE_M / 2) ** 2:
            inside = min((REGION_RADIUS_M - np.sqrt(squared)) / REGION_EDGE_M + 0.5, 1.0)
            paths.visible[cluster] = phasor(inside / 4)[1]
            total += paths.visible[cluster] ** 2
    scattered = link / np.sqrt(site.k_factor * max(total, 1.0) * site.scatterers)
    for cluster in range(site.clusters):
        if paths.visible[cluster] > 0:
            if paths.placed[cluster] < 0:
                place_cluster(key, site, cluster, paths)
                paths.placed[cluster] = slot
            shadow = np.exp(site.cluster_shadowing_db * _shadowing(paths.waves[cluster], x, y) * (np.log(10) / 20))
            _set_gains(site, cluster, x, y, scattered * paths.visible[cluster] * shadow, carrier, paths)

    direct = site.clusters
    paths.visible[direct], paths.placed[direct] = 1.0, slot
    steer(y / max(distance, 1e-9), site.antennas, paths.steering[group_span(site, direct)[0]])
    _set_gains(site, direct, x, y, link * (site.blocked_amplitude if paths.track[slot, BLOCKED] else 1), carrier, paths)


@kernel
def place_cluster(key: int, site: Any, cluster: int, paths: Paths) -> None:
    """Draw a cluster's scatterers and its shadowing field."""
    distance = site.radius_m * np.sqrt(uniform(derive(key, CLUSTER), 4 * cluster + 2))
    bearing = uniform(derive(key, CLUSTER), 4 * cluster + 3)
    draws = derive(derive(key, SCATTERER), cluster)
    first, last = group_span(site, cluster)
    xs, ys, phases = paths.origin[X, first:], paths.origin[Y, first:], paths.origin[PHASE, first:]
    sines = paths.gain[0, first:]  # which is free until the cluster's gains are set
    for path in range(last - first):
        across, along = complex_normal(draws, 2 * path)
        cos, sin = phasor(bearing + across * (np.sqrt(2) * ANGLE_SPREAD_DEG / 360))
        range_m = abs(distance + along * (np.sqrt(2) * RANGE_SPREAD_M))
        xs[path], ys[path], phases[path], sines[path] = range_m * cos, range_m * sin, uniform(draws, 2 * path + 1), sin
    for path in range(last - first):
        steer(np.float64(sines[path]), site.antennas, paths.steering[first + path])
    _draw_shadowing(derive(derive(key, SHADOW), cluster + 1), paths.waves[cluster])


@kernel
def _set_gains(site: Any, group: int, x: float, y: float, amplitude: float, carrier: float, paths: Paths) -> None:
    """Give a group's paths this amplitude, and the phase that follows from their length."""
    first, last = group_span(site, group)
    origin, gain, waves_per_m = paths.origin, paths.gain, site.waves_per_m
    for path in range(np.uint64(first), np.uint64(last)):
        length = np.sqrt((x - origin[X, path]) ** 2 + (y - origin[Y, path]) ** 2)
        cos, sin = phasor(carrier + origin[PHASE, path] - length * waves_per_m)
        gain[0, path], gain[1, path] = amplitude * cos, amplitude * sin


@kernel
def _draw_shadowing(key: int, waves: np.ndarray) -> None:
    """Draw plane waves from the spectrum of a field whose correlation is exp(-distance / SHADOW_DISTANCE_M)."""
    for wave in range(SHADOW_WAVES):
        wavenumber = np.sqrt(uniform(key, 3 * wave) ** -2 - 1) / (2 * np.pi * SHADOW_DISTANCE_M)
        cos, sin = phasor(uniform(key, 3 * wave + 1))
        waves[X, wave], waves[Y, wave], waves[PHASE, wave] = (
            wavenumber * cos,
            wavenumber * sin,
            uniform(key, 3 * wave + 2),
        )


@kernel
def _shadowing(waves: np.ndarray, x: float, y: float) -> float:
    """A shadowing field at a place: zero mean, unit variance, nearly Gaussian."""
    total = 0  # in fixed point, since only a sum of whole numbers vectorises without rounding differently
    for wave in range(waves.shape[1]):
        cos, _ = phasor(waves[X, wave] * x + waves[Y, wave] * y + waves[PHASE, wave])
        total += int(np.int32(cos * np.float32(2**24)))
    return total * (np.sqrt(2 / SHADOW_WAVES) / 2**24)
