"""Calibrated beam training: the supervised agents of the channel-attention paper and of Ma et al."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from beam_align.agents.base import OptionSet, Probing, StateFields, budget_option
from beam_align.agents.calibrated.network import LAYERS, WIDTH, CalibratedNetwork
from beam_align.agents.learner import Training, beams_of, probes_of
from beam_align.agents.training.episodes import TrainingEpisodes
from beam_align.agents.training.fitting import NetworkLearner, adam, check_step_size, low_precision, soft_cross_entropy
from beam_env import InputError, Settings, codebook
from beam_env.array import shape_of
from beam_env.beam_sets import highest
from beam_env.blas import product
from beam_env.fields import option
from beam_env.observation import align_action, read_align
from beam_env.settings import NO_WINDOWS

PAPER_EPISODES = 16_384  # 80% of 20,480
PAPER_EPOCHS = 80
PAPER_BATCH = 64
PAPER_LR = 1.5e-3
PAPER_DECAY = 0.9  # of the learning rate in each epoch; the paper states no rate, and one that stays high overfits
FAST_STEPS = 1_200
FAST_BATCH = 128
FAST_LR = 7e-3
BATCHES_PER_COLLECTION = 8
WideLogits = np.ndarray | None  # of the auxiliary LSTM, if the network has one


def optimal_neighbours(logits: np.ndarray, wide_logits: WideLogits, settings: Settings, count: int) -> np.ndarray:
    """ONC: flags of the wide beams nearest to the served beam, or to the auxiliary LSTM's likeliest wide beam."""
    wide, place = codebook.book(settings, "wide"), codebook.book(settings, "narrow").places[logits.argmax(-1)]
    if wide_logits is not None:
        likeliest = wide.places[wide_logits.argmax(-1)]
        leaning = 0.25 * np.divide(shape_of(settings.num_narrow), shape_of(settings.num_wide))
        place = likeliest + np.clip(place - likeliest, -leaning, leaning)  # the served beam breaks ties
    return wide.nearest(place, count)


def _inside(settings: Settings) -> np.ndarray:
    """[N, wide beams], 1 where a narrow beam lies in a wide one."""
    wide, narrow = codebook.book(settings, "wide"), codebook.book(settings, "narrow")
    return np.eye(len(wide), dtype=np.float32)[wide.distances(narrow.places).argmin(-1)]


def maximum_probability(logits: np.ndarray, wide_logits: WideLogits, settings: Settings, count: int) -> np.ndarray:
    """MPC: flags of the likeliest wide beams, by the sum over their narrow beams or by the auxiliary LSTM."""
    if wide_logits is None:
        weights = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
        wide_logits = product(weights, _inside(settings))
    return highest(wide_logits, count)


def _shuffled_epochs(position: np.ndarray, episodes: int, run: Training) -> np.ndarray:
    """The episode at each position of an endless series of epochs, each in an order of its own."""
    epoch, index = np.divmod(position, episodes)
    for number in np.unique(epoch):
        order = np.random.default_rng(run.derived_seed(3, int(number))).permutation(episodes)
        index[epoch == number] = order[index[epoch == number]]
    return index


