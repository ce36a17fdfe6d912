"""What release 0.1.0 observed, paid and scored.

`stored/pinned.npz` holds the output of `episodes` and `metrics` under that release.
"""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from scipy.io import savemat

from beam_env.sources import splits

STORED = Path(__file__).parent / "stored"
ALIGN, ACCESS = "beam_env:BeamAlign-v0", "beam_env:BeamAccess-v0"
ENVIRONMENTS = {
    "default": (ALIGN, {}),
    "two rounds": (ALIGN, {"probe_codebook": "hierarchical", "rounds": 2, "split": "test"}),
    "powers under blockage": (ALIGN, {"probe_codebook": "narrow", "measurement": "power", "blockage": 0.3}),
    "small array": (ALIGN, {"antennas": 24, "narrow_beams": 32, "wide_beams": 8, "beam_spacing": "sine", "slots": 25}),
    "access": (ACCESS, {}),
    "access by rsrp": (ACCESS, {"probe_codebook": "hierarchical", "measurement": "rsrp"}),
    **{file: (ALIGN, {"traces": file}) for file in ("rays.npz", "sweeps.mat", "passes.csv", "series.npy", "best.csv")},
    "milan": (ALIGN, {"traces": "milan.txt", "narrow_beams": 8}),
    "deepsense": (ALIGN, {"traces": "site_unit1_pwr_60ghz.npy", "split": "test"}),
    **{f"access on {file}": (ACCESS, {"traces": file}) for file in ("rays.npz", "passes.csv", "best.csv")},
}
SEARCHES = ("exhaustive", "two-level", "hold", "neighbour-search")
AGENTS = [
    *SEARCHES,
    *("random", "power-ratio", "matched-filter", "posterior-matching", "bayes-wide", "bayes-tracker"),
    *("ca-lstm", "ca-lstm --top_k=3", "ca-lstm-enhanced-onc", "ppo", "ppo-budget"),
    *("brnn-lstm", "brnn-lstm --env.probe_codebook=wide", "neural-tracker --env.probe_codebook=wide"),
    "neural-tracker --checkpoint=STORED/neural-tracker.safetensors",
    "brnn-lstm --checkpoint=STORED/brnn-lstm-access.safetensors --episodes=8 --env.slots=90",
    *(f"{name} --env_id=BeamAccess-v0 --episodes=8 --env.slots=90" for name in (*SEARCHES, "hooke-jeeves")),
    *(f"{name} --env.traces={file}" for name in ("hold", "exhaustive") for file in ("passes.csv", "rays.npz")),
    "matched-filter --env.traces=sweeps.mat",
]


def write_recordings():
    """One file of each kind, from a stream that is the same in every release of NumPy."""
    draws = (np.random.PCG64(1).random_raw((3, 20, 6, 16)) >> 11) / 2.0**53
    centre = 2 + 10 * draws[0, :, :1, :1] + 0.4 * np.arange(6)[:, None]
    db = (-60 - 3 * np.abs(np.arange(16) - centre) - 2 * draws[1]).round(2)
    channels = np.exp(-1j * np.pi * np.arange(16) * (centre / 8 - 1)) + 0.3 * np.exp(2j * np.pi * draws[2])
    np.savez("rays.npz", format=1, channels=2e-5 * channels)
    sweeps = {"channel": draws[1:, ..., :4] - 0.5, "rsrp_sery_no_noise_m": 10 ** (db / 20)}
    savemat("sweeps.mat", sweeps | {"max_id_sery_no_noise_m": db.argmax(-1) + 1})
    rows, passes = db.reshape(-1, 16), np.arange(20).repeat(6)
    header = "pass," + ",".join(f"beam_{beam}_dbm" for beam in range(16))
    np.savetxt("passes.csv", np.column_stack([passes, rows]), "%g", ",", header=header, comments="")
    np.save("series.npy", rows)
    np.savetxt("best.csv", [0, *rows.argmax(-1)], "%d", header="beam", comments="")
    np.save("site_unit1_pwr_60ghz.npy", 10 ** (rows / 10 + 6))
    np.save("site_seq_index.npy", passes)
    loads = np.ndenumerate(draws[0, :, 0])
    lines = [f"{square}\t{1383260400000 + 600000 * step}\t39\t{load:.4f}\t\t\t\t1\n" for (square, step), load in loads]
    Path("milan.txt").write_text("".join(lines))


def episodes(name):
    """The observation and the reward of 24 steps in 3 rows."""
    env_id, settings = ENVIRONMENTS[name]
    envs = gym.make_vec(env_id, 3, **settings)
    seen, sizes = [np.column_stack([envs.reset(seed=5)[0], np.zeros(3)])], envs.single_action_space.nvec
    for action in np.random.PCG64(2).random_raw((24, 3, len(sizes))) % sizes.astype(np.uint64):
        seen.append(np.column_stack(envs.step(action)[:2]))
    return np.array(seen, np.float32)


def metrics(cli, words):
    words = [word.replace("STORED", str(STORED)) for word in words.split()]
    printed = cli("evaluate", "--episodes=128", "--agent", *words)
    return np.array([printed[name] for name in ("gain", "gain_converged", "top1", "probes", "episodes")])


@pytest.fixture(autouse=True)
def _passes_split_as_then(monkeypatch):
    """That release shuffled the passes by a fixed stream, and not by their names."""

    def split(recording, seed, today=splits._split):
        if recording.passes is None:
            return today(recording, seed)
        count = len(recording.passes)
        place = np.random.PCG64(0).random_raw(count).argsort().argsort()
        stated = np.select([place < 0.2 * count, place < 0.3 * count], [2, 1], 0)
        return today(recording.with_split(stated.repeat(recording.passes)), seed)

    monkeypatch.setattr(splits, "_split", split)


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_observations_and_rewards(name):
    write_recordings()
    np.testing.assert_allclose(episodes(name), np.load(STORED / "pinned.npz")[name], atol=2e-3)


@pytest.mark.parametrize("words", AGENTS)
def test_metrics(cli, words):
    write_recordings()
    # Another processor's rounding flips a close decision now and then.
    found, pinned = metrics(cli, words), np.load(STORED / "pinned.npz")[words]
    same = [0, 2, 3, 4] if "traces" in words else slice(None)  # the second half of 6 slots is not slot 6
    np.testing.assert_allclose(found[same], pinned[same], rtol=0.01, atol=0.002)
