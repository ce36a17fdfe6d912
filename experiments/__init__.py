"""The registry, the evaluator, training runs, sweeps, the leaderboard and the command line."""

from beam_align.experiments.registry import agent_names, make_agent

__all__ = ["agent_names", "make_agent"]
