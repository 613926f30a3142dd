"""Where each phase stands, and why. The runner and every view share these answers."""

from collections.abc import Callable, Collection

from msgspec import Struct

from prereg.audit.lineage import Attempt
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.proofs import awaited_proof
from prereg.registry.format.graph import PHASES, Node
from prereg.registry.format.placeholders import fill
from prereg.words import listing, plural

VOID = "void"
_FAILURES = {
    "crashed": "its last attempt crashed",
    "bad_table": "its last attempt gave a table that could not be read",
    "pin_changed": "a pinned file changed during its last attempt",
}


class Progress(Struct):
    state: str
    why: str
    cells: int
    left: list[str]
    """The cells that are not finished."""
    attempts: int
    rows: int | None
    rows_read: int | None
    """The rows of the tables that it reads, where it has a table of its own."""


def blockers(lineage_audit: LineageAudit, phase: str, label: str) -> dict[str, str]:
    """Each gate, anchor, proof or void that keeps a cell from starting, with its verdict."""
    if lineage_audit.lineage.original:
        return _smoke_blockers(lineage_audit, phase, label)
    view = lineage_audit.current
    found = view.blocking_gates(Node(PHASES, phase), lineage_audit.graph.labels(phase)[label])
    if phase not in lineage_audit.graph.anchor_phases:
        found.update(view.anchors_out_of_scale())
    if proof := awaited_proof(lineage_audit.lineage, lineage_audit.replay.order, phase):
        found[f"the proof by {proof}"] = "pending"
    if not found and lineage_audit.lineage.voids and view.is_held(phase, label):
        found["its result" if lineage_audit.latest.is_void(phase, label) else "what it reads"] = VOID
    return found


def is_held_only_by_its_void(lineage_audit: LineageAudit, phase: str, label: str) -> bool:
    """Return whether all that holds a cell back is that its own result was voided, which a rerun mends."""
    verdicts = set(blockers(lineage_audit, phase, label).values())
    return verdicts == {VOID} and lineage_audit.latest.is_void(phase, label)


def _smoke_blockers(lineage_audit: LineageAudit, phase: str, label: str) -> dict[str, str]:
    """Real gates hold a smoke run too. Only on registered stand-ins may it go ahead of a pending one."""
    shut = lineage_audit.original.current.blocking_gates(
        Node(PHASES, phase), lineage_audit.graph.labels(phase)[label]
    )
    return {
        gate: found
        for gate, found in shut.items()
        if found != "pending" or not lineage_audit.plan.phases[phase].stand_in
    }


def describe_blockers(found: dict[str, str]) -> str:
    decided = {name: verdict for name, verdict in found.items() if verdict != "pending"}
    words = {
        "beyond": "is smaller than the threshold",
        "backwards": "is negative",
        "undecidable": "is undecidable",
        "failed": "failed",
        VOID: "was voided",
    }
    if decided:
        return listing(f"{name} {words[verdict]}" for name, verdict in decided.items())
    return f"waits for {listing(found)}"


def progress(
    lineage_audit: LineageAudit, phase: str, exists: Callable[[str], bool] = lambda _: True
) -> Progress:
    """`exists` says whether a study file is there."""
    latest, cells = lineage_audit.latest, lineage_audit.graph.cells(phase)
    finished = latest.finished(phase)
    left = [label for label in cells if label not in finished]
    state, why = _state(lineage_audit, phase, left, exists) if left else ("done", "")
    attempts = sum(not item.body.rereads for item in lineage_audit.lineage.attempts_of(phase))
    rows = _rows(lineage_audit, [phase])
    rows_read = _rows(lineage_audit, lineage_audit.plan.phases[phase].reads) if rows is not None else None
    return Progress(state, why, len(cells), left, attempts, rows, rows_read)


def _rows(lineage_audit: LineageAudit, phases: list[str]) -> int | None:
    counts = [table.rows for phase in phases for table in lineage_audit.latest.tables(phase)]
    return sum(counts) if counts else None


