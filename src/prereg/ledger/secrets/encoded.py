"""Text that base64 hides, so that it can be searched for secrets like any other."""

import base64
import re
from collections.abc import Iterator
from typing import NamedTuple

_BASE64 = re.compile(r"[A-Za-z0-9+/_-]{16,}={,2}")
_PLAIN_TEXT = re.compile(rb"[\t\n\r -~]+")
_BEFORE_A_LOGIN = re.compile(r"""(?i)(\bbasic |(\b|_)auth\\?["']? ?[:=] ?\\?["']?)\Z""")
"""HTTP's basic authentication, and the `auth` of Docker and npm, hold `user:password` in base64."""
_LONGEST_LEAD = 16


class EncodedText(NamedTuple):
    """One place in a text that holds another text in base64."""

    start: int
    end: int
    decoded: str


def encoded_texts(text: str) -> Iterator[EncodedText]:
    """Yield the words that decode to plain text, in either alphabet. A hash or an image does not."""
    for match in _BASE64.finditer(text):
        try:
            decoded = base64.urlsafe_b64decode(f"{match[0]}==")
        except ValueError:
            continue
        if _PLAIN_TEXT.fullmatch(decoded):
            yield EncodedText(*match.span(), decoded.decode())


def is_login(text: str, encoded: EncodedText) -> bool:
    """Return whether an encoded text is a user's name and password, by its form and what comes before it."""
    lead_start = max(0, encoded.start - _LONGEST_LEAD)
    return ":" in encoded.decoded and bool(_BEFORE_A_LOGIN.search(text, lead_start, encoded.start))
