"""Calibrated beam training: the supervised agents of the channel-attention paper and of Ma et al."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from beam_align.agents.base import budget_option
from beam_align.agents.cbt_network import LAYERS, WIDTH, CbtNetwork
from beam_align.agents.fitting import NetworkLearner, check_step_size, low_precision, muon_and_adam, soft_cross_entropy
from beam_align.agents.learner import Training
from beam_align.agents.play import play
from beam_env import InputError, Settings, codebook
from beam_env.fields import Checked, option
from beam_env.observation import align_action, highest, nearest, read_align, wide_position
from beam_env.vector import make_batch

PAPER_EPISODES = 16_384  # 80% of 20,480
PAPER_EPOCHS = 80
PAPER_BATCH = 64
PAPER_LR = 1.5e-3
PAPER_DECAY = 0.9  # of the learning rate in each epoch; the paper states no rate, and one that stays high overfits
FAST_STEPS = 1_200
FAST_BATCH = 128
FAST_LR = 7e-3
BATCHES_A_COLLECTION = 8


def optimal_neighbours(serve: np.ndarray, wide_logits: np.ndarray | None, settings: Settings, count: int) -> np.ndarray:
    """ONC: flags of the wide beams nearest to the served beam, or to the auxiliary LSTM's likeliest wide beam."""
    position = wide_position(serve, settings)
    if wide_logits is not None:
        likeliest = wide_logits.argmax(-1)
        position = likeliest + np.clip(position - likeliest, -0.25, 0.25)  # the served beam breaks ties
    return nearest(position, settings.wide_beams, count)


def maximum_probability(
    logits: np.ndarray, wide_logits: np.ndarray | None, settings: Settings, count: int
) -> np.ndarray:
    """MPC: flags of the likeliest wide beams, by the sum over their narrow beams or by the auxiliary LSTM."""
    if wide_logits is None:
        weights = np.exp(logits - logits.max(-1, keepdims=True), dtype=np.float64)
        wide_logits = weights.reshape(len(logits), settings.wide_beams, -1).sum(-1)
    return highest(wide_logits, count)


@dataclass(frozen=True)
class CbtOptions(Checked):
    """Options of the supervised agents."""

    top_k: int = option(0, "probe this many of the likeliest narrow beams, and serve the strongest", 0, 1_024)


@dataclass(frozen=True)
class CbtRecipe(Checked):
    """How the supervised agents are trained. What is left unset follows `recipe`."""

    recipe: Literal["fast", "paper"] = option("fast", "fresh episodes and Muon, or the paper's 80 epochs of Adam")
    steps: int | None = option(None, f"optimiser steps; {FAST_STEPS:,} in the fast recipe", 1, 10**9)
    batch_size: int | None = option(None, f"episodes in a step; {FAST_BATCH} in the fast recipe", 2, 4_096)
    lr: float | None = option(None, f"peak learning rate; {FAST_LR} in the fast recipe", 1e-12, 1e38)


