"""Whether a result's weights were trained for the settings that they played."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from beam_env import Settings
from beam_env.capabilities import OF_CONTEXT, OF_RECORDINGS
from beam_env.settings import FIRST_PROBES, NO_WINDOWS

ANY = None
USED, IGNORED = "used", "ignored"  # the context, by an agent that can read it; weights trained without it ignore it
_NEVER_MARKED = {"split", "channel", "probe_codebook", "rounds", "warmup_slots", "context", *OF_CONTEXT, *OF_RECORDINGS}
_ANY_SET_B = dict.fromkeys(("slots", "fixed_probes", "probe_cost", *FIRST_PROBES), ANY)
_SLOT_BY_SLOT = _ANY_SET_B | dict.fromkeys(NO_WINDOWS, ANY)
# The settings that an agent's training covers besides its own: always, and with the option `varied`.
ALWAYS_COVERED: dict[str, dict[str, Any]] = {
    "rsrp-mlp": _ANY_SET_B,
    "design-tracker": {"narrow_beams": ANY, "wide_beams": ANY},
    **dict.fromkeys(("rsrp-interpolation", "position-knn", "position-mlp"), _SLOT_BY_SLOT),
}
COVERED_IF_VARIED: dict[str, dict[str, Any]] = {
    "neural-tracker": {
        "antennas": (32, 256),
        "narrow_beams": (32, 256),
        "wide_beams": ANY,
        "beam_spacing": ANY,
        "measurement": ANY,
        "slots": (1, 20),
        "speed_mps": (0, 50),
        "acceleration_mps2": (0, 8),
        "tx_power_dbm": (2, 45),
        "k_factor_db": (-5, 15),
        "blockage": (0, 0.4),
        "scatterers": (1, 20),
        "radius_m": (30, 100),
        "cluster_shadowing_db": (1, 4),
    },
    "rsrp-tracker": {"fixed_probes": ANY, "delay_slots": (0, 8), "slots": (1, 20)},
}
# Besides those, with `varied` since the 3GPP channel has had these settings.
_ANY_SETUP = dict.fromkeys(("measurement", "report_beams"), ANY) | {
    "rsrp_error_db": (0, 6), "rsrp_step_db": (0.5, 4), "sites": (7, 7), "isd_m": (200, 200), "polarisations": (1, 2),
    "ue_antennas": (4, 4), "ue_beams": (4, 4), "ue_panels": (1, 2), "ue_rotation_dps": (-150, 150),
}  # fmt: skip
_COVERED_SETUPS = {"rsrp-mlp": _ANY_SETUP, "rsrp-tracker": _ANY_SETUP | dict.fromkeys(NO_WINDOWS, (0, 4))}
_COVERED_IF_TAILORED = {"delay_slots": (0, 4)} | dict.fromkeys(NO_WINDOWS, (0, 5))


def not_trained_for(facts: Mapping[str, Any]) -> list[str]:
    """The names of the settings, `budget` and an instance's attributes that a result's training did not cover."""
    if not (training := facts["training"]):
        return []
    played, trained = facts["settings"], training["settings"]
    both_known = facts["data"] and training["data"]
    other_data = both_known and facts["data"] != training["data"]
    if ("traces" in played) != ("traces" in trained) or (other_data and "traces" in played):
        return ["traces"]
    if not both_known and played.get("channel", Settings.channel) != trained.get("channel", Settings.channel):
        return ["channel"]
    covered = {"slots": (1, trained["slots"])} | ALWAYS_COVERED.get(facts["agent"], {})
    if training["recipe"].get("varied"):
        covered |= COVERED_IF_VARIED.get(facts["agent"], {})
        covered |= _COVERED_SETUPS.get(facts["agent"], {}) if "sites" in trained else {}
        covered |= _COVERED_IF_TAILORED if training["options"].get("tailored") else {}
    if played.get("fixed_probes") != trained.get("fixed_probes", False):
        covered |= dict.fromkeys(FIRST_PROBES, ANY)  # fixed probes are recorded as a list, even the default ones
    designs_beams = "max_probes" in played
    if facts["agent"] == "design-tracker" and not training["options"].get("budget"):  # it trains with many budgets
        covered["max_probes"] = 1, trained["max_probes"]
    names = ["rounds"] if designs_beams and played["rounds"] != trained["rounds"] else []
    for name, value in played.items():
        if name in _NEVER_MARKED or value == trained.get(name, getattr(Settings, name)):
            continue
        if name not in covered or not _within(value, covered[name]):
            names.append(name)
    if other_data and all(trained.get(name) == value for name, value in played.items() if name not in _NEVER_MARKED):
        names.append("channel")  # another function; with other settings, its checksum differs in any case
    other_context = facts.get("context_use") == USED and facts["context_data"] != training.get("context_data")
    if facts.get("context_use") == IGNORED or other_context:
        names.append("context")
    if facts.get("context_use") == USED and played.get("position_noise_m") != trained.get("position_noise_m"):
        names.append("position_noise_m")
    trained_budget = training["options"].get("budget")
    if trained_budget is not None and facts["options"].get("budget", trained_budget) != trained_budget:
        names.append("budget")
    if facts["attributes"] and training.get("attributes"):  # another instance than the one that was trained
        names += [name for name, value in training["attributes"].items() if facts["attributes"].get(name) != value]
    return list(dict.fromkeys(names))


def training_note(names: list[str]) -> str:
    """What a table says about such weights."""
    return f"weights not trained for this {', '.join(names)}" if names else ""


def _within(value: Any, limits: tuple[float, float] | None) -> bool:
    return limits is ANY or (value is not None and bool(limits[0] <= np.min(value) and np.max(value) <= limits[1]))
