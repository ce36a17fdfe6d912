"""The leaderboard: which rows it has, and how they are ranked."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from beam_align.agents.learner import Learner
from beam_align.experiments.evaluation import evaluate
from beam_align.experiments.intervals import Bootstrap, Interval
from beam_align.experiments.registry import ORACLE, agent_class, agent_names, enter, has_shipped_weights, settings_for
from beam_align.experiments.results import Result, load_result, recorded_defaults
from beam_env import ALIGN, InputError, Settings
from beam_env.errors import unknown
from beam_env.settings import PROBING

DEFAULT_EPISODES = 512
TRACKS = ("open", "wide")


class Row(NamedTuple):
    """One agent: its result, or one for each of its training seeds."""

    results: list[Result]
    remark: str = ""  # a user's run folder, or the track of an agent that plays both
    recorded: bool = False

    @property
    def agent(self) -> str:
        """The agent's name."""
        return str(self.results[0].facts["agent"])

    @property
    def label(self) -> str:
        """The name, with what tells it from other rows of the same agent."""
        return f"{self.agent} ({self.remark})" if self.remark else self.agent

    def summary(self) -> dict[str, Any]:
        """The figures, averaged over the training seeds."""
        summaries = [result.summary() for result in self.results]
        return {
            name: None if value is None else np.mean([summary[name] for summary in summaries], 0).tolist()
            for name, value in summaries[0].items()
        }


class Standing(NamedTuple):
    """A row's place in its track."""

    row: Row
    rank: int | None  # None for the oracle
    tied: bool
    reward: Interval
    behind: Interval  # the paired difference from the track's leader


@dataclass(frozen=True)
class Board:
    """The standings, track by track and best first, and the scenario that they share."""

    standings: list[Standing]
    scenario: dict[str, Any]

    def records(self) -> list[dict[str, Any]]:
        """One flat dictionary of numbers and text for each row."""
        return [{k: v for k, v in row.items() if not isinstance(v, list | dict)} for row in self._rows]

    def as_json(self) -> dict[str, Any]:
        """All that the tables show, and more."""
        return {"scenario": self.scenario, "rows": self._rows}

    @cached_property
    def _rows(self) -> list[dict[str, Any]]:
        rows = []
        for row, place, tied, reward, behind in self.standings:
            facts = row.results[0].facts
            bounds = {"reward_low": reward.low, "reward_high": reward.high, "behind": behind.mean}
            bounds |= {"behind_low": behind.low, "behind_high": behind.high}
            rows.append(
                {"agent": row.agent, "label": row.label, "track": row.results[0].track, "rank": place, "tied": tied}
                | row.summary()
                | {name: value if np.isfinite(value) else None for name, value in bounds.items()}
                | {"privileged": place is None, "recorded": row.recorded, "seeds": len(row.results)}
                | {"command": (facts["training"] or {}).get("command"), "commit": facts["commit"]}
                | {"options": facts["options"], "probing": {k: facts["settings"].get(k) for k in PROBING}}
            )
        return rows


def differences(first: Result, second: Result) -> str:
    """How the scenarios of two results differ; empty if they can be compared."""
    one, other = first.scenario(), second.scenario()
    names = [name for name in ("env_id", *one, *other) if one.get(name) != other.get(name)]
    names = [name for name in dict.fromkeys(names) if name in one and name in other] or names
    return ", ".join(f"{name} is {other.get(name)}, not {one.get(name)}" for name in names[:4])


def rank(rows: Sequence[Row]) -> Board:
    """Rank each track by reward. A row that the data cannot tell from the first of a group ties with that group."""
    if not rows:
        raise InputError("the leaderboard has no rows")
    reference = rows[0].results[0]
    for row in rows:
        for result in row.results:
            if difference := differences(reference, result):
                raise InputError(f"cannot rank {row.label} with {rows[0].label}: its {difference}")
    bootstrap, standings = Bootstrap(len(reference.gain)), []
    draws = [bootstrap([result.per_slot("reward") for result in row.results]) for row in rows]
    order = sorted(range(len(rows)), key=lambda index: -draws[index].mean)
    for index in (index for index in order if rows[index].agent == ORACLE):
        standings.append(Standing(rows[index], None, False, draws[index].interval(), Interval(np.nan, np.nan, np.nan)))
    for track in TRACKS:
        members = [index for index in order if rows[index].results[0].track == track and rows[index].agent != ORACLE]
        ranks: list[int] = []
        for place, index in enumerate(members, 1):
            ties = ranks and not (draws[index] - draws[members[ranks[-1] - 1]]).interval().excludes_zero
            ranks.append(ranks[-1] if ties else place)
        for index, place in zip(members, ranks, strict=True):
            behind = (draws[index] - draws[members[0]]).interval()
            standings.append(Standing(rows[index], place, ranks.count(place) > 1, draws[index].interval(), behind))
    return Board(standings, reference.scenario())


