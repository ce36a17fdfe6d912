"""`neural-tracker`: a learned first sweep, a Bayes filter, and a network that corrects it and chooses the probes."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from beam_align.agents.base import OptionSet
from beam_align.agents.checkpoint import prefixed, under
from beam_align.agents.learner import Training
from beam_align.agents.trackers.features import FEATURES, OWN, Cells
from beam_align.agents.trackers.filter import AngleFilter
from beam_align.agents.trackers.network import LEVELS, TrackerNetwork
from beam_align.agents.trackers.sweeps import as_tensors, beams_of_phases, chirps, learn_sweep
from beam_align.agents.training.fitting import check_step_size
from beam_align.agents.training.probing_policy import (
    MOST_PROBES,
    Exploration,
    Prediction,
    ProbingLearner,
    ProbingOptions,
)
from beam_env import InputError, Settings, codebook
from beam_env.blas import product
from beam_env.fields import option
from beam_env.observation import read_align

SWEEP_BEAMS = 16
SWEEP_STEPS = 1_000
SWEEP_WEAKER_DB = 8.0  # so that the sweep also serves at a lower power
FILTER_FEATURES = 4 + LEVELS
FIRMNESS = 3.0  # the logit of probing a beam, for each factor e by which it covers more than it costs
RESTRAINT = 2e-4  # on the square of the network's corrections to that
FORECAST_WEIGHT = 3.0
COARSER_PENALTY = 3.0
WIDE_COUNTS = (3, 4, 5, 6, 6, 8, 11, 17, 17)
OPEN_COUNTS = (2, 2, 3, 3, 3, 4, 4, 5, 7)
APERTURES = (24, 32, 48, 64, 96, 128, 192, 256)  # of the sweeps that the varied recipe learns
VARIANTS = 240


class NeuralTracker(ProbingLearner):
    """Plays any line of elements: its network is convolutional over angle, and it has sweeps for many sizes.

    Unless the user names a probe codebook, it brings its own: a sweep for slot 1, and the hierarchy's finest levels.
    """

    class Options(ProbingOptions):
        width: int = option(32, "channels for each direction", 4, 512)
        filter: bool | None = option(None, "whether the network reads a Bayes filter; it does, but on the wide track")

    class Recipe(OptionSet):
        steps: int = option(1_400, "optimiser steps", 1, 10**9)
        batch_size: int = option(24, "episodes in a step; each is played twice", 1, 2_048)
        lr: float = option(5e-3, "peak learning rate", 1e-12, 1e38)
        varied: bool = option(False, "train on many arrays, powers, speeds and channels, as the shipped weights were")

    needs_line = True
    sweeps: dict[str, np.ndarray] = {}  # noqa: RUF012 - phases [elements, beams] by "elements.phase" or ".power"

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        named = self.user_probing.get("probe_codebook", None if settings.source.has_channels else "wide")
        if not isinstance(named, str | None):
            raise InputError("it probes its own beams or the usual ones; bayes-tracker and rsrp-tracker take yours")
        self.named = named or "hierarchical"
        self.brings_sweep = named is None and settings.num_antennas > SWEEP_BEAMS
        if not self.brings_sweep:
            return self.user_beams() | {"probe_codebook": self.named}
        hierarchy, antennas = codebook.book(settings, "hierarchical"), settings.num_antennas
        sweep = beams_of_phases(torch.from_numpy(self._phases(settings)).double()).numpy()
        finest = hierarchy.weights[:, -sum(beams for _, beams in hierarchy.grids[-LEVELS:]) :]
        weights = np.hstack([np.pad(sweep, ((0, antennas - len(sweep)), (0, 0))), finest])
        return {"probe_codebook": weights, "first_probes": tuple(range(SWEEP_BEAMS))}

    def _phases(self, settings: Settings) -> np.ndarray:
        """Of the largest learned sweep that fits the array, at best for this measurement; untrained, of chirps."""
        kinds = {name: (int(name.split(".")[0]), name.split(".")[1] == _kind(settings)) for name in self.sweeps}
        fitting = [name for name in kinds if kinds[name][0] <= settings.num_antennas]
        return self.sweeps[max(fitting, key=kinds.__getitem__)] if fitting else chirps(settings, SWEEP_BEAMS)

    def build(self) -> None:
        s, wide = self.settings, self.named == "wide"
        self.variant, self.typical_counts = ("-wide", WIDE_COUNTS) if wide else ("", OPEN_COUNTS)
        self.cells, book = Cells(s), codebook.book(s, self.named)
        self.patterns = self.cells.patterns(torch.from_numpy(self.probed.weights.astype(np.complex64)))
        levels = [book.level(grid) for grid in book.grids[::-1][:LEVELS]]  # fine to coarse
        self.filter = AngleFilter(s) if (not wide if self.options.filter is None else self.options.filter) else None
        # The filter weighs every beam, and the network corrects those of its levels.
        self.candidates = s.probe_beams if self.filter else sum(map(len, levels))
        nearest = book.distances(self.served.places[self.cells.beams])
        # For each level, the beam over each cell: counted from the end of the codebook.
        self.covering = np.stack([level[nearest[:, level].argmin(-1)] for level in levels], -1) - len(book)
        self.inside = torch.zeros(len(levels), s.num_narrow, self.candidates)
        for number, beams in enumerate(self.covering.T):
            self.inside[number, np.arange(s.num_narrow), beams] = 1
        self.penalty = torch.tensor(np.concatenate([[n] * len(level) for n, level in enumerate(levels)][::-1]))
        if self.filter:
            gains = self.filter.gains[:, self.cells.beams]
            self.by_cell = np.hstack([gains**2 / (gains**2).sum(-1, keepdims=True), gains])
            self.policy_weight = 5.0 if self.options.budget else 10.0
        if not hasattr(self, "network"):
            self.network = TrackerNetwork(self.options.width, FEATURES + FILTER_FEATURES * bool(self.filter)).eval()

    def tied_to(self) -> dict[str, Any]:
        named = {"probe_codebook": self.named, "filter": bool(self.filter) or None}
        return {"task": self.settings.task.name, "width": self.options.width} | named

    def weights(self) -> dict[str, np.ndarray]:
        return super().weights() | prefixed("sweep.", self.sweeps)

    def load(self, weights: dict[str, np.ndarray]) -> None:
        super().load({name: array for name, array in weights.items() if not name.startswith("sweep.")})
        self._take_sweeps(under("sweep.", weights))

    def _take_sweeps(self, sweeps: dict[str, np.ndarray]) -> None:
        self.sweeps = sweeps
        self.configure(self.settings)

    def state_fields(self) -> list[tuple[Any, ...]]:
        memory = ("memory", np.float32, (self.settings.num_narrow, self.options.width))
        return [memory, self.scores_field(), *(self.filter.state_fields() if self.filter else ())]

    def advance(self, obs: np.ndarray, state: np.ndarray, memory: Tensor) -> tuple[Prediction, Tensor]:
        heard, own = read_align(obs, self.settings), np.zeros((len(obs), len(self.covering), OWN), np.float32)
        used = 2 * self.covering.shape[1]
        own[..., 0:used:2], own[..., 1:used:2] = (
            2 * np.abs(heard.signal)[:, self.covering],
            heard.measured[:, self.covering],
        )
        with torch.autocast("cuda" if self.device.type == "cuda" else "cpu", enabled=False):
            features = self.cells.features(
                as_tensors(heard, self.device), self.patterns.to(self.device), self.tensor(own)
            )
        if not self.filter:
            prediction, memory = self.network(features, memory)
            return self._by_beam(prediction), memory
        now, ahead = self.filter.update(heard, state)
        beliefs = product(np.stack([self.filter.when_scored(now, state), ahead], 1), self.by_cell)
        beliefs = (
            self.tensor(beliefs).unflatten(2, (2, -1)).permute(0, 3, 2, 1)
        )  # [batch, N, mass or gain, now or ahead]
        logs = (beliefs[:, :, 0] + 1e-5).log()
        price, budget = max(self.settings.probe_cost, 1e-6) / max(self.options.eagerness, 1e-6), self.options.budget
        _, covered = self.filter.cover(ahead, budget or MOST_PROBES, 0 if budget else price / 2)
        merit = self.tensor(np.log(covered / price + 1e-3))  # [batch, candidates]
        by_level = functional.pad(merit[:, self.covering].clamp(-2, 4) / 2, (0, LEVELS - self.covering.shape[1]))
        prediction, memory = self.network(
            torch.cat([features, 0.25 * logs + 2, 2 * beliefs[:, :, 1], by_level], -1), memory
        )
        with torch.autocast("cuda" if self.device.type == "cuda" else "cpu", enabled=False):
            # To fill a budget is another choice than to pay for each probe, and has corrections of its own.
            correction = prediction.choice[..., LEVELS:] if budget else prediction.choice[..., :LEVELS]
            choice = torch.stack([FIRMNESS * merit, self._by_candidate(correction)], -1)
        trusted = Prediction(
            prediction.serve + 0.7 * logs[..., 0], prediction.forecast + 0.7 * logs[..., 1], choice, prediction.worth
        )
        return self._by_beam(trusted), memory

    def _by_candidate(self, correction: Tensor) -> Tensor:
        """[batch, candidates]: the mean, over the cells under each beam, of corrections [batch, N, LEVELS]."""
        inside = self.inside.to(correction.device)
        total = correction[..., : len(inside)].transpose(1, 2).flatten(1) @ inside.flatten(0, 1)
        return total / inside.sum((0, 1)).clamp(min=1)

    def _by_beam(self, prediction: Prediction) -> Prediction:
        if self.settings.serve_codebook == "narrow":
            return prediction
        return prediction._replace(
            serve=prediction.serve[:, self.cells.cells], forecast=prediction.forecast[:, self.cells.cells]
        )

    def probe_scores(self, prediction: Prediction, count: Tensor) -> Tensor:
        """With the filter: the logit of probing each beam, from what it covers, plus the learned correction.

        Without: the forecast mass under each beam, plus the correction, less a penalty for the coarser levels.
        """
        if self.filter:
            return prediction.choice.sum(-1)
        mass = prediction.forecast.detach().softmax(-1)[:, self.cells.beams] @ self.inside.sum(0).to(count.device)
        correction = prediction.choice[..., :LEVELS] + prediction.choice[..., LEVELS:] * (4 / count[:, None, None] - 1)
        penalty = COARSER_PENALTY * self.penalty.to(count.device)
        return FORECAST_WEIGHT * (mass + 1e-6).log() + 2 * self._by_candidate(correction) - penalty

    def count(self, prediction: Prediction) -> np.ndarray:
        if not self.filter:
            return super().count(prediction)
        return np.minimum((prediction.choice.sum(-1) > 0).sum(-1).cpu().numpy(), MOST_PROBES)

    def explore(self, prediction: Prediction, typical: np.ndarray, rng: np.random.Generator) -> Exploration:
        """With the filter and no budget, each beam is drawn by itself, and pays its way."""
        if not self.filter or self.options.budget:
            return super().explore(prediction, typical, rng)
        logits, cost = prediction.choice.sum(-1), self.settings.probe_cost
        drawn = logits.detach() + self.tensor(rng.logistic(size=logits.shape))
        flags = (drawn > 0).float()
        log_chance = -functional.binary_cross_entropy_with_logits(logits, flags, reduction="none").sum(-1)
        expense = cost * logits.sigmoid().sum(-1).mean() + RESTRAINT * prediction.choice[..., 1].square().mean()
        action = self._action(drawn, flags.sum(-1).cpu().numpy(), prediction)
        return Exploration(action, log_chance, 0 * typical, cost * flags.sum(-1), expense)

    def train(self, run: Training) -> None:
        pairs, s = run.recipe.batch_size, self.settings
        check_step_size(2 * pairs * s.slots * s.num_narrow * self.options.width * 64)
        if run.recipe.varied and not (
            self.brings_sweep and s.source.supports("clusters", 0) and s.serve_codebook == "narrow"
        ):
            raise InputError("--varied needs the simulator, the usual narrow beams and the agent's own probe codebook")
        plain = s.replace(probe_codebook=None, first_probes=None, num_first_probes=None)
        sized = (
            [plain.replace(measurement=kind, **_array(m)) for m in APERTURES for kind in ("complex", "power")]
            if run.recipe.varied
            else [plain]
        )
        wanted = {f"{one.num_antennas}.{_kind(one)}": one for one in sized if self.brings_sweep}
        steps = min(SWEEP_STEPS, run.recipe.steps)
        learned = {
            name: learn_sweep(one, Cells(one).directions[::2], SWEEP_BEAMS, run, steps, SWEEP_WEAKER_DB).astype(
                np.float16
            )
            for name, one in wanted.items()
            if name not in self.sweeps
        }
        self._take_sweeps(self.sweeps | learned)
        players = [(self, self.settings, pairs)]
        if run.recipe.varied:
            rng = np.random.default_rng(run.derived_seed(4))
            capped = [self._capped(budget) for budget in (2, 3, 4, 4, 6)]
            players = players * (VARIANTS // 2) + [(one, one.settings, pairs) for one in capped] * (VARIANTS // 10)
            players += [self._variant(plain, pairs, rng) for _ in range(VARIANTS)]
        self.learn(run, players)

    def _capped(self, budget: int) -> Any:
        capped = copy(self)
        capped.options = replace(self.options, budget=budget)
        capped.build()
        return capped

    def _variant(self, plain: Settings, pairs: int, rng: np.random.Generator) -> tuple[Any, Settings, int]:
        """A random array and measurement that the agent knows of, on a random channel that it does not."""

        def pick(*values: Any) -> Any:
            return values[rng.integers(len(values))]

        known = _array(pick(32, 32, 48, 64, 64, 64, 64, 64, 96, 128, 128, 256)) | {
            "beam_spacing": pick("angle", "angle", "angle", "sine"),
            "measurement": pick(*["complex"] * 6, "power", "rsrp", "rsrp"),
            "slots": pick(10, 10, 10, 10, 20),
        }
        speed = {"speed_mps": pick(None, None, (0.5, 2), (0, 15), (30, 50)), "acceleration_mps2": pick(None, None, 0.5)}
        channel = {
            "tx_power_dbm": pick(2, 5, 5, 10, 15, 15, 20, 30, 45),
            "k_factor_db": pick(-5, 0, 0, 3, 8, 8, 8, 8, 15),
            "blockage": pick(0, 0, 0, 0.2, 0.4),
            "scatterers": pick(1, 1, 3, 20, 20, 20),
            "radius_m": pick(None, None, None, 30, 60),
            "cluster_shadowing_db": pick(None, None, 1),
        }
        player = self.elsewhere(plain.replace(**known, **pick(speed, speed, {})))
        if rng.random() < 0.1:
            player.user_probing = {"probe_codebook": "hierarchical"}
            player._take_sweeps(self.sweeps)
        met = player.settings.replace(**speed, **channel)
        return player, met, max(pairs * 640 // (met.num_narrow * met.slots), pairs // 3, 1)


def _kind(settings: Settings) -> str:
    return "phase" if settings.measurement == "complex" else "power"


def _array(antennas: int) -> dict[str, Any]:
    return {"antennas": antennas, "narrow_beams": antennas, "wide_beams": 8 if antennas % 16 else 16}