class CbtAgent(NetworkLearner):
    """Measures wide beams, and serves the narrow beam that its network finds likeliest."""

    Options: ClassVar[type[Checked]] = CbtOptions
    Recipe = CbtRecipe
    inputs: ClassVar[str] = "wide"  # the codebook whose beams the network reads
    refines_first_slot: ClassVar[bool] = True

    def __init__(
        self,
        settings: Settings,
        options: Any,
        attention: bool = False,
        recurrent: bool = False,
        auxiliary: bool = False,
    ) -> None:
        super().__init__(settings, options)
        self.plain = self.settings.replace(probe_codebook=self.inputs, rounds=None, first_probes=None)
        self.columns = np.flatnonzero(self.first_probes)
        self.network = CbtNetwork(settings.narrow_beams, settings.wide_beams, attention, recurrent, auxiliary).eval()

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        if self.options.top_k > settings.narrow_beams:
            raise InputError(f"top_k ({self.options.top_k}) cannot exceed narrow_beams ({settings.narrow_beams})")
        return {"probe_codebook": "hierarchical", "rounds": 2} if self.options.top_k else {}

    def state_fields(self) -> list[tuple[Any, ...]]:
        memory = ("memory", np.float32, (len(self.network.lstms), 2, LAYERS, WIDTH))
        return [memory, ("next", bool, (len(self.columns),)), ("likeliest", np.int64)]

    def choose_inputs(self, logits: np.ndarray, wide_logits: np.ndarray | None) -> np.ndarray:
        """Flags of the input beams to measure in the next slot."""
        return np.ones((len(logits), len(self.columns)), bool)

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        s = self.settings
        heard = read_align(obs, s)
        flags = np.zeros(heard.measured.shape, bool)
        rows = np.flatnonzero(heard.round == 0)
        if len(rows):
            signal = torch.view_as_real(torch.from_numpy(heard.signal[np.ix_(rows, self.columns)])).to(self.device)
            with torch.inference_mode():
                narrow, wide, memory = self.network(signal[:, None], self.tensor(state["memory"][rows]))
            logits = narrow[:, 0].float().cpu().numpy()
            if memory is not None:
                state["memory"][rows] = memory.float().cpu().numpy()
            state["next"][rows] = self.choose_inputs(logits, None if wide is None else wide[:, 0].float().cpu().numpy())
            state["likeliest"][rows] = logits.argmax(-1)
            if s.rounds > 1:
                refines = (heard.slot[rows] > 0) | self.refines_first_slot
                flags[rows, -s.narrow_beams :] = highest(logits, self.options.top_k * refines)
        serve, ending = state["likeliest"], np.flatnonzero(heard.round == s.rounds - 1)
        if s.rounds > 1:
            refined = np.abs(heard.signal[:, -s.narrow_beams :])
            serve = np.where(refined.any(-1), refined.argmax(-1), serve)
        flags[np.ix_(ending, self.columns)] = state["next"][ending]
        return align_action(flags, serve)

    def train(self, run: Training) -> None:
        recipe, paper = run.recipe, run.recipe.recipe == "paper"
        batch = recipe.batch_size or (PAPER_BATCH if paper else FAST_BATCH)
        lr = recipe.lr or (PAPER_LR if paper else FAST_LR)
        check_step_size(batch * self.settings.slots * WIDTH * (200 + 8 * len(self.columns)))
        envs = make_batch(self.plain.replace(split="train"), batch * BATCHES_A_COLLECTION)
        epoch = envs.link.source.count or PAPER_EPISODES
        steps = recipe.steps or (max(PAPER_EPOCHS * epoch // batch, 1) if paper else FAST_STEPS)
        player = self._data_collector()
        self.network.use_dropout(paper or self.settings.source == "sweeps")

        def losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
            position = step * batch + np.arange(envs.num_envs)
            if paper:
                position = _shuffled_epochs(position, epoch, run)
            self.network.eval()
            with low_precision(run.device):
                played = list(play(envs, player, run.derived_seed(0), position, with_labels=True))
            signal = read_align(np.stack([one.obs for one in played], 1), self.plain).signal
            signal = signal[..., codebook.first_probes(self.plain)]
            gains = np.stack([np.asarray(one.labels) for one in played], 1)
            self.network.train()
            for _ in range(1 if paper else 2):
                inputs, labels = (signal, gains) if paper else self._augmented(signal, gains, rng)
                for rows in rng.permutation(envs.num_envs).reshape(-1, batch):
                    with low_precision(run.device):
                        narrow, wide, _ = self.network(
                            torch.view_as_real(torch.from_numpy(inputs[rows])).to(run.device)
                        )
                    yield self._loss(narrow, wide, self.tensor(labels[rows]), paper)

        if paper:
            self.fit(
                run,
                lambda: [torch.optim.Adam(self.network.parameters(), lr, fused=True)],
                losses,
                steps,
                lambda done: PAPER_DECAY ** (PAPER_EPOCHS * done),
            )
        else:
            self.fit(run, lambda: muon_and_adam(self.network, lr), losses, steps)

    def _data_collector(self) -> Any:
        """Whoever chooses the beams of the training episodes."""
        return _Sweep(codebook.first_probes(self.plain))

    def _augmented(
        self, signal: np.ndarray, gains: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Equally likely episodes: mirrored about broadside, and in a new phase."""
        s = self.settings
        if s.source == "sweeps" and s.beam_spacing == "sine":
            # Recorded data is scarce, and with DFT beams a turn by whole wide beams is exact.
            turn = rng.integers(s.wide_beams, size=(len(signal), 1, 1))
            signal, gains = (
                np.take_along_axis(values, (np.arange(beams) + turn * (beams // s.wide_beams)) % beams, -1)
                for values, beams in ((signal, s.wide_beams), (gains, s.narrow_beams))
            )
        if self.inputs == "wide" and s.source != "rays":
            mirror = rng.random((len(signal), 1, 1)) < 0.5
            signal = np.where(mirror, signal[..., ::-1].conj(), signal)
            gains = np.where(mirror, gains[..., ::-1], gains)
        if s.measurement == "complex":
            signal = signal * np.exp(2j * np.pi * rng.random((*signal.shape[:2], 1), np.float32))
        return signal, gains

    def _loss(self, narrow: Tensor, wide: Tensor | None, gains: Tensor, hard: bool) -> Tensor:
        """Equation 22, plus the auxiliary LSTM's loss on the next slot's wide beam with weight mu = 1."""
        labels = functional.one_hot(gains.argmax(-1), gains.shape[-1]).float() if hard else gains**2
        loss = soft_cross_entropy(narrow, labels).mean()
        if wide is not None and gains.shape[1] > 1:
            loss = (
                loss
                + soft_cross_entropy(wide[:, :-1], labels[:, 1:].unflatten(-1, (wide.shape[-1], -1)).sum(-1)).mean()
            )
        return loss


class AdaptiveCbtAgent(CbtAgent):
    """After a full sweep in slot 1, measures `budget` wide beams a slot, chosen by ONC or MPC."""

    @dataclass(frozen=True)
    class Options(CbtOptions):
        budget: int = budget_option(7)

    refines_first_slot = False  # the full sweep is all that a budget allows there

    def __init__(self, settings: Settings, options: Any, attention: bool, auxiliary: bool, criterion: str) -> None:
        super().__init__(settings, options, attention, True, auxiliary)
        self.criterion = criterion
        self.count = options.budget - (options.top_k and options.top_k + 1)
        if self.count < 1:
            raise InputError(f"a budget of {options.budget} leaves no wide beam beside top_k probes and their feedback")

    def choose_inputs(self, logits: np.ndarray, wide_logits: np.ndarray | None) -> np.ndarray:
        if self.criterion == "onc":
            return optimal_neighbours(logits.argmax(-1), wide_logits, self.settings, self.count)
        return maximum_probability(logits, wide_logits, self.settings, self.count)

    def _data_collector(self) -> Any:
        """The agent itself, without refinement, so that it learns from the beams that it chooses."""
        player = copy(self)
        player.settings, player.columns = self.plain, np.arange(self.plain.wide_beams)
        return player


class _Sweep:
    """Measures the same beams in every slot."""

    def __init__(self, flags: np.ndarray) -> None:
        self.flags = flags

    def initial_state(self, batch: int) -> None:
        return None

    def act(self, obs: np.ndarray, state: None) -> tuple[np.ndarray, None]:
        return align_action(self.flags, np.zeros(len(obs))), None


def _shuffled_epochs(position: np.ndarray, episodes: int, run: Training) -> np.ndarray:
    """The episode at each position of an endless series of epochs, each in an order of its own."""
    epoch, index = np.divmod(position, episodes)
    for number in np.unique(epoch):
        order = np.random.default_rng(run.derived_seed(3, int(number))).permutation(episodes)
        index[epoch == number] = order[index[epoch == number]]
    return index
