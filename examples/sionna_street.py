"""Ray-trace drives along Sionna RT's street canyon, and write them as traces for beam-align.

    pip install sionna-rt
    python examples/sionna_street.py street.npz
    beam-align leaderboard --env.traces=street.npz

On a CPU, Sionna RT needs a recent LLVM: it aborts with version 15, and runs with DRJIT_LIBLLVM_PATH set to
version 19's library. Two runs are not identical to the bit, so keep the file that your results came from.
"""

import argparse

import numpy as np
from sionna import rt

from beam_env import Recording

SLOTS, SLOT_S, ANTENNAS = 10, 0.1, 64


def trace(episodes: int, seed: int) -> Recording:
    """The channels of users that drive along the street at 10 to 50 m/s."""
    scene = rt.load_scene(rt.scene.simple_street_canyon)
    scene.frequency = 28e9
    scene.tx_array = rt.PlanarArray(num_rows=1, num_cols=ANTENNAS, pattern="iso", polarization="V")
    scene.rx_array = rt.PlanarArray(num_rows=1, num_cols=1, pattern="iso", polarization="V")
    # The array lies along its local y axis. A quarter turn makes it face across the street.
    scene.add(rt.Transmitter("base", position=[0, -7, 6], orientation=[np.pi / 2, 0, 0]))
    users = [rt.Receiver(f"slot{slot}", position=[0, 0, 1.5]) for slot in range(SLOTS)]
    scene.add(users)

    rng, solver, channels = np.random.default_rng(seed), rt.PathSolver(), []
    for _ in range(episodes):
        middle, lane, velocity = rng.uniform(-35, 35), rng.uniform(0, 7), rng.choice([-1, 1]) * rng.uniform(10, 50)
        for slot, user in enumerate(users):
            user.position = [float(middle + velocity * SLOT_S * (slot - SLOTS / 2)), float(lane), 1.5]
        gains, _ = solver(scene, max_depth=3, samples_per_src=10_000).cir(normalize_delays=False, out_type="numpy")
        channels.append(gains.sum(axis=4))  # over the paths, whose number varies
    return Recording(channels=channels, axes="slot ue _ antenna _", order="sionna")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", help="the .npz file to write")
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    trace(args.episodes, args.seed).save(args.out)
