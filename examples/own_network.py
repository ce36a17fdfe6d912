"""Train a torch network on a data set, in a loop of your own, and rank it beside two built-in agents."""

import numpy as np
import torch

import beam_env
from beam_align.experiments import leaderboard
from beam_env.observation import align_action

torch.manual_seed(0)
data = beam_env.dataset("BeamAlign-v0", episodes=5_000)
network = torch.nn.Sequential(torch.nn.Linear(46, 256), torch.nn.ReLU(), torch.nn.Linear(256, 64))


def features(obs: np.ndarray) -> torch.Tensor:
    """The 16 wide beams' magnitudes, and each one's product with its neighbour, which hides the carrier's phase."""
    signal = torch.from_numpy(obs[..., :16] + 1j * obs[..., 16:32])
    products = signal[..., 1:] * signal[..., :-1].conj()
    return torch.cat([signal.abs(), products.real, products.imag], -1)


inputs, gains = features(data.obs).flatten(0, 1), torch.from_numpy(data.gains).flatten(0, 1)
optimizer = torch.optim.Adam(network.parameters(), 0.01)
for rows in torch.randint(len(inputs), (1_000, 256)):
    loss = torch.nn.functional.cross_entropy(network(inputs[rows]), gains[rows].argmax(-1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


class MyAgent:
    """Sweeps the wide beams, and serves the beam that the network finds likeliest. Its state is the logits."""

    def initial_state(self, batch: int) -> None:
        return None

    def act(self, obs: np.ndarray, state: object) -> tuple[np.ndarray, np.ndarray]:
        logits = network(features(obs)).detach().numpy()
        return align_action(np.ones(16), logits.argmax(-1)), logits

    def scores(self, state: np.ndarray) -> np.ndarray:
        return state


board = leaderboard({"my network": MyAgent(), "power ratio": "power-ratio", "CA-LSTM": "ca-lstm"})
print(board)
