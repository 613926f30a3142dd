"""The width of text in a figure, and how it is wrapped. Lengths are in points.

Guarantee: wrapping drops no character but spaces. A shortened name could be read as another, as
`Llama-3.1-70B` could as a model of 7B.
"""

import re
from functools import cache

from matplotlib.font_manager import FontProperties, findfont, get_font

from prereg.report.escaping import escape_controls

FONT_SIZE = 9
_FONT = FontProperties(family="DejaVu Sans", size=FONT_SIZE)
_WIDTH_OF_OTHERS = 1.3 * FONT_SIZE  # East Asian characters and emoji come from other fonts
# A line may end after a space, or after a sign that joins the parts of a name, but never inside a number.
_BREAKS = re.compile(r"(?<=[ _/])|(?<=[^\W\d]-)(?<!\de-)|(?<=\d-)|(?<=,)(?!\d)")


def width_of(text: str) -> float:
    """Return a text's width in DejaVu Sans. An SVG's other fonts are no wider."""
    return sum(map(_width_of_character, text))


@cache
def _width_of_character(character: str) -> float:
    font = get_font(findfont(_FONT))
    if not font.get_char_index(ord(character)):
        return _WIDTH_OF_OTHERS
    font.set_size(FONT_SIZE, 72)
    # The advance is in 16.16 fixed point.
    return float(font.load_char(ord(character)).linearHoriAdvance) / 2**16


def wrap_text(text: str, width: float) -> list[str]:
    """Return a text in as few lines as fit the width. Only a word that no line can hold is split anywhere."""
    lines = [""]
    for word in _BREAKS.split(" ".join(escape_controls(text).split())):
        pieces = [word] if width_of(word.rstrip()) <= width else list(word)
        for piece in pieces:
            if lines[-1] and width_of(lines[-1] + piece.rstrip()) > width:
                lines.append("")
            lines[-1] += piece
    return [line.strip() for line in lines]
