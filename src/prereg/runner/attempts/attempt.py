"""One attempt at one cell, from its record to its result. Output is published only on success."""

from __future__ import annotations

import shutil
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from msgspec.structs import replace

from prereg.artifacts.output_folders import files_in
from prereg.artifacts.store import EMPTY_FOLDER, Store
from prereg.artifacts.tables.files.folders import table_files
from prereg.artifacts.tables.files.names import find_table
from prereg.artifacts.tables.reading import store_table
from prereg.artifacts.tables.table import Table
from prereg.audit.lineage import Attempt
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import Exit, IntegrityError, TableError
from prereg.ledger.secrets.search import without_secrets
from prereg.registry.format.keys import key_of
from prereg.registry.format.placeholders import RETURNED_TABLE, command_arguments, fill, fill_query
from prereg.registry.format.records import Result, Status
from prereg.registry.pins.files import describe_mismatch
from prereg.runner.attempts.partial_output import discarded, repeated, salvage
from prereg.runner.pin_checks import drop_bytecode, refusal
from prereg.runner.tasks.fixed_paths import FixedPath
from prereg.runner.tasks.process import was_stopped
from prereg.runner.tasks.task import LOG, OUT, Ending, PinWatch, Task, leave
from prereg.words import listing
from prereg.workspace.sharing import share_tables
from prereg.workspace.signals import uninterrupted
from prereg.workspace.workspace import Workspace

if TYPE_CHECKING:
    from prereg.registry.phases.job import WorkRequest

_LOG_LINES_SHOWN = 12


