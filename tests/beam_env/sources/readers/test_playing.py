"""What the readers give, played in the environments."""

import gymnasium as gym
import numpy as np
import pytest
from scipy.io import savemat

from beam_env import ACCESS, ALIGN, make_settings
from beam_env.sources import splits


def test_one_series_is_split_in_time(read):
    found = splits.episodes(read("beam\n" + "0\n" * 100), 0, 25, 0)
    assert (found.starts.tolist(), found.lengths.sum()) == ([0, 23, 46, 70, 80], 100)
    assert found.splits.tolist() == [0, 0, 0, 1, 2]


def test_copies_in_two_files_share_a_split(read, tmp_path, sweep_variables):
    for name in ("a.mat", "b.mat"):
        savemat(tmp_path / name, sweep_variables(20))
    parts = splits.split(read(tmp_path), 0)
    found = parts.splits[parts.starts.argsort()]
    assert found[:20].tolist() == found[20:].tolist()
    assert np.bincount(found).tolist() == [28, 4, 8]


def test_a_long_table_is_played_with_its_settings(tmp_path, drive):
    frame = drive.long(tag=drive.user, time=drive.slot).filter(drive.strongest(3).ravel())
    frame.write_csv(path := tmp_path / "log.csv")
    settings = {"traces": path, "trace_columns": {"pass": "tag"}, "trace_first_index": 0}
    assert make_settings(**settings).slots == 30
    env = gym.make(ALIGN, **settings)
    assert np.isfinite(env.reset(seed=0)[0]).all()
    assert np.count_nonzero(env.unwrapped.beam_gains()) == 3


@pytest.mark.parametrize(
    "settings",
    [
        {"probe_codebook": "narrow"},
        {"rounds": 2},
        {"slots": 20},
        {"measurement": "rsrp"},
        {"tx_power_dbm": 15},
        {"blockage": 0.1},
    ],
)
def test_what_a_file_cannot_answer_is_refused(mat_file, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        gym.make(ALIGN, traces=mat_file, **settings)


def test_a_subset_of_recorded_sweeps_hides_the_rest_and_gets_no_noise(mat_file):
    env = gym.make(ALIGN, traces=mat_file)
    env.reset(seed=0)
    stored = env.unwrapped.link.episodes.response[0, 1, :3]
    obs = env.step([1] * 3 + [0] * 14)[0]
    np.testing.assert_allclose(obs[:3] + 1j * obs[16:19], stored / abs(stored).max(), rtol=1e-5)
    assert obs[48] == 0


def test_a_pass_is_one_episode_and_a_probe_returns_its_power(read, site_file):
    env = gym.make(ACCESS, traces=site_file, split="test")
    env.reset(seed=0)
    level = env.step([5, 0])[0][128]
    assert abs(np.load(site_file)[:, 5] - 10 ** (4 * level)).min() < 1e-5
    slots = next(count for count in range(1, 99) if env.step([5, 1])[2])
    assert slots in read(site_file).passes


def test_ray_traced_channels_get_the_link_budget_and_noise(tmp_path):
    path = np.exp(-1j * np.pi * np.arange(64) * np.sin(np.radians(-90 + 40.5 * 180 / 64)))
    np.savez(
        tmp_path / "rays.npz",
        format=1,
        channels=1e-4 * path * np.exp(1j * np.arange(50)).reshape(10, 5, 1) * np.arange(1, 11)[:, None, None],
    )
    env = gym.make(ALIGN, traces=tmp_path / "rays.npz", probe_codebook="narrow", tx_power_dbm=3.2)
    obs, _ = env.reset(seed=0)
    assert env.unwrapped.beam_gains().argmax() == 40
    amplitude = abs(env.unwrapped.link.episodes.response[0, 0, 40]) / 80  # 100 dB over the noise, and 64 elements
    assert amplitude == pytest.approx(round(amplitude), abs=1e-4)
    assert 1 <= round(amplitude) <= 10
    assert (obs != env.reset(seed=1)[0]).any()
