"""Searching a text for secrets in every way, and then refusing it or masking them."""

from collections.abc import Callable, Mapping

from prereg.errors import PreregError, UsageError
from prereg.ledger.secrets.assignments import assigned_secrets, may_name_a_credential
from prereg.ledger.secrets.encoded import encoded_texts, is_login
from prereg.ledger.secrets.environment import environment_secrets, secret_variables
from prereg.ledger.secrets.heuristics import has_long_word
from prereg.ledger.secrets.mentions import mentioned_keys
from prereg.ledger.secrets.providers import common_keys, has_login_in_address, may_hold_a_key, scanned_keys
from prereg.ledger.secrets.secret import Secret

MASK = "[secret]"
WAIVER = "not a secret"
"""A line with these words is believed, unless it holds a secret of the environment."""

Masker = Callable[[str], str]


def find_secrets(text: str) -> list[Secret]:
    """Return the secrets in a text, in their order."""
    return sorted(_all_secrets(text, secret_variables()), key=lambda secret: secret.start)


def first_secret(text: str) -> str | None:
    """Say what the first secret in a text is and where, as in "a key (github-pat) on line 3", or None."""
    secrets = find_secrets(text)
    if not secrets:
        return None
    line = text.count("\n", 0, secrets[0].start) + 1
    return f"{secrets[0].kind} on line {line}"


def refuse_secrets(text: str, subject: str, error: type[PreregError] = UsageError) -> None:
    """Raise `error` if text that a user typed for the record holds a secret."""
    description = first_secret(text)
    if description:
        raise error(
            f"{subject} holds {description}, and would go into git. Nothing was recorded. "
            "Take the secret out: phases inherit the environment.\n"
            f'If it is no secret, write "{WAIVER}" on that line, or unset the variable that is named.'
        )


def without_secrets(text: str) -> str:
    """Return a text that is fit to be shown or recorded."""
    return masker()(text)


def masker() -> Masker:
    """Return a function that does as `without_secrets`, for many texts. It reads the environment only now."""
    variables = secret_variables()
    return lambda text: _mask(text, _all_secrets(text, variables))


def without_credentials(content: bytes) -> bytes:
    """Return a file's content with its credentials masked, and every other byte as it was.

    Pins are hashes of this, so it does not depend on the environment.
    """
    text = content.decode(errors="surrogateescape")
    return _mask_credentials(text, _evident_secrets(text)).encode(errors="surrogateescape")


def as_text(content: bytes) -> str:
    """Return any file's bytes in a form that can be searched. Without its NULs, UTF-16 reads as ASCII."""
    return content.replace(b"\0", b"").decode(errors="replace")


def _all_secrets(text: str, variables: Mapping[str, str]) -> list[Secret]:
    secrets = list(environment_secrets(text, variables))
    # Any other secret shows one of these signs. Most of a model's replies show none.
    if has_long_word(text) or may_name_a_credential(text) or has_login_in_address(text):
        secrets += [*_evident_secrets(text), *_encoded_secrets(text)]
    return secrets


def _evident_secrets(text: str) -> list[Secret]:
    """Return the secrets that the text alone shows, on lines that do not waive them."""
    secrets = list(assigned_secrets(text))
    if has_long_word(text):  # Without an assignment, only a long value shows itself to be a key.
        secrets += [*common_keys(text), *mentioned_keys(text)]
    if may_hold_a_key(_mask_credentials(text, secrets)):
        secrets += scanned_keys(text)
    return _not_waived(text, secrets)


def _encoded_secrets(text: str) -> list[Secret]:
    """Return the words that hold a secret in base64. They may hold settings too, so pins keep them."""
    if not has_long_word(text):
        return []
    secrets = []
    for encoded in encoded_texts(text):
        kinds = [secret.kind for secret in find_secrets(encoded.decoded)]
        if is_login(text, encoded):
            kinds.append("a password")
        if kinds:
            secrets.append(Secret(encoded.start, encoded.end, f"{kinds[0]} in base64", is_credential=False))
    return _not_waived(text, secrets)


def _not_waived(text: str, secrets: list[Secret]) -> list[Secret]:
    if WAIVER not in text:
        return secrets
    return [secret for secret in secrets if WAIVER not in _line_at(text, secret.start)]


def _mask(text: str, secrets: list[Secret]) -> str:
    """Return a text with `MASK` in place of each secret. Secrets that overlap share one."""
    if not secrets:
        return text
    parts = []
    position = 0
    for secret in sorted(secrets):
        if secret.start >= position:
            parts += [text[position : secret.start], MASK]
        position = max(position, secret.end)
    parts.append(text[position:])
    return "".join(parts)


def _mask_credentials(text: str, secrets: list[Secret]) -> str:
    return _mask(text, [secret for secret in secrets if secret.is_credential])


def _line_at(text: str, position: int) -> str:
    start = text.rfind("\n", 0, position) + 1
    end = text.find("\n", position)
    return text[start:] if end < 0 else text[start:end]
