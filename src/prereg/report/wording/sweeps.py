"""How a verdict changes as a threshold moves, in words."""

from math import isfinite

from prereg.audit.sensitivity import Stretch, Sweep
from prereg.words import listing

_MOST_STRETCHES = 9


def stretches(sweep: Sweep) -> list[str]:
    """Such as `passed up to 0.012` and `failed above 0.012`. Of many, the nearest."""
    found = sweep.stretches
    if not found:
        return ["not worked out: the rule is not linear in it, or has too many groups"]
    here = next(at for at, item in enumerate(found) if sweep.cutoff.value <= item.high)
    start = max(0, min(here - _MOST_STRETCHES // 2, len(found) - _MOST_STRETCHES))
    return list(map(_stretch, found[start : start + _MOST_STRETCHES]))


def _stretch(item: Stretch) -> str:
    groups = f" ({listing(f'{count} {word}' for word, count in item.groups.items())})" if item.groups else ""
    low = f"{'from' if item.has_low else 'above'} {item.low:.4g}" if isfinite(item.low) else ""
    high = f"{'up to' if item.has_high else 'below'} {item.high:.4g}" if isfinite(item.high) else ""
    where = f"at {item.low:.4g}" if item.low == item.high else " and ".join(filter(None, (low, high)))
    return f"{item.verdict}{groups} {where or 'at any value'}"
