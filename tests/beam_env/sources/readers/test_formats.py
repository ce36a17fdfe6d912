"""MATLAB, NumPy, DeepSense, Milan and ray-traced files, and the way from a path to its reader."""

import multiprocessing
import subprocess
import sys

import numpy as np
import pytest
from scipy.io import savemat

from beam_env import make_settings, user_arrays
from beam_env.errors import InputError
from beam_env.sources.readers.opening import files_of


def save_v73(path, variables):
    with pytest.importorskip("h5py").File(path, "w", userblock_size=512) as file:
        file.update({name: value.T for name, value in variables.items()})


@pytest.mark.parametrize(("save", "name"), [(savemat, "channel_data2"), (save_v73, "channel")])
def test_matlab_sweeps_old_and_new(read, tmp_path, sweep_variables, save, name):
    variables = sweep_variables(12)
    save(tmp_path / "a.mat", {key.replace("channel", name): value for key, value in variables.items()})
    found = read(tmp_path / "a.mat")
    np.testing.assert_allclose(found.sweeps.imag, variables["channel"][1].reshape(120, 16))
    np.testing.assert_array_equal(found.values.argmax(-1) + 1, variables["max_id_sery_no_noise_m"].ravel())
    np.testing.assert_allclose(found.values, variables["rsrp_sery_no_noise_m"].reshape(120, 64) ** 2, rtol=1e-5)


@pytest.mark.parametrize("spacing", ["angle", "sine"])
def test_the_beam_spacing_of_a_matlab_file_is_found(read, tmp_path, sweep_variables, spacing):
    savemat(tmp_path / "a.mat", sweep_variables(spacing=spacing))
    assert read(tmp_path).defaults["beam_spacing"] == spacing


@pytest.mark.parametrize("name", ["channel", "rsrp_sery_no_noise_m", "max_id_sery_no_noise_m"])
def test_a_missing_or_misshapen_variable_is_named(read, tmp_path, sweep_variables, name):
    variables = sweep_variables(4)
    savemat(tmp_path / "short.mat", variables | {name: variables[name][1:]})
    savemat(tmp_path / "missing.mat", {key: value for key, value in variables.items() if key != name})
    for file, cause in (("short.mat", f"{name} has shape"), ("missing.mat", f"no variable {name}")):
        with pytest.raises(InputError, match=cause):
            read(tmp_path / file)


def test_matlab_sweeps_with_unheard_beams(read, tmp_path, sweep_variables):
    variables = sweep_variables(3)
    variables["rsrp_sery_no_noise_m"][0, 0, :2] = np.nan, -999
    variables["rsrp_sery_no_noise_m"][1, 4] = np.nan
    savemat(tmp_path / "a.mat", variables)
    found = read(tmp_path)
    assert (found.values[0, :2].tolist(), found.passes.tolist()) == ([0, 0], [10, 9, 10])
    np.testing.assert_allclose(found.sweeps[14].real, variables["channel"][0, 1, 5])


@pytest.mark.parametrize("save", [savemat, save_v73])
def test_a_matrix_in_a_matlab_file_with_its_passes_and_times(read, tmp_path, drive, save):
    order = np.lexsort((drive.user, -drive.slot))
    variables = {"rssi": drive.db.reshape(-1, 8)[order], "ue": drive.user[order], "t": drive.slot[order]}
    save(tmp_path / "a.mat", variables | {"fc": np.array([[28e9]])})
    drive.check(found := read(tmp_path / "a.mat"))
    assert found.reading["ignored_columns"] == ["fc"]
    save(tmp_path / "turned.mat", variables | {"rssi": variables["rssi"].T})
    with pytest.raises(InputError, match="8 slots of 120 beams, or 120 slots of 8 beams; set narrow_beams"):
        read(tmp_path / "turned.mat")
    drive.check(read(tmp_path / "turned.mat", narrow_beams=8))
    save(tmp_path / "two.mat", variables | {"position": np.ones((120, 2))})
    with pytest.raises(InputError, match=r"position \(120x2\).*power=NAME"):
        read(tmp_path / "two.mat")
    drive.check(read(tmp_path / "two.mat", columns="power=rssi"))


