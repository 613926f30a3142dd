"""The sentences of an opening, and the small pieces of English that they are built from."""

from collections.abc import Sequence
from typing import NamedTuple

from prereg.report.wording.tones import Tone
from prereg.words import listing


class Sentence(NamedTuple):
    """One thing that an opening says. Every view gives its text, and may add a link or a colour."""

    text: str
    detail: str = ""
    """The part of the HTML report that has the detail, such as `timeline`."""
    tone: Tone = "plain"


def change_anchor(position: int) -> str:
    """Return the `detail` of the deviation at this position among an audit's deviations."""
    return f"change{position + 1}"


def decision_anchor(name: str) -> str:
    """Return the `detail` of a gate or a hypothesis. No name can be taken for another part's."""
    return f"rule-{name}"


def series(names: Sequence[str], most: int = 4) -> str:
    """Return `a, b and c`, or the first few names and how many more there are."""
    if not 1 < len(names) <= most:
        return listing(names, most)
    return f"{', '.join(names[:-1])} and {names[-1]}"


def person(author: str) -> str:
    """Return an author's name without the address, or the address if there is no name."""
    return author.partition(" <")[0].strip() or author


def quoted(text: str) -> str:
    """Return someone's own words on one line, in quotation marks."""
    return f"“{' '.join(text.split())}”"


def full_stop(text: str) -> str:
    """Return a text that ends as a sentence does."""
    return text if text.rstrip("”").endswith((".", "!", "?")) else f"{text}."
