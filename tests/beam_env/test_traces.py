"""Every reader, on small files that the tests write, and the recorded source."""

import gymnasium as gym
import h5py
import numpy as np
import pytest
from scipy.io import savemat

from beam_env import ACCESS, ALIGN, make_settings
from beam_env.traces import RecordedSource, open_recording, recording

DB = -np.array([[70.5, 60.25, 80], [71, 72.5, 55], [50.75, 66, 67], [90, 61, 62.5]])
CLEAN = "pass,beam_0,beam_1,beam_2\n" + "".join(
    f"{name},{a},{b},{c}\n" for name, (a, b, c) in zip("aabb", DB, strict=True)
)


def read(path, content=None, **settings):
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return open_recording({"traces": path} | settings)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Drive test, 3 May\n\n" + CLEAN,
        "sep=;\nBeam;;;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.upper().replace("B,-90", "b,-90"),
        CLEAN.replace("beam_0,beam_1,beam_2", '"Beam 1 (dBm)", "Beam 2 (dBm)", "Beam 3 (dBm)"'),
        CLEAN.replace("beam_", ""),
        CLEAN.replace("pass,", "pass,time_ms,")
        .replace("\na,", "\n1,1700000000000,")
        .replace("\nb,", "\n2,1700000100000,"),
        CLEAN.replace("a,-70", "#1 x,-70").replace("a,-71", "#1\u00a0x,-71") + "# a comment\n",
        CLEAN.replace("-", "\u2212"),
        CLEAN.replace("b,-50", "pass,beam_0,beam_1,beam_2\nb,-50"),
        "".join(
            f"{cells[3]},{cells[0]},x,{cells[1]},{cells[2]}\n" for cells in (line.split(",") for line in CLEAN.split())
        ),
    ],
)
def test_a_csv_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    found = read(tmp_path / "beams.CSV", text)
    np.testing.assert_allclose(found.labels, 10 ** (DB / 10), rtol=1e-6)
    assert found.passes.tolist() == [2, 2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("x,y\n1,2\n", "no header that names the beams"),
        ("beam_0,beam_1\n", "no rows"),
        ("beam_0,beam_1\n10,25\n", "set trace_unit"),
        ("beam_0_mw,beam_1_mw\n-10,25\n", "negative"),
        ("beam_0,beam_2\n-10,-25\n", "numbered from 0 or 1"),
        ("beam_0,beam_1\n-10,\n", "line 2, column 2"),
        ("beam_0,beam_1\n-10,nan\n", "not finite"),
        ("beam_0,beam_1\n-10,5,-20,5\n", "4 cells"),
        ("beam_0;beam_1\n-1,234;-0.5\n", "commas and points"),
        ("pass,beam_0,beam_1\n1,-9,-8\n,-7,-6\n", "pass is missing"),
        ("time,beam_0,beam_1\n1,-9,-8\nTotal,-7,-6\n", "summary"),
        ("1,-9,-8\n2,-7,-6\n", "add a header"),
        ("beam\n3\n17\n", "set trace_first_index"),
        ("beam\n0\n64\n", "do not fit 64 beams"),
        ("beam\n0\n#N/A\n", "line 3"),
        ("beam\n0\n1.5\n", "no whole number"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_an_ambiguous_or_broken_csv_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path / "beams.csv", text)


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ("beam_0,beam_1\n10,20\n", {"trace_unit": "db"}, [10, 100]),
        ("beam_0,beam_1\n10,20\n", {"trace_unit": "linear"}, [10, 20]),
        ("beam_0_db,beam_1_db\n10,20\n", {}, [10, 100]),
        ("1e-9,2e-9\n", {}, [1e-9, 2e-9]),
        ("Time;Best Beam\n0,1;0\n0,2;9\n", {}, [0, 9]),
        ("beam index\n64\n9\n", {}, [63, 8]),
        ("3\n9\n", {"trace_first_index": 1}, [2, 8]),
        ("beam\n3\n9\n", {"trace_first_index": 0}, [3, 9]),
    ],
)
def test_units_and_first_indices(tmp_path, text, settings, expected):
    np.testing.assert_allclose(read(tmp_path / "beams.csv", text, **settings).labels.ravel(), expected, rtol=1e-6)


def test_one_series_is_split_in_time(tmp_path):
    found = read(tmp_path / "beams.csv", "beam\n" + "0\n" * 100)
    starts, lengths, splits = found.trajectories(25)
    assert (starts.tolist(), lengths.sum(), splits.tolist()) == ([0, 23, 46, 70, 80], 100, [0, 0, 0, 1, 2])


