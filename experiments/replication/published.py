"""The results that others published."""

import json
from pathlib import Path

import numpy as np

MA_ET_AL = json.loads(Path(__file__).with_suffix(".json").read_bytes())

# Access time in ms and energy in uJ that the BRNN-LSTM paper quotes in its sections 4.1 and 5. It prints its own
# energy as 4.9 millijoules; its comparison with the others only holds in microjoules.
QUOTED_ACCESS = {
    "BRNN-LSTM": (0.2, 4.9),
    "grating lobes": (0.8, 16.0),
    "side lobes": (4.8, 31.25),
    "metaheuristics": (7.6, 47.0),
    "iterative search": (9.0, 62.5),
    "subarray, GPS": (12.8, 84.0),
    "DL-UL training": (25.0, 166.0),
}


def published_gain(agent: str, dbm: int = 15) -> float | None:
    """Ma et al.'s G_N in slots 6 to 10, with K = 7 for the adaptive schemes; None if they have no such result."""
    by_power, by_probes = MA_ET_AL["by_tx_power"], MA_ET_AL["by_probes_per_slot"]
    if agent in by_power:
        return float(by_power[agent][by_power["dbm"].index(dbm)])
    return float(np.interp(7, by_probes["K"], by_probes[agent])) if agent in by_probes and dbm == 15 else None
