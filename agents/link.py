"""The link in torch, so that beams can be learned. It mirrors `beam_env.kernels.link`."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from beam_env import InputError, Settings, codebook
from beam_env.errors import shown
from beam_env.kernels.link import RSRP_HIGHEST_DBM, RSRP_LOWEST_DBM, RSRP_SPAN_DB
from beam_env.user_arrays import to_numpy


def measure(channels: Any, beams: Any, settings: Settings) -> Tensor:
    """What the link reports when it measures each beam once, with noise, and with gradients for the beams.

    A beam w receives y = h @ w + n, or y = sqrt(sum over the taps of |h @ w|^2) + n on a wideband source. The noise n
    is complex Gaussian of unit power, from torch's random generator. Each beam is first scaled to unit norm, after
    `constant_modulus` and `phase_bits` have been applied. A beam of zeros is not measured, and gives 0.

    The result is [..., beams], over the noise's amplitude, in the precision of the channels. It equals
    `signal * 10 ** (level_db / 20)` of `read_align`: y for `measurement="complex"`, |y| for `"power"`, |y| without
    noise for `"ideal"`, and |y| as a report holds it for `"rsrp"`. Gradients pass through all rounding as if there were
    none (straight through). A user with several antennas hears each beam through its best beam for it or, with
    `beam_pairs`, through each of its beams in turn.

    Args:
        channels: complex [..., antennas] over the noise's amplitude, as in `Dataset.channels`; [..., taps, antennas]
            if the settings have a wideband source, and with the user's antennas before the last axis if it has
            several. A torch tensor or a NumPy array.
        beams: [antennas, beams], likewise; or [..., antennas, beams], for channels that each have beams of their own.
        settings: the environment's, such as `Dataset.settings`.
    """
    if not isinstance(settings, Settings):
        raise InputError(f"settings must be Settings, such as Dataset.settings, not {shown(settings)}")
    if not settings.source.has_channels:
        raise InputError(f"settings: {settings.source.title} has no channel for each element in {settings.env_id}")
    devices = [value.device for value in (channels, beams) if isinstance(value, Tensor)]
    if len(set(devices)) > 1:
        raise InputError(f"channels and beams must be on one device, not on {devices[0]} and {devices[1]}")
    channels, beams = _as_tensor("channels", channels), _as_tensor("beams", beams)
    _check_shapes(channels, beams, settings)
    device = devices[0] if devices else None
    return report(channels.to(device), applied_weights(beams, settings).to(device, channels.dtype), settings)


def report(channels: Tensor, weights: Tensor, settings: Settings) -> Tensor:
    """`measure` without its checks, for weights that already have unit norm and rounded phases."""
    received = response(channels, weights, settings)
    is_measured = (weights != 0).any(-2).repeat_interleave(settings.pairs_per_beam, -1)
    if settings.adds_noise:
        received = received + torch.randn_like(received)
    received = received * is_measured
    if settings.measurement == "complex":
        return received
    magnitude = received.abs()
    if settings.measurement != "rsrp":
        return magnitude
    if settings.rsrp_error_db:
        magnitude = magnitude * 10 ** (settings.rsrp_error_db / 20 * torch.randn_like(magnitude))
    if settings.report_beams and settings.report_beams < magnitude.shape[-1]:
        strongest = magnitude.topk(settings.report_beams).indices
        is_measured = is_measured & torch.zeros_like(magnitude, dtype=torch.bool).scatter(-1, strongest, True)
    return (_rsrp(magnitude.detach(), settings) + (magnitude - magnitude.detach())) * is_measured


def response(channels: Tensor, weights: Tensor, settings: Settings) -> Tensor:
    """What the weights [..., antennas, beams] receive without noise, complex [..., beams]."""
    if settings.num_ue_antennas == 1:
        return _at_one_antenna(channels, weights, settings)
    user_weights = torch.from_numpy(codebook.user_weights(settings)).to(channels.device, channels.dtype)
    by_user_beam = (user_weights.T @ channels).unbind(-2)
    pairs = torch.stack([_at_one_antenna(one, weights, settings) for one in by_user_beam], -1)
    if settings.beam_pairs:
        return pairs.flatten(-2)
    return pairs.gather(-1, pairs.abs().argmax(-1, keepdim=True))[..., 0]


def _at_one_antenna(channels: Tensor, weights: Tensor, settings: Settings) -> Tensor:
    if is_wideband(settings):  # the small power keeps the gradient finite on a silent channel
        return (torch.view_as_real(channels @ weights).square().sum((-3, -1)) + 1e-12).sqrt().to(weights.dtype)
    return channels @ weights if weights.ndim == 2 else (channels[..., None] * weights).sum(-2)


def is_wideband(settings: Settings) -> bool:
    """Whether the source's channels have an axis of taps. Only those channels have no phase to report."""
    return settings.source.has_channels and not settings.source.supports("measurement", "complex")


