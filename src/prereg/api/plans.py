"""Which plan file a command means, and which of a plan's files go into git."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from prereg.api.given import PathLike
from prereg.errors import IntegrityError, UsageError
from prereg.registry.format.phase import Pins
from prereg.registry.format.records import PlanEntry
from prereg.registry.pins.files import has_pin, is_small, keep_copy, may_be_published
from prereg.words import listing

if TYPE_CHECKING:
    from prereg.api.study import Study

TEMPLATES = Path(__file__).with_name("templates")
STARTER = "analyses/plan.yaml"


def choose_plan(study: Study, given: PathLike | None, *, registered_too: bool = False) -> Path:
    """The file that was named, or else the only plan in `analyses/` or the root that is not registered."""
    from prereg.registry.planfile.document import read_start

    if given is not None:
        here = Path(given).absolute()
        here = here.parent.resolve() / here.name
        return here if here.exists() or not (study.root / given).exists() else study.root / given
    files = [
        file for pattern in ("analyses/**/*.y*ml", "*.y*ml") for file in sorted(study.root.glob(pattern))
    ]
    found = [
        str(file.relative_to(study.root))
        for file in files
        if file.is_file() and b"phases" in read_start(file)
    ]
    registered = study.page.plans() if study.workspace.ledger.repository else {}
    fresh = [path for path in found if path not in registered]
    if (
        len(found) > 1
        and STARTER in fresh
        and read_start(study.root / STARTER) == (TEMPLATES / "starter" / STARTER).read_bytes()
    ):
        fresh.remove(STARTER)
    choices = fresh or (found if registered_too else [])
    if len(choices) == 1:
        return study.root / choices[0]
    if choices:
        raise UsageError(f"Say which plan: {listing(choices)}.")
    if found := [path for path in found if path in registered]:
        entry = registered[found[-1]]
        raise UsageError(
            f"{found[-1]} is already entry {entry}. Run it with: prereg run --entry {entry}\n"
            f'To register a change to it: prereg add entry --amends {entry} --reason "..."'
        )
    raise UsageError("There is no plan in analyses/. Write one there, or name a file.")


def publishable(study: Study, file: Path, body: PlanEntry) -> tuple[list[str], list[str]]:
    """Store the plan and its small pinned files. Returns the artifacts and the study files to commit."""
    store = study.workspace.store
    for path, digest in {**_pins_here(study, body), str(file): body.text}.items():
        if not (store.root / path).is_file() or not has_pin(store, path, digest):
            raise IntegrityError(
                f"{path} changed while the plan was being registered. Nothing was recorded; try again."
            )
        if is_small(store, path):
            keep_copy(store, path, digest)
    files = _files_for_git(study, file, body)
    is_outside = file != study.root / body.path
    shared = [*files.values(), *([body.text] if is_outside else [])]
    return sorted(set(shared)), sorted(files)


def untracked_files(study: Study, file: Path, body: PlanEntry) -> list[str]:
    """Return the files that registering a plan would put into git for the first time."""
    paths = list(_files_for_git(study, file, body))
    untracked = (
        study.workspace.ledger.git.ask_for_list("ls-files", "--others", "-z", "--", *paths) if paths else []
    )
    return [path for path in untracked if not study.workspace.secret_check.secret_in(study.root / path, path)]


def _pins_here(study: Study, body: PlanEntry) -> Pins:
    """An amendment carries the pins of files that are on another machine."""
    return {path: digest for path, digest in body.all_pins().items() if not body.amends or study.exists(path)}


def _files_for_git(study: Study, file: Path, body: PlanEntry) -> Pins:
    store, plan, pins = study.workspace.store, body.plan, _pins_here(study, body)
    private = {
        path
        for phase in (*plan.phases.values(), *body.smoke.values())
        if phase.private
        for path in phase.all_pins()
    }
    files = {
        path: digest for path, digest in pins.items() if path not in private and may_be_published(store, path)
    }
    if file == study.root / body.path:
        files[body.path] = body.text
    for path in study.workspace.ledger.git.ignored(files):
        del files[path]
    return files
