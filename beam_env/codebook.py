"""Codebooks: the beams' weights, directions and neighbours (equations 3, 5 and 7 of the channel-attention paper)."""

from dataclasses import replace
from math import ceil, sqrt

import numpy as np

from beam_env.array import Shape, cells_of, direction, level_direction, shape_of, size_of
from beam_env.beam_sets import Codebook, PairCodebook
from beam_env.blas import product
from beam_env.own_beams import OwnBeams
from beam_env.settings import Settings

_OWN_IDS = 2**50  # the ids of a user's beams count from here
_PEAK_OVERSAMPLING = 8
_BEAMS_AT_ONCE = 32
_BEAM_SETTINGS = (
    "antennas",
    "narrow_beams",
    "wide_beams",
    "beam_spacing",
    "zenith_deg",
    "azimuth_deg",
    "serve_codebook",
)
_BOOKS: dict[tuple[object, ...], Codebook] = {}
_MOST_BOOKS = 64
_DIRECTIONS_AT_ONCE = 512
USER_ZENITH_DEG, USER_AZIMUTH_DEG = (45.0, 135.0), (-90.0, 90.0)  # what the beams of one panel cover


def _sines(position: np.ndarray, spacing: str) -> np.ndarray:
    return position if spacing == "sine" else np.sin(position * np.pi / 2)


def beam_sines(count: int, spacing: str) -> np.ndarray:
    """Sines of `count` directions that cover -90 to 90 degrees in equal steps of angle or of sine."""
    return _sines((2 * np.arange(count) + 1) / count - 1, spacing)


def border_sines(settings: Settings) -> np.ndarray:
    """Sines of the N + 1 borders of a line's narrow beams. Beam n lies between borders n and n + 1."""
    return _sines(np.linspace(-1, 1, settings.num_narrow + 1), settings.beam_spacing)


def grid_directions(settings: Settings, grid: Shape) -> np.ndarray:
    """Directions [size, 2] of the centres of a grid of equal cells: of the sector, or of a line's half plane."""
    if not settings.source.covers_sector:
        return level_direction(beam_sines(size_of(grid), settings.beam_spacing))
    return _cell_centres(grid, settings.zenith_deg, settings.azimuth_deg)


def _cell_centres(grid: Shape, zenith_deg: tuple[float, float], azimuth_deg: tuple[float, float]) -> np.ndarray:
    low, high = np.radians([zenith_deg, azimuth_deg]).T
    return direction(*(low + (high - low) * (cells_of(grid) + 0.5) / shape_of(grid)).T)


def peak_directions(settings: Settings, weights: np.ndarray) -> np.ndarray:
    """The direction in which each beam is strongest. A beam's pattern is the Fourier transform of its weights."""
    array = settings.array
    rows, columns = (_PEAK_OVERSAMPLING * side if side > 1 else 1 for side in array.shape)
    tried = (2 * cells_of((rows, columns)) + 1) / (rows, columns) - 1
    visible = np.hypot(*tried.T) <= 1
    beams = (weights.T * array.steering(tried[0])).reshape(-1, *array.shape)
    peaks = []
    for start in range(0, len(beams), _BEAMS_AT_ONCE):
        patterns = np.abs(np.fft.fft2(beams[start : start + _BEAMS_AT_ONCE], (rows, columns)))
        peaks.append((patterns.reshape(len(patterns), -1) * visible).argmax(-1))
    return tried[np.concatenate(peaks)]


def _places_towards(directions: np.ndarray, served: Codebook) -> np.ndarray:
    return served.places[np.linalg.norm(directions[:, None] - served.directions, axis=-1).argmin(-1)]


def _level(settings: Settings, grid: tuple[int, int], used: Shape) -> Codebook:
    """Beams on a grid of directions, each on the first `used` elements."""
    places = (cells_of(grid) + 0.5) * shape_of(settings.narrow_beams) / grid - 0.5
    ids = (size_of(grid) * 2048 + size_of(used)) * 2048 + np.arange(size_of(grid))
    if not settings.source.has_array:
        return Codebook((grid,), places, ids, np.zeros((0, len(ids)), complex), np.zeros((len(ids), 0)))
    directions = grid_directions(settings, grid)
    return Codebook((grid,), places, ids, settings.array.beams(directions, used), directions)


