"""What the newest version of the methods would make of estimates that were registered under an older one.

The registered version decides. This only tells a reader where that matters, and records nothing.
"""

from msgspec.structs import replace

from prereg.analyses.estimate import AUTO_VERSION, Estimate, Value
from prereg.analyses.versions import in_newest_version
from prereg.audit.lineage_audit import LineageAudit
from prereg.errors import PhaseError
from prereg.registry.checks.designs import design_fault
from prereg.registry.format.plan import Plan
from prereg.registry.resolver.design import with_design
from prereg.runner.decisions.estimates import measure
from prereg.workspace.diagnostics import is_quick
from prereg.workspace.workspace import AbsentArtifactError, Workspace


def differences(workspace: Workspace, lineage_audit: LineageAudit, *, any_size: bool) -> list[str]:
    """Return a sentence for each decision that could come out otherwise. Large tables need `any_size`."""
    evaluator = lineage_audit.current
    graph = lineage_audit.graph
    old_names: set[str] = set()
    for decision in graph.decisions:
        old_names.update(
            name for name in graph.estimates_read(decision) if graph.plan.estimates[name].is_version_1
        )

    sentences = []
    recomputed: dict[str, list[Value]] = {}
    for name in sorted(old_names):
        computation = evaluator.computation(name)
        if not computation or not computation.tables:
            continue
        estimate = _as_planned_today(graph.plan, computation.estimate)
        if fault := design_fault(graph.plan, estimate):
            sentences.append(f"Version {AUTO_VERSION} of the methods would refuse {name}: {fault}")
        if estimate.function:  # An audit runs none of the study's code.
            if estimate.cluster and not estimate.parts:
                sentences.append(
                    f"{name} was given each unit's averages. Version {AUTO_VERSION} of the methods gives it"
                    " the rows, and may decide otherwise if a unit has several."
                )
        elif any_size or all(map(is_quick, computation.tables.values())):
            try:
                newest = replace(computation, estimate=estimate)
                recomputed[computation.key] = measure(workspace, lineage_audit, newest)
            except (AbsentArtifactError, PhaseError):
                continue

    if recomputed:
        today = evaluator.with_values(recomputed)
        for decision in graph.decisions:
            registered, newest_verdict = evaluator.verdict(decision), today.verdict(decision)
            said = f"{decision.name} is {registered.verdict} under version 1 of the methods, as registered."
            if newest_verdict.verdict != registered.verdict:
                sentences.append(f"{said} Under version {AUTO_VERSION} it would be {newest_verdict.verdict}.")
            elif newest_verdict.groups != registered.groups:
                sentences.append(f"{said} Under version {AUTO_VERSION} some of its groups would differ.")
    return sentences


def _as_planned_today(plan: Plan, estimate: Estimate) -> Estimate:
    """Return the estimate that the same words would give in a new plan."""
    if estimate.parts:
        parts = [_as_planned_today(plan, part) for part in estimate.parts]
        estimate = replace(estimate, parts=parts)
    return in_newest_version(with_design(estimate, plan.phases[estimate.source].columns))
