"""The one loop that plays an agent through a batch of episodes, for training and for scoring."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from beam_align.agents.base import Agent
from beam_env.vector import LinkVectorEnv


class Step(NamedTuple):
    """One step of a batch. Rows whose episode has ended are never `scored` again."""

    obs: np.ndarray  # what the agent saw
    labels: Any  # G_N of every narrow beam [batch, N], if asked for
    state: np.ndarray  # the agent's state after acting
    scored: np.ndarray
    gain: np.ndarray
    probes: np.ndarray


def play(
    envs: LinkVectorEnv, agent: Agent, seed: int, episodes: np.ndarray, with_labels: bool = False
) -> Iterator[Step]:
    """Play episode `episodes[i]` of this seed in row i, to its end. The batch must have autoreset disabled."""
    obs, _ = envs.reset(seed=seed, options={"episodes": episodes})
    state = agent.initial_state(len(episodes))
    over = np.zeros(len(episodes), bool)
    while not over.all():
        labels = envs.beam_gains() if with_labels else None
        action, state = agent.act(obs, state)
        seen = obs
        obs, _, over, _, info = envs.step(action)
        yield Step(seen, labels, state, info["scored"], info["gain"], info["probes"])
