"""The summaries of gates and hypotheses, each with its verdict as registered and its verdict now."""

from prereg.analyses.rules.paraphrase import paraphrase
from prereg.analyses.rules.syntax import Group
from prereg.artifacts.columns import Label, label_text
from prereg.audit.claims import Claim
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.tries import Try
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.audit.verdicts.gates import Verdict
from prereg.audit.views.looks import look_numbers
from prereg.audit.views.revised import awaited_cells, revising_entries
from prereg.registry.format.cells import Labels
from prereg.registry.format.graph import GATES, PHASES, Node, names_of
from prereg.registry.format.plan import Plan
from prereg.report.summary.doubts import find_doubts
from prereg.report.summary.odd_cells import find_odd_cells
from prereg.report.summary.readings import dropped_groups, readings, rule_inputs
from prereg.report.summary.structs import (
    GATE_OUTCOME,
    Decision,
    GroupVerdicts,
    RuleStep,
)
from prereg.report.summary.tries import other_tries


def summarise_decisions(lineage_audit: LineageAudit, section: str) -> dict[str, Decision]:
    """Return the summary of each of a lineage's gates, or of each of its hypotheses, by name."""
    return {node.name: _summarise_decision(lineage_audit, node) for node in lineage_audit.decisions(section)}


def _summarise_decision(lineage_audit: LineageAudit, node: Node) -> Decision:
    registered, current = lineage_audit.verdicts(node)
    as_registered = lineage_audit.registered(node)
    # A conclusion that was added on existing results was not written beforehand.
    came_after_results = node in lineage_audit.amendments.additions.on_existing_results
    try_number, tries = lineage_audit.tries.number(Try(lineage_audit, node))
    registered_steps = current_steps = _steps(as_registered, node)
    registered_readings = current_readings = readings(as_registered, node)
    odd_cells = find_odd_cells(as_registered, node)
    if not _is_decided_alike(as_registered, lineage_audit.current, node):
        odd_cells += [odd for odd in find_odd_cells(lineage_audit.current, node) if odd not in odd_cells]
        current_steps = _steps(lineage_audit.current, node)
        current_readings = readings(lineage_audit.current, node)
    decision = Decision(
        registered=registered.verdict,
        current=current.verdict,
        standing=lineage_audit.standing(node),
        attempts=lineage_audit.attempts(node),
        try_number=try_number,
        tries=tries,
        other_tries=other_tries(lineage_audit, node),
        held_out=look_numbers(lineage_audit, node),
        waivers=[waiver.value for waiver in lineage_audit.waivers(node)],
        awaiting=awaited_cells(lineage_audit, node),
        diffs=revising_entries(lineage_audit, node),
        conclusions={} if came_after_results else _conclusions(as_registered, node),
        unreached=[],
        registered_steps=registered_steps,
        current_steps=current_steps,
        registered_behind=registered.behind,
        current_behind=current.behind,
        registered_readings=registered_readings,
        current_readings=current_readings,
        data=lineage_audit.standing_of_data(Claim(node)),
        phases=names_of(PHASES, lineage_audit.graph.reads(node)),
        is_staged=_is_staged(lineage_audit.current, node),
        shut_gates=list(_shut_gates(as_registered, node, {})),
        dropped=dropped_groups(as_registered, node),
        odd_cells=odd_cells,
        doubts=find_doubts(lineage_audit, node),
    )
    plan = _latest_plan_with(lineage_audit, node)
    if node.section == GATES:
        decision.if_failed = plan.gates[node.name].if_failed
        decision.guards = _guarded_by(plan, node.name)
        decision.overridden = bool(lineage_audit.current.overrides(node.name))
    else:
        latest = plan.hypotheses[node.name]
        first = as_registered.plan.hypotheses.get(node.name, latest)
        decision.claim = first.claim
        if latest.claim != first.claim:
            decision.current_claim = latest.claim
        unreached = first.outcomes[len(decision.registered_steps) :]
        decision.unreached = [RuleStep(outcome, rule) for outcome, rule in unreached]
    if registered.groups or current.groups:
        decision.groups = _summarise_groups(lineage_audit, node, registered, current)
    return decision


