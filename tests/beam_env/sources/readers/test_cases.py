"""Layouts of public data sets and of drive tests that are easy to misread."""

import struct
import unicodedata

import gymnasium as gym
import numpy as np
import polars as pl
import pytest
from scipy.io import savemat

from beam_env import ALIGN, Recording, dataset, make_settings
from beam_env.array import Array, direction
from beam_env.errors import InputError


def write_folder(folder, frames, suffix="csv"):
    folder.mkdir()
    for stem, frame in frames.items():
        getattr(frame, f"write_{suffix}")(folder / f"{stem}.{suffix}")
    return folder


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("stems", "names"),
    [
        (["v2_drive_07", "v2_drive_9", "v2_drive_10", "v2_drive_11"], ["7", "9", "10", "11"]),
        (["east", "north", "south", "west"], None),
        (["day1_run1", "day1_run2", "day2_run1", "day2_run2"], None),
    ],
)
def test_each_table_of_a_folder_is_a_pass(read, drive, tmp_path, suffix, stems, names):
    for layout in (drive.wide, drive.long):
        parts = layout(tag=drive.user, t=drive.slot, ue=0 * drive.user).partition_by("tag", include_key=False)
        found = read(write_folder(tmp_path / layout.__name__, dict(zip(stems, parts, strict=True)), suffix))
        drive.check(found)
        assert found.names == (names or stems)


@pytest.mark.parametrize(("users", "names"), [(2, ["0+0", "0+1", "1+0", "1+1"]), (4, ["0", "1", "2", "3"])])
def test_the_columns_of_a_folder_may_say_more(read, drive, tmp_path, users, names):
    frame = drive.wide(ue=drive.user % users, split=np.where(drive.user, "train", "test"))
    found = read(write_folder(tmp_path / "logs", {"day0": frame[:60], "day1": frame[60:]}))
    drive.check(found)
    assert (found.names, found.split[::30].tolist()) == (names, [2, 0, 0, 0])


def test_an_error_in_a_folder_names_its_file(read, drive, tmp_path):
    frame = drive.wide(values=drive.db.astype(str))
    broken = frame.with_columns(beam_1_dbm=pl.lit("low"))
    with pytest.raises(InputError, match=r"b\.csv, line 2, column 2"):
        read(write_folder(tmp_path / "cell", {"a": frame, "b": broken}))
    with pytest.raises(InputError, match=r"a\.csv and b\.csv have different columns"):
        read(write_folder(tmp_path / "header", {"a": frame, "b": frame.drop("beam_7_dbm")}))


def test_a_row_of_units_gives_the_unit(read):
    found = read("time,beam_0,beam_1\n(s),(dB),(dB)\n0,10,20\n")
    assert (found.values.tolist(), found.reading["columns"]["time"]) == ([[10, 100]], "time")


def test_users_with_binary_ids_or_with_two_spellings_of_an_accent(read, drive):
    ids = [b"A", b"a", b"\xff\x00", b"\xfe\x00"]
    drive.check(read(drive.wide(ue_id=[ids[user] for user in drive.user]), "log.parquet"))
    spelled = [
        unicodedata.normalize(("NFC", "NFD")[row % 2], f"Zo\u00eb {user}") for row, user in enumerate(drive.user)
    ]
    drive.check(found := read(drive.wide(user=spelled)))
    assert found.names[0] == "Zo\u00eb 0"


def test_complex_arrays_are_powers_only_without_an_imaginary_part(read, tmp_path):
    powers = np.random.default_rng(0).random((20, 16))
    np.save(tmp_path / "real.npy", powers + 0j)
    np.testing.assert_array_equal(read(tmp_path / "real.npy").values, powers.astype(np.float32))
    np.save(tmp_path / "complex.npy", powers + 1j)
    with pytest.raises(InputError, match=r"(?s)complex numbers.*numpy\.load"):
        read(tmp_path / "complex.npy")


def test_positions_and_a_label_are_no_powers(read, tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "a.npy", np.column_stack([rng.uniform(5, 80, 50), rng.random(50), rng.integers(0, 256, 50)]))
    with pytest.raises(InputError, match="column 3 could be a time, a pass or a label"):
        read(tmp_path / "a.npy")


def test_a_wide_table_of_several_cells(read, drive):
    frame = drive.wide(time=drive.slot + drive.user / 4, cell_id=drive.user).sort("time")
    with pytest.raises(InputError, match=r"line 3: the cell changes.*pass=cell_id"):
        read(frame)
    drive.check(read(frame, columns="pass=cell_id"))


def test_a_gain_pattern_is_no_codebook(tmp_path):
    gains = np.sinc(np.arange(64)[:, None] / 4 - np.arange(16)) ** 2
    savemat(tmp_path / "gains.mat", {"codebook": gains})
    with pytest.raises(InputError, match="gains over angle"):
        make_settings(probe_codebook=tmp_path / "gains.mat")
    make_settings(probe_codebook=gains)
    for selection in (np.eye(64), 3 * np.eye(64)[:, ::4]):
        savemat(tmp_path / "elements.mat", {"codebook": selection})
        gym.make(ALIGN, probe_codebook=tmp_path / "elements.mat").reset(seed=0)


