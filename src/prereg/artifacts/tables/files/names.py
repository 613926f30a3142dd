"""What the name of a table's file says about it."""

from pathlib import Path

from prereg.artifacts.tables.files.patterns import find_matches, named_parts

_COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}


def compression_of(path: Path | str) -> str | None:
    """Return `gzip` or `zstd`, or None if the name is not that of a compressed file."""
    return _COMPRESSIONS.get(Path(path).suffix.lower())


def uncompressed_name(path: Path | str) -> Path:
    """Return a path without the suffix of its compression, if it has one."""
    return Path(path).with_suffix("") if compression_of(path) else Path(path)


def format_suffix(path: Path | str) -> str:
    """Return the suffix that names a file's format, in lower case: `.csv` for `Scores.CSV.gz`."""
    return uncompressed_name(path).suffix.lower()


def tracker_of(path: Path | str) -> str | None:
    """Return the experiment tracker that gives a file such a name, or None."""
    if ".tfevents." in Path(path).name:  # A time and a host's name come after it.
        return "tensorboard"
    return {".db": "mlflow", ".wandb": "wandb"}.get(Path(path).suffix.lower())


def table_suffix(path: Path | str) -> str:
    """Return all of a name that says how to read the file, such as `.csv` or `.csv.gz`."""
    suffix = Path(path).suffix
    return uncompressed_name(path).suffix + suffix if compression_of(path) else suffix


def delimiter_of(path: Path) -> str:
    """Return the delimiter for a file that prereg writes. One that it reads may have any."""
    return "\t" if format_suffix(path) == ".tsv" else ","


def find_table(folder: Path, name: str) -> str:
    """Return the one file that a name with `*` matches, or else the name: picking one would be a guess."""
    if "*" not in name or named_parts(name):
        return name
    matches = find_matches(folder, name)
    return matches[0].path if len(matches) == 1 else name
