"""The leaderboard as text, Markdown, CSV, LaTeX and HTML. Users' names stay text in each."""

import csv
import html
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from beam_align.agents.files import write_whole
from beam_align.experiments.leaderboard import TRACKS, Board
from beam_align.experiments.tables import markdown_table, markdown_text, printable, text_table
from beam_env import ACCESS, InputError, make_settings

_TITLES = {"open": "Open track: any beam, every probe charged", "wide": "Wide track: wide beams only"}
_FIGURES = {"gain": ("G_N", 3), "gain_converged": ("G_N 6-10", 3), "probes": ("probes", 1), "loss_db": ("loss dB", 2)}
_ACCESS_FIGURES = {"access_time_ms": ("access ms", 2), "loss_db": ("loss dB", 2), "energy_uj": ("energy uJ", 0)}
_LEGEND = "Reward a slot, with its 95% interval. Behind is the paired difference from the leader; = marks a tie."
_LATEX = {
    "\\": r"\textbackslash{}", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "*": "{*}", **{mark: "\\" + mark for mark in "&%$#_{}"},
}  # fmt: skip
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; max-width: 68rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; white-space: nowrap }
th, td { padding: .25rem .6rem; text-align: left; border-bottom: 1px solid #dde2e8 }
th { border-bottom: 2px solid #1c2430 } div { overflow-x: auto } svg { max-width: 100%; height: auto }
"""


def _caption(board: Board) -> str:
    scenario = board.scenario
    defaults = json.loads(json.dumps(make_settings(scenario["env_id"], split=scenario["split"]).in_force()))
    changed = [f", {name}={value}" for name, value in scenario.items() if defaults.get(name, value) != value]
    source = f" of traces {scenario['trajectories']}" if scenario["trajectories"] else ""
    played = f"{scenario['episodes']:,} {scenario['split']} episodes{source}, seed {scenario['seed']}"
    warmup = "; only the reward counts the warm-up slots" if scenario["env_id"] == ACCESS else ""
    return f"{scenario['env_id']}: {played}{''.join(changed)}{warmup}"


def _number(value: float | None, spec: str) -> str:
    return "-" if value is None else format(value, spec)


def _span(record: dict[str, Any], name: str, spec: str) -> str:
    bounds = ", ".join(_number(record[f"{name}_{end}"], spec) for end in ("low", "high"))
    return f"{record[name]:{spec}} [{bounds}]"


def _tables(board: Board) -> dict[str, list[list[str]]]:
    """The header and the lines of each track, by its title. The oracle heads each one."""
    figures = _ACCESS_FIGURES if board.scenario["env_id"] == ACCESS else _FIGURES
    records, tables = board.records(), {}
    for track in TRACKS:
        lines = [["rank", "agent", "reward", "behind", *(title for title, _ in figures.values()), "note"]]
        for record in (record for record in records if record["track"] == track or record["privileged"]):
            notes = ["reads the labels"] * record["privileged"] + ["recorded"] * record["recorded"]
            notes += [f"{record['seeds']} seeds"] * (record["seeds"] > 1)
            lines.append([
                "-" if record["privileged"] else f"{record['rank']}{'=' * record['tied']}",
                record["label"],
                _span(record, "reward", ".3f"),
                _span(record, "behind", "+.3f") if record["behind"] else "",
                *(_number(record[name], f".{digits}f") for name, (_, digits) in figures.items()),
                ", ".join(notes),
            ])  # fmt: skip
        if any(line[0] != "-" for line in lines[1:]):
            tables[_TITLES[track]] = lines
    return tables


def _retraining(board: Board) -> list[str]:
    return [record["command"] for record in board.records() if record["recorded"]]


def as_text(board: Board) -> str:
    """For a terminal."""
    parts = [_caption(board), *(f"{title}\n{text_table(lines)}" for title, lines in _tables(board).items()), _LEGEND]
    if commands := _retraining(board):
        parts.append("\n  ".join(["Recorded rows were not played now. These retrain them:", *commands]))
    return "\n\n".join(parts)


def _markdown(board: Board) -> str:
    tables = (f"**{title}**\n\n{markdown_table(lines)}" for title, lines in _tables(board).items())
    parts = [markdown_text(_caption(board)), *tables, _LEGEND]
    if commands := _retraining(board):
        parts.append("\n".join(["These retrain the recorded rows:\n\n```", *commands, "```"]))
    return "\n\n".join(parts) + "\n"


def _csv(board: Board) -> str:
    def inert(value: Any) -> Any:
        """A spreadsheet takes text that begins with one of these for a formula."""
        if not isinstance(value, str):
            return value
        return "'" * printable(value).lstrip().startswith(tuple("=+-@")) + printable(value)

    output, caption = io.StringIO(), _caption(board)
    records = [record | {"scenario": caption} for record in board.records()]
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([records[0], *(map(inert, record.values()) for record in records)])
    return output.getvalue()


def _latex(board: Board) -> str:
    def text(cell: str) -> str:
        return printable(cell).translate(str.maketrans(_LATEX))

    def line(cells: list[str]) -> str:
        return " & ".join(map(text, cells)) + r" \\"

    lines: list[str] = []
    width = 1
    for title, (header, *body) in _tables(board).items():
        width = len(header)
        lines += [r"\midrule" if lines else r"\toprule", rf"\multicolumn{{{width}}}{{l}}{{\emph{{{title}}}}} \\"]
        lines += [line(header).replace(r"G\_N", r"$G_\mathrm{N}$"), r"\midrule", *map(line, body)]
    caption = text(f"{_caption(board)}. {_LEGEND}")
    opening = [r"% Needs \usepackage{booktabs,graphicx}.", r"\begin{table*}", rf"\caption{{{caption}}}"]
    opening += [r"\resizebox{\linewidth}{!}{%", rf"\begin{{tabular}}{{{'l' * width}}}"]
    return "\n".join([*opening, *lines, r"\bottomrule", r"\end{tabular}}", r"\end{table*}", ""])


def _html(board: Board) -> str:
    from beam_align.experiments.plots import gain_against_probes, svg

    def line(cells: list[str], tag: str) -> str:
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">',
        f'<title>beam-align leaderboard</title><link rel="icon" href="data:,"><style>{_STYLE}</style>',
        f"<h1>beam-align leaderboard</h1><p>{html.escape(_caption(board))}</p>",
    ]
    if board.records()[0]["gain"] is not None:
        parts.append(svg(gain_against_probes(board.records())))
    for title, (header, *body) in _tables(board).items():
        parts += [
            f"<h2>{title}</h2><div><table>",
            line(header, "th"),
            *(line(cells, "td") for cells in body),
            "</table></div>",
        ]
    parts.append(f"<p>{html.escape(_LEGEND)}</p>")
    if commands := _retraining(board):
        parts.append(
            f"<p>These retrain the recorded rows:</p><div><pre>{html.escape(chr(10).join(commands))}</pre></div>"
        )
    return "\n".join([*parts, "</html>\n"])


_FORMATS: dict[str, Callable[[Board], str]] = {".md": _markdown, ".csv": _csv, ".tex": _latex, ".html": _html}


def check_target(path: Path) -> None:
    """Refuse a file that `export` could not write, before the work is done."""
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"cannot export to {path}: its name must end in {', '.join(_FORMATS)}")
    if path.is_dir():
        raise InputError(f"cannot export to {path}: it is a folder")
    path.parent.mkdir(parents=True, exist_ok=True)


def export(board: Board, path: Path) -> None:
    """Write the leaderboard in the format that the file's name asks for."""
    check_target(path)
    write_whole(path, _FORMATS[path.suffix.lower()](board))
