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
        at, heard = cursor[row], received[row]
        outcome[REWARD, row] = outcome[GAIN, row] = outcome[CHARGED, row] = outcome[SCORED, row] = 0
        if not at[OVER]:
            beam, settle, slot = int(actions[row, 0]), actions[row, 1] > 0, at[SLOT]
            new = np.isnan(heard[beam].real)
            if new or not settle:
                # A first try meets the same noise whenever it is made; a repeated one meets fresh noise.
                noise_key = noise_key_of(keys[row], slot, 0 if new else at[PROBES])
                heard[beam] = sample(rules, noise_key, ids[beam], response[row, slot, beam])
                at[PROBES] += 1
                outcome[REWARD, row] = reward(0.0, 1, rules.probe_cost)
            if settle or at[PROBES] == len(heard):
                beam = beam if settle else _strongest(rules, heard)
                at[SERVED], served_level[row] = beam, scaled_level(reported_db(rules, power_of(heard[beam])))
                gain = _gain_of_probe_beam(beam, response[row, slot], gains[row, slot])
                outcome[REWARD, row] += gain
                end_slot(gain, slots[row], at, heard, outcome[:, row])
        _observe_access(rules, at, heard, served_level[row], obs[row])
    return -1


@kernel
def _strongest(rules: Any, received: np.ndarray) -> int:
    """The measured beam with the highest reported power."""
    strongest, most = 0, -np.inf
    for beam in range(len(received)):
        if not np.isnan(received[beam].real):
            reported = reported_db(rules, power_of(received[beam])) if rules.rsrp else power_of(received[beam])
            if reported > most:
                strongest, most = beam, reported
    return strongest


@kernel
def _gain_of_probe_beam(beam: int, response: np.ndarray, gains: np.ndarray) -> float:
    """G_N of a beam in a codebook that ends with the narrow beams; at most 1 for a wider one."""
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
    """Fill these rows of obs [rows, slots, size] with what one try of every beam shows in every slot."""
    rules = all_rules[0]
    for row in rows:
        at, heard = cursor[row], received[row]
        for slot in range(obs.shape[1]):
            start_slot(at, slot, heard)
            noise_key, at[PROBES], at[SERVED] = noise_key_of(keys[row], slot, 0), len(heard), -1
            for beam in range(len(heard)):
                heard[beam] = sample(rules, noise_key, ids[beam], response[row, slot, beam])
            _observe_access(rules, at, heard, 0.0, obs[row, slot])
