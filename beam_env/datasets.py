"""Whole episodes as arrays, for training and analysis outside the environment."""

from dataclasses import dataclass, fields
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from beam_env.capabilities import ANY_BEAM, ARRAY, HALF_PLANE, LINK_BUDGET, OF_RSRP, SECTOR, USER_ARRAY
from beam_env.errors import InputError, check_whole
from beam_env.kernels.compiling import in_parallel
from beam_env.kernels.link import next_episodes
from beam_env.link import Link, row_bytes
from beam_env.recording import Recording
from beam_env.resolve import make_settings
from beam_env.settings import SPLITS, Settings
from beam_env.tasks.catalogue import ALIGN
from beam_env.user_arrays import check_size

LIMIT_BYTES = 8 * 2**30
BATCH_BYTES = 32 * 2**20
_CARRIED = ARRAY | ANY_BEAM | HALF_PLANE | SECTOR | USER_ARRAY | OF_RSRP
_CARRIED |= {"narrow_beams", "probe_codebook", "measurement", "constant_modulus"}


@dataclass(frozen=True, repr=False)
class Dataset:
    """Episodes with their labels. Slots after the end of a shorter recorded pass are NaN.

    Attributes:
        obs: float32 [episodes, slots, size], what the first probes show when they are measured in every slot. In
            BeamAccess-v0, what one try of every beam shows. With `context`, it ends with the side information.
        gains: float32 [episodes, slots, N], G_N of every narrow beam, `delay_slots` after the observation.
        snr_db: float32 [episodes, slots], of the best narrow beam then, without noise; NaN where a recording has no
            noise level.
        channels: complex64 [episodes, slots, antennas] over the noise's amplitude, in the slot of the observation:
            beam w hears `channels @ w`. A wideband channel has an axis of taps before the last, whose powers add up.
            If the user has several antennas, their axis comes between those two. None unless it was asked for.
        lengths: [episodes], the slots of each episode.
        settings: the settings in force.
        seed: the seed that chose the episodes.
        numbers: [episodes], their numbers among the episodes of that seed.
    """

    obs: np.ndarray
    gains: np.ndarray
    snr_db: np.ndarray
    channels: np.ndarray | None
    lengths: np.ndarray
    settings: Settings
    seed: int
    numbers: np.ndarray

    @cached_property
    def truth(self) -> dict[str, np.ndarray]:
        """Labels that no agent sees, each [episodes, slots, ...] in the slot of the observation.

        Only the simulators know them. `position_m` is the user's x and y, with the base station at the origin and its
        broadside along x. `azimuth_deg` is that of the direct path, from the broadside of the array whose beams are
        played. `line_of_sight` says whether that path exists and is not blocked. `ue_bearing_deg` is where the first
        panel of a user with several antennas faces. The 3GPP channel adds `indoor`, `coupling_gain_db` and, with
        `sites`, `geometry_sir_db`; the origin is then the serving site.
        """
        keys, seeds = np.empty(len(self), np.int64), np.full(len(self), self.seed, np.uint64).view(np.int64)
        next_episodes(SPLITS.index(self.settings.split), np.arange(len(self)), seeds, self.numbers - 1, keys)
        return self.settings.source.load()(self.settings).truth(keys)

    def recording(self) -> Recording:
        """The same episodes as a `Recording`, with no stated split.

        It carries the array, the beams and the link as its defaults, so it plays with the same gains and SNR.
        """
        s = self.settings
        if s.delay_slots:
            raise InputError("a data set with delay_slots lacks its last channels; give the delay when you play it")
        defaults = {name: value for name, value in s.in_force().items() if name in _CARRIED and value is not None}
        if s.source.recording is not None:
            return s.source.load()(s).part(self.seed, self.numbers, defaults)
        channels = self.channels
        if channels is None:
            channels = gather(s, self.seed, self.numbers, channels=True).channels
        assert channels is not None
        check_size(channels.nbytes, "this data set's channels")
        # The data set's channels are over the noise, and a recording's are before the link budget.
        values = channels.reshape(-1, *channels.shape[2:]) / np.float32(10 ** (s.link_budget_db / 20))
        fixed: dict[str, Any] = {"antennas": s.antennas}
        if s.num_ue_antennas > 1:
            values, fixed["ue_antennas"] = values.reshape(len(values), -1, *s.channel_shape), s.num_ue_antennas
        defaults = {name: getattr(s, name) for name in LINK_BUDGET} | defaults
        defaults.pop("element_snr_db", None)  # the channels have been scaled to it
        parts: dict[str, Any] = {"fixed": fixed, "defaults": defaults}
        if s.context:
            parts["context"] = self.obs[..., -s.context_size :].reshape(len(values), -1)
        return Recording.from_rows("rays", values, self.lengths, **parts)

    def __len__(self) -> int:
        return len(self.obs)

    def __repr__(self) -> str:
        arrays = ((spec.name, getattr(self, spec.name)) for spec in fields(self) if spec.name != "numbers")
        shapes = ", ".join(f"{name} {array.shape}" for name, array in arrays if isinstance(array, np.ndarray))
        return f"Dataset({self.settings.env_id}, {self.settings.split}: {shapes})"


