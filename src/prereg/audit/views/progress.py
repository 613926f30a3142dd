"""Where each phase stands, and why, in the words that the dry run and every report share."""

from collections.abc import Collection, Mapping

from msgspec import Struct

from prereg.audit.lineage import Attempt
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.readiness import Blockers, FileCheck, Obstacle, cell_readiness
from prereg.registry.format.placeholders import fill
from prereg.words import listing, plural

_FAILURES = {
    "crashed": "its last attempt crashed",
    "bad_table": "its last attempt gave a table that could not be read",
    "pin_changed": "a pinned file changed during its last attempt",
    "sealed": "its last attempt was stopped at a held-out file",
}


class Progress(Struct):
    """How far one phase has got."""

    state: str
    """One of `done`, `running`, `pending`, `blocked`, `waiting` (for a file) and `failed`."""
    why: str
    cells: int
    left: list[str]
    """The cells that are not finished."""
    attempts: int
    rows: int | None
    rows_read: int | None
    """The rows of the tables that it reads, where it has a table of its own."""


class _PhaseState(Struct):
    state: str
    why: str = ""


def progress(lineage_audit: LineageAudit, phase: str, exists: FileCheck = lambda _: True) -> Progress:
    """Return how far a phase has got. Without `exists`, every file is taken to be in the study."""
    cells = lineage_audit.graph.cells(phase)
    finished = lineage_audit.latest.finished(phase)
    left = [label for label in cells if label not in finished]
    state = _unfinished_state(lineage_audit, phase, left, exists) if left else _PhaseState("done")

    attempts = sum(not attempt.body.rereads for attempt in lineage_audit.lineage.attempts_of(phase))
    rows = _count_rows(lineage_audit, [phase])
    rows_read = None
    if rows is not None:
        rows_read = _count_rows(lineage_audit, lineage_audit.plan.phases[phase].row_sources())
    return Progress(state.state, state.why, len(cells), left, attempts, rows, rows_read)


def _count_rows(lineage_audit: LineageAudit, phases: list[str]) -> int | None:
    """Return how many rows these phases have delivered, or None if they have delivered no table."""
    tables = []
    for phase in phases:
        tables += lineage_audit.latest.tables(phase)
    return sum(table.rows for table in tables) if tables else None


def _unfinished_state(
    lineage_audit: LineageAudit, name: str, left: list[str], exists: FileCheck
) -> _PhaseState:
    """Return the state of a phase whose cells `left` are unfinished, going by those that are furthest on."""
    if any(is_running(lineage_audit, name, label) for label in left):
        return _PhaseState("running")

    blockers = Blockers()
    unblocked = {}
    for label in left:
        readiness = cell_readiness(lineage_audit, name, label, exists)
        if readiness.blockers.is_early_stop:
            continue
        if readiness.blockers:
            blockers |= readiness.blockers
        else:
            unblocked[label] = readiness.obstacle
    if not unblocked and not blockers:
        return _PhaseState("done", "stopped early")
    if not unblocked:
        return _PhaseState("pending" if blockers.are_all_pending else "blocked", blockers.describe())

    due = [label for label, obstacle in unblocked.items() if obstacle is not Obstacle.UNFINISHED_INPUT]
    if not due:
        reads = lineage_audit.plan.phases[name].reads
        awaited = [other for other in reads if not lineage_audit.latest.is_done(other)]
        return _PhaseState("pending", f"waits for {listing(awaited)}")
    if why := describe_absent_files(lineage_audit, name, due, exists):
        return _PhaseState("waiting", why)
    if why := describe_absent_outputs(lineage_audit, name, due):
        return _PhaseState("waiting", why)
    if why := _describe_failures(lineage_audit, name, left):
        return _PhaseState("failed", why)
    return _PhaseState("pending", reason_to_run(lineage_audit, name, due[0]))


def is_running(lineage_audit: LineageAudit, name: str, label: str) -> bool:
    """Return whether some process or Slurm job is working on this cell now."""
    attempt = lineage_audit.latest.last_attempt(name, label)
    return attempt is not None and attempt.status == "open" and lineage_audit.is_running(attempt)


