"""`bench`: the steps per second of each interface, and their ratio to CartPole-v1 in the same run."""

import itertools
import platform
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import gymnasium
import numba
import numpy as np
from llvmlite.binding import get_host_cpu_name
from tqdm import tqdm

from beam_align.agents.learner import Training
from beam_align.agents.play import play
from beam_align.experiments import evaluate, leaderboard
from beam_align.experiments.registry import agent_names, spec_of
from beam_align.experiments.report.tables import text_table
from beam_align.experiments.runs.loaded_agent import new_agent
from beam_align.experiments.runs.loading import load_agent
from beam_align.experiments.sweeps.runner import PROGRAM
from beam_align.experiments.training import Plan, prepare
from beam_env import ACCESS, ALIGN, ALIGN_3GPP, DESIGN, TASKS, InputError, Recording, Settings, dataset, make_settings
from beam_env.sources.recorded import split_sizes
from beam_env.vector import make_batch
from beam_env.wrappers import EncodedVector

REFERENCE = "CartPole-v1"
REPEATS = 15
# An agent with each feature, and its settings, as `evaluate` takes them.
EVALUATED: dict[str, dict[str, Any]] = {
    "bayes-tracker": {},
    "neural-tracker": {},
    "ekf": {"observe_slots": 5, "predict_slots": 5},
    "position-mlp": {"context": True},
    "design-tracker": {"env_id": DESIGN},
    "rsrp-mlp": {"env_id": ALIGN_3GPP, "scenario": "dense-urban-case1"},
    "rsrp-tracker": {"env_id": ALIGN_3GPP, "scenario": "dense-urban", "beam_pairs": True},
}
Stepper = Callable[[], int]  # does some work, and returns how many steps that was
Case = tuple[str, Callable[[], Stepper]]  # the name of something to time, and the function that sets it up


def _actions(env: Any, rows: int) -> Iterator[np.ndarray]:
    """Endless actions [rows, width]."""
    return itertools.cycle(env.link.task.typical_actions(np.random.default_rng(0), 16, rows))


def single(env_id: str = ALIGN, **settings: Any) -> Stepper:
    """A single environment from `gym.make`."""
    env = gymnasium.make(env_id, **settings)
    if env_id in TASKS:
        actions: list[Any] = [action[0] for action in itertools.islice(_actions(env.unwrapped, 1), 400)]
    else:
        actions = np.random.default_rng(0).integers(2, size=400).tolist()
    env.reset(seed=0)

    def run() -> int:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return len(actions)

    return run


def batched(rows: int, env_id: str = ALIGN, **settings: Any) -> Stepper:
    """`gym.make_vec`, one whole episode at a time, so that resets are timed too. Autoreset steps do not count."""
    envs = gymnasium.make_vec(env_id, rows, **settings)
    actions = _actions(envs, rows)

    def run() -> int:
        envs.reset()
        steps, over = 0, False
        while not over:
            _, _, terminated, _, info = envs.step(next(actions))
            steps, over = steps + int(info["_gain"].sum()), terminated.any()
        return steps

    return run


def _play_episode(envs: Any, actions: Iterator[np.ndarray]) -> int:
    """Step a batch until an episode ends, and return the steps of all rows."""
    steps = 1
    while not envs.step(next(actions))[2].any():
        steps += 1
    return steps * envs.num_envs


def stable_baselines(rows: int, env_id: str = ALIGN) -> Stepper:
    """`BeamVecEnv`, one whole episode at a time."""
    from beam_align.agents.vec_env import BeamVecEnv

    envs = BeamVecEnv(rows, env_id)
    envs.reset()
    return partial(_play_episode, envs, _actions(envs, rows))


def data_set(episodes: int, **keywords: Any) -> Stepper:
    """`beam_env.dataset`."""
    return lambda: int(dataset(episodes=episodes, **keywords).lengths.sum())


def scoring(episodes: int, agent: str = "power-ratio", **keywords: Any) -> Stepper:
    """`evaluate`; by default, of an agent that takes almost no time."""
    return lambda: evaluate(agent, episodes=episodes, **keywords).gain.size


def command(episodes: int, agent: str, **keywords: Any) -> Stepper:
    """`beam-align evaluate` in a new process, with its start-up."""
    flags = [f"--{name if name == 'env_id' else 'env.' + name}={value}" for name, value in keywords.items()]
    words = [*PROGRAM, "evaluate", f"--agent={agent}", *flags]
    slots = scoring(1, agent, **keywords)()

    def run() -> int:
        subprocess.run([*words, f"--episodes={episodes}"], check=True, capture_output=True)
        return episodes * slots

    return run


