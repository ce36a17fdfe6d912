"""The papers' other schemes. Each adds a part to the network, or changes how the wide beams are chosen."""

from beam_align.agents.calibrated.agent import AdaptiveAgent, CalibratedAgent


class CnnLstm(CalibratedAgent):
    """The CNN, followed by an LSTM over the slots."""

    recurrent = True


class CaLstm(CnnLstm):
    """The CNN, channel attention and the LSTM."""

    attention = True


class CnnAdaptiveMpc(AdaptiveAgent):
    """Measures the likeliest wide beams (MPC), in place of those nearest to the served beam (ONC)."""

    criterion = "mpc"


class CnnEnhancedOnc(AdaptiveAgent):
    """Chooses its wide beams with an auxiliary LSTM, which predicts the best wide beam of the next slot."""

    auxiliary = True


class CnnEnhancedMpc(CnnEnhancedOnc, CnnAdaptiveMpc):
    """The auxiliary LSTM with MPC."""


class CaAdaptiveOnc(AdaptiveAgent, CaLstm):
    """Channel attention with ONC."""


class CaAdaptiveMpc(CnnAdaptiveMpc, CaLstm):
    """Channel attention with MPC."""


class CaEnhancedOnc(CnnEnhancedOnc, CaLstm):
    """Channel attention and the auxiliary LSTM with ONC."""


class CaEnhancedMpc(CnnEnhancedMpc, CaLstm):
    """Channel attention and the auxiliary LSTM with MPC."""