@pytest.mark.parametrize("order", ["deepmimo", "sionna"])
def test_a_bare_planar_file_in_another_order_is_refused(read, tmp_path, order):
    angles = np.radians(np.random.default_rng(0).uniform([100, -55], [130, 55], (20, 3, 2)))
    ours = 1e-5 * Array(4, 8).steering(direction(angles[..., 0], angles[..., 1])).reshape(20, 3, 4, 8)
    theirs = ours[..., ::-1, ::-1] if order == "deepmimo" else ours[..., ::-1].swapaxes(-1, -2).reshape(ours.shape)
    np.savez(tmp_path / "ours.npz", channels=ours)
    np.savez(tmp_path / "theirs.npz", channels=theirs)
    with pytest.raises(InputError, match=f"in the order '{order}'.*order=..."):
        read(tmp_path / "theirs.npz")
    stated = Recording(channels=theirs.reshape(20, 3, -1), antennas=(4, 8), order=order)
    assert stated.checksum == read(tmp_path / "ours.npz").checksum
    Recording(channels=theirs, axes="episode slot row column").save(tmp_path / "saved.npz")
    read(tmp_path / "saved.npz")
    if order == "deepmimo":  # or else users above the array, as the settings may say
        make_settings(traces=tmp_path / "theirs.npz", zenith_deg=(45, 90))


@pytest.mark.parametrize("subcarriers", [1, 16])
def test_a_bare_array_in_the_layout_of_deepmimo_is_refused(read, tmp_path, subcarriers):
    sines, delays = np.random.default_rng(0).uniform(-0.9, 0.9, (2, 200, 1, 1, 1))
    phases = sines * np.arange(32)[:, None] - delays * np.arange(subcarriers)
    np.savez(tmp_path / "users.npz", channels=1e-5 * np.exp(1j * np.pi * phases))
    with pytest.raises(InputError, match="does not state"):
        read(tmp_path / "users.npz")


def test_a_bare_planar_file_of_single_slots_is_read(read, tmp_path):
    taps = dataset("BeamAlign3GPP-v0", episodes=200, slots=1, channels=True).channels
    np.savez(tmp_path / "users.npz", channels=taps.sum(2).reshape(200, 1, 4, 8))
    assert read(tmp_path / "users.npz").fixed == {"antennas": (4, 8)}


def test_a_matlab_string_beside_the_powers_is_skipped(read, drive, tmp_path):
    def element(kind, data):
        return struct.pack("<II", kind, len(data)) + data + bytes(-len(data) % 8)

    def matrix(name, flags, shape, values):
        return element(14, element(6, struct.pack("<II", flags, 0)) + element(5, shape) + element(1, name) + values)

    reference = matrix(b"", 13, struct.pack("<ii", 6, 1), element(6, bytes(24)))
    texts = b"".join(element(1, text) for text in (b"site", b"MCOS", b"string"))
    string = element(14, element(6, struct.pack("<II", 17, 0)) + texts + reference)
    objects = matrix(b"", 9, struct.pack("<ii", 1, 120), element(2, bytes(120)))
    savemat(path := tmp_path / "a.mat", {"rssi": drive.db.reshape(-1, 8), "ue": drive.user})
    content = path.read_bytes()
    path.write_bytes(content[:128] + string + content[128:] + objects)
    drive.check(read(path))


@pytest.mark.parametrize("header", ["best_beam_1,best_beam_2", "unit1_beam_index,unit2_beam_index", "beam_a,beam_b"])
def test_two_columns_of_best_beams_ask_for_one(read, header):
    first, second = header.split(",")
    with pytest.raises(InputError, match=f"could both be the beam; set trace_columns to beam={first} or beam={second}"):
        read(f"{header}\n0,5\n3,0\n")
    assert read(f"{header}\n0,5\n3,0\n", columns=f"beam={second}").values.ravel().tolist() == [5, 0]


@pytest.mark.parametrize("name", ["a.csv", "a.mat", "a.npy", "a.npz", "a.parquet"])
def test_a_git_lfs_pointer_is_named(read, name):
    with pytest.raises(InputError, match="Git LFS pointer"):
        read("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", name)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("context", ["fork", "forkserver", "spawn"])
def test_worker_processes_play_a_table(drive, tmp_path, context):
    drive.wide(ue=drive.user).write_csv(path := tmp_path / "log.csv")
    envs = gym.make_vec(f"beam_env:{ALIGN}", 1, "async", {"context": context}, traces=path)
    assert np.isfinite(envs.reset(seed=0)[0]).all()
    envs.close()
