"""Which of an entry's files go into git.

No file that git ignores is chosen, nor any of a private phase. `Workspace.append` then holds back whatever
has a secret in it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from prereg.errors import IntegrityError, UsageError
from prereg.registry.format.phase import Pins
from prereg.registry.format.records import Body, PlanEntry
from prereg.registry.pins.files import has_pin, is_small, keep_copy, may_be_published
from prereg.registry.pins.snapshot import keep_uncommitted_code
from prereg.workspace.entries.snapshots import keep_versions_for_diffs
from prereg.workspace.existing_tables import keep_existing_tables
from prereg.workspace.location import PathLike, has_file
from prereg.workspace.workspace import Workspace


class Publication(NamedTuple):
    """What is committed together with a plan."""

    artifacts: list[str]
    """The names of stored copies."""
    files: list[str]
    """The paths of the study's own files."""


def store_plan_files(workspace: Workspace, file: Path, body: PlanEntry) -> Publication:
    """Keep a copy of a plan file and of the small files that it pins, and return what to commit.

    Raises IntegrityError if any of them has changed since it was pinned.
    """
    store = workspace.store
    for path, digest in {**_pins_here(workspace, body), str(file): body.text}.items():
        if not (store.root / path).is_file() or not has_pin(store, path, digest):
            raise IntegrityError(
                f"{path} changed while the plan was being registered. Nothing was recorded; try again."
            )
        if is_small(store, path):
            keep_copy(store, path, digest)
    keep_existing_tables(store, body)
    if body.snapshot:
        keep_uncommitted_code(store, body.snapshot)
        keep_versions_for_diffs(workspace, body)
    files = _files_for_git(workspace, file, body)
    artifacts = set(files.values())
    if file != workspace.root / body.path:  # The plan file lies outside the study, so only its copy can go.
        artifacts.add(body.text)
    return Publication(sorted(artifacts), sorted(files))


def untracked_files(workspace: Workspace, file: Path, body: PlanEntry) -> list[str]:
    """Return the files that registering a plan would put into git for the first time."""
    paths = list(_files_for_git(workspace, file, body))
    if not paths:
        return []
    untracked = workspace.ledger.git.ask_for_list("ls-files", "--others", "-z", "--", *paths)
    return [path for path in untracked if not workspace.secret_check.secret_in(workspace.root / path)]


def _pins_here(workspace: Workspace, body: PlanEntry) -> Pins:
    """Return the pins to check. An amendment also carries those of files that are on another machine."""
    pins = body.all_pins()
    if not body.amends:
        return pins
    return {path: digest for path, digest in pins.items() if has_file(workspace, path)}


def _files_for_git(workspace: Workspace, file: Path, body: PlanEntry) -> Pins:
    private: set[str] = set()
    for phase in (*body.plan.phases.values(), *body.smoke.values()):
        if phase.private:
            private.update(phase.all_pins())
    files = {}
    for path, digest in _pins_here(workspace, body).items():
        if path not in private and may_be_published(workspace.store, path):
            files[path] = digest
    if file == workspace.root / body.path:
        files[body.path] = body.text
    for path in workspace.ledger.git.ignored(files):
        del files[path]
    return files


def with_attachments(workspace: Workspace, body: Body, paths: Sequence[PathLike]) -> Body:
    """Keep a copy of each file, and return the body with them attached.

    A copy goes into git unless the file is large, is ignored or holds a secret.
    """
    attachments: dict[str, str] = {}
    shared = set(body.shared)
    for path in paths:
        file = Path(path).resolve()
        is_inside = file.is_relative_to(workspace.root)
        name = str(file.relative_to(workspace.root)) if is_inside else file.name
        digest = workspace.store.keep(file)
        if name in attachments and attachments[name] != digest:
            raise UsageError(f"Two attachments are called {name}. Rename one.")
        attachments[name] = digest
        if not (is_inside and workspace.ledger.git.ignored([name])):
            shared.add(digest)
    return replace(body, attachments=attachments, shared=sorted(shared))
