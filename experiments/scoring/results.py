"""A result: what an agent earned in every slot, the metrics made from that, and its files."""

import io
import json
import zipfile
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from beam_align.experiments import migrations
from beam_align.experiments.records import scenario_of
from beam_align.experiments.report.captions import caption
from beam_align.experiments.report.tables import Table, html_table, text_table
from beam_align.experiments.scoring.metrics import METRICS, MOST_UNHEARD, PERCENTILES, SIZES, Slots, metric_named
from beam_align.experiments.scoring.training_range import not_trained_for, training_note
from beam_env import InputError
from beam_env.capabilities import TaskCapabilities
from beam_env.files import write_whole
from beam_env.kernels.layout import in_prediction_window
from beam_env.settings import PROBING
from beam_env.tasks.catalogue import task_for

FORMAT = 3
_ARRAYS = ("gain", "probes", "snr_db", "rank", "units", "mrt_gain")


@dataclass(frozen=True, repr=False, eq=False)
class Result:
    """One agent's scores on a list of episodes. It shows as a table in a notebook.

    Attributes:
        facts: the record of what made it: the agent, its options and training, the settings, the seed.
        gain: float32 [episodes, slots], G_N of the served beam; NaN after the end of a shorter episode.
        probes: int32 [episodes, slots], the probes that were charged.
        snr_db: float32 [episodes, slots] of the served beam, for an outage or a CDF; None without a noise level.
        rank: int16 [episodes, slots], the best beam's place among the agent's likeliest, from 0; None without `scores`.
        units: [episodes]; episodes with the same number are not independent, and are resampled together.
        mrt_gain: float32 [episodes, slots], the served power over that of the best possible vector, or None.
        validation: after training, the result on the validation episodes.
        folder: where it is stored, if it is.
    """

    facts: dict[str, Any]
    gain: np.ndarray
    probes: np.ndarray
    snr_db: np.ndarray | None = None
    rank: np.ndarray | None = None
    units: np.ndarray | None = None
    mrt_gain: np.ndarray | None = None
    validation: Result | None = field(default=None)
    folder: Path | None = None

    @property
    def task(self) -> TaskCapabilities:
        """The id by whose reward it is scored: its own, or that of the leaderboard on which it stands."""
        return task_for(self.facts.get("ranked_as", self.facts)["env_id"])

    @property
    def track(self) -> str:
        """The leaderboard's track, `wide` or `open`, which follows from the probe codebook."""
        is_wide = self.facts["settings"]["probe_codebook"] == "wide" and not self.task.designs_beams
        return "wide" if is_wide else "open"

    @property
    def not_trained_for(self) -> list[str]:
        """The settings whose values the training of its weights did not cover. Trained for them, it may do better."""
        return not_trained_for(self.facts)

    @property
    def predicted_slots(self) -> np.ndarray:
        """Flags [slots] of those that lie in a prediction window."""
        settings, slots = self.facts["settings"], np.arange(self.gain.shape[1])
        return in_prediction_window(slots, settings.get("observe_slots") or 1, settings.get("predict_slots") or 0)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """Every metric by its key: a float, or None where the data cannot give it; and the means by slot, as lists."""
        task = self.task.load()
        known = [name for name, metric in METRICS.items() if metric.value or name in (*SIZES, *task.own_metrics)]
        means = {name: self.mean(name) for name in known}
        return means | {f"{name}_by_slot": self.by_slot(name) for name in ("gain", "probes")}

    def per_slot(self, metric: str, every_slot: bool = False) -> np.ndarray | None:
        """The values [episodes, the slots that it covers] behind a metric; NaN in a slot that does not count."""
        definition, settings = metric_named(metric), self.facts["settings"]
        task = self.task.load()
        if metric == "loss_db" and (self.mean("served_unheard") or 0) > MOST_UNHEARD:
            return None
        played = ~np.isnan(self.gain)
        first = 0
        if definition.window == "predicted":
            if not settings.get("predict_slots"):
                return None
            if not every_slot:
                played &= self.predicted_slots
        elif not (every_slot or definition.window == "all"):
            first = task.first_slots(settings, played.sum(1, keepdims=True))[definition.window]
        counted = played & (np.arange(played.shape[1]) >= first)
        slots = self._slots()
        if metric in task.own_metrics:
            values = task.own_values(metric, slots.probes, settings)
        elif definition.value and getattr(slots, definition.needs) is not None:
            values = definition.value(slots)
        else:
            return None
        return np.where(counted, values, np.nan)[:, np.min(first) :]

    def _slots(self) -> Slots:
        gain = self.gain if self.facts["has_gains"] else None
        # With a noise level every beam has a power. Without one, a gain of 0 says that none was recorded.
        unheard = None if gain is None else (gain == 0) & (self.snr_db is None)
        cost = self.facts["settings"]["probe_cost"]
        hit = None if self.task.designs_beams else self.gain >= 1
        earned = self.mrt_gain if self.task.designs_beams else hit if gain is None else gain
        return Slots(gain, self.mrt_gain, earned, self.probes, self.snr_db, self.rank, hit, unheard, cost)

    def mean(self, metric: str) -> float | None:
        """One metric, or None if the data cannot give it."""
        if (values := self.per_slot(metric)) is None or np.isnan(values).all():
            return self.facts["cost"].get(metric)
        if metric in PERCENTILES:
            return float(np.nanpercentile(values, PERCENTILES[metric], method="inverted_cdf"))
        return float(np.nanmean(values, dtype=np.float64)) + 0.0

    def top_k(self, k: int) -> float | None:
        """The share of the slots whose best beam is among the agent's k likeliest. Above 1, it needs `scores`."""
        hits = self.per_slot("top1")
        if k == 1 or hits is None or self.rank is None:
            return self.mean("top1") if k == 1 else None
        return float(np.mean(self.rank[:, -hits.shape[1] :][~np.isnan(hits)] < k))

    def by_slot(self, metric: str) -> list[float] | None:
        """A metric's mean in each slot."""
        values = self.per_slot(metric, every_slot=True)
        return None if values is None else np.asarray(np.nanmean(values, 0, dtype=np.float64)).tolist()

    def first(self, episodes: int) -> Result:
        """The result on the first simulated episodes only, which is what a shorter evaluation would have given."""
        if episodes >= len(self.gain) or self.facts["trajectories"]:
            return self
        arrays = {name: array[:episodes] for name, array in self._arrays().items()}
        return replace(self, facts=self.facts | {"episodes": episodes}, **arrays)

    def save(self, folder: str | Path, name: str = "result") -> None:
        """Write NAME.npz and then NAME.json, whose presence marks the result as complete."""
        (folder := Path(folder)).mkdir(parents=True, exist_ok=True)
        np.savez_compressed(arrays := io.BytesIO(), **self._arrays())
        write_whole(folder / f"{name}.npz", arrays.getvalue())
        header = {"format": FORMAT, "crc32": zlib.crc32(arrays.getvalue()), "facts": self.facts}
        write_whole(folder / f"{name}.json", json.dumps(header | {"figures": self.metrics}, indent=1) + "\n")

    def _arrays(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _ARRAYS if getattr(self, name) is not None}

    def _table(self) -> Table:
        def text(name: str, value: Any) -> str:
            if isinstance(value, list):
                first = " ".join(f"{one:.3f}" for one in value[:10])
                return f"{first} ..." if len(value) > 10 else first
            return "null" if value is None else format(value, ",.0f" if name in SIZES else ".3f")

        probing = {name: self.facts["settings"].get(name) for name in PROBING}
        title = f"{self.facts['agent']} on {caption(scenario_of(self.facts) | probing, self.facts)}"
        if self.not_trained_for:
            title += f"; {training_note(self.not_trained_for)}"
        return Table(title, ["metric", "value"], [[name, text(name, value)] for name, value in self.metrics.items()])

    def __repr__(self) -> str:
        table = self._table()
        return f"{table.title}\n{text_table([table.header, *table.lines])}"

    def _repr_html_(self) -> str:
        return html_table(self._table())


def load_result(folder: str | Path, name: str = "result") -> Result:
    """Read the result of a run folder, of any release; `name="validation"` reads that of the validation episodes."""
    path = Path(folder) / f"{name}.json"
    if not path.is_file():
        raise InputError(f"{folder} holds no finished result ({path.name} is missing)")
    try:
        header = json.loads(path.read_bytes())
        if header["format"] not in range(1, FORMAT + 1):
            raise ValueError(f"it has result format {header['format']}, and this release reads up to {FORMAT}")
        content = path.with_suffix(".npz").read_bytes()
        if zlib.crc32(content) != header["crc32"]:
            raise ValueError(f"{name}.npz does not match its checksum")
        facts = migrations.result_facts(header["facts"], header["format"], path)
        with np.load(io.BytesIO(content)) as arrays:
            return Result(facts, **{key: arrays[key] for key in _ARRAYS if key in arrays}, folder=Path(folder))
    except (ValueError, KeyError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path}: {error}") from None
