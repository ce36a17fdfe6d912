"""The main loop: every beam's response in every slot of a batch of episodes (equations 9 to 11)."""

from typing import Any, NamedTuple

import numpy as np

from beam_env.kernels.compiling import VECTOR_LANES, kernel
from beam_env.kernels.draws import phasor
from beam_env.kernels.lanes import Complex, load, plus, plus_times, repeat, store
from beam_env.kernels.motion import HEADING, X, Y
from beam_env.kernels.panels import hear_paths, user_bearing
from beam_env.kernels.paths import Paths, group_span, start_episode, steer, update_paths

UNROLL = 4  # `add_product` takes rows in fours, so its inputs are padded with zeros
COLUMNS_AT_ONCE = 2 * VECTOR_LANES
BASE_SHORTLIST = 4  # how many of the base station's strongest beams each beam of the mobile is paired with


class Beams(NamedTuple):
    """The codebook and working memory. Its columns begin with the probe beams and end with the narrow ones."""

    codebook: np.ndarray  # [antennas, 2, columns]
    used: np.ndarray  # [columns / COLUMNS_AT_ONCE] how many of the first elements those columns use
    elements: np.ndarray  # [2 slots, 2, antennas] the channel at each element
    response: np.ndarray  # [2 slots, 2, columns]


class Mobile(NamedTuple):
    """More working memory, for a user that has an array too."""

    departure: np.ndarray  # [paths, 2, columns] each path's response in the base station's beams
    arrival: np.ndarray  # [paths, 2, antennas] steering vectors at the mobile
    gain: np.ndarray  # [2, paths] through one beam of the base station
    base: np.ndarray  # [2, columns] the base station's beams, received by one element of the mobile
    best: np.ndarray  # [2, columns]


class Arrivals(NamedTuple):
    """Working memory for the paths at the user's array."""

    azimuths: np.ndarray  # [paths] in turns from the x axis
    zeniths: np.ndarray  # [paths] all a quarter turn
    heard: np.ndarray  # [2, paths] by one of the user's elements


@kernel
def add_product(out: np.ndarray, factors: np.ndarray, rows: np.ndarray, first: int, last: int) -> None:
    """out [2, n] += sum over first <= p < last of factors[:, p] * rows[p], in complex arithmetic."""
    for n in range(0, out.shape[1], VECTOR_LANES):
        a = load(out, (0, n)), load(out, (1, n))
        b = c = d = repeat(0), repeat(0)  # four sums, so that none waits for its own last term
        for p in range(first, last, UNROLL):
            a, b = _plus_row(a, factors, rows, p, n), _plus_row(b, factors, rows, p + 1, n)
            c, d = _plus_row(c, factors, rows, p + 2, n), _plus_row(d, factors, rows, p + 3, n)
        real, imag = plus(plus(a, b), plus(c, d))
        store(out, (0, n), real)
        store(out, (1, n), imag)


@kernel
def _plus_row(total: Complex, factors: np.ndarray, rows: np.ndarray, p: int, n: int) -> Complex:
    factor = repeat(factors[0, np.uint64(p)]), repeat(factors[1, np.uint64(p)])
    return plus_times(total, (load(rows, (p, 0, n)), load(rows, (p, 1, n))), factor)


@kernel
def clear(values: np.ndarray) -> None:
    """Set values [2, n] to zero."""
    for n in range(values.shape[1]):
        values[0, n] = values[1, n] = 0