def rounding_error(phases: Tensor, bits: int) -> Tensor:
    """What phase shifters of so many bits add to these phases. It has no gradient."""
    step = 2 * np.pi / 2**bits
    return ((phases / step).round() * step - phases).detach()


def _rsrp(magnitude: Tensor, settings: Settings) -> Tensor:
    """The magnitudes [..., beams] as an L1-RSRP report gives them."""
    level_db = 20 * magnitude.clamp(min=1e-15).log10()
    reported_db = (level_db + settings.noise_dbm).floor().clamp(RSRP_LOWEST_DBM, RSRP_HIGHEST_DBM) - settings.noise_dbm
    if settings.task.load().differential:
        strongest = magnitude.argmax(-1, keepdim=True)
        below_db = (level_db.gather(-1, strongest) - level_db).clamp(max=RSRP_SPAN_DB)
        steps = (below_db / settings.rsrp_step_db + 1e-9).floor() + 1
        below_db = (steps * settings.rsrp_step_db).scatter(-1, strongest, 0)
        reported_db = reported_db.gather(-1, strongest) - below_db
    return 10 ** (reported_db / 20)


def applied_weights(beams: Tensor, settings: Settings) -> Tensor:
    """`beam_env.codebook.applied` for beams [..., antennas, beams], with gradients."""
    beams = beams.to(torch.promote_types(beams.dtype, torch.complex64))
    largest = beams.detach().abs().amax(-2, keepdim=True)
    beams = beams / largest.where(largest > 0, 1)  # so that the norm neither overflows nor underflows
    if settings.constant_modulus:
        beams = beams.sgn()
    weights = beams / torch.linalg.vector_norm(beams, dim=-2, keepdim=True).where(largest > 0, 1)
    if settings.phase_bits:
        return weights * torch.exp(1j * rounding_error(weights.angle(), settings.phase_bits))
    return weights


def _as_tensor(name: str, value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    array = to_numpy(name, value)
    if array.dtype.kind not in "cfiu":
        raise InputError(f"{name} must be a tensor or an array of numbers, not {shown(value)} of type {array.dtype}")
    return torch.from_numpy(array.copy())


def _check_shapes(channels: Tensor, beams: Tensor, settings: Settings) -> None:
    antennas = settings.num_antennas
    axes = {"taps": settings.source.load().taps_of(settings)} if is_wideband(settings) else {}
    if settings.num_ue_antennas > 1:
        axes["antennas of the user"] = settings.num_ue_antennas
    axes["antennas"] = antennas
    if not channels.is_complex() or channels.shape[-len(axes) :] != tuple(axes.values()):
        wanted = ", ".join(f"{size} {name}" for name, size in axes.items())
        raise InputError(f"channels must be complex [..., {wanted}], not {channels.dtype} {list(channels.shape)}")
    batch = channels.shape[: -len(axes)]
    is_batched = len(beams.shape[:-2]) == len(batch) and all(
        size in (1, whole) for size, whole in zip(beams.shape, batch, strict=False)
    )
    if (
        beams.dtype == torch.bool
        or beams.shape[-2:-1] != (antennas,)
        or not beams.shape[-1]
        or not (beams.ndim == 2 or is_batched)
    ):
        raise InputError(
            f"beams must be complex [{antennas} antennas, beams], or have the channels' axes {list(batch)} before "
            f"those; not {beams.dtype} {list(beams.shape)}"
        )
