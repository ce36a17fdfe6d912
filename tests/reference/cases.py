"""What the tests against the reference draw: a source with its file, the settings, and an agent.

A new setting gets a line in the table of the part that it belongs to. A new source gets a function and a line in
`SOURCES`. Hypothesis draws the sizes and the settings, and the bulk of a file comes from a generator that it seeds.
"""

import math
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from simple_agents import Wanderer, WandererWithScores
from slow import beams, sources
from slow.draws import SPLITS
from slow.settings import ACCESS, grid, resolve

from beam_env import Recording

ALIGN = "BeamAlign-v0"
ALIGN_3GPP = "BeamAlign3GPP-v0"


def seeded(examples):
    """The same examples in every run."""
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        suppress_health_check=[HealthCheck.too_slow],
    )


def one_of(*values):
    return st.sampled_from(values)


ANY_SOURCE = {
    "probe_cost": one_of(0.3, 0.03, 0.0),  # at 0.3, four probes take more than the whole slot
    "split": one_of(*SPLITS),
}
ALIGNMENT = {
    "delay_slots": one_of(1, 2, 3),
    "fixed_probes": st.booleans(),
    "rounds": one_of(2, 3),
}
LINK_BUDGET = {
    "tx_power_dbm": one_of(-20, 25, 70),  # RSRP meets both ends of its range
    "noise_dbm": one_of(-90.5, -150),
    "implementation_loss_db": one_of(0, 3),
}
STRENGTH = one_of({"element_snr_db": one_of(-5, 20)}, LINK_BUDGET)  # only one of them may be given
LINE = {"beam_spacing": one_of("angle", "sine")}
SECTOR = {"zenith_deg": one_of((80, 140)), "azimuth_deg": one_of((-35, 50))}
MOTION = {"speed_mps": one_of(0, 40, (5, 15)), "blockage": one_of(0.5)}
COST_SCENE = {"clusters": one_of(0, 3), "k_factor_db": one_of(-5)}
TR38901_SCENE = {"channel": one_of("uma", "umi")}
URBAN = {"polarisations": one_of(2), "indoor": one_of(0.5), "sites": one_of(1, 7)}
RSRP = {"rsrp_error_db": one_of(3), "rsrp_step_db": one_of(0.5, 4), "report_beams": one_of(1, 3)}
PAIRS = {"beam_pairs": one_of(True)}
CONTEXT = {"context": st.booleans()}
PASSES = {"split_seed": one_of(1, 7)}

# (antennas, narrow beams, wide beams)
LINES = one_of((8, 8, 2), (8, 16, 4), (6, 12, 3), (5, 10, 5), (12, 6, 2), (20, 20, 20), (8, 72, 8))
PLANES = one_of(((2, 4), (2, 8), (1, 2)), ((4, 2), (4, 4), (2, 2)), ((3, 3), (3, 6), (1, 3)))


def some(draw, *tables):
    """Some of the settings of these tables. The others stay at their defaults."""
    keywords = {}
    for table in tables:
        for name, values in table.items():
            if draw(st.booleans()):
                keywords[name] = draw(values)
    return keywords


def array(draw, shapes):
    return dict(zip(("antennas", "narrow_beams", "wide_beams"), draw(shapes), strict=True))


def complex_normal(rng, *shape):
    return rng.normal(size=shape) + 1j * rng.normal(size=shape)


def new_file(name):
    """A path that no earlier case has had, in the test's scratch folder."""
    return str(Path(tempfile.mkdtemp(dir=".")) / name)


def position(draw):
    return draw(one_of({}, {"context": True}, {"context": True, "position_noise_m": 2.5}))


def windows(draw):
    if draw(one_of(True, False, False)):
        return {"observe_slots": draw(one_of(1, 2, 3)), "predict_slots": draw(one_of(2, 1, 0))}
    return {}


def cost(draw, rng, env_id):
    strength = LINK_BUDGET if env_id == ACCESS else draw(STRENGTH)
    keywords = array(draw, LINES) | some(draw, strength, LINE, MOTION, COST_SCENE)
    keywords |= position(draw) | {"slots": draw(st.integers(1, 7))}
    return sources.SimulatorAtMobile() if env_id == ACCESS else sources.Simulator(), keywords


