"""The fast functions, against NumPy's."""

import numpy as np

from beam_env.beam_sets import highest
from beam_env.kernels.arithmetic import exp_of_negative, logarithm
from beam_env.kernels.paths import steer


def test_the_logarithm():
    values = np.concatenate([np.geomspace(2.0**-33, 1e6, 999), 1 - np.geomspace(2.0**-33, 0.5, 99)])
    np.testing.assert_allclose([logarithm(value) for value in values], np.log(values), 1e-12)


def test_the_exponential():
    values = np.linspace(-40, 0, 999, dtype=np.float32)
    np.testing.assert_allclose([exp_of_negative(value) for value in values], np.exp(values), 2e-5)


def test_steering_vectors_of_any_length():
    for antennas, sine in zip((1, 5, 16, 17, 100, 1_024), np.linspace(-0.99, 0.97, 6), strict=True):
        out = np.zeros((2, 1_024), np.float32)
        steer(sine, antennas, out)
        expected = np.exp(-1j * np.pi * sine * np.arange(antennas))
        np.testing.assert_allclose((out[0] + 1j * out[1])[:antennas], expected, atol=1e-4)


def test_the_highest_scores_are_the_first_of_a_stable_sort():
    rng = np.random.default_rng(0)
    scores, counts = rng.choice([-np.inf, 0, 1, 2, np.inf], (500, 7)), rng.integers(-1, 10, 500)
    places = (-scores).argsort(stable=True).argsort()
    assert (highest(scores, counts) == (places < counts[:, None])).all()
