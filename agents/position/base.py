"""What the agents that serve from the position share (Morais et al., "Position Aided Beam Prediction")."""

from typing import Any

import numpy as np

from beam_align.agents.base import OptionSet, PowerAgent, Probing, StateFields
from beam_align.agents.learner import Learner, beams_of
from beam_env import InputError, Settings
from beam_env.beam_sets import highest
from beam_env.fields import option
from beam_env.observation import align_action, read_align
from beam_env.settings import FIRST_PROBES


class PositionAgent(PowerAgent, Learner):
    """Serves the beam that is likeliest at the reported position, and by default measures nothing.

    With `top_k`, a second round measures the likeliest beams, and the strongest of them is served.
    """

    class Options(OptionSet):
        top_k: int = option(0, "measure this many of the likeliest beams, and serve the strongest", 0, 1_024)

    reads_context = predicts_ahead = True

    def choose_probing(self, settings: Settings) -> Probing:
        if not settings.context:
            raise InputError("it serves from the side information, so it needs context=True")
        if self.options.top_k > settings.num_narrow:
            raise InputError(f"top_k ({self.options.top_k}) cannot exceed narrow_beams ({settings.num_narrow})")
        if self.options.top_k:
            return {"probe_codebook": "narrow", "rounds": 2, "first_probes": ()}
        probing = super().choose_probing(settings)
        return probing if probing.keys() & FIRST_PROBES else probing | {"first_probes": ()}

    def tied_settings(self) -> dict[str, Any]:
        return {name: value for name, value in beams_of(self.settings).items() if name != "wide_beams"}

    def state_fields(self) -> StateFields:
        return [self.scores_field()]

    def score_beams(self, context: np.ndarray) -> np.ndarray:
        """[batch, N] for the side information [batch, C]: the higher, the likelier that a beam is the best."""
        raise NotImplementedError

    def decide(self, obs: np.ndarray, state: np.ndarray) -> np.ndarray:
        observation = read_align(obs, self.settings)
        starting = observation.round == 0
        if starting.any():
            state["scores"][starting] = self.score_beams(observation.context[starting])
        likeliest = state["scores"].argmax(-1)
        if not self.options.top_k:
            return align_action(np.zeros(self.settings.probe_beams, bool), likeliest)
        # A report may give several beams the same power, and then the likelier one is served.
        magnitude = np.abs(observation.signal)
        is_strongest = observation.signal.any(-1, keepdims=True) & (magnitude == magnitude.max(-1, keepdims=True))
        strongest = np.where(is_strongest, state["scores"], -np.inf).argmax(-1)
        serve = np.where(is_strongest.any(-1), strongest, likeliest)
        return align_action(highest(state["scores"], self.options.top_k * starting), serve)
