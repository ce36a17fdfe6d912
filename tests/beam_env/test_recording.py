"""`Recording`: any order of axes gives the gains and the SNR that NumPy gives, wherever `traces` is taken."""

import pickle
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch

from beam_align.experiments import evaluate, leaderboard, train
from beam_env import ACCESS, ALIGN, ALIGN_3GPP, Recording, codebook, dataset, make_settings
from beam_env.observation import read_align
from beam_env.settings import SPLITS

RNG = np.random.default_rng(0)
H = 1e-5 * RNG.normal(size=(10, 3, 32)).view(complex)  # 16 antennas
POWERS_DB = RNG.normal(-70, 5, (10, 3, 8))


def in_order(recording, **settings):
    """The data set of a recording whose episodes are all for training, in the recording's own order."""
    data = dataset(traces=recording, **settings)
    source = data.settings.source.load()(data.settings)
    order = source.episodes_of([0], data.numbers).argsort()
    return data.gains[order], data.snr_db[order], data.settings


def assert_plays(recording, taps, **settings):
    """`taps` is [episodes, slots, taps, antennas]."""
    gains, snr_db, settings = in_order(recording, **settings)
    powers = (abs(taps @ codebook.weights(settings, "narrow")) ** 2).sum(2)
    np.testing.assert_allclose(gains, powers / powers.max(-1, keepdims=True), atol=1e-4)
    np.testing.assert_allclose(snr_db, 10 * np.log10(powers.max(-1)) + 15 + 105 - 8.2, atol=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_axes_in_any_order(seed):
    rng = np.random.default_rng(seed)
    sizes = {"episode": 4, "slot": 3, "path": 2, "tap": 3, "subcarrier": 5, "row": 2, "column": 4, "ue": 1, "_": 1}
    full = 1e-5 * (rng.normal(size=list(sizes.values())) + 1j * rng.normal(size=list(sizes.values())))
    order = rng.permutation(len(sizes))
    recording = Recording(channels=full.transpose(order), axes=" ".join(np.array(list(sizes))[order]), split="train")
    assert_plays(recording, full.sum(2).reshape(4, 3, 15, 8) / np.sqrt(5))


@pytest.mark.parametrize(
    "convert", [np.asarray, list, np.ndarray.tolist, lambda h: torch.tensor(h, requires_grad=True)]
)
def test_arrays_lists_and_tensors_are_the_same_recording(convert):
    recording = Recording(channels=convert(H), split="train")
    assert recording.checksum == Recording(channels=H).checksum
    assert_plays(recording, H[:, :, None])


@pytest.mark.parametrize("order", ["rows", "deepmimo", "sionna"])
@pytest.mark.parametrize("shape", [(1, 16), (4, 4), (2, 8)])
def test_a_path_in_another_tools_order_is_served_by_the_beam_that_points_at_it(order, shape):
    """DeepMIMO's phase rises along both axes. Sionna RT's rises along a row, and it lists column by column."""
    settings = make_settings(traces=Recording(channels=H, antennas=shape))
    directions = codebook.book(settings, "narrow").directions
    row, column = np.indices(shape)
    signs = {"rows": (-1, -1), "deepmimo": (1, 1), "sionna": (-1, 1)}[order]
    phases = signs[0] * row * directions[:, :1, None] + signs[1] * column * directions[:, 1:, None]
    grid = 1e-5 * np.exp(1j * np.pi * phases)
    listed = (grid.swapaxes(1, 2) if order == "sionna" else grid).reshape(len(grid), -1)
    for recording in (
        Recording(channels=listed, axes="episode antenna", antennas=shape, order=order, split="train"),
        Recording(channels=grid, axes="episode row column", order=order, split="train"),
    ):
        assert in_order(recording)[0].argmax(-1).ravel().tolist() == list(range(len(directions)))


def test_a_wideband_probe_hears_the_power_of_all_taps_and_no_phase():
    taps = H.reshape(5, 2, 3, 16)
    recording = Recording(channels=1e3 * taps, axes="episode slot tap antenna")
    data = dataset(traces=recording, channels=True)
    report = read_align(data.obs, data.settings)
    expected = np.sqrt((abs(data.channels @ codebook.weights(data.settings)) ** 2).sum(2))
    np.testing.assert_allclose(report.signal * 10 ** (report.level_db[..., None] / 20), expected, rtol=0.01)
    with pytest.raises(ValueError, match=r"complex.*wideband power has no phase"):
        make_settings(traces=recording, measurement="complex")


def test_episodes_of_zeros_are_left_out_and_counted_and_the_others_keep_their_names():
    channels = H.copy()
    channels[[2, 7]] = 0
    recording = Recording(channels=channels, context=np.arange(30).reshape(10, 3, 1), split="train")
    assert_plays(recording, np.delete(H, [2, 7], 0)[:, :, None])
    assert "episodes left out with only zeros: 2" in recording.summary()
    assert (recording.names[2], recording.context[6, 0], channels[3].any()) == ("3", 9, True)


def test_powers_in_db_or_linear_with_unheard_beams_and_episodes_of_any_length():
    powers = np.where(POWERS_DB < -76, np.nan, POWERS_DB)
    expected = np.nan_to_num(10 ** ((powers - np.nanmax(powers, -1, keepdims=True)) / 10))
    padded = np.pad(powers, ((0, 0), (0, 2), (0, 0)), constant_values=np.nan)
    for recording in (
        Recording(powers=padded, unit="dB", split="train"),
        Recording(
            powers=np.ma.masked_invalid(10 ** (powers / 10)).T, unit="linear", axes="beam slot episode", split="train"
        ),
    ):
        np.testing.assert_allclose(in_order(recording)[0], expected, atol=1e-6)
    ragged = Recording(powers=[powers[0], powers[1, :2]], unit="db", beams=(2, 4), split="test")
    data = dataset(traces=ragged, split="test")
    assert (sorted(data.lengths), data.settings.narrow_beams) == ([2, 3], (2, 4))


def test_powers_of_subcarriers_are_averaged_in_the_linear_domain():
    recording = Recording(powers=POWERS_DB, unit="db", axes="episode subcarrier beam")
    np.testing.assert_allclose(recording.values, (10 ** (POWERS_DB / 10)).mean(1), rtol=1e-6)


def test_best_beams_and_one_long_series():
    best = POWERS_DB.argmax(-1)
    assert (in_order(Recording(best_beams=best, beams=8, split="train"))[0].argmax(-1) == best).all()
    series = Recording(best_beams=best.ravel(), beams=8)
    assert [dataset(traces=series, split=split).lengths.sum() for split in SPLITS] == [21, 3, 6]


def test_names_decide_the_split_and_a_stated_split_wins():
    names = [f"drive {number}" for number in range(10)]
    forwards, backwards = (Recording(channels=H[::step], names=names[::step]) for step in (1, -1))
    np.testing.assert_array_equal(*(dataset(traces=one, split="test").gains for one in (forwards, backwards)))
    stated = Recording(channels=H, split=["test"] * 5 + ["val"] + ["train"] * 4)
    assert [len(dataset(traces=stated, split=split)) for split in SPLITS] == [4, 1, 5]


def test_the_data_is_copied():
    channels = H.astype(np.complex64)
    recording = Recording(channels=channels)
    channels[:] = 0
    assert recording.values.all()


def with_value(array, value):
    array = array.copy()
    array[4, 1] = value
    return array


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "one of channels, powers and best_beams"),
        ({"channels": H, "powers": POWERS_DB}, "one of channels"),
        ({"channels": H.real}, "channels must hold complex"),
        ({"channels": H[0]}, r"channels has shape \(3, 16\).*axes="),
        ({"channels": H[:0]}, "channels has shape"),
        ({"channels": H[..., :1]}, "antennas of channels"),
        ({"channels": [H[0], H[1, :, :8]]}, r"channels\[1\]"),
        ({"channels": "site.npz"}, "channels must hold complex"),
        ({"channels": with_value(H, np.nan)}, "channels: episode 4, slot 1.*not finite"),
        ({"channels": with_value(H, 0)}, "channels: episode 4, slot 1.*only zeros"),
        ({"channels": 1e-20 * H}, "channels.*scale them"),
        ({"channels": 0 * H}, "channels: nothing is heard"),
        ({"channels": H, "axes": "episode time antenna"}, "axes must name"),
        ({"channels": H, "axes": "episode slot slot"}, "axes names slot twice"),
        ({"channels": H, "axes": "episode slot row"}, "axes must name either"),
        ({"channels": H, "axes": "episode ue antenna", "ue_antennas": (7, 7)}, "ue_antennas"),
        ({"channels": H, "axes": "episode _ antenna"}, "axes: _ stands"),
        ({"channels": H, "antennas": (4, 8)}, r"antennas is \(4, 8\), but channels has 16"),
        ({"channels": H, "antennas": 16.5}, "antennas must be"),
        ({"channels": H, "order": "columns"}, "order must be one of"),
        ({"channels": H, "unit": "db"}, "unit does not apply"),
        ({"channels": H, "names": ["a"] * 10}, "names must differ"),
        ({"channels": H, "names": ["a"]}, "names must have one entry"),
        ({"channels": H, "split": ["dev"] * 10}, "split must be train"),
        ({"channels": H, "context": np.zeros((3, 10, 2))}, "context must have shape"),
        ({"channels": H, "context": np.full((10, 3, 2), np.nan)}, "context must hold"),
        ({"powers": POWERS_DB}, "unit must say"),
        ({"powers": POWERS_DB, "unit": "linear"}, "powers holds -.*check unit"),
        ({"powers": with_value(POWERS_DB, np.inf), "unit": "db"}, "powers.*not finite"),
        ({"powers": H, "unit": "linear"}, "powers must hold real"),
        ({"powers": POWERS_DB, "unit": "db", "beams": 9}, "beams is 9"),
        ({"powers": POWERS_DB, "unit": "db", "axes": "episode path beam"}, "axes must name"),
        ({"best_beams": [[1, 2]]}, "beams must be"),
        ({"best_beams": [[1, 8]], "beams": 8}, "best_beams must be whole numbers from 0 to 7, not 8"),
        ({"best_beams": [[1, 0.5]], "beams": 8}, "best_beams must be whole"),
    ],
)
def test_a_wrong_argument_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        Recording(**arguments)


