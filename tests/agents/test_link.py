"""`measure` in torch against the environment's link."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy.stats import ks_2samp

from beam_align.agents import measure
from beam_env import ACCESS, ALIGN_3GPP, InputError, Recording, codebook, dataset, make_settings
from beam_env.datasets import gather
from beam_env.observation import read_access, read_align


def gaussian(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal((*shape, 2)) @ np.array([1, 1j]) / 2**0.5


def fading(rng, settings):
    return 1e-5 * gaussian(settings.slots, settings.num_antennas, seed=rng)


def source(name):
    """The keywords of a source with 32 antennas."""
    if name in ("narrowband", "wideband"):
        channels = 1e-5 * gaussian(40, 4, 3, 32) * np.logspace(-2, 2, 40)[:, None, None, None]
        axes = "episode slot tap antenna" if name == "wideband" else "episode slot path antenna"
        return {"traces": Recording(channels=channels, axes=axes)}
    line = {"antennas": 32, "narrow_beams": 32}
    return {"cost": line, "3gpp": {"env_id": ALIGN_3GPP}, "function": line | {"channel": fading}}[name]


CASES = [
    (name, kind)
    for name in ("cost", "function", "narrowband", "3gpp", "wideband")
    for kind in ("complex", "power", "rsrp")
    if kind != "complex" or name not in ("3gpp", "wideband")
]
BEAMS = gaussian(32, 12, seed=1) * np.logspace(-3, 3, 12)  # of any norm
BEAMS[8:, :3] = 0  # and some on a part of the array


def reported(data):
    observation = read_align(data.obs, data.settings)
    return observation.signal * 10 ** (observation.level_db[..., None] / 20)


@pytest.fixture
def link_noise(monkeypatch):
    """Gives `measure` the noise of a data set. The link's noise depends on the episode and the beam alone."""

    def silent(rng, settings):
        return np.full((settings.slots, 32), 1e-14 + 0j)

    def inject(data):
        quiet = make_settings(channel=silent, antennas=32, slots=data.settings.slots, probe_codebook=BEAMS)
        noise = torch.from_numpy(reported(gather(quiet, data.seed, data.numbers)))
        monkeypatch.setattr(torch, "randn_like", lambda like: noise.to(like.dtype))

    return inject


@pytest.mark.parametrize("bits", [None, 2])
@pytest.mark.parametrize(("name", "kind"), CASES)
def test_with_the_same_noise_it_reports_what_the_environment_does(link_noise, name, kind, bits):
    data = dataset(episodes=24, channels=True, probe_codebook=BEAMS, measurement=kind, phase_bits=bits, **source(name))
    link_noise(data)
    ours = measure(data.channels, BEAMS, data.settings)
    assert ours.dtype == (torch.complex64 if kind == "complex" else torch.float32)
    is_close = np.isclose(ours.numpy(), reported(data), rtol=1e-3, atol=1e-3)
    assert is_close.mean() >= (0.998 if kind == "rsrp" else 1)  # rounding may tip a value at the edge of a step


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_its_own_noise_is_distributed_as_the_environments(name, kind):
    keywords = {"probe_codebook": BEAMS, "measurement": kind, "element_snr_db": -3} | source(name)
    data = dataset(episodes=100, channels=True, **keywords)
    torch.manual_seed(0)
    ours = measure(data.channels, BEAMS, data.settings).numpy()
    for part in (np.real, np.imag) if kind == "complex" else (lambda values: np.log(values.real).round(2),):
        assert ks_2samp(part(ours).ravel(), part(reported(data)).ravel()).statistic < 0.05


def test_a_report_is_clipped_and_names_one_strongest_beam(monkeypatch):
    monkeypatch.setattr(torch, "randn_like", torch.zeros_like)
    settings = make_settings(antennas=4, measurement="rsrp", noise_dbm=-100.5)
    given_db = np.array([[20.9, 20.9, 17.1, -40], [90, 89, 59.9, 60.1], [-50, -45, -70, -46]])
    expected_db = [[20.5, 18.5, 16.5, -11.5], [56.5, 54.5, 24.5, 26.5], [-45.5, -39.5, -65.5, -41.5]]
    ours = measure(10 ** (given_db / 20) + 0j, np.eye(4), settings)
    np.testing.assert_allclose(20 * ours.log10(), expected_db, atol=1e-9)


@pytest.mark.parametrize("kind", ["power", "rsrp"])
def test_in_access_each_try_is_reported_by_itself(kind):
    keywords = {"slots": 4, "measurement": kind, "noise_dbm": -200} | source("function")  # so the noise is negligible
    data = dataset(ACCESS, 16, channels=True, **keywords)
    ours_db = 20 * measure(data.channels, codebook.weights(data.settings), data.settings).log10()
    assert np.isclose(ours_db, read_access(data.obs, data.settings).power_db, atol=0.02).mean() > 0.99


def gradient(channels, beams, settings):
    beams = torch.tensor(beams, requires_grad=True)
    torch.manual_seed(0)
    measure(channels, beams, settings).real.sum().backward()
    return beams.grad


