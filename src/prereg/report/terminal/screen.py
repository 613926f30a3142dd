"""Lines for a terminal. Users' text stays text: no control character of theirs is ever sent.

Audits can run to thousands of lines, which rich lays out too slowly, so it draws only live progress.
"""

from collections.abc import Sequence
from typing import NamedTuple

from prereg.report.escaping import escape_controls

_ANSI_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33"}
_WIDEST_PADDED_COLUMN = 60


class Styled(NamedTuple):
    """Text with a style: `bold`, `dim`, a colour, or an empty text for none."""

    text: str
    style: str


TextPart = str | Styled
TableRow = Sequence[TextPart]


def bold(text: str) -> Styled:
    return Styled(text, "bold")


def dim(text: str) -> Styled:
    return Styled(text, "dim")


def and_more(count: int, what: str = "more") -> Styled:
    """Return the remark that ends a list from which so many were left out."""
    return dim(f"and {count:,} {what}; --json has them all")


class Screen:
    """The lines that are gathered for one piece of output."""

    def __init__(self, colour: bool = False) -> None:
        self._has_colour = colour
        self._lines: list[str] = []

    def line(self, *parts: TextPart, indent: int = 0) -> None:
        """Add a line that is made of these parts."""
        text = "".join(map(self._render, parts))
        # A line break in users' text must not look like the start of one of prereg's own lines.
        continuation = "\n" + " " * (indent + 4) + "│ "
        self._lines.append((" " * indent + text.replace("\n", continuation)).rstrip())

    def gap(self) -> None:
        """Add a blank line, unless it would be the first line or follow another."""
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def heading(self, text: str) -> None:
        self.gap()
        self.line(bold(text))

    def table(self, rows: Sequence[TableRow], indent: int = 2) -> None:
        """Add rows of equal length with their columns aligned. A column with no text is left out."""
        widths = [max(map(_length, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            parts: list[TextPart] = []
            for part, width in zip(row, widths, strict=True):
                if width:
                    padding = " " * (min(width, _WIDEST_PADDED_COLUMN) - _length(part))
                    parts += (part, padding + "  ")
            self.line(*parts, indent=indent)

    def is_empty(self) -> bool:
        return not self._lines

    def text(self) -> str:
        """Return all the lines, with no line break at the end."""
        return "\n".join(self._lines).rstrip("\n")

    def _render(self, part: TextPart) -> str:
        if isinstance(part, str):
            return escape_controls(part)
        text = escape_controls(part.text)
        if self._has_colour and part.style and text:
            return f"\x1b[{_ANSI_CODES[part.style]}m{text}\x1b[0m"
        return text


def _length(part: TextPart) -> int:
    return len(part if isinstance(part, str) else part.text)
