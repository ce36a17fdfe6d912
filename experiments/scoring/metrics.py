"""The metrics: what each is called, which way is better, and its value in one slot."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from beam_env.errors import unknown
from beam_env.kernels.layout import reward

WORST_LOSS_DB = 30.0
WITHIN_1DB = 10**-0.1 * (1 - 1e-5)  # a loss of exactly 1 dB counts, however float32 rounds it
MOST_UNHEARD = 0.01  # if more of the served beams were unheard, the loss is not known


class Slots(NamedTuple):
    """What is known of each slot, [episodes, slots]; None where the source or the agent cannot tell."""

    gain: Any
    mrt_gain: Any
    earned: Any  # what the reward counts before the probes' cost
    probes: Any
    snr_db: Any
    rank: Any  # of the best beam among the agent's likeliest, from 0
    hit: Any  # whether the best beam was served
    unheard: Any  # whether the recording has no power for the served beam
    probe_cost: float


class Metric(NamedTuple):
    """One metric. Most are the mean of a value over some slots."""

    heading: str  # of a table's column
    label: str  # of a plot's axis
    digits: int
    higher_is_better: bool
    needs: str = "probes"  # the part of `Slots` without which it is null
    value: Callable[[Slots], np.ndarray] | None = None  # None for a task's own metric, and for a network's size
    window: str = "ranked"  # all slots, those that the ranking counts, the converged ones, or the predicted ones


def _reward(slots: Slots) -> np.ndarray:
    return reward(slots.earned, slots.probes, slots.probe_cost)


def _efficiency(slots: Slots) -> np.ndarray:
    return np.log2(1 + 10 ** (slots.snr_db.astype(float) / 10))


def _loss_db(slots: Slots) -> np.ndarray:
    return -10 * np.log10(np.maximum(slots.gain, 10 ** (-WORST_LOSS_DB / 10)))


METRICS = {
    "reward": Metric("reward", "Reward per slot", 3, True, "earned", _reward),
    "gain": Metric("G_N", "Normalised gain $G_N$", 3, True, "gain", lambda s: s.gain, "all"),
    "gain_converged": Metric("G_N {converged}", "$G_N$, {converged}", 3, True, "gain", lambda s: s.gain, "converged"),
    "gain_predicted": Metric("G_N predicted", "$G_N$, predicted slots", 3, True, "gain", lambda s: s.gain, "predicted"),
    "mrt_gain": Metric("MRT gain", "Gain relative to MRT", 3, True, "mrt_gain", lambda s: s.mrt_gain, "all"),
    "probes": Metric("probes", "Probes per slot", 1, False, "probes", lambda s: s.probes, "all"),
    "probes_converged": Metric(
        "probes {converged}", "Probes per slot, {converged}", 1, False, "probes", lambda s: s.probes, "converged"
    ),
    "loss_db": Metric("loss dB", "Loss (dB)", 2, False, "gain", _loss_db),
    "served_unheard": Metric("unheard", "Share of served beams unheard", 3, False, "unheard", lambda s: s.unheard),
    "top1": Metric("top1", "Top-1 accuracy", 3, True, "hit", lambda s: s.hit),
    "top1_predicted": Metric(
        "top1 predicted", "Top-1 accuracy, predicted slots", 3, True, "hit", lambda s: s.hit, "predicted"
    ),
    "top2": Metric("top2", "Top-2/1 accuracy", 3, True, "rank", lambda s: s.rank < 2),
    "top4": Metric("top4", "Top-4/1 accuracy", 3, True, "rank", lambda s: s.rank < 4),
    "within_1db": Metric("within 1 dB", "Share within 1 dB", 3, True, "gain", lambda s: s.gain >= WITHIN_1DB),
    "snr_db": Metric("SNR dB", "SNR (dB)", 2, True, "snr_db", lambda s: s.snr_db),
    "spectral_efficiency": Metric("bit/s/Hz", "Spectral efficiency (bit/s/Hz)", 2, True, "snr_db", _efficiency),
    "net_spectral_efficiency": Metric(
        "net bit/s/Hz", "Net spectral efficiency (bit/s/Hz)", 2, True, "snr_db",
        lambda s: _efficiency(s) * np.maximum(0, 1 - s.probe_cost * s.probes),
    ),
    "parameters": Metric("parameters", "Parameters", 0, False),
    "flops": Metric("FLOPs", "FLOPs per decision", 0, False),
    "access_time_ms": Metric("access ms", "Access time (ms)", 2, False),
    "access_time_p95_ms": Metric("95% ms", "Access time, 95th percentile (ms)", 1, False),
    "energy_uj": Metric("energy uJ", "Energy (\u00b5J)", 0, False),
    "first_try": Metric("first try", "Share of slots with one try", 3, True),
}  # fmt: skip
SIZES = ("parameters", "flops")
PERCENTILES = {"access_time_p95_ms": 95}


def metrics_of(task: Any) -> dict[str, Metric]:
    """The metrics, with headings that say which slots count as converged in this task."""
    return {
        name: metric._replace(
            heading=metric.heading.replace("{converged}", task.converged),
            label=metric.label.replace("{converged}", task.converged),
        )
        for name, metric in METRICS.items()
    }


def metric_named(name: str) -> Metric:
    """The metric with this key."""
    if name not in METRICS:
        raise unknown("metric", name, METRICS)
    return METRICS[name]
