"""The wideband power of every beam: P = the sum over taps of |h . w|^2. Each vector lane holds one beam."""

from typing import Any, NamedTuple

import numpy as np

from beam_env.kernels.compiling import VECTOR_LANES, aligned_zeros, kernel, padded
from beam_env.kernels.lanes import Complex, fused, load, plus_times, repeat, store
from beam_env.kernels.tr38901.state import TAP_LANES

TAPS_AT_ONCE = 4


class Beams(NamedTuple):
    """The beams at both ends of the link, and the working memory for applying them.

    The beams in one row of a grid combine the array's rows alike. So the rows are combined first, once for each
    distinct way, and a beam then needs only one weight for each column.
    """

    row_weights: np.ndarray  # complex [ways, rows]; without any, the beams apply to the elements themselves
    blocks: np.ndarray  # [blocks, inputs, 2, lanes] with a beam in each lane; the probe beams come first
    spans: np.ndarray  # [blocks, 2] the first input that a block uses, and the one after its last
    user_weights: np.ndarray  # complex [U, the user's elements]
    channel: np.ndarray  # [antennas, 2, TAP_LANES] of each tap, through one of the user's beams
    inputs: np.ndarray  # [ways * columns, 2, TAP_LANES] the same with the rows combined
    pair_powers: np.ndarray  # [U, blocks * lanes]
    powers: np.ndarray  # of the agent's choices: the beams, or the pairs


