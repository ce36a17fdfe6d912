"""Playing a recording: its splits share no slot, and a checkpoint knows its training slots again."""

from hashlib import blake2b
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file
from scipy.sparse.csgraph import connected_components

from beam_align.experiments import evaluate, leaderboard, train
from beam_env import ACCESS, SCENARIOS, dataset, make_settings
from beam_env.observation import read_align
from beam_env.settings import SPLITS
from beam_env.sources.copies import find_overlaps


def drives(count=20, slots=30, beams=32, seed=0):
    """Powers in dB [passes, slots, beams] along one road: the passes look alike, and their noise differs."""
    rng = np.random.default_rng(seed)
    centre = np.linspace(3, beams - 4, slots)[:, None] + rng.normal(0, 0.3, (count, 1, 1))
    return -70 + 8 * np.exp(-(((np.arange(beams) - centre) / 3) ** 2)) + rng.normal(0, 0.3, (count, slots, beams))


def save(file, passes, unit="dbm", names=None, splits=None):
    header = ["pass", *(f"beam_{beam}_{unit}" for beam in range(passes[0].shape[1])), *(["Split"] if splits else [])]
    lines = [",".join(header)]
    for number, one in enumerate(passes):
        name, split = names[number] if names else number, f",{splits[number]}" if splits else ""
        lines += [f"{name},{','.join(f'{value:.9g}' for value in row)}{split}" for row in one]
    Path(file).write_text("\n".join(lines))
    return file


def passes_by_split(traces, passes, **settings):
    """The numbers of the passes in each split, found by their gains."""
    found = []
    for split in SPLITS:
        data = dataset(traces=traces, split=split, **settings)
        found.append(
            sorted(number_of(gains[:length], passes) for gains, length in zip(data.gains, data.lengths, strict=True))
        )
    return found


def number_of(gains, passes):
    errors = [
        abs(10 ** ((one - one.max(-1, keepdims=True)) / 10) - gains).mean() if len(one) == len(gains) else 1
        for one in passes
    ]
    return int(np.argmin(errors))


def sizes(traces, **settings):
    return [len(dataset(traces=traces, split=split, **settings)) for split in SPLITS]


def scored(checkpoint, **settings):
    count = 0
    for split in SPLITS:
        try:
            count += len(evaluate(checkpoint=checkpoint, split=split, **settings).gain)
        except ValueError as error:
            assert "trained on every" in str(error)
    return count


def slots_by_split(traces, **settings):
    found = []
    for split in SPLITS:
        gains = dataset(traces=traces, split=split, **settings).gains
        found.append({row.round(4).tobytes() for row in gains[np.isfinite(gains[..., 0])]})
    return found


def assert_disjoint(train_slots, validation, test):
    assert len(test) > 0
    assert not (train_slots & validation or train_slots & test or validation & test)


@pytest.mark.parametrize(("stride", "decimals"), [(3, 6), (9, 6), (5, 1), (2, 0)])
def test_overlapping_windows_of_a_pass_share_a_split(stride, decimals):
    windows = [one[start : start + 10] for one in drives().round(decimals) for start in range(0, 21, stride)]
    order = np.random.default_rng(0).permutation(len(windows))
    assert_disjoint(*slots_by_split(save("windows.csv", [windows[number] for number in order])))


def test_windows_that_slide_over_one_series_are_split_along_it():
    (series,) = drives(1, 600)
    starts = np.random.default_rng(0).permutation(np.arange(0, 590, 2))
    found = slots_by_split(save("windows.csv", [series[start : start + 10] for start in starts]))
    assert_disjoint(*found)
    assert [len(part) for part in found] == pytest.approx([420, 60, 120], abs=20)
    assert (
        dataset(traces="windows.csv").gains.argmax(-1).max()
        < 23
        < dataset(traces="windows.csv", split="test").gains.argmax(-1).mean()
    )
    with pytest.raises(ValueError, match=r"split_seed does not apply.*in time"):
        dataset(traces="windows.csv", split_seed=1)


@pytest.mark.parametrize("seed", [0, 7])
def test_named_passes_are_split_by_the_hash_of_their_names_in_any_order_unit_and_rounding(seed):
    passes, names = drives(), [f"Drive-{letter}" for letter in "abcdefghijklmnopqrst"]
    order = sorted(range(20), key=lambda number: blake2b(f"{seed}:{names[number]}".encode()).digest())
    expected = [sorted(part) for part in (order[:14], order[14:16], order[16:])]
    files = [
        save("plain.csv", passes, names=names),
        save("reversed.csv", passes[::-1], names=names[::-1]),
        save("linear.csv", 10 ** (passes / 10), "mw", names),
        save("rounded.csv", passes.round(1), names=names),
    ]
    for file in files:
        assert passes_by_split(file, passes, split_seed=seed) == expected
    first, second = (evaluate("random", traces=file, split_seed=seed, episodes=3).metrics for file in files[:2])
    assert first == second


