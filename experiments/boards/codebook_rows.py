"""Agents that choose among a codebook's beams, on the leaderboard of an id whose agents design their own."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from beam_align.experiments.registry import agent_names
from beam_align.experiments.runs.loaded_agent import loaded_agent_of
from beam_align.experiments.runs.loading import read_checkpoint
from beam_align.experiments.scoring.results import Result
from beam_env import InputError, Settings, codebook
from beam_env.capabilities import OF_DESIGN, TaskCapabilities
from beam_env.tasks.catalogue import task_for

OWN_SETTINGS = ("narrow_beams", "serve_codebook")  # in which such a row may differ from its board


def is_also_ranked(env_id: str, board_task: TaskCapabilities) -> bool:
    """Whether this id is not the board's own, but one whose agents it ranks too."""
    return board_task.also_ranks is not None and task_for(env_id).name == task_for(board_task.also_ranks).name


def made_for(agent: Any, checkpoint: Any, board_task: TaskCapabilities) -> tuple[str, dict[str, Any]]:
    """The id that an entry plays on a board and, if that is another one, the `narrow_beams` that it was made with."""
    env_id, settings = board_task.title, dict[str, Any]()
    if board_task.also_ranks is None:
        return env_id, settings
    if checkpoint is not None:
        facts = read_checkpoint(Path(checkpoint).expanduser()).facts
        env_id, settings = facts["env_id"], facts["settings"]
    elif made := loaded_agent_of(agent):
        env_id, settings = made.chosen.env_id, made.given
    elif isinstance(agent, str) and agent in agent_names(board_task.also_ranks) and agent not in agent_names(env_id):
        env_id = board_task.also_ranks
    if not is_also_ranked(env_id, board_task):
        return board_task.title, {}
    return board_task.also_ranks, {name: value for name, value in settings.items() if name == "narrow_beams"}


def codebook_settings(env: dict[str, Any], board: Settings) -> dict[str, Any]:
    """The board's settings `env`, as a codebook agent plays them."""
    return {name: value for name, value in env.items() if name not in OF_DESIGN} | {"probe_cost": board.probe_cost}


def check_constant_modulus(name: str, played: Settings) -> None:
    """Refuse a codebook agent whose beams an analogue array could not set."""
    for beams in (codebook.book(played), codebook.book(played, "narrow")):
        magnitudes = np.abs(beams.weights)
        if not (np.isclose(magnitudes, magnitudes.max(0)) | (magnitudes == 0)).all():
            raise InputError(f"cannot rank {name}: its beams are not of constant modulus")


def check_usual_beams(name: str, stored: dict[str, Any]) -> None:
    """Refuse a stored result with beams of its own: it does not say whether an analogue array could set them."""
    if (
        stored["probe_codebook"] not in ("wide", "narrow", "hierarchical")
        or stored.get("serve_codebook", "narrow") != "narrow"
    ):
        raise InputError(
            f"cannot rank {name}: its own beams may not be of constant modulus; give the agent, not its result"
        )


def ranked_like(result: Result, reference: Result) -> Result:
    """A codebook agent's result as the board of `reference` scores it. Any other result is returned as it is."""
    if not is_also_ranked(result.facts["env_id"], reference.task):
        return result
    board, own = reference.facts["settings"], result.facts["settings"]
    facts = result.facts | {"ranked_as": {"env_id": reference.facts["env_id"]}}
    facts["ranked_as"] |= {name: board[name] for name in (*OWN_SETTINGS, "constant_modulus")}
    if board["phase_bits"]:
        facts["unranked"] = "the phases of a codebook agent's served beams are not rounded"
    if board.get("sites") and any(own[name] != board[name] for name in OWN_SETTINGS):
        facts["unranked"] = "with sites, other narrow beams attach the users to other sectors"
    gain = result.gain
    if result.mrt_gain is None or reference.mrt_gain is None:
        facts.setdefault("outdated", "its result has no mrt_gain")
    elif any(own[name] != board[name] for name in OWN_SETTINGS) and gain.shape == reference.gain.shape:
        gain = result.mrt_gain * reference.gain / reference.mrt_gain  # over the best of the board's narrow beams
    return replace(result, facts=facts, gain=gain, rank=None)
