"""The working memory of one episode, as one record whose shapes the compiler knows.

Lengths are in metres. Angles and phases are in turns: one turn is 360 degrees.
"""

from typing import Any, NamedTuple

import numpy as np

from beam_env.kernels.compiling import VECTOR_LANES, aligned_zeros, padded

MOST_CLUSTERS = 20
RAYS = 20  # of a cluster
DIRECT = RAYS  # the direct ray is kept as one more ray of the first tap
EXTRA_TAPS = 4  # the two strongest clusters have three taps each
TAP_LANES = padded(MOST_CLUSTERS + EXTRA_TAPS, VECTOR_LANES)
POLARISATION_PAIRS = 4  # with two at each end

_RAY, _TAP, _CLUSTER = (RAYS + 1, TAP_LANES), (TAP_LANES,), (MOST_CLUSTERS,)
_LISTED = (RAYS + 1) * VECTOR_LANES
STATE = np.dtype(
    [
        # Rays. They come first, so that each of their rows starts on a cache line.
        ("present", np.float32, _RAY),  # 1 if the tap has this ray, else 0
        ("phase", np.float32, _RAY),
        ("azimuth_offset", np.float32, _RAY),  # of departure, from the cluster's
        ("zenith_offset", np.float32, _RAY),
        ("arrival_offset", np.float32, (4, *_RAY)),  # cosine and sine of the offset in zenith, then in azimuth
        ("arrival_turns", np.float32, (2, *_RAY)),  # the same offsets as angles, for the user's array
        ("polarised", np.float32, (POLARISATION_PAIRS, 2, *_RAY)),  # the complex factor on the ray in each pair
        # The rays of the block of taps that is being summed, in one list.
        ("block", np.float32, (4, _LISTED)),  # AMPLITUDE, PHASE, AZIMUTH, ZENITH
        ("at_row", np.float32, (2, _LISTED)),  # complex, like the next three: the ray at a row's first element
        ("at_column", np.float32, (2, _LISTED)),  # at an element of that row
        ("row_step", np.float32, (2, _LISTED)),  # the factor from one row to the next
        ("column_step", np.float32, (2, _LISTED)),
        ("leaving", np.float32, (2, _LISTED)),  # the ray at the first element, before the user's array
        ("arrival", np.float32, (2, _LISTED)),  # its zenith and its azimuth at the user
        ("heard", np.float32, (2, _LISTED)),  # the complex factor on it at one of the user's elements
        # Taps: each has a copy of its cluster's values in this slot.
        ("tap_amplitude", np.float32, (2, *_TAP)),  # of each scattered ray, and of the direct ray
        ("tap_azimuth", np.float32, _TAP),
        ("tap_zenith", np.float32, _TAP),
        ("tap_travel", np.float32, (4, *_TAP)),  # in wavelengths
        ("tap_arrival", np.float32, (2, *_TAP)),  # zenith and azimuth
        ("tap_cluster", np.int64, _TAP),
        # Clusters, by their first delay.
        ("length", np.float64, _CLUSTER),  # of the path: its delay times the speed of light
        ("shadow", np.float64, _CLUSTER),  # natural logarithm of the factor on its power
        ("power", np.float64, _CLUSTER),  # its share of the scattered power
        ("angles", np.float64, (4, *_CLUSTER)),  # AOD, ZOD, and as drawn AOA, ZOA
        ("image", np.float64, (3, *_CLUSTER)),  # where it seems to come from: ahead of, left of and above the start
        ("mirror", np.float64, _CLUSTER),  # X_n of procedure A: 1 or -1
        ("travel", np.float64, (4, *_CLUSTER)),  # the integrals of `mobility.move` over the last slot
        ("shuffled", np.int64, (3, RAYS)),  # working memory for coupling one tap's rays
        # The link.
        ("large_scale", np.float64, (7,)),  # SF and K in dB, DS in seconds, and ASD, ASA, ZSD, ZSA
        ("ray_zenith_spread", np.float64),  # of departure, within a cluster
        ("direct_power", np.float64),  # K / (K + 1), or 0 without a line of sight
        ("decay", np.float64),  # of a cluster's log power, for each metre of its path
        ("far_loss_db", np.float64),  # the path loss beyond the breakpoint, drawn back to 1 m
        ("in_sight", np.int64),  # whether the base station sees the user, or the wall of its building
        ("line_of_sight", np.int64),  # whether a direct ray reaches the user
        ("clusters", np.int64),
        ("taps", np.int64),
        # The user, who moves on a line through its start. The serving sector is at the origin, and faces along x.
        ("facing", np.float64),  # of that sector, in the layout
        ("origin", np.float64, (2,)),  # its site, in the layout
        ("user_height_m", np.float64),
        ("indoor", np.int64),
        ("indoor_m", np.float64),  # the distance inside the building
        ("penetration_db", np.float64),
        ("start", np.float64, (2,)),
        ("heading", np.float64),
        ("direction", np.float64, (2,)),  # the heading's cosine and sine
        ("ahead", np.float64),  # from the start to the site's edge
        ("behind", np.float64),
        ("stride", np.float64),  # the distance covered in one slot
    ]
)
AOD, ZOD, AOA, ZOA = range(4)
SF, K, DS, ASD, ASA, ZSD, ZSA = range(7)
AMPLITUDE, PHASE, AZIMUTH, ZENITH = range(4)


class Memory(NamedTuple):
    """The working memory of one thread, and the arrays that it only reads. E is the user's elements."""

    state: np.ndarray  # one record of STATE
    elements: np.ndarray  # [pairs of polarisations, E, antennas + 3, 2, TAP_LANES] each tap's channel at each element
    beams: Any  # `beams.Beams`
    sites: np.ndarray  # [sites, 2] their places in the layout
    coupling_db: np.ndarray  # [sites * sectors] the coupling gain of each sector


def new_state() -> np.ndarray:
    """An array of one zeroed record."""
    return aligned_zeros(STATE.itemsize // 4).view(STATE)
