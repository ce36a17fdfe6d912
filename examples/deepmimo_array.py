"""Channels in DeepMIMO's layout as a Recording, and agents ranked on its held-out users."""

import numpy as np

from beam_align.experiments import leaderboard, train
from beam_env import Recording

# A stand-in for `dataset.compute_channels()` of DeepMIMO: [users, receivers, transmitters, subcarriers], for a
# panel of 4 rows and 8 columns. Each user has one path, and a tenth of the users have none.
rng = np.random.default_rng(0)
zenith, azimuth = np.radians(rng.uniform([95, -55], [130, 55], (2_000, 2))).T[..., None]
row, column = np.divmod(np.arange(32), 8)
steering = np.exp(1j * np.pi * (row * np.cos(zenith) + column * np.sin(zenith) * np.sin(azimuth)))
delays = np.exp(-2j * np.pi * rng.random((2_000, 1)) * np.arange(16))
channels = 1e-5 * steering[:, None, :, None] * delays[:, None, None, :]
channels[::10] = 0

site = Recording(channels=channels, axes="episode ue antenna subcarrier", antennas=(4, 8), order="deepmimo")
site.save("site.npz")  # for the command line: --env.traces=site.npz
result = train("rsrp-mlp", traces=site, steps=200)
board = leaderboard({"MLP": result.folder, "strongest": "strongest", "exhaustive": "exhaustive"}, traces=site)
print(board)
