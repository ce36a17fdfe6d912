"""The memory limit of a batch counts the slots that a delay adds."""

import gymnasium as gym
import pytest

from beam_env import InputError


def test_a_batch_is_refused_if_its_delay_takes_it_past_the_memory_limit():
    gym.make_vec("BeamAlign-v0", 12_000, slots=1)
    with pytest.raises(InputError, match="4 GiB"):
        gym.make_vec("BeamAlign-v0", 12_000, slots=1, delay_slots=1_000)
