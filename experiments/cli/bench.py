"""`bench`: real steps a second through each interface, as a ratio to CartPole-v1 in the same run."""

import itertools
import platform
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numba
import numpy as np
from tqdm import tqdm

from beam_align.experiments.report.tables import text_table
from beam_env import ACCESS, ALIGN, ALIGN_3GPP, TASKS, InputError, dataset, make_settings

REFERENCE = "CartPole-v1"
REPEATS = 15
Stepper = Callable[[], int]  # does some work, and says how many real steps that was


class Case(NamedTuple):
    """One thing to time."""

    name: str
    make: Callable[..., Stepper]
    keywords: dict[str, Any]


def _actions(env: Any, rows: int) -> Iterator[np.ndarray]:
    """Endless actions [rows, width]."""
    return itertools.cycle(env.link.task.typical_actions(np.random.default_rng(0), 16, rows))


def single(env_id: str = ALIGN, **settings: Any) -> Stepper:
    """`gym.make`."""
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
    """`gym.make_vec`, one whole episode at a time, so that every reset is paid for. Dummy steps do not count."""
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


def stable_baselines(rows: int, env_id: str = ALIGN) -> Stepper:
    """`BeamVecEnv`, one whole episode at a time."""
    from beam_align.agents.vec_env import BeamVecEnv

    envs = BeamVecEnv(rows, env_id)
    actions = _actions(envs, rows)
    envs.reset()
    return lambda: rows * next(steps for steps in itertools.count(1) if envs.step(next(actions))[2].any())


def data_set(episodes: int, **keywords: Any) -> Stepper:
    """`beam_env.dataset`."""
    return lambda: int(dataset(episodes=episodes, **keywords).lengths.sum())


def scoring(episodes: int) -> Stepper:
    """`evaluate`, of an agent that costs next to nothing."""
    from beam_align.experiments import evaluate

    return lambda: evaluate("power-ratio", episodes=episodes).gain.size


def ranking(episodes: int) -> Stepper:
    """`leaderboard`, of two such agents and the oracle at two powers."""
    from beam_align.experiments import leaderboard

    agents, over = ["power-ratio", "matched-filter"], {"tx_power_dbm": [10, 20]}
    return lambda: 10 * episodes * len(leaderboard(agents, over=over, episodes=episodes).rows)


def encoded(rows: int) -> Stepper:
    """`EncodedVector`, one whole episode at a time."""
    from beam_env.wrappers import EncodedVector

    envs = EncodedVector(gymnasium.make_vec(ALIGN, rows))
    actions = envs.action_space.sample()

    def run() -> int:
        envs.reset()
        return rows * next(steps for steps in itertools.count(1) if envs.step(actions)[2].any())

    return run


def reading(path: Path) -> Stepper:
    """Reading a log and splitting it, in slots. A new time stamp makes each call read it again."""
    from beam_env.sources.recorded import split_sizes

    def run() -> int:
        path.touch()
        split_sizes(settings := make_settings(traces=path))
        return len(settings.source.recording.values)

    return run


def acting(agent: str, rows: int, env_id: str = ALIGN, **env: Any) -> Stepper:
    """`agent.act` alone, on the observations of a real episode. An agent without fitting weights is untrained."""
    from beam_align.agents.play import play
    from beam_align.experiments.runs.loaded_agent import new_agent
    from beam_align.experiments.runs.loading import load_agent
    from beam_env.vector import make_batch

    try:
        loaded = load_agent(agent, None, env_id, env)
    except InputError:
        loaded = new_agent(agent, env_id, env, {})
    seen = [step.obs for step in play(make_batch(loaded.settings, rows), loaded.agent, 0, np.arange(rows))]

    def run() -> int:
        state = loaded.agent.initial_state(rows)
        for obs in seen:
            _, state = loaded.agent.act(obs, state)
        return rows * len(seen)

    return run


