"""Access time and energy of the mobile (equations 13 to 15 and Table 3 of the BRNN-LSTM paper)."""

TRY_MS = 0.2  # one reference signal, received through one RF chain

# Power draw in mW.
ANTENNA_MW = 5.4
PHASE_SHIFTER_MW = 78.0
LOW_NOISE_AMPLIFIER_MW = 20.0
CONVERTER_MW = 20.0
COMBINER_MW = 20.0
RF_CHAIN_MW = 19.0 + 5.0 + 14.0 + 5.0  # mixer, oscillator, low-pass filter and baseband amplifier


def power_mw(antennas: int) -> float:
    """Equation 14 as printed, which counts two phase shifters for each element."""
    elements = antennas * (ANTENNA_MW + 2 * PHASE_SHIFTER_MW)
    return elements + LOW_NOISE_AMPLIFIER_MW + RF_CHAIN_MW + CONVERTER_MW + COMBINER_MW


def energy_uj(tries: float, antennas: int) -> float:
    """The energy of an access that takes this many tries."""
    return power_mw(antennas) * tries * TRY_MS
