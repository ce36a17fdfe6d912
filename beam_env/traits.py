"""What a task and a source are like, as plain values that the settings carry.

Code outside `tasks/` and `sources/` asks these what is possible, and never which one it is. The defaults describe
BeamAlign-v0 on the COST2100-style channel.
"""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

READING = frozenset({"traces", "trace_unit", "trace_first_index", "trace_columns"})
OF_RECORDINGS = READING | {"split_seed"}
SECTOR = frozenset({"zenith_deg", "azimuth_deg"})


@dataclass(frozen=True)
class Traits:
    """What a task or a source makes of the settings."""

    name: str
    title: str = field(compare=False)  # for messages
    code: str  # its class, as module:Class; it is imported when it is first played
    unused: frozenset[str]  # settings that do not apply, and are refused
    answers: Mapping[str, tuple[Any, ...]] = field(default_factory=dict, compare=False)  # the only values possible
    defaults: Mapping[str, Any] = field(default_factory=dict, compare=False)  # where they are not those of `Settings`

    def load(self) -> Any:
        """The class that plays it."""
        return pkgutil.resolve_name(self.code)


@dataclass(frozen=True)
class TaskTraits(Traits):
    """An environment's id. Ids with the same `name` have the same actions and observations."""

    name: str = "align"
    title: str = "BeamAlign-v0"
    code: str = "beam_env.tasks.align:Align"
    unused: frozenset[str] = frozenset({"warmup_slots"})
    environment: str = "BeamAlign"  # how the names of its Gymnasium classes begin
    episodes: int = 4_096  # that an evaluation plays by default


@dataclass(frozen=True)
class SourceTraits(Traits):
    """A simulated channel, or one recording. Its `defaults` include those of the id."""

    name: str = "simulator"
    title: str = field(default="the simulator", compare=False)
    code: str = "beam_env.sources.cost:Cost"
    unused: frozenset[str] = OF_RECORDINGS | SECTOR
    answers: Mapping[str, tuple[Any, ...]] = field(default_factory=lambda: {"channel": ("cost",)}, compare=False)
    has_array: bool = True  # the beams' weights are known
    planar: bool = False  # the beams cover a sector in two dimensions
    has_channels: bool = True  # any beam can be measured, and the channel at each element is known
    has_noise: bool = True  # powers are over a known noise level, and the link adds that noise
    has_level: bool = True  # a measurement has a level, and is not only relative to the others of its slot
    has_gains: bool = True  # every beam's gain is known, and not only which is best
    symmetric: bool = True  # an episode is as likely as its mirror image about broadside
    data: str | None = None  # the checksum of a recording's content
    recording: Any = field(default=None, compare=False, repr=False)  # the `Recording` that is played

    def can_answer(self, name: str, value: Any) -> bool:
        """Whether a setting may have this value."""
        return name not in self.unused and value in self.answers.get(name, (value,))
