"""The one evaluator. Episode i of a seed is the same for every agent, so all comparisons are paired."""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from beam_align.agents.base import BuiltIn
from beam_align.agents.learner import Learner
from beam_align.agents.play import play
from beam_align.experiments import migrations
from beam_align.experiments.records import provenance
from beam_align.experiments.runs.loaded_agent import LoadedAgent
from beam_align.experiments.runs.run_folder import claim
from beam_align.experiments.scoring import held_out
from beam_align.experiments.scoring.own_cost import cost_of_own_agent
from beam_align.experiments.scoring.results import Result
from beam_align.experiments.scoring.training_range import IGNORED, USED
from beam_env import InputError, Settings
from beam_env.errors import check_whole
from beam_env.link import row_bytes
from beam_env.sources.base import ChosenEpisodes
from beam_env.vector import LinkVectorEnv, make_batch

BATCH_ROWS = 1_024
BATCH_BYTES = 128 * 2**20


def played_settings(loaded: LoadedAgent, split: str | None = None) -> Settings:
    """The settings to score with: the test split, unless `split` or the user names another."""
    settings = loaded.settings.replace(split=split or loaded.given.get("split", "test"))
    return settings if "split_seed" in loaded.given else migrations.with_old_split(settings, loaded.training_checksums)


def choose_episodes(loaded: LoadedAgent, settings: Settings, episodes: int | None, seed: int) -> ChosenEpisodes:
    """The episodes to play. Of a recording each is played at most once, and never if the agent was trained on it."""
    source = settings.source.load()(settings)
    excluded = None
    if loaded.training_checksums and settings.source.recording:
        excluded = held_out.trained_on(source, loaded.training_checksums)
    return source.choose(episodes, check_whole("seed", seed, 0), excluded)


