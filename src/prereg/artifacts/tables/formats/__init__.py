"""The kinds of file that are tables. A file's name says which it is.

To add one, write a module in this package whose `FORMAT` is a `TableFormat`, and add its suffix to `FORMATS`.
Read `base.py` first. `xlsx.py` is an example of a format that only converts its files to another.
"""

from importlib import import_module
from pathlib import Path

from prereg.artifacts.tables.files.folders import tracker_at
from prereg.artifacts.tables.files.names import format_suffix
from prereg.artifacts.tables.formats.base import TableFormat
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
"""This names the module that reads each suffix. A module is imported only when a file needs it."""


def table_format(path: Path | str) -> str | None:
    """Return the name of the format that a file's name stands for, or None if it is no table."""
    return FORMATS.get(format_suffix(path))


def format_of(path: Path) -> TableFormat:
    """Return the reader for a file, or for a folder that is one table. Raises FileFault."""
    if tracker := tracker_at(path):
        from prereg.artifacts.tables.formats.tracker import Tracker

        return Tracker(tracker)
    name = "parquet" if path.is_dir() else table_format(path)
    if name is None:
        raise FileFault(f"is not a table. Its name must end in one of {listing(FORMATS, 20)}.")
    return format_named(name)


def format_named(name: str) -> TableFormat:
    """Return the reader for one of the names in `FORMATS`."""
    reader: TableFormat = import_module(f"{__name__}.{name}").FORMAT
    return reader
