"""Changes to a decision: a threshold, a rule, an estimate, `expect` or `requires`.

Guarantee: such a change is flagged once any attempt has been made at what a verdict that it alters reads.
Even a crash may have printed a score. A verdict's groups share its rule, so they are flagged together.
"""

from prereg.audit.claims import CellId, Claim, Claims
from prereg.audit.definitions import alters, concerns_a_rules_text, contrasts_that_open
from prereg.audit.deviation import Cost, Judgement
from prereg.audit.plans.changes import PLAN, Change
from prereg.audit.table.renamed_arms import cells_awaited_after_renaming
from prereg.audit.table.step import Step
from prereg.audit.waivers import Waiver
from prereg.registry.format.graph import ESTIMATES, GATES, PHASES, Node

THE_PLAN = Claim(PLAN)
"""This takes a flag that reaches no verdict, and so lowers the standing of the whole entry."""


def judge_decision_change(step: Step, change: Change) -> dict[Claim, Judgement]:
    """Return what a change to a decision costs each claim that it alters."""
    if change.node == PLAN:
        return _judge_replication(step)
    altered = _claims_altered(step, change)
    is_read = any(change.node in step.old.graph.reads(node) for node in step.old.graph.decisions)
    if is_read and not altered and concerns_a_rules_text(change):
        return judge_wording(step, change)  # Only a name has changed, such as that of an outcome.
    nodes = {claim.node for claim in altered if claim != THE_PLAN}
    # Waiting is not reading. But whoever drops a gate knows how that gate is going.
    known = step.known_of(_gates_dropped(step, change))
    if change.field != "gates" or change.node.section != PHASES:
        known |= step.known_of(nodes)
    if known and _has_same_numbers(step, change, altered):
        return dict.fromkeys(altered, Judgement("recalibration", waiver=Waiver.REPRODUCED, known=known))
    if known and (awaited := _cells_awaited(step, change, altered)):
        return dict.fromkeys(altered, Judgement("recalibration", Cost.AWAITING, known=known, awaited=awaited))
    if known:
        return dict.fromkeys(altered, Judgement("recalibration", Cost.FLAGGED, known=known))
    is_waived = any(step.glimpses(Claim(node)).waived for node in nodes)
    return dict.fromkeys(
        altered, Judgement("amendment", waiver=Waiver.NOTHING_EXPOSED if is_waived else None)
    )


def judge_wording(step: Step, change: Change) -> dict[Claim, Judgement]:
    """Wording is free. But once its verdict is exposed, the registered wording stays in front."""
    described = [node for node in step.old.graph.decisions if change.node in step.old.graph.reads(node)]
    is_exposed = bool(step.known_of(described)) if described else step.has_begun
    if change.field == "prose" and not step.old.plan.phases:
        is_exposed = True  # Its work is done outside prereg, so its results may be known at any time.
    return {THE_PLAN: Judgement("wording" if is_exposed else "amendment")}


def _has_same_numbers(step: Step, change: Change, claims: list[Claim]) -> bool:
    """Return whether a changed estimate gave the very same numbers again, as after renaming a column."""
    if change.node.section != ESTIMATES or change.field == "waits" or not claims:
        return False
    return all(
        step.history.has_same_numbers(claim, step.old_version, step.version, set()) for claim in claims
    )


def _cells_awaited(step: Step, change: Change, claims: list[Claim]) -> frozenset[CellId]:
    """Return the cells that must run before it is known whether a change only renamed an estimate's arm."""
    if change.node.section != ESTIMATES or change.field not in ("compare", "where"):
        return frozenset()
    awaited: set[CellId] = set()
    for claim in claims:
        of_claim = cells_awaited_after_renaming(step, claim)
        if not of_claim and not _has_same_numbers(step, change, [claim]):
            return frozenset()
        awaited |= of_claim
    return frozenset(awaited)


def _judge_replication(step: Step) -> dict[Claim, Judgement]:
    """How a replication departs from its paper is the researcher's own report, on every verdict."""
    if not step.has_begun:
        return {}
    claims = [Claim(node) for node in step.old.graph.decisions] or [THE_PLAN]
    return dict.fromkeys(claims, Judgement("reported", Cost.FLAGGED))


def _claims_altered(step: Step, change: Change) -> list[Claim]:
    if change.field in ("gates", "waits") and change.node in step.old.graph.decisions:
        return [Claim(change.node)]
    if change.field in ("gates", "waits"):
        return _claims_behind(step, change.node)
    altered = []
    for claims in step.earlier:
        for claim in claims.all:
            if claim not in altered and _is_altered(step, change, claim, claims):
                altered.append(claim)
    return altered


def _is_altered(step: Step, change: Change, claim: Claim, claims: Claims) -> bool:
    if claims is step.old or change.node not in step.old.graph.reads(claim.node):
        return alters(change, claim, claims, step.new)
    return False  # The last version reads the node too, and so has answered.


def _claims_behind(step: Step, node: Node) -> list[Claim]:
    """Return the verdicts below some work. With none, whether it waits still decides whether it is done."""
    below = []
    for claims in (*step.earlier, step.new):
        below += [
            Claim(decision) for decision in claims.graph.decisions if node in claims.graph.above(decision)
        ]
    return list(dict.fromkeys(below)) or [THE_PLAN]


def _gates_dropped(step: Step, change: Change) -> list[Node]:
    if change.field in ("gates", "waits"):
        names = set(change.before) - set(change.after)
    elif not change.field and change.after is None and change.node in step.old.graph.decisions:
        names = set(step.old.graph.gates_above(change.node))
    else:
        names = set()
    return [Node(GATES, name) for name in names]


def judge_added_phase(step: Step, phase: Node) -> dict[Claim, Judgement]:
    """Return the flags for a new phase that does work which a gate held back, without that gate."""
    added = step.new.plan.phases[phase.name]
    gates: set[str] = set()
    for claims in step.earlier:
        for name, other in claims.plan.phases.items():
            if name == phase.name or (other.work_key(), other.matrix) == (added.work_key(), added.matrix):
                gates.update(claims.graph.gates_above(Node(PHASES, name)))
    gates.difference_update(step.new.graph.gates_above(phase))
    shut = [Node(GATES, gate) for gate in gates if not step.history.had_passed(gate, step.version)]
    known = step.known_of(shut)
    if not known:
        return {}
    return dict.fromkeys(_claims_behind(step, phase), Judgement("recalibration", Cost.FLAGGED, known=known))


def judge_changed_groups(step: Step, change: Change) -> dict[Claim, Judgement]:
    """Return the flags for a change that takes a group from a verdict, or gives a gate a new way to open."""
    judgements = {}
    for node in step.old.nodes:
        if node not in step.new.graph or change.node not in step.new.graph.above(node):
            continue
        remaining = set(step.new.of(node))
        for claim in step.old.of(node):
            if claim in remaining:
                known = step.known_of(_gates_with_new_contrasts(step, claim))
            elif change.node in step.new.graph.reads(node):
                known = step.known_of([node])
            else:
                continue
            if known:
                judgements[claim] = Judgement("recalibration", Cost.FLAGGED, known=known)
    return judgements


def _gates_with_new_contrasts(step: Step, claim: Claim) -> list[Node]:
    gates = []
    for name in step.old.graph.gates_above(claim.node):
        gate = Node(GATES, name)
        before = contrasts_that_open(claim, step.old, gate)
        if before and not set(step.new.of(gate)) <= set(before):
            gates.append(gate)
    return gates
