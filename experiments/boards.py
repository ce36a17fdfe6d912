"""Which rows a leaderboard has: the built-in agents, the user's agents and checkpoints, and stored results."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from beam_align.agents.checkpoint import SHIPPED
from beam_align.experiments import recorded
from beam_align.experiments.evaluation import score
from beam_align.experiments.metrics import metric_named
from beam_align.experiments.players import load_player
from beam_align.experiments.ranking import Board, Ranking, Row, incomparable
from beam_align.experiments.records import method_of
from beam_align.experiments.registry import ORACLE, agent_names, spec_of
from beam_align.experiments.results import Result
from beam_env import ALIGN, InputError, Settings, make_settings
from beam_env.errors import unknown
from beam_env.own_beams import OwnBeams
from beam_env.settings import PROBING

DEFAULT_EPISODES = 512
MOST_POINTS = 100


@dataclass(frozen=True, eq=False)
class Entry:
    """One wish for a row: an agent or a checkpoint to play, or a stored result."""

    agent: Any = None
    checkpoint: str | os.PathLike[str] | None = None
    env: dict[str, Any] = field(default_factory=dict)  # its probing
    options: dict[str, Any] = field(default_factory=dict)
    label: str | None = None
    result: Result | None = None
    optional: bool = False  # whether it is left out, and not an error, if it can never play


@dataclass(frozen=True)
class Contest:
    """What a leaderboard is asked to show."""

    entries: Sequence[Entry] = ()
    only: Sequence[str] | None = None  # the built-in agents to show; None for all
    env_id: str = ALIGN
    env: dict[str, Any] = field(default_factory=dict)
    episodes: int | None = None
    seed: int = 0
    budget: int | None = None

    def at(self, name: str | None, value: Any) -> "Contest":
        """The contest at one value of a setting or of the budget."""
        if name == "budget":
            return replace(self, budget=value)
        return replace(self, env=self.env | {name: value}) if name else self

    def settings(self) -> Settings:
        """Those that all rows share."""
        settings = make_settings(self.env_id, **self.env)
        shared = settings.fixed_probes or isinstance(settings.probe_codebook, OwnBeams)
        for name in (name for name in PROBING if self.env.get(name) is not None and not shared):
            raise InputError(
                f"{name} does not apply to the leaderboard: each agent chooses its own, unless fixed_probes"
            )
        return settings

    def play(self, entry: Entry) -> Result:
        """The result of one entry, unless it cannot stand on this board."""
        if entry.result is not None:
            if self.budget and not _like_budget(entry.result, self.budget):
                raise InputError(f"cannot rank {_label(entry, entry.result)}: it was played with another budget")
            return entry.result
        options = entry.options | ({} if self.budget is None else {"budget": self.budget})
        player = load_player(entry.agent, entry.checkpoint, self.env_id, self.env | entry.env, options, inherit=False)
        episodes = DEFAULT_EPISODES if self.episodes is None and not player.chosen.traces else self.episodes
        return score(player, episodes, self.seed)

    def inputs(self, over: Mapping[str, Sequence[Any]] | None = None) -> list[Path]:
        """The user's files that it reads."""
        values = [*self.env.values(), *(value for values in (over or {}).values() for value in values)]
        values += [value for entry in self.entries for value in (*entry.env.values(), *entry.options.values())]
        paths = [Path(value).expanduser() for value in values if isinstance(value, str | os.PathLike)]
        files = [
            Path(entry.checkpoint) for entry in self.entries if entry.checkpoint and Path(entry.checkpoint).is_file()
        ]
        return [path.resolve() for path in (*paths, *files) if path.exists()]


def build_board(contest: Contest, over: Mapping[str, Sequence[Any]] | None = None, metric: str = "reward") -> Board:
    """Play every entry at every point. One that can play only at some points is left out of the others, aloud."""
    metric_named(metric)
    name, values = _axis(contest, over)
    points = [contest.at(name, value) for value in values]
    names = agent_names(contest.env_id)
    for wrong in set(contest.only or ()) - set(names):
        raise unknown("agent", wrong, names)
    settings = [point.settings() for point in points]
    asked = [entry.agent for entry in contest.entries if isinstance(entry.agent, str) and not entry.checkpoint]
    names = [one for one in names if (contest.only is None or one in contest.only) and one not in (ORACLE, *asked)]
    # What the user asked for comes first, so that a mistake in it is reported at once.
    entries = [*(entry for entry in contest.entries if entry.agent != ORACLE), *_built_in(names, contest, settings[0])]
    references = [point.play(Entry(ORACLE)) for point in points]
    rows = [[Row([reference], ORACLE)] for reference in references]
    left_out: list[str] = []
    with tqdm(total=len(entries) * len(points), desc="leaderboard", leave=False, delay=1, disable=None) as bar:
        for entry in entries:
            errors = []
            for point, value, reference, played in zip(points, values, references, rows, strict=True):
                try:
                    _add(played, entry, point.play(entry).first(len(reference.gain)))
                except InputError as error:
                    errors.append(f"at {name}={value}, {error}" if name else str(error))
                bar.update()
            if len(errors) == len(points) and not entry.optional:
                raise InputError(errors[0])
            left_out += errors[:1] if len(errors) == len(points) else errors
    for point, played in zip(points, rows, strict=True):
        played += _recorded(set(names) - {row.results[0].facts["agent"] for row in played}, played[0].results[0], point)
    shown = {row.results[0].facts["agent"] for played in rows for row in played}
    untrained = [one for one in names if one not in shown and not spec_of(one, contest.env_id).plays_at_once]
    if untrained and contest.only:
        raise InputError(
            f"{untrained[0]} has no weights and no recorded result for this board; train it, and give its checkpoint"
        )
    if untrained:
        left_out.append(f"{', '.join(untrained)}: no weights ship, and no result is recorded for this board")
    rankings = [(value, Ranking(played)) for value, played in zip(values, rows, strict=True)]
    return Board(rankings, name, metric, contest.budget, left_out, contest.inputs(over))