def dataset(
    env_id: str = ALIGN, episodes: int | None = None, seed: int = 0, channels: bool = False, **settings: Any
) -> Dataset:
    """The episodes that the evaluator plays for this seed, from the split `train` unless `split` names another.

    Args:
        env_id: the environment.
        episodes: how many; 4,096 by default (512 in BeamAccess-v0). A recording gives each of its own at most once.
        seed: chooses the episodes.
        channels: whether to keep the channel at each element too.
        settings: any of `Settings`.
    """
    resolved = make_settings(env_id, **settings)
    numbers = resolved.source.load()(resolved).choose(episodes, check_whole("seed", seed, 0)).numbers
    return gather(resolved, seed, numbers, channels)


def gather(settings: Settings, seed: int, numbers: np.ndarray, channels: bool = False) -> Dataset:
    """The episodes with these numbers of a seed."""
    if channels and not settings.source.has_channels:
        raise InputError(f"channels: {settings.source.title} has no channel for each element in {settings.env_id}")
    count, slots = len(numbers), settings.slots
    taps = settings.source.load().taps_of(settings) if channels else None
    channel_bytes = 8 * slots * (taps or 1) * prod(settings.channel_shape) if channels else 0
    rows = min(count, max(BATCH_BYTES // row_bytes(settings, channels), 1))
    link = Link(settings, rows, channels)
    (size,) = link.observation_space.shape
    needed = count * (4 * slots * (size + settings.num_narrow + 1) + channel_bytes)
    if needed > LIMIT_BYTES:
        raise InputError(
            f"{count:,} episodes need {needed / 2**30:,.1f} GiB, past the limit of {LIMIT_BYTES >> 30} GiB"
        )
    arrays = [np.empty((count, slots, *shape), np.float32) for shape in ((size,), (settings.num_narrow,), ())]
    if channels:
        arrays.append(np.empty((count, slots, taps or 1, *settings.channel_shape), np.complex64))
    lengths = np.empty(count, np.int64)
    for start in range(0, count, rows):
        part = slice(start, start + rows)
        _fill(link, seed, numbers[part], [array[part] for array in arrays], settings.delay_slots)
        lengths[part] = link.episodes.slots[: len(numbers[part])]
    if lengths.min() < slots:
        for array in arrays:
            array[np.arange(slots) >= lengths[:, None]] = np.nan
    arrays = [array[:, : lengths.max()] for array in arrays]
    elements = None
    if channels:
        elements = arrays[3] if taps else arrays[3][:, :, 0]
    return Dataset(arrays[0], arrays[1], arrays[2], elements, lengths, settings, seed, numbers)


def _fill(link: Link, seed: int, numbers: np.ndarray, arrays: list[np.ndarray], delay: int) -> None:
    rows, (obs, gains, snr_db, *channels) = link.all_rows[: len(numbers)], arrays
    link.seed(rows, [seed] * len(rows), numbers)
    link.generate_episodes(rows)

    def copy(part: np.ndarray) -> None:
        span = slice(part[0], part[-1] + 1)
        link.task.sweep(part, obs)
        if link.settings.context:
            obs[span, :, -link.settings.context_size :] = link.episodes.context[span, : obs.shape[1]]
        gains[span] = link.episodes.gains[span, delay:]
        for array in channels:
            array[span] = link.episodes.channels[span, : obs.shape[1]]

    in_parallel(copy, rows, 1_000 // obs.shape[1])
    snr_db[:] = link.best_snr_db()[rows] if link.settings.source.has_noise else np.nan
