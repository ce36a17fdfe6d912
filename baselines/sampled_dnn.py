"""The sampled DNN of Qi et al."""

from typing import Any

from beam_align.agents.base import NoOptions
from beam_align.agents.cbt import CbtAgent
from beam_env import Settings


class SampledDnn(CbtAgent):
    """Measures every fourth narrow beam and classifies, with the CNN that the published figures came from."""

    Options = NoOptions
    inputs = "narrow"

    def choose_probing(self, settings: Settings) -> dict[str, Any]:
        return {"probe_codebook": "narrow"}
