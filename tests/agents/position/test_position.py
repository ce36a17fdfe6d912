"""Agents that use the side information, and how weights and context go together."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

from beam_align.agents.learner import Training
from beam_align.agents.training.episodes import TrainingEpisodes
from beam_align.experiments import evaluate, leaderboard, make_agent, train
from beam_env import ALIGN, ALIGN_3GPP, InputError, Recording, dataset, make_settings
from beam_env.observation import align_action, read_align

QUICK = {"position-knn": {"neighbours": 3}, "position-mlp": {"steps": 500, "hidden": (64, 64), "lr": 0.01}}


def street(passes=range(30), offset=0.0):
    """Passes along 16 m of street. The best of 16 beams is the number of whole metres."""
    places = [np.sort(np.random.default_rng(name).uniform(0, 16, 12)) for name in passes]
    powers = np.exp(-((np.arange(16) + 0.5 - np.array(places)[..., None]) ** 2))
    return np.array(places) + offset, powers + 1e-3


def street_recording(offset=0.0):
    places, powers = street(offset=offset)
    return Recording(powers=powers, unit="linear", context=np.stack([places, 0 * places + 7], -1))


def write_drive(path, passes):
    """The same street as a log, going north."""
    places, powers = street(passes)
    columns = np.repeat(passes, 12), 48 + places.ravel() / 111_195, np.full(places.size, 11), powers.reshape(-1, 16)
    header = ",".join(["pass", "lat", "lon", *(f"beam_{beam}_mw" for beam in range(16))])
    np.savetxt(path, np.column_stack(columns), "%.10g", ",", header=header, comments="")
    return path


@pytest.mark.parametrize("name", QUICK)
def test_a_position_agent_learns_a_street_far_from_the_origin_and_measures_nothing(name):
    result = train(name, "run", traces=street_recording(offset=9e5), context=True, **QUICK[name])
    assert result.mean("top1") > 0.8
    assert result.mean("probes") == 0


def test_the_nearest_neighbour_is_that_of_a_plain_search():
    recording = street_recording()
    result = train("position-knn", "run", traces=recording, context=True, neighbours=1)
    known, asked = (dataset(traces=recording, context=True, split=split) for split in ("train", "test"))
    nearest = np.abs(asked.obs[..., -2, None] - known.obs[..., -2].ravel()).argmin(-1)
    served = known.gains.reshape(-1, 16)[nearest].argmax(-1)
    np.testing.assert_array_equal(result.gain, np.take_along_axis(asked.gains, served[..., None], -1)[..., 0])


@pytest.mark.parametrize("k", [1, 3])
def test_top_k_measures_the_likeliest_beams_in_the_same_slot_and_serves_the_strongest(k):
    keywords = {"context": True, "episodes": 64, "tx_power_dbm": 90}
    blind, measuring = evaluate("position-mlp", **keywords), evaluate("position-mlp", top_k=k, **keywords)
    assert (measuring.probes == k + 1).all()
    np.testing.assert_array_equal(measuring.gain >= 1, blind.rank < k)


def test_the_position_agents_serve_in_prediction_windows_too():
    keywords = {"context": True, "episodes": 16}
    windowed = evaluate("position-mlp", top_k=2, observe_slots=1, predict_slots=4, **keywords)
    np.testing.assert_array_equal(windowed.gain[:, 1:5], evaluate("position-mlp", **keywords).gain[:, 1:5])
    assert windowed.probes[0].tolist() == [3, 0, 0, 0, 0] * 2


def test_a_checkpoint_keeps_the_origin_of_its_positions():
    train("position-knn", "run", traces=write_drive("monday.csv", range(30)), context=True, neighbours=3)
    other = {"traces": write_drive("tuesday.csv", range(100, 130)), "context": True}
    with Path("tuesday.csv").open("a") as file:  # a long stop at the street's end moves this file's own origin
        file.write("".join(f"999,48.00024,11,{'0.1,' * 15}{1 + row / 1e3}\n" for row in range(400)))
    assert (
        dataset(**other).settings.context_origin != dataset(traces="monday.csv", context=True).settings.context_origin
    )
    result = evaluate(checkpoint="run", traces="tuesday.csv")
    assert result.mean("top1") > 0.8
    agent = make_agent(checkpoint="run")
    for entry in ("run", agent):
        assert leaderboard([entry], **other).rows[1]["top1"] == result.mean("top1")
    assert train("position-knn", "more", init_from="run", **other).facts["settings"]["context_origin"] == list(
        agent.probing["context_origin"]
    )
    assert (
        gym.make(ALIGN, **other, **agent.probing).unwrapped.settings.context_origin == agent.probing["context_origin"]
    )
    with pytest.raises(InputError, match="trained for context_origin"):
        evaluate(checkpoint="run", context_origin=(48.1, 11))


def test_results_with_other_side_information_are_not_ranked_together():
    stored = train("position-knn", "run", traces=street_recording(), context=True)
    with pytest.raises(InputError, match="side information differs"):
        leaderboard([stored], traces=street_recording(offset=1), context=True)


@pytest.mark.parametrize(("name", "options"), [("rsrp-mlp", {"hidden": (64,)}), ("rsrp-tracker", {"width": 32})])
def test_the_rsrp_agents_read_the_context_when_it_is_on(name, options):
    """The one probe says nothing, and the user jumps, so that only the context can help."""
    rng = np.random.default_rng(0)
    best = rng.integers(1, 8, (60, 6))
    powers = 0.05 + np.eye(8)[best] + 0.01 * rng.random((60, 6, 8))
    traces = Recording(powers=powers, unit="linear", context=100.0 * best[..., None])
    keywords = {"traces": traces, "fixed_probes": True, "first_probes": [0], "steps": 150, "batch_size": 32, "lr": 0.02}
    assert train(name, "with", context=True, **keywords, **options).mean("top1") > 0.7
    assert train(name, "without", **keywords | {"steps": 10}, **options).mean("top1") < 0.35
    with pytest.raises(InputError, match="needs context=True"):
        evaluate(checkpoint="with", traces=traces, context=False)
    ignoring = evaluate(checkpoint="without", traces=traces, context=True)
    np.testing.assert_array_equal(ignoring.gain, evaluate(checkpoint="without", traces=traces).gain)
    assert ignoring.not_trained_for == ["context"]


def test_fine_tuning_adds_the_context_to_weights_that_lack_it():
    keywords = {"env_id": ALIGN_3GPP, "scenario": "bm-case1", "episodes": 256}
    tuned = train("rsrp-mlp", "run", init_from="shipped", steps=1, lr=1e-9, context=True, **keywords)
    assert tuned.mean("top1") == pytest.approx(evaluate("rsrp-mlp", **keywords).mean("top1"), abs=0.01)
    assert tuned.mean("parameters") > evaluate("rsrp-mlp", **keywords).mean("parameters")


class Linear:
    """A user's learner, whose weights have the size of the observation."""

    def __init__(self, settings):
        self.settings, self.matrix = settings, np.zeros((51 + settings.context_size, 64))

    def initial_state(self, batch):
        return None

    def act(self, obs, state):
        assert read_align(obs, self.settings).context.shape[1] == self.settings.context_size
        return align_action(np.ones(16, bool), (obs @ self.matrix).argmax(-1)), state

    def train(self, run):
        self.matrix += np.random.default_rng(0).normal(size=self.matrix.shape)

    def weights(self):
        return {"matrix": self.matrix}

    def load(self, weights):
        self.matrix[:] = weights["matrix"]


