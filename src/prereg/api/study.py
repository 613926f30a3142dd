"""Finding a study, and saving what a command has appended to it."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

from prereg.api import (
    artifacts,
    auditing,
    entries,
    previews,
    querying,
    reading,
    remarks,
    reporting,
    running,
    sealing,
    verifying,
)
from prereg.api.given import Entry, PathLike, entry_name
from prereg.api.page import PAGE, Page
from prereg.artifacts.tables.files.folders import table_files
from prereg.audit.lineage import SMOKE, Lineage
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import UsageError
from prereg.ledger.git.attributes import MARKER
from prereg.ledger.git.repository import GitError, Repository
from prereg.workspace.signals import uninterrupted
from prereg.workspace.watcher import Watcher
from prereg.workspace.workspace import Workspace

P = ParamSpec("P")
T = TypeVar("T")


def _command(function: Callable[Concatenate[Study, P], T]) -> Callable[Concatenate[Study, P], T]:
    """It works on the study opened afresh, as a command does: git may have changed it since the last call."""

    @wraps(function)
    def afresh(study: Study, /, *given: P.args, **named: P.kwargs) -> T:
        return function(Study(study.root, study.watcher), *given, **named)

    return afresh


class Study:
    """A study, with a method for each command."""

    def __init__(self, folder: PathLike = ".", watcher: Watcher | None = None) -> None:
        """Opens the study that holds `folder`. With no `watcher`, it reports to the logger `prereg`."""
        if watcher is None:
            from prereg.api.logs import Logs

            watcher = Logs()
        self.root, self.watcher = find_root(Path(folder).expanduser().resolve()), watcher

    @cached_property
    def workspace(self) -> Workspace:
        return Workspace(self.root, self.watcher)

    @cached_property
    def page(self) -> Page:
        return Page(self.workspace, self.watcher)

    check = _command(previews.check)
    preview_entry = _command(previews.preview_entry)
    add_entry = _command(entries.add_entry)
    add_note = _command(remarks.add_note)
    add_override = _command(remarks.add_override)
    add_deviation = _command(remarks.add_deviation)
    add_void = _command(remarks.add_void)
    add_stop = _command(remarks.add_stop)

    run = _command(running.run)
    dry_run = _command(running.dry_run)
    gate = _command(running.gate)

    audit = _command(auditing.audit)
    audits = _command(auditing.audits)
    report = _command(reporting.report)
    log = _command(reading.log)
    show = _command(reading.show)
    diff = _command(reading.diff)
    table = _command(querying.table)
    sql = _command(querying.sql)
    outputs = _command(querying.outputs)

    verify = _command(verifying.verify)
    checkpoint = _command(sealing.checkpoint)
    seal = _command(sealing.seal)
    export_artifacts = _command(artifacts.export_artifacts)
    import_artifacts = _command(artifacts.import_artifacts)
    artifacts = _command(artifacts.artifacts)

    def __repr__(self) -> str:
        return f"Study({str(self.root)!r})"

    def lineage(self, entry: Entry | None) -> Lineage:
        return self.workspace.replay().lineage(None if entry is None else entry_name(entry))

    def lineage_audit(self, entry: Entry | None, *, smoke: bool = False) -> LineageAudit:
        return self.workspace.lineage_audit(self.lineage(entry).id + SMOKE * smoke)

    def exists(self, path: str) -> bool:
        return self.workspace.store.bounds.holds(path) and bool(table_files(self.root, path))

    def save(self, message: str) -> None:
        """Bring `PREREG.md` up to date, and commit it with all that is in the ledger and not yet in git."""
        ledger = self.workspace.ledger
        with ledger.lock(), uninterrupted():
            try:
                dropped = ledger.dropped_files(self.workspace.shared_files)
                if not (dropped or ledger.uncommitted_files()):
                    return
                self.page.update()
                ledger.commit(f"prereg: {' '.join(message.split())}"[:100], dropped, also=[PAGE])
                if branch := ledger.git.branch_if_detached():
                    self.watcher.warning(
                        f"HEAD is detached, so the records are on the new branch {branch}. "
                        "Merge it into yours."
                    )
            except (GitError, OSError) as error:
                self.watcher.warning(
                    f"The records are on disk, but git could not commit them: {error}\n"
                    "Put that right, and the next `prereg run` or `prereg add` commits them."
                )


def find_root(start: Path) -> Path:
    if not start.is_dir():
        raise UsageError(f"There is no folder {start}.")
    for folder in (start, *start.parents):
        if any((folder / sign).exists() for sign in (MARKER, "ledger/entries")) or once_held_a_ledger(
            folder, start
        ):
            return folder
        if (folder / ".git").exists():
            break
    raise UsageError(
        f"{start} is not in a study. Start one with `prereg init`, or look at one with `prereg demo DIR`."
    )


def once_held_a_ledger(folder: Path, start: Path) -> bool:
    """A study whose ledger was deleted is a damaged study, not the lack of one."""
    if folder != start and not (folder / PAGE).exists():
        return False
    repository = Repository.around(folder)
    return bool(
        repository and repository.ask("rev-list", "-1", "--full-history", "HEAD", "--", MARKER, may_fail=True)
    )
