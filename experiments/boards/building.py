"""Which rows a leaderboard has: the built-in agents, the user's agents and checkpoints, and stored results."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from beam_align.agents.checkpoint import SHIPPED
from beam_align.experiments.boards import recorded
from beam_align.experiments.boards.codebook_rows import ranked_like
from beam_align.experiments.boards.config import BoardConfig, Entry
from beam_align.experiments.boards.ranking import Board, Ranking, Row, incomparable
from beam_align.experiments.records import method_of, plain
from beam_align.experiments.registry import ORACLE, agent_names, require_imported, spec_of
from beam_align.experiments.report.sheet import distinct_label
from beam_align.experiments.runs.loaded_agent import is_instance, loaded_agent_of
from beam_align.experiments.runs.loading import read_checkpoint
from beam_align.experiments.scoring.metrics import metric_named
from beam_align.experiments.scoring.results import Result
from beam_env import InputError, Settings
from beam_env.errors import refuse_unknown, unknown
from beam_env.fields import options_of

MOST_POINTS = 100
TRACKERS = ("bayes-tracker", "neural-tracker")
FINER = 4  # the beams of their finer codebook, for each element
MOST_FINER_BEAMS = 1_024  # with more, they would take long


class _Curve(NamedTuple):
    """An entry's row at each point of a board, or None where it could not play. It has one label at all of them."""

    label: str
    rows: list[Row | None]
    pools: bool = False  # whether further seeds of the same training join it


def build_board(config: BoardConfig, over: Mapping[str, Sequence[Any]] | None = None, metric: str = "reward") -> Board:
    """Play every entry at every point. An entry that cannot play a point is left out of it, with a message.

    It is an error if an agent that the user named can play no point.
    """
    metric_named(metric)
    name, values = _axis(config, over)
    is_option = name not in (None, "budget", *options_of(Settings))
    points = [config if is_option else config.at(name, value) for value in values]
    settings = [point.settings() for point in points]
    if name == "budget" and config.reference().gain.shape[1] == 1:
        raise InputError("a budget caps the slots after the first, and these have only one; vary num_first_probes")
    asked = [
        entry
        for entry in _with_classes(config)
        if entry.agent != ORACLE or config.id_of(entry) != config.id_of(Entry(ORACLE))
    ]
    # What the user asked for comes first, so that a mistake in it is reported at once.
    entries = [*asked, *_built_in(config, asked, settings[0])]
    varied = _with_option(entries, str(name), config) if is_option else []
    references = [config.reference()] * len(points) if is_option else [point.reference() for point in points]
    option = str(name).replace("agent_seed", "seed")
    curves = [_Curve(ORACLE, [Row([reference], ORACLE) for reference in references])]
    left_out, untrained = list[str](), []
    with tqdm(total=len(entries) * len(points), desc="leaderboard", leave=False, delay=1, disable=None) as bar:
        for entry in entries:
            rows: list[Row | None] = []
            errors = []
            for point, value, reference in zip(points, values, references, strict=True):
                try:
                    if entry in varied:
                        rows.append(_row(replace(entry, options=entry.options | {option: value}), point, reference))
                    elif is_option and rows:  # a flat line, which is played once
                        rows.append(rows[0] and rows[0]._replace(results=list(rows[0].results)))
                    else:
                        rows.append(_row(entry, point, reference))
                except InputError as error:
                    rows.append(None)
                    errors.append(f"at {name}={plain(value)}, {error}" if name else str(error))
                bar.update()
            if any(rows):
                _add(curves, entry, rows)
                left_out += errors
            elif entry in asked or (config.only and not entry.label):
                raise InputError(errors[0])
            elif spec_of(entry.agent, config.id_of(entry)).plays_at_once:
                left_out.append(errors[0])
            else:
                untrained.append(entry.agent)
    if untrained:
        left_out.append(f"{', '.join(untrained)}: no weights ship, and no result is recorded for this board")
    rankings = []
    for number, value in enumerate(values):
        played = [row._replace(label=curve.label) for curve in curves if (row := curve.rows[number])]
        rankings.append((value, Ranking(played)))
    inputs = config.inputs({name: values} if name else None)
    return Board(
        rankings, name, metric, config.budget, left_out, inputs, config.num_first_probes, config.shared_probing
    )


def _axis(config: BoardConfig, over: Mapping[str, Sequence[Any]] | None) -> tuple[str | None, list[Any]]:
    """The setting or the option that the board goes over, and its values."""
    if over is None:
        return None, [None]
    if not isinstance(over, Mapping) or len(over) != 1:
        raise InputError("over takes one setting or option, with its values, as in {'tx_power_dbm': [5, 15, 25]}")
    ((key, given),) = over.items()
    name = key.removeprefix("env.")
    if key == "seed":
        raise InputError("over: a board has one seed, which chooses its episodes; the agents' own is agent_seed")
    if name != key:
        refuse_unknown("setting", [name], options_of(Settings))
    values = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if not 0 < len(values) <= MOST_POINTS or len({repr(plain(value)) for value in values}) < len(values):
        raise InputError(f"over needs 1 to {MOST_POINTS} values of {name}, each with a different name or value")
    if (config.budget if name == "budget" else config.env.get(name)) is not None:
        raise InputError(f"{name} is given twice: by itself, and in over")
    return name, values


