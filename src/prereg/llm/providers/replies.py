"""A model's reply to one request, and the causes for which it may be of no use. They suit every provider."""

import re

from msgspec import Struct

from prereg.plugins import PhaseError

EMPTY = "empty"
REFUSAL = "refusal"
TRUNCATED = "truncated"
UNPARSED = "unparsed"
INVALID_REQUEST = "invalid_request"
"""A service rejected the request for its text."""
TOO_LONG = "too_long"
"""The request exceeds a local model's context."""
NO_TEXT = "no_text"
"""There was nothing to ask about."""

NOTHING_LOST = "What was answered is kept, and running again sends only the rest."

# Services give one type of error for faults of a row, of the settings and of the account, and do not always
# add a code. Then only the words of the message tell them apart.
_ABOUT_THE_ROW = re.compile(
    r"(prompt|input) is too long|context (window|limit|length|size)|content filter"
    r"|prompt has \d+ tokens, but",
    re.IGNORECASE,
)


class Reply(Struct, omit_defaults=True):
    """A reply is a provider's last word on one request."""

    text: str = ""
    cause: str | None = None
    """Why it cannot be used, if the provider itself shows that."""
    model: str = ""
    tokens_in: int = 0
    tokens_out: int = 0
    tokens_cached: int = 0
    """How many of `tokens_in` the service read from its cache."""
    reasoning: str | None = None

    def __post_init__(self) -> None:
        if self.cause is None and not self.text.strip():
            self.cause = EMPTY


def blames_the_row(message: str) -> bool:
    """Return whether a service's reason for rejecting a request is that its text is too long or filtered."""
    return _ABOUT_THE_ROW.search(message) is not None


def call_failed(service: str, status: int | None, message: str) -> PhaseError:
    """Return the error that stops a phase for a fault that is no row's."""
    code = f" ({status})" if status else ""
    return PhaseError(f"the call to {service} failed{code}: {message.rstrip('.')}. {NOTHING_LOST}")
