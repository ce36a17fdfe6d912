"""A training run: train an agent, store its weights, and score the stored weights."""

import secrets
import shlex
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from beam_align.agents.checkpoint import WEIGHTS_FILE, save_checkpoint, under
from beam_align.agents.learner import PROGRESS_FILE, Learner, Training
from beam_align.experiments import migrations, records
from beam_align.experiments.registry import spec_of
from beam_align.experiments.runs.identity import OWN_PREFIX
from beam_align.experiments.runs.loaded_agent import LoadedAgent, is_instance, loaded_agent_of, new_agent, with_origin
from beam_align.experiments.runs.loading import read_checkpoint
from beam_align.experiments.runs.run_folder import PLAN_FILE, claim
from beam_align.experiments.scoring import held_out
from beam_align.experiments.scoring.evaluation import choose_episodes, score, try_budget
from beam_align.experiments.scoring.results import Result
from beam_env import ALIGN, InputError, Recording
from beam_env.errors import check_whole
from beam_env.fields import options_of
from beam_env.own_beams import OwnBeams
from beam_env.sources.recorded import has_validation

SHIPPED_WEIGHTS = "shipped"
_UNFINISHED = f"{OWN_PREFIX}_unfinished"  # on an instance: the checksums of its attributes when its training began


@dataclass(frozen=True)
class Plan:
    """What to train. `options` holds the agent's options and those of its recipe."""

    agent: Any  # a name, module:Class, a class or an instance
    env_id: str = ALIGN
    env: dict[str, Any] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    init_from: str | None = None  # a checkpoint to fine-tune, or "shipped"

    @property
    def name(self) -> str:
        """The agent's name."""
        return self.agent if isinstance(self.agent, str) else spec_of(self.agent).name

    def command(self) -> str:
        """The command that trains this again, from the folder that holds the user's files."""
        flags = {name: getattr(self, name) for name in ("env_id", "seed") if getattr(self, name) != getattr(Plan, name)}
        for name, value in self.options.items():
            flags["agent_seed" if name == "seed" else name] = value
        for name, value in self.env.items():
            flags[f"env.{name}"] = value
        flags["init_from"] = self.init_from
        values = {name: _as_flag(name, value) for name, value in flags.items()}
        words = [f"--{name}={value}" for name, value in records.without_folders(values).items() if value is not None]
        return shlex.join(["beam-align", "train", "--agent", self.name, *words])


def _as_flag(name: str, value: Any) -> Any:
    """What stands on the command line for a value that only Python can hold."""
    if isinstance(value, Recording):
        return "FILE.npz"
    if name == "env.channel" and callable(value):
        return f"{getattr(value, '__module__', 'MODULE')}:{getattr(value, '__qualname__', 'FUNCTION')}"
    return "FILE.npy" if "codebook" in name and np.ndim(value) == 2 else value


class Prepared(NamedTuple):
    """A plan that has been checked."""

    loaded: LoadedAgent  # before training
    recipe: Any
    record: dict[str, Any]  # all that decides the run


def new_folder(plan: Plan) -> Path:
    """A run folder that no other run has."""
    name = "".join(character if character.isalnum() else "-" for character in plan.name)
    return Path("runs") / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"


def prepare(plan: Plan, episodes: int | None = None) -> Prepared:
    """The agent before training. Whatever is wrong with the plan is refused here."""
    import torch

    spec = spec_of(plan.agent, plan.env_id)
    if not spec.trainable:
        raise InputError(f"{spec.name} cannot be trained: it lacks train, weights or load; use `evaluate`")
    if plan.env.get("split"):
        raise InputError("split does not apply to train, which learns on the training split and scores the other two")
    options = dict(plan.options)
    given = {name: options.pop(name) for name in options_of(spec.recipe) if name in options}
    recipe = spec.recipe(**{name: value for name, value in given.items() if value is not None})
    torch.manual_seed(check_whole("seed", plan.seed, 0))
    start = (
        read_checkpoint(plan.init_from, plan.agent) if plan.init_from and plan.init_from != SHIPPED_WEIGHTS else None
    )
    before = loaded_agent_of(plan.agent)  # if it is an instance that has been trained already
    tied = start.facts["tied_to"] if start else before.ties() if before else {}
    if start and spec.built_in and not is_instance(plan.agent):  # options that shape the weights are the checkpoint's
        options = {name: value for name, value in start.facts["options"].items() if name in tied} | options
    loaded = new_agent(plan.agent, plan.env_id, with_origin(plan.env, tied), options)
    if before:
        loaded.training_checksums, loaded.weights = before.training_checksums, before.weights
    loaded.attributes = getattr(plan.agent, _UNFINISHED, None) or loaded.attributes
    if plan.init_from:
        loaded.restore(start or read_checkpoint(loaded.shipped(), plan.agent), plan.init_from, to_train=True)
    settings = loaded.settings
    if isinstance(loaded.agent, Learner):
        loaded.agent.trained_with(settings.in_force())
    loaded.training_checksums = loaded.training_checksums | held_out.training_checksums(settings)
    for split in ("validation", "test") if has_validation(settings) else ("test",):
        choose_episodes(loaded, settings.replace(split=split), episodes, 0)
    try_budget(loaded)
    record = loaded.record(settings)
    record["recipe"] = records.options_record(asdict(recipe))
    record["seed"] = plan.seed
    record["start"] = record.pop("weights")
    record["init_from"] = records.without_folders(plan.init_from)
    record["command"] = plan.command()
    return Prepared(loaded, recipe, record)


