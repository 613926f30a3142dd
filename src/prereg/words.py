"""Phrases that messages all over the package share."""

from collections.abc import Iterable


def plural(count: int, noun: str, nouns: str = "") -> str:
    return f"{count:,} {noun if count == 1 else nouns or noun + 's'}"


def listing(names: Iterable[object], most: int = 8) -> str:
    items = [str(name) for name in names]
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence to follow the complaint that `name` is unknown."""
    from difflib import get_close_matches

    by_lower = {choice.lower(): choice for choice in known}
    if close := get_close_matches(name.lower(), by_lower, n=1):
        return f"Did you mean {by_lower[close[0]]}?"
    return f"Choose from: {listing(by_lower.values(), 20)}." if by_lower else "There are none."


def figure(value: float | None, digits: int = 3) -> str:
    """A measured number for people to read; JSON output keeps every digit."""
    if value is None:
        return "unknown"
    return f"{value:.0f}" if 10**digits <= abs(value) < 1e15 else f"{value + 0.0:.{digits}g}"
