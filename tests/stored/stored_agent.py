"""The user's class that wrote `format-1-own-class`."""

import numpy as np


class Strongest:
    def __init__(self, settings, shift=0):
        self.beams, self.shift = settings.probe_beams, np.array(shift)

    def initial_state(self, batch):
        return None

    def act(self, obs, state):
        strongest = np.hypot(obs[:, : self.beams], obs[:, self.beams : 2 * self.beams]).argmax(-1)
        return np.column_stack([np.ones((len(obs), self.beams)), strongest + self.shift]), state

    def train(self, run):
        pass

    def weights(self):
        return {"shift": self.shift}

    def load(self, weights):
        self.shift = weights["shift"]
