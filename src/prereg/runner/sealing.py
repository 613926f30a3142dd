"""Which held-out files a cell must not read, and what to tell someone whose cell tried to."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from prereg.artifacts.store import Store
from prereg.artifacts.tables.files.names import table_suffix
from prereg.artifacts.tables.sketches import Sketch, is_keyed, is_mostly_in
from prereg.audit.blocking_sets import sets_in_the_way
from prereg.audit.held_out.sets import contents_read
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import IntegrityError
from prereg.ledger.disk import read_if_there, write_whole
from prereg.ledger.git.repository import Repository
from prereg.registry.format.graph import PHASES, Node, names_of
from prereg.registry.format.held_out import HeldFile
from prereg.registry.format.keys import key_of
from prereg.registry.pins.recording import row_secret
from prereg.runner.observing.launch import seal_tables
from prereg.runner.observing.startup.prereg_seals import Seals
from prereg.words import listing

if TYPE_CHECKING:
    from prereg.artifacts.tables.row_digests import HashedRows, RowKey

_MOST_FILES_NAMED = 3
# A copy may take far more room than its original, as JSON does than Parquet. Larger files are not read, so
# that a training corpus holds up no cell.
_MOST_GROWTH = 20
_BYTES_ALWAYS_READ = 20_000_000


class Sealing:
    """The files that any plan of the study holds out, less those that one phase may read."""

    def __init__(self, store: Store, lineage_audit: LineageAudit, phase: str) -> None:
        self._store = store
        self._lineage_audit = lineage_audit
        self._phase = phase
        self._readable = _readable_contents(lineage_audit, phase)

        plan = lineage_audit.plan
        opened_paths: set[str] = set()
        for held in plan.phases[phase].opens:
            opened_paths.update(plan.held_out[held].files)
        self._files: dict[str, HeldFile] = {}
        self._sketches: list[tuple[str, Sketch]] = []
        """The sketch of each sealed set, with its largest file."""
        for declaration in lineage_audit.study_sets.in_force:
            for path, file in declaration.held.files.items():
                if path not in opened_paths and self._readable.isdisjoint(file.contents()):
                    self._files[path] = file
            sealed = [path for path in declaration.held.files if path in self._files]
            if sealed and declaration.held.sketch:
                largest = max(sealed, key=lambda path: self._files[path].size)
                self._sketches.append((largest, declaration.held.sketch))

    def files_to_stop_at(self, pins: Iterable[str]) -> dict[str, HeldFile]:
        """Return the sealed files, and those of a cell's pinned files that are re-saved copies of one."""
        files = dict(self._files)
        for path in self.resaved_copies(path for path in pins if path not in self._files):
            file = self._store.root / path
            files[path] = HeldFile(self._store.hash_file(file), file.stat().st_size)
        return files

    def refuse(self, paths: Collection[str]) -> None:
        """Raise IntegrityError if any of these files, which the phase is sure to read, is sealed."""
        seals = Seals(*seal_tables(str(self._store.root), self._files))
        found = {}
        for path in sorted(paths):
            if original := seals.original_of(str(self._store.root / path)):
                found[path] = original
        found = found or self.resaved_copies(paths)
        if found:
            raise IntegrityError(describe_sealed(self._lineage_audit, self._phase, found))

    def resaved_copies(self, paths: Iterable[str]) -> dict[str, str]:
        """Return those of these files whose rows are mostly sealed ones, each with its original."""
        counts = [file.rows.count for file in self._files.values() if file.rows]
        counts += [sample.rows for _, sketch in self._sketches for sample in sketch.values()]
        if not counts:
            return {}
        from prereg.artifacts.tables.row_digests import tables_among

        most_bytes = max(_BYTES_ALWAYS_READ, _MOST_GROWTH * sum(file.size for file in self._files.values()))
        copies = {}
        for path in tables_among(self._store.root, paths, most_bytes):
            file = self._store.root / path
            with suppress(FileNotFoundError):  # Another cell may have removed a file of its own meanwhile.
                if self._store.hash_file(file) not in self._readable:
                    rows = _noted_rows(self._store, file, most_rows=2 * max(counts), key=self._key)
                    if original := self._original_of(rows):
                        copies[path] = original
        return copies

    @cached_property
    def _key(self) -> RowKey | None:
        """This clone's key, if some sealed set is known by one."""
        from prereg.artifacts.tables.row_digests import RowKey

        is_needed = any(is_keyed(kind) for _, sketch in self._sketches for kind in sketch)
        repository = Repository.around(self._store.root) if is_needed else None
        return RowKey(*row_secret(repository)) if repository else None

    def _original_of(self, rows: HashedRows) -> str | None:
        for path, file in self._files.items():
            if rows.digest and file.rows == rows.digest:
                return path
        for path, sketch in self._sketches:
            if is_mostly_in(rows.sketch, sketch):
                shown = _sketches_shown(self._lineage_audit, self._phase)
                return None if any(is_mostly_in(rows.sketch, other) for other in shown) else path
        return None


