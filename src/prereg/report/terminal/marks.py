"""The coloured symbols that stand before a state or a verdict."""

from prereg.report.terminal.screen import Styled
from prereg.report.wording.tones import Tone, tone_of

FLAG = Styled("⚑", "red")

_SYMBOLS = {
    "passed": "✓",
    "done": "✓",
    "failed": "✗",
    "undecidable": "?",
    "blocked": "■",
    "untested": "■",
    "running": "▶",
    "waiting": "…",
    "pending": "·",
    "removed": "-",
}
_OUTCOME_SYMBOL = "●"
_STYLE_OF_TONE = {"good": "green", "bad": "red", "held": "yellow", "idle": "dim", "plain": "bold"}


def mark(state: str) -> Styled:
    """Return the symbol of a state or a verdict. A hypothesis's own outcomes all share one."""
    return toned(_SYMBOLS.get(state, _OUTCOME_SYMBOL), tone_of(state))


def toned(text: str, tone: Tone) -> Styled:
    return Styled(text, _STYLE_OF_TONE[tone])
