"""`brnn-lstm`: predicts the next best beam from the history of the best beams that it has found."""

from collections.abc import Iterator
from copy import copy
from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from beam_align.agents.access_search import GuessAndSearch, SearchOptions
from beam_align.agents.fitting import NetworkLearner, check_step_size, low_precision
from beam_align.agents.learner import Training
from beam_align.agents.local_probing import ProbeAround
from beam_align.agents.play import play
from beam_env import InputError, Settings
from beam_env.fields import Checked, option, with_default
from beam_env.observation import Heard, Tried
from beam_env.vector import make_batch

CELLS, LAYERS, DROPOUT = 50, 4, 0.2  # the paper's Table 2
STEP_SCALE = 3.0  # a typical large change of beam
SLOTS_A_COLLECTION = 25_000
STEPS_A_COLLECTION = 50


def _steps(start: Tensor, end: Tensor, beams: int) -> Tensor:
    """The change from one beam to another, the short way round."""
    return (end - start + beams // 2) % beams - beams // 2


class BrnnNetwork(nn.Module):
    """Four bidirectional LSTM layers and a dense one. A window holds only the past, and gives one output."""

    def __init__(self, beams: int, classify: bool) -> None:
        super().__init__()
        self.beams = beams
        self.lstm = nn.LSTM(3, CELLS, LAYERS, batch_first=True, dropout=DROPOUT, bidirectional=True)
        self.dense = nn.Sequential(nn.Dropout(DROPOUT), nn.Linear(2 * CELLS, beams if classify else 1))

    def forward(self, window: Tensor) -> Tensor:
        """The change of beam, or its logits, from a window [batch, steps] of beams + 1, oldest first; 0 is no entry."""
        known = window > 0
        before = torch.cat([window[:, :1], window[:, :-1]], 1)
        change = torch.tanh(_steps(before, window, self.beams) / STEP_SCALE) * (before > 0)
        features = torch.stack([(2 * window - 1) / self.beams - 1, 2 * change, torch.ones_like(change)], -1)
        return self.dense(self.lstm(features * known[..., None])[0][:, -1]).float()

    def predict(self, window: Tensor) -> Tensor:
        """The next beam, as a fractional number."""
        output = self(window)
        change = output[:, 0] if output.shape[1] == 1 else output.argmax(-1) - self.beams // 2
        return window[:, -1] - 1 + change

    def loss(self, window: Tensor, beam: Tensor) -> Tensor:
        """Squared error (equation 12), or cross entropy with the classification head."""
        output, change = self(window), _steps(window[:, -1] - 1, beam, self.beams)
        if output.shape[1] == 1:
            return (output[:, 0] - change).square().mean()
        return nn.functional.cross_entropy(output, change.long() + self.beams // 2)


@dataclass(frozen=True)
class BrnnOptions(Checked):
    """Options of `brnn-lstm`."""

    head: Literal["regression", "classification"] = option("regression", "the paper's one number, or logits")
    window: int = option(60, "past slots that the network sees", 1, 1_000)


class Brnn(NetworkLearner):
    """What the agents of the two environments share."""

    @dataclass(frozen=True)
    class Recipe(Checked):
        steps: int = option(1_500, "optimiser steps", 1, 10**9)
        batch_size: int = option(128, "windows in a step; the paper has 16", 1, 65_536)
        lr: float = option(2e-3, "peak learning rate of RMSprop; the paper has 0.001", 1e-12, 1e38)

    needs_array: ClassVar[bool] = False
    predicts = True

    def __init__(self, settings: Settings, options: Any) -> None:
        super().__init__(settings, options)
        self.network = BrnnNetwork(settings.narrow_beams, options.head == "classification").eval()

    def tied_to(self) -> dict[str, Any]:
        s, o = self.settings, self.options
        return {"env_id": s.env_id, "narrow_beams": s.narrow_beams, "head": o.head, "window": o.window}

    def state_fields(self) -> list[tuple[Any, ...]]:
        return [*super().state_fields(), ("history", np.int16, (self.options.window,))]

    def remember_and_predict(self, state: np.ndarray, rows: np.ndarray, beam: np.ndarray, needed: Any) -> np.ndarray:
        """Add the beam just found to the history of these rows, and predict the next where that is `needed`."""
        window = state["history"][rows] = np.column_stack([state["history"][rows, 1:], beam + 1])
        guess = beam.astype(np.float32)
        if self.predicts and np.any(needed):
            with torch.inference_mode():
                guess[needed] = self.network.predict(self.tensor(window[needed])).cpu().numpy()
        return guess

    def searcher(self) -> Any:
        """The agent without its network: it starts each search from the last beam."""
        searcher = copy(self)
        searcher.predicts = False
        return searcher

    def train(self, run: Training) -> None:
        """Learn from the histories that its own search finds."""
        recipe = run.recipe
        check_step_size(recipe.batch_size * self.options.window * LAYERS * CELLS * 64)
        envs = make_batch(self.settings.replace(split="train"), max(SLOTS_A_COLLECTION // self.settings.slots, 1))
        searcher = self.searcher()

        def losses(step: int, rng: np.random.Generator) -> Iterator[Tensor]:
            windows, beams, before = [], [], self.initial_state(envs.num_envs)
            episodes = step * envs.num_envs + np.arange(envs.num_envs)
            for one in play(envs, searcher, run.derived_seed(0), episodes, with_labels=True):
                rows = one.scored & (before["history"][:, -1] > 0)
                windows.append(before["history"][rows])
                beams.append(np.asarray(one.labels)[rows].argmax(-1))
                before = one.state
            window, beam = np.concatenate(windows), np.concatenate(beams)
            if not len(beam):
                raise InputError("brnn-lstm needs episodes of at least 2 slots to learn from")
            self.network.train()
            for rows in rng.integers(len(beam), size=(STEPS_A_COLLECTION, recipe.batch_size)):
                with low_precision(run.device):
                    loss = self.network.loss(self.tensor(window[rows]), self.tensor(beam[rows]))
                yield loss

        self.fit(run, lambda: [torch.optim.RMSprop(self.network.parameters(), recipe.lr, 0.9)], losses, recipe.steps)


class BrnnAccess(Brnn, GuessAndSearch):
    """Scans in the warm-up slots (Mode I), and then tries its prediction first (Mode II)."""

    @dataclass(frozen=True)
    class Options(BrnnOptions, SearchOptions):
        # A good prediction lets it judge more leniently than `hold`, for the same loss.
        accept_db: float = with_default(SearchOptions, "accept_db", 2.0)
        second_db: float = with_default(SearchOptions, "second_db", 2.0)
        fading_db: float = with_default(SearchOptions, "fading_db", 0.8)

    variant = "-access"

    def __init__(self, settings: Settings, options: Any) -> None:
        super().__init__(settings, options)
        self.scan_slots = max(settings.warmup_slots, 1)

    def searcher(self) -> Any:
        searcher = super().searcher()
        searcher.options, searcher.scan_slots = replace(self.options, **asdict(SearchOptions())), 1
        return searcher

    def guess(self, seen: Tried, state: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self.remember_and_predict(state, rows, seen.last_beam[rows], seen.slot[rows] >= self.scan_slots)


class BrnnAlign(Brnn, ProbeAround):
    """Our adaptation to BeamAlign-v0: it probes around its prediction from a short, masked window."""

    @dataclass(frozen=True)
    class Options(BrnnOptions, ProbeAround.Options):
        window: int = with_default(BrnnOptions, "window", 8)
        budget: int = with_default(ProbeAround.Options, "budget", 6)

    def __init__(self, settings: Settings, options: Any) -> None:
        super().__init__(settings, options)
        self.variant, self.follows_probing = "-wide" * self.wide, self.wide

    def guess(self, heard: Heard, state: np.ndarray) -> np.ndarray:
        return self.remember_and_predict(state, np.arange(len(state)), state["beam"], np.ones(len(state), bool))
