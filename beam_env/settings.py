"""The settings of the environments: flat keywords, resolved once into a complete, frozen value."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import Field, dataclass, field
from math import ceil
from typing import Any, Literal

import numpy as np

from beam_env.array import Array, Shape, shape_of, size_of
from beam_env.capabilities import LINK_BUDGET, OF_CONTEXT, READING, SourceCapabilities, TaskCapabilities
from beam_env.errors import InputError, refuse_unknown, shown
from beam_env.fields import Checked, checked, convert, option, options_of
from beam_env.kernels.layout import in_prediction_window
from beam_env.own_beams import MOST_BEAMS, OwnBeams
from beam_env.recording import Recording

CHANNELS = ("cost", "uma", "umi")
SPLITS = ("train", "validation", "test")
FIRST_PROBES = ("first_probes", "num_first_probes")  # two ways to say one thing, of which only one may be given
PROBING = ("probe_codebook", "rounds", *FIRST_PROBES, "max_probes")  # the settings that are an agent's to choose
NO_WINDOWS = {"observe_slots": None, "predict_slots": None}  # the settings with which every slot may be measured
ROLES = ("pass", "time", "beam", "power", "split", "context")
COSTLIEST_SCAN = 0.64  # on a recording, a scan of all beams costs at most this much reward by default
STANDING = (0.0, 0.0)  # the range of speeds of a user that stands still
TYPICAL_BLOCKAGE = 0.2

SCENARIOS: dict[str, dict[str, Any]] = {
    "default": {},
    "pedestrian": {"speed_mps": (0.5, 2.0), "acceleration_mps2": 0.5},
    "vehicular": {"speed_mps": (30.0, 50.0)},
    "low-power": {"tx_power_dbm": 5.0},
    "blockage": {"blockage": TYPICAL_BLOCKAGE},
    "rsrp": {"measurement": "rsrp"},
    "bm-case1": {"slots": 1, "fixed_probes": True},
    "bm-case1-8": {"slots": 1, "fixed_probes": True, "first_probes": (0, 4, 8, 12, 34, 38, 42, 46)},
    "bm-case2": {"fixed_probes": True, "delay_slots": 2},
}


def _scenario(spec: Field[Any], value: Any) -> str:
    if not isinstance(value, str) or value not in SCENARIOS:
        raise InputError(f"scenario must be one of {', '.join(SCENARIOS)}, not {shown(value)}")
    return value


def _share(spec: Field[Any], value: Any) -> float:
    if isinstance(value, bool):
        return TYPICAL_BLOCKAGE if value else 0.0
    return convert(spec, float, value)


def _channel(spec: Field[Any], value: Any) -> str | Callable[..., Any]:
    if callable(value) or (isinstance(value, str) and (value in CHANNELS or ":" in value)):
        return value
    hint = "; give arrays and recordings as traces" if hasattr(value, "shape") or isinstance(value, Recording) else ""
    raise InputError(
        f"channel must be one of {', '.join(CHANNELS)}, a function, or module:function, not {shown(value)}{hint}"
    )


def _traces(spec: Field[Any], value: Any) -> str | Recording:
    if isinstance(value, Recording):
        return value
    if not isinstance(value, str | os.PathLike):
        raise InputError(
            f"traces must be a path or a Recording, not {shown(value)}. Say what an array holds with "
            "beam_env.Recording(channels=h), Recording(powers=p, unit='db') or Recording(best_beams=i, beams=64)"
        )
    return convert(spec, str, value)


def _shape(spec: Field[Any], value: Any) -> Shape:
    if isinstance(value, str) and (grid := re.fullmatch(r"(\d+)[xX](\d+)", value)):
        value = int(grid[1]), int(grid[2])
    sides = convert(spec, tuple[int, ...], value)
    shape = sides[0] if len(sides) == 1 else sides
    if len(sides) not in (1, 2) or not 2 <= size_of(shape) <= spec.metadata["high"]:
        raise InputError(f"{spec.name} must be a number or (rows, columns), 2 to 1,024 in all, not {shown(value)}")
    return shape


def _beam_numbers(spec: Field[Any], value: Any) -> tuple[int, ...]:
    beams = convert(spec, tuple[int, ...], value)
    if not np.iterable(value):
        raise InputError(
            f"first_probes={value} is ambiguous: write first_probes=[{value}] for that one beam, or "
            f"num_first_probes={value} for so many beams"
        )
    return beams


def _codebook(spec: Field[Any], value: Any) -> str | OwnBeams:
    names = ("wide", "narrow", "hierarchical") if spec.name == "probe_codebook" else ("narrow",)
    if isinstance(value, OwnBeams) or (isinstance(value, str) and value in names):
        return value
    if isinstance(value, str | os.PathLike) and not os.fspath(value).lower().endswith((".npy", ".mat")):
        raise InputError(
            f"{spec.name} must be one of {', '.join(names)}, an array, or a .npy or .mat file, not {shown(value)}"
        )
    return OwnBeams(spec.name, value)


def _columns(spec: Field[Any], value: Any) -> tuple[tuple[str, str], ...]:
    try:
        pairs = [re.split("[=:]", part, maxsplit=1) for part in value.split(",")] if isinstance(value, str) else value
        names = {
            role.strip().lower(): "+".join(name) if isinstance(name, list | tuple) else str(name).strip()
            for role, name in dict(pairs).items()
        }
    except TypeError, ValueError, AttributeError:
        raise InputError(
            f"trace_columns must name columns by their roles, as in pass=tag,time=t, not {shown(value)}"
        ) from None
    refuse_unknown("role in trace_columns:", names, ROLES)
    return tuple(sorted(names.items()))


def _origin(spec: Field[Any], value: Any) -> tuple[float, ...]:
    degrees = convert(spec, tuple[float, ...], value)
    if len(degrees) != 2 or abs(degrees[0]) >= 90:
        raise InputError(f"context_origin must be a latitude and a longitude in degrees, not {shown(value)}")
    return degrees


@dataclass(frozen=True)
class Settings(Checked):
    """All that defines an environment. `make_settings` builds it from an id and keyword arguments."""

    scenario: str = option("default", f"a named set of other settings: {', '.join(SCENARIOS)}", read=_scenario)
    channel: Any = option("cost", "cost (COST2100-style), uma or umi (TR 38.901), or your function", read=_channel)
    tx_power_dbm: float = option(15.0, "transmit power", -100, 100)
    noise_dbm: float = option(-105.0, "noise power of one measurement", -200, 0)
    implementation_loss_db: float = option(8.2, "loss on top of the path loss; the one fitted value", 0, 100)
    element_snr_db: float | None = option(None, "in place of those three: each episode's SNR at one element", -100, 100)
    speed_mps: tuple[float, float] = option((10.0, 50.0), "speed at the start: a number or a low, high pair", 0, 500)
    acceleration_mps2: float = option(8.0, "largest acceleration along the heading; 0 if speed_mps is 0", 0, 100)
    slots: int = option(10, "slots in an episode; 200 in BeamAccess-v0", 1, 100_000)
    slot_ms: float = option(100.0, "time from one slot to the next", 0.001, 10_000)
    radius_m: float = option(100.0, "radius of the site around the base station", 0, 10_000)
    carrier_ghz: float = option(28.0, "carrier frequency", 0.1, 1_000)
    k_factor_db: float = option(8.0, "line-of-sight power over that of the visible clusters", -50, 100)
    clusters: int = option(15, "clusters of scatterers", 0, 200)
    scatterers: int = option(20, "scatterers in a cluster", 1, 200)
    shadowing_db: float = option(4.0, "standard deviation of the link's shadowing", 0, 20)
    cluster_shadowing_db: float = option(4.0, "standard deviation of each cluster's shadowing", 0, 20)
    blockage: float = option(0.0, "share of the time in which the line of sight is blocked", 0, 1, _share)
    blockage_loss_db: float = option(20.0, "loss of a blocked line of sight", 0, 100)
    blockage_duration_ms: float = option(500.0, "mean duration of a blockage", 0.001, 1_000_000)
    antennas: Shape = option(64, "elements of the array: a number, or rows x columns", 1, 1_024, _shape)
    narrow_beams: Shape = option(64, "beams that can be served: a number, or rows x columns", 1, 1_024, _shape)
    wide_beams: Shape = option(16, "wide beams; they use as many elements", 1, 1_024, _shape)
    beam_spacing: Literal["angle", "sine"] = option("angle", "whether beams are uniform in angle or in its sine")
    zenith_deg: tuple[float, float] = option((90.0, 135.0), "what the rows of a planar array's beams cover", 0, 180)
    azimuth_deg: tuple[float, float] = option((-60.0, 60.0), "what their columns cover", -90, 90)
    probe_cost: float = option(0.01, "reward that one probe costs", 0, 1_000)
    probe_codebook: str | OwnBeams = option(
        "wide", "the beams that can be measured: wide, narrow, hierarchical, or your own", read=_codebook
    )
    serve_codebook: str | OwnBeams = option(
        "narrow", "the beams that can be served: narrow, or your own", read=_codebook
    )
    phase_bits: int | None = option(None, "bits of the phase shifters of the probing beams", 1, 16)
    max_probes: int = option(16, "in BeamDesign-v0: the vectors to measure that an action holds", 1, 1_024)
    constant_modulus: bool = option(False, "in BeamDesign-v0: only the phases of each vector are kept")
    rounds: int = option(1, "steps, each with a measurement, in one slot", 1, 1_024)
    first_probes: tuple[int, ...] | None = option(
        None, "the beams that reset measures", 0, 2 * MOST_BEAMS, _beam_numbers
    )
    num_first_probes: int | None = option(None, "in place of first_probes: so many, spread evenly", 0, 2 * MOST_BEAMS)
    fixed_probes: bool = option(False, "every slot measures first_probes, whatever the action says")
    delay_slots: int = option(0, "a beam is scored this many slots after its measurements", 0, 1_000)
    observe_slots: int | None = option(None, "in a cycle from slot 1: the slots that may be measured", 1, 100_000)
    predict_slots: int | None = option(None, "the slots after those, in which nothing is measured", 0, 100_000)
    context: bool = option(False, "the observation ends with side information, such as the user's position")
    position_noise_m: float = option(1.0, "standard deviation of the error of each coordinate of it", 0, 10_000)
    context_origin: tuple[float, float] | None = option(
        None, "the latitude and longitude from which a recording's positions are counted", -360, 360, _origin
    )
    measurement: Literal["complex", "power", "rsrp"] = option("complex", "what a probe reports")
    warmup_slots: int = option(60, "first slots of BeamAccess-v0, which its metrics leave out", 0, 100_000)
    traces: str | Recording | None = option(None, "a Recording, a file or a folder to play", read=_traces)
    trace_unit: Literal["db", "linear"] | None = option(None, "unit of recorded powers, where the file does not say")
    trace_first_index: int | None = option(None, "number of the first beam in recorded indices", 0, 1)
    trace_columns: tuple[tuple[str, str], ...] | None = option(
        None, "a table's columns by their roles, as in pass=a+b,time=none,power=rsrp_*", read=_columns
    )
    split: Literal["train", "validation", "test"] = option("train", "the set of episodes")
    split_seed: int = option(0, "chooses the split of a recording's passes", 0, 2**63 - 1)

    task: TaskCapabilities = field(default=TaskCapabilities(), repr=False)
    source: SourceCapabilities = field(default=SourceCapabilities(), repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        _refuse_unused(self.task, self.source, filter(self.is_changed, self.task.unused | self.source.unused))
        if self.element_snr_db is not None:
            _refuse_link_budget(filter(self.is_changed, LINK_BUDGET))
        self._check_supported(self.source, "on")
        self._check_supported(self.task, "in")
        if self.source.has_array:
            self._check_beams()
        first = self.first_probes or ()
        if len(set(first)) < len(first) or max(first, default=0) >= self.probe_beams:
            raise InputError(f"first_probes must be distinct beams from 0 to {self.probe_beams - 1}, not {first}")
        if self.first_probes is not None and self.num_first_probes is not None:
            raise InputError("give first_probes or num_first_probes, not both")
        if (self.num_first_probes or 0) > self.probe_beams:
            raise InputError(f"num_first_probes is {self.num_first_probes}, but {self.probe_beams} beams can be probed")
        if self.fixed_probes and self.rounds > 1:
            raise InputError(f"with fixed_probes a slot has one round, not rounds={self.rounds}")
        if self.task.designs_beams:
            self._check_phases()
        if (self.observe_slots is None) != (self.predict_slots is None):
            raise InputError("give both observe_slots and predict_slots, which make one cycle of slots")
        if "warmup_slots" not in self.task.unused and self.warmup_slots >= self.slots:
            raise InputError(f"warmup_slots ({self.warmup_slots}) must be less than slots ({self.slots})")

    def _check_supported(self, owner: SourceCapabilities | TaskCapabilities, preposition: str) -> None:
        for name, supported in owner.supported.items():
            value = getattr(self, name)
            if (self.num_narrow if name == "narrow_beams" else value) not in supported:
                raise InputError(
                    f"{name}={value!r} is not supported {preposition} {owner.title}, because {owner.reasons[name]}. "
                    f"Use {' or '.join(map(repr, supported))}"
                )

    def _check_phases(self) -> None:
        if self.phase_bits and not self.constant_modulus:
            raise InputError(
                f"in {self.env_id}, phase_bits rounds the phases that constant_modulus=True keeps; set both"
            )

    def _check_beams(self) -> None:
        for name in ("antennas", "narrow_beams", "wide_beams"):
            if isinstance(getattr(self, name), tuple) and not self.source.covers_sector:
                raise InputError(f"{name} must have one row, because {self.source.title} has a line of elements")
        for name in ("probe_codebook", "serve_codebook"):
            if isinstance(own := getattr(self, name), OwnBeams) and len(own.weights) != self.num_antennas:
                raise InputError(
                    f"{name} must have shape [{self.num_antennas} antennas, beams], not {own.weights.shape}"
                )
        narrow, wide = self.narrow_beams, self.wide_beams
        if isinstance(self.serve_codebook, OwnBeams):
            if self.serve_codebook.weights.shape[1] != self.num_narrow:
                raise InputError(f"narrow_beams is {narrow}, but serve_codebook has {self.serve_codebook}")
        elif any(fine % coarse for fine, coarse in zip(shape_of(narrow), shape_of(wide), strict=True)):
            raise InputError(f"narrow_beams ({narrow}) must be a multiple of wide_beams ({wide})")
        if any(beams > elements for beams, elements in zip(shape_of(wide), self.array.shape, strict=True)):
            raise InputError(f"wide_beams ({wide}) cannot exceed antennas ({self.antennas})")

    @property
    def env_id(self) -> str:
        """The id of the environment."""
        return self.task.title

    @property
    def channel_name(self) -> str:
        """The name of the simulated channel, or `module:function` of the user's."""
        named = self.channel if hasattr(self.channel, "__qualname__") else type(self.channel)
        return self.channel if isinstance(self.channel, str) else f"{named.__module__}:{named.__qualname__}"

    @property
    def array(self) -> Array:
        """The antenna array."""
        return Array(*shape_of(self.antennas), self.source.element)

    @property
    def link_budget_db(self) -> float:
        """The SNR at one element before the path loss: transmit power, less noise and the implementation loss."""
        return self.tx_power_dbm - self.noise_dbm - self.implementation_loss_db

    @property
    def num_antennas(self) -> int:
        """M, the number of elements."""
        return size_of(self.antennas)

    @property
    def num_narrow(self) -> int:
        """N, the number of beams that can be served."""
        return size_of(self.narrow_beams)

    @property
    def num_wide(self) -> int:
        """The number of wide beams."""
        return size_of(self.wide_beams)

    @property
    def hierarchy(self) -> list[tuple[int, int]]:
        """The grid of each level of the hierarchical codebook, coarse to fine: each is half the next, rounded up.

        On a planar array the halving stops at the wide beams, so that they are a level.
        """
        grids = [shape_of(self.narrow_beams)]
        least = shape_of(self.wide_beams) if self.source.covers_sector else (1, 1)
        while True:
            last = grids[0]
            rows, columns = (min(max(ceil(side / 2), low), side) for side, low in zip(last, least, strict=True))
            if (rows, columns) == last or rows * columns < 2:
                return grids
            grids.insert(0, (rows, columns))

    @property
    def probe_beams(self) -> int:
        """P, the size of the probe codebook."""
        if isinstance(self.probe_codebook, OwnBeams):
            return self.probe_codebook.weights.shape[1]
        if self.probe_codebook == "hierarchical":
            return sum(map(size_of, self.hierarchy))
        return self.num_wide if self.probe_codebook == "wide" else self.num_narrow

    @property
    def context_size(self) -> int:
        """C, the number of values of side information at the end of an observation."""
        return self.source.context_values if self.context else 0

    def is_predicted(self, slot: Any) -> Any:
        """Whether nothing is measured in these slots, counted from 0, because they lie in a prediction window."""
        return in_prediction_window(slot, self.observe_slots or 1, self.predict_slots or 0)

    def is_changed(self, name: str) -> bool:
        """Whether a setting differs from its default."""
        return bool(getattr(self, name) != self.source.defaults.get(name, getattr(Settings, name)))

    def replace(self, /, **changes: Any) -> Settings:
        """A copy with some settings changed; None means the default. The source stays the same."""
        changes = read_keywords(changes)
        for name in READING & changes.keys():
            if changes[name] != getattr(self, name):
                raise InputError(f"replace cannot change {name}, because that chooses the source; call make_settings")
        return resolve(self.task, self.source, {name: getattr(self, name) for name in options_of(self)}, changes)

    def in_force(self) -> dict[str, Any]:
        """Every setting that has an effect with this id and source, as keyword arguments that make them again."""
        unused = self.source.unused | self.task.unused | {"scenario"}
        if self.element_snr_db is not None:
            unused |= LINK_BUDGET
        if not self.context:
            unused |= OF_CONTEXT
        return {name: getattr(self, name) for name in options_of(self) if name not in unused}