def test_data_past_the_limit_is_refused_before_it_is_copied():
    with pytest.raises(ValueError, match="past the limit"):
        Recording(channels=np.broadcast_to(H[:1], (10**8, 3, 16)))


@pytest.mark.parametrize(
    "arguments",
    [
        {"channels": H, "antennas": (2, 8), "order": "sionna", "names": list("abcdefghi\u00e9")},
        {"channels": H, "axes": "episode tap antenna", "context": POWERS_DB[:, 0, :2]},
        {"powers": [one[: 1 + number % 3] for number, one in enumerate(POWERS_DB)], "unit": "db", "beams": (2, 4)},
        {"best_beams": POWERS_DB.argmax(-1), "beams": 8, "split": ["train", "test"] * 5},
    ],
)
def test_a_saved_recording_is_the_same_on_the_command_line(cli, arguments):
    (recording := Recording(**arguments)).save("site.npz")
    result = evaluate("strongest", traces=recording)
    assert cli("evaluate", "--agent", "strongest", "--env.traces=site.npz")["gain_by_slot"] == result.by_slot("gain")
    assert leaderboard([result], traces="site.npz").rows[1]["reward"] == result.metrics["reward"]
    again = make_settings(traces="site.npz").source.recording
    np.testing.assert_equal(
        [again.names, again.context, again.split], [recording.names, recording.context, recording.split]
    )


