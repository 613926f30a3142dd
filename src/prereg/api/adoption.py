"""Finished cells that an entry takes over: from other lineages, or from before a hot-fix."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from prereg.artifacts.store import EMPTY_FOLDER
from prereg.audit.lineage import Lineage
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.outputs import LatestOutputs
from prereg.audit.proofs import swapped
from prereg.audit.replay import Replay
from prereg.errors import UsageError
from prereg.registry.format.graph import Node
from prereg.registry.format.plan import Plan
from prereg.registry.format.records import KINDS, KeptAttempt, PlanEntry
from prereg.registry.resolver.adoption import Donor, Donors
from prereg.runner.selection import Selection
from prereg.workspace.sharing import stays_local

if TYPE_CHECKING:
    from prereg.api.study import Study


def donors(study: Study, amended: Lineage | None) -> Donors:
    """What a lineage has adopted stays as it was, whatever happens to its source."""

    def donor(entry: str, node: Node) -> Donor:
        replay = study.workspace.replay()
        if (lineage := replay.lineage(entry)) is amended:
            raise UsageError(
                "a plan cannot adopt from its own lineage. To keep cells through a change, use --keep."
            )
        before = amended.current.plan if amended else None
        sources = (
            replay.version(item.version)
            for item in (before.adoptions if before else ())
            if (item.section, item.name) == node
        )
        earlier = next((version for version in sources if version in lineage.versions), None)
        version = earlier or lineage.current
        latest = LatestOutputs(lineage, version.graph)

        def finished(phase: str) -> dict[str, str]:
            tries = {label: latest.last_attempt(phase, label) for label in latest.finished(phase)}
            held = before.phases[phase].adopted if earlier and before and phase in before.phases else {}
            return {**{label: item.record.hash for label, item in tries.items() if item}, **held}

        is_local = partial(stays_local, study.workspace, version.graph)
        return Donor(
            version.record.hash, version.graph, finished, is_local, list(_history(replay, lineage, set()))
        )

    return donor


def _history(replay: Replay, lineage: Lineage | None, seen: set[str]) -> Iterator[Plan]:
    if lineage and lineage.id not in seen:
        seen.add(lineage.id)
        for version in lineage.versions:
            yield version.plan
            for adoption in version.plan.adoptions:
                yield from _history(replay, replay.lineage_of(adoption.version), seen)


def imagine(study: Study, lineage: str, body: PlanEntry) -> LineageAudit:
    """The lineage as it would be with this entry, so that a preview cannot differ from the audit."""
    ledger = study.workspace.ledger
    with ledger.lock():
        record, _ = ledger.draft(KINDS[PlanEntry], body, ledger.next_number())
        replay = Replay([*ledger.records(), record])
    return LineageAudit(replay, replay.lineages[lineage])


def with_kept(
    study: Study, old: LineageAudit, body: PlanEntry, keep: Sequence[str], proof: str | None
) -> PlanEntry:
    """The amendment, with the finished cells of these phases standing for their new jobs."""
    if not (keep or proof):
        return body
    new = imagine(study, old.lineage.id, body)
    for lineage_audit in (old, new):
        Selection((*keep, *filter(None, [proof]))).check(lineage_audit)
    phases = set(keep)
    if proof:
        body = replace(body, proof=proof)
        phases |= _proved(old, imagine(study, old.lineage.id, body), proof)
    for name in (name for name in new.graph.phase_order if name in phases):
        kept = _kept(old, imagine(study, old.lineage.id, body), name)
        if not kept and name in keep:
            raise UsageError(f"No finished cell of {name} would run again, so there is nothing to keep.")
        body = replace(body, kept=[*body.kept, *kept])
    return body


def _kept(old: LineageAudit, new: LineageAudit, name: str) -> list[KeptAttempt]:
    kept = []
    for label in new.graph.cells(name):
        last = old.latest.last_attempt(name, label) if label in old.latest.finished(name) else None
        if last is None or new.latest.last_attempt(name, label):
            continue
        job, sources = new.latest.job(name, label), new.latest.sources(name, label)
        if job is None or sources != old.latest.sources(name, label):
            raise UsageError(
                f"{name} cannot be kept, because what it reads changes too. Keep that phase as well."
            )
        kept.append(KeptAttempt(last.record.hash, job))
    return kept


def _proved(old: LineageAudit, new: LineageAudit, proof: str) -> set[str]:
    """The phases whose change the proof covers."""
    before, after = old.plan.phases[proof], new.plan.phases[proof]
    results = old.latest.finished(proof).values()
    if not old.latest.is_done(proof) or any(result.output == EMPTY_FOLDER for result in results):
        raise UsageError(
            f"{proof} can be the proof only if it has finished under the old code, and wrote something."
        )
    if replace(before, pins=after.pins, cell_pins=after.cell_pins, resources=after.resources) != after:
        raise UsageError(f"{proof} can be the proof only if nothing about it changes but the swapped files.")
    if not (phases := swapped(new.lineage, new.lineage.current).keys() - {proof}):
        raise UsageError(f"{proof} proves nothing here: it must run every changed file of some other phase.")
    return phases
