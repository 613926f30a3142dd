"""Secrets that are known by their format, wherever in a text they stand.

Most rules are those of the Kingfisher scanner, and are matched offline. It takes a quarter of a second to
load, so `may_hold_a_key` says first whether a text is worth scanning.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from prereg.ledger.secrets.heuristics import (
    HEX,
    LONG_RUN,
    VALUE,
    has_long_word,
    is_identifier,
    is_placeholder,
    looks_random,
)
from prereg.ledger.secrets.secret import Secret, occurrences

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

_PREFIXED_KEY = re.compile(r"(?:sk-|hf_|gh[pousr]_|AKIA|fw_|rpa_|tvly-)[A-Za-z0-9_-]{16,}")
_CERTAIN_PREFIXES = ("sk-ant-", "sk-proj-")
_PRIVATE_KEY = re.compile(
    r"-----BEGIN[A-Z ]+PRIVATE KEY-----[A-Za-z0-9+/\s\\]+=*(?:\s|\\n)*-----END[A-Z ]+-----"
)
_WANDB_LOGIN = re.compile(r"wandb login (?:--\w+ )*([0-9a-f]{40})\b")
_PASSWORD_IN_ADDRESS = re.compile(r"://[^\s/:@]*:[^\s/@]+@")

_ONE_VALUE = re.compile(f"{VALUE}|{_PRIVATE_KEY.pattern}")
"""Text that can hold no code and no other setting, so that a pin may leave it out."""
_ESCAPE = r"\\[nrt]|%[0-9A-F]{2}|\[[0-9;]{,12}m"
"""An escape of JSON, of an address or of a terminal's colours. It ends in what looks like a key's start."""
_ENDS_IN_AN_ESCAPE = re.compile(rf"(?:{_ESCAPE})\Z")
_LONGEST_ESCAPE = 14
_LONG_WORD = re.compile(r"[A-Za-z0-9_-]{16,}")
_NUMBER_OR_COMPOUND_WORD = re.compile(r"[0-9]+(e[0-9]*)?|[a-z]{,28}")
_ENDS_BY_NAMING_A_KEY = re.compile(r"(?i)([\w-]key|token|secret|bearer)\W{1,5}\Z")


def common_keys(text: str) -> Iterator[Secret]:
    """Yield the keys whose beginnings give them away.

    The scanner wants a key's exact length, but one that was cut short or has a newer format is as harmful.
    """
    for match in _PREFIXED_KEY.finditer(text):
        if _starts_a_word(text, match.start()) and _is_real_key(match[0]):
            is_in_a_path = text.endswith("/", 0, match.start())  # It may name a checkpoint.
            yield Secret(*match.span(), "an API key", is_credential=not is_in_a_path)
    for match in _PRIVATE_KEY.finditer(text):
        if looks_random(match[0]):
            yield Secret(*match.span(), "a private key")
    for match in _WANDB_LOGIN.finditer(text):
        yield Secret(*match.span(1), "an API key")


def _starts_a_word(text: str, position: int) -> bool:
    """Return whether no letter or digit comes before a position. An escape is no letter."""
    before = text[max(0, position - _LONGEST_ESCAPE) : position]
    return not before[-1:].isalnum() or bool(_ENDS_IN_AN_ESCAPE.search(before))


def _is_real_key(value: str) -> bool:
    if is_placeholder(value):
        return False
    return value.startswith(_CERTAIN_PREFIXES) or looks_random(value)


def may_hold_a_key(text: str) -> bool:
    """Return whether a text has anything in it but words, numbers and hashes."""
    for match in LONG_RUN.finditer(text) if has_long_word(text) else ():
        if _NUMBER_OR_COMPOUND_WORD.fullmatch(match[0]) or is_identifier(match[0]):
            continue
        if not _is_digest(text, *match.span()):
            return True
    return has_login_in_address(text)


def has_login_in_address(text: str) -> bool:
    """Return whether a text has an address with a user and a password, however short that is."""
    return bool(_PASSWORD_IN_ADDRESS.search(text))


def _is_digest(text: str, start: int, end: int) -> bool:
    """Return whether this part of a text is a hash or a commit: hexadecimal, with no sign of being a key."""
    if not HEX.fullmatch(text, start, end):
        return False
    before = text[max(0, start - 12) : start]
    has_prefix = before.endswith(("_", "key-"))
    return not has_prefix and not _ENDS_BY_NAMING_A_KEY.search(before)


def scanned_keys(text: str) -> Iterator[Secret]:
    """Yield the keys that the scanner finds, less those that are words or hashes where they stand."""
    for value, rule in _scan(text).items():
        kind = f"a key ({rule.removeprefix('betterleaks.')})"
        is_one_value = bool(_ONE_VALUE.fullmatch(value))
        for secret in occurrences(text, value, kind, is_credential=is_one_value):
            if _is_a_key_here(text, secret):
                yield secret


def _scan(text: str) -> dict[str, str]:
    """Return each value that the scanner finds, with the name of its rule."""
    # Many rules want a space or a quote after the key, and would miss one before a comma.
    # So each long word is given again, on a line of its own.
    words = "\n".join(dict.fromkeys(_LONG_WORD.findall(re.sub(_ESCAPE, " ", text))))
    rules = {}
    for finding in _scanner().scan(f"{text}\n\n{words}\n".encode(errors="replace")):
        if finding.visible and finding.secret:
            rules[finding.secret] = finding.rule_id
    return rules


def _is_a_key_here(text: str, secret: Secret) -> bool:
    """Judge one occurrence of a value. A weak password in an address may be an ordinary word elsewhere."""
    value = text[secret.start : secret.end]
    if text[secret.start - 1 : secret.end + 1] == f":{value}@":
        return True
    if _is_digest(text, secret.start, secret.end):
        return False
    return len(value) >= 20 or looks_random(value)


@cache
def _scanner() -> Scanner:
    from kingfisher_sdk import Scanner

    return Scanner(base64=False)
