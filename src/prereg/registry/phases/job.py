"""One cell of a `uses` phase as its code sees it: rows in, rows out, progress, and facts for the ledger."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from prereg.artifacts.columns import ColumnType, TypedLabels, label_text, typed_label
from prereg.artifacts.tables.rows import Row, stream_rows
from prereg.errors import PhaseError
from prereg.ledger.disk import read_if_there, write_whole
from prereg.words import listing

T = TypeVar("T")

_MOST_ARMS_NOTED = 50


class Part(Struct):
    """The output of one cell that is read."""

    folder: str
    table: str
    """The table's path within that folder."""
    cell: TypedLabels
    """The cell's labels, which each of its rows is given."""


class Input(Struct):
    """A required phase: its declared columns, and those of its cells that are read."""

    columns: dict[str, ColumnType]
    parts: list[Part]


class WorkRequest(Struct, kw_only=True):
    """All that is needed to do a cell's work, in a form that another process can be sent."""

    uses: str
    address: str = ""
    """The phase type's module and class, if the worker's environment may not have its entry point."""
    options: dict[str, Any]
    cell: TypedLabels
    seed: int
    smoke: bool
    inputs: dict[str, Input]
    arms: list[str]
    """The columns that counts are broken down by."""
    root: str
    table: str
    out: str = ""
    """The output folder. Like the next two, it is empty while a cell is only being costed."""
    work: str = ""
    """A folder that outlives a killed attempt, so that the next can resume."""
    log: str = ""


class _SavedProgress(Struct):
    """How far a table had got when it was last synced to disk."""

    items: int = 0
    size: int = 0
    """The length of the unfinished table, in bytes."""
    facts: dict[str, str] = {}


class Job:
    """What a phase type's `run` is given: one cell's labels, seed and folders, and its tables."""

    def __init__(self, request: WorkRequest, on_progress: Callable[[str], None] = lambda _: None) -> None:
        self._request = request
        self._on_progress = on_progress
        self.cell = request.cell
        self.seed = request.seed
        self.smoke = request.smoke
        self.root = Path(request.root)
        self.out = Path(request.out)
        self.work = Path(request.work)
        self.table = self.out / request.table
        self.facts: dict[str, str] = {}

    def folders(self, phase: str) -> list[Path]:
        """Return the output folder of each cell of a required phase that this cell reads."""
        return [Path(part.folder) for part in self._request.inputs[phase].parts]

    def rows(
        self, phase: str, where: Mapping[str, Sequence[str]] = {}, needs: Collection[str] = ()
    ) -> Iterator[Row]:
        """Yield the rows of a required phase that pass `where`, and agree with this cell's own labels.

        `needs` names the undeclared columns that the rows must have.
        """
        source = self._request.inputs[phase]
        own_labels = {key: [label_text(label)] for key, label in self.cell.items()}
        row_filter = _RowFilter({**where, **own_labels}, source.columns)
        shown = f"the table of {phase}"
        for part in source.parts:
            for row in stream_rows(Path(part.folder, part.table), shown, source.columns, part.cell, needs):
                if row_filter.admits(row):
                    yield row

    def progress(self, done: int, total: int | None, nouns: str = "rows") -> None:
        """Show how far the work has got. `total` is None if it is not known."""
        self._on_progress(f"{done:,} {nouns}" if total is None else f"{done:,} of {total:,} {nouns}")

    def note(self, key: str, value: object) -> None:
        """Record a fact, such as the engine that ran. It goes into the ledger, so it must hold no data."""
        self.facts[key] = label_text(value) if isinstance(value, bool) else str(value)

    def write(self, rows: Iterable[Row]) -> None:
        """Write the whole table at once."""
        with self.table.open("wb") as file:
            file.writelines(map(_json_line, rows))

    def write_in_steps(
        self,
        items: Callable[[], Iterable[T]],
        step: Callable[[list[T]], Iterable[Row]],
        size: int = 256,
        nouns: str = "rows",
    ) -> None:
        """Give `step` the items `size` at a time, and keep its rows. A killed job goes on from the last step.

        `items` may be called twice, to count them, and must give them in the same order every time.
        """
        counted = iter(items())
        first_items = list(islice(counted, size))
        total = len(first_items) + sum(1 for _ in counted)
        draft = self.work / self.table.name
        progress_file = self.work / "steps.mark"
        saved = _progress_to_resume(progress_file, draft)
        earlier_facts = saved.facts
        remaining = islice(first_items if total <= size else items(), saved.items, None)
        with draft.open("ab") as file:
            file.truncate(saved.size)  # Whatever lies beyond is from a step that did not finish.
            self.progress(saved.items, total, nouns)
            while chunk := list(islice(remaining, size)):
                file.write(b"".join(map(_json_line, step(chunk))))
                file.flush()
                os.fsync(file.fileno())
                facts = _merge_facts(earlier_facts, self.facts)
                saved = _SavedProgress(saved.items + len(chunk), draft.stat().st_size, facts)
                write_whole(progress_file, msgspec.json.encode(saved))
                self.progress(saved.items, total, nouns)
        self.facts = _merge_facts(earlier_facts, self.facts)
        # The draft stays, in case the job is killed before its result is recorded.
        self.write(self._read_back(draft))

    def tally(self, key: str, column: str, but: str | None = None) -> None:
        """Note how often, by arm, a column of the finished table is true, or has each value `but` one."""
        tallies: defaultdict[str, _ArmTally] = defaultdict(_ArmTally)
        for row in self._read_back(self.table):
            arm = ",".join(f"{name}={label_text(row[name])}" for name in self._request.arms if name in row)
            value = row.get(column)
            tallies[arm].add(None if value == but else value)
        phrases = [tallies[arm].describe(arm) for arm in sorted(tallies) if tallies[arm].counted]
        if len(phrases) > _MOST_ARMS_NOTED:
            phrases = [*phrases[:_MOST_ARMS_NOTED], "…"]
        if phrases:
            self.note(key, "; ".join(phrases))

    def _read_back(self, path: Path) -> Iterator[Row]:
        if not path.exists():
            raise PhaseError(f"{self._request.uses} wrote no table.")
        with path.open("rb") as file:
            yield from map(msgspec.json.decode, file)


