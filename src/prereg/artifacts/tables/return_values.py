"""What a Python function returned, as a table in JSON Lines."""

import inspect
from collections import Counter
from collections.abc import Iterable, Mapping, Sized
from pathlib import Path
from typing import Any

import msgspec

from prereg.artifacts.engine import connect, literal
from prereg.errors import PhaseError


def write_return_value(returned: Any, target: Path) -> None:
    if hasattr(returned, "to_frame"):  # a series
        _write_frame(returned.to_frame(), target)
    elif hasattr(returned, "__arrow_c_stream__") or hasattr(returned, "columns"):
        _write_frame(returned, target)
    elif isinstance(returned, Mapping):
        _write_rows(_rows_of(returned), target)
    elif isinstance(returned, Iterable) and not isinstance(returned, str | bytes):
        _write_rows(returned, target)
    elif returned is not None:
        raise PhaseError(
            f"The function returned a {type(returned).__name__}. Return rows, such as "
            '[{"item": 1, "score": 0.5}], or a data frame.'
        )


def _rows_of(mapping: Mapping[Any, Any]) -> list[Mapping[Any, Any]]:
    """A dict of lists holds columns. Any other is one row."""
    columns = [value.tolist() if hasattr(value, "tolist") else value for value in mapping.values()]
    if not columns or any(
        not isinstance(column, Sized) or isinstance(column, str | Mapping) for column in columns
    ):
        return [mapping]
    if len(set(map(len, columns))) > 1:
        raise PhaseError("The function returned columns of different lengths.")
    return [dict(zip(mapping, row, strict=True)) for row in zip(*columns, strict=True)]


def _write_frame(frame: Any, target: Path) -> None:
    if hasattr(frame, "reset_index"):
        frame = _flat(frame)
    names = Counter(
        str(name).lower() for name in getattr(frame, "column_names", getattr(frame, "columns", ()))
    )
    if twice := [name for name, count in names.items() if count > 1]:
        raise PhaseError(f"The function returned two columns called {twice[0]}. Rename one.")
    with connect() as connection:
        connection.register("frame", frame)
        connection.execute(f"COPY frame TO {literal(str(target))} (FORMAT json)")


def _flat(frame: Any) -> Any:
    """pandas keeps a groupby's labels in the index, and gives `agg`'s columns names in two parts."""
    if frame.columns.nlevels > 1:
        frame = frame.set_axis(["_".join(filter(None, map(str, name))) for name in frame.columns], axis=1)
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(named) if named else frame
    # DuckDB would take the type of mixed values from a sample, and cast the rest to it.
    mixed = (
        [name for name, kind in frame.dtypes.items() if kind == "object"] if frame.columns.is_unique else []
    )
    return frame.astype(
        dict.fromkeys((name for name in mixed if frame[name].dropna().map(type).nunique() > 1), "string")
    )


def _write_rows(rows: Iterable[object], target: Path) -> None:
    """One at a time, so that the ledger learns of rows that were made before a crash."""
    encoder = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number")
    with target.open("wb", buffering=0 if inspect.isgenerator(rows) else -1) as file:
        for row in rows:
            line = encoder.encode(row._asdict() if hasattr(row, "_asdict") else row)
            if not line.startswith(b"{"):
                raise PhaseError(
                    f"Each row must be a dict or a dataclass, and one is a {type(row).__name__}."
                )
            file.write(line + b"\n")


def _plain(value: Any) -> object:
    """numpy and torch have `tolist`, for single numbers too."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "tolist"):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else str(value)
