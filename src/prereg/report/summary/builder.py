"""From a lineage's story to its audit as plain data."""

from collections.abc import Callable
from pathlib import PurePath

from msgspec import UNSET

from prereg.artifacts.columns import Label, label_text
from prereg.audit.deviation import Deviation
from prereg.audit.evaluator import Evaluator
from prereg.audit.lineage_audit import LineageAudit
from prereg.audit.planned import planned
from prereg.audit.progress import progress
from prereg.audit.related import Relations
from prereg.audit.smoke import smoke_results
from prereg.audit.wording import change_line, describe_value, made_in, planned_and_done, sides
from prereg.registry.format.graph import GATES, HYPOTHESES, Node
from prereg.registry.format.placeholders import fill
from prereg.registry.format.plan import Plan
from prereg.report.summary.structs import (
    AuditSummary,
    ChangeSummary,
    Decision,
    DeviationSummary,
    Effect,
    GroupVerdicts,
    PhaseSummary,
    Related,
    SmokeSummary,
    Step,
    ThresholdSummary,
)


def summarise(lineage_audit: LineageAudit, exists: Callable[[str], bool] = lambda _: True) -> AuditSummary:
    """`exists` says whether a study file is there."""
    lineage, plan, first = lineage_audit.lineage, lineage_audit.plan, lineage_audit.lineage.versions[0].record
    departures = [
        (item.kind, summarise_deviation(lineage_audit, item))
        for item in lineage_audit.amendments_and_deviations
    ]
    return AuditSummary(
        entry=lineage_audit.name,
        current_entry=lineage_audit.current_name,
        title=plan.title,
        standing=lineage_audit.entry_standing,
        time=first.time,
        author=first.author,
        hash=first.hash,
        stopped=next((stop.reason for _, stop in lineage.stops), None),
        competing=lineage_audit.replay.competing(lineage),
        replicates=plan.replicates,
        cross_checks=plan.cross_checks,
        smoke=_smoke(lineage_audit, exists),
        phases={name: _phase(lineage_audit, name, exists) for name in plan.phases},
        thresholds=_thresholds(lineage_audit),
        anchors=lineage_audit.current.anchorings,
        estimates={name: lineage_audit.current.reported_values(name) for name in plan.estimates},
        units={name: estimate.unit for name, estimate in plan.estimates.items() if estimate.unit},
        gates={node.name: _decision(lineage_audit, node) for node in lineage_audit.decisions(GATES)},
        hypotheses={
            node.name: _decision(lineage_audit, node) for node in lineage_audit.decisions(HYPOTHESES)
        },
        deviations=[summary for kind, summary in departures if kind != "amendment"],
        amendments=[summary for kind, summary in departures if kind == "amendment"],
        warnings=lineage.current.body.warnings,
        changed_files=_changed_files(lineage_audit),
        lost_attempts=sum(
            item.status == "open"
            for cells in lineage.attempts.values()
            for tries in cells.values()
            for item in tries[:-1]
        ),
        touched_pins=sorted(
            {
                path
                for item in lineage.all_attempts()
                if item.result and item.status == "done"
                for path in item.result.touched
            }
        ),
    )


def _changed_files(lineage_audit: LineageAudit) -> dict[str, str]:
    """Return the unpinned files that runs found changed, less the tables that the plan had announced."""
    changed = {}
    for record, run in lineage_audit.lineage.runs:
        announced: set[str] = set()
        if run.changed:
            for version in lineage_audit.lineage.versions:
                if lineage_audit.replay.order.precedes(version.record.hash, record.hash):
                    announced |= _announced_tables(version.plan)
        for path, digest in run.changed.items():
            if announced.isdisjoint([path, *map(str, PurePath(path).parents)]):
                changed[path] = digest
    return changed


def _announced_tables(plan: Plan) -> set[str]:
    """Return the paths at which a plan awaits or writes a table. Each is hashed when its phase reads it."""
    paths = set()
    for phase in plan.phases.values():
        paths.update(phase.written_paths())
        if phase.kind == "file":
            paths.update(fill(phase.source, cell) for cell in phase.cells().values())
    return paths


def _thresholds(lineage_audit: LineageAudit) -> dict[str, ThresholdSummary]:
    registered, current, found = planned(lineage_audit).thresholds, lineage_audit.plan.thresholds, {}
    for name, last in {**registered, **current}.items():
        basis = registered.get(name, last).basis
        now = describe_value(last) if name in current else "removed"
        found[name] = ThresholdSummary(
            describe_value(registered.get(name)), now, basis, last.basis if last.basis != basis else None
        )
    return found


def add_relations(
    audit: AuditSummary,
    lineage_audit: LineageAudit,
    relations: Relations,
    audit_of: Callable[[str], LineageAudit],
    most: int | None,
) -> None:
    found, audit.related_count = relations.of(lineage_audit.lineage, most)
    for lineage, shares in found:
        other = audit_of(lineage.id)
        verdicts = [_effect(other, node) for node in other.decisions()]
        audit.related.append(Related(other.name, other.plan.title, shares, verdicts))


def summarise_deviation(lineage_audit: LineageAudit, deviation: Deviation) -> DeviationSummary:
    record = deviation.record
    return DeviationSummary(
        deviation.kind,
        deviation.flagged,
        deviation.reason,
        made_in(lineage_audit.replay, deviation),
        record.time,
        record.author,
        *planned_and_done(deviation),
        [
            ChangeSummary(item.subject, *sides(item), item.direction, change_line(item))
            for item in deviation.changes
        ],
        [
            _effect(lineage_audit, node)
            for node in lineage_audit.decisions()
            if deviation.flagged and node in deviation.reached
        ],
        sorted(deviation.known),
        deviation.remarks,
    )