class _RowFilter:
    """Compares rows with labels in each column's own type, so that `1` matches `1.0` among numbers."""

    def __init__(self, labels: Mapping[str, Sequence[str]], types: Mapping[str, ColumnType]) -> None:
        self._types = {key: types.get(key, "text") for key in labels}
        self._wanted = {}
        for key, texts in labels.items():
            self._wanted[key] = {typed_label(text, self._types[key]) for text in texts}

    def admits(self, row: Row) -> bool:
        """Return whether the row has a wanted label in each of those columns that it has."""
        for key, wanted in self._wanted.items():
            if key not in row:
                continue
            if row[key] is None or typed_label(label_text(row[key]), self._types[key]) not in wanted:
                return False
        return True


class _ArmTally:
    """Counts the rows of one arm whose value is neither empty nor false, and each such value but `True`."""

    def __init__(self) -> None:
        self.rows = 0
        self.counted = 0
        self._causes: Counter[object] = Counter()

    def add(self, value: object) -> None:
        self.rows += 1
        if not value:
            return
        self.counted += 1
        if value is not True:
            self._causes[value] += 1

    def describe(self, arm: str) -> str:
        """Return a phrase such as `3 of 40 in arm=warm (1 empty, 2 refused)`."""
        phrase = f"{self.counted:,} of {self.rows:,}"
        if arm:
            phrase += f" in {arm}"
        if self._causes:
            causes = sorted(f"{count:,} {cause}" for cause, count in self._causes.items())
            phrase += f" ({listing(causes)})"
        return phrase


def _json_line(row: Row) -> bytes:
    return msgspec.json.encode(row) + b"\n"


def _progress_to_resume(progress_file: Path, draft: Path) -> _SavedProgress:
    """Return the progress that was saved, or none if the unfinished table does not hold that much."""
    saved = msgspec.json.decode(read_if_there(progress_file) or b"{}", type=_SavedProgress)
    if not draft.exists() or draft.stat().st_size < saved.size:
        return _SavedProgress()
    return saved


def _merge_facts(earlier: Mapping[str, str], now: Mapping[str, str]) -> dict[str, str]:
    """Return the facts of a job that resumed. Where it did so on another machine, both values are kept."""
    facts = {**now, **earlier}
    for key in earlier.keys() & now.keys():
        if not earlier[key].endswith(now[key]):
            facts[key] = f"{earlier[key]}, then {now[key]}"
    return facts
