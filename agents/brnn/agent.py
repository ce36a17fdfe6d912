"""`brnn-lstm`: predicts the next best beam from the history of the best beams that it has found."""

from collections.abc import Iterator
from copy import copy
from dataclasses import asdict, replace
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from beam_align.agents.base import OptionSet, StateFields
from beam_align.agents.brnn.network import CELLS, LAYERS, BrnnNetwork
from beam_align.agents.cost import network_cost
from beam_align.agents.learner import Training, beams_of
from beam_align.agents.probing.access import GuessAndSearch
from beam_align.agents.probing.local import ProbeAround
from beam_align.agents.training.episodes import TrainingEpisodes
from beam_align.agents.training.fitting import NetworkLearner, check_step_size, low_precision
from beam_env import InputError
from beam_env.fields import option, with_default
from beam_env.observation import AccessObservation, AlignObservation
from beam_env.settings import NO_WINDOWS
from beam_env.sources.recorded import has_validation

SLOTS_PER_COLLECTION = 25_000
STEPS_PER_COLLECTION = 50
VALIDATION_WINDOWS = 1_024
Readout = Literal["final-states", "last-position"]


class Brnn(NetworkLearner):
    """The network and its training, which the agents of the two tasks share."""

    class Options(OptionSet):
        head: Literal["regression", "classification"] = option("regression", "the paper's one number, or logits")
        window: int = option(60, "past slots that the network sees", 1, 1_000)
        readout: Readout = option("final-states", "read each direction's final state, or both at the newest slot")

    class Recipe(OptionSet):
        steps: int = option(1_500, "optimiser steps", 1, 10**9)
        batch_size: int = option(128, "windows in a step; the paper has 16", 1, 65_536)
        lr: float = option(2e-3, "peak learning rate of RMSprop; the paper has 0.001", 1e-12, 1e38)

    needs_array = False
    tied_options = ("head", "window", "readout")
    uses_network = True

    def build(self) -> None:
        super().build()
        o, self.columns = self.options, self.served.grids[0][1]
        # On a grid of beams it predicts the column, and holds the row.
        self.column = np.rint(self.served.places[:, 1]).clip(0, self.columns - 1)
        self.network = BrnnNetwork(self.columns, o.head == "classification", o.readout == "final-states").eval()

    def tied_settings(self) -> dict[str, Any]:
        return {name: beams_of(self.settings)[name] for name in ("task", "narrow_beams", "serve_codebook")}

    def cost(self) -> dict[str, int]:
        return network_cost(lambda: self.network(torch.ones(1, self.options.window)))

    def state_fields(self) -> StateFields:
        return [*super().state_fields(), ("history", np.int16, (self.options.window,))]

    def remember_and_predict(self, state: np.ndarray, rows: np.ndarray, beam: np.ndarray, needed: Any) -> np.ndarray:
        """Add the beam just found to the history of these rows, and predict its next place where `needed`."""
        window = state["history"][rows] = np.column_stack([state["history"][rows, 1:], self.column[beam] + 1])
        guess = self.served.places[beam]
        if self.uses_network and np.any(needed):
            with torch.inference_mode():
                guess[needed, 1] = self.network.predict(self.tensor(window[needed])).cpu().numpy()
        return guess

    def searcher(self) -> Any:
        """The agent without its network: it starts each search from the last beam."""
        searcher = copy(self)
        searcher.uses_network = False
        searcher.settings = self.settings.replace(**NO_WINDOWS)
        return searcher

    def train(self, run: Training) -> None:
        """Learn from the histories that its own search finds."""
        recipe = run.recipe
        check_step_size(recipe.batch_size * self.options.window * LAYERS * CELLS * 64)
        rows = max(SLOTS_PER_COLLECTION // self.settings.slots, 1)
        settings = self.searcher().settings
        episodes = TrainingEpisodes(settings, run, rows)
        validates = has_validation(self.settings)
        checked = self._windows(TrainingEpisodes(settings, run, rows, "validation" if validates else "train"), 0)
        spread = np.linspace(0, len(checked[0]) - 1, min(len(checked[0]), VALIDATION_WINDOWS)).astype(int)

        def losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
            window, beam = self._windows(episodes, step)
            self.network.train()
            for rows in rng.integers(len(beam), size=(STEPS_PER_COLLECTION, recipe.batch_size)):
                with low_precision(self.device):
                    loss = self.network.loss(self.tensor(window[rows]), self.tensor(beam[rows]))
                yield loss

        @torch.no_grad()
        def validate() -> Tensor:
            return self.network.eval().loss(*(self.tensor(part[spread]) for part in checked))

        self.fit(run, losses, validate if validates else None)

    def make_optimizers(self, recipe: Any) -> list[torch.optim.Optimizer]:
        return [torch.optim.RMSprop(self.network.parameters(), recipe.lr, 0.9)]

    def _windows(self, episodes: TrainingEpisodes, batch: int) -> tuple[np.ndarray, np.ndarray]:
        """The histories that its search finds in one batch, and the best beam that follows each."""
        windows, beams, before = [], [], self.initial_state(episodes.rows)
        for one in episodes.played(self.searcher(), episodes.numbers(batch)):
            rows = one.scored & (before["history"][:, -1] > 0)
            windows.append(before["history"][rows])
            beams.append(self.column[one.labels[rows].argmax(-1)])
            before = one.state
        if not sum(map(len, beams)):
            raise InputError("brnn-lstm needs episodes of at least 2 slots to learn from")
        return np.concatenate(windows), np.concatenate(beams)


class BrnnAccess(Brnn, GuessAndSearch):
    """Scans in the warm-up slots (Mode I), and then tries its prediction first (Mode II)."""

    class Options(Brnn.Options, GuessAndSearch.Options):
        # A good prediction lets it judge more leniently than `hold`, for the same loss.
        accept_db: float = with_default(GuessAndSearch.Options, "accept_db", 2.0)
        second_db: float = with_default(GuessAndSearch.Options, "second_db", 2.0)
        fading_db: float = with_default(GuessAndSearch.Options, "fading_db", 0.8)

    variant = "-access"

    def build(self) -> None:
        super().build()
        self.scan_slots = max(self.settings.warmup_slots, 1)

    def searcher(self) -> Any:
        searcher = super().searcher()
        searcher.options, searcher.scan_slots = replace(self.options, **asdict(GuessAndSearch.Options())), 1
        return searcher

    def guess(self, observation: AccessObservation, state: np.ndarray, rows: np.ndarray) -> np.ndarray:
        after_scan = observation.slot[rows] >= self.scan_slots
        return self.remember_and_predict(state, rows, observation.last_beam[rows], after_scan)


class BrnnAlign(Brnn, ProbeAround):
    """Our adaptation to beam alignment: it probes around its prediction from a short, masked window.

    In a prediction window it serves its prediction, which then joins the history as if it had been found.
    """

    plays_pairs = False

    class Options(Brnn.Options, ProbeAround.Options):
        window: int = with_default(Brnn.Options, "window", 8)
        readout: Readout = with_default(Brnn.Options, "readout", "last-position")
        budget: int = with_default(ProbeAround.Options, "budget", 6)

    predicts_ahead = True

    def build(self) -> None:
        super().build()
        self.variant = "-wide" if self.wide else ""

    def state_fields(self) -> StateFields:
        return [*super().state_fields(), ("expected", np.float32, (2,))]

    def best_beam(self, observation: AlignObservation, state: np.ndarray) -> np.ndarray:
        expected = self.served.distances(state["expected"]).argmin(-1) if self.settings.predict_slots else 0
        state["beam"] = np.where(
            self.settings.is_predicted(observation.slot), expected, super().best_beam(observation, state)
        )
        return state["beam"]

    def guess(self, observation: AlignObservation, state: np.ndarray) -> np.ndarray:
        rows = np.arange(len(state))
        state["expected"] = place = self.remember_and_predict(state, rows, state["beam"], np.ones(len(rows), bool))
        return place
