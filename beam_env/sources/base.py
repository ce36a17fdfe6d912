"""What a channel source is: it fills rows of a batch with whole episodes, whatever the agent will do."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

import numpy as np

from beam_env.errors import InputError, check_whole
from beam_env.kernels.compiling import in_parallel
from beam_env.kernels.draws import POSITION_ERROR, draw_normals
from beam_env.kernels.motion import BLOCKED, X, Y
from beam_env.kernels.panels import draw_bearings
from beam_env.positions import LARGEST_CONTEXT
from beam_env.settings import Settings

MOST_SLOTS = 200_000_000
CHUNK_BYTES = 4 * 2**20  # of the channels that are worked on at a time


class Episodes(NamedTuple):
    """The episodes that the rows of a batch are playing. T is `slots` + `delay_slots`."""

    seed: np.ndarray  # int64 [rows]
    number: np.ndarray  # int64 [rows] how many episodes of this seed come before
    key: np.ndarray  # int64 [rows] made from the split, the seed and the number; it keys every random draw
    slots: np.ndarray  # int64 [rows] the slots that are played; a source that never ends early leaves it alone
    response: np.ndarray  # complex64 [rows, T, P] of each probe beam, over the noise's amplitude
    gains: np.ndarray  # float32 [rows, T, N] G_N of each narrow beam; exactly 1 for the best
    best: np.ndarray  # float32 [rows, T] power of the best narrow beam over that of the noise
    channels: np.ndarray  # complex64 [rows, T, taps, *channel_shape] over the noise; 0 rows unless asked for
    context: np.ndarray  # float32 [rows, T, C] the side information; C is 0 unless the setting `context` is on


def new_episodes(settings: Settings, rows: int, taps: int | None, with_channels: bool) -> Episodes:
    """Empty arrays for so many rows."""
    slots = settings.slots + settings.delay_slots
    return Episodes(
        seed=np.zeros(rows, np.int64),
        number=np.full(rows, -1),
        key=np.zeros(rows, np.int64),
        slots=np.full(rows, settings.slots),
        response=np.zeros((rows, slots, settings.probe_beams), np.complex64),
        gains=np.zeros((rows, slots, settings.num_narrow), np.float32),
        best=np.zeros((rows, slots), np.float32),
        channels=np.zeros((rows if with_channels else 0, slots, taps or 1, *settings.channel_shape), np.complex64),
        context=np.zeros((rows, slots, settings.context_size), np.float32),
    )


def through_user_beams(settings: Settings, values: np.ndarray) -> np.ndarray:
    """From responses or powers [..., beams, U] to those of the agent's choices: each pair, or each beam's best pair."""
    if settings.beam_pairs or values.shape[-1] == 1:
        return values.reshape(*values.shape[:-2], -1)
    return np.take_along_axis(values, np.abs(values).argmax(-1, keepdims=True), -1)[..., 0]


def store_beams(episodes: Episodes, rows: np.ndarray, response: np.ndarray, powers: np.ndarray) -> None:
    """Fill these rows from the probes' responses [rows, slots, P] and the narrow beams' powers [rows, slots, N]."""
    slots, best = powers.shape[1], powers.max(-1, keepdims=True)
    episodes.response[rows, :slots] = response
    episodes.best[rows, :slots] = best[..., 0]
    episodes.gains[rows, :slots] = np.divide(powers, best, np.ones_like(powers), where=best > 0)


def element_snr_factors(snr_db: float, channels: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The factor on each episode's channels [episodes, slots, taps, ...] that gives this SNR at one element.

    That SNR is the mean, over the first `lengths` slots and the elements at both ends, of the taps' summed power.
    """
    parts = channels.reshape(*channels.shape[:2], -1).view(np.float32)
    is_played = np.arange(channels.shape[1]) < lengths[:, None]
    energy = np.einsum("esk,esk->es", parts, parts).sum(-1, dtype=float, where=is_played)
    return np.sqrt(10 ** (snr_db / 10) * lengths * prod(channels.shape[3:]) / energy)


class Scene(NamedTuple):
    """One slot of an episode from above, in metres, for drawing. No agent may see it."""

    outline: np.ndarray  # [points, 2] the edge of the site; the base station is at the origin
    path: np.ndarray  # [slot + 1, 2] where the user has been; the last is where it is
    line_of_sight: bool
    array_at: np.ndarray  # [2] where the array is whose beams are played
    facing: float  # its broadside, in radians from the x axis
    scatterers: np.ndarray  # [points, 2]
    visible: np.ndarray  # bool [points] whether each scatterer reaches the user


class ChosenEpisodes(NamedTuple):
    """The episodes that one evaluation plays."""

    numbers: np.ndarray  # [episodes] their numbers within the seed
    units: np.ndarray  # [episodes] from 0; episodes that are not independent of each other share one
    checksum: str | None = None  # says which episodes of a recording they are


