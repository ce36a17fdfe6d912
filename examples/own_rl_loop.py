"""A whole policy-gradient algorithm in one file, in the style of CleanRL, on the batched environment."""

import gymnasium as gym
import torch
from gymnasium.vector import AutoresetMode

from beam_env.wrappers import EncodedVector

ENVS, SLOTS, UPDATES, DISCOUNT = 256, 10, 40, 0.5

torch.manual_seed(0)
batch = gym.make_vec("beam_env:BeamAlign-v0", ENVS, autoreset_mode=AutoresetMode.SAME_STEP)
envs = EncodedVector(batch, action="discrete")
size, actions = envs.single_observation_space.shape[0], int(envs.single_action_space.n)
network = torch.nn.Sequential(torch.nn.Linear(size, 64), torch.nn.Tanh(), torch.nn.Linear(64, actions + 1))
optimizer = torch.optim.Adam(network.parameters(), 0.02)

obs, _ = envs.reset(seed=0)
history = []
for update in range(UPDATES):
    steps = []
    for _ in range(SLOTS):  # one whole episode in every row
        output = network(torch.from_numpy(obs))
        policy, value = torch.distributions.Categorical(logits=output[:, :-1]), output[:, -1]
        action = policy.sample()
        obs, reward, _, _, _ = envs.step(action.numpy())
        steps.append((policy.log_prob(action), value, torch.from_numpy(reward).float()))
    log_chances, values, rewards = map(torch.stack, zip(*steps, strict=True))
    returns = rewards.clone()
    for slot in reversed(range(SLOTS - 1)):
        returns[slot] += DISCOUNT * returns[slot + 1]
    advantage = returns - values
    loss = -(advantage.detach() * log_chances).mean() + 0.1 * advantage.square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    history.append(rewards.mean().item())
    print(f"update {update + 1}: reward {history[-1]:.3f} a slot")
