"""Text that is valid YAML, and that YAML reads otherwise than its writer probably meant.

Only unquoted text is judged, so straight quotes always say that something is meant as it stands.
Each function that ends in `_fault` returns a message for the researcher, or None if all is well.
"""

import re
import unicodedata

_INVISIBLE = "[\xa0\xad\u2000-\u200f\u202a-\u202f\u205f\u2060\u3000\ufeff]"
_INVISIBLE_AT_AN_END = re.compile(f"^{_INVISIBLE}|{_INVISIBLE}$")
_INVISIBLE_IN_SYNTAX = re.compile(f"(?:^ *|[:,]|^ *-){_INVISIBLE}|{_INVISIBLE}:")
_CURLY_QUOTED = re.compile("[“„][^“”]*[“”]?|[‘‚][^‘’]*[‘’]?")
_TYPESET_NUMBER = re.compile(r"[−–][\d.]+([eE][-+−–]?\d+)?|-?[\d.]+[eE][−–]\d+")
_OPEN_CHOICE = re.compile(r"CHOOSE\((.*)\)")
_TAG = re.compile(r"(?:&\S+\s+)?(!(?!!)\S*)")
# Two whole numbers, or thousands with a leading zero. 0,1,2 and 128,256,512 can only be lists.
_ONE_NUMBER = re.compile(
    r"(?<!\d,)[+-]?\d+(,\d+([eE][+-]?\d+)?|(,\d{3})*,0\d\d(,\d{3})*)(?![\w.]|,[+-]?\d)", re.ASCII
)
# Quoted stretches match first, and so are skipped. The group is a character that a word processor put in.
_TYPESET_IN_COMMAND = re.compile(
    rf"""'[^']*'|"(?:\\.|[^"\\])*"|({_INVISIBLE}|(?<![^\s=])[“„‘‚]|(?<!\S)-?[–—−])"""
)


def _character_name(char: str) -> str:
    return f"U+{ord(char):04X} ({unicodedata.name(char).lower()})"


def invisible_space_fault(line: str) -> str | None:
    """Look for a no-break space or the like in a line that YAML could not read."""
    if match := _INVISIBLE_IN_SYNTAX.search(line):
        char = next(char for char in match[0] if not char.isascii())
        return (
            f"this line has {_character_name(char)}, which is no space to YAML. "
            "Type a plain one in its place."
        )
    return None


def tag_fault(source: str, start: int) -> str | None:
    """Look for a tag at `start`. `pass: ! lift > 0` would lose its `!`, and so mean the opposite."""
    if match := _TAG.match(source, start):
        return f"YAML takes `{match[1][:20]}` for a tag. In a rule, write `not`; put other text in quotes."
    return None


def text_fault(text: str) -> str | None:
    """Look in any unquoted text for a draft's open choice, or for what a word processor has put in."""
    if match := _OPEN_CHOICE.fullmatch(text):
        return f"the draft left this choice to you. Replace CHOOSE(...) with your choice among: {match[1]}."
    if match := _INVISIBLE_AT_AN_END.search(text):
        return f"{text[:60]!r} has {_character_name(match[0])} at one end. Remove it."
    if _CURLY_QUOTED.fullmatch(text):
        return f"{text[:60]} has curly quotes, which YAML keeps as part of the text. Use straight ones."
    if _TYPESET_NUMBER.fullmatch(text):
        plain = re.sub("[−–]", "-", text[:60])
        return f"{text[:60]} has a typeset minus. Write {plain} or, for a label that is spelt so, quote it."
    return None


def split_number_fault(source: str, start: int, length: int) -> str | None:
    """Look for a number that goes on past its value. Inside brackets, `0,15` ends at the comma."""
    match = _ONE_NUMBER.match(source, start)
    if match and len(match[0]) > length:
        written = match[0][:60]
        return (
            f"inside brackets, the comma splits {written}. Write numbers as 0.15 or 1000, and put a space "
            "after a comma that is between values."
        )
    return None


def command_fault(command: str) -> str | None:
    """Look in a command for a typeset space, quote or dash, which its program would take for text."""
    for match in _TYPESET_IN_COMMAND.finditer(command):
        if match[1]:
            return (
                f"the command would get {_character_name(match[1][-1])} as text. "
                "Type the plain space, quote or - "
                "in its place, or put the argument in straight quotes."
            )
    return None


def matrix_value_fault(text: str, *, is_listed: bool) -> str | None:
    """Look for several values of a matrix that were written as one."""
    if ";" in text or ("," in text and not is_listed):
        return f"{text[:60]} would be one value. List several as [a, b], or put this one in quotes."
    return None


def whole_number(written: object) -> object:
    """Refuse a count such as 1.000, which Pydantic would read as 1. This is a validator of fields."""
    if isinstance(written, str) and re.fullmatch(r"[1-9]\d{0,2}(\.000)+", written):
        as_decimal = written.partition(".")[0]
        as_thousands = written.replace(".", "")
        raise ValueError(f"{written} could be {as_decimal} or {as_thousands}. Drop the dot.")
    return written
