"""Reading observations and writing actions, batch-first, for agents and wrappers."""

from typing import NamedTuple

import numpy as np

from beam_env.kernels.link import LEVEL_SCALE_DB
from beam_env.settings import Settings

UNKNOWN_LEVEL_DB = 18.0


class Heard(NamedTuple):
    """An observation of BeamAlign-v0, by its parts."""

    signal: np.ndarray  # complex [..., P] over its largest magnitude; 0 where not measured
    measured: np.ndarray  # bool [..., P]
    level_db: np.ndarray  # [...] the largest magnitude over the noise floor
    slot: np.ndarray  # int [...] from 0
    round: np.ndarray  # int [...] from 0


class Tried(NamedTuple):
    """An observation of BeamAccess-v0, by its parts."""

    power_db: np.ndarray  # [..., P] over the noise floor; -inf where not tried
    tried: np.ndarray  # bool [..., P]
    slot: np.ndarray  # int [...] from 0
    tries: np.ndarray  # int [...] in this slot
    last_beam: np.ndarray  # int [...] settled on in the slot before; -1 in the first
    last_db: np.ndarray  # [...] that beam's measured power


def _count(share: np.ndarray, whole: int) -> np.ndarray:
    return np.rint(share * whole).astype(np.int64)


def read_align(obs: np.ndarray, settings: Settings) -> Heard:
    """Split observations of BeamAlign-v0."""
    beams = settings.probe_beams
    return Heard(
        obs[..., :beams] + 1j * obs[..., beams : 2 * beams],
        obs[..., 2 * beams : 3 * beams] > 0,
        obs[..., 3 * beams] * LEVEL_SCALE_DB,
        _count(obs[..., 3 * beams + 1], settings.slots),
        _count(obs[..., 3 * beams + 2], settings.rounds),
    )


def likely_level_db(heard: Heard, settings: Settings) -> np.ndarray:
    """The level, for weighing a signal against the noise. Recorded sweeps have none, and get a typical one."""
    return heard.level_db + UNKNOWN_LEVEL_DB * (settings.source == "sweeps")


def read_access(obs: np.ndarray, settings: Settings) -> Tried:
    """Split observations of BeamAccess-v0."""
    beams = settings.probe_beams
    tried = obs[..., beams : 2 * beams] > 0
    power_db = decibels(obs[..., :beams]) + obs[..., 2 * beams, None] * LEVEL_SCALE_DB
    return Tried(
        np.where(tried, power_db, -np.inf),
        tried,
        _count(obs[..., 2 * beams + 1], settings.slots),
        _count(obs[..., 2 * beams + 2], beams),
        _count(obs[..., 2 * beams + 3], beams) - 1,
        obs[..., 2 * beams + 4] * LEVEL_SCALE_DB,
    )


def decibels(magnitude: np.ndarray) -> np.ndarray:
    """20 log10 of a magnitude, and -200 dB for zero."""
    return 20 * np.log10(np.maximum(magnitude, 1e-10))


def align_action(flags: np.ndarray, serve: np.ndarray) -> np.ndarray:
    """Actions of BeamAlign-v0 from flags [batch, P] or [P], and the beams to serve [batch]."""
    action = np.empty((len(serve), flags.shape[-1] + 1), np.int64)
    action[:, :-1], action[:, -1] = flags, serve
    return action


def highest(scores: np.ndarray, count: int | np.ndarray) -> np.ndarray:
    """Flags [batch, n] of the `count` highest scores in each row. Of equal scores the first wins."""
    order = np.argsort(-scores, axis=-1, kind="stable")
    flags = np.empty(scores.shape, bool)
    np.put_along_axis(flags, order, np.arange(scores.shape[-1]) < np.asarray(count)[..., None], axis=-1)
    return flags


def nearest(position: np.ndarray, beams: int, count: int | np.ndarray) -> np.ndarray:
    """Flags [batch, beams] of the `count` beams nearest to fractional beam numbers. The ends do not wrap round."""
    return highest(-np.abs(np.arange(beams) - position[:, None]), count)


def wide_position(narrow: np.ndarray, settings: Settings) -> np.ndarray:
    """The direction of narrow beams, as fractional wide beam numbers."""
    return (narrow + 0.5) * settings.wide_beams / settings.narrow_beams - 0.5