def training(agent: str, folder: Path, env_id: str = ALIGN) -> Stepper:
    """`agent.train` with its default recipe, in slots (or, for brnn-lstm, windows) learned from."""
    from beam_align.agents.calibrated.agent import FAST_BATCH
    from beam_align.agents.learner import Training
    from beam_align.experiments.registry import spec_of
    from beam_align.experiments.training import Plan, prepare

    reinforced = hasattr(spec_of(agent, env_id).recipe, "envs")
    loaded, recipe, _ = prepare(Plan(agent, env_id, options={"steps": 20_480 if reinforced else 16}))
    whole_episodes = agent not in ("brnn-lstm", "rsrp-mlp")
    each = 1 if reinforced else (recipe.batch_size or FAST_BATCH) * (loaded.settings.slots if whole_episodes else 1)

    def run() -> int:
        loaded.agent.train(Training(Path(tempfile.mkdtemp(dir=folder)), recipe=recipe))
        return int(recipe.steps * each)

    return run


def sionna_channel(rows: int) -> Stepper:
    """Slots of Sionna's TR 38.901 urban macrocell for the array of BeamAlign3GPP-v0, with 10 to each new user."""
    from sionna.phy.channel import gen_single_sector_topology
    from sionna.phy.channel.tr38901 import PanelArray, UMa

    base, user = PanelArray(4, 8, "single", "V", "38.901", 30e9), PanelArray(1, 1, "single", "V", "omni", 30e9)
    model = UMa(30e9, "low", user, base, "downlink")

    def run() -> int:
        model.set_topology(*gen_single_sector_topology(rows, 1, "uma", indoor_probability=0.0))
        model(10, 12.5)
        return 10 * rows

    return run


def _write_traces(folder: Path) -> dict[str, dict[str, Any]]:
    """A small recording of each kind, and the settings that play it."""
    from scipy.io import savemat

    rng = np.random.default_rng(0)
    powers, parts = rng.random((2_000, 10, 64)), rng.normal(size=(2, 2_000, 10, 64))
    np.savez(folder / "rays.npz", channels=1e-5 * (parts[0] + 1j * parts[1]))
    np.savez(folder / "planar_rays.npz", channels=1e-5 * (parts[0] + 1j * parts[1])[..., :32].reshape(-1, 10, 4, 8))
    variables = {
        "channel": parts[..., :16],
        "rsrp_sery_no_noise_m": powers,
        "max_id_sery_no_noise_m": powers.argmax(-1) + 1,
    }
    savemat(folder / "sweeps.mat", variables)
    np.save(folder / "powers.npy", powers.reshape(-1, 64))
    np.savetxt(folder / "indices.csv", powers.argmax(-1).ravel(), "%d")
    return {file.stem: {"traces": file} for file in sorted(folder.iterdir())}


