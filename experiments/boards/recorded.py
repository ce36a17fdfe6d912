"""The results that ship with the package, in one small file.

A simulated episode can be played again at any time, so a slot needs only the served beam's place among the beams by
gain, the probes and the rank. G_N and the SNR follow from the episode.
"""

import io
import json
from collections.abc import Callable, Collection, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from beam_align.experiments.scoring.evaluation import served_snr_db
from beam_align.experiments.scoring.results import Result
from beam_env import dataset
from beam_env.files import write_whole
from beam_env.settings import PROBING

FORMAT = 2
FILE = Path(__file__).parents[1] / "recorded.npz"


@cache
def _index() -> dict[str, dict[str, Any]]:
    """The facts of each result by its name, and whether it is a row of its id's leaderboard."""
    with np.load(FILE) as arrays:
        return dict(json.loads(arrays["index"].tobytes())["results"])


def names() -> list[str]:
    """The names of the recorded results."""
    return list(_index())


def facts(name: str) -> dict[str, Any]:
    """What made a recorded result."""
    return dict(_index()[name]["facts"])


def _played_again(facts: Mapping[str, Any], episodes: int) -> tuple[np.ndarray, np.ndarray]:
    """The gains of a result's episodes, sorted from the best beam down, and the best beam's SNR."""
    without_effect = (*PROBING, "fixed_probes", "phase_bits", "measurement")
    settings = {name: value for name, value in facts["settings"].items() if name not in without_effect}
    return _sorted_gains(json.dumps([facts["env_id"], episodes, facts["seed"], settings], sort_keys=True))


@lru_cache(maxsize=16)
def _sorted_gains(key: str) -> tuple[np.ndarray, np.ndarray]:
    env_id, episodes, seed, settings = json.loads(key)
    data = dataset(env_id, episodes, seed, **settings)
    return np.sort(data.gains)[..., ::-1], data.snr_db


def load(name: str, episodes: int | None = None) -> Result:
    """A recorded result, on at most this many episodes."""
    known = facts(name)
    count = min(episodes or known["episodes"], known["episodes"])
    with np.load(FILE) as arrays:
        place, probes, *rank = arrays[name][:, :count]
    gains, best_snr_db = _played_again(known, count)
    gain = np.take_along_axis(gains, place[..., None], -1)[..., 0]
    ranks = rank[0].astype(np.int16) if rank else None
    return Result(known | {"episodes": count}, gain, probes.astype(np.int32), served_snr_db(best_snr_db, gain), ranks)


def row(agent: str, episodes: int, fits: Callable[[Result], bool]) -> list[Result]:
    """The results, one for each training seed, of an agent's recorded row, if their facts fit a board."""
    found = []
    for name, one in _index().items():
        known = one["facts"] | {"episodes": min(episodes, one["facts"]["episodes"])}
        if one["row"] and known["agent"] == agent and fits(Result(known, np.zeros(0), np.zeros(0))):
            found.append(load(name, episodes))
    return found


def pack(results: Mapping[str, Result], rows: Collection[str], path: Path) -> None:
    """Write results of simulated episodes as a file like the one that ships. `rows` are those of leaderboards."""
    arrays: dict[str, Any] = {}
    for name, result in results.items():
        gains, _ = _played_again(result.facts, len(result.gain))
        place = np.abs(gains - result.gain[..., None]).argmin(-1)
        if not np.allclose(np.take_along_axis(gains, place[..., None], -1)[..., 0], result.gain, atol=1e-4):
            raise ValueError(f"{name} was not played on the episodes that its settings give today")
        parts = np.stack([place, result.probes, *([] if result.rank is None else [np.minimum(result.rank, 4)])])
        arrays[name] = parts.astype(np.min_scalar_type(parts.max()))
    index = {name: {"facts": result.facts, "row": name in rows} for name, result in results.items()}
    arrays["index"] = np.frombuffer(json.dumps({"format": FORMAT, "results": index}).encode(), np.uint8)
    np.savez_compressed(content := io.BytesIO(), **arrays)
    write_whole(path, content.getvalue())
