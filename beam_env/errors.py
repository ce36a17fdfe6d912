"""The error for a user's mistake."""

import reprlib
from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral
from typing import Any


class InputError(ValueError):
    """A setting, action, name or file that cannot be used. The message names the cause."""


def shown(value: Any) -> str:
    """A user's value for a message, however large it is."""
    if len(shape := getattr(value, "shape", ())) > 0:
        return f"an array of shape {tuple(shape)}"
    return reprlib.Repr(maxlevel=2, maxstring=120, maxother=120).repr(value)


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a name that does not exist, with the nearest ones that do."""
    names = list(known)
    nearest = get_close_matches(str(name).lower(), names, n=3, cutoff=0.5)
    hint = f"did you mean {' or '.join(nearest)}?" if nearest else f"choose from: {', '.join(names) or 'none'}"
    return InputError(f"unknown {kind} {shown(name)}; {hint}")


def refuse_unknown(kind: str, names: Iterable[object], known: Collection[str]) -> None:
    """Raise the error for the first of these names that does not exist."""
    for name in names:
        if name not in known:
            raise unknown(kind, name, known)


def check_whole(name: str, value: Any, low: int) -> int:
    """The value, unless it is no whole number from `low` to 2**63 - 1."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) < 2**63:
        raise InputError(f"{name} must be a whole number from {low} to 2**63 - 1, not {shown(value)}")
    return int(value)
