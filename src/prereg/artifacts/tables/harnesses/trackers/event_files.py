"""TensorBoard's event files. As in TensorBoard, a run is a folder that holds some."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prereg.artifacts.tables.files.folders import parts_of
from prereg.artifacts.tables.harnesses.trackers.runs import UNFINISHED, TrackedRun
from prereg.errors import FileFault

_FRAME_BYTES = 16
"""A record's length and its two checksums take up so many bytes."""

_Series = list[tuple[int, float]]


def read_runs(path: Path) -> list[TrackedRun]:
    """Return the run of one event file, or those of a folder at any depth."""
    files_by_run: dict[str, list[Path]] = {}
    if not path.is_dir():
        return [_tracked(".", [path])]
    for part in parts_of(path):
        files_by_run.setdefault(str(Path(part).parent), []).append(path / part)
    return [_tracked(name, files) for name, files in sorted(files_by_run.items())]


def _tracked(name: str, files: list[Path]) -> TrackedRun:
    """Return a run. One whose last file was cut short, as by a kill, is known to be unfinished."""
    series: dict[str, _Series] = {}
    params: dict[str, Any] = {}
    is_whole = True
    for file in sorted(files, key=_start_of):
        size = 0
        for record in _records(file):
            size += len(record) + _FRAME_BYTES
            _take_event(record, series, params)
        is_whole = size == file.stat().st_size
    steps: dict[int, dict[str, Any]] = {}
    for tag, points in series.items():
        for step, value in points:
            steps.setdefault(step, {})[tag] = value
    final = {tag: points[-1][1] if points else None for tag, points in series.items()}
    return TrackedRun({"run": name, "params": params}, None if is_whole else UNFINISHED, final, steps)


def _records(file: Path) -> Iterator[bytes]:
    """Yield a file's records, up to the first that is damaged."""
    from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader

    yield from RawEventFileLoader(str(file)).Load()


def _start_of(file: Path) -> float:
    """Return when a file was begun. Its name has only whole seconds, followed by a host's name."""
    from tensorboard.compat.proto.event_pb2 import Event

    first = next(_records(file), None)
    if first is None and file.stat().st_size:
        raise FileFault(f"holds no event that TensorBoard can read, in {file.name}.")
    return float(Event.FromString(first).wall_time) if first else 0


def _take_event(record: bytes, series: dict[str, _Series], params: dict[str, Any]) -> None:
    from tensorboard import data_compat
    from tensorboard.compat.proto.event_pb2 import Event, SessionLog
    from tensorboard.util.tensor_util import make_ndarray

    event = Event.FromString(record)
    if event.HasField("session_log") and event.session_log.status == SessionLog.START:
        for points in series.values():
            _drop_from(points, event.step)
    for value in map(data_compat.migrate_value, event.summary.value):
        plugin = value.metadata.plugin_data
        if plugin.plugin_name == "hparams":
            params.update(_hyperparameters(plugin.content))
        elif plugin.plugin_name == "scalars" or value.tag in series:  # Only the first may name its plugin.
            points = series.setdefault(value.tag, [])
            _drop_from(points, event.step)
            points.append((event.step, make_ndarray(value.tensor).item()))


def _drop_from(points: _Series, step: int) -> None:
    """Drop what was logged at a step or after it, which a run abandons by going back to a checkpoint."""
    while points and points[-1][0] >= step:
        points.pop()


def _hyperparameters(content: bytes) -> dict[str, Any]:
    from google.protobuf.json_format import MessageToDict
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

    values = HParamsPluginData.FromString(content).session_start_info.hparams
    return {name: MessageToDict(value) for name, value in values.items()}
