"""Every learner trains and plays on a channel function and on recordings of channels."""

import numpy as np
import pytest

from beam_align.experiments import agent_names, evaluate, train
from beam_align.experiments.registry import spec_of
from beam_env import ACCESS, ALIGN, InputError, Recording, datasets

ANTENNAS, SLOTS = 32, 4


def moving_path(rng, settings=None):
    """It always has SLOTS slots, as a user's function may."""
    sines = rng.uniform(-0.7, 0.7) + rng.uniform(-0.02, 0.02) * np.arange(SLOTS)
    return 2e-5 * np.exp(-1j * np.pi * sines[:, None] * np.arange(ANTENNAS))


def recording(taps=None):
    """Episodes of 2 to SLOTS slots."""
    rng = np.random.default_rng(0)
    episodes = [moving_path(rng)[: 2 + number % 3] for number in range(40)]
    if not taps:
        return Recording(channels=episodes)
    turns = np.exp(2j * np.pi * rng.random((taps, 1))) / taps**0.5
    return Recording(channels=[turns * one[:, None] for one in episodes], axes="episode slot tap antenna")


SOURCES = {
    "function": {"channel": moving_path, "element_snr_db": 0, "antennas": ANTENNAS, "narrow_beams": 32, "slots": SLOTS},
    "narrowband": {"traces": recording()},
    "wideband": {"traces": recording(taps=3)},
}
LEARNERS = [
    (name, env_id)
    for env_id in (ALIGN, ACCESS)
    for name in agent_names(env_id)
    if spec_of(name, env_id).trainable and name != "site-tracker"  # which learns from beam powers only
    if not name.startswith("position")  # which needs a context
    if "-lstm-" not in name or name in ("cnn-lstm-adaptive-onc", "ca-lstm-enhanced-mpc")
]


def brief_recipe(name, env_id):
    recipe = spec_of(name, env_id).recipe
    if hasattr(recipe, "envs"):
        return {"steps": 80, "envs": 2, "batch_size": 20, "hidden": [8]}
    return {"steps": 2, "batch_size": 2} if hasattr(recipe, "steps") else {"samples": 200}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("name", "env_id"), LEARNERS)
def test_a_learner_trains_and_its_checkpoint_plays(monkeypatch, name, env_id, source):
    monkeypatch.setattr("beam_align.agents.brnn.agent.SLOTS_PER_COLLECTION", 100)
    keywords = {"env_id": env_id, "episodes": 8} | SOURCES[source]
    trained = train(name, out="run", **keywords, **brief_recipe(name, env_id))
    assert 0 <= trained.mean("gain") <= 1
    np.testing.assert_array_equal(evaluate(checkpoint="run", **keywords).gain, trained.gain)


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", ["neural-tracker", "rsrp-tracker"])
def test_the_varied_recipe_needs_a_built_in_simulator(name, source):
    with pytest.raises(InputError, match=r"--varied needs (a built-in simulator|the channel)"):
        train(name, varied=True, steps=1, batch_size=2, **SOURCES[source])


def test_the_varied_recipe_cannot_vary_the_power_at_a_given_snr():
    with pytest.raises(InputError, match=r"--varied needs .*element_snr_db"):
        train("neural-tracker", varied=True, steps=1, batch_size=2, element_snr_db=0)


def test_the_sweep_is_learned_on_each_episode_of_a_wideband_recording_once(monkeypatch):
    monkeypatch.setattr(datasets, "LIMIT_BYTES", 4 * 2**20)
    train("neural-tracker", steps=2, batch_size=2, traces=recording(taps=64))


def test_the_access_tracker_expects_the_level_that_element_snr_db_gives():
    keywords = SOURCES["function"] | {"episodes": 64, "warmup_slots": 0, "element_snr_db": 60}
    assert evaluate("bayes-tracker", ACCESS, **keywords).gain[:, 0].mean() > 0.8
