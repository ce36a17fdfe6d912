"""The environments, the data sets and the evaluator against the slow reference, on drawn cases."""

from contextlib import contextmanager

import gymnasium as gym
import numpy as np
import pytest
from cases import SOURCES, cases, one_of, seeded
from hypothesis import given, reject
from hypothesis import strategies as st
from slow import beams, link, scoring
from slow.rounding import TooCloseToCall, decibels
from slow.settings import ACCESS

import beam_env
from beam_align.experiments import evaluate

TOLERANCE = 2e-5  # of values up to about 1
TOLERANCE_DB = 2e-3  # of what is made from the logarithm of a beam that may lie in a null
LOGARITHMIC = ("loss_db", "snr_db", "spectral_efficiency", "net_spectral_efficiency")

on_every_source = pytest.mark.parametrize(
    ("make_source", "env_id"), [(make, env_id) for make, env_ids in SOURCES.items() for env_id in env_ids]
)


@contextmanager
def unless_rounding_decides():
    try:
        yield
    except TooCloseToCall:
        reject()


def assert_close(found, expected, what, tolerance=TOLERANCE):
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=tolerance, err_msg=what)


def is_empty(s):
    """Whether the delay leaves no episode in the split."""
    return s.source.recorded and not s.source.in_split(s)


def assert_same_step(reference, action, obs, reward, terminated, info):
    expected = reference.step(action)
    assert_close(obs, expected.obs, "observation")
    assert_close(reward, expected.reward, "reward")
    assert terminated == reference.over
    assert info["scored"] == (expected.ended is not None)
    if expected.ended:
        assert_close(info["gain"], expected.ended.gain, "gain")
        assert info["probes"] == expected.ended.probes


def check_single_environment(case):
    """Two episodes: after a reset with the seed, and after one without."""
    env = gym.make(case.env_id, **case.keywords)
    for number, seed in enumerate([case.seed, None]):
        reference = link.start(case.settings(), case.seed, number)
        obs, _ = env.reset(seed=seed)
        assert_close(obs, reference.observe(), "first observation")
        state = case.agent.initial_state(1)
        while not reference.over:
            assert_close(env.unwrapped.beam_gains(), reference.beam_gains(), "labels")
            (action,), state = case.agent.act(obs[None], state)
            obs, reward, terminated, truncated, info = env.step(action)
            assert_same_step(reference, action, obs, reward, terminated, info)
            assert obs in env.observation_space
            assert not truncated


def check_batch(case, rows=2):
    """Row i plays the seed + i. The step after an episode's end is a dummy, which starts the next episode."""
    envs = gym.make_vec(case.env_id, rows, **case.keywords)
    obs, _ = envs.reset(seed=case.seed)
    references = [link.start(case.settings(), case.seed + row, 0) for row in range(rows)]
    numbers = [0] * rows
    state = case.agent.initial_state(rows)
    while min(numbers) == 0:
        actions, state = case.agent.act(obs, state)
        obs, rewards, terminated, _, infos = envs.step(actions)
        for row in range(rows):
            if references[row].over:
                numbers[row] += 1
                references[row] = link.start(case.settings(), case.seed + row, numbers[row])
                assert_close(obs[row], references[row].observe(), "observation after the autoreset")
                assert (rewards[row], terminated[row], infos["_gain"][row]) == (0, False, False)
            else:
                info = {name: values[row] for name, values in infos.items()}
                assert_same_step(references[row], actions[row], obs[row], rewards[row], terminated[row], info)


def check_dataset(case, episodes=2):
    """The labels of each slot, and in alignment what the first probes show in it."""
    s = case.settings()
    data = beam_env.dataset(case.env_id, episodes, case.seed, **case.keywords)
    references = [link.start(s, case.seed, number) for number in s.source.scored_numbers(s, episodes)]
    assert data.lengths.tolist() == [reference.length for reference in references]
    for index, reference in enumerate(references):
        for slot in range(reference.length):
            snr_db = decibels(max(reference.scored_powers())) if s.source.has_array else np.nan
            assert_close(data.snr_db[index, slot], snr_db, "SNR", TOLERANCE_DB)
            assert_close(data.gains[index, slot], reference.beam_gains(), "labels")
            if case.env_id != ACCESS:
                assert_close(data.obs[index, slot], reference.observe(), "observation")
            reference.end_slot(None, 0)
            if case.env_id != ACCESS and not reference.over:
                reference.measure_round(beams.first_probes(s))


@on_every_source
@seeded(14)
@given(data=st.data())
def test_observations_and_rewards_are_those_of_the_reference(make_source, env_id, data):
    case = data.draw(cases(make_source, env_id))
    if is_empty(case.settings()):
        with pytest.raises(beam_env.InputError, match="split"):
            gym.make(env_id, **case.keywords)
        return
    with unless_rounding_decides():
        check_single_environment(case)
        check_batch(case)
        check_dataset(case)


def padded(episodes, value):
    """One value of every slot, [episodes, slots], with NaN after the end of a shorter episode."""
    table = np.full((len(episodes), max(map(len, episodes))), np.nan)
    for row, slots in zip(table, episodes, strict=True):
        row[: len(slots)] = [value(slot) for slot in slots]
    return table


def assert_same_result(result, episodes, metrics):
    assert_close(result.gain, padded(episodes, lambda slot: slot.gain), "gain of each slot")
    assert_close(result.probes, np.nan_to_num(padded(episodes, lambda slot: slot.probes)), "probes of each slot", 0)
    assert result.metrics.keys() == metrics.keys()
    for name, expected in metrics.items():
        if expected is None:
            assert result.metrics[name] is None, name
        else:
            assert result.metrics[name] is not None, name
            assert_close(result.metrics[name], expected, name, TOLERANCE_DB if name in LOGARITHMIC else TOLERANCE)


@on_every_source
@seeded(22)
@given(data=st.data(), episodes=one_of(3, 1, 5), batch_size=one_of(None, 2), budget=one_of(None, 4, 12))
def test_every_metric_is_that_of_the_reference(make_source, env_id, data, episodes, batch_size, budget):
    case = data.draw(cases(make_source, env_id))
    s = case.settings(split="test")

    def evaluated(**more):
        keywords = case.keywords | more
        return evaluate(case.agent, env_id, episodes=episodes, seed=case.seed, batch_size=batch_size, **keywords)

    if is_empty(s):
        with pytest.raises(beam_env.InputError, match="split"):
            evaluated()
        return
    with unless_rounding_decides():
        played = scoring.play_all(case.agent, s, case.seed, episodes)
        metrics = scoring.metrics(s, played)
    if budget and not scoring.keeps_budget(s, played, budget):
        with pytest.raises(beam_env.InputError, match="budget"):
            evaluated(budget=budget)
        budget = None
    assert_same_result(evaluated(budget=budget), played, metrics)
