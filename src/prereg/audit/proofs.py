"""A swap of code that comes with a check: some phase runs both versions, and their output is compared."""

from prereg.audit.lineage import Attempt, Lineage, Version
from prereg.audit.verdicts.outputs import same_output
from prereg.ledger.order import CausalOrder


def swapped(lineage: Lineage, version: Version) -> dict[str, set[str]]:
    """For each phase, the changed files that the proof runs too."""
    if not (name := version.body.proof):
        return {}
    amended = next(other for other in lineage.versions if other.record.hash == version.body.amends)
    old, new = amended.plan.phases, version.plan.phases

    def changed(phase: str) -> set[tuple[str, str]]:
        if phase not in old or phase not in new:
            return set()
        return old[phase].all_job_pins().items() ^ new[phase].all_job_pins().items()

    found = {phase: {path for path, _ in changed(phase)} for phase in new if changed(phase) <= changed(name)}
    return {phase: paths for phase, paths in found.items() if paths}


def proof_state(lineage: Lineage, order: CausalOrder, version: Version) -> str:
    """`same`, `other` or `pending`. The first output under the new code decides."""
    name, moment = version.body.proof or "", version.record.hash

    def is_under(item: Attempt) -> bool:
        pins = version.plan.phases[item.body.phase].all_job_pins()
        return order.precedes(moment, item.record.hash) and item.planned.all_job_pins() == pins

    states = set()
    for label in version.graph.cells(name):
        attempts = lineage.attempts_at(name, label)
        before = [
            item for item in attempts if item.status == "done" and order.precedes(item.record.hash, moment)
        ]
        after = [
            item
            for item in attempts
            if is_under(item) and item.result and (item.status == "done" or item.result.wrote_rows)
        ]
        is_same = before and after and after[0].status == "done" and same_output(before[-1], after[0])
        states.add("same" if is_same else "other" if after else "pending")
    if "other" in states or "pending" not in states:
        return "other" if "other" in states else "same"
    users = swapped(lineage, version).keys() - {name}
    is_relied_on = any(is_under(item) for phase in users for item in lineage.attempts_of(phase))
    return "other" if is_relied_on else "pending"


def awaited_proof(lineage: Lineage, order: CausalOrder, phase: str) -> str | None:
    """The phase that must show swapped code to be equivalent before this one runs it."""
    now = lineage.current.plan.phases
    for version in lineage.versions:
        proof = version.body.proof
        if proof and proof != phase and proof in now and phase in swapped(lineage, version):
            is_current = now[proof].all_job_pins() == version.plan.phases[proof].all_job_pins()
            if is_current and proof_state(lineage, order, version) == "pending":
                return proof
    return None
