"""Compare the statistics of the 3GPP channel with those of Sionna's own TR 38.901 model, for the same site and beams.

    pip install sionna
    python examples/compare_with_sionna.py --channel umi --antennas 8x8

Sionna's users do not move, so each gives one slot. Ours are shown in their first and their last slot. The exit status
is 1 if a statistic of the first slot is out of its tolerance, which is set for 30,000 users and grows with fewer.
"""

import argparse
import sys

import numpy as np
import torch
from sionna.phy import config
from sionna.phy.channel import tr38901

import beam_env
from beam_env import codebook
from beam_env.array import shape_of
from beam_env.settings import Settings
from beam_env.vector import make_batch

ENV_ID, USERS, BATCH = "BeamAlign3GPP-v0", 30_000, 250
SITES = {"uma": (tr38901.UMa, 25.0, 35.0), "umi": (tr38901.UMi, 10.0, 10.0)}  # model, height, inner radius


def sionna_users(s: Settings, users: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The path gain [users, N] of each narrow beam, and whether each user has a line of sight."""
    config.seed, rng, carrier_hz = seed, np.random.default_rng(seed), s.carrier_ghz * 1e9
    model_type, height_m, inner_m = SITES[s.channel]
    base = tr38901.PanelArray(*shape_of(s.antennas), "single", "V", "38.901", carrier_hz)
    handset = tr38901.PanelArray(1, 1, "single", "V", "omni", carrier_hz)
    model = model_type(carrier_hz, "low", handset, base, "downlink", spec_version="16.1")
    # Our rows run down and our columns towards -y.
    _, y, z = base.ant_pos.cpu().numpy().T
    order, weights = np.lexsort((-y, -z)), codebook.weights(s, "narrow")
    gains, visible, zeros = [], [], torch.zeros(BATCH, 1, 3)
    for _ in range(0, users, BATCH):
        places = np.sqrt(rng.uniform(inner_m**2, s.radius_m**2, BATCH)) * np.exp(
            1j * rng.uniform(-1, 1, BATCH) * np.pi / 3
        )
        user = torch.tensor(np.stack([places.real, places.imag, np.full(BATCH, 1.5)], -1)[:, None]).float()
        indoor = torch.zeros(BATCH, 1, dtype=torch.bool)
        model.set_topology(user, zeros + torch.tensor([0, 0, height_m]), zeros, zeros, zeros, indoor, los="random")
        taps = model(1, 1.0)[0][:, 0, 0, 0, :, :, 0].cpu().numpy()  # [users, antennas, taps]
        gains.append((abs(taps[:, order].swapaxes(1, 2) @ weights) ** 2).sum(1))
        visible.append(model._scenario.los.cpu().numpy().flatten())
    return np.concatenate(gains)[:users], np.concatenate(visible)[:users]


def our_users(s: Settings, users: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The same from our channel, with path gains [users, slots, N]."""
    envs = make_batch(s, users)
    envs.reset(seed=seed)
    episodes, budget = envs.link.episodes, 10 ** ((s.tx_power_dbm - s.noise_dbm - s.implementation_loss_db) / 10)
    scenes = (envs.link.source.scene(key, 0) for key in episodes.key)
    visible = np.array([scene is not None and scene.line_of_sight for scene in scenes])
    return episodes.gains * episodes.best[..., None] / budget, visible


def statistics(s: Settings, path_gains: np.ndarray, visible: np.ndarray) -> dict[str, tuple[np.ndarray, float]]:
    """The values of each statistic, and its tolerance."""
    best = path_gains.max(1)
    gains, (rows, columns) = path_gains / best[:, None], shape_of(s.narrow_beams)
    return {
        "Share with a line of sight": (visible.mean(), 0.015),
        "Best path gain at 5, 25, 50, 75, 95%, dB": (np.percentile(10 * np.log10(best), [5, 25, 50, 75, 95]), 1.0),
        "Mean G_N: all, with, without a line of sight": (
            np.array([gains.mean(), gains[visible].mean(), gains[~visible].mean()]), 0.006,
        ),
        "G_N of the 4th and 16th best beam": (np.sort(gains)[:, [-4, -16]].mean(0), 0.015),
        "G_N of the best beam of Set B": (gains[:, codebook.first_probes(s)].max(1).mean(), 0.015),
        "Row of the best beam": (np.bincount(gains.argmax(1) // columns, minlength=rows) / len(gains), 0.02),
    }  # fmt: skip


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--channel", choices=SITES, default="uma")
    parser.add_argument("--antennas", default="4x8")
    parser.add_argument("--carrier_ghz", type=float, default=30.0)
    parser.add_argument("--radius_m", type=float, default=115.0)
    parser.add_argument("--users", type=int, default=USERS)
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    users, seed = options.pop("users"), options.pop("seed")
    s = beam_env.make_settings(ENV_ID, **options)

    theirs = statistics(s, *sionna_users(s, users, seed))
    path_gains, visible = our_users(s, users, seed)
    first, last = (statistics(s, path_gains[:, slot], visible) for slot in (0, -1))
    print(f"| Statistic | Sionna | Slot 1 | Slot {s.slots} | Tolerance |\n|---|---|---|---|---|")
    failed = []
    for name, (reference, tolerance) in theirs.items():
        digits, tolerance = 1 if "dB" in name else 3, tolerance * max(USERS / users, 1) ** 0.5
        cells = [", ".join(f"{x:.{digits}f}" for x in np.ravel(column[name][0])) for column in (theirs, first, last)]
        print(f"| {name} | {' | '.join(cells)} | {tolerance:.2g} |")
        if not np.all(abs(first[name][0] - reference) <= tolerance):
            failed.append(name)
    sys.exit(f"Out of tolerance: {'; '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
