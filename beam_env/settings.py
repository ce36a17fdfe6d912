"""The settings of both environments, and which of them apply to which channel source."""

from dataclasses import dataclass, field
from typing import Any, Literal

from beam_env.errors import InputError, unknown
from beam_env.fields import Checked, checked, option, options_of

ALIGN = "BeamAlign-v0"
ACCESS = "BeamAccess-v0"
SPLITS = ("train", "validation", "test")
PROBING = ("probe_codebook", "rounds", "first_probes")
ACCESS_SLOTS = 200
WARMUP_SLOTS = 60
TYPICAL_BLOCKAGE = 0.2

SCENARIOS: dict[str, dict[str, Any]] = {
    "default": {},
    "pedestrian": {"speed_mps": (0.5, 2.0), "acceleration_mps2": 0.5},
    "vehicular": {"speed_mps": (30.0, 50.0)},
    "low-power": {"tx_power_dbm": 5.0},
    "blockage": {"blockage": TYPICAL_BLOCKAGE},
    "rsrp": {"measurement": "rsrp"},
}

SourceKind = Literal["simulator", "rays", "sweeps", "powers", "indices"]

_ACCESS_DEFAULTS: dict[str, Any] = {"slots": ACCESS_SLOTS, "probe_codebook": "narrow", "measurement": "power"}
_SCENE = {
    "speed_mps", "acceleration_mps2", "slot_ms", "radius_m", "carrier_ghz", "k_factor_db", "clusters", "scatterers",
    "shadowing_db", "cluster_shadowing_db", "blockage", "blockage_loss_db", "blockage_duration_ms",
}  # fmt: skip
_BUDGET = {"tx_power_dbm", "noise_dbm", "implementation_loss_db"}
_ARRAY = {"antennas", "wide_beams", "beam_spacing"}
_UNUSED: dict[str, set[str]] = {
    "simulator": {"trace_unit", "trace_first_index"},
    "rays": _SCENE | {"trace_unit", "trace_first_index"},
    "sweeps": _SCENE | _BUDGET | {"trace_unit", "trace_first_index"},
    "powers": _SCENE | _BUDGET | _ARRAY | {"trace_first_index"},
    "indices": _SCENE | _BUDGET | _ARRAY | {"trace_unit"},
    ALIGN: {"warmup_slots"},
    ACCESS: {"rounds", "first_probes"},
}
SOURCE_NAMES = {
    "simulator": "the simulator",
    "rays": "ray-traced channels",
    "sweeps": "recorded wide-beam sweeps",
    "powers": "recorded beam powers",
    "indices": "recorded beam indices",
}


