"""The sites and the kinds of report that the recipe `varied` trains on, so that one set of weights serves them all."""

from typing import Any

import numpy as np

from beam_align.agents.training.episodes import is_simulated
from beam_env import SCENARIOS, InputError, Settings

SPARSE_SET_B = SCENARIOS["bm-case1-8"]["first_probes"]
DENSE_URBAN = {name: value for name, value in SCENARIOS["dense-urban"].items() if name != "channel"}
IDEAL: dict[str, Any] = {"measurement": "ideal"}


def check_variable(settings: Settings) -> None:
    """Refuse settings that the recipe cannot vary."""
    has_3gpp_beams = "sites" not in settings.source.unused and settings.probe_beams > max(SPARSE_SET_B)
    if not (is_simulated(settings) and has_3gpp_beams) or settings.fixed_probes:
        raise InputError("--varied needs the channel and the beams of BeamAlign3GPP-v0, and no fixed_probes")


def any_report(rng: np.random.Generator) -> dict[str, Any]:
    """The settings of a random kind of report."""
    if rng.random() < 0.1:
        return {"measurement": "power"}
    return {
        "measurement": "rsrp",
        "rsrp_error_db": rng.choice([0, 0, 0, 0.5, 1, 2, 3, 4, 6]),
        "rsrp_step_db": rng.choice([0.5, 1, 2, 2, 2, 4]),
        "report_beams": [None, None, None, None, 8, 4, 4, 2, 1][rng.integers(9)],
    }
