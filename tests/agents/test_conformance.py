"""What every built-in agent must do."""

import pickle

import gymnasium as gym
import numpy as np
import pytest

from beam_align.agents.play import play
from beam_align.experiments import agent_names, evaluate, make_agent, train
from beam_align.experiments.registry import spec_of
from beam_align.experiments.runs.loaded_agent import new_agent
from beam_align.experiments.runs.loading import load_agent
from beam_align.experiments.scoring.evaluation import score
from beam_env import ACCESS, ALIGN, ALIGN_3GPP
from beam_env.vector import make_batch

ON_3GPP = (
    "exhaustive",
    "two-level",
    "hold",
    "ucb",
    "thompson",
    "strongest",
    "rsrp-interpolation",
    "rsrp-mlp",
    "rsrp-tracker",
)
UNTRAINED_ON_3GPP = ("ca-lstm-enhanced-mpc", "brnn-lstm", "ppo", "learned-probes")
EVERY = [
    (name, env_id)
    for env_id in (ALIGN, ACCESS)
    for name in agent_names(env_id)
    if name not in ("oracle", "site-tracker")
] + [(name, ALIGN_3GPP) for name in ON_3GPP + UNTRAINED_ON_3GPP]
SHORT = {ALIGN: {"slots": 4}, ALIGN_3GPP: {"slots": 4}, ACCESS: {"slots": 4, "warmup_slots": 1}}


def is_ready(name, env_id):
    elsewhere = name in UNTRAINED_ON_3GPP if env_id == ALIGN_3GPP else name in ON_3GPP[-2:]
    return spec_of(name, env_id).plays_at_once and not elsewhere


def short(name, env_id):
    if name == "two-stage":
        return SHORT[env_id] | {"ue_antennas": 2, "ue_beams": 2, "beam_pairs": True}
    return SHORT[env_id] | ({"context": True} if name.startswith("position") else {})


def load(name, env_id, **env):
    if is_ready(name, env_id):
        return load_agent(name, None, env_id, short(name, env_id) | env)
    return new_agent(name, env_id, short(name, env_id) | env, {})


@pytest.mark.parametrize(("name", "env_id"), EVERY)
def test_an_agent_acts_in_the_space_and_single_rows_can_start_again(name, env_id):
    agent = load(name, env_id).agent
    assert set(agent.probing) <= {"probe_codebook", "rounds", "first_probes"}
    envs = gym.make_vec(env_id, 2, **short(name, env_id), **agent.probing)
    obs, _ = envs.reset(seed=[1, 2])
    state, actions = agent.initial_state(2), []
    fresh = state.copy()
    for step in range(6):
        if step == 3:
            obs, _ = envs.reset(seed=[1, None], options={"reset_mask": np.array([True, False])})
            state[0] = fresh[0]
        before = state.copy()
        action, after = agent.act(obs, state)
        assert action in envs.action_space
        assert state.tobytes() == before.tobytes()
        obs, state = envs.step(action)[0], after
        actions.append(action[0])
    np.testing.assert_array_equal(actions[:3], actions[3:])


@pytest.mark.parametrize(
    ("name", "env_id"),
    [(n, e) for n, e in EVERY if is_ready(n, e)],
)
def test_the_batch_size_changes_no_result(name, env_id):
    whole, parts = (score(load(name, env_id), 7, batch_size=size) for size in (7, 3))
    np.testing.assert_array_equal(whole.gain, parts.gain)
    np.testing.assert_array_equal(whole.probes, parts.probes)


@pytest.mark.parametrize("name", [name for name, env_id in EVERY if env_id == ALIGN])
def test_in_a_prediction_window_nothing_is_charged_and_an_agent_that_cannot_predict_holds_its_beam(name):
    loaded = load(name, ALIGN, slots=7, observe_slots=2, predict_slots=3)
    envs = make_batch(loaded.settings, 5)
    steps = [(step.probes, envs.link.task.served().copy()) for step in play(envs, loaded.agent, 0, np.arange(5))]
    probes, served = np.transpose(steps[loaded.settings.rounds - 1 :: loaded.settings.rounds], (1, 2, 0))
    assert not probes[:, 2:5].any()
    plain = score(load(name, ALIGN, slots=7), 5, split="train").probes
    assert probes[:, 5].any() == plain[:, 5].any()
    if not loaded.agent.predicts_ahead:
        assert (served[:, 2:5] == served[:, 1:2]).all()


