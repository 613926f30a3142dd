"""A cell's work in a form that any process on any node can do, and the note that it leaves when it ends.

The note is written after the output is on disk. So a run that dies before it has recorded finished work,
or that is no longer there when a Slurm job ends, loses nothing: the next run finds the note.
"""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path

import msgspec
from msgspec import Struct

from prereg.artifacts.output_folders import files_in
from prereg.artifacts.stamps import stamp
from prereg.artifacts.store import Store
from prereg.errors import Exit
from prereg.ledger.disk import read_if_there, sync, write_whole
from prereg.registry.format.phase import Pins, Resources
from prereg.registry.phases.job import WorkRequest
from prereg.registry.pins.files import describe_mismatch
from prereg.runner.tasks.fixed_paths import FixedPath
from prereg.runner.tasks.process import execute
from prereg.runner.worker_client import Worker

OUT, LOG, _ENDING = "out", "log.txt", "ending"
"""What an attempt's folder holds."""


class Task(Struct, kw_only=True):
    root: str
    folder: str
    work: str
    pins: Pins
    resources: Resources
    arguments: list[str] = []
    variables: dict[str, str] = {}
    writes: str | None = None
    order: WorkRequest | None = None
    """Of a `uses` phase, in place of a command."""


class Ending(Struct, omit_defaults=True):
    code: int | None
    """As a command's exit code. None if it never ran."""
    facts: dict[str, str] = {}
    problem: tuple[Exit, str] | None = None
    changed: list[str] = []
    """The pinned files that differed as it began or ended."""
    touched: list[str] = []
    seconds: float | None = None
    output: str = ""
    """Its name in the store, once the runner is about to move it there."""


class PinWatch:
    def __init__(self, store: Store, pins: Pins) -> None:
        self._store, self._pins = store, pins
        self._stamps = {path: stamp(store.root / path) for path in pins if (store.root / path).exists()}

    def changed(self) -> list[str]:
        return [
            path for path, digest in self._pins.items() if describe_mismatch(self._store, path, digest, "")
        ]

    def close(self, ending: Ending) -> Ending:
        ending.changed = self.changed()
        if not ending.changed:
            for path in self._pins:
                if stamp(self._store.root / path).was_written_since(self._stamps.get(path)):
                    ending.touched.append(path)
        return ending


def perform(task: Task, worker: Worker, variables: Mapping[str, str]) -> Ending:
    """`variables` give it its share of the machine."""
    if task.order is None:
        root, folder = Path(task.root), Path(task.folder)
        with FixedPath(Store(root), task.writes).collected(folder / OUT) if task.writes else nullcontext():
            return Ending(execute(task.arguments, root, {**variables, **task.variables}, folder / LOG))
    code, answer = worker.carry_out(task.order, variables)
    return Ending(code, answer.facts, (answer.exit_code, answer.problem) if answer.problem else None)


def leave(folder: Path, ending: Ending) -> None:
    for name in files_in(folder / OUT):
        if (file := folder / OUT / name).is_file():
            sync(file)
    write_whole(folder / _ENDING, msgspec.json.encode(ending), synced=False)


def left_in(folder: Path) -> Ending | None:
    try:
        return msgspec.json.decode(read_if_there(folder / _ENDING), type=Ending)
    except msgspec.DecodeError:
        return None
