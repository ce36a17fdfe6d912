"""The step of initial access: try one beam, or settle on one."""

from typing import Any

import numpy as np

from beam_env.kernels.compiling import kernel
from beam_env.kernels.layout import (
    ACCESS_BLOCKS,
    CHARGED,
    GAIN,
    LAST_BEAM,
    LAST_LEVEL,
    LEVEL,
    OVER,
    PROBES,
    REWARD,
    SCORED,
    SERVED,
    SLOT,
    SLOTS_DONE,
    TRIES_DONE,
)
from beam_env.kernels.link import (
    end_slot,
    first_invalid,
    noise_key_of,
    observe_signal,
    power_of,
    reported_db,
    reward,
    sample,
    scaled_level,
    start_slot,
)


@kernel
def _observe_access(rules: Any, cursor: np.ndarray, received: np.ndarray, level: float, obs: np.ndarray) -> None:
    beams = len(received)
    scalars = obs[ACCESS_BLOCKS * beams :]
    scalars[LEVEL] = observe_signal(rules, received, obs[:beams], obs[beams : 2 * beams])
    scalars[SLOTS_DONE] = (cursor[SLOT] + cursor[OVER]) / rules.slots
    scalars[TRIES_DONE] = cursor[PROBES] / beams
    scalars[LAST_BEAM] = (cursor[SERVED] + 1) / beams
    scalars[LAST_LEVEL] = level


@kernel
def access_reset(
    all_rules: np.ndarray, cursor: np.ndarray, received: np.ndarray, served_level: np.ndarray, rows: np.ndarray,
    obs: np.ndarray,
) -> None:  # fmt: skip
    """Start these rows in slot 1, with nothing tried."""
    for row in rows:
        start_slot(cursor[row], 0, received[row])
        cursor[row, SERVED], served_level[row] = -1, 0
        _observe_access(all_rules[0], cursor[row], received[row], served_level[row], obs[row])


@kernel
def access_step(
    all_rules: np.ndarray, ids: np.ndarray, keys: np.ndarray, response: np.ndarray, cursor: np.ndarray,
    received: np.ndarray, slots: np.ndarray, gains: np.ndarray, sizes: np.ndarray, served_level: np.ndarray,
    actions: np.ndarray, obs: np.ndarray, outcome: np.ndarray,
) -> int:  # fmt: skip
    """One step of BeamAccess-v0. Rows whose episode is over stay as they are."""
    invalid = first_invalid(actions, sizes)
    if invalid >= 0:
        return invalid
    rules = all_rules[0]
    for row in range(len(actions)):
        state, samples = cursor[row], received[row]
        outcome[REWARD, row] = outcome[GAIN, row] = outcome[CHARGED, row] = outcome[SCORED, row] = 0
        if not state[OVER]:
            beam, settle, slot = int(actions[row, 0]), actions[row, 1] > 0, state[SLOT]
            first_try = np.isnan(samples[beam].real)
            if first_try or not settle:
                # A beam's first try gets the same noise in any order of tries. A repeated try gets new noise.
                noise_key = noise_key_of(keys[row], slot, 0 if first_try else state[PROBES])
                samples[beam] = sample(rules, noise_key, ids[beam], response[row, slot, beam])
                state[PROBES] += 1
                outcome[REWARD, row] = reward(0.0, 1, rules.probe_cost)
            if settle or state[PROBES] == len(samples):
                beam = beam if settle else _strongest(rules, samples)
                state[SERVED], served_level[row] = beam, scaled_level(reported_db(rules, power_of(samples[beam])))
                gain = _gain_of_probe_beam(beam, response[row, slot], gains[row, slot])
                outcome[REWARD, row] += gain
                end_slot(gain, slots[row], state, samples, outcome[:, row])
        _observe_access(rules, state, samples, served_level[row], obs[row])
    return -1


@kernel
def _strongest(rules: Any, received: np.ndarray) -> int:
    """The measured beam with the highest reported power."""
    strongest, highest = 0, -np.inf
    for beam in range(len(received)):
        if not np.isnan(received[beam].real):
            reported = reported_db(rules, power_of(received[beam])) if rules.rsrp else power_of(received[beam])
            if reported > highest:
                strongest, highest = beam, reported
    return strongest


@kernel
def _gain_of_probe_beam(beam: int, response: np.ndarray, gains: np.ndarray) -> float:
    """G_N of a probe beam. The codebook ends with the narrow beams, and a wider beam's G_N is capped at 1."""
    first_narrow = len(response) - len(gains)
    if beam >= first_narrow:
        return gains[beam - first_narrow]
    best = power = power_of(response[beam])
    for narrow in range(first_narrow, len(response)):
        best = max(best, power_of(response[narrow]))
    return power / best


@kernel
def access_sweep(
    all_rules: np.ndarray, ids: np.ndarray, keys: np.ndarray, response: np.ndarray, cursor: np.ndarray,
    received: np.ndarray, rows: np.ndarray, obs: np.ndarray,
) -> None:  # fmt: skip
    """Fill these rows of obs [rows, slots, size] with each slot's observation after trying every beam once."""
    rules = all_rules[0]
    for row in rows:
        state, samples = cursor[row], received[row]
        for slot in range(obs.shape[1]):
            start_slot(state, slot, samples)
            noise_key, state[PROBES], state[SERVED] = noise_key_of(keys[row], slot, 0), len(samples), -1
            for beam in range(len(samples)):
                samples[beam] = sample(rules, noise_key, ids[beam], response[row, slot, beam])
            _observe_access(rules, state, samples, 0.0, obs[row, slot])
