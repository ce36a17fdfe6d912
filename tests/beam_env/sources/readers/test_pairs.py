"""Files of beam pairs."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy.io import savemat

from beam_env import InputError, dataset, make_settings

POWERS = np.random.default_rng(0).uniform(-110, -60, (30, 16, 4)).round(1)
SLOT, TX, RX = (index.ravel() for index in np.indices(POWERS.shape))
LONG = pl.DataFrame({"t": SLOT, "tx_beam": TX, "rx_beam": RX, "rsrp": POWERS.ravel()})
BY_RECEIVER = LONG.sort("t", "rx_beam", "tx_beam")
ROW_FOR_EACH_RECEIVER = pl.DataFrame(
    {"t": np.arange(120) // 4, "ue_beam": np.arange(120) % 4}
    | {f"ssb_{tx}_dbm": POWERS[:, tx].ravel() for tx in range(16)}
)


def wide(pattern, first=0):
    return pl.DataFrame(
        {pattern.format(tx=tx + first, rx=rx + first): POWERS[:, tx, rx] for rx, tx in np.ndindex(4, 16)}
    )


def assert_pairs(recording, powers=POWERS):
    assert recording.fixed == {"narrow_beams": 16, "ue_beams": 4}
    np.testing.assert_allclose(recording.values, np.nan_to_num(10 ** (powers.reshape(30, 64) / 10)), rtol=1e-6)


@pytest.mark.parametrize(
    "table",
    [
        LONG,
        LONG.drop("t"),
        BY_RECEIVER,
        BY_RECEIVER.drop("t"),
        LONG.sample(fraction=1, shuffle=True, seed=0),
        LONG.with_columns(pl.col("tx_beam") + 1, pl.col("rx_beam") + 1),
        LONG.with_columns(t=pl.col("t") + pl.int_range(len(LONG)) % 64 * 1e-3),
        LONG.rename({"tx_beam": "SSB Index", "rx_beam": "UE Beam ID"}),
        ROW_FOR_EACH_RECEIVER,
        ROW_FOR_EACH_RECEIVER.drop("t"),
        wide("tx{tx}_rx{rx}_dbm"),
        wide("L1-RSRP Rx {rx} Tx {tx} (dBm)", first=1),
    ],
)
def test_every_layout_gives_the_same_pairs(read, table):
    assert_pairs(read(table))


def test_a_column_of_any_name_can_be_named_and_pairs_may_be_missing(read):
    table = LONG.rename({"rx_beam": "panel"}).filter(pl.col("rsrp") > -100)
    assert_pairs(read(table, columns="ue_beam=panel"), np.where(POWERS > -100, POWERS, np.nan))


def test_one_receive_beam_or_the_best_one_for_each_beam_is_no_pair(read):
    assert read(LONG.filter(pl.col("rx_beam") == 2)).fixed == {"narrow_beams": 16}
    best = LONG.filter(pl.col("rsrp") == pl.col("rsrp").max().over("t", "tx_beam")).unique(
        ["t", "tx_beam"], maintain_order=True
    )
    np.testing.assert_allclose(read(best).values, 10 ** (POWERS.max(-1) / 10), rtol=1e-6)
    assert read(wide("tx{tx}_rx{rx}_dbm"), columns="power=tx*_rx1_dbm").fixed == {"narrow_beams": 16}


def test_best_pairs_are_played_as_pairs_or_as_beams():
    tx, rx = np.divmod(POWERS.reshape(30, -1).argmax(-1), 4)
    pl.DataFrame({"pass": np.arange(30) // 10, "best_beam": tx, "rx": rx, "split": "train"}).write_csv("best.csv")
    keywords = {"traces": "best.csv", "trace_columns": "ue_beam=rx", "narrow_beams": 16, "trace_first_index": 0}
    assert sorted(dataset(**keywords).gains.argmax(-1).ravel()) == sorted(tx)
    assert sorted(dataset(**keywords, beam_pairs=True).gains.argmax(-1).ravel()) == sorted(4 * tx + rx)


@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0), (1, 2, 0)])
def test_the_axes_of_a_cube_follow_from_the_settings(read, axes):
    savemat("cube.mat", {"rsrp": POWERS.transpose(axes)})
    assert_pairs(read(Path("cube.mat"), narrow_beams=16, ue_beams=4))
    for keywords in ({}, {"ue_beams": 4}, {"narrow_beams": 16, "ue_beams": 8}):
        with pytest.raises(InputError, match="set narrow_beams and ue_beams"):
            read(Path("cube.mat"), **keywords)


def test_what_is_ambiguous_or_incomplete_is_refused(read):
    savemat("square.mat", {"rsrp": POWERS[:, :4]})
    with pytest.raises(InputError, match="which axis is which"):
        read(Path("square.mat"), narrow_beams=4, ue_beams=4)
    with pytest.raises(InputError, match="every beam pair once"):
        read(wide("tx{tx}_rx{rx}_dbm").drop("tx3_rx1_dbm"))
    with pytest.raises(InputError, match="the user's beam is missing"):
        read(LONG.with_columns(pl.col("rx_beam").replace(2, None)), columns="ue_beam=rx_beam")
    LONG.write_csv("pairs.csv")
    for env_id in ("BeamAccess-v0", "BeamDesign-v0"):
        with pytest.raises(InputError, match="holds both ends"):
            make_settings(env_id, traces="pairs.csv")


def test_several_receivers_are_never_merged_into_one_user(read):
    users = LONG.rename({"tx_beam": "beam", "rx_beam": "rx_id"})
    tables = (
        users,
        users.drop("t"),
        users.sort("rx_id", "t", "beam"),
        ROW_FOR_EACH_RECEIVER.rename({"ue_beam": "rx_id"}),
    )
    for table in (*tables, wide("ue{rx}_beam{tx}_rsrp"), wide("bs{tx}_ue{rx}_rsrp")):
        with pytest.raises(InputError, match="trace_columns"):
            read(table)
    assert read(users, columns="pass=rx_id").passes.tolist() == [30] * 4


def test_one_receive_beam_in_each_burst_is_pairs_on_request_and_is_otherwise_noted(read):
    bursts = BY_RECEIVER.with_columns(t=4 * pl.col("t") + pl.col("rx_beam"))
    assert_pairs(read(bursts, ue_beams=4))
    assert "rx_beam is ignored" in read(bursts).summary()
    with pytest.raises(InputError, match="ue_beam=NAME"):
        make_settings(traces=read(bursts), beam_pairs=True)


def test_a_panel_and_its_beam_name_the_users_beam_together(read):
    table = LONG.with_columns(panel=pl.col("rx_beam") // 2, rx_beam=pl.col("rx_beam") % 2)
    assert_pairs(read(table, columns="ue_beam=panel+rx_beam"))