def _state(
    lineage_audit: LineageAudit, name: str, left: list[str], exists: Callable[[str], bool]
) -> tuple[str, str]:
    phase, latest = lineage_audit.plan.phases[name], lineage_audit.latest
    last = [item for label in left if (item := latest.last_attempt(name, label))]
    if any(item.status == "open" and lineage_audit.is_running(item) for item in last):
        return "running", ""
    held = {label: blockers(lineage_audit, name, label) for label in left}
    if not (free := [label for label in left if not held[label]]):
        found = {gate: verdict for cell in held.values() for gate, verdict in cell.items()}
        return "pending" if set(found.values()) == {"pending"} else "blocked", describe_blockers(found)
    if not (left := [label for label in free if latest.job(name, label)]):
        return "pending", f"waits for {listing(other for other in phase.reads if not latest.is_done(other))}"
    if phase.kind == "file":
        paths = [fill(phase.source, lineage_audit.graph.cells(name)[label]) for label in left]
        if absent := [path for path in dict.fromkeys(paths) if not exists(path)]:
            return "waiting", f"{listing(absent, 3)} is not there yet"
    if why := lacking_input(lineage_audit, name, left):
        return "waiting", why
    failed = [item for item in last if item.status in _FAILURES and not latest.rereadable(name, item.label)]
    if failed:
        count = f" ({plural(len(failed), 'cell')})" if failed[0].label else ""
        return "failed", _FAILURES[failed[0].status] + count
    return "pending", reason_to_run(lineage_audit, name, left[0])


def lacking_input(lineage_audit: LineageAudit, name: str, labels: Collection[str]) -> str | None:
    """Which artifact some of these cells cannot start without, if another machine has it."""
    phase, graph = lineage_audit.plan.phases[name], lineage_audit.graph
    kept = {label: found for label in labels if (found := lineage_audit.latest.rereadable(name, label))}
    fresh = set(labels).difference(kept, phase.adopted)
    absent = []
    for other in phase.reads:
        cells = lineage_audit.absent(other, tables_only=phase.kind == "sql")
        if cells and any(not cells.isdisjoint(graph.matching_cells(name, label, other)) for label in fresh):
            absent.append(other)
    needed = (kept[label] for label in kept if phase.runs_code or label in phase.adopted)
    if not all(map(lineage_audit.has_output, needed)):
        absent.append(name)
    advice = "is not on this machine: bring it with `prereg artifacts import`"
    return f"the output of {listing(absent)} {advice}" if absent else None


def reason_to_run(lineage_audit: LineageAudit, name: str, label: str) -> str:
    """Why a cell that is not finished has to run."""
    latest, tries = lineage_audit.latest, lineage_audit.lineage.attempts_at(name, label)
    if not tries:
        return "has not run"
    if latest.rereadable(name, label):
        return "its kept output is read again by the new columns"
    if last := latest.last_attempt(name, label):
        return _FAILURES.get(last.status, "its last attempt was interrupted, and resumes")
    return _what_changed(lineage_audit, tries[-1])


def _what_changed(lineage_audit: LineageAudit, item: Attempt) -> str:
    old, new = item.planned, lineage_audit.plan.phases[item.body.phase]
    before, after = old.pins_of(item.label), new.pins_of(item.label)
    changed = [path for path in sorted({*before, *after}) if before.get(path) != after.get(path)]
    changed += [
        key
        for key, text in lineage_audit.graph.cells(item.body.phase)[item.label].items()
        if item.body.cell.get(key) != text
    ]
    before, after = old.method_of(item.label), new.method_of(item.label)
    changed += [f"`{key}`" for key in {**before, **after} if before.get(key) != after.get(key)]
    fields = {
        "hub": "its `hub`",
        "writes": "its `writes`",
        "source": f"its `{new.kind}`",
        "seed": "the seed",
        "reads": "what it requires",
    }
    changed += [words for field, words in fields.items() if getattr(old, field) != getattr(new, field)]
    return f"{listing(changed or ['the output that it reads'], 3)} changed"
