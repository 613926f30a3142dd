"""Drawing chats for a corpus.

Each chat gets a seeded rank of its own, and a draw takes the first few by rank. So the order of the files
plays no part. A function that cannot draw as many as it is asked for raises PhaseError.
"""

import hashlib
import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from prereg.plugins import PhaseError


class CorpusCandidate(NamedTuple):
    """A candidate is all that needs to be known of a chat to draw it. Candidates sort by rank."""

    rank: str
    """The chat's id, until `shuffle` replaces it with a random one."""
    position: int
    """Where the chat came in the order of reading."""
    source: str
    category: str | None
    prompts: tuple[str, ...]
    """The key of its conversation's first prompt, and then the key of each of its own user turns."""
    opens_conversation: bool
    size: int
    """1 if chats are counted, and otherwise its number of tokens."""


def _random_rank(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def shuffle(candidates: Iterable[CorpusCandidate], seed: int) -> list[CorpusCandidate]:
    """Return the candidates with random ranks, in order of rank.

    A rank depends on the prompts and not on the replies, so arms that differ only in their replies draw the
    same chats. Chats of one source with the same prompts are told apart by the order of their ids.
    """
    occurrences: Counter[tuple[str, ...]] = Counter()
    ranked = []
    for candidate in sorted(candidates):
        key = (candidate.source, *candidate.prompts)
        occurrences[key] += 1
        rank = _random_rank(seed, candidate.prompts, occurrences[key])
        ranked.append(CorpusCandidate(rank, *candidate[1:]))
    return sorted(ranked)


def draw_held_out(candidates: Iterable[CorpusCandidate], count: int, seed: int) -> list[CorpusCandidate]:
    """Return so many openings of conversations, whose prompts all differ."""
    openings: dict[str, CorpusCandidate] = {}
    for candidate in candidates:
        if candidate.opens_conversation:
            openings.setdefault(candidate.prompts[0], candidate)
    if len(openings) < count:
        raise PhaseError(f"held_out is {count:,}, and there are only {len(openings):,} different prompts.")
    prompts = sorted(openings, key=lambda prompt: _random_rank(seed, prompt))
    return [openings[prompt] for prompt in prompts[:count]]


def draw_per_category(
    candidates: Sequence[CorpusCandidate], categories: Collection[str], count: int, source: str
) -> list[CorpusCandidate]:
    """Return the first `count` candidates of each category, in order of rank."""
    drawn = []
    shortages = []
    for category in dict.fromkeys(categories):
        members = [candidate for candidate in candidates if candidate.category == category]
        if len(members) < count:
            shortages.append(f"{category} has {len(members):,}")
        drawn += members[:count]
    if shortages:
        where = f" in {source}" if source else ""
        raise PhaseError(f"per_category is {count:,}, but{where} {', '.join(shortages)}.")
    return sorted(drawn)


def draw_up_to(
    candidates: Sequence[CorpusCandidate], quota: int, source: str, unit: str
) -> list[CorpusCandidate]:
    """Return as many of the first candidates as bring their total size closest to the quota."""
    available = total_size(candidates)
    if available < quota:
        of_source = f" of {source}" if source else ""
        raise PhaseError(f"{quota:,} {unit} are wanted{of_source}, and there are {available:,}.")
    drawn = []
    total = 0
    for candidate in candidates:
        if abs(total + candidate.size - quota) > abs(total - quota):
            break
        drawn.append(candidate)
        total += candidate.size
    return drawn


def total_size(candidates: Iterable[CorpusCandidate]) -> int:
    """Return the number of these chats, or of their tokens if those are counted."""
    return sum(candidate.size for candidate in candidates)


def apportion(shares: Mapping[str, float], total: int) -> dict[str, int]:
    """Return a whole number for each share, adding up to the total, by the largest remainder method."""
    exact = {name: share * total for name, share in sorted(shares.items())}
    # The small addition keeps a product such as 0.29 * 100, which is just under 29, from rounding down.
    quotas = {name: math.floor(value + 1e-9) for name, value in exact.items()}
    by_remainder = sorted(exact, key=lambda name: quotas[name] - exact[name])
    for name in by_remainder[: total - sum(quotas.values())]:
        quotas[name] += 1
    return quotas