def ranking(episodes: int) -> Stepper:
    """`leaderboard`, of two such agents and the oracle at two powers."""
    agents, over = ["power-ratio", "matched-filter"], {"tx_power_dbm": [10, 20]}
    return lambda: 10 * episodes * len(leaderboard(agents, over=over, episodes=episodes).rows)


def encoded(rows: int) -> Stepper:
    """`EncodedVector`, one whole episode at a time."""
    envs = EncodedVector(gymnasium.make_vec(ALIGN, rows))
    actions = itertools.repeat(envs.action_space.sample())

    def run() -> int:
        envs.reset()
        return _play_episode(envs, actions)

    return run


def reading(path: Path) -> Stepper:
    """Reading a log and splitting it, in slots. A new time stamp makes each call read it again."""

    def run() -> int:
        path.touch()
        settings = make_settings(traces=path)
        split_sizes(settings)
        return len(settings.source.recording.values)

    return run


def building(episodes: int) -> Stepper:
    """Building a `Recording` from an array of channels, in slots."""
    channels = np.full((episodes, 10, 64), 1e-5, np.complex64)
    return lambda: len(Recording(channels=channels).values)


def one_path(rng: np.random.Generator, settings: Settings) -> np.ndarray:
    """A channel function with a single path, whose angle drifts."""
    sines = rng.uniform(-0.8, 0.8) + 0.01 * np.arange(settings.slots + settings.delay_slots)
    return 1e-5 * np.exp(-1j * np.pi * np.outer(sines, np.arange(settings.num_antennas)))


def _needed_settings(agent: str) -> dict[str, Any]:
    if agent == "two-stage":
        return {"ue_antennas": 4, "ue_beams": 4, "beam_pairs": True}
    return {"context": True} if agent.startswith("position") else {}


def acting(agent: str, rows: int, env_id: str = ALIGN, **env: Any) -> Stepper:
    """`agent.act` alone, on the observations of a real episode. If no shipped weights fit, it is untrained."""
    env |= _needed_settings(agent)
    try:
        loaded = load_agent(agent, None, env_id, env)
    except InputError:
        loaded = new_agent(agent, env_id, env, {})
    observations = [step.obs for step in play(make_batch(loaded.settings, rows), loaded.agent, 0, np.arange(rows))]

    def run() -> int:
        state = loaded.agent.initial_state(rows)
        for obs in observations:
            _, state = loaded.agent.act(obs, state)
        return rows * len(observations)

    return run


def training(agent: str, folder: Path, env_id: str = ALIGN) -> Stepper:
    """`agent.train` with its default recipe, in slots (or, for brnn-lstm, windows) learned from."""
    from beam_align.agents.calibrated.agent import FAST_BATCH

    is_rl = hasattr(spec_of(agent, env_id).recipe, "envs")
    loaded, recipe, _ = prepare(
        Plan(agent, env_id, _needed_settings(agent), options={"steps": 20_480 if is_rl else 16})
    )
    slots_per_sample = 1 if agent in ("brnn-lstm", "rsrp-mlp", "position-mlp") else loaded.settings.slots
    slots_per_step = 1 if is_rl else (recipe.batch_size or FAST_BATCH) * slots_per_sample

    def run() -> int:
        loaded.agent.train(Training(Path(tempfile.mkdtemp(dir=folder)), recipe=recipe))
        return int(recipe.steps * slots_per_step)

    return run


def sionna_channel(rows: int, dense_urban: bool = False) -> Stepper:
    """Slots of Sionna's TR 38.901 urban macrocell for our arrays, with a new user every 10 slots.

    It makes the channel of one link, and neither applies beams nor chooses among sites.
    """
    from sionna.phy.channel import gen_single_sector_topology
    from sionna.phy.channel.tr38901 import PanelArray, UMa

    base, user = PanelArray(4, 8, "single", "V", "38.901", 30e9), PanelArray(1, 1, "single", "V", "omni", 30e9)
    if dense_urban:
        base, user = (
            PanelArray(4, 8, "dual", "cross", "38.901", 30e9),
            PanelArray(1, 4, "dual", "VH", "38.901", 30e9, num_cols=2),
        )
    model = UMa(30e9, "low", user, base, "downlink")

    def run() -> int:
        model.set_topology(*gen_single_sector_topology(rows, 1, "uma", indoor_probability=0.0))
        model(10, 12.5)
        return 10 * rows

    return run


