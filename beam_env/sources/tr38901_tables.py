"""The values of 3GPP TR 38.901 v16.1 for UMa and for UMi's street canyon.

Tables 7.4.1-1, 7.4.2-1, 7.4.3-1, 7.4.3-2, 7.5-2, 7.5-4 and 7.5-6 to 7.5-8. Those of v16.1 are taken from Sionna 2.2
(Apache-2.0). Values that depend on the user's height are given at 1.5 m, with their change for each metre more.
"""

from typing import NamedTuple

import numpy as np

USER_HEIGHT_M = 1.5
CARRIERS_GHZ = (0.5, 100.0)
FURTHEST_M = 5000.0
PARAMETERS = ("SF", "K", "DS", "ASD", "ASA", "ZSD", "ZSA")


class Condition(NamedTuple):
    """The tables' column for one kind of link. d is the distance over the ground in metres."""

    normals: dict[str, tuple[float, float]]  # mean and deviation: SF and K in dB, the rest as log10 of s or degrees
    correlations: dict[str, float]  # those that are not 0
    zsd_per_m: float  # the mean of ZSD is max(least_zsd, its mean above + zsd_per_m d)
    least_zsd: float
    clusters: int
    delay_scaling: float  # r_tau
    azimuth_scaling: float  # C_phi
    zenith_scaling: float  # C_theta
    ray_asd_deg: float  # the spreads within a cluster
    ray_asa_deg: float
    xpr_db: float  # the cross-polarisation ratio's mean
    xpr_spread_db: float = 3.0
    ray_zsa_deg: float = 7.0
    cluster_shadowing_db: float = 3.0
    zod_offset: tuple[float, float, float, float] = (0.0, 0.0, 1.0, 0.0)  # (e, s, b, a): e - s max(d, b)^a degrees
    zod_per_m: float = 0.0  # the change of log10(s) with the user's height
    zsd_per_m_below: float = 0.0  # that of the mean of ZSD, while the user is below the array
    zsd_per_m_above: float = 0.0


class Scenario(NamedTuple):
    """A kind of site at one carrier. A path loss is (dB at 1 m, dB for each decade of the distance in space)."""

    height_m: float  # of the array
    inner_m: float  # no user is nearer over the ground
    sight_m: float  # how fast the chance of a line of sight falls with distance
    near_loss: tuple[float, float]  # with a line of sight, up to the breakpoint; beyond it the slope is 40
    nlos_loss: tuple[float, float]  # without one
    los: Condition
    nlos: Condition
    nlos_gain_per_m: float  # dB for each metre of the user's height
    has_height_term: bool  # whether a user high up sees over the roofs


def uma(carrier_ghz: float) -> Scenario:
    """The urban macro cell. Below 6 GHz its spreads are those at 6 GHz."""
    decades, f = np.log10(carrier_ghz), np.log10(max(carrier_ghz, 6.0))
    los = Condition(
        normals={
            "SF": (0, 4), "K": (9, 3.5), "DS": (-6.955 - 0.0963 * f, 0.66), "ASD": (1.06 + 0.1114 * f, 0.28),
            "ASA": (1.81, 0.20), "ZSD": (0.75, 0.40), "ZSA": (0.95, 0.16),
        },
        correlations={
            "ASD DS": 0.4, "ASA DS": 0.8, "ASA SF": -0.5, "ASD SF": -0.5, "DS SF": -0.4, "ASA K": -0.2, "DS K": -0.4,
            "ZSA SF": -0.8, "ZSD DS": -0.2, "ZSD ASD": 0.5, "ZSD ASA": -0.3, "ZSA ASA": 0.4,
        },
        zsd_per_m=-2.1e-3, least_zsd=-0.5, clusters=12, delay_scaling=2.5, azimuth_scaling=1.146, zenith_scaling=1.104,
        ray_asd_deg=5.0, ray_asa_deg=11.0, xpr_db=8.0, xpr_spread_db=4.0, zsd_per_m_below=-0.01,
    )  # fmt: skip
    nlos = Condition(
        normals={
            "SF": (0, 6), "K": (0, 0), "DS": (-6.28 - 0.204 * f, 0.39), "ASD": (1.5 - 0.1144 * f, 0.28),
            "ASA": (2.08 - 0.27 * f, 0.11), "ZSD": (0.9, 0.49), "ZSA": (1.512 - 0.3236 * f, 0.16),
        },
        correlations={
            "ASD DS": 0.4, "ASA DS": 0.6, "ASD SF": -0.6, "DS SF": -0.4, "ASD ASA": 0.4, "ZSA SF": -0.4, "ZSD DS": -0.5,
            "ZSD ASD": 0.5, "ZSA ASD": -0.1,
        },
        zsd_per_m=-2.1e-3, least_zsd=-0.5, clusters=20, delay_scaling=2.3, azimuth_scaling=1.289, zenith_scaling=1.178,
        ray_asd_deg=2.0, ray_asa_deg=15.0, xpr_db=7.0, zsd_per_m_below=-0.01, zod_per_m=-0.07,
        zod_offset=(7.66 * f - 5.96, 10 ** (2.03 - 0.13 * f), 25.0, 0.208 * f - 0.782),
    )  # fmt: skip
    return Scenario(25.0, 35.0, 63.0, (28.0 + 20 * decades, 22.0), (13.54 + 20 * decades, 39.08), los, nlos, 0.6, True)


