"""BeamDesign-v0 against the slow reference, on drawn cases."""

import cases
import gymnasium as gym
import numpy as np
import pytest
from cases import ALIGN, ALIGN_3GPP, one_of, seeded
from hypothesis import assume, given
from hypothesis import strategies as st
from slow.design import Design
from slow.settings import resolve
from test_against_reference import assert_close, is_empty, unless_rounding_decides

import beam_env

DESIGN = "BeamDesign-v0"
WITH_CHANNELS = (cases.cost, cases.tr38901, cases.rays_on_a_line, cases.function, cases.wideband_recording)


def random_action(rng, s, antennas):
    """Vectors of very different sizes. Some are zeros, and some have zeros."""
    vectors = rng.uniform(-1, 1, (s.max_probes + 1, 2, antennas)) * 10.0 ** -rng.integers(
        30, size=(s.max_probes + 1, 1, 1)
    )
    vectors *= (rng.random((len(vectors), 1, 1)) < 0.8) * (rng.random((len(vectors), 1, antennas)) < 0.9)
    return vectors.astype(np.float32).ravel()


@pytest.mark.parametrize("make_source", WITH_CHANNELS)
@seeded(16)
@given(data=st.data(), max_probes=one_of(2, 1, 7), constant_modulus=st.booleans())
def test_observations_and_rewards_are_those_of_the_reference(make_source, data, max_probes, constant_modulus):
    env_id = ALIGN_3GPP if make_source is cases.tr38901 else ALIGN
    case = data.draw(cases.cases(make_source, env_id))
    keywords = ({"channel": "uma"} if env_id == ALIGN_3GPP else {}) | case.keywords
    keywords |= {} if constant_modulus else {"phase_bits": None}
    if constant_modulus and not isinstance(keywords.get("probe_codebook", ""), str):
        keywords["probe_codebook"] = np.sign(keywords["probe_codebook"])
    s = resolve(env_id, case.source, keywords)
    assume(not is_empty(s))
    s.max_probes, s.constant_modulus = max_probes, constant_modulus
    keywords = keywords | {"max_probes": max_probes, "constant_modulus": constant_modulus}
    env, rng = gym.make(DESIGN, **keywords), np.random.default_rng(case.seed)
    with unless_rounding_decides():
        reference = Design(s, case.seed, 0)
        obs, _ = env.reset(seed=case.seed)
        assert_close(obs, reference.observe(), "first observation")
        assert_close(beam_env.dataset(DESIGN, 1, case.seed, **keywords).obs[0, 0], obs, "the data set's")
        while not reference.over:
            action = random_action(rng, s, env.unwrapped.settings.num_antennas)
            obs, reward, terminated, _, info = env.step(action)
            expected, mrt_gain = reference.step(action)
            assert_close(obs, expected.obs, "observation")
            assert_close([reward, info["mrt_gain"]], [expected.reward, mrt_gain], "reward and mrt_gain")
            assert (terminated, info["scored"]) == (reference.over, expected.ended is not None)
            if expected.ended:
                assert info["gain"] == pytest.approx(
                    expected.ended.power / max(expected.ended.powers), rel=1e-3, abs=2e-5
                )
                assert info["probes"] == expected.ended.probes