@pytest.mark.parametrize(("name", "env_id"), [(n, e) for n, e in EVERY if is_ready(n, e) and "position" not in n])
def test_the_context_changes_nothing_for_an_agent_that_was_not_trained_with_it(name, env_id):
    plain = score(load(name, env_id), 3)
    loaded = load(name, env_id, context=True)
    np.testing.assert_array_equal(score(loaded, 3).gain, plain.gain)
    envs = make_batch(loaded.settings.replace(split="test"), 3)  # as in the user's own loop
    loaded.agent.rewind()
    total = sum(step.gain for step in play(envs, loaded.agent, 0, np.arange(3)))
    np.testing.assert_allclose(total, plain.gain.sum(1), rtol=1e-5)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("name", "env_id"), EVERY)
def test_odd_settings_give_finite_metrics(name, env_id):
    for env in (
        {"tx_power_dbm": 100, "speed_mps": 0} | ({} if env_id == ALIGN_3GPP else {"radius_m": 0, "clusters": 0}),
        {"tx_power_dbm": -100, "measurement": "rsrp", "blockage": 0.5, "speed_mps": 500},
        {"slots": 1} | ({"warmup_slots": 0} if env_id == ACCESS else {}),
    ):
        metrics = score(load(name, env_id, **env), 2).metrics
        assert np.isfinite(np.hstack([value for value in metrics.values() if value is not None])).all()


@pytest.mark.parametrize(
    ("name", "env_id"),
    [
        (name, env_id)
        for name, env_id in EVERY
        if env_id != ALIGN_3GPP
        and name not in ("random", "two-stage")
        and (not spec_of(name, env_id).has_weights or name in ("neural-tracker", "rsrp-interpolation"))
    ],
)
@pytest.mark.parametrize("array", [(24, 32, 4, "sine"), (48, 48, 16, "angle")])
def test_on_other_arrays_an_agent_finds_a_clear_path(name, env_id, array):
    env = dict(zip(("antennas", "narrow_beams", "wide_beams", "beam_spacing"), array, strict=True))
    clear = SHORT[env_id] | env | {"clusters": 0, "tx_power_dbm": 50, "speed_mps": 2}
    coarse = {"strongest": 0.3, "rsrp-interpolation": 0.3, "hooke-jeeves": 0.3, "power-ratio": 0.6}
    coarse |= {"ucb": 0.6, "thompson": 0.6}  # in slot 1 they know only the best wide beam
    floor = coarse.get(name, 0.75)
    assert evaluate(name, env_id, episodes=48, **clear).mean("gain") > floor  # a random beam has about 0.05


@pytest.mark.parametrize(
    ("name", "keywords", "metric", "floor"),
    [
        ("ca-lstm", {}, "gain_converged", 0.77),
        ("ca-lstm-enhanced-onc", {}, "gain_converged", 0.73),
        ("ppo", {}, "reward", 0.6),
        ("ppo-budget", {}, "reward", 0.68),
        ("bayes-tracker", {"budget": 4}, "gain_converged", 0.9),
        ("bayes-wide", {"budget": 6}, "gain_converged", 0.75),
        ("neural-tracker", {}, "reward", 0.9),
        ("learned-probes", {}, "gain_converged", 0.965),
        ("learned-probes", {"phase_bits": 2}, "gain_converged", 0.96),
        ("rsrp-mlp", {"env_id": ALIGN_3GPP, "scenario": "bm-case1", "episodes": 4096}, "top1", 0.71),
        ("rsrp-mlp", {"env_id": ALIGN_3GPP, "scenario": "bm-case1-8", "episodes": 4096}, "top1", 0.57),
        ("rsrp-tracker", {"env_id": ALIGN_3GPP, "budget": 4}, "gain_converged", 0.91),
        ("bayes-tracker", {"observe_slots": 5, "predict_slots": 5}, "gain_predicted", 0.68),
        ("neural-tracker", {"observe_slots": 5, "predict_slots": 5}, "gain_predicted", 0.64),
        ("ekf", {"observe_slots": 5, "predict_slots": 5}, "gain_predicted", 0.55),
        ("position-mlp", {"context": True}, "gain", 0.6),
        ("neural-tracker", {"budget": 3}, "gain_converged", 0.88),
    ],
)
def test_the_leading_agents_reach_their_floors(name, keywords, metric, floor):
    assert evaluate(name, **{"episodes": 1024} | keywords).mean(metric) >= floor


