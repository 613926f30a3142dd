"""Whether a cell may start, and what keeps it back if it may not.

This is the only place where that is decided. The runner, the dry run, a phase's progress and
`prereg gate` all ask here, so they cannot disagree about a gate. The answer fails closed: a gate that
has no verdict yet keeps work back, just as one that failed does.
"""

from collections.abc import Callable
from enum import Enum, auto

from msgspec import Struct

from prereg.audit.blocking_sets import sets_in_the_way
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.proofs import awaited_proof
from prereg.registry.format.cells import Labels
from prereg.registry.format.graph import GATES, PHASES, Node
from prereg.registry.format.placeholders import fill
from prereg.words import listing

FileCheck = Callable[[str], bool]
"""A function that takes a path in the study, and says whether a table is there."""

_PENDING = "pending"
_VOID = "void"
_SEALED = "sealed"
_SPENT = "spent"
_STOPPED_EARLY = "stopped_early"
_VERDICT_WORDS = {
    "beyond": "is smaller than the threshold",
    "backwards": "is negative",
    "undecidable": "is undecidable",
    "failed": "failed",
    _VOID: "was voided",
    _SEALED: "is held out, and no smoke run opens it",
    _SPENT: "has no look left",
    _STOPPED_EARLY: "ended the study",
}


class Blockers(Struct, frozen=True):
    """The gates, anchors, stages, proofs, voids and sets that keep work back. With none, it is false."""

    verdicts: dict[str, str] = {}
    """The verdict of each, under the name by which messages call it."""

    def __bool__(self) -> bool:
        return bool(self.verdicts)

    def __or__(self, other: "Blockers") -> "Blockers":
        return Blockers(self.verdicts | other.verdicts)

    @property
    def are_all_pending(self) -> bool:
        """Whether the work is kept back, but only by what has not been decided yet."""
        return set(self.verdicts.values()) == {_PENDING}

    @property
    def are_all_voids(self) -> bool:
        """Whether the work is kept back, but only because a result was voided."""
        return set(self.verdicts.values()) == {_VOID}

    @property
    def is_early_stop(self) -> bool:
        """Whether the work is not needed, because a staged design has stopped before its stage."""
        return _STOPPED_EARLY in self.verdicts.values()

    @property
    def spent_sets(self) -> list[str]:
        """The held-out sets at which the work would take a look beyond the budget."""
        return [name for name, verdict in self.verdicts.items() if verdict == _SPENT]

    def describe(self) -> str:
        """Say why the work is kept back. What is pending is named only if nothing else is in the way."""
        reasons = []
        for name, verdict in self.verdicts.items():
            if verdict != _PENDING:
                reasons.append(f"{name} {_VERDICT_WORDS[verdict]}")
        return listing(reasons) if reasons else f"waits for {listing(self.verdicts)}"


class Obstacle(Enum):
    """Why a cell may not start. If several apply, the first of these is given."""

    FINISHED = auto()
    """It has a result, and no rerun is asked for."""
    ADOPTED = auto()
    """Its output comes from another entry, so it can only be read, and there is nothing new to read."""
    BLOCKED = auto()
    """It has blockers."""
    UNFINISHED_INPUT = auto()
    """A cell that it reads is not finished, or some group of a choice that it reads."""
    AWAITED_FILE = auto()
    """It takes its table from a file that is to arrive after registration, and has not arrived."""


class Readiness(Struct, frozen=True):
    """The answer to whether one cell may start."""

    obstacle: Obstacle | None
    blockers: Blockers = Blockers()
    """What blocks the cell. This is not looked up for a finished one."""

    @property
    def may_start(self) -> bool:
        return self.obstacle is None

    @property
    def has_work_left(self) -> bool:
        """Whether the cell would run if all that it waits for were there, and its gates were open."""
        return self.obstacle not in (Obstacle.FINISHED, Obstacle.ADOPTED)


def cell_readiness(
    lineage_audit: LineageAudit, name: str, label: str, exists: FileCheck, *, is_rerun: bool = False
) -> Readiness:
    """Return whether the cell `label` of the phase `name` may start.

    `is_rerun` says that the user asked for the phase to run afresh. That sets aside the cell's result,
    or the void of that result, and never a gate.
    """
    latest = lineage_audit.latest
    is_adopted = label in lineage_audit.plan.phases[name].adopted
    if latest.result(name, label) and (is_adopted or not is_rerun):
        return Readiness(Obstacle.FINISHED)

    blockers = cell_blockers(lineage_audit, name, label)
    if is_rerun and blockers.are_all_voids and latest.is_void(name, label):
        blockers = Blockers()

    if is_adopted and not latest.rereadable(name, label):
        return Readiness(Obstacle.ADOPTED, blockers)
    if blockers:
        return Readiness(Obstacle.BLOCKED, blockers)
    if latest.job(name, label) is None or _awaits_other_choices(lineage_audit, name):
        return Readiness(Obstacle.UNFINISHED_INPUT)
    if not is_adopted and _awaits_its_file(lineage_audit, name, label, exists):
        return Readiness(Obstacle.AWAITED_FILE)
    return Readiness(None)


