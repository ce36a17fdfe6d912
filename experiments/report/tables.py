"""Tables as aligned text, Markdown, HTML and LaTeX. Their cells stay text in each."""

import re
from collections.abc import Collection, Iterator, Sequence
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
    best: Collection[tuple[int, int]] = ()  # the line and the column of the cells to stress
    numeric: Collection[int] = ()  # the columns of numbers


def printable(text: str) -> str:
    """Text on one line, with nothing that a terminal would act on."""
    return "".join(character if character.isprintable() else " " for character in text)


def text_table(lines: Sequence[Sequence[str]], numeric: Collection[int] = ()) -> str:
    """Columns aligned with spaces. The first line is the header."""
    lines = [[printable(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    specs = [f"{'<>'[column in numeric]}{width}" for column, width in enumerate(widths)]
    return "\n".join("  ".join(map(format, line, specs, strict=True)).rstrip() for line in lines)


def markdown_text(text: str) -> str:
    """Text in which Markdown and HTML see no markup."""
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
    """Text in which LaTeX sees no markup."""
    return printable(text).translate(str.maketrans(_LATEX))


def latex_tabular(tables: Sequence[Table]) -> str:
    """Tables with the same columns as one `tabular`: numbers flush right, intervals below them, the best in bold."""

    def cells(table: Table, line: int) -> Iterator[tuple[str, str]]:
        for column, cell in enumerate(table.lines[line]):
            if column not in table.numeric or cell == "-":
                yield "--" if cell == "-" else latex_text(cell), ""
                continue
            number, _, bounds = re.sub(r"-(?=\d)", "$-$", cell.removesuffix(" *")).partition(" ")
            if (line, column) in table.best:
                number = rf"\textbf{{{number}}}"
            yield number + "$^*$" if cell.endswith(" *") else number, bounds and rf"{{\tiny {bounds}}}"

    def joined(parts: Sequence[str]) -> str:
        return " & ".join(parts) + r" \\"

    width, numeric = len(tables[0].header), tables[0].numeric
    lines = [
        rf"\begin{{tabular}}{{@{{}}{''.join('lr'[column in numeric] for column in range(width))}@{{}}}}",
        r"\toprule",
    ]
    for number, table in enumerate(tables):
        title = rf"\multicolumn{{{width}}}{{@{{}}l}}{{\emph{{{latex_text(table.title)}}}}} \\".replace(
            r"G\_N", r"$G_\mathrm{N}$"
        )
        header = joined([latex_text(cell).replace(r"G\_N", r"$G_\mathrm{N}$") for cell in table.header])
        lines += (
            [r"\midrule", title]
            if number
            else [title, header, r"\midrule"]
            if len(tables) == 1
            else [header, r"\midrule", title]
        )
        for line in range(len(table.lines)):
            values, bounds = zip(*cells(table, line), strict=True)
            lines += [joined(values) + "[-3pt]", joined(bounds)] if any(bounds) else [joined(values)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])
