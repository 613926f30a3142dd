"""Secrets that are known because a variable of this process holds them under a telling name."""

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache

from prereg.ledger.secrets.heuristics import is_path, is_placeholder, is_setting_name, looks_random
from prereg.ledger.secrets.secret import Secret, occurrences

_SHORTEST_VALUE = 12
_POSSIBLE_NAME = re.compile(r"(key|token|secret|password|passwd|credentials?)(_|$)")
_CERTAIN_NAME = re.compile(r"api_?key|secret|passw")
_STARTS_OF_MARKUP = ("<", "[")


def secret_variables() -> dict[str, str]:
    """Return the variables of this process that hold a secret, with their values."""
    variables = {}
    for variable in filter(_may_name_a_secret, os.environ):
        value = os.environ.get(variable, "").strip()
        if len(value) >= _SHORTEST_VALUE and _is_secret(variable.lower(), value):
            variables[variable] = value
    return variables


def environment_secrets(text: str, variables: Mapping[str, str]) -> Iterator[Secret]:
    """Yield the places where a text holds the value of one of the `secret_variables`."""
    for variable, value in variables.items():
        if value in text:
            # Another machine has other variables, and pins must come out the same there.
            yield from occurrences(text, value, f"the value of ${variable}", is_credential=False)


@cache
def _may_name_a_secret(variable: str) -> bool:
    name = variable.lower()
    return bool(_POSSIBLE_NAME.search(name)) and not is_setting_name(name)


def _is_secret(name: str, value: str) -> bool:
    if value.startswith(_STARTS_OF_MARKUP) or is_path(name, value) or is_placeholder(value):
        return False
    if _CERTAIN_NAME.search(name):
        return True
    # Under a name such as SPLIT_KEY, plain words are more likely a setting.
    return looks_random(value) or bool(re.search(r"\d", value))
