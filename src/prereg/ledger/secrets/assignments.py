"""Secrets that are known by the name that they are assigned to, whatever their format.

Pins leave credentials out, so a setting or code that was taken for one could be changed unseen. What could
be either, such as `DATASET_KEY=...` or `PASSWORD = "banana"`, is kept out of git but still counts in the pin.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from prereg.ledger.secrets.columns import outside_columns
from prereg.ledger.secrets.heuristics import (
    HEX,
    SERVICE_KEY_NAME,
    VALUE,
    is_generated,
    is_number_or_file,
    is_path,
    is_placeholder,
    is_scrambled,
    is_setting_name,
    looks_random,
)
from prereg.ledger.secrets.secret import Secret

# These three are matched against names in lower_snake_case.
_PASSWORD_NAME = re.compile(r"(password|passwd|passphrase)$")
_CREDENTIAL_NAME = re.compile(r"((secret|private)_?key(_id)?|secret|credentials?|^token)$")
_SERVICE_NAME = re.compile(
    rf"{SERVICE_KEY_NAME}(_id)?$|^bearer$|^login_key$|(session|hub)_token$|(api|client|jwt|webhook)_secret$"
    r"|(^|_)(db|database|postgres|pg|mysql|mongo|redis|smtp|proxy|registry|docker|mlflow_tracking)_?password$"
)
"""These say what they open. The two above could also name something that an experiment is about."""

_ASSIGNMENT = re.compile(
    # The last word of the name. Looking ahead at its first letter halves the time.
    r"(?=[ktspcb])(?:key(?:_id)?|token|secret|passw(?:or)?d|passphrase|credentials?|bearer)"
    # What closes the name and then = or :, or else white space alone.
    r"(?P<sign>\\?[\"']?\]?(?:: str)?[ \t]*(?:=|:)[ \t]*|[ \t]+)"
    # The value is only looked ahead at, since it may be the next name, as in `token: Bearer ...`.
    rf"(?P<quote>\\?[\"'`])?(?=(?P<value>{VALUE}))",
    re.IGNORECASE,
)
_IN_EVERY_NAME = ("key", "token", "secret", "passw", "passphrase", "credent", "bearer")
"""Each last word above has one of these. Looking for them is many times faster than trying the pattern."""
_WHOLE_NAME = re.compile(r"(login\(\s*)?[\w-]*\Z")
_BETWEEN_WORDS = re.compile(r"(?<=[a-z])(?=[A-Z])|\W+")
_ATTRIBUTE = re.compile(r"[a-z_]{1,15}(\.[a-z_]{1,30}\d?)+")
# A password may hold punctuation, but these stop at whatever a shell or a format string would run.
_QUOTED_PASSWORD = re.compile(r"(?:(?!\$[({])[^\"'`\\{\n]){,128}")
_BARE_PASSWORD = re.compile(r"[^\s\"'`\\;(){}=]{,128}(?=\s|\Z)")
_HEXADECIMAL_KEY = re.compile(r"[0-9a-f]{32,}|[0-9A-F]{32,}")
_LONGEST_NAME = 80
_SHORTEST_VALUE = 6


class _NamedValue(NamedTuple):
    """A name and the value that follows it, in code, in settings or in a command."""

    written_name: str
    name: str
    """The name in lower_snake_case."""
    sign: str
    """What stands between the name and the value."""
    quote: str
    """The quotation mark before the value, or nothing."""
    value: str
    start: int
    end: int

    @property
    def is_quoted(self) -> bool:
        """Whether a quotation mark stands before the value."""
        return bool(self.quote)

    @property
    def names_a_service(self) -> bool:
        """Whether the name says what the value opens, as `DB_PASSWORD` does and `PASSWORD` does not."""
        return bool(_SERVICE_NAME.search(self.name))

    @property
    def has_sign(self) -> bool:
        """Whether more than white space joins the name to the value."""
        return not self.sign.isspace()

    @property
    def sets_a_variable(self) -> bool:
        """Whether it is written as one sets a variable of the environment, like `API_KEY=...`."""
        return self.written_name.isupper() and (self.is_quoted or self.sign == "=")


def may_name_a_credential(text: str) -> bool:
    """Return whether a text has a word such as `key`, without which it can assign no secret."""
    return any(map(text.casefold().__contains__, _IN_EVERY_NAME))


def assigned_secrets(text: str) -> Iterator[Secret]:
    """Yield the literal values that a text gives to credentials."""
    if not may_name_a_credential(text):
        return
    under_bare_names: dict[str, list[Secret]] = {}
    for match in _ASSIGNMENT.finditer(text):
        assignment = _read_assignment(text, match)
        if _is_harmless(text, assignment) or _is_expression(text, match, assignment):
            continue
        kind = f"a secret assigned to {assignment.written_name.lstrip('-')}"
        if _may_grant_access(assignment):
            yield Secret(assignment.start, assignment.end, kind, _is_only_a_credential(text, assignment))
        elif _is_key_or_setting(assignment):
            yield Secret(assignment.start, assignment.end, kind, is_credential=False)
        elif _is_key_or_id(assignment):
            secret = Secret(assignment.start, assignment.end, kind, is_credential=False, may_be_an_id=True)
            under_bare_names.setdefault(assignment.written_name, []).append(secret)
    for name, secrets in under_bare_names.items():
        yield from outside_columns(text, name, secrets)


def _read_assignment(text: str, match: re.Match[str]) -> _NamedValue:
    """Widen a match to its whole name, and to the whole of a password."""
    name_end = match.start("sign")
    whole_name = _WHOLE_NAME.search(text, max(0, name_end - _LONGEST_NAME), name_end)
    written_name = whole_name[0] if whole_name else ""
    name = _BETWEEN_WORDS.sub("_", written_name).lower().strip("_")
    quote = match["quote"] or ""
    start, end = match.span("value")
    if _PASSWORD_NAME.search(name) and not match["sign"].isspace():
        pattern = _QUOTED_PASSWORD if quote else _BARE_PASSWORD
        password = pattern.match(text, start)
        if password:
            end = max(end, password.end())
    return _NamedValue(written_name, name, match["sign"], quote, text[start:end], start, end)


def _is_harmless(text: str, assignment: _NamedValue) -> bool:
    """Return whether the value is short, a placeholder, a number, a path or a known setting."""
    if len(assignment.value) < _SHORTEST_VALUE or is_setting_name(assignment.name):
        return True
    if is_placeholder(text[assignment.start : assignment.end + len("...")]):
        return True
    return is_path(assignment.name, assignment.value) or is_number_or_file(assignment.value)


def _is_expression(text: str, match: re.Match[str], assignment: _NamedValue) -> bool:
    """Return whether the value is code, as in `api_key = read_key()` or `password=args.password`."""
    if assignment.is_quoted:
        return False
    is_called_or_indexed = text.startswith(("(", "["), assignment.end)
    return is_called_or_indexed or bool(_ATTRIBUTE.fullmatch(match["value"]))


def _is_only_a_credential(text: str, assignment: _NamedValue) -> bool:
    """Return whether a secret can be neither code nor a part of the experiment, so that a pin may omit it."""
    if not assignment.names_a_service and not is_generated(assignment.value):
        return False
    if not assignment.is_quoted:  # A shell would obey the punctuation in a password.
        return bool(re.fullmatch(VALUE, assignment.value))
    line_start = text.rfind("\n", 0, assignment.start) + 1
    quote_opens_a_text = text.count(assignment.quote, line_start, assignment.start) % 2 == 1
    # A carriage return is not printable. It would end a comment, and what follows it would be run.
    return quote_opens_a_text and assignment.value.isprintable()


def _may_grant_access(assignment: _NamedValue) -> bool:
    """Return whether the value is likely a credential. The vaguer the name, the more the value must show."""
    is_password = bool(_PASSWORD_NAME.search(assignment.name))
    is_specific = is_password or assignment.names_a_service
    if not is_specific and not _CREDENTIAL_NAME.search(assignment.name):
        return _is_token_variable(assignment)
    is_option = assignment.written_name.startswith("--")
    if not assignment.has_sign and not is_option:  # a sentence, or a header
        return _is_random_and_no_hash(assignment.value)
    if is_generated(assignment.value) or (is_specific and _is_strong(assignment.value)):
        return True
    return _is_weak_password(assignment) if is_password else _is_weak_key(assignment)


def _is_token_variable(assignment: _NamedValue) -> bool:
    """Recognise the token of a service that is not known here, as in `SERVICE_TOKEN=...`."""
    if not assignment.written_name.isupper() or not assignment.name.endswith("_token"):
        return False
    return assignment.has_sign and looks_random(assignment.value)


def _is_weak_password(assignment: _NamedValue) -> bool:
    if assignment.sets_a_variable:
        return True
    return _has_letters_and_digits(assignment.value) and " " not in assignment.value


def _is_weak_key(assignment: _NamedValue) -> bool:
    if not assignment.sets_a_variable:
        return False
    if _has_letters_and_digits(assignment.value):
        return True
    names_another_variable = assignment.value.lower().endswith(("key", "token"))
    return len(assignment.value) >= 12 and not names_another_variable


def _is_key_or_setting(assignment: _NamedValue) -> bool:
    """Return whether a random value has a name that could be either, such as `DATASET_KEY`."""
    is_key_variable = assignment.written_name.isupper() and assignment.name.endswith("key")
    if not is_key_variable and not assignment.name.endswith("_token"):
        return False
    return _is_random_and_no_hash(assignment.value)


def _is_key_or_id(assignment: _NamedValue) -> bool:
    """Return whether a jumbled value is just called a key. Most things of that name look something up."""
    if not assignment.has_sign or assignment.name.rpartition("_")[2] != "key":
        return False
    # Hexadecimal is as likely to be a hash. A longer name, such as `row_key`, is taken to say so.
    is_hexadecimal_key = assignment.name == "key" and bool(_HEXADECIMAL_KEY.fullmatch(assignment.value))
    return is_hexadecimal_key or is_scrambled(assignment.value)


def _is_strong(value: str) -> bool:
    """Return whether a value would be hard to guess, even if punctuation breaks it up."""
    if looks_random(value):
        return True
    if len(value) < 16 or not _has_letters_and_digits(value):
        return False
    digits = sum(map(str.isdigit, value))
    return digits >= 4 or len(value) >= 36


def _is_random_and_no_hash(value: str) -> bool:
    return looks_random(value) and not HEX.fullmatch(value)


def _has_letters_and_digits(value: str) -> bool:
    return any(map(str.isalpha, value)) and any(map(str.isdigit, value))
