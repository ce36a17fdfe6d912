"""The settings of the environments: flat keywords, resolved once into a complete, frozen value."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from math import ceil
from typing import Any, Literal

from beam_env import setting_values
from beam_env.array import MOST_BEAMS, Array, Element, Shape, shape_of, size_of
from beam_env.capabilities import LINK_BUDGET, OF_CONTEXT, OF_RSRP, READING, SourceCapabilities, TaskCapabilities
from beam_env.errors import InputError, refuse_unknown
from beam_env.fields import Checked, checked, option, options_of
from beam_env.kernels.layout import in_prediction_window
from beam_env.own_beams import OwnBeams
from beam_env.recording import Recording
from beam_env.scenarios import SCENARIOS

SPLITS = ("train", "validation", "test")
FIRST_PROBES = ("first_probes", "num_first_probes")  # two ways to say one thing, of which only one may be given
PROBING = ("probe_codebook", "rounds", *FIRST_PROBES, "max_probes")  # the settings that are an agent's to choose
NO_WINDOWS = {"observe_slots": None, "predict_slots": None}  # the settings with which every slot may be measured
COSTLIEST_SCAN = 0.64  # on a recording and with beam pairs, a full scan costs at most this much reward by default
STANDING = (0.0, 0.0)  # the range of speeds of a user that stands still
HANDSET_ELEMENT = Element(gain_db=5.0, beamwidth_deg=90.0, floor_db=25.0)  # of a user with two panels
# Settings that have an effect only under a condition: their names, the condition in words, and its test.
_CONDITIONAL: tuple[tuple[Iterable[str], str, Callable[[Mapping[str, Any]], bool]], ...] = (
    (OF_CONTEXT, "with context=True", lambda values: values["context"]),
    (OF_RSRP, "with measurement='rsrp'", lambda values: values["measurement"] == "rsrp"),
    (["isd_m"], "with sites", lambda values: values["sites"] is not None),
    (["radius_m"], "without sites, whose size is isd_m", lambda values: values["sites"] is None),
)


@dataclass(frozen=True)
class Settings(Checked):
    """All that defines an environment. `make_settings` builds it from an id and keyword arguments."""

    scenario: str = option(
        "default", f"a named set of other settings: {', '.join(SCENARIOS)}", read=setting_values.read_scenario
    )
    channel: Any = option(
        "cost", "cost (COST2100-style), uma or umi (TR 38.901), or your function", read=setting_values.read_channel
    )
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
    blockage: float = option(
        0.0, "share of the time in which the line of sight is blocked", 0, 1, setting_values.read_blockage
    )
    blockage_loss_db: float = option(20.0, "loss of a blocked line of sight", 0, 100)
    blockage_duration_ms: float = option(500.0, "mean duration of a blockage", 0.001, 1_000_000)
    antennas: Shape = option(
        64, "elements of the array: a number, or rows x columns", 1, 1_024, setting_values.read_shape
    )
    narrow_beams: Shape = option(
        64, "beams that can be served: a number, or rows x columns", 1, MOST_BEAMS, setting_values.read_shape
    )
    wide_beams: Shape = option(16, "wide beams; they use as many elements", 1, 1_024, setting_values.read_shape)
    beam_spacing: Literal["angle", "sine"] = option("angle", "whether beams are uniform in angle or in its sine")
    zenith_deg: tuple[float, float] = option((90.0, 135.0), "what the rows of a planar array's beams cover", 0, 180)
    azimuth_deg: tuple[float, float] = option((-60.0, 60.0), "what their columns cover", -90, 90)
    ue_antennas: Shape = option(
        1, "elements of each of the user's panels: a number, or rows x columns", 1, 256, setting_values.read_user_shape
    )
    ue_beams: Shape = option(1, "the user's beams on each panel, likewise", 1, 1_024, setting_values.read_user_shape)
    ue_panels: int = option(1, "the user's panels; two stand back to back", 1, 2)
    ue_rotation_dps: float = option(0.0, "degrees a second by which the user turns about the vertical", -36_000, 36_000)
    beam_pairs: bool = option(False, "the agent chooses the user's beam too; if not, the best one is free")
    polarisations: int = option(1, "at each end of the link", 1, 2)
    sites: int | None = option(
        None, "1, 7 or 19 sites of three sectors; unset, one sector", 1, 19, setting_values.read_sites
    )
    isd_m: float = option(500.0, "distance between neighbouring sites; 200 in umi", 0, 1_900)
    indoor: float = option(0.0, "share of the users that are indoors", 0, 1)
    probe_cost: float = option(0.01, "reward that one probe costs", 0, 1_000)
    probe_codebook: str | OwnBeams = option(
        "wide",
        "the beams that can be measured: wide, narrow, hierarchical, or your own",
        read=setting_values.read_codebook,
    )
    serve_codebook: str | OwnBeams = option(
        "narrow", "the beams that can be served: narrow, or your own", read=setting_values.read_codebook
    )
    phase_bits: int | None = option(None, "bits of the phase shifters of the probing beams", 1, 16)
    max_probes: int = option(16, "in BeamDesign-v0: the vectors to measure that an action holds", 1, 1_024)
    constant_modulus: bool = option(False, "in BeamDesign-v0: only the phases of each vector are kept")
    rounds: int = option(1, "steps, each with a measurement, in one slot", 1, 1_024)
    first_probes: tuple[int, ...] | None = option(
        None, "the beams that reset measures", 0, 2 * MOST_BEAMS, setting_values.read_beam_numbers
    )
    num_first_probes: int | None = option(None, "in place of first_probes: so many, spread evenly", 0, 2 * MOST_BEAMS)
    fixed_probes: bool = option(False, "every slot measures first_probes, whatever the action says")
    delay_slots: int = option(0, "a beam is scored this many slots after its measurements", 0, 1_000)
    observe_slots: int | None = option(None, "in a cycle from slot 1: the slots that may be measured", 1, 100_000)
    predict_slots: int | None = option(None, "the slots after those, in which nothing is measured", 0, 100_000)
    context: bool = option(False, "the observation ends with side information, such as the user's position")
    position_noise_m: float = option(1.0, "standard deviation of the error of each coordinate of it", 0, 10_000)
    context_origin: tuple[float, float] | None = option(
        None,
        "the latitude and longitude from which a recording's positions are counted",
        -360,
        360,
        setting_values.read_origin,
    )
    measurement: Literal["complex", "power", "rsrp", "ideal"] = option("complex", "what a probe reports")
    rsrp_error_db: float = option(0.0, "standard deviation of a Gaussian error of each RSRP", 0, 30)
    rsrp_step_db: float = option(2.0, "the step in which a report gives the beams below its strongest", 0.01, 30)
    report_beams: int | None = option(None, "a report holds only so many of the strongest beams", 1, 2 * MOST_BEAMS)
    warmup_slots: int = option(60, "first slots of BeamAccess-v0, which its metrics leave out", 0, 100_000)
    traces: str | Recording | None = option(
        None, "a Recording, a file or a folder to play", read=setting_values.read_traces
    )
    trace_unit: Literal["db", "linear"] | None = option(None, "unit of recorded powers, where the file does not say")
    trace_first_index: int | None = option(None, "number of the first beam in recorded indices", 0, 1)
    trace_columns: tuple[tuple[str, str], ...] | None = option(
        None,
        "a table's columns by their roles, as in pass=a+b,time=none,power=rsrp_*",
        read=setting_values.read_columns,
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
        self._check_sizes()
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
        totals = {  # these may be arranged in any grid
            "narrow_beams": size_of(self.narrow_beams),
            "ue_antennas": self.num_ue_antennas,
            "ue_beams": self.num_ue_beams,
        }
        for name, supported in owner.supported.items():
            value = getattr(self, name)
            if totals.get(name, value) not in supported:
                on_panels = (
                    " on both panels together" if name in ("ue_antennas", "ue_beams") and self.ue_panels > 1 else ""
                )
                raise InputError(
                    f"{name}={value!r} is not supported {preposition} {owner.title}, because {owner.reasons[name]}. "
                    f"Use {' or '.join(map(repr, supported))}{on_panels}"
                )

    def _check_phases(self) -> None:
        if self.phase_bits and not self.constant_modulus:
            raise InputError(
                f"in {self.env_id}, phase_bits rounds the phases that constant_modulus=True keeps; set both"
            )

    def _check_sizes(self) -> None:
        for name in ("antennas", "narrow_beams", "wide_beams"):
            if size_of(getattr(self, name)) < 2 and (name == "antennas" or not (self.sites or self.source.recording)):
                raise InputError(f"{name} must be 2 or more in all, not {getattr(self, name)}")
        if self.num_narrow > MOST_BEAMS:
            raise InputError(
                f"{size_of(self.narrow_beams):,} narrow_beams and {self.num_ue_beams} of the user's make "
                f"{self.num_narrow:,} beam_pairs, past the limit of {MOST_BEAMS:,}"
            )

    def _check_beams(self) -> None:
        if self.ue_antennas == 1 and self.ue_beams != 1:
            raise InputError(f"ue_beams is {self.ue_beams}, but one antenna has one beam; set ue_antennas too")
        user_grids = ("ue_antennas", "ue_beams") if self.source.is_horizontal else ()
        for name in user_grids:
            if isinstance(getattr(self, name), tuple):
                raise InputError(f"{name} must have one row, because all paths of {self.source.title} are horizontal")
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
            if self.serve_codebook.weights.shape[1] != size_of(narrow):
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
    def ue_array(self) -> Array:
        """One panel of the user. The elements of a single panel are isotropic."""
        return Array(*shape_of(self.ue_antennas), HANDSET_ELEMENT if self.ue_panels == 2 else Element())

    @property
    def site_radius_m(self) -> float:
        """`radius_m` or, with `sites`, the distance to a corner of a site's hexagon."""
        return self.isd_m / 3**0.5 if self.sites else self.radius_m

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
        """N, the number of beams that can be served; with `beam_pairs`, of pairs."""
        return size_of(self.narrow_beams) * self.pairs_per_beam

    @property
    def num_ue_antennas(self) -> int:
        """The user's elements, on all panels."""
        return self.ue_panels * size_of(self.ue_antennas)

    @property
    def num_ue_beams(self) -> int:
        """U, the user's beams, on all panels."""
        return self.ue_panels * size_of(self.ue_beams)

    @property
    def pairs_per_beam(self) -> int:
        """U with `beam_pairs`, and otherwise 1. A pair's number is beam * U + the user's beam."""
        return self.num_ue_beams if self.beam_pairs else 1

    @property
    def channel_shape(self) -> tuple[int, ...]:
        """The shape of one tap of the channel: (antennas,) or, if the user has several, (its antennas, antennas)."""
        return (self.num_antennas,) if self.num_ue_antennas == 1 else (self.num_ue_antennas, self.num_antennas)

    @property
    def adds_noise(self) -> bool:
        """Whether the link adds noise to a measurement."""
        return self.source.has_noise and self.measurement != "ideal"

    @property
    def has_mrt_gain(self) -> bool:
        """Whether the best possible vector is known. That takes the channel, and a user with one antenna."""
        return self.source.has_channels and self.num_ue_antennas == 1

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
        """P, the size of the probe codebook; with `beam_pairs`, its pairs."""
        if isinstance(self.probe_codebook, OwnBeams):
            return self.probe_codebook.weights.shape[1] * self.pairs_per_beam
        grids = {"wide": [self.wide_beams], "narrow": [self.narrow_beams]}.get(self.probe_codebook) or self.hierarchy
        return sum(map(size_of, grids)) * self.pairs_per_beam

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
        unused |= frozenset(without_effect(vars(self)))
        return {name: getattr(self, name) for name in options_of(self) if name not in unused}