def new_beams(weights: np.ndarray, rows: int, user_weights: np.ndarray, pairs_per_beam: int) -> Beams:
    """From the weights [antennas, beams] on an array of so many rows, and the user's [elements, U]."""
    antennas, row_weights = len(weights), np.zeros((0, rows))
    if factors := _factors(weights.T.reshape(weights.shape[1], rows, -1)):
        row_weights, weights = factors
    lanes = padded(weights.shape[1], VECTOR_LANES)
    by_block = np.pad(weights, [(0, 0), (0, lanes - weights.shape[1])]).reshape(len(weights), -1, VECTOR_LANES)
    blocks = aligned_zeros(lanes // VECTOR_LANES, len(weights), 2, VECTOR_LANES)
    blocks[:, :, 0], blocks[:, :, 1] = by_block.real.swapaxes(0, 1), by_block.imag.swapaxes(0, 1)
    is_used = by_block.any(-1)
    return Beams(
        row_weights=np.ascontiguousarray(row_weights, np.complex64),
        blocks=blocks,
        spans=np.column_stack([is_used.argmax(0), len(is_used) - is_used[::-1].argmax(0)]),
        user_weights=np.ascontiguousarray(user_weights.T, np.complex64),
        channel=aligned_zeros(antennas, 2, TAP_LANES),
        inputs=aligned_zeros(len(weights), 2, TAP_LANES),
        pair_powers=aligned_zeros(user_weights.shape[1], lanes),
        powers=aligned_zeros(lanes * pairs_per_beam),
    )


def _factors(beams: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Row weights [ways, rows] and weights [ways * columns, beams] that make up the beams [beams, rows, columns].

    None if a beam is no such product, or if that saves nothing.
    """
    count, rows, columns = beams.shape
    first = beams[:, 0, :1]
    if rows == 1 or not first.all():
        return None
    down, across = beams[:, :, 0] / first, beams[:, 0]
    _, examples, way = np.unique(down.round(9), return_index=True, return_inverse=True, axis=0)
    if 4 * len(examples) > count or not np.allclose(down[:, :, None] * across[:, None], beams, 0, 1e-9):
        return None
    order = examples.argsort()  # as they first appear, so that a block's inputs lie together
    weights = np.zeros((len(examples), columns, count), complex)
    weights[order.argsort()[way], :, np.arange(count)] = across
    return down[examples[order]], weights.reshape(-1, count)


@kernel
def choice_powers(site: Any, elements: np.ndarray, taps: int, beams: Beams) -> None:
    """Fill `beams.powers` with the power of each pair, or of each beam through the user's best beam for it."""
    pairs, powers, user_beams = beams.pair_powers, beams.powers, len(beams.user_weights)
    for user_beam in range(user_beams):
        own = pairs[user_beam] if user_beams > 1 else powers
        for beam in range(len(own)):
            own[beam] = 0
        for pair in range(len(elements)):  # of polarisations
            if site.polarisations == 1 and site.ue_elements == 1:
                add_channel_powers(site, elements[pair, 0][: len(beams.channel)], taps, beams, own)
                continue
            _combine(elements[pair], beams.user_weights[user_beam], taps, beams.channel)
            add_channel_powers(site, beams.channel, taps, beams, own)
    for user_beam in range(user_beams if user_beams > 1 else 0):
        for beam in range(pairs.shape[1]):
            if site.pairs_per_beam > 1:
                powers[beam * user_beams + user_beam] = pairs[user_beam, beam]
            elif user_beam == 0 or pairs[user_beam, beam] > powers[beam]:
                powers[beam] = pairs[user_beam, beam]


@kernel
def add_channel_powers(site: Any, channel: np.ndarray, taps: int, beams: Beams, powers: np.ndarray) -> None:
    """Add each beam's power in the channel [antennas, 2, TAP_LANES] to powers [blocks * lanes]."""
    by_row = channel.reshape(site.rows, site.columns, 2, TAP_LANES)
    for way, weights in enumerate(beams.row_weights):
        _combine(by_row, weights, taps, beams.inputs[way * site.columns : (way + 1) * site.columns])
    _add_powers(beams.inputs if len(beams.row_weights) else channel, taps, beams, powers)


@kernel
def _combine(parts: np.ndarray, weights: np.ndarray, taps: int, out: np.ndarray) -> None:
    """out [n, 2, taps] = the sum over k of weights[k] * parts[k]."""
    for n in range(len(out)):
        for first in range(0, taps, VECTOR_LANES):
            total = repeat(0), repeat(0)
            for k, weight in enumerate(weights):
                if weight != 0:
                    part = load(parts, (k, n, 0, first)), load(parts, (k, n, 1, first))
                    total = plus_times(total, part, (repeat(weight.real), repeat(weight.imag)))
            store(out, (n, 0, first), total[0])
            store(out, (n, 1, first), total[1])


@kernel
def _add_powers(inputs: np.ndarray, taps: int, beams: Beams, powers: np.ndarray) -> None:
    """Add each beam's power in inputs [inputs, 2, taps] to powers [blocks * lanes].

    The taps are taken in fours, so those up to the next multiple of four must be zeros.
    """
    for block in range(len(beams.blocks)):
        power = load(powers, (block * VECTOR_LANES,))
        for tap in range(0, taps, TAPS_AT_ONCE):
            a = b = c = d = (repeat(0), repeat(0))
            for n in range(beams.spans[block, 0], beams.spans[block, 1]):
                weight = load(beams.blocks, (block, n, 0, 0)), load(beams.blocks, (block, n, 1, 0))
                a = _add_antenna(a, weight, inputs, n, tap)
                b = _add_antenna(b, weight, inputs, n, tap + 1)
                c = _add_antenna(c, weight, inputs, n, tap + 2)
                d = _add_antenna(d, weight, inputs, n, tap + 3)
            for real, imag in (a, b, c, d):
                power = fused(real, real, fused(imag, imag, power))
        store(powers, (block * VECTOR_LANES,), power)


@kernel
def _add_antenna(total: Complex, weight: Complex, elements: np.ndarray, antenna: int, tap: int) -> Complex:
    """total + weight * the tap's channel at this antenna, in complex arithmetic."""
    at, lane = np.uint64(antenna), np.uint64(tap)
    return plus_times(total, weight, (repeat(elements[at, 0, lane]), repeat(elements[at, 1, lane])))
