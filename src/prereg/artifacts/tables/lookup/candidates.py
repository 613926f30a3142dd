"""Which table a plan means, in a document or workbook that holds several."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from prereg.artifacts.tables.files.stages import ReadRequest
from prereg.artifacts.tables.lookup.fields import fold, steps_of
from prereg.errors import TableError
from prereg.words import listing


class TableCandidate(NamedTuple):
    """A candidate is one part of a file that can be read as a table."""

    place: str
    """This is what a plan's `rows_at` calls it."""
    names: Collection[str]
    weight: int
    """This is about how many numbers it holds. A draft takes the candidate with the most."""
    rows: Callable[[], Iterable[Any]]


def heaviest(candidates: Iterable[TableCandidate]) -> TableCandidate:
    """Return the first of the candidates that hold the most numbers."""
    return max(candidates, key=lambda candidate: candidate.weight)


def choose_table(candidates: Sequence[TableCandidate], request: ReadRequest) -> TableCandidate:
    """Return the candidate that has every required column. Raises TableError if several places do.

    If none does, the one with the most of them is returned, so that the reader can name what it lacks.
    """
    if request.is_draft:
        return heaviest(candidates)
    complete = [candidate for candidate in candidates if has_required_columns(candidate, request)]
    places = {candidate.place for candidate in complete}
    if len(places) > 1:
        raise TableError(
            f"the declared columns are in several places ({listing(sorted(places))}). Say which is the "
            f"table, as in `rows_at: {heaviest(complete).place}` beside `columns`."
        )
    return max(candidates, key=lambda candidate: (_count_required(candidate, request), candidate.weight))


def has_required_columns(candidate: TableCandidate, request: ReadRequest) -> bool:
    """Return whether a candidate has all the columns that the file must have."""
    return _count_required(candidate, request) == len(request.required_columns())


def names_elsewhere(chosen: TableCandidate, candidates: Sequence[TableCandidate]) -> dict[str, set[str]]:
    """Return the folded names of the columns at each place other than the chosen table's."""
    names_by_place: dict[str, set[str]] = {}
    for other in candidates:
        if other.place != chosen.place:
            names_by_place.setdefault(other.place, set()).update(map(fold, other.names))
    return names_by_place


def _count_required(candidate: TableCandidate, request: ReadRequest) -> int:
    """Count the required columns that a candidate has, under their names or at the start of their paths."""
    names = set(map(fold, candidate.names))
    count = 0
    for name, column in request.required_columns().items():
        spellings = [column.field, steps_of(column.field)[0]] if column.field else [name]
        if not names.isdisjoint(map(fold, spellings)):
            count += 1
    return count
