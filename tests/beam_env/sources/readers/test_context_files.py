"""Positions and other side information in users' files."""

from pathlib import Path

import numpy as np
import pytest

from beam_env import InputError, dataset, make_settings

RNG = np.random.default_rng(0)
PASSES = np.arange(12).repeat(5)
POWERS = RNG.uniform(0.1, 1, (60, 4)).round(4)
DEGREES = (np.array([48.1, 11.5]) + RNG.uniform(0, 0.002, (60, 2))).round(7)


def great_circle_m(degrees):
    """The distances between all the positions, by the haversine formula."""
    lat, lon = np.radians(degrees).T[:, :, None]
    half_chord = np.sin((lat - lat.T) / 2) ** 2 + np.cos(lat) * np.cos(lat.T) * np.sin((lon - lon.T) / 2) ** 2
    return 2 * 6_371_000 * np.arcsin(np.sqrt(half_chord))


def read(traces, **keywords):
    return make_settings(traces=traces, context=True, **keywords).source.recording


def assert_positions(recording, degrees=DEGREES):
    metres = recording.context[:, :2].astype(float)
    np.testing.assert_allclose(np.linalg.norm(metres[:, None] - metres, axis=-1), great_circle_m(degrees), atol=0.02)
    assert np.abs(metres).max() < 300
    assert metres[:, 1].argmax() == degrees[:, 0].argmax()  # y is north


def write_wide(names, columns, path="log.csv"):
    header = ["pass", "time", *(f"beam_{beam}_mw" for beam in range(4)), *names]
    rows = zip(PASSES, np.arange(60) % 5, POWERS.tolist(), np.asarray(columns).tolist(), strict=True)
    lines = [[name, time, *powers, *more] for name, time, powers, more in rows]
    Path(path).write_text("\n".join(",".join(map(str, line)) for line in [header, *lines]))
    return path


@pytest.mark.parametrize(
    "names", [("lat", "lon"), ("Latitude (deg)", "Longitude (deg)"), ("GPS_Lat", "GPS_Long"), ("ueLat", "ueLng")]
)
def test_latitude_and_longitude_are_recognised_in_either_order(names):
    assert_positions(read(write_wide(names, DEGREES)))
    assert_positions(read(write_wide(names[::-1], DEGREES[:, ::-1], "swapped.csv")))


def test_a_site_may_lie_on_the_date_line():
    degrees = DEGREES + np.array([0, 168.499])
    degrees[:, 1] = (degrees[:, 1] + 180) % 360 - 180
    assert np.ptp(degrees[:, 1]) > 359
    metres = read(write_wide(["lat", "lon"], degrees)).context.astype(float)
    np.testing.assert_allclose(np.linalg.norm(metres[:, None] - metres, axis=-1), great_circle_m(degrees), atol=0.02)


def test_named_columns_are_taken_as_they_are_and_a_position_comes_first():
    path = write_wide(["speed", "y", "x", "lat", "lon"], np.hstack([POWERS[:, :3] * 50, DEGREES]))
    np.testing.assert_allclose(read(path, trace_columns="context=x+y").context, POWERS[:, [2, 1]] * 50, rtol=1e-6)
    recording = read(path, trace_columns="context=speed+lon+lat")
    assert_positions(recording)
    np.testing.assert_allclose(recording.context[:, 2], POWERS[:, 0] * 50, rtol=1e-6)


def test_the_base_stations_position_is_not_taken_for_the_users():
    assert_positions(read(write_wide(["bs_lat", "bs_lon", "lat", "lon"], np.hstack([0 * DEGREES + 48, DEGREES]))))
    with pytest.raises(InputError, match="several positions"):
        read(write_wide(["gps_lat", "gps_lon", "lat", "lon"], np.hstack([DEGREES, DEGREES]), "two.csv"))


def test_a_long_table_in_any_order_may_give_the_position_in_one_row_of_a_sweep():
    lines = [
        f"{PASSES[slot]},{slot % 5},{beam},{POWERS[slot, beam]},{'{},{}'.format(*DEGREES[slot]) if beam == 2 else ','}"
        for beam in range(4)
        for slot in range(60)
    ]
    Path("long.csv").write_text("\n".join(["pass,time,beam,power_mw,lat,lon", *lines]))
    assert_positions(read("long.csv"))