def _with_option(entries: list[Entry], name: str, config: BoardConfig) -> list[Entry]:
    """The entries that take this option, and do not state a value of their own. There must be one."""
    option = name.replace("agent_seed", "seed")
    taken = {entry: _options_of(entry, config) for entry in entries}
    if not any(option in names for names in taken.values()):
        known = [*options_of(Settings), "budget", *(one for names in taken.values() for one in names)]
        raise InputError(f"over: no agent on this board takes {name}: {unknown('setting or option', name, known)}")
    if found := [entry for entry in entries if option in taken[entry] and option not in entry.options]:
        return found
    raise InputError(f"{name} is given twice: by every agent that takes it, and in over")


def _options_of(entry: Entry, config: BoardConfig) -> list[str]:
    """The options that an entry can be played with. A stored result and the user's own instance have none."""
    agent = entry.agent
    if entry.result is not None:
        return []
    if is_instance(agent):
        made = loaded_agent_of(agent)
        return list(made.options) if made else []
    if agent is None and entry.checkpoint:
        agent = read_checkpoint(Path(entry.checkpoint).expanduser()).facts["agent"]
        require_imported(agent, entry.checkpoint)
    return [] if agent is None else list(spec_of(agent, config.id_of(entry)).defaults)


def _with_classes(config: BoardConfig) -> list[Entry]:
    """The entries. A user's class that needs weights is no row, but says which code plays its checkpoints."""
    entries = list(config.entries)
    for named in config.entries:
        is_built_in = isinstance(named.agent, str) and ":" not in named.agent
        if named.agent is None or named.checkpoint or is_built_in or is_instance(named.agent):
            continue
        for place, entry in enumerate(entries):
            if entry.agent is None and entry.checkpoint and spec_of(named.agent).has_weights:
                with suppress(InputError):
                    read_checkpoint(Path(entry.checkpoint).expanduser(), named.agent)
                    entries[place] = replace(entry, agent=named.agent)
        if any(entry.agent is named.agent and entry not in config.entries for entry in entries):
            entries.remove(named)
    return entries


def _built_in(config: BoardConfig, asked: list[Entry], settings: Settings) -> list[Entry]:
    """The built-in agents that the user has not named. One that has weights for the wide track plays that too.

    Beside agents that design their beams, the codebook trackers also play with a finer codebook.
    """
    other_id = settings.task.also_ranks
    names = list(dict.fromkeys(agent_names(config.env_id) + (agent_names(other_id) if other_id else [])))
    refuse_unknown("agent", config.only or (), names)
    taken = [ORACLE, *(entry.agent for entry in asked if isinstance(entry.agent, str) and not entry.checkpoint)]
    has_usual_line = settings.source.has_channels and not settings.source.covers_sector
    is_free = not (settings.fixed_probes or settings.is_changed("probe_codebook"))
    has_wide_track = has_usual_line and is_free and "wide" in settings.task.supported.get("probe_codebook", ["wide"])
    entries = []
    for name in names:
        if name not in taken and (config.only is None or name in config.only):
            entries.append(Entry(name))
            if has_wide_track and (SHIPPED / f"{name}-wide.safetensors").exists():
                entries.append(Entry(name, env={"probe_codebook": "wide"}, label=f"{name} (wide)"))
            if other_id and has_wide_track and name in TRACKERS and FINER * settings.num_antennas <= MOST_FINER_BEAMS:
                beams = FINER * settings.num_antennas
                entries.append(Entry(name, env={"narrow_beams": beams}, label=f"{name} ({beams} beams)"))
    return entries


def _row(entry: Entry, config: BoardConfig, reference: Result) -> Row:
    """An entry's row at one point: its recorded results if those are for this board, or else played now."""
    is_plain_name = isinstance(entry.agent, str) and not (entry.checkpoint or entry.env or entry.options)
    if is_plain_name and (stored := _recorded(entry.agent, reference, config)):
        return Row(stored, entry.label or entry.agent, recorded=True)
    result = ranked_like(config.play(entry).first(len(reference.gain)), reference)
    if cause := incomparable(reference, result):
        raise InputError(f"cannot rank {entry.label_for(result)} on this leaderboard: {cause}")
    return Row([result], entry.label_for(result))


def _recorded(agent: str, reference: Result, config: BoardConfig) -> list[Result]:
    """An agent's recorded results, one for each seed, if they are for this board. A budget must be taken in full."""
    results = recorded.row(
        agent, len(reference.gain), lambda one: not incomparable(reference, ranked_like(one, reference))
    )
    for result in results:
        try:
            config.check_stored(result, agent)
        except InputError:
            return []
        if config.budget is not None and not (result.probes[:, 1:] == config.budget).all():
            return []
    return [ranked_like(result, reference) for result in results]


def _add(curves: list[_Curve], entry: Entry, rows: list[Row | None]) -> None:
    """Add an entry's rows. A run that differs from an earlier one only in its seed joins that one's rows instead."""
    first = next(filter(None, rows))
    result = first.results[0]
    is_run = bool(entry.result or entry.checkpoint)
    pools = entry.label is None and is_run and method_of(result.facts) is not None
    for curve in curves:
        if not (pools and curve.pools and _methods(curve.rows) == _methods(rows)):
            continue
        by_seed = {other.facts["training"]["seed"]: other for other in next(filter(None, curve.rows)).results}
        twin = by_seed.get(result.facts["training"]["seed"])
        if twin is None:
            for row, new in zip(filter(None, curve.rows), filter(None, rows), strict=True):
                row.results.extend(new.results)
            return
        if twin.folder and result.folder and twin.folder.samefile(result.folder):
            return  # the same run, named twice
    curves.append(_Curve(distinct_label(first.label, [curve.label for curve in curves]), rows, pools))


def _methods(rows: list[Row | None]) -> list[str | None]:
    return [row and method_of(row.results[0].facts) for row in rows]
