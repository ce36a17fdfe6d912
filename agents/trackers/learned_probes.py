"""`learned-probes`: fixed probing beams on all elements, learned together with the tracker that reads them."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from beam_align.agents.base import FixedSweep, OptionSet, Probing, StateFields
from beam_align.agents.learner import Training
from beam_align.agents.trackers.features import FEATURES, OWN, SUBCELLS, Cells, Measured, as_tensors, correlate
from beam_align.agents.trackers.network import TrackerNetwork
from beam_align.agents.trackers.sweeps import beams_of_phases, chirps, learn_sweep, observe
from beam_align.agents.training import fitting
from beam_align.agents.training.episodes import TrainingEpisodes
from beam_env import InputError, Settings
from beam_env.fields import option
from beam_env.observation import AlignObservation

SWEEP_STEPS = 1_500
PHASE_LR = 0.05
NOISE_FLOOR = 0.1  # under a pattern of mean power 1
LABEL_SHARPNESS = 3.0
BATCHES_PER_COLLECTION = 10


class ProbesAndTracker(nn.Module):
    """The beams' phases and the tracker. In a sector, where the paths are many, a small network reads powers too."""

    def __init__(self, settings: Settings, beams: int, width: int) -> None:
        super().__init__()
        self.phases = nn.Parameter(torch.zeros(settings.num_antennas * beams))
        columns = settings.hierarchy[-1][1] if settings.source.covers_sector and settings.hierarchy[-1][0] > 1 else 3
        self.tracker = TrackerNetwork(width, FEATURES, columns)
        self.powers = None
        if settings.source.covers_sector:
            hidden = [nn.Linear(beams, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()]
            self.powers = nn.Sequential(*hidden, nn.Linear(128, OWN * settings.num_narrow))


class LearnedProbes(FixedSweep, fitting.NetworkLearner):
    """Measures the same `budget` beams of constant modulus in every slot, so one sweep serves every user of a cell."""

    class Options(OptionSet):
        budget: int = option(16, "its beams, all of which are measured in every slot", 2, 256)
        width: int = option(32, "channels for each direction", 4, 512)

    class Recipe(OptionSet):
        steps: int = option(2_000, "optimiser steps", 1, 10**9)
        batch_size: int = option(32, "episodes in a step", 1, 2_048)
        lr: float = option(1e-2, "peak learning rate of the tracker", 1e-12, 1e38)

    tied_options = ("budget", "width")
    predicts_ahead = True

    def choose_probing(self, settings: Settings) -> Probing:
        if not settings.source.has_channels:
            raise InputError(f"its own beams need the channel at each element, which {settings.source.title} lacks")
        if not hasattr(self, "network"):
            self.network = ProbesAndTracker(settings, self.options.budget, self.options.width).eval()
            self.untrained = True
            self._set_phases(chirps(settings, self.options.budget))
        return {"probe_codebook": beams_of_phases(self._phases().detach().cpu().double()).numpy()}

    def _phases(self) -> Tensor:
        return self.network.phases.view(-1, self.options.budget)

    def _set_phases(self, phases: np.ndarray) -> None:
        self.network.phases.data = self.tensor((phases.ravel() + np.pi) % (2 * np.pi) - np.pi)

    def build(self) -> None:
        self.cells = Cells(self.settings)

    def tied_settings(self) -> dict[str, Any]:
        return {name: value for name, value in super().tied_settings().items() if name != "wide_beams"}

    def load(self, weights: dict[str, np.ndarray]) -> None:
        super().load(weights)
        self.untrained = False
        self.configure(self.settings)

    def state_fields(self) -> StateFields:
        return [("memory", np.float32, (self.settings.num_narrow, self.options.width)), self.scores_field()]

    def _features(self, observation: Measured, patterns: Tensor) -> Tensor:
        own = torch.zeros(len(observation.slot), OWN, self.settings.num_narrow, device=self.device)
        if self.network.powers:
            own = self.network.powers(observation.signal.abs().clamp(min=0.03).log() + 1).view(own.mT.shape).mT
        elif not self.cells.has_phase:
            # Noise lifts all magnitudes alike, so their correlation about the mean says more than the matched filter.
            shapes = (torch.view_as_real(patterns).square().sum(-1).T + NOISE_FLOOR).sqrt()
            centred = (part - part.mean(-1, True) for part in (observation.signal.real, shapes))
            magnitudes, shapes = map(functional.normalize, centred)
            correlation = (magnitudes @ shapes.T).unflatten(1, (SUBCELLS, -1))
            own = torch.cat([-(1.02 - correlation).log(), own[:, SUBCELLS:]], 1)
        return self.cells.features(observation, correlate(observation, patterns, self.cells.has_phase), own)

    def score_beams(self, observation: AlignObservation, state: np.ndarray) -> np.ndarray:
        with torch.inference_mode():
            features = self._features(as_tensors(observation, self.device), self.cells.probe_patterns)
            logits, memory = self.network.tracker.serve(features, self.tensor(state["memory"]))
        state["memory"] = memory.numpy()
        return logits.numpy()[:, self.cells.cells]

    def train(self, run: Training) -> None:
        recipe, s = run.recipe, self.settings
        fitting.check_step_size(recipe.batch_size * s.slots * s.num_narrow * self.options.width * 64)
        episodes = TrainingEpisodes(s, run, recipe.batch_size * BATCHES_PER_COLLECTION)
        if self.untrained:  # the beams alone first, which is quick
            steps = min(SWEEP_STEPS, recipe.steps)
            self._set_phases(learn_sweep(s, self.options.budget, run, steps))

        def losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
            data = episodes.swept(episodes.numbers(step), channels=True)
            channels = torch.from_numpy(np.asarray(data.channels)).to(self.device)
            gains = self.tensor(data.gains[..., self.cells.beams])
            for rows in torch.arange(len(gains), device=self.device).split(recipe.batch_size):
                yield self._loss(channels[rows].transpose(0, 1), gains[rows].transpose(0, 1))

        self.fit(run, losses)
        self._set_phases(self._phases().detach().numpy())
        self.load(self.weights())

    def make_optimizers(self, recipe: Any) -> list[torch.optim.Optimizer]:
        for_phases = fitting.adam([self.network.phases], PHASE_LR * recipe.lr / 1e-2)
        return [*fitting.muon_and_adam(nn.ModuleList(self.network.children()), recipe.lr), for_phases]

    def _loss(self, channels: Tensor, gains: Tensor) -> Tensor:
        """The loss on channels and labels [slots, batch, ...]. Its gradient also reaches the phases."""
        slots, batch = gains.shape[:2]
        weights = beams_of_phases(self._phases(), self.settings.phase_bits)
        slot = torch.arange(slots, device=self.device).repeat_interleave(batch)
        observation = observe(channels.flatten(0, 1), weights, self.settings, slot)
        if self.settings.predict_slots:
            heard = ~self.settings.is_predicted(slot)
            signal, measured = observation.signal * heard[:, None], observation.measured * heard[:, None]
            observation = Measured(signal, measured, observation.level_db * heard, slot)
        features = self._features(observation, self.cells.patterns(weights))
        memory, logits = self.tensor(self.initial_state(batch)["memory"]), []
        with fitting.low_precision(self.device):
            for one in features.unflatten(0, (slots, batch)):
                serve, memory = self.network.tracker.serve(one, memory)
                logits.append(serve)
        return fitting.soft_cross_entropy(torch.stack(logits), gains, LABEL_SHARPNESS).mean()
