"""Arrays, codebooks, users' own beams, and the settings that carry them."""

import sys

import gymnasium as gym
import numpy as np
import pytest
from scipy.io import savemat

from beam_env import ALIGN, ALIGN_3GPP, Settings, codebook, dataset, make_settings
from beam_env.observation import nearest, read_align

OWN = np.exp(2j * np.pi * np.random.default_rng(0).random((64, 5)))


def test_replace_keeps_what_it_does_not_change():
    changed = Settings(antennas=16, narrow_beams=16, wide_beams=4).replace(slots=5)
    assert (changed.antennas, changed.wide_beams, changed.slots) == (16, 4, 5)
    assert make_settings(ALIGN_3GPP, tx_power_dbm=3).replace(tx_power_dbm=None).tx_power_dbm == 12


def test_resolved_settings_open_no_file(site_file):
    settings = make_settings(traces=site_file)
    site_file.unlink()
    assert settings.replace(first_probes=[3], split="test").narrow_beams == 64
    with pytest.raises(ValueError, match="slots=3 is not supported"):
        settings.replace(slots=3)


def test_set_a_and_set_b_are_those_of_the_manual():
    settings = make_settings(ALIGN_3GPP)
    zenith, azimuth = np.radians(90 + 45 * 2.5 / 4), np.radians(-60 + 120 * 5.5 / 16)
    path = [
        np.exp(-1j * np.pi * (r * np.cos(zenith) + c * np.sin(zenith) * np.sin(azimuth)))
        for r in range(4)
        for c in range(8)
    ]
    heard = abs(path @ codebook.weights(settings, "narrow")) ** 2
    assert (heard.argmax(), heard.max()) == (2 * 16 + 5, pytest.approx(32))
    assert np.flatnonzero(codebook.first_probes(settings)).tolist() == [*range(0, 16, 2), *range(33, 48, 2)]
    assert (abs(codebook.weights(settings, "wide")) > 0).reshape(4, 8, 8)[..., 0].tolist() == [
        [r < 2 and c < 4 for c in range(8)] for r in range(4)
    ]


@pytest.mark.parametrize(
    ("beams", "levels"), [(64, [2, 4, 8, 16, 32, 64]), (48, [2, 3, 6, 12, 24, 48]), (20, [2, 3, 5, 10, 20])]
)
def test_the_hierarchy_halves_rounded_up(beams, levels):
    settings = make_settings(narrow_beams=beams, wide_beams=4, probe_codebook="hierarchical")
    assert [columns for _, columns in codebook.book(settings).grids] == levels
    assert codebook.weights(settings).shape == (64, sum(levels)) == (64, settings.probe_beams)


def test_the_nearest_beams_of_a_grid():
    assert np.flatnonzero(nearest(np.array([27]), (8, 8), 5)).tolist() == [19, 26, 27, 28, 35]
    assert np.flatnonzero(nearest(np.array([2.6]), 16, 2)).tolist() == [2, 3]


def test_own_beams_from_an_array_or_a_file_are_one_codebook_at_any_scale(tmp_path):
    np.save("beams.npy", (OWN * [1, 7, 1e-9, 3, 2]).astype(np.complex64))
    savemat("beams.mat", {"W": OWN, "note": "five beams"})
    first, *others = (make_settings(probe_codebook=source) for source in (OWN, "beams.npy", tmp_path / "beams.mat"))
    assert others == [first] * 2
    assert first != make_settings(probe_codebook=OWN[:, ::-1])
    np.testing.assert_allclose(codebook.weights(others[0]), OWN / 8, atol=1e-6)


@pytest.mark.parametrize("bits", [None, 1, 3])
def test_own_probes_hear_the_channel_through_their_rounded_phases(bits):
    data = dataset(episodes=4, channels=True, probe_codebook=OWN, phase_bits=bits, tx_power_dbm=90)
    phases = (
        np.angle(OWN) if bits is None else np.round(np.angle(OWN) / np.pi * 2 ** (bits - 1)) * np.pi / 2 ** (bits - 1)
    )
    expected = data.channels @ np.exp(1j * phases)
    np.testing.assert_allclose(
        read_align(data.obs, data.settings).signal, expected / abs(expected).max(-1, keepdims=True), atol=2e-3
    )
    np.testing.assert_allclose(data.gains, dataset(episodes=4).gains, atol=1e-5)  # the served beams stay as they are


