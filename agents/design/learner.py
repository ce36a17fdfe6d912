"""Designing agents that are trained from end to end, through the link in torch."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from beam_align.agents.base import StateFields
from beam_align.agents.cost import network_cost
from beam_align.agents.design.base import FIRST_VECTORS, Designer
from beam_align.agents.learner import Training
from beam_align.agents.link import applied_weights, is_wideband, report, response
from beam_align.agents.trackers.sweeps import beams_of_phases, chirps, learn_sweep
from beam_align.agents.training.episodes import TrainingEpisodes
from beam_align.agents.training.fitting import NetworkLearner, check_step_size
from beam_align.agents.training.probing_policy import LONGEST_WINDOW
from beam_env import Settings
from beam_env.codebook import observed_beams
from beam_env.kernels.layout import ROUNDS_DONE, SLOTS_DONE
from beam_env.kernels.mrt import mrt_powers
from beam_env.observation import design_action, read_design

Memory = dict[str, Tensor]  # each [batch, ...]
STEPS_PER_ROUND = 20
SWEEP_STEPS = 1_000
SWEEP_SCALE = 5.0  # of the stored phases, so that they learn faster than the network's weights


class Round(NamedTuple):
    """What one round has measured, in rows that are all at the same point of their slots."""

    vectors: Tensor  # complex [batch, vectors, antennas] of unit norm; zeros where nothing was measured
    received: Tensor  # complex [batch, vectors] over the noise's amplitude; magnitudes if there is no phase
    slot: Tensor  # [batch] from 0
    number: int  # within the slot, from 0
    is_start: bool  # whether it is the first of the episode


class Decision(NamedTuple):
    """What an agent does after one round."""

    probes: Tensor  # complex [batch, at most max_probes, antennas], in any scale
    serve: Tensor | None  # complex [batch, antennas], after the last round of a slot
    details: Any = None  # for the agent's own losses


class Rollout(NamedTuple):
    """A batch of training episodes, as they were played."""

    channels: Tensor  # complex [batch, slots + delay_slots, (taps,) antennas]
    playing: Tensor  # [batch, slots] 0 after the end of a shorter episode
    mrt_gain: Tensor  # [batch, slots]
    probes: Tensor  # [batch, slots] the vectors measured
    details: list[list[Any]]  # of each round of each slot


class DesignNetwork(nn.Module):
    """The base class of the networks. It holds the phases of the first sweep, which are learned with the rest."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.sweep = nn.Parameter(torch.zeros(settings.num_antennas * FIRST_VECTORS))
        self.set_sweep(chirps(settings, FIRST_VECTORS))

    def set_sweep(self, phases: np.ndarray) -> None:
        """Take these phases [antennas, vectors]."""
        self.sweep.data = torch.tensor(((phases + np.pi) % (2 * np.pi) - np.pi).ravel() / SWEEP_SCALE).float()

    def sweep_vectors(self) -> Tensor:
        """[antennas, vectors] of constant modulus."""
        return beams_of_phases(SWEEP_SCALE * self.sweep.view(-1, FIRST_VECTORS))


