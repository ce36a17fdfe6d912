"""Observations and actions in the form that RL algorithms learn from. One encoding serves every interface."""

from typing import Any, Literal, Protocol

import numpy as np
from gymnasium import spaces

from beam_env import codebook
from beam_env.array import shape_of
from beam_env.blas import product
from beam_env.errors import InputError, unknown
from beam_env.matched_filter import MatchedFilter
from beam_env.observation import align_action, likely_level_db, read_align
from beam_env.positions import LARGEST_CONTEXT
from beam_env.settings import Settings
from beam_env.tasks.align import Align

HALF_WINDOW = 8  # narrow beams to either side of the anchor that the features show
PAST_ANCHORS = 8  # earlier anchors that the features show
MAX_ANCHOR_DISTANCE = 12  # in narrow beams; the features clip the distance of an earlier anchor to this
DRIFT = 1.5 / 64  # scale of the user's move in one slot, as a share of the narrow beams
INTERFERENCE = 0.03  # share of the received energy that is taken to be interference
OFFSETS = {"compact": (-3, -2, -1, 0, 1, 2, 3), "discrete": (-2, -1, 0, 1, 2)}
GRID_MOVES = ((-1, 0), (0, -2), (0, -1), (0, 0), (0, 1), (0, 2), (1, 0))  # the offsets on a grid, in rows and columns
COUNTS = {"compact": (3, 4, 5, 6, 8, 11, 16), "discrete": (4, 6, 8, 16)}  # how many of 16 wide beams to probe


