"""The base class and the input features of the agents that need only beam powers."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from beam_align.agents.base import PowerAgent
from beam_align.agents.learner import Learner, Training, beams_of, probes_of
from beam_align.agents.training.context import ContextInput
from beam_align.agents.training.episodes import TrainingEpisodes, training_slots
from beam_align.agents.training.fitting import NetworkLearner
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
        if s.adds_noise or s.probe_codebook != "narrow" or s.delay_slots:
            return np.ones((len(observation.slot), s.num_narrow), bool)
        is_strongest = np.abs(observation.signal) >= 0.999999
        all_silent = observation.measured.all(-1, keepdims=True) & ~observation.signal.any(-1, keepdims=True)
        return ~observation.measured | is_strongest | all_silent


def setup_of(settings: Settings) -> list[float]:
    """The kind of report and of site, as numbers near 1. Weights that were trained on many kinds are told them."""
    s, is_rsrp = settings, settings.measurement == "rsrp"
    step, limit = is_rsrp * min(s.rsrp_step_db, 6) / 2, 2 / s.report_beams**0.5 if s.report_beams else 0
    return [float(not s.adds_noise), step, min(s.rsrp_error_db, 8) / 3, limit, float(s.sites is not None)]


class PowerNetworkLearner(PowerLearner, NetworkLearner):
    """A network that begins with `PowerFeatures`."""

    reads_context = True

    @property
    def features(self) -> PowerFeatures:
        """The network's first part."""
        return next(self.network.children())

    def load(self, weights: dict[str, np.ndarray]) -> None:
        if any(".setup." in name for name in weights):
            self.features.add_setup()
        else:
            self.features.setup = None
        super().load(weights)


class PowerFeatures(nn.Module):
    """Turns a report into [batch, 3P + 1] numbers near 1, on the scale of the data that `fit` was shown.

    `side_input` is what the side information and the setup add to the first layer, which has `width` outputs.
    """

    scale: Tensor
    setup: nn.Linear | None

    def __init__(self, context_size: int, width: int) -> None:
        super().__init__()
        self.context = ContextInput(context_size, width) if context_size else None
        self.width, self.setup = width, None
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

    def add_setup(self) -> None:
        """Take the numbers of `setup_of` as a further input, which has no effect at first."""
        if self.setup is None:
            self.setup = nn.Linear(len(setup_of(Settings())), self.width, bias=False)
            nn.init.zeros_(self.setup.weight)

    def side_input(self, context: Any, setup: Any) -> Tensor:
        """[batch or 1, width], from the side information [batch, C] and the setup [batch or 1, values]."""
        total = torch.zeros(1, self.width, device=self.scale.device)
        for layer, values in ((self.context, context), (self.setup, setup)):
            if layer is not None:
                total = total + layer(torch.as_tensor(values).to(self.scale.device, torch.float32))
        return total

    def forward(self, observation: AlignObservation) -> Tensor:
        parts = np.abs(observation.signal), observation.measured, observation.level_db
        magnitude, measured, level_db = (torch.as_tensor(part).to(self.scale.device, torch.float32) for part in parts)
        contrast_db = torch.where(self.scale[0] > 0, self.scale[0], TYPICAL_CONTRAST_DB)
        below = (20 * magnitude.clamp(min=10 ** (-SPAN_DB / 20)).log10() / contrast_db).clamp(min=-3)
        level = ((level_db - self.scale[1]) / self.scale[2].clamp(min=1)).clamp(-4, 4)
        return torch.cat([measured, (below + 1) * measured, 2 * (2.5 * below).exp() * measured, level[:, None]], -1)