def umi(carrier_ghz: float) -> Scenario:
    """The urban micro cell in a street canyon. Below 2 GHz its spreads are those at 2 GHz."""
    decades, f = np.log10(carrier_ghz), np.log10(1 + max(carrier_ghz, 2.0))
    height_m = 10.0
    los = Condition(
        normals={
            "SF": (0, 4), "K": (9, 5), "DS": (-7.14 - 0.24 * f, 0.38), "ASD": (1.21 - 0.05 * f, 0.41),
            "ASA": (1.73 - 0.08 * f, 0.28 + 0.014 * f), "ZSD": (0.83 + 0.01 * (height_m - USER_HEIGHT_M), 0.35),
            "ZSA": (0.73 - 0.1 * f, 0.34 - 0.04 * f),
        },
        correlations={
            "ASD DS": 0.5, "ASA DS": 0.8, "ASA SF": -0.4, "ASD SF": -0.5, "DS SF": -0.4, "ASD ASA": 0.4, "ASD K": -0.2,
            "ASA K": -0.3, "DS K": -0.7, "SF K": 0.5, "ZSA DS": 0.2, "ZSD ASD": 0.5, "ZSA ASD": 0.3,
        },
        zsd_per_m=-14.8e-3, least_zsd=-0.21, clusters=12, delay_scaling=3.0, azimuth_scaling=1.146,
        zenith_scaling=1.104, ray_asd_deg=3.0, ray_asa_deg=17.0, xpr_db=9.0, zsd_per_m_below=-0.01,
        zsd_per_m_above=0.01,
    )  # fmt: skip
    nlos = Condition(
        normals={
            "SF": (0, 7.82), "K": (0, 0), "DS": (-6.83 - 0.24 * f, 0.28 + 0.16 * f),
            "ASD": (1.53 - 0.23 * f, 0.33 + 0.11 * f), "ASA": (1.81 - 0.08 * f, 0.3 + 0.05 * f), "ZSD": (0.2, 0.35),
            "ZSA": (0.92 - 0.04 * f, 0.41 - 0.07 * f),
        },
        correlations={
            "ASA DS": 0.4, "ASA SF": -0.4, "DS SF": -0.7, "ZSD DS": -0.5, "ZSD ASD": 0.5, "ZSA ASD": 0.5,
            "ZSA ASA": 0.2,
        },
        zsd_per_m=-3.1e-3, least_zsd=-0.5, clusters=19, delay_scaling=2.1, azimuth_scaling=1.273, zenith_scaling=1.184,
        ray_asd_deg=10.0, ray_asa_deg=22.0, zod_offset=(0.0, 10**3.3, 10.0, -1.5), xpr_db=8.0, zsd_per_m_above=0.01,
    )  # fmt: skip
    return Scenario(
        height_m, 10.0, 36.0, (32.4 + 20 * decades, 21.0), (22.4 + 21.3 * decades, 35.3), los, nlos, 0.3, False
    )


def indoors(outside: Condition) -> Condition:
    """The column O2I, which is the same in UMa and UMi. The zenith of departure is that of the link outside."""
    return outside._replace(
        normals={
            "SF": (0, 7), "K": (0, 0), "DS": (-6.62, 0.32), "ASD": (1.25, 0.42), "ASA": (1.76, 0.16),
            "ZSD": outside.normals["ZSD"], "ZSA": (1.01, 0.43),
        },
        correlations={
            "ASD DS": 0.4, "ASA DS": 0.4, "ASD SF": 0.2, "DS SF": -0.5, "ZSD DS": -0.6, "ZSA DS": -0.2, "ZSD ASD": -0.2,
            "ZSA ASA": 0.5, "ZSD ZSA": 0.5,
        },
        clusters=12, delay_scaling=2.2, azimuth_scaling=1.146, zenith_scaling=1.104, ray_asd_deg=5.0, ray_asa_deg=8.0,
        ray_zsa_deg=3.0, cluster_shadowing_db=4.0, xpr_db=9.0, xpr_spread_db=5.0,
    )  # fmt: skip


def walls(carrier_ghz: float) -> dict[str, float]:
    """The loss of the outer wall of a building with a low loss, and of one with a high loss, and their spreads."""
    losses_db = np.array([2 + 0.2 * carrier_ghz, 23 + 0.3 * carrier_ghz, 5 + 4 * carrier_ghz])
    glass, coated_glass, concrete = 10 ** (-losses_db / 10)
    return {
        "low_wall_db": 5 - 10 * np.log10(0.3 * glass + 0.7 * concrete),
        "high_wall_db": 5 - 10 * np.log10(0.7 * coated_glass + 0.3 * concrete),
        "low_wall_spread_db": 4.4,
        "high_wall_spread_db": 6.5,
    }


SCENARIOS = {"uma": uma, "umi": umi}
