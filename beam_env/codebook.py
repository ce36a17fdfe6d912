"""Beam directions, weights and patterns (equations 3, 5 and 7 of the channel-attention paper)."""

import numpy as np

from beam_env.settings import Settings


def _sines(position: np.ndarray, spacing: str) -> np.ndarray:
    return position if spacing == "sine" else np.sin(position * np.pi / 2)


def beam_sines(count: int, spacing: str) -> np.ndarray:
    """Sines of `count` directions that cover -90 to 90 degrees in equal steps of angle or of sine."""
    return _sines((2 * np.arange(count) + 1) / count - 1, spacing)


def border_sines(settings: Settings) -> np.ndarray:
    """Sines of the N + 1 borders of the narrow beams. Beam n lies between borders n and n + 1."""
    return _sines(np.linspace(-1, 1, settings.narrow_beams + 1), settings.beam_spacing)


def levels(settings: Settings, codebook: str | None = None) -> list[tuple[int, int]]:
    """(beams, elements) of each level of a codebook, coarse to fine; by default of the probe codebook."""
    narrow = (settings.narrow_beams, settings.antennas)
    match codebook or settings.probe_codebook:
        case "narrow":
            return [narrow]
        case "wide":
            return [(settings.wide_beams, settings.wide_beams)]
    coarse = [2**level for level in range(1, settings.narrow_beams.bit_length() - 1)]
    return [*((beams, min(beams, settings.antennas)) for beams in coarse), narrow]


def weights(settings: Settings, codebook: str | None = None) -> np.ndarray:
    """Unit-norm beamforming vectors f, complex [antennas, beams]; by default of the probe codebook."""
    element = np.arange(settings.antennas)[:, None]
    return np.hstack(
        [
            np.exp(1j * np.pi * element * beam_sines(beams, settings.beam_spacing)) * (element < used) / np.sqrt(used)
            for beams, used in levels(settings, codebook)
        ]
    )


def patterns(settings: Settings, sines: np.ndarray, codebook: str | None = None) -> np.ndarray:
    """Noise-free response of each beam to a unit path from each direction, complex [directions, beams]."""
    return np.exp(-1j * np.pi * np.outer(sines, np.arange(settings.antennas))) @ weights(settings, codebook)


def physical_ids(settings: Settings) -> np.ndarray:
    """A number for each probe beam that is the same in every codebook that holds the beam."""
    return np.concatenate([(beams * 2048 + used) * 2048 + np.arange(beams) for beams, used in levels(settings)])


def level_indices(settings: Settings, beams: int) -> np.ndarray:
    """Where the level of this many beams lies in the probe codebook."""
    return np.arange(beams) + (beams - 2 if settings.probe_codebook == "hierarchical" else 0)


def first_probes(settings: Settings) -> np.ndarray:
    """Flags [P] of the beams that `reset` measures."""
    flags = np.zeros(settings.probe_beams, bool)
    if settings.first_probes is not None:
        flags[list(settings.first_probes)] = True
    elif settings.probe_codebook == "narrow":
        flags[::4] = True
    else:
        flags[level_indices(settings, settings.wide_beams)] = True
    return flags
