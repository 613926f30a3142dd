"""The record with which a run's file begins: the machine, the packages and the working tree as it finds them.

Environment variables are never recorded.
"""

import os
import re
import shutil
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from prereg.audit.lineage import Lineage, Version
from prereg.audit.other_studies import tries_to_cite
from prereg.errors import UsageError
from prereg.ledger.record import Record
from prereg.registry.format.placeholders import split_command
from prereg.registry.format.records import Body, CitedTry, Run
from prereg.registry.phases.pythons import installed_versions
from prereg.registry.pins.files import pin_of
from prereg.registry.pins.references import is_own
from prereg.runner.tasks.machine import ask_program, describe_hardware
from prereg.runner.tasks.process import search_path
from prereg.version import __version__
from prereg.workspace.other_studies import lineages_of_other_studies
from prereg.workspace.workspace import Workspace

_MOST_CHANGED = 200
_MOST_HASHED_BYTES = 100_000_000
_PYTHON = re.compile(r"python[\d.]*")
_PRINT_VERSION_AND_PATH = "import sys; print(sys.version.split()[0], *sys.path[1:], sep='\\n')"


class RunFile:
    """Appends a run's records. The first begins the file, so a run with nothing to do leaves no trace."""

    def __init__(self, workspace: Workspace, lineage: str) -> None:
        self._workspace = workspace
        self._lineage = lineage
        self._description: Run | None = None
        self._is_open = False

    def prepare(self) -> Run:
        """Work out the description of the run, once, without writing it."""
        if self._description is None:
            lineage = self._workspace.lineage_audit(self._lineage).lineage
            self._description = _describe_run(self._workspace, lineage)
        return self._description

    def open(self) -> None:
        """Begin the file with the description of the run, unless that has been done."""
        if not self._is_open:
            self._workspace.append(self.prepare())
            self._is_open = True

    def append(self, body: Body) -> Record:
        self.open()
        return self._workspace.append(body)


def _describe_run(workspace: Workspace, lineage: Lineage) -> Run:
    changed = _files_changed_since(workspace, lineage.current)
    return Run(
        lineage=(lineage.original or lineage).id,
        smoke=lineage.is_smoke,
        reproduction=lineage.reproduces[0].hash if lineage.reproduces else None,
        prereg=__version__,
        host=os.uname().nodename,
        hardware=describe_hardware(),
        packages=_packages_by_python(workspace.root, lineage.current),
        commit=workspace.ledger.git.resolve("HEAD"),
        changed={_printable(path): _describe_content(workspace, path) for path in changed[:_MOST_CHANGED]},
        changed_count=len(changed),
        other_tries=[] if lineage.original else _tries_of_other_studies(workspace, lineage),
    )


def _tries_of_other_studies(workspace: Workspace, lineage: Lineage) -> list[CitedTry]:
    return tries_to_cite(workspace.lineage_audit(lineage.id), lineages_of_other_studies(workspace))


def _printable(path: str) -> str:
    """Return a file's name as valid Unicode, which not every name on disk is."""
    return os.fsencode(path).decode(errors="backslashreplace")


def _packages_by_python(root: Path, version: Version) -> dict[str, dict[str, str]]:
    """Return what is installed in prereg's own Python, and in each other one that the plan names."""
    packages = {"prereg": installed_versions(sys.version.split()[0], sys.path)}
    for python in sorted({phase.python for phase in version.plan.phases.values() if phase.python}):
        from prereg.registry.phases.environments import environment_of  # It is slow to import.

        with suppress(UsageError):  # Its phase may be one that another machine runs.
            packages[python] = environment_of(root, python).versions
    for program in sorted(_pythons_in_commands(version)):
        path = shutil.which(program, path=search_path()) or ""
        if os.path.dirname(path) == os.path.dirname(sys.executable):
            continue
        if lines := ask_program(program, "-c", _PRINT_VERSION_AND_PATH, folder=root):
            packages[program] = installed_versions(lines[0], lines[1:])
    return packages


def _pythons_in_commands(version: Version) -> set[str]:
    pythons: set[str] = set()
    for phase in version.plan.phases.values():
        if phase.kind == "run":
            words = split_command(phase.source)
            pythons.update(word for word in words if _PYTHON.fullmatch(os.path.basename(word)))
    return pythons


def _files_changed_since(workspace: Workspace, version: Version) -> list[str]:
    """Return the unpinned files that differ from the commit at registration, and were written after it."""
    registered_at = datetime.fromisoformat(version.record.time).timestamp()
    accounted_for = {version.body.path, *version.plan.all_pins()}
    changed = []
    for path in sorted(_files_differing_in_git(workspace, version.body.commit) - accounted_for):
        if is_own(path):
            continue
        file = workspace.root / path
        was_deleted = not os.path.lexists(file)
        if was_deleted or (file.lstat().st_ctime >= registered_at and "__pycache__/" not in path):
            changed.append(path)
    return changed


def _files_differing_in_git(workspace: Workspace, commit: str | None) -> set[str]:
    """Return the files that differ from a commit, or from HEAD if git lacks it, relative to the study.

    Outside the study's own folder, only tracked files are looked at.
    """
    git = workspace.ledger.git
    base = None
    if commit and re.fullmatch(r"[0-9a-f]+", commit):  # It comes from a ledger, which anyone can write.
        base = git.resolve(f"{commit}^{{commit}}")
    tracked = [
        os.path.relpath(f"/{path}", f"/{git.prefix}") for path in git.files_differing_from(base or "HEAD")
    ]
    untracked = git.ask_for_list("ls-files", "--others", "--exclude-standard", "-z")
    return {*tracked, *untracked}


def _describe_content(workspace: Workspace, path: str) -> str:
    """Return a file's hash, or a few words on why it has none."""
    file = workspace.root / path
    if not file.is_file():
        return "not a file" if os.path.lexists(file) else "deleted"
    with suppress(OSError):
        if file.stat().st_size <= _MOST_HASHED_BYTES:
            return pin_of(workspace.store, path)
    return "not hashed"
