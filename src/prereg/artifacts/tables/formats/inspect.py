"""The `.eval` logs of Inspect, with a row for each sample and epoch."""

from pathlib import Path

from prereg.artifacts.tables.files.stages import Header, Request, Tidy
from prereg.artifacts.tables.formats.jsonl import JsonLines, write_rows
from prereg.artifacts.tables.harnesses.inspect_logs import inspect_rows


class InspectLog(JsonLines):
    is_text = False
    stacked_suffix = ".jsonl"

    def tidy(self, path: Path, request: Request) -> Tidy:
        rows = write_rows(inspect_rows(path, partial=request.partial), request)
        return Tidy(rows, "inspect", is_converted=True)

    def refuse_malformed(self, path: Path, header: Header | None) -> None:
        """An archive has no lines to name."""


FORMAT = InspectLog()
