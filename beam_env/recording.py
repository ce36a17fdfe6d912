"""`Recording`: the one form in which recorded channels, powers and best beams enter the package."""

import json
import os
import sys
from collections.abc import Sequence
from copy import copy
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from beam_env import user_arrays
from beam_env.array import MOST_BEAMS, size_of
from beam_env.errors import InputError
from beam_env.files import replacing
from beam_env.own_beams import OwnBeams
from beam_env.positions import Origin

FORMAT = 2
Kind = Literal["rays", "sweeps", "powers", "indices"]
announced: set[tuple[str, str, str]] = set()  # the recordings whose summary has been shown
_ARRAYS = ("values", "lengths", "split", "context", "sweeps")
_APPLIES = {"channels": ("antennas", "ue_antennas", "order"), "powers": ("unit", "beams"), "best_beams": ("beams",)}
_CHUNK_VALUES = 2**20


class Recording:
    """Your own channels, beam powers or best beams. Give it as `traces`, wherever that setting is taken.

    Give one of `channels`, `powers` and `best_beams`: a NumPy array, a torch tensor, or a list with an array for each
    episode. The data is copied. Nothing is guessed from its values.

    Args:
        channels: complex [episodes, slots, antennas], the amplitude at each element with the path loss. A path at the
            angle phi has the phase exp(-j pi m sin phi) at element m. Episodes of nothing but zeros are left out.
        powers: [episodes, slots, beams]. NaN is an unheard beam, and a slot in which none is heard is left out.
        best_beams: [episodes, slots], counted from 0; or one long series.
        unit: of the powers, `db` or `linear`.
        beams: how many beams there are, or their (rows, columns). Best beams need it.
        axes: the name of each axis, if they are not as above: `episode`, `slot`, `antenna` (or `row` and `column`),
            `beam`, `path` (amplitudes add), `tap` (powers add), `subcarrier` (powers are averaged), `ue` (the user's
            antennas or, for powers, its beams), and `_` for an axis of length 1. Without `slot` an episode has one
            slot. A single episode is one long series.
        antennas: the (rows, columns) of a planar array.
        ue_antennas: the same for the user's array.
        order: of the elements at both ends, on a line too: `rows` (row by row, as above), `deepmimo` or `sionna`.
        context: side information [episodes, slots, values], which the setting `context` shows as it is.
        names: of the episodes. The split follows from them; an episode without a name has its number.
        split: `train`, `validation` or `test` for each episode, or one of those for all.
    """

    kind: Kind
    # A row for each slot: complex [rows, (taps,) antennas] or [rows, taps, the user's antennas, antennas]; powers
    # [rows, beams * U]; or best beams [rows, 1], likewise numbered as pairs.
    values: np.ndarray
    lengths: np.ndarray  # the slots of each pass; the passes follow each other
    names: Sequence[str]
    split: np.ndarray | None  # [rows] as the user states it, as an index into SPLITS
    context: np.ndarray | None  # [rows, values]
    origin: Origin | None  # if the context begins with metres east and north of this latitude and longitude
    sweeps: np.ndarray | None  # complex [rows, wide beams], with noise
    fixed: dict[str, Any]  # the settings that the data fixes
    defaults: dict[str, Any]  # those that it suggests
    reading: dict[str, Any]  # how it was understood, for `summary` and `inspect`
    path: str | None  # of the file that it was read from
    cache: dict[Any, Any]  # what has been worked out about its splits

    def __init__(
        self,
        *,
        channels: Any = None,
        powers: Any = None,
        best_beams: Any = None,
        unit: str | None = None,
        beams: int | tuple[int, int] | None = None,
        axes: str | Sequence[str] | None = None,
        antennas: int | tuple[int, int] | None = None,
        ue_antennas: int | tuple[int, int] | None = None,
        order: str | None = None,
        context: Any = None,
        names: Any = None,
        split: Any = None,
    ) -> None:
        data = {"channels": channels, "powers": powers, "best_beams": best_beams}
        given = [name for name, value in data.items() if value is not None]
        if len(given) != 1:
            raise InputError(f"a Recording takes one of channels, powers and best_beams, not {len(given)} of them")
        (name,) = given
        applies = _APPLIES[name]
        arguments = {"unit": unit, "beams": beams, "antennas": antennas, "ue_antennas": ue_antennas, "order": order}
        for argument, value in arguments.items():
            if value is not None and argument not in applies:
                raise InputError(f"{argument} does not apply to {name}")
        blocks = user_arrays.blocks_of(name, data[name], axes)
        lengths = user_arrays.lengths_of(blocks)
        parts: dict[str, Any] = {"label": name}
        if names is not None:
            parts["names"] = user_arrays.episode_names(names, len(lengths))
        if split is not None:
            parts["split"] = user_arrays.episode_splits(split, len(lengths)).repeat(lengths)
        if context is not None:
            parts["context"] = user_arrays.context_rows(context, lengths)
        if name == "channels":
            values, shape, user = user_arrays.channel_rows(
                blocks, antennas, ue_antennas, "rows" if order is None else order
            )
            parts["fixed"] = {"antennas": shape}
            if user != 1:
                parts["fixed"]["ue_antennas"] = size_of(user)
                parts["defaults"] = {"ue_antennas": user, "ue_beams": user}
            self._take("rays", values, lengths, **parts)
            return
        found, user_beams = blocks[0].shape[-2:] if name == "powers" else (None, 1)
        grid = user_arrays.grid_of("beams", found if beams is None else beams, MOST_BEAMS)
        parts |= {"fixed": user_arrays.fixed_beams(name, size_of(grid), user_beams), "defaults": {"narrow_beams": grid}}
        if name == "best_beams":
            self._take("indices", user_arrays.index_rows(blocks, size_of(grid)), lengths, **parts)
        elif size_of(grid) != found:
            raise InputError(f"beams is {beams}, but powers has {found} beams")
        else:
            values = user_arrays.power_rows(blocks, unit)
            self._take("powers", values, lengths, reading={"unit": str(unit).lower()}, **parts)

    @classmethod
    def from_rows(cls, kind: Kind, values: np.ndarray, lengths: np.ndarray, **parts: Any) -> Self:
        """A recording of arrays that already have the form of its attributes, for readers. It takes them over.

        A best beam below 0 says that nothing was heard. `parts` are any of its other attributes.
        """
        recording = cls.__new__(cls)
        recording._take(kind, values, lengths, **parts)
        return recording

    def _take(self, kind: Kind, values: np.ndarray, lengths: np.ndarray, label: str = "", **parts: Any) -> None:
        """Check the values, and leave out the slots and the episodes in which nothing is heard."""
        self.kind, self.cache = kind, {}
        self.origin = parts.get("origin")
        self.path = None if parts.get("path") is None else str(parts["path"])
        self.fixed, self.defaults, self.reading = (
            dict(parts.get(key) or {}) for key in ("fixed", "defaults", "reading")
        )
        heard = _heard_slots(self.path or label, kind, values, lengths)
        heard_lengths = np.add.reduceat(heard, np.cumsum(lengths) - lengths, dtype=np.int64)
        kept = np.flatnonzero(heard_lengths)
        names = parts.get("names")
        self.lengths = heard_lengths[kept]
        self.names = [str(number) if names is None else names[number] for number in kept.tolist()]
        self.values = _without_rows(values, ~heard)
        self.split, self.context, self.sweeps = (
            None if parts.get(key) is None else parts[key][heard] for key in ("split", "context", "sweeps")
        )
        if kind == "rays":
            self.reading.setdefault("episodes_left_out", len(lengths) - len(kept))
        else:
            self.reading.setdefault("slots_left_out", len(heard) - len(self.values))
        if kind in ("powers", "sweeps"):
            self.reading["unheard_share"] = float(1 - np.count_nonzero(self.values) / self.values.size)

    @property
    def passes(self) -> np.ndarray | None:
        """The number of slots in each episode, or None for one long series."""
        return self.lengths if len(self.lengths) > 1 else None

    @property
    def taps(self) -> int | None:
        """The number of taps of a wideband channel, or None."""
        return self.values.shape[1] if self.values.ndim > 2 and self.values.shape[1] > 1 else None

    @property
    def user_size(self) -> int:
        """How many of the user's antennas or beams it holds."""
        return int(self.fixed.get("ue_antennas") or self.fixed.get("ue_beams") or 1)

    @property
    def name(self) -> str:
        """The name of its file, or else its identity."""
        return f"Recording {self.identity[:8]}" if self.path is None else Path(self.path).name or self.path

    @cached_property
    def checksum(self) -> str:
        """A checksum of the values and of the episodes' lengths, whatever the file's name or layout."""
        digest = blake2b(f"{self.kind} {self.values.shape}".encode(), digest_size=8)
        passes = None if self.passes is None else self.passes.astype("<i8")
        for array in (self.values, self.sweeps, passes):
            if array is not None:
                digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    @cached_property
    def context_checksum(self) -> str:
        """A checksum of the side information; empty if it has none."""
        if self.context is None:
            return ""
        return blake2b(self.context.tobytes() + repr(self.origin).encode(), digest_size=8).hexdigest()

    @cached_property
    def identity(self) -> str:
        """A checksum of all that decides how it plays: the values, names, split and context, and its own settings."""
        stated = json.dumps([self.checksum, self.names, self.fixed, self.defaults], sort_keys=True, default=repr)
        split = b"" if self.split is None else self.split.astype(np.int8).tobytes()
        return blake2b(stated.encode() + split + self.context_checksum.encode(), digest_size=8).hexdigest()

    def with_split(self, split: np.ndarray | None) -> Self:
        """The same recording, with the split [rows] that an old checkpoint was trained under."""
        other = copy(self)
        other.split, other.cache, other.identity = split, {}, self.identity
        return other

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as an .npz file, which `traces` reads on the command line and in sweeps too."""
        path = Path(path).expanduser()
        if path.suffix.lower() != ".npz":
            raise InputError(f"path must end in .npz, not {path.name!r}")
        arrays = {name: getattr(self, name) for name in _ARRAYS if getattr(self, name) is not None}
        own_beams = {name: value for name, value in self.defaults.items() if isinstance(value, OwnBeams)}
        arrays |= {f"defaults.{name}": np.asarray(value) for name, value in own_beams.items()}
        defaults = {name: value for name, value in self.defaults.items() if name not in own_beams}
        counts = {name: value for name, value in self.reading.items() if name.endswith("left_out")}
        header: dict[str, Any] = {
            "kind": self.kind,
            "fixed": self.fixed,
            "defaults": defaults,
            "reading": counts,
            "names": self.names,
        }
        header["origin"] = self.origin
        with replacing(path) as file:
            np.savez(file, format=FORMAT, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)

    def summary(self) -> str:
        """What it holds and how that was read, in one line."""
        reading, beams = self.reading, self.fixed.get("narrow_beams")
        content = {
            "rays": f"channels of {self.values.shape[-1]} antennas",
            "sweeps": f"sweeps of {self.fixed.get('wide_beams')} wide and {beams} narrow beams",
            "powers": f"powers of {beams} beams",
            "indices": f"best beams among {beams}",
        }[self.kind]
        if self.user_size > 1:
            content += f" and {self.user_size} of the user's"
        if self.taps:
            content += f" and {self.taps} taps or subcarriers"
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
        if self.context is not None:
            position = f", with metres east and north of {self.origin}" if self.origin else ""
            parts.append(f"context of {self.context.shape[1]} values{position}")
        if reading.get("unheard_share"):
            parts.append(f"{100 * reading['unheard_share']:.3g}% unheard")
        if reading.get("slots_left_out"):
            parts.append(f"slots left out with nothing heard: {reading['slots_left_out']:,}")
        if reading.get("episodes_left_out"):
            parts.append(f"episodes left out with only zeros: {reading['episodes_left_out']:,}")
        return f"{self.name}: {'; '.join(parts + reading.get('notes', []))}"

    def announce(self) -> None:
        """Print the summary on standard error, unless that has been done."""
        summary = self.summary()
        key = str(self.path), self.checksum, summary
        if key not in announced:
            announced.add(key)
            print("read", "".join(letter if letter.isprintable() else " " for letter in summary), file=sys.stderr)

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        return f"<{self.summary()}>"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # it never changes, and Gymnasium copies an environment's arguments


def check_channels(label: str, channels: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Flags of the slots [rows, ...] that have a channel. Only a whole episode may lack one."""
    parts = channels.reshape(len(channels), -1).view(np.float32)
    largest = np.maximum(parts.max(-1), -parts.min(-1))
    starts = np.cumsum(lengths) - lengths
    in_heard_episode = np.repeat(np.logical_or.reduceat(largest > 0, starts), lengths)
    problems = {
        "a value that is not finite": ~np.isfinite(largest),
        "only zeros, so no beam is the best; give that slot a weak channel, or leave it out": in_heard_episode
        & (largest == 0),
        "amplitudes outside 1e-15 to 1e9; scale them": in_heard_episode & ((largest < 1e-15) | (largest > 1e9)),
    }
    for problem, flags in problems.items():
        if flags.any():
            episode = np.searchsorted(starts, flags.argmax(), "right") - 1
            place = f"episode {episode}, slot {flags.argmax() - starts[episode]}"
            raise InputError(f"{label}: {place} (counted from 0) has {problem}")
    return in_heard_episode


def _heard_slots(label: str, kind: Kind, values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    if kind == "rays":
        heard = check_channels(label, values, lengths)
    elif kind == "indices":
        heard = values[:, 0] >= 0
    else:
        strongest = values.max(-1)
        heard = strongest > 0
        if not (values.min() >= 0 and strongest.max() < 1e19 and strongest.min(where=heard, initial=1) > 1e-19):
            raise InputError(f"{label} holds powers that are not finite, or over 190 dB from 0 dB; check their unit")
    if not heard.any():
        raise InputError(f"{label}: nothing is heard in any slot")
    return heard


def _without_rows(values: np.ndarray, dropped: np.ndarray) -> np.ndarray:
    """The other rows, read-only. They are moved up in place, so that a large recording is not held twice."""
    count = len(values)
    if dropped.any():
        count, step = 0, max(_CHUNK_VALUES // values[0].size, 1)
        for start in range(0, len(values), step):
            kept = values[start : start + step][~dropped[start : start + step]]
            values[count : count + len(kept)] = kept
            count += len(kept)
    values = values[:count]
    values.flags.writeable = False
    return values