def test_the_split_does_not_follow_a_stream_that_made_the_data():
    rng = np.random.default_rng(0)
    paths = np.exp(-1j * np.pi * rng.uniform(-1, 1, (200, 1, 1)) * np.arange(16))
    np.savez("rays.npz", channels=1e-5 * (paths + 0.1 * rng.normal(size=(200, 2, 16))))
    best = dataset(traces="rays.npz", split="test", beam_spacing="sine").gains[:, 0].argmax(-1)
    assert set(best // 4) == {0, 1, 2, 3}  # every quarter of the beams


@pytest.mark.parametrize("seed", range(2))
def test_drives_along_one_road_in_whole_db_are_no_copies(seed):
    road = -65 - 4 * (np.arange(8) - np.linspace(0.6, 6.4, 200)[:, None]) ** 2
    passes = np.maximum(road + np.random.default_rng(seed).normal(0, 0.15, (40, 200, 8)), -95).round()
    assert sizes(save("similar.csv", passes)) == [28, 4, 8]


def test_a_stated_split_is_followed():
    passes = drives(6)
    stated = ["test", "Train", "val", "VALIDATION", "train", "test"]
    assert passes_by_split(save("stated.csv", passes, splits=stated), passes) == [[1, 4], [2, 3], [0, 5]]
    assert sizes("stated.csv", trace_columns="split=none") == [4, 1, 1]
    with pytest.raises(ValueError, match=r"split_seed does not apply.*states its own"):
        dataset(traces="stated.csv", split_seed=1)
    with pytest.raises(ValueError, match=r"line 32.*must be train, val, validation or test, not 'fold1'"):
        dataset(traces=save("folds.csv", passes[:2], splits=["train", "fold1"]))


def test_a_pass_is_cut_where_its_stated_split_changes():
    (one,) = drives(1)
    save(
        "rows.csv", [one[:20], one[20:24], one[24:], one[:3] + 1], names="aaab", splits=["train", "val", "test", "test"]
    )
    assert [sorted(dataset(traces="rows.csv", split=split).lengths) for split in SPLITS] == [[20], [4], [3, 6]]


@pytest.mark.parametrize("agent", ["site-tracker", "brnn-lstm"])
def test_a_stated_split_needs_no_validation(agent):
    options = {"steps": 1, "batch_size": 2} if agent == "brnn-lstm" else {}
    result = train(agent, "run", traces=save("two.csv", drives(3), splits=["train", "train", "test"]), **options)
    assert (len(result.gain), result.validation) == (1, None)


def overlap_slowly(one, other, needed):
    """Whether `other` starts within `one`, and agrees with it until one of them ends."""
    for start in range(len(one)):
        shared = one[start : start + len(other)]
        if shared == other[: len(shared)] and 1 + sum(a != b for a, b in pairwise(shared)) >= needed:
            return True
    return False


@pytest.mark.parametrize("kind", ["best beams", "powers", "channels"])
@pytest.mark.parametrize("seed", range(5))
def test_groups_agree_with_a_slow_comparison_of_all_pairs(kind, seed):
    rng = np.random.default_rng(seed)
    roads = [np.repeat(rng.integers(1000, size=40), rng.integers(1, 3, 40)) for _ in range(8)]
    cuts = zip(rng.integers(8, size=30), rng.integers(35, size=30), rng.integers(1, 22, 30), strict=True)
    passes = [roads[road][start : start + length].tolist() for road, start, length in cuts]
    slots = np.concatenate(passes)
    table = rng.normal(size=(1000, 12))
    values = {
        "best beams": slots[:, None],
        "powers": np.exp(table[slots]).astype(np.float32),
        "channels": (table.view(complex)[slots] * np.exp(7j * rng.random((len(slots), 1)))).astype(np.complex64),
    }[kind]
    needed = 8 if kind == "best beams" else 1
    linked = [[overlap_slowly(one, other, needed) for other in passes] for one in passes]
    stretch, owner, _ = find_overlaps(values, np.array(list(map(len, passes))))
    holds = (stretch == np.unique(stretch)[:, None]).astype(int) @ (owner[:, None] == np.arange(30))
    groups, expected = (connected_components(graph, directed=False)[1] for graph in (holds.T @ holds, np.array(linked)))
    np.testing.assert_array_equal(groups, expected)


@pytest.mark.parametrize(("error", "are_copies"), [(3e-6, True), (1e-3, False)])
def test_channels_are_compared_within_a_small_tolerance(error, are_copies):
    parts = np.random.default_rng(0).normal(size=(3, 30, 4, 16))
    channels = 1e-5 * (parts[0] + 1j * parts[1])
    np.savez("rays.npz", channels=np.concatenate([channels, channels * (1 + error * parts[2])]))
    gains = [dataset(traces="rays.npz", split=split).gains[:, 0] for split in ("train", "test")]
    assert (abs(gains[0][:, None] - gains[1]).max(-1).min() > 0.05) == are_copies


def test_copies_in_another_phase_share_a_split():
    parts = np.random.default_rng(0).normal(size=(3, 30, 4, 16))
    channels = 1e-5 * (parts[0] + 1j * parts[1])
    np.savez("rays.npz", channels=np.concatenate([channels, channels * np.exp(1j * parts[2, ..., :1])]))
    assert [len(dataset(traces="rays.npz", split=split)) for split in SPLITS] == [42, 6, 12]


@pytest.mark.parametrize("decimals", [6, 1, 0])
def test_passes_that_only_look_alike_are_all_scored(decimals):
    train("site-tracker", "run", traces=save("monday.csv", drives().round(decimals)))
    tuesday = save("tuesday.csv", drives(seed=1).round(decimals))
    assert [len(evaluate(checkpoint="run", traces=tuesday, split=split).gain) for split in SPLITS] == [14, 2, 4]


@pytest.mark.parametrize("decimals", [6, 1, 0])
@pytest.mark.parametrize(("slots", "cut"), [(30, slice(None)), (30, slice(4, 25)), (5, slice(None))])
def test_training_passes_are_known_under_other_names_and_in_another_unit_and_length(decimals, slots, cut):
    passes = drives(slots=slots).round(decimals)
    train("site-tracker", "run", traces=save("linear.csv", 10 ** (passes / 10), "mw"))
    assert scored("run", traces=save("db.csv", passes[::-1, cut] + 30)) == 6  # those that the first file held out


def test_single_training_slots_and_training_channels_in_another_phase_are_known():
    parts = np.random.default_rng(0).normal(size=(3, 20, 10, 16))
    channels = 1e-5 * (parts[0] + 1j * parts[1])
    np.savez("drives.npz", channels=channels)
    train("rsrp-interpolation", "run", traces="drives.npz", samples=50)
    np.savez("slots.npz", channels=(channels * np.exp(1j * parts[2, ..., :1])).reshape(200, 1, 16))
    assert scored("run", traces="slots.npz") == 60


def test_another_split_seed_scores_no_training_pass():
    train("site-tracker", "run", traces=save("calm.csv", drives(slots=1).round()))
    assert scored("run", split_seed=5) == 6


def test_a_checkpoint_keeps_only_hashes_of_its_training_data(capsys):
    log = save("log.csv", drives(beams=8))
    train("rsrp-tracker", "network", traces=log, steps=1, batch_size=1, width=8)
    kept = {
        key.split(".")[-1]: array for key, array in load_file("network/weights.safetensors").items() if "seen" in key
    }
    assert kept.pop("rows").shape == (14, 2)
    assert {(array.dtype.name, array.ndim) for array in kept.values()} == {("uint64", 1)}
    assert "training data itself" not in capsys.readouterr().err
    train("site-tracker", "table", traces=log)
    assert "holds the training data itself" in capsys.readouterr().err


def test_calm_stretches_of_a_series_are_not_taken_for_training_ones():
    beams = 8 + np.cumsum(np.random.default_rng(0).random(3000) < 0.03) % 8
    np.savetxt("slow.csv", beams, "%d", header="beam", comments="")
    read = {"traces": "slow.csv", "narrow_beams": 16, "trace_first_index": 0}
    assert len(train("brnn-lstm", "run", steps=1, batch_size=2, **read).gain) == 60
    assert len(evaluate(checkpoint="run", slots=25).gain) == 24


def test_one_pass_does_not_change_how_the_others_are_scored_in_access():
    passes = list(drives(slots=80))
    whole = evaluate("hold", ACCESS, traces=save("whole.csv", passes))
    trained_on = dataset(traces="whole.csv").gains[0, 0]
    number = next(
        n for n, one in enumerate(passes) if np.allclose(10 ** ((one[0] - one[0].max()) / 10), trained_on, atol=1e-4)
    )
    passes[number] = passes[number][:20]
    assert evaluate("hold", ACCESS, traces=save("short.csv", passes)).metrics == whole.metrics


def test_ray_traced_channels_get_noise_of_unit_power():
    parts = 1e-6 * np.random.default_rng(0).normal(size=(2, 300, 5, 16))
    np.savez("rays.npz", channels=parts[0] + 1j * parts[1])
    data = dataset(traces="rays.npz", channels=True, probe_codebook=np.eye(16))
    heard = read_align(data.obs, data.settings)
    noise = heard.signal * 10 ** (heard.level_db[..., None] / 20) - data.channels
    assert (abs(noise) ** 2).mean() == pytest.approx(1, abs=0.03)


def test_a_planar_file_has_the_beams_of_its_sector():
    zenith, azimuth = np.radians(100 + 2.5 * 10), np.radians(-30 + 60 * 1.5 / 8)
    path = np.exp(
        -1j * np.pi * (np.arange(4)[:, None] * np.cos(zenith) + np.arange(4) * np.sin(zenith) * np.sin(azimuth))
    )
    np.savez("rays.npz", channels=1e-5 * path * np.arange(1, 31).reshape(10, 3, 1, 1))
    data = dataset(traces="rays.npz", zenith_deg=(100, 140), azimuth_deg=(-30, 30))
    assert data.settings.narrow_beams == (4, 8)
    assert (data.gains.argmax(-1) == 2 * 8 + 1).all()
    assert len(dataset(traces="rays.npz", **SCENARIOS["bm-case2"]).gains[0]) == 1


@pytest.mark.parametrize(("beams", "cost"), [(32, 0.01), (64, 0.01), (256, 0.0025)])
def test_a_full_scan_of_a_log_costs_at_most_064(beams, cost):
    assert make_settings(traces=save("log.csv", drives(4, 3, beams))).probe_cost == cost
    assert make_settings(traces="log.csv", probe_cost=0.1).probe_cost == 0.1


def test_the_same_rule_prices_the_probes_of_ray_traced_channels():
    np.savez("rays.npz", channels=np.random.default_rng(0).normal(size=(10, 2, 512)).view(complex))
    settings = make_settings(traces="rays.npz")
    assert (settings.num_narrow, settings.probe_cost) == (256, 0.0025)
    assert make_settings(traces="rays.npz", narrow_beams=128).probe_cost == 0.005
    assert settings.replace(narrow_beams=64).probe_cost == 0.01
    assert settings.replace(probe_cost=0.2).replace(narrow_beams=64).probe_cost == 0.2


def test_the_loss_is_unknown_where_served_beams_were_unheard():
    passes = drives()
    top4 = np.where(passes >= np.sort(passes)[..., -4:-3], passes, np.nan)
    save("top4.csv", top4)
    guessing, scanning = (evaluate(name, traces="top4.csv").metrics for name in ("random", "exhaustive"))
    assert (guessing["loss_db"], guessing["served_unheard"]) == (None, pytest.approx(28 / 32, abs=0.08))
    assert (scanning["loss_db"], scanning["served_unheard"]) == (0, 0)
    assert "unheard" in str(leaderboard(["random"], traces="top4.csv")).splitlines()[3]


def test_how_a_recording_was_read_is_shown_once_and_in_the_caption(capsys):
    board = leaderboard(["random", "exhaustive"], traces=save("log.csv", drives()))
    evaluate("random", traces="log.csv")
    line = "log.csv: 600 slots of powers of 32 beams (dB); 20 passes by pass"
    assert capsys.readouterr().err.count(line) == 1
    assert line in str(board).splitlines()[0]


@pytest.mark.parametrize("decimals", [0, 1])
def test_the_head_of_a_training_series_is_known_however_short_its_episodes_are(decimals):
    (series,) = drives(1, 300).round(decimals)
    series = np.where(series >= np.sort(series)[:, -4:-3], series, np.nan)
    np.save("whole.npy", series)
    np.save("head.npy", series[:180])
    train("site-tracker", "run", traces="whole.npy", slots=5)
    assert scored("run", traces="head.npy") == 0


def test_a_checkpoints_split_seed_is_not_forced_on_a_file_that_takes_none():
    train("site-tracker", "run", traces=save("log.csv", drives()), split_seed=1)
    np.save("series.npy", drives(1, 100, seed=1)[0])
    assert evaluate(checkpoint="run", traces="series.npy").facts["settings"]["split_seed"] == 0
    assert evaluate(checkpoint="run", traces=save("other.csv", drives(seed=2))).facts["settings"]["split_seed"] == 1
