"""The one loop that plays an agent through a batch of episodes, for training and for scoring."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from beam_align.agents.base import BuiltIn
from beam_env.errors import InputError, shown
from beam_env.vector import LinkVectorEnv


class Step(NamedTuple):
    """One step of a batch. Rows whose episode has ended are never `scored` again."""

    obs: np.ndarray  # the observation on which the agent acted
    labels: Any  # G_N of every narrow beam [batch, N], if asked for
    state: np.ndarray  # the agent's state after acting
    scored: np.ndarray
    gain: np.ndarray
    probes: np.ndarray


def play(
    envs: LinkVectorEnv, agent: Any, seed: int, episodes: np.ndarray, with_labels: bool = False, in_place: bool = False
) -> Iterator[Step]:
    """Play episode `episodes[i]` of this seed in row i, to its end. The batch must have autoreset disabled.

    With `in_place`, the next step may change the state of this one.
    """
    act = agent.act_in_place if in_place and getattr(agent.act, "__func__", None) is BuiltIn.act else agent.act
    obs, _ = envs.reset(seed=seed, options={"episodes": episodes})
    state = agent.initial_state(len(episodes))
    over = np.zeros(len(episodes), bool)
    while not over.all():
        labels = envs.beam_gains() if with_labels else None
        action, state = _checked(act(obs, state), envs)
        next_obs, _, over, _, info = envs.step(action)
        yield Step(obs, labels, state, info["scored"], info["gain"], info["probes"])
        obs = next_obs


def _checked(returned: Any, envs: LinkVectorEnv) -> tuple[np.ndarray, Any]:
    """What `act` returned, or an error that says what it must return."""
    shape = envs.action_space.shape
    if not (isinstance(returned, tuple | list) and len(returned) == 2):
        problem = f"It returned only {shown(returned)}; write `return actions, state`"
    else:
        try:
            actions = np.asarray(returned[0])
        except TypeError, ValueError, RuntimeError:
            problem = f"Its actions are a {type(returned[0]).__name__}; for a tensor, use .detach().cpu().numpy()"
        else:
            if actions.shape == shape:
                return actions, returned[1]
            problem = f"Its actions have shape {actions.shape}"
    raise InputError(
        f"act(obs, state) must return (actions, state), where the actions are a NumPy array of shape {shape}, "
        f"with one row for each row of obs. {problem}"
    )
