"""What the two bounds share: they choose a beam without measuring."""

from typing import Any

import numpy as np

from beam_align.agents.base import BuiltIn, given_probing
from beam_env import ACCESS, Settings
from beam_env.observation import align_action


class Blind(BuiltIn):
    """Measures nothing, but for the one try that initial access always charges."""

    needs_array = False

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        return ({} if settings.env_id == ACCESS else {"first_probes": ()}) | given_probing(settings)

    def serve(self, beam: np.ndarray) -> np.ndarray:
        """The actions that serve these narrow beams, in either environment."""
        s = self.settings
        if s.env_id == ACCESS:
            return np.stack([beam + s.probe_beams - s.narrow_beams, np.ones_like(beam)], -1)
        return align_action(np.zeros(s.probe_beams, bool), beam)
