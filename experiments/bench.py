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

from beam_align.experiments.tables import text_table
from beam_env import ACCESS, ALIGN, codebook

REFERENCE = "CartPole-v1"
REPEATS = 15
Stepper = Callable[[], int]  # does some work, and says how many real steps that was


class Case(NamedTuple):
    """One thing to time."""

    name: str
    make: Callable[..., Stepper]
    keywords: dict[str, Any]


def _actions(env: Any, rows: int) -> Iterator[np.ndarray]:
    """Endless actions [rows, width]: a full sweep and a random beam, or three tries and then settling."""
    s, rng = env.settings, np.random.default_rng(0)
    beams = rng.integers(s.narrow_beams, size=(16, rows, 1))
    if s.env_id == ACCESS:
        settle = np.broadcast_to(np.arange(16)[:, None, None] % 4 == 3, beams.shape)
        return itertools.cycle(np.concatenate([np.where(settle, np.roll(beams, 1, 0), beams), settle], -1))
    return itertools.cycle(
        np.concatenate([np.broadcast_to(codebook.first_probes(s), (16, rows, s.probe_beams)), beams], -1)
    )


def single(env_id: str = ALIGN, **settings: Any) -> Stepper:
    """`gym.make`."""
    env = gymnasium.make(env_id, **settings)
    if env_id in (ALIGN, ACCESS):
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


def acting(agent: str, rows: int, env_id: str = ALIGN) -> Stepper:
    """`agent.act` alone, on the observations of a real episode. An agent without shipped weights is untrained."""
    from beam_align.agents.play import play
    from beam_align.experiments.registry import enter, has_shipped_weights, new_entrant, settings_for
    from beam_env.vector import make_batch

    settings = settings_for(env_id, {"slots": 12, "warmup_slots": 2} if env_id == ACCESS else {})
    entrant = (
        enter(agent, None, env_id, settings.keywords(), {})
        if has_shipped_weights(agent)
        else new_entrant(agent, settings, {})
    )
    seen = [step.obs for step in play(make_batch(entrant.settings, rows), entrant.agent, 0, np.arange(rows))]

    def run() -> int:
        state = entrant.agent.initial_state(rows)
        for obs in seen:
            _, state = entrant.agent.act(obs, state)
        return rows * len(seen)

    return run


def training(agent: str, folder: Path, env_id: str = ALIGN) -> Stepper:
    """`agent.train` with its default recipe, in slots (or, for brnn-lstm, windows) learned from."""
    from beam_align.agents.cbt import FAST_BATCH
    from beam_align.agents.learner import Training
    from beam_align.agents.rl import RlAgent
    from beam_align.experiments.registry import agent_class
    from beam_align.experiments.training import Plan, prepare

    reinforced = issubclass(agent_class(agent, env_id), RlAgent)
    entrant, recipe = prepare(Plan(agent, env_id, options={"steps": 20_480 if reinforced else 16}))
    each = (
        1 if reinforced else (recipe.batch_size or FAST_BATCH) * (1 if agent == "brnn-lstm" else entrant.settings.slots)
    )

    def run() -> int:
        entrant.agent.train(Training(Path(tempfile.mkdtemp(dir=folder)), recipe=recipe))
        return int(recipe.steps * each)

    return run


def sionna_channel(rows: int) -> Stepper:
    """Snapshots of Sionna's TR 38.901 urban microcell for our array, each with a new place of the user."""
    from sionna.phy.channel import gen_single_sector_topology
    from sionna.phy.channel.tr38901 import PanelArray, UMi

    base, user = (PanelArray(1, columns, "single", "V", "omni", 28e9) for columns in (64, 1))
    model = UMi(28e9, "low", user, base, "downlink")

    def run() -> int:
        model.set_topology(*gen_single_sector_topology(rows, 1, "umi"))
        model(1, 10.0)
        return rows

    return run


