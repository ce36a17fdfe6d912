"""Design 16 probing beams in torch, save them, and see what a built-in agent makes of them."""

import numpy as np
import torch

import beam_env
from beam_align.agents import measure
from beam_align.experiments import leaderboard
from beam_env import codebook

torch.manual_seed(0)
data = beam_env.dataset("BeamAlign-v0", episodes=3_000, channels=True)
channels, gains = torch.from_numpy(data.channels).flatten(0, 1), torch.from_numpy(data.gains).flatten(0, 1)
paths = torch.from_numpy(codebook.weights(data.settings, "narrow").conj().T).cfloat()  # one along each narrow beam

phases = torch.nn.Parameter(2 * np.pi * torch.rand(64, 16))
optimizer = torch.optim.Adam([phases], 0.1)
for rows in torch.randint(len(channels), (600, 256)):
    beams = torch.exp(1j * phases) / 8  # of constant modulus and unit norm
    received = measure(channels[rows], beams, data.settings)  # [256, 16], with noise
    patterns = torch.nn.functional.normalize(paths @ beams)
    match = (torch.nn.functional.normalize(received) @ patterns.conj().T).abs() ** 2  # the matched filter
    loss = -((20 * match).softmax(-1) * gains[rows]).sum(-1).mean()  # minus the G_N that it would earn
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()

np.save("my_beams.npy", torch.exp(1j * phases).detach().numpy())
mine = {"agent": "matched-filter", "probe_codebook": "my_beams.npy"}
board = leaderboard({"my beams": mine, "wide beams": "matched-filter"})
print(board)
