"""The step of beam alignment: measure the flagged beams, and score the served one."""

from typing import Any

import numpy as np

from beam_env.kernels.compiling import kernel
from beam_env.kernels.draws import complex_normals
from beam_env.kernels.layout import (
    ALIGN_BLOCKS,
    CHARGED,
    GAIN,
    LEVEL,
    OVER,
    PROBES,
    REWARD,
    ROUND,
    ROUNDS_DONE,
    SCORED,
    SERVED,
    SLOT,
    SLOTS_DONE,
)
from beam_env.kernels.link import (
    end_slot,
    first_invalid,
    is_predicted,
    noise_key_of,
    observe_signal,
    reward,
    start_slot,
    with_noise,
)


@kernel
def _measure(
    rules: Any, ids: np.ndarray, key: int, cursor: np.ndarray, flags: np.ndarray, response: np.ndarray,
    received: np.ndarray, listed: np.ndarray,
) -> None:  # fmt: skip
    """Measure the flagged beams of one row in its current round, and charge them. `listed` is working memory."""
    if is_predicted(rules, cursor):
        return
    noise_key = noise_key_of(key, cursor[SLOT], cursor[ROUND])
    beams, beam_ids, noise, count = listed[0], listed[1], listed[2].view(np.complex64), 0
    for beam in range(len(received)):
        beams[count], beam_ids[count] = beam, ids[beam]
        count += flags[beam] != 0
    complex_normals(noise_key, beam_ids[:count], noise)
    for n in range(count):
        received[beams[n]] = with_noise(rules, noise_key, beam_ids[n], response[beams[n]], noise[n])
    charge(cursor, count)


@kernel
def charge(cursor: np.ndarray, count: int) -> None:
    """Count the probes of one round. A later round costs one probe more, for its feedback."""
    cursor[PROBES] += count + (count > 0 and cursor[ROUND] > 0)


@kernel
def observe_align(rules: Any, cursor: np.ndarray, received: np.ndarray, obs: np.ndarray) -> None:
    """Write the observation of one row."""
    beams = len(received)
    scalars = obs[ALIGN_BLOCKS * beams :]
    scalars[LEVEL] = observe_signal(rules, received, obs[: 2 * beams], obs[2 * beams : 3 * beams])
    scalars[SLOTS_DONE] = (cursor[SLOT] + cursor[OVER]) / rules.slots
    scalars[ROUNDS_DONE] = cursor[ROUND] / rules.rounds


@kernel
def align_reset(
    all_rules: np.ndarray, ids: np.ndarray, keys: np.ndarray, response: np.ndarray, cursor: np.ndarray,
    received: np.ndarray, first_probes: np.ndarray, listed: np.ndarray, rows: np.ndarray, obs: np.ndarray,
) -> None:  # fmt: skip
    """Start these rows in slot 1, having measured the first probes."""
    rules = all_rules[0]
    for row in rows:
        start_slot(cursor[row], 0, received[row])
        _measure(rules, ids, keys[row], cursor[row], first_probes, response[row, 0], received[row], listed)
        observe_align(rules, cursor[row], received[row], obs[row])


@kernel
def align_step(
    all_rules: np.ndarray, ids: np.ndarray, keys: np.ndarray, response: np.ndarray, cursor: np.ndarray,
    received: np.ndarray, first_probes: np.ndarray, listed: np.ndarray, slots: np.ndarray, gains: np.ndarray,
    sizes: np.ndarray, actions: np.ndarray, obs: np.ndarray, outcome: np.ndarray,
) -> int:  # fmt: skip
    """One step of BeamAlign-v0. Rows whose episode is over stay as they are."""
    invalid = first_invalid(actions, sizes)
    if invalid >= 0:
        return invalid
    rules = all_rules[0]
    for row in range(len(actions)):
        state = cursor[row]
        outcome[REWARD, row] = outcome[GAIN, row] = outcome[CHARGED, row] = outcome[SCORED, row] = 0
        if not state[OVER]:
            if state[ROUND] + 1 < rules.rounds:
                state[ROUND] += 1
            else:
                state[SERVED] = int(actions[row, -1])
                gain = gains[row, state[SLOT] + rules.delay_slots, state[SERVED]]
                outcome[REWARD, row] = reward(gain, state[PROBES], rules.probe_cost)
                end_slot(gain, slots[row], state, received[row], outcome[:, row])
        if not state[OVER]:
            flags = first_probes if rules.fixed_probes else actions[row]
            _measure(rules, ids, keys[row], state, flags, response[row, state[SLOT]], received[row], listed)
        observe_align(rules, state, received[row], obs[row])
    return -1


@kernel
def align_sweep(
    all_rules: np.ndarray, ids: np.ndarray, keys: np.ndarray, response: np.ndarray, cursor: np.ndarray,
    received: np.ndarray, first_probes: np.ndarray, listed: np.ndarray, rows: np.ndarray, obs: np.ndarray,
) -> None:  # fmt: skip
    """Fill these rows of obs [rows, slots, size] with each slot's observation of the first probes."""
    rules = all_rules[0]
    for row in rows:
        for slot in range(obs.shape[1]):
            start_slot(cursor[row], slot, received[row])
            _measure(rules, ids, keys[row], cursor[row], first_probes, response[row, slot], received[row], listed)
            observe_align(rules, cursor[row], received[row], obs[row, slot])