def test_a_saved_file_has_a_version_and_a_damaged_one_is_refused():
    Recording(channels=H).save("site.npz")
    arrays = dict(np.load("site.npz"))
    assert arrays["format"] == 2
    for name, changed, cause in (("newer", {"format": 3}, "format 3"), ("cut", {"lengths": [3]}, "damaged")):
        np.savez(name, **arrays | changed)
        with pytest.raises(ValueError, match=cause):
            make_settings(traces=f"{name}.npz")
    with pytest.raises(ValueError, match=r"must end in \.npz"):
        Recording(channels=H).save("site.csv")


def test_it_plays_in_gymnasium_and_in_worker_processes():
    recording = Recording(channels=H)
    env = gym.make(ALIGN, traces=recording)
    obs = env.reset(seed=3)[0]
    workers = gym.make_vec(f"beam_env:{ALIGN}", 1, "async", {"context": "spawn"}, traces=recording)
    np.testing.assert_array_equal(workers.reset(seed=3)[0][0], obs)
    workers.close()
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(env)).reset(seed=3)[0], obs)
    assert evaluate("exhaustive", ACCESS, traces=recording).metrics["gain"] > 0.5


def test_a_checkpoint_asks_for_a_recording_that_was_held_in_memory():
    recording = Recording(channels=H)
    trained = train("rsrp-interpolation", "run", traces=recording, samples=30)
    with pytest.raises(ValueError, match=r"held in memory.*traces=recording"):
        evaluate(checkpoint="run")
    recording.save("site.npz")
    for traces in (recording, "site.npz"):
        assert evaluate(checkpoint="run", traces=traces).metrics == trained.metrics
    assert "--env.traces=FILE.npz" in Path("run/run.json").read_text()
    with pytest.raises(ValueError, match="trained on every"):
        evaluate(checkpoint="run", traces=recording, split="train")


