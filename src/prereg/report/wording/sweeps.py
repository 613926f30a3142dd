"""How a verdict changes as a threshold moves, in words."""

from math import isfinite

from prereg.audit.verdicts.sensitivity import Stretch, Sweep
from prereg.words import listing

_MOST_STRETCHES = 9


def stretch_lines(sweep: Sweep) -> list[str]:
    """Return lines such as `up to 0.012: passed` and `above 0.012: failed`.

    Where there are many, only those nearest to the threshold's own value are given.
    """
    stretches = sweep.stretches
    if not stretches:
        return ["not worked out: the rule is not linear in it, or has too many groups"]
    own = next(position for position, stretch in enumerate(stretches) if sweep.cutoff.value <= stretch.high)
    last_start = len(stretches) - _MOST_STRETCHES
    start = max(0, min(own - _MOST_STRETCHES // 2, last_start))
    return [_describe_stretch(stretch) for stretch in stretches[start : start + _MOST_STRETCHES]]


def _describe_stretch(stretch: Stretch) -> str:
    verdict = stretch.verdict
    if stretch.groups:
        counts = [f"{count} {word}" for word, count in stretch.groups.items()]
        verdict = listing(counts) if verdict == "mixed" else f"{verdict} ({listing(counts)})"
    return f"{_describe_range(stretch)}: {verdict}"


def _describe_range(stretch: Stretch) -> str:
    if stretch.low == stretch.high:
        return f"at {stretch.low:.4g}"
    ends = []
    if isfinite(stretch.low):
        ends.append(f"{'from' if stretch.has_low else 'above'} {stretch.low:.4g}")
    if isfinite(stretch.high):
        ends.append(f"{'up to' if stretch.has_high else 'below'} {stretch.high:.4g}")
    return " and ".join(ends) or "at any value"
