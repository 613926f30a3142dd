"""Finding the rows in a JSON document.

They may be a list of objects, a dict of lists, or any of the shapes that pandas' `to_json` writes, at any
depth of nested objects. The document itself may also be a single row.
"""

import json
from collections.abc import Iterator
from typing import Any

from prereg.artifacts.tables.files.stages import Request
from prereg.artifacts.tables.lookup.candidates import Candidate, choose, columns_held, has_rivals
from prereg.artifacts.tables.lookup.fields import field_of, steps_of
from prereg.errors import FileFault, TableError
from prereg.words import listing, suggestion

TOP = "."
"""The `rows_at` of the document itself."""
_MOST_DEPTH = 8
_MOST_IN_A_SETTING = 4

Object = dict[str, Any]


class _WithRepeats(dict[str, Any]):
    """An object in which a key repeats. It is written out as it was read, for the reader to refuse."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self._pairs = pairs

    def items(self) -> Any:
        return self._pairs


def parse_document(text: str) -> tuple[Any, int]:
    """Return the first JSON value in a text, and where it ends."""

    def as_object(pairs: list[tuple[str, Any]]) -> Object:
        found = dict(pairs)
        return found if len(found) == len(pairs) else _WithRepeats(pairs)

    try:
        return json.JSONDecoder(object_pairs_hook=as_object).raw_decode(text)
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise FileFault("holds a number with thousands of digits. Write it in quotes.") from None
    except RecursionError:
        raise FileFault("is nested too deeply to read. Save its rows as JSON Lines.") from None


def find_rows(document: Any, request: Request) -> tuple[Candidate, bool]:
    """Return the table that is meant, and whether another has some of its columns. Raises TableError."""
    if rows_at := request.layout.rows_at:
        value, steps = _follow(document, rows_at)
        tables = list(_tables_of(value, steps))
    else:
        value, steps = document, []
        tables = list(_tables_within(document, []))
    if not isinstance(value, dict):
        if not tables:
            raise TableError(f"`rows_at` is {rows_at}, which holds no rows. Name a list of objects.")
        return tables[0], False

    # As a row, an object has only its plain values, and the nested ones that a `field` leads into.
    fields = [steps_of(column.field or "") for column in request.required().values()]
    paths = {field[0] for field in fields if len(field) > 1}
    plain = [key for key, item in value.items() if key in paths or not isinstance(item, dict | list)]
    row = Candidate(field_of(steps) or TOP, plain, 0, lambda: [value])
    if request.columns is None:
        chosen = _likeliest(value, row, tables)
    elif columns_held(row, request) == len(request.required()):
        chosen = row
    else:
        chosen = choose([*tables, row._replace(names=list(value)) if not tables else row], request)
    return chosen, has_rivals(chosen, [row, *tables])


def _likeliest(document: Object, row: Candidate, tables: list[Candidate]) -> Candidate:
    """Choose for a draft, which has no declared columns to go by."""
    if len(document) > 1 and all(key.isdigit() for key in row.names) and len(row.names) == len(document):
        raise FileFault('holds values with no name. From pandas, use to_frame().to_json(orient="records").')
    own = [table for table in tables if table.place == TOP]
    if len(own) > 1:  # an object of objects, whose rows could be the outer or the inner keys
        if not any(table.weight for table in own):
            raise FileFault(
                "is an object of objects, and nothing shows which keys are its rows. Save a list of rows, as "
                'pandas does with reset_index().to_json(orient="records").'
            )
        return max(own, key=lambda table: table.weight)
    best = max(tables, key=lambda table: table.weight, default=row)
    return best if best.weight or not any(map(_is_numeric, document.values())) else row


def _follow(document: Any, rows_at: str) -> tuple[Any, list[str]]:
    value, steps = document, [] if rows_at == TOP else steps_of(rows_at)
    for step in steps:
        _refuse_repeats(value)
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            places = [table.place for table in _tables_within(document, [])]
            raise TableError(
                f"there is nothing at {rows_at}, the plan's `rows_at`. {suggestion(rows_at, places)}"
            )
    _refuse_repeats(value)
    return value, steps


def _refuse_repeats(value: Any) -> None:
    """Of two lists or objects under one key, either could be the rows."""
    if isinstance(value, _WithRepeats):
        for key, inner in value.items():
            if isinstance(inner, dict | list) and inner is not value[key]:
                raise TableError(f"the key {key} appears twice in one object. Keep one.")


def _tables_within(value: Any, steps: list[str]) -> Iterator[Candidate]:
    if steps and isinstance(value, list) and not value:
        return  # it shows no columns, so only a plan can say that it is the table
    _refuse_repeats(value)
    yield from _tables_of(value, steps)
    if isinstance(value, dict) and len(steps) < _MOST_DEPTH and not _is_split(value):
        for key, inner in value.items():
            is_schema = key == "schema" and "data" in value  # of pandas' orient="table"
            if isinstance(inner, dict | list) and not is_schema:
                yield from _tables_within(inner, [*steps, key])


def _tables_of(value: Any, steps: list[str]) -> Iterator[Candidate]:
    """Yield each way in which this very value is a table."""
    place = field_of(steps) or TOP
    if isinstance(value, list):
        if not value or isinstance(value[0], dict):
            yield _from_rows(place, value)
    elif not isinstance(value, dict) or not value:
        return
    elif _is_split(value):
        yield _from_split(place, value)
    elif all(isinstance(inner, dict) and inner for inner in value.values()):
        yield from _from_objects(place, value)
    elif any(
        isinstance(inner, list) and inner and not isinstance(inner[0], dict) for inner in value.values()
    ):
        yield _from_lists(place, value)


def _from_rows(place: str, rows: list[Any]) -> Candidate:
    names: set[str] = set()
    for row in rows:
        if isinstance(row, dict):
            names.update(row)
    return Candidate(place, names, len(rows) * _numbers_in(rows[0]) if rows else 0, lambda: rows)


def _is_split(value: Object) -> bool:
    names, data = value.get("columns"), value.get("data")
    return isinstance(names, list) and isinstance(data, list) and all(isinstance(row, list) for row in data)


def _from_split(place: str, value: Object) -> Candidate:
    """Read {"columns": [...], "data": [[...], ...]}, as pandas' orient="split" and W&B write it."""
    names, data, index = list(map(str, value["columns"])), value["data"], value.get("index")
    has_index = isinstance(index, list) and len(index) == len(data) and "index" not in names

    def rows() -> Iterator[Object]:
        for at, row in enumerate(data):
            if len(row) != len(names):
                raise FileFault(f"row {at + 1}: {len(row)} values, where `columns` names {len(names)}.")
            label = [("index", value["index"][at])] if has_index else []
            yield _WithRepeats([*label, *zip(names, row, strict=True)])

    return Candidate(place, names + ["index"] * has_index, len(data) * len(names), rows)


