"""The sampled DNN of Qi et al."""

from beam_align.agents.base import OptionSet
from beam_align.agents.calibrated.agent import CalibratedAgent


class SampledDnn(CalibratedAgent):
    """Measures every fourth narrow beam, or `first_probes`, and classifies with the CNN of the published results."""

    Options = OptionSet
    usual = "narrow"