def test_a_folder_of_power_files_is_read_in_the_order_of_their_numbers(read, tmp_path, drive):
    for number, powers in zip(drive.slot + 1000 * drive.user, drive.db.reshape(-1, 8), strict=True):
        np.savetxt(tmp_path / f"unit1_power_{number}.txt", powers)
    (tmp_path / "README.txt").write_text("Measured in May")
    drive.check(found := read(tmp_path))
    assert found.reading["ignored_files"] == ["README.txt"]
    (tmp_path / "unit1_power_7.txt").write_text("-70\n-80\n")
    with pytest.raises(InputError, match=r"power_7\.txt has 2 values"):
        read(tmp_path)
    np.savetxt(tmp_path / "unit2_power_7.txt", powers)
    with pytest.raises(InputError, match="must differ in one number"):
        read(tmp_path)


@pytest.mark.parametrize("name", ["a.mat", "a.npz", "a.npy", "a.parquet"])
def test_junk_and_pickles_are_refused(read, name):
    with pytest.raises(InputError, match="cut short or not"):
        read(b"\x80\x04junk" * 40, name)


def test_data_past_the_limit_is_refused(read, mat_file, monkeypatch):
    monkeypatch.setattr(user_arrays, "SIZE_LIMIT_BYTES", 1000)
    with pytest.raises(InputError, match="past the limit"):
        read(mat_file)


def test_deepsense_arrays_and_the_official_folder_agree(read, tmp_path, site_file):
    powers = np.load(site_file)
    powers[3, :9] = np.nan
    np.save(site_file, powers)
    packed = read(site_file.parent)
    assert packed.values[3].nonzero()[0].tolist() == list(range(9, 64))
    (tmp_path / "official/unit1").mkdir(parents=True)
    lines = [",unit1_pwr_60ghz,unit1_beam_index,seq_index"]
    for row, name in enumerate(np.arange(20).repeat(packed.passes)):
        np.savetxt(tmp_path / f"official/unit1/power_{row}.txt", powers[row])
        lines.append(f"{row},./unit1/power_{row}.txt,1,{name}")
    (table := tmp_path / "official/scenario7.csv").write_text("\n".join(lines))
    official = read(tmp_path / "official")
    np.testing.assert_array_equal(official.values, packed.values)
    np.testing.assert_array_equal(official.passes, packed.passes)
    table.write_text(f"{lines[0]}\n0,../site/{site_file.name},1,1")
    with pytest.raises(InputError, match="no file in that folder"):
        read(table)


def test_a_deepsense_table_without_its_power_files_plays_its_indices(read):
    text = "index,unit1_pwr_60ghz,unit1_beam_index,seq_index,time_stamp\n" + "".join(
        f"{row},./p/{row}.txt,{beam},{row // 2},['03-12-45-0']\n" for row, beam in enumerate([5, 6, 30, 29])
    )
    with pytest.raises(InputError, match="set trace_columns to beam=unit1_beam_index"):
        read(text)
    found = read(text, columns="beam=unit1_beam_index")
    assert (found.values.ravel().tolist(), found.passes.tolist()) == ([4, 5, 29, 28], [2, 2])


@pytest.mark.parametrize("minutes", [10, 60])
def test_milan_beams_are_levels_of_the_summed_activity(read, minutes):
    rows = [(1, 0, 39, 1), (1, 0, 0, 1), (1, 1, 39, 10), (1, 2, 39, 6), (2, 0, 39, 4), (2, 2, 39, 1)]
    raw = "".join(
        f"{square}\t{1383260400000 + 60_000 * minutes * step}\t{code}\t{load / 2}\t\t\t\t{load / 2}\n"
        for square, step, code, load in rows
    )
    copy = "datetime,CellID,countrycode,smsin,smsout,callin,callout,internet\n" + "".join(
        f"2013-11-01 {minutes * step // 60:02}:{minutes * step % 60:02}:00,{square},{code},,{load},,,\n"
        for square, step, code, load in rows
    )
    for text in (raw, copy, "Milan\t\t\t\t\n" + raw, copy.replace("2013-11-01 02", "2013-11-05 02")):
        found = read(text, "milan.txt", narrow_beams=8)
        assert (found.values.ravel().tolist(), found.passes.tolist()) == ([0, 7, 4, 7, 0, 2], [3, 3])
        assert f"steps of {minutes} minutes" in found.summary()


