"""The settings that the varied recipe of `neural-tracker` draws from."""

from typing import Any

import numpy as np

APERTURES = (24, 32, 48, 64, 96, 128, 192, 256)  # the array sizes for which it learns sweeps
BUDGETS = (1, 2, 2, 3, 3, 4, 4, 4, 4, 4, 6, 8)
LEADS: tuple[dict[str, int], ...] = (
    *({"delay_slots": delay} for delay in (1, 1, 2, 3, 4)),
    *({"observe_slots": observed, "predict_slots": ahead} for observed, ahead in ((5, 5), (5, 5), (3, 2), (2, 1))),
)


def array_of(antennas: int) -> dict[str, Any]:
    """The settings of an array with one narrow beam for each element."""
    return {"antennas": antennas, "narrow_beams": antennas, "wide_beams": 8 if antennas % 16 else 16}


def draw_settings(rng: np.random.Generator) -> tuple[dict[str, Any], dict[str, Any]]:
    """Settings that the agent is told, and more that it is not told."""

    def pick(*values: Any) -> Any:
        return values[rng.integers(len(values))]

    told = array_of(pick(32, 32, 48, 64, 64, 64, 64, 64, 96, 128, 128, 256)) | {
        "beam_spacing": pick("angle", "angle", "angle", "sine"),
        "measurement": pick(*["complex"] * 6, "power", "rsrp", "rsrp"),
        "slots": pick(10, 10, 10, 10, 20),
    }
    lead = pick(*LEADS) if rng.random() < 0.15 else {}
    speed = {"speed_mps": pick(None, None, (0.5, 2), (0, 15), (30, 50)), "acceleration_mps2": pick(None, None, 0.5)}
    channel = {
        "tx_power_dbm": pick(2, 5, 5, 10, 15, 15, 20, 30, 45),
        "k_factor_db": pick(-5, 0, 0, 3, 8, 8, 8, 8, 15),
        "blockage": pick(0, 0, 0, 0.2, 0.4),
        "scatterers": pick(1, 1, 3, 20, 20, 20),
        "radius_m": pick(None, None, None, 30, 60),
        "cluster_shadowing_db": pick(None, None, 1),
    }
    return told | lead | pick(speed, speed, {}), speed | channel
