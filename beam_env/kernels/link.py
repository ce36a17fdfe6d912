"""The link: measure beams, build the observation, and score the served beam.

Every step function takes the link's rules, its state arrays, the actions [rows, width] as float64, and the
arrays that it writes: obs [rows, size] and outcome [4, rows]. It returns the flat index of the first invalid
entry of the actions, having changed nothing, or else -1.
"""

from typing import Any

import numpy as np

from beam_env.kernels import kernel
from beam_env.kernels.draws import NOISE, complex_normal, derive, episode_key

# Columns of the cursor, which says where each row stands.
SLOT, ROUND, PROBES, OVER, SERVED = range(5)
# Rows of an outcome.
REWARD, GAIN, CHARGED, SCORED = range(4)

UNMEASURED = np.nan
LEVEL_SCALE_DB = 40.0
LEVEL_LIMIT = 5.0
# L1-RSRP in 5G NR: the strongest beam in steps of 1 dB, and the others in steps of 2 dB below it.
RSRP_LOWEST_DBM, RSRP_HIGHEST_DBM, RSRP_STEP_DB, RSRP_SPAN_DB = -140.0, -44.0, 2.0, 30.0


@kernel
def next_episodes(split: int, rows: np.ndarray, seed: np.ndarray, number: np.ndarray, key: np.ndarray) -> None:
    """Move these rows on to the next episode of their seeds."""
    for row in rows:
        number[row] += 1
        key[row] = episode_key(split, seed[row], number[row])


@kernel
def _first_invalid(actions: np.ndarray, sizes: np.ndarray) -> int:
    for row in range(len(actions)):
        for entry in range(len(sizes)):
            value = actions[row, entry]
            if not (0 <= value < sizes[entry] and value == np.floor(value)):
                return row * len(sizes) + entry
    return -1


@kernel
def _noise_key(key: int, slot: int, round_: int) -> int:
    return derive(derive(derive(key, NOISE), slot), round_)


@kernel
def _sample(rules: Any, noise_key: int, beam_id: int, response: complex) -> complex:
    """One noisy measurement of a beam (equation 9). The noise has unit power."""
    if not rules.adds_noise:
        return response
    real, imag = complex_normal(noise_key, beam_id)
    return response + complex(real, imag)


@kernel
def _power(value: complex) -> float:
    return np.float64(value.real) ** 2 + np.float64(value.imag) ** 2


@kernel
def _decibels(rules: Any, power: float) -> float:
    """A measured power over the noise floor, as the receiver reports it."""
    level_db = 10 * np.log10(max(power, 1e-30))
    if rules.rsrp:
        return min(max(np.floor(level_db + rules.noise_dbm), RSRP_LOWEST_DBM), RSRP_HIGHEST_DBM) - rules.noise_dbm
    return level_db


@kernel
def _level(level_db: float) -> float:
    return min(max(level_db / LEVEL_SCALE_DB, -LEVEL_LIMIT), LEVEL_LIMIT)


@kernel
def _start_slot(cursor: np.ndarray, slot: int, received: np.ndarray) -> None:
    cursor[SLOT], cursor[ROUND], cursor[PROBES], cursor[OVER] = slot, 0, 0, 0
    for beam in range(len(received)):
        received[beam] = UNMEASURED


@kernel
def _measure(
    rules: Any, ids: np.ndarray, key: int, cursor: np.ndarray, flags: np.ndarray, response: np.ndarray,
    received: np.ndarray,
) -> None:  # fmt: skip
    """Measure the flagged beams of one row in its current round, and charge them."""
    noise_key = _noise_key(key, cursor[SLOT], cursor[ROUND])
    count = 0
    for beam in range(len(received)):
        if flags[beam]:
            received[beam] = _sample(rules, noise_key, ids[beam], response[beam])
            count += 1
    cursor[PROBES] += count + (count > 0 and cursor[ROUND] > 0)


