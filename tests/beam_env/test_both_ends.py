"""The user's array, beam pairs and several sites, against closed forms and published figures."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from beam_env import ALIGN, ALIGN_3GPP, DESIGN, InputError, Recording, codebook, dataset, make_settings

HANDSET = {"ue_antennas": 4, "ue_beams": 4, "ue_panels": 2}
# The medians of the companies' curves in 3GPP's R1-165974, at 5, 25, 50, 75 and 95%.
CALIBRATION = {
    ("uma", 6): ([-150.1, -133.5, -119.9, -105.8, -86.0], [-1.0, 3.0, 8.6, 16.4, 25.6]),
    ("uma", 30): ([-171.8, -154.1, -139.6, -122.9, -101.7], [-0.9, 3.0, 8.6, 16.4, 25.6]),
    ("umi", 6): ([-141.9, -125.0, -111.5, -95.7, -74.7], [-1.7, 2.1, 7.4, 15.0, 24.9]),
    ("umi", 30): ([-164.2, -146.3, -131.6, -113.2, -89.2], [-1.6, 2.2, 7.5, 15.1, 25.0]),
}


@pytest.mark.parametrize(("channel", "carrier_ghz"), CALIBRATION)
def test_the_large_scale_calibration_of_3gpp(channel, carrier_ghz):
    truth = dataset(ALIGN_3GPP, 40_000, scenario="calibration", channel=channel, carrier_ghz=carrier_ghz).truth
    gain, sir = (np.percentile(truth[key], [5, 25, 50, 75, 95]) for key in ("coupling_gain_db", "geometry_sir_db"))
    np.testing.assert_allclose(gain, CALIBRATION[channel, carrier_ghz][0], atol=1.5)
    np.testing.assert_allclose(sir, CALIBRATION[channel, carrier_ghz][1], atol=0.5)
    assert truth["indoor"].mean() == pytest.approx(0.8, abs=0.01)


def test_a_single_path_meets_the_turning_panels_from_the_base_station():
    alone = dataset(episodes=20, channels=True, clusters=0)
    data = dataset(episodes=20, channels=True, clusters=0, ue_rotation_dps=-90, **HANDSET)
    np.testing.assert_allclose(np.diff(data.truth["ue_bearing_deg"]) % 360, 351, atol=1e-3)
    arrival = data.truth["azimuth_deg"] + 180 - data.truth["ue_bearing_deg"]
    off_broadside = (arrival[..., None, None] - np.array([[0], [180]]) + 180) % 360 - 180
    amplitude = 10 ** ((5 - np.minimum(12 * (off_broadside / 90) ** 2, 25)) / 20)
    at_user = amplitude * np.exp(-1j * np.pi * np.arange(4) * np.sin(np.radians(off_broadside)))
    ratio = data.channels / alone.channels[:, :, None]
    np.testing.assert_allclose(ratio, np.broadcast_to(at_user.reshape(20, 10, 8, 1), ratio.shape), atol=1e-3)


def test_each_scattered_path_arrives_from_its_scatterer():
    envs = gym.make_vec(ALIGN, 40, clusters=1, scatterers=1, blockage=1.0, blockage_loss_db=100, radius_m=20, slots=1)
    envs.reset(seed=0, options={"episodes": list(range(40))})
    link = envs.unwrapped.link
    scatterers = np.array([link.source.geometry(key).scatterers[0, 0, :2] for key in link.episodes.key])
    data = dataset(**link.settings.in_force() | {"ue_antennas": 2}, episodes=40, channels=True)
    arrival = np.angle((scatterers - data.truth["position_m"][:, 0]) @ [1, 1j]) - np.radians(
        data.truth["ue_bearing_deg"][:, 0]
    )
    np.testing.assert_allclose(
        data.channels[:, 0, 1, 0] / data.channels[:, 0, 0, 0], np.exp(-1j * np.pi * np.sin(arrival)), atol=0.01
    )


@pytest.mark.parametrize("env_id", [ALIGN, ALIGN_3GPP])
def test_a_beam_without_pairs_is_the_best_of_its_pairs(env_id):
    beams, pairs = (dataset(env_id, 8, beam_pairs=flag, **HANDSET) for flag in (False, True))
    np.testing.assert_allclose(beams.gains, pairs.gains.reshape(8, 10, 64, 8).max(-1), atol=1e-6)
    np.testing.assert_allclose(beams.snr_db, pairs.snr_db, atol=1e-4)
    assert (beams.settings.probe_cost, pairs.settings.probe_cost) == (0.01, 0.64 / 512)
    first_beams, first_pairs = (np.flatnonzero(codebook.first_probes(data.settings)) for data in (beams, pairs))
    np.testing.assert_array_equal(first_pairs, 8 * first_beams + np.arange(16) % 8)


def test_a_pairs_neighbours_lie_at_both_ends_and_round_the_handset():
    pairs = codebook.book(make_settings(ALIGN_3GPP, scenario="dense-urban", beam_pairs=True))
    nearest = np.flatnonzero(pairs.nearest(pairs.places[[8 * 20]], 7))
    assert [divmod(pair, 8) for pair in nearest] == [(4, 0), (19, 0), (20, 0), (20, 1), (20, 7), (21, 0), (36, 0)]


def test_users_stay_in_the_first_hexagon_and_the_strongest_sector_mostly_sees_them():
    data = dataset(ALIGN_3GPP, 2_000, sites=7, isd_m=200, slots=1)
    assert data.truth["line_of_sight"].mean() == pytest.approx(0.77, abs=0.03)  # as in an independent prototype
    alone = dataset(ALIGN_3GPP, 100, sites=1, isd_m=200, slots=60, speed_mps=80).truth["position_m"] @ [1, 1j]
    to_sides = (alone[..., None] * np.exp(1j * np.pi / 3 * np.arange(6))).real  # a sector faces a side
    assert 35 - 1e-3 < np.abs(alone).min() < 36
    assert 99 < to_sides.max() < 100 + 1e-3


@pytest.mark.parametrize("beam_pairs", [False, True])
@pytest.mark.parametrize("keywords", [{"scenario": "dense-urban"}, {"channel": "cost", **HANDSET}])
def test_a_data_set_with_both_ends_plays_the_same_from_a_saved_recording(keywords, beam_pairs):
    data = dataset(episodes=3, slots=2, beam_pairs=beam_pairs, **keywords)
    data.recording().save("both.npz")
    again = [dataset(traces="both.npz", split=split) for split in ("train", "test")]
    for gains in np.concatenate([one.gains for one in again]):
        assert np.abs(data.gains - gains).max((1, 2)).min() < 1e-4
    assert again[0].settings.ue_panels == 2


def test_another_tools_order_holds_at_both_ends():
    ours = np.random.default_rng(0).normal(size=(3, 2, 2, 3, 4, 2)) @ [1, 1j]  # the user has 2 rows of 3
    theirs = ours[..., ::-1, ::-1].swapaxes(2, 3).reshape(3, 2, 6, 4)
    recording = Recording(channels=theirs, axes="episode slot ue antenna", ue_antennas=(2, 3), order="sionna")
    np.testing.assert_allclose(recording.values, ours.reshape(6, 1, 6, 4), rtol=1e-6)


@pytest.mark.parametrize("keywords", [{"beam_pairs": True}, {"context": True, "indoor": 0.5}])
def test_dense_urban_passes_gymnasiums_check(keywords):
    check_env(gym.make(ALIGN_3GPP, scenario="dense-urban", render_mode="rgb_array", **keywords).unwrapped)


def test_4096_beams_or_pairs_can_be_served():
    for keywords in ({"narrow_beams": 4_096}, {"narrow_beams": 512, "beam_pairs": True, **HANDSET}):
        assert dataset(episodes=2, **keywords).gains.shape == (2, 10, 4_096)


@pytest.mark.parametrize(
    ("env_id", "keywords", "cause"),
    [
        (ALIGN, {"narrow_beams": 1_024, "beam_pairs": True, **HANDSET}, "past the limit of 4,096"),
        (ALIGN, {"ue_beams": 4}, "set ue_antennas too"),
        (ALIGN, {"ue_antennas": (2, 2)}, "must have one row"),
        (ALIGN, {"polarisations": 2}, "does not apply"),
        (ALIGN, {"rsrp_step_db": 1}, "only with measurement='rsrp'"),
        (ALIGN, {"ue_antennas": 4, "beam_pairs": True}, "needs ue_beams too"),
        (ALIGN_3GPP, {"scenario": "dense-urban", "sites": None}, "None cannot switch it off"),
        (ALIGN_3GPP, {"scenario": "bm-case1-8", "beam_pairs": True, **HANDSET}, "give pairs in their place"),
        (ALIGN_3GPP, {"sites": 3}, "1, 7 or 19"),
        (ALIGN_3GPP, {"isd_m": 200}, "only with sites"),
        (ALIGN_3GPP, {"sites": 7, "radius_m": 200}, "only without sites"),
        (ALIGN_3GPP, {"narrow_beams": 1}, "2 or more"),
        (DESIGN, {"ue_antennas": 2}, "a user with one antenna"),
        (DESIGN, {"scenario": "dense-urban"}, "a user with one antenna"),
        ("BeamAccess-v0", {"ue_antennas": 2}, "does not apply"),
    ],
)
def test_what_cannot_be_played_is_refused(env_id, keywords, cause):
    with pytest.raises(InputError, match=cause):
        make_settings(env_id, **keywords)
