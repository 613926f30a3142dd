"""Which of two records came first. This module uses no disk, clock or git.

One record precedes another if it can be reached from the other through parents. Whoever wrote the second
then had the first in their ledger. Times play no part, since anyone can set a clock.

    a <- b <- d     Here a precedes b, c and d, and both b and c precede d. Neither of b and c precedes
    a <- c <- d     the other, because they were written on different branches.
"""

from msgspec import Struct

from prereg.ledger.record import Record


class _RecordPlace(Struct, gc=False):
    """Where one record lies among the strands."""

    strand: int
    position: int
    """How many records were added before it."""
    reach: dict[int, int]
    """For each other strand, the position of the last record there that precedes this one."""


class CausalOrder:
    """The order in which a ledger's records could have known of each other.

    It answers in constant time, by cutting the graph of records into strands. A strand is a straight line in
    which each record is the only parent of the next, so a ledger that never branched is one strand.
    """

    def __init__(self) -> None:
        self._places: dict[str, _RecordPlace] = {}
        self._strand_ends: list[str] = []
        """The hash of each strand's last record."""

    def __copy__(self) -> "CausalOrder":
        """Return an order to which records can be added without changing this one."""
        other = CausalOrder()
        other._places = dict(self._places)
        other._strand_ends = list(self._strand_ends)
        return other

    def add(self, record: Record) -> None:
        """Add a record, whose parents must have been added already."""
        if len(record.parents) == 1:
            parent = self._places[record.parents[0]]
            if self._strand_ends[parent.strand] == record.parents[0]:
                self._places[record.hash] = _RecordPlace(parent.strand, len(self._places), parent.reach)
                self._strand_ends[parent.strand] = record.hash
                return
        self._start_strand(record)

    def _start_strand(self, record: Record) -> None:
        """Add the first record of the ledger, of a branch or after a merge."""
        reach: dict[int, int] = {}
        for digest in record.parents:
            parent = self._places[digest]
            for strand, position in [*parent.reach.items(), (parent.strand, parent.position)]:
                reach[strand] = max(position, reach.get(strand, -1))
        self._places[record.hash] = _RecordPlace(len(self._strand_ends), len(self._places), reach)
        self._strand_ends.append(record.hash)

    def precedes(self, first: str, second: str) -> bool:
        """Return whether the record with the hash `first` is an ancestor of the one with `second`."""
        earlier = self._places[first]
        later = self._places[second]
        if earlier.strand == later.strand:
            return earlier.position < later.position
        return earlier.position <= later.reach.get(earlier.strand, -1)

    @property
    def has_branched(self) -> bool:
        """Whether the records form anything but one straight line."""
        return len(self._strand_ends) > 1

    def position(self, digest: str) -> int:
        """Return how many records were added before the one with this hash."""
        return self._places[digest].position
