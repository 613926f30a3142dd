"""A new plan that asks again, with the same measuring code, what an earlier try did not get to pass.

| The new plan                                             | Costs           |
|----------------------------------------------------------|-----------------|
| Says so with `follows`, or the earlier plan was stopped  | `revised`       |
| Has the same rule, and the earlier try gave no scores    | `revised`       |
| Does neither                                             | flagged `retry` |
"""

from collections.abc import Iterator

from prereg.audit.claims import CellId, Claim
from prereg.audit.definitions import rule_key
from prereg.audit.deviation import Cost, Deviation
from prereg.audit.exposure import Exposure
from prereg.audit.lineage import Version
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.audit.plans.roles import Role
from prereg.audit.questions import Question, question_of
from prereg.audit.tries import Tries, Try
from prereg.registry.format.graph import GATES, Graph, Node
from prereg.words import listing


def retries(verdicts: LineageVerdicts, tries: Tries, on_declared_data: set[Node]) -> Iterator[Deviation]:
    """Yield a lineage's retries. Deciding again on scores that the plan says it reuses is none."""
    found: dict[tuple[str, str], tuple[Deviation, list[str]]] = {}
    for decision in verdicts.decisions():
        own = Try(verdicts, decision)
        if decision in on_declared_data or tries.number(own) == (1, 1):
            continue
        # Changing a rule after another plan has failed is as good as registering it then.
        settled = [entry for entry, role in verdicts.amendments.settled[decision] if role is Role.DECISION][
            -1
        ]
        earlier = _last_failure(own, tries, settled)
        if earlier is None:
            continue
        is_reused = any(earlier.verdicts.lineage.id in item.body.reused for item in verdicts.lineage.versions)
        if is_reused and not verdicts.current.verdict(decision).steps:
            continue  # Only its scores will show whether it is reuse or a fresh try.
        cost = _cost(own, earlier, settled)
        first = Deviation(kind="retry", record=settled.record, reason=_reason(verdicts))
        deviation, names = found.setdefault((settled.record.hash, earlier.verdicts.name), (first, []))
        deviation.charge(Claim(decision), cost)
        names.append(decision.name)
        entry = earlier.verdicts.name
        if cost is Cost.FLAGGED:
            deviation.remarks = [f"a change takes --amends {entry}, and a fresh try takes `follows: {entry}`"]
        deviation.planned = "ask each question once"
        deviation.done = f"{listing(names)} asked again with the same code, after entry {entry} did not pass"
    for deviation, _ in found.values():
        yield deviation


def _last_failure(own: Try, tries: Tries, settled: Version) -> Try | None:
    """Return the latest try with the same code that began before this one was settled, and did not pass."""
    question = _question(own)
    for other in tries.failures(own, settled.record.hash):
        if not question.has_same_code_as(_question(other)):
            continue
        if _exposure_at(other, settled).glimpses(_cells_behind(other)).attempts:
            return other
    return None


def _graph(one: Try) -> Graph:
    """Return the last version of a plan that has a try's gate or hypothesis."""
    versions = one.verdicts.history.lineage.versions
    return next(version.graph for version in reversed(versions) if one.decision in version.graph)


def _question(one: Try) -> Question:
    return question_of(_graph(one), one.decision)


def _exposure_at(other: Try, settled: Version) -> Exposure:
    history = other.verdicts.history
    return Exposure(history.lineage, history.order, other.verdicts.anchors_only, settled.record.hash)


def _cells_behind(other: Try) -> set[CellId]:
    """Return the cells that a try reads and, if a gate stopped it, those that its gates read."""
    claims = other.verdicts.history.claims_of(_graph(other))
    cells = set(claims.cells(Claim(other.decision)))
    registered, _ = other.verdicts.verdicts(other.decision)
    for gate in registered.behind if registered.verdict == "untested" else ():
        cells |= claims.cells(Claim(Node(GATES, gate)))
    return cells


def _cost(own: Try, earlier: Try, settled: Version) -> Cost:
    lineage = earlier.verdicts.lineage
    order = own.verdicts.replay.order
    is_stopped = any(order.precedes(record.hash, settled.record.hash) for record, _ in lineage.stops)
    if is_stopped or lineage.id in _declared(own.verdicts):
        return Cost.REVISED
    old, new = _graph(earlier), _graph(own)
    keeps_its_gates = len(new.gates_above(own.decision)) >= len(old.gates_above(earlier.decision))
    is_same_rule = keeps_its_gates and rule_key(old, earlier.decision) == rule_key(new, own.decision)
    score_cells = earlier.verdicts.history.claims_of(old).score_cells(Claim(earlier.decision))
    had_scores = any(map(_exposure_at(earlier, settled).shown, score_cells))
    return Cost.REVISED if is_same_rule and not had_scores else Cost.FLAGGED


def _declared(verdicts: LineageVerdicts) -> set[str]:
    """Return the lineages that a plan said it follows or builds on, before it had been attempted."""
    history = verdicts.history
    declared: set[str] = set()
    for version in history.lineage.versions:
        if not Exposure(
            history.lineage, history.order, verdicts.anchors_only, version.record.hash
        ).of_anything():
            declared.update(version.body.reused, [version.body.followed or ""])
    return declared


def _reason(verdicts: LineageVerdicts) -> str:
    """Return why a plan says that it follows another, in its file or on the command line."""
    for version in verdicts.lineage.versions:
        if version.plan.follows:
            return version.plan.follows.reason or version.body.reason
    return ""
