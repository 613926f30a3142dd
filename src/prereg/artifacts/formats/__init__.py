"""The kinds of file that are tables. A file's name says which it is.

To add one, write a module in this package whose `FORMAT` is a `TableFormat`, and add its suffix to `FORMATS`.
Read `base.py` first. `xlsx.py` is an example of a format that only converts its files to another.
"""

import glob
from importlib import import_module
from pathlib import Path

from prereg.artifacts.formats.base import TableFormat
from prereg.errors import FileFault
from prereg.words import listing

FORMATS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".xlsx": "xlsx",
    ".eval": "inspect",
}
"""The module that reads each suffix."""

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}


def compression_of(path: Path | str) -> str | None:
    return COMPRESSIONS.get(Path(path).suffix.lower())


def table_suffix(path: Path | str) -> str:
    """Return the part of a name that says how to read the file, such as `.csv` or `.csv.gz`."""
    path = Path(path)
    return path.with_suffix("").suffix + path.suffix if compression_of(path) else path.suffix


def uncompressed_name(path: Path | str) -> Path:
    return Path(path).with_suffix("") if compression_of(path) else Path(path)


def table_format(path: Path | str) -> str | None:
    """Return the name of the format that a file's name stands for, if there is one."""
    return FORMATS.get(uncompressed_name(path).suffix.lower())


def format_of(path: Path) -> TableFormat:
    """Return the reader for a file, or for a folder of Parquet files. Raises TableError."""
    name = "parquet" if path.is_dir() else table_format(path)
    if name is None:
        raise FileFault(f"is not a table. Its name must end in one of {listing(FORMATS, 20)}.")
    return format_named(name)


def format_named(name: str) -> TableFormat:
    found: TableFormat = import_module(f"{__name__}.{name}").FORMAT
    return found


def delimiter_of(path: Path) -> str:
    """Return the delimiter for a file that prereg writes. One that it reads may have any."""
    return "\t" if uncompressed_name(path).suffix.lower() == ".tsv" else ","


def find_table(folder: Path, name: str) -> str:
    """Return the one file that a name with `*` matches, or else the name: picking one is a guess."""
    if "*" not in name:
        return name
    found = glob.glob("*".join(map(glob.escape, name.split("*"))), root_dir=folder, recursive=True)
    return found[0] if len(found) == 1 else name
