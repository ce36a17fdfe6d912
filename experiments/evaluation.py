"""The one evaluator. Episode i of a seed is the same for every agent, so all comparisons are paired."""

import json
import zlib

import numpy as np
from tqdm import tqdm

from beam_align.agents.play import play
from beam_align.baselines.oracle import Oracle
from beam_align.experiments.registry import Entrant
from beam_align.experiments.results import Result, provenance
from beam_env import ACCESS, ALIGN, InputError, Settings
from beam_env.link import row_bytes
from beam_env.traces import RecordedSource
from beam_env.vector import make_batch

DEFAULT_EPISODES = {ALIGN: 4_096, ACCESS: 512}
MOST_SLOTS = 200_000_000
BATCH_ROWS = 1_024
BATCH_BYTES = 128 * 2**20


def evaluate(
    entrant: Entrant,
    episodes: int | None = None,
    seed: int = 0,
    split: str | None = None,
    batch_size: int | None = None,
) -> Result:
    """Score an agent on the test split, or on the one that `split` or its settings name.

    Recorded trajectories are each scored at most once, and never if the agent was trained on them.
    """
    settings = entrant.settings.replace(split=split or entrant.settings.keywords().get("split", "test"))
    numbers, trajectories = choose_episodes(entrant, settings, episodes, seed)
    batch_size = batch_size or max(1, min(BATCH_ROWS, BATCH_BYTES // row_bytes(settings)))
    gain = np.full((len(numbers), settings.slots), np.nan, np.float32)
    probes = np.zeros(gain.shape, np.int32)
    envs = None
    with tqdm(total=len(numbers), desc=entrant.name, unit=" episodes", leave=False, delay=1, disable=None) as bar:
        for start in range(0, len(numbers), batch_size):
            batch = numbers[start : start + batch_size]
            if envs is None or envs.num_envs != len(batch):
                envs = make_batch(settings, len(batch))
            player = entrant.agent.reading(envs.beam_gains) if isinstance(entrant.agent, Oracle) else entrant.agent
            slot = np.zeros(len(batch), np.int64)
            for step in play(envs, player, seed, batch):
                rows = np.flatnonzero(step.scored)
                gain[start + rows, slot[rows]], probes[start + rows, slot[rows]] = step.gain[rows], step.probes[rows]
                slot[rows] += 1
            _check_budget(entrant, probes[start : start + batch_size])
            bar.update(len(batch))
    facts = {
        "agent": entrant.name,
        "options": entrant.options,
        "env_id": settings.env_id,
        "source": settings.source,
        "settings": settings.in_force(),
        "seed": seed,
        "episodes": len(numbers),
        "trajectories": trajectories,
        "training": entrant.training,
        **provenance(),
    }
    longest = int((~np.isnan(gain)).any(0).sum())
    return Result(json.loads(json.dumps(facts)), gain[:, :longest], probes[:, :longest])


def choose_episodes(
    entrant: Entrant, settings: Settings, episodes: int | None, seed: int
) -> tuple[np.ndarray, str | None]:
    """The numbers of the episodes to play and, for a recording, a checksum of which trajectories they are."""
    if not 0 <= seed < 2**63:
        raise InputError(f"seed must be from 0 to 2**63 - 1, not {seed}")
    if episodes is not None and episodes < 1:
        raise InputError(f"episodes must be at least 1, not {episodes}")
    if not settings.traces:
        episodes = episodes or DEFAULT_EPISODES[settings.env_id]
        if episodes * settings.slots > MOST_SLOTS:
            raise InputError(
                f"{episodes:,} episodes of {settings.slots:,} slots are past the limit of {MOST_SLOTS:,} slots"
            )
        return np.arange(episodes), None
    prints = RecordedSource(settings).fingerprints(seed)
    numbers = np.flatnonzero(~np.isin(prints, entrant.seen))[:episodes]
    if not len(numbers):
        raise InputError(
            f"{entrant.name} was trained on every trajectory in the {settings.split} split of {settings.traces}"
        )
    return numbers, f"{zlib.crc32(prints[numbers].tobytes()):08x}"


def _check_budget(entrant: Entrant, probes: np.ndarray) -> None:
    if entrant.budget is None:
        return
    settings = entrant.settings
    sweep = settings.wide_beams if settings.has_array and settings.env_id == ALIGN else settings.probe_beams
    for used, allowed, where in (
        (probes[:, 1:].max(initial=0), entrant.budget, "a slot"),
        (probes[:, 0].max(), max(entrant.budget, sweep), "the first slot"),
    ):
        if used > allowed:
            raise InputError(f"{entrant.name} took {used} probes in {where}, where the budget allows {allowed}")
