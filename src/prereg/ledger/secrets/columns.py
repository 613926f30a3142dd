"""Telling a column of random ids from a credential, where both are just called `key`."""

import re

from prereg.ledger.secrets.secret import Secret

_FEWEST_ROWS = 10
"""A settings file may have a key for each of a few services."""
_SECTION = r"""\b(?:columns|matrix)["']?:"""
_IN_BRACES = rf"{_SECTION}\s*\{{(?:[^{{}}]|\{{[^{{}}]*\}})*?"
_IN_BLOCK = rf"^(?P<indent> *){_SECTION}.*\n(?:(?P=indent) .*\n|\r?\n)*?(?P=indent) +"
_TYPE_OR_LABELS = r"""["']?:\s*["']?(?:text\b|\[|- |\{?\s*["']?(?:type|field)\b)"""
_LABELS = re.compile(r"""["']?\b(?:matrix|exclude|cells|where|compare|fixed)["']?:[ \t]*""")
_BRACKET = re.compile(r"[\[\]{}]")


def outside_columns(text: str, name: str, values: list[Secret]) -> list[Secret]:
    """Return those of the values that a text gives to a name which it does not show to be a column's."""
    if _fill_rows(text, name, values):
        return []
    if not _is_declared(text, name):
        return values
    sections = [range(match.end(), _end_of_section(text, match)) for match in _LABELS.finditer(text)]
    return [value for value in values if not any(value.start in section for section in sections)]


def _end_of_section(text: str, key: re.Match[str]) -> int:
    """Return where the value of a plan's key ends, whether it is in brackets or indented below the key."""
    if text.startswith(("{", "["), key.end()):
        depth = 0
        for bracket in _BRACKET.finditer(text, key.end()):
            depth += 1 if bracket[0] in "{[" else -1
            if not depth:
                return bracket.end()
        return key.end()
    indent = key.start() - text.rfind("\n", 0, key.start()) - 1
    block = re.compile(rf".*(?:\n(?: {{{indent}}}[ -].*| *#.*| *\r?(?=\n)))*").match(text, key.end())
    return block.end() if block else key.end()


def _is_declared(text: str, name: str) -> bool:
    """Return whether the text is a plan that has the name under `columns` or `matrix`."""
    declaration = rf"(?:{_IN_BRACES}|{_IN_BLOCK})(?<![\w-]){re.escape(name)}{_TYPE_OR_LABELS}"
    return bool(re.search(declaration, text, re.MULTILINE))


def _fill_rows(text: str, name: str, values: list[Secret]) -> bool:
    """Return whether the values differ from row to row of a table in JSON or JSON Lines."""
    if len({text[value.start : value.end] for value in values}) < 2:
        return False
    field = f'"{name}":'
    if text.count(field) < len(values):
        return False
    lines_that_are_rows = sum(line.startswith("{") and field in line for line in text.splitlines())
    return len(values) >= _FEWEST_ROWS or lines_that_are_rows >= len(values)
