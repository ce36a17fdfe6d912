"""`neural-tracker`: a network that chooses the probes and the served beam, with or without a Bayes filter."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from beam_align.agents.base import OptionSet, Probing, StateFields, probing_in
from beam_align.agents.checkpoint import prefixed, under
from beam_align.agents.learner import Training
from beam_align.agents.trackers import variety
from beam_align.agents.trackers.features import FEATURES, Cells, as_tensors
from beam_align.agents.trackers.filter import AngleFilter
from beam_align.agents.trackers.network import LEVELS, TrackerNetwork
from beam_align.agents.trackers.probes import parts_of_array, usual_levels
from beam_align.agents.trackers.sweeps import beams_of_phases, chirps, learn_sweep
from beam_align.agents.training.episodes import is_simulated
from beam_align.agents.training.fitting import check_step_size, full_precision
from beam_align.agents.training.probing_policy import MOST_PROBES, Exploration, Prediction, ProbingLearner
from beam_env import InputError, Settings
from beam_env.blas import product
from beam_env.fields import option
from beam_env.observation import AlignObservation, read_align

SWEEP_BEAMS = 16
SWEEP_STEPS = 4_500
SWEEP_WEAKER_DB = 4.0  # so that the sweep also works at a lower power
FIRMNESS = 3.0  # the logit of probing a beam, for each factor e by which it covers more than it costs
RESTRAINT = 2e-4  # the weight, in the loss, of the square of the network's corrections to that logit
FORECAST_WEIGHT = 3.0
COARSER_PENALTY = 3.0
WIDE_COUNTS = (3, 4, 5, 6, 6, 8, 11, 17, 17)
OPEN_COUNTS = (2, 2, 3, 3, 3, 4, 4, 5, 7)
LONGEST_DELAY = max(lead.get("delay_slots", 0) for lead in variety.LEADS)  # in the varied recipe
VARIANTS = 200


class NeuralTracker(ProbingLearner):
    """Plays any line of elements, because its network is convolutional over angle.

    Calling this class makes a `PlainTracker` on the wide track and a `FilterTracker` elsewhere, unless the option
    `filter` chooses. If the user names no probe codebook, the tracker brings its own: a learned sweep for slot 1, and
    the beams of `probes.py`.
    """

    class Options(ProbingLearner.Options):
        width: int | None = option(None, "channels for each direction; if unset, 16 with the filter, else 32", 4, 512)
        filter: bool | None = option(None, "whether the network reads a Bayes filter; if unset, not on the wide track")
        tailored: bool = option(
            True, "with the filter: whether it suits its probes to the SNR, the phase and the speed"
        )

    class Recipe(OptionSet):
        steps: int = option(1_400, "optimiser steps", 1, 10**9)
        batch_size: int = option(24, "episodes in a step; each is played twice", 1, 2_048)
        lr: float = option(5e-3, "peak learning rate", 1e-12, 1e38)
        varied: bool = option(False, "train on many arrays, powers, speeds and channels, as the shipped weights were")

    needs_line = predicts_ahead = True
    has_filter, usual_width = False, 32
    sweeps: dict[str, np.ndarray] = {}  # noqa: RUF012 - phases [elements, beams] by "elements.phase" or ".power"

    def __new__(cls, settings: Any = None, *, user_probing: Mapping[str, Any] | None = None, **options: Any) -> Any:
        if cls is not NeuralTracker:
            return super().__new__(cls)
        has_filter = options.get("filter")
        if has_filter is None:
            probing = probing_in(settings) if user_probing is None else user_probing
            has_filter = _named_codebook(settings, probing) != "wide"
        return super().__new__(FilterTracker if has_filter else PlainTracker)

    def choose_probing(self, settings: Settings) -> Probing:
        named = _named_codebook(settings, self.user_probing)
        self.codebook_name = named or "hierarchical"
        self.brings_sweep = named is None and settings.num_antennas > SWEEP_BEAMS
        self.is_tailored = self.has_filter and self.options.tailored
        # Parts of the array pay through the phase between two probes, on a grid of cells that is fine enough.
        reads_phase = settings.measurement == "complex" and self.options.budget != 1
        if self.brings_sweep and self.is_tailored and reads_phase and settings.num_narrow >= settings.num_antennas:
            self.beams = parts_of_array(settings)
        else:
            self.beams = usual_levels(settings, self.codebook_name)
        if not self.brings_sweep:
            return self.user_beams() | {"probe_codebook": self.codebook_name}
        sweep = beams_of_phases(torch.from_numpy(self._phases(settings)).double()).numpy()
        weights = np.hstack([np.pad(sweep, ((0, settings.num_antennas - len(sweep)), (0, 0))), self.beams.weights])
        return {"probe_codebook": weights, "first_probes": tuple(range(SWEEP_BEAMS))}

    def _phases(self, settings: Settings) -> np.ndarray:
        """The largest learned sweep that fits the array, if possible for this measurement. Untrained, chirps."""
        ranks = {name: (int(name.split(".")[0]), name.endswith(_kind(settings))) for name in self.sweeps}
        fitting = [name for name, (elements, _) in ranks.items() if elements <= settings.num_antennas]
        return self.sweeps[max(fitting, key=ranks.__getitem__)] if fitting else chirps(settings, SWEEP_BEAMS)

    def build(self) -> None:
        s, wide = self.settings, self.codebook_name == "wide"
        self.variant, self.typical_counts = ("-wide", WIDE_COUNTS) if wide else ("", OPEN_COUNTS)
        self.cells, self.width = Cells(s), self.options.width or self.usual_width
        # The filter can propose any beam, and the network alone only those of its levels.
        self.candidates = s.probe_beams if self.has_filter else self.beams.inside.shape[-1]
        inside = torch.from_numpy(self.beams.inside).float()
        self.inside = functional.pad(inside, (self.candidates - inside.shape[-1], 0))
        if not hasattr(self, "network"):
            self.network = self.new_network().eval()

    def new_network(self) -> TrackerNetwork:
        """Its network, before training."""
        return TrackerNetwork(self.width, FEATURES)

    def tied_to(self) -> dict[str, Any]:
        kind = {"filter": self.has_filter or None, "tailored": self.is_tailored or None}
        return {"task": self.settings.task.name, "width": self.width, "probe_codebook": self.codebook_name} | kind

    def weights(self) -> dict[str, np.ndarray]:
        return super().weights() | prefixed("sweep.", self.sweeps)

    def load(self, weights: dict[str, np.ndarray]) -> None:
        super().load({name: array for name, array in weights.items() if not name.startswith("sweep.")})
        self.sweeps = under("sweep.", weights)
        self.configure(self.settings)

    def state_fields(self) -> StateFields:
        return [("memory", np.float32, (self.settings.num_narrow, self.width)), self.scores_field()]

    def _features(self, observation: AlignObservation, *more: Tensor) -> Tensor:
        """[batch, N, features]: the matched filter's, and the magnitudes of the beams that cover each cell."""
        covering = self.beams.covering.T
        own = np.zeros((len(observation.slot), LEVELS, 2, covering.shape[1]), np.float32)
        own[:, self.beams.levels, 0] = 2 * np.abs(observation.signal).take(covering, 1)
        own[:, self.beams.levels, 1] = observation.measured.take(covering, 1)
        with full_precision(self.device):
            energies = [self.tensor(part) for part in self.cells.correlate_measured(observation)]
            return self.cells.features(
                as_tensors(observation, self.device), energies, self.tensor(own).flatten(1, 2), *more
            )

    def _by_candidate(self, correction: Tensor) -> Tensor:
        """[batch, candidates]: the mean, over the cells that each beam covers, of corrections [batch, N, LEVELS]."""
        inside = self.inside.to(correction.device)
        total = correction[..., self.beams.levels].transpose(1, 2).flatten(1) @ inside.flatten(0, 1)
        return total / inside.sum((0, 1)).clamp(min=1)

    def _by_beam(self, prediction: Prediction) -> Prediction:
        """The prediction in the order of the served beams, from that of the cells."""
        if self.settings.serve_codebook == "narrow":
            return prediction
        cells = self.cells.cells
        return prediction._replace(serve=prediction.serve[:, cells], forecast=prediction.forecast[:, cells])

    def train(self, run: Training) -> None:
        pairs, s = run.recipe.batch_size, self.settings
        check_step_size(2 * pairs * s.slots * s.num_narrow * self.width * 64)
        if run.recipe.varied and (not is_simulated(s) or s.element_snr_db is not None):
            raise InputError("--varied needs a built-in simulator without element_snr_db, to vary channel and power")
        if run.recipe.varied and not (self.brings_sweep and s.serve_codebook == "narrow"):
            raise InputError("--varied needs the usual narrow beams and the agent's own probe codebook")
        plain = s.replace(probe_codebook=None, first_probes=None, num_first_probes=None)
        if self.brings_sweep:
            self._learn_sweeps(plain, run)
        self.learn(run, self._varied_tasks(plain, run) if run.recipe.varied else [(self, self.settings, pairs)])

    def _varied_tasks(self, plain: Settings, run: Training) -> list[tuple[Any, Settings, int]]:
        """The user's settings as they are, with budgets, and with delays or windows; and many others."""
        pairs, rng = run.recipe.batch_size, np.random.default_rng(run.derived_seed(4))
        capped = [self.copy_for(self.settings, budget=budget) for budget in variety.BUDGETS]
        ahead = [self.copy_for(plain.replace(**lead)) for lead in variety.LEADS]
        agents = [self] * (VARIANTS * 3 // 4) + capped * (VARIANTS // 20) + ahead * (VARIANTS // 50)
        tasks = [(agent, agent.settings, pairs) for agent in agents]
        return tasks + [self._variant(plain, pairs, rng) for _ in range(VARIANTS)]

    def _learn_sweeps(self, plain: Settings, run: Training) -> None:
        """Learn the sweeps that it lacks: for these settings or, with the varied recipe, for many arrays."""
        wanted, steps = [plain], min(SWEEP_STEPS, run.recipe.steps)
        if run.recipe.varied:
            arrays = [plain.replace(**variety.array_of(antennas)) for antennas in variety.APERTURES]
            wanted = [array.replace(measurement=kind) for array in arrays for kind in ("complex", "power")]
        for settings in wanted:
            name = f"{settings.num_antennas}.{_kind(settings)}"
            if name not in self.sweeps:
                phases = learn_sweep(settings, SWEEP_BEAMS, run, steps, SWEEP_WEAKER_DB)
                self.sweeps = self.sweeps | {name: phases.astype(np.float16)}
        self.configure(self.settings)

    def _variant(self, plain: Settings, pairs: int, rng: np.random.Generator) -> tuple[Any, Settings, int]:
        """A task with a random array and measurement, on a random channel."""
        told, hidden = variety.draw_settings(rng)
        agent = self.copy_for(plain.replace(**told))
        if rng.random() < 0.1:
            agent.user_probing = {"probe_codebook": "hierarchical"}
            agent.configure(agent.settings)
        played = agent.settings.replace(**hidden)
        return agent, played, max(pairs * 640 // (played.num_narrow * played.slots), pairs // 3, 1)


class PlainTracker(NeuralTracker):
    """The network alone. It probes the beams where it expects the user next, with a learned correction."""

    def build(self) -> None:
        super().build()
        self.penalty = COARSER_PENALTY * self.inside.amax(1).argmax(0)

    def advance(self, obs: np.ndarray, state: np.ndarray, memory: Tensor) -> tuple[Prediction, Tensor]:
        prediction, memory = self.network(self._features(read_align(obs, self.settings)), memory)
        return self._by_beam(prediction), memory

    def probe_scores(self, prediction: Prediction, count: Tensor) -> Tensor:
        """The predicted probability that each beam covers, plus the correction, less a penalty for coarser beams."""
        mass = prediction.forecast.detach().softmax(-1)[:, self.cells.beams] @ self.inside.sum(0).to(count.device)
        correction = prediction.choice[..., :LEVELS] + prediction.choice[..., LEVELS:] * (4 / count[:, None, None] - 1)
        scores = FORECAST_WEIGHT * (mass + 1e-6).log() + 2 * self._by_candidate(correction)
        return scores - self.penalty.to(count.device)


class FilterTracker(NeuralTracker):
    """A Bayes filter follows the user and proposes probes. The network corrects its belief and its proposals."""

    has_filter, usual_width, longest_delay = True, 16, LONGEST_DELAY

    def trained_with(self, settings: Mapping[str, Any]) -> None:
        self.longest_delay = max(LONGEST_DELAY, settings.get("delay_slots", 0))

    def build(self) -> None:
        super().build()
        self.filter = AngleFilter(self.settings, self.is_tailored)
        gains = self.filter.gains[:, self.cells.beams]
        self.by_cell = np.hstack([gains**2 / (gains**2).sum(-1, keepdims=True), gains])
        self.policy_weight = 5.0 if self.options.budget else 10.0
        self.lead = torch.full((1, int(self.is_tailored), 1), np.log1p(self.settings.delay_slots))

    def new_network(self) -> TrackerNetwork:
        # Also the filter's belief and gains, now and ahead, its proposal on each level, and the delay.
        network = TrackerNetwork(self.width, FEATURES + 4 + LEVELS + self.is_tailored)
        torch.nn.init.zeros_(network.now.weight)  # it starts as the filter alone
        return network

    def state_fields(self) -> StateFields:
        return [*super().state_fields(), *self.filter.state_fields()]

    def advance(self, obs: np.ndarray, state: np.ndarray, memory: Tensor) -> tuple[Prediction, Tensor]:
        observation, budget = read_align(obs, self.settings), self.options.budget
        now, ahead = self.filter.update(observation, state)
        angles = np.stack([self.filter.when_scored(now, state), ahead], 1).reshape(-1, self.filter.cells)
        beliefs = self.tensor(product(angles, self.by_cell))
        chances, gains = beliefs.view(len(obs), 2, 2, -1).unbind(2)  # each [batch, now or ahead, N]
        logs = (chances + 1e-5).log()
        price = max(self.settings.probe_cost, 1e-6) / max(self.options.eagerness, 1e-6)
        _, covered = self.filter.propose(ahead, state, budget, 0 if budget else price / 2)
        merit = np.log(covered / price + 1e-3)  # [batch, candidates]
        by_level = np.zeros((len(obs), LEVELS, logs.shape[-1]), np.float32)
        by_level[:, self.beams.levels] = (merit.clip(-2, 4) / 2).take(self.beams.covering.T, 1)
        features = self._features(
            observation, 0.25 * logs + 2, 2 * gains, self.tensor(by_level), self.lead.to(self.device)
        )
        prediction, memory = self.network(features, memory, with_worth=self.network.training)
        with full_precision(self.device):
            # Filling a budget is a different choice from paying for each probe, so it has its own corrections.
            correction = prediction.choice[..., LEVELS:] if budget else prediction.choice[..., :LEVELS]
            if budget and self.is_tailored and not self.network.training:
                correction = correction / budget  # most of it only made up for the randomness of the draws in training
            choice = torch.stack([self.tensor(FIRMNESS * merit), self._by_candidate(correction)], 1)
        serve, forecast = prediction.serve + 0.7 * logs[:, 0], prediction.forecast + 0.7 * logs[:, 1]
        if self.is_tailored and self.settings.delay_slots > self.longest_delay:
            serve = 0.7 * logs[:, 0]  # further ahead than it was trained for, the network only misleads
        return self._by_beam(Prediction(serve, forecast, choice, prediction.worth)), memory

    def probe_scores(self, prediction: Prediction, count: Tensor) -> Tensor:
        """The logit of probing each beam: from how much of the belief it covers, plus the learned correction."""
        return prediction.choice.sum(1)

    def count(self, prediction: Prediction) -> np.ndarray:
        return np.minimum((prediction.choice.sum(1) > 0).sum(-1).cpu().numpy(), MOST_PROBES)

    def explore(self, prediction: Prediction, typical: np.ndarray, rng: np.random.Generator) -> Exploration:
        """Without a budget, each beam is drawn independently, and the loss includes the probes' cost."""
        if self.options.budget:
            return super().explore(prediction, typical, rng)
        logits, cost = prediction.choice.sum(1), self.settings.probe_cost
        drawn = logits.detach() + self.tensor(rng.logistic(size=logits.shape))
        flags = (drawn > 0).float()
        log_chance = -functional.binary_cross_entropy_with_logits(logits, flags, reduction="none").sum(-1)
        expense = cost * logits.sigmoid().sum(-1).mean() + RESTRAINT * prediction.choice[:, 1].square().mean()
        action = self._action(drawn, flags.sum(-1).cpu().numpy(), prediction)
        return Exploration(action, log_chance, 0 * typical, cost * flags.sum(-1), expense)


def _named_codebook(settings: Settings, user_probing: Mapping[str, Any]) -> str | None:
    """The probe codebook that the user or the source decides on; None if the tracker may bring its own."""
    named = user_probing.get("probe_codebook", None if settings.source.has_channels else "wide")
    if not isinstance(named, str | None):
        raise InputError("it probes its own beams or the usual ones; bayes-tracker and rsrp-tracker take yours")
    return named


def _kind(settings: Settings) -> str:
    return "phase" if settings.measurement == "complex" else "power"
