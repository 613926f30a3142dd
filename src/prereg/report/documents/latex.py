"""Pieces of LaTeX that need no package, in which users' text stays text."""

import re
from collections.abc import Sequence
from functools import lru_cache

from prereg.report.escaping import escape_controls
from prereg.report.summary.structs import AuditSummary
from prereg.report.wording.entries import entry_title
from prereg.report.wording.opening import build_opening

# pylatexenc's forms of these need a package, or LaTeX would read them as the argument of a command before.
_REPLACEMENTS = {
    "→": r"$\rightarrow$",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "`": r"\`{}",
    '"': r"\texttt{\char34}",
}
_ORDINARY_WORD = re.compile(r"[^\W\d_]{1,20}(-[^\W\d_]+)?\W?")
_NUMBER = re.compile(r"\W*\d[\d,.]*(e[-+]\d+)?\W*")
_LONGEST_UNBROKEN = 10
_BREAK_EVERY = 10
_JOINERS = "._/=@-"
"""The signs between the parts of a name. A part is cut only if it is longer than `_BREAK_EVERY`."""


def escape_latex(text: str) -> str:
    """Return text as LaTeX. Paths and hashes may break between lines, and no two characters join."""
    words = re.split(r"\s+", escape_controls(text).strip())
    return " ".join(_escape_word(word) for word in words)


def table_row(cells: Sequence[str]) -> str:
    """Return a row of a table whose columns are paragraphs. The cells are plain text."""
    escaped = [rf"\raggedright\hspace{{0pt}}{escape_latex(cell)}" for cell in cells]
    return " & ".join(escaped) + r" \tabularnewline"


def opening_paragraphs(audit: AuditSummary) -> str:
    """Return a plan's title and its opening, as paragraphs that each end with a blank line."""
    paragraphs = [rf"\textbf{{{escape_latex(entry_title(audit))}}}"]
    paragraphs += map(escape_latex, build_opening(audit).paragraphs())
    return "".join(rf"{{\raggedright {paragraph}\par}}" + "\n\n" for paragraph in paragraphs)


@lru_cache(10_000)  # the same words recur in plan after plan
def _escape_word(word: str) -> str:
    from pylatexenc.latexencode import unicode_to_latex

    stays_whole = _ORDINARY_WORD.fullmatch(word) or _NUMBER.fullmatch(word)
    is_code = len(word) > _LONGEST_UNBROKEN and not stays_whole
    parts = []
    for position, character in enumerate(word):
        if position > 0:
            parts.append(_separator(word, position, is_code))
        parts.append(_REPLACEMENTS.get(character) or unicode_to_latex(character, unknown_char_warning=False))
    return "".join(parts)


def _separator(word: str, position: int, is_code: bool) -> str:
    """Return what goes before a word's character: a place to break the line, a guard, or nothing."""
    previous = word[position - 1]
    character = word[position]
    starts_a_name = previous in _JOINERS and character.isalpha()
    into_its_name = position - max(word.rfind(sign, 0, position - 1) for sign in _JOINERS) - 1
    if is_code and (starts_a_name or into_its_name % _BREAK_EVERY == 0):
        return r"\allowbreak{}"
    if previous == character and character in "-',":  # TeX would join the two into a dash or a quote
        return "{}"
    return ""
