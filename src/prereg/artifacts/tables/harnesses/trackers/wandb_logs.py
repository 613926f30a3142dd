"""The `.wandb` logs that Weights & Biases keeps of each run, online or offline.

Its library defines the records, but has no reader for the file around them. That is LevelDB's log format,
with a header of its own and zlib's CRC-32.
"""

import json
import struct
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from prereg.artifacts.tables.files.folders import parts_of
from prereg.artifacts.tables.harnesses.trackers.runs import FAILED, FINISHED, UNFINISHED, TrackedRun
from prereg.errors import FileFault

_FILE_HEADER = b":W&B\xe1\xbe\x00"
_CHUNK_HEADER = struct.Struct("<IHB")
"""This is a chunk's checksum, its length and its kind."""
_BLOCK_BYTES = 32768
_KINDS_THAT_END_A_RECORD = (1, 4)


def read_runs(path: Path) -> list[TrackedRun]:
    """Return the run of one log, or those of a folder at any depth. A resumed run's logs are one run."""
    files = [path / part for part in parts_of(path)] if path.is_dir() else [path]
    starts = [(_start_of(file), file) for file in files]
    logs_by_run: dict[tuple[str, str], list[Path]] = {}
    for start, file in sorted(starts, key=lambda item: item[0].start_time.ToNanoseconds()):
        logs_by_run.setdefault((start.project, start.run_id), []).append(file)
    return [_tracked(logs) for logs in logs_by_run.values()]


def _start_of(file: Path) -> Any:
    for record in _records(file):
        if record.HasField("run"):
            return record.run
    raise FileFault(f"has no run in {file.name}, which ends before its first records.")


def _tracked(logs: list[Path]) -> TrackedRun:
    """Return a run. Its final values are its summary, in which older versions leave out what they logged."""
    run = TrackedRun({"params": {}}, UNFINISHED, {}, {})
    last_logged: dict[str, Any] = {}
    summary: dict[str, Any] = {}
    for log in logs:
        run.status = UNFINISHED
        for record in _records(log):
            match record.WhichOneof("record_type"):
                case "run":
                    _take_start(record.run, run.facts)
                case "config":
                    _apply(record.config, run.facts["params"])
                case "summary":
                    _apply(record.summary, summary, last_logged)
                case "history":
                    _update(record.history.item, last_logged)
                    _update(record.history.item, run.steps.setdefault(record.history.step.num, {}))
                case "exit":
                    run.status = FAILED if record.exit.exit_code else FINISHED
    run.final = {**last_logged, **summary}
    run.final.pop("_wandb", None)
    run.facts["params"].pop("_wandb", None)
    return run


def _take_start(start: Any, facts: dict[str, Any]) -> None:
    given = {
        "run": start.run_id,
        "name": start.display_name,
        "project": start.project,
        "group": start.run_group,
        "tags": list(start.tags),
    }
    for name, value in given.items():
        facts[name] = value or facts.get(name)
    _apply(start.config, facts["params"])


def _apply(change: Any, values: dict[str, Any], *fallbacks: dict[str, Any]) -> None:
    """Apply a change of a config or a summary. What it removes is removed from the `fallbacks` too."""
    _update(change.update, values)
    for item in change.remove:
        for target in (values, *fallbacks):
            parent, key = _place_of(item, target)
            parent.pop(key, None)


def _update(items: Iterable[Any], values: dict[str, Any]) -> None:
    for item in items:
        parent, key = _place_of(item, values)
        parent[key] = json.loads(item.value_json)


def _place_of(item: Any, values: dict[str, Any]) -> tuple[dict[str, Any], str]:
    """Return the mapping that an item belongs in, and its key there."""
    *steps, key = item.nested_key or [item.key]
    for step in steps:
        if not isinstance(values.get(step), dict):
            values[step] = {}
        values = values[step]
    return values, key


def _records(file: Path) -> Iterator[Any]:
    from wandb.proto import wandb_internal_pb2

    content = b""
    for kind, chunk in _chunks(file):
        content += chunk
        if kind in _KINDS_THAT_END_A_RECORD:
            yield wandb_internal_pb2.Record.FromString(content)
            content = b""


def _chunks(file: Path) -> Iterator[tuple[int, bytes]]:
    """Yield the kind and the content of each chunk. A log that a kill cut short just ends."""
    with file.open("rb") as stream:
        if stream.read(len(_FILE_HEADER)) != _FILE_HEADER:
            raise FileFault(f"is no log of Weights & Biases, by the start of {file.name}.")
        while True:
            room = -stream.tell() % _BLOCK_BYTES
            if room < _CHUNK_HEADER.size:
                stream.read(room)
            header = stream.read(_CHUNK_HEADER.size)
            if len(header) < _CHUNK_HEADER.size:
                return
            checksum, length, kind = _CHUNK_HEADER.unpack(header)
            if not any(header):  # The rest of this block is padding.
                stream.read(-stream.tell() % _BLOCK_BYTES)
                continue
            chunk = stream.read(length)
            if len(chunk) < length:
                return
            if zlib.crc32(bytes([kind]) + chunk) != checksum:
                raise FileFault(
                    f"is damaged: a checksum fails in {file.name}, before byte {stream.tell():,}."
                )
            yield kind, chunk
