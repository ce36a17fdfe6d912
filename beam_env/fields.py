"""Frozen dataclasses whose fields carry their help text and limits, and check themselves."""

import os
from collections.abc import Callable, Iterable
from dataclasses import Field, dataclass, field, fields
from numbers import Real
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

import numpy as np

from beam_env.errors import InputError, shown


def option(
    default: Any,
    text: str,
    low: float = -np.inf,
    high: float = np.inf,
    read: Callable[[Field[Any], Any], Any] | None = None,
) -> Any:
    """A field that users may set. Numbers, also those inside a tuple, must lie in [low, high].

    `read(field, value)` checks and converts a value whose type alone does not say how.
    """
    return field(default=default, metadata={"help": text, "low": low, "high": high, "read": read})


def with_default(cls: Any, name: str, default: Any) -> Any:
    """An option of another class, with another default."""
    return field(default=default, metadata=options_of(cls)[name].metadata)


def options_of(cls: Any) -> dict[str, Field[Any]]:
    """The fields of a dataclass that were declared with `option`."""
    return {spec.name: spec for spec in fields(cls) if "help" in spec.metadata}


def required_type(spec: Field[Any]) -> Any:
    """A field's type, without its `| None`."""
    return get_args(spec.type)[0] if get_origin(spec.type) in (Union, UnionType) else spec.type


def checked(spec: Field[Any], value: Any) -> Any:
    """The value in its field's own type, or an `InputError` that says what the field takes."""
    if value is None and NoneType in get_args(spec.type):
        return None
    read = spec.metadata["read"]
    return read(spec, value) if read else convert(spec, required_type(spec), value)


def convert(spec: Field[Any], kind: Any, value: Any) -> Any:
    """The value as a `kind`, within the field's limits."""

    def refuse(wanted: str) -> InputError:
        return InputError(f"{spec.name} must be {wanted}, not {shown(value)}")

    if isinstance(value, np.generic | np.ndarray):
        if value.ndim > 1 or (value.ndim and get_origin(kind) is not tuple):
            raise refuse("a name or a path" if kind is str else "one value, or a flat list where it takes several")
        value = value.tolist()
    if get_origin(kind) is Literal:
        if not isinstance(value, str) or value not in get_args(kind):
            raise refuse("one of " + ", ".join(get_args(kind)))
        return value
    if get_origin(kind) is tuple:
        item, rest = get_args(kind)
        several = isinstance(value, Iterable) and not isinstance(value, str)
        items = tuple(convert(spec, item, part) for part in (value if several else [value]))
        if rest is Ellipsis:
            return items
        if len(items) not in (1, 2) or items[0] > items[-1]:
            raise refuse("a number or a low, high pair")
        return items[0], items[-1]
    if kind is str:
        if not isinstance(value, str | os.PathLike) or value == "":
            raise refuse("a name or a path")
        return os.fspath(value)
    if kind is bool:
        if not isinstance(value, bool):
            raise refuse("True or False")
        return value
    low, high = spec.metadata["low"], spec.metadata["high"]
    number = isinstance(value, Real) and not isinstance(value, bool)
    if not (number and low <= value <= high and (kind is float or value == int(value))):
        raise refuse(f"a {'whole ' if kind is int else ''}number from {low:,} to {high:,}")
    return kind(value)


@dataclass(frozen=True)
class Checked:
    """Base class of settings: every `option` is converted and checked on construction."""

    def __post_init__(self) -> None:
        for name, spec in options_of(self).items():
            object.__setattr__(self, name, checked(spec, getattr(self, name)))
