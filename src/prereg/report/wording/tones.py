"""The tone of each verdict, state and standing, by which every view chooses its colour."""

from typing import Literal

Tone = Literal["good", "bad", "held", "idle", "plain"]

_WEAKER_STANDINGS = ("revised", "external_data", "existing_data", "exploratory")
_WORDS_OF_TONE: dict[Tone, tuple[str, ...]] = {
    "good": ("passed", "done", "confirmatory"),
    "bad": ("failed", "undecidable", "deviated", "flagged"),
    "held": ("blocked", "untested", "running", "waiting", *_WEAKER_STANDINGS),
    "idle": ("pending", "removed", "no results"),
}


def tone_of(word: str) -> Tone:
    """Return the tone of a verdict, a state or a standing.

    A hypothesis's own outcomes are all `plain`, because none is better than another.
    """
    for tone, words in _WORDS_OF_TONE.items():
        if word in words:
            return tone
    return "plain"
