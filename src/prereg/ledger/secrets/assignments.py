"""Secrets that are known by the name they are assigned to, whatever their format.

Pins leave credentials out, so a setting that was taken for one could be changed unseen. Where a name could
be either, as `DATASET_KEY` could, its value is kept out of git but still counts in the pin.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

# Names are matched in lower_snake_case.
_PASSWORD_NAME = re.compile(r"(password|passwd|passphrase)$")
_CREDENTIAL_NAME = re.compile(
    r"((api|access|secret|private|auth|subscription)_?key(_id)?|secret|credentials?|^bearer|^login_key)$"
    r"|(^|(api|access|auth|bearer|refresh|session|bot|hf|hub|huggingface|gh|github)_)token$"
)
SETTING_NAME = re.compile(
    r"(^|_)(pad|bos|eos|unk|sep|cls|mask|stop|start|end|special|trigger|canary)_token$"
    r"|(^|_)(answer|cache|sort|primary|public)_key$"
)
PLACEHOLDER = re.compile(
    r"your|change.?me|placeholder|dummy|redacted|needed|required|xxxx|\*{3}|\.{3}|^(password|secret)(\W|$)"
)

# A value stops at punctuation, so that masking it can hide no code and no other setting.
VALUE = r"[\w+@^!*/-][\w+@^!*#%/.~-]*(?<!\.)=*"
_ASSIGNMENT = re.compile(
    r"(?:key(?:_id)?|token|secret|passw(?:or)?d|passphrase|credentials?|bearer)"
    r"(?P<sign>\\?[\"']?\]?(?:: str)?[ \t]*(?:=|:)[ \t]*|[ \t]+)"
    rf"(?P<quote>\\?[\"'`])?(?=(?P<value>{VALUE}))",
    re.IGNORECASE,
)
_NAME_BEFORE = re.compile(r"(login\(\s*)?[\w-]*\Z")
_QUOTED_PASSWORD = re.compile(r"(?:(?!\$[({])[^\"'`\\{\n]){,128}")
_BARE_PASSWORD = re.compile(r"[^\s\"'`\\;(){}=]{,128}(?=\s|\Z)")
_SHORTEST_VALUE = 6

HEX = re.compile(r"[0-9a-f]+")
LONG_RUN = re.compile(r"[A-Za-z0-9]{16,}")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")


class Secret(NamedTuple):
    """One place in a text that holds a secret."""

    start: int
    end: int
    kind: str
    """What to call it in a message. It never holds the value."""
    is_credential: bool = True
    """Whether the text alone shows that it grants access, and is no setting of the experiment."""


def named_secrets(text: str) -> Iterator[Secret]:
    """Yield the literal values that a text gives to credentials, in code, settings or a command."""
    for match in _ASSIGNMENT.finditer(text):
        before = _NAME_BEFORE.search(text, max(0, match.start("sign") - 80), match.start("sign"))
        written = before[0] if before else ""
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|\W+", "_", written).lower().strip("_")
        start, end = match.span("value")
        if _PASSWORD_NAME.search(name) and not match["sign"].isspace():
            rest = (_QUOTED_PASSWORD if match["quote"] else _BARE_PASSWORD).match(text, start)
            end = max(end, rest.end()) if rest else end
        value = text[start:end]
        if len(value) < _SHORTEST_VALUE or PLACEHOLDER.search(text[start : end + 3].lower()):
            continue
        is_path = value.startswith("/") and not name.endswith("access_key")  # AWS's may start so
        if is_path or SETTING_NAME.search(name) or _is_code(match, text[end : end + 1]):
            continue
        kind = f"a secret assigned to {written.lstrip('-')}"
        if _is_credential(match, written, name, value):
            yield Secret(start, end, kind)
        elif _may_be_a_key(written, name) and looks_random(value) and not HEX.fullmatch(value):
            yield Secret(start, end, kind, is_credential=False)


def _is_code(match: re.Match[str], following: str) -> bool:
    """Whether the value is an expression, as in `api_key = read_key()` or `password=args.password`."""
    if match["quote"]:
        return False
    is_attribute = re.fullmatch(r"[a-z_]{1,15}(\.[a-z_]{1,30}\d?)+", match["value"])
    return following in ("(", "[") or bool(is_attribute)


def _is_credential(match: re.Match[str], written: str, name: str, value: str) -> bool:
    is_variable, is_password = written.isupper(), bool(_PASSWORD_NAME.search(name))
    digits = sum(character.isdigit() for character in value)
    is_mixed = digits > 0 and any(character.isalpha() for character in value)
    is_strong = looks_random(value) or (is_mixed and len(value) >= 16 and (digits >= 4 or len(value) >= 36))
    if not (is_password or _CREDENTIAL_NAME.search(name)):
        return is_variable and name.endswith("_token") and looks_random(value) and not match["sign"].isspace()
    if match["sign"].isspace() and not written.startswith("--"):  # a sentence, or a header
        return looks_random(value) and not HEX.fullmatch(value)
    is_set_in_environment = is_variable and (bool(match["quote"]) or match["sign"] == "=")
    if is_password:
        return is_strong or is_set_in_environment or (is_mixed and " " not in value)
    is_phrase = len(value) >= 12 and not value.lower().endswith(("key", "token"))  # those name a variable
    return is_strong or (is_set_in_environment and (is_mixed or is_phrase))


def _may_be_a_key(written: str, name: str) -> bool:
    return name.endswith("_token") or (written.isupper() and name.endswith("key"))


def looks_random(value: str) -> bool:
    """Whether a text has a long run of letters and digits that is not made of words."""
    return any(not is_identifier(run) for run in LONG_RUN.findall(value))


def is_identifier(run: str) -> bool:
    """Whether letters and digits make a few words, as in `AutoModelForCausalLM`."""
    syllables = _SYLLABLE.findall(run)
    lower_case = sum(character.islower() for character in run)
    is_few = len(syllables) <= min(6, len(run) // 3)
    return is_few and max(map(len, syllables)) <= 15 and lower_case > len(run) / 2