def _sketches_shown(lineage_audit: LineageAudit, name: str) -> list[Sketch]:
    """Return the sketches of the sets that a phase has, or that one before it has.

    Predictions often repeat the questions beside the answers, and later phases are free to read them.
    """
    graph = lineage_audit.graph
    phases = {name, *names_of(PHASES, graph.reads(Node(PHASES, name)))}
    contents: set[str] = set()
    for _, looks in lineage_audit.held_sets:
        if phases & looks.holders.of(graph):
            contents |= looks.contents
    return [item.held.sketch for item in lineage_audit.study_sets.in_force if item.contents <= contents]


def _readable_contents(lineage_audit: LineageAudit, name: str) -> set[str]:
    """Return the hashes of the sets that a phase opens, or is handed by one that prepares them.

    A reproduction may also read what its original did before the set was sealed.
    """
    plan = lineage_audit.plan
    contents: set[str] = set()
    for held in plan.phases[name].opens:
        for file in plan.held_out[held].files.values():
            contents |= file.contents()
    for _, looks in lineage_audit.held_sets:
        if looks.holders.is_handed_it(lineage_audit.graph, name):
            contents |= looks.contents
    if lineage_audit.lineage.reproduces:
        _, reproduction = lineage_audit.lineage.reproduces
        for digest in reproduction.again.get(name, {}).values():
            contents |= contents_read(lineage_audit.replay.attempts[digest])
    return contents


def _noted_rows(store: Store, file: Path, most_rows: int, key: RowKey | None) -> HashedRows:
    """Return the hashes of a file's rows, unless it has too many. A note spares later cells the reading."""
    from prereg.artifacts.tables.row_digests import HashedRows, hash_rows

    note = (
        store.local / "rows" / key_of(store.hash_file(file), table_suffix(file), most_rows, key and key.name)
    )
    if noted := read_if_there(note):
        return msgspec.json.decode(noted, type=HashedRows)
    rows = hash_rows(file, most_rows, key)
    write_whole(note, msgspec.json.encode(rows), synced=False)
    return rows


def describe_sealed(lineage_audit: LineageAudit, name: str, originals: Mapping[str, str]) -> str:
    """Say why a phase may not read these files, each of which is given with the one that is held out."""
    lines = []
    held_name = ""
    for path, original in list(originals.items())[:_MOST_FILES_NAMED]:
        subject = path if path == original else f"{path} is a copy of {original}, which"
        for declaration in lineage_audit.study_sets.in_force:
            if original in declaration.held.files:
                held_name = declaration.name
                entry = lineage_audit.replay.name(declaration.version.record)
                lines.append(f"{subject} is held out as {held_name} by entry {entry}.")
                break
    if lineage_audit.lineage.is_smoke:
        lines.append(f"No smoke run may read it. Have {name} read a stand-in under its `smoke`.")
    else:
        lines.append(
            f"Have {name} read other data. Or, to spend a look, register the set under `held_out` and give "
            f"the phase `opens: [{held_name}]`."
        )
    return "\n".join(lines)


def spent_warnings(lineage_audit: LineageAudit) -> list[str]:
    """Return a warning for each set at which a plan's unfinished work would overstep the budget."""
    spent: dict[str, None] = {}
    for name in lineage_audit.plan.phases:
        for label in lineage_audit.graph.cells(name).keys() - lineage_audit.latest.finished(name).keys():
            spent.update(dict.fromkeys(sets_in_the_way(lineage_audit, name, label)))
    return [describe_spent(lineage_audit, name) for name in spent]


def describe_spent(lineage_audit: LineageAudit, name: str) -> str:
    """Say that a set has no look left for the work in hand, and what can be done."""
    looks = dict(lineage_audit.held_sets)[name]
    entries = dict.fromkeys(lineage_audit.replay.lineage_name(look.lineage) for look in looks.looks)
    entry = lineage_audit.name
    lines = [
        f"Opening {name} again would be look {len(looks.looks) + 1}. It has a budget of {looks.budget}, "
        f"and was opened by entry {listing(entries)}.",
        f"To take it, flagged unless the rows stay the same: prereg add override --entry {entry} "
        f'--held-out {name} --reason "..."',
    ]
    if entry in entries:
        lines.append(f"To check finished work, which takes no look: prereg reproduce --entry {entry}")
    return "\n".join(lines)
