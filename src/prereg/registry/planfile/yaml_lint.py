"""Text that is valid YAML, and that YAML reads otherwise than its writer probably meant.

Only unquoted text is judged, so straight quotes always say that something is meant as it stands.
"""

import re
import unicodedata

_UNSEEN = "[\xa0\xad\u2000-\u200f\u202a-\u202f\u205f\u2060\u3000\ufeff]"
_AT_AN_END = re.compile(f"^{_UNSEEN}|{_UNSEEN}$")
_IN_THE_SYNTAX = re.compile(f"(?:^ *|[:,]|^ *-){_UNSEEN}|{_UNSEEN}:")
_CURLY_QUOTED = re.compile("[“„][^“”]*[“”]?|[‘‚][^‘’]*[‘’]?")
_TYPESET_NUMBER = re.compile(r"[−–][\d.]+([eE][-+−–]?\d+)?|-?[\d.]+[eE][−–]\d+")
_OPEN_CHOICE = re.compile(r"CHOOSE\((.*)\)")
_TAG = re.compile(r"(?:&\S+\s+)?(!(?!!)\S*)")
# Two whole numbers, or thousands with a leading zero. 0,1,2 and 128,256,512 can only be lists.
_ONE_NUMBER = re.compile(
    r"(?<!\d,)[+-]?\d+(,\d+([eE][+-]?\d+)?|(,\d{3})*,0\d\d(,\d{3})*)(?![\w.]|,[+-]?\d)", re.ASCII
)
_IN_A_COMMAND = re.compile(rf"""'[^']*'|"(?:\\.|[^"\\])*"|({_UNSEEN}|(?<![^\s=])[“„‘‚]|(?<!\S)-?[–—−])""")


def _named(char: str) -> str:
    return f"U+{ord(char):04X} ({unicodedata.name(char).lower()})"


def unseen_in_syntax(line: str) -> str | None:
    """For a line that YAML could not read."""
    if found := _IN_THE_SYNTAX.search(line):
        char = next(char for char in found[0] if not char.isascii())
        return f"this line has {_named(char)}, which is no space to YAML. Type a plain one in its place."
    return None


def dropped_tag(source: str, start: int) -> str | None:
    """`pass: ! lift > 0` would lose its `!`, and so mean the opposite."""
    if found := _TAG.match(source, start):
        return f"YAML takes `{found[1][:20]}` for a tag. In a rule, write `not`; put other text in quotes."
    return None


def in_text(text: str) -> str | None:
    if found := _OPEN_CHOICE.fullmatch(text):
        return f"the draft left this choice to you. Replace CHOOSE(...) with your choice among: {found[1]}."
    if found := _AT_AN_END.search(text):
        return f"{text[:60]!r} has {_named(found[0])} at one end. Remove it."
    if _CURLY_QUOTED.fullmatch(text):
        return f"{text[:60]} has curly quotes, which YAML keeps as part of the text. Use straight ones."
    if _TYPESET_NUMBER.fullmatch(text):
        plain = re.sub("[−–]", "-", text[:60])
        return f"{text[:60]} has a typeset minus. Write {plain} or, for a label that is spelt so, quote it."
    return None


def split_number(source: str, start: int, length: int) -> str | None:
    """Inside brackets, YAML ends a value at the comma of `0,15`."""
    if (found := _ONE_NUMBER.match(source, start)) and len(found[0]) > length:
        written = found[0][:60]
        return (
            f"inside brackets, the comma splits {written}. Write numbers as 0.15 or 1000, and put a space "
            "after a comma that is between values."
        )
    return None


def in_command(command: str) -> str | None:
    for found in _IN_A_COMMAND.finditer(command):
        if found[1]:
            return (
                f"the command would get {_named(found[1][-1])} as text. Type the plain space, quote or - "
                "in its place, or put the argument in straight quotes."
            )
    return None


def in_matrix(text: str, *, is_listed: bool) -> str | None:
    if ";" in text or ("," in text and not is_listed):
        return f"{text[:60]} would be one value. List several as [a, b], or put this one in quotes."
    return None


def whole_number(given: object) -> object:
    """A validator. Pydantic would read 1.000 as 1."""
    if isinstance(given, str) and re.fullmatch(r"[1-9]\d{0,2}(\.000)+", given):
        raise ValueError(
            f"{given} could be {given.partition('.')[0]} or {given.replace('.', '')}. Drop the dot."
        )
    return given
