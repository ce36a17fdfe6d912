"""Steps 2 to 4 of clause 7.5: the line of sight, the path loss and the large-scale parameters."""

from typing import Any

import numpy as np

from beam_env.kernels.compiling import kernel
from beam_env.kernels.draws import SHADOW, USER, complex_normal, derive, uniform
from beam_env.kernels.tr38901.state import ASA, ASD, DS, ZSA, ZSD
from beam_env.kernels.tr38901.user import SIGHT

LN_10 = float(np.log(10))
ALWAYS_IN_SIGHT_M = 18.0
WIDEST_AZIMUTH_DEG, WIDEST_ZENITH_DEG = 104.0, 52.0


@kernel
def normal_pair(key: int, counter: int) -> tuple[float, float]:
    """Two independent N(0, 1) numbers."""
    real, imag = complex_normal(key, counter)
    return np.sqrt(2.0) * real, np.sqrt(2.0) * imag


@kernel
def draw_line_of_sight(key: int, site: Any, ground_m: float) -> bool:
    """Step 2: whether a user at this distance over the ground sees the base station (table 7.4.2-1)."""
    near = min(ALWAYS_IN_SIGHT_M / ground_m, 1.0)
    return uniform(derive(key, USER), SIGHT) < near + np.exp(-ground_m / site.sight_m) * (1 - near)


@kernel
def path_loss_db(condition: Any, length_m: float) -> float:
    """Step 3, table 7.4.1-1. The formulas before and after the breakpoint meet there, so take the larger loss."""
    decades = np.log(length_m) / LN_10
    loss_db = -np.inf
    for line in range(len(condition.loss_db)):
        loss_db = max(loss_db, condition.loss_db[line, 0] + condition.loss_db[line, 1] * decades)
    return loss_db


@kernel
def draw_large_scale(key: int, condition: Any, ground_m: float, state: Any) -> None:
    """Step 4: seven correlated normal numbers, of which the five spreads are logarithms to base 10."""
    values = state.large_scale
    for row in range(len(values)):
        values[row] = condition.mean[row]
    values[ZSD] = max(condition.least_zsd, values[ZSD] + condition.zsd_per_m * ground_m)
    state.ray_zenith_spread = 3 / 8 * np.exp(LN_10 * values[ZSD]) / 360  # equation 7.5-20
    for pair in range(condition.mixing.shape[1] // 2):
        first, second = normal_pair(derive(key, SHADOW), pair)
        for row in range(len(values)):
            values[row] += condition.mixing[row, 2 * pair] * first + condition.mixing[row, 2 * pair + 1] * second
    values[DS] = np.exp(LN_10 * values[DS])
    for row in range(ASD, ZSA + 1):
        values[row] = min(np.exp(LN_10 * values[row]), WIDEST_AZIMUTH_DEG if row <= ASA else WIDEST_ZENITH_DEG) / 360