def score(
    loaded: LoadedAgent,
    episodes: int | None = None,
    seed: int = 0,
    split: str | None = None,
    batch_size: int | None = None,
) -> Result:
    """Play an agent, and keep what it earned in every slot."""
    settings, agent = played_settings(loaded, split), loaded.agent
    numbers, units, trajectories = choose_episodes(loaded, settings, episodes, seed)
    has_mrt = settings.has_mrt_gain
    state_bytes = np.dtype(agent.state_fields()).itemsize if isinstance(agent, BuiltIn) else 0
    rows = max(1, min(BATCH_ROWS, BATCH_BYTES // (row_bytes(settings, has_mrt) + state_bytes)))
    rows = rows if batch_size is None else check_whole("batch_size", batch_size, 1)
    gain, snr_db, mrt_gain = np.full((3, len(numbers), settings.slots), np.nan, np.float32)
    probes, rank = np.zeros(gain.shape, np.int32), np.full(gain.shape, -1, np.int16)
    envs, shown = None, settings.replace(context=False) if loaded.ignores_context else settings
    if isinstance(agent, BuiltIn):
        agent.rewind()
    with tqdm(total=len(numbers), desc=loaded.name, unit=" episodes", leave=False, delay=1, disable=None) as bar:
        for start in range(0, len(numbers), rows):
            batch = slice(start, start + rows)
            if envs is None or envs.num_envs != len(numbers[batch]):
                envs = make_batch(shown, len(numbers[batch]), has_mrt)
            playing = agent.reading(envs.link.task.best_actions) if loaded.spec.privileged else agent
            _play_batch(envs, playing, seed, numbers[batch], gain[batch], probes[batch], rank[batch])
            snr_db[batch] = served_snr_db(envs.link.best_snr_db(), gain[batch])
            if has_mrt:
                mrt_gain[batch] = served_mrt_gain(envs.link.codebook_share(), gain[batch])
            check_budget(loaded.name, loaded.budget, settings, probes[batch])
            bar.update(envs.num_envs)
    cost: dict[str, int] = {}
    if isinstance(agent, Learner):
        cost = agent.cost()
    elif not loaded.spec.built_in:
        cost = cost_of_own_agent(agent, shown)
    facts = loaded.record(settings) | {
        "source": settings.source.name,
        "reading": settings.source.recording and settings.source.recording.summary(),
        "has_gains": settings.source.has_gains,
        "privileged": loaded.spec.privileged,
        "context_use": USED if loaded.uses_context else IGNORED if loaded.ignores_context else None,
        "cost": cost,
        "seed": int(seed),
        "episodes": len(numbers),
        "trajectories": trajectories,
        "training": loaded.training,
        **provenance(),
    }
    played = np.s_[:, : int((~np.isnan(gain)).any(0).sum())]
    snrs = snr_db[played] if settings.source.has_noise else None
    ranks = rank[played] if rank.max() >= 0 else None
    return Result(facts, gain[played], probes[played], snrs, ranks, units, mrt_gain[played] if has_mrt else None)


def served_snr_db(best_snr_db: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """The SNR of the served beam: that of the best one, less the loss."""
    return best_snr_db + 10 * np.log10(np.maximum(gain, 1e-30))


def served_mrt_gain(codebook_share: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """The served power over that of the best possible vector."""
    return np.minimum(codebook_share * gain, 1).astype(np.float32)


def _play_batch(
    envs: LinkVectorEnv,
    agent: Any,
    seed: int,
    numbers: np.ndarray,
    gain: np.ndarray,
    probes: np.ndarray,
    rank: np.ndarray,
) -> None:
    slot, link = np.zeros(len(numbers), np.int64), envs.link
    has_scores = callable(getattr(agent, "scores", None)) and not link.settings.task.designs_beams
    for step in play(envs, agent, seed, numbers, in_place=True):
        if not len(rows := np.flatnonzero(step.scored)):
            continue
        at = rows, slot[rows]
        gain[at], probes[at] = step.gain[rows], step.probes[rows]
        if has_scores and (scores := agent.scores(step.state)) is not None:
            labels = link.episodes.gains[rows, slot[rows] + link.settings.delay_slots]
            scores = _checked(scores, (len(slot), labels.shape[1]))[rows]
            rank[at] = np.where(step.gain[rows] >= 1, 0, _rank_of_best(scores, link.task.served()[rows], labels))
        slot[rows] += 1


def _checked(scores: Any, shape: tuple[int, int]) -> np.ndarray:
    scores = np.asarray(scores, float)
    if scores.shape != shape or np.isnan(scores).any():
        raise InputError(f"scores must give numbers of shape [batch, N] = {shape} and no NaN, not shape {scores.shape}")
    return scores


def _rank_of_best(scores: np.ndarray, served: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """How many beams the agent puts before a best one. The served beam comes first, and ties go by index."""
    beams = np.arange(scores.shape[1])
    best = np.where(labels >= 1, np.maximum(scores, -1e300), -np.inf).argmax(-1)[:, None]
    own = np.take_along_axis(scores, best, -1)
    before = (scores > own) | ((scores == own) & (beams < best)) | (beams == served[:, None])
    return before.sum(-1)


def check_budget(name: str, budget: int | None, settings: Settings, probes: np.ndarray) -> None:
    """Refuse probes [episodes, slots] that a budget does not allow."""
    if budget is None:
        return
    first = max(budget, settings.task.load().first_slot_allowance(settings))
    for used, allowed, where in ((probes[:, 1:], budget, "a slot"), (probes[:, :1], first, "the first slot")):
        if used.max(initial=0) > allowed:
            raise InputError(f"{name} took {used.max()} probes in {where}, where the budget allows {allowed}")


def try_budget(loaded: LoadedAgent) -> None:
    """Refuse a budget that a built-in agent without that option would break. One episode is enough to tell."""
    if loaded.budget and loaded.spec.built_in and "budget" not in loaded.options:
        score(replace(loaded, training_checksums={}), 1, split="train")


def evaluation_plan(loaded: LoadedAgent, episodes: int | None, seed: int) -> dict[str, Any]:
    """The record of an evaluation, which is checked here before it starts."""
    settings = played_settings(loaded)
    return loaded.record(settings) | {
        "seed": seed,
        "episodes": len(choose_episodes(loaded, settings, episodes, seed).numbers),
    }


def score_and_store(
    loaded: LoadedAgent,
    episodes: int | None,
    seed: int,
    batch_size: int | None,
    validate: bool,
    out: Path | None,
    overwrite: bool,
) -> Result:
    """Score an agent, on the validation episodes too if asked, and store the result if there is a folder."""
    with claim(out, evaluation_plan(loaded, episodes, seed), overwrite, keeps_weights=False) if out else nullcontext():
        validation = score(loaded, episodes, seed, "validation", batch_size) if validate else None
        result = replace(score(loaded, episodes, seed, None, batch_size), validation=validation, folder=out)
        if out and validation:
            validation.save(out, "validation")
        if out:
            result.save(out)
    return result