@kernel
def _observe_signal(rules: Any, received: np.ndarray, signal: np.ndarray, flags: np.ndarray) -> float:
    """Write the normalised signal and the flags of one row, and return its level."""
    beams, peak, count = len(received), 0.0, 0
    for beam in range(beams):
        measured = not np.isnan(received[beam].real)
        flags[beam] = measured
        count += measured
        peak = max(peak, _power(received[beam]) if measured else 0.0)
    for entry in range(len(signal)):
        signal[entry] = 0
    scale = 1 / np.sqrt(peak) if peak > 0 else 0.0
    for beam in range(beams):
        if not flags[beam]:
            continue
        if rules.has_phase:
            signal[beam], signal[beams + beam] = received[beam].real * scale, received[beam].imag * scale
        elif rules.differential and peak > 0:
            below_db = 10 * np.log10(peak / max(_power(received[beam]), 1e-30))
            signal[beam] = 10 ** (-min(np.floor(below_db / RSRP_STEP_DB + 1e-9) * RSRP_STEP_DB, RSRP_SPAN_DB) / 20)
        elif rules.rsrp:
            signal[beam] = 10 ** ((_decibels(rules, _power(received[beam])) - _decibels(rules, peak)) / 20)
        else:
            signal[beam] = np.sqrt(_power(received[beam])) * scale
    return _level(_decibels(rules, peak)) if count and rules.has_level else 0.0


@kernel
def _observe_align(rules: Any, cursor: np.ndarray, received: np.ndarray, obs: np.ndarray) -> None:
    beams = len(received)
    obs[3 * beams] = _observe_signal(rules, received, obs[: 2 * beams], obs[2 * beams : 3 * beams])
    obs[3 * beams + 1] = (cursor[SLOT] + cursor[OVER]) / rules.slots
    obs[3 * beams + 2] = cursor[ROUND] / rules.rounds


@kernel
def align_reset(
    all_rules: np.ndarray, ids: np.ndarray, keys: np.ndarray, response: np.ndarray, cursor: np.ndarray,
    received: np.ndarray, first: np.ndarray, rows: np.ndarray, obs: np.ndarray,
) -> None:  # fmt: skip
    """Start these rows in slot 1, having measured the `first` beams."""
    rules = all_rules[0]
    for row in rows:
        _start_slot(cursor[row], 0, received[row])
        _measure(rules, ids, keys[row], cursor[row], first, response[row, 0], received[row])
        _observe_align(rules, cursor[row], received[row], obs[row])


@kernel
def align_step(
    all_rules: np.ndarray, ids: np.ndarray, keys: np.ndarray, response: np.ndarray, cursor: np.ndarray,
    received: np.ndarray, slots: np.ndarray, gains: np.ndarray, sizes: np.ndarray, actions: np.ndarray,
    obs: np.ndarray, outcome: np.ndarray,
) -> int:  # fmt: skip
    """One step of BeamAlign-v0. Rows whose episode is over stay as they are."""
    invalid = _first_invalid(actions, sizes)
    if invalid >= 0:
        return invalid
    rules = all_rules[0]
    for row in range(len(actions)):
        at = cursor[row]
        outcome[REWARD, row] = outcome[GAIN, row] = outcome[CHARGED, row] = outcome[SCORED, row] = 0
        if not at[OVER]:
            if at[ROUND] + 1 < rules.rounds:
                at[ROUND] += 1
            else:
                gain = gains[row, at[SLOT], int(actions[row, -1])]
                outcome[REWARD, row] = gain - rules.probe_cost * at[PROBES]
                _end_slot(gain, slots[row], at, received[row], outcome[:, row])
        if not at[OVER]:
            _measure(rules, ids, keys[row], at, actions[row], response[row, at[SLOT]], received[row])
        _observe_align(rules, at, received[row], obs[row])
    return -1


@kernel
def _end_slot(gain: float, slots: int, cursor: np.ndarray, received: np.ndarray, outcome: np.ndarray) -> None:
    outcome[GAIN], outcome[CHARGED], outcome[SCORED] = gain, cursor[PROBES], 1
    last = cursor[SLOT] + 1 == slots
    _start_slot(cursor, cursor[SLOT] + (not last), received)
    cursor[OVER] = last


