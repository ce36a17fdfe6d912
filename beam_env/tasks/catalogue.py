"""The environments' ids."""

from beam_env.capabilities import OF_DESIGN, USER_ARRAY, TaskCapabilities
from beam_env.errors import unknown
from beam_env.settings import FIRST_PROBES, NO_WINDOWS

ALIGN = "BeamAlign-v0"
ACCESS = "BeamAccess-v0"
ALIGN_3GPP = "BeamAlign3GPP-v0"
DESIGN = "BeamDesign-v0"

LINK_3GPP = {
    "tx_power_dbm": 12.0, "noise_dbm": -113.0, "implementation_loss_db": 0.0,
    "probe_codebook": "narrow", "measurement": "rsrp",
}  # fmt: skip

TASKS = {
    ALIGN: TaskCapabilities(),
    ACCESS: TaskCapabilities(
        "access",
        ACCESS,
        "beam_env.tasks.access:Access",
        unused=frozenset(
            {
                "rounds",
                *FIRST_PROBES,
                "fixed_probes",
                "delay_slots",
                *NO_WINDOWS,
                "serve_codebook",
                "phase_bits",
                *OF_DESIGN,
                *USER_ARRAY,
                "ue_rotation_dps",
                "rsrp_step_db",
                "report_beams",
            }
        ),
        supported={"probe_codebook": ("narrow", "hierarchical"), "measurement": ("power", "rsrp", "ideal")},
        reasons={"probe_codebook": "the mobile settles on a narrow beam", "measurement": "a try reports no phase"},
        defaults={"slots": 200, "probe_codebook": "narrow", "measurement": "power"},
        environment="BeamAccess",
        episodes=512,
    ),
    ALIGN_3GPP: TaskCapabilities(
        title=ALIGN_3GPP, defaults={"channel": "uma"} | LINK_3GPP, environment="BeamAlign3GPP"
    ),
    DESIGN: TaskCapabilities(
        "design",
        DESIGN,
        "beam_env.tasks.design:Design",
        unused=frozenset({"warmup_slots"}),
        supported={"ue_panels": (1,), "ue_antennas": (1,), "beam_pairs": (False,)},
        reasons=dict.fromkeys(("ue_panels", "ue_antennas", "beam_pairs"), "its reward is for a user with one antenna"),
        environment="BeamDesign",
        designs_beams=True,
        also_ranks=ALIGN,
    ),
}


def task_for(env_id: str) -> TaskCapabilities:
    """The task of an id, with or without Gymnasium's `beam_env:` before it."""
    name = str(env_id).removeprefix("beam_env:")
    if name not in TASKS:
        raise unknown("environment", name, TASKS)
    return TASKS[name]