def _describe_failures(lineage_audit: LineageAudit, name: str, labels: list[str]) -> str | None:
    """Say how the last attempts at these cells failed. Output that can be read again is no failure."""
    latest = lineage_audit.latest
    failed = []
    for label in labels:
        attempt = latest.last_attempt(name, label)
        if attempt and attempt.status in _FAILURES and not latest.rereadable(name, label):
            failed.append(attempt)
    if not failed:
        return None
    count = f" ({plural(len(failed), 'cell')})" if failed[0].label else ""
    return _FAILURES[failed[0].status] + count


def describe_absent_files(
    lineage_audit: LineageAudit, name: str, labels: Collection[str], exists: FileCheck
) -> str | None:
    """Name the files of these cells of a `file` phase that are not in the study, or return None."""
    phase = lineage_audit.plan.phases[name]
    if phase.kind != "file":
        return None
    cells = lineage_audit.graph.cells(name)
    paths = dict.fromkeys(fill(phase.source, cells[label]) for label in labels)
    absent = [path for path in paths if not exists(path)]
    return f"{listing(absent, 3)} is not there yet" if absent else None


def describe_absent_outputs(lineage_audit: LineageAudit, name: str, labels: Collection[str]) -> str | None:
    """Name the phases whose output these cells need and only another machine has, or return None."""
    phase = lineage_audit.plan.phases[name]
    to_run = []
    lacks_own_output = False
    for label in labels:
        kept = lineage_audit.latest.rereadable(name, label)
        is_adopted = label in phase.adopted
        if not kept and not is_adopted:
            to_run.append(label)
        elif kept and (phase.runs_code or is_adopted) and not lineage_audit.has_output(kept):
            lacks_own_output = True

    absent = [other for other in phase.reads if _reads_absent_output(lineage_audit, name, to_run, other)]
    if lacks_own_output:
        absent.append(name)
    if not absent:
        return None
    return f"the output of {listing(absent)} is not on this machine: bring it with `prereg artifacts import`"


def _reads_absent_output(lineage_audit: LineageAudit, name: str, labels: list[str], source: str) -> bool:
    """Return whether any of these cells reads a cell of `source` whose output is not on this machine."""
    is_query = lineage_audit.plan.phases[name].kind == "sql"
    absent = lineage_audit.absent(source, tables_only=is_query)
    if not absent:
        return False
    graph = lineage_audit.graph
    return any(absent.intersection(graph.matching_cells(name, label, source)) for label in labels)


def reason_to_run(lineage_audit: LineageAudit, name: str, label: str) -> str:
    """Say why a cell that is not finished has to run."""
    attempts = lineage_audit.lineage.attempts_at(name, label)
    if not attempts:
        return "has not run"
    if lineage_audit.latest.rereadable(name, label):
        return "its kept output is read again by the new columns"
    if last := lineage_audit.latest.last_attempt(name, label):
        return _FAILURES.get(last.status, "its last attempt was interrupted, and resumes")
    return _describe_changes_since(lineage_audit, attempts[-1])


def _describe_changes_since(lineage_audit: LineageAudit, attempt: Attempt) -> str:
    """Say what makes a cell's job under the current plan differ from the job of this earlier attempt."""
    name = attempt.body.phase
    label = attempt.label
    old = attempt.planned
    new = lineage_audit.plan.phases[name]

    changed = sorted(_differing_keys(old.job_pins_of(label), new.job_pins_of(label)))
    for key, text in lineage_audit.graph.cells(name)[label].items():
        if attempt.body.cell.get(key) != text:
            changed.append(key)
    for key in _differing_keys(old.method_of(label), new.method_of(label)):
        changed.append(f"`{key}`")
    words_by_field = {
        "hub": "its `hub`",
        "writes": "its `writes`",
        "source": f"its `{new.kind}`",
        "choice": "how it chooses",
        "seed": "the seed",
        "reads": "what it requires",
    }
    for field, words in words_by_field.items():
        if getattr(old, field) != getattr(new, field):
            changed.append(words)
    return f"{listing(changed or ['the output that it reads'], 3)} changed"


def _differing_keys(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return [key for key in {**old, **new} if old.get(key) != new.get(key)]