def _write_traces(folder: Path) -> list[Path]:
    """Write a small recording of each kind, and return the files."""
    from scipy.io import savemat

    rng = np.random.default_rng(0)
    powers, parts = rng.random((2_000, 10, 64)), rng.normal(size=(2, 2_000, 10, 64))
    channels, best = 1e-5 * (parts[0] + 1j * parts[1]), powers.argmax(-1)
    np.savez(folder / "rays.npz", channels=channels)
    np.savez(folder / "planar_rays.npz", channels=channels[..., :32].reshape(-1, 10, 4, 8))
    wideband = channels.reshape(-1, 10, 8, 64)
    Recording(channels=wideband, axes="episode slot subcarrier antenna").save(folder / "8_subcarriers.npz")
    variables = {"channel": parts[..., :16], "rsrp_sery_no_noise_m": powers, "max_id_sery_no_noise_m": best + 1}
    savemat(folder / "sweeps.mat", variables)
    np.save(folder / "powers.npy", powers.reshape(-1, 64))
    np.savetxt(folder / "indices.csv", best.ravel(), "%d")
    return sorted(folder.iterdir())


def _log_cases(folder: Path) -> Iterator[Case]:
    """Write CSV logs of two sizes and two layouts, and yield the cases that read them."""
    import pyarrow.csv

    for slots in (500, 50_000):
        levels = np.random.default_rng(0).normal(-80, 8, (slots, 32)).round(1)
        users, times = np.divmod(np.arange(slots), 50)
        wide = {"ue": users, "time_s": times} | {str(beam): levels[:, beam] for beam in range(32)}
        long = {
            "ue": np.tile(users, 32),
            "time_s": np.tile(times, 32),
            "beam": np.repeat(np.arange(32), slots),
            "rsrp_dbm": levels.T.ravel(),
        }
        for layout, columns in (("wide", wide), ("long", long)):
            path = folder / f"{layout}{slots}.csv"
            pyarrow.csv.write_csv(pyarrow.table(columns), path)
            yield f"reading a {layout} CSV of {slots:,} slots", partial(reading, path)


def _cases(full: bool, folder: Path) -> Iterator[Case]:
    yield "single", single
    yield "batch of 1,024", partial(batched, 1_024)
    if not full:
        return
    for rows in (16, 128, 10_240):
        yield f"batch of {rows:,}", partial(batched, rows)
    for rows in (16, 1_024):
        yield f"{ALIGN_3GPP}, batch of {rows:,}", partial(batched, rows, ALIGN_3GPP)
    for most in (2, 16):
        yield f"{DESIGN} with {most} probes, single", partial(single, DESIGN, max_probes=most)
        yield f"{DESIGN} with {most} probes, batch of 256", partial(batched, 256, DESIGN, max_probes=most)
    yield f"{DESIGN} with 2 probes, batch of 1,024", partial(batched, 1_024, DESIGN, max_probes=2)
    yield "channel function, batch of 1,024", partial(batched, 1_024, channel=one_path)
    for name, make in (("Stable-Baselines3", stable_baselines), ("EncodedVector", encoded)):
        yield from ((f"{name}, {rows:,}", partial(make, rows)) for rows in (16, 1_024))
    for name, call in (("dataset", data_set), ("evaluate", scoring), ("leaderboard", ranking), ("Recording", building)):
        yield from ((f"{name} of {count:,} episodes", partial(call, count)) for count in (50, 20_000))
    for agent, keywords in EVALUATED.items():
        for count in (20, 500):
            yield f"{agent} on {count} episodes", partial(scoring, count, agent, **keywords)
        yield f"{agent} on 500 episodes, as a command", partial(command, 500, agent, **keywords)
    yield "dataset of 20,000 episodes, with channels", partial(data_set, 20_000, channels=True)
    yield f"dataset of 5,000 episodes of {ALIGN_3GPP}", partial(data_set, 5_000, env_id=ALIGN_3GPP)
    variants: dict[str, dict[str, Any]] = {
        ACCESS: {"env_id": ACCESS},
        ALIGN_3GPP: {"env_id": ALIGN_3GPP},
        "umi": {"channel": "umi"},
        "bm-case1": {"env_id": ALIGN_3GPP, "scenario": "bm-case1"},
        "dense-urban": {"env_id": ALIGN_3GPP, "scenario": "dense-urban"},
        "dense-urban with beam_pairs": {"env_id": ALIGN_3GPP, "scenario": "dense-urban", "beam_pairs": True},
        "19 sites, 80% indoors": {"env_id": ALIGN_3GPP, "sites": 19, "indoor": 0.8},
        "cost with 4 antennas at the user": {"ue_antennas": 4, "ue_beams": 4},
        "uma with 8x16 antennas": {"env_id": ALIGN_3GPP, "antennas": (8, 16), "narrow_beams": (8, 16)},
        **{f"{name} with element_snr_db": {"channel": name, "element_snr_db": 0} for name in ("cost", "uma")},
        **{f"{name} codebook": {"probe_codebook": name} for name in ("wide", "narrow", "hierarchical")},
        "own codebook of 16": {"probe_codebook": np.exp(2j * np.pi * np.random.default_rng(0).random((64, 16)))},
        **{name: {"measurement": name} for name in ("power", "rsrp")},
        "context": {"context": True},
        "prediction windows": {"observe_slots": 5, "predict_slots": 5},
        "16 antennas": {"antennas": 16, "narrow_beams": 16, "wide_beams": 4},
        "256 antennas": {"antennas": 256, "narrow_beams": 256},
        **{f"slots={slots}": {"slots": slots} for slots in (1, 100, 1_000)},
        **{f"traces of {file.stem.replace('_', ' ')}": {"traces": file} for file in _write_traces(folder)},
    }
    for name, settings in variants.items():
        yield f"{name}, single", partial(single, **settings)
        yield f"{name}, batch of 256", partial(batched, 256, **settings)
    yield f"{ACCESS}, Stable-Baselines3, 256", partial(stable_baselines, 256, ACCESS)
    yield from _log_cases(folder)
    if find_spec("sionna") and find_spec("sionna.phy"):
        yield "Sionna TR 38.901, batch of 256", partial(sionna_channel, 256)
        yield "Sionna TR 38.901 with the arrays of dense-urban, batch of 16", partial(sionna_channel, 16, True)
    yield from _agent_cases(folder, ALIGN)
    yield from _agent_cases(folder, ACCESS, f" in {ACCESS}", slots=12, warmup_slots=2)
    yield from _agent_cases(folder, ALIGN_3GPP, f" in {ALIGN_3GPP}")
    yield from _agent_cases(folder, DESIGN, f" in {DESIGN}")


