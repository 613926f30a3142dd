"""Random resamples, fixed by the seed alone.

numpy may change what a `Generator` returns in any release. It guarantees PCG64's raw bits and the
algorithms of `RandomState`, so only those are used, and an old verdict can be derived again.
"""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations_with_replacement

import numpy as np
from numpy.random import PCG64, RandomState
from numpy.typing import NDArray

from prereg.analyses.inference.design import Codes, Factor, Floats

CHUNK = 1 << 16
"""Numbers in memory at once, so that they stay in the processor's cache. No result depends on it."""
_KEPT = 1 << 24
# These choose which random bits go where, so changing one changes seeded results.
_BLOCK = 256
_ROUND = 512
_FEW = 64
_MOST_STEPS = 4096

Stream = tuple[int, ...]
"""The seed, and then whatever tells one use of it from another."""


def bits(stream: Stream) -> PCG64:
    return PCG64([len(stream), *(part % 2**64 for part in stream)])


def chunks(total: int, width: int) -> Iterator[slice]:
    step = max(1, CHUNK // width)
    return (slice(start, min(start + step, total)) for start in range(0, total, step))


def indices(source: PCG64, resamples: int, size: int, below: int) -> Codes:
    """`size` draws under `below` for each resample, by Lemire's (2019) multiply and shift.

    Without his rejection step, units' chances differ by at most below / 2³² of themselves.
    """
    words = source.random_raw((resamples, (size + 1) // 2)).view(np.uint32)[:, :size]
    drawn: Codes = np.multiply(words, below, dtype=np.intp)
    drawn >>= 32
    return drawn


def counts(factor: Factor, resamples: int, stream: Stream, width: int) -> Iterator[Floats]:
    """How often each unit is drawn, a chunk of resamples at a time. Each pool keeps its size."""
    sizes = tuple(map(len, factor.pools))
    drawn: Iterator[NDArray[np.uint8]]
    if resamples * factor.size <= _KEPT:
        kept = _kept_counts(sizes, resamples, stream)
        drawn = (kept[rows] for rows in chunks(resamples, width))
    else:
        drawn = _counts(sizes, resamples, stream, width)
    place = np.argsort(np.concatenate(factor.pools)) if len(sizes) > 1 else slice(None)
    return (chunk[:, place].astype(float, order="C") for chunk in drawn)


def _counts(
    sizes: tuple[int, ...], resamples: int, stream: Stream, width: int
) -> Iterator[NDArray[np.uint8]]:
    sources = [bits((*stream, pool)) for pool in range(len(sizes))]
    for rows in chunks(resamples, width):
        many, parts = rows.stop - rows.start, []
        for source, size in zip(sources, sizes, strict=True):
            drawn = indices(source, many, size, size)
            drawn += np.arange(many)[:, None] * size
            times = np.bincount(drawn.ravel(), minlength=drawn.size)
            parts.append(times.astype(np.uint8).reshape(many, size))
        yield np.hstack(parts)


@lru_cache(maxsize=4)
def _kept_counts(sizes: tuple[int, ...], resamples: int, stream: Stream) -> NDArray[np.uint8]:
    """A study's groups and measures mostly have the same units, and so the same draws."""
    return np.vstack(list(_counts(sizes, resamples, stream, sum(sizes))))


def every_resample(size: int) -> tuple[Floats, Codes]:
    """Each distinct resample of a few units, as counts, and how many of the possible sequences give it."""
    sets = combinations_with_replacement(range(size), size)
    drawn = np.array([np.bincount(units, minlength=size) for units in sets])
    factorials = np.array([math.factorial(count) for count in range(size + 1)])
    return drawn.astype(float), factorials[size] // factorials[drawn].prod(axis=1)


def resampled_sums(values: Floats, resamples: int, stream: Stream) -> Floats:
    """The sum of each bootstrap resample of `values`. All three routes have exactly that distribution."""
    source, size = bits(stream), len(values)
    if size < _FEW:
        drawn = (indices(source, rows.stop - rows.start, size, size) for rows in chunks(resamples, size))
        return np.concatenate([values.take(chunk).sum(axis=1) for chunk in drawn])
    least = float(values.min())
    if step := _lattice_step(values - least):
        steps = np.rint((values - least) / step).astype(np.intp)
        return _lattice_sums(steps, resamples, source) * step + size * least
    return _block_sums(values, resamples, source)


def _lattice_step(heights: Floats) -> float | None:
    """The step of which all are small multiples, as ratings, yes/no scores and their averages are."""
    span = float(heights.max())
    gaps = np.diff(np.sort(heights))
    gaps = gaps[gaps > 1e-9 * span]
    if not len(gaps):
        return 1.0 if span == 0 else None
    for divisor in range(1, 13):
        steps = round(span / gaps.min() * divisor)
        if steps > _MOST_STEPS:
            break
        places = heights * (steps / span)
        if np.abs(places - np.rint(places)).max() < 1e-9:
            return span / int(steps)
    return None


def _lattice_sums(steps: Codes, resamples: int, source: PCG64) -> Floats:
    """Draws from the sum's exact distribution: the n-th convolution power of the values' own."""
    size, most = len(steps), int(steps.max())
    # By Bernstein's inequality less than 1e-20 lies beyond this, so the transform may wrap around.
    reach = 10 * math.sqrt(size * steps.var()) + 40 * most
    first = max(0, int(steps.sum() - reach))
    length = 1 << int(min(2 * reach + 1, size * most + 1)).bit_length()
    chances = np.fft.irfft(np.fft.rfft(np.bincount(steps) / size, length) ** size, length)
    below = np.cumsum(np.roll(chances, -first).clip(min=0))
    uniform = (source.random_raw(resamples) >> np.uint64(11)) * (below[-1] / 2**53)
    return np.asarray(np.searchsorted(below, uniform, side="right") + first, dtype=float)


def _block_sums(values: Floats, resamples: int, source: PCG64) -> Floats:
    """Shares each resample's draws among blocks of 256 values, and then draws within each block.

    Sixteen random bits pick two values at once from a table of the block's pairs, which fits in cache.
    """
    legacy, totals = RandomState(source), np.zeros(resamples)
    start, left = 0, np.full(resamples, len(values))
    # Fresh arrays of this size would each be mapped and faulted in, which doubles the time.
    room = np.empty(_ROUND * _BLOCK, dtype=np.intp), np.empty(_ROUND * _BLOCK)
    while start < len(values):
        block = values[start : start + _BLOCK]
        taken = legacy.binomial(left, len(block) / (len(values) - start))
        pairs = np.add.outer(block, block).ravel()
        for first in range(0, resamples, _ROUND):
            totals[first : first + _ROUND] += _draw(block, pairs, taken[first : first + _ROUND], source, room)
        start, left = start + len(block), left - taken
    return totals


def _draw(block: Floats, pairs: Floats, taken: Codes, source: PCG64, room: tuple[Codes, Floats]) -> Floats:
    # Each resample's first slot holds its odd draw, if it has one; the others hold pairs.
    slots = (taken >> 1) + 1
    ends = np.cumsum(slots)
    starts, count = ends - slots, int(ends[-1])
    places, picked = room[0][:count], room[1][:count]
    if len(block) == _BLOCK:
        places[:] = source.random_raw((count + 3) // 4).view(np.uint16)[:count]
    else:
        places = indices(source, 1, count, len(pairs))[0]
    pairs.take(places, mode="wrap", out=picked)
    picked[starts] = block[places[starts] % len(block)] * (taken & 1)
    return np.add.reduceat(picked, starts)
