"""Combining a corpus's sources into the chats that are trained on."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from prereg.llm.corpora.sampling import (
    CorpusCandidate,
    apportion,
    draw_per_category,
    draw_up_to,
    shuffle,
    total_size,
)
from prereg.plugins import PhaseError


class MixSettings(NamedTuple):
    """These are the settings of the `corpus` phase that say how much is drawn from each source."""

    sources: list[str]
    """The name of every source. A corpus with a single source gives it the empty name."""
    shares: Mapping[str, float]
    """Each source's share of `size`. If this is empty, the sources are drawn from as one."""
    added_whole: list[str]
    size: str | None
    """A number, the name of the source whose size is matched, or None to take everything."""
    unit: str
    categories: list[str]
    per_category: int | None

    @property
    def drawn_sources(self) -> list[str]:
        """Return the sources that are drawn from, as against those that are added whole or only measured."""
        if self.shares:
            return [source for source in self.sources if self.shares.get(source)]
        return [source for source in self.sources if source not in self.added_whole]


def draw_mix(candidates: list[CorpusCandidate], settings: MixSettings, seed: int) -> list[CorpusCandidate]:
    """Return the chats to train on. Raises PhaseError if a source has too few."""
    added = []
    for source in settings.added_whole:
        added += _of_sources(candidates, [source])
    if settings.per_category or settings.size:  # Otherwise all are taken, and their ranks do not matter.
        candidates = shuffle(candidates, seed)
    return _draw_to_size(_balance(candidates, settings), settings) + added


def _balance(candidates: list[CorpusCandidate], settings: MixSettings) -> list[CorpusCandidate]:
    """Apply `per_category` to each source that is drawn from, and to the one whose size is matched."""
    if not settings.per_category:
        return candidates
    for source in settings.sources:
        if source in settings.drawn_sources or source == settings.size:
            candidates = draw_per_category(candidates, settings.categories, settings.per_category, source)
    return candidates


def _draw_to_size(candidates: list[CorpusCandidate], settings: MixSettings) -> list[CorpusCandidate]:
    pool = _of_sources(candidates, settings.drawn_sources)
    if not settings.size:
        return pool
    total = _wanted_size(candidates, settings.size)
    if not settings.shares:
        return draw_up_to(pool, total, "", settings.unit)
    drawn = []
    for source, quota in apportion(settings.shares, total).items():
        drawn += draw_up_to(_of_sources(candidates, [source]), quota, source, settings.unit)
    return drawn


def _wanted_size(candidates: list[CorpusCandidate], size: str) -> int:
    """Return the number that `size` spells, or the size of the source that it names."""
    if size.isdecimal():
        return int(size)
    total = total_size(_of_sources(candidates, [size]))
    if not total:
        # Every arm would be only the sources that are added whole, and so the same as every other.
        raise PhaseError(f"`size` is that of {size}, which has no chat left.")
    return total


def _of_sources(candidates: list[CorpusCandidate], sources: Collection[str]) -> list[CorpusCandidate]:
    return [candidate for candidate in candidates if candidate.source in sources]
