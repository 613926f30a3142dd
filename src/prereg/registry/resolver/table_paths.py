"""What the paths under a phase's `file`, `table` and `writes` stand for."""

import os
from collections.abc import Iterable

from prereg.artifacts.tables.files.patterns import is_pattern
from prereg.registry.format.placeholders import fill
from prereg.registry.planfile.schema import PhaseModel


def writes_whole_output(model: PhaseModel) -> bool:
    """Return whether `writes` is a folder of outputs. With columns and no `table`, it is the table."""
    return (model.writes or "").endswith("/") and bool(model.table or not model.columns)


def names_table(model: PhaseModel, key: str) -> bool:
    """Return whether a key holds the path of a table that may be many files."""
    if key == "writes":
        return not writes_whole_output(model)
    return key == "file" or (key == "table" and not model.sql)


def name_in_output(path: str, cell_keys: Iterable[str]) -> str:
    """Return what an output calls a table of the study: its path from where that varies within a cell."""
    blanks = dict.fromkeys(cell_keys, "")
    folder, name = os.path.split(os.path.normpath(path))
    while is_pattern(fill(folder, blanks)):
        folder, step = os.path.split(folder)
        name = f"{step}/{name}"
    return name
