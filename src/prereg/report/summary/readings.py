"""The numbers that verdicts were decided on, as registered and now."""

from collections.abc import Collection

from msgspec.structs import replace

from prereg.analyses.corrections import adjusts_intervals
from prereg.analyses.description import describe_estimate
from prereg.analyses.estimate import Estimate, Value
from prereg.analyses.rules.evaluation import RuleInputs
from prereg.analyses.rules.groups import as_group
from prereg.analyses.rules.syntax import Group, attributes_in, parse, picks_of
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.verdicts.evaluator import Evaluator
from prereg.audit.views.planned import additions
from prereg.registry.format.graph import ESTIMATES, Node
from prereg.report.summary.structs import Reading


def rule_inputs(evaluator: Evaluator, decision: Node) -> RuleInputs:
    """Return the thresholds and estimates that a decision names. Those still to come are None."""
    inputs: dict[str, float | list[Value] | None] = {}
    for name in evaluator.graph.names_in_rules(decision):
        is_threshold = name in evaluator.plan.thresholds
        inputs[name] = evaluator.threshold(name) if is_threshold else evaluator.values(name)
    return inputs


def readings(evaluator: Evaluator, decision: Node) -> list[Reading]:
    """Return each estimate in the rules that were tried, with only the groups that those read."""
    rules = [rule for _, rule, _ in evaluator.verdict(decision).steps]
    found = []
    for name in dict.fromkeys(evaluator.graph.names_in_rules(decision)):
        if name not in evaluator.plan.estimates:
            continue
        picks: set[Group | None] = set()
        for rule in rules:
            picks.update(picks_of(rule, name))
        if not picks:
            continue
        values = evaluator.reported_values(name)
        if None not in picks:
            values = [value for value in values if as_group(value.group) in picks or not value.group]
        found.append(_reading(evaluator, name, values))
    return found


def unread_readings(
    lineage_audit: LineageAudit, evaluator: Evaluator, replaced: Collection[str]
) -> list[Reading]:
    """Return the estimates that no verdict tells of, if they are claims, redefined or `replaced`.

    Each has its latest name, and the values that the evaluator gives it.
    """
    history = lineage_audit.history
    redefined = [node for node in additions(lineage_audit) if node in history.lineage.versions[0].graph]
    told = {*history.current.nodes, *redefined}
    found = []
    for section, name in evaluator.graph.unread_estimates:
        latest_name = history.renames.latest(section, name)
        values = evaluator.reported_values(name)
        if values and (history.renames.node(section, name) in told or latest_name in replaced):
            found.append(replace(_reading(evaluator, name, values), estimate=latest_name))
    return found


def late_estimates(lineage_audit: LineageAudit) -> list[str]:
    """Return the estimates that the plan did not have as they are. They lower no standing."""
    added = additions(lineage_audit)
    renames = lineage_audit.history.renames
    return [name for name in lineage_audit.plan.estimates if renames.node(ESTIMATES, name) in added]


def _reading(evaluator: Evaluator, name: str, values: list[Value]) -> Reading:
    estimate = evaluator.plan.estimates[name]
    return Reading(
        estimate=name,
        definition=describe_estimate(estimate),
        unit=estimate.unit,
        level=estimate.level,
        is_adjusted=adjusts_intervals(estimate) or evaluator.plan.is_staged(estimate),
        values=values,
    )


def tested_estimates(lineage_audit: LineageAudit) -> list[str]:
    """Return, by their latest names, the estimates that are a test or whose p-value some rule has read."""
    tested: set[str] = set()
    for version in lineage_audit.lineage.versions:
        plan = version.plan
        names = {name for name, estimate in plan.estimates.items() if _is_a_test(estimate)}
        for decision in version.graph.decisions:
            for rule in version.graph.rules(decision):
                names.update(name for name, attribute in attributes_in(parse(rule)) if attribute == "p")
        tested.update(lineage_audit.history.renames.latest(ESTIMATES, name) for name in names)
    return sorted(tested)


def _is_a_test(estimate: Estimate) -> bool:
    """Return whether an estimate compares arms, relates columns, or has a setting of its test."""
    if estimate.compare or len(estimate.columns) > 1 or any(map(_is_a_test, estimate.parts)):
        return True
    has_a_null = estimate.margin is not None or estimate.alternative != "two-sided"
    return has_a_null or bool(estimate.test or estimate.adjust)


def dropped_groups(evaluator: Evaluator, node: Node) -> dict[str, list[str]]:
    """Return the groups that an estimate leaves out, or a decision's do, by the gate that they failed."""
    plan = evaluator.plan
    gates = [name for name, gate in plan.gates.items() if gate.if_failed == "drop"]
    if not gates or node not in evaluator.graph:
        return {}
    estimates = [plan.estimates[name] for name in evaluator.graph.estimates_read(node)]
    if all(evaluator.without_dropped_groups(estimate) == estimate for estimate in estimates):
        return {}
    dropped = {}
    for gate in set(gates).intersection(evaluator.gates_above(node)):
        failed = [labels for labels, verdict in evaluator.not_passed(gate, {}) if verdict == "failed"]
        if failed:
            dropped[gate] = [", ".join(labels.values()) for labels in failed]
    return dict(sorted(dropped.items()))


def superseded_values(lineage_audit: LineageAudit, current: dict[str, list[Value]]) -> dict[str, list[Value]]:
    """Return the values as registered that are not among the current ones, by each estimate's latest name."""
    registered: dict[str, list[Value]] = {}
    for evaluator in lineage_audit.registered_evaluators.values():
        for name in evaluator.plan.estimates:
            latest_name = lineage_audit.history.renames.latest(ESTIMATES, name)
            registered.setdefault(latest_name, evaluator.values(name) or [])
    superseded = {}
    for name, values in registered.items():
        now = {as_group(value.group): value for value in current.get(name, ())}
        # A group that was added later stands among the registered values as one without rows.
        differing = [value for value in values if value.n and value != now.get(as_group(value.group))]
        if differing:
            superseded[name] = differing
    return superseded
