"""Looks at a held-out set: those beyond its budget, and those that may have been taken."""

from collections.abc import Iterator

from prereg.audit.claims import CellId, claims_reading_cells
from prereg.audit.deviation import Deviation
from prereg.audit.held_out.budget import HeldSet, HeldSets
from prereg.audit.held_out.looks import Look
from prereg.audit.lineage import Attempt
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.words import listing, plural


def extra_looks(verdicts: LineageVerdicts, sets: list[HeldSet]) -> Iterator[Deviation]:
    """Yield a flag for each look beyond a budget, and each override that no such look has used."""
    for held in sets:
        planned = f"{plural(held.looks.budget, 'look')} at {held.name}"
        overrides = held.looks.overrides(verdicts.lineage, held.name)
        for record, reason, look in overrides:
            deviation = Deviation(kind="override", record=record, reason=reason, planned=planned)
            if look:
                _flag(deviation, verdicts, held, look)
            else:
                deviation.done = (
                    f"one more look at {held.name} was allowed, and no new scores have come of it"
                )
            yield deviation
        for look in held.looks.beyond_budget(verdicts.lineage):
            if not any(override.look is look for override in overrides):
                deviation = Deviation(kind="look", record=look.first.record, planned=planned)
                _flag(deviation, verdicts, held, look)
                yield deviation


def _flag(deviation: Deviation, verdicts: LineageVerdicts, held: HeldSet, look: Look) -> None:
    deviation.flagged = True
    deviation.marks = claims_reading_cells(verdicts.plans, look.attempts)
    phases = listing(sorted({cell.phase for cell in look.attempts}))
    deviation.done = f"look {held.looks.looks.index(look) + 1} at {held.name}, by {phases}"
    for cell, attempts in look.attempts.items():
        deviation.origins.append((cell.phase, attempts[0].labels))


def possible_copies(
    verdicts: LineageVerdicts, study_sets: HeldSets, sets: list[HeldSet]
) -> Iterator[Deviation]:
    """Yield the sets that lie where another plan had looked at other content. They may be edited copies."""
    claims = verdicts.history.current
    for held in sets:
        replaced = list(study_sets.replaced_sets(verdicts.lineage, held))
        if not replaced:
            continue
        declaration, _ = replaced[0]
        entries = dict.fromkeys(verdicts.replay.lineage_name(look.lineage) for _, look in replaced)
        cells = []
        for phase in held.looks.holders.of(claims.graph):
            cells += [CellId(phase, label) for label in claims.graph.cells(phase)]
        yield Deviation(
            kind="look",
            record=declaration.version.record,
            revises=claims_reading_cells(verdicts.plans, cells),
            planned=f"{held.name} is a set that no plan has opened",
            done=f"entry {listing(entries)} had opened other content at the same path, "
            f"so {held.name} may be an edited copy of that",
        )


def possible_reads(verdicts: LineageVerdicts) -> Iterator[Deviation]:
    """Yield the phases that may have read sealed files unseen. The reader may have been someone else."""
    attempts_by_phase: dict[str, list[Attempt]] = {}
    for attempt in verdicts.lineage.real_and_smoke_attempts():
        if attempt.reads and attempt.reads.perhaps_sealed:
            attempts_by_phase.setdefault(attempt.body.phase, []).append(attempt)
    for phase, attempts in attempts_by_phase.items():
        files: set[str] = set()
        for attempt in attempts:
            files.update(attempt.reads.perhaps_sealed if attempt.reads else ())
        yield Deviation(
            kind="look",
            record=attempts[0].record,
            revises=claims_reading_cells(verdicts.plans, map(verdicts.history.cell_of, attempts)),
            planned=f"{phase} reads no held-out file",
            done=f"{listing(sorted(files), 3)} was read while {phase} ran code that cannot be observed",
        )
