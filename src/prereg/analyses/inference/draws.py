"""Random resamples that the seed alone decides, so that an old verdict can be derived again.

numpy may change what a `Generator` returns in any release. It guarantees only PCG64's raw bits and the
algorithms of `RandomState`, so nothing else is used here.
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
"""So many numbers are worked on at once, which fits the processor's cache. No result depends on it."""
_MOST_CACHED = 1 << 24

# These choose which random bits go where, so changing one changes seeded results.
_BLOCK_SIZE = 256
_RESAMPLES_AT_ONCE = 512
_FEW_VALUES = 64
_MOST_STEPS = 4096
_MOST_STEPS_IN_A_GAP = 12

Stream = tuple[int, ...]
"""The seed, followed by whatever tells one use of it from another."""


def random_bits(stream: Stream) -> PCG64:
    """Return the source of random bits for this stream."""
    return PCG64([len(stream), *(part % 2**64 for part in stream)])


def fixed_shuffle(size: int) -> Codes:
    """Return the numbers below `size` in a shuffled order that is always the same, and needs no seed."""
    return np.argsort(random_bits((0,)).random_raw(size), kind="stable")


def chunks(rows: int, width: int) -> Iterator[slice]:
    """Split so many rows of so many numbers into slices of about `CHUNK` numbers."""
    step = max(1, CHUNK // width)
    for start in range(0, rows, step):
        yield slice(start, min(start + step, rows))


def unit_counts(factor: Factor, resamples: int, stream: Stream, width: int) -> Iterator[Floats]:
    """Yield how often each unit is drawn, with a row for each resample, a chunk of rows at a time.

    Each pool keeps its size. `width` is how many numbers the caller will make of each row.
    """
    sizes = tuple(map(len, factor.pools))
    by_pool: Iterator[NDArray[np.uint8]]
    if resamples * factor.size <= _MOST_CACHED:
        cached = _cached_counts(sizes, resamples, stream)
        by_pool = (cached[rows] for rows in chunks(resamples, width))
    else:
        by_pool = _counts_by_pool(sizes, resamples, stream, width)
    unit_order = np.argsort(np.concatenate(factor.pools)) if len(sizes) > 1 else slice(None)
    for counts in by_pool:
        yield counts[:, unit_order].astype(float, order="C")


def every_resample(size: int) -> tuple[Floats, Codes]:
    """Return each distinct resample of a few units as a row of counts, and how many sequences give each."""
    resamples = combinations_with_replacement(range(size), size)
    counts = np.array([np.bincount(units, minlength=size) for units in resamples])
    factorials = np.array([math.factorial(count) for count in range(size + 1)])
    return counts.astype(float), factorials[size] // factorials[counts].prod(axis=1)


def resampled_sums(values: Floats, resamples: int, stream: Stream) -> Floats:
    """Return the sum of each bootstrap resample of `values`.

    The three methods give exactly the same distribution, and each is the fastest for its kind of values.
    """
    source = random_bits(stream)
    if len(values) < _FEW_VALUES:
        return _direct_sums(values, resamples, source)
    least = float(values.min())
    step = _lattice_step(values - least)
    if not step:
        return _block_sums(values, resamples, source)
    steps = np.rint((values - least) / step).astype(np.intp)
    return _lattice_sums(steps, resamples, source) * step + len(values) * least


def _random_indices(source: PCG64, resamples: int, size: int, below: int) -> Codes:
    """Return `size` whole numbers under `below` for each resample, by Lemire's (2019) multiply and shift.

    His rejection step is left out, so the numbers' chances differ by at most below / 2³² of themselves.
    """
    words = source.random_raw((resamples, (size + 1) // 2)).view(np.uint32)[:, :size]
    indices: Codes = np.multiply(words, below, dtype=np.intp)
    indices >>= 32
    return indices


def _counts_by_pool(
    sizes: tuple[int, ...], resamples: int, stream: Stream, width: int
) -> Iterator[NDArray[np.uint8]]:
    """Yield chunks of counts, with the columns of the first pool's units first."""
    sources = [random_bits((*stream, pool)) for pool in range(len(sizes))]
    for rows in chunks(resamples, width):
        height = rows.stop - rows.start
        pools = []
        for source, size in zip(sources, sizes, strict=True):
            indices = _random_indices(source, height, size, size)
            indices += np.arange(height)[:, None] * size  # One bincount then serves every row.
            counts = np.bincount(indices.ravel(), minlength=indices.size)
            pools.append(counts.astype(np.uint8).reshape(height, size))
        yield np.hstack(pools)


@lru_cache(maxsize=4)
def _cached_counts(sizes: tuple[int, ...], resamples: int, stream: Stream) -> NDArray[np.uint8]:
    """Return all the counts at once. A study's groups mostly have the same units, and so the same draws."""
    return np.vstack(list(_counts_by_pool(sizes, resamples, stream, sum(sizes))))


def _direct_sums(values: Floats, resamples: int, source: PCG64) -> Floats:
    sums = []
    for rows in chunks(resamples, len(values)):
        indices = _random_indices(source, rows.stop - rows.start, len(values), len(values))
        sums.append(values.take(indices).sum(axis=1))
    return np.concatenate(sums)


def _lattice_step(heights: Floats) -> float | None:
    """Return the step of which all heights are small multiples, or None if there is none.

    Ratings, yes/no scores and their averages have such a step.
    """
    span = float(heights.max())
    gaps = np.diff(np.sort(heights))
    gaps = gaps[gaps > 1e-9 * span]
    if not len(gaps):
        return 1.0 if span == 0 else None
    for steps_in_gap in range(1, _MOST_STEPS_IN_A_GAP + 1):
        steps = round(span / gaps.min() * steps_in_gap)
        if steps > _MOST_STEPS:
            break
        multiples = heights * (steps / span)
        if np.abs(multiples - np.rint(multiples)).max() < 1e-9:
            return span / int(steps)
    return None


def _lattice_sums(steps: Codes, resamples: int, source: PCG64) -> Floats:
    """Draw from the sum's exact distribution, which is the n-th convolution power of the values' own."""
    size = len(steps)
    most = int(steps.max())
    # By Bernstein's inequality, less than 1e-20 lies this far from the mean, so the transform may wrap.
    reach = 10 * math.sqrt(size * steps.var()) + 40 * most
    lowest_sum = max(0, int(steps.sum() - reach))
    length = 1 << int(min(2 * reach + 1, size * most + 1)).bit_length()
    chances = np.fft.irfft(np.fft.rfft(np.bincount(steps) / size, length) ** size, length)
    cumulative = np.cumsum(np.roll(chances, -lowest_sum).clip(min=0))
    uniform = (source.random_raw(resamples) >> np.uint64(11)) * (cumulative[-1] / 2**53)
    return np.asarray(np.searchsorted(cumulative, uniform, side="right") + lowest_sum, dtype=float)


def _block_sums(values: Floats, resamples: int, source: PCG64) -> Floats:
    """Share each resample's draws among blocks of 256 values, and then draw within each block."""
    legacy = RandomState(source)
    sampler = _PairSampler(source)
    sums = np.zeros(resamples)
    draws_left = np.full(resamples, len(values))
    for start in range(0, len(values), _BLOCK_SIZE):
        block = values[start : start + _BLOCK_SIZE]
        draws = legacy.binomial(draws_left, len(block) / (len(values) - start))
        pair_sums = np.add.outer(block, block).ravel()
        for first in range(0, resamples, _RESAMPLES_AT_ONCE):
            rows = slice(first, first + _RESAMPLES_AT_ONCE)
            sums[rows] += sampler.sums(block, pair_sums, draws[rows])
        draws_left = draws_left - draws
    return sums


class _PairSampler:
    """Draws two values of a block with sixteen random bits, from a table of pairs that fits in cache."""

    def __init__(self, source: PCG64) -> None:
        self._source = source
        # Fresh arrays of this size would each be mapped and faulted in, which doubles the time.
        self._indices: Codes = np.empty(_RESAMPLES_AT_ONCE * _BLOCK_SIZE, dtype=np.intp)
        self._values = np.empty(_RESAMPLES_AT_ONCE * _BLOCK_SIZE)

    def sums(self, block: Floats, pair_sums: Floats, draws: Codes) -> Floats:
        """Return, for each resample, the sum of its number of draws from the block."""
        # A resample's first slot holds its odd draw, if it has one, and its other slots hold pairs.
        slots = (draws >> 1) + 1
        ends = np.cumsum(slots)
        starts = ends - slots
        count = int(ends[-1])
        if len(block) == _BLOCK_SIZE:
            indices = self._indices[:count]
            indices[:] = self._source.random_raw((count + 3) // 4).view(np.uint16)[:count]
        else:
            indices = _random_indices(self._source, 1, count, len(pair_sums))[0]
        values = self._values[:count]
        pair_sums.take(indices, mode="wrap", out=values)
        values[starts] = block[indices[starts] % len(block)] * (draws & 1)
        return np.add.reduceat(values, starts)
