import glob
from pathlib import Path

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".zstd": "zstd"}


def compression_of(path: Path | str) -> str | None:
    return COMPRESSIONS.get(Path(path).suffix.lower())


def table_suffix(path: Path | str) -> str:
    """Return the part of a name that says how to read the file, such as `.csv` or `.csv.gz`."""
    path = Path(path)
    return path.with_suffix("").suffix + path.suffix if compression_of(path) else path.suffix


def uncompressed_name(path: Path | str) -> Path:
    return Path(path).with_suffix("") if compression_of(path) else Path(path)


def delimiter_of(path: Path) -> str:
    """Return the delimiter for a file that prereg writes. One that it reads may have any."""
    return "\t" if uncompressed_name(path).suffix.lower() == ".tsv" else ","


def find_table(folder: Path, name: str) -> str:
    """Return the one file that a name with `*` matches, or else the name: picking one is a guess."""
    if "*" not in name:
        return name
    found = glob.glob("*".join(map(glob.escape, name.split("*"))), root_dir=folder, recursive=True)
    return found[0] if len(found) == 1 else name
