"""What a Python function returned, as a table in JSON Lines.

Series, frames and arrays are known by their attributes, so that none of their libraries is imported.
"""

import inspect
from collections import Counter
from collections.abc import Iterable, Mapping, Sized
from pathlib import Path
from typing import Any

import msgspec

from prereg.artifacts.engine import connect, literal
from prereg.errors import PhaseError


def write_return_value(value: Any, target: Path) -> None:
    """Write a series, a frame, a dict or rows to `target`. None writes nothing. Raises PhaseError."""
    if value is None:
        return
    if hasattr(value, "to_frame"):
        _write_frame(value.to_frame(), target)
    elif hasattr(value, "__arrow_c_stream__") or hasattr(value, "columns"):
        _write_frame(value, target)
    elif isinstance(value, Mapping):
        _write_rows(_rows_of(value), target)
    elif isinstance(value, Iterable) and not isinstance(value, str | bytes):
        _write_rows(value, target)
    else:
        raise PhaseError(
            f"The function returned a {type(value).__name__}. Return rows, such as "
            '[{"item": 1, "score": 0.5}], or a data frame.'
        )


def _rows_of(mapping: Mapping[Any, Any]) -> list[Mapping[Any, Any]]:
    """Return the rows of a dict. A dict of lists holds columns, and any other is one row."""
    columns = [value.tolist() if hasattr(value, "tolist") else value for value in mapping.values()]
    if not columns or not all(map(_is_column, columns)):
        return [mapping]
    if len(set(map(len, columns))) > 1:
        raise PhaseError("The function returned columns of different lengths.")
    return [dict(zip(mapping, row, strict=True)) for row in zip(*columns, strict=True)]


def _is_column(value: object) -> bool:
    return isinstance(value, Sized) and not isinstance(value, str | Mapping)


def _write_frame(frame: Any, target: Path) -> None:
    if hasattr(frame, "reset_index"):  # Only pandas has an index.
        frame = _with_mixed_columns_as_text(_with_plain_columns(frame))
    _refuse_repeated_names(frame)
    with connect() as connection:
        connection.register("frame", frame)
        connection.execute(f"COPY frame TO {literal(str(target))} (FORMAT json)")


def _refuse_repeated_names(frame: Any) -> None:
    """Refuse names that differ at most in case, since DuckDB would rename one of them."""
    names = frame.column_names if hasattr(frame, "column_names") else getattr(frame, "columns", ())
    counts = Counter(str(name).lower() for name in names)
    for name, count in counts.items():
        if count > 1:
            raise PhaseError(f"The function returned two columns called {name}. Rename one.")


def _with_plain_columns(frame: Any) -> Any:
    """Undo what pandas' groupby does: it keeps labels in the index, and names columns in several parts."""
    if frame.columns.nlevels > 1:
        frame = frame.set_axis([_joined_name(parts) for parts in frame.columns], axis=1)
    named_levels = [name for name in frame.index.names if name is not None]
    new_columns = [name for name in named_levels if name not in frame.columns]
    return frame.reset_index(new_columns) if new_columns else frame


def _joined_name(parts: Iterable[object]) -> str:
    return "_".join(str(part) for part in parts if str(part))


def _with_mixed_columns_as_text(frame: Any) -> Any:
    """Make text of columns with several types. DuckDB would cast them all to the type of a sample."""
    if not frame.columns.is_unique:
        return frame  # It is about to be refused.
    new_types = {}
    for name, kind in frame.dtypes.items():
        if kind == "object" and frame[name].dropna().map(type).nunique() > 1:
            new_types[name] = "string"
    return frame.astype(new_types)


def _write_rows(rows: Iterable[object], target: Path) -> None:
    encoder = msgspec.json.Encoder(enc_hook=_as_json_value, decimal_format="number")
    # A generator's rows are written at once, so that the ledger learns of those made before a crash.
    buffering = 0 if inspect.isgenerator(rows) else -1
    with target.open("wb", buffering=buffering) as file:
        for row in rows:
            line = encoder.encode(row._asdict() if hasattr(row, "_asdict") else row)
            if not line.startswith(b"{"):
                raise PhaseError(
                    f"Each row must be a dict or a dataclass, and one is a {type(row).__name__}."
                )
            file.write(line + b"\n")


def _as_json_value(value: Any) -> object:
    """Convert a value that msgspec cannot encode."""
    if type(value).__name__ in ("NAType", "NaTType"):  # These are pandas' missing values.
        return None
    if hasattr(value, "tolist"):  # numpy and torch have this, for single numbers too.
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else str(value)