@kernel
def _sum_paths(site: Any, visible: np.ndarray, gain: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    clear(out)
    for group in range(len(visible)):
        if visible[group] > 0:
            first, last = group_span(site, group)
            add_product(out, gain, rows, first, last)


@kernel
def _beamform(elements: np.ndarray, codebook: np.ndarray, out: np.ndarray) -> None:
    clear(out)
    add_product(out, elements, codebook, 0, len(codebook))


@kernel
def _beamform_two_slots(beams: Beams) -> None:
    """Fill `beams.response`. Two slots share each weight that is read, and their sums stay in registers."""
    elements, codebook = beams.elements, beams.codebook
    for block, used in enumerate(beams.used):
        left, right = block * COLUMNS_AT_ONCE, block * COLUMNS_AT_ONCE + VECTOR_LANES
        a = b = c = d = repeat(0), repeat(0)
        for n in range(used):
            first = repeat(elements[0, 0, n]), repeat(elements[0, 1, n])
            second = repeat(elements[1, 0, n]), repeat(elements[1, 1, n])
            weight = load(codebook, (n, 0, left)), load(codebook, (n, 1, left))
            a, b = plus_times(a, weight, first), plus_times(b, weight, second)
            weight = load(codebook, (n, 0, right)), load(codebook, (n, 1, right))
            c, d = plus_times(c, weight, first), plus_times(d, weight, second)
        for number, (real, imag) in enumerate((a, b, c, d)):
            slot, column = number % 2, left if number < 2 else right
            store(beams.response, (slot, 0, column), real)
            store(beams.response, (slot, 1, column), imag)


@kernel
def _store(site: Any, beams: np.ndarray, response: np.ndarray, gains: np.ndarray) -> float:
    """Write one slot's probe responses, and its narrow beams' powers over that of the best, which is returned."""
    for beam in range(len(response)):
        response[beam] = complex(beams[0, beam], beams[1, beam])
    real, imag = beams[0, site.first_narrow :], beams[1, site.first_narrow :]
    for beam in range(len(gains)):
        gains[beam] = real[beam] ** 2 + imag[beam] ** 2
    best = gains[0]
    for beam in range(len(gains)):
        best = max(best, gains[beam])
    for beam in range(len(gains)):
        gains[beam] = gains[beam] / best if gains[beam] < best else 1
    return best


@kernel
def base_station_channel(
    sites: np.ndarray, paths: Paths, beams: Beams, rows: np.ndarray, keys: np.ndarray, response: np.ndarray,
    gains: np.ndarray, best: np.ndarray, channels: np.ndarray,
) -> None:  # fmt: skip
    """Fill `rows` of the arrays of `Episodes`, for a user with one antenna."""
    site = sites[0]
    for row in rows:
        start_episode(keys[row], site, paths)
        for first in range(0, response.shape[1], 2):
            slots = range(first, min(first + 2, response.shape[1]))
            for slot in slots:
                elements = beams.elements[slot - first]
                update_paths(keys[row], site, slot, paths)
                _sum_paths(site, paths.visible, paths.gain, paths.steering, elements)
                for element in range(site.antennas if len(channels) else 0):
                    channels[row, slot, 0, element] = complex(elements[0, element], elements[1, element])
            _beamform_two_slots(beams)
            for slot in slots:
                best[row, slot] = _store(site, beams.response[slot - first], response[row, slot], gains[row, slot])


@kernel
def both_ends_channel(
    sites: np.ndarray, paths: Paths, beams: Beams, arrivals: Arrivals, keys: np.ndarray, channels: np.ndarray
) -> None:
    """Fill channels [episodes, slots, 1, the user's antennas, antennas] for the episodes with these keys."""
    site, elements = sites[0], beams.elements[0]
    for row in range(len(keys)):
        start_episode(keys[row], site, paths)
        for slot in range(channels.shape[1]):
            update_paths(keys[row], site, slot, paths)
            _update_arrivals(site, slot, paths, arrivals.azimuths)
            bearing = user_bearing(keys[row], site.ue_turns_a_slot, slot)
            for receiver in range(site.ue_elements):
                hear_paths(site, receiver, bearing, arrivals.azimuths, arrivals.zeniths, arrivals.heard)
                _multiply(arrivals.heard, paths.gain, np.float32(10 ** (site.ue_gain_db / 20)))
                _sum_paths(site, paths.visible, arrivals.heard, paths.steering, elements)
                for n in range(site.antennas):
                    channels[row, slot, 0, receiver, n] = complex(elements[0, n], elements[1, n])


@kernel
def _update_arrivals(site: Any, slot: int, paths: Paths, azimuths: np.ndarray) -> None:
    """A path arrives from its scatterer, and the line of sight from the base station."""
    for group in range(len(paths.visible)):
        if paths.visible[group] > 0:
            first, last = group_span(site, group)
            for path in range(first, last):
                x, y = paths.origin[X, path] - paths.track[slot, X], paths.origin[Y, path] - paths.track[slot, Y]
                azimuths[path] = np.arctan2(y, x) / (2 * np.pi)


@kernel
def _multiply(values: np.ndarray, factors: np.ndarray, scale: np.float32) -> None:
    """values [2, n] *= scale * factors [2, n], in complex arithmetic."""
    for n in range(values.shape[1]):
        real, imag = scale * factors[0, n], scale * factors[1, n]
        values[0, n], values[1, n] = (
            values[0, n] * real - values[1, n] * imag,
            values[0, n] * imag + values[1, n] * real,
        )


@kernel
def mobile_channel(
    sites: np.ndarray, paths: Paths, beams: Beams, mobile: Mobile, rows: np.ndarray, keys: np.ndarray,
    response: np.ndarray, gains: np.ndarray, best: np.ndarray,
) -> None:  # fmt: skip
    """The same for the beams of the mobile, each paired with the best of the base station's strongest beams."""
    site = sites[0]
    for row in rows:
        start_episode(keys[row], site, paths)
        for slot in range(response.shape[1]):
            update_paths(keys[row], site, slot, paths)
            _update_ends(site, slot, paths, beams, mobile)
            _sum_paths(site, paths.visible, paths.gain, mobile.departure, mobile.base)
            clear(mobile.best)
            for _ in range(BASE_SHORTLIST):
                _keep_if_stronger(
                    site, _take_strongest(mobile.base, site.first_narrow, gains.shape[2]), paths, beams, mobile
                )
            best[row, slot] = _store(site, mobile.best, response[row, slot], gains[row, slot])


@kernel
def _update_ends(site: Any, slot: int, paths: Paths, beams: Beams, mobile: Mobile) -> None:
    """Steer the mobile's array, whose broadside is its heading, to each visible path; beamform the new paths."""
    cos, sin = phasor(paths.track[slot, HEADING])
    for group in range(len(paths.visible)):
        if paths.visible[group] > 0:
            first, last = group_span(site, group)
            for path in range(first, last):
                x, y = paths.origin[X, path] - paths.track[slot, X], paths.origin[Y, path] - paths.track[slot, Y]
                steer((y * cos - x * sin) / max(np.sqrt(x * x + y * y), 1e-9), site.antennas, mobile.arrival[path])
                if paths.placed[group] == slot:
                    _beamform(paths.steering[path], beams.codebook, mobile.departure[path])


@kernel
def _take_strongest(values: np.ndarray, first: int, count: int) -> int:
    """Return the strongest of `count` columns, and set it to zero so that the next call finds the next strongest."""
    strongest, highest = first, -1.0
    for column in range(first, first + count):
        power = values[0, column] ** 2 + values[1, column] ** 2
        if power > highest:
            strongest, highest = column, power
    values[0, strongest] = values[1, strongest] = 0
    return strongest


@kernel
def _keep_if_stronger(site: Any, column: int, paths: Paths, beams: Beams, mobile: Mobile) -> None:
    """Keep, for each beam of the mobile, its response through this beam of the base station if that is stronger."""
    for group in range(len(paths.visible)):
        if paths.visible[group] > 0:
            first, last = group_span(site, group)
            for path in range(first, last):
                real, imag = mobile.departure[path, 0, column], mobile.departure[path, 1, column]
                mobile.gain[0, path] = paths.gain[0, path] * real - paths.gain[1, path] * imag
                mobile.gain[1, path] = paths.gain[0, path] * imag + paths.gain[1, path] * real
    _sum_paths(site, paths.visible, mobile.gain, mobile.arrival, beams.elements[0])
    new, best = beams.response[0], mobile.best
    _beamform(beams.elements[0], beams.codebook, new)
    for beam in range(new.shape[1]):
        if new[0, beam] ** 2 + new[1, beam] ** 2 > best[0, beam] ** 2 + best[1, beam] ** 2:
            best[0, beam], best[1, beam] = new[0, beam], new[1, beam]