def tr38901(draw, rng, env_id):
    keywords = array(draw, PLANES) | some(draw, draw(STRENGTH), SECTOR, MOTION, TR38901_SCENE)
    keywords |= position(draw) | {"slots": draw(st.integers(1, 5))}
    return sources.Simulator(), keywords


def user_array(draw, shapes):
    keywords = {"ue_antennas": draw(shapes), "ue_beams": draw(shapes)}
    return keywords | some(draw, PAIRS, {"ue_panels": one_of(2)})


def cost_at_both_ends(draw, rng, env_id):
    source, keywords = cost(draw, rng, env_id)
    return source, keywords | user_array(draw, one_of(2, 3)) | some(draw, {"ue_rotation_dps": one_of(400)})


def urban_at_both_ends(draw, rng, env_id):
    source, keywords = tr38901(draw, rng, env_id)
    return source, keywords | some(draw, URBAN) | draw(one_of(user_array(draw, one_of(2, (2, 2))), {}))


def function_at_both_ends(draw, rng, env_id):
    keywords = array(draw, draw(one_of(LINES, PLANES))) | user_array(draw, one_of(3, (2, 1)))

    def channel(rng, s):
        antennas = sources.user_antennas(s), math.prod(grid(s.antennas))
        return 1e-5 * complex_normal(rng, s.slots + s.delay_slots, *antennas)

    return sources.Function(), keywords | some(draw, draw(STRENGTH)) | {"channel": channel, "slots": 3}


def recording_at_both_ends(draw, rng, env_id):
    keywords = array(draw, LINES) | some(draw, draw(STRENGTH), PAIRS, {"ue_beams": one_of(3, 1)})
    antennas, taps = keywords.pop("antennas"), draw(one_of((), (2,)))
    passes = {
        name: 1e-5 * complex_normal(rng, slots, *taps, 2, antennas)
        for name, slots in lengths_of_passes(draw, rng).items()
    }
    axes = "slot tap ue antenna" if taps else "slot ue antenna"
    keywords["traces"] = Recording(channels=list(passes.values()), axes=axes, names=list(passes))
    defaults = {"antennas": antennas, "ue_antennas": 2, "ue_beams": 2, "measurement": "power" if taps else "complex"}
    return sources.Rays(passes, **defaults), keywords


def recorded_pairs(draw, rng, env_id):
    passes = {name: rng.normal(-85, 9, (slots, 6, 3)).round(1) for name, slots in lengths_of_passes(draw, rng).items()}
    source = sources.LogOfPairs(passes, None, 6)
    source.defaults["ue_beams"] = 3
    recording = Recording(powers=list(passes.values()), unit="db", axes="slot beam ue", names=list(passes))
    return source, {"traces": recording} | some(draw, PAIRS)


def rays(draw, rng, keywords):
    antennas = keywords.pop("antennas")
    elements = antennas if isinstance(antennas, tuple) else (antennas,)
    episodes, slots = draw(one_of((3, 4), (14, 6), (25, 2), (1, 45)))
    channels = (1e-5 * complex_normal(rng, episodes, slots, *elements)).astype(np.complex64)
    keywords["traces"] = new_file("rays.npz")
    np.savez(keywords["traces"], channels=channels, format=1)
    keywords |= some(draw, draw(STRENGTH), PASSES if episodes > 1 else {"slots": one_of(3, 4)})
    return sources.Rays(
        dict(enumerate(channels.reshape(episodes, slots, -1).astype(complex))), antennas=antennas
    ), keywords


def rays_on_a_line(draw, rng, env_id):
    return rays(draw, rng, array(draw, LINES) | some(draw, LINE))


def rays_on_a_plane(draw, rng, env_id):
    return rays(draw, rng, array(draw, PLANES) | some(draw, SECTOR))