def _effect(lineage_audit: LineageAudit, node: Node) -> Effect:
    return Effect(node.name, *(found.verdict for found in lineage_audit.verdicts(node)))


def _phase(lineage_audit: LineageAudit, name: str, exists: Callable[[str], bool]) -> PhaseSummary:
    found = progress(lineage_audit, name, exists)
    return PhaseSummary(
        found.state,
        found.attempts,
        found.why,
        found.cells,
        found.cells - len(found.left),
        found.rows,
        found.rows_read,
        _made_by(lineage_audit, name),
        {
            label: result.facts
            for label, result in lineage_audit.latest.finished(name).items()
            if result.facts
        },
    )


def _made_by(lineage_audit: LineageAudit, name: str) -> dict[str, str]:
    lineage = lineage_audit.lineage
    if not (lineage.adopted_by or any(version.body.kept for version in lineage.versions)):
        return {}
    makers = {}
    for label, result in lineage_audit.latest.finished(name).items():
        first = next(
            item
            for item in lineage.attempts_at(name, label)
            if item.result and item.result.output == result.output
        )
        made_in, now = first.version, lineage_audit.plan.phases[name]
        then = made_in.plan.phases[name].recipe(label, first.body.cell)
        if made_in not in lineage.versions or then != now.recipe(
            label, lineage_audit.graph.cells(name)[label]
        ):
            makers[label] = lineage_audit.replay.name(made_in.record)
    return makers


def _smoke(lineage_audit: LineageAudit, exists: Callable[[str], bool]) -> SmokeSummary | None:
    if not (lineage := lineage_audit.lineage.smoke) or not lineage.runs:
        return None
    smoke = LineageAudit(lineage_audit.replay, lineage)
    return SmokeSummary(
        sum(not item.body.rereads for item in lineage.all_attempts()),
        {name: progress(smoke, name, exists).state for name in smoke.plan.phases},
        {
            name: known
            for name in smoke.plan.estimates
            if (known := [value for value in smoke.current.values(name) or () if value.value is not None])
        },
        sorted({estimate for _, estimate, _ in smoke_results(lineage_audit.lineage)}),
    )


def _decision(lineage_audit: LineageAudit, node: Node) -> Decision:
    registered, current = lineage_audit.verdicts(node)
    decision = Decision(
        registered=registered.verdict,
        current=current.verdict,
        standing=lineage_audit.standing(node),
        attempts=lineage_audit.attempts(node),
        conclusions={}
        if node in lineage_audit.amendments.on_existing_results
        else _conclusions(lineage_audit.registered(node), node),
        unreached=[],
        registered_steps=_steps(lineage_audit.registered(node), node),
        current_steps=_steps(lineage_audit.current, node),
        registered_behind=registered.behind,
        current_behind=current.behind,
    )
    plan = next(version.plan for version in reversed(lineage_audit.lineage.versions) if node in version.graph)
    if node.section == GATES:
        decision.if_failed, decision.overridden = (
            plan.gates[node.name].if_failed,
            bool(lineage_audit.current.overrides(node.name)),
        )
    else:
        now = plan.hypotheses[node.name]
        first = lineage_audit.registered(node).plan.hypotheses.get(node.name, now)
        decision.claim, decision.current_claim = first.claim, UNSET if now.claim == first.claim else now.claim
        decision.unreached = [Step(*outcome) for outcome in first.outcomes[len(decision.registered_steps) :]]
    if registered.groups or current.groups:
        views = lineage_audit.registered(node), lineage_audit.current
        names = {group: view.graph.by(node) for view in views for group in view.verdict(node).groups}
        typed = {**_group_labels(views[0], node), **_group_labels(views[1], node)}
        decision.groups = []
        for group, by in names.items():
            labels = dict(zip(by, group, strict=False))
            before, after = (
                found.groups.get(group, "removed" if found.groups else found.verdict)
                for found in (registered, current)
            )
            decision.groups.append(
                GroupVerdicts(
                    typed.get(group, {**labels}), before, after, lineage_audit.standing(node, labels)
                )
            )
    return decision


def _conclusions(view: Evaluator, node: Node) -> dict[str, str]:
    if node not in view.graph:
        return {}
    verdict = view.verdict(node)
    written = (
        {"failed": view.plan.gates[node.name].conclusion}
        if node.section == GATES
        else view.plan.hypotheses[node.name].conclusions
    )
    return {
        outcome: text
        for outcome, text in written.items()
        if text and outcome in (verdict.verdict, *verdict.groups.values())
    }


def _steps(view: Evaluator, node: Node) -> list[Step]:
    if steps := view.verdict(node).steps:
        return [
            Step(outcome, rule, ruling.working, ruling.truth, ruling.tallies)
            for outcome, rule, ruling in steps
        ]
    if node not in view.graph:
        return []
    if node.section == GATES:
        return [Step("pass", view.plan.gates[node.name].rule)]
    return [Step(outcome, rule) for outcome, rule in view.plan.hypotheses[node.name].outcomes]


def _group_labels(view: Evaluator, node: Node) -> dict[tuple[str, ...], dict[str, Label]]:
    names = view.graph.names_in_rules(node)
    values = (value for name in names for value in view.values(name) or ())
    return {tuple(map(label_text, value.group.values())): value.group for value in values}