class Source:
    """A simulator, a user's function, or a recording."""

    count: int | None = None  # the episodes in the split, or None if they never run out

    def __init__(self, settings: Settings) -> None:
        self.settings, self.taps = settings, self.taps_of(settings)

    @staticmethod
    def taps_of(settings: Settings) -> int | None:
        """The number of taps of a wideband channel, or None."""
        return None

    def fill(self, episodes: Episodes, rows: np.ndarray) -> None:
        """Write the episodes of these rows, from their seeds, numbers and keys."""
        raise NotImplementedError

    def scene(self, key: int, slot: int) -> Scene | None:
        """The geometry of one slot of the episode with this key, if the source knows it."""
        return None

    def truth(self, keys: np.ndarray) -> dict[str, np.ndarray]:
        """What it knows of the episodes with these keys, and no agent may see. `Dataset.truth` describes it."""
        return {}

    def choose(self, episodes: int | None, seed: int, excluded: np.ndarray | None = None) -> ChosenEpisodes:
        """At most `episodes` episodes to score. `excluded` flags those of a recording that may not be scored."""
        s = self.settings
        episodes = s.task.episodes if episodes is None else check_whole("episodes", episodes, 1)
        if episodes * s.slots > MOST_SLOTS:
            raise InputError(f"{episodes:,} episodes of {s.slots:,} slots are past the limit of {MOST_SLOTS:,} slots")
        return ChosenEpisodes(np.arange(episodes), np.arange(episodes))


class Simulator(Source):
    """An endless source whose episodes are each a function of their key alone, computed by a kernel on every core."""

    slots_worth_a_thread = 400

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._idle_memory: list[Any] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.settings,)

    def new_memory(self) -> Any:
        """What one thread of the kernel works in."""
        raise NotImplementedError

    @contextmanager
    def memory(self) -> Iterator[Any]:
        """Working memory that no other thread uses. It is kept for the next call."""
        try:
            memory = self._idle_memory.pop()
        except IndexError:
            memory = self.new_memory()
        yield memory
        self._idle_memory.append(memory)

    def simulate(self, memory: Any, episodes: Episodes, rows: np.ndarray) -> None:
        """Run the kernel on these rows."""
        raise NotImplementedError

    def draw_tracks(self, keys: np.ndarray, tracks: np.ndarray) -> None:
        """Run the kernel behind `tracks`."""
        raise NotImplementedError

    def tracks(self, keys: np.ndarray, slots: int) -> np.ndarray:
        """[episodes, slots, 4]: the user's x, y and heading in turns, and whether it lacks a line of sight."""
        tracks = np.empty((len(keys), slots, BLOCKED + 1))
        self.draw_tracks(keys, tracks)
        return tracks

    def azimuths(self, tracks: np.ndarray) -> np.ndarray:
        """The azimuth of the direct path at the array whose beams are played, in radians from its broadside."""
        return np.arctan2(tracks[..., Y], tracks[..., X])

    def truth(self, keys: np.ndarray) -> dict[str, np.ndarray]:
        tracks = self.tracks(keys, self.settings.slots)
        truth = {
            "position_m": tracks[..., [X, Y]].astype(np.float32),
            "azimuth_deg": np.degrees(self.azimuths(tracks)).astype(np.float32),
            "line_of_sight": tracks[..., BLOCKED] == 0,
        }
        if self.settings.num_ue_antennas > 1:
            bearings = np.empty(tracks.shape[:2])
            draw_bearings(keys, user_side(self.settings)["ue_turns_a_slot"], bearings)
            truth["ue_bearing_deg"] = (360 * (bearings - np.rint(bearings))).astype(np.float32)
        return truth

    def _reported_positions(self, keys: np.ndarray, slots: int) -> np.ndarray:
        """The user's x and y [episodes, slots, 2], with a new error in each slot."""
        errors = np.empty((len(keys), slots, 2))
        draw_normals(keys, POSITION_ERROR, errors)
        positions = self.tracks(keys, slots)[..., :2] + self.settings.position_noise_m * errors
        return positions.clip(-LARGEST_CONTEXT, LARGEST_CONTEXT)

    def fill(self, episodes: Episodes, rows: np.ndarray) -> None:
        def work(part: np.ndarray) -> None:
            with self.memory() as memory:
                if self.settings.element_snr_db is None:
                    self.simulate(memory, episodes, part)
                else:
                    self._simulate_at_element_snr(self.settings.element_snr_db, memory, episodes, part)
            if self.settings.context:
                episodes.context[part] = self._reported_positions(episodes.key[part], episodes.gains.shape[1])

        in_parallel(work, rows, self.slots_worth_a_thread // episodes.gains.shape[1])

    def _simulate_at_element_snr(self, snr_db: float, memory: Any, episodes: Episodes, rows: np.ndarray) -> None:
        """Simulate a few episodes at a time with their channels, and scale each."""
        episode_bytes = 8 * episodes.gains.shape[1] * (self.taps or 1) * prod(self.settings.channel_shape)
        step = max(CHUNK_BYTES // episode_bytes, 1)
        for start in range(0, len(rows), step):
            part = rows[start : start + step]
            made = new_episodes(self.settings, len(part), self.taps, with_channels=True)
            made.key[:] = episodes.key[part]
            self.simulate(memory, made, np.arange(len(part)))
            factors = element_snr_factors(snr_db, made.channels, made.slots + self.settings.delay_slots)
            episodes.gains[part] = made.gains
            episodes.best[part] = made.best * factors[:, None] ** 2
            episodes.response[part] = made.response * factors.astype(np.float32)[:, None, None]
            if len(episodes.channels):
                episodes.channels[part] = (made.channels.T * factors).T


def user_side(settings: Settings) -> dict[str, float]:
    """The user's array, as the functions in `kernels.panels` read it from a site's record."""
    array = settings.ue_array
    return {
        "ue_rows": array.rows,
        "ue_columns": array.columns,
        "ue_elements": settings.num_ue_antennas,
        "ue_gain_db": array.element.gain_db,
        "ue_width": array.element.beamwidth_deg / 360,
        "ue_floor_db": array.element.floor_db,
        "ue_turns_a_slot": settings.ue_rotation_dps * settings.slot_ms / 360_000,
    }
