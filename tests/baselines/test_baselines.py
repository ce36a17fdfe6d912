"""The classical schemes against closed forms and published figures."""

import numpy as np
import pytest

from beam_align.experiments import evaluate, make_agent
from beam_align.experiments.runs.loading import load_agent
from beam_env import ACCESS, ALIGN_3GPP, codebook, dataset

CLEAR = {"clusters": 0, "tx_power_dbm": 80}


def score(name, episodes=256, env_id=None, options=None, **env):
    return evaluate(name, env_id, episodes=episodes, **env, **options or {})


@pytest.mark.parametrize(("dbm", "published"), [(10, 0.3), (15, 0.414), (20, 0.496), (25, 0.544)])
def test_power_ratio_matches_ma_et_al(dbm, published):
    assert score("power-ratio", 4096, tx_power_dbm=dbm).mean("gain_converged") == pytest.approx(published, abs=0.03)


@pytest.mark.parametrize("narrow", [16, 48, 64, 128])
def test_power_ratio_places_a_lone_path_in_its_beam(narrow):
    agent = load_agent("power-ratio", None, None, {"narrow_beams": narrow, "beam_spacing": "sine"}, {}).agent
    signal = codebook.patterns(agent.settings, codebook.beam_sines(narrow, "sine"))
    signal /= abs(signal).max(-1, keepdims=True)
    action, _ = agent.act(np.hstack([signal.real, signal.imag, np.ones((narrow, 19))]), agent.initial_state(narrow))
    assert action[:, -1].tolist() == list(range(narrow))


@pytest.mark.parametrize(
    ("name", "probes", "floor"),
    [
        ("oracle", 0, 1),
        ("exhaustive", 64, 0.999),
        ("two-level", 21, 0.95),
        ("matched-filter", 16, 0.97),
        ("posterior-matching", 31, 0.9),
    ],
)
def test_searches_find_a_clear_path_and_pay_for_it(name, probes, floor):
    result = score(name, **CLEAR)
    assert (result.probes == probes).all()
    assert result.mean("gain") >= floor


def test_random_scores_the_mean_gain_of_the_beams():
    # DFT beams share a lone path's power evenly on average: 1 / 64 of it, over that of the best beam.
    best = np.sinc(np.linspace(-0.5, 0.5, 101)) ** 2
    assert score("random", 4096, beam_spacing="sine", **CLEAR).mean("gain") == pytest.approx(
        (1 / 64 / best).mean(), rel=0.1
    )


def test_hold_needs_one_probe_for_a_user_that_stands_still():
    still = CLEAR | {"speed_mps": 0, "acceleration_mps2": 0}
    assert (score("hold", options={"accept_db": 1}, **still).probes[:, 2:] == 1).all()
    metrics = score("hold", 8, ACCESS, {"accept_db": 1}, **still).metrics
    assert [metrics[name] for name in ("access_time_ms", "first_try", "energy_uj")] == pytest.approx([0.2, 1, 2086.52])


@pytest.mark.parametrize(
    ("name", "time_ms", "loss_db"), [("exhaustive", 12.8, 0.01), ("two-level", 4.0, 0.5), ("oracle", 0.2, 0)]
)
def test_access_times(name, time_ms, loss_db):
    metrics = score(name, 8, ACCESS, slots=65).metrics
    assert [metrics["access_time_ms"], metrics["access_time_p95_ms"]] == pytest.approx([time_ms] * 2)
    assert metrics["loss_db"] <= loss_db


def test_hooke_jeeves_climbs_a_smooth_hill(site_file):
    result = score("hooke-jeeves", None, ACCESS, {"starts": 8}, traces=site_file)
    assert result.mean("top1") == 1
    assert result.mean("probes") < 16


def test_on_indices_a_try_succeeds_when_it_matches_and_gains_are_null(tmp_path):
    (tmp_path / "beams.csv").write_text("beam\n" + "0\n" * 45 + "0\n2\n2\n2\n2\n")
    result = score("hold", None, ACCESS, traces=tmp_path / "beams.csv")
    assert result.probes[0].tolist() == [1] * 6 + [4] + [1] * 3
    metrics = result.metrics
    assert [metrics[name] for name in ("gain", "gain_converged", "gain_by_slot", "loss_db", "top1")] == [None] * 4 + [1]


def test_exhaustive_search_loses_nothing_to_the_steps_of_a_report():
    exact, reported = (score("exhaustive", measurement=kind) for kind in ("power", "rsrp"))
    np.testing.assert_array_equal(reported.gain, exact.gain)


def test_one_random_agent_scores_the_same_twice():
    agent = make_agent("random")
    np.testing.assert_array_equal(evaluate(agent, episodes=9).gain, evaluate(agent, episodes=9).gain)


@pytest.fixture
def grid_file(tmp_path):
    """A user that wanders over the rows and the columns of 8 x 8 beams."""
    rng = np.random.default_rng(0)
    turn = np.linspace(0, 40, 400)[:, None, None]
    row, column = 3.5 + 3.4 * np.sin(turn * 1.3), 3.5 + 3.4 * np.cos(turn)
    loss = 6 * np.hypot(np.arange(8)[:, None] - row, np.arange(8) - column) + 0.1 * rng.random((400, 8, 8))
    np.save(tmp_path / "grid.npy", -60 - loss.reshape(400, 64))
    return tmp_path / "grid.npy"


@pytest.mark.parametrize(
    ("name", "env_id"),
    [(name, env_id) for name in ("neighbour-search", "hold") for env_id in (None, ACCESS)] + [("hooke-jeeves", ACCESS)],
)
def test_searches_use_the_true_neighbours_on_a_grid(grid_file, name, env_id):
    result = score(name, None, env_id, traces=grid_file, narrow_beams="8x8", slots=40)
    assert result.mean("gain") > 0.9
    assert result.mean("probes_converged") < (24 if name == "hooke-jeeves" else 10)


def test_two_level_search_on_a_planar_array_looks_inside_the_strongest_wide_beam():
    result = score("two-level", 64, ALIGN_3GPP)
    assert (result.probes == 8 + 8 + 1).all()
    assert result.mean("gain") > 0.75


def test_strongest_serves_the_best_beam_of_set_b():
    keywords = {"scenario": "bm-case1", "tx_power_dbm": 80, "measurement": "power"}
    set_b = [*range(0, 16, 2), *range(33, 48, 2)]
    expected = dataset(ALIGN_3GPP, 100, split="test", **keywords).gains[..., set_b].max(-1)
    np.testing.assert_allclose(score("strongest", 100, ALIGN_3GPP, **keywords).gain, expected, atol=1e-3)


def test_a_coarser_grid_costs_posterior_matching_its_lead():
    coarse, fine = (score("posterior-matching", options={"grid": grid}).mean("gain") for grid in (64, 256))
    assert coarse < fine - 0.03
