"""Where each phase stands, and why. The runner and every view share these answers."""

from collections.abc import Callable, Collection

from msgspec import Struct

from prereg.audit.lineage import Try
from prereg.audit.proofs import awaited_proof
from prereg.audit.story import Story
from prereg.registry.graph import PHASES, Node
from prereg.registry.templates import fill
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


def holdups(story: Story, phase: str, label: str) -> dict[str, str]:
    """Each gate, anchor, proof or void that keeps a cell from starting, with its verdict."""
    if story.lineage.real:
        return _smoke_holdups(story, phase, label)
    view = story.current
    found = view.shut_gates(Node(PHASES, phase), story.graph.labels(phase)[label])
    if phase not in story.graph.anchor_phases:
        found.update(view.anchors_out_of_scale())
    if proof := awaited_proof(story.lineage, story.replay.order, phase):
        found[f"the proof by {proof}"] = "pending"
    if not found and story.lineage.voids and view.is_held(phase, label):
        found["its result" if story.latest.is_void(phase, label) else "what it reads"] = VOID
    return found


def is_held_only_by_its_void(story: Story, phase: str, label: str) -> bool:
    """Return whether all that holds a cell back is that its own result was voided, which a rerun mends."""
    verdicts = set(holdups(story, phase, label).values())
    return verdicts == {VOID} and story.latest.is_void(phase, label)


def _smoke_holdups(story: Story, phase: str, label: str) -> dict[str, str]:
    """Real gates hold a smoke run too. Only on registered stand-ins may it go ahead of a pending one."""
    shut = story.real.current.shut_gates(Node(PHASES, phase), story.graph.labels(phase)[label])
    return {
        gate: found
        for gate, found in shut.items()
        if found != "pending" or not story.plan.phases[phase].stand_in
    }


def describe_holdups(found: dict[str, str]) -> str:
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


def progress(story: Story, phase: str, exists: Callable[[str], bool] = lambda _: True) -> Progress:
    """`exists` says whether a study file is there."""
    latest, cells = story.latest, story.graph.cells(phase)
    finished = latest.finished(phase)
    left = [label for label in cells if label not in finished]
    state, why = _state(story, phase, left, exists) if left else ("done", "")
    attempts = sum(not item.attempt.rereads for item in story.lineage.tries_of(phase))
    rows = _rows(story, [phase])
    rows_read = _rows(story, story.plan.phases[phase].reads) if rows is not None else None
    return Progress(state, why, len(cells), left, attempts, rows, rows_read)


def _rows(story: Story, phases: list[str]) -> int | None:
    counts = [table.rows for phase in phases for table in story.latest.tables(phase)]
    return sum(counts) if counts else None


def _state(story: Story, name: str, left: list[str], exists: Callable[[str], bool]) -> tuple[str, str]:
    phase, latest = story.plan.phases[name], story.latest
    last = [item for label in left if (item := latest.last_try(name, label))]
    if any(item.status == "open" and story.is_running(item) for item in last):
        return "running", ""
    held = {label: holdups(story, name, label) for label in left}
    if not (free := [label for label in left if not held[label]]):
        found = {gate: verdict for cell in held.values() for gate, verdict in cell.items()}
        return "pending" if set(found.values()) == {"pending"} else "blocked", describe_holdups(found)
    if not (left := [label for label in free if latest.job(name, label)]):
        return "pending", f"waits for {listing(other for other in phase.reads if not latest.is_done(other))}"
    if phase.kind == "file":
        paths = [fill(phase.source, story.graph.cells(name)[label]) for label in left]
        if absent := [path for path in dict.fromkeys(paths) if not exists(path)]:
            return "waiting", f"{listing(absent, 3)} is not there yet"
    if why := lacking_input(story, name, left):
        return "waiting", why
    failed = [item for item in last if item.status in _FAILURES and not latest.rereadable(name, item.label)]
    if failed:
        count = f" ({plural(len(failed), 'cell')})" if failed[0].label else ""
        return "failed", _FAILURES[failed[0].status] + count
    return "pending", reason_to_run(story, name, left[0])


def lacking_input(story: Story, name: str, labels: Collection[str]) -> str | None:
    """Which artifact some of these cells cannot start without, if another machine has it."""
    phase, graph = story.plan.phases[name], story.graph
    kept = {label: found for label in labels if (found := story.latest.rereadable(name, label))}
    fresh = set(labels).difference(kept, phase.adopted)
    absent = []
    for other in phase.reads:
        cells = story.absent(other, tables_only=phase.kind == "sql")
        if cells and any(not cells.isdisjoint(graph.chained(name, label, other)) for label in fresh):
            absent.append(other)
    needed = (kept[label] for label in kept if phase.runs_code or label in phase.adopted)
    if not all(map(story.has_output, needed)):
        absent.append(name)
    advice = "is not on this machine: bring it with `prereg artifacts import`"
    return f"the output of {listing(absent)} {advice}" if absent else None


def reason_to_run(story: Story, name: str, label: str) -> str:
    """Why a cell that is not finished has to run."""
    latest, tries = story.latest, story.lineage.tries_at(name, label)
    if not tries:
        return "has not run"
    if latest.rereadable(name, label):
        return "its kept output is read again by the new columns"
    if last := latest.last_try(name, label):
        return _FAILURES.get(last.status, "its last attempt was interrupted, and resumes")
    return _what_changed(story, tries[-1])


def _what_changed(story: Story, item: Try) -> str:
    old, new = item.planned, story.plan.phases[item.attempt.phase]
    before, after = old.pins_of(item.label), new.pins_of(item.label)
    changed = [path for path in sorted({*before, *after}) if before.get(path) != after.get(path)]
    changed += [
        key
        for key, text in story.graph.cells(item.attempt.phase)[item.label].items()
        if item.attempt.cell.get(key) != text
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
