"""A user's own log: the roles of its columns, its layouts, its passes and its order."""

import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest

from beam_env import user_arrays
from beam_env.errors import InputError
from beam_env.sources.readers import tables

START = datetime(2026, 3, 14, 11, 59, 59)


def instants(drive, start=START, apart=timedelta(minutes=7)):
    pairs = zip(drive.user.tolist(), drive.slot.tolist(), strict=True)
    return [start + user * apart + timedelta(milliseconds=100 * slot) for user, slot in pairs]


def shuffled(frame):
    return frame.sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.parametrize("seed", range(120))
def test_any_recording_in_any_layout_and_order_reads_back_as_the_same_passes(read, monkeypatch, seed):
    monkeypatch.setattr(tables, "BLOCK_BYTES", 5000)
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    layout, suffix = pick("wide", "long", "jittered"), pick("csv", "parquet")
    lengths, beams, first = rng.integers(3, 25, rng.integers(2, 7)), int(rng.integers(4, 20)), pick(0, 1)
    user, slot = np.arange(len(lengths)).repeat(lengths), np.concatenate([np.arange(length) for length in lengths])
    db = rng.uniform(-110, -60, (len(user), beams)).round(1)
    heard = rng.random(db.shape) < pick(1, 0.8, 0.5)
    heard[np.arange(len(db)), db.argmax(-1)] = heard[0] = True
    named = pick("ue_id", "IMSI", "pass", None)
    milliseconds = 100 * slot + (0 if named else 60_000 * user)
    if layout == "wide":
        cells = np.where(heard, db, pick(np.nan, -999, 0))
        pattern, rows = pick("beam_{}_dbm", "SSB {} RSRP (dBm)", "Power{} [dBm]"), np.arange(len(db))
        columns = {pattern.format(beam + first): cells[:, beam] for beam in range(beams)}
    else:
        rows, beam = np.nonzero(heard)
        columns = {pick("beam", "SSB Index", "txBeamId"): beam + first, pick("SS-RSRP", "power_dbm"): db[heard]}
    milliseconds = milliseconds[rows] + (rng.integers(0, 20, len(rows)) if layout == "jittered" else 0)
    epoch = pl.Series(1_773_478_800_000 + milliseconds)
    columns |= pick({"time_s": milliseconds / 1000}, {"epoch_ms": epoch}, {"Timestamp": pl.from_epoch(epoch, "ms")})
    columns |= {named: [f"u{number}" for number in user[rows]]} if named else {}
    order = pick(np.arange(len(rows)), rng.permutation(len(rows)), milliseconds.argsort(kind="stable"))
    frame = pl.DataFrame(columns).fill_nan(pick(None, np.nan))[order].select(rng.permutation(list(columns)).tolist())

    found = read(frame, f"log.{suffix}")

    appearance = list(dict.fromkeys(user[rows][order])) if named else range(len(lengths))
    expected = np.concatenate([(10 ** (db / 10) * heard)[user == number] for number in appearance])
    np.testing.assert_array_equal(found.values, expected.astype(np.float32))
    assert found.passes.tolist() == lengths[appearance].tolist()


@pytest.mark.parametrize("name", ["UE", "ueId", "User ID", "IMSI", "C-RNTI", "device_name", "trial", "Test run", "lap"])
def test_interleaved_users_are_told_apart(read, drive, name):
    drive.check(read(drive.wide(**{name: drive.user, "t": drive.slot / 10}).sort("t", name)))


@pytest.mark.parametrize("name", ["frame", "Sample No.", "slot_idx", "SFN", "sweep", "Time (ms)", "index", "gpsTime"])
def test_a_time_or_a_counter_is_the_order(read, drive, name):
    drive.check(read(drive.wide(run=drive.user, **{name: drive.slot}).sort("run", -pl.col(name))))