def test_a_users_weights_see_the_context_only_if_they_were_trained_with_it():
    instance = Linear(make_settings())
    without = train(Linear, "without", episodes=8)
    train(instance, "instance", episodes=8)
    with_it = train(Linear, "with", episodes=8, context=True)
    board = leaderboard({"a": "without", "b": instance, "c": "with"}, context=True, episodes=8)
    gains = {row["label"]: row["gain"] for row in board.rows}
    assert gains == {"oracle": 1, "a": without.mean("gain"), "b": without.mean("gain"), "c": with_it.mean("gain")}
    with pytest.raises(InputError, match="needs context=True"):
        leaderboard(["with"], episodes=8)
    assert evaluate(checkpoint="with", episodes=8, position_noise_m=5).not_trained_for == ["position_noise_m"]


def test_fine_tuning_on_a_distant_site_learns_that_site():
    train("position-mlp", "here", traces=street_recording(), context=True, **QUICK["position-mlp"])
    there = street_recording(offset=5_000)
    tuned = train("position-mlp", "there", traces=there, context=True, init_from="here", **QUICK["position-mlp"])
    assert tuned.mean("top1") > 0.8


def test_weights_are_marked_on_other_side_information_of_the_same_powers():
    own = train("position-knn", "run", traces=street_recording(), context=True)
    assert own.not_trained_for == []
    assert evaluate(checkpoint="run", traces=street_recording(offset=3)).not_trained_for == ["context"]


def test_a_pass_whose_context_is_a_velocity_is_never_trained_on_backwards():
    velocity = np.resize([-2, 2], 40)
    best = 12 + np.arange(40)[:, None] // 5 + velocity[:, None] * np.arange(4)
    powers = np.exp(-((np.arange(32) - best[..., None]) ** 2)) + np.random.default_rng(0).uniform(0, 0.01, (40, 4, 32))
    recording = Recording(powers=powers, unit="linear", context=np.tile(velocity[:, None, None], (1, 4, 1)))
    episodes = TrainingEpisodes(make_settings(traces=recording, context=True), Training(Path()), 64)
    episodes.start(episodes.numbers(0), np.random.default_rng(0), 4)
    played = episodes.envs.link.episodes
    np.testing.assert_array_equal(np.diff(played.gains.argmax(-1)), played.context[:, 1:, 0])