def gather(
    env_id: str | None = None,
    env: dict[str, Any] | None = None,
    episodes: int | None = None,
    seed: int = 0,
    budget: int | None = None,
    only: Sequence[str] | None = None,
    extra: Sequence[str] = (),
    runs: Sequence[str] = (),
) -> list[Row]:
    """Play the built-in agents and the `extra` ones, and add the recorded results and the users' run folders."""
    env, options = env or {}, {"budget": budget} if budget else {}
    settings = settings_for(env_id, env)
    for name in settings.given.intersection(PROBING):
        raise InputError(f"{name} does not apply to the leaderboard: each agent chooses its own")
    names = agent_names(settings.env_id)
    for name in set(only or ()) - set(names):
        raise unknown("agent", name, names)
    names = [name for name in names if only is None or name in only]
    episodes = episodes or (None if settings.traces else DEFAULT_EPISODES)
    oracle = enter(ORACLE, None, env_id, env, {})
    reference = evaluate(oracle, episodes, seed)

    # What the user asked for comes first, so that a mistake in it is reported at once.
    theirs = _run_rows(runs, reference, budget)
    entrants = [enter(name, None, env_id, env, options) for name in extra if name not in names]
    rows = [Row([reference])] + [Row([evaluate(entrant, episodes, seed)]) for entrant in entrants]
    for name, remark, changes in _built_in(names, settings):
        try:
            rows.append(Row([evaluate(enter(name, None, env_id, env | changes, options), episodes, seed)], remark))
        except InputError as error:
            if name in extra or (only and not remark):
                raise
            print(f"left out: {error}", file=sys.stderr)
    played = {row.agent for row in rows}
    recorded = [result for result in recorded_defaults() if result.facts["agent"] in set(names) - played]
    comparable = [result.first(len(reference.gain)) for result in recorded if _within(result, budget)]
    comparable = [result for result in comparable if not differences(reference, result)]
    if len(comparable) < len(recorded) and settings.env_id == ALIGN:
        print("left out: the recorded results that are for another scenario, seed or budget", file=sys.stderr)
    return rows + [Row(group, recorded=True) for group in _by_method(comparable).values()] + theirs


def _built_in(names: list[str], settings: Settings) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """The name, a remark and further settings of each built-in agent that can play without being trained."""
    both_tracks = settings.env_id == ALIGN and settings.source in ("simulator", "rays")
    for name in names:
        if name != ORACLE and (
            has_shipped_weights(name) or not issubclass(agent_class(name, settings.env_id), Learner)
        ):
            yield name, "", {}
        if both_tracks and has_shipped_weights(f"{name}-wide"):
            yield name, "wide", {"probe_codebook": "wide"}


def _within(result: Result, budget: int | None) -> bool:
    return budget is None or result.probes[:, 1:].max(initial=0) <= budget


def _method(result: Result) -> str:
    """What results share if they differ in nothing but the training seed."""
    facts, training = result.facts, result.facts["training"] or {}
    shared = [facts["agent"], facts["options"], facts["settings"], training.get("recipe"), training.get("settings")]
    return json.dumps([*shared, bool(training.get("init_from"))], sort_keys=True)


def _by_method(results: list[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(_method(result), []).append(result)
    return groups


def _run_rows(folders: Sequence[str], reference: Result, budget: int | None) -> list[Row]:
    """A row for each run folder. Runs that differ only in their training seeds make one row."""
    rows: dict[str, Row] = {}
    for folder in dict.fromkeys(Path(folder).resolve() for folder in folders):
        result = load_result(folder).first(len(reference.gain))
        if difference := differences(reference, result):
            raise InputError(f"cannot rank {folder} on this leaderboard: its {difference}")
        if not _within(result, budget):
            raise InputError(f"cannot rank {folder} on this leaderboard: it takes more probes than the budget")
        key = _method(result)
        if key in rows and _training_seed(result) in map(_training_seed, rows[key].results):
            key = str(folder)
        rows.setdefault(key, Row([], folder.name)).results.append(result)
    return list(rows.values())


def _training_seed(result: Result) -> int | None:
    return (result.facts["training"] or {}).get("seed")
