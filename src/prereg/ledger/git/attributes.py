"""Keeping git from converting records and shared artifacts, whose hashes cover their exact bytes.

Of the lines that match a path, git obeys the last one in the nearest `.gitattributes`. So prereg's lines
outrank those of the repository's root, of the user and of the system, and they travel with a clone.
Only `.git/info/attributes` and files in deeper folders outrank them in turn. Where one does, prereg
ends `.git/info/attributes` with the same rules, which nothing outranks.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from prereg.ledger.disk import read_if_there, read_plain, write_whole
from prereg.ledger.git.process import join_with_nuls
from prereg.ledger.git.repository import Repository

MARKER = "ledger/.gitattributes"
"""This file also marks a folder as a study."""
EXACT_FOLDERS = ("ledger", "artifacts/shared")
"""The folders whose files must go into git byte for byte."""

_CONVERSIONS = ("text", "filter", "ident", "working-tree-encoding")
# `-text` also switches off `eol` and `core.autocrlf`. Git takes no true or false for an encoding.
_EXACT = "-text -filter -ident !working-tree-encoding"
RULES = {
    # A run's file may be squashed in while it grows, and again later.
    MARKER: [f"* {_EXACT}", "runs/** merge=union"],
    "artifacts/.gitattributes": [f"/.gitattributes {_EXACT}", f"shared/** {_EXACT}"],
}
"""The lines that prereg keeps at the end of each of a study's attribute files."""


def has_marker(root: Path) -> bool:
    """Return whether a study's marker is there, and switches off the conversion of line endings."""
    lines = read_plain(root / MARKER).splitlines()
    return any(line.split()[:2] == [b"*", b"-text"] for line in lines)


def protect(repository: Repository, paths: Iterable[str]) -> list[str]:
    """See to it that git takes the records and artifacts among `paths` as they are.

    Returns the study's attribute files that this changed, which belong in the same commit.
    """
    changed_files = _write_study_rules(repository.root)
    folders = tuple(f"{folder}/" for folder in EXACT_FOLDERS)
    exact_paths = [path for path in paths if path.startswith(folders)]
    if _would_convert(repository, exact_paths):
        _write_overriding_rules(repository)
    return changed_files


def _write_study_rules(root: Path) -> list[str]:
    changed_files = []
    for path, rules in RULES.items():
        file = root / path
        if file.parent.is_symlink():  # it may lead out of the study
            continue
        if _end_with(file, read_plain(file), rules):
            changed_files.append(path)
    return changed_files


def _write_overriding_rules(repository: Repository) -> None:
    file = repository.common / "info" / "attributes"
    rules = [f"{_pattern(repository.prefix + folder)} {_EXACT}" for folder in EXACT_FOLDERS]
    _end_with(file, read_if_there(file), rules)


def _end_with(file: Path, content: bytes, rules: list[str]) -> bool:
    """Make `rules` the last lines of a file that holds `content`. Returns whether it had to be written."""
    ours = [os.fsencode(rule) for rule in rules]
    lines = content.splitlines()
    if lines[-len(ours) :] == ours:
        return False
    theirs = [line for line in lines if line not in ours]
    write_whole(file, b"\n".join(theirs + ours) + b"\n")
    return True


def _would_convert(repository: Repository, paths: list[str]) -> bool:
    """Return whether git would change the bytes of any of these files on their way in."""
    fields = repository.ask_for_list(
        "check-attr", "-z", "--stdin", *_CONVERSIONS, stdin=join_with_nuls(paths)
    )
    # Each answer is three fields: the path, the attribute and its value.
    for attribute, value in zip(fields[1::3], fields[2::3], strict=True):
        # Where `text` is unspecified, git's settings may still convert line endings.
        harmless = ("unset",) if attribute == "text" else ("unset", "unspecified")
        if value not in harmless:
            return True
    return False


def _pattern(folder: str) -> str:
    """Return a pattern for all that is in a folder, escaped first as a glob and then as a quoted string."""
    literal = re.sub(r"([\\*?\[])", r"\\\1", folder)
    quoted = re.sub(r'([\\"])', r"\\\1", literal)
    return f'"/{quoted}/**"'
