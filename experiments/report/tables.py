"""Tables as aligned text, Markdown, HTML and LaTeX. The cells are escaped for each format."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

_LATEX = {
    "\\": r"\textbackslash{}", "<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}",
    "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "*": "{*}", **{mark: "\\" + mark for mark in "&%$#_{}"},
}  # fmt: skip
_HTML = """<div><table><caption>{{ table.title }}</caption>
<tr>{% for cell in table.header %}<th{% if loop.index0 in table.numeric %} style="text-align: right"{% endif %}>
{{- cell }}</th>{% endfor %}</tr>
{% for line in table.lines %}{% set number = loop.index0 %}<tr>{% for cell in line %}<td style="
{%- if loop.index0 in table.numeric %}text-align: right;{% endif %}
{%- if (number, loop.index0) in table.best %}font-weight: bold{% endif %}">{{ cell }}</td>{% endfor %}</tr>
{% endfor %}</table></div>"""


class Table(NamedTuple):
    """Cells of plain text."""

    title: str
    header: list[str]
    lines: list[list[str]]
    best: Collection[tuple[int, int]] = ()  # the line and the column of the cells to print in bold
    numeric: Collection[int] = ()  # the columns of numbers


def printable(text: str) -> str:
    """The text with spaces in place of line breaks and other control characters."""
    return "".join(character if character.isprintable() else " " for character in text)


def text_table(lines: Sequence[Sequence[str]], numeric: Collection[int] = ()) -> str:
    """Columns aligned with spaces. The first line is the header."""
    lines = [[printable(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    specs = [f"{'>' if column in numeric else '<'}{width}" for column, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, line, specs, strict=True)).rstrip() for line in lines)


def markdown_text(text: str) -> str:
    """Escape text for Markdown and HTML."""
    text = re.sub(r"([\\`*_|~$]|\](?=[(\[]))", r"\\\1", printable(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_table(lines: Sequence[Sequence[str]]) -> str:
    """A Markdown table of plain text. The first line is the header."""
    header, *body = ("| " + " | ".join(map(markdown_text, line)) + " |" for line in lines)
    return "\n".join([header, "|" + "---|" * len(lines[0]), *body])


def html_table(table: Table) -> str:
    """A table as an element of a web page, with the best values in bold."""
    from jinja2 import Template

    return Template(_HTML, autoescape=True).render(table=table)


def latex_text(text: str) -> str:
    """Escape text for LaTeX."""
    return printable(text).translate(str.maketrans(_LATEX))


def _latex_heading(text: str) -> str:
    return latex_text(text).replace(r"G\_N", r"$G_\mathrm{N}$")


def _latex_cell(table: Table, line: int, column: int) -> tuple[str, str]:
    """A cell's value, and the interval that goes below it, which may be empty."""
    cell = table.lines[line][column]
    if cell == "-":
        return "--", ""
    if column not in table.numeric:
        return latex_text(cell), ""
    number, _, bounds = re.sub(r"-(?=\d)", "$-$", cell.removesuffix(" *")).partition(" ")
    if (line, column) in table.best:
        number = rf"\textbf{{{number}}}"
    if cell.endswith(" *"):
        number += "$^*$"
    return number, rf"{{\tiny {bounds}}}" if bounds else ""


def _latex_line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def latex_tabular(tables: Sequence[Table]) -> str:
    """Tables with the same columns as one `tabular`: numbers flush right, intervals below them, the best in bold."""
    columns = range(len(tables[0].header))
    header = _latex_line([_latex_heading(cell) for cell in tables[0].header])
    alignment = "".join("r" if column in tables[0].numeric else "l" for column in columns)
    lines = [rf"\begin{{tabular}}{{@{{}}{alignment}@{{}}}}", r"\toprule"]
    if len(tables) > 1:
        lines.append(header)
    for table in tables:
        title = rf"\multicolumn{{{len(columns)}}}{{@{{}}l}}{{\emph{{{_latex_heading(table.title)}}}}} \\"
        lines += [r"\midrule", title] if len(tables) > 1 else [title, header, r"\midrule"]
        for line in range(len(table.lines)):
            values, bounds = zip(*(_latex_cell(table, line, column) for column in columns), strict=True)
            lines += [_latex_line(values) + "[-3pt]", _latex_line(bounds)] if any(bounds) else [_latex_line(values)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])
