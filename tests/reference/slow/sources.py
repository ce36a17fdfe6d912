"""Where episodes come from. A recording is known here by the arrays that the test wrote, never by its file."""

import hashlib
import math
from typing import NamedTuple

import gymnasium as gym
import numpy as np

import beam_env
from slow import beams, draws
from slow.rounding import largest


class Episode(NamedTuple):
    """The lists hold `delay_slots` more slots than are played."""

    key: int  # of its noise
    responses: list  # [slot][probe beam], complex, without noise and over the noise's amplitude
    powers: list  # [slot][served beam], without noise and over the noise's power
    context: list | None = None  # [slot][value]
    channels: list | None = None  # [slot], as for `through_beams`


def through_beams(s, key, channels):
    """The episode of channels [slots, antennas], or of wideband ones [slots, taps, antennas].

    The antennas of a user who has several come before the last axis.
    """
    probed = beams.probed(s)
    served = beams.served(s)
    responses = [[response(s, channel, beam) for beam in probed] for channel in channels]
    powers = [[abs(response(s, channel, beam)) ** 2 for beam in served] for channel in channels]
    return Episode(key, responses, powers, channels=channels if user_antennas(s) == 1 else None)


def over_the_link(s, key, slots):
    """The episode of channels that have their path loss, but neither the link budget nor the carrier's phase."""
    scale = 10 ** ((s.tx_power_dbm - s.noise_dbm - s.implementation_loss_db) / 20)
    if s.element_snr_db is not None:
        scale = element_snr_factor(s, slots)
    return through_beams(s, key, [scale * draws.carrier(key, slot) * channel for slot, channel in enumerate(slots)])


def element_snr_factor(s, slots):
    at_one_element = np.mean([(abs(channel) ** 2).sum() / channel.shape[-1] / user_antennas(s) for channel in slots])
    return math.sqrt(10 ** (s.element_snr_db / 10) / at_one_element)


def user_antennas(s):
    return s.ue_panels * len(beams.cells(s.ue_antennas))


def response(s, channel, beam):
    if user_antennas(s) == 1:
        return at_one_antenna(channel, beam)
    heard = [at_one_antenna(beams.user_weights(s)[own] @ channel, beam) for own in beam.user_beams]
    strongest = largest([abs(value) ** 2 for value in heard])
    return next(value for value in heard if abs(value) ** 2 == strongest)


def at_one_antenna(channel, beam):
    heard = channel @ beam.weights
    if channel.ndim == 1:
        return complex(heard)
    return math.sqrt(sum(abs(heard) ** 2))  # the taps' powers add up, and there is no phase


def context_of(slot):
    """The side information that the tests record with a slot. It follows from the slot's values, to be found again."""
    values = np.nan_to_num(np.ravel(slot))
    return [float(np.float32(abs(values[0]) * 1e3)), -0.5, float(len(values))]


class Source:
    recorded = False
    has_array = True  # if so, the noise level is known too
    has_gains = True

    def __init__(self, **defaults):
        self.defaults = defaults

    def __repr__(self):
        return type(self).__name__

    def episode(self, s, seed, number):
        raise NotImplementedError

    def scored_numbers(self, s, episodes):
        """The numbers of the episodes that an evaluation plays."""
        return range(episodes)


class Simulator(Source):
    """The channel comes from the project, from an episode without a delay that is longer by the delay."""

    def episode(self, s, seed, number):
        keywords = s.keywords | {"split": s.split, "slots": s.slots + s.delay_slots, "delay_slots": 0}
        data = beam_env.dataset(s.env_id, number + 1, seed, channels=True, **keywords | {"element_snr_db": None})
        channels = data.channels[number].astype(complex)
        if s.element_snr_db is not None:
            channels = channels * element_snr_factor(s, channels)
        return with_positions(s, seed, number, through_beams(s, draws.episode_key(s.split, seed, number), channels))


def with_positions(s, seed, number, episode):
    """The episode with the reported positions. The true ones come from the project."""
    data = beam_env.dataset(s.env_id, number + 1, seed, **s.keywords | {"split": s.split})
    errors = [draws.position_error(episode.key, slot) for slot in range(s.slots)]
    return episode._replace(context=data.truth["position_m"][number] + s.position_noise_m * np.array(errors))


