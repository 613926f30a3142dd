"""Small pieces of English that messages all over the package share."""

from collections.abc import Iterable

_MOST_SUGGESTED = 20
_LARGEST_WHOLE_NUMBER = 1e15  # beyond it, a float's last digits mean nothing


def plural(count: int, noun: str, nouns: str = "") -> str:
    """Return a count with its noun, such as `1,200 rows`. Give `nouns` if the plural is irregular."""
    if count == 1:
        return f"{count:,} {noun}"
    return f"{count:,} {nouns or noun + 's'}"


def listing(names: Iterable[object], most: int = 8) -> str:
    """Return the first `most` names with commas between them, and say how many more there are."""
    texts = [str(name) for name in names]
    listed = ", ".join(texts[:most])
    if len(texts) > most:
        return f"{listed} and {len(texts) - most:,} more"
    return listed


def join_present(*parts: str | None, separator: str = ", ") -> str:
    """Join the parts that are not empty."""
    return separator.join(part for part in parts if part)


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence to follow the complaint that `name` is unknown: a close match, or the choices."""
    from difflib import get_close_matches

    by_lower_case = {choice.lower(): choice for choice in known}
    if not by_lower_case:
        return "There are none."
    matches = get_close_matches(name.lower(), by_lower_case, n=1)
    if matches:
        return f"Did you mean {by_lower_case[matches[0]]}?"
    return f"Choose from: {listing(by_lower_case.values(), _MOST_SUGGESTED)}."


def figure(value: float | None, digits: int = 3) -> str:
    """Return a measured number, rounded for people to read. JSON output keeps every digit."""
    if value is None:
        return "unknown"
    rounded = f"{value + 0.0:.{digits}g}"  # adding zero turns -0.0 into 0.0
    if 10**digits <= abs(float(rounded)) and abs(value) < _LARGEST_WHOLE_NUMBER:
        return f"{value:.0f}"
    return rounded
