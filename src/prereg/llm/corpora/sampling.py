"""Drawing chats for a corpus.

Each chat gets a seeded rank of its own, and a draw takes the first few by rank. So the order of the files
plays no part. A function that cannot draw as many as it is asked for raises PhaseError.
"""

import hashlib
import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from prereg.plugins import PhaseError


class CorpusCandidate(NamedTuple):
    """A candidate is all that needs to be known of a chat to draw it."""

    id: str
    position: int
    """Where the chat came in the order of reading."""
    source: str
    category: str | None
    prompts: tuple[str, ...]
    """The key of its conversation's first prompt, and then the key of each of its own user turns."""
    opens_conversation: bool
    size: int
    """1 if chats are counted, and otherwise its number of tokens."""

    @property
    def opening_prompt(self) -> str:
        """Return the key of its conversation's first prompt."""
        return self.prompts[0]


def _random_rank(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def shuffle(candidates: Sequence[CorpusCandidate], seed: int) -> list[CorpusCandidate]:
    """Return the candidates in order of rank.

    A rank depends on the prompts and not on the replies, so arms that differ only in their replies draw the
    same chats. Chats of one source with the same prompts are told apart by the order of their ids.
    """
    alike: defaultdict[tuple[str, tuple[str, ...]], list[CorpusCandidate]] = defaultdict(list)
    for candidate in candidates:
        alike[candidate.source, candidate.prompts].append(candidate)
    ranks = {}
    for group in alike.values():
        for occurrence, candidate in enumerate(sorted(group), 1):
            ranks[candidate.position] = _random_rank(seed, candidate.prompts, occurrence)
    return sorted(candidates, key=lambda candidate: ranks[candidate.position])


def draw_held_out(candidates: Sequence[CorpusCandidate], count: int, seed: int) -> list[CorpusCandidate]:
    """Draw so many opening prompts, and return for each the first chat by rank that opens with it."""
    prompts = {candidate.opening_prompt for candidate in candidates if candidate.opens_conversation}
    if len(prompts) < count:
        raise PhaseError(f"held_out is {count:,}, and there are only {len(prompts):,} different prompts.")
    drawn = set(heapq.nsmallest(count, prompts, key=partial(_random_rank, seed)))
    contenders = [candidate for candidate in candidates if candidate.opening_prompt in drawn]
    openings: dict[str, CorpusCandidate] = {}
    for candidate in shuffle(contenders, seed):
        if candidate.opens_conversation:
            openings.setdefault(candidate.opening_prompt, candidate)
    return list(openings.values())


def draw_per_category(
    candidates: Iterable[CorpusCandidate], categories: Collection[str], count: int, source: str
) -> list[CorpusCandidate]:
    """Return the candidates, in which this source keeps only its first `count` of each category."""
    kept = []
    found: Counter[str | None] = Counter()
    for candidate in candidates:
        if candidate.source != source:
            kept.append(candidate)
        elif candidate.category in categories and found[candidate.category] < count:
            found[candidate.category] += 1
            kept.append(candidate)
    shortages = [f"{name} has {found[name]:,}" for name in dict.fromkeys(categories) if found[name] < count]
    if shortages:
        where = f" in {source}" if source else ""
        raise PhaseError(f"per_category is {count:,}, but{where} {', '.join(shortages)}.")
    return kept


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
