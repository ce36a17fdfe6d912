"""The Python interface. An agent is a built-in name, `module:Class`, a class or an instance."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from beam_align.agents.base import Agent
from beam_align.experiments import training
from beam_align.experiments.boards.building import build_board
from beam_align.experiments.boards.config import BoardConfig, Entry
from beam_align.experiments.boards.ranking import Board
from beam_align.experiments.registry import agent_names
from beam_align.experiments.runs.loading import load_agent
from beam_align.experiments.runs.wandb_log import WandbLog
from beam_align.experiments.scoring.evaluation import score_and_store, try_budget
from beam_align.experiments.scoring.results import Result, load_result
from beam_env import ALIGN, InputError, Settings
from beam_env.fields import options_of

__all__ = ["Board", "Result", "agent_names", "evaluate", "leaderboard", "load_result", "make_agent", "train"]
Location = str | os.PathLike[str]


def _settings_and_options(keywords: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Divide the keywords into the environment's settings and the agent's options."""
    env = {name: value for name, value in keywords.items() if name in options_of(Settings)}
    return env, {name.replace("agent_seed", "seed"): value for name, value in keywords.items() if name not in env}


def make_agent(
    name: Any = None, checkpoint: Location | None = None, env_id: str | None = None, **keywords: Any
) -> Agent:
    """An agent with its shipped weights, or with those of a checkpoint. Make its environment with `**agent.probing`.

    Args:
        name: the agent; it may be left out with a checkpoint.
        checkpoint: a run folder. Its settings and options hold unless others are given.
        env_id: the environment; BeamAlign-v0 by default.
        keywords: the environment's settings, and the agent's options, such as `budget`.
    """
    loaded = load_agent(name, checkpoint, env_id, *_settings_and_options(keywords))
    if loaded.spec.privileged:
        raise InputError("the oracle reads the labels, so it is no agent: use env.unwrapped.beam_gains()")
    try_budget(loaded)
    agent: Agent = loaded.marked_agent()
    return agent


def evaluate(
    agent: Any = None,
    env_id: str | None = None,
    *,
    checkpoint: Location | None = None,
    episodes: int | None = None,
    seed: int = 0,
    validate: bool = False,
    batch_size: int | None = None,
    out: Location | None = None,
    overwrite: bool = False,
    wandb: str = "off",
    **keywords: Any,
) -> Result:
    """Score an agent on the test episodes, or on those that `split` names.

    Args:
        agent: the agent; it may be left out with a checkpoint.
        env_id: the environment; BeamAlign-v0 by default.
        checkpoint: a run folder. Its settings and options hold unless others are given.
        episodes: 4,096 by default; 512 in BeamAccess-v0; all held-out ones of a recording.
        seed: chooses the episodes. An agent's own option `seed` is `agent_seed`.
        validate: whether to score the validation episodes too, into `result.validation`.
        batch_size: episodes that are played at once; it changes no result.
        out: a folder to store the result in.
        overwrite: whether to replace the result that `out` holds.
        wandb: off, offline or auto.
        keywords: the environment's settings, the agent's options, and `budget`, which caps any agent's probes.
    """
    loaded = load_agent(agent, checkpoint, env_id, *_settings_and_options(keywords))
    folder = None if out is None else Path(out)
    with WandbLog(wandb, "evaluate", {"agent": loaded.name, "seed": seed}, folder) as log:
        log.result(result := score_and_store(loaded, episodes, seed, batch_size, validate, folder, overwrite))
    return result


def train(
    agent: Any,
    out: Location | None = None,
    *,
    env_id: str = ALIGN,
    episodes: int | None = None,
    seed: int = 0,
    init_from: Location | None = None,
    device: str | None = None,
    overwrite: bool = False,
    wandb: str = "off",
    **keywords: Any,
) -> Result:
    """Train an agent into a run folder, and score it. Called again after an interruption, it resumes.

    The result is that of the test episodes. It has `validation`, and `folder`, which is the checkpoint.

    Args:
        agent: the agent. An instance is trained in place.
        out: the run folder; a new one in runs/ by default.
        env_id: the environment.
        episodes: to score afterwards.
        seed: the training seed.
        init_from: a checkpoint to fine-tune, or "shipped".
        device: a torch device; a GPU if there is one.
        overwrite: whether to replace the run that `out` holds.
        wandb: off, offline or auto.
        keywords: the environment's settings, the agent's options, and those of its recipe, such as `steps`.
    """
    plan = training.Plan(
        agent, env_id, *_settings_and_options(keywords), seed, None if init_from is None else os.fspath(init_from)
    )
    folder = training.new_folder(plan) if out is None else Path(out)
    with WandbLog(wandb, "train", {"agent": plan.name, "seed": seed}, folder) as log:
        test, validation = training.train(plan, folder, episodes, device, overwrite, log.training)
        log.result(result := replace(test, validation=validation))
    return result


def leaderboard(
    agents: Mapping[str, Any] | Sequence[Any] | None = None,
    env_id: str = ALIGN,
    *,
    over: Mapping[str, Sequence[Any]] | None = None,
    runs: Sequence[Location] = (),
    episodes: int | None = None,
    seed: int = 0,
    budget: int | None = None,
    metric: str = "reward",
    wandb: str = "off",
    **settings: Any,
) -> Board:
    """Play agents on the same episodes, and rank them beside the oracle.

    Args:
        agents: a list, or a dictionary by the names to show; every built-in agent by default. Besides an agent, an
            entry may be a checkpoint's path, a `Result`, or a dictionary of `agent`, `checkpoint`, options and probing.
            On the board of BeamDesign-v0, `env_id` there marks your own agent of BeamAlign-v0.
        env_id: the environment.
        over: one setting, `budget` or an option of the agents, with its values. There is then one paired board for
            each value. A row without that option is the same on all of them.
        runs: run folders whose stored results join the board.
        episodes: 512 by default; all held-out ones of a recording.
        seed: chooses the episodes.
        budget: caps the probes of every slot after the first.
        metric: the one that the curves and the plots show. The reward ranks.
        wandb: off, offline or auto.
        settings: any of `Settings`.
    """
    if isinstance(agents, Mapping):
        entries = [_entry(label, agent) for label, agent in agents.items()]
    elif isinstance(agents, Sequence | None) and not isinstance(agents, str):
        entries = [_entry(None, agent) for agent in agents or ()]
    else:
        entries = [_entry(None, agents)]
    entries += [Entry(result=load_result(Path(run))) for run in runs]
    config = BoardConfig(entries, None if agents is None else [], env_id, settings, episodes, seed, budget)
    with WandbLog(wandb, "leaderboard", {"seed": seed}, None) as log:
        log.board(board := build_board(config, over, metric))
    return board


def _entry(label: str | None, agent: Any) -> Entry:
    if isinstance(agent, Result):
        return Entry(label=label, result=agent)
    if isinstance(agent, Mapping):
        rest = {name: value for name, value in agent.items() if name not in ("agent", "checkpoint", "env_id")}
        env, options = _settings_and_options(rest)
        return Entry(agent.get("agent"), agent.get("checkpoint"), env, options, label, env_id=agent.get("env_id"))
    names_a_path = isinstance(agent, str) and agent not in agent_names() and Path(agent).expanduser().exists()
    if names_a_path or isinstance(agent, os.PathLike):
        return Entry(checkpoint=agent, label=label)
    return Entry(agent, label=label)
