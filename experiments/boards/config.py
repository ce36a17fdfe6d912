"""What a leaderboard is asked to show, and the result of one entry on it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from beam_align.experiments.boards import codebook_rows
from beam_align.experiments.registry import ORACLE
from beam_align.experiments.runs.loaded_agent import BUDGET, LoadedAgent, loaded_agent_of
from beam_align.experiments.runs.loading import load_agent
from beam_align.experiments.scoring.evaluation import check_budget, score
from beam_align.experiments.scoring.results import Result
from beam_env import ALIGN, InputError, Settings, make_settings
from beam_env.fields import checked
from beam_env.own_beams import OwnBeams
from beam_env.settings import PROBING, read_keywords
from beam_env.tasks.catalogue import task_for

DEFAULT_EPISODES = 512


@dataclass(frozen=True, eq=False)
class Entry:
    """What one row shows: an agent or a checkpoint to play, or a stored result."""

    agent: Any = None
    checkpoint: str | os.PathLike[str] | None = None
    env: dict[str, Any] = field(default_factory=dict)  # its probing
    options: dict[str, Any] = field(default_factory=dict)
    label: str | None = None
    result: Result | None = None
    env_id: str | None = None  # if it plays another id than the board's, and nothing else says so

    def label_for(self, result: Result) -> str:
        """The user's label, or else the agent's name, with its run folder and its own number of beams."""
        folder = self.checkpoint or (result.folder if self.result else None)
        details = [Path(folder).resolve().name] if folder else []
        own, board = result.facts["settings"], result.facts.get("ranked_as", result.facts["settings"])
        if own["narrow_beams"] != board["narrow_beams"]:
            details.append(f"{np.prod(own['narrow_beams'])} beams")
        return self.label or result.facts["agent"] + (f" ({', '.join(details)})" if details else "")


@dataclass(frozen=True)
class BoardConfig:
    """The entries of a leaderboard, and the settings and the episodes that they all play."""

    entries: Sequence[Entry] = ()
    only: Sequence[str] | None = None  # the built-in agents to show; None for all
    env_id: str = ALIGN
    env: dict[str, Any] = field(default_factory=dict)
    episodes: int | None = None
    seed: int = 0
    budget: int | None = None

    def at(self, name: str | None, value: Any) -> BoardConfig:
        """The same board at one value of a setting or of the budget."""
        if name == "budget":
            return replace(self, budget=value)
        return replace(self, env=self.env | {name: value}) if name else self

    @property
    def num_first_probes(self) -> int | None:
        """How many first probes every agent must take, each from its own codebook."""
        return read_keywords(self.env).get("num_first_probes")

    @property
    def _shared_probing(self) -> tuple[str, ...]:
        """The probing that a board may set for all its rows. Designed vectors fit any number of rounds and probes."""
        return ("rounds", "max_probes") if task_for(self.env_id).designs_beams else ()

    @property
    def shared_probing(self) -> dict[str, int]:
        """What the board has set of that."""
        return {name: value for name in self._shared_probing if (value := self.env.get(name)) is not None}

    def _budget_in(self, env_id: str) -> int | None:
        """The cap on the probes of a row that plays this id. For a codebook agent, `max_probes` is a budget too."""
        caps = [] if self.budget is None else [checked(BUDGET, self.budget)]
        if "max_probes" in self.shared_probing and codebook_rows.is_also_ranked(env_id, task_for(self.env_id)):
            caps.append(self.shared_probing.get("rounds", 1) * (self.shared_probing["max_probes"] + 1) - 1)
        return min(caps, default=None)

    def id_of(self, entry: Entry) -> str:
        """The id that an entry plays."""
        return entry.env_id or codebook_rows.made_for(entry.agent, entry.checkpoint, task_for(self.env_id))[0]

    def _load(self, entry: Entry, options: dict[str, Any]) -> LoadedAgent:
        task, env_id = task_for(self.env_id), self.id_of(entry)
        if not codebook_rows.is_also_ranked(env_id, task):
            return load_agent(entry.agent, entry.checkpoint, env_id, self.env | entry.env, options, inherit=False)
        board, (_, own) = self.settings(), codebook_rows.made_for(entry.agent, entry.checkpoint, task)
        env = codebook_rows.codebook_settings(self.env, board) | own | entry.env
        loaded = load_agent(entry.agent, entry.checkpoint, env_id, env, options, inherit=False)
        if board.constant_modulus:
            codebook_rows.check_constant_modulus(entry.label or loaded.name, loaded.settings)
        return loaded

    def _shared_env(self) -> dict[str, Any]:
        return self.env if read_keywords(self.env).get("fixed_probes") else self.env | {"num_first_probes": None}

    def settings(self) -> Settings:
        """The settings that all rows share."""
        env = self._shared_env()
        settings = make_settings(self.env_id, **env)
        shares_probing = settings.fixed_probes or isinstance(settings.probe_codebook, OwnBeams)
        for name in PROBING:
            if env.get(name) is not None and not shares_probing and name not in self._shared_probing:
                raise InputError(
                    f"{name} does not apply to the leaderboard: each agent chooses its own, unless fixed_probes"
                )
        return settings

    def reference(self) -> Result:
        """The oracle's result. It measures nothing, unless the probes are fixed."""
        return replace(self, env=self._shared_env()).play(Entry(ORACLE))

    def play(self, entry: Entry) -> Result:
        """The result of one entry. It is refused if it breaks the board's budget or its number of first probes."""
        if entry.result is not None:
            self.check_stored(entry.result, entry.label_for(entry.result))
            return entry.result
        options = dict(entry.options)
        if twice := self.shared_probing.keys() & entry.env.keys():
            raise InputError(f"{min(twice)} is given twice: for the whole board, and for {entry.label or entry.agent}")
        if cap := self._budget_in(self.id_of(entry)):
            made = loaded_agent_of(entry.agent)
            own_budget = checked(BUDGET, options.get("budget", made and made.budget))
            options["budget"] = min(cap, own_budget or cap)
        loaded = self._load(entry, options)
        episodes = DEFAULT_EPISODES if self.episodes is None and not loaded.chosen.traces else self.episodes
        result = score(loaded, episodes, self.seed)
        if entry.env.get("num_first_probes", self.num_first_probes) != self.num_first_probes:
            self._check_first_probes(result, entry.label_for(result))
        return result

    def check_stored(self, result: Result, label: str) -> None:
        """Refuse a result that the agent would not have given on this board."""
        self._check_first_probes(result, label)
        settings, env_id = result.facts["settings"], result.facts["env_id"]
        for name, wanted in self.shared_probing.items():
            if settings.get(name) not in (None, wanted):
                raise InputError(f"cannot rank {label}: its {name} is {settings[name]}, not {wanted}")
        if self.env.get("constant_modulus") and codebook_rows.is_also_ranked(env_id, task_for(self.env_id)):
            codebook_rows.check_usual_beams(label, settings)
        if not (cap := self._budget_in(env_id)):
            return
        if result.facts["options"].get("budget", cap) != cap:
            raise InputError(f"cannot rank {label}: it was played with another budget")
        check_budget(f"cannot rank {label}: with another budget, it", cap, self.settings(), result.probes)

    def _check_first_probes(self, result: Result, label: str) -> None:
        wanted, played = self.num_first_probes, result.facts["settings"].get("num_first_probes")
        if played is None:
            played = int(result.probes[:, 0].max())
        if wanted not in (None, played):
            raise InputError(
                f"cannot rank {label}: it took {played} probes in slot 1, and num_first_probes is {wanted}"
            )

    def inputs(self, over: dict[str, Any] | None = None) -> list[Path]:
        """The user's files that it reads."""
        values = list(self.env.values())
        for points in (over or {}).values():
            values += list(points)
        for entry in self.entries:
            values += [*entry.env.values(), *entry.options.values()]
            if entry.checkpoint and Path(entry.checkpoint).is_file():
                values.append(entry.checkpoint)
        paths = [Path(value).expanduser() for value in values if isinstance(value, str | os.PathLike)]
        return [path.resolve() for path in paths if path.exists()]
