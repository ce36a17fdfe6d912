"""Agents that are trained, and what they are given to train with."""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from beam_align.agents.base import BuiltIn, OptionSet
from beam_align.agents.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from beam_env import Settings, codebook
from beam_env.settings import FIRST_PROBES

PROGRESS_FILE = "progress.safetensors"
SAVE_EVERY_S = 10.0


@dataclass
class Training:
    """One training run, as `agent.train` gets it.

    Attributes:
        folder: the run folder.
        seed: the training seed; `derived_seed` makes independent seeds from it.
        recipe: an instance of the agent's `Recipe`, if it has one.
        device: the torch device to train on.
    """

    folder: Path
    seed: int = 0
    recipe: Any = None
    device: str = "cpu"
    on_report: Callable[[int, int, dict[str, float]], None] | None = None
    borrowed: list[Path] = field(default_factory=list)  # other checkpoints whose weights the agent has built in
    losses: list[tuple[int, float]] = field(default_factory=list)  # the step and the loss, at most 100 times
    validation_losses: list[tuple[int, float]] = field(default_factory=list)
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
        """Show and track progress. A metric that is not finite fails the run."""
        for name, value in metrics.items():
            if not math.isfinite(value):
                raise FloatingPointError(f"training failed: the {name} is {value} at step {step}; try a lower --lr")
        for name, curve in (("loss", self.losses), ("validation_loss", self.validation_losses)):
            last_percent = curve[-1][0] * 100 // steps if curve else -1
            if name in metrics and step * 100 // steps > last_percent:
                curve.append((step, float(f"{metrics[name]:.4g}")))
        if self.on_report:
            self.on_report(step, steps, metrics)

    def save_progress(self, step: int, arrays: Callable[[], dict[str, np.ndarray]]) -> None:
        """Store what is needed to go on after this step, unless that was done a moment ago."""
        if time.perf_counter() - self._saved >= SAVE_EVERY_S:
            curves = {"losses": self.losses, "validation_losses": self.validation_losses}
            facts = {"step": step, "seconds": self.seconds(), **curves}
            save_checkpoint(self.folder / PROGRESS_FILE, Checkpoint(arrays(), facts))
            self._saved = time.perf_counter()

    def resume(self) -> tuple[int, dict[str, np.ndarray]]:
        """The step and the arrays that were stored last, or step 0 and none."""
        if not (self.folder / PROGRESS_FILE).exists():
            return 0, {}
        arrays, facts = load_checkpoint(self.folder / PROGRESS_FILE)
        self.earlier_seconds, self.losses = facts["seconds"], facts["losses"]
        self.validation_losses = facts.get("validation_losses", [])
        return facts["step"], arrays


class Learner(BuiltIn):
    """A built-in agent with weights."""

    Recipe: ClassVar[type[OptionSet]] = OptionSet
    plays_untrained: ClassVar[bool] = False  # whether it can play without trained weights
    keeps_training_rows = False  # whether its weights are the training data itself
    tied_options: ClassVar[tuple[str, ...]] = ()  # the options that may not change after training
    stores_float16: ClassVar[bool] = True  # which halves its checkpoints
    learns_to_predict: ClassVar[bool] = False  # whether `predicts_ahead` depends on training with prediction windows
    variant = ""  # the end of its shipped weights' file name, if several sets ship

    def train(self, run: Training) -> None:
        """Learn the weights, going on from the run's stored progress if it has any."""
        raise NotImplementedError

    def weights(self) -> dict[str, np.ndarray]:
        """The learned weights, by their names."""
        return self.arrays

    def load(self, weights: dict[str, np.ndarray]) -> None:
        """Load the output of `weights`."""
        self.arrays = weights

    def trained_with(self, settings: Mapping[str, Any]) -> None:
        """Take note of the settings that its weights are, or are about to be, trained with."""
        if self.learns_to_predict:
            self.predicts_ahead = bool(settings.get("predict_slots"))

    def tied_to(self) -> dict[str, Any]:
        """The settings and options that give the weights their meaning. Others may change after training."""
        return self.tied_settings() | {name: getattr(self.options, name) for name in self.tied_options}

    def tied_settings(self) -> dict[str, Any]:
        """The settings among those."""
        return beams_of(self.settings)

    def cost(self) -> dict[str, int]:
        """`parameters` and `flops` of one decision, if it has a network."""
        return {}

    def blank_decision(self) -> None:
        """Act on one observation of zeros, so that the cost of a decision can be counted."""
        space, _ = self.settings.task.load().spaces(self.settings)
        self.act(np.zeros((1, *space.shape), np.float32), self.initial_state(1))


def beams_of(settings: Settings) -> dict[str, Any]:
    """The settings that say what the beams' numbers mean. The usual beams count as None."""
    in_force = settings.in_force()
    names = ("narrow_beams", "wide_beams", "antennas", "beam_spacing", "zenith_deg", "azimuth_deg")
    own = None if settings.serve_codebook == "narrow" else settings.serve_codebook
    beams = {name: in_force[name] for name in names if name in in_force}
    if settings.pairs_per_beam > 1:
        beams |= {"beam_pairs": True, "ue_beams": settings.ue_beams, "ue_panels": settings.ue_panels}
    return {"task": settings.task.name, "serve_codebook": own, **beams}


def probes_of(settings: Settings, usual: str | None = None) -> dict[str, Any]:
    """The settings that say which beams are measured. The `usual` codebook counts as None."""
    named = None if settings.probe_codebook == usual else settings.probe_codebook
    flags = codebook.first_probes(settings)
    is_default = np.array_equal(flags, codebook.first_probes(settings.replace(**dict.fromkeys(FIRST_PROBES))))
    probes = {"probe_codebook": named, "first_probes": None if is_default else np.flatnonzero(flags).tolist()}
    return probes | {"max_probes": settings.max_probes} if settings.task.designs_beams else probes
