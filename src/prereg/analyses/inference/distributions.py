"""The normal and t distributions of one number, under scipy's names for them.

Importing scipy.special takes over twice as long as importing numpy, and a third of a short run. Nearly every
interval needs only these four functions, so they are written with the standard library and tested against
scipy. Version 1 used scipy's own, whose last digits differ, and still does inside `from_scipy`.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache, wraps
from statistics import NormalDist
from typing import Any

_uses_scipy = ContextVar("uses_scipy", default=False)

_NEARLY_NORMAL = 1e6
"""From so many degrees of freedom on, a corrected normal is closer to t than the continued fraction is."""
_MOST_STEPS = 500


@contextmanager
def from_scipy() -> Iterator[None]:
    """Have the functions here return what scipy's do, to the last bit."""
    token = _uses_scipy.set(True)
    try:
        yield
    finally:
        _uses_scipy.reset(token)


def _or_scipys(function: Callable[..., float]) -> Callable[..., float]:
    @wraps(function)
    def either(*arguments: Any) -> float:
        if not _uses_scipy.get():
            return function(*map(float, arguments))
        from scipy import special

        return getattr(special, function.__name__)(*arguments)  # type: ignore[no-any-return]

    return either


@_or_scipys
def ndtr(z: float) -> float:
    """Return the chance that a standard normal variable is below z."""
    return math.erfc(-z / math.sqrt(2)) / 2


@_or_scipys
def ndtri(chance: float) -> float:
    """Return the z that a standard normal variable is below with this chance."""
    if 0 < chance < 1:
        return NormalDist().inv_cdf(chance)
    return {0: -math.inf, 1: math.inf}.get(chance, math.nan)  # type: ignore[call-overload, no-any-return]


@_or_scipys
def stdtr(df: float, t: float) -> float:
    """Return the chance that Student's t is below t."""
    if math.isnan(t) or not df > 0:
        return math.nan
    tail = _t_tail(df, abs(t))
    return tail if t < 0 else 1 - tail


@_or_scipys
@lru_cache(maxsize=64)
def stdtrit(df: float, chance: float) -> float:
    """Return the t that Student's t is below with this chance."""
    z = ndtri(chance)
    if not df > 0:
        return math.nan
    if math.isinf(df) or not 0 < abs(z) < math.inf:
        return z
    # The tail's logarithm is concave in t's, so Newton's method converges from anywhere.
    target = math.log(min(chance, 1 - chance))
    t = abs(z) * (1 + (z * z + 1) / (4 * df))
    for _ in range(_MOST_STEPS):
        tail = _t_tail(df, t)
        step = (math.log(tail) - target) * tail / _t_times_density(df, t)
        t *= math.exp(step)
        if abs(step) < 1e-8:
            break
    return math.copysign(t, z)


def _t_tail(df: float, t: float) -> float:
    """Return the chance beyond a positive t, which is half of an incomplete beta function."""
    if df >= _NEARLY_NORMAL or t > 1e150:
        return ndtr(-t * (1 - 1 / (4 * df)) / math.sqrt(1 + t * t / (2 * df))) if t <= 1e150 else 0.0
    if t * t * (df + 2) > 3 * df:
        return _t_times_density(df, t) / df * _beta_fraction(df / 2, 0.5, df / (df + t * t))
    return 0.5 - _t_times_density(df, t) * _beta_fraction(0.5, df / 2, t * t / (df + t * t))


def _t_times_density(df: float, t: float) -> float:
    log_height = math.lgamma((df + 1) / 2) - math.lgamma(df / 2) - math.log(df * math.pi) / 2
    return t * math.exp(log_height - (df + 1) / 2 * math.log1p(t * t / df))


def _beta_fraction(a: float, b: float, x: float) -> float:
    """Return the continued fraction of the incomplete beta function (DLMF 8.17.22), by Lentz's method."""
    upper = 1.0
    lower = result = 1 / (1 - (a + b) * x / (a + 1))
    for m in range(1, _MOST_STEPS):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        for term in (even, odd):
            lower = 1 / (1 + term * lower)
            upper = 1 + term / upper
            result *= upper * lower
        if abs(upper * lower - 1) < 1e-15:
            break
    return result
