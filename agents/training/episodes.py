"""The episodes of the built-in learners. They are numbered, so that a resumed run gets the same ones."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from beam_align.agents.learner import Training
from beam_align.agents.play import Step, play
from beam_env import Settings
from beam_env.datasets import Dataset, gather
from beam_env.observation import read_align
from beam_env.settings import NO_WINDOWS
from beam_env.sources.base import Simulator
from beam_env.vector import LinkVectorEnv, make_batch

SLOTS_AT_ONCE = 20_000


def is_simulated(settings: Settings) -> bool:
    """Whether the source is a built-in simulator. Only there may training change the slots or the channel."""
    return issubclass(settings.source.load(), Simulator)


def _is_reversible(settings: Settings) -> bool:
    """Whether a pass is still true when played backwards. A position is, but a velocity or a heading is not."""
    return not settings.context or (settings.context_origin is not None and settings.context_size == 2)


class TrainingEpisodes:
    """Batches of `rows` episodes of the training split, or of the validation split for a learning curve."""

    def __init__(self, settings: Settings, run: Training, rows: int, split: str = "train") -> None:
        self.settings, self.seed, self.rows = settings.replace(split=split), run.derived_seed(0), rows

    @cached_property
    def envs(self) -> LinkVectorEnv:
        """The environments that play them."""
        return make_batch(self.settings, self.rows)

    @cached_property
    def count(self) -> int | None:
        """How many episodes there are, or None if they never run out."""
        return self.settings.source.load()(self.settings).count

    def numbers(self, batch: int) -> np.ndarray:
        """The numbers of the episodes in one batch."""
        return batch * self.rows + np.arange(self.rows)

    def swept(self, numbers: np.ndarray, channels: bool = False) -> Dataset:
        """These episodes with the first probes in every slot. Slots after an episode's end are all zeros."""
        data = gather(self.settings, self.seed, numbers, channels)
        is_padded = data.lengths.min() < data.lengths.max()
        for array in (data.obs, data.gains, data.channels):
            if is_padded and array is not None:
                np.nan_to_num(array, copy=False)
        return data

    def played(self, agent: Any, numbers: np.ndarray) -> Iterator[Step]:
        """These episodes as the agent plays them, with their labels."""
        return play(self.envs, agent, self.seed, numbers, with_labels=True)

    def start(
        self, numbers: np.ndarray, rng: np.random.Generator, longest: int, context_errors: np.ndarray | None = None
    ) -> np.ndarray:
        """Reset `envs` to these episodes, for a learner that steps them itself. Returns the observations.

        A recording has few passes, so each is cut to a random stretch of at most `longest` slots, forwards or, if its
        context allows, backwards. Rows with the same number get the same stretch. With `context_errors`, its context
        gets a Gaussian offset of that spread.
        """
        link = self.envs.link
        link.seed(link.all_rows, [self.seed] * self.rows, numbers)
        _, first, which = np.unique(numbers, return_index=True, return_inverse=True)
        link.generate_episodes(first)
        for array in link.episodes if len(first) < self.rows else ():  # rows with the same number are copies
            array[:] = array[first[which][: len(array)]]
        if self.count is not None:
            episodes, delay = link.episodes, self.settings.delay_slots
            kept = np.minimum(episodes.slots, longest)
            start = rng.integers(episodes.slots[first] - kept[first] + 1)[which, None]
            steps = np.minimum(np.arange(kept.max() + delay), kept[:, None] + delay - 1)
            if _is_reversible(self.settings):
                steps = np.where((rng.random(len(first)) < 0.5)[which, None], steps, steps[:, -1:] - steps)
            for array in (episodes.response, episodes.gains, episodes.context):
                array[:, : steps.shape[1]] = array[link.all_rows[:, None], start + steps]
            if len(episodes.channels):
                episodes.channels[:, : steps.shape[1]] = episodes.channels[link.all_rows[:, None], start + steps]
            if context_errors is not None:
                episodes.context[:] += rng.normal(0, context_errors, (len(first), len(context_errors)))[which, None]
            episodes.slots[:] = kept
        obs = link.new_obs()
        link.start_episodes(link.all_rows, obs)
        return obs


def training_slots(settings: Settings, run: Training, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The context [slots, C] and the gains [slots, N] of at most so many training slots."""
    # Short simulated episodes give many users, whose places cover the site.
    settings = settings.replace(
        **NO_WINDOWS, slots=min(settings.slots, 10) if is_simulated(settings) else settings.slots
    )
    episodes = TrainingEpisodes(settings, run, max(SLOTS_AT_ONCE // settings.slots, 1))
    context, gains, count = [], [], 0
    for batch in itertools.count():
        numbers = episodes.numbers(batch)
        numbers = numbers[numbers < (episodes.count or np.inf)][: most - count]
        if count >= most or not len(numbers):
            break
        data = episodes.swept(numbers)
        played = data.gains.any(-1)
        context.append(read_align(data.obs, settings).context[played])
        gains.append(data.gains[played])
        count += int(played.sum())
    return np.concatenate(context)[:most], np.concatenate(gains)[:most]
