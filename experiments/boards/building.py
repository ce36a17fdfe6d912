"""Which rows a leaderboard has: the built-in agents, the user's agents and checkpoints, and stored results."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from beam_align.agents.checkpoint import SHIPPED
from beam_align.experiments.boards import recorded
from beam_align.experiments.boards.ranking import Board, Ranking, Row, incomparable
from beam_align.experiments.records import method_of
from beam_align.experiments.registry import ORACLE, agent_names, spec_of
from beam_align.experiments.report.sheet import distinct_label
from beam_align.experiments.runs.loaded_agent import BUDGET, is_instance, maker_of
from beam_align.experiments.runs.loading import load_agent, read_checkpoint
from beam_align.experiments.scoring.evaluation import check_budget, score
from beam_align.experiments.scoring.metrics import metric_named
from beam_align.experiments.scoring.results import Result
from beam_env import ALIGN, InputError, Settings, make_settings
from beam_env.errors import unknown
from beam_env.fields import checked
from beam_env.own_beams import OwnBeams
from beam_env.settings import PROBING, read_keywords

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
class BoardConfig:
    """What a leaderboard is asked to show."""

    entries: Sequence[Entry] = ()
    only: Sequence[str] | None = None  # the built-in agents to show; None for all
    env_id: str = ALIGN
    env: dict[str, Any] = field(default_factory=dict)
    episodes: int | None = None
    seed: int = 0
    budget: int | None = None

    def at(self, name: str | None, value: Any) -> BoardConfig:
        """The config at one value of a setting or of the budget."""
        if name == "budget":
            return replace(self, budget=value)
        return replace(self, env=self.env | {name: value}) if name else self

    @property
    def num_first_probes(self) -> int | None:
        """How many first probes every agent must take, each from its own codebook."""
        return read_keywords(self.env).get("num_first_probes")

    def settings(self) -> Settings:
        """Those that all rows share."""
        env = self.env
        if not read_keywords(env).get("fixed_probes"):
            env = env | {"num_first_probes": None}
        settings = make_settings(self.env_id, **env)
        shared = settings.fixed_probes or isinstance(settings.probe_codebook, OwnBeams)
        for name in PROBING:
            if env.get(name) is not None and not shared:
                raise InputError(
                    f"{name} does not apply to the leaderboard: each agent chooses its own, unless fixed_probes"
                )
        return settings

    def reference(self) -> Result:
        """The oracle's result. It measures nothing, unless the probes are fixed."""
        free = {} if self.settings().fixed_probes else {"num_first_probes": None}
        return self.play(Entry(ORACLE, env=free))

    def play(self, entry: Entry) -> Result:
        """The result of one entry, unless it cannot stand on this board."""
        if entry.result is not None:
            self.check_stored(entry.result, _label(entry, entry.result))
            return entry.result
        options = dict(entry.options)
        made = maker_of(entry.agent)
        own_budget = checked(BUDGET, options.get("budget", made and made.budget))
        if self.budget is not None:
            options["budget"] = min(checked(BUDGET, self.budget), own_budget or self.budget)
        loaded = load_agent(entry.agent, entry.checkpoint, self.env_id, self.env | entry.env, options, inherit=False)
        episodes = DEFAULT_EPISODES if self.episodes is None and not loaded.chosen.traces else self.episodes
        return score(loaded, episodes, self.seed)

    def check_stored(self, result: Result, label: str) -> None:
        """Refuse a result that the agent would not have given under this board's budget."""
        if self.budget is None:
            return
        if result.facts["options"].get("budget", self.budget) != self.budget:
            raise InputError(f"cannot rank {label}: it was played with another budget")
        check_budget(
            f"cannot rank {label}: with another budget, it",
            self.budget,
            self.settings(),
            result.probes,
        )

    def inputs(self, over: Mapping[str, Sequence[Any]] | None = None) -> list[Path]:
        """The user's files that it reads."""
        values = [*self.env.values(), *(value for values in (over or {}).values() for value in values)]
        values += [value for entry in self.entries for value in (*entry.env.values(), *entry.options.values())]
        paths = [Path(value).expanduser() for value in values if isinstance(value, str | os.PathLike)]
        files = [
            Path(entry.checkpoint) for entry in self.entries if entry.checkpoint and Path(entry.checkpoint).is_file()
        ]
        return [path.resolve() for path in (*paths, *files) if path.exists()]


