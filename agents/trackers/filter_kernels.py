"""The loops of the grid filter. They take one row of a batch at a time, so that its belief stays in the cache."""

from typing import Any, NamedTuple

import numpy as np

from beam_env.kernels.arithmetic import exp_of_negative
from beam_env.kernels.compiling import kernel

NEGLIGIBLE = 2e-6  # a cell with less chance than this is left out of sums over the cells
LEAST_LOG = -40.0  # of a likelihood, below the highest
LEAST_AMPLITUDE = 0.03
MEAN, VARIANCE, TRACKED = range(-3, 0)  # the rows of a state after its belief, which are about the path's amplitude
WEIGHT, CLUTTER, SPREAD, FADING = range(4)  # the columns of the hypotheses


class Grid(NamedTuple):
    """What the filter knows in advance, and its working memory."""

    patterns: np.ndarray  # [P, 3, cells] each beam's conjugate response, real and imaginary, and its power
    hypotheses: np.ndarray  # [hypotheses, 4]
    jump: np.ndarray  # [rates] the chance that is added to each cell
    rates: np.ndarray  # [rates] in cells a slot
    origins: np.ndarray  # int [rates, 5] the rates from which each one gets chance in a slot
    shares: np.ndarray  # [rates, 5] the share of their chance that it gets
    sums: np.ndarray  # [3, cells] of `patterns` over the measured beams, the first two weighted by their signals
    terms: np.ndarray  # [4, hypotheses, cells]
    likelihood: np.ndarray  # [3, cells] the likelihood, and the amplitude's mean and variance after this slot
    drifted: np.ndarray  # [rates, cells]
    line: np.ndarray  # [3 * cells]


@kernel
def shift(belief: np.ndarray, rates: np.ndarray, line: np.ndarray, moved: np.ndarray) -> None:
    """Move a belief [rates, cells] at its rates. What passes endfire comes back mirrored, at the opposite rate."""
    cells = belief.shape[1]
    for index, rate in enumerate(rates):
        own, mirrored, out = belief[index], belief[len(rates) - 1 - index], moved[index]
        whole, part = int(np.floor(rate)), np.float32(rate % 1)
        for cell in range(abs(whole) + 1):
            line[cells - 1 - cell], line[2 * cells + cell] = mirrored[cell], mirrored[cells - 1 - cell]
        middle, near, far = line[cells:], line[cells - whole :], line[cells - whole - 1 :]
        for cell in range(cells):
            middle[cell] = own[cell]
        for cell in range(cells):
            out[cell] = (np.float32(1) - part) * near[cell] + part * far[cell]


@kernel
def shift_all(beliefs: np.ndarray, rates: np.ndarray, line: np.ndarray, moved: np.ndarray) -> None:
    """`shift` for a batch."""
    for row in range(len(beliefs)):
        shift(beliefs[row], rates, line, moved[row])


@kernel
def _move(grid: Grid, belief: np.ndarray) -> None:
    """One slot: some of each rate's chance drifts to other rates, and then the angles move."""
    for rate in range(len(belief)):
        origins, shares, out = grid.origins[rate], grid.shares[rate], grid.drifted[rate]
        a, b, c, d, e = (
            belief[origins[0]],
            belief[origins[1]],
            belief[origins[2]],
            belief[origins[3]],
            belief[origins[4]],
        )
        v, w, x, y, z = shares[0], shares[1], shares[2], shares[3], shares[4]
        for cell in range(len(out)):
            out[cell] = v * a[cell] + w * b[cell] + x * c[cell] + y * d[cell] + z * e[cell]
    shift(grid.drifted, grid.rates, grid.line, belief)


@kernel
def _sum_rates(belief: np.ndarray, out: np.ndarray) -> None:
    for cell in range(len(out)):
        out[cell] = 0
    for rate in range(len(belief)):  # iterating over the array itself would hide that its rows are contiguous
        of_rate = belief[rate]
        for cell in range(len(out)):
            out[cell] += of_rate[cell]


@kernel
def _total(values: np.ndarray) -> float:
    total = 0.0
    for value in values:
        total += value
    return total


