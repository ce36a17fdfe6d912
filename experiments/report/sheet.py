"""A leaderboard as plain values, and its tables in a form that every export format starts from."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from beam_align.experiments.report.tables import Table
from beam_align.experiments.scoring.metrics import METRICS, Metric
from beam_align.experiments.scoring.results import Result

TRACKS = {"open": "Open track: any beam, every probe charged", "wide": "Wide track: wide beams only"}
UNTRAINED_MARK = "*"
PLOT_KINDS = ("curve", "slots", "cdf", "topk")


class Sheet(NamedTuple):
    """Everything that an export of a leaderboard shows."""

    caption: str
    rows: list[dict[str, Any]]  # as `Board.rows`
    over: str | None
    metric: str
    columns: list[str]
    custom_columns: bool  # whether the user chose the columns; then no others are shown
    notes: list[str]
    metrics: dict[str, Metric]  # with the headings of the board's task
    results: list[list[Result]]  # of each row, one for each training seed

    def flat_rows(self) -> list[dict[str, Any]]:
        """The rows' numbers and text, under the same keys in each."""
        nested = ("options", "probing", "gain_by_slot", "probes_by_slot")
        rows = [{name: value for name, value in row.items() if name not in nested} for row in self.rows]
        for row in rows:
            row["not_trained_for"] = " ".join(row["not_trained_for"])
            if isinstance(row.get("over"), list):
                row["over"] = point_name(row["over"])
        return rows

    def points(self) -> list[Any]:
        """The values of `over`, in their order."""
        return list({repr(row.get("over")): row.get("over") for row in self.rows}.values())

    def curves(self) -> dict[str, list[dict[str, Any] | None]]:
        """For each label, its row at each point."""
        points, curves = self.points(), dict[str, list[Any]]()
        for row in self.rows:
            curves.setdefault(row["label"], [None] * len(points))[points.index(row.get("over"))] = row
        return curves

    def legend(self) -> list[str]:
        """How to read the tables."""
        has_intervals = not self.custom_columns and any(row["reward_low"] is not None for row in self.rows)
        lines = ["Brackets hold 95% intervals over the episodes."] if has_intervals else []
        if has_intervals and not self.over:
            lines.append(
                "Rows are ranked by reward; behind is the paired difference from the leader, and = marks a tie."
            )
        if any(row["recorded"] for row in self.rows):
            lines.append("Recorded rows were not played now; `beam-align train --agent NAME` trains one again.")
        if names := dict.fromkeys(name for row in self.rows for name in row["not_trained_for"]):
            mark = f"{UNTRAINED_MARK} marks weights" if self.over or self.custom_columns else "The notes name weights"
            lines.append(f"{mark} that were not trained for this {' or '.join(names)}.")
        return [*lines, *self.notes]

    def tables(self) -> list[Table]:
        """A table for each track. With `over`, one table of the metric; or, with custom columns, one for each value."""
        if self.over and not self.custom_columns:
            return [self._curves_table()]
        if self.over:
            groups = [(point, [row for row in self.rows if row["over"] == point]) for point in self.points()]
            return [self._table(f"{self.over} = {point_name(point)}", rows) for point, rows in groups]
        ranked = {row["track"] for row in self.rows if not row["privileged"]} or {"open"}
        return [
            self._table(title, [row for row in self.rows if row["track"] == track or row["privileged"]])
            for track, title in TRACKS.items()
            if track in ranked
        ]

    def _curves_table(self) -> Table:
        curves = self.curves()
        lines = [
            [label, *(_with_interval(row, self.metric) + _untrained_mark(row) if row else "-" for row in rows)]
            for label, rows in curves.items()
        ]
        columns = list(zip(*curves.values(), strict=True))
        best = {(line, column) for column, rows in enumerate(columns, 1) for line in _best(rows, self.metric)}
        title = f"{self.metrics[self.metric].heading} against {self.over}"
        return Table(title, ["agent", *map(point_name, self.points())], lines, best, range(1, len(columns) + 1))

    def _table(self, title: str, rows: list[dict[str, Any]]) -> Table:
        if self.custom_columns:
            columns = {"agent": [row["label"] + _untrained_mark(row) for row in rows]}
        else:
            columns = {
                "rank": [number(row["rank"], "") + ("=" if row["tied"] else "") for row in rows],
                "agent": [row["label"] for row in rows],
                "reward": [_with_interval(row, "reward") for row in rows],
                "behind": [_with_interval(row, "behind", "+.3f") if row["behind"] else "" for row in rows],
            }
        for name in self.columns:
            columns[self.metrics[name].heading] = [number(row[name], f",.{METRICS[name].digits}f") for row in rows]
        header = list(columns)
        metrics = self.columns if self.custom_columns else ["reward", *self.columns]
        best = {(line, header.index(self.metrics[name].heading)) for name in metrics for line in _best(rows, name)}
        numeric = range(header.index("agent") + 1, len(header))
        if not self.custom_columns:
            columns["note"] = [row["note"] for row in rows]
        return Table(title, list(columns), [list(line) for line in zip(*columns.values(), strict=True)], best, numeric)


def point_name(value: Any) -> str:
    """One value of `over`, as text."""
    if isinstance(value, list):
        is_grid = len(value) == 2 and all(isinstance(part, int) for part in value)
        return ("x" if is_grid else ", ").join(map(point_name, value))
    return f"{value:g}" if isinstance(value, float) else str(value)


def number(value: float | None, spec: str) -> str:
    """A number in a format, or a dash for None."""
    return "-" if value is None else format(value, spec)


def _with_interval(row: dict[str, Any], name: str, spec: str = "") -> str:
    spec = spec or f".{METRICS[name].digits}f"
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return number(row[name], spec) + ("" if low is None else f" [{low:{spec}}, {high:{spec}}]")


def _best(rows: Sequence[Any], name: str) -> list[int]:
    """The rows, by index, with the best value as it is printed. Privileged rows, like the oracle, do not count."""
    sign, digits = 1 if METRICS[name].higher_is_better else -1, METRICS[name].digits
    values = {
        line: sign * round(row[name], digits)
        for line, row in enumerate(rows)
        if row and not row["privileged"] and row[name] is not None
    }
    return [line for line, value in values.items() if value == max(values.values())]


def _untrained_mark(row: dict[str, Any]) -> str:
    return f" {UNTRAINED_MARK}" if row["not_trained_for"] else ""


def distinct_label(label: str, taken: Collection[str]) -> str:
    """The label, or the first of `LABEL #2`, `LABEL #3`, ... that is not taken."""
    candidates = [label, *(f"{label} #{number}" for number in range(2, len(taken) + 2))]
    return next(candidate for candidate in candidates if candidate not in taken)