class Function(Source):
    """A user's function. Its generator is seeded with the episode's key."""

    def episode(self, s, seed, number):
        key = draws.episode_key(s.split, seed, number)
        return over_the_link(s, key, s.keywords["channel"](np.random.default_rng(key % 2**64), s))


class SimulatorAtMobile(Source):
    """BeamAccess-v0 has no channel for each element, so the beams' responses are read from inside the project."""

    def episode(self, s, seed, number):
        envs = gym.make_vec(s.env_id, 1, **s.keywords | {"split": s.split})
        envs.reset(seed=seed, options={"episodes": [number]})
        responses = envs.unwrapped.link.episodes.response[0].astype(complex)
        powers = abs(responses[:, -s.narrow_beams :]) ** 2
        key = draws.episode_key(s.split, seed, number)
        return with_positions(s, seed, number, Episode(key, responses.tolist(), powers.tolist()))


class Recording(Source):
    """Passes by their names, each an array with one entry for each slot. A single pass is one long series.

    `stated` gives the split of each name, if the file has a column for it.
    """

    recorded = True

    def __init__(self, passes, stated=None, **defaults):
        if len(passes) > 1:
            defaults["slots"] = max(len(slots) for slots in passes.values())
        super().__init__(**defaults)
        self.passes = passes
        self.stated = stated

    def names_in_split(self, s):
        if self.stated:
            return [name for name in self.passes if self.stated[name] == s.split]
        names = sorted(self.passes, key=lambda name: hashlib.blake2b(f"{s.split_seed}:{name}".encode()).digest())
        tests = max(round(0.2 * len(names)), 1)
        validations = max(round(0.1 * len(names)), 1 if len(names) > 2 else 0)
        trains = len(names) - validations - tests
        parts = {"train": names[:trains], "validation": names[trains:-tests], "test": names[-tests:]}
        return parts[s.split]

    def pieces_of_series(self, s):
        """The split's part of the series, cut evenly into the fewest episodes of at most `slots`."""
        (series,) = self.passes.values()
        first, last = {"train": (0, 7), "validation": (7, 8), "test": (8, 10)}[s.split]
        part = series[len(series) * first // 10 : len(series) * last // 10]
        played = len(part) - s.delay_slots
        count = math.ceil(played / s.slots)
        return [part[played * i // count : played * (i + 1) // count + s.delay_slots] for i in range(count)]

    def in_split(self, s):
        """The slots of each episode of the split. A pass that is no longer than the delay is left out."""
        if len(self.passes) == 1:
            return self.pieces_of_series(s)
        passes = [self.passes[name] for name in self.names_in_split(s)]
        return [slots for slots in passes if len(slots) > s.delay_slots]

    def scored_numbers(self, s, episodes):
        """Each at most once. Fewer are spread evenly."""
        count = len(self.in_split(s))
        episodes = min(episodes, count)
        return [index * count // episodes for index in range(episodes)]

    def episode(self, s, seed, number):
        listed = self.in_split(s)
        slots = listed[(draws.first_episode(seed, len(listed)) + number) % len(listed)]
        episode = self.played(s, draws.episode_key(s.split, seed, number), slots)
        return episode._replace(context=[context_of(slot) for slot in slots])

    def played(self, s, key, slots):
        raise NotImplementedError


class Rays(Recording):
    """A slot is the amplitude [antennas] or [taps, antennas] at each element, with the path loss."""

    def played(self, s, key, slots):
        return over_the_link(s, key, slots)


class Log(Recording):
    """A slot is each beam's power in dB, with NaN for an unheard beam."""

    has_array = False

    def __init__(self, passes, stated, narrow_beams):
        super().__init__(passes, stated, narrow_beams=narrow_beams, probe_codebook="narrow", measurement="power")

    def powers(self, s, slot):
        return [0.0 if math.isnan(power_db) else 10 ** (power_db / 10) for power_db in slot]

    def played(self, s, key, slots):
        powers = [self.powers(s, slot) for slot in slots]
        return Episode(key, np.sqrt(powers).tolist(), powers)


class LogOfPairs(Log):
    """A slot is each pair's power in dB, [beams, the user's beams]."""

    def powers(self, s, slot):
        return super().powers(s, slot.ravel() if s.beam_pairs else np.fmax.reduce(slot, 1))


class BestBeams(Log):
    """A slot is the number of the best beam. A probe hears that beam or nothing."""

    has_gains = False

    def powers(self, s, slot):
        return [float(beam == slot) for beam in range(s.narrow_beams)]
