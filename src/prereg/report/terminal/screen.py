"""Lines for a terminal. Users' text stays text: no control character of theirs is ever sent.

Audits can run to thousands of lines, which rich lays out too slowly, so it draws only live progress.
"""

import re
from collections.abc import Sequence

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33"}

Part = str | tuple[str, str]
"""Text, or text and a style."""


def plain(text: str) -> str:
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


class Screen:
    def __init__(self, colour: bool = False) -> None:
        self._colour = colour
        self._lines: list[str] = []

    def line(self, *parts: Part, indent: int = 0) -> None:
        text = "".join(plain(part) if isinstance(part, str) else self._styled(*part) for part in parts)
        # A line break in users' text must not look like the start of one of prereg's own lines.
        self._lines.append((" " * indent + text.replace("\n", "\n" + " " * (indent + 4) + "│ ")).rstrip())

    def _styled(self, text: str, style: str) -> str:
        return (
            f"\x1b[{_CODES[style]}m{plain(text)}\x1b[0m" if self._colour and style and text else plain(text)
        )

    def gap(self) -> None:
        if self._lines and self._lines[-1]:
            self._lines.append("")

    def heading(self, text: str) -> None:
        self.gap()
        self.line((text, "bold"))

    def table(self, rows: Sequence[Sequence[Part]], indent: int = 2) -> None:
        cells = [[(part, "") if isinstance(part, str) else part for part in row] for row in rows]
        widths = [max(len(text) for text, _ in column) for column in zip(*cells, strict=True)]
        for row in cells:
            padded = (
                part
                for (text, style), width in zip(row, widths, strict=True)
                if width
                for part in ((text, style), " " * (min(width, 60) - len(text)) + "  ")
            )
            self.line(*padded, indent=indent)

    def is_empty(self) -> bool:
        return not self._lines

    def text(self) -> str:
        return "\n".join(self._lines).rstrip("\n")
