"""Which rows a leaderboard has: the built-in agents, the user's agents and checkpoints, and stored results."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from beam_align.agents.checkpoint import SHIPPED
from beam_align.experiments import recorded
from beam_align.experiments.evaluation import score
from beam_align.experiments.loading import load_player
from beam_align.experiments.metrics import metric_named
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

    def at(self, name: str | None, value: Any) -> Contest:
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
    """Play every entry at every point. Whatever cannot play a point is left out of it, aloud.

    An agent that the user named, and that can play no point, is an error.
    """
    metric_named(metric)
    name, values = _axis(contest, over)
    points = [contest.at(name, value) for value in values]
    settings = [point.settings() for point in points]
    for wrong in set(contest.only or ()) - set(agent_names(contest.env_id)):
        raise unknown("agent", wrong, agent_names(contest.env_id))
    asked = [entry for entry in contest.entries if entry.agent != ORACLE]
    taken = [ORACLE, *(entry.agent for entry in asked if isinstance(entry.agent, str) and not entry.checkpoint)]
    names = [
        one for one in agent_names(contest.env_id) if one not in taken and (contest.only is None or one in contest.only)
    ]
    rows = [[Row([point.play(Entry(ORACLE))], ORACLE)] for point in points]
    # What the user asked for comes first, so that a mistake in it is reported at once.
    entries, left_out, untrained = [*asked, *_built_in(names, settings[0])], list[str](), []
    with tqdm(total=len(entries) * len(points), desc="leaderboard", leave=False, delay=1, disable=None) as bar:
        for entry in entries:
            errors = []
            for point, value, played in zip(points, values, rows, strict=True):
                try:
                    _add(played, entry, point)
                except InputError as error:
                    errors.append(f"at {name}={value}, {error}" if name else str(error))
                bar.update()
            if len(errors) < len(points):
                left_out += errors
            elif entry in asked or (contest.only and not entry.label):
                raise InputError(errors[0])
            elif spec_of(entry.agent, contest.env_id).plays_at_once:
                left_out.append(errors[0])
            else:
                untrained.append(entry.agent)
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


def _built_in(names: list[str], settings: Settings) -> Iterator[Entry]:
    """Each of these agents, and again on the wide track if it has weights for that."""
    s = settings
    chooses = s.source.has_channels and not (s.fixed_probes or s.source.planar or s.is_changed("probe_codebook"))
    for name in names:
        yield Entry(name)
        if (
            chooses
            and "wide" in s.task.answers.get("probe_codebook", ["wide"])
            and (SHIPPED / f"{name}-wide.safetensors").exists()
        ):
            yield Entry(name, env={"probe_codebook": "wide"}, label=f"{name} (wide)")


def _label(entry: Entry, result: Result) -> str:
    place = entry.checkpoint or (result.folder if entry.result else None)
    return entry.label or result.facts["agent"] + (f" ({Path(place).resolve().name})" if place else "")


def _add(rows: list[Row], entry: Entry, contest: Contest) -> None:
    """Add an entry's row; or, for a run that differs from another only in its seed, add it to that one's row."""
    reference = rows[0].results[0]
    by_name = isinstance(entry.agent, str) and not (entry.checkpoint or entry.env or entry.options)
    if by_name and (stored := _recorded(entry.agent, reference, contest.budget)):
        rows.append(Row(stored, entry.label or entry.agent, recorded=True))
        return
    result = contest.play(entry).first(len(reference.gain))
    label = _label(entry, result)
    if cause := incomparable(reference, result):
        raise InputError(f"cannot rank {label} on this leaderboard: {cause}")
    pools = entry.label is None and bool(result.facts["training"] and (entry.result or entry.checkpoint))
    for row in (
        row for row in rows if pools and row.pools and method_of(row.results[0].facts) == method_of(result.facts)
    ):
        seeds = {other.facts["training"]["seed"]: other for other in row.results}
        if (twin := seeds.get(result.facts["training"]["seed"])) is None:
            row.results.append(result)
        if twin is None or (twin.folder and result.folder and twin.folder.samefile(result.folder)):
            return
    labels = (f"{label} #{count}" if count > 1 else label for count in itertools.count(1))
    rows.append(Row([result], next(one for one in labels if one not in {row.label for row in rows}), pools=pools))


def _like_budget(result: Result, budget: int) -> bool:
    """Whether the agent would have played as it did, had it been given this budget."""
    return result.facts["options"].get("budget", budget) == budget and result.probes[:, 1:].max(initial=0) <= budget


def _recorded(agent: str, reference: Result, budget: int | None) -> list[Result]:
    """An agent's recorded results, one for each seed, if they are for this board. A budget must be taken in full."""
    results = recorded.row(agent, len(reference.gain), lambda result: not incomparable(reference, result))
    takes = [result.probes[:, 1:] for result in results]
    return results if budget is None or all(probes.size and (probes == budget).all() for probes in takes) else []