def read_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments in their settings' own types, on top of the settings of the scenario that they name."""
    specs = options_of(Settings)
    refuse_unknown("setting", keywords, specs)
    values = {name: None if value is None else checked(specs[name], value) for name, value in keywords.items()}
    named = dict(SCENARIOS[values.get("scenario") or "default"])
    if values.get("num_first_probes") is not None:
        named.pop("first_probes", None)
    if values.get("speed_mps") == STANDING:
        named.pop("acceleration_mps2", None)
    return values | {name: value for name, value in named.items() if values.get(name) is None}


def resolve(
    task: TaskCapabilities, source: SourceCapabilities, before: Mapping[str, Any], changes: Mapping[str, Any]
) -> Settings:
    """Apply changes that `read_keywords` has checked to the settings `before`, and fill in the defaults."""
    _refuse_unused(task, source, [name for name, value in changes.items() if value is not None])
    defaults = {name: source.defaults.get(name, getattr(Settings, name)) for name in options_of(Settings)}
    given = {name: value for name, value in changes.items() if value is not None}
    values = defaults | {name: value for name, value in before.items() if name not in changes} | given
    if "element_snr_db" in given:
        _refuse_link_budget(given.keys() & LINK_BUDGET)
    if not values["context"]:
        if names := sorted(given.keys() & OF_CONTEXT):
            raise InputError(f"{names[0]} applies only with context=True")
        values |= {name: defaults[name] for name in OF_CONTEXT}
    if given.keys() & FIRST_PROBES:
        values |= {name: given.get(name) for name in FIRST_PROBES}
    for name in ("antennas", "narrow_beams", "wide_beams"):
        if not source.covers_sector and shape_of(values[name])[0] == 1:
            values[name] = size_of(values[name])  # a line is a plane of one row
    own = given.get("serve_codebook")
    if isinstance(own, OwnBeams) and "narrow_beams" not in given:
        count = own.weights.shape[1]
        values["narrow_beams"] = values["narrow_beams"] if size_of(values["narrow_beams"]) == count else count
    if source.has_array and "wide_beams" not in given:
        values |= _beams_that_fit(values, given, source)
    if "warmup_slots" not in task.unused | given.keys() and values["slots"] <= values["warmup_slots"]:
        values["warmup_slots"] = min(1, values["slots"] - 1)
    for name, value in _implied_defaults(source, values).items():
        was_chosen = name in before and name not in changes and before[name] != _implied_defaults(source, before)[name]
        if name not in given and not was_chosen:
            values[name] = value
    return Settings(**values, task=task, source=source)


