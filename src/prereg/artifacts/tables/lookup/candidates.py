"""Which table a plan means, in a document or workbook that holds several."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple

from prereg.artifacts.tables.files.stages import Request
from prereg.artifacts.tables.lookup.fields import fold, steps_of
from prereg.errors import TableError
from prereg.words import listing


class Candidate(NamedTuple):
    place: str
    """What a plan's `rows_at` calls it."""
    names: Collection[str]
    weight: int
    """How many numbers it holds. A draft takes the candidate with the most."""
    rows: Callable[[], Iterable[Any]]


def columns_held(candidate: Candidate, request: Request) -> int:
    """Count the required columns that a candidate has, under their names or at the start of their paths."""
    names = set(map(fold, candidate.names))
    count = 0
    for name, column in request.required().items():
        spellings = (column.field, steps_of(column.field)[0]) if column.field else (name,)
        count += any(fold(spelling) in names for spelling in spellings)
    return count


def choose(candidates: Sequence[Candidate], request: Request) -> Candidate:
    """Return the one that has every required column or, for the error that will follow, the most of them."""
    if request.columns is None:
        return max(candidates, key=lambda candidate: candidate.weight)
    wanted = len(request.required())
    complete = [candidate for candidate in candidates if columns_held(candidate, request) == wanted]
    places = list(dict.fromkeys(candidate.place for candidate in complete))
    if len(places) > 1:
        likeliest = max(complete, key=lambda candidate: candidate.weight)
        raise TableError(
            f"the declared columns are in several places ({listing(sorted(places))}). Say which is the "
            f"table, as in `rows_at: {likeliest.place}` beside `columns`."
        )
    return max(candidates, key=lambda candidate: (columns_held(candidate, request), candidate.weight))


def has_rivals(chosen: Candidate, candidates: Sequence[Candidate]) -> bool:
    """Tell whether another place has a column of the same name as one of the chosen table's."""
    names = set(map(fold, chosen.names))
    others = (other for other in candidates if other.place != chosen.place)
    return any(names.intersection(map(fold, other.names)) for other in others)
