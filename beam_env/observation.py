"""Reading observations and writing actions, batch-first, for agents and wrappers."""

from typing import Any, NamedTuple

import numpy as np

from beam_env.array import Shape, cells_of
from beam_env.beam_sets import highest
from beam_env.codebook import observed_beams
from beam_env.errors import InputError
from beam_env.kernels import layout
from beam_env.settings import Settings
from beam_env.user_arrays import to_numpy

UNKNOWN_LEVEL_DB = 18.0
IDEAL_MARGIN_DB = 30.0


class AlignObservation(NamedTuple):
    """An observation of BeamAlign-v0: `signal`, `measured`, `level_db`, `slot`, `round` and `context`."""

    signal: np.ndarray  # complex [..., P], divided by its largest magnitude; 0 where not measured
    measured: np.ndarray  # bool [..., P]
    level_db: np.ndarray  # [...] the largest magnitude over the noise floor
    slot: np.ndarray  # int [...] from 0
    round: np.ndarray  # int [...] from 0
    context: np.ndarray  # [..., C] the side information; C is 0 unless the setting `context` is on


class AccessObservation(NamedTuple):
    """An observation of BeamAccess-v0, split into its parts."""

    power_db: np.ndarray  # [..., P] over the noise floor; -inf where not tried
    tried: np.ndarray  # bool [..., P]
    slot: np.ndarray  # int [...] from 0
    tries: np.ndarray  # int [...] in this slot
    last_beam: np.ndarray  # int [...] the beam settled on in the previous slot; -1 in the first slot
    last_db: np.ndarray  # [...] that beam's measured power
    context: np.ndarray  # [..., C] the side information


def _count(share: np.ndarray, whole: int) -> np.ndarray:
    return np.rint(share * whole).astype(np.int64)


def read_align(obs: np.ndarray, settings: Settings) -> AlignObservation:
    """Split observations [..., 3P + 3 + C] of BeamAlign-v0 or BeamAlign3GPP-v0 into their parts."""
    beams = observed_beams(settings)
    scalars = obs[..., layout.ALIGN_BLOCKS * beams :]
    return AlignObservation(
        obs[..., :beams] + 1j * obs[..., beams : 2 * beams],
        obs[..., 2 * beams : 3 * beams] > 0,
        scalars[..., layout.LEVEL] * layout.LEVEL_SCALE_DB,
        _count(scalars[..., layout.SLOTS_DONE], settings.slots),
        _count(scalars[..., layout.ROUNDS_DONE], settings.rounds),
        scalars[..., layout.ALIGN_SCALARS :],
    )


def read_design(obs: np.ndarray, settings: Settings) -> AlignObservation:
    """Split observations of BeamDesign-v0 into their parts. The signal has the last round's vectors, in their order.

    P is the larger of `max_probes` and the number of first probes.
    """
    size = layout.ALIGN_BLOCKS * observed_beams(settings) + layout.ALIGN_SCALARS + settings.context_size
    if obs.shape[-1] != size:
        raise InputError(
            f"these settings have observations of {size} values, not {obs.shape[-1]}. An agent that brings its own "
            "probing must read them with settings.replace(**probing)"
        )
    return read_align(obs, settings)


def likely_level_db(observation: AlignObservation, settings: Settings) -> np.ndarray:
    """The strongest beam's level over the noise that a filter should assume.

    Recorded sweeps do not have a level, so they get a typical one. An ideal measurement counts as far above any noise.
    """
    if settings.measurement == "ideal":
        return observation.level_db + IDEAL_MARGIN_DB
    return observation.level_db + (0.0 if settings.source.has_level else UNKNOWN_LEVEL_DB)


def read_access(obs: np.ndarray, settings: Settings) -> AccessObservation:
    """Split observations [..., 2P + 5 + C] of BeamAccess-v0 into their parts."""
    beams = settings.probe_beams
    tried, scalars = obs[..., beams : 2 * beams] > 0, obs[..., layout.ACCESS_BLOCKS * beams :]
    power_db = decibels(obs[..., :beams]) + scalars[..., layout.LEVEL, None] * layout.LEVEL_SCALE_DB
    return AccessObservation(
        np.where(tried, power_db, -np.inf),
        tried,
        _count(scalars[..., layout.SLOTS_DONE], settings.slots),
        _count(scalars[..., layout.TRIES_DONE], beams),
        _count(scalars[..., layout.LAST_BEAM], beams) - 1,
        scalars[..., layout.LAST_LEVEL] * layout.LEVEL_SCALE_DB,
        scalars[..., layout.ACCESS_SCALARS :],
    )


def decibels(magnitude: np.ndarray) -> np.ndarray:
    """20 log10 of a magnitude, and -200 dB for zero."""
    return 20 * np.log10(np.maximum(magnitude, 1e-10))


def align_action(flags: np.ndarray, serve: np.ndarray) -> np.ndarray:
    """Actions of BeamAlign-v0 from flags [batch, P] or [P], and the beams to serve [batch]."""
    action = np.empty((len(serve), flags.shape[-1] + 1), np.int64)
    action[:, :-1], action[:, -1] = flags, serve
    return action


def design_action(probes: Any, serve: Any) -> np.ndarray:
    """Actions of BeamDesign-v0 from the complex vectors to measure next and to serve now, in any scale.

    Args:
        probes: [batch, max_probes, antennas], or [max_probes, antennas] for all rows. Zeros are not measured.
        serve: [batch, antennas].
    """
    probes, serve = to_numpy("probes", probes), to_numpy("serve", serve)
    if (
        serve.ndim != 2
        or probes.shape[:-2] not in ((), (1,), serve.shape[:1])
        or probes.shape[1:][-1:] != serve.shape[1:]
    ):
        raise InputError(
            "design_action takes probes [batch, max_probes, antennas] and serve [batch, antennas], not shapes "
            f"{probes.shape} and {serve.shape}"
        )
    precision = np.result_type(probes.real, serve.real, np.float32)
    parts = np.empty((len(serve), probes.shape[-2] + 1, 2, serve.shape[1]), precision)
    parts[:, :-1, 0], parts[:, :-1, 1] = probes.real, probes.imag
    parts[:, -1, 0], parts[:, -1, 1] = serve.real, serve.imag
    largest = np.abs(parts).max((2, 3), keepdims=True)
    return (parts / np.where(largest > 0, largest, 1)).astype(np.float32, copy=False).reshape(len(serve), -1)


def nearest(position: np.ndarray, beams: Shape, count: int | np.ndarray) -> np.ndarray:
    """Flags [batch, beams] of the `count` beams nearest to the beam numbers `position` [batch].

    `beams` is a number, and then a position may lie between two beams; or it is the (rows, columns) of a grid.
    The ends do not wrap round.
    """
    cells = cells_of(beams)
    places = cells[position] if isinstance(beams, tuple) else np.column_stack([0 * position, position])
    return highest(-np.linalg.norm(cells - places[:, None], axis=-1), count)