def _beams_that_fit(values: Mapping[str, Any], given: Mapping[str, Any], source: SourceCapabilities) -> dict[str, Any]:
    """The array's usual beams, in place of default wide beams that need more elements than it has."""
    array = Array(*shape_of(values["antennas"]))
    if all(beams <= elements for beams, elements in zip(shape_of(values["wide_beams"]), array.shape, strict=True)):
        return {}
    usual = array.usual_beams(source.covers_sector)
    if given.keys() & {"narrow_beams", "serve_codebook"}:
        del usual["narrow_beams"]
    return usual


def _implied_defaults(source: SourceCapabilities, values: Mapping[str, Any]) -> dict[str, float]:
    """The defaults that follow from other settings."""
    implied = {}
    if "acceleration_mps2" not in source.unused:
        implied["acceleration_mps2"] = 0.0 if values["speed_mps"] == STANDING else Settings.acceleration_mps2
    if source.recording is not None:
        implied["probe_cost"] = min(Settings.probe_cost, COSTLIEST_SCAN / size_of(values["narrow_beams"]))
    return implied


def _refuse_unused(task: TaskCapabilities, source: SourceCapabilities, names: Iterable[str]) -> None:
    for name in sorted(names):
        for owner in (task, source):
            if name in owner.unused:
                raise InputError(f"{name} does not apply to {owner.title}")


def _refuse_link_budget(names: Iterable[str]) -> None:
    if names := sorted(names):
        raise InputError(f"element_snr_db takes the place of the link budget, so {names[0]} does not apply beside it")
