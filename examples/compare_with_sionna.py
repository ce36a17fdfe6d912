"""Compare the statistics of the 3GPP channel with those of Sionna's own TR 38.901 model, for the same site and beams.

    pip install sionna
    python examples/compare_with_sionna.py --channel umi --antennas 8x8
    python examples/compare_with_sionna.py --polarisations 2 --ue_antennas 4
    python examples/compare_with_sionna.py --indoor 1

Sionna's users do not move, so each gives one slot. Ours are shown in their first and their last slot. The exit status
is 1 if a statistic of the first slot is out of its tolerance, which is set for 30,000 users and grows with fewer.
"""

import argparse
import sys
from typing import Any, NamedTuple

import numpy as np
import torch
from sionna.phy import config
from sionna.phy.channel import tr38901

import beam_env
from beam_env import codebook
from beam_env.array import Shape, shape_of
from beam_env.datasets import gather
from beam_env.settings import Settings

ENV_ID, USERS, BATCH = "BeamAlign3GPP-v0", 30_000, 100
SITES = {"uma": (tr38901.UMa, 25.0, 35.0), "umi": (tr38901.UMi, 10.0, 10.0)}  # model, height, inner radius


class Users(NamedTuple):
    path_gains: np.ndarray  # [users, N, U] of each pair of a narrow beam and one of the user's
    visible: np.ndarray  # whether each has a line of sight
    arrival: np.ndarray  # the azimuth of the base station in radians, from the broadside of the user's panel


def sionna_array(s: Settings, shape: Shape, slants: str, pattern: str) -> tuple[Any, np.ndarray]:
    """An array, and its elements [polarisations, elements] in our order: rows run down, and columns towards -y."""
    kind = ("single", "V") if s.polarisations == 1 else ("dual", slants)
    array = tr38901.PanelArray(*shape_of(shape), *kind, pattern, s.carrier_ghz * 1e9)
    _, y, z = array.ant_pos.cpu().numpy().T
    is_second = ~np.isin(np.arange(len(y)), array.ant_ind_pol1.cpu().numpy())
    return array, np.lexsort((-y, -z, is_second)).reshape(s.polarisations, -1)