class _Curve(NamedTuple):
    """An entry's row at each point of a board, or None where it could not play. It has one label at all of them."""

    label: str
    rows: list[Row | None]
    pools: bool = False  # whether further seeds of the same training join it


def build_board(config: BoardConfig, over: Mapping[str, Sequence[Any]] | None = None, metric: str = "reward") -> Board:
    """Play every entry at every point. Whatever cannot play a point is left out of it, aloud.

    An agent that the user named, and that can play no point, is an error.
    """
    metric_named(metric)
    name, values = _axis(config, over)
    points = [config.at(name, value) for value in values]
    settings = [point.settings() for point in points]
    if name == "budget" and points[0].at("budget", None).reference().gain.shape[1] == 1:
        raise InputError("a budget caps the slots after the first, and these have only one; vary num_first_probes")
    for wrong in set(config.only or ()) - set(agent_names(config.env_id)):
        raise unknown("agent", wrong, agent_names(config.env_id))
    asked = [entry for entry in _with_classes(config) if entry.agent != ORACLE]
    taken = [ORACLE, *(entry.agent for entry in asked if isinstance(entry.agent, str) and not entry.checkpoint)]
    names = [
        one for one in agent_names(config.env_id) if one not in taken and (config.only is None or one in config.only)
    ]
    references = [point.reference() for point in points]
    curves = [_Curve(ORACLE, [Row([reference], ORACLE) for reference in references])]
    # What the user asked for comes first, so that a mistake in it is reported at once.
    entries, left_out, untrained = [*asked, *_built_in(names, settings[0])], list[str](), []
    with tqdm(total=len(entries) * len(points), desc="leaderboard", leave=False, delay=1, disable=None) as bar:
        for entry in entries:
            rows: list[Row | None] = []
            errors = []
            for point, value, reference in zip(points, values, references, strict=True):
                try:
                    rows.append(_row(entry, point, reference))
                except InputError as error:
                    rows.append(None)
                    errors.append(f"at {name}={value}, {error}" if name else str(error))
                bar.update()
            if len(errors) < len(points):
                _add(curves, entry, rows)
                left_out += errors
            elif entry in asked or (config.only and not entry.label):
                raise InputError(errors[0])
            elif spec_of(entry.agent, config.env_id).plays_at_once:
                left_out.append(errors[0])
            else:
                untrained.append(entry.agent)
    if untrained:
        left_out.append(f"{', '.join(untrained)}: no weights ship, and no result is recorded for this board")
    rankings = []
    for number, value in enumerate(values):
        played = [row._replace(label=curve.label) for curve in curves if (row := curve.rows[number])]
        rankings.append((value, Ranking(played)))
    return Board(rankings, name, metric, config.budget, left_out, config.inputs(over), config.num_first_probes)


def _with_classes(config: BoardConfig) -> list[Entry]:
    """The entries. A user's class that needs weights is no row, but says which code plays its checkpoints."""
    entries = list(config.entries)
    for named in config.entries:
        if named.agent is None or named.checkpoint or is_instance(named.agent):
            continue
        is_users = not isinstance(named.agent, str) or ":" in named.agent
        if not (is_users and spec_of(named.agent).has_weights):
            continue
        for place, entry in enumerate(entries):
            if entry.agent is None and entry.checkpoint:
                with suppress(InputError):
                    read_checkpoint(Path(entry.checkpoint).expanduser(), named.agent)
                    entries[place] = replace(entry, agent=named.agent)
        if any(entry.agent is named.agent and entry not in config.entries for entry in entries):
            entries.remove(named)
    return entries


