"""Keeping the keys in this environment out of what is stored."""

import os
import re

SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIALS?)(_|$)", re.IGNORECASE)
_SHORTEST_SECRET = 12


def _secrets() -> list[str]:
    values = (value.strip() for name, value in os.environ.items() if SECRET_NAME.search(name))
    return [value for value in values if len(value) >= _SHORTEST_SECRET and not value.startswith("/")]


def holds_secret(content: bytes) -> bool:
    return any(os.fsencode(value) in content for value in _secrets())


def without_secrets(text: str) -> str:
    for value in _secrets():
        text = text.replace(value, "[secret]")
    return text
