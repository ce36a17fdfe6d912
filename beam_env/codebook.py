"""Codebooks: the beams' weights, directions and neighbours (equations 3, 5 and 7 of the channel-attention paper)."""

from dataclasses import dataclass, replace
from math import ceil, sqrt

import numpy as np

from beam_env.array import Shape, cells_of, direction, level_direction, shape_of, size_of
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


def highest(scores: np.ndarray, count: int | np.ndarray) -> np.ndarray:
    """Flags [batch, n] of the `count` highest scores in each row. Of equal scores the first wins."""
    order = np.argsort(-scores, axis=-1, kind="stable")
    flags = np.empty(scores.shape, bool)
    np.put_along_axis(flags, order, np.arange(scores.shape[-1]) < np.asarray(count)[..., None], axis=-1)
    return flags


@dataclass(frozen=True, eq=False)
class Codebook:
    """B beams. Recorded beams have a grid, and neither weights nor directions."""

    grids: tuple[tuple[int, int], ...]  # (rows, columns) of each level, coarse to fine; most codebooks have one
    places: np.ndarray  # [B, 2] the row and the column at which each beam points, in the grid of the served beams
    ids: np.ndarray  # [B] the same for a beam in every codebook that holds it; it keys the beam's noise
    weights: np.ndarray  # complex [antennas, B], of unit norm
    directions: np.ndarray  # [B, 2] of each beam's peak, as `beam_env.array.direction` gives them

    def __len__(self) -> int:
        return len(self.places)

    def level(self, grid: Shape) -> np.ndarray:
        """The indices of the finest level that has no more beams than this grid, or else of the coarsest."""
        sizes = [size_of(one) for one in self.grids]
        number = max((number for number, size in enumerate(sizes) if size <= size_of(grid)), default=0)
        return sum(sizes[:number]) + np.arange(sizes[number])

    def distances(self, places: np.ndarray, wrap: bool = False) -> np.ndarray:
        """From places [batch, 2] to every beam, [batch, B], in steps of the served beams.

        With `wrap`, the two ends of a single row of beams are neighbours, as they are on a line of elements.
        """
        rows, columns = self.grids[-1]
        across = self.places[:, 1] - places[:, 1:]
        if rows == 1 and not self.places[:, 0].any():
            return np.abs(across - columns * np.rint(across / columns) if wrap else across)
        return np.hypot(self.places[:, 0] - places[:, :1], across)

    def nearest(self, places: np.ndarray, count: int | np.ndarray) -> np.ndarray:
        """Flags [batch, B] of the `count` beams nearest to places [batch, 2]. Of two as near, the first wins."""
        return highest(-self.distances(places), count)

    def parents(self, coarse: np.ndarray) -> np.ndarray:
        """For each beam of the finest level, which of the beams with the indices `coarse` is nearest."""
        return self.distances(self.places[self.level(self.grids[-1])])[:, coarse].argmin(-1)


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
    low, high = np.radians([settings.zenith_deg, settings.azimuth_deg]).T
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


def book(settings: Settings, codebook: str | None = None) -> Codebook:
    """The probe codebook, as the array applies it; or the one named wide, narrow or hierarchical.

    The narrow beams are those that can be served, so they are `serve_codebook` where that is given.
    """
    found = _book(settings, codebook or settings.probe_codebook)
    if codebook or not (settings.phase_bits or settings.constant_modulus):
        return found
    return replace(found, weights=applied(found.weights.T, settings).T)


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
    """Unit-norm beamforming vectors w, complex [antennas, beams], of `book(settings, codebook)`. w hears h @ w."""
    return book(settings, codebook).weights.copy()


def all_weights(settings: Settings) -> tuple[np.ndarray, int]:
    """The weights that a source needs: the probe beams first, and the served ones from the returned column on."""
    probed, served = book(settings).weights, book(settings, "narrow").weights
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
    beams = book(settings, codebook).weights
    responses = np.empty((len(directions), beams.shape[1]), complex)
    for start in range(0, len(directions), _DIRECTIONS_AT_ONCE):
        part = slice(start, start + _DIRECTIONS_AT_ONCE)
        responses[part] = product(settings.array.steering(directions[part]), beams)
    return responses


def first_probes(settings: Settings) -> np.ndarray:
    """Flags [P] of the beams that `reset` measures.

    By default: the wide beams, or all of a user's own; of narrow beams every fourth or, on a grid, every second beam
    of every second row, shifted by one from row to row.
    """
    flags = np.zeros(settings.probe_beams, bool)
    if settings.first_probes is not None:
        flags[list(settings.first_probes)] = True
    elif settings.num_first_probes is not None:
        flags[_spread_evenly(settings, settings.num_first_probes)] = True
    elif settings.probe_codebook == "narrow":
        row, column = cells_of(settings.narrow_beams).T
        flags[:] = (row % 2 == 0) & ((column + row // 2) % 2 == 0) if row.any() else column % 4 == 0
    else:
        flags[book(settings).level(settings.wide_beams)] = True
    return flags


def observed_beams(settings: Settings) -> int:
    """P, the beams in an observation: all probe beams or, where the agent designs them, as many as one round has."""
    if settings.task.designs_beams:
        return max(settings.max_probes, int(np.count_nonzero(first_probes(settings))))
    return settings.probe_beams


def _spread_evenly(settings: Settings, count: int) -> np.ndarray:
    """So many probe beams: of the wide level of a hierarchy, or of the coarsest finer level that has enough."""
    probed = book(settings)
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
