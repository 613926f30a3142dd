"""Whether a cell that ran again gave the rows that it had given before.

Records hold only a count: how many rows of the earlier table the later one has, within float32's noise.
"""

from collections.abc import Sequence
from enum import Enum, auto

from prereg.audit.lineage import Attempt

SEEN_SHARE = 0.1
"""An unfinished attempt has shown a cell's scores once it has given this share of their final number."""


class Agreement(Enum):
    SAME = auto()
    """The earlier attempt gave just the later one's rows."""
    CONTINUED = auto()
    """The earlier attempt did not finish, and the later one has all its rows."""
    TOO_FEW = auto()
    """The earlier attempt did not finish, and gave too few rows to have shown the scores."""
    UNKNOWN = auto()
    """The earlier attempt gave a part of the rows, and no machine has had both tables to compare."""
    DIFFERENT = auto()


def agreement(earlier: Attempt, later: Attempt) -> Agreement:
    """Return how the table of a finished attempt compares with the rows of an earlier one."""
    same_rows = count_same_rows(earlier, later)
    if same_rows == earlier.rows == later.rows:
        return Agreement.SAME
    if earlier.is_real_output:
        return Agreement.DIFFERENT
    if earlier.rows < SEEN_SHARE * later.rows:
        return Agreement.TOO_FEW
    if same_rows == earlier.rows:
        return Agreement.CONTINUED
    if same_rows is None and earlier.rows < later.rows:
        return Agreement.UNKNOWN
    return Agreement.DIFFERENT


def count_same_rows(earlier: Attempt, later: Attempt) -> int | None:
    """Return how many rows the tables of two attempts share, or None if they were never compared."""
    if earlier.table and later.table and earlier.table.digest == later.table.digest:
        return earlier.rows
    if earlier.record.hash in later.same_rows:
        return later.same_rows[earlier.record.hash]
    return earlier.same_rows.get(later.record.hash)


def rows_on_show(attempts: Sequence[Attempt]) -> list[Attempt]:
    """Return the attempts that a cell's next output replaces: the last finished one, and those since."""
    shown: list[Attempt] = []
    for attempt in attempts:
        if attempt.status == "done" and attempt.rows:
            shown = [attempt]
        elif attempt.rows:
            shown.append(attempt)
    return shown


def same_output(earlier: Attempt, later: Attempt) -> bool:
    """Return whether two finished attempts gave the same rows or, if a command reads them, the same files."""
    assert earlier.result and later.result
    if earlier.result.output == later.result.output:
        return True
    name = later.body.phase
    readers = [phase for phase in later.version.plan.phases.values() if name in phase.reads]
    if later.planned.runs_code and any(reader.runs_code for reader in readers):
        return False
    return bool(earlier.table and later.table) and agreement(earlier, later) is Agreement.SAME