@pytest.mark.parametrize(
    ("shape", "antennas", "defaults"),
    [
        ((16,), 16, {"narrow_beams": 16, "wide_beams": 4}),
        ((4, 8), (4, 8), {"narrow_beams": (4, 16), "wide_beams": (2, 4)}),
        ((1, 9), (1, 9), {"narrow_beams": (1, 18), "wide_beams": (1, 3)}),
    ],
)
def test_ray_traced_lines_and_planes(read, tmp_path, shape, antennas, defaults):
    channels = 1j + np.arange(6 * np.prod(shape)).reshape(2, 3, *shape)
    np.savez(tmp_path / "a.npz", format=1, channels=channels)
    found = read(tmp_path)
    np.testing.assert_array_equal(found.values, channels.reshape(6, -1))
    assert (found.fixed, found.passes.tolist()) == ({"antennas": antennas}, [3, 3])
    assert make_settings(traces=tmp_path).in_force().items() >= defaults.items()
    channels[1, 2] = 0
    np.savez(tmp_path / "b.npz", channels=channels)
    with pytest.raises(InputError, match=r"b\.npz.*episode 1, slot 2.*only zeros"):
        read(tmp_path / "b.npz")


def test_a_setting_that_a_file_cannot_use_is_refused(read, tmp_path, mat_file, site_file):
    np.savez(tmp_path / "a.npz", channels=np.ones((2, 2, 4), complex))
    wide, milan = "beam_0,beam_1\n-9,-8\n", "1\t1383260400000\t39\t1\t\t\t\t1\n"
    for setting, contents in (
        ({"trace_columns": (("pass", "a"),)}, [tmp_path / "a.npz", mat_file, site_file, milan, "-9,-8\n"]),
        ({"trace_unit": "db"}, [tmp_path / "a.npz", mat_file, milan, "beam\n0\n"]),
        ({"trace_first_index": 0}, [tmp_path / "a.npz", mat_file, site_file, milan, wide]),
    ):
        for content in contents:
            with pytest.raises(InputError, match=f"{next(iter(setting))} does not apply"):
                read(content, **setting)


def test_a_recording_is_read_once_while_its_files_stay_the_same(read, tmp_path, site_file):
    (path := tmp_path / "a.csv").write_text("t,beam,rsrp\n0,0,-9\n0,3,-8\n1,1,-9\n1,3,-8\n")
    first = read(path)
    assert read(path, trace_unit=None) is read(path, narrow_beams=4) is read(path, narrow_beams=(2, 2)) is first
    assert read(path, narrow_beams=8).values.shape == (2, 8)
    path.write_text("beam\n0\n")
    assert read(path).kind == "indices"
    assert len(read(site_file).passes) == 20
    np.save(next(site_file.parent.glob("*seq_index*")), np.zeros(len(np.load(site_file)), np.int8))
    assert read(site_file).passes is None


def test_the_files_of_a_path(tmp_path):
    for name in ("p10.txt", "p9.txt", ".hidden"):
        (tmp_path / name).touch()
    assert files_of(tmp_path) == [tmp_path / "p9.txt", tmp_path / "p10.txt"]
    assert files_of(str(tmp_path / "p9.txt")) == [tmp_path / "p9.txt"]


def test_an_array_is_read_without_the_libraries_of_other_formats(site_file):
    code = (
        "import sys; from beam_env.sources.readers.opening import open_recording;"
        "open_recording({'traces': sys.argv[1]}); assert not {'polars', 'h5py', 'scipy.io'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, site_file], check=True)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_worker_reads_tables_of_its_own(read):
    def work():
        assert read("beam\n0\n7\n").values.ravel().tolist() == [0, 7]
        with pytest.raises(InputError, match="is empty"):
            read("")

    read("beam\n0\n")
    (worker := multiprocessing.get_context("fork").Process(target=work, daemon=True)).start()
    worker.join(60)
    worker.kill()
    assert worker.exitcode == 0


def test_the_outside_data_reads_as_documented(read, shared_data):
    assert read(shared_data / "wide16_narrow64").defaults["beam_spacing"] == "sine"
    assert read(shared_data / "milan").passes.tolist() == [144] * 4
    site = read(next((shared_data / "deepsense").glob("scenario1_unit1*")))
    rows = np.setdiff1d(np.arange(1, len(site.values)), np.cumsum(site.passes))
    held = site.values[rows, site.values[rows - 1].argmax(-1)]
    assert np.mean(10 * np.log10(site.values[rows].max(-1) / held)) == pytest.approx(0.36, abs=0.01)
    with pytest.raises(InputError, match="one scenario"):
        read(shared_data / "deepsense")