def _axis(config: BoardConfig, over: Mapping[str, Sequence[Any]] | None) -> tuple[str | None, list[Any]]:
    if over is None:
        return None, [None]
    if not isinstance(over, Mapping) or len(over) != 1:
        raise InputError("over takes one setting, or budget, with its values, as in {'tx_power_dbm': [5, 15, 25]}")
    ((key, given),) = over.items()
    name, values = (
        key.removeprefix("env."),
        list(given) if np.iterable(given) and not isinstance(given, str) else [given],
    )
    if not 0 < len(values) <= MOST_POINTS or len(set(map(repr, values))) < len(values):
        raise InputError(f"over needs 1 to {MOST_POINTS} different values of {name}")
    if (config.budget if name == "budget" else config.env.get(name)) is not None:
        raise InputError(f"{name} is given twice: by itself, and in over")
    return name, values


def _built_in(names: list[str], settings: Settings) -> Iterator[Entry]:
    """Each of these agents, and again on the wide track if it has weights for that."""
    s = settings
    chooses = s.source.has_channels and not (s.fixed_probes or s.source.covers_sector or s.is_changed("probe_codebook"))
    for name in names:
        yield Entry(name)
        if (
            chooses
            and "wide" in s.task.supported.get("probe_codebook", ["wide"])
            and (SHIPPED / f"{name}-wide.safetensors").exists()
        ):
            yield Entry(name, env={"probe_codebook": "wide"}, label=f"{name} (wide)")


def _label(entry: Entry, result: Result) -> str:
    place = entry.checkpoint or (result.folder if entry.result else None)
    return entry.label or result.facts["agent"] + (f" ({Path(place).resolve().name})" if place else "")


def _row(entry: Entry, config: BoardConfig, reference: Result) -> Row:
    """An entry's row at one point: its recorded results if those are for this board, or else played now."""
    by_name = isinstance(entry.agent, str) and not (entry.checkpoint or entry.env or entry.options)
    if by_name and (stored := _recorded(entry.agent, reference, config)):
        return Row(stored, entry.label or entry.agent, recorded=True)
    result = config.play(entry).first(len(reference.gain))
    label = _label(entry, result)
    if cause := incomparable(reference, result) or _other_first_probes(result, config):
        raise InputError(f"cannot rank {label} on this leaderboard: {cause}")
    return Row([result], label)


def _other_first_probes(result: Result, config: BoardConfig) -> str:
    wanted, settings = config.num_first_probes, result.facts["settings"]
    if wanted is None or settings.get("fixed_probes") or settings.get("num_first_probes") == wanted:
        return ""
    return f"its num_first_probes is {settings.get('num_first_probes')}, not {wanted}"


def _add(curves: list[_Curve], entry: Entry, rows: list[Row | None]) -> None:
    """Add an entry's rows. A run that differs from an earlier one only in its seed joins that one's rows instead."""
    first = next(filter(None, rows))
    is_run = bool(entry.result or entry.checkpoint)
    pools = entry.label is None and is_run and method_of(first.results[0].facts) is not None
    for curve in curves:
        if not (pools and curve.pools and _methods(curve.rows) == _methods(rows)):
            continue
        seeds = {result.facts["training"]["seed"]: result for result in next(filter(None, curve.rows)).results}
        twin = seeds.get(first.results[0].facts["training"]["seed"])
        if twin is None:
            for row, new in zip(filter(None, curve.rows), filter(None, rows), strict=True):
                row.results.extend(new.results)
            return
        if twin.folder and (folder := first.results[0].folder) and twin.folder.samefile(folder):
            return  # the same run, named twice
    curves.append(_Curve(distinct_label(first.label, [curve.label for curve in curves]), rows, pools))


def _methods(rows: list[Row | None]) -> list[str | None]:
    return [row and method_of(row.results[0].facts) for row in rows]


def _recorded(agent: str, reference: Result, config: BoardConfig) -> list[Result]:
    """An agent's recorded results, one for each seed, if they are for this board. A budget must be taken in full."""

    def fits(result: Result) -> bool:
        return not (incomparable(reference, result) or _other_first_probes(result, config))

    results = recorded.row(agent, len(reference.gain), fits)
    if config.budget is not None:
        try:
            for result in results:
                check_budget(agent, config.budget, config.settings(), result.probes)
        except InputError:
            return []
        if not all(result.probes[:, 1:].size and (result.probes[:, 1:] == config.budget).all() for result in results):
            return []
    return results
