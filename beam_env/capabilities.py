"""What a task and a source can do, as plain values that the settings carry.

Code outside `tasks/` and `sources/` asks these what is possible, and never which task or source it is. The defaults
describe BeamAlign-v0 on the COST2100-style channel.
"""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from beam_env.array import Element

# The settings that only some sources take, in groups. Every source takes all the others.
LINK_BUDGET = frozenset({"tx_power_dbm", "noise_dbm", "implementation_loss_db"})
ARRAY = frozenset({"antennas", "wide_beams"})
ANY_BEAM = LINK_BUDGET | {"element_snr_db", "serve_codebook", "phase_bits"}  # these need the channel at each element
HALF_PLANE = frozenset({"beam_spacing"})
SECTOR = frozenset({"zenith_deg", "azimuth_deg"})
SITE = frozenset({
    "speed_mps", "slot_ms", "radius_m", "carrier_ghz", "blockage", "blockage_loss_db", "blockage_duration_ms",
    "ue_rotation_dps",
})  # fmt: skip
SCATTERING = frozenset({
    "acceleration_mps2", "k_factor_db", "clusters", "scatterers", "shadowing_db", "cluster_shadowing_db",
})  # fmt: skip
USER_BEAMS = frozenset({"ue_beams", "beam_pairs"})
USER_ARRAY = USER_BEAMS | {"ue_antennas", "ue_panels"}
URBAN = frozenset({"polarisations", "sites", "isd_m", "indoor"})
OF_RSRP = frozenset({"rsrp_error_db", "rsrp_step_db", "report_beams"})  # these apply only with measurement="rsrp"
READING = frozenset({"traces", "trace_unit", "trace_first_index", "trace_columns"})
OF_RECORDINGS = READING | {"split_seed"}
OF_CONTEXT = frozenset({"position_noise_m", "context_origin"})  # these apply only with context=True
SIMULATED = SITE | ARRAY | USER_ARRAY | ANY_BEAM | {"channel", "position_noise_m"}
OF_DESIGN = frozenset({"max_probes", "constant_modulus"})  # only an agent that designs its beams has these
_OF_SOME_SOURCES = SIMULATED | HALF_PLANE | SECTOR | SCATTERING | URBAN | OF_RECORDINGS | OF_CONTEXT


@dataclass(frozen=True)
class Capabilities:
    """What tasks and sources have in common."""

    name: str
    title: str = field(compare=False)  # for messages
    code: str  # its class, as module:Class; it is imported when it is first played
    supported: Mapping[str, tuple[Any, ...]] = field(default_factory=dict, compare=False)  # the only possible values
    reasons: Mapping[str, str] = field(default_factory=dict, compare=False)  # why those are the only ones
    defaults: Mapping[str, Any] = field(default_factory=dict, compare=False)  # where they are not those of `Settings`

    def load(self) -> Any:
        """The class that plays it."""
        return pkgutil.resolve_name(self.code)


@dataclass(frozen=True)
class TaskCapabilities(Capabilities):
    """An environment's id. Ids with the same `name` have the same actions and observations."""

    name: str = "align"
    title: str = "BeamAlign-v0"
    code: str = "beam_env.tasks.align:Align"
    unused: frozenset[str] = OF_DESIGN | {"warmup_slots"}  # settings that do not apply, and are refused
    environment: str = "BeamAlign"  # how the names of its Gymnasium classes begin
    episodes: int = 4_096  # that an evaluation plays by default
    designs_beams: bool = False  # whether the actions are vectors, which are scored against the best possible one
    also_ranks: str | None = None  # another id, whose agents its leaderboard ranks too


@dataclass(frozen=True)
class SourceCapabilities(Capabilities):
    """A simulated channel, a user's function, or one recording. Its `defaults` include those of the id."""

    name: str = "simulator"
    title: str = field(default="the simulator", compare=False)
    code: str = "beam_env.sources.cost:Cost"
    takes: frozenset[str] = SIMULATED | HALF_PLANE | SCATTERING  # of the settings in the groups above
    element: Element = Element()  # noqa: RUF009
    has_channels: bool = True  # any beam can be measured, and the channel at each element is known
    has_noise: bool = True  # powers are over a known noise level, and the link adds that noise
    has_level: bool = True  # a measurement has a level, and is not only relative to the others of its slot
    has_gains: bool = True  # every beam's gain is known, and not only which is best
    symmetric: bool = True  # an episode is as likely as its mirror image about broadside
    is_horizontal: bool = True  # all paths lie in one plane, so an array has nothing to gain from rows
    context_values: int = field(default=2, compare=False)  # of its side information; a simulator has x and y
    data: str | None = None  # the checksum of a recording's content
    recording: Any = field(default=None, compare=False, repr=False)  # the `Recording` that is played

    @cached_property
    def unused(self) -> frozenset[str]:
        """The settings that do not apply, and are refused."""
        return _OF_SOME_SOURCES - self.takes

    @property
    def has_array(self) -> bool:
        """Whether the beams' weights are known."""
        return "antennas" in self.takes

    @property
    def covers_sector(self) -> bool:
        """Whether the beams cover a sector in zenith and azimuth. If not, they cover a line's half plane."""
        return "azimuth_deg" in self.takes

    def supports(self, name: str, value: Any) -> bool:
        """Whether a setting may have this value."""
        return name not in self.unused and value in self.supported.get(name, (value,))
