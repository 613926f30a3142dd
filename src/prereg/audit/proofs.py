"""A swap of code that comes with a check: some phase runs both versions, and their outputs are compared.

prereg cannot judge how much such a proof shows, so it turns a flag into `revised`, and no further.
"""

from typing import Literal

from prereg.audit.agreement import same_output
from prereg.audit.history import History
from prereg.audit.lineage import Attempt, Lineage, Version
from prereg.audit.plans.changes import Change
from prereg.ledger.order import CausalOrder

ProofState = Literal["same", "other", "pending"]


def swapped(lineage: Lineage, version: Version) -> dict[str, set[str]]:
    """Return the changed files of each phase whose changed files an amendment's proof all runs too."""
    proof = version.body.proof
    if not proof or not version.body.amends:
        return {}
    old = lineage.graph_as_recorded(version.body.amends).plan.phases
    new = lineage.graph_as_recorded(version.record.hash).plan.phases
    changed = {}
    for name in old.keys() & new.keys():
        changed[name] = old[name].all_job_pins().items() ^ new[name].all_job_pins().items()
    covered = {}
    for name, pins in changed.items():
        if pins and pins <= changed.get(proof, set()):
            covered[name] = {path for path, _ in pins}
    return covered


def proof_state(lineage: Lineage, order: CausalOrder, version: Version) -> ProofState:
    """Return what an amendment's proof has shown. Its first output under the new code decides."""
    proof = version.body.proof or ""
    states = {_state_of_cell(lineage, order, version, label) for label in version.graph.cells(proof)}
    if "other" in states:
        return "other"
    if "pending" not in states:
        return "same"
    # A proof that other phases did not wait for has proved nothing.
    for phase in swapped(lineage, version).keys() - {proof}:
        if any(_runs_new_code(order, version, attempt) for attempt in lineage.attempts_of(phase)):
            return "other"
    return "pending"


def _state_of_cell(lineage: Lineage, order: CausalOrder, version: Version, label: str) -> ProofState:
    before = None
    for attempt in lineage.attempts_at(version.body.proof or "", label):
        is_done = attempt.status == "done"
        if is_done and order.precedes(attempt.record.hash, version.record.hash):
            before = attempt
        elif _runs_new_code(order, version, attempt) and attempt.result:
            if is_done and before and same_output(before, attempt):
                return "same"
            if is_done or attempt.result.wrote_rows:
                return "other"
    return "pending"


def _runs_new_code(order: CausalOrder, version: Version, attempt: Attempt) -> bool:
    pins = version.plan.phases[attempt.body.phase].all_job_pins()
    return order.precedes(version.record.hash, attempt.record.hash) and attempt.planned.all_job_pins() == pins


def proof_remark(history: History, version: Version, change: Change) -> str:
    """Say how a proof covers a changed file. The answer is empty if none does, or if the proof failed."""
    lineage = history.as_recorded
    if change.field != "pins" or change.detail not in swapped(lineage, version).get(change.node.name, ()):
        return ""
    state = proof_state(lineage, history.order, history.replay.version(version.record.hash))
    if state == "other":
        return ""
    gives = "gives" if state == "same" else "must first give"
    return f"{version.body.proof} {gives} the same output under both versions"


def awaited_proof(lineage: Lineage, order: CausalOrder, phase: str) -> str | None:
    """Return the phase that must show swapped code to be equivalent before this one runs it."""
    now = lineage.current.plan.phases
    for version in lineage.versions:
        proof = version.body.proof
        if proof and proof != phase and proof in now and phase in swapped(lineage, version):
            is_current = now[proof].all_job_pins() == version.plan.phases[proof].all_job_pins()
            if is_current and proof_state(lineage, order, version) == "pending":
                return proof
    return None