def without_effect(values: Mapping[str, Any]) -> dict[str, str]:
    """The settings that have no effect beside these values, each with the condition under which it has one."""
    return {name: condition for names, condition, holds in _CONDITIONAL if not holds(values) for name in names}


def read_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Keyword arguments in their settings' own types, on top of the settings of the scenario that they name."""
    specs = options_of(Settings)
    refuse_unknown("setting", keywords, specs)
    values = {name: None if value is None else checked(specs[name], value) for name, value in keywords.items()}
    named = dict(SCENARIOS[values.get("scenario") or "default"])
    for name in ("sites", *NO_WINDOWS):  # for these, None is a value of its own
        if name in named and values.get(name, 0) is None:
            raise InputError(
                f"the scenario {values['scenario']} sets {name}, so None cannot switch it off; "
                "give the other settings without the scenario"
            )
    if (
        values.get("beam_pairs")
        and "first_probes" in named
        and not any(values.get(name) is not None for name in FIRST_PROBES)
    ):
        raise InputError(
            f"the first_probes of {values['scenario']} are beams; with beam_pairs, give pairs in their place"
        )
    if values.get("num_first_probes") is not None:
        named.pop("first_probes", None)
    if values.get("ue_antennas") == 1:
        named.pop("ue_beams", None)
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
    for name, condition in without_effect(values).items():
        if name in given:
            raise InputError(f"{name} applies only {condition}")
        values[name] = defaults[name]
    forgot_beams = not before and "ue_beams" not in given and values["ue_beams"] == values["ue_panels"] == 1
    if forgot_beams and values["beam_pairs"] and values["ue_antennas"] != 1:
        raise InputError("beam_pairs needs ue_beams too, because by default the user has one beam")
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
    scan = size_of(values["narrow_beams"])
    if values["beam_pairs"]:
        scan *= values["ue_panels"] * size_of(values["ue_beams"])
    is_capped = source.recording is not None or values["beam_pairs"]
    implied["probe_cost"] = min(Settings.probe_cost, COSTLIEST_SCAN / scan) if is_capped else Settings.probe_cost
    return implied


def _refuse_unused(task: TaskCapabilities, source: SourceCapabilities, names: Iterable[str]) -> None:
    for name in sorted(names):
        for owner in (task, source):
            if name in owner.unused:
                raise InputError(f"{name} does not apply to {owner.title}")


def _refuse_link_budget(names: Iterable[str]) -> None:
    if names := sorted(names):
        raise InputError(f"element_snr_db takes the place of the link budget, so {names[0]} does not apply beside it")