@pytest.mark.parametrize("name", ["bayes-tracker", "bayes-wide", "neural-tracker"])
def test_a_tracker_finds_a_lost_user_again(name):
    agent = make_agent(name, slots=30)
    envs = gym.make_vec(ALIGN, 128, slots=30, **agent.probing)
    obs, _ = envs.reset(seed=0)
    for array in (envs.link.episodes.response, envs.link.episodes.gains):
        array[:, 8:] = np.roll(array[:, 8:], 1, 0)  # from slot 9 on, each row has another row's user
    state, gains = agent.initial_state(128), []
    for _ in range(30):
        action, state = agent.act(obs, state)
        obs, *_, info = envs.step(action)
        gains.append(info["gain"].mean())
    assert gains[8] < 0.5 * gains[7]
    assert np.mean(gains[20:]) > 0.8 * np.mean(gains[4:8])


@pytest.mark.parametrize("name", ["bayes-tracker", "bayes-wide", "neural-tracker"])
def test_a_tracker_probes_less_when_probes_cost_more(name):
    cheap, dear = (
        score(load_agent(name, None, None, {"probe_cost": cost}, {}), 64).mean("probes") for cost in (0.002, 0.03)
    )
    assert cheap > dear + 1


def test_unknown_names_and_options_get_the_nearest():
    with pytest.raises(ValueError, match="did you mean ca-lstm"):
        make_agent("ca_lstm")
    with pytest.raises(ValueError, match="top_k does not apply to power-ratio"):
        make_agent("power-ratio", top_k=3)
    with pytest.raises(ValueError, match="needs probe_codebook='wide'"):
        make_agent("power-ratio", probe_codebook="narrow")
    with pytest.raises(ValueError, match="beam-align train --agent cnn"):
        make_agent("cnn")
    with pytest.raises(ValueError, match="trained for narrow_beams=64, not 128"):
        make_agent("ca-lstm", narrow_beams=128)
    with pytest.raises(ValueError, match="16 probes in a slot, where the budget allows 4"):
        make_agent("ca-lstm", budget=4)


@pytest.mark.parametrize(("name", "env_id"), EVERY)
def test_a_built_in_class_is_made_like_a_users_and_can_be_pickled(name, env_id):
    spec, named = spec_of(name, env_id), new_agent(name, env_id, short(name, env_id), {})
    direct = pickle.loads(pickle.dumps(spec.cls(named.chosen, **spec.defaults)))
    assert (type(direct), direct.settings, direct.options) == (type(named.agent), named.settings, named.agent.options)


@pytest.mark.parametrize("name", [name for name in agent_names() if name.endswith(("-onc", "-mpc"))])
def test_the_name_of_an_adaptive_agent_says_what_its_class_does(name):
    cls = spec_of(name).cls
    assert (cls.attention, cls.auxiliary, cls.uses_mpc) == ("ca-" in name, "enhanced" in name, "mpc" in name)


class Table:
    """A user's learner with all that the built-in ones declare."""

    stores_float16 = True

    def __init__(self, settings, user_probing, size=3):
        self.settings, self.user_probing, self.table = settings, user_probing, np.full(size, 0.1)

    def initial_state(self, batch):
        return None

    def act(self, obs, state):
        return np.zeros((len(obs), self.settings.probe_beams + 1), int), state

    def train(self, run):
        pass

    def weights(self):
        return {"table": self.table}

    def load(self, weights):
        self.table = weights["table"]

    def tied_to(self):
        return {"size": len(self.table), "slots": self.settings.slots}


def test_a_users_class_may_do_what_the_built_in_ones_do():
    train(Table, out="run", episodes=2)
    agent = make_agent(Table, checkpoint="run", narrow_beams=128, probe_codebook="wide")
    assert (agent.table.dtype, agent.user_probing) == (np.float16, {"probe_codebook": "wide"})
    assert spec_of(Table).defaults == {"size": 3}
    with pytest.raises(ValueError, match="trained for slots=10, not 5"):
        make_agent(Table, checkpoint="run", slots=5)
