"""The parameters and FLOPs of a user's agent that holds a torch network."""

import sys
from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from beam_align.agents.play import play
from beam_env import Settings
from beam_env.vector import make_batch

COUNTED_SLOTS = 10
COUNTED_ROWS = 2  # many networks are not written for a batch of one
_DEEPEST = 3  # as in agent.model.policy, or a list of networks


def cost_of_own_agent(agent: Any, settings: Settings) -> dict[str, int]:
    """The parameters that it uses, and its mean FLOPs in a slot, over the first slots of two more episodes."""
    if "torch" not in sys.modules or not _holds_network(agent, _DEEPEST):
        return {}
    from beam_align.agents.cost import network_cost

    slots = 0

    def play_first_slots() -> None:
        nonlocal slots
        for step in play(make_batch(settings, COUNTED_ROWS), agent, 0, np.zeros(COUNTED_ROWS, np.int64)):
            slots += int(step.scored[0])
            if slots == COUNTED_SLOTS:
                return

    try:
        cost = network_cost(play_first_slots)
    except Exception as error:  # the agent has been scored, and that result must not be lost
        print(f"the agent's parameters and FLOPs could not be counted: {error!r}", file=sys.stderr)
        return {}
    cost["flops"] = round(cost["flops"] / slots / COUNTED_ROWS)
    # No FLOPs at all mean that torch has no formula for its layers.
    return {name: count for name, count in cost.items() if count and cost["parameters"]}


def _holds_network(value: Any, depth: int) -> bool:
    nn = sys.modules["torch"].nn
    if isinstance(value, nn.Module | nn.Parameter):
        return True
    if not depth or isinstance(value, Settings | ModuleType | type):
        return False
    if isinstance(value, Mapping):
        parts = list(value.values())
    elif isinstance(value, list | tuple):
        parts = list(value)
    else:
        parts = [*getattr(value, "__dict__", {}).values(), *vars(type(value)).values()]
    return any(_holds_network(part, depth - 1) for part in parts[:1_000])
