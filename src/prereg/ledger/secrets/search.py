"""Finding keys, tokens and passwords in text, so that they are neither committed nor shown.

A secret is known in one of three ways:

1. It has a provider's format. The rules are Kingfisher's, and are matched offline.
2. It is assigned to a credential's name, as in `export SERVICE_API_KEY=...`.
3. It is the value of such a variable in this process's environment.

Kingfisher takes a quarter of a second to load, so it is asked only about text that could hold a key.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from prereg.errors import PreregError, UsageError
from prereg.ledger.secrets.assignments import (
    HEX,
    LONG_RUN,
    PLACEHOLDER,
    SETTING_NAME,
    VALUE,
    Secret,
    is_identifier,
    looks_random,
    named_secrets,
)

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

MASK = "[secret]"
WAIVER = "not a secret"
"""A line with these words is taken at its word, unless it holds a secret of the environment."""

_SHORTEST_VARIABLE = 12
_ANY_SECRET_WORD = re.compile(r"(key|token|secret|password|passwd|credentials?)(_|$)")

_PRIVATE_KEY = r"-----BEGIN[A-Z ]+PRIVATE KEY-----[A-Za-z0-9+/\s\\]+=*(?:\s|\\n)*-----END[A-Z ]+-----"
_INERT = re.compile(f"{VALUE}|{_PRIVATE_KEY}")

# The scanner wants a key's exact length. One that was cut short or has a newer format is as harmful.
_PREFIXED = re.compile(r"(?:sk-|hf_|gh[pousr]_|AKIA)[A-Za-z0-9_-]{16,}")
_LONG_WORD = re.compile(r"[A-Za-z0-9_-]{16,}")
_NUMBER_OR_COMPOUND = re.compile(r"[0-9]+(e[0-9]*)?|[a-z]{,28}")
_PASSWORD_IN_ADDRESS = re.compile(r"://[^\s/:@]*:[^\s/@]+@")
_SAYS_KEY = re.compile(r"(?i)([\w-]key|token|secret|bearer)\W{1,5}\Z")
_LOGIN = re.compile(r"wandb login (?:--\w+ )*([0-9a-f]{40})\b")


def find_secrets(text: str) -> list[Secret]:
    """Return the secrets in a text, in their order."""
    return sorted([*_in_environment(text), *_in_content(text)], key=lambda secret: secret.start)


def first_secret(text: str) -> str | None:
    """Say what the first secret in a text is and where, as in "a key (github-pat) on line 3"."""
    for secret in find_secrets(text):
        line = text.count("\n", 0, secret.start) + 1
        return f"{secret.kind} on line {line}"
    return None


def refuse_secrets(text: str, subject: str, error: type[PreregError] = UsageError) -> None:
    """Raise if text that a user typed for the record holds a secret."""
    if found := first_secret(text):
        raise error(
            f"{subject} holds {found}, and would go into git. Nothing was recorded. Take the secret out: "
            "phases inherit the environment.\n"
            f'If it is no secret, write "{WAIVER}" on that line, or unset the variable that is named.'
        )


def without_secrets(text: str) -> str:
    """Return a text that is fit to be shown or recorded."""
    return _masked(text, find_secrets(text))


def without_credentials(content: bytes) -> bytes:
    """Return a file's content with its credentials masked, and every other byte as it was.

    Pins are hashes of this, so it does not depend on the environment.
    """
    text = content.decode(errors="surrogateescape")
    credentials = [secret for secret in _in_content(text) if secret.is_credential]
    return _masked(text, credentials).encode(errors="surrogateescape")


def as_text(content: bytes) -> str:
    """Return any file's bytes in a form that can be searched. Without its NULs, UTF-16 reads as ASCII."""
    return content.replace(b"\0", b"").decode(errors="replace")


def _masked(text: str, secrets: list[Secret]) -> str:
    parts, position = [], 0
    for secret in sorted(secrets):
        if secret.start >= position:
            parts += [text[position : secret.start], MASK]
        position = max(position, secret.end)
    return "".join([*parts, text[position:]])


