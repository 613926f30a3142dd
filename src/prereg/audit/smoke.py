"""A plan as its smoke runs have it, and what they have given away."""

from collections.abc import Iterator

from msgspec.structs import replace

from prereg.audit.lineage import Attempt, Lineage, Version
from prereg.ledger.record import Record
from prereg.registry.format.cells import Cell, cell_label, combinations, labels_agree
from prereg.registry.format.graph import ESTIMATES, PHASES, Graph, Node, names_of
from prereg.registry.format.phase import Expect, Phase


def smoke_version(version: Version) -> Version:
    """Each phase with its `smoke` settings, cut down to one cell unless those list more."""
    phases: dict[str, Phase] = {}
    for name in version.graph.phase_order:
        phase = version.body.smoke.get(name, version.plan.phases[name])
        cells = phase.smoke_cells or _one_cell(phase, [phases[other] for other in phase.reads])
        adopted = {label: phase.adopted[label] for label in map(cell_label, cells) if label in phase.adopted}
        expect = Expect(files=phase.expect.files)
        phases[name] = replace(phase, listed=cells, adopted=adopted, expect=expect, stages=None)
    plan = replace(version.plan, phases={name: phases[name] for name in version.plan.phases})
    return Version(version.record, replace(version.body, plan=plan, kept=[], proof=None))


def _one_cell(phase: Phase, upstream: list[Phase]) -> list[Cell]:
    def suits(cell: Cell) -> tuple[bool, bool]:
        is_fed = all(any(labels_agree(cell, source) for source in other.listed) for other in upstream)
        return is_fed, cell_label(cell) not in phase.adopted

    return [max(phase.listed or combinations(phase.matrix), key=suits)]


def smoke_results(lineage: Lineage) -> Iterator[tuple[Record, str, set[str]]]:
    """Yield each estimate that a smoke run computed on the real inputs, with the phases that it reads."""
    if lineage.smoke is None:
        return
    for record, measured in lineage.smoke.measured.values():
        graph = lineage.smoke.graph_as_recorded(measured.version)
        phases = names_of(PHASES, graph.reads(Node(ESTIMATES, measured.estimate)))
        has_a_value = any(value.value is not None for value in measured.values)
        if has_a_value and not _has_stand_in(graph, lineage.graph_as_recorded(measured.version), phases):
            yield record, measured.estimate, set(phases)


def is_on_real_inputs(attempt: Attempt, lineage: Lineage) -> bool:
    """Return whether an attempt of a lineage's smoke run used no stand-in, directly or not."""
    if not attempt.is_smoke:
        return True  # It was adopted from a real run.
    graph = attempt.version.graph
    phases = names_of(PHASES, graph.reads(Node(PHASES, attempt.body.phase)))
    return not _has_stand_in(graph, lineage.graph_as_recorded(attempt.version.record.hash), phases)


def _has_stand_in(smoke: Graph, real: Graph, phases: list[str]) -> bool:
    for name in phases:
        phase = smoke.plan.phases[name]
        # Another command may give real rows, only fewer. If it gives none, it makes a toy for later phases.
        makes_a_toy = phase.source != real.plan.phases[name].source and not phase.table
        if phase.stand_in or makes_a_toy:
            return True
    return False
