"""A recording in memory: its slots, its passes, and how it was read."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from beam_env.errors import InputError

SIZE_LIMIT_BYTES = 2 * 2**30  # of the files, and of the numbers that they unpack to
announced: set[tuple[str, str, str]] = set()  # the recordings whose summary has been shown


def check_size(size: float, path: object) -> None:
    """Refuse data that is too large, before it is read."""
    if size > SIZE_LIMIT_BYTES:
        raise InputError(f"{path} holds {size / 2**30:,.1f} GiB, past the limit of {SIZE_LIMIT_BYTES >> 30} GiB")


@dataclass(frozen=True, eq=False)
class Recording:
    """One row for each slot, with the passes one after the other."""

    path: str
    kind: Literal["rays", "sweeps", "powers", "indices"]
    values: np.ndarray  # rays: complex [rows, antennas]; indices: int [rows, 1]; otherwise linear powers [rows, N]
    passes: np.ndarray | None  # the length of each; None for one long series
    facts: dict[str, Any]  # the settings that the file fixes
    sweeps: np.ndarray | None = None  # complex [rows, wide beams], with noise
    defaults: dict[str, Any] | None = None  # the settings that it suggests
    reading: dict[str, Any] = field(default_factory=dict)  # how the file was understood, for `inspect`
    names: Sequence[str] = ()  # of the passes; one without a name has its number
    split: np.ndarray | None = None  # [rows] the split that the file states, as an index into SPLITS
    cache: dict[Any, Any] = field(default_factory=dict, init=False)  # what `splits` has worked out

    @property
    def name(self) -> str:
        """The name of its file or folder."""
        return Path(self.path).name or self.path

    @cached_property
    def checksum(self) -> str:
        """Of the values and the passes' lengths, whatever the file's name or layout."""
        digest = blake2b(f"{self.kind} {self.values.shape}".encode(), digest_size=8)
        for array in (self.values, self.sweeps, None if self.passes is None else self.passes.astype("<i8")):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def announce(self) -> None:
        """Say on standard error how it was read, unless that has been said."""
        summary = self.summary()
        if (key := (self.path, self.checksum, summary)) not in announced:
            announced.add(key)
            print("read", "".join(letter if letter.isprintable() else " " for letter in summary), file=sys.stderr)

    def summary(self) -> str:
        """What was read, in one line."""
        reading, beams = self.reading, self.facts.get("narrow_beams")
        content = {
            "rays": f"ray-traced channels of {self.values.shape[1]} antennas",
            "sweeps": f"sweeps of {self.facts.get('wide_beams')} wide and {beams} narrow beams",
            "powers": f"powers of {beams} beams",
            "indices": f"best beams among {beams}",
        }[self.kind]
        if "unit" in reading:
            content += " (dB)" if reading["unit"] == "db" else " (linear)"
        if reading.get("first_index"):
            content += ", counted from 1"
        passes = "one series" if self.passes is None else f"{len(self.passes):,} passes"
        if self.passes is not None and "passes_from" in reading:
            passes += f" by {reading['passes_from']}"
        parts = [f"{len(self.values):,} slots of {content}", passes]
        if "order" in reading:
            parts.append(f"in the order of {reading['order']}")
        if self.split is not None:
            parts.append("split as stated")
        if reading.get("unheard_share"):
            parts.append(f"{100 * reading['unheard_share']:.3g}% unheard")
        if reading.get("slots_left_out"):
            parts.append(f"slots left out with nothing heard: {reading['slots_left_out']:,}")
        return f"{self.name}: {'; '.join(parts + reading.get('notes', []))}"


class Passes(NamedTuple):
    """What a file says about the pass of each row."""

    numbers: np.ndarray | None = None  # [rows]; None for one long series
    names: Sequence[str] | None = None  # of each number; without them, the number is the name
    split: np.ndarray | None = None  # [rows]


def from_powers(path: object, powers: np.ndarray, passes: Passes, reading: dict[str, Any] | None = None) -> Recording:
    """A recording of linear powers [rows, beams], with 0 for an unheard beam.

    Rows in which no beam is heard are left out, and counted in the recording's `reading`.
    """
    check_matrix(path, powers)
    strongest = powers.max(-1)
    if not (np.isfinite(strongest).all() and powers.min() >= 0):
        raise InputError(f"{path} holds linear powers that are negative or not finite")
    heard = strongest > 0
    if not (strongest.max() < 1e19 and strongest.min(where=heard, initial=1) > 1e-19):
        raise InputError(f"{path} holds powers beyond 190 dB from 0 dB; check trace_unit, or scale them")
    rows, layout = _heard_rows(path, heard, passes)
    values = np.ascontiguousarray(powers[rows], np.float32)
    reading = (reading or {}) | {
        "unheard_share": float(1 - np.count_nonzero(values) / values.size),
        "slots_left_out": len(powers) - len(values),
    }
    return Recording(str(path), "powers", values, facts={"narrow_beams": values.shape[1]}, reading=reading, **layout)


def from_indices(
    path: object, indices: np.ndarray, passes: Passes, beams: int, reading: dict[str, Any] | None = None
) -> Recording:
    """A recording of best beams [rows], counted from 0. A negative one says that nothing was heard, and is left out."""
    rows, layout = _heard_rows(path, indices >= 0, passes)
    values = indices[rows, None].astype(np.int16)
    reading = (reading or {}) | {"slots_left_out": len(indices) - len(values)}
    return Recording(str(path), "indices", values, facts={"narrow_beams": beams}, reading=reading, **layout)


def check_matrix(path: object, powers: np.ndarray) -> None:
    """Refuse an array that cannot be powers [slots, beams]."""
    if powers.ndim != 2 or not len(powers) or powers.shape[1] < 2:
        raise InputError(f"{path} must hold a row for each slot and a column for each beam, not shape {powers.shape}")


def _heard_rows(path: object, heard: np.ndarray, passes: Passes) -> tuple[Any, dict[str, Any]]:
    """The heard rows, pass by pass in the order of first appearance; and the `passes`, `names` and `split` of those."""
    if not heard.any():
        raise InputError(f"{path}: no beam is heard in any slot")
    rows: Any = slice(None) if heard.all() else np.flatnonzero(heard)
    numbers = np.zeros(len(heard), np.int8) if passes.numbers is None else passes.numbers
    if (numbers[1:] < numbers[:-1]).any():
        _, first, which = np.unique(numbers, return_index=True, return_inverse=True)
        order = first[which].argsort(kind="stable")
        rows = order[heard[order]]
    numbers = numbers[rows]
    starts = np.flatnonzero(np.concatenate([[True], numbers[1:] != numbers[:-1]]))
    return rows, {
        "passes": np.diff(starts, append=len(numbers)) if len(starts) > 1 else None,
        "names": [passes.names[number] if passes.names else f"{number:.15g}" for number in numbers[starts].tolist()],
        "split": None if passes.split is None else passes.split[rows],
    }