@dataclass(frozen=True)
class Settings(Checked):
    """All that defines an environment. `make_settings` builds it from keyword arguments."""

    scenario: Literal["default", "pedestrian", "vehicular", "low-power", "blockage", "rsrp"] = option(
        "default", "a named set of other settings"
    )
    tx_power_dbm: float = option(15.0, "transmit power", -100, 100)
    noise_dbm: float = option(-105.0, "noise power of one measurement", -200, 0)
    implementation_loss_db: float = option(8.2, "loss on top of the path loss; the one fitted value", 0, 100)
    speed_mps: tuple[float, float] = option((10.0, 50.0), "speed at the start: a number or a low, high pair", 0, 500)
    acceleration_mps2: float = option(8.0, "largest acceleration along the heading", 0, 100)
    slots: int = option(10, f"slots in an episode; {ACCESS_SLOTS} in {ACCESS}", 1, 100_000)
    slot_ms: float = option(100.0, "time from one slot to the next", 0.001, 10_000)
    radius_m: float = option(100.0, "radius of the disc around the base station", 0, 10_000)
    carrier_ghz: float = option(28.0, "carrier frequency", 0.1, 1_000)
    k_factor_db: float = option(8.0, "line-of-sight power over that of the visible clusters", -50, 100)
    clusters: int = option(15, "clusters of scatterers", 0, 200)
    scatterers: int = option(20, "scatterers in a cluster", 1, 200)
    shadowing_db: float = option(4.0, "standard deviation of the link's shadowing", 0, 20)
    cluster_shadowing_db: float = option(4.0, "standard deviation of each cluster's shadowing", 0, 20)
    blockage: float = option(0.0, "share of the time in which the line of sight is blocked", 0, 1)
    blockage_loss_db: float = option(20.0, "loss of a blocked line of sight", 0, 100)
    blockage_duration_ms: float = option(500.0, "mean duration of a blockage", 0.001, 1_000_000)
    antennas: int = option(64, "elements of the array", 2, 1_024)
    narrow_beams: int = option(64, "beams that can be served", 2, 1_024)
    wide_beams: int = option(16, "wide beams; they use as many elements", 2, 1_024)
    beam_spacing: Literal["angle", "sine"] = option("angle", "whether beams are uniform in angle or in its sine")
    probe_cost: float = option(0.01, "reward that one probe costs", 0, 1_000)
    probe_codebook: Literal["wide", "narrow", "hierarchical"] = option("wide", "the beams that can be measured")
    rounds: int = option(1, "steps, each with a measurement, in one slot", 1, 1_024)
    first_probes: tuple[int, ...] | None = option(None, "the beams that reset measures", 0, 2_045)
    measurement: Literal["complex", "power", "rsrp"] = option("complex", "what a probe reports")
    warmup_slots: int = option(WARMUP_SLOTS, f"first slots of {ACCESS}, left out of the access figures", 0, 100_000)
    traces: str | None = option(None, "a file or folder of recorded data to play in place of the simulator")
    trace_unit: Literal["db", "linear"] | None = option(None, "unit of recorded powers, where the file does not say")
    trace_first_index: int | None = option(None, "number of the first beam in recorded indices", 0, 1)
    split: Literal["train", "validation", "test"] = option("train", "the set of episodes")

    env_id: str = ALIGN
    source: SourceKind = "simulator"
    given: frozenset[str] = field(default=frozenset(), compare=False, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        narrow, wide = self.narrow_beams, self.wide_beams
        if self.has_array and narrow % wide:
            raise InputError(f"narrow_beams ({narrow}) must be a multiple of wide_beams ({wide})")
        if self.has_array and wide > self.antennas:
            raise InputError(f"wide_beams ({wide}) cannot exceed antennas ({self.antennas})")
        if self.probe_codebook == "hierarchical" and narrow & (narrow - 1):
            raise InputError(f"the hierarchical codebook needs narrow_beams to be a power of two, not {narrow}")
        first = self.first_probes or ()
        if len(set(first)) < len(first) or max(first, default=0) >= self.probe_beams:
            raise InputError(f"first_probes must be distinct beams from 0 to {self.probe_beams - 1}, not {first}")
        if self.env_id == ACCESS and self.probe_codebook == "wide":
            raise InputError(f"{ACCESS} tries narrow beams: probe_codebook must be narrow or hierarchical")
        if self.env_id == ACCESS and self.measurement == "complex":
            raise InputError(f"a try in {ACCESS} reports no phase: measurement must be power or rsrp")
        if self.env_id == ACCESS and self.warmup_slots >= self.slots:
            raise InputError(f"warmup_slots ({self.warmup_slots}) must be less than slots ({self.slots})")

    @property
    def has_array(self) -> bool:
        """Whether the beams belong to a known array, so that their patterns can be computed."""
        return self.source not in ("powers", "indices")

    @property
    def probe_beams(self) -> int:
        """P, the size of the probe codebook."""
        sizes = {"wide": self.wide_beams, "narrow": self.narrow_beams, "hierarchical": 2 * self.narrow_beams - 2}
        return sizes[self.probe_codebook]

    def keywords(self) -> dict[str, Any]:
        """The keyword arguments that make these settings again."""
        return {name: getattr(self, name) for name in sorted(self.given)}

    def replace(self, /, **changes: Any) -> "Settings":
        """These settings with some keyword arguments added, changed or, by None, left to their defaults."""
        keywords = self.keywords() | changes
        unset = {name for name in options_of(self) if keywords.get(name) is None}
        return make_settings(self.env_id, **{name: value for name, value in keywords.items() if name not in unset})

    def in_force(self) -> dict[str, Any]:
        """Every setting that has an effect on this environment and source, defaults included."""
        unused = _UNUSED[self.source] | _UNUSED[self.env_id] | {"scenario"}
        return {name: getattr(self, name) for name in options_of(self) if name not in unused}


def make_settings(env_id: str = ALIGN, /, **given: Any) -> Settings:
    """Check the keyword arguments of an environment, and fill in what its id, scenario and traces imply."""
    env_id = env_id.removeprefix("beam_env:")
    if env_id not in (ALIGN, ACCESS):
        raise unknown("environment", env_id, (ALIGN, ACCESS))
    specs = options_of(Settings)
    for name in given.keys() - specs.keys():
        raise unknown("setting", name, specs)
    if isinstance(given.get("blockage"), bool):
        given["blockage"] = TYPICAL_BLOCKAGE * given["blockage"]
    given = {name: checked(specs[name], value) for name, value in given.items()}
    given = {name: value for name, value in given.items() if value is not None}

    chosen = SCENARIOS[given.get("scenario", "default")] | given
    values = (_ACCESS_DEFAULTS if env_id == ACCESS else {}) | chosen
    shortest = values.get("slots", Settings.slots)
    if "traces" in given:
        from beam_env.traces import open_recording

        recording = open_recording(given)
        values |= recording.implied_settings(env_id, chosen)
        shortest = recording.trajectories(values["slots"]).lengths.min()
    source = values.get("source", "simulator")
    for owner, label in ((env_id, env_id), (source, SOURCE_NAMES[source])):
        for name in sorted(chosen.keys() & _UNUSED[owner]):
            raise InputError(f"{name} does not apply to {label}")
    if env_id == ACCESS and shortest <= WARMUP_SLOTS:
        values.setdefault("warmup_slots", min(1, values["slots"] - 1))
    return Settings(**values, env_id=env_id, given=frozenset(given))