@kernel
def correlate(signal: np.ndarray, measured: np.ndarray, patterns: np.ndarray, sums: np.ndarray) -> tuple[float, int]:
    """The matched filter over the measured beams alone. It fills `Grid.sums`, and returns their energy and count."""
    real, imag, pattern_energy, energy, count = sums[0], sums[1], sums[2], 0.0, 0
    for cell in range(len(real)):
        real[cell] = imag[cell] = pattern_energy[cell] = 0
    for beam in range(len(signal)):
        if measured[beam]:
            a, b, c, d, power = (
                signal[beam].real,
                signal[beam].imag,
                patterns[beam, 0],
                patterns[beam, 1],
                patterns[beam, 2],
            )
            for cell in range(len(real)):
                real[cell] += a * c[cell] - b * d[cell]
                imag[cell] += a * d[cell] + b * c[cell]
                pattern_energy[cell] += power[cell]
            energy, count = energy + a * a + b * b, count + 1
    return energy, count


@kernel
def correlate_all(signals: np.ndarray, measured: np.ndarray, patterns: np.ndarray, sums: np.ndarray) -> None:
    """`correlate` for a batch."""
    for row in range(len(signals)):
        correlate(signals[row], measured[row], patterns, sums[row])


@kernel
def _score_hypotheses(grid: Grid, state: np.ndarray, peak: float, energy: float, count: int, is_new: bool) -> None:
    """Fill `Grid.terms`: a log likelihood, its width, and the mean and the variance of the amplitude A.

    The model is y = A exp(j phi) a + noise + clutter. The phase is integrated out exactly, and A, Gaussian around the
    tracked one, at its peak.
    """
    f, match, pattern_energy, means, variances = np.float32, grid.line, grid.sums[2], state[MEAN], state[VARIANCE]
    tracked = state[TRACKED, 0]
    for cell in range(len(means)):
        match[cell] = f(peak) * np.sqrt(grid.sums[0, cell] ** 2 + grid.sums[1, cell] ** 2)
    for number, hypothesis in enumerate(grid.hypotheses):
        noise = 1 + hypothesis[CLUTTER] * tracked**2
        constant = f(np.log(hypothesis[WEIGHT]) - count * np.log(noise) - energy * peak**2 / noise)
        per_noise, change = f(1 / noise), f((hypothesis[SPREAD if is_new else FADING] * tracked) ** 2)
        logs, widths = grid.terms[0, number], grid.terms[1, number]
        amplitudes, spreads = grid.terms[2, number], grid.terms[3, number]
        for cell in range(len(means)):
            prior = f(2) * (variances[cell] + change)
            stiffness = f(1) / prior
            pull = match[cell] * per_noise + stiffness * means[cell]
            curvature = pattern_energy[cell] * per_noise + stiffness
            spreads[cell] = f(0.5) / curvature
            amplitudes[cell] = f(2) * pull * spreads[cell]
            logs[cell] = constant + (amplitudes[cell] * pull - stiffness * means[cell] * means[cell])
            widths[cell] = curvature * prior * (f(1) + f(4 * np.pi) * per_noise * amplitudes[cell] * match[cell])


@kernel
def _mix_hypotheses(grid: Grid) -> None:
    """Fill `Grid.likelihood` from `Grid.terms`."""
    logs, likelihood, means, variances = grid.terms[0], grid.likelihood[0], grid.likelihood[1], grid.likelihood[2]
    for cell in range(len(likelihood)):
        likelihood[cell] = means[cell] = variances[cell] = 0
        grid.line[cell] = logs[0, cell]
    for number in range(1, len(logs)):
        of_hypothesis = logs[number]
        for cell in range(len(likelihood)):
            grid.line[cell] = max(grid.line[cell], of_hypothesis[cell])
    highest = grid.line[0]
    for cell in range(len(likelihood)):
        highest = max(highest, grid.line[cell])
    for number in range(len(logs)):
        chances, widths, amplitudes, spreads = (
            logs[number],
            grid.terms[1, number],
            grid.terms[2, number],
            grid.terms[3, number],
        )
        for cell in range(len(likelihood)):
            chances[cell] = exp_of_negative(max(chances[cell] - highest, np.float32(LEAST_LOG))) / np.sqrt(widths[cell])
        for cell in range(len(likelihood)):
            likelihood[cell] += chances[cell]
            means[cell] += chances[cell] * amplitudes[cell]
            variances[cell] += chances[cell] * spreads[cell]
    for cell in range(len(likelihood)):
        means[cell] = max(means[cell] / likelihood[cell], np.float32(LEAST_AMPLITUDE))
        variances[cell] /= likelihood[cell]


