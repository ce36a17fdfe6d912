"""The step of BeamDesign-v0: measure the agent's own vectors, and score the one that it serves.

A vector is [2, antennas], its real parts and then its imaginary parts, and actions are [rows, vectors, 2, antennas].
"""

from typing import Any

import numpy as np

from beam_env.kernels.align import charge, observe_align
from beam_env.kernels.compiling import kernel
from beam_env.kernels.layout import MRT_GAIN, OVER, PROBES, REWARD, ROUND, SLOT
from beam_env.kernels.link import UNMEASURED, end_slot, is_predicted, noise_key_of, reward, sample, start_slot

DESIGNED_IDS = 2**52  # the noise of the agent's own vectors is keyed from here, apart from that of any codebook


@kernel
def first_not_finite(values: np.ndarray) -> int:
    """The index of the first NaN or infinity, or -1. Counting them first is a loop that can be vectorised."""
    count = 0
    for index in range(len(values)):
        count += not abs(values[index]) < np.inf
    for index in range(len(values) if count else 0):
        if not abs(values[index]) < np.inf:
            return index
    return -1


@kernel
def _apply(rules: Any, vector: np.ndarray, weights: np.ndarray) -> float:
    """Write the weights that the array sets for a vector, in any scale, and return their squared norm."""
    energy_real = energy_imag = 0.0
    for n in range(vector.shape[1]):
        weights[0, n], weights[1, n] = vector[0, n], vector[1, n]
    for n in range(vector.shape[1] if rules.constant_modulus else 0):
        real, imag = weights[0, n], weights[1, n]
        if real == 0 and imag == 0:
            continue  # it has no phase, and stays switched off
        if rules.phase_step:
            phase = rules.phase_step * np.rint(np.arctan2(imag, real) / rules.phase_step)
            weights[0, n], weights[1, n] = np.cos(phase), np.sin(phase)
        else:
            magnitude = np.sqrt(real * real + imag * imag)
            weights[0, n], weights[1, n] = real / magnitude, imag / magnitude
    for n in range(vector.shape[1]):
        energy_real, energy_imag = energy_real + weights[0, n] ** 2, energy_imag + weights[1, n] ** 2
    return energy_real + energy_imag


@kernel
def _response(channel: np.ndarray, weights: np.ndarray, energy: float) -> complex:
    """h @ w for a channel [taps, antennas], with w of unit norm. The powers of several taps add, and have no phase."""
    power = real = imag = 0.0
    for tap in range(len(channel)):
        real = imag = 0.0
        for n in range(channel.shape[1]):
            element = channel[tap, n]
            real += element.real * weights[0, n] - element.imag * weights[1, n]
            imag += element.real * weights[1, n] + element.imag * weights[0, n]
        power += real * real + imag * imag
    scale = 1 / np.sqrt(energy)
    return complex(real * scale, imag * scale) if len(channel) == 1 else complex(np.sqrt(power) * scale, 0)


@kernel
def _measure_first(
    rules: Any, ids: np.ndarray, key: int, cursor: np.ndarray, first_probes: np.ndarray, response: np.ndarray,
    received: np.ndarray,
) -> None:  # fmt: skip
    """Measure the beams with the indices `first_probes`. They meet the same noise as in BeamAlign-v0."""
    if is_predicted(rules, cursor):
        return
    noise_key = noise_key_of(key, cursor[SLOT], cursor[ROUND])
    for place, beam in enumerate(first_probes):
        received[place] = sample(rules, noise_key, ids[beam], response[beam])
    charge(cursor, len(first_probes))


@kernel
def _measure_vectors(
    rules: Any, key: int, cursor: np.ndarray, vectors: np.ndarray, channel: np.ndarray, weights: np.ndarray,
    received: np.ndarray,
) -> None:  # fmt: skip
    """Measure the vectors that are not zero. They take the place of all that an earlier round measured."""
    for place in range(len(received)):
        received[place] = UNMEASURED
    if is_predicted(rules, cursor):
        return
    noise_key, count = noise_key_of(key, cursor[SLOT], cursor[ROUND]), 0
    for place in range(len(vectors)):
        energy = _apply(rules, vectors[place], weights)
        if energy > 0:
            received[place] = sample(rules, noise_key, DESIGNED_IDS + place, _response(channel, weights, energy))
            count += 1
    charge(cursor, count)


@kernel
def design_reset(
    all_rules: np.ndarray, ids: np.ndarray, keys: np.ndarray, response: np.ndarray, cursor: np.ndarray,
    received: np.ndarray, first_probes: np.ndarray, rows: np.ndarray, slot: int, obs: np.ndarray,
) -> None:  # fmt: skip
    """Start these rows in this slot, having measured the first probes."""
    rules = all_rules[0]
    for row in rows:
        start_slot(cursor[row], slot, received[row])
        _measure_first(rules, ids, keys[row], cursor[row], first_probes, response[row, slot], received[row])
        observe_align(rules, cursor[row], received[row], obs[row])


@kernel
def design_step(
    all_rules: np.ndarray, ids: np.ndarray, keys: np.ndarray, response: np.ndarray, cursor: np.ndarray,
    received: np.ndarray, first_probes: np.ndarray, slots: np.ndarray, channels: np.ndarray, best: np.ndarray,
    mrt: np.ndarray, weights: np.ndarray, actions: np.ndarray, obs: np.ndarray, outcome: np.ndarray,
) -> None:  # fmt: skip
    """One step of BeamDesign-v0. Rows whose episode is over stay as they are. `weights` is working memory."""
    rules = all_rules[0]
    for row in range(len(actions)):
        state = cursor[row]
        for entry in range(len(outcome)):
            outcome[entry, row] = 0
        if not state[OVER]:
            if state[ROUND] + 1 < rules.rounds:
                state[ROUND] += 1
            else:
                scored = state[SLOT] + rules.delay_slots
                energy = _apply(rules, actions[row, -1], weights)
                power = abs(_response(channels[row, scored], weights, energy)) ** 2 if energy > 0 else 0.0
                outcome[MRT_GAIN, row] = min(power / mrt[row, scored], 1)
                outcome[REWARD, row] = reward(outcome[MRT_GAIN, row], state[PROBES], rules.probe_cost)
                end_slot(power / best[row, scored], slots[row], state, received[row], outcome[:, row])
        slot = state[SLOT]
        if not state[OVER] and rules.fixed_probes:
            _measure_first(rules, ids, keys[row], state, first_probes, response[row, slot], received[row])
        elif not state[OVER]:
            _measure_vectors(rules, keys[row], state, actions[row, :-1], channels[row, slot], weights, received[row])
        observe_align(rules, state, received[row], obs[row])