def function(draw, rng, env_id):
    keywords = array(draw, draw(one_of(LINES, PLANES))) | some(draw, draw(STRENGTH))

    def channel(rng, settings):
        return 1e-5 * complex_normal(rng, settings.slots + settings.delay_slots, math.prod(grid(settings.antennas)))

    return sources.Function(), keywords | {"channel": channel, "slots": draw(st.integers(1, 7))}


def wideband_recording(draw, rng, env_id):
    """A `Recording` in memory, whose episodes have names and lengths of their own."""
    keywords = array(draw, draw(one_of(LINES, PLANES))) | some(draw, draw(STRENGTH))
    antennas = keywords.pop("antennas")
    lengths = lengths_of_passes(draw, rng)
    passes = {name: 1e-5 * complex_normal(rng, slots, 3, math.prod(grid(antennas))) for name, slots in lengths.items()}
    stated = stated_splits(draw, rng, list(passes))
    keywords["traces"] = Recording(
        channels=list(passes.values()),
        axes="slot tap antenna",
        antennas=antennas,
        names=list(passes),
        context=[[sources.context_of(slot) for slot in slots] for slots in passes.values()],
        split=stated and list(stated.values()),
    )
    source = sources.Rays(passes, stated, antennas=antennas, measurement="power")
    return source, keywords | some(draw, CONTEXT, {} if stated else PASSES)


def lengths_of_passes(draw, rng):
    """The length of each pass by its name. The names are numbers or words, in no order."""
    prefix = draw(one_of("", "car-"))
    numbers = rng.permutation(50)[: draw(one_of(3, 8, 15, 25))]
    return {f"{prefix}{number}": int(rng.integers(2, 9)) for number in numbers}


def stated_splits(draw, rng, names):
    """Sometimes a split for each pass."""
    if len(names) == 1 or not draw(one_of(False, False, True)):
        return None
    splits = rng.permutation([SPLITS[index % 3] for index in range(len(names))])
    return dict(zip(names, splits.tolist(), strict=True))


def write_table(passes, stated, columns):
    """A CSV file with a row for each slot. An unheard beam is a blank."""
    header = ["pass", "time", *columns, "a", "b", "c"]
    if stated:
        header.append("split")
    lines = [",".join(header)]
    for name, slots in passes.items():
        for time, slot in enumerate(slots):
            values = ["" if math.isnan(value) else str(value) for value in np.atleast_1d(slot).tolist()]
            cells = [name, str(time), *values, *map(str, sources.context_of(slot))]
            if stated:
                cells.append(stated[name])
            lines.append(",".join(cells))
    path = new_file("log.csv")
    Path(path).write_text("\n".join(lines) + "\n")
    return path


def powers(draw, rng, lengths):
    count = draw(one_of(5, 8, 80))
    heard = draw(one_of(count, count - 1, 3))  # only the strongest beams are in the log
    decimals = draw(one_of(0, 2))
    spread_db = draw(one_of(2, 15))
    passes = {}
    for name, length in lengths.items():
        powers_db = rng.normal(-85, spread_db, (length, count)).round(decimals)
        for slot in powers_db:
            slot[slot.argsort()[: count - heard]] = np.nan
        passes[name] = powers_db
    stated = stated_splits(draw, rng, list(passes))
    path = write_table(passes, stated, [f"beam_{beam}_dbm" for beam in range(count)])
    return sources.Log(passes, stated, count), {"traces": path, "trace_columns": "context=a+b+c"} | some(draw, CONTEXT)


def log_of_passes(draw, rng, env_id):
    source, keywords = powers(draw, rng, lengths_of_passes(draw, rng))
    return source, keywords | some(draw, {} if source.stated else PASSES)


def one_long_series(draw, rng, env_id):
    source, keywords = powers(draw, rng, {"walk": draw(st.integers(20, 80))})
    return source, keywords | {"slots": draw(st.integers(1, 7))}


