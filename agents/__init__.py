"""The agent interface, and the supervised, Bayesian and RL agents."""

from beam_align.agents.base import Agent

__all__ = ["Agent"]
