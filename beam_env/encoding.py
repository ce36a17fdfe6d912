"""Observations and actions in the form that RL algorithms learn from. One encoding serves every face."""

from typing import Any, Literal, Protocol

import numpy as np
from gymnasium import spaces

from beam_env.blas import product
from beam_env.errors import InputError, unknown
from beam_env.link import make_spaces
from beam_env.matched_filter import MatchedFilter
from beam_env.observation import align_action, likely_level_db, read_align, wide_position
from beam_env.settings import ALIGN, Settings

REACH = 8  # narrow beams to either side of the anchor that the features show
TRAIL = 8  # earlier anchors that the features show
TRAIL_REACH = 12  # narrow beams, beyond which an earlier anchor only shows as far
DRIFT = 1.5 / 64  # scale of the user's move in one slot, as a share of the narrow beams
CLUTTER = 0.03  # share of the received energy that is taken to be interference
OFFSETS = {"compact": (-3, -2, -1, 0, 1, 2, 3), "discrete": (-2, -1, 0, 1, 2)}
COUNTS = {"compact": (3, 4, 5, 6, 8, 11, 16), "discrete": (4, 6, 8, 16)}  # of 16 wide beams


class Encoding(Protocol):
    """Stands between the environment and a policy, for a batch. Both methods may change `state`."""

    observation_space: Any
    action_space: Any

    def state_fields(self) -> list[tuple[Any, ...]]:
        """The fields of a row's state, as NumPy takes them. They are zero at the start of an episode."""

    def observe(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        """What the policy sees."""

    def command(self, action: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The environment's action for the policy's."""


class BeamEncoding:
    """Features and actions relative to an anchor: the likeliest beam, by the matched filter's output so far.

    `features="matched-filter"` shows that output around the anchor for the last `history` slots, the belief made from
    it, and the earlier anchors; `"raw"` shows those slots' observations, and the anchor. `action="compact"` is an
    offset of the served beam from the anchor, and a number of wide beams to measure around the served one;
    `"discrete"` is a smaller choice of the two as one number; `"raw"` is the environment's own.
    """

    action_space: Any

    def __init__(
        self,
        settings: Settings,
        features: Literal["matched-filter", "raw"] = "matched-filter",
        history: int = 4,
        action: Literal["compact", "discrete", "raw"] = "compact",
    ) -> None:
        if (settings.env_id, settings.probe_codebook, settings.rounds) != (ALIGN, "wide", 1):
            raise InputError(f"this encoding is for {ALIGN} with the wide codebook and one round")
        if features not in ("matched-filter", "raw"):
            raise unknown("features", features, ("matched-filter", "raw"))
        if action not in (*OFFSETS, "raw"):
            raise unknown("action", action, (*OFFSETS, "raw"))
        if not (isinstance(history, int) and 1 <= history <= 1_000):
            raise InputError(f"history must be a whole number from 1 to 1,000, not {history!r}")
        self.settings, self.history, self.raw_features, self.action = settings, history, features == "raw", action
        self.filter = MatchedFilter(settings)
        beams = np.arange(settings.narrow_beams)
        moves = (1 + ((beams[:, None] - beams) / (DRIFT * len(beams))) ** 2) ** -1.5  # Student's t: some users jump
        self.moves = (moves / moves.sum(-1, keepdims=True)).astype(np.float32)
        raw_box, self.action_space = make_spaces(settings)
        if action != "raw":
            self.offsets = np.array(OFFSETS[action])
            self.counts = np.ceil(np.array(COUNTS[action]) * settings.wide_beams / 16).astype(int)
            sizes = [len(self.offsets), len(self.counts)]
            self.action_space = spaces.MultiDiscrete(sizes) if action == "compact" else spaces.Discrete(np.prod(sizes))
        # Each slot leaves the raw observation, or its evidence (padded for the window), its level and its probes.
        self.kept = raw_box.shape[0] if self.raw_features else settings.narrow_beams + 2 * REACH + 2
        size = history * self.kept + 1 if self.raw_features else (history + 1) * (2 * REACH + 3) + TRAIL + 2
        self.observation_space = spaces.Box(-10, 10, (size,), np.float32)

    def state_fields(self) -> list[tuple[Any, ...]]:
        return [
            ("slots", np.float32, (self.history, self.kept)),
            ("belief", np.float32, (self.settings.narrow_beams + 2 * REACH,)),
            ("anchor", np.int64),
            ("trail", np.float32, (TRAIL,)),
        ]

    def observe(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        s, rows = self.settings, np.arange(len(obs))
        heard = read_align(obs, s)
        noise = 10 ** (-likely_level_db(heard, s) / 10) + CLUTTER * np.square(obs[:, : 2 * s.wide_beams]).sum(-1)
        evidence = self.filter.evidence(heard) * (CLUTTER / noise)[:, None]
        slots, belief, trail = state["slots"], state["belief"], state["trail"]
        weights = (product(belief[:, REACH:-REACH], self.moves) + 1e-9) * np.exp(evidence / CLUTTER)
        belief[:, REACH:-REACH] = weights / weights.sum(-1, keepdims=True)
        anchor = weights.argmax(-1)
        moved, state["anchor"] = np.where(heard.slot > 0, anchor - state["anchor"], 0), anchor
        trail[:, 1:], trail[:, 0] = trail[:, :-1] + moved[:, None], moved
        position = (anchor + 0.5) * (2 / s.narrow_beams) - 1
        slots[:, 1:] = slots[:, :-1].copy()
        if self.raw_features:
            slots[:, 0] = obs
            return np.column_stack([slots.reshape(len(obs), -1), position]).astype(np.float32)
        slots[:, 0, REACH : -REACH - 2] = evidence
        slots[:, 0, -2], slots[:, 0, -1] = heard.level_db / 40, heard.measured.mean(-1)
        windows = np.lib.stride_tricks.sliding_window_view
        around = windows(slots, 2 * REACH + 1, -1)[rows, :, anchor].reshape(len(obs), -1)
        scalars = position, np.abs(position), evidence.max(-1), heard.slot / s.slots
        past = slots[..., -2], slots[..., -1], (trail / TRAIL_REACH).clip(-1, 1)
        parts = around, windows(belief, 2 * REACH + 1, -1)[rows, anchor], *past, *scalars
        return np.column_stack(parts).astype(np.float32)

    def command(self, action: np.ndarray, state: np.ndarray) -> np.ndarray:
        if self.action == "raw":
            return action
        s = self.settings
        offset, count = np.divmod(action, len(self.counts)) if self.action == "discrete" else action.T
        serve = np.clip(state["anchor"] + self.offsets[offset], 0, s.narrow_beams - 1)
        count = self.counts[count]
        first = np.clip(np.rint(wide_position(serve, s) - (count - 1) / 2), 0, s.wide_beams - count)
        beam = np.arange(s.wide_beams) - first[:, None]
        return align_action((beam >= 0) & (beam < count[:, None]), serve)