def _is_decided_alike(first: Evaluator, second: Evaluator, node: Node) -> bool:
    """Return whether two evaluators have the same plan, verdict and numbers, as they mostly do."""
    if first.plan != second.plan or first.verdict(node) != second.verdict(node):
        return False
    return rule_inputs(first, node) == rule_inputs(second, node)


def _is_staged(evaluator: Evaluator, node: Node) -> bool:
    plan = evaluator.plan
    return any(plan.is_staged(plan.estimates[name]) for name in evaluator.graph.estimates_read(node))


def _guarded_by(plan: Plan, gate: str) -> list[str]:
    phases = [name for name, phase in plan.phases.items() if gate in phase.gates]
    return phases + [name for name, hypothesis in plan.hypotheses.items() if gate in hypothesis.gates]


def _latest_plan_with(lineage_audit: LineageAudit, node: Node) -> Plan:
    """Return the latest version of the plan that has this node, which an amendment may have removed."""
    return next(version.plan for version in reversed(lineage_audit.lineage.versions) if node in version.graph)


def _conclusions(evaluator: Evaluator, node: Node) -> dict[str, str]:
    """Return what the plan says of each verdict that the decision, or any of its groups, has reached."""
    if node not in evaluator.graph:
        return {}
    if node.section == GATES:
        written = {"failed": evaluator.plan.gates[node.name].conclusion}
    else:
        written = evaluator.plan.hypotheses[node.name].conclusions
    verdict = evaluator.verdict(node)
    reached = {verdict.verdict, *verdict.groups.values()}
    conclusions = {}
    for outcome, text in written.items():
        if text and outcome in reached:
            conclusions[outcome] = text
    return conclusions


def _steps(evaluator: Evaluator, node: Node) -> list[RuleStep]:
    """Return the outcomes that were tried. Before there are data, return all that the plan lists."""
    if node not in evaluator.graph:
        return []
    tried = evaluator.verdict(node).steps
    if tried:
        inputs = rule_inputs(evaluator, node)
        return [
            RuleStep(outcome, rule, ruling.working, ruling.truth, ruling.tallies, paraphrase(rule, inputs))
            for outcome, rule, ruling in tried
        ]
    if node.section == GATES:
        return [RuleStep(GATE_OUTCOME, evaluator.plan.gates[node.name].rule)]
    return [RuleStep(outcome, rule) for outcome, rule in evaluator.plan.hypotheses[node.name].outcomes]


def _summarise_groups(
    lineage_audit: LineageAudit, node: Node, registered: Verdict, current: Verdict
) -> list[GroupVerdicts]:
    """Return the verdicts of every group that either the registered or the current plan decides."""
    keys_of_group = {}
    typed_labels: dict[Group, dict[str, Label]] = {}
    for evaluator in (lineage_audit.registered(node), lineage_audit.current):
        for group in evaluator.verdict(node).groups:
            keys_of_group[group] = evaluator.graph.by(node)
        typed_labels.update(_typed_labels(evaluator, node))
    summaries = []
    for group, keys in keys_of_group.items():
        labels = dict(zip(keys, group, strict=False))
        summary = GroupVerdicts(
            group=typed_labels.get(group, {**labels}),
            registered=_verdict_of_group(registered, group),
            current=_verdict_of_group(current, group),
            standing=lineage_audit.standing(node, labels),
        )
        if summary.registered == "untested":
            summary.registered_behind = _shut_gates(lineage_audit.registered(node), node, labels)
        if summary.current == "untested":
            summary.current_behind = _shut_gates(lineage_audit.current, node, labels)
        summaries.append(summary)
    return summaries


def _shut_gates(evaluator: Evaluator, node: Node, labels: Labels) -> dict[str, str]:
    blocking = evaluator.blocking_gates(node, labels)
    return {gate: verdict for gate, verdict in blocking.items() if verdict != "pending"}


def _verdict_of_group(verdict: Verdict, group: Group) -> str:
    if not verdict.groups:
        return verdict.verdict
    return verdict.groups.get(group, "removed")


def _typed_labels(evaluator: Evaluator, node: Node) -> dict[Group, dict[str, Label]]:
    """Return each group's labels as its table has them, so that a number is a number in the JSON."""
    labels = {}
    for name in evaluator.graph.names_in_rules(node):
        for value in evaluator.values(name) or ():
            group = tuple(label_text(label) for label in value.group.values())
            labels[group] = value.group
    return labels
