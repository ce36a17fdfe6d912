"""The results that ship with the package, in one small file.

A simulated episode can be played again at any time, so a slot needs only the served beam's place among the beams by
gain, the probes and the rank. G_N, the SNR and `mrt_gain` follow from the episode.
"""

import io
import json
from collections.abc import Callable, Collection, Mapping
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from beam_align.experiments.scoring.evaluation import served_mrt_gain, served_snr_db
from beam_align.experiments.scoring.results import Result
from beam_env import make_settings
from beam_env.capabilities import OF_RSRP
from beam_env.files import write_whole
from beam_env.link import Link
from beam_env.settings import PROBING

FORMAT = 2
FILE = Path(__file__).parents[1] / "recorded.npz"


class Labels(NamedTuple):
    """What is true of some episodes, whichever agent plays them."""

    gains: np.ndarray  # [episodes, slots, N], sorted from the best beam down
    best_snr_db: np.ndarray
    codebook_share: np.ndarray | None  # the best beam's `mrt_gain`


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


def _played_again(facts: Mapping[str, Any], episodes: int) -> Labels:
    """The labels of a result's episodes."""
    without_effect = (*PROBING, "fixed_probes", "phase_bits", "measurement", *OF_RSRP)
    settings = {name: value for name, value in facts["settings"].items() if name not in without_effect}
    return _labels(json.dumps([facts["env_id"], episodes, facts["seed"], settings], sort_keys=True))


@lru_cache(maxsize=16)
def _labels(key: str) -> Labels:
    env_id, episodes, seed, settings = json.loads(key)
    played = make_settings(env_id, **settings)
    link = Link(played, episodes, played.has_mrt_gain)
    link.seed(link.all_rows, [seed] * episodes, link.all_rows)
    link.generate_episodes(link.all_rows)
    gains = np.sort(link.episodes.gains[:, played.delay_slots :])[..., ::-1]
    return Labels(gains, link.best_snr_db(), link.codebook_share() if played.has_mrt_gain else None)


def load(name: str, episodes: int | None = None) -> Result:
    """A recorded result, on at most this many episodes."""
    known = facts(name)
    count = min(episodes or known["episodes"], known["episodes"])
    with np.load(FILE) as arrays:
        place, probes, *rank = arrays[name][:, :count]
    gains, best_snr_db, share = _played_again(known, count)
    gain = np.take_along_axis(gains, place[..., None], -1)[..., 0]
    ranks = rank[0].astype(np.int16) if rank else None
    snr_db, mrt_gain = served_snr_db(best_snr_db, gain), None if share is None else served_mrt_gain(share, gain)
    return Result(known | {"episodes": count}, gain, probes.astype(np.int32), snr_db, ranks, mrt_gain=mrt_gain)


def row(agent: str, episodes: int, fits: Callable[[Result], bool]) -> list[Result]:
    """The results, one for each training seed, of an agent's recorded row, if their facts fit a board."""
    found, empty = [], np.zeros(0)
    for name, one in _index().items():
        known = one["facts"] | {"episodes": min(episodes, one["facts"]["episodes"])}
        if one["row"] and known["agent"] == agent and fits(Result(known, empty, empty, mrt_gain=empty)):
            found.append(load(name, episodes))
    return found


def pack(results: Mapping[str, Result], rows: Collection[str], path: Path) -> None:
    """Write results of simulated episodes as a file like the one that ships. `rows` are those of leaderboards."""
    arrays: dict[str, Any] = {}
    for name, result in results.items():
        gains = _played_again(result.facts, len(result.gain)).gains
        place = np.abs(gains - result.gain[..., None]).argmin(-1)
        if not np.allclose(np.take_along_axis(gains, place[..., None], -1)[..., 0], result.gain, atol=1e-4):
            raise ValueError(f"{name} was not played on the episodes that its settings give today")
        parts = np.stack([place, result.probes, *([] if result.rank is None else [np.minimum(result.rank, 4)])])
        arrays[name] = parts.astype(np.min_scalar_type(parts.max()))
    index = {name: {"facts": result.facts, "row": name in rows} for name, result in results.items()}
    arrays["index"] = np.frombuffer(json.dumps({"format": FORMAT, "results": index}).encode(), np.uint8)
    np.savez_compressed(content := io.BytesIO(), **arrays)
    write_whole(path, content.getvalue())
