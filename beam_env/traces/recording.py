"""A recording in memory: its trajectories, their fixed split, and the settings that it implies."""

from dataclasses import dataclass
from functools import cached_property
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np

from beam_env.errors import InputError
from beam_env.settings import ACCESS, ACCESS_SLOTS, SOURCE_NAMES, Settings, SourceKind

SIZE_LIMIT_BYTES = 2 * 2**30
TRAIN, VALIDATION, TEST = range(3)
TEST_SHARE, VALIDATION_SHARE = 0.2, 0.1

# What each kind of recording can answer; the first is the default.
_ANSWERS: dict[str, dict[str, tuple[Any, ...]]] = {
    "rays": {},
    "sweeps": {"probe_codebook": ("wide",), "measurement": ("complex", "power"), "rounds": (1,)},
    "powers": {"probe_codebook": ("narrow",), "measurement": ("power",)},
    "indices": {"probe_codebook": ("narrow",), "measurement": ("power",)},
}


def check_size(size: float, path: object) -> None:
    """Refuse data that is too large, before it is read."""
    if size > SIZE_LIMIT_BYTES:
        raise InputError(f"{path} holds {size / 2**30:,.1f} GiB, past the limit of {SIZE_LIMIT_BYTES >> 30} GiB")


class Trajectories(NamedTuple):
    """The episodes of a recording."""

    starts: np.ndarray  # first row of each
    lengths: np.ndarray
    splits: np.ndarray


@dataclass(frozen=True, eq=False)
class Recording:
    """One row for each slot, with the passes one after the other."""

    path: str
    kind: SourceKind
    labels: np.ndarray  # rays: complex [rows, antennas]; indices: int [rows, 1]; otherwise powers [rows, N]
    passes: np.ndarray | None  # the length of each; None for one long series
    facts: dict[str, Any]  # the settings that the file fixes
    sweeps: np.ndarray | None = None  # complex [rows, wide beams], with noise
    defaults: dict[str, Any] | None = None  # the settings that it suggests

    def implied_settings(self, env_id: str, given: dict[str, Any]) -> dict[str, Any]:
        """The settings that follow from the file. Given ones that it cannot answer are refused."""
        if env_id == ACCESS and self.kind == "sweeps":
            raise InputError(f"{ACCESS} tries narrow beams, and {self.path} holds measurements of wide beams only")
        if self.passes is not None:
            slots = {"slots": (int(self.passes.max()),)}
        else:
            slots = {"slots": (given.get("slots", ACCESS_SLOTS if env_id == ACCESS else Settings.slots),)}
        allowed = _ANSWERS[self.kind] | slots | {name: (value,) for name, value in self.facts.items()}
        for name, values in allowed.items():
            if given.get(name, values[0]) not in values:
                raise InputError(
                    f"{self.path} cannot answer {name}={given[name]!r}: it holds {SOURCE_NAMES[self.kind]}, "
                    f"with {name}={' or '.join(map(repr, values))}"
                )
        implied = (self.defaults or {}) | {name: values[0] for name, values in allowed.items()}
        return {name: value for name, value in implied.items() if name not in given} | {"source": self.kind}

    def fingerprint(self, start: int, length: int) -> int:
        """A number that tells one trajectory from another, whichever file or unit it comes in."""
        rows = self.labels[start : start + length]
        if self.kind in ("sweeps", "powers"):
            rows = np.rint(rows / rows.max(-1, keepdims=True) * 255).astype(np.uint8)
        return int.from_bytes(blake2b(rows.tobytes(), digest_size=8).digest(), signed=True)

    def trajectories(self, slots: int) -> Trajectories:
        """The passes, split at random once and for all; or one series, split in time and cut to at most `slots`."""
        if self.passes is not None:
            return self._split_passes
        rows, pieces = len(self.labels), []
        borders = [0, int(rows * (1 - TEST_SHARE - VALIDATION_SHARE)), int(rows * (1 - TEST_SHARE)), rows]
        for split in (TRAIN, VALIDATION, TEST):
            first, last = borders[split : split + 2]
            cuts = np.linspace(first, last, -((first - last) // slots) + 1).astype(np.int64)
            pieces.append(np.stack([cuts[:-1], np.diff(cuts), np.full(len(cuts) - 1, split)]))
        return Trajectories(*np.hstack(pieces))

    @cached_property
    def _split_passes(self) -> Trajectories:
        assert self.passes is not None
        starts = np.cumsum(self.passes) - self.passes
        prints = [self.fingerprint(*span) for span in zip(starts, self.passes, strict=True)]
        # Copies of one pass share a split.
        numbers: dict[int, int] = {}
        originals = [numbers.setdefault(fingerprint, len(numbers)) for fingerprint in prints]
        count = len(numbers)
        tests, validations = max(round(TEST_SHARE * count), 1), max(round(VALIDATION_SHARE * count), count > 2)
        # A bit generator's raw stream is the same in every release of NumPy.
        place = np.random.PCG64(0).random_raw(count).argsort().argsort()
        splits = np.select([place < tests, place < tests + validations], [TEST, VALIDATION], TRAIN)
        return Trajectories(starts, self.passes, splits[originals])


def from_powers(path: object, powers: np.ndarray, passes: np.ndarray | None) -> Recording:
    """A recording of linear powers [rows, beams]. `passes` names the pass of each row."""
    if powers.ndim != 2 or not len(powers) or powers.shape[1] < 2:
        raise InputError(f"{path} must hold a row for each slot and a column for each beam, not shape {powers.shape}")
    check_powers(path, powers)
    if not (powers.max() < 1e19 and powers.max(-1).min() > 1e-19):
        raise InputError(f"{path} holds powers beyond 190 dB from 0 dB; check trace_unit, or scale them")
    order, lengths = group_passes(passes)
    return Recording(str(path), "powers", powers[order].astype(np.float32), lengths, {"narrow_beams": powers.shape[1]})


def from_indices(path: object, indices: np.ndarray, passes: np.ndarray | None, beams: int) -> Recording:
    """A recording of best beams [rows], counted from 0."""
    order, lengths = group_passes(passes)
    return Recording(str(path), "indices", indices[order, None].astype(np.int16), lengths, {"narrow_beams": beams})


def check_powers(path: object, powers: np.ndarray) -> None:
    """Refuse rows [rows, beams] of powers that have no best beam."""
    for problem, bad in (
        ("a value that is not finite", ~np.isfinite(powers).all(-1)),
        ("a negative linear power", (powers < 0).any(-1)),
        ("no power in any beam", ~powers.any(-1)),
    ):
        if bad.any():
            raise InputError(f"{path}: slot {bad.argmax() + 1} has {problem}")


def group_passes(names: np.ndarray | None) -> tuple[Any, np.ndarray | None]:
    """The order that puts each pass's rows together, and the passes' lengths; None if there is just one."""
    if names is None or (names == names[0]).all():
        return slice(None), None
    _, first, number = np.unique(names, return_index=True, return_inverse=True)
    number = first.argsort().argsort()[number]
    return number.argsort(kind="stable"), np.bincount(number)
