"""Choosing chats for a corpus. Each has a seeded rank of its own, so the order of the files plays no part."""

import hashlib
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from prereg.plugins import PhaseError


class Entry(NamedTuple):
    """All that is needed of a chat to choose it. Entries sort by rank."""

    rank: str
    number: int
    source: str
    category: str | None
    prompts: tuple[str, ...]
    """The key of its conversation's first prompt, and of each of its own user turns."""
    is_opening: bool
    size: int
    """1, or its tokens."""


def _luck(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def ranked(entries: Iterable[Entry], seed: int) -> list[Entry]:
    """By prompts and not by replies, so arms that differ only in those draw the same chats.

    Until now an entry's rank is its id, which orders those with the same prompts.
    """
    seen, found = Counter[tuple[str, ...]](), []
    for entry in sorted(entries):
        seen[key := (entry.source, *entry.prompts)] += 1
        found.append(entry._replace(rank=_luck(seed, entry.prompts, seen[key])))
    return sorted(found)


def held_out(entries: Iterable[Entry], count: int, seed: int) -> list[Entry]:
    """Openings of conversations, whose prompts all differ."""
    found: dict[str, Entry] = {}
    for entry in entries if count else ():
        if entry.is_opening:
            found.setdefault(entry.prompts[0], entry)
    if len(found) < count:
        raise PhaseError(f"held_out is {count:,}, and there are only {len(found):,} different prompts.")
    return [found[key] for key in sorted(found, key=lambda key: _luck(seed, key))[:count]]


def balanced(entries: Sequence[Entry], categories: Collection[str], count: int, source: str) -> list[Entry]:
    groups = {name: [entry for entry in entries if entry.category == name] for name in categories}
    if short := [f"{name} has {len(group):,}" for name, group in groups.items() if len(group) < count]:
        where = f" in {source}" if source else ""
        raise PhaseError(f"per_category is {count:,}, but{where} {', '.join(short)}.")
    return sorted(entry for group in groups.values() for entry in group[:count])


def quotas(shares: Mapping[str, float], total: int) -> dict[str, int]:
    """Whole numbers that add up to the total, by largest remainder."""
    exact = {name: share * total for name, share in sorted(shares.items())}
    found = {name: math.floor(value + 1e-9) for name, value in exact.items()}
    for name in sorted(exact, key=lambda name: found[name] - exact[name])[: total - sum(found.values())]:
        found[name] += 1
    return found


def up_to(entries: Sequence[Entry], quota: int, source: str, unit: str) -> list[Entry]:
    """The first few, whose sizes come closest to the quota."""
    if (held := sum(entry.size for entry in entries)) < quota:
        of_source = f" of {source}" if source else ""
        raise PhaseError(f"{quota:,} {unit} are wanted{of_source}, and there are {held:,}.")
    taken, total = [], 0
    for entry in entries:
        if abs(total + entry.size - quota) > abs(total - quota):
            break
        taken.append(entry)
        total += entry.size
    return taken
