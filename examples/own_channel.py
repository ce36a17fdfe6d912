"""A channel of three paths as a function, a built-in network trained on it, and a curve over the SNR."""

import numpy as np

from beam_align.experiments import leaderboard, train
from beam_env import Settings


def three_paths(rng: np.random.Generator, settings: Settings) -> np.ndarray:
    """Complex [slots, antennas]: paths with Rayleigh gains, whose angles turn at rates of their own."""
    slots = np.arange(settings.slots + settings.delay_slots)[:, None]
    angles = rng.uniform(-1, 1, 3) + slots * rng.normal(0, 0.01, 3)  # [slots, paths], in radians
    gains = np.array([1, 0.3, 0.3]) * (rng.normal(size=3) + 1j * rng.normal(size=3))
    steering = np.exp(-1j * np.pi * np.sin(angles)[..., None] * np.arange(settings.num_antennas))
    return gains @ steering


result = train("cnn-lstm", channel=three_paths, element_snr_db=0, steps=150, batch_size=64, episodes=512)
agents = {"CNN-LSTM": result.folder, "matched filter": "matched-filter", "power ratio": "power-ratio"}
board = leaderboard(agents, channel=three_paths, over={"element_snr_db": [-15, -10, -5, 0, 5]}, metric="gain")
board.export("three_paths.pdf")
print(board)
