"""One episode of BeamDesign-v0, step by step."""

import cmath
import math

import numpy as np

from slow import beams, sources
from slow.link import Align, Step
from slow.rounding import round_down
from slow.settings import is_predicted

FIRST_DESIGNED_ID = 2**52


def applied(s, vector):
    """The weights that the array sets."""
    weights = np.array(vector, complex)
    for element, weight in enumerate(weights):
        if s.constant_modulus and weight != 0:
            phase = cmath.phase(weight)
            if s.phase_bits:
                step = 2 * math.pi / 2**s.phase_bits
                phase = round_down(phase + step / 2, step)
            weights[element] = cmath.rect(1, phase)
    return weights / (np.linalg.norm(weights) or 1)


class Design(Align):
    """`heard` is keyed by a vector's place in its round."""

    def __init__(self, s, seed, number):
        super().__init__(s, seed, number)
        self.codebook = self.probe_beams
        self.probe_beams = range(max(s.max_probes, len(beams.first_probes(s))))
        self.probes = 0
        self.measure_first()

    def measure_first(self):
        chosen = [self.codebook[beam] for beam in sorted(beams.first_probes(self.s))]
        self.measure_vectors(chosen)

    def measure_vectors(self, vectors):
        self.heard = {}
        for place, vector in enumerate(vectors):
            if vector.weights.any() and not is_predicted(self.s, self.slot):
                response = sources.at_one_antenna(self.episode.channels[self.slot], vector)
                self.heard[place] = self.disturbed(response, self.round, vector.id)
        self.probes += len(self.heard) + (self.round > 0 and len(self.heard) > 0)

    def step(self, action):
        """Returns the step, and the slot's `mrt_gain` if it has ended."""
        parts = np.reshape(action, (self.s.max_probes + 1, 2, -1))
        vectors = [
            beams.Beam(weights=applied(self.s, real + 1j * imag), id=FIRST_DESIGNED_ID + place)
            for place, (real, imag) in enumerate(parts)
        ]
        reward, ended, mrt_gain = 0, None, 0
        self.round += 1
        if self.round == self.s.rounds:
            self.round = 0
            channel = self.episode.channels[self.slot + self.s.delay_slots]
            ended = self.end_slot(None, abs(sources.at_one_antenna(channel, vectors[-1])) ** 2)
            mrt_gain = ended.power / ended.best_vector_power
            reward = mrt_gain - self.s.probe_cost * ended.probes
        if not self.over and self.s.fixed_probes:
            self.measure_first()
        elif not self.over:
            self.measure_vectors(vectors[:-1])
        return Step(self.observe(), reward, ended), mrt_gain
