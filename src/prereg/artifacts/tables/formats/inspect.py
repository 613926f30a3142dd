"""The `.eval` logs of Inspect, with a row for each sample and epoch."""

from pathlib import Path

from prereg.artifacts.tables.files.json_text import write_json_lines
from prereg.artifacts.tables.files.stages import CsvHeader, PreparedFile, ReadRequest
from prereg.artifacts.tables.formats.jsonl import JsonLines
from prereg.artifacts.tables.harnesses.inspect_logs import sample_rows


class InspectLog(JsonLines):
    """A log's samples are converted to JSON Lines."""

    is_text = False
    stacked_suffix = ".jsonl"

    def prepare(self, path: Path, request: ReadRequest) -> PreparedFile:
        rows = write_json_lines(sample_rows(path, partial=request.partial), request)
        return PreparedFile(rows, harness="inspect", is_converted=True)

    def refuse_malformed(self, path: Path, header: CsvHeader | None) -> None:
        """Do nothing, since an archive has no lines to name."""


FORMAT = InspectLog()
