"""Playing a recording."""

import zlib
from collections.abc import Sequence

import numpy as np

from beam_env import codebook
from beam_env.blas import product
from beam_env.errors import InputError, check_whole
from beam_env.kernels.draws import CARRIER, derive, draw_uniforms
from beam_env.settings import SPLITS, Settings
from beam_env.sources import overlap, splits
from beam_env.sources.base import Choice, Episodes, Source
from beam_env.sources.readers.opening import open_recording
from beam_env.sources.readers.recording import Recording

FINGERPRINTS = "fingerprints"  # the marks of a checkpoint of format 1
FEWEST_BLOCKS = 4


def recording_of(settings: Settings) -> Recording:
    """The recording that these settings were resolved for."""
    recording = open_recording(settings.in_force())
    if splits.checksum(recording) != settings.source.data:
        raise InputError(f"{settings.traces} has changed since it was first read; start again")
    return recording


def split_sizes(settings: Settings) -> dict[str, int]:
    """How many episodes each split has, and how many passes are in none: too short, or across a border."""
    counts = np.bincount(splits.split(recording_of(settings), settings.slots, settings.delay_slots).splits, minlength=4)
    return dict(zip((*SPLITS, "left out"), counts.tolist(), strict=True))


class Recorded(Source):
    """The trajectories of one split. A seed's episodes go through all of them in turn, from a start of its own."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self.recording = recording_of(settings)
        self._all = every = splits.split(self.recording, settings.slots, settings.delay_slots)
        self._own = every.splits == SPLITS.index(settings.split)
        if not self._own.any():
            raise InputError(
                f"{settings.traces} is too short to have a {settings.split} split: it needs 3 passes that share no "
                "slots, or 10 rows"
                + f", and more than {settings.delay_slots} slots in each"
                * (settings.delay_slots > 0)
            )
        self._starts, self._lengths = every.starts[self._own], every.lengths[self._own]
        self.count = len(self._starts)

    def _trajectory(self, seeds: Sequence[int], numbers: np.ndarray) -> np.ndarray:
        return (np.array([derive(seed, 0) for seed in seeds]) % len(self._starts) + numbers) % len(self._starts)

    def fill(self, episodes: Episodes, rows: np.ndarray) -> None:
        chosen = self._trajectory(episodes.seed[rows].tolist(), episodes.number[rows])
        episodes.slots[rows] = self._lengths[chosen]
        lengths = self._lengths[chosen] + self.settings.delay_slots
        slots = self._starts[chosen, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)
        response, powers = self.measure(slots, episodes, rows)
        best = episodes.best[rows, : lengths.max()] = powers.max(-1)
        episodes.response[rows, : lengths.max()] = response
        episodes.gains[rows, : lengths.max()] = np.divide(
            powers, best[..., None], np.ones_like(powers), where=best[..., None] > 0
        )

    @staticmethod
    def narrow_powers(settings: Settings, values: np.ndarray) -> np.ndarray:
        """The narrow beams' powers [..., N] in some of the recording's values."""
        return values

    def measure(self, slots: np.ndarray, episodes: Episodes, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The probe beams' responses and the narrow beams' powers in these rows [batch, slots] of the recording."""
        raise NotImplementedError

    def choose(self, episodes: int | None, seed: int, seen: dict[str, np.ndarray] | None = None) -> Choice:
        """Each trajectory at most once; fewer are spread evenly over the split."""
        order = self._trajectory([seed], np.arange(len(self._starts)))
        numbers = np.flatnonzero(~self._met(seen or {})[order])
        if not len(numbers):
            s = self.settings
            raise InputError(f"the agent was trained on every trajectory in the {s.split} split of {s.traces}")
        if episodes is not None and check_whole("episodes", episodes, 1) < len(numbers):
            numbers = numbers[np.arange(episodes) * len(numbers) // episodes]
        chosen, count = order[numbers], len(numbers)
        units = np.unique(self._all.groups[self._own][chosen], return_inverse=True)[1]
        if self._all.in_time:  # blocks of neighbours in time, about as many as each is long
            units = units * min(count, max(FEWEST_BLOCKS, round(count**0.5))) // count
        prints = splits.fingerprints(self.recording, self._starts[chosen], self._lengths[chosen])
        return Choice(numbers, units, f"{zlib.crc32(prints.tobytes()):08x}")

    def _sketch(self, starts: np.ndarray, lengths: np.ndarray) -> overlap.Sketch:
        return splits.sketch(self.recording).rows(starts, lengths + self.settings.delay_slots)

    def marks(self) -> dict[str, np.ndarray]:
        starts, lengths = self._starts, self._lengths
        if self.recording.passes is None:  # however it is cut into episodes, a part of a series is one stretch
            starts, lengths = starts[:1], lengths.sum(keepdims=True)
        name = f"{self.settings.source.data}-{self.settings.split}"
        return {f"{name}.{part}": array for part, array in self._sketch(starts, lengths)._asdict().items()}

    def _met(self, seen: dict[str, np.ndarray]) -> np.ndarray:
        """Flags of the split's trajectories that hold a marked slot."""
        flags = np.zeros(len(self._starts), bool)
        for name in {key.partition(".")[0] for key in seen} - {FINGERPRINTS}:
            data, _, split = name.partition("-")
            if data == self.settings.source.data:  # the same recording, whose splits share no slot
                flags |= split == self.settings.split
                continue
            known = overlap.Sketch(*(seen[f"{name}.{part}"] for part in overlap.Sketch._fields))
            flags |= overlap.met(self._sketch(self._starts, self._lengths), known)
        return flags | self._met_whole(seen[FINGERPRINTS]) if len(seen.get(FINGERPRINTS, ())) else flags

    def _met_whole(self, known: np.ndarray) -> np.ndarray:
        """The same for a checkpoint of format 1, which kept the fingerprints of whole trajectories."""
        every = splits.split(self.recording, self.settings.slots, 0)
        prints = splits.fingerprints(self.recording, every.starts, every.lengths)
        trained = every.splits == splits.TRAIN
        if not np.array_equal(np.unique(prints[trained]), known):
            trained = np.isin(prints, known)
        if not trained.any():
            return np.zeros(len(self._starts), bool)
        rows = np.repeat(trained, every.lengths)
        if self.recording.passes is None:
            return rows[self._starts] | rows[self._starts + self._lengths - 1]
        sketch = splits.sketch(self.recording).rows(every.starts[trained], every.lengths[trained])
        return rows[self._starts] | overlap.met(self._sketch(self._starts, self._lengths), sketch)


class Rays(Recorded):
    """Ray-traced channels, with the link budget and the carrier's phase of the simulator."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        weights, self._first_narrow = codebook.all_weights(settings)
        self._weights = weights.astype(np.complex64)

    @staticmethod
    def narrow_powers(settings: Settings, values: np.ndarray) -> np.ndarray:
        return np.abs(product(values, codebook.weights(settings, "narrow"))) ** 2

    def measure(self, slots: np.ndarray, episodes: Episodes, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        s, turns = self.settings, np.empty(slots.shape)
        draw_uniforms(episodes.key[rows], CARRIER, turns)
        scale = 10 ** (s.link_budget_db / 20)
        channel = self.recording.values[slots] * (scale * np.exp(2j * np.pi * turns)).astype(np.complex64)[..., None]
        if len(episodes.channels):
            episodes.channels[rows, : slots.shape[1], 0] = channel
        beams = product(channel, self._weights)
        return beams[..., : s.probe_beams], np.abs(beams[..., self._first_narrow :]) ** 2


class Sweeps(Recorded):
    """Noisy sweeps of the wide beams, with the narrow beams' powers for scoring."""

    def measure(self, slots: np.ndarray, episodes: Episodes, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self.recording.sweeps is not None
        return self.recording.sweeps[slots], self.recording.values[slots]


class Powers(Recorded):
    """Measured powers, which are both what a probe returns and what is scored."""

    def measure(self, slots: np.ndarray, episodes: Episodes, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        powers = self.narrow_powers(self.settings, self.recording.values[slots])
        return np.sqrt(powers), powers


class Indices(Powers):
    """Best beams: a probe hears the right beam or nothing."""

    @staticmethod
    def narrow_powers(settings: Settings, values: np.ndarray) -> np.ndarray:
        return (values == np.arange(settings.num_narrow)).astype(np.float32)
