"""Tables as aligned text and as Markdown."""

import re
from collections.abc import Sequence


def printable(text: str) -> str:
    """Text on one line, with nothing that a terminal would act on."""
    return "".join(character if character.isprintable() else " " for character in text)


def text_table(lines: Sequence[Sequence[str]]) -> str:
    """Columns aligned with spaces. The first line is the header."""
    lines = [[printable(cell) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def markdown_text(text: str) -> str:
    """Text in which Markdown and HTML see no markup."""
    text = re.sub(r"([\\`*_|~$]|\](?=[(\[]))", r"\\\1", printable(text))
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def markdown_table(lines: Sequence[Sequence[str]]) -> str:
    """A Markdown table of plain text. The first line is the header."""
    header, *body = ("| " + " | ".join(map(markdown_text, line)) + " |" for line in lines)
    return "\n".join([header, "|" + "---|" * len(lines[0]), *body])