def sionna_users(s: Settings, users: int, seed: int) -> Users:
    """Users of Sionna's model, whose panels face anywhere."""
    config.seed, rng = seed, np.random.default_rng(seed)
    model_type, height_m, inner_m = SITES[s.channel]
    base, base_order = sionna_array(s, s.antennas, "cross", "38.901")
    handset, user_order = sionna_array(s, s.ue_antennas, "VH", "omni")
    models = [
        model_type(s.carrier_ghz * 1e9, loss, handset, base, "downlink", spec_version="16.1")
        for loss in ("low", "high")
    ]
    batches, zeros = [], torch.zeros(BATCH, 1, 3)
    for number in range(-(-users // BATCH)):
        ground = np.sqrt(rng.uniform(inner_m**2, s.radius_m**2, BATCH))
        azimuth, bearing = rng.uniform(-np.pi / 3, np.pi / 3, BATCH), rng.uniform(-np.pi, np.pi, BATCH)
        indoor = rng.random(BATCH) < s.indoor
        height = 1.5 + 3 * indoor * rng.integers(rng.integers(4, 9, BATCH))
        places = np.column_stack([ground * np.cos(azimuth), ground * np.sin(azimuth), height])
        turned = np.column_stack([bearing, 0 * bearing, 0 * bearing])
        user, orientation = (torch.tensor(part[:, None]).float() for part in (places, turned))
        model = models[number % 2]
        model.reset_topology()  # so that the distances indoors are drawn again
        site = zeros + torch.tensor([0, 0, height_m])
        model.set_topology(user, site, orientation, zeros, zeros, torch.tensor(indoor[:, None]), los="random")
        taps = model(1, 1.0)[0][:, 0, :, 0, :, :, 0].permute(0, 3, 1, 2).cpu().numpy()  # [users, taps, theirs, ours]
        heard = [
            codebook.user_weights(s).T @ taps[:, :, own][..., other] @ codebook.weights(s, "narrow")
            for own in user_order
            for other in base_order
        ]
        path_gains = (np.abs(heard) ** 2).mean(0).sum(1).swapaxes(1, 2)
        batches.append((path_gains, model._scenario.los.cpu().numpy().flatten(), azimuth + np.pi - bearing))
    return Users(*(np.concatenate(part)[:users] for part in zip(*batches, strict=True)))


def our_users(s: Settings, users: int, seed: int) -> list[Users]:
    """The same from our channel, in the first slot and in the last."""
    data = gather(s.replace(beam_pairs=True, probe_codebook="wide"), seed, np.arange(users))
    path_gains = data.gains * 10 ** ((data.snr_db[..., None] - s.link_budget_db) / 10)
    path_gains = path_gains.reshape(users, s.slots, -1, s.num_ue_beams)
    arrival = np.radians(data.truth["azimuth_deg"] + 180 - data.truth.get("ue_bearing_deg", 0))
    return [Users(path_gains[:, slot], data.truth["line_of_sight"][:, slot], arrival[:, slot]) for slot in (0, -1)]


def statistics(s: Settings, users: Users) -> dict[str, tuple[Any, float]]:
    """The values of each statistic, and its tolerance."""
    pairs, visible, arrival = users
    best, (rows, columns) = pairs.max((1, 2)), shape_of(s.narrow_beams)
    gains = pairs.max(2) / best[:, None]
    groups, by_sight = [gains, gains[visible], gains[~visible]], ": all, with, without a line of sight"
    if not visible.any():  # all are indoors
        groups, by_sight = [gains], ""
    found = {
        "Share with a line of sight": (visible.mean(), 0.015),
        "Best path gain at 5, 25, 50, 75, 95%, dB": (np.percentile(10 * np.log10(best), [5, 25, 50, 75, 95]), 1.0),
        f"Mean G_N{by_sight}": ([one.mean() for one in groups], 0.006),
        "G_N of the 4th and 16th best beam": (np.sort(gains)[:, [-4, -16]].mean(0), 0.015),
        "G_N of the best beam of Set B": (gains[:, codebook.first_probes(s)].max(1).mean(), 0.015),
        "Row of the best beam": (np.bincount(gains.argmax(1) // columns, minlength=rows) / len(gains), 0.02),
    }  # fmt: skip
    if s.num_ue_beams > 1:
        by_user_beam = pairs.max(1) / best[:, None]
        towards = np.abs(np.sin(arrival)[:, None] - codebook.user_book(s).directions[:, 1]).argmin(1)
        found["G_N through the user's beams, from the best down"] = -np.sort(-by_user_beam).mean(0), 0.015
        found["The user's best beam is that towards the site"] = (by_user_beam.argmax(1) == towards).mean(), 0.02
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--channel", choices=SITES, default="uma")
    parser.add_argument("--antennas", default="4x8")
    parser.add_argument("--carrier_ghz", type=float, default=30.0)
    parser.add_argument("--radius_m", type=float, default=115.0)
    parser.add_argument("--polarisations", type=int, default=1)
    parser.add_argument("--ue_antennas", default=1, type=int, help="in a row, with as many beams")
    parser.add_argument("--indoor", type=float, default=0.0)
    parser.add_argument("--users", type=int, default=USERS)
    parser.add_argument("--seed", type=int, default=0)
    options = vars(parser.parse_args())
    users, seed = options.pop("users"), options.pop("seed")
    s = beam_env.make_settings(ENV_ID, ue_beams=options["ue_antennas"], **options)

    theirs = statistics(s, sionna_users(s, users, seed))
    first, last = (statistics(s, one) for one in our_users(s, users, seed))
    print(f"| Statistic | Sionna | Slot 1 | Slot {s.slots} | Tolerance |\n|---|---|---|---|---|")
    failed = []
    for name, (reference, tolerance) in theirs.items():
        digits, tolerance = 1 if "dB" in name else 3, tolerance * max(USERS / users, 1) ** 0.5
        cells = [", ".join(f"{x:.{digits}f}" for x in np.ravel(column[name][0])) for column in (theirs, first, last)]
        print(f"| {name} | {' | '.join(cells)} | {tolerance:.2g} |")
        if not np.all(np.abs(np.subtract(first[name][0], reference)) <= tolerance):
            failed.append(name)
    sys.exit(f"Out of tolerance: {'; '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
