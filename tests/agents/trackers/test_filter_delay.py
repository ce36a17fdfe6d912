"""The Bayes filter looks exactly `delay_slots` ahead."""

import numpy as np
import pytest

from beam_align.experiments import evaluate

BEAMS = 64


@pytest.mark.parametrize("delay", [0, 1, 2, 4])
def test_the_filter_serves_the_beam_that_a_steady_user_will_be_in(delay):
    """Each user passes from the centre of one narrow beam to that of the next in every slot."""
    slots = np.arange(20)
    rising = [first + slots for first in range(18, 23)]
    falling = [first - slots for first in range(41, 46)]
    angles = np.pi * ((np.array(rising + falling) + 0.5) / BEAMS - 0.5)
    channels = np.exp(-1j * np.pi * np.sin(angles)[..., None] * np.arange(BEAMS))
    strengths = 1e-4 * np.random.default_rng(0).uniform(0.9, 1.1, (*angles.shape, 1))  # so that no pass is a copy
    np.savez("rays.npz", channels=strengths * channels, format=1)
    result = evaluate("bayes-tracker", traces="rays.npz", split="train", delay_slots=delay, budget=8)
    assert (result.gain[:, 8:] == 1).mean() > 0.9
