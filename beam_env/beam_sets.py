"""Sets of beams and of beam pairs, and which of them are neighbours. `beam_env.codebook` builds them."""

from dataclasses import dataclass

import numpy as np

from beam_env.array import Shape, size_of

_IDS_OF_ONE_USER_BEAM = 2**52


def highest(scores: np.ndarray, count: int | np.ndarray) -> np.ndarray:
    """Flags [batch, n] of the `count` highest scores in each row. Of equal scores the first wins."""
    counts = np.broadcast_to(np.clip(count, 0, scores.shape[-1]).astype(int), scores.shape[:-1])[..., None]
    lowest = -np.take_along_axis(np.sort(-scores), counts - 1, -1)  # far faster than sorting the indices
    flags = (scores >= lowest) & (counts > 0)
    if (surplus := flags.sum(-1, keepdims=True) - counts).any():
        tied = scores == lowest
        flags &= ~tied | (tied[..., ::-1].cumsum(-1)[..., ::-1] > surplus)
    return flags


@dataclass(frozen=True, eq=False)
class Codebook:
    """B beams. Recorded beams have a grid, and neither weights nor directions."""

    grids: tuple[tuple[int, int], ...]  # (rows, columns) of each level, coarse to fine; most codebooks have one
    places: np.ndarray  # [B, 2] the row and the column at which each beam points, in the grid of the served beams
    ids: np.ndarray  # [B] the same for a beam in every codebook that holds it; it keys the beam's noise
    weights: np.ndarray  # complex [antennas, B], of unit norm
    directions: np.ndarray  # [B, 2] of each beam's peak, as `beam_env.array.direction` gives them
    is_ring: bool = False  # whether the last column is next to the first, as on two panels back to back

    def __len__(self) -> int:
        return len(self.places)

    def level(self, grid: Shape) -> np.ndarray:
        """The indices of the finest level that has no more beams than this grid, or else of the coarsest."""
        sizes = [size_of(one) for one in self.grids]
        number = max((number for number, size in enumerate(sizes) if size <= size_of(grid)), default=0)
        return sum(sizes[:number]) + np.arange(sizes[number])

    def distances(self, places: np.ndarray, wrap: bool = False) -> np.ndarray:
        """From places [batch, 2] to every beam, [batch, B], in steps of the served beams.

        With `wrap`, the two ends of a single row of beams are neighbours, as they are on a line of elements.
        """
        rows, columns = self.grids[-1]
        across = self.places[:, 1] - places[:, 1:]
        is_one_row = rows == 1 and not self.places[:, 0].any()
        if self.is_ring or (wrap and is_one_row):
            across = across - columns * np.rint(across / columns)
        return np.abs(across) if is_one_row else np.hypot(self.places[:, 0] - places[:, :1], across)

    def nearest(self, places: np.ndarray, count: int | np.ndarray) -> np.ndarray:
        """Flags [batch, B] of the `count` beams nearest to places [batch, 2]. Of two as near, the first wins."""
        return highest(-self.distances(places), count)

    def parents(self, coarse: np.ndarray) -> np.ndarray:
        """For each beam of the finest level, which of the beams with the indices `coarse` is nearest."""
        return self.distances(self.places[self.level(self.grids[-1])])[:, coarse].argmin(-1)


class PairCodebook(Codebook):
    """Every pair of a beam of the base station and one of the user's U beams. Its number is beam * U + the user's.

    Its places are [B, 4]: the row and the column at the base station, and then at the user. Its grids, weights and
    directions are those of the base station's beams.
    """

    def __init__(self, base: Codebook, user: Codebook) -> None:
        beam, user_beam = np.divmod(np.arange(len(base) * len(user)), len(user))
        places = np.hstack([base.places[beam], user.places[user_beam]])
        ids = base.ids[beam] + _IDS_OF_ONE_USER_BEAM * user_beam
        super().__init__(base.grids, places, ids, base.weights[:, beam], base.directions[beam])
        self.base, self.user = base, user

    def level(self, grid: Shape) -> np.ndarray:
        return (self.base.level(grid)[:, None] * len(self.user) + np.arange(len(self.user))).ravel()

    def distances(self, places: np.ndarray, wrap: bool = False) -> np.ndarray:
        at_base, at_user = self.base.distances(places[:, :2], wrap), self.user.distances(places[:, 2:])
        return np.sqrt(at_base[:, :, None] ** 2 + at_user[:, None] ** 2).reshape(len(places), -1)
