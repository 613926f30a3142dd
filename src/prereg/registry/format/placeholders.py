"""Filling a cell's values into a command, a path or a query.

Guarantees: a value stays within one argument of a command, and is a literal in a query. A placeholder that
the cell has no value for is left as it stands.
"""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from prereg.artifacts.columns import SQL_TYPES, ColumnType
from prereg.artifacts.engine import literal

RETURNED_TABLE = "rows.jsonl"
"""The table that holds what a `call` phase's function returns."""
SMOKE_VARIABLE = "PREREG_SMOKE"
"""Of prereg's own variables only this is recorded, since code that asks for it may do other work."""
COMMON_VARIABLES = ("PREREG_OUT", "PREREG_WORK", "PREREG_PYTHON", "PREREG_SEED", SMOKE_VARIABLE)
"""The environment variables that every command is given."""
PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+(?:\.\w+)?)\}")
"""Matches `{arm}` and `{size.layer}`, but not the variable `${HOME}`."""

_QUOTED_PLACEHOLDER = re.compile(r"'\{([\w.]+)\}'|\{([\w.]+)\}")
_VARIABLE = re.compile(r"\$\{(PREREG_\w+)\}|\$(PREREG_\w+)")
_VARIABLE_OR_PLACEHOLDER = re.compile(f"{_VARIABLE.pattern}|{PLACEHOLDER.pattern}")
_CALLER = "$PREREG_PYTHON -m prereg.call"
_SHELLS = frozenset(("sh", "bash", "dash", "ksh", "zsh"))
_SCRIPT_OPTION = re.compile(r"-[a-z]*c[a-z]*")


def fill(text: str, cell: Mapping[str, str]) -> str:
    """Return a path or a setting with the cell's values in place of its placeholders."""
    return _substitute(PLACEHOLDER, text, cell)


def fill_query(query: str, cell: Mapping[str, str], types: Mapping[str, ColumnType] | None = None) -> str:
    """Return a query with the cell's values as SQL literals. `{arm}` and `'{arm}'` mean the same.

    A value is text unless `types` has its key.
    """
    literals = {key: literal(text) for key, text in cell.items()}
    for key, column_type in (types or {}).items():
        if key in literals:
            literals[key] = f"CAST({literals[key]} AS {SQL_TYPES[column_type]})"
    return _substitute(_QUOTED_PLACEHOLDER, query, literals)


def _substitute(pattern: re.Pattern[str], text: str, values: Mapping[str, str]) -> str:
    def replacement(match: re.Match[str]) -> str:
        return values.get(match[match.lastindex or 0], match[0])

    return pattern.sub(replacement, text)


def names_only_values_of(text: str, choice: str) -> bool:
    """Return whether a command or a query names a phase as in `{best.lr}`, and in no other way."""
    return f"{{{choice}." in text and choice.lower() not in PLACEHOLDER.sub("", text).lower()


def texts_in(value: object) -> Iterator[str]:
    """Yield each piece of text in some nested settings, the keys of mappings among them."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from texts_in([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from texts_in(item)


def split_command(command: str) -> list[str]:
    """Return a command's words, as a shell would split them. Raise ValueError for an unclosed quote."""
    return shlex.split(command.replace("\\\n", " "))


def command_arguments(command: str, cell: Mapping[str, str], variables: Mapping[str, str]) -> list[str]:
    """Return a command's arguments, with the cell's values and prereg's variables filled in.

    The command is split first and each argument is filled in one pass. So a value stays one argument
    whatever it holds, and is never itself read as a placeholder or a variable.
    """

    def replacement(match: re.Match[str]) -> str:
        braced_variable, bare_variable, key = match.groups()
        if key:
            return cell.get(key, match[0])
        return variables.get(braced_variable or bare_variable, "")

    words = split_command(command)
    scripts = _shell_scripts(words)
    filled = []
    for word in words:
        if word in scripts:
            filled.append(fill(word, cell))
        else:
            filled.append(_VARIABLE_OR_PLACEHOLDER.sub(replacement, word))
    return filled


def variables_in(words: list[str]) -> list[str]:
    """Return the names of the variables that `command_arguments` fills in among a command's words."""
    scripts = _shell_scripts(words)
    names = []
    for word in words:
        if word not in scripts:
            names += [braced or bare for braced, bare in _VARIABLE.findall(word)]
    return names


def _shell_scripts(words: list[str]) -> list[str]:
    """Return the words that a shell will run, as in `sh -c SCRIPT`.

    The shell expands their variables itself. A path that was pasted into one would be read as code.
    """
    scripts = []
    shell_is_named = script_is_next = False
    for word in words:
        if os.path.basename(word) in _SHELLS:
            shell_is_named = True
        elif shell_is_named and _SCRIPT_OPTION.fullmatch(word):
            script_is_next = True
        elif script_is_next and not word.startswith("-"):
            scripts.append(word)
            shell_is_named = script_is_next = False
        elif "." in word or "/" in word:  # the shell runs a file, and any later -c is that file's own
            shell_is_named = False
    return scripts


def input_variable(name: str) -> str:
    """Return the environment variable that gives a command the folder of a required phase or hub input."""
    return "PREREG_IN_" + re.sub(r"\W", "_", name.upper())


def call_command(call: str, keys: Iterable[str], options: Mapping[str, object]) -> str:
    """Return the command that `call` is short for, given the matrix's keys, or raise ValueError."""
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
    return " ".join([_CALLER, shlex.quote(file), function, *words])


class Call(NamedTuple):
    """The parts of a command that `call_command` made. The values still have their placeholders."""

    file: str
    function: str
    cell: dict[str, str]
    settings: dict[str, str]


def parse_call(command: str) -> Call | None:
    """Return the parts of the command that a `call` is short for, or None if it is another command."""
    if not command.startswith(f"{_CALLER} "):
        return None
    words = split_command(command.removeprefix(_CALLER))
    if len(words) < 2 or len(words) % 2 or not set(words[2::2]) <= {"--cell", "--with"}:
        return None
    call = Call(words[0], words[1], {}, {})
    for option, pair in zip(words[2::2], words[3::2], strict=True):
        name, _, text = pair.partition("=")
        (call.cell if option == "--cell" else call.settings)[name] = text
    return call
