"""Scoring, training and ranking agents: the Python interface, and the command line on top of it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from beam_align.experiments.api import (
        Board,
        Result,
        agent_names,
        evaluate,
        leaderboard,
        load_result,
        make_agent,
        train,
    )

__all__ = ["Board", "Result", "agent_names", "evaluate", "leaderboard", "load_result", "make_agent", "train"]


def __getattr__(name: str) -> Any:
    """The interface loads on first use, so that `beam-align --help` waits for no kernel."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from beam_align.experiments import api

    return getattr(api, name)