class CellAttempt:
    def __init__(self, workspace: Workspace, lineage_audit: LineageAudit, item: Attempt) -> None:
        self.workspace, self.lineage_audit, self.item = workspace, lineage_audit, item
        self.store: Store = workspace.store
        self.phase, self.cell = item.planned, item.body.cell
        self.name = f"{item.body.phase} {item.label}".strip()
        self.folder = self.store.attempt(item.record.hash)
        self.out, self.log = self.folder / OUT, self.folder / LOG
        self.work = (
            self.store.local / "work" / key_of(lineage_audit.lineage.id, item.body.phase, item.body.job)
        )
        self.pins = self.phase.pins_of(item.label)
        self._seconds: float | None = None
        self.problem: tuple[Exit, str] | None = None
        self._started = time.monotonic()
        self._facts: dict[str, Any] = {}

    def command(self, inputs: dict[str, str]) -> Task:
        variables = {
            "PREREG_OUT": str(self.out),
            "PREREG_WORK": str(self.work),
            "PREREG_PYTHON": sys.executable,
            "PREREG_SEED": self.cell.get("seed", str(self.phase.seed)),
            **inputs,
            **({"PREREG_SMOKE": "1"} if self.lineage_audit.lineage.original else {}),
        }
        words, writes = command_arguments(self.phase.source, self.cell, variables), self.phase.writes
        return self._task(arguments=words, variables=variables, writes=writes and fill(writes, self.cell))

    def order(self, order: WorkRequest) -> Task:
        return self._task(order=replace(order, out=str(self.out), work=str(self.work), log=str(self.log)))

    def _task(self, **what: Any) -> Task:
        self.out.mkdir(parents=True)
        self.work.mkdir(parents=True, exist_ok=True)
        drop_bytecode(self.store, self.pins)
        root, folder, resources = str(self.workspace.root), str(self.folder), self.phase.resources
        return Task(
            root=root, folder=folder, work=str(self.work), pins=self.pins, resources=resources, **what
        )

    def copy_file(self) -> Result:
        def copy(target: Path) -> int:
            path = fill(self.phase.source, self.cell)
            arrived = {}
            for file in table_files(self.workspace.root, path) or [path]:
                part = target / Path(file).relative_to(path)
                part.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.store.within(self.workspace.root / file), part)
                if file not in self.pins:
                    arrived[file] = self.store.hash_file(part)
            if arrived:
                self._facts["source"] = arrived
            return 0

        return self._do(copy)

    def query(self, tables: dict[str, str]) -> Result:
        from prereg.artifacts.tables.queries.execution import write_query

        def write(target: Path) -> int:
            try:
                write_query(fill_query(self.phase.source, self.cell), tables, target)
            except TableError as error:
                self.log.write_text(f"{error}\n")
                return 1
            return 0

        return self._do(write)

    def _do(self, work: Callable[[Path], int]) -> Result:
        pins, target = PinWatch(self.store, self.pins), self.out / self.phase.table_of(self.cell)
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            ending = pins.close(Ending(work(target)))
        except BaseException:
            self.abandon()
            raise
        return self.conclude(ending)

    def conclude(self, ending: Ending) -> Result:
        code = ending.code
        with uninterrupted():  # the work is done, and hours of it may be at stake
            self._facts.update(exit_code=code, facts=ending.facts, touched=ending.changed or ending.touched)
            self._seconds = ending.seconds
            if ending.changed:
                self._set_aside(ending.changed)
            if ending.output and (published := self.store.find_output(ending.output)):
                return self._deliver(self.store.as_recorded(published), ending.output)
            if code == 0 and self.out.is_dir():
                ending.output = self.store.freeze(self.out)
                if self.phase.runs_code:
                    leave(self.folder, ending)
                return self._deliver(self.store.publish(self.out, ending.output), ending.output)
            if ending.problem:
                self.problem = ending.problem[0], f"{self.name}: {ending.problem[1]}"
            else:
                self.problem = Exit.PHASE, f"{self.name} {_ending(code or 0)}.{self.log_tail()}"
            return self._unfinished("interrupted" if code and was_stopped(code) else "crashed")

    def reread(self, earlier: Result, folder: Path) -> Result:
        assert earlier.output
        self._facts.update(source=earlier.source, facts=earlier.facts)
        with uninterrupted():
            return self._deliver(folder, earlier.output)

    def abandon(self) -> Result:
        """Close an attempt that was stopped, now or when its runner was killed."""
        with uninterrupted():
            if self.phase.writes:
                FixedPath(self.store, fill(self.phase.writes, self.cell)).recover()
            return self._unfinished("interrupted")

    def preempted(self, leftovers: Path) -> Result:
        wrote_rows, table = salvage(self.workspace, self.item, [leftovers])
        self._seconds = 0
        return self._record("preempted", wrote_rows=wrote_rows, table=table)

    def continued(self, item: Attempt, leftovers: str) -> CellAttempt:
        """The next start of a preempted job. It takes over the folder, but for what this one had written."""
        later = CellAttempt(self.workspace, self.lineage_audit, item)
        self.folder.rename(later.folder)
        self.folder.mkdir()
        (later.folder / leftovers).rename(self.out)
        return later

    def _set_aside(self, changed: list[str]) -> NoReturn:
        self._unfinished("pin_changed")
        name = self.lineage_audit.current_name
        found = (
            describe_mismatch(self.store, path, self.pins[path], name) or f"{path} was changed."
            for path in changed
        )
        raise IntegrityError(
            f"A pinned file changed while {self.name} ran, so its output was set aside in "
            f"{self._shown(self.out)}.\n{refusal(self.lineage_audit, list(found))}\n"
            "If the phase itself writes that file, list it under `unpinned`."
        )

    def _deliver(self, folder: Path, output: str) -> Result:
        """Read the table of finished work, and record it."""
        table = self._read_table(folder)
        wrote_rows, salvaged = bool(table and table.rows), None
        if not table:
            wrote_rows, salvaged = salvage(self.workspace, self.item, [folder, self.work], any_table=True)
        self._facts.update(output=output, reading=self.phase.reading_key(), wrote_rows=wrote_rows)
        if self.problem:
            return self._reject(output, salvaged)
        tries = self.lineage_audit.lineage.attempts_at(self.item.body.phase, self.item.label)
        earlier = [other for other in tries if other is not self.item]
        missing = [name for name in self.phase.expect.files if not any(folder.glob(fill(name, self.cell)))]
        tables = [table] if table and not self.lineage_audit.lineage.original else []
        result = self._record(
            "done",
            table=table,
            existed=bool(table) and self._existed(folder),
            missing_files=missing,
            discards=discarded(self.workspace, earlier, table, output),
            repeats=repeated(self.workspace, earlier, table) if self.phase.kind == "sql" else None,
            shared=share_tables(self.workspace, [self.lineage_audit.graph], self.item.body.phase, tables),
        )
        shutil.rmtree(self.work, ignore_errors=True)
        return result

    def _existed(self, folder: Path) -> bool:
        versions = self.lineage_audit.lineage.versions if self.phase.writes else ()
        known = {digest for version in versions for digest in version.body.existing}
        return bool(known) and self.store.hash_file(folder / self.phase.table_of(self.cell)) in known

    def _read_table(self, folder: Path) -> Table | None:
        if not self.phase.table:
            return None
        name = find_table(folder, self.phase.table_of(self.cell))
        if not table_files(folder, name):
            self.problem = Exit.PHASE, f"{self.name} {self._missed(folder, name)}"
            return None
        shown = fill(self.phase.source, self.cell) if self.phase.kind == "file" else name
        columns, labels = self.phase.columns, self.phase.labels(self.cell)
        try:
            table = store_table(self.workspace.engine, self.store, folder / name, shown, columns, labels)
            self._refuse_other_rows(table, folder.name, shown)
            return table
        except TableError as error:
            self.problem = Exit.USAGE, f"{self.name}: {error}"
            return None

    def _refuse_other_rows(self, table: Table, output: str, shown: str) -> None:
        """Declaring another column is no deviation, so it must not lead to another list or sheet."""
        for item in self.lineage_audit.lineage.attempts_at(self.item.body.phase, self.item.label):
            if item.status != "done" or not item.result or item.result.output != output:
                continue
            before = item.table
            if not before or item.planned.table != self.phase.table or before.layout != table.layout:
                continue
            if before.found_at and before.found_at != table.found_at:
                raise TableError(
                    f"{shown}: the declared columns are at {table.found_at}, but this phase has read the "
                    f"rows at {before.found_at}. Say which is the table with `rows_at`."
                )

    def _missed(self, folder: Path, name: str) -> str:
        if self.phase.writes:
            return f"did not write {fill(self.phase.writes, self.cell)}."
        if name == RETURNED_TABLE:
            return "has columns, but its function returned nothing."
        wanted, found = f"exactly one {name}" if "*" in name else name, listing(sorted(files_in(folder)))
        advice = (
            "" if found else " If it writes its table into the study, put `writes: PATH` in place of `table`."
        )
        return f"did not write {wanted} into $PREREG_OUT. It wrote {found or 'nothing'} there.{advice}"

    def _reject(self, output: str, salvaged: Table | None) -> Result:
        """The output stays in the store, though no phase or estimate is given it."""
        assert self.problem
        self._facts.pop("source", None)  # a late file that cannot be read may still be mended
        if self.phase.runs_code and output != EMPTY_FOLDER:
            code, message = self.problem
            kept = f"Its output is kept in {self._shown(self.store.output(output))}."
            advice = "If the plan is at fault, amend it: the output is read again, not remade."
            self.problem = code, f"{message}\n{kept} {advice}"
        return self._record("bad_table", table=salvaged)

    def _unfinished(self, status: Status) -> Result:
        wrote_rows, table = salvage(self.workspace, self.item, [self.out, self.work])
        self._facts.pop("source", None)
        return self._record(status, wrote_rows=wrote_rows, table=table)

    def _record(self, status: Status, **facts: Any) -> Result:
        seconds = round(time.monotonic() - self._started if self._seconds is None else self._seconds, 3)
        result = Result(attempt=self.item.record.hash, status=status, seconds=seconds, **self._facts, **facts)
        self.workspace.append(result)
        return result

    def _shown(self, path: Path) -> Path:
        return path.relative_to(self.workspace.root)

    def log_tail(self) -> str:
        lines = "".join(f"\n    {line}" for line in log_tail(self.log, _LOG_LINES_SHOWN))
        return f"{lines}\nIts log and whatever it wrote are in {self._shown(self.folder)}."


def log_tail(log: Path, count: int) -> list[str]:
    if not log.exists():
        return []
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 8192))
        text = without_secrets(file.read().decode(errors="replace"))
    return [line for line in text.splitlines() if line.strip()][-count:]


def _ending(code: int) -> str:
    if code == 0:
        return "removed its $PREREG_OUT folder"
    if code == -signal.SIGKILL:
        return "was ended by signal 9 (Killed), as happens when a machine runs out of memory"
    if code < 0:
        return f"was ended by signal {-code} ({signal.strsignal(-code)})"
    return f"failed with exit code {code}"
