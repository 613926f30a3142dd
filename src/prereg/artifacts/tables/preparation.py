"""The first stage of reading: a file that DuckDB reads strictly, which is the user's own or else a copy."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prereg.artifacts.engine import refuse_full_disk
from prereg.artifacts.tables.files.compression import decompress
from prereg.artifacts.tables.files.folders import refuse_lfs_pointer
from prereg.artifacts.tables.files.names import compression_of, uncompressed_name
from prereg.artifacts.tables.files.stages import PreparedFile, ReadRequest
from prereg.artifacts.tables.formats import format_of
from prereg.errors import FileFault


@contextmanager
def prepared_file(path: Path, request: ReadRequest) -> Iterator[PreparedFile]:
    """Yield a CSV, JSON or Parquet file with a table's rows. Any copy is removed afterwards."""
    import duckdb

    reader = format_of(path)
    with request.copies:
        if not path.is_dir():
            refuse_lfs_pointer(path)
            path = _decompressed(path, request)
            if reader.is_text:
                path = _in_utf8(path, request)
        try:
            file = reader.prepare(path, request)
            path = file.path
            yield file
        except (duckdb.Error, json.JSONDecodeError) as error:
            # Python's error may come after DuckDB has read a row, since DuckDB allows a trailing comma.
            refuse_full_disk(error)
            format_of(path).refuse_malformed(path, None)
            raise


def _decompressed(path: Path, request: ReadRequest) -> Path:
    if not compression_of(path):
        return path
    target = request.temporary_path(uncompressed_name(path).name)
    decompress(path, target, partial=request.partial)
    return target


def _in_utf8(path: Path, request: ReadRequest) -> Path:
    encoding = request.layout.encoding
    if not encoding:
        return path
    try:
        with path.open(encoding=encoding, newline="") as file:
            return request.write_copy(path.name, file)
    except UnicodeError:
        raise FileFault(f"is not {encoding} text. Correct the phase's `encoding`.") from None
