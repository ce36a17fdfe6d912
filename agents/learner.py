"""Agents that are trained, and what they are given to train with."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from beam_align.agents.base import BuiltIn, NoOptions
from beam_align.agents.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from beam_env.fields import Checked

PROGRESS_FILE = "progress.safetensors"
SAVE_EVERY_S = 10.0


@dataclass
class Training:
    """One training run, as `agent.train` gets it."""

    folder: Path
    seed: int = 0
    recipe: Any = None  # an instance of the agent's `Recipe`
    device: str = "cpu"
    on_report: Callable[[int, int, dict[str, float]], None] | None = None
    seen: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # set it to what borrowed weights have met
    losses: list[tuple[int, float]] = field(default_factory=list)  # the step and the loss, at most 100 times
    earlier_seconds: float = 0.0  # spent before the last interruption
    _started: float = field(default_factory=time.perf_counter)
    _saved: float = field(default_factory=time.perf_counter)

    def derived_seed(self, *purpose: int) -> int:
        """A seed for one purpose, unrelated to those of other purposes and other runs."""
        return int(np.random.SeedSequence([self.seed, *purpose]).generate_state(1, np.uint64)[0] >> 1)

    def seconds(self) -> float:
        """Time spent on training so far."""
        return self.earlier_seconds + time.perf_counter() - self._started

    def report(self, step: int, steps: int, **metrics: float) -> None:
        """Show and track progress. A figure that is not finite fails the run."""
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise FloatingPointError(f"training failed: the {name} is {value} at step {step}; try a lower --lr")
        if "loss" in metrics and step * 100 // steps > (self.losses[-1][0] * 100 // steps if self.losses else -1):
            self.losses.append((step, float(f"{metrics['loss']:.4g}")))
        if self.on_report:
            self.on_report(step, steps, metrics)

    def save_progress(self, step: int, arrays: Callable[[], dict[str, np.ndarray]]) -> None:
        """Store what is needed to go on after this step, unless that was done a moment ago."""
        if time.perf_counter() - self._saved >= SAVE_EVERY_S:
            facts = {"step": step, "seconds": self.seconds(), "losses": self.losses}
            save_checkpoint(self.folder / PROGRESS_FILE, Checkpoint(arrays(), facts))
            self._saved = time.perf_counter()

    def resume(self) -> tuple[int, dict[str, np.ndarray]]:
        """The step and the arrays that were stored last, or step 0 and none."""
        if not (self.folder / PROGRESS_FILE).exists():
            return 0, {}
        arrays, facts = load_checkpoint(self.folder / PROGRESS_FILE)
        self.earlier_seconds, self.losses = facts["seconds"], facts["losses"]
        return facts["step"], arrays


class Learner(BuiltIn):
    """A built-in agent with weights."""

    Recipe: ClassVar[type[Checked]] = NoOptions
    variant = ""  # tells apart several shipped sets of weights of one agent
    follows_probing = False  # whether its probing is the user's choice, and so stored with it

    def train(self, run: Training) -> None:
        """Learn the weights, going on from the run's stored progress if it has any."""
        raise NotImplementedError

    def weights(self) -> dict[str, np.ndarray]:
        """All that was learned."""
        raise NotImplementedError

    def load(self, weights: dict[str, np.ndarray]) -> None:
        """Take over the output of `weights`."""
        raise NotImplementedError

    def tied_to(self) -> dict[str, Any]:
        """The settings and options that give the weights their meaning. Others may change after training."""
        s = self.settings
        array = {"wide_beams": s.wide_beams, "antennas": s.antennas, "beam_spacing": s.beam_spacing}
        return {"env_id": s.env_id, "narrow_beams": s.narrow_beams} | (array if s.has_array else {})