def _from_lists(place: str, value: Object) -> Candidate:
    """Read {"arm": [...], "score": [...]}. A plain value beside the lists belongs to every row."""
    lists = {key: inner for key, inner in value.items() if isinstance(inner, list)}
    shared = {key: inner for key, inner in value.items() if key not in lists}

    def rows() -> Iterator[Object]:
        if len(set(map(len, lists.values()))) > 1:
            lengths = listing(f"{key} has {len(inner):,}" for key, inner in lists.items())
            raise TableError(f"its lists differ in length ({lengths}). Give each a value for every row.")
        for values in zip(*lists.values(), strict=True):
            yield {**shared, **dict(zip(lists, values, strict=True))}

    # A summary may have a list or two among its settings, such as "betas": [0.9, 0.999].
    length = min(map(len, lists.values()))
    is_likely = len(lists) > len(shared) or length > _MOST_IN_A_SETTING
    numbers = sum(_is_numeric(inner[0]) for inner in lists.values() if inner)
    return Candidate(place, list(value), length * numbers * is_likely, rows)


def _from_objects(place: str, value: dict[str, Object]) -> Iterator[Candidate]:
    """Read an object of objects both ways: as pandas' orient="index", and as its orient="columns"."""
    inners = list(value.values())
    keys = inners[0].keys()
    has_numbered_rows = all(key.isdigit() for key in value)
    if not has_numbered_rows and (any(inner.keys() != keys for inner in inners)):
        return
    has_numbered_cells = all(key.isdigit() for key in keys)
    if len(inners) == 1 and not (has_numbered_rows or has_numbered_cells):
        return

    def by_outer_key() -> Iterator[Object]:
        for label, inner in value.items():
            yield inner if "index" in inner else _WithRepeats([("index", label), *inner.items()])

    def by_inner_key() -> Iterator[Object]:
        for label in keys:
            yield {"index": label, **{name: inner[label] for name, inner in value.items()}}

    # Row numbers show which way the table runs, and so does a mix of types, since a column has one type.
    across = [inner.get(next(iter(keys))) for inner in inners]
    is_by_outer = has_numbered_rows or (not has_numbered_cells and _has_mixed_types(inners[0].values()))
    is_by_inner = not is_by_outer and (has_numbered_cells or _has_mixed_types(across))
    size = len(inners) * len(keys)
    names = {name for inner in inners for name in inner}
    yield Candidate(place, {"index", *names}, size * is_by_outer, by_outer_key)
    if not has_numbered_rows:
        yield Candidate(place, {"index", *value}, size * is_by_inner, by_inner_key)


def _has_mixed_types(values: Any) -> bool:
    return len({isinstance(value, str) for value in values if value is not None}) > 1


def _is_numeric(value: Any) -> bool:
    return isinstance(value, int | float)


def _numbers_in(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_numbers_in, value.values()))
    return int(_is_numeric(value))
