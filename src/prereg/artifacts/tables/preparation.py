"""A table in a form that DuckDB reads strictly: the file itself if it can be, or else a copy."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prereg.artifacts.engine import file_literal, refuse_full_disk
from prereg.artifacts.tables.files.compression import decompress
from prereg.artifacts.tables.files.names import compression_of, uncompressed_name
from prereg.artifacts.tables.files.stages import Request, Tidy
from prereg.artifacts.tables.formats import format_of, table_format
from prereg.errors import FileFault

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_DEFAULT_OBJECT_BYTES = 1 << 24  # DuckDB's own limit for one row of JSON


@contextmanager
def tidied(path: Path, request: Request | None = None) -> Iterator[Tidy]:
    """Yield a CSV, JSON or Parquet file with the table's rows. No column need be declared."""
    import duckdb

    request = request or Request(None)
    kind = format_of(path)
    with request.copies:
        if not path.is_dir():
            refuse_lfs_pointer(path)
            path = _decompressed(path, request)
            if kind.is_text:
                path = _in_utf8(path, request)
        try:
            file = kind.tidy(path, request)
            path = file.path
            yield file
        except (duckdb.Error, json.JSONDecodeError) as error:  # DuckDB lets a trailing comma through
            refuse_full_disk(error)
            format_of(path).refuse_malformed(path, None)
            raise


def refuse_lfs_pointer(path: Path) -> None:
    with path.open("rb") as file:
        if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
            raise FileFault("is a Git LFS pointer, and not the data. Fetch the data with `git lfs pull`.")


def _decompressed(path: Path, request: Request) -> Path:
    if not compression_of(path):
        return path
    target = request.temporary(uncompressed_name(path).name)
    decompress(path, target, partial=request.partial)
    return target


def _in_utf8(path: Path, request: Request) -> Path:
    encoding = request.layout.encoding
    if not encoding:
        return path
    try:
        with path.open(encoding=encoding, newline="") as file:
            return request.copy(path.name, file)
    except UnicodeError:
        raise FileFault(f"is not {encoding} text. Correct the phase's `encoding`.") from None


def json_rows(path: Path) -> str:
    """Return a table expression with one JSON value a row, for a tidied file."""
    is_lines = table_format(path) == "jsonl"
    with path.open("rb") as file:
        start = file.readline() if is_lines else file.read(4096)
    is_array = start.lstrip().startswith(b"[")
    layout = "newline_delimited" if is_lines else "array" if is_array else "unstructured"
    return (
        f"read_json_objects({file_literal(path)}, format = '{layout}', hive_partitioning = false, "
        f"maximum_object_size = {max(_DEFAULT_OBJECT_BYTES, 2 * len(start))})"
    )