@kernel
def _observe_access(rules: Any, cursor: np.ndarray, received: np.ndarray, level: float, obs: np.ndarray) -> None:
    beams = len(received)
    obs[2 * beams] = _observe_signal(rules, received, obs[:beams], obs[beams : 2 * beams])
    obs[2 * beams + 1] = (cursor[SLOT] + cursor[OVER]) / rules.slots
    obs[2 * beams + 2] = cursor[PROBES] / beams
    obs[2 * beams + 3] = (cursor[SERVED] + 1) / beams
    obs[2 * beams + 4] = level


@kernel
def access_reset(
    all_rules: np.ndarray, cursor: np.ndarray, received: np.ndarray, served_level: np.ndarray, rows: np.ndarray,
    obs: np.ndarray,
) -> None:  # fmt: skip
    """Start these rows in slot 1, with nothing tried."""
    for row in rows:
        _start_slot(cursor[row], 0, received[row])
        cursor[row, SERVED], served_level[row] = -1, 0
        _observe_access(all_rules[0], cursor[row], received[row], served_level[row], obs[row])


@kernel
def access_step(
    all_rules: np.ndarray, ids: np.ndarray, keys: np.ndarray, response: np.ndarray, cursor: np.ndarray,
    received: np.ndarray, slots: np.ndarray, gains: np.ndarray, sizes: np.ndarray, served_level: np.ndarray,
    actions: np.ndarray, obs: np.ndarray, outcome: np.ndarray,
) -> int:  # fmt: skip
    """One step of BeamAccess-v0. Rows whose episode is over stay as they are."""
    invalid = _first_invalid(actions, sizes)
    if invalid >= 0:
        return invalid
    rules = all_rules[0]
    for row in range(len(actions)):
        at, heard = cursor[row], received[row]
        outcome[REWARD, row] = outcome[GAIN, row] = outcome[CHARGED, row] = outcome[SCORED, row] = 0
        if not at[OVER]:
            beam, settle, slot = int(actions[row, 0]), actions[row, 1] > 0, at[SLOT]
            new = np.isnan(heard[beam].real)
            if new or not settle:
                # A first try meets the same noise whenever it is made; a repeated one meets fresh noise.
                noise_key = _noise_key(keys[row], slot, 0 if new else at[PROBES])
                heard[beam] = _sample(rules, noise_key, ids[beam], response[row, slot, beam])
                at[PROBES] += 1
                outcome[REWARD, row] = -rules.probe_cost
            if settle or at[PROBES] == len(heard):
                beam = beam if settle else _strongest(rules, heard)
                at[SERVED], served_level[row] = beam, _level(_decibels(rules, _power(heard[beam])))
                gain = _gain_of_probe_beam(beam, response[row, slot], gains[row, slot])
                outcome[REWARD, row] += gain
                _end_slot(gain, slots[row], at, heard, outcome[:, row])
        _observe_access(rules, at, heard, served_level[row], obs[row])
    return -1


@kernel
def _strongest(rules: Any, received: np.ndarray) -> int:
    """The measured beam with the highest reported power."""
    strongest, most = 0, -np.inf
    for beam in range(len(received)):
        if not np.isnan(received[beam].real):
            reported = _decibels(rules, _power(received[beam])) if rules.rsrp else _power(received[beam])
            if reported > most:
                strongest, most = beam, reported
    return strongest


@kernel
def _gain_of_probe_beam(beam: int, response: np.ndarray, gains: np.ndarray) -> float:
    """G_N of a beam in a codebook that ends with the narrow beams; at most 1 for a wider one."""
    first_narrow = len(response) - len(gains)
    if beam >= first_narrow:
        return gains[beam - first_narrow]
    best = power = _power(response[beam])
    for narrow in range(first_narrow, len(response)):
        best = max(best, _power(response[narrow]))
    return power / best
