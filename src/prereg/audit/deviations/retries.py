"""A new plan that asks again, with the same measuring code, what an earlier try did not get to pass.

| The new plan                                             | Costs           |
|----------------------------------------------------------|-----------------|
| Says so with `follows`, or the earlier plan was stopped  | `revised`       |
| Has the same rule, and the earlier try gave no scores    | `revised`       |
| Has the same words, but another arm or argument          | `revised`       |
| Does none of these                                       | flagged `retry` |
"""

from collections.abc import Iterator

from prereg.audit.claims import CellId, Claim
from prereg.audit.definitions import rule_key
from prereg.audit.deviation import Cost, Deviation
from prereg.audit.exposure import Exposure
from prereg.audit.lineage import Version
from prereg.audit.lineage_verdicts import LineageVerdicts
from prereg.audit.tries import Tries, Try
from prereg.registry.format.graph import GATES, Graph, Node
from prereg.words import listing


def retries(verdicts: LineageVerdicts, tries: Tries, on_declared_data: set[Node]) -> Iterator[Deviation]:
    """Yield a lineage's retries. Deciding again on scores that the plan says it reuses is none."""
    found: dict[tuple[str, str], tuple[Deviation, list[str]]] = {}
    for decision in verdicts.decisions():
        own = Try(verdicts, decision)
        if decision in on_declared_data or not tries.has_others(own):
            continue
        # Changing a plan after another has failed is as good as registering it then.
        precedents = []
        for version in verdicts.amendments.registrations[decision]:
            if worst := _worst_precedent(own, tries, version):
                precedents.append((version, *worst))
        if not precedents:
            continue
        # The first entry that cost the most answers for it, so a later amendment sheds nothing.
        settled, earlier, cost = max(precedents, key=lambda precedent: precedent[2])
        is_reused = any(earlier.verdicts.lineage.id in item.body.reused for item in verdicts.lineage.versions)
        if is_reused and not verdicts.current.verdict(decision).steps:
            continue  # Only its scores will show whether it is reuse or a fresh try.
        # The decisions that one entry asks again after one earlier try share a deviation.
        first = Deviation(kind="retry", record=settled.record, reason=_reason(verdicts))
        deviation, names = found.setdefault((settled.record.hash, earlier.verdicts.name), (first, []))
        deviation.charge(Claim(decision), cost)
        names.append(decision.name)
        entry = deviation.earlier_try = earlier.verdicts.name
        deviation.planned = "ask each question once"
        registered, _ = earlier.verdicts.verdicts(earlier.decision)
        ending = (
            f"after entry {entry} came out {registered.verdict}"
            if registered.steps
            else f"after entry {entry} had begun"
        )
        deviation.done = f"{listing(names)} asked again with the same code, {ending}"
    for deviation, _ in found.values():
        yield deviation


def _worst_precedent(own: Try, tries: Tries, settled: Version) -> tuple[Try, Cost] | None:
    """Return the earlier try with the same code that costs this one most, with that cost."""
    question = tries.question(own)
    worst = None
    for other in tries.failures(own, settled.record.hash):
        earlier = tries.question(other)
        has_same_code = question.has_same_code_as(earlier)
        has_same_title = _graph(own).plan.title == _graph(other).plan.title
        is_alike = has_same_code or (has_same_title and question.shares_a_script_with(earlier))
        if not is_alike or not _had_begun(other, settled):
            continue
        if _is_acknowledged(own, other, tries, settled):
            return worst or (other, Cost.REVISED)
        is_surely_again = has_same_code and question.may_have_same_arms_as(earlier)
        if is_surely_again and not _is_only_a_repair(own, other, settled):
            return other, Cost.FLAGGED
        worst = worst or (other, Cost.REVISED)
    return worst or _other_outcome(own, tries, settled)


def _other_outcome(own: Try, tries: Tries, settled: Version) -> tuple[Try, Cost] | None:
    """Return the last try of a hypothesis if it ended otherwise, since a plan may list its null first."""
    last = next(tries.earlier(own), None) if own.decision.section != GATES else None
    if last is None or last.decision.section == GATES:
        return None
    before, _ = last.verdicts.verdicts(last.decision)
    _, now = own.verdicts.verdicts(own.decision)
    if not (before.steps and now.steps) or before.verdict == now.verdict:
        return None
    is_retry = tries.question(own).has_same_code_as(tries.question(last)) and _had_begun(last, settled)
    return (last, Cost.REVISED) if is_retry else None


def _had_begun(other: Try, settled: Version) -> bool:
    return bool(_exposure_at(other.verdicts, settled).glimpses(_cells_behind(other)).attempts)


def _graph(one: Try) -> Graph:
    """Return the last version of a plan that has a try's gate or hypothesis."""
    versions = one.verdicts.history.lineage.versions
    return next(version.graph for version in reversed(versions) if one.decision in version.graph)


def _exposure_at(verdicts: LineageVerdicts, entry: Version) -> Exposure:
    """Return what a lineage had exposed when an entry, its own or another's, was registered."""
    history = verdicts.history
    return Exposure(history.lineage, history.order, verdicts.anchors_only, entry.record.hash)


def _cells_behind(other: Try) -> set[CellId]:
    """Return the cells that a try reads and, if a gate stopped it, those that its gates read."""
    claims = other.verdicts.history.claims_of(_graph(other))
    cells = set(claims.cells(Claim(other.decision)))
    registered, _ = other.verdicts.verdicts(other.decision)
    if registered.verdict == "untested":
        for gate in registered.behind:
            cells |= claims.cells(Claim(Node(GATES, gate)))
    return cells


def _is_acknowledged(own: Try, failure: Try, tries: Tries, settled: Version) -> bool:
    """Return whether a plan follows a failure or any later try, or came after one of those was stopped."""
    declared = _declared(own.verdicts)
    order = own.verdicts.replay.order
    for other in tries.others(own):
        lineage = other.verdicts.lineage
        was_stopped = any(order.precedes(stop.hash, settled.record.hash) for stop, _ in lineage.stops)
        if was_stopped or lineage.id in declared:
            return True
        if lineage is failure.verdicts.lineage:
            break
    return False


def _is_only_a_repair(own: Try, earlier: Try, settled: Version) -> bool:
    """Return whether a plan keeps the rule and the gates of an earlier try that gave no scores."""
    old, new = _graph(earlier), _graph(own)
    keeps_its_gates = len(new.gates_above(own.decision)) >= len(old.gates_above(earlier.decision))
    is_same_rule = keeps_its_gates and rule_key(old, earlier.decision) == rule_key(new, own.decision)
    score_cells = earlier.verdicts.history.claims_of(old).score_cells(Claim(earlier.decision))
    had_scores = any(map(_exposure_at(earlier.verdicts, settled).shown, score_cells))
    return is_same_rule and not had_scores


def _declared(verdicts: LineageVerdicts) -> set[str]:
    """Return the lineages that a plan said it follows or builds on, before it had been attempted."""
    history = verdicts.history
    declared: set[str] = set()
    for version in history.lineage.versions:
        if not _exposure_at(verdicts, version).of_anything():
            declared.update(version.body.reused, [version.body.followed or ""])
    return declared


def _reason(verdicts: LineageVerdicts) -> str:
    """Return why a plan says that it follows another, in its file or on the command line."""
    for version in verdicts.lineage.versions:
        if version.plan.follows:
            return version.plan.follows.reason or version.body.reason
    return ""
