"""Steps 2 to 4 of clause 7.5: the line of sight, the path loss and the large-scale parameters."""

from typing import Any

import numpy as np

from beam_env.kernels.arithmetic import LN_10
from beam_env.kernels.compiling import kernel
from beam_env.kernels.draws import SHADOW, USER, derive, normal_pair, uniform
from beam_env.kernels.tr38901.state import ASA, ASD, DS, SF, ZSA, ZSD
from beam_env.kernels.tr38901.user import ENVIRONMENT, ENVIRONMENT_HEIGHT, FLOOR_M, SIGHT, STREET_HEIGHT_M

ALWAYS_IN_SIGHT_M = 18.0
WIDEST_AZIMUTH_DEG, WIDEST_ZENITH_DEG = 104.0, 52.0


@kernel
def condition_number(in_sight: int, state: Any) -> int:
    """Which column of the tables holds: NLOS, LOS, and O2I without and with a line of sight to the building."""
    return in_sight + 2 * state.indoor


@kernel
def _height_term(site: Any, ground_m: float, state: Any) -> float:
    """C(d, h) of table 7.4.1-1, note 1. In UMa, a user above 13 m sees over some of the roofs."""
    if not site.has_height_term or state.user_height_m <= 13 or ground_m <= ALWAYS_IN_SIGHT_M:
        return 0.0
    return ((state.user_height_m - 13) / 10) ** 1.5 * 1.25 * (ground_m / 100) ** 3 * np.exp(-ground_m / 150)


@kernel
def draw_line_of_sight(key: int, site: Any, ground_m: float, state: Any) -> int:
    """Step 2: whether a base station at this distance sees the user, or the wall of its building (table 7.4.2-1)."""
    outdoor_m = max(ground_m - state.indoor_m, ALWAYS_IN_SIGHT_M)
    near = ALWAYS_IN_SIGHT_M / outdoor_m
    chance = (near + np.exp(-outdoor_m / site.sight_m) * (1 - near)) * (1 + _height_term(site, outdoor_m, state))
    return int(uniform(derive(key, USER), SIGHT) < chance)


@kernel
def draw_far_loss_db(key: int, site: Any, ground_m: float, state: Any) -> float:
    """PL2 of table 7.4.1-1 at 1 m. It rises by 40 dB a decade, and meets PL1 at the breakpoint."""
    user, environment_m = derive(key, USER), 1.0
    if uniform(user, ENVIRONMENT) * (1 + _height_term(site, ground_m, state)) > 1:
        choices = round((state.user_height_m - 13.5) / FLOOR_M) + 1
        environment_m = 12 + FLOOR_M * int(choices * uniform(user, ENVIRONMENT_HEIGHT))
    breakpoint_m = 4 * (site.height_m - environment_m) * (state.user_height_m - environment_m) * site.waves_per_m
    return site.near_loss_db - (40 - site.near_slope) * np.log10(
        np.hypot(breakpoint_m, site.height_m - state.user_height_m)
    )


@kernel
def path_loss_db(site: Any, in_sight: int, far_loss_db: float, length_m: float, state: Any) -> float:
    """Step 3, table 7.4.1-1: the largest of the formulas that apply, and the building's loss."""
    decades = np.log(length_m) / LN_10
    loss_db = max(site.near_loss_db + site.near_slope * decades, far_loss_db + 40 * decades)
    if not in_sight:
        height_gain_db = site.nlos_gain_per_m * (state.user_height_m - STREET_HEIGHT_M)
        loss_db = max(loss_db, site.nlos_loss_db + site.nlos_slope * decades - height_gain_db)
    return loss_db + state.penetration_db


@kernel
def draw_shadowing_db(key: int, condition: Any) -> float:
    """The SF that `draw_large_scale` gives. It comes first there, so it takes only the first normal number."""
    return condition.mixing[SF, 0] * normal_pair(derive(key, SHADOW), 0)[0]


@kernel
def draw_large_scale(key: int, site: Any, condition: Any, ground_m: float, state: Any) -> None:
    """Step 4: seven correlated normal numbers, of which the five spreads are logarithms to base 10."""
    values = state.large_scale
    for row in range(len(values)):
        values[row] = condition.mean[row]
    values[ZSD] += condition.zsd_per_m_below * (min(state.user_height_m, site.height_m) - STREET_HEIGHT_M)
    values[ZSD] += condition.zsd_per_m_above * max(state.user_height_m - site.height_m, 0.0)
    values[ZSD] = max(condition.least_zsd, values[ZSD] + condition.zsd_per_m * ground_m)
    state.ray_zenith_spread = 3 / 8 * np.exp(LN_10 * values[ZSD]) / 360  # equation 7.5-20
    for pair in range(condition.mixing.shape[1] // 2):
        first, second = normal_pair(derive(key, SHADOW), pair)
        for row in range(len(values)):
            values[row] += condition.mixing[row, 2 * pair] * first + condition.mixing[row, 2 * pair + 1] * second
    values[DS] = np.exp(LN_10 * values[DS])
    for row in range(ASD, ZSA + 1):
        values[row] = min(np.exp(LN_10 * values[row]), WIDEST_AZIMUTH_DEG if row <= ASA else WIDEST_ZENITH_DEG) / 360
