"""Every random number is a function of a key and a counter, by the generator SplitMix64."""

import cmath
import math

SPLITS = ("train", "validation", "test")
CARRIER_STREAM = 4
NOISE_STREAM = 6
POSITION_STREAM = 7


def derive(key, *counters):
    """Output number `counter` of SplitMix64 with the seed `key`. With more counters, each output seeds the next."""
    for counter in counters:
        key = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
        key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        key = (key ^ key >> 27) * 0x94D049BB133111EB % 2**64
        key = key ^ key >> 31
    return key


def episode_key(split, seed, number):
    """The two lowest bits of an episode's key are its split."""
    index = SPLITS.index(split)
    return derive(seed, 0, index, number) // 4 * 4 + index


def first_episode(seed, count):
    """Where a seed starts in the list of a split's recorded episodes."""
    signed = int.from_bytes(derive(seed, 0).to_bytes(8), signed=True)
    return signed % count


def carrier(key, slot):
    """The carrier's random phase in a slot, as a complex number of magnitude 1."""
    turns = (derive(key, CARRIER_STREAM, slot) % 2**52 + 0.5) / 2**52
    return cmath.rect(1, 2 * math.pi * turns)


def noise(key, slot, repeat, beam_id):
    return gaussian(derive(key, NOISE_STREAM, slot, repeat, beam_id))


def rsrp_error(key, slot, repeat, beam_id):
    """A Gaussian number with a variance of 1."""
    return math.sqrt(2) * gaussian(derive(2**64 - 1 - derive(key, NOISE_STREAM, slot, repeat), beam_id)).real


def position_error(key, slot):
    """The errors of x and y, each with a variance of 1."""
    error = math.sqrt(2) * gaussian(derive(key, POSITION_STREAM, slot))
    return [error.real, error.imag]


def gaussian(bits):
    """A complex Gaussian number of unit power, by the Box-Muller transform."""
    high, low = divmod(bits, 2**32)
    magnitude = math.sqrt(-math.log((low + 0.5) / 2**32))
    return cmath.rect(magnitude, 2 * math.pi * high / 2**32)
