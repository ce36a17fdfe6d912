"""Delimited text as people save it."""

import numpy as np
import pytest

from beam_env.errors import InputError
from beam_env.sources.readers import tables

DB = -np.array([[70.5, 60.25, 80], [71, 72.5, 55], [50.75, 66, 67], [90, 61, 62.5]])
CLEAN = "pass,beam_0,beam_1,beam_2\n" + "".join(
    f"{name},{a},{b},{c}\n" for name, (a, b, c) in zip("aabb", DB, strict=True)
)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        "# " + CLEAN.replace(",", " "),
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
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
        CLEAN.replace("\n", ",\n", 1),
        CLEAN.replace("\n", "\n,-,-,-\n", 1),
        CLEAN.replace("\nb", "\n  \nb"),
        CLEAN.replace("\n", ",5\u00b0\n").encode("latin-1"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        "SSB,64\nCarrier,28\n" + CLEAN,
        CLEAN.replace("\n", ',"one, ""two""\nthree"\n'),
        CLEAN.replace("\n", ',5" dish\n'),
        "".join('"' + line.replace(",", '","').replace(".", ",") + '"\n' for line in CLEAN.split()),
        CLEAN.replace("b,-50", "pass,beam_0,beam_1,beam_2\nb,-50"),
        "".join(
            f"{cells[3]},{cells[0]},x,{cells[1]},{cells[2]}\n" for cells in (line.split(",") for line in CLEAN.split())
        ),
    ],
)
@pytest.mark.parametrize("chunk", [90, 10_000])
def test_a_csv_as_people_save_it_reads_like_a_clean_one(read, monkeypatch, text, chunk):
    monkeypatch.setattr(tables, "BLOCK_BYTES", chunk)
    found = read(text, "beams.CSV")
    np.testing.assert_allclose(found.values, 10 ** (DB / 10), rtol=1e-6)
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
        ("beam_0,beam_1\n-10,low\n", r"line 2, column 2 \(beam_1\): 'low' is no number"),
        ("beam_0,beam_1\n-10,-20\n-10,inf\n", "line 3, column 2.*not finite"),
        ("beam_0,beam_1,beam_2\n-10,-20,-30\n-10,-2\n", "line 3: 2 cells in a table of 3"),
        ("beam_0,beam_1\ndBm,mW\n-10,5\n", "some powers are in dB"),
        ("beam_0,beam_1,note\n" + "-9,-8,x\n" * 60 + '-9,-8,"open\n-7,-6,x\n', "line 62: a quote is not closed"),
        ("beam_0_db,beam_1_mw\n-10,5\n", "some powers are in dB"),
        ('note,beam_0,beam_1\n"open,-9,-8\n', "line 2"),
        ("beam_0,beam_1\n-10,5,-20,5\n", "4 cells"),
        ("beam_0;beam_1\n-1,234;-0.5\n", "commas and points"),
        ("pass,beam_0,beam_1\n1,-9,-8\n,-7,-6\n", "pass is missing"),
        ("time,beam_0,beam_1\n1,-9,-8\nTotal,-7,-6\n", "summary"),
        ("1,-9,-8\n2,-7,-6\n", "add a header"),
        ("beam\n3\n17\n", "set trace_first_index"),
        ("beam\n0\n64\n", "do not fit 64 beams"),
        ("beam\n0\n#REF!\n", "line 3"),
        ("beam\n0\n1.5\n", "no whole number"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_an_ambiguous_or_broken_csv_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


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
def test_units_and_first_indices(read, text, settings, expected):
    np.testing.assert_allclose(read(text, **settings).values.ravel(), expected, rtol=1e-6)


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
def test_a_table_with_no_header_is_refused_if_a_column_may_be_no_power(read, before, after, column):
    rows = [[*first, *powers, *last] for first, powers, last in zip(before, DB, after, strict=True)]
    with pytest.raises(InputError, match=f"column {column} could be a time.*add a header"):
        read("".join(",".join(map(str, row)) + "\n" for row in rows))


@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_a_table_of_nothing_but_powers_needs_no_header(read, tmp_path, decimals):
    for seed in range(20):
        powers = np.random.default_rng(seed).uniform(-110, -60, (20, 16)).round(decimals)
        powers[:, -1] = -120  # a beam at the receiver's floor
        np.savetxt(path := tmp_path / f"{seed}.csv", powers, "%.6f", ",")
        assert read(path).values.argmax(-1).tolist() == powers.argmax(-1).tolist()


@pytest.mark.parametrize("chunk", [60, 10_000])
def test_a_message_counts_lines_as_an_editor_does(read, monkeypatch, chunk):
    monkeypatch.setattr(tables, "BLOCK_BYTES", chunk)
    with pytest.raises(InputError, match="line 8, column 3"):
        read('Title\n\nnote,beam_0,beam_1\n"one, line",-9,-8\n\n# a comment\nx,-7,-6\nx,-5,?\n')
