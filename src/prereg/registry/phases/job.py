"""One cell of a `uses` phase as its code sees it: rows in, rows out, progress, and facts for the ledger."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec import Struct

from prereg.artifacts.columns import ColumnType, Label, label_text, typed_label
from prereg.artifacts.tables.rows import Row, stream_rows
from prereg.errors import PhaseError
from prereg.ledger.disk import read_if_there, write_whole
from prereg.words import listing

T = TypeVar("T")


class Part(Struct):
    """The output of one cell that is read."""

    folder: str
    table: str
    cell: dict[str, Label]


class Input(Struct):
    columns: dict[str, ColumnType]
    parts: list[Part]


class WorkRequest(Struct, kw_only=True):
    """All that is needed to do a cell's work, in a form that another process can be sent."""

    uses: str
    options: dict[str, Any]
    cell: dict[str, Label]
    seed: int
    smoke: bool
    inputs: dict[str, Input]
    arms: list[str]
    """The columns that counts are broken down by."""
    root: str
    table: str
    out: str = ""
    work: str = ""
    log: str = ""


class _Mark(Struct):
    """How far a table had got when it was last synced."""

    items: int = 0
    size: int = 0
    facts: dict[str, str] = {}


class Job:
    def __init__(self, order: WorkRequest, on_progress: Callable[[str], None] = lambda _: None) -> None:
        self._order, self._on_progress = order, on_progress
        self.cell, self.seed, self.smoke = order.cell, order.seed, order.smoke
        self.root, self.out, self.work = Path(order.root), Path(order.out), Path(order.work)
        self.table = self.out / order.table
        self.facts: dict[str, str] = {}

    def folders(self, phase: str) -> list[Path]:
        """The output of each cell of a required phase that this one reads."""
        return [Path(part.folder) for part in self._order.inputs[phase].parts]

    def rows(
        self, phase: str, where: Mapping[str, Sequence[str]] = {}, needs: Collection[str] = ()
    ) -> Iterator[Row]:
        """Those of a required phase that pass `where`, and agree with this cell's own labels."""
        given = self._order.inputs[phase]
        asked = {**where, **{key: [label_text(label)] for key, label in self.cell.items()}}
        kinds = {key: given.columns.get(key, "text") for key in asked}
        wanted = {key: {typed_label(text, kinds[key]) for text in texts} for key, texts in asked.items()}

        def passes(row: Row, key: str) -> bool:
            if key not in row:
                return True
            return row[key] is not None and typed_label(label_text(row[key]), kinds[key]) in wanted[key]

        for part in given.parts:
            shown = f"the table of {phase}"
            rows = stream_rows(Path(part.folder, part.table), shown, given.columns, part.cell, needs)
            yield from (row for row in rows if all(passes(row, key) for key in wanted))

    def progress(self, done: int, total: int | None, nouns: str = "rows") -> None:
        self._on_progress(f"{done:,} {nouns}" if total is None else f"{done:,} of {total:,} {nouns}")

    def note(self, key: str, value: object) -> None:
        """Record a fact, such as the engine that ran. It goes into the ledger, so it must hold no data."""
        self.facts[key] = label_text(value) if isinstance(value, bool) else str(value)

    def write(self, rows: Iterable[Row]) -> None:
        """The whole table at once."""
        with self.table.open("wb") as file:
            file.writelines(msgspec.json.encode(row) + b"\n" for row in rows)

    def write_in_steps(
        self,
        items: Callable[[], Iterable[T]],
        step: Callable[[list[T]], Iterable[Row]],
        size: int = 256,
        nouns: str = "rows",
    ) -> None:
        """Give `step` the items `size` at a time, and keep its rows. A killed job goes on from the last step.

        `items` is called twice, to count them, and must give them in the same order every time.
        """
        total = sum(1 for _ in items())
        draft, saved = self.work / self.table.name, self.work / "steps.mark"
        mark = msgspec.json.decode(read_if_there(saved) or b"{}", type=_Mark)
        if not draft.exists() or draft.stat().st_size < mark.size:
            mark = _Mark()
        earlier, left = mark.facts, islice(items(), mark.items, None)
        with draft.open("ab") as file:
            file.truncate(mark.size)
            self.progress(mark.items, total, nouns)
            while chunk := list(islice(left, size)):
                file.write(b"".join(msgspec.json.encode(row) + b"\n" for row in step(chunk)))
                file.flush()
                os.fsync(file.fileno())
                mark = _Mark(mark.items + len(chunk), draft.stat().st_size, _joined(earlier, self.facts))
                write_whole(saved, msgspec.json.encode(mark))
                self.progress(mark.items, total, nouns)
        self.facts = _joined(earlier, self.facts)
        # The draft stays, in case the job is killed before its result is recorded.
        self.write(self._written(draft))

    def tally(self, key: str, column: str, but: str | None = None) -> None:
        """Note how often, by arm, a column of the finished table is true, or has each value `but` one."""
        counts: dict[str, Counter[Any]] = {}
        for row in self._written(self.table):
            arm = ",".join(f"{name}={label_text(row[name])}" for name in self._order.arms if name in row)
            value = None if row.get(column) == but else row.get(column)
            counts.setdefault(arm, Counter())["" if value is True else value or None] += 1
        if parts := [_counted(arm, found) for arm, found in sorted(counts.items()) if found.keys() != {None}]:
            self.note(key, "; ".join(parts[:50]) + ("; …" if parts[50:] else ""))

    def _written(self, path: Path) -> Iterator[Row]:
        if not path.exists():
            raise PhaseError(f"{self._order.uses} wrote no table.")
        with path.open("rb") as file:
            yield from map(msgspec.json.decode, file)


def _counted(arm: str, found: Counter[Any]) -> str:
    total, causes = found.total(), sorted(f"{count:,} {cause}" for cause, count in found.items() if cause)
    place, why = f" in {arm}" if arm else "", f" ({listing(causes)})" if causes else ""
    return f"{total - found[None]:,} of {total:,}{place}{why}"


def _joined(earlier: Mapping[str, str], now: Mapping[str, str]) -> dict[str, str]:
    """A job that resumed on another machine has both sets of facts."""
    facts = {**now, **earlier}
    for key in earlier.keys() & now.keys():
        if not earlier[key].endswith(now[key]):
            facts[key] = f"{earlier[key]}, then {now[key]}"
    return facts
