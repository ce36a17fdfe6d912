"""Probing beams of constant modulus, measured in torch so that their phases can be learned."""

from math import ceil

import numpy as np
import torch
from torch import Tensor

from beam_align.agents.learner import Training
from beam_align.agents.link import is_wideband, report, rounding_error
from beam_align.agents.trackers.features import Cells, Measured, correlate
from beam_align.agents.trackers.filter import beam_gains
from beam_align.agents.training.episodes import TrainingEpisodes
from beam_align.agents.training.fitting import adam
from beam_env import Settings, codebook
from beam_env.array import cells_of

SWEEP_BATCH = 256
SWEEP_SLOTS, SWEEP_STAGE = 50_000, 1_500  # so many slots of training data for each so many steps
SWEEP_LR = 0.1
NEAR_SHARE = 0.04  # of the beams in a row: a miss by this much is a near one
NEAR_WEIGHT = 1.5


def chirps(settings: Settings, beams: int) -> np.ndarray:
    """Phases [antennas, beams] of beams on all elements that each cover an equal part of the directions.

    A phase that is quadratic in the element's place sweeps the beam across its part as a chirp sweeps a band.
    """
    rows = next(n for n in range(max(settings.array.rows // 2, 1), 0, -1) if beams % n == 0)
    grid = np.array([rows, beams // rows])
    low, high = -np.ones(2), np.ones(2)
    if settings.source.covers_sector:
        directions = codebook.book(settings, "narrow").directions
        low, high = directions.min(0), directions.max(0)
    width = (high - low) / grid
    centres = low + width * (cells_of((rows, beams // rows)) + 0.5)
    places = settings.array.places - (np.array(settings.array.shape) - 1) / 2
    return np.pi * (places @ centres.T + (places**2 @ (width / settings.array.shape) / 2)[:, None])


def beams_of_phases(phases: Tensor, bits: int | None = None) -> Tensor:
    """Weights of unit norm. The gradient passes straight through the rounding to `bits`."""
    if bits:
        phases = phases + rounding_error(phases, bits)
    return torch.polar(torch.full_like(phases, len(phases) ** -0.5), phases)


def observe(channels: Tensor, weights: Tensor, settings: Settings, slot: Tensor) -> Measured:
    """The observation when all these beams are measured on channels [batch, (taps,) antennas]."""
    reported = report(channels, weights, settings)
    magnitude = reported.abs() if reported.is_complex() else reported
    peak = magnitude.amax(-1)
    return Measured(reported.to(weights.dtype) / peak[:, None], torch.ones_like(magnitude), 20 * peak.log10(), slot)


def learn_sweep(settings: Settings, beams: int, run: Training, steps: int, weaker_db: float = 0.0) -> np.ndarray:
    """Phases [antennas, beams] with which the matched filter finds the best beam in one slot.

    It starts from chirps. Where it misses, it learns to miss by little, since a tracker then recovers quickly. The
    channels are made weaker by up to `weaker_db`.
    """
    slots = min(steps * SWEEP_BATCH, SWEEP_SLOTS * ceil(steps / SWEEP_STAGE))
    episodes = TrainingEpisodes(settings, run, max(slots // settings.slots, 1))
    most = episodes.count if is_wideband(settings) else None  # repeating episodes with many taps would waste memory
    data = episodes.swept(episodes.numbers(0)[:most], channels=True)
    channels, gains = (torch.from_numpy(np.asarray(part)).flatten(0, 1) for part in (data.channels, data.gains))
    directions = Cells(settings).directions[::2]
    steering = torch.from_numpy(settings.array.steering(directions).T.astype(np.complex64))
    expected, served = torch.from_numpy(beam_gains(settings, directions)), codebook.book(settings, "narrow")
    miss = served.distances(served.places)[:, expected.argmax(-1)] / (NEAR_SHARE * max(served.grids[0][1], 32))
    nearness = torch.from_numpy(np.exp(-0.5 * miss**2).astype(np.float32))  # [best beam, direction]
    phases = torch.tensor(chirps(settings, beams), dtype=torch.float32, requires_grad=True)
    trust = torch.tensor([0.0, -3.0], requires_grad=True)  # logs of the evidence's weight and of the clutter's share
    optimizer = adam([phases, trust], SWEEP_LR)
    torch.manual_seed(run.derived_seed(5))
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = SWEEP_LR * (1 - step / steps)
        rows, weights = torch.randint(len(gains), (SWEEP_BATCH,)), beams_of_phases(phases, settings.phase_bits)
        weaker = 10 ** (-weaker_db / 20 * torch.rand(SWEEP_BATCH, *[1] * (channels.ndim - 1)))
        observation = observe(channels[rows] * weaker, weights, settings, rows)
        correlation_energy, _ = correlate(observation, weights.T @ steering, settings.measurement == "complex")
        energy = torch.view_as_real(observation.signal).square().sum((1, 2))
        disturbance = 10 ** (-observation.level_db / 10) + trust[1].exp() * energy
        chance = (trust[0].exp() * correlation_energy / disturbance[:, None]).softmax(-1)
        choice = (chance @ expected).square()
        earned = (choice * gains[rows]).sum(-1) / choice.sum(-1)
        near = (chance * nearness[gains[rows].argmax(-1)]).sum(-1)
        optimizer.zero_grad()
        (-(earned + 0.05).log() - NEAR_WEIGHT * (near + 0.01).log()).mean().backward()
        optimizer.step()
    return (phases.detach().numpy() + np.pi) % (2 * np.pi) - np.pi
