"""A result: G_N and probes of every slot that an agent played, the figures made from them, and its files."""

import io
import json
import subprocess
import zipfile
import zlib
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from beam_align.agents.files import write_whole
from beam_env import ACCESS, InputError, Settings
from beam_env.energy import TRY_MS, energy_uj
from beam_env.settings import PROBING

FORMAT = 1
CONVERGED = slice(5, 10)  # slots 6 to 10
WORST_LOSS_DB = 30.0
FIGURES = ("reward", "gain", "gain_converged", "probes", "probes_converged", "loss_db", "top1")
ACCESS_FIGURES = ("access_time_ms", "access_time_p95_ms", "energy_uj", "first_try")
RECORDED = Path(__file__).parent / "recorded"


@dataclass(frozen=True)
class Result:
    """One agent's scores on a list of episodes."""

    facts: dict[str, Any]  # the agent, the environment, the seeds and the commit; see docs/architecture.md
    gain: np.ndarray  # float32 [episodes, slots]; NaN after the end of a shorter episode
    probes: np.ndarray  # int32 [episodes, slots]

    @property
    def track(self) -> str:
        """The leaderboard's track, which follows from the probe codebook."""
        return "wide" if self.facts["settings"]["probe_codebook"] == "wide" else "open"

    def scenario(self) -> dict[str, Any]:
        """All that two results must share to be compared."""
        settings = {k: v for k, v in self.facts["settings"].items() if k not in (*PROBING, "traces")}
        return settings | {name: self.facts[name] for name in ("env_id", "seed", "episodes", "trajectories")}

    def first(self, episodes: int) -> "Result":
        """The result on the first episodes only, which is what a shorter evaluation would have given."""
        if episodes >= len(self.gain) or self.facts["trajectories"]:
            return self
        facts = self.facts | {"episodes": episodes}
        return replace(self, facts=facts, gain=self.gain[:episodes], probes=self.probes[:episodes])

    def per_slot(self, figure: str) -> np.ndarray:
        """The values [episodes, some slots] of which a figure is the mean; NaN where an episode has ended."""
        settings, slots = self.facts["settings"], self.gain.shape[1]
        if self.facts["env_id"] == ACCESS:
            steady = converged = slice(settings["warmup_slots"], None)
        else:
            steady, converged = slice(None), CONVERGED if slots > CONVERGED.start else slice(slots - 1, None)
        window = slice(None) if figure in ("gain", "probes", "reward") else steady
        window = converged if figure.endswith("_converged") else window
        gain, probes = self.gain[:, window], self.probes[:, window].astype(np.float32)
        played = gain * 0
        match figure.removesuffix("_converged"):
            case "gain":
                return gain
            case "probes":
                return probes + played
            case "reward":
                return gain - settings["probe_cost"] * probes
            case "loss_db":
                return -10 * np.log10(np.maximum(gain, 10 ** (-WORST_LOSS_DB / 10)))
            case "top1":
                return (gain >= 1) + played
            case "access_time_ms":
                return TRY_MS * self.probes[:, window] + played
            case "first_try":
                return (probes == 1) + played
        raise KeyError(figure)

    def mean(self, figure: str) -> float | None:
        """A figure's mean over all the slots that it covers, or None if the data cannot give it."""
        values = self.per_slot(figure)
        unknown = self.facts["source"] == "indices" and figure.startswith(("gain", "loss"))
        return None if unknown or np.isnan(values).all() else float(np.nanmean(values, dtype=np.float64)) + 0.0

    def by_slot(self, figure: str) -> list[float]:
        """The mean of `gain`, `probes` or `reward` in each slot."""
        return np.asarray(np.nanmean(self.per_slot(figure), 0, dtype=np.float64)).tolist()

    def summary(self) -> dict[str, Any]:
        """The figures that the command line prints."""
        figures: dict[str, Any] = {name: self.mean(name) for name in FIGURES}
        if self.facts["env_id"] == ACCESS:
            times, tries = self.per_slot("access_time_ms"), figures["probes_converged"]
            figures |= {
                "access_time_ms": self.mean("access_time_ms"),
                "access_time_p95_ms": tries and float(np.nanpercentile(times, 95, method="inverted_cdf")),
                "energy_uj": tries and energy_uj(tries, self.facts["settings"].get("antennas", Settings.antennas)),
                "first_try": self.mean("first_try"),
            }
        figures["gain_by_slot"] = None if figures["gain"] is None else self.by_slot("gain")
        return figures | {"probes_by_slot": self.by_slot("probes")}

    def save(self, folder: Path, name: str = "result") -> None:
        """Write NAME.npz and then NAME.json, whose presence marks the result as complete."""
        arrays = io.BytesIO()
        np.savez_compressed(arrays, gain=self.gain, probes=self.probes)
        write_whole(folder / f"{name}.npz", arrays.getvalue())
        header = {"format": FORMAT, "crc32": zlib.crc32(arrays.getvalue()), "facts": self.facts}
        write_whole(folder / f"{name}.json", json.dumps(header | {"figures": self.summary()}, indent=1) + "\n")


def load_result(folder: str | Path, name: str = "result") -> Result:
    """Read the result of a run folder."""
    path = Path(folder) / f"{name}.json"
    if not path.is_file():
        raise InputError(f"{folder} holds no finished result ({path.name} is missing)")
    try:
        header = json.loads(path.read_bytes())
        if header["format"] != FORMAT:
            raise ValueError(f"it has result format {header['format']}, and this release reads format {FORMAT}")
        content = path.with_suffix(".npz").read_bytes()
        if zlib.crc32(content) != header["crc32"]:
            raise ValueError(f"{name}.npz does not match its checksum")
        with np.load(io.BytesIO(content)) as arrays:
            return Result(header["facts"], arrays["gain"], arrays["probes"])
    except (ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def recorded_defaults() -> list[Result]:
    """The results of the default leaderboard that ship with the package."""
    return [load_result(folder) for folder in sorted((RECORDED / "default").glob("*/"))]


@cache
def provenance() -> dict[str, str | None]:
    """The release, and the commit if the package runs from a checkout or was installed from one."""
    root = Path(__file__).resolve().parents[1]
    distribution = metadata.distribution("beam-align")
    commit = json.loads(distribution.read_text("direct_url.json") or "{}").get("vcs_info", {}).get("commit_id")
    if (root / ".git").exists():
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        commit = subprocess.run(command, cwd=root, capture_output=True, text=True).stdout.strip() or None
    return {"version": distribution.version, "commit": commit}
