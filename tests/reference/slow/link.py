"""One episode of each task, step by step."""

import math
from typing import NamedTuple

import numpy as np

from slow import beams, draws
from slow.rounding import decibels, largest, round_down
from slow.settings import ACCESS, is_predicted


class Slot(NamedTuple):
    """What happened in a slot that has ended."""

    served: int | None  # the narrow beam; None for a wider one
    power: float  # of the served beam, without noise
    powers: list  # of all narrow beams
    probes: int
    best_vector_power: float | None  # None without channels

    @property
    def gain(self):
        """G_N. It is at most 1, even for a wider beam that beats every narrow one."""
        return min(self.power / max(self.powers), 1)


class Step(NamedTuple):
    obs: np.ndarray
    reward: float
    ended: Slot | None  # the slot that this step scored


class Link:
    """What both tasks share."""

    def __init__(self, s, seed, number):
        self.s = s
        self.episode = s.source.episode(s, seed, number)
        self.probe_beams = beams.probed(s)
        self.length = len(self.episode.powers) - s.delay_slots
        self.slot = 0
        self.probes = 0
        self.heard = {}  # the latest measurement of each beam in this slot

    @property
    def over(self):
        return self.slot == self.length

    def scored_powers(self):
        return self.episode.powers[self.slot + self.s.delay_slots]

    def beam_gains(self):
        return np.array(self.scored_powers()) / max(self.scored_powers())

    def measure(self, beam, repeat):
        self.heard[beam] = self.disturbed(self.episode.responses[self.slot][beam], repeat, self.probe_beams[beam].id)
        self.probes += 1

    def disturbed(self, response, repeat, beam_id):
        if not self.s.source.has_array or self.s.measurement == "ideal":
            return response
        where = self.episode.key, self.slot, repeat, beam_id
        return (response + draws.noise(*where)) * 10 ** (self.s.rsrp_error_db * draws.rsrp_error(*where) / 20)

    def power(self, beam):
        return abs(self.heard[beam]) ** 2

    def peak(self):
        return largest([self.power(beam) for beam in self.heard])

    def reported_db(self, power):
        """A power over the noise floor. RSRP is in whole dBm, from -140 to -44."""
        if self.s.measurement != "rsrp":
            return decibels(power)
        dbm = round_down(decibels(power) + self.s.noise_dbm, 1)
        return min(max(dbm, -140), -44) - self.s.noise_dbm

    def level(self, power):
        return min(max(self.reported_db(power) / 40, -5), 5)

    def is_reported(self, beam):
        stronger = [other for other in self.heard if self.power(other) > self.power(beam)]
        return self.s.report_beams is None or len(stronger) < self.s.report_beams

    def signal(self):
        """Each probe beam's report over the largest magnitude; 0 for a beam that was not measured."""
        signal = np.zeros(len(self.probe_beams), complex)
        peak = self.peak() if self.heard else 0
        for beam, value in self.heard.items():
            if peak == 0 or not self.is_reported(beam):
                signal[beam] = 0
            elif self.s.measurement == "complex":
                signal[beam] = value / math.sqrt(peak)
            elif self.s.measurement in ("power", "ideal"):
                signal[beam] = abs(value) / math.sqrt(peak)
            else:
                signal[beam] = 10 ** (-self.rsrp_below_db(self.power(beam), peak) / 20)
        return signal

    def flags_and_progress(self):
        """The part that both observations have: the flags, the level, and the share of the slots done."""
        flags = [beam in self.heard for beam in range(len(self.probe_beams))]
        level = self.level(self.peak()) if self.heard else 0
        return [*flags, level, self.slot / self.s.slots]

    def context(self):
        """The side information. After the last slot, it stays as it was."""
        return self.episode.context[min(self.slot, self.length - 1)] if self.s.context else []

    def end_slot(self, served, power):
        best = None
        if self.episode.channels is not None:
            best = np.linalg.norm(np.atleast_2d(self.episode.channels[self.slot + self.s.delay_slots]), 2) ** 2
        ended = Slot(served, power, self.scored_powers(), self.probes, best)
        self.slot += 1
        self.probes = 0
        self.heard = {}
        return ended


class Align(Link):
    """BeamAlign-v0 and BeamAlign3GPP-v0."""

    def __init__(self, s, seed, number):
        super().__init__(s, seed, number)
        self.round = 0
        self.measure_round(beams.first_probes(s))

    def measure_round(self, chosen):
        if is_predicted(self.s, self.slot):
            return
        for beam in chosen:
            self.measure(beam, self.round)
        if chosen and self.round > 0:
            self.probes += 1  # the feedback

    def rsrp_below_db(self, power, peak):
        """The other beams are reported 2, 4, ... 32 dB below the strongest, or in other steps up to just past 30 dB."""
        if power == peak:
            return 0
        step = self.s.rsrp_step_db
        return round_down(min(decibels(peak / power), 30.1), step) + step

    def observe(self):
        signal = self.signal()
        return np.array(
            [*signal.real, *signal.imag, *self.flags_and_progress(), self.round / self.s.rounds, *self.context()]
        )

    def step(self, action):
        *flags, serve = action
        reward, ended = 0, None
        self.round += 1
        if self.round == self.s.rounds:
            self.round = 0
            ended = self.end_slot(serve, self.scored_powers()[serve])
            reward = ended.gain - self.s.probe_cost * ended.probes
        if not self.over:
            flagged = [beam for beam, flag in enumerate(flags) if flag]
            self.measure_round(beams.first_probes(self.s) if self.s.fixed_probes else flagged)
        return Step(self.observe(), reward, ended)


class Access(Link):
    """BeamAccess-v0."""

    def __init__(self, s, seed, number):
        super().__init__(s, seed, number)
        self.last_beam = -1
        self.last_level = 0

    def rsrp_below_db(self, power, peak):
        """Each try is a report of its own, so none is differential."""
        return self.reported_db(peak) - self.reported_db(power)

    def observe(self):
        count = len(self.probe_beams)
        own = [self.probes / count, (self.last_beam + 1) / count, self.last_level]
        return np.array([*self.signal().real, *self.flags_and_progress(), *own, *self.context()])

    def strongest(self):
        """The first of the tried beams with the highest report."""
        highest = self.reported_db(self.peak())
        return min(beam for beam in self.heard if self.reported_db(self.power(beam)) == highest)

    def settle(self, beam):
        self.last_beam = beam
        self.last_level = self.level(self.power(beam))
        narrow = beam - beams.probe_levels(self.s)[-1].start
        if narrow >= 0:
            return self.end_slot(narrow, self.scored_powers()[narrow])
        return self.end_slot(None, abs(self.episode.responses[self.slot][beam]) ** 2)

    def step(self, action):
        beam, settle = action
        reward, ended = 0, None
        if beam not in self.heard:
            self.measure(beam, 0)  # a first try meets the same noise whenever it is made
            reward -= self.s.probe_cost
        elif not settle:
            self.measure(beam, self.probes)
            reward -= self.s.probe_cost
        if settle:
            ended = self.settle(beam)
        elif self.probes == len(self.probe_beams):
            ended = self.settle(self.strongest())
        if ended:
            reward += ended.gain
        return Step(self.observe(), reward, ended)


def start(s, seed, number):
    """Episode `number` of a seed, just after its reset."""
    task = Access if s.env_id == ACCESS else Align
    return task(s, seed, number)
