"""A training run: train an agent, store its weights, and score the stored weights."""

import shlex
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from beam_align.agents.base import NoOptions
from beam_align.agents.checkpoint import WEIGHTS_FILE, save_checkpoint
from beam_align.agents.learner import PROGRESS_FILE, Learner, Training
from beam_align.experiments.evaluation import choose_episodes, evaluate
from beam_align.experiments.registry import (
    Entrant,
    agent_class,
    checkpoint_of,
    enter,
    is_trainable,
    new_entrant,
    settings_for,
    shipped_file,
)
from beam_align.experiments.results import Result
from beam_align.experiments.run_folder import claim
from beam_env import ALIGN, InputError
from beam_env.fields import options_of
from beam_env.traces import RecordedSource

SHIPPED_WEIGHTS = "shipped"


@dataclass(frozen=True)
class Plan:
    """What to train. `options` holds the agent's options and those of its recipe."""

    agent: str
    env_id: str = ALIGN
    env: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    init_from: str | None = None  # a checkpoint to fine-tune, or "shipped"

    @classmethod
    def from_arguments(cls, args: Namespace) -> "Plan":
        """What the arguments of `train` ask for."""
        return cls(args.agent, args.env_id or ALIGN, args.env, args.options, args.seed, args.init_from)

    def command(self) -> str:
        """The command that trains this again."""
        flags = {"env_id": self.env_id if self.env_id != ALIGN else None, "seed": self.seed or None}
        flags |= (
            self.options | {f"env.{name}": value for name, value in self.env.items()} | {"init_from": self.init_from}
        )
        words = [f"--{name}={value}" for name, value in flags.items() if value is not None]
        return shlex.join(["beam-align", "train", "--agent", self.agent, *words])


def prepare(plan: Plan, episodes: int | None = None) -> tuple[Entrant, Any]:
    """The agent before training, and its recipe. Whatever is wrong with the plan is refused here."""
    import torch

    settings = settings_for(plan.env_id, plan.env)
    cls = agent_class(plan.agent, settings.env_id)
    if not is_trainable(cls):
        raise InputError(f"{plan.agent} cannot be trained: it lacks train, weights or load; use `evaluate`")
    if "split" in settings.given:
        raise InputError("split does not apply to train, which learns on the training split and scores the other two")
    if not 0 <= plan.seed < 2**63:
        raise InputError(f"seed must be from 0 to 2**63 - 1, not {plan.seed}")
    recipe_class = getattr(cls, "Recipe", NoOptions)
    options = dict(plan.options)
    recipe = recipe_class(**{name: options.pop(name) for name in options_of(recipe_class) if name in options})
    torch.manual_seed(plan.seed)
    entrant = new_entrant(plan.agent, settings, options)
    if plan.init_from:
        path = shipped_file(entrant) if plan.init_from == SHIPPED_WEIGHTS else plan.init_from
        entrant.restore(checkpoint_of(plan.agent, path), plan.init_from)
    if settings.traces:
        entrant.seen = np.union1d(entrant.seen, RecordedSource(entrant.settings).fingerprints(0))
    for split in ("validation", "test"):
        choose_episodes(entrant, entrant.settings.replace(split=split), episodes, 0)
    if entrant.budget and "budget" not in entrant.options and isinstance(entrant.agent, Learner):
        evaluate(entrant, 1, split="validation")  # an agent that ignores the budget breaks it now or never
    return entrant, recipe


def train(
    plan: Plan,
    out: str | Path,
    episodes: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
    on_report: Callable[[int, dict[str, float]], None] | None = None,
) -> tuple[Result, Result]:
    """Train into the folder `out`, or go on where that run was interrupted. Returns the test and validation results."""
    entrant, recipe = prepare(plan, episodes)
    folder, device = Path(out), _usable_device(device)
    description = {
        "agent": plan.agent,
        "env_id": entrant.settings.env_id,
        "settings": entrant.settings.in_force(),
        "options": entrant.options,
        "recipe": asdict(recipe),
        "seed": plan.seed,
        "init_from": plan.init_from,
        "command": plan.command(),
    }
    with claim(folder, description, overwrite):
        if not (folder / WEIGHTS_FILE).exists():
            with tqdm(desc=f"training {plan.agent}", unit=" steps", leave=False, disable=None) as bar:

                def report(step: int, steps: int, metrics: dict[str, float]) -> None:
                    bar.total = steps
                    bar.set_postfix(metrics, refresh=False)
                    bar.update(step - bar.n)
                    if on_report:
                        on_report(step, metrics)

                run = Training(folder, plan.seed, recipe, device, report)
                entrant.agent.train(run)
            entrant.seen = np.union1d(entrant.seen, run.seen)
            entrant.training = {name: description[name] for name in ("recipe", "seed", "init_from", "command")}
            entrant.training |= {"seconds": round(run.seconds(), 1), "device": device, "losses": run.losses}
            entrant.training["settings"] = settings_for(plan.env_id, plan.env).keywords()
            save_checkpoint(folder / WEIGHTS_FILE, entrant.checkpoint())
        (folder / PROGRESS_FILE).unlink(missing_ok=True)
        stored = enter(plan.agent, folder, None, plan.env, {"budget": entrant.budget} if entrant.budget else {})
        validation, test = (evaluate(stored, episodes, split=split) for split in ("validation", "test"))
        validation.save(folder, "validation")
        test.save(folder)
    return test, validation


def _usable_device(device: str | None) -> str:
    import torch

    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot train on the device {device!r}: {str(error).splitlines()[0]}") from None
    return device
