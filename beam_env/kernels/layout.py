"""The indices into the arrays that the link's kernels share with Python, and the formulas that both use."""

from typing import Any

# An observation is a few blocks of P values, and then scalars, and last the context if that is on.
# The first two scalars are the same in both tasks.
ALIGN_BLOCKS, ACCESS_BLOCKS = 3, 2
LEVEL, SLOTS_DONE, ROUNDS_DONE = range(3)
TRIES_DONE, LAST_BEAM, LAST_LEVEL = range(2, 5)
ALIGN_SCALARS, ACCESS_SCALARS = 3, 5
LEVEL_SCALE_DB = 40.0
LEVEL_LIMIT = 5.0

# Columns of the cursor: each row's slot, round, probes so far, whether its episode is over, and last served beam.
SLOT, ROUND, PROBES, OVER, SERVED = range(5)
# Rows of a step's outcome. Only BeamDesign-v0 has the last.
REWARD, GAIN, CHARGED, SCORED, MRT_GAIN = range(5)


def reward(gain: Any, probes: Any, probe_cost: float) -> Any:
    """The gain minus the cost of the probes."""
    return gain - probe_cost * probes


def in_prediction_window(slot: Any, observe_slots: int, predict_slots: int) -> Any:
    """Whether a slot, counted from 0, lies in the part of its cycle in which nothing is measured."""
    return slot % (observe_slots + predict_slots) >= observe_slots
