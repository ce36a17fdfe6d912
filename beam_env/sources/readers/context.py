"""Side information in files: which columns hold it, and positions in degrees as metres."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from beam_env.errors import InputError
from beam_env.positions import LARGEST_CONTEXT, origin_of, to_metres
from beam_env.sources.readers import names
from beam_env.sources.readers.options import LayoutError

_DETAIL = names.USER | {"gps", "gnss", "deg", "degree", "degrees", "pos", "position", "loc", "location", "rx", "wgs"}
_COORDINATES = {"latitude": {"lat", "latitude"}, "longitude": {"lon", "lng", "long", "longitude"}}
# Beside one of these words, lat and long mean lateral and longitudinal, or an error.
_NO_COORDINATE = {
    "a", "acc", "accel", "acceleration", "v", "vel", "velocity", "speed", "jerk", "dist", "distance", "offset", "err",
    "error", "std", "m", "mps",
}  # fmt: skip
Place = Callable[[int], str]  # says where a row is in the user's file


def position_columns(path: Path, header: list[str]) -> list[int]:
    """The columns of the user's latitude and longitude, or none."""
    found = [
        [column for column, name in enumerate(header) if _is_coordinate(name, spellings)]
        for spellings in _COORDINATES.values()
    ]
    if max(map(len, found)) > 1:
        several = ", ".join(header[column] for columns in found for column in columns)
        raise LayoutError(f"{path} has several positions ({several}); set trace_columns to context=NAME+NAME")
    return [columns[0] for columns in found] if all(found) else []


def _is_coordinate(name: str, spellings: set[str], is_chosen: bool = False) -> bool:
    """Whether a column holds this coordinate. Unless the user has chosen it, it must not be another thing's."""
    letters = "".join(word for word in names.plain(name).split("_") if not word.isdecimal())
    words = set(names.plain(name).split("_"))
    if any(letters in (detail + word, word + detail) for word in spellings for detail in ("", *_DETAIL)):
        return True
    return bool(words & spellings) and (not words & _NO_COORDINATE if is_chosen else words <= spellings | _DETAIL)


def _chosen_position(header: list[str], place: Place) -> list[int]:
    """Which of the chosen columns are the latitude and the longitude. The user's own come before another thing's."""
    for is_chosen in (False, True):
        found = [
            [column for column, name in enumerate(header) if _is_coordinate(name, spellings, is_chosen)]
            for spellings in _COORDINATES.values()
        ]
        if all(found) and max(map(len, found)) > 1:
            raise LayoutError(f"{place(0)}: the context {', '.join(header)} has several positions; choose one")
        if all(found):
            return [columns[0] for columns in found]
    return []


def from_columns(values: np.ndarray, header: list[str], place: Place) -> dict[str, Any]:
    """The `context` and the `origin` of a recording, from columns [rows, values] with these names.

    A latitude and a longitude become the first two values, x and y. The others follow in their order.
    """
    position = _chosen_position(header, place)
    others = np.delete(values, position, axis=1)
    if (wrong := ~(np.abs(others) <= LARGEST_CONTEXT)).any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"{place(row)}: the context {np.delete(header, position)[column]} must be a number within "
            f"{LARGEST_CONTEXT:,.0f} of 0, not {others[row, column]:g}; fill its blanks, or subtract an offset"
        )
    if not position:
        return {"context": others.astype(np.float32)}
    parts = from_degrees(values[:, position], place)
    return parts | {"context": np.hstack([parts["context"], others], dtype=np.float32)}


def from_degrees(degrees: np.ndarray, place: Place) -> dict[str, Any]:
    """The `context` and the `origin` of a recording, from latitudes and longitudes [rows, 2]."""
    # A receiver without a fix writes blanks or zeros.
    is_position = (np.abs(degrees) <= (90, 360)).all(-1) & degrees.any(-1)
    if not is_position.all():
        row = int(is_position.argmin())
        raise InputError(
            f"{place(row)}: {degrees[row, 0]:g}, {degrees[row, 1]:g} is no latitude and longitude in degrees. "
            "With context=True every slot needs a position; fill in or remove the rows without one"
        )
    origin = origin_of(degrees)
    return {"context": to_metres(degrees, origin).astype(np.float32), "origin": origin}
