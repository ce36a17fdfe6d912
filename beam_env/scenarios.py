"""The scenarios: named sets of settings."""

from typing import Any

TYPICAL_BLOCKAGE = 0.2

_DENSE_URBAN = {
    "channel": "uma", "sites": 7, "isd_m": 200.0, "polarisations": 2, "ue_antennas": 4, "ue_panels": 2, "ue_beams": 4,
}  # fmt: skip
_IDEAL_SET_B = {"fixed_probes": True, "measurement": "ideal"}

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
    "calibration": {
        "channel": "uma", "sites": 19, "indoor": 0.8, "slots": 1,
        "antennas": (10, 1), "narrow_beams": (1, 1), "wide_beams": (1, 1), "zenith_deg": (102.0, 102.0),
    },
    "dense-urban": _DENSE_URBAN,
    "dense-urban-case1": _DENSE_URBAN | _IDEAL_SET_B | {"slots": 1},
    "dense-urban-case2": _DENSE_URBAN | _IDEAL_SET_B | {"slots": 8, "observe_slots": 4, "predict_slots": 4},
}  # fmt: skip