def _agent_cases(folder: Path, env_id: str, suffix: str = "", **env: Any) -> Iterator[Case]:
    """Acting and training. A suffix marks another id than the default, where only agents that are ready are timed."""
    for agent in agent_names(env_id):
        spec = spec_of(agent, env_id)
        if spec.privileged or agent == "site-tracker" or (suffix and not _plays_without_training(agent, env_id)):
            continue
        for rows in (1, 256):
            yield f"{agent}{suffix} acts on {rows}", partial(acting, agent, rows, env_id, **env)
        if hasattr(spec.recipe, "steps"):
            yield f"{agent}{suffix} trains", partial(training, agent, folder, env_id)


def _plays_without_training(agent: str, env_id: str) -> bool:
    try:
        return bool(load_agent(agent, None, env_id))
    except InputError:
        return False


def _rate(run: Stepper, seconds: float) -> float:
    """Steps a second over one stretch of time."""
    steps, start = 0, time.perf_counter()
    while not steps or time.perf_counter() - start < seconds:
        steps += run()
    return steps / (time.perf_counter() - start)


def compare(run: Stepper, reference: Stepper, seconds: float) -> tuple[float, float]:
    """Steps a second, and their ratio to the reference's: medians, after one call that compiles and warms up.

    The two take turns, so that a machine whose speed drifts slows both alike.
    """
    run()
    rates: list[float] = []
    ratios: list[float] = []
    end = time.perf_counter() + 2 * seconds
    while not rates or time.perf_counter() < end:
        rates.append(_rate(run, seconds / REPEATS))
        ratios.append(rates[-1] / _rate(reference, seconds / REPEATS))
    return float(np.median(rates)), float(np.median(ratios))


def bench(seconds: float = 1.0, full: bool = False) -> tuple[dict[str, Any], str]:
    """Time the cases. Returns the speeds, as data and as text."""
    cartpole = single(REFERENCE)
    rates = {REFERENCE: (_rate(cartpole, seconds), 1.0)}
    with tempfile.TemporaryDirectory() as folder:
        for name, set_up in tqdm(list(_cases(full, Path(folder))), "bench", leave=False, disable=None):
            rates[name] = compare(set_up(), cartpole, seconds)
    rows = [{"case": name, "steps_per_s": rate, "ratio": ratio} for name, (rate, ratio) in rates.items()]
    threads = numba.config.NUMBA_NUM_THREADS
    lines = [[name, f"{rate:,.0f}", f"{1e6 / rate:,.2f}", f"{ratio:.3g}"] for name, (rate, ratio) in rates.items()]
    text = text_table([["case", "steps a second", "us a step", "ratio to CartPole"], *lines])
    data = {"threads": threads, "machine": platform.machine(), "processor": get_host_cpu_name(), "rows": rows}
    return data, f"{text}\n\n{threads} threads on {data['processor']}; resets included"
