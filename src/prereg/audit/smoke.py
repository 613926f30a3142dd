"""A plan as its smoke runs have it, and what they have given away."""

from collections.abc import Iterator

from msgspec.structs import replace

from prereg.artifacts.store import EMPTY_FOLDER
from prereg.audit.lineage import Attempt, Lineage, Version
from prereg.ledger.record import Record
from prereg.registry.format.cells import Cell, cell_label, combinations, labels_agree
from prereg.registry.format.graph import ESTIMATES, PHASES, Node, names_of
from prereg.registry.format.phase import Expect, Phase
from prereg.registry.format.placeholders import SMOKE_VARIABLE


def smoke_version(version: Version) -> Version:
    """Return a version with each phase's `smoke` settings, cut down to one cell unless more are needed."""
    phases: dict[str, Phase] = {}
    for name in version.graph.phase_order:
        phase = version.body.smoke.get(name, version.plan.phases[name])
        cells = phase.smoke_cells or _one_cell(phase, [phases[other] for other in phase.reads])
        phases[name] = replace(
            phase, listed=list(cells), expect=Expect(files=phase.expect.files), stages=None
        )
    for name in reversed(version.graph.phase_order):
        phase = phases[name]
        for source in phase.reads:
            _feed(phase.listed, phases[source].listed, list(version.graph.cells(source).values()))
        labels = map(cell_label, phase.listed)
        adopted = {label: phase.adopted[label] for label in labels if label in phase.adopted}
        phases[name] = replace(phase, adopted=adopted)
    plan = replace(version.plan, phases={name: phases[name] for name in version.plan.phases})
    return Version(version.record, replace(version.body, plan=plan, kept=[], proof=None))


def _one_cell(phase: Phase, upstream: list[Phase]) -> list[Cell]:
    def suits(cell: Cell) -> tuple[bool, bool]:
        is_fed = all(any(labels_agree(cell, source) for source in other.listed) for other in upstream)
        return is_fed, cell_label(cell) not in phase.adopted

    return [max(phase.listed or combinations(phase.matrix), key=suits)]


def _feed(cells: list[Cell], sources: list[Cell], all_sources: list[Cell]) -> None:
    """Add to the cells of an earlier phase until each of these cells has one to read."""
    for cell in cells:
        if not any(labels_agree(cell, source) for source in sources):
            sources += [source for source in all_sources if labels_agree(cell, source)][:1]


def smoke_results(lineage: Lineage) -> Iterator[tuple[Record, str, set[str]]]:
    """Yield each estimate that a smoke run computed on the real inputs, with the phases that it reads."""
    if lineage.smoke is None:
        return
    for record, measured in lineage.smoke.measured.values():
        graph = lineage.smoke.graph_as_recorded(measured.version)
        phases = names_of(PHASES, graph.reads(Node(ESTIMATES, measured.estimate)))
        has_a_value = any(value.value is not None for value in measured.values)
        if has_a_value and not _has_stand_in(lineage, measured.version, phases):
            yield record, measured.estimate, set(phases)


def is_on_real_inputs(attempt: Attempt, lineage: Lineage) -> bool:
    """Return whether an attempt of a lineage's smoke run used no stand-in, directly or not."""
    if not attempt.is_smoke:
        return True  # It was adopted from a real run.
    return not _has_stand_in(lineage, attempt.version.record.hash, _phases_behind(attempt))


def did_the_real_work(attempt: Attempt, lineage: Lineage) -> bool:
    """Return whether an attempt's rows are what a real run would have given under the plan of the time.

    That is unknown of a smoke run that had settings of its own, or whose code asked if it was one.
    """
    if not attempt.is_smoke:
        return True
    real = lineage.graph_as_recorded(attempt.version.record.hash).plan
    for name in _phases_behind(attempt):
        phase = attempt.version.plan.phases[name]
        if phase.work_key() != real.phases[name].work_key() or SMOKE_VARIABLE in phase.source:
            return False
        if any(SMOKE_VARIABLE in item.reads.variables for item in _tried(lineage, name) if item.reads):
            return False
    return True


def _phases_behind(attempt: Attempt) -> list[str]:
    return names_of(PHASES, attempt.version.graph.reads(Node(PHASES, attempt.body.phase)))


def _tried(lineage: Lineage, phase: str) -> list[Attempt]:
    return list(lineage.smoke.attempts_of(phase)) if lineage.smoke else []


def _has_stand_in(lineage: Lineage, version: str, phases: list[str]) -> bool:
    """Return whether any of these phases had a stand-in, or made one, in the smoke runs of one version."""
    assert lineage.smoke
    real = lineage.graph_as_recorded(version).plan
    for name in phases:
        phase = lineage.smoke.graph_as_recorded(version).plan.phases[name]
        if phase.stand_in:
            return True
        # Another command may give real rows, only fewer. If it gives none, it makes a toy for later phases.
        may_make_a_toy = phase.source != real.phases[name].source and not phase.table
        if may_make_a_toy and not _was_only_skipped(lineage, name, phase.source, phases):
            return True
    return False


def _was_only_skipped(lineage: Lineage, name: str, command: str, phases: list[str]) -> bool:
    """Return whether a phase's smoke command finished, and made nothing that these phases could have read."""
    results = [item.result for item in _tried(lineage, name) if item.planned.source == command]
    outputs = {result.output for result in results if result and result.output}
    if outputs != {EMPTY_FOLDER}:
        return False
    # It may still have saved its toy at a path of its own, which is then among the unregistered files.
    for phase in phases:
        for attempt in _tried(lineage, phase):
            if (
                attempt.planned.runs_code
                and attempt.result
                and (not attempt.reads or attempt.reads.other_files)
            ):
                return False
    return True