def best_beams(draw, rng, env_id):
    count = draw(one_of(6, 70))
    passes = {}
    for index, (name, length) in enumerate(lengths_of_passes(draw, rng).items()):
        passes[name] = rng.integers(6, size=length)
        passes[name][:2] = divmod(index, 6)  # no pass is a copy of another
    stated = stated_splits(draw, rng, list(passes))
    keywords = {"traces": write_table(passes, stated, ["best_beam"]), "narrow_beams": count, "trace_first_index": 0}
    keywords |= {"trace_columns": "context=a+b+c"} | some(draw, CONTEXT)
    return sources.BestBeams(passes, stated, count), keywords | some(draw, {} if stated else PASSES)


SOURCES = {
    cost: (ALIGN, ACCESS),
    tr38901: (ALIGN_3GPP,),
    rays_on_a_line: (ALIGN, ACCESS),
    rays_on_a_plane: (ALIGN, ACCESS),
    function: (ALIGN, ACCESS),
    wideband_recording: (ALIGN, ACCESS),
    log_of_passes: (ALIGN, ACCESS),
    one_long_series: (ALIGN, ACCESS),
    best_beams: (ALIGN, ACCESS),
    cost_at_both_ends: (ALIGN,),
    urban_at_both_ends: (ALIGN_3GPP,),
    function_at_both_ends: (ALIGN,),
    recording_at_both_ends: (ALIGN,),
    recorded_pairs: (ALIGN,),
}


def codebooks(draw, rng, s):
    """The beams and the reports, on a source with an array."""
    if s.env_id == ACCESS:
        return some(draw, {"probe_codebook": one_of("hierarchical"), "measurement": one_of("rsrp", "ideal")})
    antennas = len(beams.cells(s.antennas))
    own_probed = complex_normal(rng, antennas, 5)
    own_served = complex_normal(rng, antennas, len(beams.cells(s.narrow_beams)))
    measurements = ["rsrp", "power", "ideal"] + ["complex"] * (s.measurement == "complex")
    table = {
        "probe_codebook": one_of("hierarchical", "narrow", own_probed, "wide"),
        "measurement": one_of(*measurements),
        "phase_bits": one_of(1, 2, 6),
    }
    if not isinstance(s.narrow_beams, tuple):
        table["serve_codebook"] = one_of(own_served, "narrow")
    return some(draw, table)


def first_probes(draw, s):
    """The default, a list, or a number. The number is drawn for a single row of beams only."""
    levels = beams.probe_levels(s)
    form = draw(one_of("default", "list", "number"))
    if form == "list":
        return {
            "first_probes": draw(st.lists(st.integers(0, levels[-1].stop * s.per_beam - 1), max_size=4, unique=True))
        }
    if form == "number" and grid(s.antennas)[0] == 1:
        return {"num_first_probes": draw(st.integers(0, len(levels[-1])))}
    return {}


class Case(NamedTuple):
    env_id: str
    source: sources.Source
    keywords: dict
    agent: Wanderer
    seed: int

    def settings(self, **defaults):
        """The reference's settings."""
        return resolve(self.env_id, self.source, defaults | self.keywords)


@st.composite
def cases(draw, make_source, env_id):
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    source, keywords = make_source(draw, rng, env_id)
    keywords |= some(draw, ANY_SOURCE)
    if source.has_array:
        keywords |= codebooks(draw, rng, resolve(env_id, source, keywords))
    s = resolve(env_id, source, keywords)
    if s.measurement == "rsrp":
        keywords |= some(draw, {"rsrp_error_db": RSRP["rsrp_error_db"]} if env_id == ACCESS else RSRP)
    if env_id == ACCESS:
        keywords |= some(draw, {"warmup_slots": st.integers(0, s.slots - 1)})
    else:
        keywords |= some(draw, ALIGNMENT) | windows(draw) | first_probes(draw, s)
        if keywords.get("fixed_probes"):
            keywords.pop("rounds", None)
    agent = draw(one_of(WandererWithScores, Wanderer))(
        access=env_id == ACCESS,
        probe_beams=beams.probe_levels(s)[-1].stop * s.per_beam,
        narrow_beams=len(beams.cells(s.narrow_beams)) * s.per_beam,
        habit=int(rng.integers(1000)),
    )
    return Case(env_id, source, keywords, agent, draw(st.integers(0, 2**40)))
