"""Playing a recording."""

import zlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from beam_env.array import size_of
from beam_env.errors import InputError, check_whole
from beam_env.kernels.draws import derive
from beam_env.positions import to_degrees, to_metres
from beam_env.recording import Recording
from beam_env.settings import SPLITS, Settings
from beam_env.sources import splits
from beam_env.sources.base import ChosenEpisodes, Episodes, Source, store_beams, through_user_beams
from beam_env.sources.channels import Beamformer

FEWEST_BLOCKS = 4


def rows_of(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The rows of these stretches of a recording, one stretch after the other."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def _episodes_of(settings: Settings) -> splits.Stretches:
    return splits.episodes(settings.source.recording, settings.split_seed, settings.slots, settings.delay_slots)


def split_sizes(settings: Settings) -> dict[str, int]:
    """How many episodes each split has, and how many passes are in none: too short, or across a border."""
    counts = np.bincount(_episodes_of(settings).splits, minlength=4)
    return dict(zip((*SPLITS, "left out"), counts.tolist(), strict=True))


def has_validation(settings: Settings) -> bool:
    """False for a recording whose stated split has no validation episodes."""
    recording = settings.source.recording
    return recording is None or recording.split is None or splits.VALIDATION in recording.split


class Recorded(Source):
    """The episodes of one split. A seed goes through all of them in turn, from a start of its own.

    Attributes:
        starts: the first row of each episode in the recording.
        lengths: the slots that each episode plays.
    """

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.recording: Recording = settings.source.recording
        every = _episodes_of(settings)
        own = every.splits == SPLITS.index(settings.split)
        if not own.any():
            raise InputError(f"{self.recording.name} {self._why_empty()}")
        self.starts, self.lengths = every.starts[own], every.lengths[own]
        self._groups, self._in_time = every.groups[own], every.in_time
        self.count = len(self.starts)

    def _why_empty(self) -> str:
        split, delay, stated = self.settings.split, self.settings.delay_slots, self.recording.split
        if stated is not None and SPLITS.index(split) not in stated:
            return f"states its own split, and marks nothing as {split}"
        if self.recording.passes is not None and len(self.recording) >= 3 and not delay:
            return (
                f"has no {split} split, because too many of its passes are equal or overlap; state the split yourself"
            )
        cause = f"is too short to have a {split} split: it needs 3 passes that share no slots, or a series of 10 rows"
        return f"{cause}, and more than {delay} slots in each" if delay else cause

    def episodes_of(self, seeds: Sequence[int], numbers: np.ndarray) -> np.ndarray:
        """Which of the split's episodes these numbers of these seeds are."""
        first = np.array([derive(seed, 0) for seed in seeds]) % len(self.starts)
        return (first + numbers) % len(self.starts)

    def fill(self, episodes: Episodes, rows: np.ndarray) -> None:
        chosen = self.episodes_of(episodes.seed[rows].tolist(), episodes.number[rows])
        episodes.slots[rows] = self.lengths[chosen]
        lengths = self.lengths[chosen] + self.settings.delay_slots
        # A shorter episode repeats its last slot.
        slots = self.starts[chosen, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
        self.write(slots, episodes, rows)
        if self.settings.context:
            episodes.context[rows, : slots.shape[1]] = self._context[slots]

    @cached_property
    def _context(self) -> np.ndarray:
        """The recording's side information [rows, C], with its positions counted from `context_origin`."""
        context, origin, wanted = self.recording.context, self.recording.origin, self.settings.context_origin
        assert context is not None
        if origin is None or wanted is None or origin == wanted:
            return context
        positions = to_metres(to_degrees(context[:, :2], origin), wanted)
        return np.hstack([positions, context[:, 2:]], dtype=np.float32)

    def write(self, slots: np.ndarray, episodes: Episodes, rows: np.ndarray) -> None:
        """Fill these rows of a batch from the recording's rows `slots` [batch, slots]."""
        raise NotImplementedError

    @staticmethod
    def narrow_powers(settings: Settings, values: np.ndarray) -> np.ndarray:
        """The narrow beams' powers [..., N] in some of the recording's values."""
        return through_user_beams(settings, values.reshape(*values.shape[:-1], -1, settings.num_ue_beams))

    def part(self, seed: int, numbers: np.ndarray, defaults: dict[str, Any]) -> Recording:
        """Some episodes of a seed as a recording of their own, with these defaults."""
        whole, chosen = self.recording, self.episodes_of([seed], numbers)
        starts, lengths = self.starts[chosen], self.lengths[chosen]
        rows = rows_of(starts, lengths)
        arrays = {name: array[rows] for name in ("context", "sweeps") if (array := getattr(whole, name)) is not None}
        owners = np.searchsorted(np.cumsum(whole.lengths), starts, "right")
        names = [whole.names[owner] for owner in owners] if len(set(owners)) == len(owners) else None
        parts = {"fixed": whole.fixed, "defaults": defaults, "names": names, "origin": whole.origin}
        return Recording.from_rows(whole.kind, whole.values[rows], lengths, **parts, **arrays)

    def choose(self, episodes: int | None, seed: int, excluded: np.ndarray | None = None) -> ChosenEpisodes:
        """Each episode at most once; fewer are spread evenly over the split."""
        numbers = np.arange(len(self.starts))
        order = self.episodes_of([seed], numbers)
        if excluded is not None:
            numbers = numbers[~excluded[order]]
        if not len(numbers):
            split = self.settings.split
            raise InputError(f"the agent was trained on every episode in the {split} split of {self.recording.name}")
        if episodes is not None and check_whole("episodes", episodes, 1) < len(numbers):
            numbers = numbers[np.arange(episodes) * len(numbers) // episodes]
        chosen, count = order[numbers], len(numbers)
        units = np.unique(self._groups[chosen], return_inverse=True)[1]
        if self._in_time:  # blocks of neighbours in time, about as many as each is long
            units = units * min(count, max(FEWEST_BLOCKS, round(count**0.5))) // count
        prints = splits.fingerprints(self.recording, self.starts[chosen], self.lengths[chosen])
        return ChosenEpisodes(numbers, units, f"{zlib.crc32(prints.tobytes()):08x}")


class Rays(Recorded):
    """Recorded channels, with the link budget and the carrier's phase of the simulator."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._beamformer = Beamformer(settings)

    @staticmethod
    def taps_of(settings: Settings) -> int | None:
        return settings.source.recording.taps

    @staticmethod
    def narrow_powers(settings: Settings, values: np.ndarray) -> np.ndarray:
        beamformer = Beamformer(settings)
        pairs = beamformer.responses(values.reshape(len(values), -1, *settings.channel_shape))
        return through_user_beams(settings, (np.abs(pairs[:, :, beamformer.first_narrow :]) ** 2).sum(1))

    def write(self, slots: np.ndarray, episodes: Episodes, rows: np.ndarray) -> None:
        for part in self._beamformer.in_parts(np.arange(len(rows)), self.taps or 1):
            channels = self.recording.values[slots[part]]
            channels = channels.reshape(*channels.shape[:2], -1, *self.settings.channel_shape)
            self._beamformer.write(channels, episodes, rows[part])


class Sweeps(Recorded):
    """Noisy sweeps of the wide beams, with the narrow beams' powers for scoring."""

    def write(self, slots: np.ndarray, episodes: Episodes, rows: np.ndarray) -> None:
        assert self.recording.sweeps is not None
        store_beams(episodes, rows, self.recording.sweeps[slots], self.recording.values[slots])


class Powers(Recorded):
    """Measured powers, which are both what a probe returns and what is scored."""

    def write(self, slots: np.ndarray, episodes: Episodes, rows: np.ndarray) -> None:
        powers = self.narrow_powers(self.settings, self.recording.values[slots])
        store_beams(episodes, rows, np.sqrt(powers), powers)


class Indices(Powers):
    """Best beams: a probe hears the right beam or nothing."""

    @staticmethod
    def narrow_powers(settings: Settings, values: np.ndarray) -> np.ndarray:
        pairs = np.arange(size_of(settings.narrow_beams) * settings.num_ue_beams)
        return Powers.narrow_powers(settings, (values == pairs).astype(np.float32))
