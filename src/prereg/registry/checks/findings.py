"""What a pre-launch check has to say about one place in a plan."""

from typing import NamedTuple

from prereg.registry.planfile.document import Place


class Finding(NamedTuple):
    """An error, which stops registration, or a warning, which is kept in the entry."""

    place: Place
    message: str
    is_error: bool


def error(place: Place, message: str) -> Finding:
    """Return the finding for a fault that is proved."""
    return Finding(place, message, is_error=True)


def warning(place: Place, message: str) -> Finding:
    """Return the finding for what is only likely to be a fault."""
    return Finding(place, message, is_error=False)
