"""The .npz files that `Recording.save` writes."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from beam_env.errors import InputError
from beam_env.recording import Recording
from beam_env.settings import read_keywords

_TYPES = {"rays": np.complex64, "sweeps": np.float32, "powers": np.float32, "indices": np.int16}


def read(path: Path, content: Mapping[str, np.ndarray]) -> Recording:
    """The recording in the arrays of a saved file."""
    try:
        header, values, lengths = json.loads(content["header"].tobytes()), content["values"], content["lengths"]
        parts: dict[str, Any] = {name: content[name] for name in ("split", "context", "sweeps") if name in content}
        rows = {len(values), int(lengths.sum()), *map(len, parts.values())}
        if values.dtype != _TYPES[header["kind"]] or len(rows) > 1 or len(header["names"]) != len(lengths):
            raise ValueError("its arrays do not fit each other")
        own_beams = {key.partition(".")[2]: content[key] for key in content if key.startswith("defaults.")}
        # A stored file names no code to run.
        defaults = {name: value for name, value in header["defaults"].items() if name not in ("channel", "traces")}
        parts |= {"fixed": read_keywords(header["fixed"]), "defaults": read_keywords(defaults | own_beams)}
        parts["origin"] = read_keywords({"context_origin": header.get("origin")})["context_origin"]
        reading = {"layout": "a saved Recording"} | header["reading"]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or was not written by Recording.save ({error})") from None
    return Recording.from_rows(
        header["kind"], values, lengths, path=path, names=header["names"], reading=reading, **parts
    )
