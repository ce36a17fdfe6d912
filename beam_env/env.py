"""The Gymnasium environments: one row of a link."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded

from beam_env.errors import InputError, unknown
from beam_env.kernels.layout import OVER
from beam_env.link import Link
from beam_env.resolve import make_settings
from beam_env.tasks.catalogue import ACCESS, ALIGN, ALIGN_3GPP, DESIGN

RENDERING = {"render_modes": ["rgb_array"], "render_fps": 10}


def make_viewer(render_mode: str | None, link: Link) -> Any:
    """The viewer that draws this link, or None if no rendering was asked for."""
    if render_mode is None:
        return None
    if render_mode != "rgb_array":
        raise unknown("render_mode", render_mode, ["rgb_array"])
    from beam_env.viewer import DesignViewer, Viewer

    return DesignViewer(link) if link.settings.task.designs_beams else Viewer(link)


class LinkEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """The base class of the single environments."""

    metadata = RENDERING
    env_id: str

    def __init__(self, render_mode: str | None = None, **settings: Any) -> None:
        self.render_mode = render_mode
        self.settings = make_settings(self.env_id, **settings)
        self.link = Link(self.settings, 1)
        self.observation_space, self.action_space = self.link.observation_space, self.link.action_space
        self._action_shape = self.action_space.shape
        self._viewer = make_viewer(render_mode, self.link)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        link = self.link
        if options:
            raise InputError(f"reset takes no options, not {list(options)}")
        if seed is not None:
            link.seed(link.all_rows, [seed])
            super().reset(seed=int(seed))
        obs = link.new_obs()
        link.reset(link.all_rows, obs)
        return obs[0], {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        link = self.link
        if link.cursor.item(OVER):
            raise ResetNeeded("call reset() before the first step, and after an episode has ended")
        obs, outcome = (self._viewer or link).step(action, self._action_shape)
        reward, gain, probes, scored, *own = outcome.ravel().tolist()
        info = {"gain": gain, "probes": int(probes), "scored": scored > 0}
        if own:
            info.update(zip(link.task.own_info, own, strict=True))
        return obs[0], reward, link.cursor.item(OVER) > 0, False, info

    def beam_gains(self) -> np.ndarray:
        """The labels, for training and scoring only: G_N of every narrow beam in the slot that is scored next."""
        if not self.link.started:
            raise ResetNeeded("call reset() before beam_gains()")
        return self.link.beam_gains()[0]

    def render(self) -> Any:
        return self._viewer.draw(0) if self._viewer else None


class BeamAlignEnv(LinkEnv):
    """A base station picks which beams to measure, and which narrow beam to serve a moving user with.

    ## Actions
    `MultiDiscrete([2] * P + [N])`: flags for the probe beams to measure next, then the narrow beam to serve in
    the slot just measured.

    ## Observations
    `Box` of 3P + 3 values: the real parts, the imaginary parts, and flags for what the slot has measured; then the
    level of the strongest measured beam (dB over the noise / 40), the share of the slots done, and round / rounds.
    The signal is divided by its largest measured magnitude. Without phase, magnitudes take the real parts' place.
    With `context=True`, the side information follows.

    ## Reward
    G_N - `probe_cost` * probes on the last round of a slot, and 0 on the others.

    ## Start and end
    `reset` measures `first_probes` in slot 1. The episode terminates when its last slot is scored.

    ## Arguments
    The fields of `beam_env.Settings`, and `render_mode`.
    """

    env_id = ALIGN


class BeamAlign3GPPEnv(BeamAlignEnv):
    """`BeamAlignEnv` with other defaults: the TR 38.901 channel, a planar array, and RSRP reports of Set B."""

    env_id = ALIGN_3GPP


class BeamDesignEnv(LinkEnv):
    """A base station makes up the vectors that it measures, and the one that it serves a moving user with.

    ## Actions
    `Box` within ±1 of [`max_probes` + 1, 2, antennas], flattened: each vector's real parts, then its imaginary parts.
    The last vector is served in the slot just measured, and the others are measured next. Each is scaled to unit
    norm, and w hears `h @ w`. A probe of zeros is neither measured nor charged.

    ## Observations
    Those of `BeamAlignEnv`, with the vectors of the last round in their order. P is the larger of `max_probes` and the
    number of first probes.

    ## Reward
    `mrt_gain` - `probe_cost` * probes on the last round of a slot, and 0 on the others. `mrt_gain` is the served
    power over that of the best possible vector.

    ## Start and end
    `reset` measures `first_probes` of `probe_codebook` in slot 1. The episode terminates when its last slot is scored.

    ## Arguments
    The fields of `beam_env.Settings`, and `render_mode`.
    """

    env_id = DESIGN


class BeamAccessEnv(LinkEnv):
    """A mobile that has just woken up tries beams of its own array, one at a time, until it settles on one.

    ## Actions
    `MultiDiscrete([P, 2])`: a beam, and 0 to try it or 1 to settle on it.

    ## Observations
    `Box` of 2P + 5 values: the magnitudes tried in this slot over their largest, and flags for those beams; then
    the level of the strongest (dB over the noise / 40), the share of the slots done, tries / P, (the beam settled
    on in the slot before + 1) / P, and that beam's measured level. With `context=True`, the side information follows.

    ## Reward
    -`probe_cost` for each try, and G_N for settling. Settling on a beam that the slot has not tried is a try too.
    After P tries the slot settles on the strongest.

    ## Start and end
    `reset` starts slot 1 with nothing tried. The episode terminates when its last slot settles.

    ## Arguments
    The fields of `beam_env.Settings`, and `render_mode`.
    """

    env_id = ACCESS