def test_matlab_files_old_and_new(tmp_path, sweep_variables):
    variables = sweep_variables(12)
    savemat(
        tmp_path / "old.mat", {name.replace("channel", "channel_data2"): value for name, value in variables.items()}
    )
    with h5py.File(tmp_path / "new.mat", "w", userblock_size=512) as file:
        file.update({name: value.T for name, value in variables.items()})
    for name in ("old.mat", "new.mat"):
        found = read(tmp_path / name)
        np.testing.assert_allclose(found.sweeps.imag, variables["channel"][1].reshape(120, 16))
        np.testing.assert_array_equal(found.labels.argmax(-1) + 1, variables["max_id_sery_no_noise_m"].ravel())
        np.testing.assert_allclose(found.labels, variables["rsrp_sery_no_noise_m"].reshape(120, 64) ** 2, rtol=1e-5)
    _, _, splits = read(tmp_path).trajectories(10)
    assert splits[:12].tolist() == splits[12:].tolist()  # copies share a split


@pytest.mark.parametrize("spacing", ["angle", "sine"])
def test_the_beam_spacing_of_a_matlab_file_is_found(tmp_path, sweep_variables, spacing):
    savemat(tmp_path / "a.mat", sweep_variables(spacing=spacing))
    assert make_settings(traces=tmp_path).beam_spacing == spacing


@pytest.mark.parametrize("name", ["channel", "rsrp_sery_no_noise_m", "max_id_sery_no_noise_m"])
def test_a_missing_or_misshapen_variable_is_named(tmp_path, sweep_variables, name):
    variables = sweep_variables(4)
    savemat(tmp_path / "short.mat", variables | {name: variables[name][1:]})
    savemat(tmp_path / "missing.mat", {key: value for key, value in variables.items() if key != name})
    for file, cause in (("short.mat", f"{name} has shape"), ("missing.mat", f"no variable {name}")):
        with pytest.raises(ValueError, match=cause):
            read(tmp_path / file)


@pytest.mark.parametrize("name", ["a.mat", "a.npz", "a.npy"])
def test_junk_and_pickles_are_refused(tmp_path, name):
    with pytest.raises(ValueError, match="cut short or not"):
        read(tmp_path / name, b"\x80\x04junk" * 40)


def test_data_past_the_limit_is_refused(mat_file, monkeypatch):
    monkeypatch.setattr(recording, "SIZE_LIMIT_BYTES", 1000)
    with pytest.raises(ValueError, match="past the limit"):
        read(mat_file)


