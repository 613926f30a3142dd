"""A small sample of hashes from a set's rows, which tells whether most of them were in another set.

Each sample holds the smallest hashes of its kind (a bottom-k sketch; Broder, 1997). Two samples are compared
below the value up to which both are complete. Ledgers hold these, so they are part of the format, and
reading a ledger imports this module. `row_digests` makes them.
"""

from collections.abc import Iterable, Sequence
from itertools import product

from msgspec import Struct

SAMPLE_SIZE = 1024
TEXTS = "texts"
"""The hashes of the texts that only one row has. Other columns, and so the labels, have no part in them."""
ROWS = "rows"
LESS_FIRST = "less_first"
LESS_LAST = "less_last"
"""These and `ROWS` hash whole rows, or all but one column, for tables that hold only numbers and names."""
WHOLE_ROWS = (ROWS, LESS_FIRST, LESS_LAST)
"""Each may be followed by `:` and the name of a key. Only its holder can check a guess at such a row."""

_COMPARABLE = (
    (TEXTS, TEXTS),
    (ROWS, ROWS),
    (ROWS, LESS_FIRST),
    (ROWS, LESS_LAST),
    (LESS_FIRST, ROWS),
    (LESS_LAST, ROWS),
)
_DIGITS = 8
_FEWEST_MATCHES = 5
"""Fewer could be the only rows that a small set shares with a large one."""


class Sample(Struct, frozen=True):
    """The smallest of the hashes that some rows gave."""

    rows: int
    count: int
    """This is the number of distinct hashes that they gave, since a row may have several texts."""
    smallest: str
    """These are up to `SAMPLE_SIZE` of them, in order, with eight hex digits each."""

    @classmethod
    def of(cls, rows: int, count: int, hashes: Iterable[int]) -> "Sample":
        smallest = sorted(set(hashes))[:SAMPLE_SIZE]
        return cls(rows, count, "".join(f"{value:0{_DIGITS}x}" for value in smallest))

    def hashes(self) -> list[int]:
        starts = range(0, len(self.smallest), _DIGITS)
        return [int(self.smallest[start : start + _DIGITS], 16) for start in starts]

    def per_row(self) -> float:
        return max(1, self.count / max(1, self.rows))


Sketch = dict[str, Sample]
"""The samples of one table or of a whole set, by their kind."""


def is_keyed(kind: str) -> bool:
    return ":" in kind


def merged(sketches: Sequence[Sketch]) -> Sketch:
    """Return the sketch of several tables taken together."""
    whole = {}
    for kind in dict.fromkeys(kind for sketch in sketches for kind in sketch):
        parts = [sketch[kind] for sketch in sketches if kind in sketch]
        hashes = []
        for part in parts:
            hashes += part.hashes()
        whole[kind] = Sample.of(sum(part.rows for part in parts), sum(part.count for part in parts), hashes)
    return whole


def is_mostly_in(sketch: Sketch, other: Sketch) -> bool:
    """Return whether more than half of one set's rows are in another, whatever else that one holds."""
    for name, other_name in product(sketch, other):
        kind, _, key = name.partition(":")
        other_kind, _, other_key = other_name.partition(":")
        is_comparable = key == other_key and (kind, other_kind) in _COMPARABLE
        if is_comparable and _share(sketch[name], other[other_name]) > 0.5:
            return True
    return False


def _share(sample: Sample, other: Sample) -> float:
    """Estimate the share of one sample's rows that the other's table has too."""
    own, others = sample.hashes(), other.hashes()
    limit = min((hashes[-1] for hashes in (own, others) if len(hashes) >= SAMPLE_SIZE), default=16**_DIGITS)
    compared = {value for value in own if value <= limit}
    matches = len(compared.intersection(others))
    if matches < _FEWEST_MATCHES:
        return 0
    # A column of text that only this table has gives hashes which could never match.
    return matches / len(compared) * max(1, sample.per_row() / other.per_row())
