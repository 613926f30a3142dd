"""Whether rows that a plan calls independent are several answers of the same units."""

from msgspec.structs import replace

from prereg.analyses.estimate import Estimate
from prereg.analyses.estimation.selection import aliases, rows_query

_MOST_INFLATION = 1.05
"""Benchmarks often hold a few questions twice. This much repetition could narrow an interval by only 2.5%."""


def repeats_query(estimate: Estimate, table: str) -> str:
    """Return SQL for the labels of each group in which some arm has the units of `row_key` many times over.

    Each row ends with a constant, so that an estimate without groups gives one too.
    """
    as_units = replace(estimate, cluster=estimate.row_key, columns=[], row_key=[])
    by = aliases("g", estimate.by)
    arms = [*by, *aliases("c", estimate.compare)]
    counts = (
        f"SELECT {', '.join([*arms, 'count(*) AS size'])} FROM ({rows_query(as_units, table)}) WHERE placed"
        f" GROUP BY {', '.join([*arms, *aliases('u', estimate.row_key)])}"
    )
    # If a unit's rows all agreed, the variance would be this many times that of independent rows.
    return (
        f"SELECT DISTINCT {', '.join([*by, 'true'])} FROM ({counts}) GROUP BY {', '.join(arms) or '()'}"
        f" HAVING sum(size * size) > {_MOST_INFLATION} * sum(size)"
    )


def repeats_note(estimate: Estimate) -> str:
    """Return why such a group has no interval, and what to write."""
    units = [column for column in estimate.row_key if column not in estimate.fixed]
    return (
        f"several rows have the same {' and '.join(units)}, so the rows are not independent."
        f" Write cluster: [{units[-1]}], or fixed: [{units[-1]}] if the claim is about these ones only"
    )
