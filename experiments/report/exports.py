"""The leaderboard as text, Markdown, CSV, LaTeX, HTML and plots. Names from users are escaped in each format."""

import csv
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from beam_align.experiments.report import tables
from beam_align.experiments.report.sheet import Sheet
from beam_env import InputError
from beam_env.files import write_whole

PLOTS = (".pdf", ".svg", ".png")
MOST_IN_ONE_COLUMN = 5  # a LaTeX table of more columns spans the page
_FRAGMENT = """<p>{{ sheet.caption }}</p>{{ plot | safe }}{% for table in tables %}{{ table | safe }}{% endfor %}
<p>{{ sheet.legend() | join(" ") }}</p>"""
_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<title>beam-align leaderboard</title><link rel="icon" href="data:,"><style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; max-width: 72rem; margin: 2rem auto; padding: 0 1rem }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; white-space: nowrap }
caption { text-align: left; font-weight: 600; font-size: 1.2em; padding: 1.2rem 0 .4rem }
th, td { padding: .25rem .6rem; text-align: left; border-bottom: 1px solid #dde2e8 }
th { border-bottom: 2px solid #1c2430 } div { overflow-x: auto } svg { width: min(100%, 36rem); height: auto }
</style><h1>beam-align leaderboard</h1>
"""


def as_text(sheet: Sheet) -> str:
    """The leaderboard as text for a terminal."""
    shown = [f"{t.title}\n{tables.text_table([t.header, *t.lines], t.numeric)}" for t in sheet.tables()]
    return "\n\n".join([tables.printable(sheet.caption), *shown, "\n".join(sheet.legend())]).rstrip()


def as_markdown(sheet: Sheet) -> str:
    """The leaderboard as Markdown."""
    parts = [tables.markdown_text(sheet.caption)]
    for table in sheet.tables():
        parts += [f"**{tables.markdown_text(table.title)}**", tables.markdown_table([table.header, *table.lines])]
    return "\n\n".join([*parts, " ".join(sheet.legend())]).rstrip() + "\n"


def as_fragment(sheet: Sheet, plot: str = "") -> str:
    """The leaderboard as a piece of HTML, for a notebook."""
    from jinja2 import Template

    html_tables = map(tables.html_table, sheet.tables())
    return Template(_FRAGMENT, autoescape=True).render(sheet=sheet, plot=plot, tables=html_tables)


def _csv(sheet: Sheet) -> str:
    def escaped(value: Any) -> Any:
        """Put an apostrophe before text that a spreadsheet would run as a formula."""
        if not isinstance(value, str):
            return value
        text = tables.printable(value)
        return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text

    output, rows = io.StringIO(), [row | {"scenario": sheet.caption} for row in sheet.flat_rows()]
    writer = csv.writer(output, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([rows[0], *(map(escaped, row.values()) for row in rows)])
    return output.getvalue()


def _latex(sheet: Sheet) -> str:
    shown = sheet.tables()
    kind = "table" if len(shown[0].header) <= MOST_IN_ONE_COLUMN else "table*"
    legend = [line for line in sheet.legend() if "`" not in line]
    caption = tables.latex_text(" ".join([f"{sheet.caption}.", *legend, "The best is in bold."]))
    opening = [r"% Needs \usepackage{booktabs}.", rf"\begin{{{kind}}}", rf"\caption{{{caption}}}"]
    style = r"\centering\footnotesize\setlength{\tabcolsep}{4pt}"
    return "\n".join([*opening, style, tables.latex_tabular(shown), rf"\end{{{kind}}}", ""])


_TABLES: dict[str, Callable[[Sheet], str]] = {".md": as_markdown, ".csv": _csv, ".tex": _latex}


def check_target(path: Path, inputs: Sequence[Path], suffixes: Sequence[str] = (*_TABLES, ".html", *PLOTS)) -> None:
    """Refuse a file that cannot be written, that would replace the user's data, or that would be read as part of it."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"cannot export to {path}: its name must end in {', '.join(suffixes)}")
    if path.is_dir():
        raise InputError(f"cannot export to {path}: it is a folder")
    for source in inputs:
        inside = source == path.resolve().parent and path.suffix.lower() == ".csv"
        if inside or (path.exists() and path.samefile(source)):
            raise InputError(f"cannot export to {path}: that would change {source.name}, which is being read")
    path.parent.mkdir(parents=True, exist_ok=True)


def export(sheet: Sheet, path: Path, kind: str = "curve") -> None:
    """Write the leaderboard in the format that the file's name asks for. `kind` is that of its plot, if it has one."""
    if (suffix := path.suffix.lower()) in _TABLES:
        write_whole(path, _TABLES[suffix](sheet))
        return
    from beam_align.experiments.report import board_plots, plots

    axes = board_plots.draw(sheet, kind)
    if suffix in PLOTS:
        plots.save(axes, path)
    else:
        write_whole(path, f"{_PAGE}{as_fragment(sheet, plots.as_element(axes))}</html>\n")
