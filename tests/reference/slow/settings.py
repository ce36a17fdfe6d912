"""The defaults of the settings that the reference uses. Those of a simulator's scene only shape its channel."""

import math
from types import SimpleNamespace

ACCESS = "BeamAccess-v0"

DEFAULTS = {
    "tx_power_dbm": 15.0,
    "noise_dbm": -105.0,
    "implementation_loss_db": 8.2,
    "element_snr_db": None,
    "slots": 10,
    "antennas": 64,
    "narrow_beams": 64,
    "wide_beams": 16,
    "beam_spacing": "angle",
    "zenith_deg": (90.0, 135.0),
    "azimuth_deg": (-60.0, 60.0),
    "probe_cost": 0.01,
    "probe_codebook": "wide",
    "serve_codebook": "narrow",
    "phase_bits": None,
    "rounds": 1,
    "first_probes": None,
    "num_first_probes": None,
    "fixed_probes": False,
    "delay_slots": 0,
    "observe_slots": None,
    "predict_slots": None,
    "context": False,
    "position_noise_m": 1.0,
    "measurement": "complex",
    "rsrp_error_db": 0,
    "rsrp_step_db": 2,
    "report_beams": None,
    "ue_antennas": 1,
    "ue_beams": 1,
    "ue_panels": 1,
    "beam_pairs": False,
    "warmup_slots": 0,
    "split": "train",
    "split_seed": 0,
}
DEFAULTS_OF_IDS = {
    "BeamAlign-v0": {},
    "BeamAlign3GPP-v0": {"probe_codebook": "narrow", "measurement": "rsrp", "noise_dbm": -113.0},
    ACCESS: {"probe_codebook": "narrow", "measurement": "power", "slots": 200, "warmup_slots": 60},
}


def resolve(env_id, source, keywords):
    """All settings as attributes. Keywords win over the source's defaults, and those over the id's."""
    s = SimpleNamespace(**DEFAULTS | DEFAULTS_OF_IDS[env_id] | source.defaults | keywords)
    s.env_id = env_id
    s.keywords = keywords
    s.source = source
    if not isinstance(s.serve_codebook, str):
        s.narrow_beams = s.serve_codebook.shape[1]
    s.user_beams = s.ue_panels * math.prod(grid(s.ue_beams))
    s.per_beam = s.user_beams if s.beam_pairs else 1
    if (source.recorded or s.beam_pairs) and "probe_cost" not in keywords:
        s.probe_cost = min(0.01, 0.64 / math.prod(grid(s.narrow_beams)) / s.per_beam)
    if env_id == ACCESS and "warmup_slots" not in keywords and (source.recorded or s.slots <= 60):
        s.warmup_slots = min(1, s.slots - 1)  # no recorded episode of these tests has over 60 slots
    return s


def grid(shape):
    """(rows, columns) of elements or beams. A line is one row."""
    return shape if isinstance(shape, tuple) else (1, shape)


def is_predicted(s, slot):
    """Whether a slot, counted from 0, is one in which nothing is measured."""
    cycle = [False] * (s.observe_slots or 1) + [True] * (s.predict_slots or 0)
    return cycle[slot % len(cycle)]
