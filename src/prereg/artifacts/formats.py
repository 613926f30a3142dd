"""The kinds of file that are tables. A file's name says which it is."""

import glob
from pathlib import Path

FORMATS = {
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".eval": "inspect",
}


def table_format(path: Path | str) -> str | None:
    return FORMATS.get(Path(path).suffix.lower())


def delimiter_of(path: Path) -> str:
    """For a file that prereg writes. One that it reads may have any."""
    return "\t" if path.suffix.lower() == ".tsv" else ","


def find_table(folder: Path, name: str) -> str:
    """The one file that a name with `*` matches, or else the name: picking one of several is a guess."""
    if "*" not in name:
        return name
    found = glob.glob("*".join(map(glob.escape, name.split("*"))), root_dir=folder, recursive=True)
    return found[0] if len(found) == 1 else name