def test_g_n_is_over_the_best_of_the_users_served_beams():
    data = dataset(episodes=4, channels=True, serve_codebook=OWN)
    powers = abs(data.channels @ OWN) ** 2
    np.testing.assert_allclose(data.gains, powers / powers.max(-1, keepdims=True), atol=1e-4)
    assert gym.make(ALIGN, serve_codebook=OWN).action_space.nvec[-1] == 5


def test_a_usual_beam_meets_its_usual_noise_in_an_own_codebook_and_its_copy_does_not():
    wide = codebook.weights(make_settings())
    usual, own = (dataset(episodes=3, probe_codebook=beams).obs for beams in ("wide", wide))
    np.testing.assert_allclose(own, usual, atol=1e-5)
    twice = dataset(episodes=3, probe_codebook=wide[:, [4, 4]], tx_power_dbm=-100).obs
    assert (twice[..., 0] != twice[..., 1]).all()


@pytest.mark.parametrize("setting", ["probe_codebook", "serve_codebook"])
@pytest.mark.parametrize(
    ("beams", "cause"),
    [
        (OWN.T, r"shape \[64 antennas, beams\], not \(5, 64\)"),
        (OWN[:, 0], "antennas, beams"),
        (OWN * [1, 1, 0, 1, 1], "beam 2 has only zeros"),
        (OWN * [1, np.nan, 1, 1, 1], "beam 1 has a NaN"),
        ([["a"]], "complex array"),
        ("nothing.npy", "no file"),
        ("dft", "must be one of"),
    ],
)
def test_a_bad_codebook_is_refused_with_its_cause(setting, beams, cause):
    with pytest.raises(ValueError, match=cause):
        make_settings(**{setting: beams})


def test_a_recording_without_channels_refuses_own_beams(site_file, mat_file):
    for traces in (site_file, mat_file):
        for keywords in ({"probe_codebook": OWN}, {"serve_codebook": OWN}, {"phase_bits": 2}):
            with pytest.raises(ValueError, match=next(iter(keywords))):
                make_settings(traces=traces, **keywords)


@pytest.mark.parametrize("shape", [(64, 1), (1, 64)])
def test_a_matlab_codebook_of_one_beam(shape):
    savemat("one.mat", {"w": OWN[:, 0].reshape(shape), "carrier": 28.0})
    assert make_settings(probe_codebook="one.mat") == make_settings(probe_codebook=OWN[:, :1])


def test_a_complex_codebook_in_a_matlab_file_of_version_73():
    parts = np.rec.fromarrays([OWN.real.T, OWN.imag.T], names="real,imag")
    with pytest.importorskip("h5py").File("beams.mat", "w", userblock_size=512) as file:
        file["W"] = parts
        file["note"] = np.full((5, 3), 65, np.uint16)
        file["note"].attrs["MATLAB_class"] = np.bytes_("char")
    assert make_settings(probe_codebook="beams.mat") == make_settings(probe_codebook=OWN)


@pytest.mark.parametrize("setting", ["probe_codebook", "traces"])
def test_without_h5py_a_file_of_version_73_says_what_to_do(monkeypatch, tmp_path, setting):
    monkeypatch.setitem(sys.modules, "h5py", None)
    (tmp_path / "new.mat").write_bytes(b"MATLAB 7.3 MAT-file".ljust(512) + b"\x89HDF\r\n\x1a\n")
    with pytest.raises(ValueError, match=r"v7\.3 file, which needs h5py.*'-v7'"):
        make_settings(**{setting: "new.mat"})
    savemat("old.mat", {"power": np.eye(64, 8)})
    assert make_settings(**{setting: "old.mat"}).probe_beams == 8
