"""Looking for an estimate's scores in the files that its commands read, and that no cell of the plan made.

A match is an `Overlap` that names the file's hash. Git may ignore the file, so no verifier searches again.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from prereg.analyses.estimate import Estimate
from prereg.analyses.overlap import NEARLY_ALL
from prereg.artifacts.columns import Column, ColumnType, Layout
from prereg.artifacts.tables.files.folders import table_files
from prereg.artifacts.tables.files.names import find_table, table_suffix
from prereg.artifacts.tables.formats import table_format
from prereg.artifacts.tables.reading import read_table
from prereg.artifacts.tables.table import Table, fingerprint
from prereg.audit.lineage import Attempt
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.verdicts.evidence import Computation
from prereg.errors import TableError
from prereg.ledger.disk import read_if_there, write_whole
from prereg.registry.format.graph import PHASES, Node, names_of
from prereg.registry.format.keys import key_of
from prereg.registry.format.records import Overlap
from prereg.registry.pins.files import has_pin
from prereg.runner.observing.rewritten_tables import table_as_read
from prereg.workspace.workspace import Workspace

if TYPE_CHECKING:
    from prereg.analyses.overlap import scores

# These keep a training corpus from holding up an estimate. The smallest files are searched first.
_MOST_FILES = 200
_BYTES_ALWAYS_READ = 20_000_000
_BYTES_FOR_EACH_ROW = 2_000

_SCORE_TYPES = ("number", "boolean")
_LONGEST_LABEL = 200
_FILE_COLUMN = "prereg_source"
"""Each row is labelled with its file, since each arm may have had a file of its own."""


class _Candidate(NamedTuple):
    """A table that a command read. Candidates sort by their size."""

    size: int
    file: Path
    digest: str
    is_copy: bool
    """Whether the file was kept as it was read. Any other may have changed since."""


class CopySearch:
    """A search of the files that one lineage's commands have read."""

    def __init__(self, workspace: Workspace, lineage_audit: LineageAudit) -> None:
        self._workspace = workspace
        self._store = workspace.store
        self._lineage_audit = lineage_audit
        self._phases = lineage_audit.plan.phases

    def find(self, computation: Computation) -> list[Overlap]:
        """Return the files that held an estimate's scores, provided that they held every part's."""
        overlaps: list[Overlap] = []
        for leaf in computation.estimate.leaves():
            of_leaf = self._find(leaf, computation.tables[leaf.source])
            if not of_leaf and not computation.estimate.versus:
                return []
            overlaps += of_leaf
        return list(dict.fromkeys(overlaps))

    def _find(self, leaf: Estimate, tables: list[Table], *, with_whole_numbers: bool = True) -> list[Overlap]:
        if not tables or leaf.source not in self._phases:
            return []
        files = self._files_behind(leaf.source, sum(table.rows for table in tables))
        if not files or all(tables[0].columns[name] == "text" for name in leaf.columns):
            return []
        find_matches = partial(self._find_matches, leaf, tables, files, with_whole_numbers)
        if self._phases[leaf.source].kind == "sql":
            return find_matches() or self._find_in_query_inputs(leaf, files)
        return self._find_same_bytes(leaf, tables, files) or find_matches()

    def _files_behind(self, phase: str, rows: int) -> dict[str, Path]:
        """Return the tables that the commands at or above a phase read, by hash, as they were then."""
        candidates = []
        for (path, digest), attempt in self._readers(phase).items():
            if not table_format(path):
                continue
            copy = table_as_read(self._store, path, digest)
            file = self._store.root / path
            if copy.is_file():
                candidates.append(_Candidate(copy.stat().st_size, copy, digest, is_copy=True))
            elif file.is_file() and not _may_be_own_work(attempt, path, file):
                candidates.append(_Candidate(file.stat().st_size, file, digest, is_copy=False))

        files = {}
        bytes_left = _BYTES_ALWAYS_READ + _BYTES_FOR_EACH_ROW * rows
        for size, file, digest, is_copy in sorted(candidates)[:_MOST_FILES]:
            bytes_left -= size
            if bytes_left >= 0 and (is_copy or has_pin(self._store, str(file), digest)):
                files[digest] = file
        return files

    def _readers(self, phase: str) -> dict[tuple[str, str], Attempt]:
        """Return an attempt for each file that a command at or above a phase read, by its path and hash."""
        lineage_audit = self._lineage_audit
        attempts: list[Attempt] = []
        for name in names_of(PHASES, lineage_audit.graph.reads(Node(PHASES, phase))):
            attempts += [
                item for item in lineage_audit.lineage.attempts_of(name) if item.planned.kind == "run"
            ]
        attempts.sort(key=lambda attempt: lineage_audit.replay.order.position(attempt.record.hash))

        readers = {}
        for attempt in attempts:
            # An amendment registers whatever lies about by then, such as the scores of the first attempts.
            with_assumed = attempt.version is attempts[0].version
            for file in attempt.files_read(with_assumed=with_assumed).items():
                readers[file] = attempt
        return readers

    def _find_same_bytes(self, leaf: Estimate, tables: list[Table], files: dict[str, Path]) -> list[Overlap]:
        """Return the files of which these tables are plain copies, if all are, however few their rows."""
        wanted = {table.digest for table in tables}
        overlaps = []
        for attempt in self._lineage_audit.lineage.attempts_of(leaf.source):
            if not (attempt.result and attempt.result.output and attempt.table):
                continue
            if attempt.table.digest not in wanted or not leaf.admits(attempt.labels):
                continue
            folder = self._store.output(attempt.result.output)
            name = find_table(folder, attempt.planned.table_of(attempt.body.cell))
            digests = {self._store.hash_file(folder / file) for file in table_files(folder, name)}
            if not digests or not digests <= files.keys():
                return []
            overlaps += [Overlap(digest, ", ".join(leaf.columns), 1.0) for digest in sorted(digests)]
        return overlaps

    def _find_in_query_inputs(self, leaf: Estimate, files: dict[str, Path]) -> list[Overlap]:
        """Return the files that held all the scores that a query reads, since it adds nothing to those."""
        other_fields = self._other_fields_used(leaf)
        overlaps = []
        for source in self._phases[leaf.source].reads:
            types = self._phases[source].types()
            columns = [column for column, kind in types.items() if kind in _SCORE_TYPES]
            if set(types.values()) <= {"text"}:
                continue
            every_row = Estimate(source=source, statistic="mean", columns=columns)
            tables = self._lineage_audit.latest.tables(source)
            # Beside answers in text, a whole number is more often a gold answer than a score.
            found = self._find(every_row, tables, with_whole_numbers=not other_fields)
            if not found or min(overlap.share for overlap in found) < NEARLY_ALL:
                return []
            overlaps += found

        # Gold labels may be a table's only scores, while the model's answers are texts or whole numbers.
        in_files: set[str] = set()
        for digest in files.keys() & {overlap.attempt for overlap in overlaps}:
            if copy := self._copy_of(digest, files[digest]):
                in_files.update(copy.columns)
        return overlaps if overlaps and other_fields <= in_files else []

    def _other_fields_used(self, leaf: Estimate) -> set[str]:
        """Return what a query uses for a leaf's columns, apart from scores and the labels of cells."""
        from prereg.runner.decisions.query_inputs import columns_used

        fields = set()
        for source, name in columns_used(self._lineage_audit.plan, leaf.source, leaf.columns):
            column = self._phases[source].columns[name]
            if column.type not in _SCORE_TYPES:
                fields.add(column.field or name)
        return fields

    def _find_matches(
        self, leaf: Estimate, tables: list[Table], files: dict[str, Path], with_whole_numbers: bool
    ) -> list[Overlap]:
        """Return the files that hold every column that `leaf` measures, alone or with others like them."""
        copies = {digest: copy for digest, file in files.items() if (copy := self._copy_of(digest, file))}
        if not copies:
            return []
        from prereg.analyses.overlap.reshaping import ReshapingSearch
        from prereg.analyses.overlap.scores import read_new, read_old

        engine = self._workspace.engine
        table = self._workspace.table_expression(leaf.source, tables)
        new = read_new(engine, table, tables[0].columns, leaf)
        search = ReshapingSearch(new, [copy.rows for copy in copies.values()])
        digest_of = {copy.file: digest for digest, copy in copies.items()}
        overlaps: list[Overlap] = []
        for alike in _grouped_by_columns(copies.values()):
            layout = _layout(leaf, alike[0], with_whole_numbers)
            if not layout.scores:
                continue
            for stack, old_columns in read_old(engine, layout, _stacks(alike)):
                if overlaps and len(stack) > 1:  # One of these files holds the scores by itself.
                    continue
                if found := search.find(old_columns):
                    overlaps += [Overlap(digest_of[file], *found) for file in stack]
        return overlaps

    def _copy_of(self, digest: str, file: Path) -> Table | None:
        """Return a file's columns as Parquet on this machine, or None if it is no table with numbers.

        A note spares later estimates the reading.
        """
        note = self._store.local / "inputs" / key_of(digest, table_suffix(file))
        if not read_if_there(note):
            note.parent.mkdir(parents=True, exist_ok=True)
            try:
                copy = self._read(file, digest, into=note.with_suffix(".parquet"))
            except TableError:
                copy = None  # A data file need not be a table, whatever its name.
            write_whole(note, msgspec.json.encode(copy), synced=False)
        copy = msgspec.json.decode(note.read_bytes(), type=Table | None)
        return msgspec.structs.replace(copy, file=str(note.with_name(copy.file))) if copy else None

    def _read(self, file: Path, digest: str, into: Path) -> Table | None:
        from prereg.artifacts.tables.profiles import profile_table

        engine = self._workspace.engine
        profile = profile_table(engine, file, file.name, Layout(), lambda _: False)
        if all(column.type == "text" or column.distinct < 2 for column in profile.columns):
            return None
        columns = {}
        for column in profile.columns:
            # Prompts and replies name no arm, and a copy of them would outlive the file.
            if column.type != "text" or column.longest <= _LONGEST_LABEL:
                columns[column.field] = Column(column.type, field=column.field, layout=profile.layout)
        columns[_FILE_COLUMN] = Column("text")
        types: dict[str, ColumnType] = {name: column.type for name, column in columns.items()}
        with TemporaryDirectory(dir=self._store.local) as scratch:
            draft = Path(scratch, into.name)
            read_table(engine, file, file.name, columns, {_FILE_COLUMN: digest}, draft, partial=True)
            rows, rows_digest = fingerprint(engine, draft, types)
            os.replace(draft, into)
        return Table(into.name, types, rows, rows_digest)