def _places(text: str, value: str, kind: str, *, is_credential: bool = True) -> Iterator[Secret]:
    start = text.find(value)
    while start >= 0:
        yield Secret(start, start + len(value), kind, is_credential)
        start = text.find(value, start + len(value))


def _in_environment(text: str) -> Iterator[Secret]:
    for variable, value in os.environ.items():
        name, value = variable.lower(), value.strip()
        if len(value) < _SHORTEST_VARIABLE or value not in text or not _ANY_SECRET_WORD.search(name):
            continue
        is_markup_or_path = value[0] in "<[/~" or value.startswith("./")
        if is_markup_or_path or SETTING_NAME.search(name) or PLACEHOLDER.search(value.lower()):
            continue
        is_plain_words = not (looks_random(value) or re.search(r"\d", value))
        if not is_plain_words or re.search("api_?key|secret|passw", name):
            yield from _places(text, value, f"the value of ${variable}", is_credential=False)


def _in_content(text: str) -> list[Secret]:
    found = [*named_secrets(text), *_by_prefix(text)]
    if _may_hold_a_key(_masked(text, [secret for secret in found if secret.is_credential])):
        found += _by_scanner(text)
    if WAIVER in text:
        found = [secret for secret in found if WAIVER not in _line_at(text, secret.start)]
    return found


def _line_at(text: str, position: int) -> str:
    return text[text.rfind("\n", 0, position) + 1 :].partition("\n")[0]


def _by_prefix(text: str) -> Iterator[Secret]:
    for match in _PREFIXED.finditer(text):
        before = text[max(0, match.start() - 2) : match.start()]
        starts_a_word = not before[-1:].isalnum() or before.startswith("\\")
        is_key = looks_random(match[0]) or match[0].startswith(("sk-ant-", "sk-proj-"))
        if starts_a_word and is_key and not PLACEHOLDER.search(match[0].lower()):
            yield Secret(*match.span(), "an API key")
    for match in re.finditer(_PRIVATE_KEY, text):
        if looks_random(match[0]):
            yield Secret(*match.span(), "a private key")
    for match in _LOGIN.finditer(text):
        yield Secret(*match.span(1), "an API key")


def _is_digest(text: str, start: int, end: int) -> bool:
    """Whether this part of a text is a hash or a commit: hexadecimal, with no sign of being a key."""
    before = text[max(0, start - 12) : start]
    has_prefix = before.endswith("_") or bool(re.search(r"key-\Z", before))
    return bool(HEX.fullmatch(text, start, end)) and not has_prefix and not _SAYS_KEY.search(before)


def _may_hold_a_key(text: str) -> bool:
    for match in LONG_RUN.finditer(text):
        is_plain = _NUMBER_OR_COMPOUND.fullmatch(match[0]) or is_identifier(match[0])
        if not (is_plain or _is_digest(text, *match.span())):
            return True
    return bool(_PASSWORD_IN_ADDRESS.search(text))


def _by_scanner(text: str) -> Iterator[Secret]:
    # Many rules want a space or a quote after the key, so that one before a comma would be missed.
    words = "\n".join(dict.fromkeys(_LONG_WORD.findall(text)))
    findings = _scanner().scan(f"{text}\n\n{words}\n".encode(errors="replace"))
    rules = {finding.secret: finding.rule_id for finding in findings if finding.visible and finding.secret}
    for value, rule in rules.items():
        kind = f"a key ({rule.removeprefix('betterleaks.')})"
        for secret in _places(text, value, kind, is_credential=bool(_INERT.fullmatch(value))):
            # A weak password in an address may be an ordinary word elsewhere.
            is_in_address = text[secret.start - 1 : secret.end + 1] == f":{value}@"
            is_key = looks_random(value) or len(value) >= 20
            if is_in_address or (is_key and not _is_digest(text, secret.start, secret.end)):
                yield secret


@cache
def _scanner() -> Scanner:
    from kingfisher_sdk import Scanner

    return Scanner(base64=False)