def test_a_checkpoint_finds_its_own_file_among_others_with_the_same_values():
    whole = Recording(channels=H, split="train")
    recordings = [dataset(traces=whole, element_snr_db=snr).recording() for snr in (-20, 10)]
    recordings += [Recording(channels=H, split=np.where(np.arange(10) % 5 == k, "test", "train")) for k in (0, 1)]
    recordings += [Recording(channels=H, names=np.arange(10) + first) for first in (10, 20)]
    Path("data").mkdir()
    results = []
    for number, recording in enumerate(recordings):
        recording.save(f"data/{number}.npz")
        results.append(train("rsrp-interpolation", f"run{number}", traces=f"data/{number}.npz", samples=30))
    for number, trained in enumerate(results):
        again = evaluate(checkpoint=f"run{number}")
        assert again.facts["settings"]["traces"] == f"{number}.npz"
        assert again.metrics == trained.metrics


def test_a_scaled_copy_of_the_training_channels_is_not_scored():
    train("rsrp-interpolation", "run", traces=Recording(channels=H), samples=30)
    scaled = H * np.linspace(2, 30, len(H))[:, None, None]
    assert len(evaluate(checkpoint="run", traces=Recording(channels=scaled, split="test")).gain) == 3


def test_a_board_goes_over_recordings():
    sites = [Recording(channels=H), Recording(channels=H.conj()), Recording(channels=H, split="test")]
    board = leaderboard(["exhaustive"], over={"traces": sites})
    assert [row["over"] for row in board.rows[1::2]] == [site.name for site in sites]


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize(
    ("env_id", "settings"),
    [
        (ALIGN, {}),
        (ALIGN, {"antennas": 24, "narrow_beams": 48, "wide_beams": 8, "beam_spacing": "sine", "tx_power_dbm": 3}),
        (ALIGN, {"serve_codebook": RNG.normal(size=(64, 20)).view(complex), "element_snr_db": -5}),
        (ALIGN_3GPP, {}),
        (ALIGN_3GPP, {"channel": "umi", "antennas": 32, "azimuth_deg": (-40, 50), "element_snr_db": 3}),
        (ALIGN, {"traces": Recording(channels=H), "element_snr_db": 3}),
        (ALIGN, {"traces": Recording(powers=POWERS_DB, unit="db")}),
    ],
)
def test_a_data_sets_recording_has_the_same_gains_and_snr(env_id, settings, saved):
    data = dataset(env_id, 10, **settings, channels=saved and "traces" not in settings)
    traces = data.recording()
    assert traces.split is None
    if saved:
        traces.save("again.npz")
        traces = "again.npz"
    for played_as in (ALIGN, ALIGN_3GPP):
        parts = [dataset(played_as, traces=traces, split=split) for split in SPLITS]
        gains, snr_db = (np.concatenate([getattr(part, name) for part in parts]) for name in ("gains", "snr_db"))
        order = abs(data.gains[:, None] - gains).sum((2, 3)).argmin(1)
        np.testing.assert_allclose(gains[order], data.gains, atol=1e-4)
        np.testing.assert_allclose(snr_db[order], data.snr_db, atol=1e-3)
        assert parts[0].obs.shape[1:] == data.obs.shape[1:]


def test_a_data_set_with_a_delay_gives_no_recording():
    with pytest.raises(ValueError, match="delay_slots"):
        dataset(episodes=4, delay_slots=1).recording()
