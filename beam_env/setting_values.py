"""Reading the values of those settings whose type alone does not say what they take."""

import os
import re
from collections.abc import Callable
from dataclasses import Field
from typing import Any

import numpy as np

from beam_env.array import Shape, shape_of, size_of
from beam_env.errors import InputError, refuse_unknown, shown
from beam_env.fields import convert
from beam_env.own_beams import OwnBeams
from beam_env.recording import Recording
from beam_env.scenarios import SCENARIOS, TYPICAL_BLOCKAGE

CHANNELS = ("cost", "uma", "umi")
ROLES = ("pass", "time", "beam", "ue_beam", "power", "split", "context")
SITES = (1, 7, 19)


def read_scenario(spec: Field[Any], value: Any) -> str:
    """The name of a scenario."""
    if not isinstance(value, str) or value not in SCENARIOS:
        raise InputError(f"scenario must be one of {', '.join(SCENARIOS)}, not {shown(value)}")
    return value


def read_blockage(spec: Field[Any], value: Any) -> float:
    """A share of the time; True stands for a typical one."""
    if isinstance(value, bool):
        return TYPICAL_BLOCKAGE if value else 0.0
    return convert(spec, float, value)


def read_channel(spec: Field[Any], value: Any) -> str | Callable[..., Any]:
    """A simulator's name, a function, or module:function."""
    if callable(value) or (isinstance(value, str) and (value in CHANNELS or ":" in value)):
        return value
    hint = "; give arrays and recordings as traces" if hasattr(value, "shape") or isinstance(value, Recording) else ""
    raise InputError(
        f"channel must be one of {', '.join(CHANNELS)}, a function, or module:function, not {shown(value)}{hint}"
    )


def read_traces(spec: Field[Any], value: Any) -> str | Recording:
    """A Recording, or a path."""
    if isinstance(value, Recording):
        return value
    if not isinstance(value, str | os.PathLike):
        raise InputError(
            f"traces must be a path or a Recording, not {shown(value)}. Say what an array holds with "
            "beam_env.Recording(channels=h), Recording(powers=p, unit='db') or Recording(best_beams=i, beams=64)"
        )
    return convert(spec, str, value)


def read_shape(spec: Field[Any], value: Any) -> Shape:
    """A number, or (rows, columns), which may be written as 4x8."""
    if isinstance(value, str) and (grid := re.fullmatch(r"(\d+)[xX](\d+)", value)):
        value = int(grid[1]), int(grid[2])
    sides = convert(spec, tuple[int, ...], value)
    shape = sides[0] if len(sides) == 1 else sides
    most = spec.metadata["high"]
    if len(sides) not in (1, 2) or size_of(shape) > most:
        raise InputError(f"{spec.name} must be a number or (rows, columns), up to {most:,} in all, not {shown(value)}")
    return shape


def read_user_shape(spec: Field[Any], value: Any) -> Shape:
    """The same, with a single row as a number."""
    rows, columns = shape_of(read_shape(spec, value))
    return columns if rows == 1 else (rows, columns)


def read_sites(spec: Field[Any], value: Any) -> int:
    """The number of sites in whole rings around the first."""
    if convert(spec, int, value) not in SITES:
        raise InputError(f"sites must be 1, 7 or 19, not {shown(value)}")
    return int(value)


def read_beam_numbers(spec: Field[Any], value: Any) -> tuple[int, ...]:
    """A list of beams."""
    beams = convert(spec, tuple[int, ...], value)
    if not np.iterable(value):
        raise InputError(
            f"first_probes={value} is ambiguous: write first_probes=[{value}] for that one beam, or "
            f"num_first_probes={value} for so many beams"
        )
    return beams


def read_codebook(spec: Field[Any], value: Any) -> str | OwnBeams:
    """A codebook's name, or the user's own beams."""
    names = ("wide", "narrow", "hierarchical") if spec.name == "probe_codebook" else ("narrow",)
    if isinstance(value, OwnBeams) or (isinstance(value, str) and value in names):
        return value
    if isinstance(value, str | os.PathLike) and not os.fspath(value).lower().endswith((".npy", ".mat")):
        raise InputError(
            f"{spec.name} must be one of {', '.join(names)}, an array, or a .npy or .mat file, not {shown(value)}"
        )
    return OwnBeams(spec.name, value)


def read_columns(spec: Field[Any], value: Any) -> tuple[tuple[str, str], ...]:
    """Pairs of a role and the name of its columns."""
    try:
        pairs = [re.split("[=:]", part, maxsplit=1) for part in value.split(",")] if isinstance(value, str) else value
        names = {
            role.strip().lower(): "+".join(name) if isinstance(name, list | tuple) else str(name).strip()
            for role, name in dict(pairs).items()
        }
    except TypeError, ValueError, AttributeError:
        raise InputError(
            f"trace_columns must name columns by their roles, as in pass=tag,time=t, not {shown(value)}"
        ) from None
    refuse_unknown("role in trace_columns:", names, ROLES)
    return tuple(sorted(names.items()))


def read_origin(spec: Field[Any], value: Any) -> tuple[float, ...]:
    """A latitude and a longitude."""
    degrees = convert(spec, tuple[float, ...], value)
    if len(degrees) != 2 or abs(degrees[0]) >= 90:
        raise InputError(f"context_origin must be a latitude and a longitude in degrees, not {shown(value)}")
    return degrees