@pytest.mark.parametrize(
    ("cells", "cause"),
    [(("", ""), "nan, nan is no latitude"), ((0, 0), "0, 0 is no latitude"), ((95, 11), "95, 11 is no latitude"),
     (("north", 11), "'north' is no number")],
)  # fmt: skip
def test_a_faulty_position_is_refused_with_its_line_but_only_if_it_is_wanted(cells, cause):
    columns = DEGREES.astype(object)
    columns[7] = cells
    path = write_wide(["lat", "lon"], columns)
    with pytest.raises(InputError, match=f"line 9.*{cause}"):
        read(path)
    assert make_settings(traces=path).source.data == read(write_wide(["lat", "lon"], DEGREES, "good.csv")).checksum


def test_values_past_the_limit_are_refused():
    with pytest.raises(InputError, match=r"line 2: the context y must be a number within 1,000,000"):
        read(write_wide(["x", "y"], POWERS[:, :2] + np.array([0, 5e6])), trace_columns="context=x+y")
    with pytest.raises(InputError, match="over 1,000 km from the origin"):
        dataset(traces=write_wide(["lat", "lon"], DEGREES, "far.csv"), context=True, context_origin=(10, 10))


def test_another_origin_shifts_the_positions_and_a_saved_recording_keeps_its_own():
    path = write_wide(["lat", "lon"], DEGREES)
    read(path).save("saved.npz")
    latitude, longitude = make_settings(traces="saved.npz", context=True).context_origin
    usual = dataset(traces=path, context=True)
    moved = dataset(traces="saved.npz", context=True, context_origin=(latitude - 0.001, longitude))
    assert np.abs(moved.obs[..., -2:] - usual.obs[..., -2:] - [0, 111.195]).max() < 0.01


def test_deepsense_arrays_bring_the_corrected_position():
    order = RNG.permutation(12).repeat(5)
    np.save("s_unit1_pwr_60ghz.npy", POWERS)
    np.save("s_seq_index.npy", order)
    np.save("s_unit2_loc.npy", DEGREES[::-1])
    assert_positions(read("s_unit1_pwr_60ghz.npy"), DEGREES[::-1])
    np.save("s_unit2_loc_cal.npy", DEGREES)
    assert_positions(read("s_unit1_pwr_60ghz.npy"))
    np.save("s_unit2_loc_cal.npy", DEGREES[1:])
    with pytest.raises(InputError, match="for each of the 60 rows"):
        read("s_unit1_pwr_60ghz.npy")


@pytest.mark.parametrize("keywords", [{}, {"trace_columns": "beam=unit1_beam_index", "narrow_beams": 4}])
def test_an_official_deepsense_folder_brings_the_vehicles_position(keywords):
    Path("scenario").mkdir()
    lines = ["index,unit1_pwr_60ghz,unit1_loc,unit2_loc,unit1_beam_index,seq_index"]
    order = np.arange(60).reshape(12, 5).T.ravel()  # the passes take turns
    for row in order:
        np.savetxt(f"scenario/power_{row}.txt", POWERS[row])
        np.savetxt(f"scenario/gps_{row}.txt", DEGREES[row])
        lines.append(f"{row},./power_{row}.txt,./base.txt,./gps_{row}.txt,{POWERS[row].argmax() + 1},{PASSES[row]}")
    Path("scenario/scenario9.csv").write_text("\n".join(lines))
    assert_positions(read("scenario", **keywords))


def test_the_real_deepsense_positions_lie_along_a_street(shared_data):
    recording = read(shared_data / "deepsense" / "scenario1_unit1_pwr_60ghz_1-2422.npy")
    assert 20 < np.ptp(recording.context, axis=0).max() < 200
    assert abs(np.corrcoef(recording.context[:, 1], recording.values.argmax(-1))[0, 1]) > 0.95


def test_lateral_and_longitudinal_values_are_no_position():
    path = write_wide(["lat_accel", "long_accel", "bs_lat", "bs_lon", "lat", "lon"], np.hstack([POWERS, DEGREES]))
    plain = read(path, trace_columns={"context": ["lat_accel", "long_accel"]})
    np.testing.assert_allclose(plain.context, POWERS[:, :2], rtol=1e-6)
    assert_positions(read(path, trace_columns="context=lat_accel+long_accel+bs_lat+bs_lon+lat+lon"))