class Encoding(Protocol):
    """Translates a batch of observations for a policy, and its actions back. Both methods may change `state`."""

    observation_space: Any
    action_space: Any

    def state_fields(self) -> list[tuple[Any, ...]]:
        """The fields of a row's state, as NumPy takes them. They are zero at the start of an episode."""

    def observe(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The policy's input for the environment's observations."""

    def command(self, action: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The environment's actions for the policy's actions."""


class BeamEncoding:
    """Features and actions relative to an anchor: the likeliest beam, by the matched filter's output so far.

    `features="matched-filter"` shows that output around the anchor for the last `history` slots, the belief made from
    it, and the earlier anchors; `"raw"` shows those slots' observations, and the anchor. `action="compact"` is an
    offset of the served beam from the anchor, and a number of wide beams to measure around the served one;
    `"discrete"` is a smaller choice of the two as one number; `"raw"` is the environment's own.

    On a planar array the features show the beams nearest to the anchor, and the offsets include the rows above and
    below it. Any probe codebook works: the numbers of probes are scaled by the number of first probes over 16.
    With `context=True`, the features end with this slot's side information, unscaled.
    """

    action_space: Any

    def __init__(
        self,
        settings: Settings,
        features: Literal["matched-filter", "raw"] = "matched-filter",
        history: int = 4,
        action: Literal["compact", "discrete", "raw"] = "compact",
    ) -> None:
        if settings.task.load() is not Align or settings.rounds != 1 or not settings.source.has_array:
            raise InputError("this encoding is for beam alignment in one round, with the beams of a known array")
        if settings.pairs_per_beam > 1:
            raise InputError("this encoding has no action for the user's beam, so it does not support beam_pairs")
        if features not in ("matched-filter", "raw"):
            raise unknown("features", features, ("matched-filter", "raw"))
        if action not in (*OFFSETS, "raw"):
            raise unknown("action", action, (*OFFSETS, "raw"))
        if not (isinstance(history, int) and 1 <= history <= 1_000):
            raise InputError(f"history must be a whole number from 1 to 1,000, not {history!r}")
        self.settings, self.history, self.raw_features, self.action = settings, history, features == "raw", action
        self.filter = MatchedFilter(settings)
        self.served, self.probed = codebook.book(settings, "narrow"), codebook.book(settings)
        beams, columns = settings.num_narrow, shape_of(settings.narrow_beams)[1]
        on_grid = bool(self.served.places[:, 0].any())
        spread = DRIFT * (4 * columns if on_grid else beams)
        moves = (1 + (self.served.distances(self.served.places) / spread) ** 2) ** -1.5  # Student's t: some users jump
        self.moves = (moves / moves.sum(-1, keepdims=True)).astype(np.float32)
        window = [(0, step) for step in range(-HALF_WINDOW, HALF_WINDOW + 1)]
        if on_grid:
            window = [(0, -3), *((row, column) for row in (-1, 0, 1) for column in range(-2, 3)), (0, 3)]
        distances = self._distances(window)
        self.window = np.where(distances.min(-1) < 0.75, distances.argmin(-1), beams)  # N stands for beyond the edge
        raw_box, self.action_space = Align.spaces(settings)
        if action != "raw":
            offsets = GRID_MOVES if on_grid else [(0, step) for step in OFFSETS[action]]
            self.offsets = self._distances(offsets).argmin(-1)  # [anchor, offset]
            self.counts = np.ceil(np.array(COUNTS[action]) * codebook.first_probes(settings).sum() / 16).astype(int)
            self.distance_rank = self.probed.distances(self.served.places).argsort(kind="stable").argsort()
            sizes = [len(offsets), len(self.counts)]
            self.action_space = spaces.MultiDiscrete(sizes) if action == "compact" else spaces.Discrete(np.prod(sizes))
        # A slot is kept as its raw observation, or as its evidence, a zero for past the edge, its level and its probes.
        self.slot_size = raw_box.shape[0] - settings.context_size if self.raw_features else beams + 3
        filtered_size = (history + 1) * (2 * HALF_WINDOW + 3) + PAST_ANCHORS + 2
        size = history * self.slot_size + 1 if self.raw_features else filtered_size
        highest = np.array([10] * size + [LARGEST_CONTEXT] * settings.context_size, np.float32)
        self.observation_space = spaces.Box(-highest, highest)

    def _distances(self, offsets: Any) -> np.ndarray:
        """From each narrow beam's place, moved by each offset, to every narrow beam: [N, offsets, N]."""
        return np.stack([self.served.distances(self.served.places + offset) for offset in offsets], 1)

    def state_fields(self) -> list[tuple[Any, ...]]:
        """The last slots, the belief, the anchor, and where the earlier anchors lie from it."""
        return [
            ("slots", np.float32, (self.history, self.slot_size)),
            ("belief", np.float32, (self.settings.num_narrow + 1,)),
            ("anchor", np.int64),
            ("trail", np.float32, (PAST_ANCHORS,)),
        ]

    def observe(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The features [batch, size] for observations [batch, 3P + 3], after updating `state` with this slot.

        The belief is blurred by the user's likely move, and weighted by exp(evidence / noise).
        """
        s, rows, column_of = self.settings, np.arange(len(obs))[:, None], self.served.places[:, 1]
        observation = read_align(obs, s)
        energy = np.square(obs[:, : 2 * s.probe_beams]).sum(-1)
        noise = 10 ** (-likely_level_db(observation, s) / 10) + INTERFERENCE * energy
        evidence = self.filter.evidence(observation) * (INTERFERENCE / noise)[:, None]
        slots, belief, trail = state["slots"], state["belief"], state["trail"]
        weights = (product(belief[:, :-1], self.moves) + 1e-9) * np.exp(evidence / INTERFERENCE)
        belief[:, :-1] = weights / weights.sum(-1, keepdims=True)
        anchor = weights.argmax(-1)
        moved = np.where(observation.slot > 0, column_of[anchor] - column_of[state["anchor"]], 0)
        state["anchor"] = anchor
        trail[:, 1:], trail[:, 0] = trail[:, :-1] + moved[:, None], moved
        position = (anchor + 0.5) * (2 / s.num_narrow) - 1
        slots[:, 1:] = slots[:, :-1].copy()
        context = observation.context[:, : s.context_size]
        if self.raw_features:
            slots[:, 0] = obs[:, : self.slot_size]
            return np.column_stack([slots.reshape(len(obs), -1), position, context]).astype(np.float32)
        slots[:, 0, :-3] = evidence
        slots[:, 0, -2], slots[:, 0, -1] = observation.level_db / 40, observation.measured.mean(-1)
        window = self.window[anchor]
        around = slots[rows, :, window].transpose(0, 2, 1).reshape(len(obs), -1)
        scalars = position, np.abs(position), evidence.max(-1), observation.slot / s.slots
        past = slots[..., -2], slots[..., -1], (trail / MAX_ANCHOR_DISTANCE).clip(-1, 1)
        return np.column_stack([around, belief[rows, window], *past, *scalars, context]).astype(np.float32)

    def command(self, action: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The environment's actions [batch, P + 1]: serve the anchor plus the offset, and probe around that beam."""
        if self.action == "raw":
            return action
        offset, count = np.divmod(action, len(self.counts)) if self.action == "discrete" else action.T
        serve = self.offsets[state["anchor"], offset]
        return align_action(self.distance_rank[serve] < self.counts[count][:, None], serve)
