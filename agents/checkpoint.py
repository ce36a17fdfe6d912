"""Checkpoints: safetensors files of arrays with a JSON header. Reading one runs no code from it."""

import json
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from beam_env import InputError
from beam_env.files import write_whole

FORMAT = 3
WEIGHTS_FILE = "weights.safetensors"
SHIPPED = Path(__file__).parent / "weights"


class Checkpoint(NamedTuple):
    """Named arrays, and their metadata, which is stored as JSON."""

    arrays: dict[str, np.ndarray]
    facts: dict[str, Any]


def _checksum(arrays: dict[str, np.ndarray]) -> int:
    return zlib.crc32(b"".join(arrays[name].tobytes() for name in sorted(arrays)))


def save_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    """Write a checkpoint. An interruption leaves no partial file."""
    arrays = {name: np.asarray(array, order="C") for name, array in checkpoint.arrays.items()}
    paired = [name for name, array in arrays.items() if array.dtype.kind == "c"]  # safetensors holds only real numbers
    arrays |= {name: np.stack([arrays[name].real, arrays[name].imag], -1) for name in paired}
    facts = checkpoint.facts | {"format": FORMAT, "crc32": _checksum(arrays), "complex": paired}
    write_whole(path, save(arrays, {"beam_align": json.dumps(facts)}))


def load_checkpoint(path: str | Path) -> Checkpoint:
    """Read a checkpoint file, or the one in a run folder."""
    path = Path(path) / WEIGHTS_FILE if Path(path).is_dir() else Path(path)
    if not path.is_file():
        raise InputError(f"no checkpoint at {path}; if its training was interrupted, run the same command again")
    try:
        with safe_open(path, "np") as file:
            facts = json.loads((file.metadata() or {})["beam_align"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        version, checksum = facts["format"], facts["crc32"]
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is cut short, damaged or not a beam-align checkpoint ({error})") from None
    if version not in range(1, FORMAT + 1):
        raise InputError(f"{path} has checkpoint format {version}, and this release reads up to {FORMAT}")
    if checksum != _checksum(arrays):
        raise InputError(f"{path} is damaged: its arrays do not match their checksum")
    for name in facts.get("complex", ()):
        arrays[name] = arrays[name] @ np.array([1, 1j], np.complex64)
    return Checkpoint(arrays, facts)


def under(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    """The entries whose names begin with the prefix, without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def prefixed(prefix: str, arrays: dict[str, Any]) -> dict[str, Any]:
    """The entries, with the prefix before their names."""
    return {prefix + name: array for name, array in arrays.items()}
