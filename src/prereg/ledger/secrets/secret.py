"""A place in a text that holds a secret."""

from collections.abc import Iterator
from typing import NamedTuple


class Secret(NamedTuple):
    """One place in a text that holds a secret."""

    start: int
    end: int
    kind: str
    """What to call it in a message. It never holds the value."""
    is_credential: bool = True
    """Whether the text alone shows that it grants access, and is no setting of the experiment.

    Pins leave out only these, so a setting that was taken for one could be changed unseen.
    """
    may_be_an_id: bool = False
    """Whether only a name such as `key` speaks for it, which a column of ids may have too."""


def occurrences(text: str, value: str, kind: str, *, is_credential: bool) -> Iterator[Secret]:
    """Yield each place where a text holds a value that is known to be secret."""
    start = text.find(value)
    while start >= 0:
        end = start + len(value)
        yield Secret(start, end, kind, is_credential)
        start = text.find(value, end)