@pytest.mark.parametrize(
    "settings",
    [
        {"probe_codebook": "narrow"},
        {"rounds": 2},
        {"slots": 20},
        {"measurement": "rsrp"},
        {"tx_power_dbm": 15},
        {"blockage": 0.1},
    ],
)
def test_what_a_file_cannot_answer_is_refused(mat_file, settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        gym.make(ALIGN, traces=mat_file, **settings)


def test_a_subset_of_recorded_sweeps_hides_the_rest_and_gets_no_noise(mat_file):
    env = gym.make(ALIGN, traces=mat_file)
    env.reset(seed=0)
    stored = env.unwrapped.link.episodes.response[0, 1, :3]
    obs = env.step([1] * 3 + [0] * 14)[0]
    np.testing.assert_allclose(obs[:3] + 1j * obs[16:19], stored / abs(stored).max(), rtol=1e-5)
    assert obs[48] == 0


def test_the_splits_of_a_recording_share_no_trajectory(mat_file):
    prints = [
        RecordedSource(make_settings(traces=mat_file, split=split)).fingerprints(3)
        for split in ("train", "validation", "test")
    ]
    assert [len(part) for part in prints] == [28, 4, 8]
    assert len(set(np.concatenate(prints))) == 40


def test_deepsense_arrays_and_the_official_folder_agree(tmp_path, site_file):
    packed = read(site_file.parent)
    (tmp_path / "official/unit1").mkdir(parents=True)
    lines = [",unit1_pwr_60ghz,unit1_beam_index,seq_index"]
    for row, (powers, name) in enumerate(zip(np.load(site_file), np.arange(20).repeat(packed.passes), strict=True)):
        np.savetxt(tmp_path / f"official/unit1/power_{row}.txt", powers)
        lines.append(f"{row},./unit1/power_{row}.txt,1,{name}")
    (tmp_path / "official/scenario7.csv").write_text("\n".join(lines))
    official = read(tmp_path / "official")
    np.testing.assert_array_equal(official.labels, packed.labels)
    np.testing.assert_array_equal(official.passes, packed.passes)
    with pytest.raises(ValueError, match="no file in that folder"):
        read(tmp_path / "official/scenario7.csv", f"{lines[0]}\n0,../site/{site_file.name},1,1")


def test_a_pass_is_one_episode_and_a_probe_returns_its_power(site_file):
    env = gym.make(ACCESS, traces=site_file, split="test")
    env.reset(seed=0)
    level = env.step([5, 0])[0][128]
    assert abs(np.load(site_file)[:, 5] - 10 ** (4 * level)).min() < 1e-5
    slots = next(count for count in range(1, 99) if env.step([5, 1])[2])
    assert slots in read(site_file).passes


@pytest.mark.parametrize(
    ("before", "after", "column"),
    [
        ([[1, 1_700_000_400_000 + 100 * slot] for slot in range(4)], [[]] * 4, 2),  # a pass and a time, as in Milan
        ([[0.1 * slot] for slot in range(4)], [[]] * 4, 1),
        ([[1_700_000_000.5 + slot**2] for slot in range(4)], [[]] * 4, 1),
        ([[]] * 4, [[1], [2], [0], [1]], 4),  # the best beam
        ([[2], [2], [1], [1]], [[]] * 4, 1),
    ],
)
def test_a_table_with_no_header_is_refused_if_a_column_may_be_no_power(tmp_path, before, after, column):
    rows = [[*first, *powers, *last] for first, powers, last in zip(before, DB, after, strict=True)]
    with pytest.raises(ValueError, match=f"column {column} could be a time.*add a header"):
        read(tmp_path / "a.csv", "".join(",".join(map(str, row)) + "\n" for row in rows))


@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_a_table_of_nothing_but_powers_needs_no_header(tmp_path, decimals):
    for seed in range(20):
        powers = np.random.default_rng(seed).uniform(-110, -60, (20, 16)).round(decimals)
        powers[:, -1] = -120  # a beam at the receiver's floor
        np.savetxt(path := tmp_path / f"{seed}.csv", powers, "%.6f", ",")
        assert read(path).labels.argmax(-1).tolist() == powers.argmax(-1).tolist()


def test_milan_beams_are_levels_of_the_summed_activity(tmp_path):
    rows = [(1, 0, 39, 1), (1, 0, 0, 1), (1, 1, 39, 10), (1, 2, 39, 6), (2, 0, 39, 4), (2, 2, 39, 1)]
    raw = "".join(
        f"{square}\t{1383260400000 + 600000 * step}\t{code}\t{load / 2}\t\t\t\t{load / 2}\n"
        for square, step, code, load in rows
    )
    copy = "datetime,CellID,countrycode,smsin,smsout,callin,callout,internet\n" + "".join(
        f"2013-11-01 00:{step}0:00,{square},{code},,{load},,,\n" for square, step, code, load in rows
    )
    for name, text in (("raw.txt", raw), ("copy.csv", copy), ("titled.txt", "Milan\t\t\t\t\n" + raw)):
        found = read(tmp_path / name, text, narrow_beams=8)
        assert (found.labels.ravel().tolist(), found.passes.tolist()) == ([0, 7, 4, 7, 0, 2], [3, 3])


def test_ray_traced_channels_get_the_link_budget_and_noise(tmp_path):
    path = np.exp(-1j * np.pi * np.arange(64) * np.sin(np.radians(-90 + 40.5 * 180 / 64)))
    np.savez(
        tmp_path / "rays.npz",
        format=1,
        channels=1e-4 * path * np.exp(1j * np.arange(50)).reshape(10, 5, 1) * np.arange(1, 11)[:, None, None],
    )
    env = gym.make(ALIGN, traces=tmp_path / "rays.npz", probe_codebook="narrow", tx_power_dbm=3.2)
    obs, _ = env.reset(seed=0)
    assert env.unwrapped.beam_gains().argmax() == 40
    amplitude = abs(env.unwrapped.link.episodes.response[0, 0, 40]) / 80  # 100 dB over the noise, and 64 elements
    assert amplitude == pytest.approx(round(amplitude), abs=1e-4)
    assert 1 <= round(amplitude) <= 10
    assert (obs != env.reset(seed=1)[0]).any()


def test_the_outside_data_reads_as_documented(shared_data):
    assert make_settings(traces=shared_data / "wide16_narrow64").beam_spacing == "sine"
    assert read(shared_data / "milan").passes.tolist() == [144] * 4
    site = read(next((shared_data / "deepsense").glob("scenario1_unit1*")))
    rows = np.setdiff1d(np.arange(1, len(site.labels)), np.cumsum(site.passes))
    held = site.labels[rows, site.labels[rows - 1].argmax(-1)]
    assert np.mean(10 * np.log10(site.labels[rows].max(-1) / held)) == pytest.approx(0.36, abs=0.01)
    with pytest.raises(ValueError, match="one scenario"):
        read(shared_data / "deepsense")
