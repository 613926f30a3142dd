"""A plan as its smoke runs have it, and what they have given away."""

from collections.abc import Iterator

from msgspec.structs import replace

from prereg.audit.lineage import Lineage, Version
from prereg.ledger.record import Record
from prereg.registry.format.cells import Cell, cell_label, combinations, labels_agree
from prereg.registry.format.graph import ESTIMATES, PHASES, Node, names_of
from prereg.registry.format.phase import Expect, Phase


def smoke_version(version: Version) -> Version:
    """Each phase with its `smoke` settings, cut down to one cell unless those list more."""
    phases: dict[str, Phase] = {}
    for name in version.graph.phase_order:
        phase = version.body.smoke.get(name, version.plan.phases[name])
        cells = phase.smoke_cells or _one_cell(phase, [phases[other] for other in phase.reads])
        adopted = {label: phase.adopted[label] for label in map(cell_label, cells) if label in phase.adopted}
        phases[name] = replace(phase, listed=cells, adopted=adopted, expect=Expect(files=phase.expect.files))
    plan = replace(version.plan, phases={name: phases[name] for name in version.plan.phases})
    return Version(version.record, replace(version.body, plan=plan, kept=[], proof=None))


def _one_cell(phase: Phase, upstream: list[Phase]) -> list[Cell]:
    def suits(cell: Cell) -> tuple[bool, bool]:
        is_fed = all(any(labels_agree(cell, source) for source in other.listed) for other in upstream)
        return is_fed, cell_label(cell) not in phase.adopted

    return [max(phase.listed or combinations(phase.matrix), key=suits)]


def smoke_results(lineage: Lineage) -> Iterator[tuple[Record, str, set[str]]]:
    """Each estimate that a smoke run computed on the real inputs, with the phases whose tables it read."""
    if lineage.smoke is None:
        return
    versions = {version.record.hash: version for version in lineage.smoke.versions}
    originals = {version.record.hash: version.plan.phases for version in lineage.versions}
    for record, measured in lineage.smoke.measured.values():
        graph, real = versions[measured.version].graph, originals[measured.version]
        phases = names_of(PHASES, graph.reads(Node(ESTIMATES, measured.estimate)))
        sources = {leaf.source for leaf in graph.plan.estimates[measured.estimate].leaves()}
        is_real = not any(_stands_in(graph.plan.phases[name], real[name]) for name in phases)
        if is_real and any(value.value is not None for value in measured.values):
            yield record, measured.estimate, sources


def _stands_in(smoke: Phase, real: Phase) -> bool:
    """Another command may give real rows, only fewer. If it gives none, it makes a toy for later phases."""
    return smoke.stand_in or (smoke.source != real.source and not smoke.table)
