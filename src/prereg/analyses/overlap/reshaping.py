"""Looking for scores in a table that a script may have reshaped.

A table with a column for each arm is often made long, and two arms are often reduced to their difference
within each unit, or to which of them won. No column of the result is then a map of one earlier column.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations, islice

import numpy as np

from prereg.analyses.overlap.matching import Matcher, find_columns
from prereg.analyses.overlap.scores import EVERY_KEY, Arm, Columns, NewScores, OldScores

_MOST_UNLIKE_SPREADS = 10
"""Arms of one measure have like spreads. The difference of any others is much the same as the wider one."""
_FEWEST_UNITS = 5
# Subtracting two arms costs as much as their table has rows. The earlier tables share this allowance.
_ROWS_ALWAYS_SUBTRACTED = 1_000_000
_ROWS_SUBTRACTED_FOR_EACH_NEW_ROW = 4
_LEAST_COST_IN_ROWS = 5_000

Found = tuple[str, float]
"""What of an earlier table holds all the new columns, and the least share of an arm that is known."""


class ReshapingSearch:
    """Looks for some columns of new scores in each shape that an earlier table could be given."""

    def __init__(self, new: Sequence[NewScores], earlier_rows: Iterable[int]) -> None:
        """`earlier_rows` has the size of each table that is to be searched."""
        self._matchers = [Matcher(column) for column in new]
        new_rows = sum(len(arm.scores) for column in new[:1] for arm in column.arms)
        allowance = _ROWS_ALWAYS_SUBTRACTED + _ROWS_SUBTRACTED_FOR_EACH_NEW_ROW * new_rows
        self._most_pairs = allowance // sum(max(rows, _LEAST_COST_IN_ROWS) for rows in earlier_rows)
        """In each table, so many pairs of arms are subtracted."""

    def find(self, old: Mapping[str, OldScores]) -> Found | None:
        """Return the first shape of an earlier table that holds the new scores. Any column may be gold."""
        return self._find_in(old) or self._find_across_columns(old) or self._find_in_differences(old)

    def _find_in(self, columns: Mapping[str, OldScores]) -> Found | None:
        return find_columns(self._matchers, columns, may_be_gold=True)

    def _find_across_columns(self, old: Mapping[str, OldScores]) -> Found | None:
        """Look for a contrast whose arms were in different columns."""
        if len(old) < 2 or len(self._matchers) != 1 or not self._matchers[0].has_contrast:
            return None
        by_labels: dict[Columns, list[Arm]] = {}
        for column in old.values():
            for arms in column.splits:
                by_labels.setdefault(tuple(arms[0].labels), []).extend(arms)
        for arms in by_labels.values():
            if share := self._matchers[0].share_in_arms(arms):
                return "a column for each arm", round(share, 3)
        return None

    def _find_in_differences(self, old: Mapping[str, OldScores]) -> Found | None:
        for name, first, second in islice(_pairs_of_arms(old), self._most_pairs):
            for difference in _differences(first, second):
                found = self._find_in({name: _split_by_each_label(difference)})
                # A level of difficulty keeps its order when a lesser column is taken from it.
                if found and not any(self._is_map_of(arm) for arm in (first, second)):
                    return found
        return None

    def _is_map_of(self, arm: Arm) -> bool:
        return self._find_in({"": _split_by_each_label(arm)}) is not None


def _pairs_of_arms(old: Mapping[str, OldScores]) -> Iterator[tuple[str, Arm, Arm]]:
    """Yield each two columns, and then each two arms of one column, with a name for their difference."""
    for first, second in combinations(old, 2):
        yield f"{first} - {second}", old[first].whole, old[second].whole
    splits = [(name, arms) for name, column in old.items() for arms in column.splits]
    # The more parts a split has, the likelier they are to be units.
    for name, arms in sorted(splits, key=lambda split: len(split[1])):
        for first_arm, second_arm in combinations(arms, 2):
            yield f"differences in {name}", first_arm, second_arm


def _differences(first: Arm, second: Arm) -> Iterator[Arm]:
    """Yield one arm less the other, for each way in which their rows might be paired."""
    narrower, wider = sorted([first.scores.std(), second.scores.std()])
    if not 0 < wider <= _MOST_UNLIKE_SPREADS * narrower:
        return
    if len(first.scores) == len(second.scores):
        yield Arm(first.scores - second.scores, first.labels)
        if all(np.array_equal(keys, second.labels[name]) for name, keys in first.labels.items()):
            return
    for columns in first.namings:
        ours, theirs = first.units(columns, EVERY_KEY), second.units(columns, EVERY_KEY)
        _, here, there = np.intersect1d(ours.keys, theirs.keys, assume_unique=True, return_indices=True)
        if len(here) >= _FEWEST_UNITS:
            in_order = np.argsort(ours.places[here])
            here, there = here[in_order], there[in_order]
            labels = {name: keys[ours.places[here]] for name, keys in first.labels.items()}
            yield Arm(ours.means[here] - theirs.means[there], labels)


def _split_by_each_label(arm: Arm) -> OldScores:
    return OldScores(arm, [(name,) for name in arm.labels])
