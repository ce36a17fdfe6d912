"""What the steps of all tasks share: measuring a beam, reporting it, and ending a slot.

Every step function takes the link's settings (`rules`), its state arrays, the actions, and the arrays that it writes:
obs [rows, size] and the outcome [4 or 5, rows]. One whose actions are whole numbers returns -1. If an entry of those is
invalid, it changes nothing and returns that entry's flat index.
"""

from typing import Any

import numpy as np

from beam_env.kernels import layout
from beam_env.kernels.compiling import kernel
from beam_env.kernels.draws import NOISE, complex_normal, derive, episode_key, normal_pair
from beam_env.kernels.layout import CHARGED, GAIN, LEVEL_LIMIT, LEVEL_SCALE_DB, OVER, PROBES, ROUND, SCORED, SLOT

UNMEASURED = np.nan
# L1-RSRP in 5G NR: a report names its strongest beam, in steps of 1 dB. The others lie below it, in steps of 2 dB by
# default. The last level stands for 30 dB or more below the strongest (TS 38.133, table 10.1.6.1-2).
RSRP_LOWEST_DBM, RSRP_HIGHEST_DBM, RSRP_SPAN_DB = -140.0, -44.0, 30.0

reward = kernel(layout.reward)
in_prediction_window = kernel(layout.in_prediction_window)


@kernel
def next_episodes(split: int, rows: np.ndarray, seed: np.ndarray, number: np.ndarray, key: np.ndarray) -> None:
    """Move these rows on to the next episode of their seeds."""
    for row in rows:
        number[row] += 1
        key[row] = episode_key(split, seed[row], number[row])


@kernel
def first_invalid(actions: np.ndarray, sizes: np.ndarray) -> int:
    """The flat index of the first entry of the actions that is outside its range, or -1."""
    for row in range(len(actions)):
        valid = 0
        for entry in range(len(sizes)):  # without a branch, so that it vectorises
            valid += _is_valid(actions[row, entry], sizes[entry])
        for entry in range(len(sizes) if valid < len(sizes) else 0):
            if not _is_valid(actions[row, entry], sizes[entry]):
                return row * len(sizes) + entry
    return -1


@kernel
def _is_valid(value: float, size: int) -> bool:
    return (value >= 0) & (value < np.int32(size)) & (value == np.floor(value))


@kernel
def is_predicted(rules: Any, cursor: np.ndarray) -> bool:
    """Whether a row is in a slot in which nothing is measured."""
    return rules.predict_slots > 0 and in_prediction_window(cursor[SLOT], rules.observe_slots, rules.predict_slots)


@kernel
def noise_key_of(key: int, slot: int, round_: int) -> int:
    """The key of the noise in one round of one slot of an episode."""
    return derive(derive(derive(key, NOISE), slot), round_)


@kernel
def sample(rules: Any, noise_key: int, beam_id: int, response: complex) -> complex:
    """One noisy measurement of a beam (equation 9). The noise has unit power."""
    real, imag = complex_normal(noise_key, beam_id)
    return with_noise(rules, noise_key, beam_id, response, complex(real, imag))


@kernel
def with_noise(rules: Any, noise_key: int, beam_id: int, response: complex, noise: complex) -> complex:
    """`sample`, for noise that has been drawn already. An RSRP may have an error on top."""
    if not rules.adds_noise:
        return response
    if rules.rsrp_error_db == 0:
        return response + noise
    error_db = rules.rsrp_error_db * normal_pair(~noise_key, beam_id)[0]
    return (response + noise) * 10 ** (error_db / 20)


@kernel
def power_of(value: complex) -> float:
    """|value|^2, in double precision."""
    return np.float64(value.real) ** 2 + np.float64(value.imag) ** 2