@pytest.mark.parametrize(
    ("beam", "power"),
    [("ssb_index", "SS-RSRP"), ("SSB Idx", "NR SS RSRP (dBm)"), ("tx_index", "rx_power"), ("BeamID", "L1-RSRP")],
)
def test_a_long_table_is_the_wide_one(read, drive, beam, power):
    frame = drive.long(beam, power, ue=drive.user, time=drive.slot)
    found = read(frame.with_columns(sinr_db=-pl.col(power), rsrq=-10, tx_power_dbm=23, best_beam=1))
    drive.check(found)
    assert found.reading["columns"] == {"pass": "ue", "time": "time", "beam": beam, "power": power}
    assert found.reading["ignored_columns"] == ["sinr_db", "rsrq", "tx_power_dbm", "best_beam"]
    json.dumps(found.reading)


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M:%S,%f",
        "%d/%m/%Y %H:%M:%S.%f",
        "%m/%d/%y %I:%M:%S.%f %p",
        "%d %b %Y, %H:%M:%S.%f",
        "%Y.%m.%d_%H.%M.%S.%f",
        "%Y%m%d%H%M%S%f",
        "%Y-%m-%d %H:%M:%S.%f+01:00",
        "%H:%M:%S.%f",
    ],
)
def test_dates_give_the_order_and_their_gaps_the_passes(read, drive, form):
    drive.check(read(shuffled(drive.wide(time=[instant.strftime(form) for instant in instants(drive)]))))


def test_a_date_and_a_time_in_two_columns_and_times_in_two_zones(read, drive):
    times = instants(drive, datetime(2026, 3, 14, 23, 59, 59), timedelta(days=1))
    frame = drive.wide(Date=[f"{time:%d.%m.%Y}" for time in times], Time=[f"{time:%H:%M:%S.%f}" for time in times])
    drive.check(read(shuffled(frame)))
    zoned = [f"{time - timedelta(hours=2.5)}-02:30" if row % 2 else f"{time}Z" for row, time in enumerate(times)]
    drive.check(read(shuffled(drive.wide(logged=zoned))))


def test_day_or_month_first_is_asked_only_if_it_matters(read, drive):
    def written(start, apart):
        return drive.wide(time=[f"{time:%d/%m/%Y %H:%M:%S.%f}" for time in instants(drive, start, apart)])

    drive.check(read(written(datetime(2026, 3, 4), timedelta(days=1))))
    with pytest.raises(InputError, match="day or the month first"):
        read(written(datetime(2026, 3, 4), timedelta(days=30)))


@pytest.mark.parametrize(("gap", "passes"), [(20, None), (21, [30] * 4)])
def test_a_gap_of_over_20_steps_starts_a_pass(read, drive, gap, passes):
    frame = drive.wide(time=1.7e9 + 0.1 * (drive.slot + drive.user * (29 + gap)))
    for found in (read(frame), read(frame.with_columns(ue_id=7))):
        assert (found.passes if passes is None else found.passes.tolist()) == passes
    assert read(frame, columns="pass=none").passes is None