class CalibratedAgent(NetworkLearner):
    """`cnn`: measures the first probes in every slot, and serves the narrow beam that its network finds likeliest."""

    class Options(OptionSet):
        top_k: int = option(0, "probe this many of the likeliest narrow beams, and serve the strongest", 0, 1_024)
        attention: Literal["after-pooling", "before-pooling"] = option(
            "after-pooling", "where channel attention stands: as in the paper's Table 1, or as in its section 3.3"
        )

    class Recipe(OptionSet):
        recipe: Literal["fast", "paper"] = option("fast", "fresh episodes and Muon, or the paper's 80 epochs of Adam")
        steps: int | None = option(None, f"optimiser steps; {FAST_STEPS:,} in the fast recipe", 1, 10**9)
        batch_size: int | None = option(None, f"episodes in a step; {FAST_BATCH} in the fast recipe", 2, 4_096)
        lr: float | None = option(None, f"peak learning rate; {FAST_LR} in the fast recipe", 1e-12, 1e38)

    usual: ClassVar[str] = "wide"  # the codebook that the network reads, unless the user chooses another
    refines_first_slot: ClassVar[bool] = True
    attention = recurrent = auxiliary = False

    def choose_probing(self, settings: Settings) -> Probing:
        top_k = getattr(self.options, "top_k", 0)
        if top_k > settings.num_narrow:
            raise InputError(f"top_k ({top_k}) cannot exceed narrow_beams ({settings.num_narrow})")
        if top_k and shape_of(settings.num_wide) not in settings.hierarchy:
            raise InputError("top_k needs the wide beams to be a level of the hierarchical codebook")
        if top_k:
            return {"probe_codebook": "hierarchical", "rounds": 2}
        return {"probe_codebook": self.usual} | self.user_beams()

    def build(self) -> None:
        s, early = self.settings, getattr(self.options, "attention", None) == "before-pooling"
        if early and not self.attention:
            raise InputError("attention=before-pooling needs channel attention, which only the ca- agents have")
        self.plain = s if s.rounds == 1 else s.replace(probe_codebook="wide", rounds=None)  # without refinement
        if not self.recurrent:  # it holds its beam through a prediction window, and has nothing to learn there
            self.plain = self.plain.replace(**NO_WINDOWS)
        self.columns = np.flatnonzero(self.first_probes)
        if not len(self.columns):
            raise InputError("it needs at least one beam in first_probes")
        parts = self.attention, self.recurrent, self.auxiliary, early
        self.network = CalibratedNetwork(s.num_narrow, s.num_wide, *parts).eval()

    def tied_to(self) -> dict[str, Any]:
        attention = "before-pooling" if self.network.before_pooling else None
        return {**beams_of(self.plain), **probes_of(self.plain, self.usual), "attention": attention}

    def state_fields(self) -> StateFields:
        memory = ("memory", np.float32, (len(self.network.lstms), 2, LAYERS, WIDTH))
        return [memory, ("next", bool, (len(self.columns),)), self.scores_field()]

    def choose_inputs(self, logits: np.ndarray, wide_logits: WideLogits) -> np.ndarray:
        """Flags of the input beams to measure in the next slot."""
        return np.ones((len(logits), len(self.columns)), bool)

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        s = self.settings
        observation = read_align(obs, s)
        flags = np.zeros(observation.measured.shape, bool)
        rows = np.flatnonzero(observation.round == 0)
        if len(rows):
            signal = torch.view_as_real(torch.from_numpy(observation.signal[np.ix_(rows, self.columns)]))
            with torch.inference_mode():
                narrow, wide, memory = self.network(signal[:, None].to(self.device), self.tensor(state["memory"][rows]))
            logits = narrow[:, 0].float().cpu().numpy()
            if memory is not None:
                state["memory"][rows] = memory.float().cpu().numpy()
            state["next"][rows] = self.choose_inputs(logits, None if wide is None else wide[:, 0].float().cpu().numpy())
            state["scores"][rows] = logits
            if s.rounds > 1:
                refines = (observation.slot[rows] > 0) | self.refines_first_slot
                flags[rows, -s.num_narrow :] = highest(logits, self.options.top_k * refines)
        serve, ending = state["scores"].argmax(-1), np.flatnonzero(observation.round == s.rounds - 1)
        if s.rounds > 1:
            refined = np.abs(observation.signal[:, -s.num_narrow :])
            serve = np.where(refined.any(-1), refined.argmax(-1), serve)
        flags[np.ix_(ending, self.columns)] = state["next"][ending]
        return align_action(flags, serve)

    def train(self, run: Training) -> None:
        recipe, paper = run.recipe, run.recipe.recipe == "paper"
        batch = recipe.batch_size or (PAPER_BATCH if paper else FAST_BATCH)
        lr = recipe.lr or (PAPER_LR if paper else FAST_LR)
        check_step_size(batch * self.settings.slots * WIDTH * (200 + 8 * len(self.columns)))
        episodes = TrainingEpisodes(self.plain, run, batch * BATCHES_PER_COLLECTION)
        epoch = episodes.count or PAPER_EPISODES
        steps = max(PAPER_EPOCHS * epoch // batch, 1) if paper else FAST_STEPS
        run.recipe = replace(recipe, steps=recipe.steps or steps, batch_size=batch, lr=lr)
        self.network.use_dropout(paper or not self.settings.source.has_noise)  # recorded noise repeats

        def losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
            position = step * batch + np.arange(episodes.rows)
            obs, gains = self._collect(episodes, _shuffled_epochs(position, epoch, run) if paper else position)
            signal = read_align(obs, self.plain).signal[..., codebook.first_probes(self.plain)]
            self.network.train()
            for _ in range(1 if paper else 2):
                inputs, labels = (signal, gains) if paper else self._augmented(signal, gains, rng)
                for rows in rng.permutation(episodes.rows).reshape(-1, batch):
                    parts = torch.view_as_real(torch.from_numpy(inputs[rows])).to(self.device)
                    with low_precision(self.device):
                        narrow, wide, _ = self.network(parts)
                    yield self._loss(narrow, wide, self.tensor(labels[rows]), paper)

        self.fit(run, losses)

    def make_optimizers(self, recipe: Any) -> list[torch.optim.Optimizer]:
        if recipe.recipe == "paper":
            return [adam(self.network.parameters(), recipe.lr)]
        return super().make_optimizers(recipe)

    def learning_rate_share(self, recipe: Any, progress: float) -> float:
        if recipe.recipe == "paper":
            return PAPER_DECAY ** (PAPER_EPOCHS * progress)
        return super().learning_rate_share(recipe, progress)

    def _collect(self, episodes: TrainingEpisodes, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The observations and the labels, [episodes, slots, ...], to learn from."""
        data = episodes.swept(numbers)
        return data.obs, data.gains

    def _augmented(self, signal: np.ndarray, gains: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        """Equally likely episodes: mirrored about broadside, and in a new phase."""
        s = self.plain
        usual_beams = s.probe_codebook == "wide" and self.first_probes.all() and s.serve_codebook == "narrow"
        regular = usual_beams and s.source.symmetric and not (s.phase_bits or s.source.covers_sector)
        if regular and not s.source.has_noise and s.beam_spacing == "sine":
            # Recorded data is scarce, and with DFT beams a turn by whole wide beams is exact.
            turn = rng.integers(s.num_wide, size=(len(signal), 1, 1))
            narrow_turn = turn * (s.num_narrow // s.num_wide)
            signal = np.take_along_axis(signal, (np.arange(s.num_wide) + turn) % s.num_wide, -1)
            gains = np.take_along_axis(gains, (np.arange(s.num_narrow) + narrow_turn) % s.num_narrow, -1)
        if regular:
            mirror = rng.random((len(signal), 1, 1)) < 0.5
            signal = np.where(mirror, signal[..., ::-1].conj(), signal)
            gains = np.where(mirror, gains[..., ::-1], gains)
        if s.measurement == "complex":
            signal = signal * np.exp(2j * np.pi * rng.random((*signal.shape[:2], 1), np.float32))
        return signal, gains

    def _loss(self, narrow: Tensor, wide: Tensor | None, gains: Tensor, hard: bool) -> Tensor:
        """Equation 22, plus the auxiliary LSTM's loss on the next slot's wide beam with weight mu = 1."""
        labels = functional.one_hot(gains.argmax(-1), gains.shape[-1]) * gains.amax(-1, True) if hard else gains**2
        loss = soft_cross_entropy(narrow, labels).mean()
        if wide is not None and gains.shape[1] > 1:
            inside = labels[:, 1:] @ self.tensor(_inside(self.plain))
            loss = loss + soft_cross_entropy(wide[:, :-1], inside).mean()
        return loss


class AdaptiveAgent(CalibratedAgent):
    """`cnn-lstm-adaptive-onc`: after a full sweep in slot 1, measures `budget` wide beams in each slot."""

    class Options(CalibratedAgent.Options):
        budget: int = budget_option(7)

    refines_first_slot = False  # the full sweep is all that a budget allows there
    recurrent = learns_to_predict = True
    uses_mpc = False

    def user_beams(self) -> Probing:
        return {}

    def build(self) -> None:
        super().build()
        budget, top_k = self.options.budget, self.options.top_k
        self.count = budget - (top_k + 1) if top_k else budget
        if self.count < 1:
            raise InputError(f"a budget of {budget} leaves no wide beam beside top_k probes and their feedback")

    def choose_inputs(self, logits: np.ndarray, wide_logits: WideLogits) -> np.ndarray:
        criterion = maximum_probability if self.uses_mpc else optimal_neighbours
        return criterion(logits, wide_logits, self.settings, self.count)

    def _collect(self, episodes: TrainingEpisodes, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """It plays them itself, without refinement, so that it learns from the beams that it chooses."""
        agent = copy(self)
        agent.settings, agent.columns = self.plain, np.arange(self.plain.num_wide)
        self.network.eval()
        with low_precision(self.device):
            steps = list(episodes.played(agent, numbers))
        return np.stack([one.obs for one in steps], 1), np.stack([one.labels * one.scored[:, None] for one in steps], 1)


class SampledDnn(CalibratedAgent):
    """Qi et al.: the CNN on every fourth narrow beam, or on `first_probes`."""

    Options = OptionSet  # type: ignore[assignment]
    usual = "narrow"


class CnnLstm(CalibratedAgent):
    """The CNN, followed by an LSTM over the slots."""

    recurrent = learns_to_predict = True


class CaLstm(CnnLstm):
    """The CNN, channel attention and the LSTM."""

    attention = True


class CnnAdaptiveMpc(AdaptiveAgent):
    """Measures the likeliest wide beams (MPC), in place of those nearest to the served beam (ONC)."""

    uses_mpc = True


class CnnEnhancedOnc(AdaptiveAgent):
    """Chooses its wide beams with an auxiliary LSTM, which predicts the best wide beam of the next slot."""

    auxiliary = True


class CnnEnhancedMpc(CnnEnhancedOnc, CnnAdaptiveMpc):
    """The auxiliary LSTM with MPC."""


class CaAdaptiveOnc(AdaptiveAgent, CaLstm):
    """Channel attention with ONC."""


class CaAdaptiveMpc(CnnAdaptiveMpc, CaLstm):
    """Channel attention with MPC."""


class CaEnhancedOnc(CnnEnhancedOnc, CaLstm):
    """Channel attention and the auxiliary LSTM with ONC."""


class CaEnhancedMpc(CnnEnhancedMpc, CaLstm):
    """Channel attention and the auxiliary LSTM with MPC."""
