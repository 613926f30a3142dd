"""The difference between two versions of a plan's prose."""

import difflib

_MOST_EXCERPT_CHARACTERS = 240


def prose_diff(before: str, after: str) -> list[str]:
    """Return a unified diff, without the two lines that would name the files."""
    return list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=2))[2:]


def changed_passages(before: str, after: str) -> tuple[str, str]:
    """Return the start of the lines that were taken out, and of those that were put in."""
    lines = prose_diff(before, after)
    return _excerpt(lines, "-"), _excerpt(lines, "+")


def _excerpt(diff: list[str], sign: str) -> str:
    passages = [line[1:].strip() for line in diff if line.startswith(sign)]
    text = " / ".join(filter(None, passages))
    if len(text) > _MOST_EXCERPT_CHARACTERS:
        # Half a name could not be found and hidden in an anonymous report.
        text = f"{text[:_MOST_EXCERPT_CHARACTERS].rsplit(' ', 1)[0]}…"
    return f"“{text}”" if text else "nothing"