def train(
    plan: Plan,
    out: str | Path,
    episodes: int | None = None,
    device: str | None = None,
    overwrite: bool = False,
    on_report: Callable[[int, dict[str, float]], None] | None = None,
) -> tuple[Result, Result | None]:
    """Train into the folder `out`, or go on where that run was interrupted. Returns the test and validation results."""
    folder = Path(out)
    if plan.name == "neural-tracker" and not overwrite:
        plan = replace(plan, options=migrations.options_to_resume(folder / PLAN_FILE) | plan.options)
    loaded, recipe, record = prepare(plan, episodes)
    device = _usable_device(device)
    if plan.init_from and folder.resolve() in (Path(plan.init_from).resolve(), Path(plan.init_from).resolve().parent):
        raise InputError(
            f"{folder} holds the weights to start from, which an interruption would lose; choose another --out"
        )
    with claim(folder, record, overwrite) as held:
        if not (folder / WEIGHTS_FILE).exists():
            run = _fit(loaded, Training(folder, plan.seed, recipe, device), on_report)
            _store(loaded, run, record | {"code_is_unknown": True} if "code_is_unknown" in held else record)
        (folder / PROGRESS_FILE).unlink(missing_ok=True)
        # The stored weights are scored, in a new agent, so that the result is what the checkpoint will give.
        stored = loaded
        if not is_instance(plan.agent):
            options = loaded.options | {"budget": loaded.budget or loaded.options.get("budget")}
            stored = new_agent(plan.agent, plan.env_id, plan.env | loaded.context_origin, options)
        stored.budget, stored.code = loaded.budget, loaded.code
        stored.restore(read_checkpoint(folder), folder)
        stored.marked_agent()
        validation = score(stored, episodes, split="validation") if has_validation(stored.settings) else None
        test = score(stored, episodes, split="test")
        if validation:
            validation.save(folder, "validation")
        test.save(folder)
    return replace(test, folder=folder), validation


def _fit(loaded: LoadedAgent, run: Training, on_report: Callable[[int, dict[str, float]], None] | None) -> Training:
    with tqdm(desc=f"training {loaded.name}", unit=" steps", leave=False, disable=None) as bar:

        def report(step: int, steps: int, metrics: dict[str, float]) -> None:
            bar.total = steps
            bar.set_postfix(metrics, refresh=False)
            bar.update(step - bar.n)
            if on_report:
                on_report(step, metrics)

        run.on_report = report
        attributes = getattr(loaded.agent, "__dict__", {})
        attributes[_UNFINISHED] = loaded.attributes  # so that the same instance can resume after an interruption
        loaded.agent.train(run)
        del attributes[_UNFINISHED]
    return run


def _store(loaded: LoadedAgent, run: Training, record: dict[str, Any]) -> None:
    """Write the checkpoint of an agent that has just been trained."""
    for path in run.borrowed:
        loaded.training_checksums |= under("seen.", read_checkpoint(path).arrays)
    loaded.training = {name: value for name, value in record.items() if name not in ("agent", "budget")}
    if isinstance(loaded.settings.probe_codebook, OwnBeams) and "probe_codebook" not in loaded.user_probing:
        loaded.training["chooses_beams"] = True
    loaded.training.update(seconds=round(run.seconds(), 1), device=run.device, source=records.source_checksum())
    loaded.training.update(losses=run.losses, validation_losses=run.validation_losses)
    path = run.folder / WEIGHTS_FILE
    save_checkpoint(path, loaded.checkpoint())
    if getattr(loaded.agent, "keeps_training_rows", False):
        print(f"{path} holds the training data itself: mind that if you share it", file=sys.stderr)


def _usable_device(device: str | None) -> str:
    import torch

    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot train on the device {device!r}: {str(error).splitlines()[0]}") from None
    return device