class DesignLearner(Designer, NetworkLearner):
    """Plays the environment and its training episodes with the same `advance`."""

    bytes_a_round: int  # that training keeps for each antenna of each row
    copies = 1  # how often a training step plays each episode

    def new_network(self, settings: Settings) -> DesignNetwork:
        """The untrained network."""
        raise NotImplementedError

    def memory_fields(self) -> StateFields:
        """The parts of the memory. They start at zero."""
        raise NotImplementedError

    def advance(self, measured: Round, memory: Memory) -> tuple[Decision, Memory]:
        """The decision after one round, and the next memory."""
        raise NotImplementedError

    def loss(self, rollout: Rollout) -> Tensor:
        """What training lowers."""
        raise NotImplementedError

    def own_vectors(self, settings: Settings) -> np.ndarray:
        return self.network.sweep_vectors().detach().cpu().numpy()

    def configure(self, settings: Settings) -> None:
        if not hasattr(self, "network"):
            self.network, self.is_untrained = self.new_network(settings).eval(), True
        super().configure(settings)

    def load(self, weights: dict[str, np.ndarray]) -> None:
        super().load(weights)
        self.is_untrained = False
        self.configure(self.settings)

    def tied_settings(self) -> dict[str, Any]:
        return {"task": self.settings.task.name, "antennas": self.settings.antennas}

    def state_fields(self) -> StateFields:
        s = self.settings
        return [*self.memory_fields(), ("asked", np.complex64, (s.max_probes, s.num_antennas))]

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        s, observation = self.settings, read_design(obs, self.settings)
        received = observation.signal * 10 ** (observation.level_db[:, None] / 20)
        stage = np.where((observation.slot == 0) & (observation.round == 0), -1, observation.round)
        serve = np.zeros((len(obs), s.num_antennas), np.complex64)
        for number in np.unique(stage).tolist():
            rows = np.flatnonzero(stage == number)
            vectors = self.first_vectors() if number < 0 or s.fixed_probes else state["asked"][rows]
            count = vectors.shape[-2]
            parts = vectors * observation.measured[rows, :count, None], received[rows, :count], observation.slot[rows]
            vectors_now, received_now, slot = map(torch.from_numpy, parts)
            memory = {name: torch.from_numpy(state[name][rows]) for name, *_ in self.memory_fields()}
            with torch.inference_mode():
                decision, memory = self.advance(
                    Round(vectors_now, received_now, slot, max(number, 0), number < 0), memory
                )
                asked = self._applied(decision.probes).numpy()
            for name, values in memory.items():
                state[name][rows] = values.numpy()
            state["asked"][rows] = np.pad(asked, ((0, 0), (0, s.max_probes - asked.shape[1]), (0, 0)))
            if decision.serve is not None:
                serve[rows] = decision.serve.numpy()
        return design_action(state["asked"], serve)

    def cost(self) -> dict[str, int]:
        """Of one slot: the sum over its rounds."""
        s = self.settings
        space, _ = s.task.load().spaces(s)
        state, obs = self.initial_state(1), np.zeros((s.rounds, 1, *space.shape), np.float32)
        scalars = obs[:, 0, 3 * observed_beams(s) :]
        scalars[:, SLOTS_DONE], scalars[:, ROUNDS_DONE] = 1 / s.slots, np.arange(s.rounds) / s.rounds
        return network_cost(lambda: [self.act(one, state) for one in obs])

    def _applied(self, vectors: Tensor) -> Tensor:
        """Vectors [..., vectors, antennas] as the array applies them."""
        return applied_weights(vectors.mT, self.settings).mT

    def train(self, run: Training) -> None:
        recipe, s = run.recipe, self.settings
        slots = s.slots if s.source.recording is None else min(s.slots, LONGEST_WINDOW)
        check_step_size(self.copies * recipe.batch_size * slots * s.rounds * s.num_antennas * self.bytes_a_round)
        if (
            self.is_untrained and self.brings_vectors and self.first_probes.all()
        ):  # the sweep alone first, which is quick
            self.network.set_sweep(learn_sweep(s, FIRST_VECTORS, run, min(SWEEP_STEPS, recipe.steps)))
        episodes = TrainingEpisodes(s, run, recipe.batch_size)

        def losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
            self.network.train()
            for later in range(step, step + STEPS_PER_ROUND):
                episodes.start(episodes.numbers(later), rng, LONGEST_WINDOW)
                yield self.loss(self._rollout(*self._channels(episodes)))

        self.fit(run, losses)
        self.load(self.weights())

    def _channels(self, episodes: TrainingEpisodes) -> tuple[Tensor, Tensor, Tensor]:
        """The channels of the episodes that have been started, their best powers, and flags of the played slots."""
        link, s = episodes.envs.link, self.settings
        lengths = link.episodes.slots
        channels = np.ascontiguousarray(link.episodes.channels[:, : lengths.max() + s.delay_slots])
        mrt = np.empty(channels.shape[:2])
        mrt_powers(channels, link.all_rows, mrt)
        channels = channels if is_wideband(s) else channels[:, :, 0]
        parts = channels, mrt.astype(np.float32), (np.arange(lengths.max()) < lengths[:, None]).astype(np.float32)
        channels_now, best, playing = (
            torch.cat([torch.from_numpy(part).to(self.device)] * self.copies) for part in parts
        )
        return channels_now, best, playing

    def _rollout(self, channels: Tensor, mrt: Tensor, playing: Tensor) -> Rollout:
        """Play the episodes as the environment would, with gradients."""
        s, (batch, slots) = self.settings, playing.shape
        blank = self.initial_state(1)
        memory = {name: torch.from_numpy(blank[name].copy()).to(self.device) for name, *_ in self.memory_fields()}
        memory = {name: values.expand(batch, *values.shape[1:]) for name, values in memory.items()}
        first = torch.from_numpy(self.first_vectors()).to(self.device)
        if self.brings_vectors:
            first = self._applied(self.network.sweep_vectors().T[np.flatnonzero(self.first_probes)])
        vectors = first = first.expand(batch, -1, -1)
        gains, probes, details = [], torch.zeros_like(playing), list[list[Any]]()
        for slot in range(slots):
            details.append([])
            for number in range(s.rounds):
                vectors = first if s.fixed_probes else vectors
                vectors = vectors[:, :0] if s.is_predicted(slot) else vectors
                probes[:, slot] += (vectors != 0).any(-1).sum(-1)
                received = vectors[..., 0]
                if vectors.shape[1]:
                    received = report(channels[:, slot], vectors.mT, s).to(vectors.dtype)
                slot_numbers = torch.full((batch,), slot, device=self.device)
                decision, memory = self.advance(
                    Round(vectors, received, slot_numbers, number, slot == number == 0), memory
                )
                vectors = self._applied(decision.probes)
                details[-1].append(decision.details)
            assert decision.serve is not None
            heard = response(channels[:, slot + s.delay_slots], self._applied(decision.serve[:, None]).mT, s)
            gains.append(torch.view_as_real(heard).square().sum((1, 2)) / mrt[:, slot + s.delay_slots].clamp(min=1e-30))
        return Rollout(channels, playing, torch.stack(gains, 1) * playing, probes * playing, details)
