"""Learn 12 probing vectors, serve a sum of the beams that best explain what they hear, and rank that agent."""

import numpy as np
import torch
from torch.nn.functional import normalize

import beam_env
from beam_align.agents import measure
from beam_align.experiments import leaderboard
from beam_env.observation import design_action, read_design


class Designer:
    paths = torch.exp(-1j * torch.pi * torch.linspace(-1, 1, 256).outer(torch.arange(64) - 31.5))  # 256 directions
    probes = torch.randn(64, 12, dtype=torch.cfloat, generator=torch.manual_seed(0), requires_grad=True)

    def serve(self, received: torch.Tensor) -> torch.Tensor:
        match = normalize(received) @ normalize(self.paths @ normalize(self.probes, dim=0)).mH  # the matched filter
        return normalize((25 * match.abs() ** 2).softmax(-1).cfloat() @ self.paths.conj())

    def initial_state(self, batch: int) -> beam_env.Settings:
        return beam_env.make_settings("BeamDesign-v0", **self.probing)

    def act(self, obs: np.ndarray, settings: beam_env.Settings) -> tuple:
        served = self.serve(torch.from_numpy(read_design(obs, settings).signal))
        return design_action(self.probes.T, served), settings


agent, data = Designer(), beam_env.dataset("BeamDesign-v0", episodes=2_000, channels=True)
optimizer = torch.optim.Adam([agent.probes], 0.05)
for channels in torch.from_numpy(data.channels).flatten(0, 1)[torch.randint(20_000, (400, 256))]:
    served = agent.serve(measure(channels, agent.probes, data.settings))
    optimizer.zero_grad()
    (normalize(channels) * served).sum(-1).abs().square().mean().neg().backward()  # raises the mean mrt_gain
    optimizer.step()
agent.probing = {"probe_codebook": agent.probes.detach().numpy(), "max_probes": 12}  # slot 1 measures them too
board = leaderboard({"my vectors": agent, "omp": "omp", "wide beams": "matched-filter"}, "BeamDesign-v0")
print(board)
