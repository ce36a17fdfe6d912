"""The agent interface, the link in torch, and the supervised, Bayesian and RL agents."""

from typing import TYPE_CHECKING, Any

from beam_align.agents.base import Agent

if TYPE_CHECKING:
    from beam_align.agents.link import measure

__all__ = ["Agent", "measure"]


def __getattr__(name: str) -> Any:
    """`measure` loads on first use, because importing torch takes seconds."""
    if name != "measure":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from beam_align.agents.link import measure

    return measure
