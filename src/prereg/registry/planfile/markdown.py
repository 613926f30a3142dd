"""A plan file in Markdown: prose, with or without a plan in YAML front matter."""

import re
from itertools import pairwise
from pathlib import PurePath
from typing import NamedTuple

from prereg.errors import PlanError

_SUFFIXES = (".md", ".markdown", ".qmd", ".rmd")
_OPENING = re.compile(r"\s*---[ \t]*\n")
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE)
_CREDITS = ("author", "authors", "affiliation", "affiliations", "institute")
_PHASES = re.compile(r"^phases:\s*(?:\{|^[ \t]+\w+:)", re.MULTILINE)


class MarkdownParts(NamedTuple):
    """The parts of a file, with one kind of line ending."""

    front_matter: str
    """This is YAML whose lines have the numbers that they have in the file. It is empty if there is none."""
    body: str
    whole: str
    blank_lines: int
    """The file has so many before `whole` begins."""


def is_markdown(name: str) -> bool:
    """Return whether a plan file's name is that of a Markdown file."""
    return name.lower().endswith(_SUFFIXES)


def split_markdown(content: bytes, shown: str) -> MarkdownParts:
    """Return a file's front matter and its prose, or raise PlanError."""
    try:
        text = re.sub(r"\r\n?", "\n", content.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise PlanError(f"{shown} line {line}: this is not UTF-8 text. Save it as UTF-8.") from None
    if "\0" in text:
        raise PlanError(f"{shown}: this is not UTF-8 text. Save it as UTF-8.")
    whole = _without_blank_ends(text)
    if not whole:
        raise PlanError(f"{shown} is empty. Write the pre-registration in it.")
    blank_lines = text.count("\n", 0, text.index(whole))
    opening = _OPENING.match(text)
    if not opening:
        return MarkdownParts("", whole, whole, blank_lines)
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise PlanError(
            f"{shown} line 1: the front matter never ends. Put a line of --- between it and the prose."
        )
    front_matter = "\n" * opening[0].count("\n") + text[opening.end() : closing.start()]
    return MarkdownParts(front_matter, _without_blank_ends(text[closing.end() :]), whole, blank_lines)


def refuse_misplaced_plan(parts: MarkdownParts, shown: str) -> None:
    """Raise PlanError if a file of prose has a plan outside any code block, which would go undecided."""
    from markdown_it import MarkdownIt

    prose = parts.whole
    code_lines: set[int] = set()
    for token in MarkdownIt().parse(prose):
        if token.type == "fence" and token.map:
            code_lines.update(range(*token.map))
    for match in _PHASES.finditer(prose):
        line = prose.count("\n", 0, match.start())
        if line not in code_lines:
            raise PlanError(
                f"{shown} line {parts.blank_lines + line + 1}: this looks like a plan, but is not in front "
                "matter. Begin the file with a line of ---, and end the plan with another. To keep it as "
                "prose, put it in a code block."
            )


def title_of(prose: str, shown: str) -> str:
    """Return the text of the first heading or, if there is none, the file's name."""
    from markdown_it import MarkdownIt

    tokens = MarkdownIt().parse(prose)
    for token, following in pairwise(tokens):
        if token.type == "heading_open" and following.content:
            return " ".join(following.content.split())
    return PurePath(shown).stem


def names_in_front_matter(prose: str) -> list[str]:
    """Return the texts under `author` and `affiliation` in a typesetter's front matter, if there is any."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    opening = _OPENING.match(prose)
    closing = opening and _CLOSING.search(prose, opening.end())
    if not (opening and closing):
        return []
    try:
        fields = YAML(typ="base", pure=True).load(prose[opening.end() : closing.start()])
    except (YAMLError, RecursionError):
        return []
    waiting = [fields[key] for key in fields if key in _CREDITS] if isinstance(fields, dict) else []
    names, seen = [], set()
    while waiting:
        item = waiting.pop()
        if isinstance(item, str):
            names.append(item)
        elif id(item) not in seen:  # An alias can repeat a list any number of times.
            seen.add(id(item))
            waiting += item.values() if isinstance(item, dict) else item or ()
    return names


def _without_blank_ends(text: str) -> str:
    return re.sub(r"\A\s*\n", "", text).rstrip()
