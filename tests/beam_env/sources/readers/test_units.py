"""The unit of recorded powers, and the ways to say that a beam was not heard."""

import numpy as np
import pytest

from beam_env.errors import InputError


def table(values, pattern="power_{}"):
    rows = [[pattern.format(beam) for beam in range(len(values[0]))], *values]
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize("code", ["", " ", "NaN", "N/A", "#N/A", "null", "-", "-inf", -999, -32768, 0, 127, 2**31 - 1])
@pytest.mark.parametrize("pattern", ["beam_{}", "beam_{}_dbm"])
def test_an_unheard_beam_has_no_power(read, drive, code, pattern):
    heard = drive.db > -80
    cells = np.where(heard, drive.db.astype(str), str(code))
    found = read(drive.wide(pattern, cells, run=drive.user).write_csv(quote_style="never"))
    drive.check(found, heard)
    assert found.reading["unheard_share"] == pytest.approx(1 - heard.mean())


@pytest.mark.parametrize("code", [np.nan, -999, 0])
def test_arrays_have_unheard_beams_too(read, drive, tmp_path, code):
    heard = (drive.db > -80).reshape(-1, 8)
    np.save(tmp_path / "a.npy", np.where(heard, drive.db.reshape(-1, 8), code))
    np.testing.assert_array_equal(read(tmp_path / "a.npy").values > 0, heard)


@pytest.mark.parametrize(
    ("values", "pattern", "expected"),
    [
        ([[0, -3, -30], [-25, 0, -1]], "power_{}", [[0, -3, -30], [-25, 0, -1]]),  # relative to the best beam
        ([[0, -30], [-25, 0]], "gain_{}_db", [[0, -30], [-25, 0]]),
        ([[12, 0, -4], [-6, 15, 3]], "snr_{}", [[12, 0, -4], [-6, 15, 3]]),
        ([[10, -50], [-50, 10]], "gain_{}_db", [[10, -50], [-50, 10]]),
        ([[0, -70], [-75, 0]], "rsrp_{}", [[-np.inf, -70], [-75, -np.inf]]),
        ([[-200, -70], [-200, -200]], "power_{}", [[-200, -70]]),  # a floor is kept as it is
        ([[-140] * 4, [-70, -140, -140, -140]], "power_{}", [[-70, -140, -140, -140]]),
        ([[0.1, -999], [1, 0.01]], "power_{}", [[-10, -np.inf], [0, -20]]),
        ([[0.1, 999], [1, 0.01]], "power_{}", [[-10, -np.inf], [0, -20]]),
        ([[1000, 10], [100, 10_000]], "power_{}", [[30, 10], [20, 40]]),
        ([[70, 999], [0, 80], [60, 65]], "pathloss_{}_db", [[-70, -np.inf], [-np.inf, -80], [-60, -65]]),
    ],
)
def test_values_that_have_one_reading(read, values, pattern, expected):
    np.testing.assert_allclose(read(table(values, pattern)).values, 10 ** (np.array(expected) / 10), rtol=1e-6)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([[0.1, 0.2], [0.3, -99], [-99, 1]], "line 3, column 2.*-99 is a negative linear power"),
        ([[20, 30], [25, -99]], "in dB or linear"),
        ([[20, 30], [25, -999]], "in dB or linear"),
        ([[20, 30], [25, 255]], "in dB or linear"),
        ([[20, 30], [25, 3000]], "in dB or linear"),
        ([[-70, -80]] * 10 + [[-70, 65.5]], "line 12, column 2.*65.5 stands among powers of at most -70"),
        ([[0, -70], [-75, 0]], "its best beam, or an unheard one"),
        ([["NaN", "NaN"]], "no beam is heard"),
    ],
)
def test_one_odd_value_decides_nothing(read, values, cause):
    with pytest.raises(InputError, match=cause):
        read(table(values))


def test_a_stated_unit_is_not_overruled_and_amplitudes_are_no_powers(read):
    with pytest.raises(InputError, match="says that its powers are db"):
        read(table([[1, 2]], "beam_{}_db"), trace_unit="linear")
    with pytest.raises(InputError, match="square them"):
        read(table([[0.1, 0.2]], "amp_{}"), columns="power=amp_*")