def test_gradients_pass_straight_through_the_rounding():
    channels, settings = 30 * gaussian(5, 32), make_settings(antennas=32, measurement="power")
    exact = gradient(channels, BEAMS, settings)
    assert exact.abs().min() > 0
    torch.testing.assert_close(gradient(channels, BEAMS, settings.replace(measurement="rsrp")), exact)
    rounded = np.abs(BEAMS) * np.exp(0.5j * np.pi * np.rint(np.angle(BEAMS) / (np.pi / 2)))
    by_phase = (gradient(channels, BEAMS, settings.replace(phase_bits=2)).numpy() * BEAMS.conj()).imag
    np.testing.assert_allclose(by_phase, (gradient(channels, rounded, settings).numpy() * rounded.conj()).imag)


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_silent_channels_and_beams_of_zeros_have_finite_gradients(name, kind):
    data = dataset(episodes=2, channels=True, measurement=kind, phase_bits=2, **source(name))
    beams = np.column_stack([BEAMS, np.zeros(32), 1e-30 * BEAMS[:, 0]]).astype(np.complex64)
    assert gradient(0 * data.channels, beams, data.settings).isfinite().all()
    ours = measure(data.channels, beams, data.settings)
    assert (ours == 0).flatten(0, 1).all(0).tolist() == [False] * 12 + [True, False]


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_it_takes_any_leading_axes_precision_and_device(name, kind):
    data = dataset(episodes=2, channels=True, measurement=kind, phase_bits=3, **source(name))
    one, settings = data.channels[0, 0], data.settings
    for leading in ((), (0,), (3,), (2, 1, 3)):
        assert measure(np.broadcast_to(one, leading + one.shape), BEAMS, settings).shape == (*leading, 12)
    assert measure(one.astype(complex), torch.ones(32, 2), settings).real.dtype == torch.float64
    assert measure(one, torch.tensor(BEAMS, device="meta"), settings).is_meta
    assert measure(torch.tensor(one, device="meta"), BEAMS[::-1], settings).is_meta


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"channels": gaussian(5, 31)}, r"channels must be complex \[..., 32 antennas\]"),
        ({"channels": np.ones((5, 32))}, "channels must be complex"),
        ({"channels": None}, "channels must be a tensor or an array"),
        ({"channels": [[1j], [1j, 2j]]}, "channels must be an array of one shape"),
        ({"settings": make_settings(ALIGN_3GPP)}, r"channels must be complex \[..., 24 taps, 32 antennas\]"),
        ({"beams": BEAMS.T}, r"beams must be complex \[32 antennas, beams\]"),
        ({"beams": BEAMS[:, 0]}, "beams must be complex"),
        ({"beams": BEAMS[:, :0]}, "beams must be complex"),
        ({"beams": "wide"}, "beams must be a tensor or an array"),
        ({"beams": torch.ones(32, 2, device="meta")}, "channels and beams must be on one device"),
        ({"settings": {"antennas": 32}}, "settings must be Settings"),
        ({"settings": make_settings(ACCESS)}, "settings: the simulator has no channel for each element"),
    ],
)
def test_a_wrong_argument_is_named(changes, message):
    arguments = {"channels": torch.tensor(gaussian(5, 32)), "beams": BEAMS, "settings": make_settings(antennas=32)}
    with pytest.raises(InputError, match=message):
        measure(**arguments | changes)


def test_importing_the_package_does_not_import_torch():
    code = "import sys, beam_align.agents; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("beam_pairs", [False, True])
@pytest.mark.parametrize("name", ["cost", "3gpp"])
def test_an_ideal_measurement_through_the_users_beams_is_that_of_the_link(name, beam_pairs):
    keywords = source(name) | {"ue_antennas": 3, "ue_beams": 2, "ue_panels": 2, "beam_pairs": beam_pairs}
    every = 12 * (4 if beam_pairs else 1)
    data = dataset(
        episodes=4, channels=True, probe_codebook=BEAMS, measurement="ideal", first_probes=range(every), **keywords
    )
    np.testing.assert_allclose(measure(data.channels, BEAMS, data.settings), abs(reported(data)), rtol=1e-3)


def test_reports_with_an_error_a_step_and_a_limit_are_distributed_as_the_links():
    keywords = {"measurement": "rsrp", "rsrp_error_db": 3, "rsrp_step_db": 4, "report_beams": 3}
    data = dataset(episodes=300, slots=1, channels=True, probe_codebook=BEAMS, **source("cost"), **keywords)
    torch.manual_seed(0)
    ours, links = np.sort(measure(data.channels, BEAMS, data.settings))[:, 0], np.sort(abs(reported(data)))[:, 0]
    assert not ours[:, :-3].any()
    below_db = [(20 * np.log10(one[:, -1] / one[:, -3])).round(2) for one in (ours, links)]
    assert set(below_db[0] % 4) == {0}
    assert ks_2samp(*below_db).pvalue > 0.05
