"""`dataset` against the environment and the evaluator."""

import gymnasium as gym
import numpy as np
import pytest

from beam_align.experiments import evaluate
from beam_env import ACCESS, ALIGN, ALIGN_3GPP, codebook, dataset, datasets


@pytest.mark.parametrize(
    ("env_id", "settings"),
    [(ALIGN, {}), (ALIGN, {"delay_slots": 2, "first_probes": [3, 4]}), (ALIGN_3GPP, {"split": "test"})],
)
def test_a_dataset_holds_what_the_environment_shows(monkeypatch, env_id, settings):
    monkeypatch.setattr(datasets, "BATCH_BYTES", 25_000)  # several batches
    data, env = dataset(env_id, episodes=7, seed=3, **settings), gym.make(env_id, **settings)
    for episode in range(7):
        obs, _ = env.reset(seed=None if episode else 3)
        for slot in range(10):
            np.testing.assert_array_equal(data.obs[episode, slot], obs)
            np.testing.assert_array_equal(data.gains[episode, slot], env.unwrapped.beam_gains())
            obs = env.step([*codebook.first_probes(data.settings), 0])[0]


class Beam20:
    def __init__(self, settings):
        self.action = [1] * 3 + [0] * (settings.probe_beams - 3) + [20]

    def initial_state(self, batch):
        return None

    def act(self, obs, state):
        return np.tile(self.action, (len(obs), 1)), state


@pytest.mark.parametrize("source", ["cost", "umi", "line.npz", "planar.npz"])
def test_numpy_alone_gives_the_evaluators_gain_and_spectral_efficiency(source):
    parts = 1e-5 * np.random.default_rng(0).normal(size=(2, 40, 6, 4, 8))
    np.savez("planar.npz", channels=parts[0] + 1j * parts[1])
    np.savez("line.npz", channels=(parts[0] + 1j * parts[1]).reshape(40, 6, 32))
    settings = {"traces" if "." in source else "channel": source, "episodes": 5, "seed": 2, "tx_power_dbm": 20}
    data, metrics = dataset(channels=True, split="test", **settings), evaluate(Beam20, **settings).metrics
    powers = abs(data.channels @ codebook.weights(data.settings, "narrow")) ** 2
    powers = powers.sum(2) if source == "umi" else powers
    efficiency, probes = np.log2(1 + powers[..., 20]), np.full(powers.shape[1], 3)
    probes[0] = codebook.first_probes(data.settings).sum()
    expected = {
        "gain": (powers[..., 20] / powers.max(-1)).mean(),
        "snr_db": 10 * np.log10(powers[..., 20]).mean(),
        "spectral_efficiency": efficiency.mean(),
        "net_spectral_efficiency": (efficiency * (1 - 0.01 * probes)).mean(),
        "within_1db": (powers[..., 20] >= 10**-0.1 * powers.max(-1)).mean(),
    }
    assert {name: metrics[name] for name in expected} == pytest.approx(expected, rel=1e-3)
    np.testing.assert_allclose(data.snr_db, 10 * np.log10(powers.max(-1)), atol=1e-3)


def test_recorded_passes_are_padded_and_have_no_snr(site_file):
    data = dataset(traces=site_file, episodes=1000, delay_slots=2)
    assert len(data) == 14
    assert (np.isfinite(data.gains[..., 0]).sum(1) == data.lengths).all()
    assert (data.lengths == dataset(traces=site_file).lengths - 2).all()
    np.testing.assert_array_equal(data.gains[:, :5], dataset(traces=site_file).gains[:, 2:7])
    assert np.isnan(data.snr_db).all()
    assert evaluate("hold", traces=site_file).metrics["spectral_efficiency"] is None
    with pytest.raises(ValueError, match="no channel for each element"):
        dataset(traces=site_file, channels=True)


def test_in_access_it_holds_a_try_of_every_beam():
    data, env = dataset(ACCESS, 1, slots=3), gym.make(ACCESS, slots=3)
    env.reset(seed=0)
    tried = [env.step([beam, 0])[0] for beam in np.argsort(-data.gains[0, 0])[:63]][-1]
    np.testing.assert_allclose(data.obs[0, 0, :64] * tried[64:128], tried[:64], atol=1e-6)


@pytest.mark.parametrize(
    ("keywords", "cause"), [({"episodes": 0}, "episodes"), ({"seed": -1}, "seed"), ({"episodes": 10**7}, "limit")]
)
def test_bad_arguments_are_refused(keywords, cause):
    with pytest.raises(ValueError, match=cause):
        dataset(**keywords)
