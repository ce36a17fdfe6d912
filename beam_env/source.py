"""What a channel source is: it fills rows of a batch with whole episodes, whatever the agent will do."""

from typing import NamedTuple, Protocol

import numpy as np


class Episodes(NamedTuple):
    """The episodes that the rows of a batch are playing."""

    seed: np.ndarray  # int64 [rows]
    number: np.ndarray  # int64 [rows] how many episodes of this seed come before
    key: np.ndarray  # int64 [rows] made from the split, the seed and the number; it keys every random draw
    slots: np.ndarray  # int64 [rows] the length of the episode
    response: np.ndarray  # complex64 [rows, slots, P] of each probe beam, over the noise's amplitude
    gains: np.ndarray  # float32 [rows, slots, N] G_N of each narrow beam


class Source(Protocol):
    """The simulator, or a recording."""

    count: int | None  # the episodes in the split, or None if they never run out

    def fill(self, episodes: Episodes, rows: np.ndarray) -> None:
        """Write `slots`, `response` and `gains` of these rows, from their seeds, numbers and keys."""
