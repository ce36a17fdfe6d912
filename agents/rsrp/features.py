"""The base class and the input features of the agents that need only beam powers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from beam_align.agents.base import PowerAgent
from beam_align.agents.learner import Learner, Training, beams_of, probes_of
from beam_align.agents.training.context import ContextInput
from beam_align.agents.training.episodes import TrainingEpisodes, training_slots
from beam_env import Settings
from beam_env.observation import AlignObservation, decibels, read_align
from beam_env.settings import NO_WINDOWS

SPAN_DB = 30.0
TYPICAL_CONTRAST_DB = 12.0
FITTED_SLOTS = 4_096  # from which the inputs' scales are taken


class PowerLearner(PowerAgent, Learner):
    """What the learners on beam powers share."""

    can_add_context = True  # to weights that were trained without it

    def tied_settings(self) -> dict[str, Any]:
        """The beams that can be probed and served. The weights work for any Set B of them."""
        return beams_of(self.settings) | {"probe_codebook": probes_of(self.settings)["probe_codebook"]}

    def allowed(self, observation: AlignObservation) -> np.ndarray:
        """Flags [batch, N] of the beams that may be the best. Only a measurement without noise rules one out."""
        s = self.settings
        if s.source.has_noise or s.probe_codebook != "narrow" or s.delay_slots:
            return np.ones((len(observation.slot), s.num_narrow), bool)
        is_strongest = np.abs(observation.signal) >= 0.999999
        all_silent = observation.measured.all(-1, keepdims=True) & ~observation.signal.any(-1, keepdims=True)
        return ~observation.measured | is_strongest | all_silent


class PowerFeatures(nn.Module):
    """Turns a report into [batch, 3P + 1] numbers near 1, on the scale of the data that `fit` was shown.

    If there is side information, `add_context` adds it to the first layer, which has `width` outputs.
    """

    scale: Tensor

    def __init__(self, context_size: int, width: int) -> None:
        super().__init__()
        self.context = ContextInput(context_size, width) if context_size else None
        # By how many dB the best beam stands out from the median; and the level's mean and spread. 0 until fitted.
        self.register_buffer("scale", torch.zeros(3))

    @property
    def contrast_db(self) -> float:
        """Measured beams can lie within a few dB of each other, and simulated ones tens of dB apart."""
        return float(self.scale[0].cpu()) or TYPICAL_CONTRAST_DB

    def fit(self, settings: Settings, run: Training) -> None:
        """Take the scale from training episodes, unless it has one."""
        if self.context:
            self.context.standardise.fit(training_slots(settings, run, FITTED_SLOTS)[0])
        if not self.scale.any():
            episodes = TrainingEpisodes(settings.replace(**NO_WINDOWS), run, max(FITTED_SLOTS // settings.slots, 8))
            data = episodes.swept(episodes.numbers(0))
            played = data.gains.any(-1)
            contrast_db = np.clip(-decibels(np.median(data.gains[played], -1)).mean() / 2, 1, 2 * TYPICAL_CONTRAST_DB)
            level_db = read_align(data.obs[played], settings).level_db
            level_db = level_db[level_db > -190] if (level_db > -190).any() else level_db
            self.scale.copy_(torch.tensor([contrast_db, level_db.mean(), max(level_db.std(), 1)]))

    def add_context(self, layer: Tensor, context: Any) -> Tensor:
        """The first layer's outputs [batch, width], with the side information [batch, C]."""
        if not self.context:
            return layer
        return layer + self.context(torch.as_tensor(context).to(self.scale.device, torch.float32))

    def forward(self, observation: AlignObservation) -> Tensor:
        parts = np.abs(observation.signal), observation.measured, observation.level_db
        magnitude, measured, level_db = (torch.as_tensor(part).to(self.scale.device, torch.float32) for part in parts)
        contrast_db = torch.where(self.scale[0] > 0, self.scale[0], TYPICAL_CONTRAST_DB)
        below = (20 * magnitude.clamp(min=10 ** (-SPAN_DB / 20)).log10() / contrast_db).clamp(min=-3)
        level = ((level_db - self.scale[1]) / self.scale[2].clamp(min=1)).clamp(-4, 4)
        return torch.cat([measured, (below + 1) * measured, 2 * (2.5 * below).exp() * measured, level[:, None]], -1)
