"""Cheap agents for the property tests. Each is a plain class, as a user would write it."""

import random
from dataclasses import dataclass

import numpy as np

from beam_env import InputError


def strongest(obs, beams, has_phase=True):
    """The strongest probe beam [batch] in observations with this many probe beams."""
    imaginary = obs[:, beams : 2 * beams] if has_phase else 0
    return np.hypot(obs[:, :beams], imaginary).argmax(-1)


@dataclass
class Wanderer:
    """Takes every kind of action. Its dice follow from its step and from the strongest beam that it has just heard."""

    access: bool
    probe_beams: int
    narrow_beams: int
    habit: int

    def initial_state(self, batch):
        return np.zeros((batch, 2), int)  # the step, and the strongest beam

    def dice(self, step, beam):
        return random.Random(f"{self.habit} {step} {beam}")

    def act(self, obs, state):
        state = np.column_stack([state[:, 0] + 1, strongest(obs, self.probe_beams, not self.access)])
        choose = self.try_or_settle if self.access else self.probe_and_serve
        return np.array([choose(self.dice(step, beam), beam) for step, beam in state]), state

    def probe_and_serve(self, dice, beam):
        share = dice.choice([0, 0.3, 0.6, 1])
        flags = [dice.random() < share for _ in range(self.probe_beams)]
        likely = beam * self.narrow_beams // self.probe_beams
        return [*flags, dice.choice([likely, dice.randrange(self.narrow_beams)])]

    def try_or_settle(self, dice, beam):
        patient = self.habit % 3 == 0 and self.probe_beams < 20  # it mostly runs out of tries
        settle = dice.random() < (0.05 if patient else 0.35)
        other = dice.randrange(self.probe_beams)
        return [dice.choice([beam, other, other]), settle]


class WandererWithScores(Wanderer):
    """Its scores have many ties, and need not favour the beam that it serves."""

    def scores(self, state):
        return np.array([self.dice(step, beam).choices(range(4), k=self.narrow_beams) for step, beam in state])


@dataclass
class Follower:
    """Measures the first `probes` beams, and serves `shift` beams beside the strongest. It ignores any budget."""

    probes: int
    shift: int
    narrow_beams: int

    def initial_state(self, batch):
        return np.zeros(batch, int)

    def act(self, obs, state):
        beams = obs.shape[1] // 3 - 1
        serve = (strongest(obs, beams) * self.narrow_beams // beams + self.shift) % self.narrow_beams
        flags = np.tile(np.arange(beams) < self.probes, (len(obs), 1))
        return np.column_stack([flags, serve]), serve

    def scores(self, state):
        return -abs(np.arange(self.narrow_beams) - state[:, None])


class Thrifty(Follower):
    """Takes its budget in full. With `longest_delay`, it refuses a longer one."""

    def __init__(self, settings, budget=4, shift=0, longest_delay=None):
        if longest_delay is not None and settings.delay_slots > longest_delay:
            raise InputError("the delay is too long")
        super().__init__(budget, shift, settings.num_narrow)


class Scanner(Follower):
    """Scans all narrow beams in the first slot, and then measures little."""

    def __init__(self, settings):
        super().__init__(1, 0, settings.num_narrow)
        self.probing = {"probe_codebook": "narrow", "first_probes": list(range(settings.num_narrow))}


class Learner(Follower):
    """Learns its shift, which is simply the training seed."""

    def __init__(self, settings, probes=3):
        super().__init__(probes, 0, settings.num_narrow)

    def train(self, run):
        self.shift = run.seed

    def weights(self):
        return {"shift": np.array([self.shift])}

    def load(self, weights):
        self.shift = int(weights["shift"][0])
