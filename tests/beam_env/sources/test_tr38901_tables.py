"""The large-scale parameters against table 7.5-6 of 3GPP TR 38.901 v16.1.

The test of the equations shares these tables with the kernel, so it cannot see a wrong entry. The figures here were
read from Sionna 2.2's files for v16.1. Those of v19.4 differ in most of the spreads.
"""

import math
from itertools import combinations

import pytest

from beam_env.sources.tr38901_tables import PARAMETERS, SCENARIOS

COLUMNS = [("umi", "los"), ("umi", "nlos"), ("uma", "los"), ("uma", "nlos")]

# A pair (a, c) stands for a log10(1 + f) + c in UMi and for a log10(f) + c in UMa, with the carrier f in GHz.
MEANS = {
    "DS": [(-0.24, -7.14), (-0.24, -6.83), (-0.0963, -6.955), (-0.204, -6.28)],
    "ASD": [(-0.05, 1.21), (-0.23, 1.53), (0.1114, 1.06), (-0.1144, 1.5)],
    "ASA": [(-0.08, 1.73), (-0.08, 1.81), (0, 1.81), (-0.27, 2.08)],
    "ZSA": [(-0.1, 0.73), (-0.04, 0.92), (0, 0.95), (-0.3236, 1.512)],
    "K": [(0, 9), (0, 0), (0, 9), (0, 0)],
    "SF": [(0, 0), (0, 0), (0, 0), (0, 0)],
}
DEVIATIONS = {
    "DS": [(0, 0.38), (0.16, 0.28), (0, 0.66), (0, 0.39)],
    "ASD": [(0, 0.41), (0.11, 0.33), (0, 0.28), (0, 0.28)],
    "ASA": [(0.014, 0.28), (0.05, 0.3), (0, 0.2), (0, 0.11)],
    "ZSA": [(-0.04, 0.34), (-0.07, 0.41), (0, 0.16), (0, 0.16)],
    "K": [(0, 5), (0, 0), (0, 3.5), (0, 0)],
    "SF": [(0, 4), (0, 7.82), (0, 4), (0, 6)],  # table 7.4.1-1
}
CLUSTERS = {
    "clusters": [12, 19, 12, 20],
    "delay_scaling": [3, 2.1, 2.5, 2.3],
    "ray_asd_deg": [3, 10, 5, 2],
    "ray_asa_deg": [17, 22, 11, 15],
    "ray_zsa_deg": [7, 7, 7, 7],
    "cluster_shadowing_db": [3, 3, 3, 3],
    "azimuth_scaling": [1.146, 1.273, 1.146, 1.289],  # table 7.5-2
    "zenith_scaling": [1.104, 1.184, 1.104, 1.178],  # table 7.5-4
}
# All other pairs are uncorrelated in the four columns.
CORRELATIONS = {
    "ASD DS": [0.5, 0, 0.4, 0.4],
    "ASA DS": [0.8, 0.4, 0.8, 0.6],
    "ASA SF": [-0.4, -0.4, -0.5, 0],
    "ASD SF": [-0.5, 0, -0.5, -0.6],
    "DS SF": [-0.4, -0.7, -0.4, -0.4],
    "ASD ASA": [0.4, 0, 0, 0.4],
    "ASD K": [-0.2, 0, 0, 0],
    "ASA K": [-0.3, 0, -0.2, 0],
    "DS K": [-0.7, 0, -0.4, 0],
    "SF K": [0.5, 0, 0, 0],
    "ZSA SF": [0, 0, -0.8, -0.4],
    "ZSD DS": [0, -0.5, -0.2, -0.5],
    "ZSA DS": [0.2, 0, 0, 0],
    "ZSD ASD": [0.5, 0.5, 0.5, 0.5],
    "ZSA ASD": [0.3, 0.5, 0, -0.1],
    "ZSD ASA": [0, 0, -0.3, 0],
    "ZSA ASA": [0, 0.2, 0.4, 0],
}


def column_of(channel, condition, carrier_ghz=30):
    """The project's column, and its place in the tables above."""
    return getattr(SCENARIOS[channel](carrier_ghz), condition), COLUMNS.index((channel, condition))


@pytest.mark.parametrize(("channel", "condition"), COLUMNS)
def test_the_spreads_are_those_of_the_table(channel, condition):
    for carrier_ghz in (7, 30, 70):
        found, column = column_of(channel, condition, carrier_ghz)
        decades = math.log10(1 + carrier_ghz if channel == "umi" else carrier_ghz)
        for name in MEANS:
            expected = [a * decades + c for a, c in (MEANS[name][column], DEVIATIONS[name][column])]
            assert list(found.normals[name]) == pytest.approx(expected), name


@pytest.mark.parametrize(("channel", "condition"), COLUMNS)
def test_the_clusters_are_those_of_the_table(channel, condition):
    found, column = column_of(channel, condition)
    for name, values in CLUSTERS.items():
        assert getattr(found, name) == values[column], name


@pytest.mark.parametrize(("channel", "condition"), COLUMNS)
def test_the_correlations_are_those_of_the_table(channel, condition):
    found, column = column_of(channel, condition)
    ours = {frozenset(names.split()): value for names, value in found.correlations.items()}
    expected = {frozenset(names.split()): values[column] for names, values in CORRELATIONS.items()}
    for pair in map(frozenset, combinations(PARAMETERS, 2)):
        assert ours.get(pair, 0) == expected.get(pair, 0), pair