def test_gaps_in_a_named_pass_are_reported(read, drive):
    found = read(drive.wide(run=drive.user // 2, time=drive.slot + 500 * drive.user))
    assert found.passes.tolist() == [60, 60]
    assert "long gaps played across: 2" in found.summary()


def test_a_pass_is_one_user_in_one_run_whatever_its_rnti(read, drive):
    frame = drive.wide(run=drive.user // 2, ue=drive.user % 2, rnti=drive.slot // 10, time=drive.slot)
    drive.check(read(frame))
    drive.check(read(frame.rename({"run": "a", "ue": "b"}), columns="pass=a+b"))


def test_passes_keep_the_order_in_which_they_first_appear(read):
    found = read("pass,time,beam\nz,2,2\na,1,3\nz,1,0\nm,1,4\n")
    assert (found.values.ravel().tolist(), found.passes.tolist()) == ([0, 2, 3, 4], [2, 1, 1])


def test_trace_columns_name_what_the_header_does_not(read, drive):
    wide = drive.wide("m{}x", tag=drive.user, clk=drive.slot).reverse().sort("tag")
    drive.check(read(wide, columns="pass=tag,time=clk,power=m*x"))
    drive.check(read(drive.long("k", "v", tag=drive.user, clk=drive.slot), columns="pass=TAG,time=clk,beam=k,power=v"))
    frame = drive.wide(ue=drive.user, sfn=drive.slot // 8, slot=drive.slot % 8).reverse().sort("ue")
    drive.check(read(frame, columns="time=sfn+slot"))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ("pass=tagg", "no column 'tagg' for the pass; it has ue, time"),
        ("pass=ue,time=ue", "two roles to ue"),
        ("power=beam_0_dbm", "no header that names the beams"),
        ("beam=ue,power=beam_*_dbm", "needs one power column"),
    ],
)
def test_trace_columns_that_do_not_fit_are_refused(read, drive, columns, cause):
    with pytest.raises(InputError, match=cause):
        read(drive.wide(ue=drive.user, time=drive.slot), columns=columns)


def test_only_the_strongest_beams_as_rows_as_pairs_of_columns_or_as_lists(read, drive):
    heard, keys = drive.strongest(3), {"ue": drive.user, "time": drive.slot}
    rows = read(drive.long(**keys).filter(heard.ravel()))
    drive.check(rows, heard)
    assert rows.reading["unheard_share"] == 5 / 8
    ranked = drive.long(**keys).with_columns(rank=(-drive.db).argsort(-1).argsort(-1).ravel())
    drive.check(read(ranked.filter(heard.ravel())), heard)
    few = drive.strongest(1) | (heard & (drive.slot % 9 == 0).reshape(4, 30, 1))
    drive.check(read(drive.long(**keys).filter(few.ravel()), narrow_beams=8), few)
    beams = (-drive.db).argsort(-1)[..., :3]
    powers = np.take_along_axis(drive.db, beams, -1)
    for pattern in ("ssb_{}", "SSB index {}"):
        drive.check(read(drive.wide(pattern, beams, **keys).hstack(drive.wide("rsrp_{}", powers))), heard)
    lists = drive.long(**keys).filter((heard := drive.db > -72).ravel()).group_by(*keys, maintain_order=True).all()
    drive.check(read(lists, "log.parquet"), heard)
    with pytest.raises(InputError, match="differ in length"):
        read(lists.drop("beam"), "log.parquet")


def test_parquet_with_typed_times_and_a_list_of_powers(read, drive):
    times = pl.Series(instants(drive))
    for time in (times.dt.replace_time_zone("Asia/Tokyo"), times - START, times.dt.time()):
        frame = pl.DataFrame({"time": time, "rsrp": drive.db.reshape(-1, 8), "extra": [{"a": 1}] * len(time)})
        drive.check(read(shuffled(frame), "log [1].parquet"))
    drive.check(read(frame.select("time", x=pl.col("rsrp").arr.to_list()), "log.parquet", columns="power=x"))


def test_sweeps_with_a_time_for_each_beam_or_with_no_time(read, drive):
    frame = drive.long(ue=drive.user).with_row_index("n")
    drive.check(read(frame.drop("n")))
    drive.check(read(frame.with_columns(time=pl.col("n") * 0.125).drop("n")))
    drive.check(read(frame.with_columns(time=pl.col("n") // 2).drop("n")))
    drive.check(read(frame.sort(pl.col("n") // 8, "rsrp_dbm").drop("n")))
    heard = drive.strongest(3)
    bursts = frame.with_columns(time=pl.col("n") // 8 * 20 + pl.col("beam") * 0.5).filter(heard.ravel()).drop("n")
    drive.check(read(bursts), heard)
    with pytest.raises(InputError, match=r"one beam of a sweep.*best beam.*power=none"):
        read(bursts.drop("time"))


def test_beams_of_a_long_table_count_from_0_or_1_and_may_have_names(read, drive):
    frame = drive.long(ue=drive.user, time=drive.slot)
    drive.check(read(frame.with_columns(pl.col("beam") + 1)))
    drive.check(read(frame.with_columns(pl.format("SSB{}", "beam"))))
    middle = frame.filter(pl.col("beam").is_between(2, 6))
    with pytest.raises(InputError, match="from 0 or from 1; set trace_first_index"):
        read(middle)
    drive.check(read(middle, trace_first_index=0, narrow_beams=(2, 4)), np.isin(np.arange(8), range(2, 7)))
    with pytest.raises(InputError, match="only 8 beams, with numbers up to 255"):
        read(frame.with_columns(pl.col("beam").replace(7, 255)))


def test_a_best_beam_with_its_power_is_played_as_best_beams(read, drive):
    rng = np.random.default_rng(0)
    for time in (drive.slot, rng.exponential(1, 120).cumsum()):
        frame = pl.DataFrame({"ue": drive.user, "time": time, "beam": drive.best, "rsrp": drive.db.max(-1).ravel()})
        found = read(frame)
        assert (found.kind, found.values.ravel().tolist()) == ("indices", drive.best.tolist())
        assert found.reading["ignored_columns"] == ["rsrp"]


def test_powers_beside_a_best_beam_are_played_and_losses_are_turned(read, drive):
    drive.check(read(drive.wide("ssb_{}_dbm", run=drive.user, best_beam=drive.best)))
    drive.check(read(drive.wide("beam_{}_loss_db", -drive.db, run=drive.user, best_beam=drive.best)))
    drive.check(read(drive.wide("rsrp_{}", run=drive.user).hstack(drive.wide("sinr_{}", -drive.db))))
    found = read(drive.wide(best_beam=drive.best), columns="beam=best_beam")
    assert found.values.ravel().tolist() == drive.best.tolist()


AMBIGUOUS = {
    "unnamed users": (
        lambda d: d.wide(time=d.slot, tag=d.user),
        "line 2 and .*line 32 have the same time.*pass=NAME.*tag",
    ),
    "unnamed users, long": (lambda d: d.long(time=d.slot, tag=d.user), "one beam twice.*pass=NAME.*tag"),
    "unnamed users in turn": (lambda d: d.wide(time=d.slot + d.user / 4, tag=d.user).sort("time"), "pass=tag"),
    "unnamed passes": (lambda d: d.wide(tag=d.user), "pass=tag if tag tells passes apart, or to pass=none"),
    "a clock that restarts": (lambda d: d.wide(time=d.slot + d.user / 4), "starts again within a pass"),
    "unnamed users' best beams": (
        lambda d: d.long(time=d.slot, tag=d.user).filter(d.strongest(1).ravel(), pl.col("tag") < 2),
        "tag has 2 values.*pass=tag",
    ),
    "an unnamed time": (lambda d: shuffled(d.wide(run=d.user, zeit=d.slot)).sort("run"), "time=zeit if so"),
    "minutes": (lambda d: d.wide(time=90000 + np.arange(120) + 40 * (d.user > 1)), "hours, minutes and seconds"),
    "sorted by beam": (lambda d: d.long(ue=d.user).sort("beam"), "nothing shows where a sweep starts"),
    "two beams at any time": (
        lambda d: shuffled(d.long(ue=d.user, t=d.slot).filter(d.strongest(2).ravel())).with_columns(
            pl.col("t") + np.random.default_rng(0).random(240)
        ),
        "nothing shows where a sweep starts",
    ),
    "a coarse clock": (
        lambda d: d.wide(ue=d.user, time=d.slot // 10, frame=d.slot),
        "a finer time.*Unused columns: frame",
    ),
    "a counter that wraps": (lambda d: d.wide(sfn=(np.arange(120) + 1000) % 1024), "line 26.*start again from 0"),
    "midnight": (
        lambda d: d.wide(time=[f"{time:%H:%M:%S.%f}" for time in instants(d, START.replace(hour=23))]),
        "start again from 0",
    ),
    "a sequence number": (lambda d: d.wide(ue=d.user, seq=d.slot), "seq could count the slots"),
    "a time that is none": (lambda d: d.wide(time=["soon"] * 120), "line 2.*'soon' is no time.*time=none"),
    "a blank time": (lambda d: d.wide(time=[*range(119), None]), "line 121.*is no time"),
    "receivers": (lambda d: d.wide("rsrp_rx{}", d.db[..., :2], beam=d.best), "beams, or receivers"),
    "ranks": (lambda d: d.wide("rsrp_{}", -np.sort(-d.db)), "ranks, or beams"),
    "losses": (lambda d: d.wide("beam_{}_db", -d.db, best_beam=d.best), "or losses.*the word loss"),
    "negative losses": (lambda d: d.wide("pathloss_{}_db"), "losses must be positive"),
    "unknown power, long": (lambda d: d.long(power="v", ue=d.user, t=d.slot), "power=NAME"),
    "unknown power, no time": (lambda d: d.long(power="v", ue=d.user), "through the beams in turn"),
    "two powers": (lambda d: d.long(t=np.arange(120), power_dbm=-d.slot), "power=power_dbm or power=rsrp_dbm"),
    "two beams": (lambda d: pl.DataFrame({"beam": d.best, "ssb": d.best}), "beam=beam or beam=ssb"),
    "two cells": (lambda d: d.long(ue=d.user, t=d.slot, PCI=d.slot // 9), r"line 74.*pass=ue\+PCI"),
    "index windows": (lambda d: d.wide("Beam {}", 30 * d.db.argsort()), "powers, or the indices of best beams"),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_what_has_two_readings_is_refused_with_the_setting_that_decides(read, drive, name):
    write, cause = AMBIGUOUS[name]
    with pytest.raises(InputError, match=cause) as refusal:
        read(write(drive))
    assert "beam_env.Recording(powers=x" in str(refusal.value) or "is no time" in cause


@pytest.mark.parametrize(
    ("name", "columns"),
    [
        ("unnamed users", "pass=tag"),
        ("unnamed users, long", "pass=tag"),
        ("unnamed users in turn", "pass=tag"),
        ("unnamed passes", "pass=tag"),
        ("an unnamed time", "time=zeit"),
        ("a coarse clock", "time=frame"),
        ("a coarse clock", "time=none"),
        ("a sequence number", "time=seq"),
        ("unknown power, long", "power=v"),
        ("unknown power, no time", "power=v"),
        ("two cells", "pass=ue"),
    ],
)
def test_the_setting_decides(read, drive, name, columns):
    drive.check(read(AMBIGUOUS[name][0](drive), columns=columns))


def test_a_slot_with_nothing_heard_is_left_out_and_counted(read):
    for text in (
        "pass,time,beam_0,beam_1\na,0,-70,-80\na,1,,N/A\nb,0,-999,\nc,0,,-60\n",
        "pass,time,beam,rsrp\na,0,0,-70\na,0,1,-80\na,1,,\nb,0,0,-999\nb,0,1,\nc,0,1,-60\n",
        "pass,time,beam\na,0,0\na,1,\nb,0,-1\nc,0,1\n",
    ):
        found = read(text)
        assert (found.passes.tolist(), found.reading["slots_left_out"]) == ([1, 1], 2)
        assert "slots left out with nothing heard: 2" in found.summary()


def test_the_summary_is_one_line(read, drive):
    found = read(drive.long(ue=drive.user, time_s=drive.slot).filter(pl.col("beam") != 3), narrow_beams=8)
    assert found.summary() == (
        "log.csv: 120 slots of powers of 8 beams (dB); 4 passes by ue; in the order of time_s; 12.5% unheard"
    )


def test_the_size_limit_holds_for_what_a_file_unpacks_to(read, drive, monkeypatch):
    monkeypatch.setattr(user_arrays, "SIZE_LIMIT_BYTES", 100_000)
    for content, name, settings in (
        (pl.DataFrame({"beam": [0] * 10_000}), "log.parquet", {}),
        (pl.DataFrame({"rsrp": np.zeros((100, 1000))}), "log.parquet", {}),
        ("beam\n" + "0\n" * 10_000, "log.csv", {}),
        (drive.long(ue=drive.user, time=drive.slot), "log.csv", {"narrow_beams": 1024}),
    ):
        with pytest.raises(InputError, match="past the limit"):
            read(content, name, **settings)
