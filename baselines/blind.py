"""What the two bounds share: they choose a beam without measuring."""

from typing import Any

import numpy as np

from beam_align.agents.base import BuiltIn
from beam_env import Settings
from beam_env.settings import FIRST_PROBES


class Blind(BuiltIn):
    """Measures nothing, but for the one try that initial access always charges."""

    needs_array = False

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        if "first_probes" in settings.task.unused or self.asked.keys() & FIRST_PROBES:
            return self.asked
        return self.asked | {"first_probes": ()}

    def serve(self, beam: np.ndarray) -> np.ndarray:
        """The actions that serve these narrow beams, in any environment."""
        return self.settings.task.load().serving(self.settings, beam)