def cell_blockers(lineage_audit: LineageAudit, name: str, label: str) -> Blockers:
    """Return all that keeps a cell from starting, or from starting again if it has run."""
    blockers = _verdict_blockers(lineage_audit, name, label)
    if blockers and not (blockers.are_all_voids or blockers.are_all_pending):
        return blockers
    why = _SEALED if lineage_audit.lineage.is_smoke else _SPENT
    return blockers | Blockers(dict.fromkeys(sets_in_the_way(lineage_audit, name, label), why))


def _verdict_blockers(lineage_audit: LineageAudit, name: str, label: str) -> Blockers:
    """Return the gates, anchors, stages, proofs and voids that keep a cell back, even if it has run."""
    if lineage_audit.lineage.is_smoke:
        return _smoke_blockers(lineage_audit, name, label)
    # A reproduction is kept back by its original's gates, and then by its own on the new rows.
    is_reproduction = lineage_audit.lineage.original is not None
    if is_reproduction and (blockers := _verdict_blockers(lineage_audit.original, name, label)):
        return blockers

    evaluator = lineage_audit.current
    verdicts = evaluator.blocking_gates(Node(PHASES, name), lineage_audit.graph.labels(name)[label])
    if name not in lineage_audit.graph.anchor_phases:
        verdicts.update(evaluator.anchors_out_of_scale())
    if evaluator.is_in_later_stage(name, label):
        stage = evaluator.stage
        verdicts[f"the check after stage {stage.number}"] = _STOPPED_EARLY if stage.is_last else _PENDING
    if proof := awaited_proof(lineage_audit.lineage, lineage_audit.replay.order, name):
        verdicts[f"the proof by {proof}"] = _PENDING

    if not verdicts and lineage_audit.lineage.voids and evaluator.is_held(name, label):
        voided = "its result" if lineage_audit.latest.is_void(name, label) else "what it reads"
        verdicts[voided] = _VOID
    return Blockers(verdicts)


def gate_blockers(lineage_audit: LineageAudit, gate: str, labels: Labels) -> Blockers:
    """Return what keeps back another pipeline's work, which has these labels and lies behind `gate`."""
    evaluator = lineage_audit.current
    verdicts = evaluator.blocking_gates(Node(GATES, gate), labels)
    if verdict := evaluator.blocking_verdict(gate, labels):
        verdicts[gate] = verdict
    verdicts.update(evaluator.anchors_out_of_scale())
    return Blockers(verdicts)


def _smoke_blockers(lineage_audit: LineageAudit, name: str, label: str) -> Blockers:
    """Return the gates of the real run that keep back a cell of its smoke run.

    A smoke run may go ahead of a pending gate only on registered stand-ins, which reveal no result.
    """
    labels = lineage_audit.graph.labels(name)[label]
    verdicts = lineage_audit.original.current.blocking_gates(Node(PHASES, name), labels)
    if lineage_audit.plan.phases[name].stand_in:
        verdicts = {gate: verdict for gate, verdict in verdicts.items() if verdict != _PENDING}
    return Blockers(verdicts)


def _awaits_other_choices(lineage_audit: LineageAudit, name: str) -> bool:
    """Return whether a choice that a phase reads has yet to be made for some group.

    One group's scores must not come out while another's sweep may still need mending.
    """
    for source in lineage_audit.plan.phases[name].reads:
        if lineage_audit.plan.phases[source].choice and not lineage_audit.current.is_settled(source):
            return True
    return False


def _awaits_its_file(lineage_audit: LineageAudit, name: str, label: str, exists: FileCheck) -> bool:
    phase = lineage_audit.plan.phases[name]
    if phase.kind != "file":
        return False
    kept = lineage_audit.latest.rereadable(name, label)
    if kept and kept.status == "done" and lineage_audit.has_output(kept):
        return False  # The copy in the store is read again.
    cell = lineage_audit.graph.cells(name)[label]
    if phase.pins_its_file(label, cell):
        return False  # A pinned file is not waited for. If it is absent, the check of its pin says so.
    return not exists(fill(phase.source, cell))