@kernel
def reported_db(rules: Any, power: float) -> float:
    """A measured power over the noise floor, as the receiver reports it."""
    level_db = 10 * np.log10(max(power, 1e-30))
    if rules.rsrp:
        return min(max(np.floor(level_db + rules.noise_dbm), RSRP_LOWEST_DBM), RSRP_HIGHEST_DBM) - rules.noise_dbm
    return level_db


@kernel
def scaled_level(level_db: float) -> float:
    """A level in dB, scaled and clipped to the range of an observation."""
    return min(max(level_db / LEVEL_SCALE_DB, -LEVEL_LIMIT), LEVEL_LIMIT)


@kernel
def start_slot(cursor: np.ndarray, slot: int, received: np.ndarray) -> None:
    """Put one row at the start of a slot, with nothing measured."""
    cursor[SLOT], cursor[ROUND], cursor[PROBES], cursor[OVER] = slot, 0, 0, 0
    for beam in range(len(received)):
        received[beam] = UNMEASURED


@kernel
def observe_signal(rules: Any, received: np.ndarray, signal: np.ndarray, flags: np.ndarray) -> float:
    """Write the normalised signal and the flags of one row, and return its level."""
    beams, peak, count, found_strongest = len(received), 0.0, 0, False
    for beam in range(beams):
        flags[beam] = not np.isnan(received[beam].real)
    for beam in range(beams):
        if flags[beam]:
            count, peak = count + 1, max(peak, power_of(received[beam]))
    for entry in range(len(signal)):
        signal[entry] = 0
    scale = 1 / np.sqrt(peak) if peak > 0 else 0.0
    for beam in range(beams):
        if not flags[beam]:
            continue
        if rules.has_phase:
            signal[beam], signal[beams + beam] = received[beam].real * scale, received[beam].imag * scale
        elif rules.differential and peak > 0:
            below_db = 10 * np.log10(peak / max(power_of(received[beam]), 1e-30 * peak))
            strongest = below_db <= 0 and not found_strongest
            found_strongest |= strongest
            steps = 0 if strongest else np.floor(min(below_db, RSRP_SPAN_DB) / rules.rsrp_step_db + 1e-9) + 1
            signal[beam] = 10 ** (-steps * rules.rsrp_step_db / 20)
        elif rules.rsrp:
            signal[beam] = 10 ** ((reported_db(rules, power_of(received[beam])) - reported_db(rules, peak)) / 20)
        else:
            signal[beam] = np.sqrt(power_of(received[beam])) * scale
    if count > rules.report_beams:
        _keep_strongest(rules.report_beams, received, signal)
    return scaled_level(reported_db(rules, peak)) if count and rules.has_level else 0.0


@kernel
def _keep_strongest(most: int, received: np.ndarray, signal: np.ndarray) -> None:
    """Set the signal to 0 for every beam that is not among the `most` strongest. Of equal beams the first counts."""
    for beam in range(len(received)):
        power, other, stronger = power_of(received[beam]), 0, 0
        while signal[beam] > 0 and other < len(received):
            rival = power_of(received[other])  # NaN if it was not measured
            stronger += rival > power or (rival == power and other < beam)
            other += 1
            if stronger == most:
                signal[beam] = 0


@kernel
def observe_context(rows: np.ndarray, cursor: np.ndarray, context: np.ndarray, obs: np.ndarray) -> None:
    """End these rows of obs with the context [rows, slots, C] of their current slots."""
    first = obs.shape[1] - context.shape[2]
    for row in rows:
        for value in range(context.shape[2]):
            obs[row, first + value] = context[row, cursor[row, SLOT], value]


@kernel
def end_slot(gain: float, slots: int, cursor: np.ndarray, received: np.ndarray, outcome: np.ndarray) -> None:
    """Write one row's outcome, and move it on to its next slot, or end its episode."""
    outcome[GAIN], outcome[CHARGED], outcome[SCORED] = gain, cursor[PROBES], 1
    last = cursor[SLOT] + 1 == slots
    start_slot(cursor, cursor[SLOT] + (not last), received)
    cursor[OVER] = last