def _served(settings: Settings) -> Codebook:
    narrow, own = _level(settings, shape_of(settings.narrow_beams), settings.antennas), settings.serve_codebook
    if not isinstance(own, OwnBeams):
        return narrow
    directions, places = peak_directions(settings, own.weights), narrow.places
    if narrow.grids[0][0] == 1:  # no grid was stated, so the beams' directions say which are neighbours
        if settings.array.rows == 1:
            places = places[directions[:, 1].argsort(kind="stable").argsort()]
        else:
            places = directions * np.array(settings.array.shape) / 2 * np.sqrt(len(places) / settings.num_antennas)
    return Codebook(narrow.grids, places, _ids_of(own.weights, [narrow], 2 * _OWN_IDS), own.weights, directions)


def _ids_of(weights: np.ndarray, known: list[Codebook], first: int) -> np.ndarray:
    """The ids of a user's beams. One that equals a known beam has its id, and so its noise; a repeat gets a new id."""
    likeness = np.abs(product(weights.conj().T, np.hstack([book.weights for book in known])))
    ids = np.concatenate([book.ids for book in known])[likeness.argmax(-1)]
    ids = np.where(likeness.max(-1) > 1 - 1e-6, ids, first + np.arange(len(ids)))
    is_first = np.isin(np.arange(len(ids)), np.unique(ids, return_index=True)[1])
    return np.where(is_first, ids, first + np.arange(len(ids)))


def _book(settings: Settings, name: str | OwnBeams) -> Codebook:
    """A codebook, built once for all the settings that have the same array and beams."""
    key = name, settings.source.takes, *(getattr(settings, setting) for setting in _BEAM_SETTINGS)
    found = _BOOKS.pop(key, None) or _new_book(settings, name)
    _BOOKS[key] = found
    if len(_BOOKS) > _MOST_BOOKS:
        del _BOOKS[next(iter(_BOOKS))]  # the one that was used longest ago
    return found


def _new_book(settings: Settings, name: str | OwnBeams) -> Codebook:
    if name == "narrow":
        return _served(settings)
    served = _book(settings, "narrow")
    if isinstance(name, OwnBeams):
        directions = peak_directions(settings, name.weights)
        ids = _ids_of(name.weights, [_book(settings, "wide"), _book(settings, "hierarchical")], _OWN_IDS)
        return Codebook(((1, len(ids)),), _places_towards(directions, served), ids, name.weights, directions)
    grids = [shape_of(settings.wide_beams)] if name == "wide" else settings.hierarchy[:-1]
    array = settings.array  # a level uses as many elements as it has beams, if the array has so many
    levels = [_level(settings, grid, (min(grid[0], array.rows), min(grid[1], array.columns))) for grid in grids]
    if isinstance(settings.serve_codebook, OwnBeams):
        levels = [replace(level, places=_places_towards(level.directions, served)) for level in levels]
    if name == "hierarchical":
        levels.append(served)
    return Codebook(
        tuple(level.grids[0] for level in levels),
        np.concatenate([level.places for level in levels]),
        np.concatenate([level.ids for level in levels]),
        np.hstack([level.weights for level in levels]),
        np.concatenate([level.directions for level in levels]),
    )


def base_book(settings: Settings, codebook: str | None = None) -> Codebook:
    """The base station's beams in `book(settings, codebook)`, without the user's."""
    found = _book(settings, codebook or settings.probe_codebook)
    if codebook or not (settings.phase_bits or settings.constant_modulus):
        return found
    return replace(found, weights=applied(found.weights.T, settings).T)


def user_book(settings: Settings) -> Codebook:
    """The user's U beams, panel by panel. Each has weights for the elements of all panels, and uses those of one."""
    (rows, columns), panels = shape_of(settings.ue_beams), settings.ue_panels
    places = np.vstack([cells_of((rows, columns)) + np.array([0, panel * columns]) for panel in range(panels)])
    directions = _cell_centres((rows, columns), USER_ZENITH_DEG, USER_AZIMUTH_DEG)
    on_all_panels = np.kron(np.eye(panels), settings.ue_array.beams(directions, settings.ue_antennas))
    grids, ids = ((rows, panels * columns),), np.arange(len(places))
    return Codebook(grids, places.astype(float), ids, on_all_panels, np.tile(directions, (panels, 1)), panels == 2)


def book(settings: Settings, codebook: str | None = None) -> Codebook:
    """The probe codebook, as the array applies it; or the one named wide, narrow or hierarchical.

    The narrow beams are those that can be served, so they are `serve_codebook` where that is given. With `beam_pairs`
    it holds each of those beams with each of the user's.
    """
    base = base_book(settings, codebook)
    return PairCodebook(base, user_book(settings)) if settings.pairs_per_beam > 1 else base


