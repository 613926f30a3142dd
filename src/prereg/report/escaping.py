"""The escaping that every view applies: no control character in a user's text ever reaches a reader."""

import re

# C0 and C1 controls but for tab and newline, the marks that reorder text, and lone surrogates.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def escape_controls(text: str) -> str:
    """Return the text with each control character written out as a Python escape."""
    if text.isprintable():  # Nearly all text is, and this is several times faster than the search.
        return text
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