@kernel
def _track_amplitude(model: Any, grid: Grid, angle: np.ndarray, is_new: bool, state: np.ndarray) -> None:
    """Smooth the path's amplitude. The less a user moves, the more each angle keeps an amplitude of its own."""
    means, variances, logs, counted = grid.likelihood[1], grid.likelihood[2], 0.0, 0.0
    for cell in range(len(angle)):
        if angle[cell] > NEGLIGIBLE:
            logs, counted = logs + angle[cell] * np.log(means[cell]), counted + angle[cell]
    memory = 0.0 if is_new else model.amplitude_memory
    tracked = state[TRACKED, 0] = np.float32(state[TRACKED, 0] ** memory * np.exp((1 - memory) * logs / counted))
    kept = np.float32(model.steadiness)
    for cell in range(len(angle)):
        state[MEAN, cell] = tracked + kept * (means[cell] - tracked)
        state[VARIANCE, cell] = kept * variances[cell]


@kernel
def update(
    models: np.ndarray, grid: Grid, signal: np.ndarray, measured: np.ndarray, peaks: np.ndarray, states: np.ndarray,
    first: int, now: np.ndarray, ahead: np.ndarray,
) -> None:  # fmt: skip
    """Weigh each row's belief by its measurements, and move it on. Its part of states [batch, n] begins at `first`.

    It fills the chances [batch, cells] of each angle now and in the next slot.
    """
    model, (rates, cells) = models[0], grid.drifted.shape
    for row in range(len(states)):
        state = states[row, first : first + (rates - MEAN) * cells].reshape(-1, cells)
        belief, angle, factors = state[:rates], now[row], grid.likelihood[0]
        is_new = state[TRACKED, 0] == 0
        if is_new:
            state[TRACKED, 0] = peaks[row] / np.sqrt(model.first_gain)
            for cell in range(cells):
                state[MEAN, cell] = state[TRACKED, 0]
        energy, count = correlate(signal[row], measured[row], grid.patterns, grid.sums)
        _score_hypotheses(grid, state, peaks[row], energy, count, is_new)
        _mix_hypotheses(grid)
        _sum_rates(belief, angle)
        jump = np.float32(_total(grid.jump))
        for cell in range(cells):
            angle[cell] = (angle[cell] + jump) * factors[cell]
        scale = np.float32(1 / _total(angle))
        for cell in range(cells):
            angle[cell] *= scale
            factors[cell] *= scale
        for rate in range(rates):
            own, added = belief[rate], grid.jump[rate]
            for cell in range(cells):
                own[cell] = (own[cell] + added) * factors[cell]
        _track_amplitude(model, grid, angle, is_new, state)
        _move(grid, belief)
        _sum_rates(belief, ahead[row])


@kernel
def predict(grid: Grid, beliefs: np.ndarray, slots: int, chances: np.ndarray) -> None:
    """Move beliefs [batch, rates, cells] on by so many slots, and fill the chances [batch, cells] of the angles."""
    for row in range(len(beliefs)):
        for _ in range(slots):
            _move(grid, beliefs[row])
        _sum_rates(beliefs[row], chances[row])


@kernel
def cover(
    chances: np.ndarray, detections: np.ndarray, which: np.ndarray, most: int, least: float, left: np.ndarray,
    flags: np.ndarray, covered: np.ndarray,
) -> None:  # fmt: skip
    """The loop of `AngleFilter.propose`. Each row has one of the detections [cells, P]. `left` is working memory.

    At the start, `covered` holds what each beam covers alone.
    """
    _, cells, beams = detections.shape
    uncovered, worth = left[:cells], left[cells:]
    for row in range(len(chances)):
        detection = detections[which[row]]
        for beam in range(beams):
            worth[beam] = covered[row, beam]
        for cell in range(cells):
            uncovered[cell] = chances[row, cell]
        for _ in range(min(most, beams)):
            best, highest = 0, -np.inf
            for beam in range(beams):
                if worth[beam] > highest and not flags[row, beam]:
                    best, highest = beam, worth[beam]
            if highest < least:
                break
            flags[row, best], covered[row, best] = True, max(highest, 0.0)
            for cell in range(cells):
                if uncovered[cell] > NEGLIGIBLE:
                    taken = uncovered[cell] * detection[cell, best]
                    uncovered[cell] -= taken
                    _add_cell(-taken, detection[cell], worth)
        for beam in range(beams):
            if not flags[row, beam]:
                covered[row, beam] = max(worth[beam], 0.0)


@kernel
def _add_cell(chance: np.float32, detection: np.ndarray, worth: np.ndarray) -> None:
    if abs(chance) > NEGLIGIBLE:
        for beam in range(len(worth)):
            worth[beam] += chance * detection[beam]
