"""The ways in which one JSON value is a table: a list of objects, a dict of lists, or a shape of pandas'."""

from collections.abc import Iterable, Iterator
from typing import Any

from prereg.artifacts.tables.lookup.candidates import TableCandidate
from prereg.artifacts.tables.lookup.fields import Steps, field_of
from prereg.errors import FileFault, TableError
from prereg.words import listing

TOP = "."
"""This is the `rows_at` of the document itself."""
_MOST_IN_A_SETTING = 4

JsonObject = dict[str, Any]


class ObjectWithRepeats(dict[str, Any]):
    """A key may repeat in this object. It is written out with its repeats, for the reader to refuse."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self._pairs = pairs

    def items(self) -> Any:
        return self._pairs


def place_name(steps: Steps) -> str:
    """Return the `rows_at` that leads along some steps."""
    return field_of(steps) or TOP


def tables_of(value: Any, steps: Steps) -> Iterator[TableCandidate]:
    """Yield each way in which this very value is a table. `steps` lead to it from the document."""
    place = place_name(steps)
    if isinstance(value, list):
        if not value or isinstance(value[0], dict):
            yield _from_rows(place, value)
    elif isinstance(value, dict) and value:
        if is_split(value):
            yield _from_split(place, value)
        elif all(map(_is_filled_object, value.values())):
            yield from _from_objects(place, value)
        elif any(map(_is_list_of_values, value.values())):
            yield _from_lists(place, value)


def is_split(value: JsonObject) -> bool:
    """Return whether an object is {"columns": [...], "data": [[...], ...]}, as pandas and W&B write it."""
    data = value.get("data")
    if not isinstance(value.get("columns"), list) or not isinstance(data, list):
        return False
    return all(isinstance(row, list) for row in data)


def is_numeric(value: Any) -> bool:
    """Return whether a JSON value is a number or a boolean, either of which could be an outcome."""
    return isinstance(value, int | float)


def _is_filled_object(value: Any) -> bool:
    return isinstance(value, dict) and len(value) > 0


def _is_list_of_values(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 0 and not isinstance(value[0], dict)


def _from_rows(place: str, rows: list[Any]) -> TableCandidate:
    """Read [{"arm": ..., "score": ...}, ...]."""
    names: set[str] = set()
    for row in rows:
        if isinstance(row, dict):
            names.update(row)
    weight = len(rows) * _count_numbers(rows[0]) if rows else 0
    return TableCandidate(place, names, weight, lambda: rows)


def _from_split(place: str, value: JsonObject) -> TableCandidate:
    """Read pandas' orient="split". Its `index`, if it has one, becomes a column."""
    names = list(map(str, value["columns"]))
    data = value["data"]
    index = value.get("index")
    has_index = isinstance(index, list) and len(index) == len(data) and "index" not in names

    def rows() -> Iterator[JsonObject]:
        for position, row in enumerate(data):
            if len(row) != len(names):
                raise FileFault(f"row {position + 1}: {len(row)} values, where `columns` names {len(names)}.")
            pairs = list(zip(names, row, strict=True))
            if has_index:
                pairs.insert(0, ("index", value["index"][position]))
            yield ObjectWithRepeats(pairs)

    all_names = [*names, "index"] if has_index else names
    return TableCandidate(place, all_names, len(data) * len(names), rows)


def _from_lists(place: str, value: JsonObject) -> TableCandidate:
    """Read {"arm": [...], "score": [...]}. A plain value beside the lists belongs to every row."""
    lists = {key: inner for key, inner in value.items() if isinstance(inner, list)}
    shared = {key: inner for key, inner in value.items() if key not in lists}

    def rows() -> Iterator[JsonObject]:
        _refuse_repeated_keys(value)
        if len(set(map(len, lists.values()))) > 1:
            lengths = listing(f"{key} has {len(inner):,}" for key, inner in lists.items())
            raise TableError(f"its lists differ in length ({lengths}). Give each a value for every row.")
        for values in zip(*lists.values(), strict=True):
            yield shared | dict(zip(lists, values, strict=True))

    length = min(map(len, lists.values()))
    numeric_lists = sum(is_numeric(inner[0]) for inner in lists.values() if inner)
    # A summary may have a short list or two among its settings, such as "betas": [0.9, 0.999].
    is_likely_a_table = len(lists) > len(shared) or length > _MOST_IN_A_SETTING
    return TableCandidate(place, list(value), length * numeric_lists if is_likely_a_table else 0, rows)


def _from_objects(place: str, value: dict[str, JsonObject]) -> Iterator[TableCandidate]:
    """Read an object of objects both ways: as pandas' orient="index", and as its orient="columns".

    Only the way that the data points to has any weight. The keys of the rows become the column `index`.
    """
    inners = list(value.values())
    size = len(inners) * len(inners[0])
    if _are_row_numbers(value):
        yield _by_outer_key(place, value, weight=size)
        return
    if any(inner.keys() != inners[0].keys() for inner in inners):
        return
    has_numbered_inner_keys = _are_row_numbers(inners[0])
    if len(inners) == 1 and not has_numbered_inner_keys:
        return
    # Row numbers show which way the table runs. So does a mix of types, since a column has only one.
    first_key = next(iter(inners[0]))
    outer_weight = inner_weight = 0
    if has_numbered_inner_keys:
        inner_weight = size
    elif _has_mixed_types(inners[0].values()):
        outer_weight = size
    elif _has_mixed_types(inner[first_key] for inner in inners):
        inner_weight = size
    yield _by_outer_key(place, value, weight=outer_weight)
    yield _by_inner_key(place, value, weight=inner_weight)


def _by_outer_key(place: str, value: dict[str, JsonObject], *, weight: int) -> TableCandidate:
    """Read {"0": {"arm": ..., "score": ...}, ...}."""

    def rows() -> Iterator[JsonObject]:
        for label, inner in value.items():
            yield inner if "index" in inner else ObjectWithRepeats([("index", label), *inner.items()])

    names = {"index"}
    for inner in value.values():
        names.update(inner)
    return TableCandidate(place, names, weight, rows)


def _by_inner_key(place: str, value: dict[str, JsonObject], *, weight: int) -> TableCandidate:
    """Read {"arm": {"0": ...}, "score": {"0": ...}}, whose inner objects all have the same keys."""

    def rows() -> Iterator[JsonObject]:
        for column in value.values():
            _refuse_repeated_keys(column)
        first_column = next(iter(value.values()))
        for label in first_column:
            row = {"index": label}
            for name, column in value.items():
                row[name] = column[label]
            yield row

    return TableCandidate(place, {"index", *value}, weight, rows)


def _refuse_repeated_keys(value: JsonObject) -> None:
    """Refuse a repeat where the rows are built by looking keys up, which would drop all but the last."""
    seen = set()
    for key, _ in value.items():
        if key in seen:
            raise TableError(f"the key {key} appears twice in one object. Keep one.")
        seen.add(key)


def _are_row_numbers(keys: Iterable[str]) -> bool:
    return all(map(str.isdigit, keys))


def _has_mixed_types(values: Iterable[Any]) -> bool:
    """Return whether some values are text and others are not. Nulls fit either."""
    return len({isinstance(value, str) for value in values if value is not None}) > 1


def _count_numbers(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_count_numbers, value.values()))
    return int(is_numeric(value))
