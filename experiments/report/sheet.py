"""A leaderboard as plain values, and its tables before they take a format."""

from collections.abc import Collection
from typing import Any, NamedTuple

from beam_align.experiments.report.tables import Table
from beam_align.experiments.scoring.metrics import METRICS, Metric

TRACKS = {"open": "Open track: any beam, every probe charged", "wide": "Wide track: wide beams only"}
UNTRAINED_MARK = "*"


class Sheet(NamedTuple):
    """All that an export shows."""

    caption: str
    rows: list[dict[str, Any]]  # as `Board.rows`
    over: str | None
    metric: str
    columns: list[str]
    chosen: bool  # whether the user chose the columns, and so wants no others
    notes: list[str]
    metrics: dict[str, Metric]  # with the headings of the board's task

    def flat_rows(self) -> list[dict[str, Any]]:
        """The rows' numbers and text, under the same keys in each."""
        nested = ("options", "probing", "gain_by_slot", "probes_by_slot")
        rows = [{name: value for name, value in row.items() if name not in nested} for row in self.rows]
        rows = [row | {"not_trained_for": " ".join(row["not_trained_for"])} for row in rows]
        return [row | ({"over": point_name(row["over"])} if isinstance(row.get("over"), list) else {}) for row in rows]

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
        lines = [] if self.chosen else ["Brackets hold 95% intervals over the episodes."]
        if not (self.over or self.chosen):
            lines.append("The reward a slot ranks. Behind is the paired difference from the leader; = marks a tie.")
        if any(row["recorded"] for row in self.rows):
            lines.append("Recorded rows were not played now; `beam-align train --agent NAME` trains one again.")
        if names := dict.fromkeys(name for row in self.rows for name in row["not_trained_for"]):
            mark = f"{UNTRAINED_MARK} marks weights" if self.over or self.chosen else "The notes name weights"
            lines.append(f"{mark} that were not trained for this {' or '.join(names)}.")
        return [*lines, *self.notes]

    def tables(self) -> list[Table]:
        """One for each track; or, over a setting, one of the metric at each point; or one for each point."""
        if self.over and not self.chosen:
            curves = self.curves()
            cells = list(map(list, zip(*curves.values(), strict=True)))
            lines = [
                [label, *(_span(row, self.metric) + _mark(row) if row else "-" for row in rows)]
                for label, rows in curves.items()
            ]
            best = {(line, column) for column, rows in enumerate(cells, 1) for line in _best(rows, self.metric)}
            title = f"{self.metrics[self.metric].heading} against {self.over}"
            return [Table(title, ["agent", *map(point_name, self.points())], lines, best, range(1, len(cells) + 1))]
        if self.over:
            return [
                self._table(f"{self.over} = {point_name(point)}", [row for row in self.rows if row["over"] == point])
                for point in self.points()
            ]
        tracks = [
            track for track in TRACKS if any(row["track"] == track and not row["privileged"] for row in self.rows)
        ]
        return [
            self._table(TRACKS[track], [row for row in self.rows if row["track"] == track or row["privileged"]])
            for track in tracks or ["open"]
        ]

    def _table(self, title: str, rows: list[dict[str, Any]]) -> Table:
        columns: dict[str, list[str]] = {"agent": [row["label"] + (_mark(row) if self.chosen else "") for row in rows]}
        shown = self.columns
        if not self.chosen:
            ranks = ["-" if row["rank"] is None else f"{row['rank']}{'=' * row['tied']}" for row in rows]
            behind = [_span(row, "behind", "+.3f") if row["behind"] else "" for row in rows]
            columns = {"rank": ranks} | columns | {"reward": [_span(row, "reward") for row in rows], "behind": behind}
        columns |= {
            self.metrics[name].heading: [number(row[name], f",.{METRICS[name].digits}f") for row in rows]
            for name in shown
        }
        header = list(columns)
        best = {
            (line, header.index(self.metrics[name].heading))
            for name in {*shown, *["reward"] * (not self.chosen)}
            for line in _best(rows, name)
        }
        numeric = range(header.index("agent") + 1, len(header))
        if not self.chosen:
            columns["note"] = [row["note"] for row in rows]
        return Table(title, list(columns), [list(line) for line in zip(*columns.values(), strict=True)], best, numeric)


def point_name(value: Any) -> str:
    """One value of `over`, as text."""
    if isinstance(value, list):
        return ("x" if all(isinstance(part, int) for part in value) and len(value) == 2 else ", ").join(
            map(point_name, value)
        )
    return f"{value:g}" if isinstance(value, float) else str(value)


def number(value: float | None, spec: str) -> str:
    """A number in a format, or a dash for None."""
    return "-" if value is None else format(value, spec)


def _span(row: dict[str, Any], name: str, spec: str = "") -> str:
    spec = spec or f".{METRICS[name].digits}f"
    low, high = row[f"{name}_low"], row[f"{name}_high"]
    return number(row[name], spec) + ("" if low is None else f" [{low:{spec}}, {high:{spec}}]")


def _best(rows: list[Any], name: str) -> list[int]:
    """The lines whose printed value is the best of those that take a rank."""
    sign, digits = 1 if METRICS[name].higher_is_better else -1, METRICS[name].digits
    values = {
        line: sign * round(row[name], digits)
        for line, row in enumerate(rows)
        if row and not row["privileged"] and row[name] is not None
    }
    return [line for line, value in values.items() if value == max(values.values())]


def _mark(row: dict[str, Any]) -> str:
    return f" {UNTRAINED_MARK}" if row["not_trained_for"] else ""


def distinct_label(label: str, taken: Collection[str]) -> str:
    """The label, or the first of `LABEL #2`, `LABEL #3`, ... that is not taken."""
    candidates = [label, *(f"{label} #{number}" for number in range(2, len(taken) + 2))]
    return next(candidate for candidate in candidates if candidate not in taken)
