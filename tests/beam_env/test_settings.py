"""Settings do what they say."""

import subprocess
import sys
import tracemalloc

import gymnasium as gym
import numpy as np
import pytest

from beam_env import ALIGN, ALIGN_3GPP, SCENARIOS, codebook, dataset, make_settings


def first_probes(env_id=ALIGN, **settings):
    return np.flatnonzero(codebook.first_probes(make_settings(env_id, **settings))).tolist()


@pytest.mark.parametrize("value", [8, np.int64(8), 8.0])
def test_one_number_as_first_probes_is_ambiguous(value):
    with pytest.raises(ValueError, match=r"first_probes=\[8.*num_first_probes=8"):
        make_settings(first_probes=value)
    assert first_probes(first_probes=[value]) == [8]


@pytest.mark.parametrize("name", ["wide", "narrow", "hierarchical"])
@pytest.mark.parametrize("env_id", [ALIGN, ALIGN_3GPP])
def test_any_number_of_first_probes_is_measured_and_charged(env_id, name):
    beams = make_settings(env_id, probe_codebook=name).probe_beams
    for count in range(beams + 1):
        assert len(first_probes(env_id, probe_codebook=name, num_first_probes=count)) == count
    env = gym.make(env_id, probe_codebook=name, num_first_probes=5)
    env.reset(seed=0)
    assert env.step([0] * (beams + 1))[4]["probes"] == 5
    with pytest.raises(ValueError, match=f"{beams} beams can be probed"):
        make_settings(env_id, probe_codebook=name, num_first_probes=beams + 1)


def test_first_probes_are_spread_evenly():
    assert first_probes(num_first_probes=4) == [0, 4, 8, 12]
    assert first_probes(num_first_probes=4, probe_codebook="hierarchical") == [14, 18, 22, 26]
    assert first_probes(ALIGN_3GPP, num_first_probes=16) == first_probes(ALIGN_3GPP)
    assert first_probes(ALIGN_3GPP, num_first_probes=8) == list(SCENARIOS["bm-case1-8"]["first_probes"])
    assert len(first_probes(ALIGN_3GPP, scenario="bm-case1-8", num_first_probes=5)) == 5
    with pytest.raises(ValueError, match="not both"):
        make_settings(first_probes=[1], num_first_probes=1)


@pytest.mark.parametrize(
    "settings", [{}, {"scenario": "pedestrian"}, {"env_id": ALIGN_3GPP}, {"env_id": "BeamAccess-v0"}]
)
def test_a_user_with_no_speed_stands_still(settings):
    gains = dataset(episodes=20, speed_mps=0, slots=30, **settings).gains
    np.testing.assert_allclose(gains, gains[:, :1].repeat(30, 1), atol=1e-3)


def test_an_acceleration_that_is_given_holds():
    assert np.ptp(dataset(episodes=20, speed_mps=0, acceleration_mps2=8).gains, axis=1).max() > 0.5
    assert make_settings(speed_mps=0).replace(speed_mps=5).acceleration_mps2 == 8
    assert make_settings(acceleration_mps2=2).replace(speed_mps=0).acceleration_mps2 == 2


@pytest.mark.parametrize("name", ["traces", "tx_power_dbm", "scenario", "speed_mps", "antennas", "trace_columns"])
@pytest.mark.parametrize("value", [np.ones((100, 10, 64), complex), [[0.5] * 1000] * 1000], ids=["array", "list"])
def test_a_large_value_is_not_printed(name, value):
    with pytest.raises(ValueError, match=name) as error:
        make_settings(**{name: value})
    assert len(str(error.value)) < 600


def test_1024_antennas_take_little_memory():
    beams = np.eye(1024)[:, :16]
    gym.make(ALIGN_3GPP).reset()
    tracemalloc.start()
    gym.make(ALIGN_3GPP, antennas=(32, 32), probe_codebook=beams).reset()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100e6


def test_the_kernels_compile_where_no_folder_can_hold_their_cache():
    code = """
from numba.core import caching
caching.CacheImpl._locator_classes = []  # as if none of their folders were writable
import gymnasium
from beam_env.kernels.draws import uniform
gymnasium.make("BeamAlign-v0")
assert 0 < uniform(1, 2) < 1
"""
    subprocess.run([sys.executable, "-c", code], check=True)