def applied(vectors: np.ndarray, settings: Settings) -> np.ndarray:
    """The weights [..., antennas] that the array sets for these vectors, by `constant_modulus` and `phase_bits`.

    They have unit norm, but for a vector of zeros. An element whose weight is 0 has no phase, and stays switched off.
    """
    if settings.constant_modulus:
        vectors = np.sign(vectors)
    if settings.phase_bits:
        vectors = round_phases(vectors, settings.phase_bits)
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1)


def round_phases(weights: np.ndarray, bits: int) -> np.ndarray:
    """The weights with each phase at the nearest multiple of 2 pi / 2^bits."""
    step = 2 * np.pi / 2**bits
    return np.abs(weights) * np.exp(1j * step * np.rint(np.angle(weights) / step))


def weights(settings: Settings, codebook: str | None = None) -> np.ndarray:
    """Unit-norm beamforming vectors w, complex [antennas, beams], of `book(settings, codebook)`. w hears h @ w.

    They are the base station's, with `beam_pairs` too. `user_weights` has those of the other end.
    """
    return base_book(settings, codebook).weights.copy()


def user_weights(settings: Settings) -> np.ndarray:
    """The user's vectors v, complex [its antennas, U]. The pair of v and w hears v @ H @ w."""
    return user_book(settings).weights


def all_weights(settings: Settings) -> tuple[np.ndarray, int]:
    """The weights that a source needs: the probe beams first, and the served ones from the returned column on."""
    probed, served = base_book(settings).weights, base_book(settings, "narrow").weights
    ending = probed[:, -served.shape[1] :]
    ends_with_served = ending.shape == served.shape and np.allclose(ending, served, 0, 1e-9)
    both = probed if ends_with_served else np.hstack([probed, served])
    return both, both.shape[1] - served.shape[1]


def patterns(settings: Settings, sines: np.ndarray, codebook: str | None = None) -> np.ndarray:
    """Noise-free response of each beam to a unit path, complex [directions, beams].

    `sines` is [directions] of the angle off broadside or, for a planar array, `beam_env.array.direction`s.
    """
    sines = np.asarray(sines, float)
    directions = sines if sines.ndim == 2 else level_direction(sines)
    beams = base_book(settings, codebook).weights
    responses = np.empty((len(directions), beams.shape[1]), complex)
    for start in range(0, len(directions), _DIRECTIONS_AT_ONCE):
        part = slice(start, start + _DIRECTIONS_AT_ONCE)
        responses[part] = product(settings.array.steering(directions[part]), beams)
    return responses


def first_probes(settings: Settings) -> np.ndarray:
    """Flags [P] of the beams that `reset` measures.

    By default: the wide beams, or all of a user's own; of narrow beams every fourth or, on a grid, every second beam
    of every second row, shifted by one from row to row. With `beam_pairs` they take the user's beams in turn.
    """
    flags = np.zeros(settings.probe_beams, bool)
    if settings.first_probes is not None:
        flags[list(settings.first_probes)] = True
    else:
        beams, per_beam = _first_beams(settings), settings.pairs_per_beam
        flags[beams * per_beam + np.arange(len(beams)) % per_beam] = True
    return flags


def _first_beams(settings: Settings) -> np.ndarray:
    if settings.num_first_probes is not None:
        return _spread_evenly(settings, settings.num_first_probes)
    if settings.probe_codebook != "narrow":
        return base_book(settings).level(settings.wide_beams)
    row, column = cells_of(settings.narrow_beams).T
    return np.flatnonzero((row % 2 == 0) & ((column + row // 2) % 2 == 0) if row.any() else column % 4 == 0)


def observed_beams(settings: Settings) -> int:
    """P, the beams in an observation: all probe beams or, where the agent designs them, as many as one round has."""
    if settings.task.designs_beams:
        return max(settings.max_probes, int(np.count_nonzero(first_probes(settings))))
    return settings.probe_beams


def _spread_evenly(settings: Settings, count: int) -> np.ndarray:
    """So many probe beams: of the wide level of a hierarchy, or of the coarsest finer level that has enough."""
    probed = base_book(settings)
    wide_level = len(probed.level(settings.wide_beams))
    grids = [grid for grid in probed.grids if size_of(grid) >= max(count, wide_level)]
    if not (grids and count):
        return np.arange(count) * len(probed) // max(count, 1)
    rows, columns = grids[0]
    # On a grid the beams are about as far apart along a row as the rows are, and every second row is shifted.
    used_rows = min(ceil(sqrt(count * rows / columns)), count)
    beams = []
    for number in range(used_rows):
        in_row = (count + used_rows - 1 - number) // used_rows
        places = (2 * np.arange(in_row) + number % 2) * columns // (2 * in_row)
        beams.append(number * rows // used_rows * columns + places)
    return probed.level((rows, columns))[np.concatenate(beams)]