def _write_logs(folder: Path) -> Iterator[Case]:
    """Logs of two sizes and two layouts, as cases of reading them."""
    import polars as pl

    for slots in (500, 50_000):
        levels = np.random.default_rng(0).normal(-80, 8, (slots, 32)).round(1)
        wide = pl.DataFrame(
            {"ue": np.arange(slots) // 50, "time_s": np.arange(slots) % 50} | {str(n): levels[:, n] for n in range(32)}
        )
        long = wide.unpivot(index=["ue", "time_s"], variable_name="beam", value_name="rsrp_dbm")
        for layout, table in (("wide", wide), ("long", long)):
            table.write_csv(path := folder / f"{layout}{slots}.csv")
            yield Case(f"reading a {layout} CSV of {slots:,} slots", reading, {"path": path})


def _cases(full: bool, folder: Path) -> Iterator[Case]:
    yield Case("single", single, {})
    yield Case("batch of 1,024", batched, {"rows": 1_024})
    if not full:
        return
    from beam_align.experiments.registry import agent_names, spec_of

    yield from (Case(f"batch of {rows:,}", batched, {"rows": rows}) for rows in (16, 128, 10_240))
    yield from (
        Case(f"{ALIGN_3GPP}, batch of {rows:,}", batched, {"rows": rows, "env_id": ALIGN_3GPP}) for rows in (16, 1_024)
    )
    for name, make in (("Stable-Baselines3", stable_baselines), ("EncodedVector", encoded)):
        yield from (Case(f"{name}, {rows:,}", make, {"rows": rows}) for rows in (16, 1_024))
    for name, call in (("dataset", data_set), ("evaluate", scoring), ("leaderboard", ranking)):
        yield from (Case(f"{name} of {count:,} episodes", call, {"episodes": count}) for count in (50, 20_000))
    yield Case("dataset of 20,000 episodes, with channels", data_set, {"episodes": 20_000, "channels": True})
    yield Case(f"dataset of 5,000 episodes of {ALIGN_3GPP}", data_set, {"episodes": 5_000, "env_id": ALIGN_3GPP})
    variants: dict[str, dict[str, Any]] = {
        ACCESS: {"env_id": ACCESS},
        ALIGN_3GPP: {"env_id": ALIGN_3GPP},
        "umi": {"channel": "umi"},
        "bm-case1": {"env_id": ALIGN_3GPP, "scenario": "bm-case1"},
        "uma with 8x16 antennas": {"env_id": ALIGN_3GPP, "antennas": (8, 16), "narrow_beams": (8, 16)},
        **{f"{name} codebook": {"probe_codebook": name} for name in ("wide", "narrow", "hierarchical")},
        "own codebook of 16": {"probe_codebook": np.exp(2j * np.pi * np.random.default_rng(0).random((64, 16)))},
        **{name: {"measurement": name} for name in ("power", "rsrp")},
        "16 antennas": {"antennas": 16, "narrow_beams": 16, "wide_beams": 4},
        "256 antennas": {"antennas": 256, "narrow_beams": 256},
        **{f"slots={slots}": {"slots": slots} for slots in (1, 100, 1_000)},
        **{f"traces of {kind.replace('_', ' ')}": settings for kind, settings in _write_traces(folder).items()},
    }
    for name, settings in variants.items():
        yield Case(f"{name}, single", single, settings)
        yield Case(f"{name}, batch of 256", batched, settings | {"rows": 256})
    yield Case(f"{ACCESS}, Stable-Baselines3, 256", stable_baselines, {"rows": 256, "env_id": ACCESS})
    yield from _write_logs(folder)
    if find_spec("sionna") and find_spec("sionna.phy"):
        yield Case("Sionna TR 38.901, batch of 256", sionna_channel, {"rows": 256})
    everywhere = {ALIGN: {}, ACCESS: {"slots": 12, "warmup_slots": 2}, ALIGN_3GPP: {}}
    for env_id, where, env in ((one, f" in {one}" * bool(n), env) for n, (one, env) in enumerate(everywhere.items())):
        for agent in agent_names(env_id):
            spec = spec_of(agent, env_id)
            if spec.privileged or agent == "site-tracker" or (where and not _is_at_home(agent, env_id)):
                continue
            for rows in (1, 256):
                yield Case(
                    f"{agent}{where} acts on {rows}", acting, {"agent": agent, "rows": rows, "env_id": env_id} | env
                )
            if hasattr(spec.recipe, "steps"):
                yield Case(f"{agent}{where} trains", training, {"agent": agent, "folder": folder, "env_id": env_id})


def _is_at_home(agent: str, env_id: str) -> bool:
    """Whether an agent plays an environment with no training."""
    from beam_align.experiments.runs.loading import load_agent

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
    """Time the cases. Returns the figures, as data and as text."""
    cartpole = single(REFERENCE)
    rates = {REFERENCE: (_rate(cartpole, seconds), 1.0)}
    with tempfile.TemporaryDirectory() as folder:
        for case in tqdm(list(_cases(full, Path(folder))), "bench", leave=False, disable=None):
            rates[case.name] = compare(case.make(**case.keywords), cartpole, seconds)
    rows = [{"case": name, "steps_per_s": rate, "ratio": ratio} for name, (rate, ratio) in rates.items()]
    threads = numba.config.NUMBA_NUM_THREADS
    lines = [[name, f"{rate:,.0f}", f"{1e6 / rate:,.2f}", f"{ratio:.3g}"] for name, (rate, ratio) in rates.items()]
    text = text_table([["case", "steps a second", "us a step", "ratio to CartPole"], *lines])
    return {
        "threads": threads,
        "machine": platform.machine(),
        "rows": rows,
    }, f"{text}\n\n{threads} threads; resets included"