def _write_traces(folder: Path) -> dict[str, dict[str, Any]]:
    """A small recording of each kind, and the settings that play it."""
    from scipy.io import savemat

    rng = np.random.default_rng(0)
    powers, parts = rng.random((2_000, 10, 64)), rng.normal(size=(2, 2_000, 10, 64))
    np.savez(folder / "rays.npz", channels=1e-5 * (parts[0] + 1j * parts[1]))
    variables = {
        "channel": parts[..., :16],
        "rsrp_sery_no_noise_m": powers,
        "max_id_sery_no_noise_m": powers.argmax(-1) + 1,
    }
    savemat(folder / "sweeps.mat", variables)
    np.save(folder / "powers.npy", powers.reshape(-1, 64))
    np.savetxt(folder / "indices.csv", powers.argmax(-1).ravel(), "%d")
    return {file.stem: {"traces": file} for file in sorted(folder.iterdir())}


def _cases(full: bool, folder: Path) -> Iterator[Case]:
    yield Case("single", single, {})
    yield Case("batch of 1,024", batched, {"rows": 1_024})
    if not full:
        return
    from beam_align.experiments.registry import ORACLE, agent_class, agent_names, is_trainable

    yield from (Case(f"batch of {rows:,}", batched, {"rows": rows}) for rows in (16, 128, 10_240))
    yield from (Case(f"Stable-Baselines3, {rows:,}", stable_baselines, {"rows": rows}) for rows in (16, 1_024))
    variants: dict[str, dict[str, Any]] = {
        ACCESS: {"env_id": ACCESS},
        **{f"{name} codebook": {"probe_codebook": name} for name in ("narrow", "hierarchical")},
        **{name: {"measurement": name} for name in ("power", "rsrp")},
        "16 antennas": {"antennas": 16, "narrow_beams": 16, "wide_beams": 4},
        "256 antennas": {"antennas": 256, "narrow_beams": 256},
        **{f"slots={slots}": {"slots": slots} for slots in (1, 100, 1_000)},
        **{f"traces of {kind}": settings for kind, settings in _write_traces(folder).items()},
    }
    for name, settings in variants.items():
        yield Case(f"{name}, single", single, settings)
        yield Case(f"{name}, batch of 256", batched, settings | {"rows": 256})
    yield Case(f"{ACCESS}, Stable-Baselines3, 256", stable_baselines, {"rows": 256, "env_id": ACCESS})
    if find_spec("sionna") and find_spec("sionna.phy"):
        yield Case("Sionna TR 38.901, batch of 64", sionna_channel, {"rows": 64})
    for env_id, where in ((ALIGN, ""), (ACCESS, f" in {ACCESS}")):
        for agent in (name for name in agent_names(env_id) if name not in (ORACLE, "site-tracker")):
            for rows in (1, 256):
                yield Case(f"{agent}{where} acts on {rows}", acting, {"agent": agent, "rows": rows, "env_id": env_id})
            if is_trainable(agent_class(agent, env_id)):
                yield Case(f"{agent}{where} trains", training, {"agent": agent, "folder": folder, "env_id": env_id})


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
    figures = {REFERENCE: (_rate(cartpole, seconds), 1.0)}
    with tempfile.TemporaryDirectory() as folder:
        for case in tqdm(list(_cases(full, Path(folder))), "bench", leave=False, disable=None):
            figures[case.name] = compare(case.make(**case.keywords), cartpole, seconds)
    rows = [{"case": name, "steps_per_s": rate, "ratio": ratio} for name, (rate, ratio) in figures.items()]
    threads = numba.config.NUMBA_NUM_THREADS
    lines = [[name, f"{rate:,.0f}", f"{1e6 / rate:,.2f}", f"{ratio:.3g}"] for name, (rate, ratio) in figures.items()]
    text = text_table([["case", "steps a second", "us a step", "ratio to CartPole"], *lines])
    return {
        "threads": threads,
        "machine": platform.machine(),
        "rows": rows,
    }, f"{text}\n\n{threads} threads; resets included"
