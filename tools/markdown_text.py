"""Pieces of Markdown that read the same on GitHub and on the site."""

import inspect
import re
from collections.abc import Iterable


def table(headings: list[str], rows: Iterable[Iterable[object]]) -> str:
    lines = []
    for row in [headings, ["---"] * len(headings), *rows]:
        cells = [re.sub(r"`([^`]*)`", code_in_cell, str(cell)).replace("|", "&#124;") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


def code_in_cell(code: re.Match[str]) -> str:
    """Use HTML for code that has a bar, since GitHub and the site disagree on how to escape one between backticks."""
    return f"<code>{code[1]}</code>" if "|" in code[1] else code[0]


def prose(text: str) -> str:
    """Escape the characters of plain text that Markdown would take for a tag or emphasis, except between backticks."""
    escapes = {"<": "&lt;", "*": r"\*"}
    return re.sub(r"`[^`]*`|[<*]", lambda found: escapes.get(found[0], found[0]), text)


def summary(documented: object) -> str:
    """Return the first paragraph of a docstring, on one line."""
    first_paragraph = (inspect.getdoc(documented) or "").partition("\n\n")[0]
    return " ".join(first_paragraph.split())
