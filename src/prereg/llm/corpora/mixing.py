"""Combining a corpus's sources into the chats that are trained on."""

from collections.abc import Mapping
from typing import NamedTuple

from prereg.llm.corpora.sampling import CorpusCandidate, apportion, draw_per_category, draw_up_to, total_size
from prereg.plugins import PhaseError

_Pools = dict[str, list[CorpusCandidate]]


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


def draw_mix(candidates: list[CorpusCandidate], settings: MixSettings) -> list[CorpusCandidate]:
    """Return the chats to train on, from candidates that are in order of rank.

    Raises PhaseError if a source has too few.
    """
    pools: _Pools = {source: [] for source in settings.sources}
    for candidate in candidates:
        pools[candidate.source].append(candidate)
    added = []
    for source in settings.added_whole:
        added += pools[source]
    return _draw_to_size(_balance(pools, settings), settings) + added


def _is_drawn_from(source: str, settings: MixSettings) -> bool:
    if source in settings.added_whole:
        return False
    return not settings.shares or bool(settings.shares.get(source))


def _balance(pools: _Pools, settings: MixSettings) -> _Pools:
    """Apply `per_category` to each source that is drawn from, and to the one whose size is matched."""
    if not settings.per_category:
        return pools
    balanced = dict(pools)
    for source, pool in pools.items():
        if _is_drawn_from(source, settings) or source == settings.size:
            balanced[source] = draw_per_category(pool, settings.categories, settings.per_category, source)
    return balanced


def _draw_to_size(pools: _Pools, settings: MixSettings) -> list[CorpusCandidate]:
    if not settings.size:
        return _merge(pools, settings)
    total = int(settings.size) if settings.size.isdecimal() else total_size(pools[settings.size])
    if not total and not settings.size.isdecimal():
        # Every arm would be only the sources that are added whole, and so the same as every other.
        raise PhaseError(f"`size` is that of {settings.size}, which has no chat left.")
    if not settings.shares:
        return draw_up_to(_merge(pools, settings), total, "", settings.unit)
    drawn = []
    for source, quota in apportion(settings.shares, total).items():
        drawn += draw_up_to(pools[source], quota, source, settings.unit)
    return drawn


def _merge(pools: _Pools, settings: MixSettings) -> list[CorpusCandidate]:
    """Return the candidates of all the sources that are drawn from, in order of rank."""
    merged = []
    for source, pool in pools.items():
        if _is_drawn_from(source, settings):
            merged += pool
    return sorted(merged)