def _may_be_own_work(attempt: Attempt, path: str, file: Path) -> bool:
    """Return whether an unregistered file is newer than the plan, and no person is known to have made it."""
    reads = attempt.reads
    if reads is None or path not in reads.other_files or path in reads.changed_at:
        return False
    return file.stat().st_ctime > datetime.fromisoformat(attempt.version.record.time).timestamp()


def _grouped_by_columns(copies: Iterable[Table]) -> list[list[Table]]:
    groups: dict[str, list[Table]] = {}
    for copy in copies:
        groups.setdefault(repr(copy.columns), []).append(copy)
    return list(groups.values())


def _layout(leaf: Estimate, copy: Table, with_whole_numbers: bool) -> scores.Layout:
    """Return what a file's columns may be for."""
    from prereg.analyses.overlap.scores import layout_of

    # The estimate's names are only a hint here. Any column of labels may hold the arms.
    hint = Estimate(
        source="", statistic="mean", columns=leaf.columns, cluster=[*(leaf.cluster or ()), *leaf.compare]
    )
    layout = layout_of(copy.columns, [hint])
    if not with_whole_numbers:
        return layout
    others = [name for name, kind in copy.columns.items() if kind == "integer" and name not in layout.scores]
    return layout._replace(scores=(*layout.scores, *others), may_be_given=tuple(others))


def _stacks(alike: list[Table]) -> dict[scores.Columns, int]:
    """Return each file by itself, and then all of them together, with the rows."""
    stacks: dict[scores.Columns, int] = {(copy.file,): copy.rows for copy in alike}
    stacks[tuple(copy.file for copy in alike)] = sum(copy.rows for copy in alike)
    return stacks
