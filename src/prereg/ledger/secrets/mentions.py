"""Secrets that follow the name of a service's key at a short distance, where no plain assignment joins them.

Examples are `os.getenv("API_KEY", "...")`, `API_KEY := ...`, and a YAML value on the next line. The link to
the name is weaker than in an assignment, so only a generated value counts.
"""

import re
from collections.abc import Iterator

from prereg.ledger.secrets.heuristics import SERVICE_KEY_NAME, is_generated, is_placeholder
from prereg.ledger.secrets.secret import Secret

_JOINING_WORD = r"\b(?:default|value|or|is|type|str|SecretStr|Optional|None|[rfb])\b"
_JOINING_SIGN = r"[\s\"'`\\=:?!|<>(\[-]"
# A comma ends an argument, so it joins only a name that is given as text, or an option with its type.
_JOINING_COMMA = r"(?:(?<=[\"'])|(?<=str)),"
_KEY = r"[A-Za-z0-9][A-Za-z0-9_+/-]{15,200}=*"
_END_OF_LITERAL = r"(?=[\"'`\\}]|\.?(?:\s|\Z))"

# This starts at the name's last word, since trying every service at every position would be slow.
_MENTION = re.compile(
    r"(?P<last_word>key|token)s?(?:_?\d+|_old|_new|_backup)?\b"
    rf"(?:{_JOINING_WORD}|{_JOINING_SIGN}|{_JOINING_COMMA}|[)\]]){{1,60}}?"
    rf"(?=(?P<value>{_KEY}){_END_OF_LITERAL})",
    re.IGNORECASE,
)
_WHOLE_NAME = re.compile(rf"{SERVICE_KEY_NAME}\Z", re.IGNORECASE)
_LONGEST_NAME = 20


def mentioned_keys(text: str) -> Iterator[Secret]:
    """Yield the generated values that come just after the name of a service's key."""
    for match in _MENTION.finditer(text):
        name_end = match.end("last_word")
        name = _WHOLE_NAME.search(text, max(0, name_end - _LONGEST_NAME), name_end)
        if name and is_generated(match["value"]) and not is_placeholder(match["value"]):
            yield Secret(*match.span("value"), f"a secret that follows {name[0]}")
