"""What a channel source is: it fills rows of a batch with whole episodes, whatever the agent will do."""

from typing import Any, NamedTuple

import numpy as np

from beam_env.errors import InputError, check_whole
from beam_env.kernels.compiling import in_parallel
from beam_env.settings import Settings

MOST_SLOTS = 200_000_000


class Episodes(NamedTuple):
    """The episodes that the rows of a batch are playing. T is `slots` + `delay_slots`."""

    seed: np.ndarray  # int64 [rows]
    number: np.ndarray  # int64 [rows] how many episodes of this seed come before
    key: np.ndarray  # int64 [rows] made from the split, the seed and the number; it keys every random draw
    slots: np.ndarray  # int64 [rows] the slots that are played; a source that never ends early leaves it alone
    response: np.ndarray  # complex64 [rows, T, P] of each probe beam, over the noise's amplitude
    gains: np.ndarray  # float32 [rows, T, N] G_N of each narrow beam; exactly 1 for the best
    best: np.ndarray  # float32 [rows, T] power of the best narrow beam over that of the noise
    channels: np.ndarray  # complex64 [rows, T, taps, antennas] over the noise's amplitude; 0 rows unless asked for


class Scene(NamedTuple):
    """One slot of an episode from above, in metres, for drawing. No agent may see it."""

    outline: np.ndarray  # [points, 2] the edge of the site; the base station is at the origin
    path: np.ndarray  # [slot + 1, 2] where the user has been; the last is where it is
    line_of_sight: bool
    array_at: np.ndarray  # [2] where the array is whose beams are played
    facing: float  # its broadside, in radians from the x axis
    scatterers: np.ndarray  # [points, 2]
    visible: np.ndarray  # bool [points] whether each scatterer reaches the user


class Choice(NamedTuple):
    """The episodes that one evaluation plays."""

    numbers: np.ndarray  # [episodes] their numbers within the seed
    units: np.ndarray  # [episodes] from 0; episodes that are not independent of each other share one
    checksum: str | None = None  # of which recorded trajectories they are


class Source:
    """A simulator, or a recording."""

    count: int | None = None  # the episodes in the split, or None if they never run out
    taps: int | None = None  # of a wideband channel

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    def fill(self, episodes: Episodes, rows: np.ndarray) -> None:
        """Write the episodes of these rows, from their seeds, numbers and keys."""
        raise NotImplementedError

    def scene(self, key: int, slot: int) -> Scene | None:
        """The geometry of one slot of the episode with this key, if the source knows it."""
        return None

    def choose(self, episodes: int | None, seed: int, excluded: np.ndarray | None = None) -> Choice:
        """At most `episodes` episodes to score. `excluded` flags those of a recording that may not be scored."""
        s = self.settings
        episodes = s.task.episodes if episodes is None else check_whole("episodes", episodes, 1)
        if episodes * s.slots > MOST_SLOTS:
            raise InputError(f"{episodes:,} episodes of {s.slots:,} slots are past the limit of {MOST_SLOTS:,} slots")
        return Choice(np.arange(episodes), np.arange(episodes))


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

    def simulate(self, memory: Any, episodes: Episodes, rows: np.ndarray) -> None:
        """Run the kernel on these rows."""
        raise NotImplementedError

    def fill(self, episodes: Episodes, rows: np.ndarray) -> None:
        def work(part: np.ndarray) -> None:
            try:
                memory = self._idle_memory.pop()
            except IndexError:
                memory = self.new_memory()
            self.simulate(memory, episodes, part)
            self._idle_memory.append(memory)

        in_parallel(work, rows, self.slots_worth_a_thread // episodes.gains.shape[1])
