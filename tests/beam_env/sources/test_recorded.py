"""Playing a recording: its splits share no slot, and a checkpoint knows its training slots again."""

import numpy as np
import pytest

from beam_align.experiments import evaluate, train
from beam_env import ACCESS, SCENARIOS, dataset, make_settings
from beam_env.observation import read_align
from beam_env.settings import SPLITS


def drives(count=20, slots=30, beams=32, seed=0):
    """Powers in dB [passes, slots, beams] along one road: the passes look alike, and their noise differs."""
    rng = np.random.default_rng(seed)
    centre = np.linspace(3, beams - 4, slots)[:, None] + rng.normal(0, 0.3, (count, 1, 1))
    return -70 + 8 * np.exp(-(((np.arange(beams) - centre) / 3) ** 2)) + rng.normal(0, 0.3, (count, slots, beams))


def save(name, passes, unit="dbm"):
    rows = np.column_stack([np.repeat(np.arange(len(passes)), list(map(len, passes))), np.concatenate(list(passes))])
    header = ",".join(["pass", *(f"beam_{beam}_{unit}" for beam in range(rows.shape[1] - 1))])
    np.savetxt(name, rows, "%.9g", ",", header=header, comments="")
    return name


def slots_by_split(traces, **settings):
    found = []
    for split in SPLITS:
        gains = dataset(traces=traces, split=split, **settings).gains
        found.append({row.round(4).tobytes() for row in gains[np.isfinite(gains[..., 0])]})
    return found


def assert_disjoint(train_slots, validation, test):
    assert len(test) > 0
    assert not (train_slots & validation or train_slots & test or validation & test)


@pytest.mark.parametrize(("stride", "decimals"), [(3, 6), (9, 6), (5, 1), (3, 0)])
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


@pytest.mark.parametrize("decimals", [6, 2, 1, 0])
@pytest.mark.parametrize("cut", [slice(None), slice(4, 25)])
def test_training_passes_are_known_in_another_unit_order_rounding_and_length(decimals, cut):
    passes = drives()
    train("site-tracker", "run", traces=save("linear.csv", 10 ** (passes / 10), "mw"))
    again = save("db.csv", (passes[::-1, cut] + 30).round(decimals))
    scored = 0
    for split in SPLITS:
        try:
            scored += len(evaluate(checkpoint="run", traces=again, split=split).gain)
        except ValueError as error:
            assert "trained on every" in str(error)
    assert scored == 6  # the validation and test passes of the first file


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
