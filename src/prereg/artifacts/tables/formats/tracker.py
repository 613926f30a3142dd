"""The runs of an experiment tracker, in one of its files or in a folder of them."""

import json
from collections.abc import Iterator
from pathlib import Path

from prereg.artifacts.tables.files.folders import parts_of, refuse_lfs_pointer
from prereg.artifacts.tables.files.json_text import mend_json, write_json_lines
from prereg.artifacts.tables.files.stages import CsvHeader, PreparedFile, ReadRequest
from prereg.artifacts.tables.formats.jsonl import JsonLines
from prereg.artifacts.tables.harnesses.trackers.runs import RUNS, STEPS
from prereg.artifacts.tables.lookup.fields import fields_by_column, fold, steps_of
from prereg.errors import FileFault


class Tracker(JsonLines):
    """A tracker's runs are converted to JSON Lines."""

    is_text = False
    has_several_tables = True
    stacked_suffix = ".jsonl"

    def __init__(self, name: str) -> None:
        self._name = name

    def prepare(self, path: Path, request: ReadRequest) -> PreparedFile:
        from prereg.artifacts.tables.harnesses.trackers.reader import write_rows

        table = request.layout.rows_at or RUNS
        if table not in (RUNS, STEPS):
            raise FileFault(f"has no table {table}. Give `rows_at` as {RUNS} or {STEPS}.")
        for part in parts_of(path) if path.is_dir() else ():
            refuse_lfs_pointer(path / part)
        rows = request.temporary_path("rows.jsonl")
        write_rows(self._name, path, table, rows, partial=request.partial)
        if request.partial:
            rows = write_json_lines(_rows_with_every_column(rows, request), request)
        return PreparedFile(mend_json(rows, request), is_converted=True)

    def refuse_malformed(self, path: Path, header: CsvHeader | None) -> None:
        """Do nothing, since these files have no lines to name."""


def _rows_with_every_column(path: Path, request: ReadRequest) -> Iterator[object]:
    """Yield the rows that got as far as the declared metrics, which a job that crashed early did not."""
    fields = fields_by_column(request.required_columns()).values()
    with path.open(encoding="utf-8") as file:
        for row in map(json.loads, file):
            names = set(map(fold, row))
            if all(fold(field) in names or fold(steps_of(field)[0]) in names for field in fields):
                yield row
