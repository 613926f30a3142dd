"""Filling a cell's values into a command, a path or a query."""

import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping

from prereg.artifacts.engine import literal

RETURNED = "rows.jsonl"
"""The table that holds what a `call` phase's function returns."""
PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+(?:\.\w+)?)\}")
_QUOTED_PLACEHOLDER = re.compile(r"'\{([\w.]+)\}'|\{([\w.]+)\}")
_VARIABLE = re.compile(r"(-[\w-]+=|\w+=)?\$(?:\{(PREREG_\w+)\}|(PREREG_\w+))(\S*)")


def _substitute(
    pattern: re.Pattern[str], text: str, cell: Mapping[str, str], render: Callable[[str], str]
) -> str:
    def value(found: re.Match[str]) -> str:
        key = found[found.lastindex or 0]
        return render(cell[key]) if key in cell else found[0]

    return pattern.sub(value, text)


def fill(text: str, cell: Mapping[str, str]) -> str:
    return _substitute(PLACEHOLDER, text, cell, str)


def texts_in(value: object) -> Iterator[str]:
    """Each piece of text in some nested settings."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from texts_in([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item)


def fill_query(query: str, cell: Mapping[str, str]) -> str:
    return _substitute(_QUOTED_PLACEHOLDER, query, cell, literal)


def split(command: str) -> list[str]:
    """Raises ValueError for an unclosed quote."""
    return shlex.split(command.replace("\\\n", " "))


def arguments(command: str, cell: Mapping[str, str], variables: Mapping[str, str]) -> list[str]:
    """The command is split first, so a value stays one argument whatever it holds."""
    filled = []
    for word in split(command):
        found = _VARIABLE.fullmatch(word)
        if found and (name := found[2] or found[3]) in variables:
            filled.append(f"{found[1] or ''}{variables[name]}{fill(found[4], cell)}")
        else:
            filled.append(fill(word, cell))
    return filled


def input_variable(name: str) -> str:
    return "PREREG_IN_" + re.sub(r"\W", "_", name.upper())


def call_command(call: str, keys: Iterable[str], options: Mapping[str, object]) -> str:
    """The command that `call` is short for, given the matrix's keys. Raises ValueError."""
    file, _, function = call.strip().rpartition(":")
    if not (file.endswith(".py") and function.isidentifier()):
        raise ValueError("`call` names a file and a function in it, such as runner/score.py:score.")
    words = [f"--cell {key}={{{key}}}" for key in sorted(keys)]
    for name, value in sorted(options.items()):
        if not (name.isidentifier() and isinstance(value, str)):
            raise ValueError(
                f"`with` gives a function one plain value for each parameter, and {name} is not."
            )
        words += ["--with", shlex.quote(f"{name}={value}")]
    return " ".join(["$PREREG_PYTHON -m prereg.call", shlex.quote(file), function, *words])
