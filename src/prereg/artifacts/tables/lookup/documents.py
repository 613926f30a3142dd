"""Finding the rows in a JSON document, at any depth of nested objects. The document may also be one row."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from prereg.artifacts.tables.files.stages import ReadRequest
from prereg.artifacts.tables.lookup.candidates import (
    TableCandidate,
    choose_table,
    has_required_columns,
    heaviest,
    names_elsewhere,
)
from prereg.artifacts.tables.lookup.document_shapes import (
    TOP,
    JsonObject,
    ObjectWithRepeats,
    is_numeric,
    is_split,
    place_name,
    tables_of,
)
from prereg.artifacts.tables.lookup.fields import Steps, steps_of
from prereg.errors import FileFault, TableError
from prereg.words import suggestion

_MOST_DEPTH = 8


class DocumentTable(NamedTuple):
    """This is the table that a plan means, with the names of the columns at each other place."""

    table: TableCandidate
    names_elsewhere: dict[str, set[str]]


def parse_document(text: str) -> tuple[Any, int]:
    """Return the first JSON value in a text, and where it ends. Keys that repeat are all kept."""
    try:
        return json.JSONDecoder(object_pairs_hook=_as_object).raw_decode(text)
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise FileFault("holds a number with thousands of digits. Write it in quotes.") from None
    except RecursionError:
        raise FileFault("is nested too deeply to read. Save its rows as JSON Lines.") from None


def _as_object(pairs: list[tuple[str, Any]]) -> JsonObject:
    plain = dict(pairs)
    return plain if len(plain) == len(pairs) else ObjectWithRepeats(pairs)


def find_rows(document: Any, request: ReadRequest) -> DocumentTable:
    """Return the table that a request means. Raises TableError if there is none, or it is in doubt."""
    rows_at = request.layout.rows_at
    steps = steps_of(rows_at) if rows_at and rows_at != TOP else []
    if rows_at:
        value = _value_at(document, steps, rows_at)
        tables = list(tables_of(value, steps))
    else:
        value = document
        tables = list(_tables_within(document, steps))
    if not isinstance(value, dict):
        if not tables:
            raise TableError(f"`rows_at` is {rows_at}, which holds no rows. Name a list of objects.")
        return DocumentTable(tables[0], names_elsewhere={})

    single_row = _as_single_row(value, steps, request)
    if request.is_draft:
        chosen = _choose_for_draft(value, single_row, tables)
    elif has_required_columns(single_row, request):
        chosen = single_row
    elif tables:
        chosen = choose_table([*tables, single_row], request)
    else:
        chosen = single_row._replace(names=list(value))
    return DocumentTable(chosen, names_elsewhere(chosen, [single_row, *tables]))


def _as_single_row(value: JsonObject, steps: Steps, request: ReadRequest) -> TableCandidate:
    """Take an object as one row. Its columns are its plain values, and those that a `field` leads into."""
    starts_of_paths = set()
    for column in request.required_columns().values():
        first, *below = steps_of(column.field or "")
        if below:
            starts_of_paths.add(first)
    names = []
    for key, inner in value.items():
        if key in starts_of_paths or not isinstance(inner, dict | list):
            names.append(key)
    return TableCandidate(place_name(steps), names, weight=0, rows=lambda: [value])


def _choose_for_draft(
    document: JsonObject, single_row: TableCandidate, tables: list[TableCandidate]
) -> TableCandidate:
    """Choose the likeliest table, with no declared columns to go by."""
    has_only_plain_values = len(single_row.names) == len(document)
    if len(document) > 1 and has_only_plain_values and all(map(str.isdigit, single_row.names)):
        raise FileFault('holds values with no name. From pandas, use to_frame().to_json(orient="records").')
    at_top = [table for table in tables if table.place == TOP]
    if len(at_top) > 1:  # It is an object of objects, whose rows could be the outer or the inner keys.
        if not heaviest(at_top).weight:
            raise FileFault(
                "is an object of objects, and nothing shows which keys are its rows. Save a list of rows, as "
                'pandas does with reset_index().to_json(orient="records").'
            )
        return heaviest(at_top)
    if not tables:
        return single_row
    best = heaviest(tables)
    if not best.weight and any(map(is_numeric, document.values())):
        return single_row
    return best


def _value_at(document: Any, steps: Steps, rows_at: str) -> Any:
    """Return the value that a plan's `rows_at` leads to. A step into a list is a position."""
    value = document
    for step in steps:
        _refuse_repeated_containers(value)
        if isinstance(value, dict) and step in value:
            value = value[step]
        elif isinstance(value, list) and step.isdecimal() and int(step) < len(value):
            value = value[int(step)]
        else:
            places = [table.place for table in _tables_within(document, [])]
            raise TableError(
                f"there is nothing at {rows_at}, the plan's `rows_at`. {suggestion(rows_at, places)}"
            )
    _refuse_repeated_containers(value)
    return value


def _refuse_repeated_containers(value: Any) -> None:
    """Refuse a key that repeats after holding a list or an object, since either could be the rows."""
    if not isinstance(value, ObjectWithRepeats):
        return
    for key, inner in value.items():
        if isinstance(inner, dict | list) and inner is not value[key]:
            raise TableError(f"the key {key} appears twice in one object. Keep one.")


def _tables_within(value: Any, steps: Steps) -> Iterator[TableCandidate]:
    """Yield every table in a value, the value itself included."""
    if steps and value == []:
        return  # An empty list shows no columns, so only a plan can say that it is the table.
    _refuse_repeated_containers(value)
    yield from tables_of(value, steps)
    if not isinstance(value, dict) or len(steps) >= _MOST_DEPTH or is_split(value):
        return
    for key, inner in value.items():
        is_pandas_schema = key == "schema" and "data" in value  # orient="table" writes this.
        if isinstance(inner, dict | list) and not is_pandas_schema:
            yield from _tables_within(inner, [*steps, key])
