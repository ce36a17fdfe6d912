"""Ranking results that are paired, and the board that shows them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from beam_align.experiments import migrations
from beam_align.experiments.records import data_name, plain, scenario_of
from beam_align.experiments.report import exports
from beam_align.experiments.report.captions import caption
from beam_align.experiments.report.sheet import PLOT_KINDS, TRACKS, Sheet, distinct_label
from beam_align.experiments.scoring.intervals import Bootstrap, BootstrapSamples
from beam_align.experiments.scoring.metrics import METRICS, PERCENTILES, metric_named, metrics_of
from beam_align.experiments.scoring.results import Result
from beam_align.experiments.scoring.training_range import training_note
from beam_env import InputError
from beam_env.errors import refuse_unknown
from beam_env.settings import PROBING
from beam_env.tasks.catalogue import task_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes

UNRANKED = "There are no ranks and no intervals: one episode says nothing of how the next would go."


class Row(NamedTuple):
    """One agent: its result, or one for each of its training seeds."""

    results: list[Result]
    label: str
    recorded: bool = False


def incomparable(reference: Result, result: Result) -> str:
    """Why a result cannot be ranked beside another; empty if it can."""
    if "unranked" in result.facts:
        return str(result.facts["unranked"])
    if "outdated" in result.facts:
        return f"{result.facts['outdated']}; evaluate the agent again"
    one = scenario_of(reference.facts)
    other = migrations.scenario(scenario_of(result.facts), one)
    names = [name for name in dict.fromkeys(("env_id", *one, *other)) if one.get(name) != other.get(name)]
    if not names:
        return ""
    # A function's episodes follow from the settings, so a setting that differs is the better cause.
    if "data" in names and one["data"] and (names == ["data"] or "channel" not in one):
        return f"its data differs from {data_name(reference.facts)}"
    if names == ["context_data"]:
        return f"its side information differs from that of {data_name(reference.facts)}"
    if "trajectories" in names and set(names) <= {"trajectories", "episodes"}:
        return (
            f"it was played on other passes of {reference.facts['settings']['traces']} ({other['episodes']}, where the "
            f"board has {one['episodes']}): on another split, such as that of an earlier release, on a subset, or "
            "without those that it was trained on"
        )
    names = [name for name in names if name in one and name in other] or names
    return "its " + ", ".join(f"{name} is {other.get(name)}, not {one.get(name)}" for name in names[:4])


class Ranking:
    """The rows of one scenario, track by track and best first. The first row given is the reference.

    A row ties with a group if its paired difference from the group's first row is not significant.
    """

    def __init__(self, rows: Sequence[Row]) -> None:
        self.reference = reference = rows[0].results[0]
        for row in rows:
            for result in row.results:
                if cause := incomparable(reference, result):
                    raise InputError(f"cannot rank {row.label} on this leaderboard: {cause}")
        self.bootstrap = Bootstrap(len(reference.gain) if reference.units is None else reference.units)
        rewards = [self.draws(row, "reward") for row in rows]
        if any(draws is None for draws in rewards):
            raise InputError("no episode is longer than warmup_slots, so there is nothing to rank")
        scored = sorted(zip(rows, filter(None, rewards), strict=True), key=lambda pair: -pair[1].mean)
        self.ranked = not np.isnan(scored[0][1].draws).any()
        self.rows = [(row, self._record(row, None, False, None)) for row, _ in scored if _privileged(row)]
        for track in TRACKS:
            members = [(row, draws) for row, draws in scored if row.results[0].track == track and not _privileged(row)]
            ranks: list[int] = []
            for place, (_, draws) in enumerate(members, 1):
                ties = ranks and not (draws - members[ranks[-1] - 1][1]).interval().excludes_zero
                ranks.append(ranks[-1] if ties else place)
            for (row, draws), place in zip(members, ranks, strict=True):
                tied = self.ranked and ranks.count(place) > 1
                self.rows.append((row, self._record(row, place if self.ranked else None, tied, draws - members[0][1])))

    def draws(self, row: Row, metric: str) -> BootstrapSamples | None:
        """The bootstrap over episodes of a metric's mean over the row's seeds, if it is such a mean."""
        values = [result.per_slot(metric) for result in row.results]
        runs = [one for one in values if one is not None and not np.isnan(one).all()]
        return self.bootstrap(runs) if len(runs) == len(values) and metric not in PERCENTILES else None

    def interval(self, row: Row, metric: str) -> dict[str, float | None]:
        """`METRIC_low` and `METRIC_high`."""
        return _bounds(metric, self.draws(row, metric))

    def _record(self, row: Row, place: int | None, tied: bool, behind: BootstrapSamples | None) -> dict[str, Any]:
        first, facts = row.results[0], row.results[0].facts
        by_seed = {name: [result.metrics[name] for result in row.results] for name in first.metrics}
        means = {name: None if None in values else np.mean(values, 0).tolist() for name, values in by_seed.items()}
        spread = float(np.std(by_seed["reward"], ddof=1)) if len(row.results) > 1 else None
        notes = [
            "reads the labels" if _privileged(row) else "",
            "recorded" if row.recorded else "",
            "" if spread is None else f"{len(row.results)} seeds, spread {spread:.3f}",
            training_note(first.not_trained_for),
        ]
        return {
            "agent": facts["agent"],
            "label": row.label,
            "track": first.track,
            "rank": place,
            "tied": tied,
            **means,
            **self.interval(row, "reward"),
            "behind": None if behind is None else behind.mean,
            **_bounds("behind", behind),
            "privileged": _privileged(row),
            "recorded": row.recorded,
            "seeds": len(row.results),
            "seed_spread": spread,
            "command": (facts["training"] or {}).get("command"),
            "commit": facts["commit"],
            "not_trained_for": first.not_trained_for,
            "note": ", ".join(filter(None, notes)),
            "options": facts["options"],
            "probing": {name: facts["settings"].get(name) for name in PROBING},
            **({"narrow_beams": facts["settings"]["narrow_beams"]} if "ranked_as" in facts else {}),
        }


def _privileged(row: Row) -> bool:
    return bool(row.results[0].facts["privileged"])


def _bounds(name: str, draws: BootstrapSamples | None) -> dict[str, float | None]:
    _, low, high = draws.interval() if draws else (0, np.nan, np.nan)
    return {f"{name}_{end}": value if np.isfinite(value) else None for end, value in (("low", low), ("high", high))}


def check_plot(kind: str, metric: str | None) -> None:
    """Refuse an unknown kind of plot, and a metric that it would not show."""
    refuse_unknown("plot", [kind], PLOT_KINDS)
    if kind == "topk" and metric not in (None, "top1", "top2", "top4"):
        raise InputError(f"the plot topk shows Top-K accuracy, so the metric {metric} does not apply to it")


@dataclass(frozen=True, repr=False)
class Board:
    """A leaderboard, or one for each value of a setting. It shows as tables in a notebook.

    Attributes:
        rankings: each value of `over` with its ranking; one, with None, if there is no such setting.
        over: the name of that setting, of an option of the agents, or `budget`.
        metric: the one that curves and plots show by default.
        budget: the cap on the probes.
        left_out: the agents that could not play, each with the cause.
        inputs: the user's files that were read, which no export may replace.
        num_first_probes: the probes of slot 1, if all rows must take so many.
        probing: the `rounds` and `max_probes` that were set for all rows.
    """

    rankings: list[tuple[Any, Ranking]]
    over: str | None = None
    metric: str = "reward"
    budget: int | None = None
    left_out: list[str] = field(default_factory=list)
    inputs: list[Path] = field(default_factory=list)
    num_first_probes: int | None = None
    probing: dict[str, int] = field(default_factory=dict)

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A dictionary for each row: its label, rank, metrics and intervals, and the value of `over`."""
        return self._rows(self.metric)

    @property
    def scenario(self) -> dict[str, Any]:
        """The settings, the seed and the episodes that all rows share."""
        first, *others = (scenario_of(ranking.reference.facts) for _, ranking in self.rankings)
        varies = {name for other in others for name in first if other.get(name) != first[name]} - {"episodes", "split"}
        shared = {name: value for name, value in first.items() if name not in {*varies, self.over} - {"split"}}
        if self.num_first_probes is not None:
            shared["num_first_probes"] = self.num_first_probes
        return shared | self.probing | {"budget": self.budget}

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        curve = {"over": self.over, "metric": self.metric} if self.over else {}
        return {
            "scenario": self.scenario,
            **curve,
            "caption": self.sheet("reward").caption,
            "rows": self.rows,
            "left_out": self.left_out,
            "notes": self._notes(),
        }

    def export(
        self,
        *paths: str | os.PathLike[str],
        metric: str | None = None,
        columns: Sequence[str] | None = None,
        names: Mapping[str, str] | None = None,
        plot: str = "curve",
    ) -> None:
        """Write a table (.md, .csv, .tex, .html) or a plot (.pdf, .svg, .png), as each file's name asks.

        Args:
            paths: the files.
            metric: the one to draw, with its 95% intervals; the board's by default.
            columns: the metrics that a table shows.
            names: other names for some rows, by their labels.
            plot: the kind of plot, as for `plot`.
        """
        check_plot(plot, metric)
        for path in paths:
            exports.check_target(Path(path), self.inputs)
        sheet = self.sheet(metric, columns, names)
        for path in paths:
            exports.export(sheet, Path(path), plot)

    def plot(self, kind: str = "curve", metric: str | None = None, ax: Axes | None = None) -> Axes:
        """Draw the board, and return Matplotlib's Axes. Each line has its row's label; `ax.figure` shows or saves it.

        Args:
            kind: `curve`, the metric with its 95% intervals over the values of `over`, or a dot for each row;
                `slots`, its mean in each slot; `cdf`, its distribution over all slots; or `topk`, Top-K accuracy
                against K.
            metric: the board's by default.
            ax: Axes to draw on; by default new ones, one column of a paper wide.
        """
        from beam_align.experiments.report import board_plots

        check_plot(kind, metric)
        return board_plots.draw(self.sheet(metric), kind, ax)

    def sheet(
        self, metric: str | None = None, columns: Sequence[str] | None = None, names: Mapping[str, str] | None = None
    ) -> Sheet:
        """What the tables and plots are made from."""
        metric, facts, names = metric or self.metric, self.rankings[0][1].reference.facts, names or {}
        rows = self._rows(metric)
        for name in (metric, *(columns or ())):
            metric_named(name)
            if all(row.get(name) is None for row in rows):
                raise InputError(f"no row of this leaderboard has the metric {name}")
        refuse_unknown("row", names, dict.fromkeys(row["label"] for row in rows))
        labels = {row["label"]: row["label"] for row in rows if row["label"] not in names}
        for old, new in names.items():
            labels[old] = distinct_label(new, labels.values())
        rows = [row | {"label": labels[row["label"]]} for row in rows]
        task = task_for(facts["env_id"]).load()
        usual = [name for name in (*task.columns, metric) if name != "reward"]
        if any(row["gain_predicted"] is not None for row in rows):
            usual.append("gain_predicted")
        if any(row["served_unheard"] for row in rows):
            usual.append("served_unheard")
        readings = dict.fromkeys(ranking.reference.facts["reading"] for _, ranking in self.rankings)
        title = caption(self.scenario, facts | {"budget": self.budget, "reading": " and ".join(filter(None, readings))})
        results = [row.results for _, ranking in self.rankings for row, _ in ranking.rows]
        shown = list(columns or dict.fromkeys(usual))
        return Sheet(title, rows, self.over, metric, shown, bool(columns), self._notes(), metrics_of(task), results)

    def _rows(self, metric: str) -> list[dict[str, Any]]:
        rows = []
        for value, ranking in self.rankings:
            point = {"over": plain(value)} if self.over else {}
            if isinstance(point.get("over"), list) and str(self.over).endswith(("_mps", "_deg")):
                point["over"] = [float(end) for end in point["over"]]  # a range, which tables must not show as a grid
            for row, record in ranking.rows:
                interval = ranking.interval(row, metric) if metric != "reward" and metric in METRICS else {}
                rows.append({**point, **record, **interval})
        return rows

    def _notes(self) -> list[str]:
        return [] if all(ranking.ranked for _, ranking in self.rankings) else [UNRANKED]

    def __repr__(self) -> str:
        return "\n".join([exports.as_text(self.sheet()), *(f"Left out: {cause}" for cause in self.left_out)])

    def _repr_html_(self) -> str:
        sheet = self.sheet()
        return exports.as_fragment(
            sheet._replace(notes=[*sheet.notes, *(f"Left out: {cause}" for cause in self.left_out)])
        )
