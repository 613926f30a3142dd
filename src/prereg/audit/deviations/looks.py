"""Looks at a held-out set beyond its budget, and cells that may have read one without opening it."""

from collections.abc import Iterable, Iterator
from itertools import zip_longest

from prereg.audit.claims import CellId, Claim
from prereg.audit.deviation import Deviation
from prereg.audit.held_out.budget import HeldSet
from prereg.audit.held_out.looks import Look
from prereg.audit.lineage import Attempt
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.words import listing, plural


def extra_looks(verdicts: LineageVerdicts, sets: list[HeldSet]) -> Iterator[Deviation]:
    """Yield a flag for each look beyond a budget, and each override that no such look has used."""
    for held in sets:
        planned = f"{plural(held.looks.budget, 'look')} at {held.name}"
        overrides = held.looks.overrides(verdicts.lineage, held.name)
        for look, override in zip_longest(held.looks.beyond_budget(verdicts.lineage), overrides):
            if override:
                record, body = override
                deviation = Deviation(kind="override", record=record, reason=body.reason, planned=planned)
            else:
                deviation = Deviation(kind="look", record=look.first.record, planned=planned)
            if look:
                _flag(deviation, verdicts, held, look)
            else:
                deviation.done = (
                    f"one more look at {held.name} was allowed, and no new scores have come of it"
                )
            yield deviation


def _flag(deviation: Deviation, verdicts: LineageVerdicts, held: HeldSet, look: Look) -> None:
    deviation.flagged = True
    deviation.marks = _claims_reading(verdicts, look.attempts)
    phases = listing(sorted({cell.phase for cell in look.attempts}))
    deviation.done = f"look {held.looks.looks.index(look) + 1} at {held.name}, by {phases}"
    for cell, attempts in look.attempts.items():
        deviation.origins.append((cell.phase, attempts[0].labels))


def possible_reads(verdicts: LineageVerdicts) -> Iterator[Deviation]:
    """Yield the phases that may have read sealed files unseen. The reader may have been someone else."""
    attempts_by_phase: dict[str, list[Attempt]] = {}
    for lineage in filter(None, (verdicts.lineage, verdicts.lineage.smoke)):
        for attempt in lineage.all_attempts():
            if attempt.reads and attempt.reads.perhaps_sealed:
                attempts_by_phase.setdefault(attempt.body.phase, []).append(attempt)
    for phase, attempts in attempts_by_phase.items():
        files: set[str] = set()
        for attempt in attempts:
            files.update(attempt.reads.perhaps_sealed if attempt.reads else ())
        yield Deviation(
            kind="look",
            record=attempts[0].record,
            revises=_claims_reading(verdicts, map(verdicts.history.cell_of, attempts)),
            planned=f"{phase} reads no held-out file",
            done=f"{listing(sorted(files), 3)} was read while {phase} ran code that cannot be observed",
        )


def _claims_reading(verdicts: LineageVerdicts, cells: Iterable[CellId]) -> set[Claim]:
    cells = set(cells)
    found: set[Claim] = set()
    for claims in verdicts.plans:
        found.update(claim for claim in claims.all if not cells.isdisjoint(claims.cells(claim)))
    return found
