"""The snapshot that goes into a plan entry, and the files that an amendment changes."""

from msgspec.structs import replace

from prereg.audit.lineage import Lineage
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.plans.file_changes import AmendedFiles, with_job_pins
from prereg.registry.format.paths import could_be_settings
from prereg.registry.format.records import PlanEntry
from prereg.registry.pins.references import is_code
from prereg.registry.pins.snapshot import RegisteredFiles, Registration, take_snapshot
from prereg.workspace.workspace import Workspace


def registered_files(workspace: Workspace, entry: PlanEntry) -> RegisteredFiles:
    """Return the files that an entry registered."""
    return RegisteredFiles(workspace.store, Registration.of(entry), workspace.ledger.repository)


def with_snapshot(workspace: Workspace, entry: PlanEntry, amended: LineageAudit | None) -> PlanEntry:
    """Return the entry with the repository as it stands and, for an amendment, with what has changed."""
    repository = workspace.ledger.repository
    if repository is None:
        return entry
    if amended is None:
        return replace(entry, snapshot=take_snapshot(workspace.store, repository, lambda _: False))
    before = registered_files(workspace, amended.lineage.current.body)

    def came_with_a_run(path: str) -> bool:
        file = workspace.root / path
        return path not in before and file.is_file() and not is_code(file) and workspace.is_side_effect(file)

    snapshot = take_snapshot(workspace.store, repository, came_with_a_run)
    # A registered file stays so. Otherwise having git ignore it would free it between two arms.
    now_ignored = before.present_pins_outside(registered_files(workspace, replace(entry, snapshot=snapshot)))
    files = {**before.files_elsewhere(), **now_ignored, **snapshot.files}
    entry = replace(entry, snapshot=replace(snapshot, files=files))
    if amended.lineage.current.body.snapshot and not before.covers_repository:
        before = _files_known_from_records(workspace, amended.lineage)
        warning = (
            f"Git lacks the tree that entry {amended.current_name} registered, so this amendment was "
            "compared only with the files that were pinned, uncommitted or read."
        )
        entry = replace(entry, warnings=[*entry.warnings, warning])
    entry = replace(entry, changed_files=before.changes_to(registered_files(workspace, entry)))
    return _with_jobs(entry, amended.lineage)


def _files_known_from_records(workspace: Workspace, lineage: Lineage) -> RegisteredFiles:
    """Return those of the latest entry's files whose hashes are in the ledger itself."""
    pins: dict[str, str | None] = {}
    for version in lineage.versions:
        pins.update({path: change.after for path, change in version.body.changed_files.items()})
        for attempt in lineage.all_attempts():
            if attempt.version is version and attempt.reads:
                pins.update(attempt.reads.files)
    entry = lineage.current.body
    pins.update(entry.snapshot.files if entry.snapshot else {})
    pins.update(Registration.of(entry).pins)
    known = {path: pin for path, pin in pins.items() if pin and not path.endswith("/")}
    return RegisteredFiles(workspace.store, Registration(None, known), workspace.ledger.repository)


def _with_jobs(amendment: PlanEntry, lineage: Lineage) -> PlanEntry:
    """Return the amendment, such that only the cells which a changed file bears on would run again."""
    old = lineage.current.body
    changed = amendment.changed_files
    phases = with_job_pins(AmendedFiles(lineage, changed), old.plan.phases, amendment.plan.phases)
    smoke = with_job_pins(AmendedFiles(lineage.smoke or lineage, changed), old.smoke, amendment.smoke)
    return replace(amendment, plan=replace(amendment.plan, phases=phases), smoke=smoke)


def keep_versions_for_diffs(workspace: Workspace, amendment: PlanEntry) -> None:
    """Keep local copies of the code and settings that an amendment changes, as they were and as they are."""
    paths = list(filter(could_be_settings, amendment.changed_files))
    if paths and amendment.amends:
        for entry in (workspace.replay().version(amendment.amends).body, amendment):
            registered_files(workspace, entry).keep_copies(paths)