def _axis(contest: Contest, over: Mapping[str, Sequence[Any]] | None) -> tuple[str | None, list[Any]]:
    if over is None:
        return None, [None]
    if not isinstance(over, Mapping) or len(over) != 1:
        raise InputError("over takes one setting, or budget, with its values, as in {'tx_power_dbm': [5, 15, 25]}")
    ((key, given),) = over.items()
    name, values = (
        key.removeprefix("env."),
        [given] if isinstance(given, str) or not hasattr(given, "__len__") else list(given),
    )
    if not 0 < len(values) <= MOST_POINTS or len(set(map(repr, values))) < len(values):
        raise InputError(f"over needs 1 to {MOST_POINTS} different values of {name}")
    if (contest.budget if name == "budget" else contest.env.get(name)) is not None:
        raise InputError(f"{name} is given twice: by itself, and in over")
    return name, values


def _built_in(names: list[str], contest: Contest, settings: Settings) -> Iterator[Entry]:
    """Each built-in agent that can play without being trained, on each track that it has weights for."""
    chooses = settings.source.has_channels and not settings.fixed_probes and "probe_codebook" not in contest.env
    for name in names:
        if spec_of(name, settings.env_id).plays_at_once:
            has_record = name in recorded.agents(settings.env_id)
            yield Entry(name, optional=contest.only is None or has_record)
        wide = settings.task.answers.get("probe_codebook", ["wide"])
        if (
            chooses
            and "wide" in wide
            and not settings.source.planar
            and (SHIPPED / f"{name}-wide.safetensors").exists()
        ):
            yield Entry(name, env={"probe_codebook": "wide"}, label=f"{name} (wide)", optional=True)


def _label(entry: Entry, result: Result) -> str:
    place = entry.checkpoint or (result.folder if entry.result else None)
    return entry.label or result.facts["agent"] + (f" ({Path(place).resolve().name})" if place else "")


def _add(rows: list[Row], entry: Entry, result: Result) -> None:
    """Add a row, or a seed to the row of runs that differ from this one in nothing else."""
    label = _label(entry, result)
    if cause := incomparable(rows[0].results[0], result):
        raise InputError(f"cannot rank {label} on this leaderboard: {cause}")
    for row in rows if entry.label is None and result.facts["training"] and (entry.result or entry.checkpoint) else ():
        seeds = [(other.facts["training"] or {}).get("seed") for other in row.results]
        if row.label.startswith(f"{result.facts['agent']} (") and method_of(row.results[0].facts) == method_of(
            result.facts
        ):
            if result.folder and result.folder.resolve() in [
                other.folder and other.folder.resolve() for other in row.results
            ]:
                return
            if result.facts["training"]["seed"] not in seeds and not row.label.endswith(" (wide)"):
                row.results.append(result)
                return
    taken = {row.label for row in rows}
    rows.append(
        Row(
            [result],
            next(one for n in range(len(rows) + 1) if (one := f"{label} #{n + 1}" if n else label) not in taken),
        )
    )


def _like_budget(result: Result, budget: int) -> bool:
    """Whether the agent would have played as it did, had it been given this budget."""
    return result.facts["options"].get("budget", budget) == budget and result.probes[:, 1:].max(initial=0) <= budget


def _recorded(names: set[str], reference: Result, contest: Contest) -> list[Row]:
    """The recorded rows of these agents that are for this board. Under a budget, they are those that take just that."""
    rows = []
    for name, results in recorded.board_rows(
        names, reference, lambda result: not incomparable(reference, result)
    ).items():
        if contest.budget is None or all((result.probes[:, 1:] == contest.budget).all() for result in results):
            rows.append(Row(results, name, recorded=True))
    return rows
